"""What the judges for AMD's and Intel's GPUs have in common."""

from abc import abstractmethod

from packaging.version import Version

from cwlock.binary.facts import Facts
from cwlock.compat import loader, torch
from cwlock.compat.model import DeviceJudge, Judgement, Member, Objection, Unread
from cwlock.compat.nvidia import labels
from cwlock.findings import Code, Finding, Severity
from cwlock.knowledge.base import Knowledge
from cwlock.knowledge.recipes import Recipe
from cwlock.target.host import Host
from cwlock.target.model import Amd, Intel

_MAKERS = {"nvidia": "NVIDIA", "amd": "AMD", "intel": "Intel"}


class FlavouredJudge(DeviceJudge):
    """Tells builds for this maker's GPUs from other builds. A subclass judges their code."""

    def __init__(self, host: Host, device: Amd | Intel, knowledge: Knowledge) -> None:
        self.host = host
        self.knowledge = knowledge
        self._kind, self._tag = device.kind, device.tag
        self._maker = _MAKERS[device.kind]

    @abstractmethod
    def by_facts(self, member: Member, facts: Facts) -> Judgement | None:
        """Judge a scanned package. Return None if it has no code or links for this maker."""

    @abstractmethod
    def by_label(self, member: Member, evidence: Unread) -> Judgement:
        """Judge a build that was not scanned, and whose label names this maker's GPUs."""

    def label_rank(self, version: Version, beside_pypi: bool) -> int:
        # The order is: this flavour, another index's unlabelled build, any other label,
        # PyPI's build, and last a build for another kind of device.
        if torch.labelled_device(version) not in ("", self._kind):
            return 4
        if version.local:
            return 0 if version.local == self._tag else 2
        return 1 if beside_pypi else 3

    def judge(self, member: Member) -> Judgement:
        name, facts, toolkit = member.name, member.facts, self.knowledge.toolkit
        if toolkit.is_nvidias(name):
            return Judgement("unused")
        if toolkit.runtimes.fullmatch(name) and not toolkit.device_wheels.fullmatch(name):
            return Judgement("none")
        if facts and (judgement := self.by_facts(member, facts)):
            if finding := loader.other_platform(member, self.host):
                return Judgement("missing", (finding,))
            return judgement
        if torch.labelled_device(member.version) != self._kind:
            return self._judge_other_build(member)
        if isinstance(member.evidence, Unread):
            return self.by_label(member, member.evidence)
        return Judgement("none", loaded=member.libraries)

    def _judge_other_build(self, member: Member) -> Judgement:
        """Judge a package whose files and label show no sign of this maker's GPUs."""
        name, facts, traits = member.name, member.facts, self.knowledge.traits(member.name)
        label = torch.labelled_device(member.version)
        if facts and facts.unlinked and (traits.library_per_rocm or not facts.has_kernels):
            text = "{it} is not verified: its catalogue has an old format that lists only CUDA code"
            hint = "rebuild the catalogue with `cwlock index build`"
            finding = Finding.about(name, Code.UNVERIFIED, "warning", text, hint)
            return Judgement(findings=(finding,))
        if label in _MAKERS:
            return self._judge_foreign(member, _MAKERS[label], is_cuda=label == "nvidia")
        if self._is_for_cuda(member):
            return self._judge_foreign(member, _MAKERS["nvidia"], is_cuda=True)
        if facts and (maker := labels.other_maker(member, self.knowledge)):
            return self._judge_foreign(member, maker, is_cuda=False)
        if traits.gpu_builds and (facts or label == "none"):
            text, hint = "this build of {it} is CPU-only", f"use its {self._tag} build"
            severity: Severity = "error" if traits.framework else "warning"
            return Judgement("none", (Finding.about(name, Code.CPU_ONLY, severity, text, hint),))
        return Judgement("none", loaded=facts.libraries) if facts else Judgement()

    def _is_for_cuda(self, member: Member) -> bool:
        if not isinstance(member.evidence, Unread):
            has_kernels = any(library.groups for library in member.libraries)
            return has_kernels or bool(labels.linked_majors(member.libraries))
        if member.evidence.release:
            return True
        # Any package can require NVIDIA's libraries, but only these are then built against them.
        is_compiled = self.knowledge.traits(member.name).framework or torch.is_extension(member)
        return is_compiled and bool(labels.required_major(member.requires, self.knowledge))

    def _judge_foreign(self, member: Member, maker: str, *, is_cuda: bool) -> Judgement:
        """Judge a build for another maker's GPUs. It is harmless if it can run on the CPU."""
        name, traits, libraries = member.name, self.knowledge.traits(member.name), member.libraries
        is_self_contained = (
            is_cuda
            and bool(libraries)
            and not any(map(torch.links, libraries))
            and not traits.library_per_cuda
            and labels.brings_runtime(libraries)
        )
        if not (is_self_contained or traits.optional_kernels):
            text = f"{{it}} is built for {maker} GPUs, and has no code for {self._maker} GPUs"
            return Judgement.missing(name, text, f"use a {self._tag} build")
        text = f"{{its}} GPU code is for {maker}, so here it can use only the CPU"
        severity: Severity = "warning" if member.requested else "note"
        return Judgement("unused", (Finding.about(name, Code.CPU_ONLY, severity, text),))

    def known_targets(self, member: Member) -> tuple[tuple[str, ...], str]:
        """Return the GPUs that a table lists for this build of torch, and the table's source."""
        if member.name == torch.NAME:
            for row in reversed(self.knowledge.known_builds):
                targets = row.targets(member.version, self.host.platform)
                if targets and row.device == self._kind:
                    return targets, f"a table ({row.source})"
        return (), ""

    @staticmethod
    def with_source_noted(member: Member, source: str, judgement: Judgement) -> Judgement:
        """Add a finding that says what the verdict rests on, if the wheel is too large to scan."""
        if not (isinstance(member.evidence, Unread) and member.evidence.too_large):
            return judgement
        if source:
            text = f"{{it}} is too large to scan, so the list of its GPUs comes from {source}"
        else:
            text = "{it} is too large to scan, and cwlock has no record of which GPUs it is for"
        hint = "`cwlock audit --env DIR` checks it once it is installed"
        severity: Severity = "note" if source else "warning"
        finding = Finding.about(member.name, Code.UNVERIFIED, severity, text, hint)
        return judgement._replace(findings=(*judgement.findings, finding))

    def obstacle(self, recipe: Recipe) -> Objection | None:
        if recipe.without_gpu:
            return None
        return Objection(
            Code.NO_KERNEL_IMAGE, f"cwlock has no build recipe for it on {self._maker} GPUs"
        )
