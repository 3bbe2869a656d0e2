"""Choosing versions for a project's targets, and writing their locks."""

from collections.abc import Sequence
from typing import Unpack

from cwlock.api.options import Names, Paths, ResolveOptions, listed, parsed
from cwlock.api.results import LockResult, Package, Resolution
from cwlock.inputs.settings import Settings
from cwlock.knowledge.base import Knowledge
from cwlock.lock.model import Entry, Lock
from cwlock.paths import relative_path
from cwlock.project.session import Session, StrPath
from cwlock.project.tasks import ResolveArguments, Task, plan_tasks, with_pins_for_new_requirements

# If the user asked for more packages than this, only those with GPU code are marked as notable.
_FEW_REQUIREMENTS = 8


def resolve(
    requirements: Paths = (),
    *,
    session: Session | None = None,
    targets: Names = (),
    output: StrPath = "",
    upgrade: bool = False,
    upgrade_packages: Names = (),
    reset: bool = False,
    force: bool = False,
    piped: str = "",
    **options: Unpack[ResolveOptions],
) -> Resolution:
    """Locks the requirements, as `cwlock resolve` does. `piped` is the text of the file `-`.

    Having no solution is an answer and not an exception: the result's findings say why.
    """
    caller = session = session or Session()
    if not (listed(requirements) or options.get("files") or options.get("stack")):
        session = caller.at_workspace_root()
    if session is not caller:
        session.notice(f"locking the whole workspace, in {session.folder}")
        if output:
            output = relative_path(caller.path(output), session.folder)
    settings = session.settings()
    given = {**options, "requirements": requirements}
    target_flags, invocation = parsed(given, caller, settings, piped=piped, root=session.folder)
    arguments = ResolveArguments(
        invocation, listed(targets), target_flags, str(output), reset, force
    )
    tasks = plan_tasks(session, settings, arguments)
    for text in dict.fromkeys(text for task in tasks for text in task.inputs.notices):
        session.notice(text)
    moving = [name for names in listed(upgrade_packages) for name in names.split(",")]
    if not (upgrade or moving) and all(task.is_current(session.scan) for task in tasks):
        knowledge = Knowledge(settings.table, settings.hardware)
        return Resolution(tuple(_result(task, task.old, knowledge) for task in tasks if task.old))
    return _relocked(session, settings, tasks, upgrade, moving)


def _relocked(
    session: Session, settings: Settings, tasks: list[Task], upgrade: bool, moving: list[str]
) -> Resolution:
    # The solver is slow to import, and an up-to-date lock does not need it.
    from cwlock.api.relock import relock

    if not upgrade:
        tasks = with_pins_for_new_requirements(session, tasks)
    knowledge, locks = relock(session, settings, tasks, upgrade, moving)
    return Resolution(
        tuple(
            _result(task, lock, knowledge, of_base)._replace(
                state=state, findings=findings, changes=tuple(map(str, changes))
            )
            for task, (lock, state, findings, changes, of_base) in zip(tasks, locks, strict=True)
        )
    )


def _result(
    task: Task, lock: Lock, knowledge: Knowledge, of_base: Sequence[Entry] = ()
) -> LockResult:
    """Describe a lock as one that was already up to date."""
    requested = lock.requested if len(lock.requested) <= _FEW_REQUIREMENTS else set()
    entries = sorted([*lock.entries, *of_base], key=lambda entry: entry.name)
    packages = tuple(_package(entry, requested, knowledge) for entry in entries)
    inputs = task.inputs.described
    return LockResult(task.path, lock.target, "current", packages, lock.findings, (), inputs)


def _package(entry: Entry, requested: set[str], knowledge: Knowledge) -> Package:
    name = entry.name
    is_for_gpu = (
        entry.verdict != "none" or entry.action == "build" or knowledge.brings_compiler(name)
    )
    return Package(
        name,
        entry.version,
        entry.verdict,
        entry.action,
        entry.source,
        cuda=entry.cuda,
        arch=entry.build.arch if entry.build else "",
        notable=name in requested or (is_for_gpu and not knowledge.toolkit.is_nvidias(name)),
    )
