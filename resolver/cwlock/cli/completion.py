"""cwlock completion"""

import argparse

import shtab

from cwlock.cli.main import whole_parser

EXAMPLES = """
  eval "$(cwlock completion bash)"
  cwlock completion zsh > ~/.zfunc/_cwlock
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=shtab.SUPPORTED_SHELLS)


def run(args: argparse.Namespace) -> int:
    print(shtab.complete(whole_parser(configured=True), args.shell))
    return 0
