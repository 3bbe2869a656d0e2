"""Which lock a command means."""

import argparse
import contextlib
import os

from cwlock.cli import check, terminal
from cwlock.errors import InputError
from cwlock.findings import Finding
from cwlock.inputs import settings
from cwlock.inputs.collect import collect
from cwlock.lock import document
from cwlock.lock.logins import Login, logins_for
from cwlock.lock.model import Lock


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


def doubts(lock: Lock, args: argparse.Namespace) -> list[Finding]:
    """Warns of a lock that `check` would not pass, before a command goes on to use it."""
    try:
        found = [
            f._replace(severity="warning") for f in check.stale(lock, settings.load(os.curdir))
        ]
    except InputError as error:
        message = f"{lock.path} cannot be checked against its inputs: {error.message}"
        found = [Finding("stale-lock", "warning", None, message, error.hint)]
    for finding in found if args.strict or not args.quiet else ():
        terminal.complain("error" if args.strict else "warning", finding.message, finding.hint)
    return found


def logins_of(lock: Lock) -> list[Login]:
    """A lock may have been copied without its inputs; `doubts` says so."""
    inputs = None
    with contextlib.suppress(InputError):
        inputs = collect(lock.record.invocation, settings.load(lock.root), lock.root)
    return logins_for(lock, inputs, os.environ)
