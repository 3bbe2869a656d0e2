"""The versions that a search keeps if it can, in their order of importance."""

from collections.abc import Iterator, Mapping, Set

from packaging.version import Version

from cwlock.solve.candidates.listing import CandidateLists
from cwlock.solve.candidates.selector import Selector
from cwlock.solve.engine.search import ABSENT

# A package and the mask of its preferred candidates. Leaving the package out meets it too.
Preference = tuple[str, int]

_MAX_NEIGHBOURS = 40


def preferences(selector: Selector, in_base: Set[str]) -> list[Preference]:
    """The preferred releases, and only after all of those the pinned build of each.

    Of the base's packages, only those named `in_base` count.
    """
    attempt, problem = selector.context.attempt, selector.context.problem
    pins = {n: pin for n, pin in sorted(problem.pins.items()) if n not in problem.upgrade}
    selector.prefetcher.pages([*pins, *attempt.shared, *attempt.near])
    locked = {name: Version(pin.version) for name, pin in pins.items() if pin.source}
    adopted = {name: Version(pin.version) for name, pin in pins.items() if not pin.source}
    found: list[Preference] = []
    # The lock's own pins are of what has had to move, and so they come before the base.
    from_base = [n for n in sorted(in_base) if n not in problem.upgrade and n not in locked]
    selector.prefetcher.pages(from_base)
    found += _releases(selector, locked)
    for name in sorted(from_base, key=lambda name: name not in selector.context.roots.requested):
        if own := selector.candidates.of_base(name):
            found.append((name, selector.candidates.mask_of(name, [own]) | ABSENT))
    for versions in (adopted, problem.second_choices, attempt.shared, attempt.near):
        found += _releases(selector, versions)
    for name, version in sorted(attempt.near.items()):
        found += _newer_neighbours(selector.candidates, name, version)
    for name, pin in pins.items():
        found += _pinned_build(selector.candidates, name, Version(pin.version), pin.source)
    return found


def _releases(selector: Selector, versions: Mapping[str, Version]) -> Iterator[Preference]:
    """Any build of each of these releases. Those of requested packages matter most."""
    candidates, roots = selector.candidates, selector.context.roots
    for name in sorted(versions, key=lambda name: name not in roots.requested):
        public = Version(versions[name].public)
        builds = [c for c in candidates[name] if c.public == public]
        if name not in roots.pins:
            # Another target's version is not worth a GPU build on a CPU.
            builds = [c for c in builds if not c.fallback]
        if builds:
            yield name, candidates.mask_of(name, builds) | ABSENT


def _newer_neighbours(
    candidates: CandidateLists, name: str, version: Version
) -> Iterator[Preference]:
    newer = {c.public for c in candidates[name] if c.public > version and not c.is_last_resort}
    for public in sorted(newer)[:_MAX_NEIGHBOURS]:
        builds = [c for c in candidates[name] if c.public == public]
        yield name, candidates.mask_of(name, builds) | ABSENT


def _pinned_build(
    candidates: CandidateLists, name: str, version: Version, source: str
) -> Iterator[Preference]:
    """The very build that was pinned, if its release has others."""
    same = [c for c in candidates[name] if c.version == version]
    same = [c for c in same if (c.source == source if source else not c.fallback)]
    if same and len(candidates.same_release(same[0])) >= len(same):
        yield name, candidates.mask_of(name, same) | ABSENT
