"""The smallest change that makes an audited stack run, found by resolving near its pins."""

from collections.abc import Iterable
from typing import NamedTuple

from packaging.version import Version

from cwlock.auditing.stack import Audit
from cwlock.auditing.trial import HAVE_OWN_REMEDY, Trial
from cwlock.auditing.unpinned import ABOUT_LINKS, operators_on, rests_on_a_provider
from cwlock.compat import torch
from cwlock.compat.model import Member
from cwlock.errors import CwlockError
from cwlock.findings import ChangePins, Code, Finding, NewPin, SetVariable, fails
from cwlock.index.dates import days_between
from cwlock.index.model import PYPI
from cwlock.inputs.model import Exclusion, Line
from cwlock.knowledge.base import Knowledge
from cwlock.solve import Outcome, Problem, ResolvedPackage, SearchBudget, nearest_fix
from cwlock.target.markers import parse
from cwlock.target.names import normalise
from cwlock.target.spec import TargetSpec

_ABOUT_FLAVOUR = (Code.CPU_ONLY, Code.CUDA_MISMATCH, Code.DRIVER_TOO_OLD)
_YEAR = 365
MAX_RELEASES = 1500
MAX_BYTES = 1 << 30


class _Fix(NamedTuple):
    """A change of versions that cures the errors."""

    remedy: ChangePins
    # The most days by which it sets a package back.
    setback: int
    # The packages that it moves only as far as the input already lets them move.
    within_bounds: frozenset[str]


def curable(found: Audit) -> list[Finding]:
    """The errors that other versions may cure."""
    hopeless = set()
    if any(gpu.separate_stack for gpu in found.target.device.nvidia_gpus):
        hopeless = {f.package for f in found.findings if f.code == Code.PLATFORM_MISMATCH}
    return [
        finding
        for finding in found.findings
        if finding.severity == "error"
        and finding.package not in (None, *hopeless)
        and finding.code not in HAVE_OWN_REMEDY
        and not isinstance(finding.remedy, SetVariable)
    ]


def settled(found: Audit) -> list[Finding]:
    """The findings whose wording and severity no remedy can change."""
    is_open = any(subject.bounds is not None for subject in found.subjects.values())
    pending = [
        f for f in curable(found) if is_open and (f.code, f.package) not in found.errors_of_pins
    ]
    return [finding for finding in found.findings if finding not in pending]


def with_remedies(found: Audit, trial: Trial) -> list[Finding]:
    """The audit's findings, with one change of versions as the remedy of every curable error."""
    errors = curable(found)
    search = _FixSearch(found, {error.package or "" for error in errors}, trial)
    fix = search.best()
    findings = [_with_fix(each, fix, found) if each in errors else each for each in found.findings]
    if search.budget.is_spent and not fix:
        message = "the search for versions that work was cut short; `cwlock resolve` goes further"
        findings.append(Finding(Code.SEARCH_LIMIT, "note", None, message))
    return findings


def _with_fix(error: Finding, fix: _Fix | None, found: Audit) -> Finding:
    if (error.code, error.package) not in found.errors_of_pins and _may_not_arise(
        error, fix, found
    ):
        error = error._replace(
            severity="warning", message=f"unless more is pinned, {error.message}"
        )
    return error._replace(remedy=fix.remedy) if fix else error


def _may_not_arise(error: Finding, fix: _Fix | None, found: Audit) -> bool:
    """Whether what the input leaves unpinned may be installed in a way that avoids the error."""
    moved = {pin.name for pin in fix.remedy.pins} if fix else set()
    involved = moved & {error.package, torch.NAME, *found.providers}
    if fix and (involved or moved) <= fix.within_bounds:
        return True
    if rests_on_a_provider(error, found):
        providers = (moved & found.providers) - {torch.NAME}
        if not involved or (fix and providers and providers <= fix.within_bounds):
            return True
    if torch.NAME in found.subjects and found.subjects[torch.NAME].bounds is not None:
        return error.code in _ABOUT_FLAVOUR
    # Beside a pinned torch, an unpinned package is at its newest only for want of a bound.
    operators = operators_on(found, error.package or "")
    return operators is not None and operators <= {">", ">=", "!="}


