"""Write a lock as requirements.txt, [tool.uv] settings or a Dockerfile."""

import argparse
import json
import os
import sys

from cwlock import atomic
from cwlock.cli import terminal
from cwlock.cli.locate import add_lock, lock_at
from cwlock.errors import InputError
from cwlock.lock import export, export_docker
from cwlock.lock.document import Lock, is_lock_name

EXAMPLES = """\
  cwlock export --format requirements -o requirements.lock.txt
  cwlock export --format uv --merge
  cwlock export pylock.h100.toml --format dockerfile -o Dockerfile
"""


def configure(parser: argparse.ArgumentParser) -> None:
    add_lock(parser)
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


def run(args: argparse.Namespace) -> int:
    output = args.output if args.output != "-" else None
    if args.merge:
        if args.format != "uv":
            raise InputError("--merge edits a pyproject.toml", "use it with --format uv")
        output = output or "pyproject.toml"
    elif output and os.path.basename(output) == "pyproject.toml" and os.path.exists(output):
        raise InputError(f"this would replace all of {output}", "use --format uv --merge")
    if output and is_lock_name(os.path.basename(output)):
        raise InputError(f"{output} is the name of a lock", "export to another file")

    lock = lock_at(args.lock, args.target)
    try:
        text, notes = _render(lock, args.format, output or "", args.merge)
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(
            f"{lock.path} was edited: it lacks or misstates {error}",
            "restore it from git, or replace it with `cwlock resolve --force`",
        ) from error
    if output:
        atomic.save(output, text)
    if args.json:
        print(json.dumps({"format": args.format, "file": output, "text": text, "notes": notes}))
        return 0
    if not output:
        sys.stdout.buffer.write(text.encode())
        sys.stdout.flush()
    if not args.quiet:
        for note in notes:
            terminal.complain("note", note)
        if output:
            print(f"Wrote {terminal.printable(output)}", file=sys.stderr)
    return 0


def _render(lock: Lock, kind: str, output: str, merge: bool) -> export.Export:
    if kind == "requirements":
        return export.requirements(lock)
    if kind == "dockerfile":
        return export_docker.dockerfile(lock)
    from cwlock.lock import export_uv

    if not merge:
        return export_uv.fragment(lock, os.path.dirname(output) or os.curdir)
    try:
        with open(output, encoding="utf-8-sig", newline="") as file:
            present = file.read()
    except FileNotFoundError:
        present = ""
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"cannot read {output}: {error}") from error
    text, notes = export_uv.merged(lock, output, present.replace("\r\n", "\n"))
    return export.Export(text.replace("\n", "\r\n") if "\r\n" in present else text, notes)
