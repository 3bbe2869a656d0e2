"""Setting up the search for the bounds that cure an environment's failed imports."""

import copy
import functools
import tempfile
from collections.abc import Sequence
from typing import NamedTuple

from packaging.version import Version

from cwlock.auditing.stack import Audit
from cwlock.errors import CwlockError
from cwlock.evidence import base
from cwlock.inputs.model import Inputs
from cwlock.inputs.pins.model import Pin
from cwlock.inputs.settings import Settings
from cwlock.install import cure_command
from cwlock.install.advice import FailedImport, Fix, advise, cannot_search
from cwlock.install.experiment import Bench
from cwlock.install.import_fault import FaultReader
from cwlock.install.overlay import Overlays
from cwlock.install.releases import Releases, line_of
from cwlock.install.trial import Runner
from cwlock.knowledge.base import Knowledge
from cwlock.lock.model import Lock
from cwlock.project.locks import inputs_of
from cwlock.project.pins import pins_from_entries, pins_from_other_tool
from cwlock.project.session import Session
from cwlock.solve import Problem
from cwlock.target.names import normalise
from cwlock.target.spec import TargetSpec


class Verified(NamedTuple):
    """An environment, and the means to run and read its imports. `inputs` are the settings'."""

    settings: Settings
    inputs: Inputs
    lock: Lock | None
    audit: Audit
    runner: Runner
    reader: FaultReader


def find_cures(
    session: Session, verified: Verified, failures: Sequence[FailedImport], megabytes: float
) -> tuple[list[str], Fix | None]:
    """A hint for each failure, and the fix that they share. An index's failure becomes a hint."""
    session.notice(
        "looking for releases with which the imports work; the environment is not changed"
    )
    lock, audit = verified.lock, verified.audit
    # A lock that was copied without its inputs cannot be resolved again here.
    if lock and (inputs := inputs_of(session, lock)):
        target, pins = lock.target, pins_from_entries(lock.entries, lock.is_untouched)
        given = base.of_lock(lock, Knowledge(verified.settings.table, verified.settings.hardware))
        problem = Problem(inputs, TargetSpec.of(target), previous=lock, pins=pins, base=given)
    else:
        lock, target, problem = None, audit.target, _problem_without_lock(verified, failures)
    chosen_cuda = lock and (
        lock.record.typed.cuda or verified.settings.target(lock.record.name).cuda
    )
    # The interpreter judges these releases, so nothing is gained by reading them first.
    unscanning = copy.copy(session)
    unscanning.scan = False
    try:
        with (
            unscanning.opened(
                problem.inputs, verified.settings, lock.root if lock else ""
            ) as services,
            tempfile.TemporaryDirectory(prefix="cwlock-", ignore_cleanup_errors=True) as scratch,
        ):
            releases = Releases(services, problem, target, is_cuda_open=not chosen_cuda)
            if lock:
                baseline = {name: Version(entry.version) for name, entry in problem.pins.items()}
            else:
                baseline = {each.name: each.version for each in releases.solution([], []).packages}
            versions = {name: Version(each.version.public) for name, each in audit.members.items()}
            overlays = Overlays(services.reader.files, verified.runner, scratch)
            bench = Bench(releases, overlays, verified.reader, versions, baseline, megabytes * 1e6)
            command = functools.partial(_command, session, verified._replace(lock=lock), problem)
            return advise(bench, failures, command)
    except CwlockError as error:
        return [cannot_search(failure.fault, error) for failure in failures], None


def _problem_without_lock(verified: Verified, failures: Sequence[FailedImport]) -> Problem:
    """Asks for the failing packages, within what the environment's other top packages allow.

    One that is not from an index cannot be looked up, so its requirements stand in for it.
    """
    members, packages = verified.audit.members, verified.reader.owners.packages
    failing = [name for name in dict.fromkeys(f.package for f in failures) if name in members]
    wanted = []
    for name in failing:
        is_direct = packages[name].distribution.read_text("direct_url.json")
        wanted += list(map(str, members[name].requires)) if is_direct else [name]
    limits = [
        f"{normalise(needed.name)}{needed.specifier}"
        for member in members.values()
        if member.requested and member.name not in failing
        for needed in member.requires
        if (other := members.get(normalise(needed.name)))
        and needed.specifier.contains(other.version, prereleases=True)
    ]
    inputs = verified.inputs._replace(
        requirements=tuple(map(line_of, wanted)),
        constraints=(*verified.inputs.constraints, *map(line_of, limits)),
    )
    spec = TargetSpec.of(verified.audit.target)
    installed = (Pin(name, str(member.version), "") for name, member in members.items())
    return Problem(inputs, spec, pins=pins_from_other_tool(installed, spec))


def _command(
    session: Session,
    verified: Verified,
    problem: Problem,
    added: Sequence[str],
    pins: Sequence[str],
    cuda: str,
) -> str:
    if not (lock := verified.lock):
        return cure_command.for_environment(verified.runner.python, [*added, *pins])
    settings = verified.settings
    return cure_command.for_lock(lock, problem.inputs, settings, added, cuda, session.folder)
