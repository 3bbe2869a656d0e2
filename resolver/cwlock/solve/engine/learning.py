"""A complete search over versions that learns from each conflict, in the manner of PubGrub."""

import heapq
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from cwlock.solve.engine.search import ABSENT, Domains, Edge, Graph, Impossible, Work, first_index


class _Clause:
    """A fact: the nodes cannot all lie within their sets at once."""

    __slots__ = ("cause", "parents", "terms")

    def __init__(
        self, terms: dict[str, int], cause: object = None, parents: tuple["_Clause", ...] = ()
    ) -> None:
        self.terms = terms
        self.cause = cause
        self.parents = parents


class _Step(NamedTuple):
    """One narrowing of a node's domain. A decision has no reason."""

    node: str
    before: int
    after: int
    level: int
    reason: _Clause | None


class _Level(NamedTuple):
    """What to restore when a decision is undone. Until then, `resting` clauses cannot apply."""

    steps: int
    preferences: int
    decided: str
    resting: list[tuple[str, _Clause]]


class Search:
    """One run of the default solver."""

    def __init__(self, graph: Graph, order: Sequence[str], prefer: Domains, work: Work) -> None:
        self._work = work
        self._graph = graph
        self._prefer = prefer
        self._preferences = 0
        self._full: dict[str, int] = {}
        self._domain: dict[str, int] = {}
        self._history: dict[str, list[int]] = {}
        self._watching: dict[str, list[_Clause]] = {}
        self._extras: dict[str, list[str]] = {}
        self._steps: list[_Step] = []
        self._levels = [_Level(0, 0, "", [])]
        self._chosen: dict[str, int] = {}
        self._expanded: dict[tuple[str, int], list[_Clause]] = {}
        self._rank = {node: (1, number) for number, node in enumerate(order)}
        self._waiting: list[tuple[tuple[int, int], str]] = []
        self._demoted: set[tuple[str, str]] = set()

    def run(self, roots: Iterable[Edge]) -> dict[str, int]:
        for edge in roots:
            if clause := self._clause({}, edge):
                self._propagate(clause)
        while True:
            if self._preferences < len(self._prefer):
                self._assume_next()
            elif node := self._next_node():
                self._try_best(node)
            else:
                return {node: index for node, index in self._chosen.items() if "[" not in node}

    # Choosing

    def _assume_next(self) -> None:
        node, allowed = self._prefer[self._preferences]
        self._meet(node)
        domain = self._domain[node]
        keep = domain & allowed not in (0, domain)
        if keep:
            self._levels.append(_Level(len(self._steps), self._preferences, "", []))
            self._narrow(node, domain & allowed, None)
        self._preferences += 1
        if keep:
            self._propagate(None, node)

    def _priority(self, node: str) -> tuple[int, int]:
        """A node with no choice left goes first: it cannot change the answer, only hasten it."""
        rank = self._rank[node]
        settled = "[" in node or self._graph.is_one_release(node, self._domain[node])
        return (0, len(self._rank) * rank[0] + rank[1]) if settled else rank

    def _enqueue(self, node: str) -> None:
        if not self._domain[node] & ABSENT and node not in self._chosen:
            heapq.heappush(self._waiting, (self._priority(node), node))

    def _next_node(self) -> str | None:
        while self._waiting:
            priority, node = heapq.heappop(self._waiting)
            base = node.partition("[")[0]
            if node in self._chosen or self._domain[node] & ABSENT:
                continue
            if base != node and base not in self._chosen:
                continue
            if self._priority(node)[0] > priority[0]:
                self._enqueue(node)
                continue
            return node
        return None

    def _try_best(self, node: str) -> None:
        base, _, extra = node.partition("[")
        index = self._chosen[base] if extra else first_index(self._domain[node])
        terms = {base: 2 << index, node: 2 if extra else 2 << index}
        edges, failing = [], None
        # One failing edge is enough to pass a candidate over, so the others are not even read.
        for edge in self._graph.edges(base, index, extra[:-1]):
            edges.append(edge)
            if self._fails(edge, base, index):
                failing = edge
                break
        self._work.spend(1 + len(edges))
        if failing:
            clause = self._clause(terms, failing)
            assert clause is not None
            if not self._demote(failing, node):
                self._propagate(clause)
            self._enqueue(node)
            return
        if (node, index) not in self._expanded:
            clauses = (self._clause(terms, edge) for edge in edges)
            self._expanded[node, index] = [clause for clause in clauses if clause]
        self._levels.append(_Level(len(self._steps), self._preferences, node, []))
        self._chosen[node] = index
        self._narrow(node, terms[node], None)
        for waiting in self._extras.get(node, ()):
            self._enqueue(waiting)
        self._propagate(None, node)

    def _fails(self, edge: Edge, base: str, index: int) -> bool:
        if edge.node == base:
            return not edge.allowed & (2 << index)
        return not edge.allowed & self._domain.get(edge.node, -1)

    def _demote(self, edge: Edge, dependent: str) -> bool:
        """Let a dependent choose before its dependency, rather than sink to an ancient release."""
        node = edge.node
        if (
            node not in self._chosen
            or self._rank[node][0] == 1
            or (node, dependent) in self._demoted
        ):
            return False
        step = self._steps[self._history[node][-1]]
        if step.reason or not step.before & edge.allowed or dependent.startswith(f"{node}["):
            return False
        self._demoted.add((node, dependent))
        self._rank[node] = (3, len(self._demoted))
        self._backjump(step.level - 1)
        return True

    # Bookkeeping

    def _meet(self, node: str) -> None:
        if node not in self._full:
            base, _, extra = node.partition("[")
            self._full[node] = self._domain[node] = (
                2 << (1 if extra else self._graph.size(node))
            ) - 1
            self._history[node] = []
            self._watching[node] = []
            self._rank.setdefault(node, (2, len(self._full)))
            if extra:
                self._extras.setdefault(base, []).append(node)

    def _clause(self, condition: dict[str, int], edge: Edge) -> _Clause | None:
        terms = dict(condition)
        if edge.node:
            self._meet(edge.node)
            full = self._full[edge.node]
            terms[edge.node] = terms.get(edge.node, full) & ~edge.allowed
            if not terms[edge.node]:
                return None
            if terms[edge.node] == full:
                del terms[edge.node]
        return self._watch(_Clause(terms, edge.cause))

    def _watch(self, clause: _Clause) -> _Clause:
        for node in clause.terms:
            self._watching[node].append(clause)
        return clause

    def _narrow(self, node: str, domain: int, reason: _Clause | None) -> None:
        if domain != self._domain[node]:
            self._history[node].append(len(self._steps))
            self._steps.append(
                _Step(node, self._domain[node], domain, len(self._levels) - 1, reason)
            )
            self._domain[node] = domain
            self._enqueue(node)

    def _backjump(self, level: int) -> None:
        touched = []
        while len(self._levels) > level + 1:
            left = self._levels.pop()
            self._preferences = left.preferences
            while len(self._steps) > left.steps:
                step = self._steps.pop()
                self._history[step.node].pop()
                self._domain[step.node] = step.before
                touched.append(step.node)
            if left.decided:
                del self._chosen[left.decided]
                touched.append(left.decided)
            for node, clause in left.resting:
                self._watching[node].append(clause)
        for node in dict.fromkeys(touched):
            self._enqueue(node)

    # Reasoning

    def _propagate(self, clause: _Clause | None, changed_node: str = "") -> None:
        """Draw every consequence of a new clause or of a node's new domain."""
        changed = [changed_node] if changed_node else []
        conflict = clause if clause and not self._apply(clause, changed.append) else None
        while conflict or changed:
            if conflict:
                changed.clear()
                self._apply(self._learn(conflict), changed.append)
                conflict = None
                continue
            node = changed.pop()
            clauses, self._watching[node] = self._watching[node], []
            self._work.spend(len(clauses))
            for number, watched in enumerate(clauses):
                if not self._apply(watched, changed.append):
                    self._watching[node] += clauses[number:]
                    conflict = watched
                    break
                self._put_back(node, watched)

    def _put_back(self, node: str, clause: _Clause) -> None:
        """Watch a clause again, or set it aside until the step that disabled it is undone.

        Otherwise a walk back through many releases would revisit every earlier release's clauses.
        """
        for other, mask in clause.terms.items():
            if not self._domain[other] & mask:
                level = self._steps[self._satisfier(other, ~mask)].level
                self._levels[level].resting.append((node, clause))
                return
        self._watching[node].append(clause)

    def _apply(self, clause: _Clause, on_change: Callable[[str], None]) -> bool:
        """False when the clause is violated."""
        undecided = ""
        for node, mask in clause.terms.items():
            domain = self._domain[node]
            if not domain & mask:
                return True
            if domain & ~mask:
                if undecided:
                    return True
                undecided = node
        if undecided:
            self._narrow(undecided, self._domain[undecided] & ~clause.terms[undecided], clause)
            on_change(undecided)
        return bool(undecided)

    def _satisfier(self, node: str, mask: int) -> int:
        """The earliest step after which the node lay within `mask`."""
        history = self._history[node]
        low, high = 0, len(history) - 1
        while low < high:
            middle = (low + high) // 2
            if self._steps[history[middle]].after & ~mask:
                low = middle + 1
            else:
                high = middle
        return history[low]

    def _learn(self, conflict: _Clause) -> _Clause:
        """Trace a conflict to the choice behind it, and go back to before that choice."""
        clause = conflict
        while clause.terms:
            self._work.spend(4 * len(clause.terms))
            *earlier, last = sorted(self._satisfier(*term) for term in clause.terms.items())
            step = self._steps[last]
            level = self._steps[earlier[-1]].level if earlier else 0
            if step.reason is None or level < step.level:
                self._backjump(level)
                return clause if clause is conflict else self._watch(clause)
            clause = self._resolve(clause, step.reason, step.node)
        raise Impossible(_causes(clause))

    def _resolve(self, first: _Clause, second: _Clause, pivot: str) -> _Clause:
        terms = dict(first.terms)
        for node, mask in second.terms.items():
            terms[node] = terms[node] | mask if node == pivot else terms.get(node, mask) & mask
        if terms[pivot] == self._full[pivot]:
            del terms[pivot]
        return _Clause(terms, parents=(first, second))


def _causes(clause: _Clause) -> list[object]:
    causes, seen, pending = [], {clause}, [clause]
    while pending:
        clause = pending.pop()
        if not clause.parents:
            causes.append(clause.cause)
        for parent in clause.parents:
            if parent not in seen:
                seen.add(parent)
                pending.append(parent)
    return causes
