"""The interface that both solvers share.

Each node has a list of candidates, best first. A set of candidates is written as a bit mask, in
which bit 0 stands for "not installed" and bit i + 1 for candidate i.
"""

import importlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

ABSENT = 1
# The mask that allows every candidate.
ANY = -1
# The module of each solver. The first is the default.
SOLVERS = {"learning": "learning", "resolvelib": "backtracking"}

# docs/benchmarks.md has what these cost, and what real projects need.
MAX_STEPS = 6_000_000
FREE_STEPS = 100_000

Domains = Sequence[tuple[str, int]]


def first_index(mask: int) -> int:
    """The index of the best candidate in a mask."""
    present = mask >> 1
    return (present & -present).bit_length() - 1


def split_node(node: str) -> tuple[str, str]:
    """The package and the extra of a node such as `jax[cuda12]`. The extra may be empty."""
    name, _, extra = node.rstrip("]").partition("[")
    return name, extra


class Edge(NamedTuple):
    """A requirement that `node` take a candidate in `allowed`. The solver only hands `cause` back.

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

    def edges(self, node: str, index: int, extra: str) -> Iterable[Edge]:
        """A candidate's edges. The later ones may cost a download, if they are reached."""

    def is_one_release(self, node: str, domain: int) -> bool: ...


class Impossible(Exception):
    """No solution was found. If that is `proven`, the edges with these `causes` leave none."""

    def __init__(self, causes: list[object], *, proven: bool = True) -> None:
        self.causes = causes
        self.proven = proven


class GaveUp(Exception):
    """The search was cut short. A solution may still exist."""


class Work:
    """A count of steps. A search that has used up its free steps draws on a shared pool."""

    def __init__(self) -> None:
        self._pool = MAX_STEPS
        self._own = 0

    def begin(self) -> None:
        self._own = FREE_STEPS

    def spend(self, steps: int) -> None:
        self._own -= steps
        if self._own < 0:
            self._pool, self._own = self._pool + self._own, 0
            if self._pool < 0:
                raise GaveUp(f"it took more than {MAX_STEPS:,} steps")


def solve(
    graph: Graph,
    roots: Iterable[Edge],
    order: Sequence[str] = (),
    prefer: Domains = (),
    solver: str = "learning",
    work: Work | None = None,
) -> dict[str, int]:
    """The index of the chosen candidate of every node that is needed.

    Each domain in `prefer` is kept if it can be, earlier ones first. After those, the nodes in
    `order` get their best candidates, and then the rest as they are met.
    """
    module = importlib.import_module(f"cwlock.solve.engine.{SOLVERS[solver]}")
    work = work or Work()
    work.begin()
    return dict(module.Search(graph, order, prefer, work).run(roots))
