"""Reading a stream of chunks forwards, holding one chunk at a time."""

import contextlib
import queue
import threading
from collections.abc import Generator, Iterable, Iterator

import stringzilla

from cwlock.errors import MalformedError


class Cursor:
    """A position in a stream of chunks, which moves only forwards."""

    def __init__(self, chunks: Iterable[bytes], position: int = 0) -> None:
        self._chunks = iter(chunks)
        self._buffer = b""
        self._at = 0
        self._passed = position
        self._searched: dict[bytes, int] = {}

    @property
    def position(self) -> int:
        return self._passed + self._at

    def _refill(self) -> bool:
        chunk = next(self._chunks, None)
        if chunk is None:
            return False
        self._passed += self._at
        self._buffer = self._buffer[self._at :] + chunk
        self._at = 0
        self._searched.clear()
        return True

    def peek(self, count: int) -> bytes:
        """Return the next `count` bytes without moving. There may be fewer at the end."""
        while len(self._buffer) - self._at < count and self._refill():
            pass
        return self._buffer[self._at : self._at + count]

    def pieces(self, count: int) -> Iterator[memoryview]:
        """Pass over exactly `count` bytes, without copying them."""
        while count > 0:
            if self._at == len(self._buffer) and not self._refill():
                raise MalformedError("it ends too early")
            start = self._at
            self._at = min(start + count, len(self._buffer))
            count -= self._at - start
            yield memoryview(self._buffer)[start : self._at]

    def skip(self, count: int) -> None:
        for _ in self.pieces(count):
            pass

    def find(self, *needles: bytes) -> bytes:
        """Move to the first needle that occurs, and return it. At the end, return b""."""
        while True:
            first, found = len(self._buffer), b""
            for needle in needles:
                if (at := self._find_before(first, needle)) < first:
                    first, found = at, needle
            if found:
                self._at = first
                return found
            # Joining the tail to the next chunk copies that chunk, so keep it only when needed.
            self._at = min(map(self._start_of_partial_match, needles))
            if not self._refill():
                return b""

    def _find_before(self, limit: int, needle: bytes) -> int:
        """Return where the needle first begins, or `limit` if it does not begin before that.

        No byte is searched twice for the same needle.
        """
        start = max(self._at, self._searched.get(needle, 0))
        at = stringzilla.find(self._buffer, needle, start, limit + len(needle) - 1)
        self._searched[needle] = at if at >= 0 else max(start, limit)
        return at if at >= 0 else limit

    def _start_of_partial_match(self, needle: bytes) -> int:
        """Return where a needle could begin that goes on in the next chunk."""
        at = self._buffer.find(needle[:1], max(self._at, len(self._buffer) - len(needle) + 1))
        return at if at >= 0 else len(self._buffer)

    def drain(self) -> None:
        for _ in self._chunks:
            pass


def read_ahead(source: Generator[bytes]) -> Generator[bytes]:
    """Run a generator in a second thread, so that downloading overlaps with inflating."""
    ready: queue.Queue[bytes | Exception | None] = queue.Queue(4)
    abandoned = threading.Event()

    def pump() -> None:
        try:
            with contextlib.closing(source):
                for chunk in source:
                    ready.put(chunk)
                    if abandoned.is_set():
                        return
            ready.put(None)
        except Exception as error:
            ready.put(error)

    def taken() -> Iterator[bytes]:
        while (item := ready.get()) is not None:
            if isinstance(item, Exception):
                raise item
            yield item

    threading.Thread(target=pump, daemon=True).start()
    try:
        yield from taken()
    finally:
        abandoned.set()
        while not ready.empty():
            ready.get_nowait()
