"""Editing the project's requirements, and locking them again. On a failure nothing changes."""

import contextlib
import os
import pathlib
import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Unpack

from cwlock import atomic
from cwlock.api.options import Options
from cwlock.api.resolve import resolve
from cwlock.api.results import LockResult, Resolution
from cwlock.errors import InputError
from cwlock.inputs import formats, requirement
from cwlock.inputs.builder import InputsBuilder
from cwlock.inputs.collect import COMMAND_LINE
from cwlock.inputs.default_input import has_project_file, with_default_input
from cwlock.inputs.model import ALL_EXTRAS, Invocation, Part
from cwlock.inputs.text import read_text
from cwlock.lock import document
from cwlock.lock.model import Lock
from cwlock.logins import without_credentials
from cwlock.paths import relative_path
from cwlock.process import run_alone
from cwlock.project import editing, uv_export
from cwlock.project.editing import Edit
from cwlock.project.locks import locks_at
from cwlock.project.session import Session
from cwlock.sources.uv import find_uv
from cwlock.target.names import normalise

_UV_LOCK_SECONDS = 1800


def edit_and_relock(session: Session, edit: Edit, **options: Unpack[Options]) -> Resolution:
    """Edits the file that the locks were made from. In an empty folder it starts a project."""
    root = session.at_workspace_root()
    edit = _checked(edit, session)
    locks = locks_at(root, None, None) if document.locks_in(root.folder) else []
    path = _file_to_edit(session, root, locks, edit)
    others = [root.path(name) for name in ("pyproject.toml", "uv.lock")]
    paths = [root.path(document.path_for(name)) for name in ("", *root.settings().targets)]
    with _undone_on_failure([path, *others, *paths, *(lock.path for lock in locks)]) as undo:
        if not os.path.exists(path):
            atomic.save({path: editing.new_pyproject(session.folder)})
        atomic.save({path: editing.edited(path, edit)})
        results = list(_relocked(root, locks, edit.part, options))
        if not Resolution(tuple(results)).ok:
            undo()
            session.notice(f"{path} and the locks are left as they were")
            results = [r._replace(state="refused") if r.state == "written" else r for r in results]
        elif uv_export.holds_export(others[0]) and os.path.isfile(others[1]):
            _uv_lock(root)
    return Resolution(tuple(results))


def _checked(edit: Edit, session: Session) -> Edit:
    for text in edit.added:
        line = requirement.parse(text, COMMAND_LINE, session.folder)
        if not line.name or line.path:
            hint = "write it as NAME @ URL; add a local path by hand, and run `cwlock resolve`"
            raise InputError(f"{text} is not a requirement on a named package", hint)
        if "\n" in text or ("${" not in text and without_credentials(text) != text):
            hint = "write a login as ${VARIABLE}, or keep it in .netrc"
            raise InputError(f"{text} cannot be written to the project's file", hint)
    removed = [requirement.package_name(name, COMMAND_LINE) for name in edit.removed]
    added = [text.strip() for text in edit.added]
    return Edit(list(dict.fromkeys(added)), list(dict.fromkeys(removed)), edit.part)


def _file_to_edit(session: Session, root: Session, locks: Sequence[Lock], edit: Edit) -> str:
    if session is not root and os.path.isfile(own := session.path("pyproject.toml")):
        return own
    named = locks[0].record.invocation if locks else Invocation()
    settings = root.settings().options
    files = [*named.files, *settings.files]
    if not (named.names_requirements or settings.names_requirements):
        if not has_project_file(root.folder) and not locks and edit.added:
            return root.path("pyproject.toml")
        parts = Invocation(groups=(edit.part.name,)) if edit.part else named
        files = list(with_default_input(InputsBuilder(root.folder), parts, False).files)
    for file in sorted(files, key=lambda file: bool(edit.part) and not file.endswith(".toml")):
        if file != "-" and formats.is_editable(file, read_text(root.path(file))):
            return root.path(file)
    source = ", ".join(files) or "a stack, the settings or the command line"
    raise InputError(
        f"the requirements come from {source}, which this command cannot edit",
        "change them there; or list them in requirements.txt, and run "
        "`cwlock resolve -r requirements.txt`",
    )


def _relocked(
    session: Session, locks: Sequence[Lock], part: Part | None, options: Options
) -> Iterator[LockResult]:
    """The settings' targets are locked together, and then each other lock in the folder."""
    targets = session.settings().targets
    if targets:
        first = next((lock for lock in locks if lock.record.name), None)
        chosen = _with_part(first, part, session)
        yield from resolve(session=session, targets=tuple(targets), **chosen, **options).locks
    elif not locks:
        yield from resolve(session=session, **_with_part(None, part, session), **options).locks
    for lock in (lock for lock in locks if lock.record.name not in targets):
        output, chosen = relative_path(lock.path, session.folder), _with_part(lock, part, session)
        yield from resolve(session=session, output=output, **chosen, **options).locks


def _with_part(lock: Lock | None, part: Part | None, session: Session) -> dict[str, Any]:
    """The option that adds an extra or a group to those that are locked, if it is not there yet."""
    if not part:
        return {}
    key, settings = f"{part.kind}s", session.settings()
    remembered = getattr(lock.record.invocation, key) if lock else ()
    per_target = (name for table in settings.targets.values() for name in table.texts(key))
    known = {*remembered, *getattr(settings.options, key), *per_target}
    if part.name in map(normalise, known) or ALL_EXTRAS in known:
        return {}
    return {key: (*remembered, part.name)}


@contextlib.contextmanager
def _undone_on_failure(paths: Sequence[str]) -> Iterator[Callable[[], None]]:
    """Puts these files back if the block raises. Yields the function that does so."""
    before = {path: _content(path) for path in paths}

    def undo() -> None:
        for path, content in before.items():
            if content is None:
                pathlib.Path(path).unlink(missing_ok=True)
            elif content != _content(path):
                atomic.save({path: content})

    try:
        yield undo
    except BaseException:
        undo()
        raise


def _content(path: str) -> bytes | None:
    return pathlib.Path(path).read_bytes() if os.path.isfile(path) else None


def _uv_lock(session: Session) -> None:
    command = [find_uv(session.environ), "lock", *(["--offline"] if session.offline else [])]
    with tempfile.TemporaryFile() as log:
        if run_alone(command, session.folder, session.environ, log, _UV_LOCK_SECONDS):
            log.seek(0)
            reason = "\n".join(log.read().decode(errors="replace").strip().splitlines()[-8:])
            raise InputError(
                f"`uv lock` failed, so nothing was changed:\n{reason}",
                "mend that, or delete uv.lock, and run the command again",
            )
    session.notice(f"{session.path('uv.lock')} was updated too")
