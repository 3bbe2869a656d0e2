"""Judging packages for a target with no GPU."""

from collections.abc import Iterator

from packaging.version import Version

from cwlock.binary.facts import Library
from cwlock.compat import torch
from cwlock.compat.model import DeviceJudge, Judgement, Member, Objection, Stack
from cwlock.compat.nvidia import labels
from cwlock.findings import Code, Finding, LeaveOut
from cwlock.knowledge.base import Knowledge
from cwlock.knowledge.recipes import Recipe
from cwlock.target.host import Host


def leave_out(name: str, host: Host) -> LeaveOut:
    """No marker tells a Linux machine without a GPU from one with."""
    return LeaveOut(name, "sys_platform != 'darwin'" if host.platform.is_mac else "")


class CpuJudge(DeviceJudge):
    """The judge for no GPU. GPU code does no harm, unless a package cannot do without its GPU."""

    def __init__(self, host: Host, knowledge: Knowledge) -> None:
        self._host = host
        self._knowledge = knowledge

    def label_rank(self, version: Version, beside_pypi: bool) -> int:
        if version.local:
            return 0 if "cpu" in version.local else 3
        return 1 if beside_pypi else 2

    def judge(self, member: Member) -> Judgement:
        facts = member.facts
        if self._knowledge.toolkit.libraries.fullmatch(member.name):
            return Judgement("unused")
        if facts is None:
            return Judgement()
        if not (facts.has_kernels or facts.loose or labels.other_maker(member, self._knowledge)):
            return Judgement("none", loaded=() if self._host.platform.is_mac else facts.libraries)
        return Judgement(
            "unused", built_with=facts.cuda, majors=labels.linked_majors(facts.libraries)
        )

    def review(self, stack: Stack) -> Iterator[Finding]:
        framework = stack.get(torch.NAME)
        for member in stack.values():
            if member is not framework and member.facts and member.facts.libraries:
                yield from self._gpu_findings(member, member.facts.libraries, framework)
        if framework and framework.judgement.verdict == "unused":
            yield self._waste(framework, stack)

    def _gpu_findings(
        self, member: Member, libraries: tuple[Library, ...], framework: Member | None
    ) -> Iterator[Finding]:
        name, traits = member.name, self._knowledge.traits(member.name)
        native = [library for library in libraries if torch.links(library)]
        beside_cpu_build = framework and framework.judgement.verdict == "none"
        if beside_cpu_build and native and all(map(torch.links_gpu_build, native)):
            message = (
                f"{member} links a GPU build of {torch.NAME}, so its native code will not load"
            )
            if traits.gpu_builds:
                yield Finding(Code.NEEDS_GPU, "error", name, message, "take its +cpu build")
            else:
                yield Finding(Code.NEEDS_GPU, "warning", name, message, leave_out(name, self._host))
        elif member.requested and member.judgement.verdict == "unused":
            has_cpu_path = traits.gpu_builds or traits.cpu_path
            linked = native or not labels.brings_runtime(libraries)
            # On a Mac, only a wheel for any platform can hold kernels, and they are Linux's.
            if self._host.platform.is_mac or (linked and not has_cpu_path):
                message = f"{member} is built for GPUs, and may not work without one"
                yield Finding(Code.NEEDS_GPU, "warning", name, message, leave_out(name, self._host))

    def _waste(self, framework: Member, stack: Stack) -> Finding:
        """What the framework's GPU build brings along."""
        names, knowledge = [framework.name], self._knowledge
        for name in names:
            near = filter(knowledge.toolkit.near_gpus.fullmatch, stack[name].needs & set(stack))
            names += sorted(set(near) - set(names))
        if any(knowledge.toolkit.tools.fullmatch(n) for n in names):
            # Their toolkit brings NVIDIA's libraries through its extras.
            names += sorted(set(filter(knowledge.toolkit.is_nvidias, stack)) - set(names))
        size = sum(stack[name].size for name in names[1:])
        saving = f"{len(names) - 1} GPU packages" + (
            f" ({size / 1e9:.1f} GB)" if size > 5e7 else ""
        )
        message = (
            f"{framework} is a GPU build, which also runs on the CPU; PyTorch's CPU index "
            f"(--indexes pypi,pytorch) has a smaller one, which would save {saving}"
        )
        return Finding(Code.UNUSED_GPU_CODE, "note", framework.name, message)

    def obstacle(self, recipe: Recipe) -> Objection | None:
        if recipe.without_gpu:
            return None
        return Objection(Code.NEEDS_GPU, "it builds only for GPUs")
