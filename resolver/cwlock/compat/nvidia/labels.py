"""Which CUDA a package belongs to, from its name, its label, its requirements or its binaries."""

import re
from collections.abc import Iterable

from packaging.requirements import Requirement
from packaging.version import Version

from cwlock.binary.facts import Library
from cwlock.compat.model import Member
from cwlock.dotted import Dotted, cuda_in
from cwlock.knowledge.base import Knowledge
from cwlock.knowledge.versions import within
from cwlock.target.markers import normalise

# These three libraries are numbered as the toolkit is; cuFFT, cuDNN and the rest are not.
_LINKED = re.compile(r"(?:lib)?(?:cudart|cublas|cublasLt|nvrtc)(?:\S*\.so\.|64_)(1\d|9)")
_IN_NAME = re.compile(r"-cu(?:da)?(1\d)x?(?:-|$)")


def named_major(name: str, knowledge: Knowledge, version: Version | None = None) -> int | None:
    """The CUDA major whose libraries this package is, or opens at run time."""
    if match := _IN_NAME.search(name):
        return int(match[1])
    if knowledge.toolkit.libraries.fullmatch(name):
        return knowledge.toolkit.unsuffixed_major
    rows = knowledge.traits(name).loads_cuda
    return next((major for versions, major in rows if version and within(version, versions)), None)


def linked_majors(libraries: Iterable[Library]) -> frozenset[int]:
    matches = (_LINKED.match(name) for library in libraries for name in library.needs)
    return frozenset(int(match[1]) for match in matches if match)


def brings_runtime(libraries: Iterable[Library]) -> bool:
    """auditwheel renames each library that it copies into a wheel, as in libcudart-c64a25f3.so."""
    needs = (name for library in libraries for name in library.needs if _LINKED.match(name))
    return all(re.search(r"[-.][0-9a-f]{8}\.so", name) for name in needs)


def labelled_release(version: Version) -> Dotted | None:
    return cuda_in(version.local) if version.local else None


def labelled_major(version: Version) -> int | None:
    """Also reads the labels that give no minor, such as flash-attn's `+cu12torch2.8`."""
    match = version.local and re.search(r"cu(?:da)?\.?(1\d)", version.local)
    return int(match[1]) if match else None


def required_release(requirements: Iterable[Requirement], knowledge: Knowledge) -> Dotted | None:
    """The CUDA release that exact pins of NVIDIA's runtime give away."""
    for requirement in requirements:
        if knowledge.toolkit.versioned_as_cuda.fullmatch(normalise(requirement.name)):
            for specifier in requirement.specifier:
                match = re.match(r"(\d+)\.(\d+)", specifier.version)
                if match and specifier.operator == "==":
                    return Dotted(int(match[1]), int(match[2]))
    return None


def required_major(requirements: Iterable[Requirement], knowledge: Knowledge) -> int | None:
    """The CUDA major that NVIDIA libraries and `[cu13]` extras agree on, if they do."""
    majors = set()
    for requirement in requirements:
        if knowledge.toolkit.libraries.fullmatch(name := normalise(requirement.name)):
            majors.add(named_major(name, knowledge))
        majors |= {int(extra[2:]) for extra in requirement.extras if re.fullmatch(r"cu1\d", extra)}
    return majors.pop() if len(majors) == 1 else None


def other_maker(member: Member, knowledge: Knowledge) -> str:
    """The maker whose GPUs alone the package is built for, unless that is NVIDIA."""
    libraries = member.facts.libraries if member.facts else ()
    needs = [name for library in libraries for name in library.needs]
    if any(library.groups for library in libraries) or any("cuda" in name for name in needs):
        return ""
    if any(lib.split or not all(b.is_intels for b in lib.bundles) for lib in libraries):
        return "AMD"
    for maker in knowledge.makers if needs or member.version.local else ():
        if maker.label.search(member.version.local or "") or any(map(maker.libraries.match, needs)):
            return maker.name
    return ""
