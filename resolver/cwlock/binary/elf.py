"""The dynamic section of a 64-bit little-endian ELF file, read without seeking."""

import itertools
import re
import struct
from collections.abc import Iterator

from cwlock.binary.excerpts import Excerpts, Linkage, string_at
from cwlock.binary.signatures import in_bytes
from cwlock.dotted import Dotted

MAGIC = b"\x7fELF"

# Linkers put the symbol tables first; patchelf moves them to writable segments at the end.
_HEAD_BYTES = 24 << 20
_MOVED_BYTES = 24 << 20
_MAX_SYMBOLS = 200_000
_MAX_TAGS = 1024

_SEGMENT = struct.Struct("<IIQQ8xQ")  # type, flags, offset, address, size in the file
_LOAD, _DYNAMIC, _WRITABLE = 1, 2, 2
_NEEDED, _HASH, _STRTAB, _SYMTAB, _STRSZ, _GNU_HASH = 1, 4, 5, 6, 10, 0x6FFFFEF5

_GLIBC = re.compile(rb"GLIBC_2\.(\d{1,2})[.\0]")


class Elf:
    """Reads an ELF file's linkage from the parts of it that `excerpts` keeps."""

    def __init__(self, head: bytes) -> None:
        self._segments = list(_segments(head))
        spans = [(0, _HEAD_BYTES)] if self._segments else []
        budget = _MOVED_BYTES
        for kind, flags, offset, _, size in reversed(self._segments):
            if kind == _DYNAMIC:
                spans.append((offset, offset + min(size, 1 << 16)))
            elif kind == _LOAD and flags & _WRITABLE and size <= budget:
                spans.append((offset, offset + size))
                budget -= size
        self.excerpts = Excerpts(spans)

    def _at(self, address: int, size: int) -> memoryview:
        for kind, _, offset, start, length in self._segments:
            if kind == _LOAD and start <= address < start + length:
                return self.excerpts.at(offset + address - start, size)
        return memoryview(b"")

    def _dynamic(self) -> Iterator[tuple[int, int]]:
        for kind, _, offset, _, size in self._segments:
            if kind == _DYNAMIC:
                table = self.excerpts.at(offset, min(size, 1 << 16))
                for tag, value in struct.iter_unpack("<QQ", table[: len(table) // 16 * 16]):
                    if not tag:
                        return
                    yield tag, value

    def _undefined(self, tags: dict[int, int], strings: memoryview) -> Iterator[bytes]:
        # Word 1 of either hash table bounds the undefined symbols: GNU's hashes only later ones.
        header = self._at(tags.get(_GNU_HASH) or tags.get(_HASH, -1), 8)
        if len(header) < 8:
            return
        count = min(struct.unpack("<4xI", header)[0], _MAX_SYMBOLS)
        table = self._at(tags.get(_SYMTAB, -1), count * 24)
        for name, section in struct.iter_unpack("<I2xH16x", table[: len(table) // 24 * 24]):
            if not section:
                yield string_at(strings, name, 32)

    def linkage(self) -> Linkage:
        """Call it once the whole file has passed through `excerpts`."""
        entries = list(itertools.islice(self._dynamic(), _MAX_TAGS))
        tags = dict(entries)
        strings = self._at(tags.get(_STRTAB, -1), tags.get(_STRSZ, 0))
        needs = [string_at(strings, value) for tag, value in entries if tag == _NEEDED]
        abi = ""
        for symbol in self._undefined(tags, strings):
            if in_bytes("elf-cxx").match(symbol):
                abi = "c++"
                break
            if in_bytes("elf-stable").match(symbol):
                abi = "stable"
        string_abi = in_bytes("elf-string-abi").search(strings) if abi == "c++" else None
        glibc = max((int(match[1]) for match in _GLIBC.finditer(strings)), default=None)
        return Linkage(
            tuple(name.decode("ascii", "replace") for name in needs),
            abi,
            bool(string_abi[1]) if string_abi else None,
            Dotted(2, glibc) if glibc else None,
        )


def _segments(head: bytes) -> Iterator[tuple[int, int, int, int, int]]:
    if len(head) < 64 or head[4:6] != b"\2\1":
        return
    start, size, count = struct.unpack_from("<Q14xHH", head, 32)
    for number in range(min(count, 64)):
        if start + number * size + _SEGMENT.size <= len(head):
            yield _SEGMENT.unpack_from(head, start + number * size)
