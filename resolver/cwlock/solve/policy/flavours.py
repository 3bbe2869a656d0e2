"""Which flavour to try next, where the target's CUDA or ROCm release is open.

A flavour is one of the builds in which torch is published, such as cu128 or rocm7.1.
"""

from enum import IntEnum
from typing import NamedTuple

from cwlock.compat import torch
from cwlock.index.model import PYPI
from cwlock.solve.candidates.candidate import Candidate
from cwlock.solve.candidates.causes import Dependency
from cwlock.solve.engine.search import ABSENT, GaveUp, Impossible
from cwlock.solve.policy.ranking import Ranking, Score
from cwlock.solve.policy.resolver import Resolver

Failure = Impossible | GaveUp


class _Prospect(IntEnum):
    """What is known of a flavour. One of which nothing is known might still be the best."""

    HOPELESS = 0
    SCORED = 1
    UNKNOWN = 2


class _Promise(NamedTuple):
    """The most that a flavour could score."""

    prospect: _Prospect
    score: Score = ()


class FlavourQueue:
    """Gives out the flavours' resolvers, the most promising first.

    A flavour is first scored by its newest releases, which is cheap and can only flatter it. It is
    searched, still without scans, only when even that score could be the best.
    """

    def __init__(self, resolvers: list[Resolver], ranking: Ranking) -> None:
        self._ranking = ranking
        self._promises = dict.fromkeys(resolvers, _Promise(_Prospect.UNKNOWN))
        # The flavours that have a solution as far as shows without scans, and those that do not.
        self.plausible = list(resolvers) if len(resolvers) == 1 else []
        self.failures: dict[Resolver, Failure] = {}
        self._needs_torch = len(resolvers) > 1 and _asks_for_torch(resolvers[0])

    def next(self, to_beat: Score | None, has_solution: bool) -> Resolver | None:
        """The next flavour to solve in full, or None if none is worth it.

        `to_beat` is the score of the best healthy solution so far.
        """
        while self._promises:
            resolver = max(self._promises, key=self._promises.__getitem__)
            promise = self._promises[resolver]
            if has_solution and promise.prospect == _Prospect.HOPELESS:
                return None
            if to_beat is not None and promise <= _Promise(_Prospect.SCORED, to_beat):
                return None
            if resolver in self.plausible:
                del self._promises[resolver]
                return resolver
            self._look_closer(resolver)
        return None

    def adopt_lessons_of(self, solved: Resolver) -> None:
        """Tell the flavours that are still waiting what one has learned about imports."""
        for resolver in self._promises:
            resolver.imports.adopt(solved.imports)

    def _look_closer(self, resolver: Resolver) -> None:
        any_was_searched = self.plausible or self.failures
        is_unknown = self._promises[resolver].prospect == _Prospect.UNKNOWN
        if self._needs_torch and any_was_searched:
            self._fetch_pages_of_torch()
        if self._needs_torch and any_was_searched and lacks_rocm_build(resolver):
            # A search there would walk back through every release of all that needs torch.
            del self._promises[resolver]
        elif is_unknown and (promise := self._by_newest_releases(resolver)):
            self._promises[resolver] = promise
        else:
            self._search(resolver)

    def _search(self, resolver: Resolver) -> None:
        try:
            solution = resolver.solve_without_scans()
        except (Impossible, GaveUp) as failure:
            self.failures[resolver] = failure
            del self._promises[resolver]
            needs = (cause for cause in causes_of(failure) if isinstance(cause, Dependency))
            self._needs_torch |= any(need.name == torch.NAME for need in needs)
            return
        score = self._ranking.score(resolver.graph, solution)
        self._promises[resolver] = _Promise(_Prospect.SCORED, score)
        self._needs_torch |= torch.NAME in solution
        self.plausible.append(resolver)

    def _fetch_pages_of_torch(self) -> None:
        """Each waiting flavour will be asked for its torch, and has a page of its own for that."""
        for resolver in self._promises:
            resolver.selector.prefetcher.pages([torch.NAME])

    def _by_newest_releases(self, resolver: Resolver) -> _Promise | None:
        """The score of each package at its newest, or None where that would say too little."""
        if not resolver.target.device.has_cuda:
            return None
        if self._needs_torch and not resolver.newest(torch.NAME):
            return _Promise(_Prospect.HOPELESS)
        # Only a search tells whether the stack has torch at all.
        if not (self.plausible and self._ranking.newer_is_better(resolver.graph)):
            return None
        names = set(resolver.context.roots.requested)
        if self._needs_torch:
            names.add(torch.NAME)
        ideal = {name: found for name in sorted(names) if (found := self._newest(resolver, name))}
        if len(ideal) < len(names):
            return _Promise(_Prospect.HOPELESS)
        return _Promise(_Prospect.SCORED, self._ranking.score(resolver.graph, ideal))

    def _newest(self, resolver: Resolver, name: str) -> Candidate | None:
        context = resolver.context
        is_flavoured = any(
            i.serves(name) and i.is_by_flavour(name) for i in context.registry.indexes
        )
        if not (
            is_flavoured
            or context.knowledge.has_traits_or_recipe(name)
            or name in context.roots.build
        ):
            # Most packages have the same files in every flavour, and are listed only once.
            first = self.plausible[0]
            allowed = first.candidates.allowed_by_user(name)
            if found := next(filter(first.selector.files.file_or_none, allowed), None):
                return found
        choice = resolver.newest(name)
        return choice.candidate if choice else None


def causes_of(failure: Failure) -> list[object]:
    return failure.causes if isinstance(failure, Impossible) else []


def _asks_for_torch(resolver: Resolver) -> bool:
    """Whether torch is requested, or on CUDA, needed by a requested package's newest release."""
    requested = resolver.context.roots.requested
    if not resolver.target.device.has_cuda or torch.NAME in requested:
        return torch.NAME in requested
    resolver.graph.root_edges()  # This starts their fetches together.
    choices = filter(None, map(resolver.newest, requested))
    edges = (edge for choice in choices for edge in resolver.graph.edges_of(choice.candidate))
    return any(edge.node == torch.NAME and not edge.allowed & ABSENT for edge in edges)


def lacks_rocm_build(resolver: Resolver) -> bool:
    """Whether the target is AMD's, and no index has a torch for its release of ROCm."""
    if not (release := resolver.target.device.rocm_release):
        return False
    builds = (c for c in resolver.candidates[torch.NAME] if c.version.local or c.source != PYPI)
    return {torch.labelled_rocm(c.version) for c in builds}.isdisjoint([None, release])
