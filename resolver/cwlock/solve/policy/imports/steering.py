"""Following a solution's imports, and steering the search away from those that fail."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from cwlock.compat import imports
from cwlock.compat.imports import OWN_PROJECT, Shortfall
from cwlock.compat.model import Stack
from cwlock.errors import OfflineError
from cwlock.evidence.imports import Modules
from cwlock.findings import IMPORTS_NOT_CACHED, IMPORTS_NOT_CHECKED, Code, Finding
from cwlock.imports.model import PYTHON, Question, Report
from cwlock.knowledge import imports as facts
from cwlock.solve.candidates.candidate import Candidate, Solution
from cwlock.solve.candidates.causes import Dependency, Hold, Rejection, SoftConstraint, SoftKind
from cwlock.solve.policy.graph import DependencyGraph
from cwlock.solve.policy.imports import setup_scripts
from cwlock.solve.policy.imports.diagnosis import Diagnoser, Diagnosis, Limit
from cwlock.solve.policy.imports.undeclared import Supplier
from cwlock.solve.policy.soft_constraints import SoftConstraints

# The search gives up on a pair of packages once this many of its solutions have failed to import.
_MAX_TRIES = 8


class ImportOutcome(NamedTuple):
    """What a solution's imports come to. Another CUDA may cure it if it `needs_other_flavour`."""

    findings: tuple[Finding, ...] = ()
    needs_other_flavour: bool = False


class Lesson(NamedTuple):
    """The limits that a shortfall puts on its provider and on its consumer, in any flavour."""

    shortfall: Shortfall
    consumer: Candidate | None
    provider: Candidate | None
    limit: Limit | None
    own_limit: Limit | None
    soft: SoftConstraint


