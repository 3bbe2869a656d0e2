"""Running the checks on a candidate, and remembering the answers."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from cwlock.compat.model import Member
from cwlock.index.page import File
from cwlock.solve.candidates.budget import SearchBudget
from cwlock.solve.candidates.candidate import Candidate, Choice
from cwlock.solve.candidates.causes import Dependency, Rejection, SoftConstraint
from cwlock.solve.candidates.context import Context
from cwlock.solve.candidates.file_choice import FileChooser
from cwlock.solve.candidates.listing import CandidateLists
from cwlock.solve.candidates.metadata import read_choice
from cwlock.solve.candidates.prefetch import Prefetcher
from cwlock.solve.engine.search import ANY

# Once a search has opened this many releases of one package, the next ones are prefetched.
_OPENED_BEFORE_PREFETCH = 3
_MAX_PREFETCHED = 16


class Stage(Enum):
    """When a check runs."""

    SEARCH = "each time that the search meets the candidate, since the answer can change"
    METADATA = "once, before anything larger than its metadata is downloaded"
    SCAN = "once a search has chosen the candidate, and its wheel has been read"


class Examination:
    """A candidate under examination. Its file and metadata are fetched when a check needs them."""

    def __init__(
        self, selector: "Selector", candidate: Candidate, scanned: Member | None = None
    ) -> None:
        self.selector = selector
        self.context = selector.context
        self.candidate = candidate
        # In the SCAN stage, the candidate as its own files show it.
        self.scanned = scanned
        self.is_opened = False

    @cached_property
    def file(self) -> File | None:
        """Raises Refused if the candidate has no usable file."""
        return self.selector.files.file(self.candidate)

    @cached_property
    def choice(self) -> Choice:
        self.is_opened = True
        return read_choice(self.context, self.candidate, self.file)


class Check(NamedTuple):
    """One reason to reject a candidate. checks.py lists them all."""

    stage: Stage
    run: Callable[[Examination], Rejection | None]


class Selector:
    """Tells for each candidate what would be installed, or why it is rejected."""

    def __init__(
        self,
        context: Context,
        candidates: CandidateLists,
        checks: Sequence[Check],
        budget: SearchBudget,
        is_dropped: Callable[[SoftConstraint | None], bool],
    ) -> None:
        self.context = context
        self.candidates = candidates
        self.files = FileChooser(context, candidates)
        self.prefetcher = Prefetcher(context)
        self.is_dropped = is_dropped
        # What the rounds of search and scanning have rejected so far.
        self.rejected_by_scan: dict[Candidate, Rejection] = {}
        self.rejected_as_fallback: dict[Candidate, Rejection] = {}
        # How many releases of each package the search has read the metadata of.
        self.opened: Counter[str] = Counter()
        self._checks = {s: [check.run for check in checks if check.stage == s] for s in Stage}
        self._budget = budget
        self._by_metadata: dict[Candidate, Choice | Rejection] = {}
        self._prefetched: set[Candidate] = set()

    def choice(self, candidate: Candidate) -> Choice | Rejection:
        """The answer by all that the search has learned so far."""
        examination = Examination(self, candidate)
        if rejection := self._first_rejection(Stage.SEARCH, examination):
            return rejection
        answer = self._examine(examination)
        if examination.is_opened:
            self._budget.count_opened(str(candidate))
            self._prefetch_older(candidate)
        return answer

    def chosen(self, candidate: Candidate) -> Choice:
        """The choice for a candidate that is in a solution."""
        choice = self.by_metadata(candidate)
        assert isinstance(choice, Choice), "a search never chooses a rejected candidate"
        return choice

    def by_metadata(self, candidate: Candidate) -> Choice | Rejection:
        """The answer by the candidate's own listing and metadata alone."""
        return self._examine(Examination(self, candidate))

    def after_scan(self, candidate: Candidate, scanned: Member) -> Rejection | None:
        return self._first_rejection(Stage.SCAN, Examination(self, candidate, scanned))

    def first_choice(self, name: str, mask: int = ANY) -> Choice | None:
        """The best candidate within the mask that is not rejected, as far as is known."""
        choices = map(self.choice, self.candidates.within(name, mask))
        return next((choice for choice in choices if isinstance(choice, Choice)), None)

    def has_seen(self, candidate: Candidate) -> bool:
        return candidate in self._by_metadata

    def admit_sdist(self, dependencies: Iterable[Dependency]) -> bool:
        """Allow one held sdist that these requirements call for. False if there is none."""
        admitted = self.files.sdists.admit_for(dependencies)
        if admitted:
            self._by_metadata.pop(admitted, None)
        return admitted is not None

    def _examine(self, examination: Examination) -> Choice | Rejection:
        candidate = examination.candidate
        if candidate not in self._by_metadata:
            rejection = self._first_rejection(Stage.METADATA, examination)
            self._by_metadata[candidate] = rejection or examination.choice
        return self._by_metadata[candidate]

    def _first_rejection(self, stage: Stage, examination: Examination) -> Rejection | None:
        if examination.candidate.provided:
            # It is there already. Whatever is wrong with it becomes a finding.
            return None
        for check in self._checks[stage]:
            rejection = check(examination)
            if rejection and not self.is_dropped(rejection.soft):
                return rejection
        return None

    def _prefetch_older(self, candidate: Candidate) -> None:
        """A search that has opened some releases of a package is likely to open as many again."""
        name = candidate.name
        self.opened[name] += 1
        if self.opened[name] < _OPENED_BEFORE_PREFETCH or not self.prefetcher.is_active:
            return
        start = self.candidates.place(candidate) + 1
        for older in self.candidates[name][start : start + min(self.opened[name], _MAX_PREFETCHED)]:
            if older not in self._prefetched and not older.unlisted_label:
                self._prefetched.add(older)
                file = self.files.file_or_none(older)
                if file and file.is_wheel:
                    self.prefetcher.metadata(file)
