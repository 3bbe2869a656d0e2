"""The slow half of `cwlock resolve`, which a current lock never imports."""

import argparse
import os

from packaging.utils import canonicalize_name
from packaging.version import Version

from cwlock import atomic
from cwlock.cli import report, session
from cwlock.cli.tasks import Task
from cwlock.errors import InputError
from cwlock.findings import Finding, fails
from cwlock.index.definitions import Plan
from cwlock.lock import document, write
from cwlock.lock.model import Artifact, Entry, Lock
from cwlock.solve.requirements import normalise
from cwlock.solve.resolve import Job, resolve
from cwlock.target.model import Target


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
    args: argparse.Namespace, todo: list[Task]
) -> list[tuple[Task, Target, Lock | None, list[Finding], str]]:
    """Locks that belong together are written together: one error leaves them all as they were."""
    upgrade = [normalise(name) for names in args.upgrade_package or () for name in names.split(",")]
    settled = [task.settled(args.upgrade) for task in todo]
    with session.opened(args, todo[0].inputs, refresh=args.upgrade or bool(upgrade)) as base:
        jobs = []
        for task, options in zip(todo, settled, strict=True):
            pins = {} if args.upgrade else pins_of(task.old)
            request = base._replace(
                inputs=task.inputs,
                plan=base.plan
                if task is todo[0]
                else Plan(task.inputs, os.curdir, base.store.client),
                pins={name: entry for name, entry in pins.items() if name not in upgrade},
                upgrade=upgrade,
                previous=task.old,
            )
            jobs.append(Job(request, options))
        outcomes = resolve(jobs)
    report.notices(args, *dict.fromkeys(cause for o in outcomes for _, cause in o.skipped))
    refused = any(fails(outcome.findings, strict=False) for outcome in outcomes)
    locked = {package.member.name for outcome in outcomes for package in outcome.packages}
    locked |= {entry.name for task in todo if task.old for entry in task.old.entries}
    if not refused and (unknown := sorted(set(upgrade) - locked)):
        raise InputError(f"-P {unknown[0]}: no such package is locked", "check the name")
    results, texts = [], {}
    for task, outcome in zip(todo, outcomes, strict=True):
        lock, state = None, "refused"
        if outcome.packages or not fails(outcome.findings, strict=False):
            content = write.document(outcome, task.record, os.path.dirname(task.path) or os.curdir)
            lock = document.from_document(task.path, content)
            if not refused:
                same = task.old and task.old.seal == lock.seal and task.old.is_untouched
                state = "current" if same else "written"
            if state == "written":
                texts[task.path] = write.text(content)
        results.append((task, outcome.target, lock, outcome.findings, state))
    atomic.save(texts)
    return results
