"""Which lock a command means, and what stands around it."""

import contextlib
import os

from cwlock.api.check import stale
from cwlock.api.session import Session
from cwlock.errors import InputError
from cwlock.findings import Code, Finding
from cwlock.inputs.collect import collect
from cwlock.install.logins import Login, logins_for
from cwlock.lock import document
from cwlock.lock.model import Lock


def lock_at(session: Session, path: str | None, target_name: str | None) -> Lock:
    """The named file or target's lock; else pylock.toml, or the only lock in the folder."""
    path = session.path(path or "")
    if not path or os.path.isdir(path):
        path = os.path.join(path, _name_in(path or os.curdir, target_name))
    lock = document.read(path)
    # Its GPU may be one that the project's settings add. `doubts` speaks if they are damaged.
    with contextlib.suppress(InputError):
        return document.read(path, session.settings(lock.root).hardware)
    return lock


def _name_in(folder: str, target_name: str | None) -> str:
    try:
        present = document.locks_in(folder)
    except OSError as error:
        raise InputError(f"cannot list {folder}: {error.strerror}") from error
    name = document.path_for(target_name or "")
    if name in present or not present:
        return name
    if target_name:
        hint = f"make it with `cwlock resolve --target {target_name}`"
        raise InputError(f"there is no {name}, only {', '.join(present)}", hint)
    if len(present) > 1:
        hint = "name one, or its target with --target"
        raise InputError(f"there are several locks here: {', '.join(present)}", hint)
    return present[0]


def doubts(session: Session, lock: Lock) -> list[Finding]:
    """A warning if `check` would not pass the lock."""
    try:
        found = stale(lock, session.settings(lock.root), session)
    except InputError as error:
        message = f"{lock.path} cannot be checked against its inputs: {error.message}"
        return [Finding(Code.STALE_LOCK, "warning", None, message, error.hint)]
    return [finding._replace(severity="warning") for finding in found]


def logins_of(session: Session, lock: Lock) -> list[Login]:
    """A lock may have been copied without its inputs."""
    inputs = None
    with contextlib.suppress(InputError):
        settings = session.settings(lock.root).for_target(lock.record.name)
        inputs = collect(lock.record.invocation, settings, lock.root)
    return logins_for(lock, inputs, session.environ)
