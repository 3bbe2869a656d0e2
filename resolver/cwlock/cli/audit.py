"""cwlock audit"""

import argparse
import sys

from cwlock.api.audit import audit, each
from cwlock.api.results import AuditResult, findings_json
from cwlock.cli import audit_text, options, report, terminal
from cwlock.cli.session import TerminalSession
from cwlock.errors import InputError
from cwlock.findings import ChangePins, Finding, fails

EXAMPLES = """
  cwlock audit requirements.txt --gpu rtx-5090
  pip freeze | cwlock audit - --sm 121 --driver 580
  cwlock audit --env .venv                          on this machine's GPU
  cwlock audit issue.txt --markdown                 to paste into a bug report
  cwlock audit --env .venv --against pylock.toml
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="*",
        metavar="FILE",
        help="a requirements file, the output of pip list, or a lock",
    )
    parser.add_argument("--env", metavar="DIR", help="audit the packages in this environment")
    parser.add_argument(
        "--against", metavar="FILE", help="list how the packages differ from those in this file"
    )
    parser.add_argument("--target", metavar="NAME", help="a target from the project's settings")
    parser.add_argument(
        "--each",
        action="store_true",
        help="audit each file separately, for each target in the settings",
    )
    parser.add_argument(
        "--markdown", action="store_true", help="print short Markdown, for a bug report"
    )
    parser.add_argument(
        "--no-remedy", action="store_true", help="do not search for versions that would work"
    )
    options.add_imports(parser)
    options.add_target(parser)
    options.add_sources(parser)


class _Report(TerminalSession):
    """Prints what an audit has found as soon as that is known, and its remedy afterwards."""

    def __init__(self, args: argparse.Namespace) -> None:
        super().__init__(args)
        self.file = self.name = ""
        self._shown: tuple[Finding, ...] | None = None

    def preview(self, result: AuditResult) -> None:
        with self.progress_paused():
            if self._args.json or self._args.markdown:
                self._announce(result)
            else:
                self._begin(result)
                report.findings(result.findings, self._args)
                sys.stdout.flush()
                self._shown = result.findings

    def _announce(self, result: AuditResult) -> None:
        """Output that must come in one piece waits for the remedy, so stderr tells why."""
        errors = (each for each in result.findings if each.severity == "error")
        if names := ", ".join(sorted({each.package or "the target" for each in errors})):
            message = f"found errors in {names}; searching for versions that work"
            self.notice(message, "--no-remedy skips this search")

    def _begin(self, result: AuditResult) -> None:
        args = self._args
        if args.each and (not args.quiet or fails(result.findings, args.strict)):
            print(terminal.wrapped(f"{self.file}, on {self.name or result.target}:"))
        if result.target and not args.quiet:
            print(terminal.paint(terminal.wrapped(str(result.target)), "heading"), end="\n\n")
            report.packages(result.packages, args.verbose)
            print()

    def finish(self, result: AuditResult) -> None:
        """Prints what `preview` has not, and then the answer."""
        if self._args.markdown:
            title = ", ".join(filter(None, (self.file, self.name)))
            print(audit_text.markdown(result, title), end="\n\n" if title else "\n")
            return
        shown, self._shown = self._shown, None
        if shown is None:
            self._begin(result)
        printed = {finding._replace(remedy="") for finding in shown or ()}
        later = [f for f in result.findings if f._replace(remedy="") not in printed]
        report.findings(later, self._args)
        remedies = (f.remedy for f in result.findings if isinstance(f.remedy, ChangePins))
        if (remedy := next(remedies, None)) and all(finding.remedy != remedy for finding in later):
            print(terminal.wrapped(str(remedy), "remedy: ", "  "))
        if not self._args.quiet:
            if result.findings:
                print()
            if result.examined:
                print(terminal.wrapped(audit_text.scope(result.examined)))
            print(*map(terminal.wrapped, audit_text.answer(result)), sep="\n")


def run(args: argparse.Namespace) -> int:
    session, piped = _Report(args), options.read_stdin(*args.files, args.against)

    def run_audit(files: list[str], target: str) -> AuditResult:
        given = options.api_keywords(args, without=("files",))
        given |= {"env": args.env, "against": args.against, "target": args.target or target}
        result = audit(files, piped=piped, remedy=not args.no_remedy, session=session, **given)
        if not args.json:
            session.finish(result)
        return result

    if not args.each:
        result = run_audit(args.files, "")
        if args.json:
            report.emit(result.to_json())
        return int(fails(result.findings, args.strict))
    if args.env:
        raise InputError(
            "--each audits files, so it cannot be used with --env", "leave one of the two out"
        )
    rows, findings = [], list[Finding]()
    has_target = bool(args.gpu or args.sm or args.gfx or args.target)
    for path, target in each(session, args.files, has_target):
        session.file, session.name = path, target
        result = run_audit([path], target)
        rows.append({"file": path, "target_name": target or None} | result.to_json())
        findings += result.findings
    if args.json:
        report.emit({"audits": rows, "findings": findings_json(findings)})
    return int(fails(findings, args.strict))
