"""Resolving for a target whose CUDA release may be open, and for several targets together."""

from typing import Any, NamedTuple

from packaging.version import Version

from cwlock.compat import torch
from cwlock.findings import Code, Finding
from cwlock.solve.causes import Rejection
from cwlock.solve.dead_end import NARROW, dead_end
from cwlock.solve.examiner import ScanBudget
from cwlock.solve.outcome import Outcome, conclude
from cwlock.solve.request import Request
from cwlock.solve.resolver import Resolver
from cwlock.solve.search import GaveUp, Impossible
from cwlock.solve.window import Solution
from cwlock.target.spec import TargetSpec


class Job(NamedTuple):
    """A request, for whichever of the targets that `spec` allows serves it best."""

    request: Request
    spec: TargetSpec


class _Solved(NamedTuple):
    """A solution, and the resolver that found it."""

    resolver: Resolver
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
    budget = ScanBudget()
    resolvers = [
        Resolver(job.request, target, budget)
        for target in job.spec.targets(job.request.knowledge.hardware)
    ]
    failures: dict[Resolver, Impossible | GaveUp] = {}
    hopes: list[tuple[tuple[Any, ...], Resolver]] = []
    for resolver in resolvers:
        try:
            hopes.append(
                (_merit(resolver, resolver.sketch()) if len(resolvers) > 1 else (), resolver)
            )
        except (Impossible, GaveUp) as failure:
            failures[resolver] = failure
    best: tuple[tuple[Any, ...], _Solved] | None = None
    for hope, resolver in sorted(hopes, key=lambda row: row[0], reverse=True):
        if best and best[0] >= hope:
            break
        try:
            solution = resolver.solve()
        except (Impossible, GaveUp) as failure:
            failures[resolver] = failure
            continue
        merit = _merit(resolver, solution)
        if not best or merit > best[0]:
            best = (merit, _Solved(resolver, solution))
    if best:
        return best[1]
    hopeful = [resolver for _, resolver in hopes]
    resolver = max(resolvers, key=lambda resolver: _weight(resolver, failures[resolver], hopeful))
    outcome = dead_end(resolver, job.spec, failures[resolver])
    cut_short = [
        other.target.device.tag for other in resolvers if isinstance(failures[other], GaveUp)
    ]
    if cut_short and not isinstance(failures[resolver], GaveUp):
        message = f"the search among old releases gave up for {', '.join(cut_short)}"
        warning = Finding(Code.SEARCH_LIMIT, "warning", None, message, NARROW)
        return outcome._replace(findings=(*outcome.findings, warning))
    return outcome


def _weight(
    resolver: Resolver, failure: Impossible | GaveUp, hopeful: list[Resolver]
) -> tuple[bool, ...]:
    """The most telling failure is a proof in which a requested package misses the GPU."""
    causes = failure.causes if isinstance(failure, Impossible) else []
    missed = {
        c.candidate.name
        for c in causes
        if isinstance(c, Rejection) and c.code == Code.NO_KERNEL_IMAGE
    }
    return bool(causes), not missed.isdisjoint(resolver.asked.requested), resolver in hopeful


def _merit(resolver: Resolver, solution: Solution) -> tuple[Any, ...]:
    """The newest stack; among equals, the newest CUDA that the driver knows in full."""
    target = resolver.target
    if resolver.request.nearest:
        return (*_nearness(resolver, solution), target.device.merit[-1:])
    names = sorted({*resolver.asked.requested, *({torch.NAME} & set(solution))})
    requested = [solution[name] for name in resolver.asked.requested]
    return (
        -sum(candidate.is_nightly for candidate in requested),
        sorted(candidate.released[:10] for candidate in requested),
        [solution[name].public for name in names],
        target.device.merit,
    )


def _nearness(resolver: Resolver, solution: Solution) -> tuple[int, int]:
    """The fewest packages moved, across the fewest releases."""
    distances = []
    for name, version in resolver.request.shared.items():
        if name in solution and solution[name].public != version:
            low, high = sorted((version, solution[name].public))
            distances.append(
                len({c.public for c in resolver.candidates[name] if low < c.public <= high})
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
    request = member.resolver.request._replace(shared=leader.versions)
    resolver = Resolver(request, member.resolver.target)
    try:
        return _Solved(resolver, resolver.solve())
    except (Impossible, GaveUp):
        return member
