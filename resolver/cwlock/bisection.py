"""Finding the release at which something starts or stops working."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from packaging.version import Version


class Boundary(NamedTuple):
    """Two neighbouring releases, of which one suits and the other does not."""

    good: Version
    bad: Version


def boundary(
    releases: Iterable[Version],
    bad: Version,
    good: Version,
    suits: Callable[[Version], bool | None],
) -> Boundary:
    """Bisect the releases between two. `suits` gives None for one that cannot be tried."""
    low, high = sorted((bad, good))
    between = sorted((each for each in releases if low < each < high), reverse=low == good)
    while between:
        middle = len(between) // 2
        answer = suits(between[middle])
        if answer is None:
            del between[middle]
        elif answer:
            good, between = between[middle], between[:middle]
        else:
            bad, between = between[middle], between[middle + 1 :]
    return Boundary(good, bad)
