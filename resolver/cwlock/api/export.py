"""Writing a lock in another tool's format."""

import contextlib
import os

from cwlock import atomic
from cwlock.api.locks import logins_of
from cwlock.api.session import Session
from cwlock.errors import InputError
from cwlock.inputs.text import read_text
from cwlock.install import export as exports
from cwlock.install import export_docker, export_uv
from cwlock.lock.document import is_lock_name
from cwlock.lock.model import Lock


def export(
    session: Session,
    lock: Lock,
    kind: str,
    output: str,
    *,
    merge: bool = False,
    force: bool = False,
) -> exports.Export:
    """Also writes it to `output`, if that is given."""
    if output and is_lock_name(os.path.basename(output)):
        raise InputError(f"{output} is the name of a lock", "export to another file")
    if output and not (merge or force):
        _guard(output)
    if kind == "requirements":
        text, notes = exports.requirements(lock, session.folder)
    elif kind == "dockerfile":
        text, notes = export_docker.dockerfile(lock, logins_of(session, lock))
    elif merge:
        text, notes = _merged(lock, output)
    else:
        text, notes = export_uv.fragment(lock, os.path.dirname(output) or session.folder)
    text = text if merge else exports.sealed(text)
    if output:
        atomic.save({output: text})
    return exports.Export(text, notes)


def _guard(path: str) -> None:
    """Only an untouched export may be replaced."""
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


def _merged(lock: Lock, path: str) -> exports.Export:
    present = ""
    try:
        if os.path.exists(path) and not atomic.is_stream(path):
            with open(path, encoding="utf-8-sig", newline="") as file:
                present = file.read()
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"cannot read {path}: {error}") from error
    text, notes = export_uv.merged(lock, path, present.replace("\r\n", "\n"))
    return exports.Export(text.replace("\n", "\r\n") if "\r\n" in present else text, notes)
