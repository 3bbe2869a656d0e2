"""cwlock run. On a current environment it imports little more than `check` does."""

import argparse
import os
import signal
import sys

from cwlock.cli import options, report, terminal
from cwlock.cli.session import TerminalSession
from cwlock.errors import InputError
from cwlock.findings import SetVariable
from cwlock.install import stamp
from cwlock.install.variables import activated
from cwlock.lock.model import Lock
from cwlock.project.locks import lock_at, stale_warnings

EXAMPLES = """
  cwlock run python train.py --epochs 3   cwlock's own options come first
  cwlock run --target cpu pytest
  cwlock run --no-dev serve
"""
# The exit statuses that a shell gives when it cannot run or cannot find a command.
_NOT_RUNNABLE, _NOT_FOUND = 126, 127


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "command", nargs=argparse.REMAINDER, metavar="COMMAND", help="a program, or a .py file"
    )
    options.add_lock(parser, "--lock")
    options.add_install(parser)
    options.add_places(parser)
    parser.add_argument("--no-sync", action="store_true", help="do not sync the environment first")


def run(args: argparse.Namespace) -> int:
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not (command and command[0]):
        raise InputError("there is no command to run", "name one, as in `cwlock run python`")
    session = TerminalSession(args)
    lock = lock_at(session, args.lock, args.target, by_machine=True)
    if report.refuses_stale_lock(stale_warnings(session, lock), args):
        return 1
    if args.strict and _is_for_another_gpu(lock):
        return 1
    lock, venv = options.wanted(args).applied_to(lock), options.venv(args, session)
    if not args.no_sync and (status := _sync_if_needed(session, lock, venv, args)):
        return status
    if not os.path.isdir(venv):
        raise InputError(f"there is no environment at {venv}", "run `cwlock sync`")
    env, unmet = activated(lock, venv, session.environ)
    if args.strict or not args.quiet:
        _report_missing_programs(unmet, "error" if args.strict else "warning")
    if unmet and args.strict:
        return 1
    if command[0].endswith(".py") and os.path.isfile(command[0]):
        command = ["python", *command]
    try:
        return _exec(command, env)
    except OSError as error:
        hint = "check the name, and that the lock or the project provides it"
        terminal.complain("error", f"cannot run {command[0]}: {error.strerror}", hint)
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_RUNNABLE


def _report_missing_programs(settings: list[SetVariable], severity: str) -> None:
    for setting in settings:
        message = f"no {setting.program} of CUDA {setting.release} was found"
        hint = f"install that toolkit and point CUDA_HOME at it, or {setting}"
        terminal.complain(severity, message, hint)


def _is_for_another_gpu(lock: Lock) -> bool:
    """Whether the lock does not fit this machine, and if so prints why.

    Asking the driver takes time, so only --strict does it on every run.
    """
    from cwlock.target.machine import Machine

    mismatches = Machine.detected().mismatches(lock)
    for finding in mismatches:
        terminal.complain("error", finding.message, finding.hint)
    return bool(mismatches)


def _sync_if_needed(
    session: TerminalSession, lock: Lock, venv: str, args: argparse.Namespace
) -> int:
    with_project = not args.no_install_project

    def is_current() -> bool:
        return stamp.is_current(venv, lock, with_project=with_project, strict=args.strict)

    if is_current():
        return 0
    from cwlock.cli.sync import install, report_findings
    from cwlock.install.turns import exclusive_install

    with exclusive_install(venv, session.notice):
        if is_current():
            return 0
        return report_findings(install(session, lock, venv, args, keep=True), args)


def _exec(command: list[str], env: dict[str, str]) -> int:
    """Replaces this process with the command, so that signals and the exit status are its own."""
    sys.stderr.flush()
    if sys.platform == "win32":
        import shutil
        import subprocess

        # Windows has no exec. Ctrl-C reaches every process of the console by itself.
        signal.signal(signal.SIGINT, lambda *_: None)
        program = shutil.which(command[0], path=env["PATH"]) or command[0]
        return subprocess.call([program, *command[1:]], env=env)
    # Python ignores these, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    return os.execvpe(command[0], command, env)
