"""One wheel against one target: the verdict, and what is wrong with the wheel on its own."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from packaging.version import Version

from cwlock.binary.facts import Facts, Group, Image, Library
from cwlock.compat import loading, rules, toolkit
from cwlock.findings import Finding, Verdict
from cwlock.target import cuda, gpus
from cwlock.target.cuda import Dotted
from cwlock.target.gpus import Gpu
from cwlock.target.model import Target

_UNKNOWN_VERSION = Version("0")


class Judgement(NamedTuple):
    """`images` are the targets of the core groups. `majors` are the CUDA majors it can work with,
    and `cuda` says so in a word. `self_contained` means that it needs no CUDA libraries beside it.
    """

    verdict: Verdict
    findings: tuple[Finding, ...] = ()
    images: tuple[Image, ...] = ()
    majors: frozenset[int] = frozenset()
    cuda: str = ""
    self_contained: bool = True


def judge(
    name: str, facts: Facts, target: Target, version: Version = _UNKNOWN_VERSION
) -> Judgement:
    traits = rules.traits(name)
    libraries = _loaded_libraries(facts, traits, version, target)
    core = _core_groups(libraries, traits)
    built_with = facts.release or toolkit.labelled_release(version)
    majors, self_contained = _majors(name, version, libraries, built_with, core)
    wheel = _Wheel(name, target, libraries, core, built_with)

    verdict: Verdict = "none"
    findings = [*too_new_for_driver(name, majors, target), *wheel.glibc_findings()]
    if core:
        outcomes = [wheel.core_outcome(gpu) for gpu in target.gpus]
        worst = max(outcomes, key=loading.BEST_FIRST.index)
        verdict = worst if worst in ("native", "jit") else "missing"
        findings += wheel.kernel_findings(outcomes)
    elif facts.has_kernels and "library-per-cuda" in traits:
        verdict = "missing"
        message = f"{name} has no library for CUDA {target.flavour}"
        findings.append(Finding("no-kernel-image", "error", name, message, "take a newer release"))
    elif "gpu-builds" in traits:
        findings.append(cpu_only(name))
    return Judgement(
        verdict,
        tuple(map(weighed, findings)),
        wheel.core_images,
        majors,
        str(built_with or "/".join(map(str, sorted(majors)))),
        self_contained,
    )


def rejects_early(name: str, library: Library, target: Target) -> bool:
    """Whether the first groups of a rule's core library already condemn the wheel."""
    if not re.fullmatch(rules.traits(name).get("core", ""), library.name):
        return False
    wide = [group for group in library.groups if _span(group) > 1]
    # Whether a Tegra loads desktop code depends on the toolkit, which is not known yet.
    return sum(group.containers for group in wide) >= 16 and any(
        not gpu.shares_from
        and not any(loading.loads(image, gpu, None) for group in wide for image in group.images)
        for gpu in target.gpus
    )


def weighed(finding: Finding) -> Finding:
    """As a note, where the package's kernels are optional."""
    if not rules.traits(finding.package or "").get("optional-kernels"):
        return finding
    return finding._replace(
        severity="note", message=f"{finding.message}; it works without these kernels", hint=""
    )


def cpu_only(name: str) -> Finding:
    return Finding(
        "cpu-only",
        "error" if rules.traits(name).get("framework") else "warning",
        name,
        f"this build of {name} is CPU-only",
        rules.traits(name).get("gpu-builds", "take a CUDA build"),
    )


def too_new_for_driver(name: str, majors: frozenset[int], target: Target) -> list[Finding]:
    if not majors or min(majors) <= target.driver_level.cuda.major:
        return []
    needed = cuda.driver_for(Dotted(min(majors), 0))
    return [
        Finding(
            "driver-too-old",
            "error",
            name,
            f"{name} is built for CUDA {min(majors)}, which driver {target.driver} cannot run",
            f"install driver {needed} or newer, or take a CUDA "
            f"{target.driver_level.cuda.major} build",
        )
    ]


def other_build(gpu: Gpu) -> str:
    toolkits = f"CUDA {gpu.last} or older" if gpu.last else "another release or CUDA"
    return f"take a build that has it, from {toolkits}"


def reach(images: tuple[Image, ...], sm: int) -> str:
    """Where a wheel's code lies, as seen from a GPU that it misses."""
    sms = sorted({image.sm for image in images})
    if sm > sms[-1]:
        return f"ends at sm_{sms[-1]}"
    if sm < sms[0]:
        return f"starts at sm_{sms[0]}"
    return "is for " + ", ".join(map(str, images))


