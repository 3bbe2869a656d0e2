"""Finding the bounds that make a failed import work.

First some set of releases is found with which the import passes. Dates say where to look, since a
consumer was tested with the releases of its day. One cure often uncovers the next fault, so this
is a depth-first search. Then each pin is moved back towards the installed release by bisection,
until the next release would break the import again.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from cwlock.bisection import boundary
from cwlock.install.experiment import Bench, Bounds, Ending, Experiments, Result
from cwlock.install.import_fault import ImportFault
from cwlock.target.markers import Environment
from cwlock.target.names import normalise

_MAX_FAULTS = 6
# How many releases to go back at each try, if no date says where to look.
_UNDATED_STEPS = (1, 4, 16, 64)


class Step(NamedTuple):
    """One bound, and the reason for it in words.

    A "pin" is a release that is still to be widened into a bound.
    """

    name: str
    specifier: str
    basis: Literal["stated", "pin", "tried", "dates"]
    reason: str = ""

    @property
    def requirement(self) -> str:
        return self.name + self.specifier


class Cure(NamedTuple):
    """The `steps` were tried, and `result` is how that ended.

    If that is not with a passing import, `untried` is the bound for the fault that is left.
    """

    steps: tuple[Step, ...]
    result: Result
    untried: Step | None = None


def _bounds(base: Bounds, steps: tuple[Step, ...]) -> dict[str, str]:
    bounds = dict(base)
    for step in steps:
        bounds[step.name] = joined(bounds.get(step.name, ""), step.specifier)
    return bounds


def joined(first: str, second: str) -> str:
    """Both specifiers as one. Of two upper or two lower bounds, only the tighter is kept."""
    clauses = sorted(SpecifierSet(first) & SpecifierSet(second), key=str, reverse=True)
    lower = sorted((Version(c.version), str(c)) for c in clauses if c.operator == ">=")
    upper = sorted((Version(c.version), str(c)) for c in clauses if c.operator == "<")
    others = [str(clause) for clause in clauses if clause.operator not in (">=", "<")]
    return ",".join([*(text for _, text in lower[-1:] + upper[:1]), *others])


class CureSearch:
    """Looks for the cure of one import. `base` has the bounds that other imports already need.

    Three lists tell why a search found nothing. `conflicts` has the bounds that had grounds and no
    solution, `too_large` the packages that could not be tried, and `detours` each step that led
    to another fault.
    """

    def __init__(self, bench: Bench, package: str, code: str, base: Bounds) -> None:
        self._bench, self._releases = bench, bench.releases
        self._package, self._base = package, base
        self._experiments = Experiments(bench, package, code)
        self.conflicts: list[tuple[Step, ImportFault]] = []
        self.detours: list[tuple[Step, ImportFault]] = []
        self.too_large: list[str] = []

    def find(self, fault: ImportFault) -> Cure | None:
        start = self._run(()) if self._base else Result(Ending.FAILS, self._bench.versions, fault)
        if not (cure := self._deepen((), start, frozenset())):
            return None
        for name in [step.name for step in cure.steps if step.basis == "pin"]:
            cure = self._widened(cure, name)
        return cure

    def _run(self, steps: tuple[Step, ...]) -> Result:
        return self._experiments.run(_bounds(self._base, steps))

    def _deepen(self, steps: tuple[Step, ...], now: Result, seen: frozenset[str]) -> Cure | None:
        """Cures the fault that is left after `steps`. `seen` are the faults on the way here."""
        if now.ending is Ending.IMPORTS:
            return Cure(steps, now)
        if not (fault := now.fault) or fault.text in seen or len(seen) == _MAX_FAULTS:
            return None
        for step, fallback in self._ideas(fault, now):
            further = (*(each for each in steps if each.name != step.name), step)
            result = self._run(further)
            if result.ending in (Ending.TOO_LARGE, Ending.NEEDS_BUILD):
                if fallback:
                    return Cure(steps, now, fallback)
                self.too_large += [step.name] if result.ending is Ending.TOO_LARGE else []
            elif result.ending is Ending.CONFLICTS:
                self.conflicts += [(fallback, fault)] if fallback else []
            elif cure := self._deepen(further, result, seen | {fault.text}):
                return cure
            elif result.fault and result.fault.text != fault.text and not steps:
                self.detours.append((step, result.fault))
        return None

    def _ideas(self, fault: ImportFault, now: Result) -> Iterator[tuple[Step, Step | None]]:
        """What to try, best first. Each comes with the bound to give if it cannot be tried."""
        consumer, provider = fault.consumer, fault.provider
        if fault.stated:
            reason = "The error itself states the bound on " + provider
            step = Step(provider, fault.stated, "stated", reason)
            yield step, step
        if provider:
            yield from self._other_releases(provider, consumer, now)
        if fault.module and consumer:
            yield from self._former_dependencies(fault, now)
        if consumer:
            # The provider cannot move, or the consumer has been mended since.
            yield from ((step, None) for step, _ in self._other_releases(consumer, provider, now))

    def _other_releases(
        self, name: str, partner: str, now: Result
    ) -> Iterator[tuple[Step, Step | None]]:
        """Releases of `name` that may suit `partner`, beginning with the one of the same day."""
        if not (current := now.versions.get(name)):
            return
        allowed = self._allowed(name)
        older = [version for version in reversed(allowed) if version < current]
        distances: tuple[int, ...] = _UNDATED_STEPS
        if dated := self._of_the_day(name, partner, now):
            if dated != current:
                yield Step(name, f"=={dated}", "pin"), self._from_dates(name, dated, partner, now)
            distance = sum(version >= dated for version in older)
            distances = (distance // 2, distance * 2) if distance else (1,)
        anchors = [older[min(d, len(older)) - 1] for d in distances if d and older]
        anchors += [version for version in allowed[-1:] if version > current]
        for version in dict.fromkeys(anchors):
            yield Step(name, f"=={version}", "pin"), None

    def _of_the_day(self, name: str, partner: str, now: Result) -> Version | None:
        if partner not in now.versions:
            return None
        uploaded = self._releases.uploaded(partner, now.versions[partner])
        return self._releases.newest_on(name, uploaded) if uploaded else None

    def _from_dates(self, name: str, dated: Version, partner: str, now: Result) -> Step:
        """A bound around the release `dated`. It admits the later patches of that release."""
        current, specifier = now.versions[name], f">={dated}"
        if dated < current:
            later = [version for version in self._releases.listed(name) if version > dated]
            of_later_series = [v for v in later if v.release[:2] != dated.release[:2]]
            limit = min(of_later_series, default=current)
            specifier = f"<{limit}" if limit <= current and of_later_series else f"<={dated}"
        reason = (
            f"The bound on {name} comes from dates alone: {dated} was its newest release when "
            f"{partner} {now.versions[partner]} came out"
        )
        return Step(name, specifier, "dates", reason)

    def _former_dependencies(
        self, fault: ImportFault, now: Result
    ) -> Iterator[tuple[Step, Step | None]]:
        """The projects that had the module, among those that came with its importer at the time."""
        for user in dict.fromkeys([fault.consumer, self._package]):
            if user not in now.versions:
                continue
            for name, version in self._releases.brought_by(user, now.versions[user]).items():
                is_new = name != user and Version(version.public) != now.versions.get(name)
                if is_new and self._releases.has_module(name, version, fault.module):
                    reason = (
                        f"{name} {version} has {fault.module}, and came with {user} "
                        f"{now.versions[user]} when that was released"
                    )
                    pin = Step(name, f"=={version.public}", "pin", reason)
                    yield pin, pin._replace(basis="dates")
                    return

    def _allowed(self, name: str) -> list[Version]:
        """The releases that the user and the imported package do not rule out, oldest first."""
        inputs, package = self._releases.problem.inputs, self._package
        lines = [
            line.text for line in inputs.requirements + inputs.constraints if line.name == name
        ]
        if installed := self._bench.reader.owners.packages.get(package):
            lines += installed.requires
        specifier = SpecifierSet(self._base.get(name, ""))
        for requirement in Environment(self._releases.target.host).readable(lines):
            if normalise(requirement.name) == name:
                specifier &= requirement.specifier
        return list(specifier.filter(self._releases.listed(name)))

    def _with(self, cure: Cure, name: str, step: Step | None) -> tuple[Cure, bool | None]:
        """The cure with another step for `name`, and whether it still works. None is unknown."""
        steps = tuple(filter(None, (step if each.name == name else each for each in cure.steps)))
        result = self._run(steps)
        works: bool | None = None
        if result.ending in (Ending.IMPORTS, Ending.FAILS):
            # If a fault is left whose cure was not tried, the most to see is that it is reached.
            works = result.ending is Ending.IMPORTS or (
                cure.untried is not None and result.fault == cure.result.fault
            )
        return cure._replace(steps=steps, result=result), works

    def _widened(self, cure: Cure, name: str) -> Cure:
        """Replaces a pin with the bound that lies nearest to the installed release."""
        pin = next(step for step in cure.steps if step.name == name)
        if len(cure.steps) > 1 and (without := self._with(cure, name, None))[1]:
            return without[0]
        good, bad = Version(pin.specifier.removeprefix("==")), self._bench.versions.get(name)
        if bad is None:
            unbounded, works = self._with(cure, name, pin._replace(specifier="", basis="tried"))
            if works:
                return unbounded
            bad = max(unbounded.result.versions.get(name, good), good)
        if bad == good:
            return cure

        def works_with(version: Version) -> bool | None:
            return self._with(cure, name, pin._replace(specifier=f"=={version}"))[1]

        good, bad = boundary(self._allowed(name), bad, good, works_with)
        following = min((v for v in self._releases.listed(name) if v > good), default=bad)
        specifier = f"<{min(following, bad)}" if good < bad else f">={good}"
        seen = f"{name} {good} cures it, and {bad} does not"
        reason = f"{pin.reason}. {seen}" if pin.reason else seen
        bounded, works = self._with(cure, name, Step(name, specifier, "tried", reason))
        return (
            bounded
            if works
            else self._with(cure, name, Step(name, f"=={good}", "tried", reason))[0]
        )
