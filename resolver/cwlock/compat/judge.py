"""The one judge: resolve, audit, inspect and matrix all get their verdicts and findings here."""

from collections.abc import Iterable, Iterator

from packaging.requirements import Requirement

from cwlock.compat import clashes, links, loader, reach, torch
from cwlock.compat.amd.judge import AmdJudge
from cwlock.compat.cpu import CpuJudge
from cwlock.compat.intel import IntelJudge
from cwlock.compat.model import (
    DeviceJudge,
    Fault,
    Inferred,
    Member,
    Objection,
    Scanned,
    Stack,
    Unread,
    Weight,
)
from cwlock.compat.nvidia.judge import NvidiaJudge
from cwlock.findings import SEVERITIES, Code, Finding
from cwlock.imports.model import Report
from cwlock.knowledge.base import Knowledge, Rules, without_cuda
from cwlock.knowledge.rules import Rule
from cwlock.paths import installed_path
from cwlock.target.model import Amd, Intel, Nvidia, Target
from cwlock.target.names import normalise

_SIDE_KERNELS = (Code.PARTIAL_KERNELS, Code.PTX_TOO_NEW)
# A scan and a rule or a label can each report these faults.
_REPORTED_TWICE = (Code.TORCH_ABI, Code.NO_KERNEL_IMAGE, Code.CUDA_MISMATCH)


