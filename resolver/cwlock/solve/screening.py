"""Ruling a candidate out for its CUDA on evidence that needs no scan."""

import re
from collections.abc import Callable, Iterator

from packaging.requirements import Requirement

from cwlock.compat import kernels, toolkit
from cwlock.compat.rules import traits
from cwlock.findings import Finding
from cwlock.index.page import File
from cwlock.solve.candidates import Candidate
from cwlock.solve.causes import Rejection
from cwlock.solve.requirements import normalise
from cwlock.target.model import Target


def by_label(candidate: Candidate, target: Target) -> Iterator[Rejection]:
    """From its name and version alone."""
    name, version = candidate.name, candidate.version
    if traits(name).get("framework") and version.local:
        yield from by_flavour(candidate, str(toolkit.labelled_release(version) or ""), target)
        if version.local.startswith(("cpu", "rocm", "xpu")):
            yield Rejection(candidate, "cpu-only", "it is not a CUDA build")
    major = toolkit.labelled_major(version) or toolkit.named_major(name, version)
    if major and not candidate.build and not traits(name).get("optional-kernels"):
        for finding in kernels.too_new_for_driver(name, frozenset([major]), target):
            yield from_finding(candidate, finding)


def by_metadata(
    candidate: Candidate,
    file: File,
    requirements: list[Requirement],
    built_with: Callable[[File], str],
    target: Target,
) -> Iterator[Rejection]:
    """From a wheel's requirements. `built_with` costs a request, so it is asked last."""
    name, version = candidate.name, candidate.version
    if traits(name).get("framework"):
        if not toolkit.labelled_release(version):
            release = toolkit.required_release(requirements) or built_with(file)
            yield from by_flavour(candidate, str(release), target)
    elif not file.filename.endswith("-any.whl") and not traits(name).get("optional-kernels"):
        own = toolkit.labelled_major(version) or toolkit.required_major(requirements)
        extends_torch = any(normalise(requirement.name) == "torch" for requirement in requirements)
        if own and own != target.cuda.major and extends_torch:
            yield other_major(candidate, own, target)


def by_flavour(candidate: Candidate, built_with: str, target: Target) -> Iterator[Rejection]:
    """A framework must be the build for the target's release, and not only for its major."""
    whose = f"{candidate.index.title}'s" if candidate.index else "this"
    if built_with == "cpu":
        reason = f"{whose} build for {target.platform.name} is CPU-only"
        yield Rejection(candidate, "cpu-only", reason)
    elif built_with and built_with != str(target.flavour):
        reason = f"{whose} build is CUDA {built_with}, not {target.flavour}"
        yield Rejection(candidate, "cuda-mismatch", reason)


def other_major(candidate: Candidate, own: int, target: Target) -> Rejection:
    reason = f"it is built for CUDA {own}, not {target.cuda.major}"
    return Rejection(candidate, "cuda-mismatch", reason)


def from_finding(candidate: Candidate, finding: Finding) -> Rejection:
    """The finding's message, as said of a release that has just been named."""
    name = re.escape(candidate.name)
    reason = re.sub(rf"^{name}(?= )", "it", finding.message.replace(f"{candidate.name}'s", "its"))
    return Rejection(candidate, finding.code, reason, finding.hint)
