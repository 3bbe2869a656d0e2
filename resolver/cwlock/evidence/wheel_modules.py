"""The Python files of a wheel, read from its index in blocks, and kept in the cache."""

import re
import struct
import zlib
from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple
from zipfile import ZIP_DEFLATED

from cwlock.binary.archive import Archive, Blob
from cwlock.errors import MalformedError
from cwlock.index.files import Files
from cwlock.index.page import File
from cwlock.index.remote import TAIL, local_path
from cwlock.paths import installed_path

TEXT_FILES = (".py", ".pyi", ".pth")
LISTED_FILES = re.compile(r".*\.(py|pyi|pth|pyd|dll|dylib|so(\.[\d.]+)?)|(?!.*__pycache__).*\.pyc")
MAX_MODULE = 8 << 20

# One request fetches a run of neighbouring modules, since an import soon wants those too.
_BLOCK = 1 << 20
_BLOCK_OF_A_FOUNDATION = 96 << 10
_MAX_GAP = 32 << 10
_NAME_AND_EXTRA_SIZES = struct.Struct("<26xHH")


class _Place(NamedTuple):
    """Where a file lies: in the block from `start` to `end`, at `offset` in the wheel."""

    start: int
    end: int
    offset: int
    is_deflated: bool
    packed_size: int
    crc: int


class WheelModules:
    """A wheel's modules. Of a foundation few are read, so its blocks are small."""

    is_built = True
    is_compiled_later = False

    def __init__(
        self, name: str, version: str, file: File, files: Files, *, is_foundation: bool
    ) -> None:
        self.name = name
        self.version = version
        self._file = file
        self._files = files
        self._block_size = _BLOCK_OF_A_FOUNDATION if is_foundation else _BLOCK
        self._blocks: dict[int, bytes] = {}
        self._size = 0

    @cached_property
    def key(self) -> str:
        """Parts of a file cannot be checked against its hash, so its address counts too."""
        return f"{self._files.key(self._file)} {self._file.url.partition('?')[0]}"

    def paths(self) -> Collection[str]:
        return self._places

    def read(self, path: str) -> bytes | None:
        if not (row := self._places.get(path)):
            return None
        place = _Place(*row)
        if place.start not in self._blocks:
            self._blocks[place.start] = self._block(place)
        with self._files.naming_damage(self._file):
            content = _unpacked(self._blocks[place.start], place)
            if content is None:
                self._files.client.cache.drop("modules", self._key_of(place))
                raise MalformedError(f"{path} is damaged")
        return content

    @cached_property
    def _places(self) -> dict[str, tuple[int, int, int, bool, int, int] | None]:
        cache = self._files.client.cache
        if not (row := cache.get("modules", self.key)):
            with self._files.reading(self._file) as blob:
                row = blob.size, self._list(blob)
            cache.put("modules", self.key, row)
        self._size, places = row
        return dict(places)

    def _list(self, blob: Blob) -> dict[str, tuple[int, ...] | None]:
        archive = Archive(blob)
        listed = [each for each in archive.members if LISTED_FILES.fullmatch(each.filename)]
        places: dict[str, tuple[int, ...] | None] = {}
        blocks: list[list[tuple[int, int, str, tuple[bool, int, int]]]] = []
        for member in listed:
            path, start, end = (
                installed_path(member.filename),
                member.header_offset,
                archive.end_of(member),
            )
            places[path] = None
            if not path.endswith(TEXT_FILES) or max(member.file_size, end - start) > MAX_MODULE:
                continue
            last = blocks[-1] if blocks else None
            if not last or start - last[-1][1] > _MAX_GAP or end - last[0][0] > self._block_size:
                blocks.append([])
            packing = member.compress_type == ZIP_DEFLATED, member.compress_size, member.CRC
            blocks[-1].append((start, end, path, packing))
        for block in blocks:
            for offset, _, path, packing in block:
                place = _Place(block[0][0], block[-1][1], offset, *packing)
                places[path] = tuple(place)
            if blob.size <= TAIL:
                # All of a small wheel has come with its list of files.
                self._keep(place, blob.read(place.start, place.end))
        return places

    def _key_of(self, place: _Place) -> str:
        return f"{self.key} {place.start} {place.end}"

    def _keep(self, place: _Place, block: bytes) -> bytes:
        self._files.client.cache.put("modules", self._key_of(place), block)
        return block

    def _block(self, place: _Place) -> bytes:
        block: bytes | None = self._files.client.cache.get("modules", self._key_of(place))
        if block is not None:
            return block
        with self._files.naming_damage(self._file):
            blob = self._files.reopened(self._file, self._size)
            fetched = b"".join(blob.stream(place.start, place.end))
        return fetched if local_path(self._file.url) else self._keep(place, fetched)


def _unpacked(block: bytes, place: _Place) -> bytes | None:
    """The content of a file in a block, or None if it is damaged."""
    try:
        header = place.offset - place.start
        start = header + _NAME_AND_EXTRA_SIZES.size
        start += sum(_NAME_AND_EXTRA_SIZES.unpack_from(block, header))
        content = block[start : start + place.packed_size]
        if place.is_deflated:
            content = zlib.decompressobj(-15).decompress(content, MAX_MODULE)
    except (struct.error, zlib.error):
        return None
    return content if zlib.crc32(content) == place.crc else None
