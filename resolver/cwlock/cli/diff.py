"""cwlock diff"""

import argparse
import re

from cwlock.api.diff import Difference, diff
from cwlock.api.results import findings_json
from cwlock.cli import report, terminal
from cwlock.cli.session import TerminalSession
from cwlock.findings import Finding, fails
from cwlock.lock.model import Entry
from cwlock.printable import one_line

EXAMPLES = """
  cwlock diff HEAD                       every lock here, against the last commit
  cwlock diff main:pylock.toml pylock.toml
  cwlock diff origin/main HEAD --markdown
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help="a lock, a folder of locks, REV or REV:PATH")
    parser.add_argument("new", nargs="?", metavar="NEW", help="default: the working tree's")
    parser.add_argument("--markdown", action="store_true", help="for a pull request")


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
        texts = (_markdown(x) if args.markdown else _text(x, args.verbose) for x in changed)
        print("\n\n".join(texts) or "The locks do not differ.")
    return int(args.strict and fails(gained, strict=True))


def _findings(difference: Difference) -> list[tuple[str, Finding]]:
    return [*(("gained", f) for f in difference.gained), *(("lost", f) for f in difference.lost)]


def _text(difference: Difference, verbose: bool) -> str:
    lines = list(difference.settings)
    for change in difference.changes:
        lines.append(str(change))
        if (verbose or "another file" in change.details) and change.old and change.new:
            lines.append(f"    {_file(change.old)} -> {_file(change.new)}")
    lines += [f"{verb} {f.severity}[{f.code}] {f.message}" for verb, f in _findings(difference)]
    heading = terminal.paint(terminal.wrapped(difference.name), "heading")
    return "\n".join([heading, *(terminal.wrapped(line, "  ", "      ") for line in lines)])


def _file(entry: Entry) -> str:
    sha256 = entry.artifact.sha256
    return entry.artifact.label + f" ({sha256[:12]})" * bool(sha256)


def _code(text: str) -> str:
    """A code span, in which a lock's text is neither markup, a link nor a mention."""
    text = one_line(text)
    ticks = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`" if text else ""


def _markdown(difference: Difference) -> str:
    def state(entry: Entry | None) -> str:
        return f"{entry.version} ({entry.verdict})".removesuffix(" (none)") if entry else ""

    rows = ["| Package | Before | After | Change |", "|---|---|---|---|"]
    for change in difference.changes:
        name, old, new, details = change
        what = "added" if not old else "removed" if not new else ", ".join(details)
        if old and new and "another file" in details:
            what += f": {_file(old)} -> {_file(new)}"
        # In a table, a bar ends the cell even within a code span.
        cells = (re.sub(r"\\*\|", r"\\|", _code(x)) for x in (name, state(old), state(new), what))
        rows.append(f"| {' | '.join(cells)} |")
    blocks = [
        [f"### {_code(difference.name)}"],
        [f"- {_code(line)}" for line in difference.settings],
        rows if difference.changes else [],
        [
            f"- **{verb.capitalize()}** {f.severity} {_code(f.code)}: {_code(f.message)}"
            for verb, f in _findings(difference)
        ],
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)
