"""Scanning a wheel in one pass."""

import contextlib
import hashlib
import itertools
import zipfile
from collections.abc import Callable, Generator

from cwlock.binary.archive import Archive
from cwlock.binary.cursor import Cursor, read_ahead
from cwlock.binary.facts import Facts
from cwlock.binary.headers import Headers, HeadersBuilder, is_shared_library
from cwlock.binary.library import FactsBuilder, is_build_record
from cwlock.binary.signatures import in_text, never_native

# This much of a compressed library nearly always holds its headers.
_START = 8 << 10


def scan(archive: Archive, progress: Callable[[int], None] | None = None) -> tuple[Facts, str]:
    """Read the whole wheel, and return its facts and its sha256."""
    builder = FactsBuilder()
    digest = hashlib.sha256()

    def hashed() -> Generator[bytes]:
        with contextlib.closing(archive.blob.stream()) as chunks:
            for chunk in chunks:
                digest.update(chunk)
                if progress:
                    progress(len(chunk))
                yield chunk

    with contextlib.closing(read_ahead(hashed())) as chunks:
        cursor = Cursor(chunks)
        for member, content in archive.walk(cursor, archive.members):
            builder.add(member.filename, member.file_size, content)
        cursor.drain()
    return builder.facts(), digest.hexdigest()


def build_record(archive: Archive) -> Facts:
    """Read only what the wheel says about its own build, which is a few kilobytes."""
    builder = FactsBuilder()
    for member in archive.members:
        if is_build_record(member.filename):
            builder.add(member.filename, member.file_size, iter([archive.read(member, 1 << 20)]))
    return builder.facts()._replace(headers=None, search_paths=None)


def headers(archive: Archive) -> Headers:
    """Read only the headers of the wheel's shared libraries, which is a few kilobytes of each."""
    builder = HeadersBuilder()

    def fetched(start: int, end: int) -> Generator[bytes]:
        for first, last in itertools.pairwise((start, min(start + _START, end), end)):
            yield from archive.blob.stream(first, last)

    for member in archive.members:
        if is_shared_library(member.filename):
            start = member.header_offset
            with contextlib.closing(fetched(start, archive.end_of(member))) as chunks:
                for _, content in archive.walk(Cursor(chunks, start), [member]):
                    builder.add(member.filename, content)
    return builder.headers()


def named_targets(archive: Archive) -> tuple[str, ...]:
    """Return the AMD GPUs that the names of the wheel's kernel files mention."""
    matches = (in_text("named-kernels").fullmatch(member.filename) for member in archive.members)
    return tuple(sorted({match[1] for match in matches if match}))


def may_hold_native_code(archive: Archive) -> bool:
    """Say whether the wheel's list of files has any that could be native.

    That is enough to skip a scan only if the wheel is tagged for any platform.
    """
    return any(map(may_be_native, archive.members))


def may_be_native(member: zipfile.ZipInfo) -> bool:
    return (
        member.file_size >= 64
        and ".dist-info/" not in member.filename
        and member.filename.rpartition(".")[2].lower() not in never_native()
        and not in_text("known-empty").fullmatch(member.filename)
    )
