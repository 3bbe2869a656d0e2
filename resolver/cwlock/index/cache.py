"""The cache on disk. It may be shared, damaged or read-only: at worst, an entry is missing."""

import contextlib
import hashlib
import marshal
import os
import re
import zlib
from typing import Any

from cwlock import atomic

# Raise it when the shape of any stored value changes.
_LAYOUT = f"v1-{marshal.version}"
KINDS = {
    "pages": "index pages",
    "files": "metadata and hashes",
    "facts": "scanned wheels",
    "git": "git checkouts",
    "builds": "source builds",
}
# A layout of any release, the digest of a git remote, or a build's name, key and toolkit.
_OURS = re.compile(r"v\d+-\d+|[0-9a-f]{24}|.+-[0-9a-f]{16}-[\w.]*")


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

    def folders(self, kind: str) -> list[str]:
        """Only those that cwlock made: CWLOCK_CACHE_DIR may name a folder with other uses."""
        parent = os.path.join(self.folder, kind)
        names = os.listdir(parent) if os.path.isdir(parent) else []
        return [os.path.join(parent, name) for name in sorted(names) if _OURS.fullmatch(name)]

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
