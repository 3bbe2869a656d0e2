"""The candidates of each package, best first. Listing them opens no file."""

import bisect
import datetime
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from cwlock.compat import torch
from cwlock.compat.judge import Judge
from cwlock.index import assets
from cwlock.index.definitions import PYPI, Index
from cwlock.index.page import File, Page, Release
from cwlock.index.registry import Offer, Registry
from cwlock.knowledge.versions import version_range, within
from cwlock.solve.asked import Asked
from cwlock.solve.scale import Scale
from cwlock.sources.direct import Direct
from cwlock.target.model import Nvidia


@dataclass(eq=False, slots=True)
class Candidate:
    """One version from one source, as a wheel or as a `build` by a recipe.

    A `variant` has a page of its own that is not fetched yet, and may not exist. `kept` is a
    locked nightly, which its index no longer lists. A `fallback` is PyPI's CUDA build, for a
    target that has builds of its own on offer. `released` is an ISO time, or empty.
    """

    name: str
    version: Version
    public: Version
    index: Index | None
    page: Page
    release: Release | None
    released: str = ""
    build: bool = False
    variant: str = ""
    kept: File | None = None
    direct: Direct | None = None
    fallback: bool = False

    @property
    def is_nightly(self) -> bool:
        return bool(self.index and self.index.nightly)

    @property
    def is_prebuilt(self) -> bool:
        """Whether it is a third party's build for one release of the framework."""
        return bool(self.index and self.index.prebuilt)

    @property
    def is_last_resort(self) -> bool:
        return self.is_nightly or self.fallback or self.version.is_prerelease

    @property
    def is_from_flavour_index(self) -> bool:
        index = None if self.is_prebuilt else self.index
        return bool(index and index.role == "beside" and index.is_by_flavour(self.name))

    @property
    def files(self) -> list[File]:
        """Those of its release, where a page lists that."""
        return self.page.files(self.release) if self.release else []

    @property
    def source(self) -> str:
        return self.index.name if self.index else self.direct.source if self.direct else ""

    @property
    def origin(self) -> str:
        """As in "PyPI's build"."""
        return f"{self.index.title}'s" if self.index else "this"

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


def days_between(earlier: str, later: str) -> int:
    try:
        first, last = (datetime.date.fromisoformat(moment[:10]) for moment in (earlier, later))
    except ValueError:
        return 0
    return max((last - first).days, 0)


def _public(version: Version) -> Version:
    return Version(version.public) if version.local else version