class ImportSteering:
    """Each method whose name begins with `learn` returns True if the search must run again."""

    def __init__(self, graph: DependencyGraph, soft: SoftConstraints, diagnoser: Diagnoser) -> None:
        self._graph = graph
        self._soft = soft
        self._diagnoser = diagnoser
        self._context = graph.context
        self._reader = graph.context.services.imports
        self._tries: Counter[SoftConstraint] = Counter()
        self._added: dict[tuple[Candidate, str], Finding] = {}
        self._why_unchecked: Finding | None = None
        self.lessons: list[Lesson] = []

    def adopt(self, other: "ImportSteering") -> None:
        """Take over what the search for another flavour has learned."""
        for lesson in other.lessons:
            if lesson not in self.lessons:
                self._apply(lesson)

    def walk(self, solution: Solution, stack: Stack) -> Report:
        context = self._context
        self._why_unchecked = None if context.reader.scans else IMPORTS_NOT_CHECKED
        if self._why_unchecked:
            return Report()
        question = Question(
            tuple(context.roots.requested),
            tuple(sorted(context.problem.inputs.options.imports)),
            context.judge.broken_libraries(stack),
            # The user may install for themselves what they have excluded, and a base has more.
            is_whole=not (context.roots.exclusions or context.problem.base),
        )
        try:
            modules = list(self._modules(solution).values())
            return self._reader.walk(modules, question, context.target.host)
        except OfflineError:
            self._why_unchecked = IMPORTS_NOT_CACHED
            return Report()

    def diagnose(self, solution: Solution, report: Report) -> list[Diagnosis]:
        shortfalls = imports.shortfalls(report)
        diagnoses = (self._diagnoser.diagnose(each, solution, solution.get) for each in shortfalls)
        found = [diagnosis for diagnosis in diagnoses if not diagnosis.is_doubtful]
        return found + list(self._of_setup_scripts(solution))

    def _of_setup_scripts(self, solution: Solution) -> Iterator[Diagnosis]:
        """The names that a build needs, and that a package which it links has since removed.

        Its mere tools need no bound here, since they can be locked apart.
        """
        if not self._context.attempt.plans_builds:
            return
        choices = {name: self._graph.selector.chosen(each) for name, each in solution.items()}
        for source in (c for c in choices.values() if c.recipe and not c.recipe.isolated):
            linked = setup_scripts.linked(source, self._context)
            for shortfall in setup_scripts.shortfalls(source, choices, self._context):
                if shortfall.provider in linked:
                    diagnosis = self._diagnoser.diagnose(shortfall, solution, solution.get)
                    if diagnosis.limit and diagnosis.limit.is_upper:
                        yield diagnosis

    def learn(self, solution: Solution, diagnoses: list[Diagnosis]) -> bool:
        """Add the constraints with which the failing imports would work."""
        learned = [self._learn(diagnosis, solution) for diagnosis in diagnoses]
        return any(learned)

    def outcome(self, solution: Solution, diagnoses: list[Diagnosis]) -> ImportOutcome:
        if self._why_unchecked:
            return ImportOutcome((self._why_unchecked,))
        versions = {name: str(candidate.version) for name, candidate in solution.items()}
        versions[PYTHON] = self._context.target.host.python_text
        errors = [imports.finding(each.shortfall, versions, each.remedy) for each in diagnoses]
        notes = [
            note
            for (consumer, name), note in self._added.items()
            if solution.get(consumer.name) is consumer and name in solution
        ]
        needs_other_flavour = bool(errors) and self._soft.imports_need_other_flavour
        return ImportOutcome((*errors, *notes), needs_other_flavour)

    def _modules(self, solution: Solution) -> dict[str, Modules]:
        found = {
            name: setup_scripts.modules_of(self._graph.selector.chosen(candidate), self._context)
            for name, candidate in solution.items()
        }
        wanted = self._context.problem.inputs.options.imports
        if own := self._reader.of_project(self._context.services.root, wanted, found.values()):
            found[OWN_PROJECT] = own
        return found

    def _learn(self, diagnosis: Diagnosis, solution: Solution) -> bool:
        shortfall, supplier, limit, _ = diagnosis
        if self._context.roots.accepts(Code.IMPORT_ERROR, shortfall.blamed):
            return False
        names = (shortfall.consumer, shortfall.provider or shortfall.first.module)
        soft = SoftConstraint(SoftKind.IMPORTS, " ".join(names), frozenset(names))
        self._tries[soft] += 1
        if self._soft.is_dropped(soft) or self._tries[soft] > _MAX_TRIES:
            return False
        consumer, provider = solution.get(shortfall.consumer), solution.get(shortfall.provider)
        if supplier:
            return self._learn_undeclared(shortfall, consumer, supplier, soft)
        own_limit = None
        # An older consumer is no cure for a name that its provider has since removed.
        if consumer and not (limit and limit.is_upper):
            own_limit = self._limit_on_consumer(shortfall, consumer, solution)
        if limit or own_limit:
            self._apply(Lesson(shortfall, consumer, provider, limit, own_limit, soft))
        return bool(limit or own_limit)

    def _apply(self, lesson: Lesson) -> None:
        shortfall, consumer, provider, limit, own_limit, soft = lesson
        self.lessons.append(lesson)
        if own_limit:
            is_own = shortfall.provider == shortfall.consumer
            whose = "its own wheel" if is_own else provider or "the target's Python"
            reason = f"that release {shortfall.use}, which {whose} lacks"
            self._note_hold(own_limit, None if is_own else provider, reason)
        if limit:
            reason = f"{shortfall.use}, which {limit.edge.bad} removed"
            self._note_hold(limit, consumer, f"{consumer or OWN_PROJECT} {reason}")
        if limit and consumer:
            self._keep_within(limit, shortfall, consumer, own_limit, soft)
        elif limit:
            self._rule_out(limit, f"it lacks {shortfall.first.wanted}, which is imported", soft)
        elif own_limit:
            self._rule_out(own_limit, f"it {shortfall.use}, which is not there", soft)

    def _limit_on_consumer(
        self, shortfall: Shortfall, consumer: Candidate, solution: Solution
    ) -> Limit | None:
        allowed = {each.public for each in self._graph.candidates.allowed_by_user(consumer.name)}
        if len(allowed) < 2 or not shortfall.provider:
            return None
        is_newest = consumer.public == max(allowed)
        if shortfall.provider == PYTHON and is_newest:
            # No older release does without what the standard library has dropped.
            host = self._context.target.host
            if not facts.comes_later(shortfall.first.wanted, host):
                return None
        when = solution.get(shortfall.provider, consumer).released
        stack = self._modules(solution)
        edge = self._diagnoser.probes.of_consumer(shortfall, consumer, when, stack)
        return Limit(consumer.name, edge) if edge else None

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
        message = (
            f"{supplier.name} is locked because {consumer} {shortfall.use} in "
            f"{shortfall.first.path}, and does not declare it"
        )
        message += f"; {supplier.evidence}" if supplier.evidence else ""
        note = Finding(Code.UNDECLARED_DEPENDENCY, "note", supplier.name, message)
        self._added[consumer, supplier.name] = note
        return True

    def _keep_within(
        self,
        limit: Limit,
        shortfall: Shortfall,
        consumer: Candidate,
        own_limit: Limit | None,
        soft: SoftConstraint,
    ) -> None:
        """Put a limit on the provider for the consumer, and for its older releases that are alike.

        Otherwise the search would keep the provider, and walk back through those one by one.
        """
        candidates = self._graph.candidates
        options = [
            each
            for each in candidates[limit.name]
            if limit.allows(each) and not (each.version.is_prerelease or each.is_nightly)
        ]
        change = f"{limit.edge.bad} removed" if limit.is_upper else f"came with {limit.edge.good}"
        link = Dependency(
            consumer,
            limit.name,
            str(limit),
            candidates.mask_of(limit.name, options),
            f"it {shortfall.use}, which {change}",
            is_constraint=True,
            is_link=True,
            soft=soft,
        )
        for release in candidates[consumer.name]:
            is_alike = release.public <= consumer.public
            if own_limit and own_limit.is_upper:
                is_alike = not own_limit.allows(release)
            if is_alike:
                self._graph.add_link(release, link._replace(parent=release))

    def _rule_out(self, limit: Limit, reason: str, soft: SoftConstraint) -> None:
        for candidate in self._graph.candidates[limit.name]:
            if not limit.allows(candidate):
                self._graph.rule_out(Rejection(candidate, Code.IMPORT_ERROR, reason, soft=soft))

    def _note_hold(self, limit: Limit, other: Candidate | None, reason: str) -> None:
        if limit.is_upper:
            self._graph.holds.append(Hold(limit.name, limit.edge.bad, other, reason))
