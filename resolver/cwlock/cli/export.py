"""Write a lock as requirements.txt, [tool.uv] settings or a Dockerfile."""

import argparse
import json
import sys

from cwlock.api.export import export
from cwlock.api.locks import doubts, lock_at
from cwlock.api.results import findings_json
from cwlock.cli import options, report, terminal
from cwlock.cli.session import TerminalSession
from cwlock.errors import InputError
from cwlock.printable import printable

EXAMPLES = """\
  cwlock export --format requirements -o requirements.lock.txt
  cwlock export --format uv --merge
  cwlock export pylock.h100.toml --format dockerfile -o Dockerfile
"""


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_lock(parser)
    parser.add_argument(
        "--format",
        choices=("requirements", "uv", "dockerfile"),
        default="requirements",
        help="default: requirements",
    )
    parser.add_argument("-o", "--output", metavar="FILE", help="default: standard output")
    parser.add_argument(
        "--merge",
        action="store_true",
        help="with --format uv: edit FILE (default: pyproject.toml), keeping its comments",
    )
    parser.add_argument("--force", action="store_true", help="replace a file that is not an export")


def run(args: argparse.Namespace) -> int:
    output = args.output if args.output != "-" else None
    if args.merge:
        if args.format != "uv":
            raise InputError("--merge edits a pyproject.toml", "use it with --format uv")
        output = output or "pyproject.toml"
    session = TerminalSession(args)
    lock = lock_at(session, args.lock, args.target)
    findings = doubts(session, lock)
    text, notes = "", list[str]()
    if not (refused := report.refuses(findings, args)):
        text, notes = export(
            session, lock, args.format, output or "", merge=args.merge, force=args.force
        )
    if args.json:
        answer = {"format": args.format, "file": output, "text": text, "notes": notes}
        print(json.dumps({**answer, "findings": findings_json(findings)}))
    if args.json or refused:
        return int(refused)
    if not output:
        sys.stdout.buffer.write(text.encode())
        sys.stdout.flush()
    if not args.quiet:
        for note in notes:
            terminal.complain("note", note)
        if output:
            print(f"Wrote {printable(output)}", file=sys.stderr)
    return 0
