"""What cwlock knows about torch: which packages extend it, and which releases they need."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from cwlock.binary.facts import Library
from cwlock.compat.model import Member, Stack
from cwlock.dotted import Dotted, cuda_in
from cwlock.findings import Code, Finding
from cwlock.knowledge.base import Knowledge
from cwlock.knowledge.recipes import Recipe
from cwlock.target.amd import rocm_in
from cwlock.target.host import LINUX_X86
from cwlock.target.model import Target
from cwlock.target.names import normalise

NAME = "torch"

# torch's version in a label: `torch2.8`, `torch.2.11`, `pytorch_2.2`, `torch210` and `pt23`.
_LABEL = re.compile(r"(?:torch|pt)[._]?([12])\.?(\d{1,2})(?!\d)")
# Each group is named after a kind of device.
_DEVICE_LABEL = re.compile(r"(?P<amd>rocm)|(?P<intel>xpu)|(?P<nvidia>cu(?:da)?\.?\d)|(?P<none>cpu)")


class TorchConstraint(NamedTuple):
    """The releases of torch that an extension works with, by its own account.

    The solver obeys only a `certain` constraint. Any other leads to a warning.
    """

    releases: SpecifierSet
    reason: str
    certain: bool = True

    def allows(self, version: Version) -> bool:
        return self.releases.contains(version.base_version)


def declared_requirement(member: Member) -> Requirement | None:
    """Return the package's declared requirement on torch, if it has one."""
    return next((r for r in member.requires if normalise(r.name) == NAME), None)


def pins(member: Member, version: Version) -> bool:
    """Say whether the package requires exactly this release of torch."""
    declared = declared_requirement(member)
    if not declared:
        return False
    exact = (each.version for each in declared.specifier if each.operator == "==")
    return any(pinned.partition("+")[0] == str(version) for pinned in exact)


def links(library: Library) -> bool:
    """Say whether a library links torch."""
    return bool(library.abi) or any(NAME in name or "c10" in name for name in library.needs)


def gpu_builds(filenames: Iterable[str]) -> set[str]:
    """Return the kinds of GPU (cuda, hip or xpu) that these libraries of torch are for."""
    matches = (re.match(r"(?:lib)?(?:torch|c10)_(cuda|hip|xpu)", name) for name in filenames)
    return {match[1] for match in matches if match}


def links_gpu_build(library: Library) -> bool:
    return bool(gpu_builds(library.needs))


def libraries_for(version: Version, libraries: Iterable[Library]) -> list[Library]:
    """Return the libraries that link torch and would be loaded with this version of it.

    Some wheels hold a library for each release of torch, and load only the one named after it.
    """
    series = {each: _series_in_path(each) for each in libraries if links(each)}
    if len(set(series.values()) - {None}) < 2:
        return list(series)
    wanted = (str(version.major), str(version.minor))
    return [library for library, named in series.items() if named in (None, wanted)]


def _series_in_path(library: Library) -> tuple[str, str] | None:
    """Return the major and minor version of torch that a library's path names last, if any."""
    labels = _LABEL.findall(library.path)
    return labels[-1] if labels else None


def is_flavour(version: Version) -> bool:
    """Say whether this is a final release with one of PyTorch's own GPU labels, such as cu128."""
    has_label = re.fullmatch(r"cu\d+|rocm[\d.]+|xpu", version.local or "")
    return bool(has_label) and not version.is_prerelease


def labelled_device(version: Version) -> str:
    """Return the kind of device that a version's label names, or "" if it names none."""
    match = _DEVICE_LABEL.search(version.local or "")
    return str(match.lastgroup) if match else ""


def labelled_rocm(version: Version) -> Dotted | None:
    """Return the ROCm release that a version's label names, such as 6.4 for 2.8.0+rocm6.4."""
    return rocm_in(version.local or "")


def flavours_export_alike(version: Version, knowledge: Knowledge) -> bool:
    """Say whether every flavour of this release exports the same symbols.

    That fails only for the release in which some flavours had moved to the C++11 string ABI.
    """
    return f"{version.major}.{version.minor}" not in knowledge.framework.cxx11_sooner.values()


def is_extension(member: Member) -> bool:
    """Say whether the package's native code runs inside torch, and so needs torch's CUDA."""
    if member.name == NAME:
        return False
    if member.facts is None:
        return not member.is_pure and bool(
            declared_requirement(member) or NAME in (member.version.local or "")
        )
    return any(map(links, member.facts.libraries))


def builds_against(script: str, build_requires: Iterable[str]) -> bool:
    """Say whether a source build needs torch, given its setup script and build requirements.

    Extensions often import torch in setup.py without declaring it.
    """
    declared = any(re.match(r"(?i)torch(?![\w.-])", line) for line in build_requires)
    return declared or bool(re.search(r"(?m)^\s*(import|from)\s+torch\b", script))


