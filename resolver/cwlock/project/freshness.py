"""Whether a lock is up to date: the digests that it stores of its inputs, and comparing them."""

import os
import re
from collections.abc import Iterator

from cwlock.findings import Code, Finding
from cwlock.inputs import digest, formats
from cwlock.inputs.collect import collect
from cwlock.inputs.default_input import DEFAULT_STACK, REQUIREMENTS_FILES
from cwlock.inputs.model import Inputs, Invocation
from cwlock.inputs.settings import Settings
from cwlock.inputs.text import read_text
from cwlock.inputs.workspace import project_in
from cwlock.lock import document
from cwlock.lock.model import Lock, Record
from cwlock.paths import relative_path
from cwlock.project import flags
from cwlock.project.session import Session
from cwlock.target.spec import TargetSpec

PYTHON_FILE = ".python-version"

_MAX_CHANGES_SHOWN = 4


def pinned_python(root: str) -> str:
    """Return the minor version in .python-version, or an empty string if there is none."""
    path = os.path.join(root, PYTHON_FILE)
    text = read_text(path, PYTHON_FILE) if os.path.isfile(path) else ""
    match = re.search(r"(?<![\d.])3\.\d+", re.sub("#.*", "", text))
    return match[0] if match else ""


def with_digests(
    record: Record, inputs: Inputs, spec: TargetSpec, settings: Settings, root: str
) -> Record:
    """Return the record with the digests that `staleness` will later compare."""
    invocation = record.invocation
    if invocation.piped:
        # The digest must be of the text that the lock keeps, since `check` has nothing else.
        kept = formats.to_record("\n".join(invocation.piped), root)
        invocation = invocation._replace(piped=kept)
        inputs = collect(invocation, settings, root)
    invocation = invocation._replace(requirements=tuple(sorted(invocation.requirements)))
    watched = {
        path: _fingerprint(os.path.join(root, path)) for path in _required_folders(inputs, root)
    }
    if not spec.python:
        watched[PYTHON_FILE] = pinned_python(root)
    return record._replace(
        digest=digest.digest(inputs, spec.to_options()),
        requirements=tuple(digest.canonical_lines(inputs)),
        # The round trip removes credentials, so that this record equals the one read back.
        invocation=digest.invocation_from_json(digest.invocation_to_json(invocation)),
        watched=watched,
        parts=digest.parts(inputs),
    )


def _required_folders(inputs: Inputs, root: str) -> list[str]:
    """Return the paths of the local projects among the requirements."""
    lines = (*inputs.requirements, *inputs.constraints, *inputs.overrides)
    paths = {line.project_folder or line.path for line in lines if line.path}
    return sorted(path for path in paths if os.path.isdir(os.path.join(root, path)))


def _fingerprint(folder: str) -> str:
    # Most projects require no folder, and so need not import the readers of build files.
    from cwlock.sources.tree import fingerprint

    return fingerprint(folder)


def _has_fingerprint(folder: str, stored: str) -> bool:
    from cwlock.sources.tree import has_fingerprint

    return has_fingerprint(folder, stored)


def staleness(lock: Lock, settings: Settings) -> str:
    """Say what has changed since the lock was made. The answer is empty if nothing has."""
    record = lock.record
    if not lock.is_untouched:
        return "it was edited by hand"
    if record.name and record.name not in settings.targets:
        return f"the settings no longer have the target {record.name}"
    inputs = inputs_of(lock, record.invocation, settings)
    configured = settings.target(record.name)
    target = flags.remembered_target_flags(record, configured).over(configured).to_options()
    changes = list(_watched_changes(lock, inputs))
    if digest.digest(inputs, target) != record.digest:
        changes += _input_changes(lock, inputs, target)
        if not changes:
            return "its constraints, indexes, target or settings changed"
    if not changes and not lock.is_from_version_0_1 and digest.parts(inputs) != record.parts:
        return "its extras or groups changed"
    shown, others = changes[:_MAX_CHANGES_SHOWN], changes[_MAX_CHANGES_SHOWN:]
    if others:
        shown.append(f"and {len(others)} more changes")
    return ", ".join(shown)


