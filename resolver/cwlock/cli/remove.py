"""Remove requirements from the project's file, and lock again."""

import argparse

from cwlock.cli import add
from cwlock.project.editing import Edit

EXAMPLES = """\
  cwlock remove scipy
  cwlock remove --group dev pytest
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("words", nargs="+", metavar="NAME")
    add.add_shared_options(parser)


def run(args: argparse.Namespace) -> int:
    return add.apply(Edit(removed=args.words), args)
