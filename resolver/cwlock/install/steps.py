"""What installing a lock takes, whichever shell or file format will say it."""

import hashlib
import json
import re
from typing import NamedTuple

from cwlock.compat import torch
from cwlock.dotted import Dotted
from cwlock.errors import InputError
from cwlock.findings import SearchPath
from cwlock.lock.model import BuildPlan, Entry, Lock
from cwlock.target.model import Target

_NAME = r"[a-z0-9]([a-z0-9._-]*[a-z0-9])?"
_VERSION = r"[0-9][A-Za-z0-9.!+_-]*"
_VARIABLE = r"[A-Za-z_][A-Za-z0-9_]*"


class BuildStep(NamedTuple):
    """A source build. `key` is a digest of all that shapes its result, except the CUDA toolkit."""

    entry: Entry
    key: str
    plan: BuildPlan

    @property
    def settings(self) -> list[str]:
        return [f"{variable}={value}" for variable, value in self.plan.env.items()]


class Steps(NamedTuple):
    """The steps of an install."""

    target: Target
    builds: list[BuildStep]
    reminders: list[str]
    projects: tuple[str, ...] = ()

    @property
    def sms(self) -> list[int]:
        return sorted({sm for build in self.builds for sm in build.plan.sms})

    @property
    def needs_nvcc(self) -> bool:
        """Whether some build is sure to call nvcc. One without a recipe may never call it."""
        return any(build.plan.sms and build.entry.verdict != "unknown" for build in self.builds)

    @property
    def needs_hipcc(self) -> bool:
        is_rocm = bool(self.target.device.rocm_release)
        return is_rocm and any(build.entry.verdict == "native" for build in self.builds)

    @property
    def keys(self) -> list[str]:
        return [f"{build.entry.name}={build.key}" for build in self.builds]

    @property
    def build_variables(self) -> list[str]:
        """Each variable that the lock sets for a build, as PACKAGE=VARIABLE."""
        return [f"{build.entry.name}={name}" for build in self.builds for name in build.plan.env]

    @property
    def toolkit(self) -> Dotted:
        toolkit = self.target.device.cuda_toolkit
        assert toolkit, "only a build for a GPU needs one"
        return toolkit

    def check_scriptable(self) -> None:
        """Raises if a build works only through cwlock's nvcc launcher, which no script has."""
        for build in self.builds:
            if build.plan.retargets:
                raise InputError(
                    f"{build.entry.name}'s own build makes no code for this lock's GPU, so "
                    "plain commands cannot install it",
                    "use `cwlock sync`, or make its wheel with `cwlock build -o DIR`",
                )


def steps_for(lock: Lock) -> Steps:
    """The steps that install a lock.

    It checks the names that become options or paths, since quoting cannot make those harmless.
    """
    try:
        for entry in lock.entries:
            _check_pattern(_NAME, entry.name, "package name")
            _check_pattern(_VERSION, entry.version, "version")
            _check_pattern(r"([0-9a-f]{64})?", entry.artifact.sha256, "sha256")
            _check_pattern(r"([0-9a-f]{40})?", entry.artifact.commit, "commit")
            for tool in entry.tools:
                _check_pattern(_NAME, tool.name, "package name")
                _check_pattern(_VERSION, tool.version, "version")
        for folder in lock.libraries:
            _check_pattern(r"\w+(/\w+)*", folder, "library folder")
        for setting in lock.environment:
            # One of Triton's variables has a hyphen. These are never used as a shell's variables.
            _check_pattern(r"[A-Za-z_][A-Za-z0-9_-]*", setting.variable, "variable name")
        if not lock.target.device.has_cuda and any(e.build and e.build.sms for e in lock.entries):
            raise ValueError("a CUDA build, though its target has no NVIDIA GPU")
        path = SearchPath(lock.target.host.platform.library_variable, lock.libraries)
        searched = [path] if lock.libraries else []
        return Steps(
            lock.target,
            [_build(entry, lock) for entry in _in_build_order(lock.entries)],
            [f"Before you run it, {setting}" for setting in (*lock.environment, *searched)],
        )
    except ValueError as error:
        raise InputError(
            f"{lock.path} cannot be installed: it has {error}",
            "restore it from git, or replace it with `cwlock resolve --force`",
        ) from error


def _check_pattern(pattern: str, text: str, kind: str) -> str:
    if not re.fullmatch(pattern, text):
        raise ValueError(f"an invalid {kind} ({text!r})")
    return text


def _build(entry: Entry, lock: Lock) -> BuildStep:
    plan, artifact = entry.build, entry.artifact
    assert plan is not None
    for variable in (*plan.env, plan.jobs):
        _check_pattern(_VARIABLE, variable, "variable name")
    build_inputs = [
        artifact.sha256 or [artifact.url, artifact.commit, artifact.path, artifact.editable],
        artifact.subdirectory or None,
        [e.artifact.sha256 or e.version for e in lock.entries if e.name == torch.NAME],
        lock.target.host.python[:2],
        lock.target.host.platform.name,
        plan.arch,
        plan.env,
    ]
    if lock.base:
        build_inputs.append([lock.base.place, lock.version_of(torch.NAME)])
    if not artifact.sha256:
        build_inputs.append(entry.version)
    key = hashlib.sha256(json.dumps(build_inputs, sort_keys=True).encode()).hexdigest()[:16]
    return BuildStep(entry, key, plan)


def _in_build_order(entries: tuple[Entry, ...]) -> list[Entry]:
    """The source builds, each after those that it needs, and otherwise sorted by name."""
    waiting = {entry.name: entry for entry in entries if entry.build}
    ordered = []
    while waiting:
        name = min(waiting, key=lambda n: (any(need in waiting for need in waiting[n].needs), n))
        ordered.append(waiting.pop(name))
    return ordered