class Judge:
    """Judges packages for one target, each on its own and together as a stack."""

    def __init__(self, target: Target, knowledge: Knowledge) -> None:
        self.target = target
        self.knowledge = knowledge
        self.rules = Rules(knowledge, target)
        self.device: DeviceJudge = CpuJudge(target.host, knowledge)
        if isinstance(target.device, Nvidia):
            self.device = NvidiaJudge(target.host, target.device, knowledge)
        elif isinstance(target.device, Amd):
            self.device = AmdJudge(target.host, target.device, knowledge)
        elif isinstance(target.device, Intel):
            self.device = IntelJudge(target.host, target.device, knowledge)

    def judged(self, member: Member) -> Member:
        """Return the member with its judgement, and without its optional libraries."""
        member = self._without_optional_libraries(member)
        judgement = self.device.judge(member)
        findings = [*judgement.findings, *loader.findings(member, judgement, self.target.host)]
        softened = tuple(map(self._softened, findings))
        member = member._replace(judgement=judgement._replace(findings=softened))
        return reach.spared(member, self.target.device)

    def with_reach(self, stack: Stack, report: Report) -> dict[str, Member]:
        """Return the stack with what its imports reach, which decides how much a fault matters."""
        members = {name: reach.with_reach(member, report) for name, member in stack.items()}
        for name, member in members.items():
            is_for_others = reach.is_made_for_other_gpus(member, self.target.device)
            if is_for_others or member.reach.failed_libraries != stack[name].reach.failed_libraries:
                members[name] = self.judged(member)
        return members

    def broken_libraries(self, stack: Stack) -> tuple[tuple[str, str], ...]:
        """Return the package and the installed path of each library that does not load."""
        faults = self.faults(stack, is_whole=False)
        found = {(f.finding.package or "", library.path) for f in faults for library in f.broken}
        for member in stack.values():
            found.update((member.name, path) for path in loader.refused(member, self.target.host))
        return tuple(sorted((name, installed_path(path)) for name, path in found))

    def _without_optional_libraries(self, member: Member) -> Member:
        optional, evidence = self.knowledge.traits(member.name).optional_libraries, member.evidence
        if not optional or not isinstance(evidence, Scanned):
            return member
        kept = tuple(each for each in member.libraries if not optional.fullmatch(each.name))
        facts = evidence.facts._replace(libraries=kept)
        return member._replace(evidence=evidence._replace(facts=facts))

    def objections(self, member: Member, origin: str) -> list[Objection]:
        """Return the reasons not to choose a judged member, the most important first."""
        found = list(self.device.objections(member, origin))
        for finding in member.judgement.findings:
            if finding.severity == "error":
                reason = finding.reason or finding.message
                found.append(Objection(finding.code, reason, finding.remedy))
        wanted = self.target.device.cuda_toolkit
        for rule in self.rules.applying_to(member.name, member.version):
            if rule.same_cuda and wanted and member.judgement.release not in (None, wanted):
                release = member.judgement.release
                reason = f"{origin} build is CUDA {release}, not {wanted}, and {rule.reason}"
                found.append(Objection(rule.code, reason, rule.hint))
        return sorted(
            found, key=lambda o: (o.weight == Weight.PREFERENCE, o.code != Code.NO_KERNEL_IMAGE)
        )

    def torch_constraints(self, member: Member) -> list[torch.TorchConstraint]:
        """Return the limits on torch's version that the solver must obey for this package."""
        constraints = torch.constraints(member, self.target, self.knowledge)
        return [constraint for constraint in constraints if constraint.certain]

    def needing_scan(self, stack: Stack, *, is_whole: bool) -> list[str]:
        """Name the members that were not fully scanned, and must be to judge this stack."""
        names = self.device.needing_scan(stack) | links.needing_scan(stack, self.knowledge)
        unscanned = [name for name in sorted(names) if isinstance(stack[name].evidence, Inferred)]
        if self.full_scan_reason(stack, is_whole=is_whole):
            return [torch.NAME, *unscanned]
        return unscanned

    def full_scan_reason(self, stack: Stack, *, is_whole: bool) -> str:
        """Say what a partial scan of torch cannot show for this stack, or return ""."""
        torch_member = stack.get(torch.NAME)
        if not (torch_member and torch_member.facts and torch_member.facts.sampled):
            return ""
        if torch_member.judgement.verdict == "missing":
            return ""
        host, history = self.target.host, self.knowledge.framework
        if not torch_member.facts.cuda or torch_member.version.release < history.sampled_from:
            return "all of its kernels and its CUDA release"
        if host.platform.sys_platform == "linux" and host.system < history.glibc:
            return "the glibc that it needs"
        if links.needs_torch_exports(stack, self.knowledge):
            return "the symbols that it exports"
        return self.device.full_scan_reason(stack, is_whole)

    def faults(self, stack: Stack, *, is_whole: bool = True) -> list[Fault]:
        """Find the members that do not link with each other."""
        return [
            *links.torch_faults(stack, self.knowledge),
            *links.interface_faults(stack, self.knowledge),
            *self.device.faults(stack, is_whole),
        ]

    def review(self, members: Iterable[Member], *, is_whole: bool = True) -> list[Finding]:
        """Return every finding about a stack of judged members.

        `is_whole` says that they are all the packages that will be installed.
        """
        stack = {member.name: member for member in members}
        findings = [
            *map(self._softened, self.device.review(stack)),
            *self._own_findings(stack),
            *clashes.findings(stack, self.knowledge),
            *(self._softened(fault.finding) for fault in self.faults(stack, is_whole=is_whole)),
        ]
        if unseen := self.full_scan_reason(stack, is_whole=is_whole):
            evidence = Unread(f"it was scanned only in part, which does not show {unseen}")
            remedy = "run once without --offline or --no-scan"
            findings.append(unverified(str(stack[torch.NAME]), torch.NAME, evidence, remedy))
        declared = list(torch.abi_findings(stack, self.target, self.knowledge))
        for member in stack.values():
            for rule in self.rules.applying_to(member.name, member.version):
                # A rule about PyPI's builds is for the solver, which knows where a file is from.
                if not rule.on_pypi:
                    declared += self._rule_findings(rule, member, stack)
        return _without_duplicates(findings, declared)

    def _softened(self, finding: Finding) -> Finding:
        """Lower the severity of a finding about a library or kernels that are optional."""
        wheel = without_cuda(finding.package or "")
        is_optional = any(row.optional and row.wheel == wheel for row in self.knowledge.libraries)
        if is_optional and finding.code == Code.NO_KERNEL_IMAGE:
            return finding._replace(severity="warning")
        if not self.knowledge.traits(finding.package or "").optional_kernels:
            return finding
        message = f"{finding.message}; it works without these kernels"
        return finding._replace(severity="note", message=message, remedy="")

    def _own_findings(self, stack: Stack) -> Iterator[Finding]:
        """Give the findings from judging each package on its own.

        A dozen of NVIDIA's libraries can fail for one reason, so only the first is reported. None
        of them is reported if torch has a finding with the same code.
        """
        torch_findings = stack[torch.NAME].judgement.findings if torch.NAME in stack else ()
        reported = {finding.code for finding in torch_findings}
        for name, member in sorted(stack.items()):
            for finding in member.judgement.findings:
                if self.knowledge.toolkit.is_nvidias(name):
                    if finding.code in reported:
                        continue
                    reported.add(finding.code)
                if self._is_harmless(finding, member):
                    yield finding._replace(severity="note")
                else:
                    yield finding

    def _is_harmless(self, finding: Finding, member: Member) -> bool:
        if finding.code == Code.PTX_ONLY:
            # The kernels of a mere dependency may never run.
            return not (member.requested or torch.is_extension(member))
        # NVIDIA's libraries hold kernels for other GPUs, and never pick those.
        is_about_side_kernels = finding.code in _SIDE_KERNELS and finding.severity == "warning"
        return is_about_side_kernels and self.knowledge.toolkit.is_nvidias(member.name)

    def _rule_findings(self, rule: Rule, member: Member, stack: Stack) -> Iterator[Finding]:
        if rule.severity == "error" and not member.requested and not rule.steers:
            rule = rule._replace(severity="warning")
        if wanted := rule.constrains or rule.overrides:
            yield from _version_findings(rule, wanted, member, stack)
        elif rule.same_cuda:
            yield from _same_cuda_findings(rule, member, stack)
        elif rule.compiles_with:
            yield from self.device.compiler_findings(rule, member, stack)
        elif not rule.adds:
            is_excused = rule.without and any(map(rule.without.fullmatch, stack))
            if not is_excused:
                yield Finding(rule.code, rule.severity, member.name, rule.reason, rule.hint)


