"""Turning an old lock's entries, or another tool's pins, into the pins that the solver keeps."""

import contextlib
from collections.abc import Iterable

from packaging.markers import Marker
from packaging.utils import canonicalize_name
from packaging.version import Version

from cwlock.compat import torch
from cwlock.inputs.pins.model import Pin
from cwlock.lock.model import Artifact, Entry
from cwlock.target.spec import TargetSpec


def pins_from_entries(entries: Iterable[Entry], trusted: bool) -> dict[str, Entry]:
    """Return the entries by name, skipping any whose name or version is invalid.

    Unless the lock is `trusted`, their files are dropped. A URL that somebody edited by hand must
    not pass into a new lock, where `check` would accept it.
    """
    pins: dict[str, Entry] = {}
    for entry in entries:
        with contextlib.suppress(ValueError):
            for version in (entry.version, *(tool.version for tool in entry.tools)):
                Version(version)
            if not trusted:
                entry = entry._replace(artifact=Artifact(entry.artifact.kind), tools=())
            pins[canonicalize_name(entry.name, validate=True)] = entry
    return pins


def pins_from_other_tool(pins: Iterable[Pin], spec: TargetSpec) -> dict[str, Entry]:
    """Return another tool's pins by name.

    Where its lock has several versions of a package, the one that best suits the target is taken.
    """
    markers = {**spec.host().markers, "extra": ""}
    device = _device_kind(spec)

    def suitability(pin: Pin) -> tuple[bool, bool, bool, Version]:
        marker_holds, version = not pin.marker, Version("0")
        with contextlib.suppress(KeyError, ValueError):
            version = Version(pin.version)
            marker_holds = marker_holds or Marker(pin.marker).evaluate(markers)
        built_for = torch.labelled_device(version)
        return marker_holds, built_for == device, not built_for, version

    # A later entry replaces an earlier one of the same name, so the best must come last.
    return pins_from_entries(map(_entry, sorted(pins, key=suitability)), trusted=True)


def _device_kind(spec: TargetSpec) -> str:
    if spec.gfx:
        return "amd"
    if spec.xpu:
        return "intel"
    return "nvidia" if spec.sms else "none"


def _entry(pin: Pin) -> Entry:
    """Make a lock entry from a pin. The entry names no index and has no verdict."""
    artifact = Artifact("wheels")
    if pin.vcs:
        artifact = Artifact(
            "vcs", url=pin.vcs.url, revision=pin.vcs.revision, commit=pin.vcs.commit
        )
    version = pin.version or ("0" if pin.vcs else "")
    return Entry(pin.name, version, artifact, "", "unknown", "build" if pin.built else "wheel")
