"""Resolving for a target that leaves things open: its flavour, its driver, or optional packages."""

import contextlib
import itertools
from typing import NamedTuple

from cwlock.compat import torch
from cwlock.findings import Code, Finding, UpgradeDriver
from cwlock.solve.candidates.budget import SearchBudget
from cwlock.solve.candidates.causes import Rejection
from cwlock.solve.candidates.context import Attempt
from cwlock.solve.engine.search import GaveUp, Impossible
from cwlock.solve.policy.flavours import Failure, FlavourQueue, causes_of, lacks_rocm_build
from cwlock.solve.policy.ranking import HEALTHY, Health, Ranking, Score
from cwlock.solve.policy.resolver import Resolver, Solved


class DeadEnd(NamedTuple):
    """No flavour has a solution. `failure` is the most telling one, and is that of `resolver`."""

    resolver: Resolver
    failure: Failure
    # The flavours whose search was cut short.
    gave_up: tuple[str, ...]


class _Ranked(NamedTuple):
    health: Health
    score: Score
    solved: Solved


def solve_target(
    attempt: Attempt, ranking: Ranking, budget: SearchBudget | None = None
) -> Solved | DeadEnd:
    """The best solution over all flavours. It leaves out as few optional packages as it can."""
    *smaller, all_optional = _optional_subsets(attempt)
    for left_out in smaller:
        wanted = all_optional - left_out
        resolvers = _resolvers(attempt._replace(left_out=left_out), budget)
        if able := [r for r in resolvers if all(map(r.selector.first_choice, wanted))]:
            result = _best_flavour(able, ranking)
            # The search may have fallen to a release from before such a package was needed.
            if isinstance(result, Solved) and wanted <= result.solution.keys():
                return result
    return _best_flavour(_resolvers(attempt._replace(left_out=all_optional), budget), ranking)


def _optional_subsets(attempt: Attempt) -> list[frozenset[str]]:
    """The sets of packages that could be left out on AMD's and Intel's GPUs, the smallest first.

    They are a stack's optional ones and those that a requested package does without, unless the
    user asked for them by name. What the old lock left out stays out as long as its pins stay.
    """
    problem, knowledge = attempt.problem, attempt.services.knowledge
    if not (problem.target.gfx or problem.target.xpu):
        return [frozenset()]
    asked = {line.name for line in problem.inputs.requirements}
    spare = (other for name in sorted(asked) for other in knowledge.traits(name).does_without)
    names = list(dict.fromkeys([*problem.inputs.optional, *(n for n in spare if n not in asked)]))
    sizes = range(len(names) + 1)
    subsets = [frozenset(each) for size in sizes for each in itertools.combinations(names, size)]
    before = problem.previous.left_out if problem.previous and problem.pins else frozenset()
    return [each for each in subsets if each >= before.intersection(names) - set(problem.upgrade)]


def _resolvers(attempt: Attempt, budget: SearchBudget | None) -> list[Resolver]:
    """One for each flavour. They share a budget."""
    budget = budget or SearchBudget()
    resolvers = [
        Resolver(attempt, target._replace(device=device), budget)
        for target in attempt.problem.target.targets(attempt.services.knowledge.hardware)
        for device in target.device.with_each_flavour
    ]
    return sorted(resolvers, key=lacks_rocm_build) if len(resolvers) > 1 else resolvers


