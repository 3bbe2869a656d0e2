"""cwlock audit"""

import argparse

from cwlock.api.audit import audit
from cwlock.api.results import AuditResult, Examined
from cwlock.cli import options, report, terminal
from cwlock.cli.session import TerminalSession
from cwlock.findings import fails
from cwlock.target.model import NoGpu

EXAMPLES = """
  cwlock audit requirements.txt --gpu rtx-5090
  pip freeze | cwlock audit - --sm 121 --driver 580
  cwlock audit --env .venv                          on this machine's GPU
  cwlock audit --env .venv --against pylock.toml
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", metavar="FILE", help="pins, pip list output or a lock")
    parser.add_argument("--env", metavar="DIR", help="read the packages installed there")
    parser.add_argument("--against", metavar="FILE", help="list how they differ from this file")
    options.add_target(parser)
    options.add_sources(parser)


def run(args: argparse.Namespace) -> int:
    result = audit(
        args.files,
        env=args.env,
        against=args.against,
        piped=options.piped(*args.files, args.against),
        session=TerminalSession(args),
        **options.given(args, without=("files",)),
    )
    if args.json:
        report.emit(result.to_json())
        return int(fails(result.findings, args.strict))
    if result.target and not args.quiet:
        print(terminal.paint(terminal.wrapped(str(result.target)), "heading"), end="\n\n")
        report.packages(result.packages, args.verbose)
        print()
    report.findings(result.findings, args)
    if not args.quiet:
        print(end="\n" if result.findings else "")
        if result.examined:
            print(terminal.wrapped(_scope(result.examined)))
        print(_answer(result))
    return int(fails(result.findings, args.strict))


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _scope(examined: Examined) -> str:
    read, by_origin, unread, chose = examined
    text = f"Examined: kernels, symbols and libraries in {_count(read, 'package')}"
    text += f"; {by_origin} more by their origin" * bool(by_origin)
    text += f"; versions chosen for {chose} that the input leaves open" * bool(chose)
    skipped = f"{_count(unread, 'package')}, and " * bool(unread)
    return f"{text}. Not examined: {skipped}what only a run shows (`cwlock verify`)."


def _answer(result: AuditResult) -> str:
    target, findings = result.target, result.findings
    if not (target and result.examined):
        return f"{_count(len(findings), 'difference')}."
    if errors := sum(finding.severity == "error" for finding in findings):
        return f"This will not run: {_count(errors, 'error')}."
    if doubts := result.examined.unread:
        return f"No error was found, but {_count(doubts, 'package')} could not be verified."
    if warnings := sum(finding.severity == "warning" for finding in findings):
        return f"No error was found, but read the {_count(warnings, 'warning')}."
    return "Nothing here needs a GPU." if isinstance(target.device, NoGpu) else "The GPU code fits."
