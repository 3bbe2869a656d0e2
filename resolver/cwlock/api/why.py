"""Why a package is locked at its version."""

from collections import deque
from typing import NamedTuple, Unpack

from packaging.version import Version

from cwlock.api.options import Options, parsed
from cwlock.compat.model import Scanned
from cwlock.errors import InputError
from cwlock.evidence import base
from cwlock.findings import Finding
from cwlock.lock.model import Entry, Lock
from cwlock.project import flags, freshness
from cwlock.project.pins import pins_from_entries
from cwlock.project.session import Session
from cwlock.solve import Problem, why_not
from cwlock.target.names import normalise
from cwlock.target.spec import TargetSpec


class Why(NamedTuple):
    """Why a lock has a package, and why at this version.

    `needed_by` pairs packages, or the empty name for the user, with their requirements on it.
    `path` leads to it from a requested package. `passed_over` pairs newer releases with reasons.
    `shortcut` says why its wheel was not read whole.
    """

    entry: Entry
    needed_by: list[tuple[str, str]]
    path: list[str]
    passed_over: list[tuple[Version, str]]
    findings: list[Finding]
    shortcut: str


def why(session: Session, lock: Lock, package: str, **options: Unpack[Options]) -> Why:
    name = normalise(package)
    entry = next((entry for entry in lock.entries if entry.name == name), None)
    if entry is None and lock.base and name in lock.base.packages:
        message = f"{name} {lock.version_of(name)} is not locked: it comes from {lock.base.place}"
        raise InputError(message, "cwlock takes the base's packages as they are")
    if entry is None:
        raise InputError(
            f"{name} is not in {lock.path}", "`cwlock resolve --verbose` lists the locked packages"
        )
    settings = session.settings(lock.root)
    if reason := freshness.staleness(lock, settings):
        raise InputError(f"{lock.path} is stale: {reason}", "run `cwlock resolve` first")
    invocation = flags.amended_invocation(
        lock.record.invocation, parsed(options, session, settings)[1]
    )
    inputs = freshness.inputs_of(lock, invocation, settings)
    problem = Problem(
        inputs, TargetSpec.of(lock.target), pins=pins_from_entries(lock.entries, True)
    )
    with session.opened(inputs, settings, lock.root) as services:
        problem = problem._replace(base=base.of_lock(lock, services.knowledge))
        needed_by, passed_over, evidence = why_not(services, problem, lock, name)
    findings = [finding for finding in lock.findings if finding.package == name]
    shortcut = evidence.shortcut if isinstance(evidence, Scanned) else ""
    return Why(entry, list(needed_by), _path(lock, name), list(passed_over), findings, shortcut)


def _path(lock: Lock, name: str) -> list[str]:
    """A shortest chain of requirements from something that the user asked for."""
    needs = {entry.name: entry.needs for entry in lock.entries}
    paths = deque([root] for root in sorted(lock.requested & set(needs)))
    seen = lock.requested
    while paths:
        path = paths.popleft()
        if path[-1] == name:
            return path
        paths += ([*path, other] for other in needs.get(path[-1], ()) if other not in seen)
        seen.update(needs.get(path[-1], ()))
    return [name]
