"""Fetching pages and metadata before the solver asks. A wrong guess costs only a request."""

import bisect
import functools
import itertools
from collections.abc import Iterable, Sequence

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from cwlock.compat.judge import Judge
from cwlock.index.files import Files
from cwlock.index.lookup import best_wheel
from cwlock.index.page import File, Release
from cwlock.index.registry import Registry
from cwlock.solve.asked import Asked
from cwlock.solve.offered import python_allowed
from cwlock.target.markers import Environment, normalise, parse


class Prefetcher:
    """Guesses what the solver will ask for, and fetches it in the background."""

    def __init__(
        self, registry: Registry, files: Files, asked: Asked, judge: Judge, markers: Environment
    ) -> None:
        self._registry = registry
        self._files = files
        self._asked = asked
        self._host = judge.target.host
        self._knowledge = judge.knowledge
        self._markers = markers
        self._workers = files.client.workers
        self.is_active = self._workers.has_threads

    def requirements(self, requirements: Iterable[Requirement], *, deep: bool) -> None:
        """With `deep`, go on to the requirements of each likely choice."""
        if self.is_active:
            for requirement in requirements:
                if not requirement.url and normalise(requirement.name) not in self._asked.direct:
                    key = ("guess", id(self), str(requirement))
                    self._workers.start(key, functools.partial(self._guess, requirement, deep))

    def pinned(self, names: Iterable[str]) -> None:
        if self.is_active:
            self.requirements(map(parse, names), deep=False)

    def metadata(self, file: File) -> None:
        self._workers.start(("guess", file.url), lambda: self._files.metadata(file))

    def _guess(self, requirement: Requirement, deep: bool) -> None:
        name = normalise(requirement.name)
        file = self._likely_file(name, requirement)
        if file is None:
            return
        lines = self._files.metadata(file).requires
        # A framework's newest build is often for another CUDA, with other requirements.
        if deep and not self._knowledge.traits(name).framework:
            for extra in ("", *map(normalise, requirement.extras)):
                self.requirements(self._markers.applying(lines, extra), deep=True)

    def _likely_file(self, name: str, requirement: Requirement) -> File | None:
        page = self._registry.prefetch(name)
        pin = self._asked.pins.get(name)
        pinned = [each for each in page.releases if each.version == pin.version] if pin else []
        start = _first_below(page.releases, requirement.specifier)
        for release in itertools.chain(pinned, itertools.islice(page.releases, start, None)):
            if self._asked.cutoff and release.uploaded > self._asked.cutoff:
                continue
            version = Version(release.version)
            if version.is_prerelease or not requirement.specifier.contains(version):
                continue
            file = best_wheel(page.files(release), self._host)
            if file and not file.yanked and python_allowed(file.requires_python, self._host.python):
                return page.locate(file)
        return None


def _first_below(releases: Sequence[Release], specifiers: SpecifierSet) -> int:
    """Where the releases begin that no bound is too low for."""
    bounds = [each for each in specifiers if each.operator in ("<", "<=", "==", "~=")]

    def is_low_enough(release: Release) -> bool:
        version = Version(release.version)
        return all(
            bound.contains(version, True) or version < Version(bound.version.removesuffix(".*"))
            for bound in bounds
        )

    return bisect.bisect_left(releases, True, key=is_low_enough) if bounds else 0
