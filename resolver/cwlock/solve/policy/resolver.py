"""Resolution for one fully known target: search, read the chosen wheels, and search again."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from packaging.version import Version

from cwlock.compat import clashes, torch
from cwlock.compat.model import Member
from cwlock.errors import InputError
from cwlock.findings import Code, Finding
from cwlock.inputs.acceptance import with_acceptances
from cwlock.inputs.model import Line
from cwlock.solve.candidates.budget import SearchBudget
from cwlock.solve.candidates.build_bounds import TorchLimit, torch_limit
from cwlock.solve.candidates.candidate import Candidate, Choice, Solution
from cwlock.solve.candidates.causes import Hold, Rejection
from cwlock.solve.candidates.checks import CHECKS, INSTALLER_CHECKS
from cwlock.solve.candidates.context import Attempt, Context
from cwlock.solve.candidates.listing import CandidateLists
from cwlock.solve.candidates.selector import Check, Selector
from cwlock.solve.engine.search import ABSENT, SOLVERS, GaveUp, Impossible
from cwlock.solve.policy.age_window import AgeWindow
from cwlock.solve.policy.fallbacks import bad_fallbacks
from cwlock.solve.policy.graph import DependencyGraph
from cwlock.solve.policy.imports.diagnosis import Diagnoser
from cwlock.solve.policy.imports.steering import ImportOutcome, ImportSteering
from cwlock.solve.policy.preferences import Preference, preferences
from cwlock.solve.policy.relics import relics
from cwlock.solve.policy.scanning import Scanner
from cwlock.solve.policy.soft_constraints import SoftConstraints
from cwlock.solve.problem import Problem
from cwlock.table import suggestion
from cwlock.target.model import Target

_OLDER_PYTHONS = ((3, 10), (3, 8))


class Solved(NamedTuple):
    """A solution whose every wheel has been judged, and the graph in which it was found.

    Reports read this. They may run further searches in `window`, to learn why a newer release was
    passed over; those add no edge and drop no soft constraint.
    """

    solution: Solution
    members: Mapping[str, Member]
    graph: DependencyGraph
    window: AgeWindow
    imports: ImportOutcome
    diagnoser: Diagnoser
    # Notes on how the target had to be changed.
    remarks: tuple[Finding, ...] = ()
    # What the searches for other flavours learned, which may be why this one was taken.
    other_holds: tuple[Hold, ...] = ()
    # If it has an older torch for an old source's sake: that source, and the solution without it.
    old_source: Candidate | None = None
    newest: "Solved | None" = None

    @property
    def context(self) -> Context:
        return self.graph.context

    @property
    def versions(self) -> dict[str, Version]:
        return {name: candidate.public for name, candidate in sorted(self.solution.items())}

    def choice(self, name: str) -> Choice:
        return self.graph.selector.chosen(self.solution[name])

    def uncompilable(self) -> dict[str, TorchLimit]:
        """The sources whose setup.py shows that they do not compile against the chosen torch."""
        framework = self.solution.get(torch.NAME)
        limits = {name: torch_limit(self.choice(name), self.context) for name in self.solution}
        return {
            name: limit
            for name, limit in sorted(limits.items())
            if framework and limit and framework.public >= limit.first_bad
        }

    def review(self, members: Iterable[Member]) -> list[Finding]:
        """The judge's findings.

        Whoever excludes NVIDIA's wheels, or has a torch of their own, uses the machine's libraries.
        """
        findings = [*self.context.judge.review(members), *self.imports.findings]
        # The base's packages find their libraries wherever the base has put them.
        of_base = {name for name, candidate in self.solution.items() if candidate.provided}
        findings = [
            f for f in findings if f.code != Code.MISSING_LIBRARY or f.package not in of_base
        ]
        is_nvidias = self.context.knowledge.toolkit.is_nvidias
        is_excluded = any(is_nvidias(exclusion.name) for exclusion in self.context.roots.exclusions)
        if not (is_excluded or torch.NAME in of_base):
            return findings
        return [
            each._replace(severity="warning") if each.code == Code.MISSING_LIBRARY else each
            for each in findings
        ]

    def findings(self) -> list[Finding]:
        """The findings by which flavours are compared, less what the project has accepted."""
        findings = self.review(self.members.values())
        if not self.imports.needs_other_flavour:
            # Such an import fails in the same way with any other flavour.
            findings = [finding for finding in findings if finding.code != Code.IMPORT_ERROR]
        return with_acceptances(findings, self.context.problem.inputs)


def moved_pins(context: Context, solution: Solution) -> set[str]:
    """The pinned packages that are at another release. Another build of it is no move."""
    pins = context.problem.pins
    return {
        name
        for name in pins.keys() & solution
        if Version(Version(pins[name].version).public) != solution[name].public
    }


class Resolver:
    """Chooses the packages for one attempt on one target. Another question needs another one."""

    def __init__(
        self,
        attempt: Attempt,
        target: Target,
        budget: SearchBudget | None = None,
        checks: Sequence[Check] = CHECKS,
    ) -> None:
        self._solver = _solver_name(attempt)
        self._budget = budget or SearchBudget()
        self._soft = SoftConstraints()
        self.target = target
        self.context = Context(attempt, target)
        self._needed_of_base = attempt.problem.base.keys() & self.context.roots.requested
        self.candidates = CandidateLists(self.context)
        self.selector = Selector(
            self.context, self.candidates, checks, self._budget, self._soft.is_dropped
        )
        self.graph = DependencyGraph(self.selector, self._soft)
        self._scanner = Scanner(self.graph, self._soft, self._budget)
        self.diagnoser = Diagnoser(self.selector, self._budget, self._as_released)
        self.imports = ImportSteering(self.graph, self._soft, self.diagnoser)

    def solve(self) -> Solved:
        """Search until the wheels themselves bear a solution out. Raises Impossible or GaveUp."""
        while True:
            window = self._new_window()
            solution = self._search(window)
            if self._separate_clashes(solution):
                continue
            if self._reject(bad_fallbacks(self.graph, solution)):
                continue
            if not self._scanner.approves(solution):
                continue
            if self._reject(relics(self.graph, solution, self._scanner.members)):
                continue
            report = self.imports.walk(solution, self._scanner.stack(solution))
            if not self._scanner.approves_with_reach(solution, report):
                continue
            diagnoses = self.imports.diagnose(solution, report)
            if self.imports.learn(solution, diagnoses):
                continue
            imports = self.imports.outcome(solution, diagnoses)
            stack = self._scanner.stack(solution)
            return Solved(solution, stack, self.graph, window, imports, self.diagnoser)

    def solve_without_scans(self) -> Solution:
        """The best solution by labels and metadata alone. Raises Impossible or GaveUp."""
        return self._search(self._new_window())

    def newest(self, name: str) -> Choice | None:
        """The best candidate within the user's bounds that could be chosen if all else gave way."""
        return self.selector.first_choice(name, self.candidates.users_bounds(name))

    def _as_released(self, candidate: Candidate) -> list[Choice]:
        """What an installer would have taken for a release on the day that it came out."""
        attempt, inputs = self.context.attempt, self.context.problem.inputs
        line = Line(candidate.name, f"{candidate.name}=={candidate.public}", str(candidate))
        inputs = inputs._replace(
            requirements=(line,),
            constraints=(),
            conda_bounds=(),
            overrides=(),
            parts={},
            options=inputs.options._replace(exclude_newer=candidate.released[:10], build=()),
        )
        then = Attempt(attempt.services, Problem(inputs, attempt.problem.target))
        # The target's Python may not have had wheels yet.
        for python in dict.fromkeys([self.target.host.python, *_OLDER_PYTHONS]):
            target = self.target._replace(host=self.target.host._replace(python=python))
            resolver = Resolver(then, target, checks=INSTALLER_CHECKS)
            with contextlib.suppress(Impossible, GaveUp):
                return list(map(resolver.selector.chosen, resolver.solve_without_scans().values()))
        return []

    def _new_window(self) -> AgeWindow:
        # Each search needs its own, since scans change which release is the newest that fits.
        return AgeWindow(self.graph, self._soft, self._solver, self._budget.work)

    def _search(self, window: AgeWindow) -> Solution:
        """A base may have hundreds of packages, so each is looked up only once it is needed."""
        while True:
            solution = self._best(window, preferences(self.selector, self._needed_of_base))
            needed = solution.keys() & self.context.problem.base.keys()
            if needed <= self._needed_of_base:
                return solution
            self._needed_of_base |= needed

    def _best(self, window: AgeWindow, preferred: list[Preference]) -> Solution:
        problem = self.context.problem
        if self._is_new_stack():
            return window.best_requested_first(preferred, problem.upgrade)
        solution = window.best(preferred, problem.upgrade)
        if any(pin.source for pin in problem.pins.values()):
            return solution
        # Any pins are another tool's. If its torch must move, its pin of triton must not choose
        # the new one, so the main packages are settled without the pins of the others.
        main = {torch.NAME, *self.context.roots.requested}
        if not (moved := moved_pins(self.context, solution) & main):
            return solution
        first = [(name, mask) for name, mask in preferred if name in main]
        settled = window.best(first, problem.upgrade)
        for name in sorted(moved & set(settled)):
            first.append((name, self.candidates.mask_of(name, [settled[name]]) | ABSENT))
        return window.best(first + preferred, problem.upgrade)

    def _is_new_stack(self) -> bool:
        """Whether the old lock was for another CUDA, platform or set of requirements.

        Then its pins of mere dependencies must not lead: an old triton would pick any old vllm.
        """
        previous = self.context.problem.previous
        if self.context.problem.base and not self.context.problem.pins:
            return True
        if previous is None or not (self.context.problem.pins and previous.entries):
            return False
        before, now = previous.target, self.target
        if before.device.tag != now.device.tag or before.host.platform != now.host.platform:
            return True
        return previous.requested.isdisjoint(self.context.roots.requested)

    def _separate_clashes(self, solution: Solution) -> bool:
        """Keep packages that overwrite each other apart. False if that has been tried for all."""
        are_new = [
            self.graph.keep_apart(first, other)
            for first, *others in clashes.families(solution, self.context.knowledge)
            for other in others
        ]
        return any(are_new)

    def _reject(self, fallbacks: list[Rejection]) -> bool:
        self.selector.rejected_as_fallback.update((each.candidate, each) for each in fallbacks)
        return bool(fallbacks)


def try_to_solve(attempt: Attempt, target: Target) -> Solved | None:
    """The solution, or None if there is none or the search was cut short."""
    try:
        return Resolver(attempt, target).solve()
    except (Impossible, GaveUp):
        return None


def _solver_name(attempt: Attempt) -> str:
    environ = attempt.services.client.environ
    name = attempt.problem.inputs.options.solver or environ.get("CWLOCK_SOLVER")
    if name and name not in SOLVERS:
        raise InputError(f"there is no solver {name!r}", suggestion(name, SOLVERS))
    return name or next(iter(SOLVERS))
