"""Installing a lock, and printing the commands that do so."""

import json
import os
import sys
from collections.abc import Sequence
from typing import IO, NamedTuple

from cwlock import atomic
from cwlock.api.supplies import failure_finding, own_projects, supplies_for
from cwlock.builds.failure import BuildError
from cwlock.errors import FetchError, InputError, MalformedError
from cwlock.findings import Code, Finding, fails, in_order
from cwlock.inputs.text import decoded, read_text
from cwlock.install import base, built, export_indexes, plain, project, script, stamp
from cwlock.install.console import CommandFailed, Console
from cwlock.install.installer import Installer
from cwlock.install.source_wheels import SourceWheels
from cwlock.install.steps import steps_for
from cwlock.lock import document
from cwlock.lock.model import Lock
from cwlock.project.locks import inputs_of
from cwlock.project.session import Session
from cwlock.target.machine import Machine

# The status of an install that stops before it has changed anything, for want of something.
NOT_READY = 2


class Synced(NamedTuple):
    """The result of an install.

    `output` is all that it printed, which includes the `differences` between the
    environment and the lock, and the session has been told of the `mismatches` with this machine.
    """

    status: int
    output: str = ""
    builds: tuple[built.Built, ...] = ()
    findings: tuple[Finding, ...] = ()
    differences: tuple[Finding, ...] = ()
    mismatches: tuple[Finding, ...] = ()


def commands(session: Session, lock: Lock, shell: str, venv: str | None, with_project: bool) -> str:
    """The script that installs a lock. Without `venv`, it chooses the environment as sync does."""
    inputs = inputs_of(session, lock)
    projects = own_projects(session, lock, inputs) if with_project else ()
    index_url, logins = export_indexes.for_install(lock, inputs, session.environ)
    default_venv = session.at_workspace_root().path(".venv")
    for entry in lock.entries:
        if entry.tools and entry.build and not entry.build.isolated:
            tools = ", ".join(f"{tool.name} {tool.version}" for tool in entry.tools)
            message = f"the build of {entry.name} needs {tools}, which this script does not give it"
            session.notice(message, "use --plain, or `cwlock sync`", is_warning=True)
    return script.render(
        lock, shell, venv, logins, projects, index_url=index_url, default_venv=default_venv
    )


def plain_commands(
    session: Session, lock: Lock, shell: str, venv: str | None, with_project: bool
) -> str:
    """The few commands that install a lock into a new environment."""
    inputs = inputs_of(session, lock)
    projects = own_projects(session, lock, inputs) if with_project else ()
    index_url, logins = export_indexes.for_install(lock, inputs, session.environ)
    venv = venv or session.at_workspace_root().path(".venv")
    writer = plain.Commands(lock, shell, venv)
    lines = [*writer.access(logins, index_url), *writer.install()]
    lines += [*map(writer.project, projects), *writer.reminders()]
    return "".join(f"{line}\n" for line in lines)


def sync(
    session: Session,
    lock: Lock,
    venv: str,
    *,
    exact: bool = False,
    keep: bool = False,
    rebuild: bool = False,
    with_project: bool = True,
    verbose: bool = False,
    wheelhouses: Sequence[str] = (),
    base_folder: str = "",
    log: IO[str] | None = None,
) -> Synced:
    """Installs a lock. What is printed goes into the result, and to `log` as it comes.

    With `keep`, a package is removed only if an earlier lock installed it and this one lacks it.
    """
    platform = lock.target.host.platform
    if platform.sys_platform != sys.platform:
        raise InputError(
            f"{lock.path} is for {platform.name}, and this machine is not",
            "print its script with `cwlock commands`, and run that there",
        )
    content, inputs, steps = _content(lock), inputs_of(session, lock), steps_for(lock)
    origin = stamp.origin(lock, content, project.input_folders(lock, inputs) if inputs else ())
    projects = own_projects(session, lock, inputs) if with_project else ()
    mismatches = _compare_with_machine(session, lock)
    console, found_base = Console(log), base.find(lock, base_folder, venv, session.environ)
    if version := base.vendors_torch(venv, lock):
        message = f"{venv} has a vendor's own torch, {version}, and the lock's will take its place"
        hint = f"to keep it, stop now, and run `cwlock resolve --base {venv}`"
        session.notice(message, hint, is_warning=True)
    with supplies_for(session, lock, inputs, console, wheelhouses, found_base) as supplies:
        env = supplies.uv.env
        if verbose:
            # uv logs the output of the builds that it runs itself at this level.
            env.setdefault("RUST_LOG", "uv_build_frontend=debug")
        env |= {name: "1" for name, on in (("CWLOCK_EXACT", exact), ("CWLOCK_KEEP", keep)) if on}
        rebuild = rebuild or bool(env.get("CWLOCK_REBUILD"))
        atomic.replace(copy := os.path.join(supplies.scratch, "lock.toml"), content)
        sources = SourceWheels(supplies, rebuild=rebuild, verbose=verbose)
        try:
            Installer(supplies, sources, steps, venv, copy).run(projects, rebuild=rebuild)
        except (CommandFailed, BuildError, FetchError, MalformedError) as error:
            failure = failure_finding(error, supplies)
            is_not_ready = isinstance(error, CommandFailed) and error.status == NOT_READY
            return Synced(NOT_READY if is_not_ready else 1, console.output, findings=(failure,))
    builds = tuple(built.check(build.entry, venv, supplies.judge) for build in steps.builds)
    differences = _differences(lock, venv)
    findings = in_order(finding for build in builds for finding in build.findings)
    if not fails(findings):
        warned = fails([*findings, *differences], strict=True)
        stamp.write(venv, lock, origin, with_project=with_project, warned=warned)
    return Synced(0, console.output, builds, findings, differences, mismatches)


def _content(lock: Lock) -> bytes:
    """The bytes that are installed and stamped, whatever happens to the file afterwards."""
    with open(lock.path, "rb") as file:
        content = file.read()
    current = document.parse(decoded(content, lock.path), lock.path)
    entries = tuple(entry for entry in current.entries if entry.name not in lock.omitted)
    if (current.seal, entries) != (lock.seal, lock.entries):
        raise InputError(f"{lock.path} changed before it was installed", "run the command again")
    return content


def _compare_with_machine(session: Session, lock: Lock) -> tuple[Finding, ...]:
    """Tells the session of each difference, and returns the warnings among them."""
    machine = Machine.detected()
    for finding in machine.differences(lock):
        if finding.severity == "warning":
            session.notice(finding.message, finding.hint, is_warning=True)
        else:
            session.notice(finding.message)
    return tuple(machine.mismatches(lock))


def _differences(lock: Lock, venv: str) -> tuple[Finding, ...]:
    """How the environment differs from the lock, according to the notes that the install left."""
    notes = json.loads(read_text(os.path.join(venv, ".cwlock", "installed.json")))
    findings = []
    if notes["lock-changed"]:
        message = f"{lock.path} changed while it was being installed"
        findings.append(Finding(Code.DIFFERS, "warning", None, message, "run `cwlock sync` again"))
    for name, version in notes["differing"].items():
        message = f"{name} stays at {version}, since another installer owns it"
        findings.append(Finding(Code.DIFFERS, "warning", name, message, "use another environment"))
    for name in notes["extra"]:
        message = f"{name} is installed, and not in the lock"
        findings.append(Finding(Code.DIFFERS, "note", name, message, "--exact removes it"))
    return tuple(findings)
