"""Reading and unpacking an sdist, within limits."""

import lzma
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any, cast

from cwlock.errors import MalformedError
from cwlock.sources.declared import (
    MAX_FILE,
    SourceInfo,
    decoded,
    describe,
    from_metadata,
    importable,
)
from cwlock.target.names import normalise

# The largest real sdists unpack to about 1 GB in 50,000 files.
MAX_MEMBERS = 500_000
MAX_UNPACKED = 8 << 30
MAX_KEPT = 64 << 20
_MAX_PYTHON = 256 << 20

_BUILD_FILE = re.compile(
    r"PKG-INFO|pyproject\.toml|setup\.(py|cfg)|([^/]+/)?[^/]+\.egg-info/(PKG-INFO|requires\.txt)"
    r"|requirements[^/]*(/[^/]+)?\.(txt|in)"
)
_DAMAGE = (
    *(tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError),
    *(OSError, EOFError, ValueError, RuntimeError),
)


def read_sdist(file: IO[bytes], filename: str) -> SourceInfo:
    """Reads a seekable tar or zip file once, and unpacks nothing."""
    texts, has_cuda, top_names = _build_files(file, filename)
    if not texts:
        raise MalformedError(f"{filename} has no PKG-INFO, pyproject.toml or setup.py")
    info = describe(texts.get, filename, egg_info=_own_egg_info(texts))
    return info._replace(has_cuda=has_cuda, top_names=importable(top_names))


def _build_files(file: IO[bytes], filename: str) -> tuple[dict[str, str], bool, set[str]]:
    """The build files by path, whether there are CUDA sources, and the names at the top."""
    # An sdist has one top folder, but some of NVIDIA's have their files at the root.
    texts: dict[str, str] = {}
    rooted: dict[str, str] = {}
    has_cuda, kept, top_names = False, 0, set[str]()
    try:
        for count, (name, size, content) in enumerate(_members(file)):
            top, _, inner = name.removeprefix("./").partition("/")
            path = inner or top
            has_cuda = has_cuda or path.endswith(".cu")
            top_names.add(path.partition("/")[0])
            if count >= MAX_MEMBERS:
                raise ValueError(f"it has more than {MAX_MEMBERS:,} members")
            if content and _BUILD_FILE.fullmatch(path):
                kept += size
                if size > MAX_FILE or kept > MAX_KEPT:
                    raise ValueError(f"its build files are too large ({path} is {size:,} bytes)")
                (texts if inner else rooted)[path] = decoded(content())
    except _DAMAGE as error:
        raise _unreadable(filename, error) from error
    return rooted if "PKG-INFO" in rooted else texts, has_cuda, top_names


def read_modules(file: IO[bytes], filename: str) -> dict[str, bytes | None]:
    """Every file's path below the sdist's top folder, with its content if it is Python source."""
    files: dict[str, bytes | None] = {}
    kept = 0
    try:
        for name, size, content in _members(file):
            path = name.removeprefix("./").partition("/")[2]
            is_wanted = content and path.endswith((".py", ".pyi")) and size <= MAX_FILE
            kept += size if is_wanted else 0
            if len(files) >= MAX_MEMBERS or kept > _MAX_PYTHON:
                raise ValueError("it has too many files")
            files[path] = content() if content and is_wanted else None
    except _DAMAGE as error:
        raise _unreadable(filename, error) from error
    return files


def _unreadable(filename: str, error: Exception) -> MalformedError:
    return MalformedError(f"{filename} is not a readable sdist: {str(error).splitlines()[0]}")


def _own_egg_info(texts: dict[str, str]) -> str:
    """Return the .egg-info folder that is named after the project, or "" if there is none."""
    project = normalise(from_metadata(texts.get("PKG-INFO", ""), complete=False).name)
    folders = {path.rpartition("/")[0] for path in texts if ".egg-info/" in path}
    for folder in sorted(folders, key=len):
        if normalise(folder.rpartition("/")[2].removesuffix(".egg-info")) == project:
            return folder
    return ""


class _Bounded:
    """A decompressed tar. tarfile believes the sizes in headers, so they are checked here."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.tell = stream.tell
        self.close = stream.close

    def read(self, size: int) -> bytes:
        if not 0 <= size <= MAX_FILE + tarfile.BLOCKSIZE:
            raise ValueError(f"a header claims {size:,} bytes")
        self.seek(self.tell())
        return self._stream.read(size)

    def seek(self, offset: int) -> int:
        if offset > MAX_UNPACKED:
            raise ValueError(f"it unpacks to more than {MAX_UNPACKED >> 30} GB")
        if offset < self.tell():
            raise ValueError("a header points backwards")
        return self._stream.seek(offset)

    def seekable(self) -> bool:
        return True


class _BoundedTar(tarfile.TarFile):
    """A tar of any compression that `open` recognises, read through `_Bounded`."""

    def __init__(self, name: Any, mode: Any, fileobj: IO[bytes], **options: Any) -> None:
        super().__init__(name, mode, cast(IO[bytes], _Bounded(fileobj)), **options)


def _members(file: IO[bytes]) -> Iterator[tuple[str, int, Callable[[], bytes] | None]]:
    """Yield each member's name and size and, for a plain file, a function that reads it.

    That function works only until the next member is yielded.
    """
    file.seek(0)
    magic = file.read(2)
    file.seek(0)
    if magic == b"PK":
        with zipfile.ZipFile(file) as zipped:
            for entry in zipped.infolist():
                yield entry.filename, entry.file_size, lambda: zipped.open(entry).read(MAX_FILE)  # noqa: B023
        return
    with _BoundedTar.open(fileobj=file) as archive:
        while member := archive.next():
            content = archive.extractfile(member) if member.isfile() else None
            yield member.name, member.size, content.read if content else None
            # tarfile would otherwise keep every header that it has seen.
            vars(archive)["members"].clear()


def unpack(path: str, folder: str) -> str:
    """Unpack an sdist into `folder`, and return the folder that holds its project."""
    try:
        with open(path, "rb") as file:
            # This checks the limits on its size.
            _build_files(file, os.path.basename(path))
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as zipped:
                zipped.extractall(folder)
        else:
            with tarfile.open(path) as archive:
                # Python 3.11.2 has no filters, so the members are chosen here for every version.
                vars(archive)["extraction_filter"] = lambda member, _: member
                archive.extractall(folder, _harmless(archive, folder), numeric_owner=True)
    except _DAMAGE as error:
        raise MalformedError(f"cannot unpack {os.path.basename(path)}: {error}") from error
    if os.path.isfile(os.path.join(folder, "PKG-INFO")):
        return folder
    return next((entry.path for entry in os.scandir(folder) if entry.is_dir()), folder)


def _harmless(archive: tarfile.TarFile, folder: str) -> Iterator[tarfile.TarInfo]:
    """Yield the members, and raise ValueError at a device or at one that leads out of `folder`.

    Each is checked after the earlier ones are unpacked, since it may pass through their links.
    """
    root = os.path.join(os.path.realpath(folder), "")
    for member in archive:
        place = os.path.join(root, member.name)
        start = os.path.dirname(place) if member.issym() else root
        places = [place, os.path.join(start, member.linkname)] if member.linkname else [place]
        inside = all(os.path.join(os.path.realpath(p), "").startswith(root) for p in places)
        if member.isdev() or not inside:
            raise ValueError(f"{member.name} is a device, or leads out of the archive")
        member.mode = member.mode & 0o755 | (0o700 if member.isdir() else 0o600)
        member.uid = member.gid = -1
        yield member
