"""cwlock cache"""

import argparse

from cwlock.api import cache
from cwlock.cli import progress, report, terminal
from cwlock.cli.session import TerminalSession
from cwlock.index.cache import KINDS
from cwlock.printable import printable

EXAMPLES = """
  cwlock cache               where it is, and what it holds
  cwlock cache dir           only the path, for a CI cache step
  cwlock cache clear pages   forget index pages, and keep the scans
  cwlock cache clear         forget everything
"""
_ACTIONS = ("show", "dir", "clear", "clean")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action", nargs="?", default="show", choices=_ACTIONS, help="clean is the same as clear"
    )
    parser.add_argument("kind", nargs="?", choices=list(KINDS), help="default: all of them")


def run(args: argparse.Namespace) -> int:
    session = TerminalSession(args)
    folder = cache.folder(session)
    if args.action == "dir" and not args.json:
        print(folder)
        return 0
    clearing = args.action in ("clear", "clean")
    usage = cache.usage(session, [args.kind] if args.kind else KINDS, clear=clearing)
    total = sum(size for _, size in usage.values())
    if args.json:
        rows = {kind: {"files": count, "bytes": size} for kind, (count, size) in usage.items()}
        report.emit({"path": folder, "bytes": total, "kinds": rows, "cleared": clearing})
    elif not clearing:
        print(printable(f"{folder}: {progress.size(total)}"))
        cells = [
            (kind, KINDS[kind], f"{count:,}", progress.size(size))
            for kind, (count, size) in usage.items()
        ]
        print(terminal.table(("Kind", "Holds", "Files", "Size"), cells))
    elif not args.quiet:
        print(printable(f"Removed {progress.size(total)} from {folder}"))
    return 0
