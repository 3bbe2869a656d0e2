"""The export to uv that a pyproject.toml holds: which locks it is of, and updating it."""

import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from cwlock import atomic
from cwlock.errors import InputError
from cwlock.findings import Code, Finding, some_of
from cwlock.inputs.text import parse_with_record, read_text
from cwlock.lock.model import Lock
from cwlock.project.locks import inputs_of, read_lock
from cwlock.project.session import Session

if TYPE_CHECKING:
    from cwlock.install.export import Export
    from cwlock.install.export_indexes import Indexes


class ExportedFile(NamedTuple):
    """A pyproject.toml that holds an export, or is to get one. `text` has the file's line ends."""

    path: str
    text: str

    @classmethod
    def read(cls, path: str) -> "ExportedFile":
        """Read the file. One that does not exist yet counts as empty."""
        if not os.path.exists(path) or atomic.is_stream(path):
            return cls(path, "")
        try:
            with open(path, encoding="utf-8-sig", newline="") as file:
                return cls(path, file.read())
        except (OSError, UnicodeDecodeError) as error:
            raise InputError(f"cannot read {path}: {error}", "save it as UTF-8") from error

    @property
    def _plain_text(self) -> str:
        return re.sub("\r\n?", "\n", self.text)

    def locks(self, session: Session, unsaved: Sequence[Lock] = ()) -> list[Lock]:
        """Return the locks that were exported to this file, except those deleted since.

        A lock in `unsaved` is taken in place of the file at its path.
        """
        by_path = {os.path.abspath(lock.path): lock for lock in unsaved}
        locks = []
        for name in parse_with_record(self._plain_text, self.path).record.locks:
            path = os.path.join(os.path.dirname(self.path), name)
            if os.path.abspath(path) in by_path:
                locks.append(by_path[os.path.abspath(path)])
            elif os.path.isfile(path):
                locks.append(read_lock(session, path))
        return locks

    def with_export(self, session: Session, locks: Sequence[Lock]) -> "Export":
        """Return the file's text with an export of these locks in place of any earlier one."""
        # tomlkit is slow to import, and most runs of `resolve` have no export to update.
        from cwlock.install import export_uv

        locks, indexes = with_indexes(session, locks)
        export = export_uv.merged(locks, self.path, self._plain_text, indexes)
        if "\r\n" in self.text:
            return export._replace(text=export.text.replace("\n", "\r\n"))
        return export


def updated_exports(session: Session, new_locks: Sequence[Lock]) -> dict[str, str]:
    """Return the new text of the project's pyproject.toml by its path, if its export must change.

    An export that cannot be updated gives a warning, so that the locks are still written.
    """
    path = session.path("pyproject.toml")
    if not (new_locks and holds_export(path)):
        return {}
    try:
        file = ExportedFile.read(path)
        exported = file.locks(session, new_locks)
        if not any(lock in new_locks for lock in exported):
            return {}
        text = file.with_export(session, exported).text
    except InputError as error:
        message = f"the export in {path} is out of date: {error.message}"
        session.notice(message, "run `cwlock export --format uv --merge`", is_warning=True)
        return {}
    return {path: text} if text != file.text else {}


def holds_export(path: str) -> bool:
    """Unlike rewriting the file, this works in every encoding that the inputs may have."""
    return os.path.isfile(path) and bool(parse_with_record(read_text(path), path).record.locks)


def drift(session: Session, lock: Lock) -> list[Finding]:
    """Return a warning if the lock was exported to uv, and uv.lock has other versions."""
    project, path = session.path("pyproject.toml"), session.path("uv.lock")
    if not (os.path.isfile(path) and os.path.isfile(project)):
        return []
    exported = parse_with_record(read_text(project), project).record.locks
    if os.path.abspath(lock.path) not in (os.path.abspath(session.path(n)) for n in exported):
        return []
    # A search is much faster than parsing a large uv.lock, and this runs at every commit.
    pins = set(
        re.findall(r'(?m)^\[\[package\]\]\nname = "(.+)"\nversion = "(.+)"', read_text(path))
    )
    # uv.lock rightly lacks a tool that only a build needs.
    expected = {name for name, _ in pins} | lock.requested
    moved = [
        f"{entry.name} {entry.version}"
        for entry in lock.entries
        if entry.artifact.sha256
        and entry.name in expected
        and (entry.name, entry.version) not in pins
    ]
    if not moved:
        return []
    message = f"{path} has drifted from {lock.path}: it lacks {some_of(moved)}"
    hint = "run `cwlock export --format uv --merge && uv lock`; move pins with `cwlock resolve -P`"
    return [Finding(Code.DIFFERS, "warning", None, message, hint)]


def with_indexes(session: Session, locks: Sequence[Lock]) -> tuple[list[Lock], "Indexes"]:
    """Return the locks with their default index filled in, and the user's indexes that they use."""
    from cwlock.install import export_indexes

    completed, found = [], []
    for lock in locks:
        indexes = export_indexes.find(lock, inputs_of(session, lock), session.environ)
        completed.append(export_indexes.with_default(lock, indexes.default))
        found.append(indexes)
    return completed, export_indexes.shared(found)
