"""Trying an import as it would go if the project had some more requirements."""

from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

from packaging.version import Version

from cwlock.errors import CwlockError
from cwlock.evidence.installed import Installed
from cwlock.install.import_fault import FaultReader, ImportFault
from cwlock.install.overlay import Overlays
from cwlock.install.owners import Owners
from cwlock.install.releases import Change, Releases, Solution
from cwlock.install.trial import IMPORT

# A specifier for each package.
Bounds = Mapping[str, str]

MAX_EXPERIMENTS = 60


class Ending(Enum):
    IMPORTS = auto()
    FAILS = auto()
    CONFLICTS = auto()
    TOO_LARGE = auto()
    NEEDS_BUILD = auto()


class Result(NamedTuple):
    """How an experiment ended. `versions` has every package, as it was in the experiment."""

    ending: Ending
    versions: Mapping[str, Version] = {}
    fault: ImportFault | None = None


class OutOfExperimentsError(CwlockError):
    """The search has used all the experiments that one import is allowed."""


class Bench(NamedTuple):
    """What the experiments in one environment share.

    `versions` are the installed ones, without local labels. `baseline` is what a resolve gives if
    nothing is added. It is not always what is installed, and is no change. `max_bytes` limits the
    wheels of one experiment.
    """

    releases: Releases
    overlays: Overlays
    reader: FaultReader
    versions: Mapping[str, Version]
    baseline: Mapping[str, Version]
    max_bytes: float

    def changes(self, solution: Solution, bounds: Bounds) -> tuple[Change, ...]:
        """The releases in a solution that are there because of the bounds."""
        return tuple(
            each
            for each in solution.packages
            if Version(each.version.public) != self.versions.get(each.name)
            and (each.name in bounds or each.version != self.baseline.get(each.name))
        )


class Experiments:
    """Runs one import's `code` under different bounds.

    The solver says which releases the bounds bring in, so a package moves together with all that
    must move with it, as jaxlib does with jax. The `package` that is imported stays at its release
    unless it is bounded itself.
    """

    def __init__(self, bench: Bench, package: str, code: str) -> None:
        self._bench, self._package, self._code = bench, package, code
        self._by_bounds: dict[frozenset[tuple[str, str]], Result] = {}
        self._by_changes: dict[tuple[Change, ...], Result] = {}

    def run(self, bounds: Bounds) -> Result:
        key = frozenset(bounds.items())
        if key not in self._by_bounds:
            if len(self._by_bounds) >= MAX_EXPERIMENTS:
                raise OutOfExperimentsError(f"it gave up after {MAX_EXPERIMENTS} tries")
            self._by_bounds[key] = self._solved(bounds)
        return self._by_bounds[key]

    def _solved(self, bounds: Bounds) -> Result:
        bench, package = self._bench, self._package
        stays = package in bench.versions and package not in bounds
        held = [f"{package}=={bench.versions[package]}"] if stays else []
        solution = bench.releases.solution([name + spec for name, spec in bounds.items()], held)
        if not solution.packages:
            return Result(Ending.CONFLICTS)
        changes = bench.changes(solution, bounds)
        if changes not in self._by_changes:
            self._by_changes[changes] = self._tried(changes)
        return self._by_changes[changes]

    def _tried(self, changes: tuple[Change, ...]) -> Result:
        bench = self._bench
        versions = {**bench.versions, **{c.name: Version(c.version.public) for c in changes}}
        wheels = [change.file for change in changes if change.file]
        if len(wheels) < len(changes):
            return Result(Ending.NEEDS_BUILD, versions)
        if sum(map(bench.overlays.size, wheels)) > bench.max_bytes:
            return Result(Ending.TOO_LARGE, versions)
        runner, overlaid = bench.overlays.with_wheels(wheels)
        trial = runner.run(self._package, IMPORT, self._code)
        if trial.status != "failed":
            return Result(Ending.IMPORTS, versions)
        packages: dict[str, Installed] = {**bench.reader.owners.packages, **overlaid}
        fault = bench.reader._replace(owners=Owners(packages)).read(trial.output)
        return Result(Ending.FAILS, versions, fault)
