"""The judge for NVIDIA GPUs."""

from collections.abc import Iterator

from packaging.version import Version

from cwlock.binary.facts import Facts
from cwlock.compat import loader, torch
from cwlock.compat.model import (
    BuildForecast,
    Fault,
    Judgement,
    Member,
    Objection,
    Scanned,
    Stack,
    Unread,
    Weight,
)
from cwlock.compat.nvidia import compilers, kernels, labels, libraries, reading, search_paths
from cwlock.compat.nvidia.builds import Builder
from cwlock.compat.nvidia.supply import Supply
from cwlock.dotted import Dotted
from cwlock.findings import Code, Finding, OtherCuda, Remedy, Severity, UpgradeDriver, Verdict
from cwlock.knowledge.base import Knowledge
from cwlock.knowledge.recipes import Recipe
from cwlock.knowledge.rules import Rule
from cwlock.target import gpus
from cwlock.target.host import LINUX_ARM, Host
from cwlock.target.model import Nvidia

# This stands for the newest release of a CUDA major, where only the major is known.
_LAST_MINOR = 99


def _is_other_major(member: Member, majors: frozenset[int]) -> bool:
    """Say whether the member's CUDA majors and these are both known, and have none in common."""
    own = member.judgement.majors
    return bool(own and majors) and own.isdisjoint(majors)


