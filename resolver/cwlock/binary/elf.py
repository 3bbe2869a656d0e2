"""The dynamic section of a 64-bit little-endian ELF file, read without seeking."""

import itertools
import re
import struct
from collections.abc import Iterable, Iterator

from cwlock.binary import signatures
from cwlock.binary.excerpts import Excerpts, Linkage, abi_of, string_at
from cwlock.binary.signatures import in_text
from cwlock.dotted import Dotted

MAGIC = b"\x7fELF"

# Linkers put the symbol tables first; patchelf moves them to writable segments at the end.
_HEAD_BYTES = 24 << 20
_MOVED_BYTES = 32 << 20
_SMALL_TABLES = 8 << 20
_MAX_SYMBOLS = 1_000_000
_MAX_NAME = 4096
_MAX_TAGS = 1024
# TensorFlow's search path has 23,000 characters.
_MAX_SEARCH_PATH = 1 << 20
_DYNAMIC_BYTES = 1 << 16
_MAX_GUESSES = 64

_SEGMENT = struct.Struct("<IIQQ8xQ")  # type, flags, offset, address, size in the file
_Segment = tuple[int, int, int, int, int]
_LOAD, _DYNAMIC, _WRITABLE = 1, 2, 2
_NEEDED, _HASH, _STRTAB, _SYMTAB, _STRSZ, _GNU_HASH = 1, 4, 5, 6, 10, 0x6FFFFEF5
_SONAME, _VERSYM, _VERDEF, _VERNEED = 14, 0x6FFFFFF0, 0x6FFFFFFC, 0x6FFFFFFE
_RPATH, _RUNPATH = 15, 29
_SYMBOL = struct.Struct("<IBxH16x")  # name, binding and type, section
# DT_SYMENT, which every dynamic section has.
_SYMBOL_SIZE_TAG = struct.pack("<QQ", 11, _SYMBOL.size)
_LOCAL, _WEAK, _HIDDEN = 0, 2, 0x8000

_GLIBC = re.compile(rb"GLIBC_2\.(\d{1,2})[.\0]")


class _Incomplete(Exception):
    """A table lies partly outside the excerpts that were kept."""


