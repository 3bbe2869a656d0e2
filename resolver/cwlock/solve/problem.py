"""What a resolution is asked to do."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from packaging.version import Version

from cwlock.evidence.base import Provided
from cwlock.inputs.model import Inputs
from cwlock.lock.model import Entry, Lock
from cwlock.target.spec import TargetSpec


class Problem(NamedTuple):
    """A project's requirements, the target to lock them for, and what should stay as it is."""

    inputs: Inputs
    # It may leave the CUDA or ROCm release open, and then the best one is chosen.
    target: TargetSpec
    # True if nothing that the user said tells which driver the machine has.
    may_raise_driver: bool = False
    # The lock that is being replaced.
    previous: Lock | None = None
    # The versions that stay unless they must move. Those from another tool's file name no source.
    pins: Mapping[str, Entry] = {}
    # The name of that other tool's file.
    adopted_from: str = ""
    # The packages whose pins the user has released, as with --upgrade-package.
    upgrade: Sequence[str] = ()
    # After a merge conflict, the other side's versions, which are tried if a pin cannot stay.
    second_choices: Mapping[str, Version] = {}
    # The packages that the machine already has.
    base: Mapping[str, Provided] = {}
