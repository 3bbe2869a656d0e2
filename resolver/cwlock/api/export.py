"""Writing a lock in another tool's format."""

import contextlib
import os
from collections.abc import Sequence

from cwlock import atomic
from cwlock.errors import InputError
from cwlock.inputs.text import read_text
from cwlock.install import export as exports
from cwlock.install import export_docker, export_indexes, export_uv, project, script
from cwlock.lock.document import is_lock_name, path_for
from cwlock.lock.model import Lock
from cwlock.project.locks import inputs_of, locks_at
from cwlock.project.session import Session
from cwlock.project.uv_export import ExportedFile, with_indexes
from cwlock.target.machine import Machine


def export(
    session: Session,
    locks: Sequence[Lock],
    kind: str,
    output: str,
    *,
    merge: bool = False,
    force: bool = False,
) -> exports.Export:
    """Return the locks in the format `kind`, and write that to `output` if one is given.

    Only uv's format can hold several locks. With `merge`, it is added to the file `output`.
    """
    if output and is_lock_name(os.path.basename(output)):
        raise InputError(f"{output} is the name of a lock", "export to another file")
    if output and not (merge or force):
        _check_may_replace(output)
    lock = locks[0]
    for each in locks if kind == "uv" else ():
        script.refuse_base(each)
    if kind == "requirements":
        [lock], indexes = with_indexes(session, [lock])
        text, notes = exports.requirements(lock, session.folder, indexes)
    elif kind == "dockerfile":
        inputs = inputs_of(session, lock)
        index_url, logins = export_indexes.for_install(lock, inputs, session.environ)
        projects = project.to_install(lock, inputs) if inputs else project.Projects()
        text, notes = export_docker.dockerfile(lock, logins, index_url, projects.folders)
        notes += projects.notes
    elif merge:
        text, notes = ExportedFile.read(output).with_export(session, locks)
    else:
        locks, indexes = with_indexes(session, locks)
        folder = os.path.dirname(output) or session.at_workspace_root().folder
        text, notes = export_uv.fragment(locks, folder, indexes)
    if not merge:
        text = exports.sealed(text)
    if output:
        atomic.save({output: text})
    return exports.Export(text, notes)


def locks_for_uv(session: Session, path: str | None, target: str | None, merged: str) -> list[Lock]:
    """Return the locks to export to uv. The first becomes uv's default.

    They are the named lock or else all locks, together with any that were exported to the file
    `merged` before. The order is: the named lock, the earlier ones, pylock.toml, the one that fits
    this machine, and the rest.
    """
    found = locks_at(session, path, target)
    fitting = Machine.detected().fitting(found) if len(found) > 1 else []
    found.sort(key=lambda lock: (os.path.basename(lock.path) != path_for(""), lock not in fitting))
    earlier = ExportedFile.read(merged).locks(session) if merged else []
    is_named = target or (path and not os.path.isdir(path))
    ordered = found + earlier if is_named else earlier + found
    unique: dict[str, Lock] = {}
    for lock in ordered:
        unique.setdefault(os.path.abspath(lock.path), lock)
    return list(unique.values())


def _check_may_replace(path: str) -> None:
    """Refuse to replace any file but an earlier export that nobody has edited."""
    if atomic.is_stream(path) or not os.path.isfile(path) or not os.path.getsize(path):
        return
    with contextlib.suppress(InputError):
        if exports.is_untouched(read_text(path)):
            return
    merge = "--format uv --merge, " if os.path.basename(path) == "pyproject.toml" else ""
    raise InputError(
        f"this would replace {path}, which cwlock did not write or which was edited since",
        f"use {merge}another name, or --force",
    )
