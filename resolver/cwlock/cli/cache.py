"""cwlock cache"""

import argparse
import contextlib
import os
import shutil

from cwlock.cli import progress, report, terminal
from cwlock.errors import InputError
from cwlock.index.cache import KINDS, Cache, default_folder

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
    cache = Cache(os.path.abspath(default_folder()))
    kinds = [args.kind] if args.kind else list(KINDS)
    if args.action == "dir" and not args.json:
        print(cache.folder)
        return 0
    usage = {kind: _usage(cache.folders(kind)) for kind in kinds}
    clearing = args.action in ("clear", "clean")
    if clearing:
        for kind in kinds:
            for folder in cache.folders(kind):
                _remove(folder)
    total = sum(size for _, size in usage.values())
    if args.json:
        rows = {kind: {"files": count, "bytes": size} for kind, (count, size) in usage.items()}
        report.emit({"path": cache.folder, "bytes": total, "kinds": rows, "cleared": clearing})
    elif not clearing:
        print(terminal.printable(f"{cache.folder}: {progress.size(total)}"))
        cells = [
            (kind, KINDS[kind], f"{count:,}", progress.size(size))
            for kind, (count, size) in usage.items()
        ]
        print(terminal.table(("Kind", "Holds", "Files", "Size"), cells))
    elif not args.quiet:
        print(terminal.printable(f"Removed {progress.size(total)} from {cache.folder}"))
    return 0


def _usage(folders: list[str]) -> tuple[int, int]:
    """How many files, and how many bytes."""
    sizes = []
    for folder in folders:
        for parent, _, names in os.walk(folder):
            for name in names:
                with contextlib.suppress(FileNotFoundError):
                    sizes.append(os.lstat(os.path.join(parent, name)).st_size)
    return len(sizes), sum(sizes)


def _remove(folder: str) -> None:
    # Another run may be adding and replacing entries meanwhile, so only a second failure counts.
    shutil.rmtree(folder, ignore_errors=True)
    try:
        if os.path.isdir(folder) and not os.path.islink(folder):
            shutil.rmtree(folder)
        elif os.path.lexists(folder):
            os.unlink(folder)
    except OSError as error:
        raise InputError(
            f"cannot remove {folder}: {error.strerror}",
            "check its permissions, and that no other cwlock is running",
        ) from error
