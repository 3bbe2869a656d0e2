"""cwlock verify"""

import argparse
import math
import os

from cwlock.api.verify import DEFAULT_MAX_DOWNLOAD, Verification, verify
from cwlock.cli import options, report, terminal
from cwlock.cli.session import TerminalSession
from cwlock.errors import InputError
from cwlock.findings import fails
from cwlock.install.trial import Trial
from cwlock.lock import document
from cwlock.lock.model import Lock
from cwlock.printable import printable
from cwlock.project.locks import lock_at

EXAMPLES = """
  cwlock verify                       after `cwlock sync`
  cwlock verify --venv /opt/venv      any environment, with or without a lock
  cwlock verify --import peft.tuners  this module too
  cwlock verify --target h100 --json
"""


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_lock(parser)
    parser.add_argument("--venv", metavar="DIR", help="default: the active environment, or .venv")
    parser.add_argument(
        "--timeout",
        type=float,
        default=180,
        metavar="S",
        help="the time limit for each step, in seconds (default: 180)",
    )
    options.add_imports(parser)
    parser.add_argument(
        "--max-download",
        type=float,
        default=DEFAULT_MAX_DOWNLOAD,
        metavar="MB",
        help="how much one try at curing a failed import may download; with 0, no other release "
        f"is run (default: {DEFAULT_MAX_DOWNLOAD})",
    )


def run(args: argparse.Namespace) -> int:
    if not 0 < args.timeout < math.inf:
        raise InputError("--timeout must be a positive number", "give seconds, as in --timeout 60")
    if not args.max_download >= 0:
        raise InputError("--max-download cannot be negative", "give megabytes, or 0 to try nothing")
    session = TerminalSession(args)
    project = session.at_workspace_root()
    lock = _lock_if_any(session, project.folder, args)
    local = project.path(".venv")
    if not os.path.isdir(local):
        local = session.environ.get("CONDA_PREFIX", local)
    venv = args.venv or session.environ.get("VIRTUAL_ENV") or local

    def show(trial: Trial) -> None:
        if not (args.json or args.quiet):
            _show_trial(trial, args.verbose)

    imports = " ".join(args.imports or ()).replace(",", " ").split()
    result = verify(
        session, lock, venv, args.timeout, show, imports=imports, max_download=args.max_download
    )
    if args.json:
        report.emit(result.to_json())
    else:
        if result.trials and not args.quiet:
            print()
        report.findings(result.findings, args)
        if not args.quiet:
            print(terminal.wrapped(_answer(result)))
        if result.fix and not args.quiet:
            # The hints are wrapped, and a wrapped command cannot be pasted.
            then = ", then sync and verify again" if lock else ""
            print(f"Next: run this{then}.\n\n  {printable(result.fix.command)}")
    return int(fails(result.findings, args.strict))


def _lock_if_any(session: TerminalSession, folder: str, args: argparse.Namespace) -> Lock | None:
    """The lock that was named, or else the folder's. An environment can be tried without one."""
    is_named = args.lock or args.target
    if not (is_named or document.locks_in(folder)):
        return None
    try:
        return lock_at(session, args.lock, args.target, by_machine=True)
    except document.ForeignError:
        if is_named:
            raise
        return None


def _show_trial(trial: Trial, verbose: bool) -> None:
    line = f"{trial.status:8}{trial.package}: {trial.step} ({trial.seconds} s)"
    if trial.status == "skipped":
        line += f", as {trial.cause}"
    print(printable(line), flush=True)
    if verbose:
        for line in trial.output.splitlines()[-40:]:
            print(f"    {printable(line)}")


def _answer(result: Verification) -> str:
    if failed := sorted({f.package or "" for f in result.findings if f.severity == "error"}):
        return f"This does not work: {', '.join(failed)}."
    passed = [trial for trial in result.trials if trial.status == "passed"]
    ran = sorted({trial.package for trial in passed if not trial.is_import})
    imported = sorted({trial.package for trial in passed} - set(ran))
    sentences = []
    if ran:
        sentences.append(f"Ran on the GPU: {', '.join(ran)}.")
    if imported:
        sentences.append(f"Only imported: {', '.join(imported)}.")
    return " ".join(sentences) or "Nothing was run."
