"""Judging packages for a target with no GPU."""

from collections.abc import Iterator

from packaging.version import Version

from cwlock.compat import loader, torch
from cwlock.compat.model import DeviceJudge, Judgement, Member, Objection, Stack
from cwlock.compat.nvidia import labels
from cwlock.findings import Code, Finding, LeaveOut
from cwlock.knowledge.base import Knowledge
from cwlock.knowledge.recipes import Recipe
from cwlock.target.host import Host


def leave_out(name: str, host: Host) -> LeaveOut:
    """Make the advice to leave a GPU package out of this target.

    A marker can do that on a Mac. On Linux, no marker says whether the machine has a GPU.
    """
    return LeaveOut(name, "sys_platform != 'darwin'" if host.platform.is_mac else "")


class CpuJudge(DeviceJudge):
    """The judge for no GPU. GPU code does no harm, unless a package cannot do without its GPU."""

    def __init__(self, host: Host, knowledge: Knowledge) -> None:
        self._host = host
        self._knowledge = knowledge

    def label_rank(self, version: Version, beside_pypi: bool) -> int:
        # The order is: a CPU build, another index's unlabelled build, PyPI's, any other label.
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
        torch_member = stack.get(torch.NAME)
        for member in stack.values():
            if member is not torch_member and member.libraries:
                yield from self._gpu_findings(member, torch_member)
        if torch_member and torch_member.judgement.verdict == "unused":
            yield self._smaller_build_note(torch_member, stack)

    def _gpu_findings(self, member: Member, torch_member: Member | None) -> Iterator[Finding]:
        name, traits = member.name, self._knowledge.traits(member.name)
        extensions = [library for library in member.libraries if torch.links(library)]
        beside_cpu_build = torch_member and (
            torch_member.judgement.verdict == "none"
            or torch.labelled_device(torch_member.version) == "none"
        )
        if beside_cpu_build and extensions and all(map(torch.links_gpu_build, extensions)):
            message = (
                f"{member} links a GPU build of {torch.NAME}, so its native code will not load"
            )
            if traits.gpu_builds:
                yield Finding(Code.NEEDS_GPU, "error", name, message, "use its +cpu build")
            else:
                yield Finding(Code.NEEDS_GPU, "warning", name, message, leave_out(name, self._host))
        elif member.requested and member.judgement.verdict == "unused":
            foreign = loader.other_platform(member, self._host, "warning")
            if foreign and not self._host.platform.is_mac:
                yield foreign
                return
            has_cpu_path = traits.gpu_builds or traits.cpu_path
            needs_gpu_libraries = extensions or not labels.brings_runtime(member.libraries)
            # On a Mac, only a wheel for any platform can hold kernels, and they are Linux's.
            if self._host.platform.is_mac or (needs_gpu_libraries and not has_cpu_path):
                message = f"{member} is built for GPUs, and may not work without one"
                yield Finding(Code.NEEDS_GPU, "warning", name, message, leave_out(name, self._host))

    def _brought_by(self, torch_member: Member, stack: Stack) -> set[str]:
        """Name the GPU packages that torch depends on, directly or through each other."""
        toolkit = self._knowledge.toolkit
        names, pending = {torch_member.name}, [torch_member.name]
        while pending:
            for name in stack[pending.pop()].needs:
                if name in stack and name not in names and toolkit.near_gpus.fullmatch(name):
                    names.add(name)
                    pending.append(name)
        if any(toolkit.tools.fullmatch(name) for name in names):
            # The cuda-toolkit package brings NVIDIA's libraries through its extras.
            names.update(filter(toolkit.is_nvidias, stack))
        return names - {torch_member.name}

    def _smaller_build_note(self, torch_member: Member, stack: Stack) -> Finding:
        """Say how much a CPU build of torch would save."""
        names = self._brought_by(torch_member, stack)
        size = sum(stack[name].size for name in names)
        saving = f"{len(names)} GPU packages"
        if size > 5e7:
            saving += f" ({size / 1e9:.1f} GB)"
        message = (
            f"{torch_member} is a GPU build, which also runs on the CPU; PyTorch's CPU index "
            f"(--indexes pypi,pytorch) has a smaller one, which would save {saving}"
        )
        return Finding(Code.UNUSED_GPU_CODE, "note", torch_member.name, message)

    def obstacle(self, recipe: Recipe) -> Objection | None:
        if recipe.without_gpu:
            return None
        return Objection(Code.NEEDS_GPU, "it can be built only for GPUs")
