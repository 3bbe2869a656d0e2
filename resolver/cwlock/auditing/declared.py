"""Declared requirements between GPU packages. Working environments break the other kinds freely."""

import re
from collections.abc import Collection, Iterator

from packaging.requirements import Requirement
from packaging.version import Version

from cwlock.compat import torch
from cwlock.compat.judge import Judge
from cwlock.compat.model import Member, Stack
from cwlock.findings import Code, Finding, Severity
from cwlock.knowledge.base import Knowledge
from cwlock.target.markers import Environment, normalise

_EXTRA = re.compile(r"""extra\s*==\s*["']([^"']+)""")
_FOR_DEVELOPERS = re.compile(r"(?:.*-)?(?:test|dev|doc|ci\b|lint|bench|example|build|minimum).*")


def is_gpu_package(member: Member, knowledge: Knowledge) -> bool:
    name, toolkit = member.name, knowledge.toolkit
    return bool(
        member.judgement.verdict not in ("none", "unknown")
        or torch.is_extension(member)
        or toolkit.is_nvidias(name)
        or toolkit.gpu_packages.fullmatch(name)
        or knowledge.is_special(name)
        or knowledge.brings_compiler(name)
    )


def unmet(stack: Stack, judge: Judge, overridden: Collection[str]) -> Iterator[Finding]:
    """Nothing says which extras were installed, so one that fits excuses its alternatives."""
    environment = Environment(judge.target.host)
    members = {n: m for n, m in stack.items() if is_gpu_package(m, judge.knowledge)}
    for member in members.values():
        rules = judge.rules.applying_to(member.name, member.version)
        passed = {
            member.name,
            *overridden,
            *(normalise(r.overrides.name) for r in rules if r.overrides),
        }
        if torch.is_extension(member) and torch.bound(member):
            passed.add(torch.NAME)
        extras = sorted({normalise(e) for line in member.lines for e in _EXTRA.findall(line)})
        if judge.knowledge.toolkit.is_nvidias(member.name):
            # The toolkit has an extra for each library, and only those asked of it count.
            asking = (
                r for m in stack.values() for r in m.requires if normalise(r.name) == member.name
            )
            extras = sorted({normalise(extra) for r in asking for extra in r.extras})
        by_name: dict[str, dict[str, list[Requirement]]] = {}
        for extra in ("", *(e for e in extras if not _FOR_DEVELOPERS.fullmatch(e))):
            for needed in environment.readable(member.lines, extra):
                if (name := normalise(needed.name)) in members and name not in passed:
                    by_name.setdefault(name, {}).setdefault(extra, []).append(needed)
        for name, by_extra in by_name.items():
            broken = {
                extra: needed
                for extra, requirements in by_extra.items()
                for needed in requirements
                if not _holds(needed, members[name].version)
            }
            if broken and ("" in broken or set(broken) == set(by_extra) - {""}):
                yield _finding(
                    member,
                    *min(broken.items(), key=lambda row: row[0]),
                    members[name],
                    judge.knowledge,
                )


def _holds(needed: Requirement, version: Version) -> bool:
    return any(needed.specifier.filter((version, Version(version.base_version)), True))


def _finding(
    member: Member, extra: str, needed: Requirement, other: Member, knowledge: Knowledge
) -> Finding:
    severity: Severity = "warning"
    pins = [s.version.removesuffix(".*") for s in needed.specifier if s.operator == "=="]
    if not extra and other.name in knowledge.traits(member.name).checks:
        severity = "error"
    elif pins and knowledge.toolkit.is_nvidias(other.name):
        # NVIDIA's libraries stand in for their older releases of the same major.
        pinned = Version(pins[0])
        severity = (
            "note" if pinned < other.version and pinned.major == other.version.major else severity
        )
    wanted = f"{other.name}{needed.specifier}"
    under = f" under its extra {extra}" if extra else ""
    message = f"{member} needs {wanted}{under}, not {other.version}"
    return Finding(Code.UNMET_REQUIREMENT, severity, other.name, message, f"use {wanted}")
