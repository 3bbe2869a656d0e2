"""Fetching pages and metadata before the solver asks. A wrong guess costs only a request."""

import functools
from collections.abc import Iterable

from packaging.requirements import Requirement
from packaging.version import Version

from cwlock.compat.rules import traits
from cwlock.index.lookup import best_wheel
from cwlock.index.page import File
from cwlock.index.registry import Registry
from cwlock.index.store import Store
from cwlock.solve.requirements import Environment, normalise, parse
from cwlock.solve.selection import python_allowed
from cwlock.solve.wants import Wants
from cwlock.target.model import Target


class Prefetcher:
    def __init__(
        self, registry: Registry, store: Store, wants: Wants, target: Target, markers: Environment
    ) -> None:
        self._registry = registry
        self._store = store
        self._wants = wants
        self._target = target
        self._markers = markers
        self._workers = store.client.workers
        self.is_active = self._workers.has_threads

    def requirements(self, requirements: Iterable[Requirement], *, deep: bool) -> None:
        """With `deep`, go on to the requirements of each likely choice."""
        if self.is_active:
            for requirement in requirements:
                if not requirement.url and normalise(requirement.name) not in self._wants.direct:
                    key = ("guess", id(self), str(requirement))
                    self._workers.start(key, functools.partial(self._guess, requirement, deep))

    def pinned(self, names: Iterable[str]) -> None:
        if self.is_active:
            self.requirements(map(parse, names), deep=False)

    def metadata(self, file: File) -> None:
        self._workers.start(("guess", file.url), lambda: self._store.metadata(file))

    def _guess(self, requirement: Requirement, deep: bool) -> None:
        name = normalise(requirement.name)
        file = self._likely_file(name, requirement)
        if file is None:
            return
        lines = self._store.metadata(file).requires
        # A framework's newest build is often for another CUDA, with other requirements.
        if deep and not traits(name).get("framework"):
            for extra in ("", *map(normalise, requirement.extras)):
                self.requirements(self._markers.applying(lines, extra), deep=True)

    def _likely_file(self, name: str, requirement: Requirement) -> File | None:
        page = self._registry.prefetch(name)
        pin = self._wants.pins.get(name)
        pinned = [release for release in page.releases if pin and release.version == pin.version]
        for release in (*pinned, *page.releases):
            if self._wants.cutoff and release.uploaded > self._wants.cutoff:
                continue
            version = Version(release.version)
            if version.is_prerelease or not requirement.specifier.contains(version):
                continue
            file = best_wheel(page.files(release), self._target)
            if (
                file
                and not file.yanked
                and python_allowed(file.requires_python, self._target.python)
            ):
                return page.locate(file)
        return None
