"""The questions that the solver answers."""

from collections.abc import Mapping, Sequence

from packaging.version import Version

from cwlock.compat.imports import Shortfall
from cwlock.errors import InputError, OfflineError
from cwlock.evidence.services import Services
from cwlock.inputs.model import Inputs
from cwlock.knowledge.indexes import built_in
from cwlock.lock.model import Lock, Tool
from cwlock.solve.candidates.budget import SearchBudget
from cwlock.solve.candidates.candidate import Candidate
from cwlock.solve.candidates.causes import Dependency
from cwlock.solve.candidates.checks import INSTALLER_CHECKS, is_of_another_flavour
from cwlock.solve.candidates.context import Attempt
from cwlock.solve.candidates.selector import Check, Stage
from cwlock.solve.engine.search import GaveUp, Impossible
from cwlock.solve.policy.build_tools import resolve_tools
from cwlock.solve.policy.contemporaries import with_contemporary_torch
from cwlock.solve.policy.ranking import FewestChanges, NewestStack
from cwlock.solve.policy.resolver import Resolver, Solved, try_to_solve
from cwlock.solve.policy.sharing import with_shared_versions
from cwlock.solve.policy.targets import DeadEnd, solve_target
from cwlock.solve.policy.validation import validate
from cwlock.solve.problem import Problem
from cwlock.solve.report import entries
from cwlock.solve.report.dead_end import report_dead_end
from cwlock.solve.report.outcome import report_solution
from cwlock.solve.report.passed_over import passed_over
from cwlock.solve.results import ImportCure, Outcome, Reasons
from cwlock.target.markers import Environment
from cwlock.target.model import Target
from cwlock.target.spec import TargetSpec

_MAX_INSTALLER_SEARCHES = 12


def resolve(
    services: Services, problems: Sequence[Problem], locked: Sequence[Mapping[str, Version]] = ()
) -> tuple[Outcome, ...]:
    """The packages to lock for each problem, with versions shared between them where they fit.

    `locked` are the versions of the project's other targets, which do not change.
    """
    attempts, results = [], list[Solved | DeadEnd]()
    for problem in problems:
        attempt = Attempt(services.for_inputs(problem.inputs), problem, plans_builds=True)
        result = solve_target(attempt, NewestStack())
        if isinstance(result, Solved):
            result = with_contemporary_torch(attempt, result)
            attempt = attempt._replace(problem=result.context.problem)
        attempts.append(attempt)
        results.append(result)
    solved = [result for result in results if isinstance(result, Solved)]
    if len(solved) == len(results) and len(problems) + len(locked) > 1:
        return tuple(map(report_solution, with_shared_versions(attempts, solved, locked)))
    return tuple(
        report_solution(result) if isinstance(result, Solved) else report_dead_end(result)
        for result in results
    )


def nearest_fix(
    services: Services, problem: Problem, current: Mapping[str, Version], budget: SearchBudget
) -> Outcome | None:
    """The solution that moves the fewest of the `current` versions. None if none is found."""
    result = solve_target(Attempt(services, problem, near=current), FewestChanges(), budget)
    return report_solution(result) if isinstance(result, Solved) else None


def installer_choice(
    services: Services,
    inputs: Inputs,
    target: Target,
    installed: Mapping[str, Version | None],
    *,
    names_flavour: bool,
) -> Mapping[str, Version]:
    """The versions that pip or uv would add to `installed` for these requirements.

    An installer knows nothing of GPUs or of cwlock's rules. It takes PyPI's builds unless the
    user `names_flavour`, by an index or a label. A requirement that cannot be met is left out.
    """
    services = services._replace(knowledge=services.knowledge.without_rules())
    checks, unused = list(INSTALLER_CHECKS), set[str]()
    if names_flavour:
        checks.append(Check(Stage.METADATA, is_of_another_flavour))
    else:
        unused = set(built_in()) - {index.name for index in services.plan.indexes if index.origin}
    for _ in range(_MAX_INSTALLER_SEARCHES):
        problem = Problem(inputs, TargetSpec.of(target))
        attempt = Attempt(services, problem, installed=installed, unused_indexes=frozenset(unused))
        try:
            resolver = Resolver(attempt, target, checks=checks)
            solution = resolver.solve_without_scans()
        except Impossible as failure:
            blamed = {c.name for c in failure.causes if isinstance(c, Dependency) and not c.parent}
            if not blamed:
                break
            rest = tuple(line for line in inputs.requirements if line.name not in blamed)
            inputs = inputs._replace(requirements=rest)
        except (GaveUp, OfflineError):
            break
        else:
            return {name: _installers_build(resolver, c).version for name, c in solution.items()}
    return {}


