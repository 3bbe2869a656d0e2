"""When a release's source may stand in for a wheel that is lacking.

A ready wheel goes first. A source is taken where the requirements leave no wheel, and never from
below a release that has one.
"""

import itertools
from collections.abc import Iterable, Iterator

from cwlock.findings import Code
from cwlock.knowledge.base import Knowledge
from cwlock.solve.asked import Asked
from cwlock.solve.candidates import Candidate, CandidateLists, days_between
from cwlock.solve.causes import Need, Preference, Rejection
from cwlock.solve.offered import Offers

# A wheel or a source this much older than the other is no substitute for it.
_ABANDONED_DAYS = 365
# Each one opened costs a download, and a dead end can lead through every old release.
_MAX_OPENED = 24
_MAX_OPENED_EACH = 4


class SourceGate:
    """Holds sources back until a search shows that they are called for."""

    def __init__(
        self, candidates: CandidateLists, offers: Offers, asked: Asked, knowledge: Knowledge
    ) -> None:
        self._candidates = candidates
        self._offers = offers
        self._asked = asked
        self._knowledge = knowledge
        self._held: set[Candidate] = set()
        self._opened: set[Candidate] = set()
        self._free: dict[str, set[Candidate]] = {}
        self._prebuilt: dict[str, set[str]] = {}

    def admits(self, candidate: Candidate) -> bool:
        """Whether its source is called for. If not, it is held until `open_for` finds that."""
        name = candidate.name
        if name not in self._free:
            sources, wheel = self._above_wheels(name, self._candidates.own_bounds(name))
            self._free[name] = {
                source for source in sources if not wheel or _has_left_wheels(source, wheel)
            }
        if candidate in self._free[name] or candidate in self._opened:
            return True
        others = (c for c in self._candidates.same_release(candidate) if not c.is_prebuilt)
        if self._is_locked_source(candidate) and not any(map(self._has_wheel, others)):
            return True
        self._held.add(candidate)
        return False

    def open_for(self, needs: Iterable[Need]) -> Candidate | None:
        """Admits the newest held source that one need, or two together, cannot do without."""
        masks: dict[str, dict[int, None]] = {}
        held = {candidate.name for candidate in self._held}
        for need in needs if len(self._opened) < _MAX_OPENED else ():
            if need.name in held:
                masks.setdefault(need.name, {})[need.allowed] = None
        for name, bounds in masks.items():
            if sum(other.name == name for other in self._opened) >= _MAX_OPENED_EACH:
                continue
            for first, second in itertools.combinations_with_replacement(bounds, 2):
                sources, _ = self._above_wheels(
                    name, first & second & self._candidates.own_bounds(name)
                )
                if source := next((each for each in sources if each in self._held), None):
                    self._held.remove(source)
                    self._opened.add(source)
                    return source
        return None

    def behind_prebuilt(self, candidate: Candidate) -> Rejection | None:
        """A compile is worth a year's lag, where an index of prebuilt wheels may spare it."""
        name = candidate.name
        if name not in self._prebuilt:
            self._prebuilt[name] = {
                other.source
                for other in self._candidates[name]
                if other.is_prebuilt and (other.variant or self._has_wheel(other))
            }
        indexes = self._prebuilt[name]
        if not indexes or candidate.is_prebuilt or name in self._asked.build:
            return None
        # A locked build stays, unless an index has been added since.
        if self._is_locked_source(candidate) and indexes <= self._asked.locked_indexes:
            return None
        if not candidate.build and (name in self._knowledge.recipes or self._has_wheel(candidate)):
            return None
        wish = Preference(f"prebuilt {name}", frozenset(), _ABANDONED_DAYS)
        reason = "it would have to be compiled, and a prebuilt wheel goes first"
        return Rejection(candidate, Code.SOURCE_BUILD, reason, preference=wish)

    def _has_wheel(self, candidate: Candidate) -> bool:
        offered = self._offers.get(candidate) if candidate.release else None
        return bool(offered and offered.wheel)

    def _is_locked_source(self, candidate: Candidate) -> bool:
        asked = self._asked
        return asked.is_pinned(candidate) and asked.pins[candidate.name].action == "build"

    def _above_wheels(self, name: str, mask: int) -> tuple[list[Candidate], Candidate | None]:
        """The sources that are newer than every wheel within the mask, and the newest wheel."""
        sources: list[Candidate] = []
        passed = None
        for release in self._releases(name, mask):
            offers = {c: offered for c in release if (offered := self._offers.get(c))}
            if wheel := next((c for c, offered in offers.items() if offered.wheel), None):
                return sources, wheel
            found = [c for c, offered in offers.items() if offered.sdist]
            # Below releases that are wheels for other machines, a source is a relic or a decoy.
            if found and passed and self._is_relic(found[0], passed):
                break
            if offers and not found:
                passed = passed or release[0]
            sources += found
        return sources, None

    def _is_relic(self, source: Candidate, newer: Candidate) -> bool:
        is_old = days_between(source.released, newer.released) > _ABANDONED_DAYS
        return is_old or self._knowledge.is_for_gpus(source.name)

    def _releases(self, name: str, mask: int) -> Iterator[list[Candidate]]:
        within = self._candidates.within(name, mask)
        listed = [c for c in within if c.release and not (c.build or c.is_prebuilt)]
        listed = [c for c in listed if not c.is_last_resort] or listed
        return (list(group) for _, group in itertools.groupby(listed, lambda c: c.public))


def _has_left_wheels(source: Candidate, wheel: Candidate) -> bool:
    is_source_only = bool(source.release and not source.release.has_wheels)
    return is_source_only and days_between(wheel.released, source.released) > _ABANDONED_DAYS
