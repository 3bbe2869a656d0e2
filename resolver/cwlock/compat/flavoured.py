"""What the judges for AMD's and Intel's GPUs share: the framework's flavour leads the stack."""

from abc import abstractmethod

from packaging.version import Version

from cwlock.binary.facts import Facts
from cwlock.compat import torch
from cwlock.compat.model import DeviceJudge, Judgement, Member, Objection, Unread
from cwlock.compat.nvidia import labels
from cwlock.findings import Code, Finding, Severity
from cwlock.knowledge.base import Knowledge
from cwlock.knowledge.recipes import Recipe
from cwlock.target.host import Host
from cwlock.target.model import Amd, Intel

_MAKERS = {"nvidia": "NVIDIA", "amd": "AMD", "intel": "Intel"}


class FlavouredJudge(DeviceJudge):
    """Tells a build for the device from any other. A subclass judges its code."""

    def __init__(self, host: Host, device: Amd | Intel, knowledge: Knowledge) -> None:
        self.host = host
        self.knowledge = knowledge
        self._kind, self._tag = device.kind, device.tag
        self._maker = _MAKERS[device.kind]

    @abstractmethod
    def by_facts(self, member: Member, facts: Facts) -> Judgement | None:
        """None if it holds nothing for this maker's GPUs, and links nothing of theirs."""

    @abstractmethod
    def by_label(self, member: Member, evidence: Unread) -> Judgement:
        """For a build that is labelled as this maker's, and was not read."""

    def label_rank(self, version: Version, beside_pypi: bool) -> int:
        if torch.labelled_device(version) not in ("", self._kind):
            return 4
        if version.local:
            return 0 if version.local == self._tag else 2
        return 1 if beside_pypi else 3

    def judge(self, member: Member) -> Judgement:
        name, evidence, traits = member.name, member.evidence, self.knowledge.traits(member.name)
        label, facts = torch.labelled_device(member.version), member.facts
        if self.knowledge.toolkit.is_nvidias(name):
            return Judgement("unused")
        toolkit = self.knowledge.toolkit
        if toolkit.runtimes.fullmatch(name) and not toolkit.device_wheels.fullmatch(name):
            return Judgement("none")
        if facts and (own := self.by_facts(member, facts)):
            return own
        if label == self._kind:
            return (
                self.by_label(member, evidence)
                if isinstance(evidence, Unread)
                else Judgement("none", loaded=facts.libraries if facts else ())
            )
        if facts and facts.unlinked and (traits.library_per_rocm or not facts.has_kernels):
            text = "{it} is not verified: a catalogue of format 1 lists only NVIDIA's code"
            hint = "make it again with `cwlock index build`"
            return Judgement(
                findings=(Finding.about(name, Code.UNVERIFIED, "warning", text, hint),)
            )
        if maker := _MAKERS.get(label) or self._other_maker(member):
            return self._foreign(member, maker)
        if traits.gpu_builds and (facts or label == "none"):
            text, hint = "this build of {it} is CPU-only", f"take its {self._tag} build"
            severity: Severity = "error" if traits.framework else "warning"
            return Judgement("none", (Finding.about(name, Code.CPU_ONLY, severity, text, hint),))
        return Judgement("none", loaded=facts.libraries) if facts else Judgement()

    def _other_maker(self, member: Member) -> str:
        knowledge, evidence = self.knowledge, member.evidence
        if isinstance(evidence, Unread):
            leads = knowledge.traits(member.name).framework or torch.is_extension(member)
            is_named = labels.required_major(member.requires, knowledge)
            return (
                "NVIDIA" if Facts(cuda=evidence.built_with).release or (leads and is_named) else ""
            )
        libraries = member.facts.libraries if member.facts else ()
        if any(each.groups for each in libraries) or labels.linked_majors(libraries):
            return "NVIDIA"
        return labels.other_maker(member, knowledge)

    def _foreign(self, member: Member, maker: str) -> Judgement:
        """Another maker's code does no harm where the package can run on the CPU without it."""
        name, traits = member.name, self.knowledge.traits(member.name)
        libraries = member.facts.libraries if member.facts else ()
        is_bound = not libraries or any(map(torch.links, libraries)) or maker != "NVIDIA"
        is_bound = is_bound or bool(traits.library_per_cuda) or not labels.brings_runtime(libraries)
        if is_bound and not traits.optional_kernels:
            text = f"{{it}} is built for {maker} GPUs, and has no code for {self._maker}'s"
            finding = Finding.about(
                name, Code.NO_KERNEL_IMAGE, "error", text, f"take a {self._tag} build"
            )
            return Judgement("missing", (finding,))
        text = f"{{its}} GPU code is for {maker}, so here it can use only the CPU"
        severity: Severity = "warning" if member.requested else "note"
        return Judgement("unused", (Finding.about(name, Code.CPU_ONLY, severity, text),))

    def tabled(self, member: Member) -> tuple[tuple[str, ...], str]:
        """The targets that a table gives for a build of the framework, and the table's source."""
        for row in reversed(self.knowledge.known_builds) if member.name == torch.NAME else ():
            targets = row.targets(member.version, self.host.platform)
            if targets and row.device == self._kind:
                return targets, f"a table ({row.source})"
        return (), ""

    @staticmethod
    def on_the_word_of(member: Member, source: str, judgement: Judgement) -> Judgement:
        """With a finding that says what stood in for a file that was too large to read."""
        finding = Finding.about(
            member.name,
            Code.UNVERIFIED,
            "note" if source else "warning",
            "{it} is too large to read, "
            + (f"so its verdict is from {source}" if source else "and no table has its targets"),
            "`cwlock audit --env DIR` reads it once it is installed",
        )
        is_large = isinstance(member.evidence, Unread) and member.evidence.too_large
        return judgement._replace(findings=(*judgement.findings, *[finding] * is_large))

    def obstacle(self, recipe: Recipe) -> Objection | None:
        if recipe.without_gpu:
            return None
        return Objection(Code.NO_KERNEL_IMAGE, f"no recipe builds it for {self._maker}'s GPUs")
