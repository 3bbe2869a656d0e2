"""The slow half of `cwlock resolve`, which a current lock never imports."""

import os

from packaging.utils import canonicalize_name
from packaging.version import Version

from cwlock import __version__, atomic
from cwlock.api.results import State
from cwlock.api.session import Session
from cwlock.api.tasks import Task
from cwlock.errors import InputError
from cwlock.findings import fails
from cwlock.index.definitions import IndexPlan, implied_cuda
from cwlock.inputs.settings import Settings
from cwlock.knowledge.base import Knowledge
from cwlock.lock import write
from cwlock.lock.model import Artifact, Entry, Lock
from cwlock.solve.outcome import Outcome
from cwlock.solve.targets import Job, resolve
from cwlock.target.markers import normalise


def pins_of(lock: Lock | None) -> dict[str, Entry]:
    """Of an edited lock only the versions count, so that no edited address gets a new seal."""
    pins: dict[str, Entry] = {}
    trusted = lock is not None and lock.is_untouched
    for entry in lock.entries if lock else ():
        try:
            Version(entry.version)
            pins[canonicalize_name(entry.name, validate=True)] = (
                entry if trusted else entry._replace(artifact=Artifact(entry.artifact.kind))
            )
        except ValueError:
            continue
    return pins


def relock(
    session: Session, settings: Settings, tasks: list[Task], upgrade: bool, moving: list[str]
) -> tuple[Knowledge, list[tuple[Lock, State]]]:
    """Locks that belong together are written together: one error leaves them all as they were."""
    moving = list(map(normalise, moving))
    with session.opened(tasks[0].inputs, settings, refresh=upgrade or bool(moving)) as base:
        jobs = []
        for task in tasks:
            plan = IndexPlan(task.inputs, base.root, base.client)
            implied = implied_cuda([s for s in plan.of_pytorch if s in task.inputs.indexes])
            spec = task.settled(session.folder, settings.hardware, upgrade, implied)
            pins = {} if upgrade else pins_of(task.old)
            request = base._replace(
                inputs=task.inputs,
                knowledge=Knowledge(settings.table, settings.hardware, task.inputs.options.no_rules)
                if task.inputs.options.no_rules != base.inputs.options.no_rules
                else base.knowledge,
                plan=plan,
                pins={name: entry for name, entry in pins.items() if name not in moving},
                upgrade=moving,
                previous=task.old,
            )
            jobs.append(Job(request, spec, may_raise_driver=not (task.spec.cuda or spec.driver)))
        outcomes = resolve(jobs)
    for cause in dict.fromkeys(cause for outcome in outcomes for _, cause in outcome.skipped):
        session.notice(cause)
    refused = any(fails(outcome.findings) for outcome in outcomes)
    locked = {package.member.name for outcome in outcomes for package in outcome.packages}
    locked |= {entry.name for task in tasks if task.old for entry in task.old.entries}
    if not refused and (unknown := sorted(set(moving) - locked)):
        raise InputError(f"-P {unknown[0]}: no such package is locked", "check the name")
    results: list[tuple[Lock, State]] = []
    texts = {}
    for task, outcome in zip(tasks, outcomes, strict=True):
        lock, text = write.render(_lock(task, outcome))
        if refused:
            results.append(
                (lock, "unsolved" if fails(lock.findings) and not lock.entries else "refused")
            )
        elif task.old and task.old.seal == lock.seal and task.old.is_untouched:
            results.append((lock, "current"))
        else:
            results.append((lock, "written"))
            texts[task.path] = text
    atomic.save(texts)
    return base.knowledge, results


def _lock(task: Task, outcome: Outcome) -> Lock:
    folder = os.path.dirname(task.path) or os.curdir
    return Lock(
        task.path,
        outcome.target,
        tuple(package.entry(folder) for package in outcome.packages),
        findings=outcome.findings,
        environment=outcome.environment,
        overrides=outcome.overrides,
        declared=outcome.declared,
        skipped_indexes=tuple(name for name, _ in outcome.skipped),
        record=task.record,
        written_by=__version__,
    )
