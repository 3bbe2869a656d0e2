"""Print the uv commands that install a lock, as a script."""

import argparse
import json
import sys

from cwlock.cli.locate import add_lock, doubts, lock_at, logins_of
from cwlock.lock import script

EXAMPLES = """\
  cwlock commands | sh
  cwlock commands pylock.spark.toml --venv /opt/venv > install.sh
  cwlock commands --shell powershell > install.ps1
"""


def configure(parser: argparse.ArgumentParser) -> None:
    add_lock(parser)
    parser.add_argument(
        "--shell", choices=script.SHELLS, help="default: powershell for a Windows target, else sh"
    )
    parser.add_argument(
        "--venv", metavar="DIR", help="the environment to fill (default: the active one, or .venv)"
    )


def run(args: argparse.Namespace) -> int:
    lock = lock_at(args.lock, args.target)
    shell = args.shell or script.default_shell(lock)
    findings = doubts(lock, args)
    refused = bool(findings and args.strict)
    text = "" if refused else script.render(lock, shell, args.venv, logins_of(lock))
    if args.json:
        rows = [finding._asdict() for finding in findings]
        print(json.dumps({"lock": lock.path, "shell": shell, "script": text, "findings": rows}))
    else:
        # As bytes: Windows would give a script for sh line ends that sh cannot read.
        sys.stdout.buffer.write(text.encode())
    return int(refused)