def cxx_standard(script: str) -> int:
    """Return the newest C++ standard that a setup script names for a torch extension, or 0.

    It is 0 too if the script computes one, or if the extension uses only torch's stable interface,
    whose headers take older standards.
    """
    code = re.sub(r"(?m)(^|\s)#.*", "", script)
    if not re.search(r"\b(Cpp|CUDA)Extension\b", code):
        return 0
    if re.search("TORCH_TARGET_VERSION|TORCH_STABLE_ONLY", code):
        return 0
    standards = re.findall(r"[-/]std[=:](?:(?:c|gnu)\+\+(\d\d)\b)?", code)
    return max(map(int, standards)) if standards and all(standards) else 0


def pinned_flavours(lines: Iterable[str]) -> set[Dotted]:
    """Return the CUDA releases that requirements such as torch==2.8.0+cu128 ask for."""
    pins = (re.match(r"torch\s*==\s*[\w.]+\+(cu\d+)", line) for line in lines)
    return {release for pin in pins if pin and (release := cuda_in(pin[1]))}


def compiles_for(sm: int, recipe: Recipe, version: Version | None, knowledge: Knowledge) -> bool:
    """Say whether this version of torch lets an extension be built for an SM.

    With no version, the question is whether any release does.
    """
    releases = knowledge.framework.accepts.get(str(sm))
    if releases is None or not recipe.syntax or recipe.syntax.name != NAME:
        return True
    if version is None:
        # The table writes "<0" for an SM that no release accepts.
        return releases != "<0"
    return releases.contains(version.base_version)


def labelled_series(version: Version) -> tuple[int, ...]:
    """Return the version of torch that a label names, such as (2, 8), or an empty tuple."""
    label = _LABEL.search(version.local or "")
    return tuple(map(int, label.groups())) if label else ()


def first_with_cxx11(target: Target, knowledge: Knowledge) -> Version:
    """Return the first release of torch whose build for the target has the C++11 string ABI."""
    history, device = knowledge.framework, target.device
    if target.host.platform != LINUX_X86:
        return Version("0")
    flavour = str(device.cuda_toolkit or device.tag)
    return Version(str(history.cxx11_sooner.get(flavour) or history.cxx11_from))


def constraints(member: Member, target: Target, knowledge: Knowledge) -> Iterator[TorchConstraint]:
    """Give the limits on torch's version that an extension's files or label show."""
    if member.name == NAME or knowledge.traits(member.name).optional_kernels:
        return
    compiled = [library for library in member.libraries if library.groups and library.abi == "c++"]
    if series := _compiled_for(member):
        is_stable = not compiled and any(library.abi == "stable" for library in member.libraries)
        specifier = f">={series}" if is_stable else f"=={series}.*"
        yield TorchConstraint(SpecifierSet(specifier), f"was compiled for torch {series}")
    if target.host.platform == LINUX_X86:
        yield from _string_abi_constraints(member, compiled, target, knowledge)


def _compiled_for(member: Member) -> str:
    """Return the version of torch that the build record or the label names, or ""."""
    if member.facts and member.facts.framework:
        return member.facts.framework
    return ".".join(map(str, labelled_series(member.version)))


def _string_abi_constraints(
    member: Member, compiled: list[Library], target: Target, knowledge: Knowledge
) -> Iterator[TorchConstraint]:
    """An extension must use the same ABI for std::string as torch, which changed it once."""
    uses_cxx11 = {library.cxx11 for library in compiled} - {None}
    # A package that does not require torch may never load these libraries.
    certain = bool(declared_requirement(member)) or not uses_cxx11
    label = re.search(r"cxx11abi(true|false)", member.version.local or "")
    if label and not uses_cxx11:
        uses_cxx11 = {label[1] == "true"}
    if len(uses_cxx11) != 1:
        return
    first = first_with_cxx11(target, knowledge)
    if True in uses_cxx11:
        yield TorchConstraint(SpecifierSet(f">={first}"), "uses the C++11 string ABI", certain)
    else:
        reason = "uses the string ABI from before C++11"
        yield TorchConstraint(SpecifierSet(f"<{first}"), reason, certain)


def abi_findings(stack: Stack, target: Target, knowledge: Knowledge) -> Iterator[Finding]:
    """Find the extensions that are declared or labelled for another version of torch."""
    if NAME not in stack:
        return
    version = stack[NAME].version
    spellings = (version, Version(version.base_version))
    for member in stack.values():
        declared = declared_requirement(member)
        if (
            declared
            and is_extension(member)
            and not any(declared.specifier.filter(spellings, prereleases=True))
        ):
            message = f"{member} is compiled for torch{declared.specifier}, not {version}"
            hint = f"use a release of {member.name} that is built for this torch"
            yield Finding(Code.TORCH_ABI, "error", member.name, message, hint)
            continue
        for constraint in constraints(member, target, knowledge):
            if not constraint.allows(version):
                yield Finding(
                    Code.TORCH_ABI,
                    "error" if constraint.certain else "warning",
                    member.name,
                    f"{member} {constraint.reason}, but this stack has torch {version}",
                    f"use torch{constraint.releases}, another build, or --build {member.name}",
                )
