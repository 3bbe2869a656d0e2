"""cwlock audit"""

import argparse

from cwlock.api.audit import audit, each
from cwlock.api.results import AuditResult, Examined, findings_json
from cwlock.cli import options, report, terminal
from cwlock.cli.session import TerminalSession
from cwlock.errors import InputError
from cwlock.findings import Finding, fails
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
    parser.add_argument("--target", metavar="NAME", help="one of the settings' targets")
    parser.add_argument(
        "--each", action="store_true", help="judge each file alone, on each of those targets"
    )
    options.add_target(parser)
    options.add_sources(parser)


def run(args: argparse.Namespace) -> int:
    session, piped = TerminalSession(args), options.piped(*args.files, args.against)

    def judged(files: list[str], target: str) -> AuditResult:
        given = options.given(args, without=("files",))
        given |= {"env": args.env, "against": args.against, "target": args.target or target}
        return audit(files, piped=piped, session=session, **given)

    if not args.each:
        result = judged(args.files, "")
        if args.json:
            report.emit(result.to_json())
        else:
            _show(result, args)
        return int(fails(result.findings, args.strict))
    if args.env:
        raise InputError("--each goes through files, and --env names none", "leave one out")
    rows, findings = [], list[Finding]()
    for path, target in each(
        session, args.files, bool(args.gpu or args.sm or args.gfx or args.target)
    ):
        result = judged([path], target)
        rows.append({"file": path, "target_name": target or None} | result.to_json())
        findings += result.findings
        if not args.json and (not args.quiet or fails(result.findings, args.strict)):
            print(terminal.wrapped(f"{path}, on {target or result.target}:"))
            _show(result, args)
    if args.json:
        report.emit({"audits": rows, "findings": findings_json(findings)})
    return int(fails(findings, args.strict))


def _show(result: AuditResult, args: argparse.Namespace) -> None:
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
