"""Install a lock with uv, then check that each source build holds its kernels."""

import argparse
import json
import os
import shlex
import sys

from cwlock.api.install import NOT_READY, Synced, sync
from cwlock.api.results import findings_json
from cwlock.cli import options, report, terminal
from cwlock.cli.session import TerminalSession
from cwlock.findings import Finding, fails
from cwlock.install.turns import exclusive_install
from cwlock.lock.model import Lock
from cwlock.project.locks import lock_at, stale_warnings

EXAMPLES = """\
  cwlock sync
  CUDA_HOME=/usr/local/cuda-12.8 cwlock sync --target rtx --venv .venv-rtx
  cwlock sync --no-dev
  cwlock sync --rebuild --verbose
  cwlock sync --from bundle --offline
"""


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_lock(parser)
    options.add_install(parser)
    options.add_places(parser)
    parser.add_argument(
        "--rebuild", action="store_true", help="compile the source builds again, from scratch"
    )
    parser.add_argument(
        "--exact",
        action="store_true",
        help="remove packages that are not in the lock, even from a shared environment",
    )


def run(args: argparse.Namespace) -> int:
    session = TerminalSession(args)
    lock = lock_at(session, args.lock, args.target, by_machine=True)
    stale, done = stale_warnings(session, lock), Synced(0)
    lock, venv = options.wanted(args).applied_to(lock), options.venv(args, session)
    if not report.refuses_stale_lock(stale, args):
        with exclusive_install(venv, session.notice):
            done = install(session, lock, venv, args, exact=args.exact, rebuild=args.rebuild)
    if done.status == NOT_READY:
        return done.status
    findings = [*done.findings, *stale, *done.differences, *done.mismatches]
    if args.json:
        print(json.dumps(_to_json(lock, venv, done, findings)))
        return int(fails(findings, args.strict))
    if done.builds and not args.quiet:
        rows = [(b.name, b.version, b.verdict, " ".join(b.images)) for b in done.builds]
        print(terminal.table(("Built", "Version", "Verdict", "Kernels"), rows), flush=True)
    report_findings(done, args)
    has_gpu_code = any(entry.verdict != "none" for entry in lock.entries)
    if has_gpu_code and not (args.quiet or fails(findings)):
        print(terminal.wrapped(f"Next: `{_verify_command(lock, args)}` tries the packages here."))
    return int(fails(findings, args.strict))


def _to_json(lock: Lock, venv: str, done: Synced, findings: list[Finding]) -> dict[str, object]:
    fields = ("name", "version", "verdict", "images")
    return {
        "lock": lock.path,
        "venv": os.path.abspath(venv),
        "builds": [{field: getattr(build, field) for field in fields} for build in done.builds],
        "environment": {each.variable: each.program for each in lock.environment},
        "findings": findings_json(findings),
    }


def _verify_command(lock: Lock, args: argparse.Namespace) -> str:
    words = ["cwlock", "verify"]
    if lock.path != "pylock.toml":
        words.append(lock.path)
    if args.venv:
        words += ["--venv", args.venv]
    return shlex.join(words)


def install(
    session: TerminalSession, lock: Lock, venv: str, args: argparse.Namespace, **switches: bool
) -> Synced:
    """Installs the lock, and shows the output. With --quiet, only a failure is shown."""
    conda = session.environ.get("CONDA_PREFIX")
    if conda and not (args.venv or session.environ.get("VIRTUAL_ENV") or lock.base):
        hint = f"`cwlock resolve --base {conda}` builds on it; `--venv {conda}` installs into it"
        session.notice(f"the active conda environment is not used: the lock goes into {venv}", hint)
    switches |= {"with_project": not args.no_install_project, "verbose": args.verbose}
    log = None if args.quiet else sys.stderr
    done = sync(
        session,
        lock,
        venv,
        wheelhouses=args.wheelhouses,
        base_folder=args.base,
        log=log,
        **switches,
    )
    if done.status and args.quiet:
        sys.stderr.write(done.output)
    return done


def report_findings(done: Synced, args: argparse.Namespace) -> int:
    """Prints the findings that the install has not shown, and returns the exit status."""
    if done.status == NOT_READY:
        return done.status
    hidden = [f for f in done.differences if args.quiet and fails([f], args.strict)]
    for finding in (*done.findings, *hidden):
        terminal.complain(finding.severity, finding.message, finding.hint)
    return int(fails([*done.findings, *done.differences, *done.mismatches], args.strict))
