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
    entries = {kind: cache.entries(kind) for kind in kinds}
    usage = {kind: _usage(paths) for kind, paths in entries.items()}
    clearing = args.action in ("clear", "clean")
    if clearing:
        for kind in kinds:
            for path in entries[kind]:
                _remove(path)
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


def _usage(paths: list[str]) -> tuple[int, int]:
    """How many files, and how many bytes."""
    files = [path for path in paths if not os.path.isdir(path)]
    for path in paths:
        files += [os.path.join(top, name) for top, _, names in os.walk(path) for name in names]
    sizes = []
    for file in files:
        with contextlib.suppress(FileNotFoundError):
            sizes.append(os.lstat(file).st_size)
    return len(sizes), sum(sizes)


def _remove(path: str) -> None:
    try:
        # Another run may be clearing or replacing it meanwhile.
        with contextlib.suppress(FileNotFoundError):
            (shutil.rmtree if os.path.isdir(path) else os.unlink)(path)
    except OSError as error:
        raise InputError(
            f"cannot remove {path}: {error.strerror}",
            "check its permissions, and that no other cwlock is running",
        ) from error
