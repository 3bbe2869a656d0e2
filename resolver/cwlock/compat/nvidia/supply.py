"""Which of NVIDIA's shared libraries the packages of a stack need, and which of them supply it."""

import functools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cwlock.binary.facts import Library
from cwlock.compat.model import Member, Stack
from cwlock.findings import SearchPath
from cwlock.knowledge.base import Knowledge, without_cuda
from cwlock.target.host import Host
from cwlock.target.markers import Environment
from cwlock.target.model import Nvidia
from cwlock.target.names import normalise

# libcublas.so.12, cublas64_12.dll and nvrtc64_120_0.dll; auditwheel's copies have a hash.
_FILE = re.compile(r"(?:lib)?([A-Za-z_]+?)([-.][0-9a-f]{8})?(?:\.so\.|(?:64)?_)(1\d|\d)")


class LibraryFile(NamedTuple):
    """A file of one of NVIDIA's libraries, such as libcublasLt.so.12.

    `wheel` is the project that publishes it, and `number` is the version in its name. A copy that
    auditwheel has renamed `is_private` to the wheel that holds it.
    """

    wheel: str
    stem: str
    number: int
    is_private: bool


class Supply:
    """Which packages of a stack use NVIDIA's libraries, and which packages supply them.

    `wheels` are NVIDIA's own wheels in the stack. Their names show what they supply, without a
    scan.
    """

    def __init__(self, stack: Stack, host: Host, device: Nvidia, knowledge: Knowledge) -> None:
        self.stack = stack
        self.host = host
        self.device = device
        self.knowledge = knowledge
        self.rows = {row.wheel: row for row in knowledge.libraries}
        self.wheels = [m for m in stack.values() if without_cuda(m.name) in self.rows]
        self._environment = Environment(host)
        self._identify = functools.cache(self._parse)
        self._holders: dict[LibraryFile, list[Member]] = {}
        for member in stack.values():
            for library in member.libraries:
                if file := self._identify(library.name):
                    self._holders.setdefault(file, []).append(member)

    def _parse(self, filename: str) -> LibraryFile | None:
        match = _FILE.match(filename)
        if not match:
            return None
        for row in self.rows.values():
            if row.files.fullmatch(match[1]):
                return LibraryFile(row.wheel, match[1], int(match[3]), bool(match[2]))
        return None

    def files_among(self, filenames: Iterable[str]) -> dict[LibraryFile, str]:
        """Pick out the names of NVIDIA's libraries, other than private copies."""
        parsed = (
            (self._identify(filename), filename) for filename in sorted(filenames, reverse=True)
        )
        return {file: filename for file, filename in parsed if file and not file.is_private}

    def wheels_of(self, wheel: str) -> list[Member]:
        """Return the stack's wheels of one of NVIDIA's projects, under any CUDA suffix."""
        return [member for member in self.wheels if without_cuda(member.name) == wheel]

    def wheels_with(self, file: LibraryFile) -> list[Member]:
        return [m for m in self.wheels_of(file.wheel) if m.version.major == file.number]

    def suppliers(self, file: LibraryFile, consumer: Member) -> list[Member]:
        """Return the members that have this file where the consumer can use it."""
        own = [m for m in self._holders.get(file._replace(is_private=True), ()) if m is consumer]
        return [*self.wheels_with(file), *own, *self._holders.get(file, ())]

    def wheel_name(self, file: LibraryFile, consumer: Member) -> str:
        """Name the wheel that has a file for the consumer's CUDA, or return "" if none exists."""
        row, toolkit = self.rows[file.wheel], self.knowledge.toolkit
        own = [major for major in consumer.judgement.majors if major >= toolkit.oldest_major]
        if file.number < row.oldest or (consumer.judgement.majors and not own):
            return ""
        major = row.cuda.get(file.number) or min(own, default=self.device.flavour.major)
        if major < toolkit.oldest_major:
            return ""
        has_no_suffix = major >= toolkit.unsuffixed_major and not row.apart
        return file.wheel if has_no_suffix else f"{file.wheel}-cu{major}"

    def folder(self, file: LibraryFile, consumer: Member) -> str:
        """Return the folder that holds a file. NVIDIA's wheels without a suffix share one."""
        if self.wheel_name(file, consumer) == file.wheel:
            top, binaries = f"cu{self.knowledge.toolkit.unsuffixed_major}", "bin/x86_64"
        else:
            top, binaries = file.wheel.removeprefix("nvidia-").replace("-", "_"), "bin"
        return f"nvidia/{top}/{binaries if self.host.platform.is_windows else 'lib'}"

    def search_path(self, files: Iterable[LibraryFile], consumer: Member) -> SearchPath:
        folders = dict.fromkeys(self.folder(file, consumer) for file in files)
        return SearchPath(self.host.platform.library_variable, tuple(folders))

    def consumers(self) -> Iterator[tuple[Member, list[Library]]]:
        """Give each member that needs GPU libraries, with its libraries that link or open them."""
        for member in self.stack.values():
            traits = self.knowledge.traits(member.name)
            libraries = [each for each in member.judgement.loaded if each.needs or each.opens]
            if libraries and not traits.optional_kernels and member.judgement.verdict != "missing":
                yield member, libraries

    def imports(
        self, member: Member, libraries: list[Library]
    ) -> Iterator[tuple[Library, list[str], list[Member]]]:
        """Give each library with the symbols that it takes from a file, and who supplies it."""
        for library in libraries:
            for file in self.files_among(library.needs):
                symbols = list(filter(self.rows[file.wheel].symbols.match, library.imports))
                if symbols and (suppliers := self.suppliers(file, member)):
                    yield library, symbols, suppliers

    def declared(self, member: Member) -> dict[str, list[str]]:
        """Return the specifiers that a member puts on each of NVIDIA's wheels.

        They include those of the extras of cuda-toolkit that it asks for.
        """
        is_nvidias = self.knowledge.toolkit.is_nvidias
        requirements = [each for each in member.requires if is_nvidias(normalise(each.name))]
        found: dict[str, list[str]] = {}
        for requirement in list(requirements):
            if toolkit := self.stack.get(normalise(requirement.name)):
                for extra in requirement.extras:
                    requirements += self._environment.readable(toolkit.lines, normalise(extra))
        for each in requirements:
            found.setdefault(normalise(each.name), []).extend(map(str, each.specifier))
        return found
