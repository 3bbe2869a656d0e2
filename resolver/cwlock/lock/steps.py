"""What installing a lock takes, whichever shell or file format will say it."""

import hashlib
import json
import re
from typing import NamedTuple

from cwlock.errors import InputError
from cwlock.lock.model import BuildPlan, Entry, Lock
from cwlock.target.model import Target

_NAME = r"[a-z0-9]([a-z0-9._-]*[a-z0-9])?"
_VERSION = r"[0-9][A-Za-z0-9.!+_-]*"
_VARIABLE = r"[A-Za-z_][A-Za-z0-9_]*"


class Build(NamedTuple):
    """`key` stands for everything that shapes the result, except the toolkit on the machine."""

    entry: Entry
    key: str
    plan: BuildPlan

    @property
    def settings(self) -> list[str]:
        return [f"{variable}={value}" for variable, value in self.plan.env.items()]


class Steps(NamedTuple):
    """`hashed` is false when uv must be let off requiring hashes, for git or a folder."""

    target: Target
    hashed: bool
    builds: list[Build]
    reminders: list[str]

    @property
    def sms(self) -> list[int]:
        return sorted({sm for build in self.builds for sm in build.plan.sms})

    @property
    def keys(self) -> list[str]:
        return [f"{build.entry.name}={build.key}" for build in self.builds]

    @property
    def toolkit_hint(self) -> str:
        release = self.target.flavour
        return (
            f"install NVIDIA's CUDA {release} toolkit and point CUDA_HOME at it, or take it from "
            "conda-forge: conda create -p DIR -c conda-forge cuda-nvcc-tools cuda-nvcc-impl "
            f"cuda-cudart-dev cuda-version={release}, then set CUDA_HOME to DIR"
        )


def steps_for(lock: Lock) -> Steps:
    """Checks whatever cannot be made harmless by quoting: names that become options or paths."""
    try:
        for entry in lock.entries:
            _require(_NAME, entry.name, "package name")
            _require(_VERSION, entry.version, "version")
            _require(r"([0-9a-f]{64})?", entry.artifact.sha256, "sha256")
        for variable in lock.environment:
            _require(_VARIABLE, variable, "variable name")
        return Steps(
            lock.target,
            all(entry.artifact.sha256 for entry in lock.entries if not entry.build),
            [_build(entry, lock) for entry in _in_build_order(lock.entries)],
            [_reminder(lock, variable) for variable in sorted(lock.environment)],
        )
    except ValueError as error:
        raise InputError(
            f"{lock.path} cannot be installed: it misstates {error}",
            "restore it from git, or replace it with `cwlock resolve --force`",
        ) from error


def _require(pattern: str, text: str, kind: str) -> str:
    if not re.fullmatch(pattern, text):
        raise ValueError(f"a {kind} ({text!r})")
    return text


def _build(entry: Entry, lock: Lock) -> Build:
    plan, artifact = entry.build, entry.artifact
    assert plan is not None
    for variable in (*plan.env, plan.jobs):
        _require(_VARIABLE, variable, "variable name")
    shaping = [
        artifact.sha256 or [artifact.url, artifact.commit, artifact.path, artifact.editable],
        artifact.subdirectory or None,
        [e.artifact.sha256 or e.version for e in lock.entries if e.name == "torch"],
        lock.target.python[:2],
        lock.target.platform.name,
        plan.arch,
        plan.env,
    ]
    key = hashlib.sha256(json.dumps(shaping, sort_keys=True).encode()).hexdigest()[:16]
    return Build(entry, key, plan)


def _in_build_order(entries: tuple[Entry, ...]) -> list[Entry]:
    """A build comes after those that it needs; otherwise by name."""
    waiting = {entry.name: entry for entry in entries if entry.build}
    ordered = []
    while waiting:
        name = min(waiting, key=lambda n: (any(need in waiting for need in waiting[n].needs), n))
        ordered.append(waiting.pop(name))
    return ordered


def advice_for(lock: Lock, variable: str) -> str:
    """The finding's own words on a run-time variable, which name the toolkit to take it from."""
    hints = (finding.hint for finding in lock.findings if variable in finding.hint)
    return next(hints, f"set {variable} to a CUDA toolkit's {lock.environment[variable]}")


def _reminder(lock: Lock, variable: str) -> str:
    return f"Before you run it, {advice_for(lock, variable)}"
