"""Faults that show only when packages stand side by side."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from cwlock import data
from cwlock.binary.facts import Facts
from cwlock.compat import compilers, kernels, ties, toolkit
from cwlock.compat.kernels import Judgement
from cwlock.compat.rules import Rule, Rules, traits
from cwlock.findings import Finding, Severity, Verdict
from cwlock.target import cuda, gpus, platforms
from cwlock.target.cuda import Dotted
from cwlock.target.model import Target


class Member(NamedTuple):
    """A package of a stack. `facts` is None when its files were not read.

    A fault in a package that nobody `requested` may never be met, so it weighs less.
    """

    name: str
    version: Version
    facts: Facts | None
    judgement: Judgement
    requires: tuple[Requirement, ...] = ()
    requested: bool = True
    uploaded: str = ""

    @property
    def torch_bound(self) -> Requirement | None:
        return next((r for r in self.requires if canonicalize_name(r.name) == "torch"), None)

    @property
    def extends_torch(self) -> bool:
        """Whether its native code runs inside torch, and so must share torch's CUDA."""
        if self.name == "torch":
            return False
        if self.facts is None:
            return bool(self.torch_bound or "torch" in (self.version.local or ""))
        return ties.uses_torch(self.facts)

    def torch_ties(self, target: Target) -> Iterator[ties.Tie]:
        if self.name == "torch" or traits(self.name).get("optional-kernels"):
            return iter(())
        bound = self.torch_bound
        capped = bound is not None and any(s.operator[0] in "=<~" for s in bound.specifier)
        return ties.ties(self.version, self.facts, self.uploaded, capped, target)

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


class Review(NamedTuple):
    """`environment` maps each variable that must be set at run time to the program it names."""

    findings: list[Finding]
    environment: dict[str, str]


def member_of(name: str, version: Version, facts: Facts | None, target: Target) -> Member:
    if facts is None:
        return Member(name, version, None, _judge_unread(name, version, target))
    return Member(name, version, facts, kernels.judge(name, facts, target, version))


def _judge_unread(name: str, version: Version, target: Target) -> Judgement:
    """NVIDIA's wheels go by their release. Of any other, only its label is known."""
    major = toolkit.labelled_major(version) or toolkit.named_major(name, version)
    majors = frozenset([major] if major else [])
    findings = kernels.too_new_for_driver(name, majors, target)
    label = str(toolkit.labelled_release(version) or major or "")
    if toolkit.is_nvidias(name):
        verdict = _toolkit_verdict(name, version, major, target)
        if verdict == "missing":
            message = f"{name} belongs to CUDA {major}, which dropped sm_{target.sms[0]}"
            hint = kernels.other_build(target.gpus[0])
            findings.append(Finding("no-kernel-image", "error", name, message, hint))
        return Judgement(verdict, tuple(findings), (), majors, label)
    if version.local == "cpu" and traits(name).get("framework"):
        return Judgement("none", (kernels.cpu_only(name),))
    return Judgement("unknown", tuple(findings), (), majors, label, self_contained=False)


