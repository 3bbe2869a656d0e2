"""The smallest change that makes an audited stack run, found by resolving near its pins."""

from typing import NamedTuple

from packaging.version import Version

from cwlock.auditing.stack import Audit
from cwlock.compat import torch
from cwlock.errors import CwlockError
from cwlock.findings import ChangePins, Code, Finding, NewPin, SetVariable, fails
from cwlock.index.definitions import PYPI
from cwlock.inputs.model import Line
from cwlock.solve.budget import Budget
from cwlock.solve.candidates import days_between
from cwlock.solve.outcome import Locked
from cwlock.solve.request import Request
from cwlock.solve.search import GaveUp
from cwlock.solve.targets import Job, resolve
from cwlock.target.markers import normalise, parse
from cwlock.target.model import Nvidia
from cwlock.target.spec import TargetSpec

# These have a remedy of their own that no change of versions beats.
_SELF_EVIDENT = (Code.FILE_CLASH, Code.MISSING_FEATURE)
_LINKS = (Code.TORCH_ABI, Code.UNDEFINED_SYMBOL, Code.MISSING_LIBRARY)
_BY_FLAVOUR = (Code.CPU_ONLY, Code.CUDA_MISMATCH, Code.DRIVER_TOO_OLD)
_YEAR = 365
MAX_RELEASES = 1500
MAX_BYTES = 1 << 30


class _Change(NamedTuple):
    """A remedy, and the most days by which it sets a package back.

    `allowed` are the packages that it moves only as far as the input already lets them.
    """

    remedy: ChangePins
    setback: int
    allowed: frozenset[str]


def curable(found: Audit) -> list[Finding]:
    """The errors that other versions may cure."""
    hopeless = {f.package for f in found.findings if f.code == Code.PLATFORM_MISMATCH}
    return [
        finding
        for finding in found.findings
        if finding.severity == "error"
        and finding.package not in (None, *hopeless)
        and finding.code not in _SELF_EVIDENT
        and not isinstance(finding.remedy, SetVariable)
    ]


def settled(found: Audit) -> list[Finding]:
    """The findings whose wording and severity no remedy can change."""
    is_open = any(subject.bounds is not None for subject in found.subjects.values())
    pending = [f for f in curable(found) if is_open and (f.code, f.package) not in found.firm]
    return [finding for finding in found.findings if finding not in pending]


def with_remedies(found: Audit, request: Request, spec: TargetSpec) -> list[Finding]:
    """Every curable error gets the same change as its remedy."""
    errors, counts = curable(found), request.client.activity.counts
    limit = counts["wheel bytes"] + MAX_BYTES
    budget = Budget(MAX_RELEASES, lambda: counts["wheel bytes"] < limit)
    job = Job(request, spec, budget=budget)
    change = _change(found, {f.package or "" for f in errors}, job) if errors else None
    moved = {pin.name for pin in change.remedy.pins} if change else set()
    is_open = torch.NAME in found.subjects and found.subjects[torch.NAME].bounds is not None

    def cured(finding: Finding) -> Finding:
        """What the input leaves open may be installed at a version, or in a flavour, that works."""
        involved = moved & {finding.package, torch.NAME, *found.providers}
        is_avoidable = change and (involved or moved) <= change.allowed
        is_avoidable = is_avoidable or (is_open and finding.code in _BY_FLAVOUR)
        # Beside a pinned framework, an open package is at its newest only for want of a bound.
        is_avoidable = is_avoidable or (not is_open and _is_unbounded(found, finding.package or ""))
        if is_avoidable and (finding.code, finding.package) not in found.firm:
            message = f"unless more is pinned, {finding.message}"
            finding = finding._replace(severity="warning", message=message)
        return finding._replace(remedy=change.remedy) if change else finding

    findings = [cured(finding) if finding in errors else finding for finding in found.findings]
    if budget.is_spent and not change:
        message = "the search for versions that work was cut short; `cwlock resolve` goes further"
        findings.append(Finding(Code.SEARCH_LIMIT, "note", None, message))
    return findings


def _is_unbounded(found: Audit, name: str) -> bool:
    if name not in found.members or (own := found.subjects[name].bounds) is None:
        return False
    needed = [r for m in found.members.values() for r in m.requires if normalise(r.name) == name]
    operators = {each.operator for r in (parse(name + own), *needed) for each in r.specifier}
    return operators <= {">", ">=", "!="}


