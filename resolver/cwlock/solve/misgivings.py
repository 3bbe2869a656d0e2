"""Choices that a search made only to escape a conflict, and that are worse than what it spared."""

import math

from cwlock.solve.candidates import Candidate
from cwlock.solve.causes import NO_FILE, Preference, Rejection
from cwlock.solve.graph import Graph
from cwlock.solve.selection import Choice
from cwlock.solve.window import Solution


def reconsider(graph: Graph, solution: Solution) -> bool:
    """Turns such choices down. True if there were any, and the search must run again."""
    free = [c for c in solution.values() if c.index and not graph.asked.is_pinned(c)]
    early = [c for c in free if _is_early(c) and _wish(c).key not in graph.relaxed]
    sources = [c for c in free if _is_gpu_source(graph, c)]
    bounds = _bounds(graph, solution) if early or sources else {}

    def releases(chosen: Candidate) -> list[Candidate]:
        within = graph.candidates.within(chosen.name, bounds[chosen.name])
        return [other for other in within if not other.is_last_resort and other.release]

    rejections = []
    for chosen in early:
        if any(isinstance(graph.choice(other), Choice) for other in releases(chosen)):
            reason = "a release goes before a pre-release"
            rejections += [
                Rejection(other, NO_FILE, reason, preference=_wish(chosen))
                for other in filter(_is_early, graph.candidates[chosen.name])
            ]
    for chosen in sources:
        newer = (other for other in releases(chosen) if other.public > chosen.public)
        if any(isinstance(graph.selector.select(other), Choice) for other in newer):
            reason = "an older release of a GPU project is not compiled to escape a conflict"
            rejections += [
                Rejection(other, NO_FILE, reason, f"pin {chosen.name} to the release to compile")
                for other in graph.candidates[chosen.name]
                if other.public <= chosen.public and graph.selector.is_sdist(other)
            ]
    graph.shun(rejections)
    return bool(rejections)


def _is_early(candidate: Candidate) -> bool:
    return candidate.version.is_prerelease and not candidate.is_nightly


def _wish(candidate: Candidate) -> Preference:
    return Preference(f"stable {candidate.name}", frozenset(), math.inf)


def _is_gpu_source(graph: Graph, candidate: Candidate) -> bool:
    choice = graph.selector.select(candidate)
    source = choice.source if isinstance(choice, Choice) and not candidate.build else None
    return bool(source and (source.has_cuda or graph.judge.knowledge.is_special(candidate.name)))


def _bounds(graph: Graph, solution: Solution) -> dict[str, int]:
    """What the requirements of the solution's own members leave of each package."""
    bounds: dict[str, int] = {}
    pending = [*graph.roots(), *(e for c in solution.values() for e in graph.edges_of(c))]
    for edge in pending:
        name, _, extra = edge.node.rstrip("]").partition("[")
        if extra and edge.node not in bounds and name in solution:
            pending += graph.edges_of(solution[name], extra)
        bounds[edge.node] = bounds.get(edge.node, -1) & edge.allowed
    return bounds
