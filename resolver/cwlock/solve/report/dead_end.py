"""The finding for a target that has no solution, with the ways out of it."""

import contextlib

from cwlock.compat import torch
from cwlock.compat.missed_gpu import missed_gpu
from cwlock.compat.model import Member
from cwlock.dotted import Dotted, cuda_in
from cwlock.errors import FetchError, InputError
from cwlock.findings import Code, Finding, LeaveOut, Remedy, in_order
from cwlock.inputs.acceptance import unknown_accepted_codes
from cwlock.inputs.requirement import split
from cwlock.solve.candidates.causes import DEPENDING_ON_CUDA, Dependency, Rejection
from cwlock.solve.engine.search import GaveUp, Impossible
from cwlock.solve.policy import proof
from cwlock.solve.policy.resolver import Resolver
from cwlock.solve.policy.targets import DeadEnd
from cwlock.solve.report import indexes
from cwlock.solve.report.explain import as_written, explain
from cwlock.solve.results import Outcome

_ADD_BOUNDS = "add version bounds, so that there are fewer releases to search"
_MAX_LINES = 5
_MAX_REMEDIES = 3


def report_dead_end(dead_end: DeadEnd) -> Outcome:
    resolver, failure, gave_up = dead_end
    context = resolver.context
    if isinstance(failure, GaveUp):
        message = f"the search gave up, so a solution may still exist: {failure}"
        finding = Finding(Code.SEARCH_LIMIT, "error", None, message, _ADD_BOUNDS)
    else:
        finding = _no_solution(resolver, failure)
    findings = [finding, *indexes.skipped_findings(context), *context.judge.review([])]
    findings += unknown_accepted_codes(context.problem.inputs, context.knowledge)
    if gave_up and isinstance(failure, Impossible):
        message = f"the search among old releases gave up for {', '.join(gave_up)}"
        findings.append(Finding(Code.SEARCH_LIMIT, "warning", None, message, _ADD_BOUNDS))
    return Outcome(context.target, (), in_order(findings), skipped_indexes=indexes.skipped(context))


def _no_solution(resolver: Resolver, failure: Impossible) -> Finding:
    causes, with_older = proof.trim(failure.causes, resolver.candidates)
    causes += [each for each in _unusable_torches(resolver, failure) if each not in causes]
    ways: list[Remedy] = []
    if resolver.target.device.has_cuda:
        causes = _saying_if_torch_misses_gpu(resolver, causes)
        ways += _other_cuda(resolver, causes)
    found = explain(causes, resolver.graph)
    lines = list(map(str, found.root_causes[:_MAX_LINES] + found.chain[:_MAX_LINES]))
    lines += [f"no older {name} works either" for name in with_older]
    if found.users_requirements:
        lines.append(f"you asked for {', '.join(as_written(found.users_requirements))}")
    if not failure.proven:
        lines.append("this is unproven: resolvelib can miss a solution")
        ways.insert(0, "use --solver learning, which can prove it")
    ways = (ways + found.remedies)[:_MAX_REMEDIES]
    if leave_out := _leave_out(resolver, failure, found.users_requirements):
        ways = [leave_out]
    remedy = ways[0] if len(ways) == 1 else "; or ".join(map(str, ways))
    remedy = remedy or "drop one of these packages, or use --override"
    return Finding(Code.NO_SOLUTION, "error", found.package, "\n".join(lines), remedy)


def _unusable_torches(resolver: Resolver, failure: Impossible) -> list[Rejection]:
    """Why each torch within the user's bounds was rejected, if the proof rejects them all.

    The newest releases may fail on those bounds alone, and their part of the proof would hide this.
    """
    rejections = {c.candidate: c for c in failure.causes if isinstance(c, Rejection)}
    if not any(candidate.name == torch.NAME for candidate in rejections):
        return []
    allowed = resolver.candidates.allowed_by_user(torch.NAME)
    return [rejections[c] for c in allowed] if rejections.keys() >= set(allowed) else []


def _leave_out(resolver: Resolver, failure: Impossible, own: list[Dependency]) -> LeaveOut | None:
    """The remedy of a marker. That goes on the user's own requirement, whichever is at fault."""
    rejections = (cause for cause in failure.causes if isinstance(cause, Rejection))
    remedies = [each.remedy for each in rejections if isinstance(each.remedy, LeaveOut)]
    requirements = [need for need in own if not need.is_constraint]
    if not (remedies and requirements):
        return None
    at_fault = {remedy.package for remedy in remedies}
    need = next((need for need in requirements if need.name in at_fault), requirements[0])
    extras = sorted(extra for name, extra in resolver.context.roots.extras if name == need.name)
    return remedies[0]._replace(package=str(split(need.text)._replace(extras=tuple(extras))))


def _saying_if_torch_misses_gpu(resolver: Resolver, causes: list[object]) -> list[object]:
    """A torch of the wrong flavour invites `--cuda`, so say if it misses the GPU too."""
    context = resolver.context
    wrong = [
        cause
        for cause in causes
        if isinstance(cause, Rejection)
        and cause.code == Code.CUDA_MISMATCH
        and context.knowledge.traits(cause.candidate.name).framework
    ]
    if len({cause.candidate.public for cause in wrong}) != 1:
        return causes
    cause, candidate = wrong[0], wrong[0].candidate
    file = resolver.selector.files.file_or_none(candidate)
    assert file is not None
    member = Member(candidate.name, candidate.version, context.reader.wheel(file))
    if not (lack := missed_gpu(member, context.target, context.knowledge)):
        return causes
    longer = cause._replace(reason=f"{cause.reason}, and {lack}")
    return [longer if other is cause else other for other in causes]


def _other_cuda(resolver: Resolver, causes: list[object]) -> list[str]:
    context = resolver.context
    rejections = [cause for cause in causes if isinstance(cause, Rejection)]
    specifiers = (
        each for root in context.roots.requirements for each in root.requirement.specifier
    )
    names_flavour = any(cuda_in(each.version.partition("+")[2]) for each in specifiers)
    if not names_flavour and not any(each.code in DEPENDING_ON_CUDA for each in rejections):
        return []
    ways = []
    if context.problem.target.cuda and (working := _cuda_that_resolves(resolver)):
        ways.append(f"use --cuda {working}, which resolves")
    has_index = (
        "pytorch" in context.services.plan.names and "pytorch" not in context.registry.skipped
    )
    blames_torch = any(context.knowledge.traits(r.candidate.name).framework for r in rejections)
    if blames_torch and not has_index:
        ways.append("add the PyTorch index, which has other builds (--indexes pypi,pytorch)")
    return ways


def _cuda_that_resolves(resolver: Resolver) -> Dotted | None:
    """A hint is not worth a download, so this goes by the catalogue, the cache and metadata."""
    attempt, failed = resolver.context.attempt, resolver.target.device
    services = attempt.services._replace(reader=attempt.services.reader.without_scans())
    try:
        targets = attempt.problem.target._replace(cuda=None).targets(services.knowledge.hardware)
    except InputError:
        return None
    others = {
        cuda: target.device
        for target in targets
        if (cuda := target.device.cuda_release)
        and target.device.cuda_toolkit != failed.cuda_toolkit
    }
    major, minor = failed.cuda_release or (0, 0)
    for cuda in sorted(others, key=lambda cuda: (cuda.major != major, abs(cuda.minor - minor))):
        target = resolver.target._replace(device=others[cuda])
        with contextlib.suppress(Impossible, GaveUp, FetchError):
            Resolver(attempt._replace(services=services), target).solve()
            return cuda
    return None