def _span(group: Group) -> int:
    return len({image.sm // 10 for image in group.images if not image.is_ptx})


def _loaded_libraries(
    facts: Facts, traits: Mapping[str, Any], version: Version, target: Target
) -> list[Library]:
    """All but profilers, unless the package picks one by torch's CUDA release."""
    pattern = traits.get("library-per-cuda")
    if not pattern:
        return [lib for lib in facts.libraries if not toolkit.is_a("profiler-files", lib.path)]
    by_release = {
        release: library
        for library in facts.libraries
        if (match := re.fullmatch(pattern, library.name))
        and (release := cuda.from_tag("cu" + match[1]))
    }
    wanted = target.flavour
    if wanted not in by_release and rules.within(version, traits["nearest-library"]):
        near = sorted(release for release in by_release if release.major == wanted.major)
        lower = [release for release in near if release < wanted]
        wanted = lower[-1] if lower else next(iter(near), wanted)
    return [by_release[wanted]] if wanted in by_release else []


def _core_groups(libraries: list[Library], traits: Mapping[str, Any]) -> list[Group]:
    holders = [library for library in libraries if library.groups]
    named = [library for library in holders if re.fullmatch(traits.get("core", ""), library.name)]
    own = named or [library for library in holders if not library.is_vendored] or holders
    groups = [group for library in own for group in library.groups]
    widest = max(map(_span, groups), default=0)
    return groups if widest <= 1 else [group for group in groups if _span(group) == widest]


def _majors(
    name: str,
    version: Version,
    libraries: list[Library],
    built_with: Dotted | None,
    core: list[Group],
) -> tuple[frozenset[int], bool]:
    linked = toolkit.linked_majors(libraries)
    if linked:
        return linked, toolkit.brings_runtime(libraries)
    if major := toolkit.named_major(name, version):
        return frozenset([major]), not core
    # With the runtime linked in, only the code itself tells which toolkit made it.
    made_by = {cuda.major_of_ptx(group.ptx_isa) for group in core if group.ptx_isa}
    if core and built_with:
        made_by = {built_with.major}
    return frozenset(major for major in made_by if major), True


class _Wheel(NamedTuple):
    name: str
    target: Target
    libraries: list[Library]
    core: list[Group]
    built_with: Dotted | None

    @property
    def core_images(self) -> tuple[Image, ...]:
        """What every core group has; for a wheel of one-GPU groups, what any has."""
        sets = [set(group.images) for group in self.core]
        shared = set.intersection(*sets) if sets and _span(self.core[0]) > 1 else set()
        return tuple(sorted(shared or set().union(*sets)))

    def outcome(self, group: Group, gpu: Gpu) -> loading.Outcome:
        return loading.outcome(group, gpu, self.target.driver, self.built_with)

    def core_outcome(self, gpu: Gpu) -> loading.Outcome:
        decide = max if _span(self.core[0]) > 1 else min
        return decide((self.outcome(g, gpu) for g in self.core), key=loading.BEST_FIRST.index)

    def glibc_findings(self) -> Iterator[Finding]:
        """A manylinux tag can promise less than the symbols need, and `linux_*` says nothing."""
        needed = max((library.glibc for library in self.libraries if library.glibc), default=None)
        if needed and needed > self.target.glibc:
            yield Finding(
                "glibc-too-old",
                "error",
                self.name,
                f"{self.name} needs glibc {needed}, and the target has {self.target.glibc}",
                f"use a newer system (--glibc {needed}), or another build",
            )

    def kernel_findings(self, outcomes: list[loading.Outcome]) -> Iterator[Finding]:
        name, target = self.name, self.target
        by_ptx = [gpu.sm for gpu, o in zip(target.gpus, outcomes, strict=True) if o == "jit"]
        if by_ptx:
            message = f"{name} reaches {gpus.label(by_ptx)} only through PTX"
            hint = "it runs, after a slow first start while the driver compiles it"
            yield Finding("ptx-only", "warning", name, message, hint)
        for gpu, core in zip(target.gpus, outcomes, strict=True):
            if gpu.separate_stack and gpu.is_isolated(self.built_with) and core != "native":
                yield self._server_arm(gpu)
            if core == "missing":
                where = reach(self.core_images, gpu.sm)
                message = f"{name} has no code for sm_{gpu.sm}: it {where}"
                yield Finding("no-kernel-image", "error", name, message, other_build(gpu))
                continue
            yield from self._driver_findings(gpu, core)
            yield from self._sibling_findings(gpu)

    def _groups(self, gpu: Gpu, outcome: loading.Outcome) -> list[Group]:
        own = [library for library in self.libraries if not library.is_vendored]
        groups = [group for library in own for group in library.groups] or self.core
        return [group for group in groups if self.outcome(group, gpu) == outcome]

    def _driver_findings(self, gpu: Gpu, core: loading.Outcome) -> Iterator[Finding]:
        name, driver = self.name, self.target.driver
        if late := self._groups(gpu, "ptx-too-new"):
            isa = max(group.ptx_isa or Dotted(0, 0) for group in late)
            fatal = core == "ptx-too-new"
            yield Finding(
                "ptx-too-new",
                "error" if fatal else "warning",
                name,
                f"{'' if fatal else 'some of '}{name}'s kernels reach sm_{gpu.sm} only as "
                f"PTX {isa}, which driver {driver} cannot compile",
                f"use driver {needed} or newer (--driver {needed})"
                if (needed := cuda.driver_for_ptx(isa))
                else "use the newest driver",
            )
        if self._groups(gpu, "zstd-too-new"):
            yield Finding(
                "driver-too-old",
                "error" if core == "zstd-too-new" else "warning",
                name,
                f"{name} has kernels compressed with zstd, which driver {driver} cannot unpack",
                f"install driver {cuda.zstd_driver()} or newer",
            )

    def _sibling_findings(self, gpu: Gpu) -> Iterator[Finding]:
        lost = [g for g in self._groups(gpu, "missing") if loading.sibling_images(g, gpu)]
        if lost:
            images = sorted({str(i) for group in lost for i in loading.sibling_images(group, gpu)})
            count = sum(group.containers for group in lost)
            yield Finding(
                "partial-kernels",
                "warning",
                self.name,
                f"{self.name}'s {' and '.join(images)} kernels ({count} "
                f"group{'s' * (count > 1)}) do not load on sm_{gpu.sm}",
                "features that use them will fail; a CUDA 13 build may cover this GPU",
            )

    def _server_arm(self, gpu: Gpu) -> Finding:
        return Finding(
            "platform-mismatch",
            "error",
            self.name,
            f"{self.name} is built for Arm servers, whose CUDA libraries differ from those "
            f"of a {gpu.products[0]}",
            "take it from an index of Jetson builds, or build it on the device",
        )