def _toolkit_verdict(name: str, version: Version, major: int | None, target: Target) -> Verdict:
    """A library from before a GPU's major reaches it, if at all, through the PTX that it keeps."""
    if major is None or not toolkit.is_a("libraries", name):
        return "none"
    if any(gpu.last and gpu.last.major < major for gpu in target.gpus):
        return "missing"
    if toolkit.is_a("versioned-as-cuda", name):
        release = Dotted(version.major, version.minor)
    else:
        release = target.flavour if major == target.cuda.major else Dotted(major, 99)
    firsts = (gpus.table()[sm // 10 * 10].first for sm in target.sms)
    return "native" if release >= max(firsts) else "jit"


def review(members: Iterable[Member], target: Target, rules: Rules) -> Review:
    by_name = {member.name: member for member in members}
    findings = [*target_findings(target), *_clash_findings(by_name), *_toolkit_findings(by_name)]
    environment = {}
    nvrtc = _nvrtc(by_name, target)
    for member in by_name.values():
        findings += _own_findings(member)
        findings += _major_findings(member, by_name, target)
        if "torch" in by_name:
            findings += _torch_findings(member, by_name["torch"], target)
        for rule in rules.applying_to(member.name, member.version):
            findings += _rule_findings(rule, member, by_name, nvrtc, target)
        for gap in compilers.ptxas_gaps(member.name, member.version, member.facts, target):
            findings.append(gap.finding)
            if gap.variable:
                environment[gap.variable] = "ptxas"
    return Review(findings, environment)


def _own_findings(member: Member) -> Iterator[Finding]:
    for finding in () if toolkit.is_nvidias(member.name) else member.judgement.findings:
        aside = finding.code == "ptx-only" and not (member.requested or member.extends_torch)
        yield finding._replace(severity="note") if aside else finding


def _toolkit_findings(members: Mapping[str, Member]) -> Iterator[Finding]:
    """A dozen of NVIDIA's libraries fail for one reason, so one speaks for all of them.

    None does when they only follow a torch that has the same fault.
    """
    said = {f.code for f in members["torch"].judgement.findings} if "torch" in members else set()
    for name, member in sorted(members.items()):
        for finding in member.judgement.findings if toolkit.is_nvidias(name) else ():
            if finding.code not in said:
                said.add(finding.code)
                yield finding


def target_findings(target: Target) -> Iterator[Finding]:
    for gpu in target.gpus:
        if gpu.arm_only and target.platform != platforms.LINUX_ARM:
            named = gpu if gpu.products or not gpu.alias else gpus.table()[gpu.alias]
            yield Finding(
                "platform-mismatch",
                "warning",
                None,
                f"sm_{gpu.sm} machines are Arm, and this target is {target.platform.name}",
                f"for the machine itself, use --gpu {gpus.slug(named.products[0])}",
            )
        if target.driver < (needed := cuda.driver_for(gpu.first)):
            message = f"driver {target.driver} is older than sm_{gpu.sm} GPUs"
            yield Finding(
                "driver-too-old", "warning", None, message, f"use driver {needed} or newer"
            )


def clashes(names: Iterable[str]) -> list[list[str]]:
    """The sets of packages that overwrite each other."""
    families = defaultdict(list)
    patterns = [re.compile(row["names"]) for row in data.table("rules")["clash"]]
    for name in sorted(names):
        for pattern in patterns:
            if match := pattern.fullmatch(name):
                families[match[1]].append(name)
    return [family for family in families.values() if len(family) > 1]


def _clash_findings(members: Mapping[str, Member]) -> Iterator[Finding]:
    torch = members.get("torch")
    wanted = {canonicalize_name(r.name) for r in torch.requires} if torch else set()
    majors = torch.judgement.majors if torch else frozenset()
    for family in clashes(members):
        keep = max(
            family,
            key=lambda name: (name in wanted, toolkit.named_major(name) in majors, name),
        )
        vital = keep in wanted or any(members[name].requested for name in family)
        for name in family:
            if name != keep:
                yield Finding(
                    "file-clash",
                    "error" if vital else "warning",
                    name,
                    f"{name} and {keep} install the same files, and the last one installed wins",
                    f"remove {name}, then reinstall {keep}",
                )


def _major_findings(
    member: Member, members: Mapping[str, Member], target: Target
) -> Iterator[Finding]:
    torch = members.get("torch")
    own = member.judgement.majors
    theirs = torch.judgement.majors if torch else frozenset()
    if not own or not theirs or own & theirs or toolkit.is_nvidias(member.name):
        return
    severity: Severity = "error"
    if not member.extends_torch:
        provided = {
            toolkit.named_major(name) for name in members if toolkit.is_a("libraries", name)
        }
        if member.judgement.self_contained or own & provided:
            return
        severity = "error" if member.requested else "warning"
    finding = Finding(
        "cuda-mismatch",
        severity,
        member.name,
        f"{member} is built for CUDA {min(own)}, and torch for CUDA {min(theirs)}",
        f"take a CUDA {min(theirs)} build of {member.name}, or a CUDA {min(own)} torch",
    )
    yield kernels.weighed(finding)


def _torch_findings(member: Member, torch: Member, target: Target) -> Iterator[Finding]:
    bound = member.torch_bound
    spellings = (torch.version, torch.version.base_version)
    if (
        bound
        and member.extends_torch
        and not any(bound.specifier.contains(v, True) for v in spellings)
    ):
        message = f"{member} is compiled for torch{bound.specifier}, not {torch.version}"
        hint = f"take the {member.name} made for this torch"
        yield Finding("torch-abi", "error", member.name, message, hint)
        return
    for tie in member.torch_ties(target):
        if not tie.allows(torch.version):
            yield Finding(
                "torch-abi",
                "error" if tie.certain else "warning",
                member.name,
                f"{member} {tie.reason}, and stands beside torch {torch.version}",
                f"use torch{tie.torch}, another build, or --build {member.name}",
            )


def _nvrtc(members: Mapping[str, Member], target: Target) -> Dotted:
    releases = [
        Dotted(member.version.major, member.version.minor)
        for member in members.values()
        if toolkit.is_a("nvrtc", member.name)
    ]
    same_major = [release for release in releases if release.major == target.cuda.major]
    return max(
        same_major or releases, default=target.flavour if "torch" in members else target.cuda
    )


def _rule_findings(
    rule: Rule, member: Member, members: Mapping[str, Member], nvrtc: Dotted, target: Target
) -> Iterator[Finding]:
    severity = rule.severity
    if severity == "error" and not member.requested and not rule.steers:
        severity = "warning"
    if wanted := rule.constrains or rule.overrides:
        other = members.get(canonicalize_name(wanted.name))
        if other and not wanted.specifier.contains(other.version, prereleases=True):
            blamed = other.name if rule.overrides else member.name
            message = f"{member} needs {wanted}, not {other.version}: {rule.reason}"
            yield Finding(rule.code, severity, blamed, message, rule.hint or f"use {wanted}")
    elif rule.compiles_with:
        if member.judgement.verdict != "missing":
            yield from compilers.rule_findings(
                rule._replace(severity=severity), member.name, nvrtc, target
            )
    elif not (rule.without and any(re.fullmatch(rule.without, name) for name in members)):
        yield Finding(rule.code, severity, member.name, rule.reason, rule.hint)
