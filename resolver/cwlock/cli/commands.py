"""Print the uv commands that install a lock, as a script."""

import argparse
import json
import sys

from cwlock.api.install import commands, plain_commands
from cwlock.api.results import findings_json
from cwlock.cli import options, report
from cwlock.cli.session import TerminalSession
from cwlock.install import script
from cwlock.project.locks import lock_at, stale_warnings

EXAMPLES = """\
  cwlock commands --plain
  cwlock commands | sh
  cwlock commands pylock.spark.toml --venv /opt/venv > install.sh
  cwlock commands --shell powershell > install.ps1
"""


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_lock(parser)
    parser.add_argument(
        "--shell", choices=script.SHELLS, help="default: powershell for a Windows target, else sh"
    )
    parser.add_argument(
        "--plain", action="store_true", help="print only the few commands for a new environment"
    )
    options.add_install(parser)


def run(args: argparse.Namespace) -> int:
    session = TerminalSession(args)
    lock = lock_at(session, args.lock, args.target)
    shell = args.shell or script.default_shell(lock)
    findings = stale_warnings(session, lock)
    taken = options.wanted(args).applied_to(lock)
    refused = report.refuses_stale_lock(findings, args)
    text = ""
    if not refused:
        write = plain_commands if args.plain else commands
        text = write(session, taken, shell, args.venv, not args.no_install_project)
    if args.json:
        rows = findings_json(findings)
        print(json.dumps({"lock": lock.path, "shell": shell, "script": text, "findings": rows}))
    else:
        # As bytes: Windows would give a script for sh line ends that sh cannot read.
        sys.stdout.buffer.write(text.encode())
    return int(refused)
