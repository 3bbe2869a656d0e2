"""The age window: requested packages as recent as they can jointly be.

A release's lag is the number of days by which it precedes its package's newest release that
fits the target. A plain search keeps the first package at its newest and lets a later one sink
by years; this one makes the worst lag as small as it can, then the next worst.
"""

import math
from collections.abc import Iterator, Mapping, Sequence

from cwlock.solve.candidates import Candidate, days_between
from cwlock.solve.causes import Limit, Need, Rejection
from cwlock.solve.explain import focused
from cwlock.solve.graph import Graph
from cwlock.solve.search import ABSENT, Domains, Edge, Impossible, solve

Solution = dict[str, Candidate]

_FIRST_STEP = 30
# A requested package falls this far behind before a source is compiled for its sake.
_WHEELS_FIRST_DAYS = 180


class AgeWindow:
    """Searches for the freshest solution. `anchors` are the newest releases that fit alone."""

    def __init__(self, graph: Graph, solver: str) -> None:
        self._solver = solver
        self._graph = graph
        self._roots = graph.roots()
        self._allowed: dict[str, int] = {}
        for edge in self._roots:
            self._allowed[edge.node] = self._allowed.get(edge.node, -1) & edge.allowed
        self.anchors = {name: self._anchor(name) for name in graph.asked.requested}
        # The package with most requirements constrains most; the input's order plays no part.
        self._order = sorted(self.anchors, key=lambda name: (-self._weight(name), name))

    def allowed(self, name: str) -> list[Candidate]:
        """What the user's own requirements and constraints leave of a requested package."""
        return self._graph.candidates.within(name, self._allowed[name])

    def search(self, limits: Mapping[str, int], prefer: Domains = ()) -> Solution:
        bounds = [Edge(name, mask, Limit(name, mask)) for name, mask in limits.items()]
        roots, work = self._roots + bounds, self._graph.budget.work
        chosen = solve(self._graph, roots, self._order, prefer, self._solver, work)
        return {name: self._graph.candidates[name][index] for name, index in chosen.items()}

    def best(self, pins: Domains, upgrade: Sequence[str]) -> Solution:
        """`pins` stay unless they must move, or stand in the way of a package in `upgrade`."""
        if not pins:
            return self._freshest(self._order, {}, ())
        first = [name for name in self._order if name in upgrade]
        solution = self._freshest(first, {}, pins)
        candidates = self._graph.candidates
        fixed = {name: candidates.mask_of(name, [solution[name]]) for name in first}
        for name, mask in pins:
            if name in solution and candidates.mask_of(name, [solution[name]]) & mask:
                fixed[name] = fixed.get(name, -1) & mask
        free = [name for name in self._order if name not in fixed]
        return self._freshest(free, fixed, pins) if free else solution

    def best_requested_first(self, pins: Domains, upgrade: Sequence[str]) -> Solution:
        """As `best`, but no pin of a mere dependency holds a requested package back."""
        chosen = self.best([pin for pin in pins if pin[0] in self.anchors], upgrade)
        candidates = self._graph.candidates
        return self.search({n: candidates.mask_of(n, [chosen[n]]) for n in self.anchors}, pins)

    def _freshest(self, names: list[str], fixed: Mapping[str, int], prefer: Domains) -> Solution:
        lags = {name: self._lags(name) for name in names}

        def search(days: Mapping[str, float]) -> Solution:
            limits = {
                name: self._graph.candidates.mask_of(
                    name, [c for c, lag in lags[name].items() if lag <= most]
                )
                for name, most in days.items()
                if most < math.inf
            }
            return self.search({**fixed, **limits}, prefer)

        steps = _steps(lags)
        width = next(steps)
        while True:
            try:
                solution = search(dict.fromkeys(names, width))
                break
            except Impossible as failure:
                limited = any(isinstance(c, Limit) and c.name in lags for c in failure.causes)
                is_final = width == math.inf or (failure.proven and not limited)
                if self._relax(failure, math.inf if is_final else width):
                    continue
                if is_final:
                    raise
                width = next(steps)

        # Otherwise one package that must lag would excuse all the others. A gain is never given
        # back, or two packages with the same lag could trade places for ever.
        caps = dict.fromkeys(names, width)
        open_names = list(names)
        while open_names:
            stalest = max(open_names, key=lambda name: lags[name][solution[name]])
            lag = lags[stalest][solution[stalest]]
            if lag == 0:
                break
            caps |= {name: min(caps[name], lag) for name in open_names}
            better = max((days for days in lags[stalest].values() if days < lag), default=-1)
            try:
                solution = search({**caps, stalest: better})
                caps[stalest] = better
            except Impossible:
                open_names.remove(stalest)
        return solution

    def _relax(self, failure: Impossible, width: float) -> bool:
        """Gives up what stands in the way and matters least: a wish, then doing without sources."""
        limited = {cause.name for cause in failure.causes if isinstance(cause, Limit)}
        wishes = [
            wish
            for cause in failure.causes
            if isinstance(cause, Need | Rejection) and (wish := cause.preference)
            if wish.days <= width and (not limited or not limited <= wish.about)
        ]
        days = min((wish.days for wish in wishes), default=math.inf)
        if min(days, width) >= _WHEELS_FIRST_DAYS and self._open_source(failure, width):
            return True
        self._graph.relaxed |= {wish.key for wish in wishes if wish.days == days}
        return bool(wishes)

    def _open_source(self, failure: Impossible, width: float) -> bool:
        """For the newest releases in the proof; at a dead end, for any."""
        newest = [c for c in focused(failure.causes, self._graph)[0] if isinstance(c, Need)]
        others = [c for c in failure.causes if isinstance(c, Need) and width == math.inf]
        others.sort(key=lambda need: need.parent.released if need.parent else "~", reverse=True)
        return any(map(self._graph.selector.open_source, (newest, others)))

    def _lags(self, name: str) -> dict[Candidate, float]:
        """A pre-release that nothing calls for lies outside every window."""
        anchor = self.anchors[name]
        lags: dict[Candidate, float] = {}
        lag = 0
        for candidate in sorted(self.allowed(name), key=lambda c: c.public, reverse=True):
            if anchor and candidate.is_last_resort and not anchor.is_last_resort:
                lags[candidate] = math.inf
                continue
            # Never less than a newer version's: a backport is old, whatever its date.
            if anchor and candidate.public < anchor.public:
                lag = max(lag, days_between(candidate.released, anchor.released))
            lags[candidate] = lag
        return lags

    def _anchor(self, name: str) -> Candidate | None:
        return next((c for c in self.allowed(name) if self._fits(c)), None)

    def _weight(self, name: str) -> int:
        anchor = self.anchors[name]
        return len(self._graph.edges_of(anchor)) if anchor else 0

    def _fits(self, candidate: Candidate) -> bool:
        """Usable itself, with releases for all that it needs, and a usable torch among them."""
        graph = self._graph
        for edge in graph.edges_of(candidate):
            # A release that fails only to link still shows how far its package has to fall.
            if isinstance(edge.cause, Need) and edge.cause.remedy:
                continue
            if not edge.allowed:
                return False
            if "[" in edge.node:
                continue
            no_other = not edge.allowed & ABSENT and graph.size(edge.node) == 1
            is_checked = no_other or graph.judge.knowledge.traits(edge.node).framework
            if is_checked and not graph.first_choice(edge.node, edge.allowed):
                return False
        return True


def _steps(lags: Mapping[str, Mapping[Candidate, float]]) -> Iterator[float]:
    finite = (lag for table in lags.values() for lag in table.values() if lag < math.inf)
    widest = max(finite, default=0)
    width = 0
    yield width
    while width < widest:
        width = max(_FIRST_STEP, 2 * width)
        yield width
    yield math.inf
