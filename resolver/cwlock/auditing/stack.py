"""Judging a stack that someone else chose."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from cwlock.compat import inference, torch
from cwlock.compat.judge import Judge, unverified
from cwlock.compat.model import Evidence, Member, Unread
from cwlock.dotted import cuda_tag
from cwlock.findings import Code, Finding, SetVariable, in_order
from cwlock.knowledge.base import Knowledge
from cwlock.solve.request import Request
from cwlock.target.markers import Environment, normalise
from cwlock.target.model import Nvidia, Target
from cwlock.target.spec import TargetSpec

INSTALLED = "installed"


class Subject(NamedTuple):
    """A package under audit. `assumed` means that the input names no file, so PyPI's was taken."""

    name: str
    version: Version | None
    evidence: Evidence
    requires: tuple[str, ...] = ()
    source: str = ""
    assumed: bool = False
    built: bool = False
    uploaded: str = ""
    is_pure: bool = False


class Audit(NamedTuple):
    """A judged stack. `target` has the CUDA release that the stack really uses."""

    target: Target
    subjects: dict[str, Subject]
    members: dict[str, Member]
    findings: tuple[Finding, ...]


def version_of(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None


def audit(
    subjects: list[Subject], spec: TargetSpec, request: Request, variables: Collection[str] = ()
) -> Audit:
    """`variables` are the environment variables known to be set where the stack runs."""
    unjudged = _members(subjects, Environment(spec.host()))
    judge = Judge(_target(unjudged, spec, request.knowledge), request.knowledge)
    members = {member.name: judge.judged(member) for member in unjudged}
    findings = [_unless_cured(finding, variables) for finding in judge.review(members.values())]
    findings += _doubts(subjects)
    findings += _assumptions(subjects, members, request.knowledge)
    findings += request.idle_acceptances()
    by_name = {subject.name: subject for subject in subjects}
    return Audit(judge.target, by_name, members, in_order(map(request.accepted, findings)))


def _members(subjects: list[Subject], environment: Environment) -> list[Member]:
    members = []
    for subject in subjects:
        try:
            requires = tuple(environment.applying(subject.requires))
        except ValueError:
            requires = ()
        if subject.version:
            member = Member(subject.name, subject.version, subject.evidence, requires)
            members.append(member._replace(uploaded=subject.uploaded, is_pure=subject.is_pure))
    needed = {normalise(requirement.name) for member in members for requirement in member.requires}
    return [member._replace(requested=member.name not in needed) for member in members]


def _target(members: list[Member], spec: TargetSpec, knowledge: Knowledge) -> Target:
    """--cuda describes the machine here: a stack of another release runs on it all the same.

    It binds only where --driver describes the machine, and the stack leaves its framework out.
    """
    target = inference.target_for(members, spec, knowledge)
    binds = spec.driver and all(member.name != torch.NAME for member in members)
    if spec.cuda and not binds and isinstance(target.device, Nvidia):
        own = inference.own_cuda(members, spec, knowledge)
        return target._replace(device=target.device._replace(cuda=own or spec.cuda))
    return target


def _unless_cured(finding: Finding, variables: Collection[str]) -> Finding:
    """A lock can carry the setting that cures a compiler. A bare stack fails until it is set."""
    if not isinstance(finding.remedy, SetVariable):
        return finding
    if finding.remedy.variable in variables:
        return finding.accepted(f"{finding.remedy.variable} is set")
    return finding._replace(severity="error")


def _doubts(subjects: list[Subject]) -> Iterator[Finding]:
    for subject in subjects:
        name, version = subject.name, subject.version
        title = f"{name} {version}" if version else name
        if isinstance(subject.evidence, Unread):
            hint = "`cwlock audit --env DIR` reads the files that are really installed"
            if version is None and not subject.built:
                hint = "`cwlock resolve` chooses a version that runs"
            yield unverified(title, name, subject.evidence, hint)
        is_nightly = version and (
            re.fullmatch(r"20\d{6}", str(version.dev)) or (version.dev and version.local)
        )
        if is_nightly and subject.source != INSTALLED and not subject.built:
            message = f"{title} is a nightly, which its index will drop"
            yield Finding(
                Code.NIGHTLY, "warning", name, message, "keep a copy, or move to a release"
            )


def _assumptions(
    subjects: list[Subject], members: dict[str, Member], knowledge: Knowledge
) -> Iterator[Finding]:
    assumed = (members[s.name] for s in subjects if s.assumed and s.name in members)
    names = sorted(m.name for m in assumed if m.judgement.verdict != "none" or m.judgement.findings)
    if names:
        message = f"assumed PyPI's build of {', '.join(names)}, since the input names no file"
        yield Finding(Code.ASSUMED_PYPI, "note", None, message, "--env DIR reads what is installed")
    runtimes = inference.runtime_releases(members.values(), knowledge)
    framework = members[torch.NAME] if torch.NAME in names else None
    if framework and runtimes and framework.judgement.cuda not in ("", *map(str, runtimes)):
        yield Finding(
            Code.UNVERIFIED,
            "warning",
            framework.name,
            f"PyPI's {framework} is CUDA {framework.judgement.cuda}, but NVIDIA's libraries here "
            f"are {max(runtimes)}, so it probably came from elsewhere",
            f"pin it as {framework.name}=={framework.version}+{cuda_tag(max(runtimes))}",
        )