class _FixSearch:
    """Looks for the smallest change to an audited stack. All of its searches share one budget."""

    def __init__(self, found: Audit, faulty: set[str], trial: Trial) -> None:
        services, inputs, spec = trial.services, trial.inputs, trial.spec
        counts = services.client.activity.counts
        limit = counts["wheel bytes"] + MAX_BYTES
        self.budget = SearchBudget(MAX_RELEASES, lambda: counts["wheel bytes"] < limit)
        self._found = found
        self._faulty = faulty
        self._trial = trial
        self._services = services
        self._inputs = inputs._replace(constraints=(), overrides=())
        # The packages that the remedy may name. The rest may stay as they are.
        self._movable = _gpu_packages_and_providers(found, faulty, services.knowledge)
        self._spec = spec
        if spec.cuda and found.target.device.has_cuda:
            # In an audit --cuda stands for the driver, so any CUDA that the driver runs will do.
            self._spec = spec._replace(cuda=None, driver=found.target.device.driver_branch)

    def best(self) -> _Fix | None:
        """A torch that was not read may have no equal on the indexes, and then it must stay."""
        names = _with_dependents(self._found, self._movable)
        fix, framework = self._best_among(names), self._found.members.get(torch.NAME)
        if fix or not (framework and framework.is_unread):
            return fix
        exclusions = (*self._inputs.exclusions, Exclusion(torch.NAME, "the audit"))
        self._inputs = self._inputs._replace(exclusions=exclusions)
        self._spec = TargetSpec.of(self._found.target)
        return self._best_among([name for name in names if name != torch.NAME])

    def _best_among(self, names: list[str]) -> _Fix | None:
        """A fix within the bounds that the input gives its unpinned packages, or else beyond."""
        bounds = {name: self._found.subjects[name].bounds or "" for name in names}
        fix = self._best_within(bounds) if any(bounds.values()) else None
        return fix or self._best_within(dict.fromkeys(bounds, ""))

    def _best_within(self, bounds: dict[str, str]) -> _Fix | None:
        """The faulty packages move, unless that sets one back a year and the others can move."""
        first = self._resolve(bounds, faulty_first=False)
        if not first or first.setback < _YEAR:
            return first
        second = self._resolve(bounds, faulty_first=True)
        return second if second and second.setback < first.setback else first

    def _resolve(self, bounds: dict[str, str], *, faulty_first: bool) -> _Fix | None:
        """The packages that come first are the likeliest to stay where they are."""
        found, is_nvidias = self._found, self._services.knowledge.toolkit.is_nvidias
        names = sorted(
            bounds, key=lambda n: (is_nvidias(n), (n in self._faulty) != faulty_first, n)
        )
        lines = tuple(Line(name, name + bounds[name], "the audit") for name in names)
        problem = Problem(self._inputs._replace(requirements=lines), self._spec)
        pinned = (name for name in names if found.subjects[name].bounds is None)
        current = {name: Version(found.members[name].version.public) for name in pinned}
        try:
            outcome = nearest_fix(self._services, problem, current, self.budget)
            return self._as_fix(outcome) if outcome and self._is_cure(outcome) else None
        except CwlockError:
            return None

    def _is_cure(self, outcome: Outcome) -> bool:
        """Whether the changed stack has no error, and no broken link that is new."""
        if torch.NAME in self._found.members and torch.NAME not in _names(outcome):
            # Its libraries are not in this solution, so only the trial can tell.
            return True
        known = {(finding.code, finding.package) for finding in self._found.findings}
        links = (f for f in outcome.findings if f.code in ABOUT_LINKS and f.severity == "warning")
        return not fails(outcome.findings) and all((f.code, f.package) in known for f in links)

    def _as_fix(self, outcome: Outcome) -> _Fix | None:
        found = self._found
        movable = [package for package in outcome.packages if package.entry.name in self._movable]
        pins = tuple(filter(None, (_new_pin(package, found, self._faulty) for package in movable)))
        if not pins:
            return None
        supported, after = found.target.device.driver_cuda, outcome.target.device
        remedy = ChangePins(pins)
        if supported and after.cuda_release and after.cuda_release.major > supported.major:
            remedy = ChangePins(pins, after.driver_branch)
        tried = self._trial.passing(found, remedy, _also_moved(found, outcome))
        if not tried:
            return None
        dates = ((p.member.uploaded, found.members[p.entry.name].uploaded) for p in movable)
        setback = max(days_between(*pair) for pair in dates)
        if remedy.driver:
            return _Fix(tried, setback, frozenset())
        return _Fix(tried, setback, _within_bounds(found, outcome.packages))


def _names(outcome: Outcome) -> set[str]:
    return {package.entry.name for package in outcome.packages}


def _also_moved(found: Audit, outcome: Outcome) -> list[NewPin]:
    """The solution's versions of the pinned packages that belong to a CUDA, such as NVIDIA's."""
    pinned = (
        package
        for package in outcome.packages
        if package.entry.name in found.members and package.member.judgement.majors
        if found.subjects[package.entry.name].bounds is None
    )
    return list(filter(None, (_new_pin(package, found, set()) for package in pinned)))


def _gpu_packages_and_providers(found: Audit, faulty: set[str], knowledge: Knowledge) -> list[str]:
    providers = found.providers | {normalise(row.needs.name) for row in knowledge.interfaces}

    def takes_part(member: Member) -> bool:
        if member.is_unread:
            return member.name == torch.NAME
        uses_gpu = torch.declared_requirement(member) or member.judgement.verdict != "none"
        is_own = uses_gpu and not knowledge.toolkit.is_nvidias(member.name)
        return bool(is_own) or member.name in providers

    return [name for name, member in found.members.items() if name in faulty or takes_part(member)]


def _with_dependents(found: Audit, names: list[str]) -> list[str]:
    """The packages, and each unpinned one that brings in an unpinned one, and so may bound it."""
    unpinned = sorted(name for name in found.members if found.subjects[name].bounds is not None)
    result = list(names)
    for name in result:
        if name in unpinned:
            result += [n for n in unpinned if name in found.members[n].needs and n not in result]
    return result


def _within_bounds(found: Audit, packages: Iterable[ResolvedPackage]) -> frozenset[str]:
    """The unpinned packages whose new version the input allows, as do those that need them."""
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


def _new_pin(package: ResolvedPackage, found: Audit, faulty: set[str]) -> NewPin | None:
    """The pin to change to, or None if the package stays as it is."""
    entry, after, before = package.entry, package.member, found.members[package.entry.name]
    pin = NewPin(entry.name, entry.version)
    if entry.build:
        return pin._replace(arch=entry.build.arch)
    is_same_release = Version(after.version.public) == Version(before.version.public)
    is_same_build = is_same_release and before.judgement.cuda == after.judgement.cuda
    if is_same_build and (entry.name not in faulty or entry.source == PYPI):
        return None
    # To an installer, a labelled build meets a pin of its release, so the index must be named.
    if entry.source != PYPI or (is_same_release and before.version.local):
        return pin._replace(index_name=entry.source)
    return pin
