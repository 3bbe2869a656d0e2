"""Scans in the cache."""

from array import array
from collections.abc import Iterator

from cwlock.binary.facts import Facts
from cwlock.binary.symbols import Exports
from cwlock.compat.model import Scanned
from cwlock.evidence.catalogue import project_of
from cwlock.index.files import Files, place_key
from cwlock.index.page import File

_KEPT_OF_A_RELEASE = 16


def release_of(filename: str) -> str:
    """The same for the wheels of one release, label and kind of processor."""
    version = "".join(filename.split("-")[1:2])
    return f"{project_of(filename)} {filename.rpartition('_')[2]} {version}"


def kindred(filename: str) -> list[str]:
    """The releases that may hold its build. Under another label, that is another by definition."""
    release = release_of(filename)
    return list(dict.fromkeys([release, release.partition("+")[0]]))


class Store:
    """Keeps each scan under its file, and lists the full ones under their release."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._cache = files.client.cache

    def get(self, file: File) -> Scanned | None:
        return self._at(self._files.key(file)) or self._at(place_key(file))

    def of_release(self, file: File) -> Iterator[Facts]:
        lists = (self._cache.get("facts", release) or () for release in kindred(file.filename))
        scans = (self._at(key) for keys in lists for key in keys)
        return (scan.facts for scan in scans if scan)

    def put(self, file: File, scan: Scanned) -> None:
        key, facts = place_key(file) if scan.shortcut else self._files.key(file), scan.facts
        row = (facts.to_json(), scan.sha256, scan.shortcut, bytes(facts.exports or b""))
        self._cache.put("facts", key, row)
        if facts.sizes and not facts.sampled:
            others = self._cache.get("facts", release := release_of(file.filename)) or []
            self._cache.put("facts", release, [*others, key][-_KEPT_OF_A_RELEASE:])

    def _at(self, key: str) -> Scanned | None:
        if not (row := self._cache.get("facts", key)):
            return None
        facts, sha256, shortcut, table = row
        exports = Exports(array("Q", table)) if table else None
        return Scanned(Facts.from_json(facts, exports), sha256, shortcut)
