"""The slow half of `cwlock resolve`, which a current lock never imports."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from packaging.version import Version

from cwlock import __version__, atomic, solve
from cwlock.api.results import State
from cwlock.builds import toolkit_store
from cwlock.compat import torch
from cwlock.errors import InputError
from cwlock.evidence import base
from cwlock.evidence.services import Services
from cwlock.findings import Finding, fails
from cwlock.index.plan import implied_cuda
from cwlock.inputs.settings import Settings
from cwlock.knowledge.base import Knowledge
from cwlock.lock import changes, document, write
from cwlock.lock.changes import Change
from cwlock.lock.model import Entry, Lock, LockedBase
from cwlock.project import start
from cwlock.project.pins import pins_from_entries, pins_from_other_tool
from cwlock.project.session import Session
from cwlock.project.tasks import Task
from cwlock.project.uv_export import updated_exports
from cwlock.solve import Outcome, Problem
from cwlock.target.names import normalise
from cwlock.target.spec import TargetSpec


class Relocked(NamedTuple):
    """A new lock, and what became of it. `findings` include those that the lock does not store.

    `of_base` are the packages that it takes from its base.
    """

    lock: Lock
    state: State
    findings: tuple[Finding, ...]
    changes: list[Change]
    of_base: list[Entry]


def relock(
    session: Session, settings: Settings, tasks: list[Task], upgrade: bool, moving: list[str]
) -> tuple[Knowledge, list[Relocked]]:
    """Resolve each task, and write the locks together. One error leaves them all as they were."""
    moving = list(map(normalise, moving))
    siblings = [] if upgrade else _siblings(session, settings, tasks)
    if not (upgrade or siblings or any(task.old or task.start.foreign_pins for task in tasks)):
        first = start.import_foreign_pins(session, tasks[0].inputs)
        tasks = [task._replace(start=first) for task in tasks]
    with session.opened(tasks[0].inputs, settings, refresh=upgrade or bool(moving)) as services:
        bases = [_base_of(task, services) for task in tasks]
        problems = [
            _problem(task, given, services, upgrade, moving)
            for task, given in zip(tasks, bases, strict=True)
        ]
        locked = [_versions(pins_from_entries(lock.entries, False), moving) for lock in siblings]
        outcomes = solve.resolve(services, problems, locked)
    for task, given, outcome in zip(tasks, bases, outcomes, strict=True):
        _refuse_to_replace_unversioned(task, given, outcome)
    causes = (cause for outcome in outcomes for _, cause in outcome.skipped_indexes)
    for cause in dict.fromkeys(causes):
        session.notice(cause)
    results = _write(session, tasks, problems, outcomes, moving)
    if all(each.state in ("written", "current") for each in results):
        _tell_different_torches(session, [*(each.lock for each in results), *siblings])
    return services.knowledge, results


def _tell_different_torches(session: Session, locks: Sequence[Lock]) -> None:
    """Tests on one release of torch say little about another."""
    releases = {
        lock.record.name or lock.path: version.partition("+")[0]
        for lock in locks
        if (version := lock.version_of(torch.NAME))
    }
    if len(set(releases.values())) > 1:
        listed = ", ".join(f"{name} has {version}" for name, version in sorted(releases.items()))
        hint = "to keep them together, bound torch in your requirements"
        session.notice(f"the targets have different releases of torch: {listed}", hint)


def _write(
    session: Session,
    tasks: list[Task],
    problems: list[Problem],
    outcomes: Sequence[Outcome],
    moving: list[str],
) -> list[Relocked]:
    is_refused = any(fails(outcome.findings) for outcome in outcomes)
    if not is_refused:
        _check_names(moving, tasks, outcomes)
    results, texts = [], {}
    for task, problem, outcome in zip(tasks, problems, outcomes, strict=True):
        lock, text = write.render(_lock(task, outcome))
        state: State = "written"
        if is_refused:
            state = "unsolved" if fails(outcome.findings) and not outcome.packages else "refused"
        elif task.old and task.old.seal == lock.seal and task.old.is_untouched:
            state = "current"
        else:
            texts[task.path] = text
            _tell_merge_choices(session, task, lock)
        changed = [] if state == "unsolved" else _changes(task, problem.target, lock)
        of_base = [each.entry for each in outcome.packages if each.entry.action == base.BASE]
        results.append(Relocked(lock, state, outcome.findings, changed, of_base))
    exports = updated_exports(session, [each.lock for each in results if each.state == "written"])
    atomic.save(texts | exports)
    for path in exports:
        session.notice(f"the export in {path} was updated with the new pins", "run `uv lock`")
    return results


def _check_names(moving: list[str], tasks: list[Task], outcomes: Sequence[Outcome]) -> None:
    """A name after -P that no lock has, or had, is a typing error."""
    entries = [package.entry for outcome in outcomes for package in outcome.packages]
    entries += [entry for task in tasks if task.old for entry in task.old.entries]
    known = {entry.name for entry in entries} | {t.name for entry in entries for t in entry.tools}
    if unknown := sorted(set(moving) - known):
        raise InputError(f"-P {unknown[0]}: no such package is locked", "check the name")


def _siblings(session: Session, settings: Settings, tasks: list[Task]) -> list[Lock]:
    """The locks of the project's targets that this run leaves alone."""
    names = {task.record.name for task in tasks}
    if not all(names):
        # A lock that belongs to no target of the settings shares nothing with them.
        return []
    locks = []
    for name in sorted(set(settings.targets) - names):
        with contextlib.suppress(InputError):
            locks.append(document.read(session.path(document.path_for(name)), settings.hardware))
    return locks


