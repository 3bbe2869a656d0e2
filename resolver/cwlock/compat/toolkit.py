"""Which CUDA a package belongs to, from its name, its requirements or its binaries."""

import functools
import re
from collections.abc import Iterable

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from cwlock import data
from cwlock.binary.facts import Library
from cwlock.compat import rules
from cwlock.target import cuda
from cwlock.target.cuda import Dotted

# These three libraries are numbered as the toolkit is; cuFFT, cuDNN and the rest are not.
_LINKED = re.compile(r"(?:lib)?(?:cudart|cublas|cublasLt|nvrtc)(?:\S*\.so\.|64_)(1\d|9)")
_IN_NAME = re.compile(r"-cu(?:da)?(1\d)x?(?:-|$)")


@functools.cache
def is_a(kind: str, name: str) -> bool:
    """Whether a package matches one of the patterns in the [toolkit] table of rules.toml."""
    return bool(re.fullmatch(data.table("rules")["toolkit"][kind], name))


def is_nvidias(name: str) -> bool:
    return is_a("libraries", name) or is_a("tools", name)


def is_near_gpus(name: str, requirements: Iterable[Requirement]) -> bool:
    """Such a project may gain GPU code in any release, so it is never taken as plain."""
    names = (name, *(requirement.name.lower() for requirement in requirements))
    return any(is_a("near-gpus", each) for each in names)


def brings_compiler(name: str) -> bool:
    return any(name in table["packages"] for table in data.table("rules")["compiler"])


def named_major(name: str, version: Version | None = None) -> int | None:
    """The CUDA major whose libraries this package is, or opens at run time."""
    if match := _IN_NAME.search(name):
        return int(match[1])
    if is_a("libraries", name):
        return int(data.table("rules")["toolkit"]["unsuffixed-major"])
    for versions, major in rules.traits(name).get("loads-cuda", {}).items():
        if version and rules.within(version, versions):
            return int(major)
    return None


def linked_majors(libraries: Iterable[Library]) -> frozenset[int]:
    matches = (_LINKED.match(name) for library in libraries for name in library.needs)
    return frozenset(int(match[1]) for match in matches if match)


def brings_runtime(libraries: Iterable[Library]) -> bool:
    """auditwheel renames each library that it copies into a wheel, as in libcudart-c64a25f3.so."""
    needs = (name for library in libraries for name in library.needs if _LINKED.match(name))
    return all(re.search(r"[-.][0-9a-f]{8}\.so", name) for name in needs)


def labelled_release(version: Version) -> Dotted | None:
    return cuda.from_tag(version.local or "")


def labelled_major(version: Version) -> int | None:
    """Also reads the labels that give no minor, such as flash-attn's `+cu12torch2.8`."""
    match = re.search(r"cu(?:da)?\.?(1\d)", version.local or "")
    return int(match[1]) if match else None


def required_release(requirements: Iterable[Requirement]) -> Dotted | None:
    """The CUDA release that exact pins of NVIDIA's runtime give away."""
    for requirement in requirements:
        if is_a("versioned-as-cuda", canonicalize_name(requirement.name)):
            for specifier in requirement.specifier:
                match = re.match(r"(\d+)\.(\d+)", specifier.version)
                if match and specifier.operator == "==":
                    return Dotted(int(match[1]), int(match[2]))
    return None


def required_major(requirements: Iterable[Requirement]) -> int | None:
    """The CUDA major that NVIDIA libraries and `[cu13]` extras agree on, if they do."""
    majors = set()
    for requirement in requirements:
        name = canonicalize_name(requirement.name)
        if is_a("libraries", name):
            majors.add(named_major(name))
        majors |= {int(extra[2:]) for extra in requirement.extras if re.fullmatch(r"cu1\d", extra)}
    return majors.pop() if len(majors) == 1 else None