def _installers_build(resolver: Resolver, candidate: Candidate) -> Candidate:
    """A labelled version sorts above PyPI's, so an installer that sees both takes it."""
    others = resolver.candidates.same_release(candidate)
    labelled = (
        other for other in others if other.is_from_flavour_index and not other.is_last_resort
    )
    return next(filter(resolver.selector.files.file_or_none, labelled), candidate)


def build_tools(
    services: Services, inputs: Inputs, target: Target, requirements: Sequence[str]
) -> list[Tool]:
    """The wheels that an installer would take as the tools of one build on the target."""
    attempt = Attempt(services, Problem(inputs, TargetSpec.of(target)))
    wanted = Environment(target.host).readable(requirements)
    found = resolve_tools(attempt, target, wanted, {})
    if found is None or not all(choice.is_wheel for choice in found.values()):
        raise InputError(
            f"the indexes have no wheels for the build tools {', '.join(requirements)}",
            "supply them with `find-links` in the settings",
        )
    return [entries.tool(found[name], services.reader.files) for name in sorted(found)]


def import_cures(
    services: Services,
    inputs: Inputs,
    target: Target,
    versions: Mapping[str, Version],
    shortfalls: Sequence[Shortfall],
) -> list[ImportCure]:
    """What would cure each shortfall of a stack. One that proves doubtful is left out."""
    problem = Problem(inputs._replace(requirements=(), constraints=()), TargetSpec.of(target))
    resolver = Resolver(Attempt(services, problem), target, checks=INSTALLER_CHECKS)

    def release_of(name: str) -> Candidate | None:
        public = Version(versions[name].public)
        return next((each for each in resolver.candidates[name] if each.public == public), None)

    diagnoses = (resolver.diagnoser.diagnose(each, versions, release_of) for each in shortfalls)
    return [ImportCure(each.shortfall, each.remedy) for each in diagnoses if not each.is_doubtful]


def why_not(services: Services, problem: Problem, lock: Lock, name: str) -> Reasons:
    """Why a package is in the lock, and why each newer release of it is not."""
    attempt = Attempt(services, problem, left_out=lock.left_out, plans_builds=True)
    solved = try_to_solve(attempt, lock.target)
    chosen = solved.solution.get(name) if solved else None
    if not (solved and chosen and chosen.version == Version(problem.pins[name].version)):
        raise InputError("the indexes no longer give this lock", "run `cwlock resolve --upgrade`")
    needed_by = {(who, str(r)) for who, r in validate(solved.solution, solved.graph)[name]}

    # With its pin, the package's newer wheels are never read. A search without it reads them.
    unpinned = attempt._replace(problem=problem._replace(upgrade=[name]))
    if informed := try_to_solve(unpinned, lock.target):
        solved = _transferred(solved, informed)
    newer = {
        candidate.public: candidate
        for candidate in reversed(solved.graph.candidates[name])
        if candidate.public > chosen.public and (candidate.fallback or not candidate.is_last_resort)
    }
    reasons = ((v, passed_over(solved, newer[v]).text) for v in sorted(newer, reverse=True))
    return Reasons(tuple(sorted(needed_by)), tuple(reasons), solved.members[name].evidence)


def _transferred(solved: Solved, other: Solved) -> Solved:
    """The same solution in the graph of another resolver, which has candidates of its own."""
    solution = {
        name: other.graph.candidates[name][solved.graph.candidates.place(candidate)]
        for name, candidate in solved.solution.items()
    }
    return solved._replace(solution=solution, graph=other.graph, window=other.window)
