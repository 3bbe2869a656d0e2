"""The Python files of a wheel, read from its index in blocks, and kept in the cache."""

import re
from collections.abc import Callable, Collection, Hashable, Iterable
from functools import partial
from typing import NamedTuple
from zipfile import ZIP_DEFLATED

from cwlock.binary.archive import Archive, Blob, unpacked_member
from cwlock.errors import MalformedError
from cwlock.index.files import Files, is_at_hand
from cwlock.index.page import File
from cwlock.index.remote import local_path
from cwlock.paths import installed_path

TEXT_FILES = (".py", ".pyi", ".pth")
LISTED_FILES = re.compile(r".*\.(py|pyi|pth|pyd|dll|dylib|so(\.[\d.]+)?)|(?!.*__pycache__).*\.pyc")
MAX_MODULE = 8 << 20

# One request fetches a run of neighbouring modules, since an import soon wants those too.
_BLOCK = 1 << 20
_BLOCK_OF_A_FOUNDATION = 320 << 10
_MAX_GAP = 32 << 10
# A walk that has wanted this many blocks of a wheel is likely to want the others too.
_BLOCKS_BEFORE_THE_REST = 3
_MAX_FETCHED_AHEAD = 16 << 20


class _Place(NamedTuple):
    """Where a file lies: in the block from `start` to `end`, at `offset` in the wheel."""

    start: int
    end: int
    offset: int
    is_deflated: bool
    packed_size: int
    crc: int


# A wheel's listed files. Only those that can be read as text have a place.
_Listing = dict[str, tuple[int, int, int, bool, int, int] | None]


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
        self._workers = files.client.workers
        self._is_foundation = is_foundation
        self._blocks: dict[int, bytes] = {}

    @property
    def key(self) -> str:
        """Parts of a file cannot be checked against its hash, so its address counts too."""
        return f"{self._files.key(self._file)} {self._file.url.partition('?')[0]}"

    def paths(self) -> Collection[str]:
        return self._listing()

    def read(self, path: str) -> bytes | None:
        if not (place := self._place(path)):
            return None
        if place.start not in self._blocks:
            if len(self._blocks) + 1 == _BLOCKS_BEFORE_THE_REST and not self._is_foundation:
                self.fetch_ahead(self.paths())
            self._blocks[place.start] = self._workers.result(*self._job_for(place))
        member = memoryview(self._blocks[place.start])[place.offset - place.start :]
        content = unpacked_member(
            member, place.packed_size, place.crc, MAX_MODULE, is_deflated=place.is_deflated
        )
        if content is None:
            self._files.client.cache.drop("modules", self._key_of(place))
            with self._files.naming_damage(self._file):
                raise MalformedError(f"{path} is damaged")
        return content

    def fetch_ahead(self, paths: Iterable[str]) -> None:
        """Start to fetch the blocks that hold these files, unless they are very large in all."""
        blocks = {place.start: place for place in filter(None, map(self._place, paths))}
        if sum(place.end - place.start for place in blocks.values()) <= _MAX_FETCHED_AHEAD:
            for place in blocks.values():
                self._workers.start(*self._job_for(place))

    def _place(self, path: str) -> _Place | None:
        row = self._listing().get(path)
        return _Place(*row) if row else None

    def _job_for(self, place: _Place) -> tuple[Hashable, Callable[[], bytes]]:
        return ("block", self._file.url, place.start), partial(self._block, place)

    def _listing(self) -> _Listing:
        # Before Python 3.12, a cached_property would let only one wheel be listed at a time.
        return self._workers.result(("listing", self._file.url), self._read_listing)

    def _read_listing(self) -> _Listing:
        cache = self._files.client.cache
        if not (row := cache.get("modules", self.key)):
            with self._files.reading(self._file) as blob:
                row = blob.size, self._list(blob)
            cache.put("modules", self.key, row)
        _size, places = row
        return dict(places)

    def _list(self, blob: Blob) -> dict[str, tuple[int, ...] | None]:
        archive = Archive(blob)
        block_size = _BLOCK_OF_A_FOUNDATION if self._is_foundation else _BLOCK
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
            if not last or start - last[-1][1] > _MAX_GAP or end - last[0][0] > block_size:
                blocks.append([])
            packing = member.compress_type == ZIP_DEFLATED, member.compress_size, member.CRC
            blocks[-1].append((start, end, path, packing))
        for block in blocks:
            for offset, _, path, packing in block:
                place = _Place(block[0][0], block[-1][1], offset, *packing)
                places[path] = tuple(place)
            if is_at_hand(self._file, blob):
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
        with self._files.reading(self._file) as blob:
            fetched = b"".join(blob.stream(place.start, place.end))
        return fetched if local_path(self._file.url) else self._keep(place, fetched)
