"""Finding the releases at which a failing import starts to work, by reading a few of them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache

from packaging.version import Version

from cwlock.compat.imports import Shortfall
from cwlock.evidence.imports import Modules, top_modules
from cwlock.imports.model import Question
from cwlock.index.dates import days_between
from cwlock.solve.candidates.budget import SearchBudget
from cwlock.solve.candidates.candidate import Candidate
from cwlock.solve.candidates.selector import Selector
from cwlock.solve.policy.providers import Boundary, boundary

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

    def of_provider(self, shortfall: Shortfall, provider: Candidate, when: str) -> Boundary | None:
        """The nearest release that has all the names. `when` is the date of the consumer."""
        names = tuple((absence.module, absence.name) for absence in shortfall.absences)
        tops = {module.partition(".")[0] for module, _ in names}

        def has_names(modules: Modules) -> bool:
            if tops.isdisjoint(top_modules(modules)):
                return False
            report = self._reader.walk([modules], Question(names=names, is_whole=False), self._host)
            return not any(absence.provider == provider.name for absence in report.absences)

        return self._nearest(provider, when, has_names)

    def of_consumer(
        self, shortfall: Shortfall, consumer: Candidate, when: str, stack: Mapping[str, Modules]
    ) -> Boundary | None:
        """The nearest release that does without the names. `when` is the date of the provider."""
        users = (absence.path.removesuffix(".py") for absence in shortfall.absences)
        modules = {user.removesuffix("/__init__").replace("/", ".") for user in users}
        question = Question((consumer.name,), tuple(sorted(modules)))
        pair = (shortfall.consumer, shortfall.first.provider)

        def does_without(other: Modules) -> bool:
            changed = list({**stack, consumer.name: other}.values())
            report = self._reader.walk(changed, question, self._host)
            return all((each.consumer, each.provider) != pair for each in report.absences)

        return self._nearest(consumer, when, does_without)

    def _nearest(
        self, failed: Candidate, when: str, suits: Callable[[Modules], bool]
    ) -> Boundary | None:
        releases: dict[Version, list[Candidate]] = {}
        for candidate in self._selector.candidates[failed.name]:
            if not (candidate.version.is_prerelease or candidate.is_nightly):
                releases.setdefault(candidate.public, []).append(candidate)

        @cache
        def file_of(release: Version) -> Modules | None:
            builds = (each for each in releases[release] if not each.unlisted_label)
            files = filter(None, map(self._selector.files.file_or_none, builds))
            file = max(files, key=lambda file: file.is_wheel, default=None)
            return file and self._reader.of_file(failed.name, str(release), file)

        @cache
        def answer(release: Version) -> bool | None:
            self._budget.check_downloads()
            modules = file_of(release)
            return suits(modules) if modules else None

        dates = {release: builds[0].released for release, builds in releases.items()}
        guesses = _guesses(dates, failed.public, when, lambda release: bool(file_of(release)))
        good = next((guess for guess in guesses if answer(guess)), None)
        return boundary(releases, failed.public, good, answer) if good else None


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