class Elf:
    """Reads an ELF file's linkage from the parts of it that `tap` keeps."""

    def __init__(self, head: bytes) -> None:
        self._headers = _header_offsets(head)
        self._segments = _segments(self._headers, head, 0)
        first = [(0, _HEAD_BYTES)] if self._headers else []
        self._excerpts = Excerpts([*first, *_spans_near_end(self._segments)])

    def tap(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        chunks = self._excerpts.tap(chunks)
        return (
            self._tap_with_late_headers(chunks) if self._headers and not self._segments else chunks
        )

    def _tap_with_late_headers(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        """Pass on the chunks of a file whose program headers are not at its start.

        BOLT moves the headers behind the dynamic section that they point to. Until they arrive,
        everything that looks like a dynamic section is kept.
        """
        latest, offset, guesses = b"", 0, _MAX_GUESSES
        for chunk in chunks:
            if not self._segments:
                seen = latest[-_DYNAMIC_BYTES:]
                latest, offset = seen + chunk, offset + len(latest) - len(seen)
                at = max(len(seen) - len(_SYMBOL_SIZE_TAG), -1)
                while guesses and (at := latest.find(_SYMBOL_SIZE_TAG, at + 1)) >= 0:
                    guesses -= 1
                    found = offset + at
                    self._excerpts.add(
                        found - _DYNAMIC_BYTES, found + _DYNAMIC_BYTES, latest, offset
                    )
                self._segments = _segments(self._headers, latest, offset)
                for start, end in _spans_near_end(self._segments):
                    self._excerpts.add(start, end, latest, offset)
            yield chunk

    def _at(self, address: int, size: int) -> memoryview:
        for kind, _, offset, start, length in self._segments:
            if kind == _LOAD and start <= address < start + length:
                return self._excerpts.at(offset + address - start, size)
        return memoryview(b"")

    def _dynamic(self) -> Iterator[tuple[int, int]]:
        for kind, _, offset, _, size in self._segments:
            if kind == _DYNAMIC:
                table = self._excerpts.at(offset, min(size, _DYNAMIC_BYTES))
                for tag, value in struct.iter_unpack("<QQ", table[: len(table) // 16 * 16]):
                    if not tag:
                        return
                    yield tag, value

    def _whole(self, address: int, size: int) -> memoryview:
        if len(found := self._at(address, size)) < size:
            raise _Incomplete
        return found

    def _words(self, layout: str, address: int) -> tuple[int, ...]:
        return struct.unpack(layout, self._whole(address, struct.calcsize(layout)))

    def _symbol_count(self, tags: dict[int, int]) -> int:
        """Count the symbols. Only a hash table shows that, and GNU's only by its last chain."""
        if _HASH in tags:
            return self._words("<4xI", tags[_HASH])[0]
        start = tags.get(_GNU_HASH, -1)
        buckets, first, filters = self._words("<III", start)
        start += 16 + 8 * filters
        last = max(self._whole(start, 4 * buckets).cast("I"), default=0)
        if last < first:
            # With nothing exported, GNU ld leaves `first` at 1, and the strings follow the symbols.
            return max(first, (tags.get(_STRTAB, 0) - tags[_SYMTAB]) // _SYMBOL.size)
        chain = self._at(start + 4 * (buckets + last - first), 4 * _MAX_TAGS)
        for length, word in enumerate(chain[: len(chain) // 4 * 4].cast("I"), 1):
            if word & 1:
                return last + length
        raise _Incomplete

    def _chain(self, address: int | None, layout: str) -> Iterator[tuple[int, ...]]:
        """Give the address and fields of each entry in a list whose last field leads onwards."""
        if not address:
            return
        for _ in range(_MAX_TAGS):
            *fields, step = self._words(layout, address)
            yield address, *fields
            if not step:
                return
            address += step

    def _versions(self, tags: dict[int, int], strings: memoryview) -> dict[int, str]:
        """Return the name of each symbol version, by its number."""
        names = {}
        for at, number, more in self._chain(tags.get(_VERDEF), "<4xH6xII"):
            names[number] = self._words("<I", at + more)[0]
        for at, more in itertools.islice(self._chain(tags.get(_VERNEED), "<8xII"), 128):
            names |= {number: name for _, number, name in self._chain(at + more, "<6xHII")}
        return {n: string_at(strings, at).decode("latin-1") for n, at in names.items() if n > 1}

    def _symbols(self, tags: dict[int, int]) -> tuple[list[str], list[str], list[str]]:
        """Return the imports, the weak imports and the exports."""
        if _SYMTAB not in tags:
            return [], [], []
        strings = self._whole(tags.get(_STRTAB, -1), tags.get(_STRSZ, 0))
        if (count := self._symbol_count(tags)) > _MAX_SYMBOLS:
            raise _Incomplete
        symbols = _SYMBOL.iter_unpack(self._whole(tags[_SYMTAB], count * _SYMBOL.size))
        numbers = self._whole(tags[_VERSYM], 2 * count).cast("H") if _VERSYM in tags else None
        versions, wanted = self._versions(tags, strings), signatures.symbols()
        imports: list[str] = []
        weak: list[str] = []
        exports: list[str] = []
        budget = 4 * len(strings)
        for index, (at, info, section) in enumerate(symbols):
            if info >> 4 == _LOCAL or not (match := wanted.match(strings, at, at + _MAX_NAME)):
                continue
            budget -= len(match[0])
            if budget < 0:
                raise _Incomplete
            name, number = match[0].decode("latin-1"), numbers[index] if numbers else 0
            version = versions.get(number & ~_HIDDEN)
            versioned = f"{name}@{version}" if version else name
            if section:
                exports.append(versioned)
                if version and not number & _HIDDEN:
                    # The default version also serves a reference that names no version.
                    exports.append(f"{name}@")
            elif info >> 4 == _WEAK:
                weak.append(versioned)
            else:
                imports.append(versioned)
        return imports, weak, exports

    def linkage(self) -> Linkage:
        """Return what the file needs and offers, once all of it has passed through `tap`."""
        entries = list(itertools.islice(self._dynamic(), _MAX_TAGS))
        if not entries:
            return Linkage(cut=any(kind == _DYNAMIC and size for kind, *_, size in self._segments))
        tags = dict(entries)
        strings = self._at(tags.get(_STRTAB, -1), tags.get(_STRSZ, 0))

        def names(kind: int) -> tuple[str, ...]:
            found = (string_at(strings, value) for tag, value in entries if tag == kind)
            return tuple(name.decode("ascii", "replace") for name in found)

        glibc = max((int(match[1]) for match in _GLIBC.finditer(strings)), default=None)
        linkage = Linkage(
            names(_NEEDED),
            glibc=Dotted(2, glibc) if glibc else None,
            soname="".join(names(_SONAME)[:1]),
            search_path=_search_path(tags, strings),
        )
        try:
            imports, weak, exports = self._symbols(tags)
        except _Incomplete:
            return linkage._replace(cut=True)
        string_abi = next(filter(None, map(in_text("string-abi").match, imports)), None)
        return linkage._replace(
            abi=abi_of(imports + weak),
            cxx11=bool(string_abi[1]) if string_abi else None,
            imports=tuple(imports),
            exports=tuple(exports),
        )


def _search_path(tags: dict[int, int], strings: memoryview) -> tuple[str, ...]:
    """Return the folders in which the file has the loader look. RUNPATH replaces RPATH."""
    at = tags.get(_RUNPATH, tags.get(_RPATH))
    if at is None:
        return ()
    return tuple(string_at(strings, at, _MAX_SEARCH_PATH).decode("latin-1").split(":"))


def _header_offsets(head: bytes) -> list[int]:
    """Return where the program headers lie, or nothing for another kind of ELF file."""
    if len(head) < 64 or head[4:6] != b"\2\1":
        return []
    start, size, count = struct.unpack_from("<Q14xHH", head, 32)
    return [start + number * size for number in range(min(count, 64))]


def _segments(headers: list[int], content: bytes, offset: int) -> list[_Segment]:
    """Read the program headers if they all lie in `content`, which begins at `offset`."""
    if not all(0 <= at - offset <= len(content) - _SEGMENT.size for at in headers):
        return []
    return [_SEGMENT.unpack_from(content, at - offset) for at in headers]


def _spans_near_end(segments: list[_Segment]) -> Iterator[tuple[int, int]]:
    """Give the spans that may hold the dynamic section, or tables that patchelf has moved."""
    budget = _MOVED_BYTES
    for kind, flags, offset, _, size in reversed(segments):
        if kind == _DYNAMIC:
            yield offset, offset + min(size, _DYNAMIC_BYTES)
        elif kind == _LOAD and flags & _WRITABLE:
            # Each run of patchelf adds a segment, and may leave a small table in the last one.
            kept = size if size <= budget - _SMALL_TABLES else min(size, budget, 1 << 20)
            yield offset, offset + kept
            budget -= kept
