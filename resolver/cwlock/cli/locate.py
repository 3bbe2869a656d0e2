"""Which lock a command means."""

import argparse
import os

from cwlock.errors import InputError
from cwlock.lock import document
from cwlock.lock.document import Lock


def add_lock(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("lock", nargs="?", metavar="LOCK", help="default: pylock.toml")
    parser.add_argument("--target", metavar="NAME", help="use pylock.NAME.toml")


def lock_at(path: str | None, target_name: str | None) -> Lock:
    """The named file or target's lock; else pylock.toml, or the only lock in the folder."""
    if path and not os.path.isdir(path):
        return document.read(path)
    folder = path or ""
    try:
        present = document.locks_in(folder or os.curdir)
    except OSError as error:
        raise InputError(f"cannot list {folder or 'this folder'}: {error.strerror}") from error
    name = document.path_for(target_name or "")
    if name not in present and present:
        if target_name:
            raise InputError(
                f"there is no {name}, only {', '.join(present)}",
                f"make it with `cwlock resolve --target {target_name}`",
            )
        if len(present) > 1:
            raise InputError(
                f"there are several locks here: {', '.join(present)}",
                "name one, or its target with --target",
            )
        name = present[0]
    return document.read(os.path.join(folder, name))
