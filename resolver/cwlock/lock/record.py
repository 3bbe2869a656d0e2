"""What a lock remembers of how it was made, and whether that still holds."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from cwlock.inputs import digest
from cwlock.inputs.collect import collect
from cwlock.inputs.model import Inputs, Invocation
from cwlock.inputs.settings import Settings
from cwlock.lock.document import Lock
from cwlock.target import request

_ADDED_TO = ("build", "no_build", "nightly", "run_setup", "no_rules")


class Origin(NamedTuple):
    """`typed` are the target's options from the command line, `name` the target's name in the
    settings, and `root` the project's folder as seen from the lock's.
    """

    invocation: Invocation = Invocation()
    typed: Mapping[str, str] = {}
    name: str = ""
    root: str = os.curdir

    def target_options(self, settings: Settings) -> dict[str, str]:
        """The settings stand over what was once typed, so that editing them has an effect."""
        return layered(self.typed, configured(settings, self.name))


def configured(settings: Settings, name: str) -> dict[str, str]:
    return settings.targets.get(name, {}) if name else settings.target


def layered(lower: Mapping[str, str], upper: Mapping[str, str]) -> dict[str, str]:
    """Naming another GPU drops the old one, and its driver."""
    dropped = ("sm", "gpu", "driver") if request.names_gpu(upper) else ()
    return {**{key: value for key, value in lower.items() if key not in dropped}, **upper}


def continued(before: Invocation, now: Invocation) -> Invocation:
    """New requirements start afresh. Without any, new options amend the earlier command."""
    if now.requirements or now.files or now.stack:
        return now
    merged: dict[str, Any] = {}
    for field, value in now._asdict().items():
        old = getattr(before, field)
        merged[field] = tuple(dict.fromkeys(old + value)) if field in _ADDED_TO else value or old
    merged["build"] = tuple(name for name in merged["build"] if name not in now.no_build)
    merged["no_build"] = tuple(name for name in merged["no_build"] if name not in now.build)
    return Invocation(**merged)


def origin_of(lock: Lock) -> Origin:
    record = lock.record
    return Origin(
        digest.invocation_from_json(record.get("command", {})),
        {str(key): str(value) for key, value in dict(record.get("target", {})).items()},
        str(record.get("target-name", "")),
        str(record.get("root", os.curdir)),
    )


def root_of(lock: Lock) -> str:
    return os.path.normpath(os.path.join(os.path.dirname(lock.path), origin_of(lock).root))


def to_record(
    origin: Origin, inputs: Inputs, options: Mapping[str, str], settings: Settings
) -> dict[str, Any]:
    invocation = origin.invocation
    if "-" in invocation.files:
        # Standard input cannot be read again, so the lock keeps its lines instead.
        piped = (line for line in inputs.requirements if line.origin.startswith("standard input"))
        invocation = invocation._replace(
            files=tuple(path for path in invocation.files if path != "-"),
            requirements=(*invocation.requirements, *(line.path or line.text for line in piped)),
        )
        inputs = collect(invocation, settings, os.curdir)
    unordered = invocation._replace(requirements=tuple(sorted(invocation.requirements)))
    record = {
        "digest": digest.digest(inputs, request.meaning(options)),
        "requirements": digest.canonical_lines(inputs),
        "command": digest.invocation_to_json(unordered),
        "target": dict(sorted(origin.typed.items())),
        "target-name": origin.name,
        "root": "" if origin.root == os.curdir else origin.root,
    }
    return {key: value for key, value in record.items() if value}


def staleness(lock: Lock, settings: Settings) -> str:
    """What has changed since the lock was made; empty if nothing has."""
    if not lock.is_untouched:
        return "it was edited by hand"
    origin = origin_of(lock)
    if origin.name and origin.name not in settings.targets:
        return f"the settings no longer have the target {origin.name}"
    inputs = collect(origin.invocation, settings, root_of(lock))
    meaning = request.meaning(origin.target_options(settings))
    if digest.digest(inputs, meaning) == lock.record.get("digest"):
        return ""
    before, now = set(lock.record.get("requirements", ())), set(digest.canonical_lines(inputs))
    changes = [f"{line} was added" for line in sorted(now - before)]
    changes += [f"{line} was removed" for line in sorted(before - now)]
    locked = lock.target_options
    changes += [
        f"the target's {key} is now {value}"
        for key, value in meaning.items()
        if locked.get(key, value) != value
    ]
    more = f", and {len(changes) - 4} more changes" if len(changes) > 4 else ""
    return ", ".join(changes[:4]) + more or "its constraints, indexes, target or settings changed"
