"""The cache on disk. It may be shared, damaged or read-only: at worst, an entry is missing."""

import contextlib
import hashlib
import marshal
import os
import zlib
from typing import Any

from cwlock import atomic

# Raise it when the shape of any stored value changes.
_LAYOUT = f"v1-{marshal.version}"


def default_folder() -> str:
    if folder := os.environ.get("CWLOCK_CACHE_DIR"):
        return folder
    import platformdirs

    return platformdirs.user_cache_dir("cwlock")


class Cache:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.write_failure = ""

    def _path(self, kind: str, key: str) -> str:
        name = hashlib.sha256(key.encode("utf-8", "replace")).hexdigest()[:40]
        return os.path.join(self.folder, kind, _LAYOUT, name)

    def get(self, kind: str, key: str) -> Any:
        with contextlib.suppress(OSError, ValueError, EOFError, TypeError):
            with open(self._path(kind, key), "rb") as file:
                checksum, content = file.read(4), file.read()
            if checksum == zlib.crc32(content).to_bytes(4):
                return marshal.loads(content)
        return None

    def put(self, kind: str, key: str, value: Any) -> None:
        """`value` is made of plain built-in types."""
        content = marshal.dumps(value)
        try:
            atomic.replace(self._path(kind, key), zlib.crc32(content).to_bytes(4) + content)
        except OSError as error:
            self.write_failure = error.strerror or str(error)
