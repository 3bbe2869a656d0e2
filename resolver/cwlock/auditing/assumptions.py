"""What an audit had to assume. An error never rests on that: it becomes a warning."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from cwlock.auditing import inference
from cwlock.auditing.subject import Subject
from cwlock.compat import torch
from cwlock.compat.judge import Judge
from cwlock.compat.model import Member, Stack, Unread
from cwlock.dotted import Dotted, cuda_tag
from cwlock.findings import Code, Finding, some_of
from cwlock.index.model import PYPI
from cwlock.knowledge.base import Knowledge
from cwlock.knowledge.indexes import built_in
from cwlock.target.names import normalise
from cwlock.target.spec import TargetSpec

_ABOUT_THE_DRIVER = (Code.DRIVER_TOO_OLD, Code.PTX_TOO_NEW)


class Doubts(NamedTuple):
    """The packages whose `builds` or `versions` may not be the ones that were judged."""

    builds: frozenset[str]
    versions: frozenset[str]


def doubts(subjects: dict[str, Subject], members: Stack, knowledge: Knowledge) -> Doubts:
    """A version without a label is PyPI's build, unless the input shows signs of another index.

    Some listings drop labels, and an installer that knows that index takes its builds.
    """
    with_flavours = {
        name
        for row in built_in().values()
        if row.framework
        for name in row.projects
        if name in members and name not in row.flavourless
    }
    is_from_elsewhere = any(
        torch.labelled_device(members[name].version) and subjects[name].source != PYPI
        for name in with_flavours
    )
    builds = set()
    if is_from_elsewhere or _other_runtime(subjects, members, knowledge):
        builds = {n for n in with_flavours if subjects[n].assumed and not members[n].version.local}
    twice = {name for name in members if subjects[name].is_listed_twice}
    return Doubts(frozenset(builds), frozenset(twice))


def _other_runtime(
    subjects: dict[str, Subject], members: Stack, knowledge: Knowledge
) -> Dotted | None:
    """The CUDA release of the listed wheels of NVIDIA's, if PyPI's torch is for another."""
    listed = {name: member for name, member in members.items() if subjects[name].bounds is None}
    if torch.NAME not in listed or not subjects[torch.NAME].assumed:
        return None
    runtimes = inference.runtime_releases(listed.values(), knowledge)
    own = members[torch.NAME].judgement.cuda
    return max(runtimes) if runtimes and own not in ("", *map(str, runtimes)) else None


def softened(
    findings: list[Finding],
    members: Stack,
    found: Doubts,
    judge: Judge,
    review: Callable[[Stack], list[Finding]],
) -> list[Finding]:
    """The findings, with a warning for each error that `review` gives only given those doubts."""
    if not any(found) or all(finding.severity != "error" for finding in findings):
        return findings
    certain = {
        name: _of_any_build(member, judge) if name in found.builds else member
        for name, member in members.items()
        if name not in found.versions
    }
    sure = {(f.code, f.package) for f in review(certain) if f.severity == "error"}

    def soften(finding: Finding) -> Finding:
        if finding.severity != "error" or (finding.code, finding.package) in sure:
            return finding
        if finding.package in found.builds or not found.versions:
            names = {finding.package or ""} & found.builds or found.builds
            return _if(finding, f"PyPI's build of {some_of(sorted(names))} is the one installed")
        return _if(finding, "the first version listed of each package is the one in use")

    return list(map(soften, findings))


def _of_any_build(member: Member, judge: Judge) -> Member:
    """The member with only what all builds of its release share."""
    is_nvidias = judge.knowledge.toolkit.is_nvidias
    requires = tuple(each for each in member.requires if not is_nvidias(normalise(each.name)))
    return judge.judged(member._replace(evidence=Unread(""), requires=requires))


def on_assumed_machine(finding: Finding, spec: TargetSpec) -> Finding:
    """An error about a driver or a glibc that nobody named is a warning."""
    if finding.severity != "error":
        return finding
    if finding.code in _ABOUT_THE_DRIVER and not (spec.driver or spec.cuda):
        return _if(finding, "the driver is as assumed (--driver names it)")
    if finding.code == Code.GLIBC_TOO_OLD and not spec.glibc:
        return _if(finding, "the glibc is as assumed (--glibc names it)")
    return finding


def _if(error: Finding, condition: str) -> Finding:
    return error._replace(severity="warning", message=f"if {condition}, {error.message}")


def notes(subjects: dict[str, Subject], members: Stack, knowledge: Knowledge) -> Iterator[Finding]:
    """Say which builds and versions were assumed."""
    assumed = (member for name, member in members.items() if subjects[name].assumed)
    names = sorted(m.name for m in assumed if m.judgement.verdict != "none" or m.judgement.findings)
    # NVIDIA's libraries have one build each.
    names = [name for name in names if not knowledge.toolkit.is_nvidias(name)]
    if names:
        message = f"assumed PyPI's build of {', '.join(names)}, since the input names no file"
        if unpinned := [str(members[name]) for name in names if subjects[name].bounds is not None]:
            message += "; for what is not pinned, assumed what pip would install today: "
            message += ", ".join(unpinned)
        yield Finding(Code.ASSUMED_PYPI, "note", None, message, "--env DIR reads what is installed")
    if runtime := _other_runtime(subjects, members, knowledge):
        framework = members[torch.NAME]
        yield Finding(
            Code.UNVERIFIED,
            "warning",
            framework.name,
            f"PyPI's {framework} is CUDA {framework.judgement.cuda}, but NVIDIA's libraries here "
            f"are {runtime}, so it probably came from elsewhere",
            f"pin it as {framework.name}=={framework.version.public}+{cuda_tag(runtime)}",
        )
