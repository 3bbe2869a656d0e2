"""Installing a lock, and printing the script that does so."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from typing import IO, NamedTuple

from cwlock.api.locks import logins_of
from cwlock.api.session import Session
from cwlock.compat.judge import Judge
from cwlock.errors import InputError
from cwlock.findings import Code, Finding, in_order
from cwlock.inputs.text import read_text
from cwlock.install import built, script
from cwlock.install.logins import variables_for
from cwlock.install.steps import steps_for
from cwlock.knowledge.base import Knowledge
from cwlock.lock.model import Lock
from cwlock.sources.uv import find_uv

# The script's status when it stops before uv, for want of a tool.
NOT_READY = 2


class Synced(NamedTuple):
    """The result of an install. `status` and `output` are the script's, which has said the
    `differences` itself.
    """

    status: int
    output: str = ""
    builds: tuple[built.Built, ...] = ()
    findings: tuple[Finding, ...] = ()
    differences: tuple[Finding, ...] = ()


def commands(session: Session, lock: Lock, shell: str, venv: str | None) -> str:
    return script.render(lock, shell, venv, logins_of(session, lock))


def sync(
    session: Session,
    lock: Lock,
    venv: str,
    *,
    exact: bool = False,
    rebuild: bool = False,
    verbose: bool = False,
    log: IO[str] | None = None,
) -> Synced:
    """The script's output goes to `log`; without one, into the result."""
    platform, logins = lock.target.host.platform, logins_of(session, lock)
    if platform.sys_platform != sys.platform:
        raise InputError(
            f"{lock.path} is for {platform.name}, and this machine is not",
            "print its script with `cwlock commands`, and run that there",
        )
    # uv logs a build backend's output at this level.
    env = ({"RUST_LOG": "uv_build_frontend=debug"} if verbose else {}) | session.environ
    env |= {**variables_for(logins, env), "UV": find_uv(env), "VIRTUAL_ENV": venv}
    env |= {name: "1" for name, on in (("CWLOCK_EXACT", exact), ("CWLOCK_REBUILD", rebuild)) if on}
    shell = script.default_shell(lock)
    status, output = _run(shell, script.render(lock, shell, None, logins), env, log)
    if status:
        names = [name for login in logins for name in login.needs or login.variables]
        message = f"uv could not install {lock.path}; its reason is above"
        hint = f"if it was refused a login, set {' and '.join(names)}" if names else ""
        return Synced(
            status, output, findings=(Finding(Code.INSTALL_FAILED, "error", None, message, hint),)
        )
    builds = _checked_builds(session, lock, venv)
    findings = in_order(finding for build in builds for finding in build.findings)
    return Synced(0, output, builds, findings, _differences(venv))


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
