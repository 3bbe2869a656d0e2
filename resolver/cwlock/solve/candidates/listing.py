"""The candidates of each package, best first. Listing them opens no file."""

import bisect
import functools
import re
from collections.abc import Collection, Iterator
from dataclasses import replace

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from cwlock.compat import torch
from cwlock.index import assets
from cwlock.index.lookup import best_wheel
from cwlock.index.model import PYPI, Index
from cwlock.index.page import File, Page
from cwlock.index.registry import Offer
from cwlock.knowledge.versions import version_range, within
from cwlock.solve.candidates.candidate import Candidate
from cwlock.solve.candidates.context import Context
from cwlock.solve.candidates.version_index import VersionIndex
from cwlock.solve.engine.search import ANY


def _public(version: Version) -> Version:
    return Version(version.public) if version.local else version


class CandidateLists:
    """The list of each package's candidates, made when it is first asked for.

    It also translates between candidates and the bit masks that the engine works with.
    """

    def __init__(self, context: Context) -> None:
        self._registry = context.registry
        self._roots = context.roots
        self._base = context.problem.base
        self._judge = context.judge
        self._recipes = context.knowledge.recipes
        self._lists: dict[str, list[Candidate]] = {}
        self._version_indexes: dict[str, VersionIndex] = {}
        self._places: dict[str, dict[Candidate, int]] = {}
        self._releases: dict[str, dict[Version, list[Candidate]]] = {}
        self._masks: dict[tuple[str, str], int] = {}

    def __getitem__(self, name: str) -> list[Candidate]:
        if name not in self._lists:
            self._lists[name] = self._with_base(name, self._list(name))
        return self._lists[name]

    def mask(self, name: str, specifiers: SpecifierSet) -> int:
        """The mask of the candidates that match the specifiers."""
        candidates = self[name]
        mask = (2 << len(candidates)) - 2
        if name in self._roots.direct and candidates[0].version == Version("0"):
            return mask
        for specifier in specifiers:
            key = (name, str(specifier))
            if key not in self._masks:
                self._masks[key] = self._version_index(name).matching(specifier)
            mask &= self._masks[key]
        if (own := self.of_base(name)) and own.meets(specifiers):
            mask |= self.mask_of(name, [own])
        return mask

    def users_bounds(self, name: str) -> int:
        """The mask of the candidates that the user's requirements and constraints allow."""
        mask = ANY
        for requirement in self._roots.bounds_on(name):
            mask &= self.mask(name, requirement.specifier)
        return mask

    def allowed_by_user(self, name: str) -> list[Candidate]:
        return self.within(name, self.users_bounds(name))

    def _version_index(self, name: str) -> VersionIndex:
        if name not in self._version_indexes:
            self._version_indexes[name] = VersionIndex(
                [candidate.version for candidate in self[name]]
            )
        return self._version_indexes[name]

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

    def mask_of(self, name: str, wanted: Collection[Candidate]) -> int:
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
        if direct := self._roots.direct.get(name):
            version = direct.version
            return [Candidate(name, version, _public(version), None, Page(), None, direct=direct)]
        offers = self._registry.offers(name)
        found = [candidate for offer in offers for candidate in _listed(name, offer)]
        _fill_in_dates(found)
        if self._roots.cutoff:
            found = [c for c in found if c.released <= self._roots.cutoff]
        if name in self._roots.nightly:
            found = [candidate for candidate in found if candidate.is_nightly]
        self._mark_fallbacks(name, found)
        builds = list(self._source_builds(found))
        found += self._unlisted_builds(name, found)
        found += self._locked_nightly(name, found)
        if len(offers) > 1 or builds or any(c.version.local for c in found):
            found = self._in_order(found + builds)
        return sorted(found, key=lambda candidate: candidate.is_last_resort)

    def of_base(self, name: str) -> Candidate | None:
        return (
            next((each for each in self[name] if each.provided), None)
            if name in self._base
            else None
        )

    def _with_base(self, name: str, found: list[Candidate]) -> list[Candidate]:
        """The candidates, with the base's own at its place among the releases."""
        provided = self._base.get(name)
        if not provided or name in self._roots.direct or name in self._roots.build:
            return found
        version = provided.version
        same = (c for c in found if c.version == version and c.release and not c.build)
        twin = next((c for c in same if best_wheel(c.files, self._judge.target.host)), None)
        if twin and not provided.is_own_build:
            own = replace(twin, provided=provided)
        else:
            own = Candidate(name, version, _public(version), None, Page(), None, provided=provided)
            own.released = next((c.released for c in found if c.public <= own.public), "")
        later = (c for c in found if c.public > own.public and not c.is_last_resort)
        place = sum(1 for _ in later)
        return [*found[:place], own, *found[place:]]

    def _mark_fallbacks(self, name: str, found: list[Candidate]) -> None:
        """PyPI's builds are for CUDA, so they come last wherever the device has its own."""
        if self._judge.target.device.has_cuda or not self._judge.knowledge.traits(name).gpu_builds:
            return
        if any(each.is_from_flavour_index and not each.is_nightly for each in found):
            for candidate in found:
                candidate.fallback = candidate.source == PYPI

    def _in_order(self, found: list[Candidate]) -> list[Candidate]:
        """Sort newest first, and the builds of one release by how well they suit the target.

        Their labels cannot decide that, since cu92 sorts above cu128.
        """

        def fit(candidate: Candidate) -> tuple[bool, int]:
            is_beside_pypi = bool(candidate.index and candidate.index.role in ("beside", "flat"))
            version = candidate.public if candidate.unlisted_label else candidate.version
            return candidate.build, self._judge.device.label_rank(version, is_beside_pypi)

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

    def _source_builds(self, found: list[Candidate]) -> Iterator[Candidate]:
        name = found[0].name if found else ""
        asked = name in self._roots.build
        if name in self._roots.no_build or not (asked or name in self._recipes):
            return
        for candidate in found:
            recipe = self._recipes.find(name, candidate.version)
            unasked = recipe and (recipe.automatic or recipe.source_only)
            if (asked or unasked) and candidate.index and candidate.index.role != "beside":
                yield replace(candidate, build=True)

    def _unlisted_builds(self, name: str, found: list[Candidate]) -> list[Candidate]:
        """The builds that may exist on indexes which have a page, or a file, for each release."""
        return [
            replace(
                c,
                version=Version(f"{c.version}+{tag}"),
                index=index,
                page=Page(),
                release=None,
                unlisted_label=tag,
            )
            for index in self._registry.indexes
            if (index.release_pages or index.asset) and index.serves(name)
            if name not in self._roots.bindings
            for c in found
            if c.index and c.index.role == "default" and not c.version.local
            for tag, versions in self._labels(index)
            if within(c.version, version_range(f"{versions},{index.versions}"))
        ]

    def _labels(self, index: Index) -> list[tuple[str, str]]:
        """The labels that the index may have, each with the releases that it is for."""
        if not index.asset:
            return self._registry.variants(index)
        target, knowledge = self._judge.target, self._judge.knowledge
        first = torch.first_with_cxx11(target, knowledge)
        series = [(each, Version(each) >= first) for each in self._registry.series(index)]
        return [(label, "") for label in assets.labels(index, target.device.tag, series)]

    def _locked_nightly(self, name: str, found: list[Candidate]) -> list[Candidate]:
        pin = self._roots.pins.get(name)
        index = next((i for i in self._registry.indexes if pin and i.name == pin.source), None)
        if not (pin and index and index.nightly and pin.artifact.url):
            return []
        version, row = Version(pin.version), pin.artifact
        found[:] = [c for c in found if c.version != version]
        file = File(row.name, row.url, row.sha256, row.size)
        return [
            Candidate(name, version, _public(version), index, Page(), None, locked_nightly=file)
        ]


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


def _fill_in_dates(found: list[Candidate]) -> None:
    """Give each candidate the date of its release.

    PyTorch's times are those of a file's last change, and some indexes give none. So a release is
    dated by its earliest upload anywhere, else by a date in its version, else by the newest dated
    release below it, which it can hardly precede.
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
