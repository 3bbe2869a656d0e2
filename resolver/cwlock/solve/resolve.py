"""Resolving for a target whose CUDA release may be open, and for several targets together."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from packaging.version import Version

from cwlock.compat import kernels, stack
from cwlock.compat.rules import traits
from cwlock.errors import FetchError
from cwlock.findings import Finding, in_order
from cwlock.solve.causes import Rejection
from cwlock.solve.evidence import Budget
from cwlock.solve.explain import explain, focused
from cwlock.solve.outcome import Outcome, conclude, skip_causes, skipped_indexes
from cwlock.solve.problem import Problem, Request
from cwlock.solve.solver import GaveUp, Impossible
from cwlock.solve.window import Solution
from cwlock.target import request as targets
from cwlock.target.model import Target

_MAX_LINES = 5
_NARROW = "name the releases to look at, with version bounds"


class Job(NamedTuple):
    """`settled` is a target's options, as `target.request.settle` gives them."""

    request: Request
    settled: Mapping[str, str]


class _Solved(NamedTuple):
    problem: Problem
    solution: Solution

    @property
    def versions(self) -> dict[str, Version]:
        return {name: candidate.public for name, candidate in sorted(self.solution.items())}


def resolve(jobs: list[Job]) -> list[Outcome]:
    results = [_best_flavour(job) for job in jobs]
    solved = [result for result in results if isinstance(result, _Solved)]
    if len(solved) == len(results) > 1:
        results = list(_aligned(solved))
    return [conclude(*result) if isinstance(result, _Solved) else result for result in results]


def _best_flavour(job: Job) -> _Solved | Outcome:
    """Flavours are tried in order of promise, so that few of them need a scan."""
    budget = Budget()
    problems = [
        Problem(job.request, target, budget) for target in targets.possible_targets(job.settled)
    ]
    failures: dict[Problem, Impossible | GaveUp] = {}
    hopes: list[tuple[tuple[Any, ...], Problem]] = []
    for problem in problems:
        try:
            hopes.append((_merit(problem, problem.sketch()) if len(problems) > 1 else (), problem))
        except (Impossible, GaveUp) as failure:
            failures[problem] = failure
    best: tuple[tuple[Any, ...], _Solved] | None = None
    for hope, problem in sorted(hopes, key=lambda row: row[0], reverse=True):
        if best and best[0] >= hope:
            break
        try:
            solution = problem.solve()
        except (Impossible, GaveUp) as failure:
            failures[problem] = failure
            continue
        merit = _merit(problem, solution)
        if not best or merit > best[0]:
            best = (merit, _Solved(problem, solution))
    if best:
        return best[1]
    hopeful = [problem for _, problem in hopes]
    problem = max(problems, key=lambda problem: _weight(problem, failures[problem], hopeful))
    outcome = _dead_end(job, problem, failures[problem])
    cut_short = [
        str(other.target.cuda) for other in problems if isinstance(failures[other], GaveUp)
    ]
    if cut_short and not isinstance(failures[problem], GaveUp):
        message = f"the search among old releases gave up for CUDA {', '.join(cut_short)}"
        outcome.findings.append(Finding("search-limit", "warning", None, message, _NARROW))
    return outcome


def _weight(
    problem: Problem, failure: Impossible | GaveUp, hopeful: list[Problem]
) -> tuple[bool, ...]:
    """The most telling failure is a proof in which a requested package misses the GPU."""
    causes = failure.causes if isinstance(failure, Impossible) else []
    missed = {
        c.candidate.name for c in causes if isinstance(c, Rejection) and c.code == "no-kernel-image"
    }
    return bool(causes), not missed.isdisjoint(problem.graph.wants.requested), problem in hopeful


def _merit(problem: Problem, solution: Solution) -> tuple[Any, ...]:
    """The newest stack; among equals, the newest CUDA that the driver knows in full."""
    target = problem.target
    if problem.request.nearest:
        return (*_nearness(problem, solution), target.cuda)
    names = sorted({*problem.graph.wants.requested, *({"torch"} & set(solution))})
    requested = [solution[name] for name in problem.graph.wants.requested]
    return (
        -sum(candidate.is_nightly for candidate in requested),
        sorted(candidate.released[:10] for candidate in requested),
        [solution[name].public for name in names],
        all(gpu.compiled_by(target.cuda) for gpu in target.gpus),
        target.cuda <= target.driver_level.cuda,
        target.cuda,
    )


def _nearness(problem: Problem, solution: Solution) -> tuple[int, int]:
    """The fewest packages moved, across the fewest releases."""
    distances = []
    for name, version in problem.request.shared.items():
        if name in solution and solution[name].public != version:
            low, high = sorted((version, solution[name].public))
            distances.append(
                len({c.public for c in problem.graph.shelf[name] if low < c.public <= high})
            )
    return -len(distances), -sum(distances)


