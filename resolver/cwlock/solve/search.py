"""The one call behind which the solvers stand. It knows nothing of Python packages.

Each node has a list of candidates, best first, and a set of them is an integer: bit 0 stands for
"not installed", and bit i + 1 for candidate i.
"""

import importlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

ABSENT = 1
# The module of each, the default first.
SOLVERS = {"learning": "learning", "resolvelib": "backtracking"}

Domains = Sequence[tuple[str, int]]


class Edge(NamedTuple):
    """A demand that `node` lie in `allowed`. The solver only hands `cause` back.

    With an empty `node`, the edge rules its candidate out.
    """

    node: str
    allowed: int
    cause: object


class Graph(Protocol):
    """What a solver may ask.

    A node `name[extra]` has one candidate, and brings the extra's edges of the chosen `name`.
    """

    def size(self, node: str) -> int: ...

    def edges(self, node: str, index: int, extra: str) -> Sequence[Edge]: ...

    def is_one_release(self, node: str, domain: int) -> bool: ...


class Impossible(Exception):
    """No solution was found. If that is `proven`, the edges with these `causes` leave none."""

    def __init__(self, causes: list[object], *, proven: bool = True) -> None:
        self.causes = causes
        self.proven = proven


class GaveUp(Exception):
    """The search was cut short. A solution may still exist."""


def solve(
    graph: Graph,
    roots: Iterable[Edge],
    order: Sequence[str] = (),
    prefer: Domains = (),
    solver: str = "learning",
) -> dict[str, int]:
    """The index of the chosen candidate of every node that is needed.

    Each domain in `prefer` is kept if it can be, earlier ones first. After those, the nodes in
    `order` get their best candidates, and then the rest as they are met.
    """
    module = importlib.import_module(f"cwlock.solve.{SOLVERS[solver]}")
    return dict(module.Search(graph, order, prefer).run(roots))
