"""Declared requirements between GPU packages. Working environments break the other kinds freely."""

import re
from collections.abc import Collection, Iterator

from packaging.requirements import Requirement
from packaging.version import Version

from cwlock.compat import torch
from cwlock.compat.judge import Judge
from cwlock.compat.model import Member, Stack
from cwlock.findings import SEVERITIES, Code, Finding, Severity, some_of
from cwlock.knowledge.base import Knowledge
from cwlock.target.markers import Environment
from cwlock.target.names import normalise

_FEW = 2
_EXTRA = re.compile(r"""extra\s*==\s*["']([^"']+)""")
# An extra with one of these words in its name is for the package's own developers.
_DEVELOPERS_WORD = re.compile(
    r"(test(s|ing)?|dev(el|elop|elopment|elopers?)?|docs?|documentation|ci|lint(ing|ers?)?"
    r"|bench(marks?|marking)?|examples?|build|minimum)\d*"
)


def is_gpu_package(member: Member, knowledge: Knowledge) -> bool:
    name, toolkit = member.name, knowledge.toolkit
    return bool(
        member.judgement.verdict not in ("none", "unknown")
        or torch.is_extension(member)
        or toolkit.is_nvidias(name)
        or toolkit.gpu_packages.fullmatch(name)
        or toolkit.device_wheels.fullmatch(name)
        or knowledge.has_traits_or_recipe(name)
        or knowledge.brings_compiler(name)
    )


def unmet(
    stack: Stack, judge: Judge, overridden: Collection[str], added: Collection[str]
) -> Iterator[Finding]:
    """A finding for each requirement of one GPU package that another does not meet.

    The input does not list the `added` packages, so no extra that it leaves unsaid brought them.
    """
    environment = Environment(judge.target.host)
    members = {n: m for n, m in stack.items() if is_gpu_package(m, judge.knowledge)}
    for member in members.values():
        unchecked = {member.name, *overridden, *_checked_elsewhere(member, judge)}
        by_name: dict[str, dict[str, list[Requirement]]] = {}
        for extra in ("", *_possible_extras(member, stack, judge.knowledge)):
            for needed in environment.readable(member.lines, extra):
                name = normalise(needed.name)
                if name in members and name not in unchecked and not (extra and name in added):
                    by_name.setdefault(name, {}).setdefault(extra, []).append(needed)
        findings = [
            _finding(member, *broken, members[name], judge.knowledge)
            for name, by_extra in by_name.items()
            if (broken := _broken(by_extra, members[name].version))
        ]
        yield from _folded(member, findings, judge.knowledge)


def _folded(member: Member, findings: list[Finding], knowledge: Knowledge) -> Iterator[Finding]:
    """NVIDIA's wheels come as a set, so several of the wrong release have one cause."""
    is_nvidias = knowledge.toolkit.is_nvidias
    for severity in SEVERITIES:
        alike = [finding for finding in findings if finding.severity == severity]
        wheels = [finding for finding in alike if is_nvidias(finding.package or "")]
        if len(wheels) <= _FEW or severity == "error":
            yield from alike
            continue
        yield from (finding for finding in alike if finding not in wheels)
        names = some_of(sorted(finding.package or "" for finding in wheels), _FEW)
        message = f"{member} asks for other releases of {len(wheels)} of NVIDIA's wheels: {names}"
        hint = "; ".join(sorted(finding.hint for finding in wheels))
        yield Finding(Code.UNMET_REQUIREMENT, severity, member.name, message, hint)


def _checked_elsewhere(member: Member, judge: Judge) -> set[str]:
    """The packages on which a rule, or the check of an extension's torch, has the last word."""
    rules = judge.rules.applying_to(member.name, member.version)
    names = {normalise(rule.overrides.name) for rule in rules if rule.overrides}
    if torch.is_extension(member) and torch.declared_requirement(member):
        names.add(torch.NAME)
    return names


def _possible_extras(member: Member, stack: Stack, knowledge: Knowledge) -> list[str]:
    """The extras that it may have been installed with. Nothing records which they were."""
    if knowledge.toolkit.is_nvidias(member.name):
        # The toolkit has an extra for each library, and only those asked of it count.
        needs = (r for m in stack.values() for r in m.requires if normalise(r.name) == member.name)
        extras = {normalise(extra) for needed in needs for extra in needed.extras}
    else:
        extras = {normalise(extra) for line in member.lines for extra in _EXTRA.findall(line)}
    return sorted(e for e in extras if not any(map(_DEVELOPERS_WORD.fullmatch, e.split("-"))))


def _broken(
    by_extra: dict[str, list[Requirement]], version: Version
) -> tuple[str, Requirement] | None:
    """A requirement that this version breaks, with its extra. One extra that fits excuses all."""
    broken = {
        extra: needed
        for extra, requirements in by_extra.items()
        for needed in requirements
        if not _holds(needed, version)
    }
    if "" in broken or (broken and set(broken) == set(by_extra) - {""}):
        return min(broken), broken[min(broken)]
    return None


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
        if pinned < other.version and pinned.major == other.version.major:
            severity = "note"
    wanted = f"{other.name}{needed.specifier}"
    under = f" under its extra {extra}" if extra else ""
    message = f"{member} needs {wanted}{under}, not {other.version}"
    return Finding(Code.UNMET_REQUIREMENT, severity, other.name, message, f"use {wanted}")
