"""cwlock check"""

import argparse

from cwlock.api.check import check
from cwlock.cli.session import TerminalSession
from cwlock.cli.terminal import complain
from cwlock.findings import Code, fails

EXAMPLES = """
  cwlock check                    every lock in this folder
  cwlock check pylock.h100.toml
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "locks", nargs="*", metavar="LOCK", help="default: every lock in this folder"
    )
    parser.add_argument(
        "--offline", action="store_true", help="has no effect: check never uses the network"
    )


def run(args: argparse.Namespace) -> int:
    result = check(args.locks, session=TerminalSession(args))
    failed = fails(result.findings, args.strict)
    # The lock's own warnings were shown when it was made. A drift is news.
    drifted = [finding for finding in result.findings if finding.code == Code.DIFFERS]
    if args.json or failed:
        from cwlock.cli import report

        if args.json:
            report.emit(result.to_json())
        else:
            args.quiet = True
            report.findings(result.findings, args)
    elif not args.quiet:
        for finding in drifted:
            complain("warning", finding.message, finding.hint)
        print(f"{', '.join(result.locks)} {'is' if len(result.locks) == 1 else 'are'} current")
    return int(failed)
