"""The Python files of what is not a wheel: an sdist, a folder, or an installed package."""

import glob
import os
import tempfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from cwlock.evidence.imports import Modules
from cwlock.evidence.wheel_modules import LISTED_FILES, MAX_MODULE
from cwlock.index.files import Files
from cwlock.index.page import File

if TYPE_CHECKING:
    from cwlock.evidence.installed import Installed

# Projects keep their packages in one of these folders.
_LAYOUTS = ("src/", "python/", "lib/", "")
_COMPILED_LANGUAGES = (".c", ".cc", ".cpp", ".cu", ".hip", ".pyx", ".rs", ".f90", "CMakeLists.txt")
_FOLDERS_OF_COMPILED_CODE = ("csrc", "cpp", "cuda")
_BUILD_SCRIPTS = ("setup.py", "conftest.py", "versioneer.py", "noxfile.py", "build.py")
_MAX_SDIST = 100 << 20


class UnknownModules:
    """A package whose files cannot be had. It may hold any module."""

    is_built = True
    is_compiled_later = False

    def __init__(self, name: str, version: str) -> None:
        self.name = name
        self.version = version
        self.key = "unknown"

    def paths(self) -> Collection[str] | None:
        return None

    def read(self, path: str) -> bytes | None:
        return None


class NvidiaModules(UnknownModules):
    """One of NVIDIA's libraries. It is not listed, and may have any module under `nvidia`."""

    def paths(self) -> Collection[str]:
        return ("nvidia/__init__.pyi",)


class _Layout:
    """Where a project's files will be installed, as far as its folders show."""

    def __init__(self, files: Iterable[str]) -> None:
        listed = list(files)
        self.places: dict[str, str] = {}
        for folder in _LAYOUTS:
            inner = {p.removeprefix(folder): p for p in listed if p.startswith(folder)}
            tops = {path.partition("/")[0] for path in inner if _begins_a_module(path)}
            if tops and not (folder and f"{folder}__init__.py" in listed):
                self.places = {
                    path: whole
                    for path, whole in inner.items()
                    if path.partition("/")[0] in tops and LISTED_FILES.fullmatch(path)
                }
                break
        is_compiled = any(path.endswith(_COMPILED_LANGUAGES) for path in listed)
        self.may_lack_modules = is_compiled or not self.places


def _begins_a_module(path: str) -> bool:
    if "/" in path:
        return path.partition("/")[2] == "__init__.py"
    return path.endswith(".py") and path not in _BUILD_SCRIPTS


class SdistModules:
    """The modules in an sdist. All of them are kept in the cache, since it is read in one go."""

    is_built = False

    def __init__(self, name: str, version: str, file: File, files: Files) -> None:
        self.name = name
        self.version = version
        self._file = file
        self._files = files

    @property
    def key(self) -> str:
        return self._files.key(self._file)

    @property
    def is_compiled_later(self) -> bool:
        return self._content[0]

    def paths(self) -> Collection[str]:
        return self._content[1]

    def read(self, path: str) -> bytes | None:
        packed = self._content[1].get(path)
        return zlib.decompress(packed) if packed else None

    @property
    def _content(self) -> tuple[bool, dict[str, bytes | None]]:
        return self._files.client.workers.result(("sdist's modules", self._file.url), self._load)

    def _load(self) -> tuple[bool, dict[str, bytes | None]]:
        cache = self._files.client.cache
        content: tuple[bool, dict[str, bytes | None]] | None = cache.get("modules", self.key)
        if content is None:
            content = self._download()
            cache.put("modules", self.key, content)
        return content

    def _download(self) -> tuple[bool, dict[str, bytes | None]]:
        from cwlock.sources.sdist import read_modules

        with self._files.reading(self._file) as blob, tempfile.TemporaryFile() as copy:
            if blob.size > _MAX_SDIST:
                return True, {}
            self._files.copy(self._file, copy)
            files = read_modules(copy, self._file.filename)
        layout = _Layout(files)
        texts = {path: files[whole] for path, whole in layout.places.items()}
        return layout.may_lack_modules, {
            path: None if text is None else zlib.compress(text, 1) for path, text in texts.items()
        }


class FolderModules:
    """The modules in a project's folder. It has no key, since its files can change at any time."""

    is_built = False
    key = ""

    def __init__(self, name: str, version: str, folder: str) -> None:
        self.name = name
        self.version = version
        self._folder = folder

    @property
    def is_compiled_later(self) -> bool:
        return self._layout.may_lack_modules

    def paths(self) -> Collection[str]:
        return self._layout.places

    def read(self, path: str) -> bytes | None:
        return _read(os.path.join(self._folder, self._layout.places[path]))

    @cached_property
    def _layout(self) -> _Layout:
        return _Layout(self._files())

    def _files(self) -> Iterator[str]:
        """The files that tell its layout. Its folders of data, which may be huge, are left out."""
        from cwlock.evidence.installed import files_in

        for start in _LAYOUTS:
            for entry in sorted(glob.glob(f"{start}*", root_dir=self._folder)):
                is_package = os.path.isfile(os.path.join(self._folder, entry, "__init__.py"))
                if is_package or entry in _FOLDERS_OF_COMPILED_CODE:
                    yield from files_in(self._folder, entry)
                else:
                    yield entry.replace(os.sep, "/")


class SetupModules:
    """A source as its setup.py sees it: that script, its packages, and whatever else lies beside.

    Nothing is known of those `top_names` but that they are there.
    """

    is_built = False
    is_compiled_later = False

    def __init__(self, source: Modules, script: str, top_names: Collection[str]) -> None:
        self.name = source.name
        self.version = source.version
        self.key = f"setup {source.key}" if source.key else ""
        self._source, self._script, self._top_names = source, script, top_names

    def paths(self) -> Collection[str]:
        own = [path for path in self._source.paths() or () if path != "setup.py"]
        known = {"setup", *(path.partition("/")[0].partition(".")[0] for path in own)}
        others = (f"{name}/__init__.pyi" for name in self._top_names if name not in known)
        return ["setup.py", *own, *others]

    def read(self, path: str) -> bytes | None:
        if path == "setup.py":
            return self._script.encode(errors="replace")
        return self._source.read(path) if path in (self._source.paths() or ()) else None


class InstalledModules:
    """The modules of an installed package, by its RECORD."""

    is_built = True
    is_compiled_later = False
    key = ""

    def __init__(self, package: "Installed") -> None:
        self.name = package.name
        self.version = package.version
        self._package = package

    @cached_property
    def _paths(self) -> frozenset[str] | None:
        paths = self._package.recorded_paths()
        return frozenset(filter(LISTED_FILES.fullmatch, paths)) if paths else None

    def paths(self) -> Collection[str] | None:
        return self._paths

    def read(self, path: str) -> bytes | None:
        return _read(str(self._package.distribution.locate_file(path)))


def _read(path: str) -> bytes | None:
    try:
        if not os.path.isfile(path) or os.path.getsize(path) > MAX_MODULE:
            return None
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return None
