"""Build a lock's source packages as wheels, for `cwlock sync --from`."""

import argparse
import os
import shlex
import sys

from cwlock.api.build import Options, Output, build
from cwlock.api.results import findings_json
from cwlock.cli import options, report, terminal
from cwlock.cli.session import TerminalSession
from cwlock.findings import Finding, fails
from cwlock.lock.model import Lock
from cwlock.project.locks import lock_at, stale_warnings

EXAMPLES = """\
  cwlock build -o wheelhouse
  cwlock build flash-attn --target h100 -o /shared/wheelhouse
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("packages", nargs="*", metavar="PKG", help="default: every source package")
    options.add_lock(parser, "--lock")
    add_output_options(parser)


def add_output_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", required=True, metavar="DIR", help="the folder to fill")
    parser.add_argument("--rebuild", action="store_true", help="compile again, from scratch")
    options.add_places(parser)
    options.add_parts(parser)


def output_options(args: argparse.Namespace) -> Options:
    log = None if args.quiet else sys.stderr
    return Options(args.output, args.wheelhouses, args.base, args.rebuild, args.verbose, log)


def run(args: argparse.Namespace) -> int:
    session = TerminalSession(args)
    lock = lock_at(session, args.lock, args.target)
    stale, done = stale_warnings(session, lock), Output((), (), (), "")
    if not report.refuses_stale_lock(stale, args):
        taken = options.wanted(args).applied_to(lock)
        done = build(session, taken, args.packages, output_options(args))
    summary = f"{lock.path} has no source package to build."
    if done.wheels:
        summary = (
            f"{args.output} has {terminal.counted(len(done.wheels), 'wheel')} for {lock.path}.\n"
            f"Next: `cwlock sync --from {shlex.quote(args.output)}` installs without compiling."
        )
    return show(lock, done, stale, summary, args)


def show(
    lock: Lock, done: Output, stale: list[Finding], summary: str, args: argparse.Namespace
) -> int:
    """Prints the result of `build` or `bundle`, and returns the exit status."""
    findings = [*done.findings, *stale]
    has_failed = fails(findings, args.strict)
    if args.quiet and fails(done.findings):
        sys.stderr.write(done.printed)
    if args.json:
        report.emit(_to_json(lock, done, findings, args.output))
        return int(has_failed)
    if done.wheels and not args.quiet:
        checked = (wheel.checked for wheel in done.wheels)
        rows = [(b.name, b.version, b.verdict, " ".join(b.images)) for b in checked]
        print(terminal.table(("Built", "Version", "Verdict", "Kernels"), rows), flush=True)
    for finding in done.findings:
        if not args.quiet or fails([finding], args.strict):
            terminal.complain(finding.severity, finding.message, finding.hint)
    if not (args.quiet or has_failed):
        print(*map(terminal.wrapped, summary.splitlines()), sep="\n")
    return int(has_failed)


def _to_json(lock: Lock, done: Output, findings: list[Finding], folder: str) -> dict[str, object]:
    fields = ("name", "version", "verdict", "images")
    builds = [
        {field: getattr(wheel.checked, field) for field in fields}
        | {"wheel": wheel.path, "sha256": wheel.sha256}
        for wheel in done.wheels
    ]
    return {
        "lock": lock.path,
        "output": os.path.abspath(folder),
        "builds": builds,
        "files": list(done.files),
        "findings": findings_json(findings),
    }
