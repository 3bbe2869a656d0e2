"""Names that a native file holds as text: libraries that it may open, and marks of its build."""

from collections.abc import Iterable, Iterator

from stringzilla import find

from cwlock.binary.signatures import anchors, in_bytes

_REACH = 64
_MAX_PLACES = 100_000


class Mentions:
    """Collects the matches of `mentions` in signatures.toml as a file streams past.

    A pattern is far slower than `find`, so it is tried only around `mention-anchors`. StringZilla's
    `find` is in turn eight times as fast as Python's, which would double the time of a scan.
    """

    def __init__(self) -> None:
        self.found: set[str] = set()
        self._places = 0

    def tap(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        tail = b""
        for chunk in chunks:
            self._search(tail + chunk[: 2 * _REACH])
            self._search(chunk)
            tail = (tail + chunk[-2 * _REACH :])[-2 * _REACH :]
            yield chunk

    def _search(self, content: bytes) -> None:
        pattern = in_bytes("mentions")
        for anchor in anchors():
            at = find(content, anchor)
            while at >= 0 and self._places < _MAX_PLACES:
                self._places += 1
                for match in pattern.finditer(content, max(at - _REACH, 0), at + _REACH):
                    self.found.add(match[0].decode())
                at = find(content, anchor, at + 1)
