"""What the releases of a package provide to others, and which of them a consumer can use.

A consumer needs something of a provider that no metadata states, such as a symbol of torch or of
cuBLAS. A catalogue tells which releases have it. Any other release must be downloaded to find
out, so the boundary between those that have it and those that lack it is found by bisection.
"""

from packaging.version import Version

from cwlock.binary.facts import Facts
from cwlock.bisection import boundary
from cwlock.compat import torch
from cwlock.compat.model import Bound, Scanned
from cwlock.solve.candidates.budget import SearchBudget
from cwlock.solve.candidates.candidate import Candidate, Choice
from cwlock.solve.candidates.selector import Selector


class ProviderFacts:
    """The facts of any package by release: from a catalogue, or by reading a few of its wheels."""

    def __init__(self, selector: Selector, budget: SearchBudget) -> None:
        self._selector = selector
        self._context = selector.context
        self._candidates = selector.candidates
        self._budget = budget

    def that_may_suit(self, bound: Bound, failed: Candidate) -> list[Candidate]:
        """The provider's candidates, less `failed` and all others that are known not to suit."""
        known = self._catalogued(failed.name)
        return [
            other
            for other in self._candidates[failed.name]
            if other is not failed
            if other.public != failed.public or not self._speaks_for_its_release(other)
            if bound.suits(other.version, known.get(other))
        ]

    def after_bisection(
        self, bound: Bound, consumer: Candidate, failed: Candidate, options: list[Candidate]
    ) -> list[Candidate]:
        """The options, less the releases from `failed` up to the nearest one that suits.

        That takes a release which is known to suit, and assumes that those which suit are
        neighbours. If no such release is found, nothing is ruled out.
        """
        allowed = set(self._candidates.allowed_by_user(failed.name))
        stable = [c for c in options if c in allowed and not c.is_last_resort]
        guesses = _likely_to_suit(stable, consumer, failed)
        good = next((guess for guess in guesses if self._suits(bound, guess, stable)), None)
        if good is None:
            return options
        releases = {candidate.public for candidate in stable}
        edge = boundary(releases, failed.public, good, lambda v: self._suits(bound, v, stable))
        low, high = sorted((failed.public, edge.bad))
        return [
            c for c in options if not (low <= c.public <= high and self._speaks_for_its_release(c))
        ]

    def _suits(self, bound: Bound, release: Version, options: list[Candidate]) -> bool | None:
        """Whether a release suits, by reading its wheel. None if it has none that can be read."""
        choices = (self._selector.by_metadata(c) for c in options if c.public == release)
        choice = next((c for c in choices if isinstance(c, Choice) and c.is_wheel), None)
        if not (choice and choice.file):
            return None
        self._budget.check_downloads()
        evidence = self._context.reader.scanned(choice.file)
        if not isinstance(evidence, Scanned):
            return None
        return bound.suits(choice.candidate.version, evidence.facts)

    def _catalogued(self, name: str) -> dict[Candidate, Facts]:
        """A catalogued file speaks for its release, if an index in use lists that very file."""
        if self._context.knowledge.toolkit.is_nvidias(name):
            # These are read only when in doubt. If a catalogue ruled out a release that would
            # otherwise pass unread, the lock would depend on the catalogue.
            return {}
        scans = self._context.reader.catalogued_releases(name, self._context.target.host)
        candidates = [c for c in self._candidates[name] if c.public in scans]
        with_that_file = {
            c for c in candidates if any(f.sha256 == scans[c.public].sha256 for f in c.files)
        }
        listed = {candidate.public for candidate in with_that_file}
        return {
            c: scans[c.public].facts
            for c in candidates
            if c in with_that_file or (c.public in listed and self._speaks_for_its_release(c))
        }

    def _speaks_for_its_release(self, candidate: Candidate) -> bool:
        """Whether all builds of its release export the same. For one torch release they do not."""
        knowledge = self._context.knowledge
        return candidate.name != torch.NAME or torch.flavours_export_alike(
            candidate.version, knowledge
        )


def _likely_to_suit(
    options: list[Candidate], consumer: Candidate, failed: Candidate
) -> list[Version]:
    """The release that was the newest when the consumer came out, and then today's newest."""
    of_its_time = [c.public for c in options if c.released <= consumer.released]
    newer = [c.public for c in options if c.public > failed.public]
    return list(dict.fromkeys(max(releases) for releases in (of_its_time, newer) if releases))
