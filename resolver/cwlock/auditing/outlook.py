"""Which packages an audit's errors stop, and which they leave alone."""

from collections.abc import Iterable

from cwlock.auditing.stack import Audit
from cwlock.compat import clashes, torch
from cwlock.compat.model import Member, Stack
from cwlock.findings import Code, Finding, Outlook
from cwlock.knowledge.base import Knowledge
from cwlock.target.names import name_in


def outlook(found: Audit, findings: Iterable[Finding], knowledge: Knowledge) -> Outlook:
    findings, members = list(findings), found.members
    errors = [finding for finding in findings if finding.severity == "error"]
    failing = {error.package for error in errors if error.package}
    # The package that is blamed for a clash has spoilt the other's files.
    blamed = {error.package for error in errors if error.code == Code.FILE_CLASH}
    failing |= {c.kept for c in clashes.pairs(members, knowledge) if c.unwanted in blamed}
    uses = {name: _may_use(member, found, knowledge) for name, member in members.items()}
    affected = _with_dependents(failing, uses) - failing
    fitting = _fitting(members, findings, failing, uses)

    def listed(names: set[str]) -> tuple[str, ...]:
        return tuple(sorted(name for name in names if not knowledge.toolkit.is_nvidias(name)))

    return Outlook(tuple(sorted(failing)), listed(affected), listed(fitting))


def _fitting(
    members: Stack, findings: list[Finding], failing: set[str], uses: dict[str, set[str]]
) -> set[str]:
    if any(f.severity == "error" and f.package is None for f in findings):
        return set()
    doubtful = {f.package for f in findings if f.severity == "warning" and f.package}
    doubtful |= {name for name, member in members.items() if member.is_unread}
    with_code = {name for name, m in members.items() if m.judgement.verdict in ("native", "jit")}
    return with_code - _with_dependents(failing | doubtful, uses)


def _may_use(member: Member, found: Audit, knowledge: Knowledge) -> set[str]:
    """What it requires, the GPU packages that its extras name, and the libraries of its CUDA."""
    names, toolkit, majors = set(member.needs), knowledge.toolkit, member.judgement.majors
    if torch.is_extension(member):
        names.add(torch.NAME)
    names.update(filter(toolkit.gpu_packages.fullmatch, map(name_in, member.lines)))
    if not toolkit.is_nvidias(member.name):
        names.update(
            name
            for name, other in found.members.items()
            if toolkit.is_nvidias(name) and other.judgement.majors & majors
        )
    return names


def _with_dependents(names: set[str], uses: dict[str, set[str]]) -> set[str]:
    found = set(names)
    while more := {name for name in uses.keys() - found if uses[name] & found}:
        found |= more
    return found
