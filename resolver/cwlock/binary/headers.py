"""What a dynamic loader reads in a shared library's headers, before it maps the file."""

import itertools
import struct
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from cwlock.binary.signatures import in_text

# Each format's numbers for processors. GPU code objects, which are ELF files too, are not listed.
_ELF = {3: "i686", 21: "ppc64le", 22: "s390x", 40: "armv7l", 62: "x86_64", 183: "aarch64"}
_PE = {0x14C: "x86", 0x8664: "x86_64", 0xAA64: "arm64"}
_MACH_O = {0x01000007: "x86_64", 0x0100000C: "arm64"}

_HEAD = 4096
_ELF_HEADER = 64
_MAX_SEGMENTS = 64
_SEGMENT_SIZE = 56
_GNU_STACK, _EXECUTABLE = 0x6474E551, 1


class Headers(NamedTuple):
    """The headers of a package's shared libraries.

    Most of them are for `platform`, such as linux-x86_64, and `others` gives the path and platform
    of the rest. `executable_stack` are the paths of those that ask for one. `modules` counts the
    files that are named as Python's extension modules are.
    """

    platform: str = ""
    others: tuple[tuple[str, str], ...] = ()
    executable_stack: tuple[str, ...] = ()
    modules: int = 0

    def platform_of(self, path: str) -> str:
        """Return a file's platform, or "" if it is no shared library."""
        return dict(self.others).get(path, self.platform) if is_shared_library(path) else ""

    def to_json(self) -> dict[str, Any]:
        row = {
            "platform": self.platform,
            "others": dict(self.others),
            "executable-stack": list(self.executable_stack),
            "modules": self.modules,
        }
        return {key: value for key, value in row.items() if value}

    @classmethod
    def from_json(cls, row: Mapping[str, Any]) -> "Headers":
        return cls(
            row.get("platform", ""),
            tuple(row.get("others", {}).items()),
            tuple(row.get("executable-stack", ())),
            row.get("modules", 0),
        )


def is_shared_library(path: str) -> bool:
    """Say whether a file's headers are recorded. Every kind of scan reads the same files."""
    is_passed_over = ".dist-info/" in path or in_text("known-empty").fullmatch(path)
    return bool(in_text("shared-libraries").fullmatch(path)) and not is_passed_over


def is_module(path: str) -> bool:
    return bool(in_text("extension-modules").fullmatch(path.rpartition("/")[2]))


class HeadersBuilder:
    """Collects the headers of a package's files, from streams that others may read too."""

    def __init__(self) -> None:
        self._platforms: dict[str, str] = {}
        self._executable_stack: set[str] = set()
        # True while the file that is being tapped has headers still to come.
        self._is_waiting = False

    def add(self, path: str, chunks: Iterator[bytes]) -> None:
        """Read no more of a shared library than its headers."""
        for _ in self.tap(path, chunks):
            if not self._is_waiting:
                return

    def tap(self, path: str, chunks: Iterator[bytes]) -> Iterator[bytes]:
        """Pass on the chunks of a shared library, and note its headers as they go by."""
        head = b""
        while len(head) < _HEAD and (chunk := next(chunks, None)) is not None:
            head += chunk
        if len(head) < _ELF_HEADER:
            yield head
            return
        self._platforms[path] = _platform(head[:_HEAD])
        self._executable_stack.discard(path)
        # Some tools move an ELF file's program headers far from its start.
        start, end = _program_headers(head) if self._platforms[path] else (0, 0)
        table, position, self._is_waiting = b"", 0, end > start
        for chunk in itertools.chain([head], chunks):
            if self._is_waiting:
                table += chunk[max(start - position, 0) : end - position]
                position += len(chunk)
                self._is_waiting = position < end
                if not self._is_waiting and _asks_for_executable_stack(table):
                    self._executable_stack.add(path)
            yield chunk

    def headers(self) -> Headers:
        platforms = dict(sorted(self._platforms.items()))
        if not platforms:
            return Headers()
        ((usual, _),) = Counter(platforms.values()).most_common(1)
        return Headers(
            usual,
            tuple((path, platform) for path, platform in platforms.items() if platform != usual),
            tuple(sorted(self._executable_stack)),
            sum(1 for path in platforms if platforms[path] and is_module(path)),
        )


def _platform(head: bytes) -> str:
    """Name the system and processor that a file is for, or return "" for any other file."""
    head = head.ljust(_HEAD, b"\0")
    system, machine = "", None
    if head.startswith(b"\x7fELF"):
        system, machine = "linux", _ELF.get(_number(head[18:20], is_big=head[5] == 2))
    elif head.startswith(b"\xcf\xfa\xed\xfe"):
        system, machine = "macos", _MACH_O.get(_number(head[4:8]))
    elif head.startswith(b"MZ") and head.startswith(b"PE\0\0", at := _number(head[60:64])):
        system, machine = "windows", _PE.get(_number(head[at + 4 : at + 6]))
    return f"{system}-{machine}" if machine else ""


def _number(content: bytes, *, is_big: bool = False) -> int:
    return int.from_bytes(content, "big" if is_big else "little")


def _program_headers(head: bytes) -> tuple[int, int]:
    """Return the span of the program headers in a 64-bit little-endian ELF file, or else none."""
    if not head.startswith(b"\x7fELF\2\1"):
        return 0, 0
    start, size, count = struct.unpack_from("<Q14xHH", head, 32)
    if size != _SEGMENT_SIZE:
        return 0, 0
    return start, start + size * min(count, _MAX_SEGMENTS)


def _asks_for_executable_stack(table: bytes) -> bool:
    segments: Iterable[tuple[int, int]] = struct.iter_unpack("<II48x", table)
    return any(kind == _GNU_STACK and flags & _EXECUTABLE for kind, flags in segments)
