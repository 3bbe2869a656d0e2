"""Scanning a wheel in one pass."""

import contextlib
import hashlib
import queue
import threading
from collections.abc import Callable, Generator, Iterator

from cwlock.binary.archive import Archive
from cwlock.binary.cursor import Cursor
from cwlock.binary.facts import Facts
from cwlock.binary.library import FactsBuilder, StopTest, is_build_record
from cwlock.binary.signatures import in_text

_NEVER_NATIVE = frozenset(
    "py pyi pyx pxd typed txt md rst json yaml yml toml cfg ini csv tsv xml html css "  # noqa: SIM905
    "js map svg png jpg gif ico h hpp cuh c cc cpp cu inl jinja j2 proto pem sh lark po mo".split()
)


def scan(
    archive: Archive, stop: StopTest | None = None, progress: Callable[[int], None] | None = None
) -> tuple[Facts, str]:
    """The wheel's facts and its sha256, which is empty when `stop` ended the scan early."""
    builder = FactsBuilder(stop)
    digest = hashlib.sha256()

    def hashed() -> Generator[bytes]:
        with contextlib.closing(archive.blob.stream()) as chunks:
            for chunk in chunks:
                digest.update(chunk)
                if progress:
                    progress(len(chunk))
                yield chunk

    with contextlib.closing(_read_ahead(hashed())) as chunks:
        cursor = Cursor(chunks)
        for member, content in archive.walk(cursor):
            builder.add(member.filename, member.file_size, content)
            if builder.stopped:
                return builder.facts(), ""
        cursor.drain()
    return builder.facts(), digest.hexdigest()


def build_record(archive: Archive) -> Facts:
    """Only what the wheel says about its own build: a few kilobytes of a large file."""
    builder = FactsBuilder()
    for member in archive.members:
        if is_build_record(member.filename):
            builder.add(member.filename, member.file_size, iter([archive.read(member, 1 << 20)]))
    return builder.facts()


def named_targets(archive: Archive) -> tuple[str, ...]:
    """AMD's GPUs that the listing names kernel files for."""
    matches = (in_text("named-kernels").fullmatch(member.filename) for member in archive.members)
    return tuple(sorted({match[1] for match in matches if match}))


def may_hold_native_code(archive: Archive) -> bool:
    """Judged from the listing, which is enough only for a wheel tagged for any platform."""
    return any(
        member.file_size >= 64
        and ".dist-info/" not in member.filename
        and member.filename.rpartition(".")[2].lower() not in _NEVER_NATIVE
        for member in archive.members
    )


def _read_ahead(source: Generator[bytes]) -> Generator[bytes]:
    """Read and hash in a second thread, so that both overlap with inflating."""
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
