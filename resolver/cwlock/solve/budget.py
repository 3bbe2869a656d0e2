"""Limits on the searches for one target. They count work, so that no answer depends on a clock."""

import math
from collections.abc import Callable

from cwlock.solve.causes import Rejection
from cwlock.solve.search import GaveUp, Work

# Without a limit, a GPU that no release serves would have every release downloaded.
MAX_REJECTED_WHEELS = 24
MAX_REJECTED_BYTES = 4 << 30


class Budget:
    """Unfit wheels count alike whether they were scanned or known.

    A search that is only a courtesy may look at so many `releases`, and download while it `can`.
    """

    def __init__(self, releases: float = math.inf, can: Callable[[], bool] = lambda: True) -> None:
        self.work = Work()
        self.is_spent = False
        self._releases = releases
        self._can_download = can
        self._opened: set[str] = set()
        self._sizes: dict[str, dict[str, int]] = {}
        self._last: dict[str, Rejection] = {}

    def open(self, release: str) -> None:
        self._opened.add(release)
        if len(self._opened) > self._releases:
            self.is_spent = True
            raise GaveUp(f"it looked at more than {self._releases:,} releases")

    def reject(self, rejection: Rejection, url: str, size: int) -> None:
        self._sizes.setdefault(rejection.candidate.name, {})[url] = size
        self._last[rejection.candidate.name] = rejection

    def check(self, name: str) -> None:
        """Before another wheel of that package is tried."""
        sizes = self._sizes.get(name, {})
        if len(sizes) >= MAX_REJECTED_WHEELS or sum(sizes.values()) >= MAX_REJECTED_BYTES:
            last = self._last[name]
            raise GaveUp(
                f"none of {len(sizes)} wheels of {name} fits ({last.candidate}: {last.reason})"
            )

    def check_downloads(self) -> None:
        if not self._can_download():
            self.is_spent = True
            raise GaveUp("it has downloaded too much")
