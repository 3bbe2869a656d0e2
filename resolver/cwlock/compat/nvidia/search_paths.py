"""Packages that leave it to the loader to find NVIDIA's libraries, as TensorFlow does.

Most packages load the wheels' libraries from Python, by their full paths. These do not, so a wheel
serves them only if its folder is on a search path.
"""

import re
from collections.abc import Iterator

from packaging.version import Version

from cwlock.binary.facts import Facts
from cwlock.compat import torch
from cwlock.compat.model import Bound, Fault, Member
from cwlock.compat.nvidia.supply import LibraryFile, Supply
from cwlock.findings import Code, Finding, Severity
from cwlock.knowledge.packages import Opened, Traits
from cwlock.target.names import name_in

_CUDNN = "nvidia-cudnn"


def faults(supply: Supply) -> Iterator[Fault]:
    for member in supply.stack.values():
        traits = supply.knowledge.traits(member.name)
        if not traits.by_search_path or member.judgement.verdict not in ("native", "jit"):
            continue
        if opened := traits.opened_by(member.version):
            yield from _opened_by_name(supply, member, traits, opened)
        elif torch.NAME not in supply.stack:
            # Whoever has torch imports it first, and it loads the wheels' libraries.
            needs = (name for library in member.judgement.loaded for name in library.needs)
            yield from _out_of_reach(supply, member, supply.files_among(needs), traits)


def _opened_by_name(
    supply: Supply, member: Member, traits: Traits, opened: Opened
) -> Iterator[Fault]:
    files = supply.files_among(opened.files)
    if supply.host.platform.is_windows:
        yield _without_libraries(supply, member, traits, opened, [])
        return
    if absent := [files[file] for file in sorted(files) if not supply.suppliers(file, member)]:
        yield _without_libraries(supply, member, traits, opened, absent)
    else:
        yield from _out_of_reach(supply, member, files, traits)
    for file in files:
        if file.wheel == _CUDNN:
            yield from _old_cudnn(member, supply.wheels_with(file), opened)


def _without_libraries(
    supply: Supply, member: Member, traits: Traits, opened: Opened, absent: list[str]
) -> Fault:
    """The package says nothing, and uses the CPU."""
    cuda = f"CUDA {member.judgement.cuda}" if member.judgement.cuda else "CUDA"
    system = f"{cuda} and cuDNN {opened.cudnn}"
    message = f"{member} runs only on the CPU, unless the machine has {system}"
    if absent:
        message += f": nothing in this stack supplies {', '.join(absent)}"
    hint = f"install {system} on the machine"
    extra = re.compile(rf"""extra\s*==\s*["']{re.escape(traits.cuda_extra)}["']""")
    brought = (name_in(line) for line in member.lines if extra.search(line))
    if absent and any(map(supply.knowledge.toolkit.is_nvidias, brought)):
        hint = f"ask for {member.name}[{traits.cuda_extra}]"
    return Fault(Finding(Code.CPU_ONLY, "warning", member.name, message, hint))


def _out_of_reach(
    supply: Supply, member: Member, files: dict[LibraryFile, str], traits: Traits
) -> Iterator[Fault]:
    """Report the libraries that are installed as wheels, in folders which it does not search."""
    searched = _searched(supply, member, traits)
    unreached = [
        file
        for file in sorted(files)
        if supply.wheels_with(file) and supply.folder(file, member) not in (searched or ())
    ]
    if not unreached:
        return
    remedy = supply.search_path(unreached, member)
    names = ", ".join(files[file] for file in unreached)
    severity: Severity = "warning"
    message = f"{member} does not look for {names} where NVIDIA's wheels put them"
    if searched is None:
        severity = "note"
        message = f"{member}'s search path was not read, so it may not find NVIDIA's wheels"
    message += f"; `cwlock run` sets {remedy.variable} for it"
    yield Fault(Finding(Code.MISSING_LIBRARY, severity, member.name, message, remedy))


def _searched(supply: Supply, member: Member, traits: Traits) -> set[str] | None:
    """Return the wheels' folders in which the package looks, or None if that is not known."""
    if supply.host.platform.is_windows:
        # A DLL has no search path of its own.
        return set()
    pattern, facts = traits.by_search_path, member.facts
    if not (pattern and facts) or facts.search_paths is None:
        return None
    searched = {
        folder
        for path, folders in facts.search_paths
        if pattern.fullmatch(path.rpartition("/")[2])
        for folder in folders
    }
    is_cut = any(each.cut and pattern.fullmatch(each.name) for each in facts.libraries)
    return None if is_cut and not searched else searched


def _old_cudnn(member: Member, wheels: list[Member], opened: Opened) -> Iterator[Fault]:
    """It refuses a cuDNN older than the one that it was compiled with."""

    def suits(version: Version, _: Facts | None) -> bool:
        return version.release >= opened.cudnn

    if not wheels or any(suits(wheel.version, None) for wheel in wheels):
        return
    wheel = wheels[0]
    text, why = f"{wheel.name}>={opened.cudnn}", f"it was compiled with cuDNN {opened.cudnn}"
    message = f"{member} was compiled with cuDNN {opened.cudnn}, and refuses {wheel} on the GPU"
    hint = f"use {text}, or an older {member.name}"
    finding = Finding(Code.MISSING_LIBRARY, "warning", member.name, message, hint)
    yield Fault(finding, (Bound(member.name, wheel.name, text, why, suits, certain=False),))
