"""One lock from the two sides of a merge, as the start of a new resolution."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from packaging.version import InvalidVersion, Version

from cwlock.inputs.model import Invocation
from cwlock.lock.model import Entry, Lock
from cwlock.target.spec import TargetSpec

_GPU_KEYS = ("sm", "gfx", "xpu")


class Merged(NamedTuple):
    """`rivals` are the other side's entries, where the two pin a package differently."""

    lock: Lock
    rivals: Mapping[str, Entry]
    choices: list[str]


def merge(ours: Lock, theirs: Lock, base: Lock | None) -> Merged:
    """What only one side changed stands. Where both did, lists add up and the newer pin wins."""
    entries, rivals = {entry.name: entry for entry in ours.entries}, {}
    before = {entry.name: _pinned(entry) for entry in (base.entries if base else ())}
    for entry in theirs.entries:
        own = entries.setdefault(entry.name, entry)
        if _pinned(own) != _pinned(entry):
            rivals[own.name], entries[own.name] = sorted(
                (entry, own), key=lambda e: (_pinned(e) != before.get(e.name), _version(e))
            )
    choices: list[str] = []
    record, other, old = ours.record, theirs.record, base and base.record
    command = _fields(
        record.invocation._asdict(),
        other.invocation._asdict(),
        old.invocation._asdict() if old else {},
        choices,
    )
    record = record._replace(
        invocation=Invocation(**command),
        typed=_spec(record.typed, other.typed, old.typed if old else None, choices),
        configured=_spec(record.configured, other.configured, old and old.configured, []),
    )
    target = theirs.target if base and ours.target == base.target else ours.target
    lock = ours._replace(entries=tuple(entries.values()), record=record, target=target)
    return Merged(lock._replace(is_untouched=False), rivals, choices)


def _pinned(entry: Entry) -> tuple[str, str]:
    return entry.version, entry.artifact.commit


def _version(entry: Entry) -> Version:
    try:
        return Version(entry.version)
    except InvalidVersion:
        return Version("0")


def _fields(
    ours: dict[str, Any], theirs: dict[str, Any], base: dict[str, Any], choices: list[str]
) -> dict[str, Any]:
    merged = {}
    for key in ours | theirs:
        own, other, old = ours.get(key, ""), theirs.get(key, ""), base.get(key, "")
        if own == other or old in (own, other):
            merged[key] = other if own == old else own
            continue
        if isinstance(own, tuple) and isinstance(other, tuple):
            kept = (x for x in own + other if x not in tuple(old) or (x in own and x in other))
            merged[key] = tuple(dict.fromkeys(kept))
        else:
            # A lock for the older driver or system serves the newer one too.
            is_floor = key in ("driver", "glibc", "macos") and own and other
            merged[key] = min(own, other) if is_floor else own or other
        own, other, taken = map(_shown, (own, other, merged[key]))
        name = key.replace("_", "-")
        choices.append(f"{name} is {own} on our side and {other} on theirs; taking {taken}")
    return merged


def _shown(value: str | tuple[str, ...]) -> str:
    return (value if isinstance(value, str) else ", ".join(value)) or "unset"


def _spec(
    ours: TargetSpec, theirs: TargetSpec, base: TargetSpec | None, choices: list[str]
) -> TargetSpec:
    """GPUs add up, so that the lock serves the machines of both sides."""

    def fields(spec: TargetSpec) -> dict[str, Any]:
        options = spec.to_options()
        return options | {k: tuple(filter(None, options.get(k, "").split(","))) for k in _GPU_KEYS}

    def makers(spec: TargetSpec) -> set[str]:
        return set(_GPU_KEYS).intersection(spec.to_options())

    if ours.names_device and theirs.names_device and makers(ours) != makers(theirs):
        if base not in (ours, theirs):
            choices.append("the sides' targets are different kinds of device; taking ours")
        return theirs if ours == base else ours
    merged = _fields(fields(ours), fields(theirs), fields(base or TargetSpec()), choices)
    merged |= {key: ",".join(merged[key]) for key in _GPU_KEYS}
    return TargetSpec.parse({key: value for key, value in merged.items() if value})
