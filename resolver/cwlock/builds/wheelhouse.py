"""A folder or URL with built wheels, and perhaps with a bundle of a lock's other files.

    NAME-KEY/record.json    what a wheel was built from, its hash, and what a scan found in it
    NAME-KEY/*.whl          the wheel; KEY is a digest of the build's inputs
    files/HASH/FILE         a bundled file, under the start of its sha256
    bundle.json             the hashes of the bundled files, and which of them are build tools

Nothing needs a listing, so any web server can serve the folder.
"""

import json
import os
import re
import shutil
import urllib.parse
from functools import cached_property
from typing import Any, NamedTuple

from cwlock import atomic
from cwlock.errors import InputError
from cwlock.index.http import Http, read_body, refusal
from cwlock.index.remote import local_path
from cwlock.inputs.requirement import filename_of
from cwlock.inputs.text import decoded
from cwlock.lock.model import Artifact
from cwlock.table import Table

FORMAT = 1
_MANIFEST = "bundle.json"
_MAX_JSON = 64 << 20
# A storage bucket answers 403 for a file that it lacks.
_ABSENT = (403, 404, 410)
_REMAKE = "make it again with `cwlock build` or `cwlock bundle`"


class StoredWheel(NamedTuple):
    """A built wheel in a wheelhouse, and the version of the toolkit that compiled it, if any."""

    file: Artifact
    toolkit: str


class Manifest(NamedTuple):
    """A bundle's files, by their hashes.

    `tools` are the hashes of the build tools that no lock names, and `commits` gives the hash of
    the archive with each git commit.
    """

    files: dict[str, Artifact]
    tools: set[str]
    commits: dict[str, str]

    def save(self, folder: str) -> None:
        rows = sorted((place_of(file).partition("/")[2], sha) for sha, file in self.files.items())
        content = {
            "files": [{"name": name, "sha256": sha256} for name, sha256 in rows],
            "tools": sorted(self.tools),
            "commits": dict(sorted(self.commits.items())),
        }
        _save(os.path.join(folder, _MANIFEST), content)


def place_of(file: Artifact) -> str:
    """Where a file goes in a folder of many. Two files may have the same name."""
    name = os.path.basename(file.name or file.path) or filename_of(file.url)
    is_plain = re.fullmatch(r"\w[\w.+!~ -]*", name) and re.fullmatch("[0-9a-f]{64}", file.sha256)
    if not is_plain:
        raise InputError(
            f"the file {name!r} has an invalid name or hash",
            "restore the lock from git, or replace it with `cwlock resolve --force`",
        )
    return f"{file.sha256[:16]}/{name}"


class Wheelhouse:
    """One place to read from. `url` is a file: URL for a folder, and `title` is for messages."""

    def __init__(self, url: str, title: str, http: Http) -> None:
        self._url = url.rstrip("/")
        self.title = title
        self.http = http

    def wheel(self, key: str) -> StoredWheel | None:
        """The wheel that was built from the inputs with this key, if there is one."""
        if not (record := self._read(f"{key}/record.json")):
            return None
        file = _file_in(record.table("wheel"))
        url = self._address(f"{key}/{place_of(file).partition('/')[2]}")
        return StoredWheel(file._replace(url=url), record.text("toolkit"))

    def url_of(self, file: Artifact) -> str:
        """The address of a bundled file, or an empty string if it is not here."""
        bundled = self.manifest.files.get(file.sha256)
        return self._address(f"files/{place_of(bundled)}") if bundled else ""

    def archive_of(self, commit: str) -> Artifact | None:
        """The bundled checkout of a git commit, if there is one."""
        return self.manifest.files.get(self.manifest.commits.get(commit, ""))

    @property
    def tools(self) -> list[Artifact]:
        return [file for file in self.manifest.files.values() if file.sha256 in self.manifest.tools]

    @cached_property
    def manifest(self) -> Manifest:
        table = self._read(_MANIFEST) or Table({}, "")
        files = {file.sha256: file for file in map(_file_in, table.tables("files"))}
        return Manifest(files, set(table.texts("tools")), table.mapping("commits"))

    def _address(self, path: str) -> str:
        return f"{self._url}/{urllib.parse.quote(path)}"

    def _read(self, path: str) -> Table | None:
        url, shown = self._address(path), f"{self.title.rstrip('/')}/{path}"
        content = self.http.retrying(lambda: self._content(url))
        if content is None:
            return None
        try:
            table = Table(dict(json.loads(decoded(content, shown))), shown)
        except (TypeError, ValueError, RecursionError) as error:
            raise InputError(f"{shown} is damaged: {error}", _REMAKE) from error
        if (table.number("format") or 0) > FORMAT:
            raise InputError(f"{shown} was written by a newer cwlock", "upgrade cwlock")
        return table

    def _content(self, url: str) -> bytes | None:
        if path := local_path(url):
            if not os.path.isfile(path):
                return None
            with open(path, "rb") as file:
                return file.read()
        with self.http.get(url, {}) as reply:
            if reply.status_code in _ABSENT:
                return None
            if reply.status_code != 200:
                raise refusal(url, reply.status_code)
            return read_body(reply, _MAX_JSON)


def _file_in(row: Table) -> Artifact:
    return Artifact("wheels", name=row.required("name"), sha256=row.required("sha256"))


def add_wheel(folder: str, wheel: str, sha256: str, details: dict[str, Any]) -> str:
    """Copies a wheel into its build's folder, and then writes the record. Returns the new path."""
    name = os.path.basename(wheel)
    path = os.path.join(folder, name)
    os.makedirs(folder, exist_ok=True)
    if not (os.path.exists(path) and os.path.samefile(wheel, path)):
        shutil.copyfile(wheel, f"{path}.part")
        os.replace(f"{path}.part", path)
    _save(
        os.path.join(folder, "record.json"), {"wheel": {"name": name, "sha256": sha256}} | details
    )
    return path


def _save(path: str, content: dict[str, Any]) -> None:
    atomic.save({path: json.dumps({"format": FORMAT, **content}, indent=1) + "\n"})