def _best_flavour(resolvers: list[Resolver], ranking: Ranking) -> Solved | DeadEnd:
    """Flavours are tried in order of promise, so that few of them need a search or a scan."""
    queue = FlavourQueue(resolvers, ranking)
    best: _Ranked | None = None
    unhealthy_majors: set[int] = set()
    while resolver := queue.next(
        best.score if best and best.health == HEALTHY else None, has_solution=best is not None
    ):
        cuda = resolver.target.device.cuda_release
        if cuda and cuda.major in unhealthy_majors:
            continue
        try:
            solved = _solve_raising_driver(resolver)
        except (Impossible, GaveUp) as failure:
            queue.failures[resolver] = failure
            continue
        # Without this, each other flavour would promise the releases that have just failed.
        queue.adopt_lessons_of(resolver)
        if len(resolvers) == 1:
            return solved
        health = ranking.health(solved)
        needs_other_torch = solved.imports.needs_other_flavour or not health.sources_compile
        if cuda and health != HEALTHY and not needs_other_torch:
            # Another minor release of CUDA seldom cures a fault, and each would cost its own scans.
            unhealthy_majors.add(cuda.major)
        score = ranking.score(solved.graph, solved.solution)
        if not best or (health, score) > (best.health, best.score):
            best = _Ranked(health, score, solved)
    if best:
        others = (each.graph for each in resolvers if each.graph is not best.solved.graph)
        return best.solved._replace(other_holds=tuple(h for graph in others for h in graph.holds))
    return _on_newer_driver(queue.failures) or _dead_end(resolvers, queue)


def _solve_raising_driver(resolver: Resolver) -> Solved:
    """Solve, and raise a driver that was only assumed to what the stack needs."""
    solved = resolver.solve()
    if not _may_raise_driver(resolver):
        return solved
    needs = [
        (finding.remedy.driver, finding.package or "")
        for finding in solved.findings()
        if finding.severity == "error" and isinstance(finding.remedy, UpgradeDriver)
    ]
    return _solve_with_driver(resolver, *max(needs)) if needs else solved


def _on_newer_driver(failures: dict[Resolver, Failure]) -> Solved | None:
    """A solution on a newer driver, for a dead end in which the assumed one had a part."""
    for resolver, failure in failures.items():
        needs = [
            (cause.remedy.driver, cause.candidate.name)
            for cause in causes_of(failure)
            if isinstance(cause, Rejection) and isinstance(cause.remedy, UpgradeDriver)
        ]
        if needs and _may_raise_driver(resolver):
            with contextlib.suppress(Impossible, GaveUp):
                return _solve_with_driver(resolver, *max(needs))
    return None


def _may_raise_driver(resolver: Resolver) -> bool:
    return resolver.context.problem.may_raise_driver and resolver.target.device.has_cuda


def _solve_with_driver(resolver: Resolver, driver: int, package: str) -> Solved:
    device = resolver.target.device
    target = resolver.target._replace(device=device.with_driver(driver))
    message = (
        f"{package} needs driver {driver}, so that is assumed in place of {device.driver_branch}"
    )
    hint = "if the machine's driver is older, name it with --driver"
    remark = Finding(Code.DRIVER_TOO_OLD, "note", package or None, message, hint)
    return Resolver(resolver.context.attempt, target).solve()._replace(remarks=(remark,))


class _Telling(NamedTuple):
    """How much a flavour's failure would tell the user. The fields are compared in this order."""

    has_proof: bool
    misses_gpu_after_scans: bool
    # It does not blame a release of CUDA that nobody asked for.
    spares_flavour: bool
    spares_driver: bool
    # A requested package has no code for the GPU.
    misses_gpu: bool
    reached_scans: bool


def _dead_end(resolvers: list[Resolver], queue: FlavourQueue) -> DeadEnd:
    def telling(resolver: Resolver) -> _Telling:
        causes = causes_of(queue.failures[resolver])
        blamed = {(c.candidate.name, c.code) for c in causes if isinstance(c, Rejection)}
        requested = resolver.context.roots.requested
        misses_gpu = any((name, Code.NO_KERNEL_IMAGE) in blamed for name in requested)
        return _Telling(
            has_proof=bool(causes),
            misses_gpu_after_scans=misses_gpu and resolver in queue.plausible,
            spares_flavour=(torch.NAME, Code.CUDA_MISMATCH) not in blamed,
            spares_driver=all(code != Code.DRIVER_TOO_OLD for _, code in blamed),
            misses_gpu=misses_gpu,
            reached_scans=resolver in queue.plausible,
        )

    failed = [resolver for resolver in resolvers if resolver in queue.failures]
    gave_up = (r.target.device.tag for r in failed if isinstance(queue.failures[r], GaveUp))
    chosen = max(failed, key=telling)
    return DeadEnd(chosen, queue.failures[chosen], tuple(gave_up))
