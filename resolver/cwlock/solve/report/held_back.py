"""Notes on the packages that are not at their newest release, or not at another tool's pin."""

import contextlib
from collections.abc import Iterable, Iterator

from packaging.version import Version

from cwlock.errors import OfflineError
from cwlock.findings import Code, Finding
from cwlock.index.dates import days_between
from cwlock.solve.candidates.candidate import Candidate
from cwlock.solve.candidates.causes import NO_FILE, YANKED, Rejection
from cwlock.solve.candidates.eligible_files import python_allowed
from cwlock.solve.candidates.file_choice import ONLY_VARIANTS
from cwlock.solve.engine.search import ANY
from cwlock.solve.policy.resolver import Solved
from cwlock.solve.policy.validation import NeededBy
from cwlock.solve.report.passed_over import passed_over

# A package this far behind the newest release that fits the target is worth a warning.
_STALE_DAYS = 180


def held_back(solved: Solved, needed_by: NeededBy) -> Iterator[Finding]:
    by_python: dict[Candidate, Finding] = {}
    for name in solved.context.roots.requested:
        if solved.solution[name].provided:
            continue
        newer = None
        with contextlib.suppress(OfflineError):
            newer = _newer_release(solved, name)
        if not newer:
            continue
        finding = _held_back(solved, newer)
        if finding.severity == "note" and _needs_newer_python(solved, newer):
            by_python[newer] = finding
        else:
            yield finding
    yield from by_python.values() if len(by_python) < 2 else [_all_by_python(solved, by_python)]
    for name in sorted(solved.solution.keys() - solved.context.roots.requested):
        if newer := _newer_with_only_variants(solved, name, needed_by):
            message = f"{solved.solution[name]}, not {newer.public}: {ONLY_VARIANTS}"
            yield Finding(Code.HELD_BACK, "note", name, message)


def allowed_by_metadata(solved: Solved, name: str, needed_by: NeededBy) -> list[Candidate]:
    """The candidates that every declared requirement and constraint on the package allows."""
    candidates, mask = solved.graph.candidates, ANY
    constraints = [root.requirement for root in solved.context.roots.constraints.get(name, ())]
    for requirement in (*constraints, *(requirement for _, requirement in needed_by[name])):
        mask &= candidates.mask(name, requirement.specifier)
    return candidates.within(name, mask)


def _newer_release(solved: Solved, name: str) -> Candidate | None:
    """The release of a requested package that the user would have expected, if it is newer."""
    chosen, fitting = solved.solution[name], solved.window.newest_fitting[name]
    for candidate in solved.window.allowed(name):
        if (
            candidate.public <= chosen.public
            or candidate.is_last_resort
            or candidate.unlisted_label
        ):
            continue
        answer = solved.graph.selector.by_metadata(candidate)
        code = answer.code if isinstance(answer, Rejection) else ""
        if code == NO_FILE and fitting and fitting.public > chosen.public:
            # That the newest is for another Python says nothing of the releases between.
            return fitting
        if code != YANKED:
            return candidate
    return None


def _held_back(solved: Solved, newer: Candidate) -> Finding:
    name, reason = newer.name, passed_over(solved, newer)
    chosen, fitting = solved.solution[name], solved.window.newest_fitting[name]
    is_stale = fitting and days_between(chosen.released, fitting.released) > _STALE_DAYS
    pin = solved.context.problem.pins.get(name)
    is_by_choice = reason.is_shared or (pin and Version(pin.version).public == str(chosen.public))
    return Finding(
        Code.HELD_BACK,
        "warning" if is_stale and not is_by_choice else "note",
        name,
        f"{chosen}, not {newer.public}: {reason.text}",
        f"`cwlock why {name}` goes through each newer release",
    )


def _needs_newer_python(solved: Solved, newer: Candidate) -> bool:
    python = solved.context.target.host.python
    files = newer.files
    return bool(files) and not any(python_allowed(f.requires_python, python) for f in files)


def _all_by_python(solved: Solved, newer: Iterable[Candidate]) -> Finding:
    ordered = sorted(newer, key=lambda candidate: candidate.name)
    listed = ", ".join(f"{solved.solution[each.name]} (not {each.public})" for each in ordered)
    message = f"Python {solved.context.target.host.python_text} holds back {listed}"
    return Finding(Code.HELD_BACK, "note", None, message, "try another --python")


def _newer_with_only_variants(solved: Solved, name: str, needed_by: NeededBy) -> Candidate | None:
    """A release that a dependency could be at, were it not that its wheels are all variants."""
    chosen, listings = solved.solution[name], solved.graph.selector.files.listings
    newer = [
        other
        for other in solved.graph.candidates[name]
        if other.page.with_variants and other.public > chosen.public
        if not other.is_last_resort and listings.has_only_variants(other)
    ]
    if not newer:
        return None
    return next((c for c in allowed_by_metadata(solved, name, needed_by) if c in newer), None)


def adopted_pins_moved(solved: Solved, needed_by: NeededBy) -> Iterator[Finding]:
    """A note on each of another tool's pins that the target could not keep."""
    problem = solved.context.problem
    if not problem.adopted_from:
        return
    for name, pin in sorted(problem.pins.items()):
        chosen, version = solved.solution.get(name), Version(pin.version)
        if chosen and not (pin.source or chosen.direct or chosen.version == version):
            cause = _why_moved(solved, chosen, version, needed_by)
            message = f"{chosen}, not {version} as in {problem.adopted_from}: {cause}"
            yield Finding(Code.PIN_MOVED, "note", name, message)


def _why_moved(solved: Solved, chosen: Candidate, pinned: Version, needed_by: NeededBy) -> str:
    barring = [
        (who, r) for who, r in needed_by[chosen.name] if not r.specifier.contains(pinned, True)
    ]
    if barring:
        parent, bound = min(barring, key=str)
        return f"{solved.solution[parent]} needs {bound}" if parent else f"you asked for {bound}"
    builds = [c for c in solved.graph.candidates[chosen.name] if c.public == Version(pinned.public)]
    if chosen in builds:
        return f"it is the same release, built for {solved.context.target.device.tag}"
    if builds:
        return passed_over(solved, max(builds, key=lambda build: build.version == pinned)).text
    return "no index in use offers it"