class CandidateLists:
    """The list of each package's candidates, made when it is first asked for."""

    def __init__(self, registry: Registry, asked: Asked, judge: Judge) -> None:
        self.registry = registry
        self._asked = asked
        self._judge = judge
        self._recipes = judge.knowledge.recipes
        self._lists: dict[str, list[Candidate]] = {}
        self._scales: dict[str, Scale] = {}
        self._places: dict[str, dict[Candidate, int]] = {}
        self._releases: dict[str, dict[Version, list[Candidate]]] = {}
        self._masks: dict[tuple[str, str], int] = {}

    def __getitem__(self, name: str) -> list[Candidate]:
        if name not in self._lists:
            self._lists[name] = self._list(name)
        return self._lists[name]

    def mask(self, name: str, specifiers: SpecifierSet) -> int:
        """The candidates that match, as the solver counts them."""
        candidates = self[name]
        mask = (2 << len(candidates)) - 2
        if name in self._asked.direct and candidates[0].version == Version("0"):
            return mask
        for specifier in specifiers:
            key = (name, str(specifier))
            if key not in self._masks:
                self._masks[key] = self._scale(name).matching(specifier)
            mask &= self._masks[key]
        return mask

    def own_bounds(self, name: str) -> int:
        """What the user's requirements, overrides and constraints leave."""
        mask = -1
        for requirement in self._asked.bounds_on(name):
            mask &= self.mask(name, requirement.specifier)
        return mask

    def _scale(self, name: str) -> Scale:
        if name not in self._scales:
            self._scales[name] = Scale([candidate.version for candidate in self[name]])
        return self._scales[name]

    def place(self, candidate: Candidate) -> int:
        return self._places_of(candidate.name)[candidate]

    def _places_of(self, name: str) -> dict[Candidate, int]:
        if name not in self._places:
            self._places[name] = {candidate: index for index, candidate in enumerate(self[name])}
        return self._places[name]

    def within(self, name: str, mask: int) -> list[Candidate]:
        candidates = self[name]
        bits = f"{mask >> 1 & (1 << len(candidates)) - 1:b}"[::-1]
        return [candidate for candidate, bit in zip(candidates, bits, strict=False) if bit == "1"]

    def mask_of(self, name: str, wanted: "set[Candidate] | list[Candidate]") -> int:
        places = self._places_of(name)
        return sum(2 << places[candidate] for candidate in places.keys() & wanted)

    def same_release(self, candidate: Candidate) -> list[Candidate]:
        """The other candidates of the same release."""
        if (name := candidate.name) not in self._releases:
            releases = self._releases[name] = {}
            for each in self[name]:
                releases.setdefault(each.public, []).append(each)
        return [c for c in self._releases[name].get(candidate.public, ()) if c is not candidate]

    def _list(self, name: str) -> list[Candidate]:
        if direct := self._asked.direct.get(name):
            version = direct.version
            return [Candidate(name, version, _public(version), None, Page(), None, direct=direct)]
        offers = self.registry.offers(name)
        found = [candidate for offer in offers for candidate in _listed(name, offer)]
        _date(found)
        if self._asked.cutoff:
            found = [c for c in found if c.released <= self._asked.cutoff]
        if name in self._asked.nightly:
            found = [candidate for candidate in found if candidate.is_nightly]
        has_own_builds = not isinstance(self._judge.target.device, Nvidia) and any(
            candidate.is_from_flavour_index and not candidate.is_nightly for candidate in found
        )
        if has_own_builds and self._judge.knowledge.traits(name).gpu_builds:
            for candidate in found:
                candidate.fallback = candidate.source == PYPI
        builds = list(self._builds(found))
        found += self._variants(name, found)
        found += self._kept_nightly(name, found)
        if len(offers) > 1 or builds or any(c.version.local for c in found):
            found = self._in_order(found + builds)
        return sorted(found, key=lambda candidate: candidate.is_last_resort)

    def _in_order(self, found: list[Candidate]) -> list[Candidate]:
        """Builds of one release go by source and by target: cu92 sorts above cu128."""

        def fit(candidate: Candidate) -> tuple[bool, int]:
            apart = bool(candidate.index and candidate.index.role in ("beside", "flat"))
            version = candidate.public if candidate.variant else candidate.version
            return candidate.build, self._judge.device.label_rank(version, apart)

        def after_all_wheels(candidate: Candidate) -> bool:
            recipe = (
                self._recipes.find(candidate.name, candidate.version) if candidate.build else None
            )
            return bool(recipe and not recipe.automatic)

        found.sort(key=_framework_label, reverse=True)
        found.sort(key=fit)
        found.sort(key=lambda candidate: candidate.public, reverse=True)
        found.sort(key=after_all_wheels)
        return found

    def _builds(self, found: list[Candidate]) -> Iterator[Candidate]:
        name = found[0].name if found else ""
        asked = name in self._asked.build
        if name in self._asked.no_build or not (asked or name in self._recipes):
            return
        for candidate in found:
            recipe = self._recipes.find(name, candidate.version)
            unasked = recipe and (recipe.automatic or recipe.source_only)
            if (asked or unasked) and candidate.index and candidate.index.role != "beside":
                yield replace(candidate, build=True)

    def _variants(self, name: str, found: list[Candidate]) -> list[Candidate]:
        return [
            replace(
                c,
                version=Version(f"{c.version}+{tag}"),
                index=index,
                page=Page(),
                release=None,
                variant=tag,
            )
            for index in self.registry.indexes
            if (index.release_pages or index.asset) and index.serves(name)
            if name not in self._asked.bindings
            for c in found
            if c.index and c.index.role == "default" and not c.version.local
            for tag, versions in self._labels(index)
            if within(c.version, version_range(f"{versions},{index.versions}"))
        ]

    def _labels(self, index: Index) -> list[tuple[str, str]]:
        """Those that the index may have, each with the releases that it is for."""
        if not index.asset:
            return self.registry.variants(index)
        target, knowledge = self._judge.target, self._judge.knowledge
        first = torch.first_with_cxx11(target, knowledge)
        series = [(each, Version(each) >= first) for each in self.registry.series(index)]
        return [(label, "") for label in assets.labels(index, target.device.tag, series)]

    def _kept_nightly(self, name: str, found: list[Candidate]) -> list[Candidate]:
        pin = self._asked.pins.get(name)
        index = next((i for i in self.registry.indexes if pin and i.name == pin.source), None)
        if not (pin and index and index.nightly and pin.artifact.url):
            return []
        version, row = Version(pin.version), pin.artifact
        found[:] = [c for c in found if c.version != version]
        file = File(row.name, row.url, row.sha256, row.size)
        return [Candidate(name, version, _public(version), index, Page(), None, kept=file)]


@functools.lru_cache(maxsize=1 << 15)
def _versions(text: str) -> tuple[Version, Version]:
    """Projects share most of their version numbers."""
    return (version := Version(text)), _public(version)


def _framework_label(candidate: Candidate) -> tuple[int, ...]:
    return torch.labelled_series(candidate.version) if candidate.is_prebuilt else ()


def _listed(name: str, offer: Offer) -> Iterator[Candidate]:
    index, page = offer
    for release in page.releases:
        yield Candidate(name, *_versions(release.version), index, page, release, release.uploaded)


def _date(found: list[Candidate]) -> None:
    """PyTorch's times are those of a file's last change, and its older pages and vLLM's have none.

    So a release is dated by its earliest upload anywhere, else by a date in its version, else
    by the newest dated release below it, which it can hardly precede.
    """
    if len({id(candidate.page) for candidate in found}) == 1 and all(c.released for c in found):
        return
    dates: dict[Version, str] = {}
    for candidate in found:
        stamp = re.fullmatch(r"(20\d\d)(0[1-9]|1[0-2])([0-2]\d|3[01])", str(candidate.version.dev))
        date = candidate.released or (f"{stamp[1]}-{stamp[2]}-{stamp[3]}T00:00:00" if stamp else "")
        if date:
            dates[candidate.public] = min(date, dates.get(candidate.public, date))
    dated = sorted(dates)
    for candidate in found:
        below = bisect.bisect_right(dated, candidate.public)
        candidate.released = dates[dated[below - 1]] if below else ""
