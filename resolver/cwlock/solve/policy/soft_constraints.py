"""The one owner of the soft constraints, and the order in which it gives them up."""

import math
from collections.abc import Callable, Iterable

from cwlock.solve.candidates.causes import (
    DEPENDING_ON_CUDA,
    Rejection,
    SearchBound,
    SoftConstraint,
    SoftKind,
    soft_part,
)

# When a search fails, the first of these rows that has a part in the failure gives way. A row
# gives way only once the requested packages may fall that many days behind their newest releases.
YIELD_ORDER: tuple[tuple[float, tuple[SoftKind, ...]], ...] = (
    (
        0,
        (
            SoftKind.RULE,
            SoftKind.LINK,
            SoftKind.NO_FILE_CLASH,
            SoftKind.SAME_CUDA_MAJOR,
            SoftKind.FLAVOUR_BUILD,
            SoftKind.SHARED_TOOL,
        ),
    ),
    (180, (SoftKind.NO_NEW_SDIST,)),
    (365, (SoftKind.PREBUILT_WHEEL,)),
    (math.inf, (SoftKind.IMPORTS,)),
    (math.inf, (SoftKind.SOURCE_COMPILES,)),
    (math.inf, (SoftKind.STABLE_RELEASE,)),
)
# A soft constraint is also dropped once this many wheels have been rejected in trying to keep it.
MAX_REJECTED_FOR_ONE = 3


class SoftConstraints:
    """Knows which soft constraints have been dropped. Nothing else may drop one."""

    def __init__(self) -> None:
        self._dropped: set[tuple[SoftKind, str]] = set()
        self._links: set[SoftConstraint] = set()
        # True once an import was given up because the releases that it needs are for another CUDA.
        self.imports_need_other_flavour = False

    def is_dropped(self, constraint: SoftConstraint | None) -> bool:
        return constraint is not None and (constraint.kind, constraint.subject) in self._dropped

    @property
    def any_dropped(self) -> bool:
        return bool(self._dropped)

    def give_way(self, causes: list[object], lag: float, admit_sdist: Callable[[], bool]) -> bool:
        """Drop what matters least among the causes of a failed search. False if nothing can go.

        `lag` is the number of days by which the search let the requested packages fall behind.
        """
        bounded = {cause.name for cause in causes if isinstance(cause, SearchBound)}
        # A constraint stays if it only keeps those packages old that it is entitled to.
        in_the_way = [
            soft
            for soft in map(soft_part, causes)
            if soft and not (bounded and bounded <= soft.may_hold_back)
        ]
        is_for_imports = any(soft.kind == SoftKind.IMPORTS for soft in in_the_way)
        for days, kinds in YIELD_ORDER:
            if days > lag:
                break
            # An old release that must be compiled is no cure for an import.
            if SoftKind.NO_NEW_SDIST in kinds and not is_for_imports and admit_sdist():
                return True
            if yielding := [soft for soft in in_the_way if soft.kind in kinds]:
                self._drop(yielding)
                if SoftKind.IMPORTS in kinds and any(map(_depends_on_cuda, causes)):
                    self.imports_need_other_flavour = True
                return True
        return False

    def drop_if_costly(self, constraint: SoftConstraint, wheels_rejected: int) -> None:
        if wheels_rejected >= MAX_REJECTED_FOR_ONE:
            self._drop([constraint])

    def add_link(self, constraint: SoftConstraint) -> None:
        self._links.add(constraint)

    def drop_links_if(self, has_errors: Callable[[], bool]) -> bool:
        """Avoiding a warning about a link is not worth an error elsewhere. True if any went."""
        standing = [link for link in self._links if not self.is_dropped(link)]
        if not (standing and has_errors()):
            return False
        self._drop(standing)
        return True

    def _drop(self, constraints: Iterable[SoftConstraint]) -> None:
        self._dropped.update((each.kind, each.subject) for each in constraints)


def _depends_on_cuda(cause: object) -> bool:
    return isinstance(cause, Rejection) and cause.code in DEPENDING_ON_CUDA
