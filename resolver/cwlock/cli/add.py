"""Add requirements to the project's file, and lock again."""

import argparse

from cwlock.api.edit import edit_and_relock
from cwlock.cli import options
from cwlock.cli import resolve as resolve_command
from cwlock.cli.session import TerminalSession
from cwlock.inputs.model import Part
from cwlock.project.editing import Edit
from cwlock.target.names import normalise

EXAMPLES = """\
  cwlock add scipy 'numpy<2.3'
  cwlock add --group dev pytest
  cwlock add vllm --gpu h100      in an empty folder, this starts a project
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("words", nargs="+", metavar="REQUIREMENT")
    add_shared_options(parser)


def add_shared_options(parser: argparse.ArgumentParser) -> None:
    parts = parser.add_mutually_exclusive_group()
    parts.add_argument("--group", metavar="NAME", help="edit this dependency group")
    parts.add_argument("--extra", metavar="NAME", help="edit this extra")
    options.add_target(parser)
    options.add_sources(parser)


def run(args: argparse.Namespace) -> int:
    return apply(Edit(added=args.words), args)


def apply(edit: Edit, args: argparse.Namespace) -> int:
    if args.group:
        edit = edit._replace(part=Part("group", normalise(args.group)))
    elif args.extra:
        edit = edit._replace(part=Part("extra", normalise(args.extra)))
    resolution = edit_and_relock(TerminalSession(args), edit, **options.api_keywords(args))
    return resolve_command.show(resolution, args)
