"""Following a solution's imports, and steering the search away from those that fail."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from packaging.version import Version

from cwlock.compat import imports, links
from cwlock.compat.imports import OWN_PROJECT, Shortfall
from cwlock.compat.model import Stack
from cwlock.evidence.imports import Modules
from cwlock.findings import Code, Finding
from cwlock.imports.model import PYTHON, Question, Report
from cwlock.knowledge import imports as facts
from cwlock.solve.candidates.budget import SearchBudget
from cwlock.solve.candidates.candidate import Candidate, Solution
from cwlock.solve.candidates.causes import Dependency, Rejection, SoftConstraint, SoftKind
from cwlock.solve.policy.graph import DependencyGraph
from cwlock.solve.policy.import_probes import ImportProbes
from cwlock.solve.policy.providers import Boundary
from cwlock.solve.policy.soft_constraints import SoftConstraints
from cwlock.solve.policy.undeclared import AsReleased, Supplier, supplier_of

# The search gives up on a pair of packages once this many of its solutions have failed to import.
_MAX_TRIES = 8


class ImportOutcome(NamedTuple):
    """What a solution's imports come to.

    `held_back` explains the packages that are older for an import's sake. An error may be cured by
    another release of CUDA if it `needs_other_flavour`.
    """

    findings: tuple[Finding, ...] = ()
    held_back: tuple[Finding, ...] = ()
    needs_other_flavour: bool = False


class _Limit(NamedTuple):
    """The releases of a package on the good side of a boundary, which a shortfall calls for."""

    name: str
    edge: Boundary
    shortfall: Shortfall
    # The release at the other end of the import.
    other: Candidate | None

    @property
    def is_upper(self) -> bool:
        return self.edge.good < self.edge.bad

    def allows(self, candidate: Candidate) -> bool:
        good = self.edge.good
        return candidate.public <= good if self.is_upper else candidate.public >= good

    def __str__(self) -> str:
        return f"{self.name}<{self.edge.bad}" if self.is_upper else f"{self.name}>={self.edge.good}"


class ImportPolicy:
    """Each method whose name begins with `learn` returns True if the search must run again."""

    def __init__(
        self,
        graph: DependencyGraph,
        soft: SoftConstraints,
        budget: SearchBudget,
        as_released: AsReleased,
    ) -> None:
        self._graph = graph
        self._soft = soft
        self._budget = budget
        self._as_released = as_released
        self._context = graph.context
        self._reader = graph.context.services.imports
        self._probes = ImportProbes(graph.selector, budget)
        self._tries: Counter[SoftConstraint] = Counter()
        self._limits: list[_Limit] = []
        self._suppliers: dict[tuple[Candidate | None, str], Supplier | None] = {}
        self._added: dict[tuple[Candidate, str], Finding] = {}

    def walk(self, solution: Solution, stack: Stack) -> Report:
        context = self._context
        if not context.reader.scans:
            return Report()
        self._budget.check_downloads()
        question = Question(
            tuple(context.roots.requested),
            tuple(sorted(context.problem.inputs.options.imports)),
            tuple(links.broken_libraries(stack)),
            # The user may install for themselves what they have excluded.
            is_whole=not context.roots.exclusions,
        )
        modules = list(self._modules(solution).values())
        return self._reader.walk(modules, question, context.target.host)

    def learn(self, solution: Solution, report: Report) -> bool:
        """Add the constraints with which the failing imports would work."""
        learned = [self._learn(each, solution) for each in self._shortfalls(solution, report)]
        return any(learned)

    def outcome(self, solution: Solution, report: Report) -> ImportOutcome:
        if not self._context.reader.scans:
            return ImportOutcome((imports.NOT_CHECKED,))
        versions: dict[str, Version | str] = {n: each.version for n, each in solution.items()}
        versions[PYTHON] = self._context.target.host.python_text
        errors = [
            imports.finding(shortfall, versions, self._remedy(shortfall, solution))
            for shortfall in self._shortfalls(solution, report)
        ]
        notes = [
            note
            for (consumer, name), note in self._added.items()
            if solution.get(consumer.name) is consumer and name in solution
        ]
        return ImportOutcome(
            (*errors, *notes),
            tuple(self._held_back(solution)),
            bool(errors) and self._soft.imports_need_other_flavour,
        )

    def _modules(self, solution: Solution) -> dict[str, Modules]:
        found = {}
        for name, candidate in solution.items():
            choice, version = self._graph.selector.chosen(candidate), str(candidate.version)
            if choice.file:
                found[name] = self._reader.of_file(name, version, choice.file)
            elif choice.direct:
                found[name] = self._reader.of_folder(name, version, choice.direct.folder)
        wanted = self._context.problem.inputs.options.imports
        if own := self._reader.of_project(self._context.services.root, wanted, found.values()):
            found[OWN_PROJECT] = own
        return found

    def _shortfalls(self, solution: Solution, report: Report) -> Iterator[Shortfall]:
        """Those of the report. A module that a chosen package used to have counts as its own."""
        for shortfall in imports.shortfalls(report):
            supplier = self._supplier(shortfall, solution)
            if supplier and supplier.name in solution:
                shortfall = shortfall._replace(provider=supplier.name)
            yield shortfall

    def _supplier(self, shortfall: Shortfall, solution: Solution) -> Supplier | None:
        module, consumer = shortfall.first.module, solution.get(shortfall.consumer)
        if shortfall.provider and not (shortfall.provider == PYTHON and module in _hooked()):
            return None
        if (consumer, module) not in self._suppliers:
            found = supplier_of(module, consumer, self._graph.selector, self._as_released)
            self._suppliers[consumer, module] = found
        return self._suppliers[consumer, module]

    def _learn(self, shortfall: Shortfall, solution: Solution) -> bool:
        if self._context.roots.accepts(Code.IMPORT_ERROR, shortfall.blamed):
            return False
        names = (shortfall.consumer, shortfall.provider or shortfall.first.module)
        soft = SoftConstraint(SoftKind.IMPORTS, " ".join(names), frozenset(names))
        self._tries[soft] += 1
        if self._soft.is_dropped(soft) or self._tries[soft] > _MAX_TRIES:
            return False
        consumer, provider = solution.get(shortfall.consumer), solution.get(shortfall.provider)
        if supplier := self._supplier(shortfall, solution):
            return self._learn_undeclared(shortfall, consumer, supplier, soft)
        limit = None
        if provider and provider is not consumer:
            limit = self._limit_on_provider(shortfall, provider, consumer)
        if limit and limit.is_upper:
            # An older consumer is no cure for a name that was removed after it came out.
            return self._learn_provider_limit(limit, consumer, None, soft)
        own_limit = self._limit_on_consumer(shortfall, solution)
        if limit:
            return self._learn_provider_limit(limit, consumer, own_limit, soft)
        if own_limit and consumer:
            self._rule_out(own_limit, f"it {shortfall.use}, which is not there", soft)
        return bool(own_limit)

    def _limit_on_provider(
        self, shortfall: Shortfall, provider: Candidate, consumer: Candidate | None
    ) -> _Limit | None:
        edge = self._probes.of_provider(shortfall, provider, consumer.released if consumer else "")
        if edge:
            self._limits.append(_Limit(provider.name, edge, shortfall, consumer))
        return self._limits[-1] if edge else None

    def _limit_on_consumer(self, shortfall: Shortfall, solution: Solution) -> _Limit | None:
        consumer, provider = solution.get(shortfall.consumer), solution.get(shortfall.provider)
        if not consumer or consumer.direct or not shortfall.provider:
            return None
        allowed = {each.public for each in self._graph.candidates.allowed_by_user(consumer.name)}
        is_newest = consumer.public == max(allowed, default=consumer.public)
        is_gone = not facts.comes_later(shortfall.first.wanted, self._context.target.host)
        if len(allowed) < 2 or (shortfall.provider == PYTHON and is_gone and is_newest):
            return None
        when = (provider or consumer).released
        edge = self._probes.of_consumer(shortfall, consumer, when, self._modules(solution))
        if edge:
            self._limits.append(_Limit(consumer.name, edge, shortfall, provider))
        return self._limits[-1] if edge else None

    def _learn_undeclared(
        self,
        shortfall: Shortfall,
        consumer: Candidate | None,
        supplier: Supplier,
        soft: SoftConstraint,
    ) -> bool:
        if not consumer or self._context.roots.exclusion(consumer, supplier.name):
            return False
        why = f"it {shortfall.use} without declaring it"
        self._graph.add_undeclared(consumer, supplier.requirement, why, soft)
        self._added[consumer, supplier.name] = Finding(
            Code.UNDECLARED_DEPENDENCY,
            "note",
            supplier.name,
            f"{supplier.name} is locked because {consumer} {shortfall.use} without declaring it "
            f"({shortfall.first.path}); {supplier.evidence}",
        )
        return True

    def _learn_provider_limit(
        self, limit: _Limit, consumer: Candidate | None, own: _Limit | None, soft: SoftConstraint
    ) -> bool:
        """Keep the consumer, and its releases that are like it, within a limit on the provider."""
        change = f"{limit.edge.bad} removed" if limit.is_upper else f"came with {limit.edge.good}"
        if not consumer:
            wanted = limit.shortfall.first.wanted
            self._rule_out(limit, f"it lacks {wanted}, which your project needs", soft)
            return True
        candidates = self._graph.candidates
        options = [
            each
            for each in candidates[limit.name]
            if limit.allows(each) and not (each.version.is_prerelease or each.is_nightly)
        ]
        mask, why = candidates.mask_of(limit.name, options), f"it {limit.shortfall.use}"
        for release in candidates[consumer.name]:
            if release.public <= consumer.public and not (own and own.allows(release)):
                link = Dependency(release, limit.name, str(limit), mask, f"{why}, which {change}")
                self._graph.add_link(
                    release, link._replace(is_constraint=True, is_link=True, soft=soft)
                )
        return True

    def _rule_out(self, limit: _Limit, reason: str, soft: SoftConstraint) -> None:
        for candidate in self._graph.candidates[limit.name]:
            if not limit.allows(candidate):
                self._graph.rule_out(Rejection(candidate, Code.IMPORT_ERROR, reason, soft=soft))

    def _remedy(self, shortfall: Shortfall, solution: Solution) -> str:
        """The releases that would do, whatever the user's own bounds say."""
        if supplier := self._supplier(shortfall, solution):
            return f"add {supplier.requirement} to your requirements"
        pair = (shortfall.consumer, shortfall.provider)
        limits = [
            str(limit)
            for limit in self._limits
            if (limit.shortfall.consumer, limit.shortfall.provider) == pair
            if limit.name in solution and not limit.allows(solution[limit.name])
        ]
        return f"use {' or '.join(dict.fromkeys(limits))}" if limits else ""

    def _held_back(self, solution: Solution) -> Iterator[Finding]:
        """A note on each package that a limit keeps back, for the tightest of its limits."""
        tightest: dict[str, _Limit] = {}
        for limit in sorted(self._limits, key=lambda limit: limit.edge.good, reverse=True):
            is_kept = limit.name in solution and limit.allows(solution[limit.name])
            if limit.is_upper and is_kept and _still_binds(limit, solution):
                tightest[limit.name] = limit
        for name, limit in sorted(tightest.items()):
            message = f"{solution[name]}, not {limit.edge.bad}: {_reason(limit, solution)}"
            hint = f"`cwlock why {name}` goes through each newer release"
            yield Finding(Code.HELD_BACK, "note", name, message, hint)


def _hooked() -> frozenset[str]:
    return facts.hints().hooked


def _still_binds(limit: _Limit, solution: Solution) -> bool:
    """Whether the release at the other end of the import is still no newer than it was."""
    other = limit.other
    return not other or (other.name in solution and solution[other.name].public <= other.public)


def _reason(limit: _Limit, solution: Solution) -> str:
    shortfall = limit.shortfall
    other = solution[limit.other.name] if limit.other else None
    if limit.name == shortfall.consumer:
        lacking = other or "this Python"
        return f"that release {shortfall.use}, which {lacking} lacks"
    return f"{other or OWN_PROJECT} {shortfall.use}, which {limit.edge.bad} removed"
