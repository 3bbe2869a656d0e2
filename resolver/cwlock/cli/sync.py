"""Install a lock with uv, then check that each source build holds its kernels."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile

from cwlock.cli import terminal
from cwlock.cli.locate import add_lock, doubts, lock_at, logins_of
from cwlock.errors import InputError, MalformedError
from cwlock.findings import Finding, fails, in_order
from cwlock.lock import built, script
from cwlock.lock.logins import variables_for
from cwlock.lock.model import Lock
from cwlock.lock.steps import steps_for
from cwlock.uv import find_uv

EXAMPLES = """\
  cwlock sync
  CUDA_HOME=/usr/local/cuda-12.8 cwlock sync --target rtx --venv .venv-rtx
  cwlock sync --rebuild --verbose
"""

# The script's status when it stops before uv, for want of a tool.
_NOT_READY = 2


def configure(parser: argparse.ArgumentParser) -> None:
    add_lock(parser)
    parser.add_argument(
        "--venv", metavar="DIR", help="the environment to fill (default: the active one, or .venv)"
    )
    parser.add_argument(
        "--rebuild", action="store_true", help="compile the source builds again, from scratch"
    )
    parser.add_argument(
        "--exact", action="store_true", help="remove packages outside the lock from any environment"
    )


def run(args: argparse.Namespace) -> int:
    lock = lock_at(args.lock, args.target)
    steps = steps_for(lock)
    venv = args.venv or os.environ.get("VIRTUAL_ENV") or ".venv"
    if steps.target.platform.sys_platform != sys.platform:
        raise InputError(
            f"{lock.path} is for {steps.target.platform.name}, and this machine is not",
            "print its script with `cwlock commands`, and run that there",
        )
    stale = doubts(lock, args)
    refused = bool(stale and args.strict)
    status, output = (0, "") if refused else _install(lock, venv, args)
    sys.stderr.write(output if status else "")
    if status == _NOT_READY:
        return status

    results, findings = [], []
    if status:
        message = f"uv could not install {lock.path}; its reason is above"
        names = [name for login in logins_of(lock) for name in login.needs or login.variables]
        hint = f"if it was refused a login, set {' and '.join(names)}" if names else ""
        findings.append(Finding("install-failed", "error", None, message, hint))
    for build in () if status or refused else steps.builds:
        try:
            results.append(built.check(build.entry, venv, steps.target))
        except OSError as error:
            raise MalformedError(f"cannot scan the build of {build.entry.name}: {error}") from error
    findings = in_order([*findings, *(f for result in results for f in result.findings)])
    # The script has said these itself, unless it was told to be quiet.
    differences = [] if status or refused else _differences(venv)
    unsaid = findings + [f for f in differences if args.quiet and fails([f], args.strict)]
    findings += [*stale, *differences]

    if args.json:
        fields = ("name", "version", "verdict", "images")
        answer = {
            "lock": lock.path,
            "venv": os.path.abspath(venv),
            "builds": [{field: getattr(result, field) for field in fields} for result in results],
            "environment": lock.environment,
            "findings": [finding._asdict() for finding in findings],
        }
        print(json.dumps(answer))
    else:
        if results and not args.quiet:
            rows = [(r.name, r.version, r.verdict, " ".join(r.images)) for r in results]
            print(terminal.table(("Built", "Version", "Verdict", "Kernels"), rows), flush=True)
        for finding in unsaid:
            terminal.complain(finding.severity, finding.message, finding.hint)
    return int(fails(findings, args.strict))


def _differences(venv: str) -> list[Finding]:
    """From the notes that the script leaves in the environment."""
    with open(os.path.join(venv, ".cwlock", "installed.json"), encoding="utf-8") as file:
        notes = json.load(file)
    findings = []
    for name, version in notes["differing"].items():
        message = f"{name} stays at {version}, since another installer owns it"
        findings.append(Finding("differs", "warning", name, message, "use another environment"))
    for name in notes["extra"]:
        message = f"{name} is installed, and not in the lock"
        findings.append(Finding("differs", "note", name, message, "--exact removes it"))
    return findings


def _install(lock: Lock, venv: str, args: argparse.Namespace) -> tuple[int, str]:
    """Runs the script. Under --quiet its output is returned, and not shown."""
    logins = logins_of(lock)
    env = {**os.environ, **variables_for(logins, os.environ), "UV": find_uv(), "VIRTUAL_ENV": venv}
    if args.exact:
        env["CWLOCK_EXACT"] = "1"
    if args.rebuild:
        env["CWLOCK_REBUILD"] = "1"
    if args.verbose:
        # uv logs a build backend's output at this level.
        env.setdefault("RUST_LOG", "uv_build_frontend=debug")
    shell = script.default_shell(lock)
    command, name, encoding = ["/bin/sh"], "install.sh", "utf-8"
    if shell == "powershell":
        command = [shutil.which("pwsh") or "powershell", "-NoProfile", "-ExecutionPolicy", "Bypass"]
        # Without a BOM, Windows PowerShell reads the ANSI code page.
        command, name, encoding = [*command, "-File"], "install.ps1", "utf-8-sig"
    text = script.render(lock, shell, None, logins)
    try:
        with tempfile.TemporaryDirectory(prefix="cwlock-") as folder:
            with open(path := os.path.join(folder, name), "w", encoding=encoding) as file:
                file.write(text)
            done = subprocess.run(
                [*command, path],
                env=env,
                stdout=subprocess.PIPE if args.quiet else sys.stderr,
                stderr=subprocess.STDOUT,
            )
    except OSError as error:
        raise InputError(f"cannot run the install script: {error}") from error
    return done.returncode, (done.stdout or b"").decode(errors="replace")
