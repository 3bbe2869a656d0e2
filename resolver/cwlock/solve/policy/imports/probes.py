"""Finding the releases at which a failing import starts to work, by reading a few of them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache

from packaging.version import Version

from cwlock.bisection import Boundary, boundary
from cwlock.compat.imports import Shortfall
from cwlock.evidence.imports import Modules, top_modules
from cwlock.imports.model import Question
from cwlock.index.dates import days_between
from cwlock.solve.candidates.budget import SearchBudget
from cwlock.solve.candidates.candidate import Candidate
from cwlock.solve.candidates.selector import Selector

# A release from this long before the other package came out was never meant to go with it.
_MAX_DAYS_BEFORE = 730
_STEPS_BACK = (2, 4, 8, 16, 32)


class ImportProbes:
    """Tries other releases of a provider or of a consumer, against one shortfall."""

    def __init__(self, selector: Selector, budget: SearchBudget) -> None:
        self._selector = selector
        self._budget = budget
        self._reader = selector.context.services.imports
        self._host = selector.context.target.host
        self._releases = cache(self._list_releases)
        self._modules = cache(self._find_modules)

    def of_provider(self, shortfall: Shortfall, provider: Candidate, when: str) -> Boundary | None:
        """The nearest release that has all the names. `when` is the date of the consumer."""

        def has_names(release: Version) -> bool | None:
            lacking = self.lacking(shortfall, provider.name, release)
            return None if lacking is None else not lacking

        return self._nearest(provider, when, has_names)

    def lacking(self, shortfall: Shortfall, provider: str, release: Version) -> set[str] | None:
        """Those of the names that a release of the provider lacks. None if it cannot be read."""
        if not (modules := self._modules(provider, release)):
            return None
        self._budget.check_downloads()
        if shortfall.top_module not in top_modules(modules):
            return {absence.wanted for absence in shortfall.absences}
        names = tuple((absence.module, absence.name) for absence in shortfall.absences)
        report = self._reader.walk([modules], Question(names=names, is_whole=False), self._host)
        return {absence.wanted for absence in report.absences if absence.provider == provider}

    def of_consumer(
        self, shortfall: Shortfall, consumer: Candidate, when: str, stack: Mapping[str, Modules]
    ) -> Boundary | None:
        """The nearest release that does without the names. `when` is the date of the provider."""
        users = (absence.path.removesuffix(".py") for absence in shortfall.absences)
        modules = {user.removesuffix("/__init__").replace("/", ".") for user in users}
        question = Question((consumer.name,), tuple(sorted(modules)))
        pair = (shortfall.consumer, shortfall.first.provider)

        def does_without(release: Version) -> bool | None:
            if not (other := self._modules(consumer.name, release)):
                return None
            self._budget.check_downloads()
            changed = list({**stack, consumer.name: other}.values())
            report = self._reader.walk(changed, question, self._host)
            return all((each.consumer, each.provider) != pair for each in report.absences)

        return self._nearest(consumer, when, does_without)

    def is_compiled(self, candidate: Candidate) -> bool:
        file = self._selector.files.file_or_none(candidate)
        return not (file and file.is_pure)

    def _nearest(
        self, failed: Candidate, when: str, suits: Callable[[Version], bool | None]
    ) -> Boundary | None:
        def has_file(release: Version) -> bool:
            return bool(self._modules(failed.name, release))

        dates = {release: c[0].released for release, c in self._releases(failed.name).items()}
        guesses = _guesses(dates, failed.public, when, has_file)
        suits = cache(suits)
        good = next((guess for guess in guesses if suits(guess)), None)
        return boundary(dates, failed.public, good, suits) if good else None

    def _list_releases(self, name: str) -> dict[Version, list[Candidate]]:
        releases: dict[Version, list[Candidate]] = {}
        for candidate in self._selector.candidates[name]:
            if not (candidate.version.is_prerelease or candidate.is_nightly):
                releases.setdefault(candidate.public, []).append(candidate)
        return releases

    def _find_modules(self, name: str, release: Version) -> Modules | None:
        builds = (c for c in self._releases(name).get(release, ()) if not c.unlisted_label)
        files = filter(None, map(self._selector.files.file_or_none, builds))
        file = max(files, key=lambda file: file.is_wheel, default=None)
        return self._reader.of_file(name, str(release), file) if file else None


def _guesses(
    dates: Mapping[Version, str], failed: Version, when: str, has_file: Callable[[Version], bool]
) -> Iterator[Version]:
    """The releases that are the likeliest to suit, the likeliest first."""

    def first_usable(releases: Iterable[Version]) -> list[Version]:
        return [found] if (found := next(filter(has_file, releases), None)) else []

    newest_first = sorted(dates, reverse=True)
    of_its_time = first_usable(each for each in newest_first if when and dates[each] <= when)
    older = [each for each in newest_first if each < failed]
    recent = [each for each in older if days_between(dates[each], when) <= _MAX_DAYS_BEFORE]
    yield from (each for each in of_its_time if each > failed)
    yield from first_usable(recent)
    yield from (each for each in of_its_time if each < failed)
    yield from first_usable(each for each in newest_first if each > failed)
    for steps in _STEPS_BACK:
        yield from first_usable(recent[steps - 1 :])
    # The releases of its time may have no wheel for this Python, though some later ones do.
    yield from first_usable(reversed(recent))
