"""The cache on disk. It may be shared, damaged or read-only: at worst, an entry is missing."""

import contextlib
import hashlib
import marshal
import os
import re
import zlib
from collections.abc import Mapping
from typing import Any

from cwlock import atomic
from cwlock.errors import InputError

# Raise it when stored values change their shape, or can no longer be trusted.
_LAYOUT = f"v6-{marshal.version}"
KINDS = {
    "pages": "index pages",
    "files": "metadata and hashes",
    "facts": "scanned wheels",
    "modules": "packages' Python source",
    "imports": "checks of imports",
    "catalogues": "catalogues from URLs",
    "git": "git checkouts",
    "builds": "source builds",
    "downloads": "sources and build tools",
    "toolkits": "CUDA toolkits",
}
# A run that is killed while it writes an entry leaves a file with such a name.
_TEMPORARY_FILE = r"\.[0-9a-f]{40}\.[0-9a-f]{12}\.tmp"
_MARK = ".cwlock"


def default_folder(environ: Mapping[str, str]) -> str:
    if folder := environ.get("CWLOCK_CACHE_DIR"):
        return folder
    import platformdirs

    return platformdirs.user_cache_dir("cwlock")


class Cache:
    """A store of values by key, with a folder for each of the KINDS."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.write_failure = ""

    def _path(self, kind: str, key: str) -> str:
        name = hashlib.sha256(key.encode("utf-8", "replace")).hexdigest()[:40]
        return os.path.join(self.folder, kind, _LAYOUT, name)

    def entries(self, kind: str) -> list[str]:
        """The paths of the files and folders of this kind that cwlock made.

        CWLOCK_CACHE_DIR may have other uses, so a matching name is not proof enough. Each path must
        also hold what cwlock puts there.
        """
        parent = os.path.join(self.folder, kind)
        if kind == "git":
            return list(filter(_is_git_cache, _paths_matching(parent, "[0-9a-f]{24}")))
        if kind == "builds":
            caches = _paths_matching(parent, r".+-[0-9a-f]{16}-(none|[\d.]+)")
            # The printed scripts keep a cache of uv's for each build.
            folders = _paths_matching(parent, r".+-[0-9a-f]{16}")
            return [*filter(_is_uv_cache, caches), *filter(_is_marked, folders)]
        if kind in ("downloads", "toolkits"):
            return list(filter(_is_marked, _paths_matching(parent, r"([\d.]+-)?[0-9a-f]{16}")))
        return [
            path
            for layout in _paths_matching(parent, r"v\d+-\d+")
            for path in _paths_matching(layout, f"[0-9a-f]{{40}}|{_TEMPORARY_FILE}")
            if _content(path) is not None or path.endswith(".tmp")
        ]

    def subfolder(self, kind: str, name: str) -> str:
        """Makes a folder for files of this kind, which `entries` will recognise."""
        path = os.path.join(self.folder, kind, name)
        try:
            if not _is_marked(path):
                atomic.replace(os.path.join(path, _MARK), b"")
        except OSError as error:
            raise InputError(
                f"the cache at {self.folder} cannot be written: {error.strerror}",
                "free some space, or set CWLOCK_CACHE_DIR",
            ) from error
        return path

    def get(self, kind: str, key: str) -> Any:
        """The stored value, or None if it is missing or damaged."""
        with contextlib.suppress(ValueError, EOFError, TypeError):
            return marshal.loads(_content(self._path(kind, key)) or b"")
        return None

    def drop(self, kind: str, key: str) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self._path(kind, key))

    def put(self, kind: str, key: str, value: Any) -> None:
        """Stores a value that is made of plain built-in types. A failure is kept in
        `write_failure`.
        """
        content = marshal.dumps(value)
        try:
            atomic.replace(self._path(kind, key), zlib.crc32(content).to_bytes(4) + content)
        except OSError as error:
            self.write_failure = error.strerror or str(error)


def _content(path: str) -> bytes | None:
    """The bytes of an entry, or None if it cannot be read or its checksum is wrong."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        checksum, content = file.read(4), file.read()
        if content and checksum == zlib.crc32(content).to_bytes(4):
            return content
    return None


def _paths_matching(folder: str, pattern: str) -> list[str]:
    names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
    paths = (os.path.join(folder, name) for name in names if re.fullmatch(pattern, name))
    return [path for path in paths if not os.path.islink(path)]


def _is_git_cache(folder: str) -> bool:
    return bool(
        _paths_matching(folder, r"[0-9a-f]{24}\.rev") and _paths_matching(folder, "[0-9a-f]{40}")
    )


def _is_marked(folder: str) -> bool:
    return os.path.isfile(os.path.join(folder, _MARK))


def _is_uv_cache(folder: str) -> bool:
    return os.path.isdir(folder) and (
        not os.listdir(folder) or bool(_paths_matching(folder, "CACHEDIR.TAG"))
    )