class NvidiaJudge:
    """Judges by kernels where a package was scanned, and by its name and label where not."""

    def __init__(self, host: Host, device: Nvidia, knowledge: Knowledge) -> None:
        self._host = host
        self._device = device
        self._knowledge = knowledge
        self._flavour = device.flavour

    def label_rank(self, version: Version, beside_pypi: bool) -> int:
        """Rank PyPI's file first, since only a look inside tells whether it is the same build."""
        if "cpu" in (version.local or ""):
            return 4
        is_other = labels.labelled_release(version) not in (None, self._flavour)
        return 2 * beside_pypi + is_other

    # One package

    def judge(self, member: Member) -> Judgement:
        name, evidence = member.name, member.evidence
        if maker := labels.other_maker(member, self._knowledge):
            text, hint = f"{{it}} is built for {maker} GPUs", "use a CUDA build"
            return Judgement.missing(name, text, hint)
        if finding := loader.other_platform(member, self._host):
            return Judgement("missing", (finding,))
        has_kernels = member.facts and member.facts.has_kernels
        if self._knowledge.toolkit.is_nvidias(name) and not has_kernels:
            judgement = self._nvidia_wheel_by_name(member)
        elif isinstance(evidence, Unread):
            judgement = self._by_label(member, evidence)
        else:
            judgement = self._by_facts(member, loader.loadable(member.facts or Facts(), self._host))
        driver_major = self._device.driver_cuda.major
        if min(judgement.majors, default=0) <= driver_major:
            return judgement
        finding = self._driver_finding(name, min(judgement.majors))
        return judgement._replace(findings=(finding, *judgement.findings))

    def _driver_finding(self, name: str, major: int) -> Finding:
        """Report a package that is built for a newer CUDA major than the driver supports."""
        device, toolkits = self._device, self._device.hardware.toolkits
        text = f"{{it}} is built for CUDA {major}, which driver {device.driver} "
        if not toolkits.knows(device.driver):
            text += "may not run: cwlock knows neither of them"
            hint = f"it runs if nvidia-smi shows CUDA {major}; in that case, pass --cuda {major}.0"
            return Finding.about(name, Code.UNVERIFIED, "warning", text, hint)
        remedy: Remedy = f"use a driver for which nvidia-smi shows CUDA {major}"
        if major <= toolkits.all[-1].cuda.major:
            needed = toolkits.driver_for(Dotted(major, 0))
            remedy = UpgradeDriver(needed, device.driver_level.cuda.major)
        return Finding.about(name, Code.DRIVER_TOO_OLD, "error", f"{text}cannot run", remedy)

    def _by_facts(self, member: Member, facts: Facts) -> Judgement:
        name, device, traits = member.name, self._device, self._knowledge.traits(member.name)
        loaded = kernels.loaded_libraries(name, member.version, facts, device, self._knowledge)
        core = kernels.core_groups(loaded, traits)
        release = facts.release or labels.labelled_release(member.version)
        judgement = Judgement("none", built_with=str(release or facts.cuda), loaded=loaded)
        if linked := labels.linked_majors(loaded):
            judgement = judgement._replace(
                majors=linked, self_contained=labels.brings_runtime(loaded)
            )
        elif major := labels.named_major(name, self._knowledge, member.version):
            judgement = judgement._replace(majors=frozenset([major]), self_contained=not core)
        elif core:
            # With the runtime linked in, only the code itself tells which toolkit made it.
            by_ptx = {device.hardware.toolkits.major_of_ptx(g.ptx_isa) for g in core if g.ptx_isa}
            majors = [release.major] if release else filter(None, by_ptx)
            judgement = judgement._replace(majors=frozenset(majors))
        if core:
            found = kernels.Kernels(name, device, loaded, core, release)
            findings = tuple(found.findings())
            return judgement._replace(verdict=found.verdict, findings=findings, images=found.images)
        if facts.has_kernels and traits.library_per_cuda:
            text = f"{{it}} has no library for CUDA {self._flavour}"
            finding = Finding.about(
                name, Code.NO_KERNEL_IMAGE, "error", text, "use a newer release"
            )
            return judgement._replace(verdict="missing", findings=(finding,))
        return judgement._replace(findings=(self._cpu_only(name),) if traits.gpu_builds else ())

    def _by_label(self, member: Member, evidence: Unread) -> Judgement:
        name, version, knowledge = member.name, member.version, self._knowledge
        release = labels.labelled_release(version)
        major = labels.labelled_major(version) or labels.named_major(name, knowledge, version)
        if knowledge.traits(name).framework:
            if evidence.built_with == "cpu" or (version.local or "").startswith("cpu"):
                return Judgement("none", (self._cpu_only(name),), built_with="cpu")
            release = release or labels.required_release(member.requires, knowledge)
            release = release or evidence.release
            major = release.major if release else major
        elif not major and torch.is_extension(member):
            major = labels.required_major(member.requires, knowledge)
        majors = frozenset([major] if major else [])
        return Judgement(built_with=str(release or ""), majors=majors, self_contained=False)

    def _nvidia_wheel_by_name(self, member: Member) -> Judgement:
        """Judge one of NVIDIA's own wheels by its name and version, without its kernels.

        A library that is older than the GPU's generation still runs on it, through the PTX that it
        keeps.
        """
        name, device, toolkit = member.name, self._device, self._knowledge.toolkit
        major = labels.labelled_major(member.version) or labels.named_major(name, self._knowledge)
        majors = frozenset([major] if major else [])
        if major is None or not toolkit.libraries.fullmatch(name):
            return Judgement("none", majors=majors)
        for gpu in device.gpus:
            if gpu.last and gpu.last.major < major:
                text = f"{{it}} belongs to CUDA {major}, which dropped sm_{gpu.sm}"
                hint = kernels.other_build(gpu)
                return Judgement.missing(name, text, hint)._replace(majors=majors)
        release = self._flavour if major == device.cuda.major else Dotted(major, _LAST_MINOR)
        if toolkit.versioned_as_cuda.fullmatch(name):
            release = Dotted(member.version.major, member.version.minor)
        newest = max(device.hardware.first_of_major(gpu).first for gpu in device.gpus)
        verdict: Verdict = "native" if release >= newest else "jit"
        return Judgement(verdict, majors=majors)

    def _cpu_only(self, name: str) -> Finding:
        traits = self._knowledge.traits(name)
        severity: Severity = "error" if traits.framework else "warning"
        message = f"this build of {name} is CPU-only"
        hint = traits.gpu_builds or "use a CUDA build"
        return Finding(Code.CPU_ONLY, severity, name, message, hint)

    def objections(self, member: Member, origin: str) -> Iterator[Objection]:
        name, judgement, flavour = member.name, member.judgement, self._flavour
        traits, is_extension = self._knowledge.traits(name), torch.is_extension(member)
        if traits.framework:
            # It must be the build for the target's release, and not only for its major.
            if judgement.built_with == "cpu":
                reason = f"{origin} build for {self._host.platform.name} is CPU-only"
                yield Objection(Code.CPU_ONLY, reason)
            elif judgement.release not in (None, flavour):
                reason = f"{origin} build is CUDA {judgement.release}, not {flavour}"
                yield Objection(Code.CUDA_MISMATCH, reason)
            return
        is_scanned = isinstance(member.evidence, Scanned)
        if is_scanned and is_extension and not self._is_built_for_flavour(judgement):
            reason = f"another index has the build for CUDA {flavour}"
            yield Objection(Code.CUDA_MISMATCH, reason, weight=Weight.IF_REPLACEABLE)
        if _is_other_major(member, frozenset([flavour.major])) and not traits.optional_kernels:
            reason = f"it is built for CUDA {min(judgement.majors)}, not {flavour.major}"
            is_named = labels.named_major(name, self._knowledge, member.version)
            if is_extension:
                yield Objection(Code.CUDA_MISMATCH, reason, self._cuda_for(judgement))
            elif is_scanned and not judgement.self_contained and not is_named:
                # It does not run inside torch, so the target's major is only a preference.
                yield Objection(Code.CUDA_MISMATCH, reason, weight=Weight.PREFERENCE)

    def _is_built_for_flavour(self, judgement: Judgement) -> bool:
        """Say whether a wheel is for the target's CUDA release, as far as its files show."""
        if judgement.release:
            return judgement.release == self._flavour
        # A wheel of the right major that needs PTX may be from an earlier release of that major.
        return judgement.majors == {self._flavour.major} and judgement.verdict != "jit"

    def _cuda_for(self, judgement: Judgement) -> Remedy:
        """Suggest the CUDA release with which this wheel would serve the GPUs, if there is one."""
        toolkits = self._device.hardware.toolkits
        built_for = judgement.release or Dotted(min(judgement.majors), _LAST_MINOR)
        release = toolkits.flavour_for(built_for)
        serves = all(gpu.compiled_by(release) for gpu in self._device.gpus)
        return OtherCuda(release) if serves and judgement.verdict in ("native", "unknown") else ""

    # A stack

    def review(self, stack: Stack) -> Iterator[Finding]:
        yield from self._device_findings()
        for member in stack.values():
            yield from self._mismatch_findings(member, stack)
            yield from compilers.ptxas_findings(member, self._device, self._knowledge)

    def _device_findings(self) -> Iterator[Finding]:
        device, platform = self._device, self._host.platform
        unlisted = [f"sm_{sm}" for sm in device.sms if sm not in device.hardware.gpus]
        if device.cuda > device.hardware.toolkits.all[-1].cuda:
            unlisted.append(f"CUDA {device.cuda}")
        if unlisted:
            message = f"cwlock does not know {' and '.join(unlisted)}, so it guesses which "
            message += "driver and toolkit are needed; kernels are still checked as usual"
            hint = "check the spelling, upgrade cwlock, or describe it in the settings"
            yield Finding(Code.UNVERIFIED, "warning", None, message, hint)
        for gpu in device.gpus:
            if gpu.arm_only and platform != LINUX_ARM:
                products = gpu.products or device.hardware.gpu(gpu.alias or gpu.sm).products
                message = f"sm_{gpu.sm} machines are Arm, and this target is {platform.name}"
                option = f"--platform {LINUX_ARM.name}"
                if products:
                    option = f"--gpu {gpus.slug(products[0])}"
                hint = f"to lock for such a machine, use {option}"
                yield Finding(Code.PLATFORM_MISMATCH, "warning", None, message, hint)
            if device.driver < (needed := device.hardware.toolkits.driver_for(gpu.first)):
                message = f"driver {device.driver} is older than sm_{gpu.sm} GPUs"
                yield Finding(Code.DRIVER_TOO_OLD, "warning", None, message, UpgradeDriver(needed))

    def _mismatch_findings(self, member: Member, stack: Stack) -> Iterator[Finding]:
        """Report a package that is built for another CUDA major than torch.

        If the stack has no torch, an extension is compared with the target instead.
        """
        name, toolkit, torch_member = member.name, self._knowledge.toolkit, stack.get(torch.NAME)
        theirs = torch_member.judgement.majors if torch_member else frozenset([self._flavour.major])
        if not _is_other_major(member, theirs) or toolkit.is_nvidias(name):
            return
        severity: Severity = "error"
        own = member.judgement.majors
        if not torch.is_extension(member):
            present = filter(toolkit.libraries.fullmatch, stack)
            provided = {labels.named_major(library, self._knowledge) for library in present}
            if not torch_member or member.judgement.self_contained or own & provided:
                return
            # Of an unread stranger, a label does not show that it lacks a runtime of its own.
            is_known = not member.is_unread or self._knowledge.is_for_gpus(name)
            severity = "error" if member.requested and is_known else "warning"
        other = f"{torch.NAME} for" if torch_member else "the target is"
        yield Finding(
            Code.CUDA_MISMATCH,
            severity,
            name,
            f"{member} is built for CUDA {min(own)}, and {other} CUDA {min(theirs)}",
            f"use a CUDA {min(theirs)} build of {name}, or a CUDA {min(own)} {torch.NAME}",
        )

    def faults(self, stack: Stack, is_whole: bool) -> Iterator[Fault]:
        # A package for another CUDA major lacks every library, and has one finding for all that.
        mismatched = {f.package for m in stack.values() for f in self._mismatch_findings(m, stack)}
        supply = self._supply(stack)
        faults = (*libraries.faults(supply, is_whole), *search_paths.faults(supply))
        return (fault for fault in faults if fault.finding.package not in mismatched)

    def needing_scan(self, stack: Stack) -> set[str]:
        return reading.needing_scan(self._supply(stack))

    def full_scan_reason(self, stack: Stack, is_whole: bool) -> str:
        return reading.full_scan_reason(self._supply(stack), is_whole)

    def _supply(self, stack: Stack) -> Supply:
        return Supply(stack, self._host, self._device, self._knowledge)

    def compiler_findings(self, rule: Rule, member: Member, stack: Stack) -> Iterator[Finding]:
        if member.judgement.verdict != "missing":
            yield from compilers.rule_findings(
                rule, member.name, stack, self._device, self._knowledge
            )

    # Source builds

    def adapted(self, recipe: Recipe) -> Recipe:
        return recipe

    def obstacle(self, recipe: Recipe) -> Objection | None:
        cause = Builder(
            self._retargeted(recipe) or recipe, self._device, self._knowledge
        ).obstacle()
        return Objection.to_building(cause) if cause else None

    def plan(self, recipe: Recipe, torch_version: Version | None) -> BuildForecast:
        freed = self._retargeted(recipe)
        plan = Builder(freed or recipe, self._device, self._knowledge, torch_version).plan()
        return plan._replace(retargets=bool(freed))

    def _retargeted(self, recipe: Recipe) -> Recipe | None:
        """The recipe without its fixed list of GPUs, if that is in the way and can be replaced."""
        if not recipe.fixed_list or self._host.platform.is_windows:
            return None
        if not Builder(recipe, self._device, self._knowledge).obstacle():
            return None
        lowest = max(recipe.lowest, min(recipe.offers, default=0))
        return recipe._replace(offers=(), toolkit_from=(), lowest=lowest)
