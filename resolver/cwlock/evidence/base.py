"""The base of a lock: the packages that a machine or an image already has."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from packaging.version import InvalidVersion, Version

from cwlock.compat import torch
from cwlock.compat.nvidia.labels import labelled_release
from cwlock.dotted import Dotted, cuda_in
from cwlock.errors import InputError
from cwlock.inputs.pins.read import Pin, PinFile, read_pins
from cwlock.knowledge.base import Knowledge
from cwlock.lock.model import Lock, LockedBase

if TYPE_CHECKING:
    from cwlock.evidence.installed import Installed

# This stands where a package's index would be named.
BASE = "base"


class Provided(NamedTuple):
    """A package of the base. A fixed one is never replaced.

    If the base is only a list of versions, there are no `files`. An index's wheel of the version
    then stands for the package, unless it `is_own_build`, as conda's packages are.
    """

    name: str
    version: Version
    is_fixed: bool
    files: "Installed | None" = None
    is_own_build: bool = False


class Base(NamedTuple):
    """`python` is like 3.12, and `cuda` is the release of its torch. Either may be unknown.

    `unversioned` are the GPU packages that a list names with no version, as `pip freeze` does for
    what was installed from a folder.
    """

    packages: Mapping[str, Provided] = {}
    python: str = ""
    cuda: Dotted | None = None
    unversioned: frozenset[str] = frozenset()


def read(place: str, root: str, knowledge: Knowledge, locked: LockedBase | None) -> Base:
    """Reads an environment, or a list of its packages. No code in it is run.

    On a machine that lacks the environment, what the old lock says of it has to do.
    """
    path = os.path.join(root, os.path.expanduser(place))
    if os.path.isdir(path):
        from cwlock.evidence import installed

        found = installed.find(path)
        rows = ((each.name, each.version, each, True) for each in found.packages.values())
        packages = _provided(rows, knowledge)
        return Base(packages, found.python, _cuda(packages, knowledge, ""))
    if os.path.exists(path):
        return _listed(read_pins(place, root), knowledge)
    if locked and locked.place == place:
        kept = ((name, version, None, False) for name, version in locked.packages.items())
        return Base(_provided(kept, knowledge))
    raise InputError(
        f"the base {place} does not exist",
        "name an environment's folder, or a file with its `pip list --format=freeze`",
    )


def of_lock(lock: Lock, knowledge: Knowledge) -> Mapping[str, Provided]:
    """The packages of the base that a lock was made for, if it has one."""
    return read(lock.base.place, lock.root, knowledge, lock.base).packages if lock.base else {}


def _listed(listing: PinFile, knowledge: Knowledge) -> Base:
    pins = {pin.name: pin for pin in reversed(listing.pins) if pin.version}
    rows = ((pin.name, pin.version, None, _is_own_build(pin)) for pin in pins.values())
    packages = _provided(rows, knowledge)
    built_with = pins[torch.NAME].built_with if torch.NAME in pins else ""
    filenames = " ".join(file.filename for pin in listing.pins for file in pin.files)
    tag = re.search(r"-cp3(\d+)-cp3\1-", filenames)
    unversioned = frozenset(
        pin.name
        for pin in listing.pins
        if pin.name not in pins
        and (_is_gpu_package(pin.name, knowledge) or knowledge.is_for_gpus(pin.name))
    )
    python = listing.python or (f"3.{tag[1]}" if tag else "")
    return Base(packages, python, _cuda(packages, knowledge, built_with), unversioned)


def _is_own_build(pin: Pin) -> bool:
    return pin.built or bool(pin.files)


def _provided(
    rows: Iterable[tuple[str, str, "Installed | None", bool]], knowledge: Knowledge
) -> dict[str, Provided]:
    packages = {}
    for name, text, files, is_own_build in rows:
        try:
            version = Version(text)
        except InvalidVersion:
            # No requirement can match it, and an installer would replace it too.
            continue
        is_fixed = _is_gpu_package(name, knowledge) or bool(
            version.local and knowledge.is_for_gpus(name)
        )
        packages[name] = Provided(name, version, is_fixed, files, is_own_build)
    return packages


def _is_gpu_package(name: str, knowledge: Knowledge) -> bool:
    return bool(
        knowledge.traits(name).framework
        or name in knowledge.framework.family
        or name in knowledge.recipes
        or knowledge.brings_compiler(name)
        or knowledge.toolkit.is_nvidias(name)
        or knowledge.toolkit.gpu_packages.fullmatch(name)
    )


def _cuda(packages: Mapping[str, Provided], knowledge: Knowledge, built_with: str) -> Dotted | None:
    """The CUDA release of the base's torch, by its own record, its label or its runtime."""
    if not (framework := packages.get(torch.NAME)):
        return None
    if framework.files:
        from cwlock.evidence.source_modules import InstalledModules

        record = InstalledModules(framework.files).read("torch/version.py") or b""
        stated = re.search(rb"""(?m)^cuda\b[^=\n]*= *['"]([\d.]+)""", record)
        return cuda_in(f"cu{stated[1].decode()}") if stated else None
    runtimes = (
        Dotted(each.version.major, each.version.minor)
        for each in packages.values()
        if knowledge.toolkit.versioned_as_cuda.fullmatch(each.name)
    )
    labelled = labelled_release(framework.version) or cuda_in(f"cu{built_with}")
    return labelled or min(runtimes, default=None)
