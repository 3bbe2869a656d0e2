"""Filling in the parts of a target that neither the flags nor the settings give."""

import os
import sys

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from cwlock.dotted import Dotted
from cwlock.errors import InputError
from cwlock.inputs.model import Inputs
from cwlock.lock.model import Lock
from cwlock.project import freshness
from cwlock.target.hardware import Hardware
from cwlock.target.spec import TargetSpec

# If the project rules out every preferred Python, the first of these that it allows is taken.
_FALLBACK_PYTHONS = [(3, minor) for minor in range(9, 30)]


def cuda_release(
    given: Dotted | None, inputs: Inputs, by_index: dict[Dotted, str], hardware: Hardware
) -> Dotted | None:
    """Return the CUDA release that is given, or that an index, a pin or a conda file implies.

    `by_index` maps each release that an index URL names to the place where that URL is set.
    """
    from cwlock.compat import torch

    if given:
        if by_index and by_index.keys().isdisjoint([given, hardware.toolkits.flavour_for(given)]):
            release, origin = next(iter(by_index.items()))
            raise InputError(
                f"the target is CUDA {given}, but the index in {origin} is for CUDA {release}",
                f"use --cuda {release}, or remove that index: cwlock finds PyTorch's by itself",
            )
        return given
    if len(by_index) > 1:
        named = " and ".join(f"{release} ({origin})" for release, origin in by_index.items())
        raise InputError(f"the indexes are for CUDA {named}", "choose one with --cuda")
    releases = set(by_index) or torch.pinned_flavours(line.text for line in inputs.requirements)
    if not releases and inputs.conda_cuda:
        return Dotted.parse(inputs.conda_cuda)
    return releases.pop() if len(releases) == 1 else None


def kept_from_lock(spec: TargetSpec, old: Lock, upgrades_torch: bool) -> TargetSpec:
    """Return the parts of the old lock's target that carry over to the new one.

    Without them, the result would depend on the machine that happens to run cwlock.
    """
    before = TargetSpec.of(old.target)
    kept = TargetSpec(glibc=before.glibc, macos=before.macos)
    if spec.gpus != before.gpus:
        return kept
    if not spec.arm:
        kept = kept._replace(platform=before.platform)
    if not upgrades_torch:
        kept = kept._replace(rocm=before.rocm)
        if spec.driver in (None, before.driver):
            kept = kept._replace(cuda=before.cuda)
    return kept


def python_version(
    given: tuple[int, ...] | None, inputs: Inputs, old: Lock | None, root: str
) -> tuple[int, ...]:
    """Return the Python to lock for, which `requires-python` must allow.

    Unless one is given, it comes from .python-version, the old lock or the running interpreter.
    """
    choices: list[tuple[int, ...]] = []
    if pinned := freshness.pinned_python(root):
        choices.append(TargetSpec.parse({"python": pinned}).python or ())
    if old:
        choices.append(old.target.host.python)
    choices += [sys.version_info[:2], *_FALLBACK_PYTHONS]
    return _first_allowed([given] if given else choices, _requires_python(inputs, root))


def _requires_python(inputs: Inputs, root: str) -> str:
    """Join the bounds in the input files with those in the projects' build files."""
    from cwlock.sources import tree

    bounds = [inputs.requires_python]
    for line in inputs.requirements:
        if line.project_folder:
            bounds.append(tree.declared(os.path.join(root, line.project_folder)).requires_python)
    return ",".join(bound for bound in bounds if bound)


def _first_allowed(choices: list[tuple[int, ...]], requires_python: str) -> tuple[int, ...]:
    """Return the first version that the project allows, at least in some patch release."""
    try:
        allowed = SpecifierSet(requires_python)
    except InvalidSpecifier:
        raise InputError(f"requires-python is invalid: {requires_python!r}", "correct it") from None
    texts = [".".join(map(str, choice)) for choice in choices]
    for choice, text in zip(choices, texts, strict=True):
        if allowed.contains(text) or (len(choice) == 2 and allowed.contains(f"{text}.99")):
            return choice
    raise InputError(
        f"the project needs Python {requires_python}, not {texts[0]}", "change --python"
    )
