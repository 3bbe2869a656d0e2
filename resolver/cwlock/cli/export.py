"""Write a lock as requirements.txt, [tool.uv] settings or a Dockerfile."""

import argparse
import contextlib
import json
import os
import sys

from cwlock import atomic
from cwlock.cli import terminal
from cwlock.cli.locate import add_lock, doubts, lock_at, logins_of
from cwlock.errors import InputError
from cwlock.inputs.text import read_text
from cwlock.lock import export, export_docker
from cwlock.lock.document import is_lock_name
from cwlock.lock.model import Lock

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
    parser.add_argument("--force", action="store_true", help="replace a file that is not an export")


def run(args: argparse.Namespace) -> int:
    output = args.output if args.output != "-" else None
    if args.merge:
        if args.format != "uv":
            raise InputError("--merge edits a pyproject.toml", "use it with --format uv")
        output = output or "pyproject.toml"
    if output and is_lock_name(os.path.basename(output)):
        raise InputError(f"{output} is the name of a lock", "export to another file")
    if output and not (args.merge or args.force):
        _guard(output)

    lock = lock_at(args.lock, args.target)
    findings = doubts(lock, args)
    refused = bool(findings and args.strict)
    text, notes = ("", []) if refused else _render(lock, args.format, output or "", args.merge)
    text = text if args.merge else export.sealed(text)
    if output and not refused:
        atomic.save({output: text})
    if args.json:
        answer = {"format": args.format, "file": output, "text": text, "notes": notes}
        print(json.dumps({**answer, "findings": [finding._asdict() for finding in findings]}))
    if args.json or refused:
        return int(refused)
    if not output:
        sys.stdout.buffer.write(text.encode())
        sys.stdout.flush()
    if not args.quiet:
        for note in notes:
            terminal.complain("note", note)
        if output:
            print(f"Wrote {terminal.printable(output)}", file=sys.stderr)
    return 0


def _guard(path: str) -> None:
    """Only an untouched export may be replaced."""
    if atomic.is_stream(path) or not os.path.isfile(path) or not os.path.getsize(path):
        return
    with contextlib.suppress(InputError):
        if export.is_untouched(read_text(path)):
            return
    merge = "--format uv --merge, " if os.path.basename(path) == "pyproject.toml" else ""
    raise InputError(
        f"this would replace {path}, which cwlock did not write or which was edited since",
        f"use {merge}another name, or --force",
    )


def _render(lock: Lock, kind: str, output: str, merge: bool) -> export.Export:
    if kind == "requirements":
        return export.requirements(lock)
    if kind == "dockerfile":
        return export_docker.dockerfile(lock, logins_of(lock))
    from cwlock.lock import export_uv

    if not merge:
        return export_uv.fragment(lock, os.path.dirname(output) or os.curdir)
    try:
        with open(
            os.devnull if atomic.is_stream(output) else output, encoding="utf-8-sig", newline=""
        ) as file:
            present = file.read()
    except FileNotFoundError:
        present = ""
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"cannot read {output}: {error}") from error
    text, notes = export_uv.merged(lock, output, present.replace("\r\n", "\n"))
    return export.Export(text.replace("\n", "\r\n") if "\r\n" in present else text, notes)
