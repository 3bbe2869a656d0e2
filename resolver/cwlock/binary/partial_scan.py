"""Scanning chosen members of a wheel by Range, and fetching nothing of the others."""

import contextlib
import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterable
from zipfile import ZipInfo

from cwlock.binary.archive import Archive
from cwlock.binary.cursor import Cursor, read_ahead
from cwlock.binary.library import FactsBuilder, is_build_record
from cwlock.binary.signatures import in_text
from cwlock.binary.wheel import may_be_native

# Downloading this many unwanted bytes costs less than making another request.
GAP = 256 << 10
# This is enough to inflate the head of a file, which tells whether it is native.
_PROBE = 32 << 10
# A sample is fetched in steps, since a reply that is dropped still fills the network's buffers.
_STEP = 2 << 20
_STEPS_AT_ONCE = 4


def is_probed(member: ZipInfo) -> bool:
    """Say whether to fetch a member's start first, and the rest only if it is native."""
    return member.compress_size > GAP and not in_text("surely-native").fullmatch(member.filename)


class PartialScan:
    """A scan of one wheel that is made in steps. `unread` are the members still worth reading."""

    def __init__(self, archive: Archive, progress: Callable[[int], None]) -> None:
        self._archive = archive
        self._progress = progress
        self.builder = FactsBuilder()
        self.unread = [
            member
            for member in archive.members
            if may_be_native(member) or is_build_record(member.filename)
        ]

    def read(self, wanted: Callable[[ZipInfo], object]) -> None:
        """Scan the unread members that are wanted."""
        for run in self._group_neighbours(self._take_unread(wanted)):
            start, end = run[0].header_offset, self._archive.end_of(run[-1])
            first_end = end
            if is_probed(run[-1]):
                first_end = min(run[-1].header_offset + _PROBE, end)
            self._add(run, self._fetched([start, first_end, end]))

    def sample(self, wanted: Callable[[ZipInfo], object]) -> None:
        """Scan the wanted members, each only until its groups of kernels agree."""
        for member in self._take_unread(wanted):
            start, end = member.header_offset, self._archive.end_of(member)
            self._add([member], self._fetched_in_steps(start, end), sample=True)

    def _take_unread(self, wanted: Callable[[ZipInfo], object]) -> list[ZipInfo]:
        taken = list(filter(wanted, self.unread))
        self.unread = [member for member in self.unread if not wanted(member)]
        return taken

    def _group_neighbours(self, members: Iterable[ZipInfo]) -> list[list[ZipInfo]]:
        """Group the members that lie close enough together to share a request."""
        runs: list[list[ZipInfo]] = []
        reach = -1
        for member in members:
            if member.header_offset > reach:
                runs.append([])
            runs[-1].append(member)
            reach = -1 if is_probed(member) else self._archive.end_of(member) + GAP
        return runs

    def _fetched(self, offsets: list[int]) -> Generator[bytes]:
        """Give the bytes between the offsets, and request each span only when it is reached."""
        for start, end in itertools.pairwise(offsets):
            with contextlib.closing(read_ahead(self._archive.blob.stream(start, end))) as chunks:
                for chunk in chunks:
                    self._progress(len(chunk))
                    yield chunk

    def _fetched_in_steps(self, start: int, end: int) -> Generator[bytes]:
        """Give the bytes of a span whose reader will stop early, with a few steps on their way.

        Their number starts at one and grows, so that a reader who stops at once wastes nothing.
        """
        from concurrent.futures import ThreadPoolExecutor

        def fetch(first: int) -> bytes:
            return b"".join(self._archive.blob.stream(first, min(first + _STEP, end)))

        pool = ThreadPoolExecutor(_STEPS_AT_ONCE)
        steps = (pool.submit(fetch, first) for first in range(start, end, _STEP))
        try:
            on_their_way = deque(itertools.islice(steps, 1))
            while on_their_way:
                chunk = on_their_way.popleft().result()
                self._progress(len(chunk))
                yield chunk
                room = _STEPS_AT_ONCE - len(on_their_way)
                on_their_way += itertools.islice(steps, min(room, 2))
        finally:
            pool.shutdown(wait=False)

    def _add(self, run: list[ZipInfo], chunks: Generator[bytes], *, sample: bool = False) -> None:
        with contextlib.closing(chunks):
            for member, content in self._archive.walk(Cursor(chunks, run[0].header_offset), run):
                self.builder.add(member.filename, member.file_size, content, sample=sample)