def _versions(pins: Mapping[str, Entry], moving: Sequence[str]) -> dict[str, Version]:
    kept = (item for item in pins.items() if item[0] not in moving)
    return {name: Version(Version(entry.version).public) for name, entry in kept}


def _base_of(task: Task, services: Services) -> base.Base:
    if not (place := task.inputs.options.base):
        return base.Base()
    return base.read(place, services.root, services.knowledge, task.old.base if task.old else None)


def _refuse_to_replace_unversioned(task: Task, given: base.Base, outcome: Outcome) -> None:
    if names := sorted(given.unversioned & {each.entry.name for each in outcome.packages}):
        raise InputError(
            f"{task.inputs.options.base} does not show the version of {', '.join(names)}, which "
            "the lock needs",
            "make the list with `pip list --format=freeze`; or delete a line, to replace that "
            "package with an index's",
        )


def _problem(
    task: Task, given: base.Base, services: Services, upgrade: bool, moving: list[str]
) -> Problem:
    plan, begun = services.for_inputs(task.inputs).plan, task.start
    implied = implied_cuda(
        [index for index in plan.pytorch_settings if index in task.inputs.indexes]
    )
    old_base = task.old.base if task.old else None
    upgrades_torch = (upgrade or torch.NAME in moving) and torch.NAME not in given.packages
    task = _on_base(task, given)
    spec = task.complete_target(services.root, services.settings.hardware, upgrades_torch, implied)
    pins = pins_from_other_tool(begun.foreign_pins, spec)
    if task.old:
        pins |= pins_from_entries(
            task.old.entries, task.old.is_untouched or begun.rivals is not None
        )
    released = list(pins) if upgrade else moving
    versions = {name: str(each.version) for name, each in given.packages.items()}
    if not (old_base and old_base.packages.items() <= versions.items()):
        # The pins were not made for this base, and would only hide its packages.
        released = [*released, *given.packages]
    return Problem(
        task.inputs,
        spec,
        may_raise_driver=not (task.spec.cuda or spec.driver),
        previous=task.old,
        pins={name: entry for name, entry in pins.items() if name not in released},
        adopted_from=begun.origin,
        upgrade=moving,
        second_choices=_versions(pins_from_entries((begun.rivals or {}).values(), False), released),
        base=given.packages,
    )


def _on_base(task: Task, given: base.Base) -> Task:
    """The task with the Python and the CUDA release of its base."""
    spec, place = task.spec, task.inputs.options.base
    python = TargetSpec.parse({"python": given.python}).python if given.python else None
    if python and spec.python and spec.python[:2] != python[:2]:
        raise InputError(f"the base {place} has Python {given.python}", "leave out --python")
    spec = spec._replace(python=spec.python or python)
    if spec.sms and torch.NAME in given.packages:
        spec = spec._replace(cuda=given.cuda or spec.cuda)
        has_own_record = (
            given.packages[torch.NAME].files or given.packages[torch.NAME].version.local == "cpu"
        )
        if not (spec.cuda or has_own_record or (task.old and task.old.base)):
            raise InputError(
                f"{place} does not show which CUDA release its torch is built for",
                "give --cuda; `python -c 'import torch; print(torch.version.cuda)'` prints it",
            )
    return task._replace(spec=spec)


def _changes(task: Task, spec: TargetSpec, lock: Lock) -> list[Change]:
    """How the lock differs from the file that it replaces."""
    if task.start.origin == task.path:
        return changes.between(
            pins_from_other_tool(task.start.foreign_pins, spec).values(), lock.entries
        )
    return changes.between(task.old.entries, lock.entries) if task.old else []


def _tell_merge_choices(session: Session, task: Task, lock: Lock) -> None:
    """Say what became of each package that the two sides of a merge pinned differently."""
    favoured = {entry.name: entry for entry in task.old.entries} if task.old else {}
    for entry in lock.entries:
        if rival := (task.start.rivals or {}).get(entry.name):
            first, second, taken = (
                each.artifact.commit[:12] or each.version
                for each in (favoured[entry.name], rival, entry)
            )
            message = f"the two branches pin {entry.name} at {first} and {second}; taking {taken}"
            session.notice(f"{task.path}: {message}", is_warning=True)


def _lock(task: Task, outcome: Outcome) -> Lock:
    folder = os.path.dirname(task.path) or os.curdir
    entries = [package.entry_in(folder) for package in outcome.packages]
    of_base = {entry.name: entry.version for entry in entries if entry.action == base.BASE}
    place = task.inputs.options.base
    lock = Lock(
        task.path,
        outcome.target,
        tuple(entry for entry in entries if entry.name not in of_base),
        findings=outcome.stored_findings,
        environment=outcome.environment,
        overrides=outcome.overrides,
        declared=outcome.declared,
        parts={part: task.inputs.is_default(part) for part in outcome.parts},
        libraries=outcome.libraries,
        skipped_indexes=tuple(name for name, _ in outcome.skipped_indexes),
        record=task.record,
        written_by=__version__,
        base=LockedBase(place, of_base) if place else None,
    )
    return lock._replace(toolkits=toolkit_store.for_lock(lock))