def _aligned(solved: list[_Solved]) -> list[_Solved]:
    """Offer each target's versions to all the others, and keep the offer that unites most."""

    def spread(group: list[_Solved]) -> int:
        pairs = {pair for member in group for pair in member.versions.items()}
        return len(pairs) - len({name for name, _ in pairs})

    best = solved
    for leader in solved:
        if not spread(best):
            break
        group = [member if member is leader else _following(member, leader) for member in solved]
        if spread(group) < spread(best):
            best = group
    return best


def _following(member: _Solved, leader: _Solved) -> _Solved:
    request = member.problem.request._replace(shared=leader.versions)
    problem = Problem(request, member.problem.target)
    try:
        return _Solved(problem, problem.solve())
    except (Impossible, GaveUp):
        return member


def _dead_end(job: Job, problem: Problem, failure: Impossible | GaveUp) -> Outcome:
    target = problem.target
    if isinstance(failure, GaveUp):
        message = f"the search gave up, so a solution may still exist: {failure}"
        finding = Finding("search-limit", "error", None, message, _NARROW)
    else:
        causes, older = focused(failure.causes, problem.graph)
        causes = _with_reach(problem, causes)
        found = explain(causes, problem.graph)
        lines = found.roots[:_MAX_LINES] + found.links[:_MAX_LINES]
        lines += [f"no older {name} works either" for name in older]
        if found.asked:
            lines.append(f"you asked for {', '.join(found.asked)}")
        hints = _other_ways(job, problem, causes) + found.hints
        hint = "; or ".join(hints[:3]) or "drop one of these packages, or use --override"
        finding = Finding("no-solution", "error", found.package, "\n".join(lines), hint)
    findings = [finding, *skipped_indexes(problem), *stack.target_findings(target)]
    findings += job.request.inputs.idle_acceptances()
    return Outcome(target, [], in_order(findings), skipped=skip_causes(problem))


def _with_reach(problem: Problem, causes: list[object]) -> list[object]:
    """A framework of the wrong flavour invites `--cuda`; say if it misses the GPU as well."""
    wrong = [
        cause
        for cause in causes
        if isinstance(cause, Rejection)
        and cause.code == "cuda-mismatch"
        and traits(cause.candidate.name).get("framework")
    ]
    if len({cause.candidate.public for cause in wrong}) != 1 or not problem.request.scan:
        return causes
    cause, target = wrong[0], problem.target
    name, file = cause.candidate.name, problem.graph.selector.file_or_none(cause.candidate)
    assert file is not None
    scan = problem.request.store.scan(file, lambda lib: kernels.rejects_early(name, lib, target))
    for sm in target.sms:
        judgement = kernels.judge(name, scan.facts, target._replace(sms=(sm,)))
        if judgement.verdict == "missing" and judgement.images:
            reason = f"{cause.reason}, and {kernels.reach(judgement.images, sm)}"
            return [cause._replace(reason=reason) if other is cause else other for other in causes]
    return causes


def _other_ways(job: Job, problem: Problem, causes: list[object]) -> list[str]:
    rejections = [cause for cause in causes if isinstance(cause, Rejection)]
    by_cuda = ("cuda-mismatch", "cpu-only", "no-kernel-image", "driver-too-old", "ptx-too-new")
    labelled = any("+cu" in str(want.requirement) for want in problem.graph.wants.requirements)
    if not labelled and not any(rejection.code in by_cuda for rejection in rejections):
        return []
    ways = []
    if "cuda" in job.settled and (working := _working_cuda(job, problem.target)):
        ways.append(f"use --cuda {working.cuda}, which resolves")
    lacks_index = (
        "pytorch" not in problem.request.plan.names or "pytorch" in problem.registry.skipped
    )
    if lacks_index and any(traits(r.candidate.name).get("framework") for r in rejections):
        ways.append("let the PyTorch index serve, which has other builds (--indexes pypi,pytorch)")
    return ways


def _working_cuda(job: Job, failed: Target) -> Target | None:
    """A hint is not worth a download, so this goes by the catalogue, the cache and metadata."""
    others = [t for t in targets.flavour_targets(job.settled) if t.flavour != failed.flavour]
    others.sort(
        key=lambda t: (t.cuda.major != failed.cuda.major, abs(t.cuda.minor - failed.cuda.minor))
    )
    for target in others:
        try:
            Problem(job.request._replace(scan=False), target).solve()
        except (Impossible, GaveUp, FetchError):
            continue
        return target
    return None
