"""Several targets together: one shared version where one fits all, else each its own newest."""

import contextlib
from collections.abc import Mapping, Sequence

from packaging.version import Version

from cwlock.compat import torch
from cwlock.inputs.model import Line
from cwlock.solve.outcome import Outcome, conclude
from cwlock.solve.request import Request
from cwlock.solve.resolver import Resolver
from cwlock.solve.search import GaveUp, Impossible
from cwlock.solve.selection import Choice
from cwlock.solve.targets import Job, Solved, best_flavour

Versions = Mapping[str, Version]

# How many versions of one package are tried in the search for one that fits all.
_MAX_OFFERS = 4


def resolve(jobs: list[Job], fixed: Sequence[Versions] = ()) -> list[Outcome]:
    """`fixed` are the versions of further targets, which are locked already."""
    results = list(map(best_flavour, jobs))
    solved = [result for result in results if isinstance(result, Solved)]
    if len(solved) == len(results) and len(jobs) + len(fixed) > 1:
        results = list(_Group(jobs, solved, fixed).aligned())
    return [conclude(*result) if isinstance(result, Solved) else result for result in results]


class _Group:
    """The framework and the requested packages are settled one by one, and then all the rest."""

    def __init__(self, jobs: list[Job], solved: list[Solved], fixed: Sequence[Versions]) -> None:
        self._jobs = jobs
        self._members = solved
        self._fixed = fixed
        self._settled: list[str] = []

    def aligned(self) -> list[Solved]:
        requested = {name for member in self._members for name in member.resolver.asked.requested}
        for name in dict.fromkeys([torch.NAME, *sorted(requested)]):
            self._members = self._sharing(name) or self._members
            self._settled.append(name)
        # The bounds that led here are none of the user's, and must explain nothing.
        best = members = [
            member if member.resolver.request is job.request else self._following(job, member, {})
            for job, member in zip(self._jobs, self._members, strict=True)
        ]
        for offer in (*self._fixed, *_oldest([member.versions for member in members])):
            if self._spread(best):
                pairs = zip(self._jobs, members, strict=True)
                group = [self._following(job, member, offer) for job, member in pairs]
                best = min(best, group, key=self._spread)
        return best

    def _spread(self, group: list[Solved]) -> int:
        every = (*self._fixed, *(member.versions for member in group))
        pairs = {pair for versions in every for pair in versions.items()}
        return len(pairs) - len({name for name, _ in pairs})

    def _sharing(self, name: str) -> list[Solved] | None:
        """The group with one version of that package, if it can have one. A pin does not move."""
        group = self._members
        pinned = {versions[name] for versions in self._fixed if name in versions}
        for member in group:
            resolver, solution, _ = member
            if name in solution and name in set(resolver.request.pins) - resolver.moved_pins(
                solution
            ):
                pinned.add(solution[name].public)
        for offers_left in range(_MAX_OFFERS, -1, -1):
            versions = pinned | {m.solution[name].public for m in group if name in m.solution}
            if len(versions) <= 1:
                return group
            if len(pinned) > 1 or not offers_left:
                break
            offer, before, group = min(pinned or versions), group, []
            for job, member in zip(self._jobs, before, strict=True):
                if name not in member.solution or member.solution[name].public == offer:
                    group.append(member)
                elif found := self._within(job, member, name, f"{'==' if pinned else '<='}{offer}"):
                    group.append(found)
                else:
                    return None
        return None

    def _within(self, job: Job, member: Solved, name: str, bound: str) -> Solved | None:
        """The target's solution under one more bound, unless that is worse in any other way."""
        bounds = {each: f"=={version}" for each, version in self._leading(member).items()}
        request, found = _bounded(job.request, bounds | {name: bound}), None
        if member.resolver.examiner.members[member.solution[name]].judgement.verdict != "none":
            found = best_flavour(job._replace(request=request))
        else:
            with contextlib.suppress(Impossible, GaveUp):
                found = _again(member, request)
        return found if isinstance(found, Solved) and _is_no_worse(found, member) else None

    def _leading(self, member: Solved) -> dict[str, Version]:
        solution = member.solution
        return {name: solution[name].public for name in self._settled if name in solution}

    def _following(self, job: Job, member: Solved, offer: Versions) -> Solved:
        """With its own settled versions, and as many of the offered ones as go with those."""
        own = self._leading(member)
        if offer and all(offer.get(name, v) == v for name, v in member.versions.items()):
            return member
        shared = own | {name: version for name, version in offer.items() if name not in own}
        with contextlib.suppress(Impossible, GaveUp):
            found = _again(member, job.request._replace(shared=shared))
            if self._leading(found) == own and _is_no_worse(found, member):
                return found
        return member


def _oldest(offers: list[dict[str, Version]]) -> list[dict[str, Version]]:
    """Those with the most packages at the lowest version, since the others can likeliest follow."""
    lowest: dict[str, Version] = {}
    for name, version in (pair for offer in offers for pair in offer.items()):
        lowest[name] = min(version, lowest.get(name, version))
    return sorted(offers, key=lambda offer: len(offer.items() - lowest.items()))[:_MAX_OFFERS]


def _bounded(request: Request, bounds: Mapping[str, str]) -> Request:
    lines = (Line(name, name + bound, "another target") for name, bound in bounds.items())
    inputs = request.inputs
    return request._replace(inputs=inputs._replace(constraints=(*inputs.constraints, *lines)))


def _again(member: Solved, request: Request) -> Solved:
    request = request._replace(left_out=member.resolver.request.left_out)
    resolver = Resolver(request, member.resolver.target)
    return Solved(resolver, resolver.solve(), member.remarks)


def _is_no_worse(new: Solved, old: Solved) -> bool:
    """Sharing is worth no fault, no further build or nightly, no package and no pin."""

    def costs(solved: Solved) -> tuple[int, ...]:
        candidates = solved.solution.values()
        choices = map(solved.resolver.graph.choice, candidates)
        return (
            *(not is_sound for is_sound in solved.health),
            sum(isinstance(choice, Choice) and not choice.is_wheel for choice in choices),
            sum(candidate.is_last_resort for candidate in candidates),
            len(solved.resolver.request.left_out),
            len(solved.resolver.moved_pins(solved.solution)),
        )

    return all(now <= before for now, before in zip(costs(new), costs(old), strict=True))
