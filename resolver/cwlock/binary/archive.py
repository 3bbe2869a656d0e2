"""A zip archive on disk or behind a URL: its listing, single members, or all as a stream."""

import bisect
import contextlib
import io
import struct
import zipfile
import zlib
from collections.abc import Generator, Iterable, Iterator
from typing import Protocol

from cwlock.binary.cursor import Cursor
from cwlock.errors import MalformedError

try:
    from isal import isal_zlib as _inflater
except ImportError:
    _inflater = zlib  # type: ignore[misc]

# The stubs of isal declare this class as an instance.
_InflateError: type[Exception] = _inflater.error  # type: ignore[assignment]

MAX_READ = 64 << 20
MAX_MEMBERS = 300_000
MAX_UNPACKED = 64 << 30
# Real wheels unpack to less than 10 times their size; deflate bombs reach 1,000.
MAX_RATIO = 100
_SMALL_ENOUGH = 512 << 20

_CHUNK = 1 << 20
_LOCAL_HEADER = struct.Struct("<4s22xHH")


class Blob(Protocol):
    """Bytes that can be read in part, at once or as a stream."""

    size: int

    def read(self, start: int, end: int) -> bytes: ...

    def stream(self, start: int = 0, end: int | None = None) -> Generator[bytes]: ...


class _Seekable(io.RawIOBase):
    """A blob as the file object that `zipfile` expects."""

    def __init__(self, blob: Blob) -> None:
        self._blob = blob
        self._at = 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._at, io.SEEK_END: self._blob.size}
        position = origins[whence] + offset
        if position < 0:
            raise OSError("seek before the start")
        self._at = position
        return position

    def read(self, size: int = -1) -> bytes:
        end = self._blob.size if size < 0 else min(self._at + size, self._blob.size)
        if end - self._at > MAX_READ:
            raise MalformedError(f"its list of files is larger than {MAX_READ >> 20} MB")
        content = self._blob.read(self._at, end) if end > self._at else b""
        # Count the entries before zipfile parses them, which takes ten times the memory.
        if content.count(b"PK\1\2") > MAX_MEMBERS:
            raise MalformedError(f"it has more than {MAX_MEMBERS:,} files")
        self._at += len(content)
        return content


@contextlib.contextmanager
def _zip_errors() -> Iterator[None]:
    try:
        yield
    except (
        zipfile.BadZipFile,
        zlib.error,
        _InflateError,
        struct.error,
        EOFError,
        OSError,
        OverflowError,
        RuntimeError,
        ValueError,
    ) as error:
        raise MalformedError(f"it is not a valid zip archive ({error})") from error


class Archive:
    """A zip archive in a blob, checked against the size limits."""

    def __init__(self, blob: Blob) -> None:
        self.blob = blob
        with _zip_errors():
            self._zip = zipfile.ZipFile(_Seekable(blob))
        self.members = sorted(self._zip.infolist(), key=_offset)
        unpacked = sum(member.file_size for member in self.members)
        if unpacked > min(MAX_UNPACKED, max(_SMALL_ENOUGH, MAX_RATIO * blob.size)):
            raise MalformedError(
                f"it unpacks to {unpacked >> 20:,} MB, past the limit of {MAX_RATIO} times "
                f"its size or {MAX_UNPACKED >> 30} GB"
            )
        for member in self.members:
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise MalformedError(
                    f"{member.filename} uses a compression method other than deflate"
                )

    def read(self, member: zipfile.ZipInfo, limit: int) -> bytes:
        if member.file_size > limit:
            raise MalformedError(f"{member.filename} is larger than {limit >> 20} MB")
        with _zip_errors(), self._zip.open(member) as file:
            return file.read(limit)

    def end_of(self, member: zipfile.ZipInfo) -> int:
        """Return the offset at which the next member, or else the directory, begins."""
        at = bisect.bisect_right(self.members, member.header_offset, key=_offset)
        return _offset(self.members[at]) if at < len(self.members) else self._zip.start_dir

    def walk(
        self, cursor: Cursor, members: Iterable[zipfile.ZipInfo]
    ) -> Iterator[tuple[zipfile.ZipInfo, Iterator[bytes]]]:
        """Give each member with its content, from a stream that passes through them all.

        Content that the caller does not read is not inflated.
        """
        for member in members:
            if member.header_offset < cursor.position:
                raise MalformedError(f"{member.filename} overlaps another file")
            cursor.skip(member.header_offset - cursor.position)
            header = cursor.peek(_LOCAL_HEADER.size).ljust(_LOCAL_HEADER.size)
            signature, name_size, extra_size = _LOCAL_HEADER.unpack(header)
            if signature != b"PK\3\4":
                raise MalformedError(
                    f"{member.filename} is not at the offset that the archive lists"
                )
            cursor.skip(_LOCAL_HEADER.size + name_size + extra_size)
            yield member, _checked(member, _unpacked(member, cursor))


def unpacked_member(
    member: bytes | memoryview, packed_size: int, crc: int, limit: int, *, is_deflated: bool
) -> bytes | None:
    """The content of the member whose local header these bytes begin with.

    It is None if the member is damaged, or is larger than `limit`.
    """
    try:
        signature, name_size, extra_size = _LOCAL_HEADER.unpack_from(member)
        start = _LOCAL_HEADER.size + name_size + extra_size
        content = bytes(member[start : start + packed_size])
        if is_deflated:
            content = _inflater.decompressobj(-15).decompress(content, limit)
    except (struct.error, _InflateError):
        return None
    return content if signature == b"PK\3\4" and _inflater.crc32(content) == crc else None


def _offset(member: zipfile.ZipInfo) -> int:
    return member.header_offset


def _unpacked(member: zipfile.ZipInfo, cursor: Cursor) -> Iterator[bytes]:
    if member.compress_type == zipfile.ZIP_STORED:
        yield from map(bytes, cursor.pieces(member.compress_size))
        return
    inflater = _inflater.decompressobj(-15)
    # The first chunk is small, since most files are not read beyond their first bytes.
    limit = 4096
    for piece in cursor.pieces(member.compress_size):
        # The steps are small, because the inflater copies whatever input it leaves over.
        for start in range(0, len(piece), 1 << 17):
            pending: bytes | memoryview = piece[start : start + (1 << 17)]
            while not inflater.eof:
                with _zip_errors():
                    chunk = inflater.decompress(pending, limit)
                pending = inflater.unconsumed_tail
                if not chunk and not pending:
                    break
                yield chunk
                limit = _CHUNK


def _checked(member: zipfile.ZipInfo, chunks: Iterator[bytes]) -> Iterator[bytes]:
    size = checksum = 0
    for chunk in chunks:
        size += len(chunk)
        if size > member.file_size:
            raise MalformedError("it unpacks to more than its stated size")
        checksum = _inflater.crc32(chunk, checksum)
        yield chunk
    if size != member.file_size or checksum != member.CRC:
        raise MalformedError("its size or checksum is wrong")
