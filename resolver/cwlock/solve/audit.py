"""Judging a stack that someone else chose."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.version import Version

from cwlock.binary.facts import Facts
from cwlock.compat import stack, toolkit
from cwlock.compat.rules import Rules
from cwlock.compat.stack import Member
from cwlock.findings import Finding, in_order
from cwlock.inputs.model import Inputs
from cwlock.solve.requirements import Environment, normalise
from cwlock.target import cuda, request
from cwlock.target.cuda import Dotted
from cwlock.target.model import Target


class Subject(NamedTuple):
    """A package under audit. Without `facts`, `doubt` says why they could not be had.

    `assumed` means that the input names no file, so PyPI's was taken.
    """

    name: str
    version: Version | None
    facts: Facts | None = None
    requires: tuple[str, ...] = ()
    source: str = ""
    doubt: str = ""
    assumed: bool = False
    built: bool = False
    uploaded: str = ""


class Audit(NamedTuple):
    """`target` has the CUDA release that the stack really uses."""

    target: Target
    subjects: dict[str, Subject]
    members: dict[str, Member]
    findings: list[Finding]


def stack_cuda(subjects: Iterable[Subject]) -> Dotted | None:
    """torch's CUDA release; without it, that of NVIDIA's runtime."""
    found = {subject.name: subject for subject in subjects}
    if (torch := found.get("torch")) and torch.version:
        own = torch.facts.release if torch.facts else None
        if release := own or toolkit.labelled_release(torch.version):
            return release
    return max(_runtime_releases(found.values()), default=None)


def _runtime_releases(subjects: Iterable[Subject]) -> set[Dotted]:
    return {
        Dotted(subject.version.major, subject.version.minor)
        for subject in subjects
        if subject.version and toolkit.is_a("versioned-as-cuda", subject.name)
    }


def audit(
    subjects: list[Subject], settled: dict[str, str], inputs: Inputs, variables: Iterable[str] = ()
) -> Audit:
    """--cuda describes the machine here: a torch of another minor release runs on it all the same.

    `variables` are the environment variables known to be set where the stack runs.
    """
    own = stack_cuda(subjects)
    if "cuda" in settled or not own:
        stated = request.possible_targets(settled)[0]
    else:
        stated = request.with_cuda(settled, own)
    target = stated._replace(cuda=own or stated.cuda)
    environment = Environment(target)
    requires = {subject.name: _applying(subject, environment) for subject in subjects}
    needed = {normalise(r.name) for requirements in requires.values() for r in requirements}
    members = {
        subject.name: stack.member_of(
            subject.name, subject.version, subject.facts, target
        )._replace(
            requires=requires[subject.name],
            requested=subject.name not in needed,
            uploaded=subject.uploaded,
        )
        for subject in subjects
        if subject.version
    }
    rules = Rules(target, inputs.rules, inputs.options.no_rules)
    review = stack.review(members.values(), target, rules)
    findings = [_uncured(finding, review, set(variables)) for finding in review.findings]
    findings += [*_doubts(subjects), *inputs.idle_acceptances()]
    findings += _assumptions(subjects, members)
    accepted = (f.accepted(inputs.reason_to_accept(f.code, f.package)) for f in findings)
    return Audit(
        target, {subject.name: subject for subject in subjects}, members, in_order(accepted)
    )


def _applying(subject: Subject, environment: Environment) -> tuple[Requirement, ...]:
    try:
        return tuple(environment.applying(subject.requires))
    except ValueError:
        return ()


def _uncured(finding: Finding, review: stack.Review, variables: set[str]) -> Finding:
    """A lock can carry the setting that cures a compiler. A bare stack fails until it is set."""
    cures = {variable for variable in review.environment if f"set {variable} " in finding.hint}
    if not cures:
        return finding
    return (
        finding.accepted(f"{min(cures)} is set")
        if cures <= variables
        else finding._replace(severity="error")
    )


def _doubts(subjects: list[Subject]) -> Iterator[Finding]:
    for subject in subjects:
        name, version = subject.name, subject.version
        title = f"{name} {version}" if version else name
        if subject.doubt:
            hint = "`cwlock audit --env DIR` reads the files that are really installed"
            if version is None and not subject.built:
                hint = "`cwlock resolve` chooses a version that runs"
            yield Finding(
                "unverified", "warning", name, f"{title} is not verified: {subject.doubt}", hint
            )
        is_nightly = version and (
            re.fullmatch(r"20\d{6}", str(version.dev)) or (version.dev and version.local)
        )
        if is_nightly and subject.source != "installed" and not subject.built:
            message = f"{title} is a nightly, which its index will drop"
            yield Finding("nightly", "warning", name, message, "keep a copy, or move to a release")


def _assumptions(subjects: list[Subject], members: dict[str, Member]) -> Iterator[Finding]:
    names = [
        subject.name
        for subject in subjects
        if subject.assumed
        and subject.name in members
        and (
            members[subject.name].judgement.verdict != "none"
            or members[subject.name].judgement.findings
        )
    ]
    if names:
        message = (
            f"assumed PyPI's build of {', '.join(sorted(names))}, since the input names no file"
        )
        yield Finding("assumed-pypi", "note", None, message, "--env DIR reads what is installed")
    runtimes = _runtime_releases(subjects)
    torch = members["torch"] if "torch" in names else None
    if torch and runtimes and torch.judgement.cuda not in ("", *map(str, runtimes)):
        yield Finding(
            "unverified",
            "warning",
            "torch",
            f"PyPI's {torch} is CUDA {torch.judgement.cuda}, but NVIDIA's libraries here are "
            f"{max(runtimes)}, so this torch probably came from elsewhere",
            f"pin it as torch=={torch.version}+{cuda.tag(max(runtimes))}",
        )
