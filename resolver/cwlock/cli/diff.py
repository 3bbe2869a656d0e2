"""cwlock diff"""

import argparse

from cwlock.api.diff import Difference, diff
from cwlock.api.results import findings_json
from cwlock.cli import report, terminal
from cwlock.cli.markdown import code, table_row
from cwlock.cli.session import TerminalSession
from cwlock.findings import Finding, fails
from cwlock.lock.changes import Change
from cwlock.lock.model import Entry

EXAMPLES = """
  cwlock diff HEAD                       compare every lock here with the last commit
  cwlock diff main:pylock.toml pylock.toml
  cwlock diff origin/main HEAD --markdown
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help="a lock, a folder of locks, REV or REV:PATH")
    parser.add_argument(
        "new", nargs="?", metavar="NEW", help="what to compare it with (default: the working tree)"
    )
    parser.add_argument(
        "--markdown", action="store_true", help="print Markdown, for a pull request"
    )


def run(args: argparse.Namespace) -> int:
    differences = diff(TerminalSession(args), args.old, args.new or "")
    gained = [finding for each in differences for finding in each.gained]
    changed = [each for each in differences if not each.is_empty]
    if args.json:
        rows = [each.to_json() for each in differences]
        report.emit({"changed": bool(changed), "locks": rows, "findings": findings_json(gained)})
    elif args.quiet:
        report.findings(gained, args)
    else:
        texts = [
            _markdown(each) if args.markdown else _text(each, args.verbose) for each in changed
        ]
        print("\n\n".join(texts) or "The locks do not differ.")
    return int(args.strict and fails(gained, strict=True))


def _findings(difference: Difference) -> list[tuple[str, Finding]]:
    return [*(("gained", f) for f in difference.gained), *(("lost", f) for f in difference.lost)]


def _text(difference: Difference, verbose: bool) -> str:
    lines = list(difference.settings)
    for change in difference.changes:
        lines.append(str(change))
        if (verbose or change.is_file_replaced) and change.old and change.new:
            lines.append(f"    {_file(change.old)} -> {_file(change.new)}")
    lines += [f"{verb} {f.severity}[{f.code}] {f.message}" for verb, f in _findings(difference)]
    heading = terminal.paint(terminal.wrapped(difference.name), "heading")
    return "\n".join([heading, *(terminal.wrapped(line, "  ", "      ") for line in lines)])


def _file(entry: Entry) -> str:
    label, sha256 = entry.artifact.label, entry.artifact.sha256
    return f"{label} ({sha256[:12]})" if sha256 else label


def _version_cell(entry: Entry | None) -> str:
    if entry is None:
        return ""
    return entry.version if entry.verdict == "none" else f"{entry.version} ({entry.verdict})"


def _change_cell(change: Change) -> str:
    if change.old is None:
        return "added"
    if change.new is None:
        return "removed"
    details = ", ".join(change.details)
    if change.is_file_replaced:
        return f"{details}: {_file(change.old)} -> {_file(change.new)}"
    return details


def _markdown_row(change: Change) -> str:
    texts = change.name, _version_cell(change.old), _version_cell(change.new), _change_cell(change)
    return table_row(texts)


def _markdown(difference: Difference) -> str:
    rows = ["| Package | Before | After | Change |", "|---|---|---|---|"]
    rows += map(_markdown_row, difference.changes)
    blocks = [
        [f"### {code(difference.name)}"],
        [f"- {code(line)}" for line in difference.settings],
        rows if difference.changes else [],
        [
            f"- **{verb.capitalize()}** {f.severity} {code(f.code)}: {code(f.message)}"
            for verb, f in _findings(difference)
        ],
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)