def _change(found: Audit, faulty: set[str], job: Job) -> _Change | None:
    """Only the GPU packages and those that they lean on take part; the rest may stay."""
    knowledge = job.request.knowledge
    leaned_on = {normalise(row.needs.name) for row in knowledge.interfaces}
    leaned_on |= found.providers
    names = [
        name
        for name, member in found.members.items()
        if name in faulty
        or (name in leaned_on and not member.is_unread)
        or (
            not (knowledge.toolkit.is_nvidias(name) or member.is_unread)
            and (torch.bound(member) or member.judgement.verdict != "none")
        )
    ]
    shown, is_nvidias = set(names), knowledge.toolkit.is_nvidias
    # Whatever brings in an open package may also bound it.
    left_open = {name for name in found.members if found.subjects[name].bounds is not None}
    for name in names:
        bringers = (n for n in sorted(left_open) if name in found.members[n].needs)
        names += [n for n in bringers if name in left_open and n not in names]
    bounds = {name: found.subjects[name].bounds for name in names}
    for bounded in dict.fromkeys([any(bounds.values()), False]):
        changes = []
        # The packages at fault move, unless that sets one back by years and their partners can.
        for first in (False, True):
            names.sort(key=lambda name: (is_nvidias(name), (name in faulty) != first, name))
            lines = tuple(Line(n, n + ((bounded and bounds[n]) or ""), "the audit") for n in names)
            if not (change := _resolved(lines, shown, found, faulty, job)):
                break
            changes.append(change)
            if change.setback < _YEAR:
                break
        if changes:
            return min(changes, key=lambda change: change.setback)
    return None


def _resolved(
    lines: tuple[Line, ...],
    shown: set[str],
    found: Audit,
    faulty: set[str],
    job: Job,
) -> _Change | None:
    """None unless the changed stack has no error, and no broken link that is new."""
    names, request, spec = [line.name for line in lines], job.request, job.spec
    near = request._replace(
        inputs=request.inputs._replace(requirements=lines, constraints=(), overrides=()),
        shared={
            n: Version(found.members[n].version.public)
            for n in names
            if found.subjects[n].bounds is None
        },
        nearest=True,
    )
    before = found.target.device
    if spec.cuda and isinstance(before, Nvidia):
        # Any CUDA that the driver runs may serve: --cuda stands for the driver in an audit.
        spec = spec._replace(cuda=None, driver=before.driver)
    try:
        outcome = resolve(job._replace(request=near, spec=spec))
    except (CwlockError, GaveUp):
        return None
    moved = [package for package in outcome.packages if package.member.name in shown]
    pins = tuple(filter(None, (_new_pin(package, found, faulty) for package in moved)))
    known = {(finding.code, finding.package) for finding in found.findings}
    links = (f for f in outcome.findings if f.code in _LINKS and f.severity == "warning")
    if fails(outcome.findings) or not pins or any((f.code, f.package) not in known for f in links):
        return None
    after, driver = outcome.target.device, None
    if isinstance(before, Nvidia) and isinstance(after, Nvidia):
        driver = after.driver if after.cuda.major > before.driver_level.cuda.major else None
    dates = ((p.member.uploaded, found.members[p.member.name].uploaded) for p in moved)
    allowed = frozenset() if driver else _allowed(found, outcome.packages)
    return _Change(ChangePins(pins, driver), max(days_between(*pair) for pair in dates), allowed)


def _allowed(found: Audit, packages: list[Locked]) -> frozenset[str]:
    """An open package may move as far as those that need it permit, or may move themselves."""
    after = {package.member.name: package.member.version for package in packages}
    bounds = {name: found.subjects[name].bounds for name in found.members if name in after}
    free = {
        name
        for name, text in bounds.items()
        if text is not None and parse(name + text).specifier.contains(after[name], True)
    }
    while stuck := {
        name
        for member in found.members.values()
        for needed in member.requires
        if (name := normalise(needed.name)) in free
        and not needed.specifier.contains(after[name], True)
        and (member.name not in free or after[member.name] == member.version)
    }:
        free -= stuck
    return frozenset(free)


def _new_pin(package: Locked, found: Audit, faulty: set[str]) -> NewPin | None:
    candidate = package.choice.candidate
    pin, before = NewPin(candidate.name, str(candidate.version)), found.members[candidate.name]
    if package.build:
        return pin._replace(arch=package.build.arch)
    same_release = candidate.public == Version(before.version.public)
    same_cuda = before.judgement.cuda == package.member.judgement.cuda
    if same_release and same_cuda and (candidate.name not in faulty or candidate.source == PYPI):
        return None
    return pin if candidate.source == PYPI else pin._replace(index_name=candidate.source)
