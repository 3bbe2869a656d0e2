"""Why cwlock has a search of its own: both solvers on the same graphs."""

import time
from collections import Counter

import resolvelib
from random_graphs import RandomGraph

from cwlock.solve import solver
from cwlock.solve.solver import Edge

GRAPHS = 3000


class Provider(resolvelib.AbstractProvider):
    """A requirement is an Edge, and a candidate a (name, index) pair."""

    def __init__(self, graph):
        self.graph = graph
        self.candidates = {n: [(n, i) for i in range(size)] for n, size in graph.sizes.items()}

    def identify(self, requirement_or_candidate):
        return requirement_or_candidate[0]

    def narrow_requirement_selection(self, identifiers, *_, **__):
        return [min(identifiers)]

    def get_preference(self, identifier, *_, **__):
        return identifier

    def find_matches(self, identifier, requirements, incompatibilities):
        edges, barred = list(requirements[identifier]), set(incompatibilities[identifier])
        return [
            candidate
            for candidate in self.candidates[identifier]
            if candidate not in barred and all(self.is_satisfied_by(e, candidate) for e in edges)
        ]

    def is_satisfied_by(self, requirement, candidate):
        return bool(requirement.allowed & 2 << candidate[1])

    def get_dependencies(self, candidate):
        return self.graph.edges(*candidate, "")


def with_resolvelib(graph):
    resolver = resolvelib.Resolver(Provider(graph), resolvelib.BaseReporter())
    return dict(resolver.resolve(graph.roots, max_rounds=20_000).mapping.values())


def with_cwlock(graph):
    return solver.solve(graph, graph.roots)


def fault(solve, graph):
    try:
        return "" if graph.accepts(solve(graph)) else "wrong"
    except (resolvelib.ResolutionImpossible, solver.Impossible):
        return "" if next(graph.solutions(), None) is None else "false impossible"
    except (RecursionError, resolvelib.InconsistentCandidate, resolvelib.ResolutionTooDeep):
        return "crash"


def seconds_for_a_tree(solve, size):
    graph = RandomGraph(0)
    graph.sizes = {f"p{n}": 1 for n in range(size)}
    graph.roots = [Edge("p0", 2, "")]
    graph.table = {
        (f"p{n}", 0, ""): [Edge(f"p{c}", 2, "") for c in (2 * n + 1, 2 * n + 2) if c < size]
        for n in range(size)
    }
    began = time.perf_counter()
    solve(graph)
    return time.perf_counter() - began


def report():
    print("\n| Solver | Wrong | False impossible | Crashed | 200 packages | 2,000 packages |")
    print("|---|---|---|---|---|---|")
    for name, solve in (("cwlock", with_cwlock), ("resolvelib", with_resolvelib)):
        faults = Counter(fault(solve, RandomGraph(seed, extras=False)) for seed in range(GRAPHS))
        small, large = (seconds_for_a_tree(solve, size) for size in (200, 2000))
        print(
            f"| {name} | {faults['wrong']} | {faults['false impossible']} | {faults['crash']} "
            f"| {small * 1000:.0f} ms | {large * 1000:.0f} ms |"
        )