def _version_findings(
    rule: Rule, wanted: Requirement, member: Member, stack: Stack
) -> Iterator[Finding]:
    """Apply a rule that constrains or overrides the version of another package."""
    other = stack.get(normalise(wanted.name))
    if other and not wanted.specifier.contains(other.version, prereleases=True):
        blamed = other.name if rule.overrides else member.name
        message = f"{member} needs {wanted}, not {other.version}: {rule.reason}"
        yield Finding(rule.code, rule.severity, blamed, message, rule.hint or f"use {wanted}")


def _same_cuda_findings(rule: Rule, member: Member, stack: Stack) -> Iterator[Finding]:
    """Apply a rule that a package must be built for the same CUDA release as torch."""
    torch_member = stack.get(torch.NAME)
    if not torch_member:
        return
    own, theirs = member.judgement.release, torch_member.judgement.release
    if own and theirs and own != theirs:
        message = f"{member} is built for CUDA {own} and {torch_member} for {theirs}: {rule.reason}"
        hint = rule.hint or f"use builds for the same CUDA release, or a newer {member.name}"
        yield Finding(rule.code, rule.severity, member.name, message, hint)


def _without_duplicates(observed: list[Finding], declared: list[Finding]) -> list[Finding]:
    """Join the findings that a scan `observed` with those that a rule or a label `declared`.

    Where both report the same fault, the more severe is kept, and at equal severity the scan's.
    """

    def worst(findings: list[Finding], like: Finding) -> int:
        """Rank the most severe report of the same fault. The result is -1 if there is none."""
        if like.code not in _REPORTED_TWICE:
            return -1
        same = (f for f in findings if (f.code, f.package) == (like.code, like.package))
        return max((SEVERITIES[::-1].index(f.severity) for f in same), default=-1)

    kept = [finding for finding in observed if worst(observed, finding) >= worst(declared, finding)]
    return kept + [finding for finding in declared if worst(kept, finding) < 0]


def unverified(title: str, name: str, evidence: Unread, remedy: str) -> Finding:
    """Make the warning for a package that was not scanned."""
    message = f"{title} is not verified: {evidence.reason}"
    return Finding(Code.UNVERIFIED, "warning", name, message, remedy)
