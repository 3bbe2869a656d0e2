"""Installing a lock, and printing the script that does so."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from typing import IO, NamedTuple

from cwlock.api.locks import inputs_of
from cwlock.api.machine import Machine
from cwlock.api.session import Session
from cwlock.compat.judge import Judge
from cwlock.errors import InputError
from cwlock.findings import Code, Finding, fails, in_order
from cwlock.inputs.text import read_text
from cwlock.install import built, project, script, stamp
from cwlock.install.logins import Login, logins_for, variables_for
from cwlock.install.steps import steps_for
from cwlock.knowledge.base import Knowledge
from cwlock.lock.model import Lock
from cwlock.sources.uv import find_uv

# The script's status when it stops before uv, for want of a tool.
NOT_READY = 2


class Synced(NamedTuple):
    """The result of an install. `status` and `output` are the script's, which has said the
    `differences` itself. The session has been told of the `mismatches` with this machine.
    """

    status: int
    output: str = ""
    builds: tuple[built.Built, ...] = ()
    findings: tuple[Finding, ...] = ()
    differences: tuple[Finding, ...] = ()
    mismatches: tuple[Finding, ...] = ()


def commands(session: Session, lock: Lock, shell: str, venv: str | None, with_project: bool) -> str:
    return script.render(lock, shell, venv, *_surroundings(session, lock, with_project))


def _surroundings(
    session: Session, lock: Lock, with_project: bool
) -> tuple[list[Login], list[str]]:
    """The logins that the install needs, and the folders of the projects themselves."""
    inputs = inputs_of(session, lock)
    folders, notes = project.of(lock, inputs) if inputs and with_project else project.Projects()
    for note in notes:
        session.notice(note)
    return logins_for(lock, inputs, session.environ), list(folders)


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
    log: IO[str] | None = None,
) -> Synced:
    """The script's output goes to `log`; without one, into the result.

    With `keep`, only what an earlier lock installed and this one lacks is removed.
    """
    platform = lock.target.host.platform
    if platform.sys_platform != sys.platform:
        raise InputError(
            f"{lock.path} is for {platform.name}, and this machine is not",
            "print its script with `cwlock commands`, and run that there",
        )
    logins, projects = _surroundings(session, lock, with_project)
    found = Machine.detected().differences(lock)
    mismatches = tuple(finding for finding in found if finding.severity == "warning")
    for finding in found:
        is_warning = finding in mismatches
        session.notice(finding.message, finding.hint * is_warning, is_warning=is_warning)
    # uv logs a build backend's output at this level.
    env = ({"RUST_LOG": "uv_build_frontend=debug"} if verbose else {}) | session.environ
    env |= {**variables_for(logins, env), "UV": find_uv(env), "VIRTUAL_ENV": venv}
    switches = {"CWLOCK_EXACT": exact, "CWLOCK_KEEP": keep, "CWLOCK_REBUILD": rebuild}
    env |= {name: "1" for name, is_on in switches.items() if is_on}
    shell = script.default_shell(lock)
    status, output = _run(shell, script.render(lock, shell, None, logins, projects), env, log)
    if status:
        names = [name for login in logins for name in login.needs or login.variables]
        message = f"uv could not install {lock.path}; its reason is above"
        hint = f"if it was refused a login, set {' and '.join(names)}" if names else ""
        return Synced(
            status, output, findings=(Finding(Code.INSTALL_FAILED, "error", None, message, hint),)
        )
    builds = _checked_builds(session, lock, venv)
    findings = in_order(finding for build in builds for finding in build.findings)
    if not fails(findings):
        stamp.write(venv, lock, projects, with_project)
    return Synced(0, output, builds, findings, _differences(venv), mismatches)


def _run(shell: str, text: str, env: dict[str, str], log: IO[str] | None) -> tuple[int, str]:
    command, name, encoding = ["/bin/sh"], "install.sh", "utf-8"
    if shell == "powershell":
        command = [shutil.which("pwsh") or "powershell", "-NoProfile", "-ExecutionPolicy", "Bypass"]
        # Without a BOM, Windows PowerShell reads the ANSI code page.
        command, name, encoding = [*command, "-File"], "install.ps1", "utf-8-sig"
    try:
        with tempfile.TemporaryDirectory(prefix="cwlock-") as folder:
            with open(path := os.path.join(folder, name), "w", encoding=encoding) as file:
                file.write(text)
            sink = log or subprocess.PIPE
            done = subprocess.run([*command, path], env=env, stdout=sink, stderr=subprocess.STDOUT)
    except OSError as error:
        raise InputError(f"cannot run the install script: {error}") from error
    return done.returncode, (done.stdout or b"").decode(errors="replace")


def _checked_builds(session: Session, lock: Lock, venv: str) -> tuple[built.Built, ...]:
    knowledge = Knowledge()
    with contextlib.suppress(InputError):
        settings = session.settings(lock.root)
        knowledge = Knowledge(settings.table, settings.hardware)
    judge = Judge(lock.target, knowledge)
    return tuple(built.check(build.entry, venv, judge) for build in steps_for(lock).builds)


def _differences(venv: str) -> tuple[Finding, ...]:
    """From the notes that the script leaves in the environment."""
    notes = json.loads(read_text(os.path.join(venv, ".cwlock", "installed.json")))
    findings = []
    for name, version in notes["differing"].items():
        message = f"{name} stays at {version}, since another installer owns it"
        findings.append(Finding(Code.DIFFERS, "warning", name, message, "use another environment"))
    for name in notes["extra"]:
        message = f"{name} is installed, and not in the lock"
        findings.append(Finding(Code.DIFFERS, "note", name, message, "--exact removes it"))
    return tuple(findings)
