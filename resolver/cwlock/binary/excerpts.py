"""Keeping chosen spans of a file as it streams past, to read them afterwards."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from cwlock.binary.signatures import in_text
from cwlock.dotted import Dotted


class Linkage(NamedTuple):
    """What a native file needs from the dynamic loader, and what it offers.

    It lists only the symbols that signatures.toml describes, and no weak imports. `cut` says that a
    table lay outside the excerpts, so some symbols may be missing from the lists.
    """

    needs: tuple[str, ...] = ()
    abi: str = ""
    cxx11: bool | None = None
    glibc: Dotted | None = None
    soname: str = ""
    imports: tuple[str, ...] = ()
    exports: tuple[str, ...] = ()
    cut: bool = False
    search_path: tuple[str, ...] = ()


def abi_of(imports: Collection[str]) -> str:
    """Say which of torch's interfaces these imports use: "c++", "stable", or "" for neither."""
    kinds = (("c++", in_text("cxx-symbols")), ("stable", in_text("stable-symbols")))
    return next((abi for abi, pattern in kinds if any(map(pattern.match, imports))), "")


class Excerpts:
    """Chosen spans of a file, kept as it streams past."""

    def __init__(self, spans: Iterable[tuple[int, int]]) -> None:
        """`spans` are (start, end) pairs, which may overlap."""
        merged: list[list[int]] = []
        for start, end in sorted(spans):
            if merged and start <= merged[-1][1]:
                merged[-1][1] = max(merged[-1][1], end)
            else:
                merged.append([start, end])
        self._spans = [(start, end, bytearray()) for start, end in merged]

    def tap(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Pass the chunks on, and keep the parts of them that lie in the spans."""
        position = 0
        for chunk in chunks:
            for start, end, kept in self._spans:
                if start < position + len(chunk) and position < end:
                    kept += memoryview(chunk)[max(start - position, 0) : end - position]
            position += len(chunk)
            yield chunk

    def add(self, start: int, end: int, latest: bytes, offset: int) -> None:
        """Start keeping another span. `latest` are the last bytes that passed, from `offset`."""
        start = max(start, offset)
        self._spans.append((start, end, bytearray(latest[start - offset : max(end - offset, 0)])))

    def at(self, offset: int, size: int) -> memoryview:
        """Return as much of this span as was kept."""
        views = (
            memoryview(kept)[offset - start : offset - start + size]
            for start, _, kept in self._spans
            if start <= offset
        )
        return max(views, key=len, default=memoryview(b""))


def string_at(table: memoryview, offset: int, limit: int = 256) -> bytes:
    return bytes(table[offset : offset + limit]).partition(b"\0")[0]