def inputs_of(lock: Lock, invocation: Invocation, settings: Settings) -> Inputs:
    """Read the lock's inputs as they are now, in the way of the release that wrote the lock."""
    settings = settings.for_target(lock.record.name)
    is_default = is_of_default_stack(lock, settings)
    if lock.is_from_version_0_1 and is_default and not _lists_requirements(lock.root):
        # cwlock 0.1 took the default stack even beside a setup.py or a conda file.
        with_stack = invocation._replace(stack=DEFAULT_STACK)
        inputs = collect(with_stack, settings, lock.root, as_version_0_2=True)
        if digest.canonical_lines(inputs) == list(lock.record.requirements):
            return inputs
    inputs = collect(
        invocation,
        settings,
        lock.root,
        as_version_0_2=lock.predates_version_0_3,
        keeps_default_stack=is_default,
    )
    if lock.written_by.startswith(("0.1.", "0.2.", "0.3.", "0.4.")):
        # These releases did not let conda's packages bound a lock.
        return inputs._replace(conda_bounds=(), conda_cuda="")
    return inputs


def is_of_default_stack(lock: Lock, settings: Settings) -> bool:
    """Whether the lock holds the default stack because nothing else was named."""
    is_named = lock.record.invocation.names_requirements or settings.options.names_requirements
    return DEFAULT_STACK in lock.requested and not is_named


def _lists_requirements(root: str) -> bool:
    """Whether the folder has a requirements file, or a pyproject.toml with dependencies."""
    from cwlock.inputs import pyproject

    if any(os.path.exists(os.path.join(root, name)) for name in REQUIREMENTS_FILES):
        return True
    project = project_in(os.curdir, root)
    return project is not None and pyproject.has_dependencies(project.document)


def _watched_changes(lock: Lock, inputs: Inputs) -> Iterator[str]:
    """Describe the changes in .python-version and in the local projects."""
    watched = lock.record.watched
    if PYTHON_FILE in watched:
        locked = ".".join(map(str, lock.target.host.python[:2]))
        python = pinned_python(lock.root)
        if python and python not in (locked, watched[PYTHON_FILE]):
            yield f"{PYTHON_FILE} now says {python}"
    for path in _required_folders(inputs, lock.root):
        if path in watched and not _has_fingerprint(os.path.join(lock.root, path), watched[path]):
            yield f"the requirements of {path} changed"
    for path in watched:
        if path != PYTHON_FILE and not os.path.isdir(os.path.join(lock.root, path)):
            yield f"{path} is gone"


def _input_changes(lock: Lock, inputs: Inputs, target: dict[str, str]) -> list[str]:
    """Describe the changes in the requirements and in the target."""
    before, now = set(lock.record.requirements), set(digest.canonical_lines(inputs))
    changes = [f"{line} was added" for line in sorted(now - before)]
    changes += [f"{line} was removed" for line in sorted(before - now)]
    locked = TargetSpec.of(lock.target).to_options()
    for key, value in target.items():
        if key in locked and locked[key] != value:
            changes.append(f"the target's {key} is now {value}")
    return changes


def stale_findings(lock: Lock, settings: Settings, session: Session) -> list[Finding]:
    """Return an error if the lock is out of date, with the command that updates it."""
    reason = staleness(lock, settings)
    if not reason:
        return []
    hint = _how_to_update(lock, settings, session)
    return [Finding(Code.STALE_LOCK, "error", None, f"{lock.path} is stale: {reason}", hint)]


def _how_to_update(lock: Lock, settings: Settings, session: Session) -> str:
    import shlex

    name, path = lock.record.name, relative_path(lock.path, lock.root)
    if name and name not in settings.targets:
        return f"delete {lock.path}"
    command = "cwlock resolve"
    is_written_by_default = path == document.path_for(name) and (name or not settings.targets)
    if not is_written_by_default:
        command += f" -o {shlex.quote(path)}"
    if lock.root == session.folder:
        return f"run `{command}`"
    return f"run `{command}` in {lock.root}"
