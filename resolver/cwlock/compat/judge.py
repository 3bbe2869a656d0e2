"""The one judge: resolve, audit, inspect and matrix all get their verdicts and findings here."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from cwlock.compat import torch
from cwlock.compat.cpu import CpuJudge
from cwlock.compat.model import DeviceJudge, Member, Objection, Stack, Unread, Weight
from cwlock.compat.nvidia.judge import NvidiaJudge
from cwlock.compat.nvidia.labels import named_major
from cwlock.findings import Code, Finding
from cwlock.knowledge.base import Knowledge, Rules
from cwlock.knowledge.rules import Rule
from cwlock.target.markers import normalise
from cwlock.target.model import Nvidia, Target


class Judge:
    """Says what packages are worth on one target, alone and side by side."""

    def __init__(self, target: Target, knowledge: Knowledge) -> None:
        self.target = target
        self.knowledge = knowledge
        self.rules = Rules(knowledge, target)
        self.device: DeviceJudge = CpuJudge(target.host, knowledge)
        if isinstance(target.device, Nvidia):
            self.device = NvidiaJudge(target.host, target.device, knowledge)

    def judged(self, member: Member) -> Member:
        """The member, with its judgement."""
        judgement = self.device.judge(member)
        findings, glibc = list(judgement.findings), self.target.host.system
        # A manylinux tag can promise less than the symbols need, and `linux_*` says nothing.
        needed = max(
            (library.glibc for library in judgement.loaded if library.glibc), default=glibc
        )
        if needed > glibc:
            text = f"{{it}} needs glibc {needed}, and the target has {glibc}"
            hint = f"use a newer system (--glibc {needed}), or another build"
            findings.append(Finding.about(member.name, Code.GLIBC_TOO_OLD, "error", text, hint))
        weighed = tuple(map(self._weighed, findings))
        return member._replace(judgement=judgement._replace(findings=weighed))

    def objections(self, member: Member, origin: str) -> list[Objection]:
        """Why a judged member should not be chosen, the most telling reason first."""
        errors = [finding for finding in member.judgement.findings if finding.severity == "error"]
        found = [Objection(f.code, f.reason or f.message, f.remedy) for f in errors]
        found[:0] = self.device.objections(member, origin)
        return sorted(
            found, key=lambda o: (o.weight == Weight.PREFERENCE, o.code != Code.NO_KERNEL_IMAGE)
        )

    def ties(self, member: Member) -> list[torch.Tie]:
        return list(torch.ties(member, self.target, self.knowledge))

    def review(self, members: Iterable[Member]) -> list[Finding]:
        """Every finding about a stack of judged members."""
        stack = {member.name: member for member in members}
        findings = [
            *map(self._weighed, self.device.review(stack)),
            *self._own_findings(stack),
            *self._clash_findings(stack),
            *torch.abi_findings(stack, self.target, self.knowledge),
        ]
        for member in stack.values():
            for rule in self.rules.applying_to(member.name, member.version):
                findings += self._rule_findings(rule, member, stack)
        return findings

    def clashes(self, names: Iterable[str]) -> list[list[str]]:
        """The sets of packages that overwrite each other."""
        families = defaultdict(list)
        for name in sorted(names):
            for pattern in self.knowledge.clashes:
                if match := pattern.fullmatch(name):
                    families[match[1]].append(name)
        return [family for family in families.values() if len(family) > 1]

    def _weighed(self, finding: Finding) -> Finding:
        """As a note, where the package's kernels are optional."""
        if not self.knowledge.traits(finding.package or "").optional_kernels:
            return finding
        message = f"{finding.message}; it works without these kernels"
        return finding._replace(severity="note", message=message, remedy="")

    def _own_findings(self, stack: Stack) -> Iterator[Finding]:
        """A dozen of NVIDIA's libraries fail for one reason, so one speaks for all of them.

        None does when they only follow a framework that has the same fault.
        """
        framework = stack.get(torch.NAME)
        said = {finding.code for finding in framework.judgement.findings} if framework else set()
        for name, member in sorted(stack.items()):
            for finding in member.judgement.findings:
                if self.knowledge.toolkit.is_nvidias(name):
                    if finding.code in said:
                        continue
                    said.add(finding.code)
                aside = not (member.requested or torch.is_extension(member))
                is_note = aside and finding.code == Code.PTX_ONLY
                yield finding._replace(severity="note") if is_note else finding

    def _clash_findings(self, stack: Stack) -> Iterator[Finding]:
        framework = stack.get(torch.NAME)
        wanted = {normalise(r.name) for r in framework.requires} if framework else set()
        majors = framework.judgement.majors if framework else frozenset()
        for family in self.clashes(stack):
            keep = max(
                family, key=lambda n: (n in wanted, named_major(n, self.knowledge) in majors, n)
            )
            vital = keep in wanted or any(stack[name].requested for name in family)
            for name in set(family) - {keep}:
                yield Finding(
                    Code.FILE_CLASH,
                    "error" if vital else "warning",
                    name,
                    f"{name} and {keep} install the same files, and the last one installed wins",
                    f"remove {name}, then reinstall {keep}",
                )

    def _rule_findings(self, rule: Rule, member: Member, stack: Stack) -> Iterator[Finding]:
        if rule.severity == "error" and not member.requested and not rule.steers:
            rule = rule._replace(severity="warning")
        if wanted := rule.constrains or rule.overrides:
            other = stack.get(normalise(wanted.name))
            if other and not wanted.specifier.contains(other.version, prereleases=True):
                blamed = other.name if rule.overrides else member.name
                message = f"{member} needs {wanted}, not {other.version}: {rule.reason}"
                yield Finding(
                    rule.code, rule.severity, blamed, message, rule.hint or f"use {wanted}"
                )
        elif rule.compiles_with:
            yield from self.device.compiler_findings(rule, member, stack)
        elif not (rule.without and any(map(rule.without.fullmatch, stack))):
            yield Finding(rule.code, rule.severity, member.name, rule.reason, rule.hint)


def unverified(title: str, name: str, evidence: Unread, remedy: str) -> Finding:
    message = f"{title} is not verified: {evidence.reason}"
    return Finding(Code.UNVERIFIED, "warning", name, message, remedy)
