"""What would cure a failing import: another release of the provider, or one more package."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from cwlock.bisection import Boundary
from cwlock.compat.imports import Shortfall
from cwlock.imports.model import PYTHON
from cwlock.knowledge import imports as facts
from cwlock.solve.candidates.budget import SearchBudget
from cwlock.solve.candidates.candidate import Candidate
from cwlock.solve.candidates.selector import Selector
from cwlock.solve.policy.imports.probes import ImportProbes
from cwlock.solve.policy.imports.undeclared import AsReleased, Supplier, supplier_of


class Limit(NamedTuple):
    """The releases of a package that lie on the good side of a boundary."""

    name: str
    edge: Boundary

    @property
    def is_upper(self) -> bool:
        return self.edge.good < self.edge.bad

    def allows(self, candidate: Candidate) -> bool:
        good = self.edge.good
        return candidate.public <= good if self.is_upper else candidate.public >= good

    def __str__(self) -> str:
        return f"{self.name}<{self.edge.bad}" if self.is_upper else f"{self.name}>={self.edge.good}"


class Diagnosis(NamedTuple):
    """A shortfall, with the package that is missing or the `limit` on its provider, if any.

    It `is_doubtful` if compiled code may supply the names, unseen.
    """

    shortfall: Shortfall
    supplier: Supplier | None = None
    limit: Limit | None = None
    is_doubtful: bool = False

    @property
    def remedy(self) -> str:
        if self.supplier:
            return f"add {self.supplier.requirement} to your requirements"
        return f"use {self.limit}" if self.limit else ""


class Diagnoser:
    def __init__(self, selector: Selector, budget: SearchBudget, as_released: AsReleased) -> None:
        self.probes = ImportProbes(selector, budget)
        self._selector = selector
        self._as_released = as_released
        self._suppliers: dict[tuple[Candidate | None, str], Supplier | None] = {}

    def diagnose(
        self,
        shortfall: Shortfall,
        stack: Collection[str],
        release_of: Callable[[str], Candidate | None],
    ) -> Diagnosis:
        """`stack` names the packages, and `release_of` finds one of them on an index."""
        consumer = release_of(shortfall.consumer) if shortfall.consumer in stack else None
        if supplier := self._supplier(shortfall, consumer):
            if supplier.name not in stack:
                return Diagnosis(shortfall, supplier)
            # The stack has the project, at a release without the module.
            shortfall = shortfall._replace(provider=supplier.name)
        provider = release_of(shortfall.provider) if shortfall.provider in stack else None
        if not provider or provider is consumer:
            return Diagnosis(shortfall)
        edge = self.probes.of_provider(shortfall, provider, consumer.released if consumer else "")
        if not edge:
            # If no release seems to have the names, then most likely every one of them has.
            is_of_names = all(absence.name for absence in shortfall.absences)
            has_others = any(c.public != provider.public for c in self._releases(provider))
            is_doubtful = is_of_names and has_others and self.probes.is_compiled(provider)
            return Diagnosis(shortfall, is_doubtful=is_doubtful)
        decisive = self.probes.lacking(shortfall, provider.name, edge.bad) or ()
        absences = sorted(shortfall.absences, key=lambda absence: absence.wanted not in decisive)
        return Diagnosis(
            shortfall._replace(absences=tuple(absences)), None, Limit(provider.name, edge)
        )

    def _releases(self, candidate: Candidate) -> list[Candidate]:
        return self._selector.candidates[candidate.name]

    def _supplier(self, shortfall: Shortfall, consumer: Candidate | None) -> Supplier | None:
        module = shortfall.first.module
        has_left_python = shortfall.provider == PYTHON and module in facts.hints().projects
        if shortfall.provider and not has_left_python:
            return None
        if (consumer, module) not in self._suppliers:
            found = supplier_of(module, consumer, self._selector, self._as_released)
            self._suppliers[consumer, module] = found
        return self._suppliers[consumer, module]
