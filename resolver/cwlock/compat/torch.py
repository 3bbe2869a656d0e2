"""All that cwlock decides about torch by its name: who extends it, and which release each needs."""

import datetime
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
from cwlock.target.host import LINUX_X86
from cwlock.target.markers import normalise
from cwlock.target.model import Nvidia, Target

NAME = "torch"

# Release candidates of torch appear some weeks ahead, and extensions are built against them.
_HEAD_START = datetime.timedelta(days=35)
# `torch2.8`, `torch.2.11`, `torch210` and `pt23`.
_LABEL = re.compile(r"(?:torch|pt)\.?([12])\.?(\d{1,2})(?!\d)")


class Tie(NamedTuple):
    """The torch releases that an extension works with. An uncertain tie is an inference."""

    releases: SpecifierSet
    reason: str
    certain: bool = True

    def allows(self, version: Version) -> bool:
        return self.releases.contains(version.base_version)


def bound(member: Member) -> Requirement | None:
    return next((r for r in member.requires if normalise(r.name) == NAME), None)


def links(library: Library) -> bool:
    return bool(library.abi) or any(NAME in name or "c10" in name for name in library.needs)


def links_gpu_build(library: Library) -> bool:
    return any(re.match(r"(lib)?(torch|c10)_(cuda|hip|xpu)", name) for name in library.needs)


def is_extension(member: Member) -> bool:
    """Whether its native code runs inside torch, and so must share torch's CUDA."""
    if member.name == NAME:
        return False
    if member.facts is None:
        return not member.is_pure and bool(bound(member) or NAME in (member.version.local or ""))
    return any(map(links, member.facts.libraries))


def builds_against(script: str, build_requires: Iterable[str]) -> bool:
    """Extensions import torch in setup.py, often without declaring it."""
    declared = any(re.match(r"(?i)torch(?![\w.-])", line) for line in build_requires)
    return declared or bool(re.search(r"(?m)^\s*(import|from)\s+torch\b", script))


def pinned_flavours(lines: Iterable[str]) -> set[Dotted]:
    """The CUDA releases that requirements such as torch==2.8.0+cu128 ask for."""
    pins = (re.match(r"torch\s*==\s*[\w.]+\+(cu\d+)", line) for line in lines)
    return {release for pin in pins if pin and (release := cuda_in(pin[1]))}


def compiles_for(sm: int, recipe: Recipe, version: Version | None, knowledge: Knowledge) -> bool:
    """Whether this torch, or with None any, lets an extension be built for the SM."""
    releases = knowledge.framework.accepts.get(str(sm))
    if releases is None or not recipe.syntax or recipe.syntax.name != NAME:
        return True
    return releases.contains(version.base_version) if version else releases != "<0"


def ties(member: Member, target: Target, knowledge: Knowledge) -> Iterator[Tie]:
    """What an extension's files or label say of its torch, where its metadata does not."""
    if member.name == NAME or knowledge.traits(member.name).optional_kernels:
        return
    facts, local = member.facts, member.version.local or ""
    libraries = facts.libraries if facts else ()
    compiled = [library for library in libraries if library.groups and library.abi == "c++"]
    stable = not compiled and any(library.abi == "stable" for library in libraries)
    label, declared = _LABEL.search(local), bound(member)
    built_for = (facts.framework if facts else "") or (f"{label[1]}.{label[2]}" if label else "")
    is_capped = declared and any(each.operator[0] in "=<~" for each in declared.specifier)
    if built_for:
        specifier = f">={built_for}" if stable else f"=={built_for}.*"
        yield Tie(SpecifierSet(specifier), f"was compiled for torch {built_for}")
    elif compiled and member.uploaded and not is_capped:
        yield from _by_date(member.uploaded[:10], knowledge)
    switches = {library.cxx11 for library in compiled} - {None}
    if not switches and (named := re.search(r"cxx11abi(true|false)", local)):
        switches = {named[1] == "true"}
    if len(switches) == 1 and target.host.platform == LINUX_X86:
        history, device = knowledge.framework, target.device
        flavour = str(device.flavour) if isinstance(device, Nvidia) else device.tag
        first = history.cxx11_sooner.get(flavour, history.cxx11_from)
        if True in switches:
            yield Tie(SpecifierSet(f">={first}"), "uses the C++11 string ABI")
        else:
            yield Tie(SpecifierSet(f"<{first}"), "uses the string ABI from before C++11")


def _by_date(day: str, knowledge: Knowledge) -> Iterator[Tie]:
    horizon = datetime.date.fromisoformat(day) + _HEAD_START
    for release, date in knowledge.framework.released.items():
        if date > horizon:
            reason = f"uses torch's C++ ABI, and was built on {day}, before torch {release}"
            yield Tie(SpecifierSet(f"<{release}"), reason, certain=False)
            return


def abi_findings(stack: Stack, target: Target, knowledge: Knowledge) -> Iterator[Finding]:
    if NAME not in stack:
        return
    version = stack[NAME].version
    spellings = (version, Version(version.base_version))
    for member in stack.values():
        declared = bound(member)
        if (
            declared
            and is_extension(member)
            and not any(declared.specifier.filter(spellings, True))
        ):
            message = f"{member} is compiled for torch{declared.specifier}, not {version}"
            hint = f"take the {member.name} made for this torch"
            yield Finding(Code.TORCH_ABI, "error", member.name, message, hint)
            continue
        for tie in ties(member, target, knowledge):
            if not tie.allows(version):
                yield Finding(
                    Code.TORCH_ABI,
                    "error" if tie.certain else "warning",
                    member.name,
                    f"{member} {tie.reason}, and stands beside torch {version}",
                    f"use torch{tie.releases}, another build, or --build {member.name}",
                )
