"""Facts about wheels that someone has scanned before, as sorted lines of text.

A line is `wheel FILENAME SHA256 FACTS` with the facts in JSON, or `plain PROJECT` for a project
on PyPI whose wheels have been seen to hold no GPU code. In format 2, the facts name sets of symbols
in a table beside the file. Format 1 had no symbols.
"""

import contextlib
import functools
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping

from cwlock import atomic, data
from cwlock.binary.facts import Facts
from cwlock.errors import InputError
from cwlock.evidence.symbol_table import SUFFIX, SymbolTable

HEADER = "# cwlock catalogue, format 2. Written by `cwlock index`."
_REMAKE = "make it again with `cwlock index build`"


def paths_in_use(configured: Iterable[str], environ: Mapping[str, str]) -> list[str]:
    """CWLOCK_CATALOGUE adds files; `none` in it leaves the shipped one out."""
    listed = [path for path in environ.get("CWLOCK_CATALOGUE", "").split(os.pathsep) if path]
    shipped = [] if "none" in listed else [data.path("catalogue.txt")]
    return [*shipped, *configured, *(path for path in listed if path != "none")]


def release_key(filename: str) -> str:
    """The same for the wheels of one release that differ only in their Python."""
    parts = filename.split("-")
    return "-".join([*parts[:-3], parts[-1]])


class Catalogue:
    """The rows of some catalogue files."""

    def __init__(self, paths: Iterable[str] = ()) -> None:
        self.plain: set[str] = set()
        # From sha256 to the filename and the facts, which stay text until they are needed.
        self.wheels: dict[str, tuple[str, str]] = {}
        self._paths = list(paths)
        self._decoded: dict[str, Facts] = {}
        for path in self._paths:
            self._read(path)
        self._by_release = {release_key(name): key for key, (name, _) in self.wheels.items()}

    def _read(self, path: str) -> None:
        try:
            with open(path, encoding="utf-8-sig", errors="replace") as file:
                lines = file.read().splitlines()
        except OSError as error:
            raise InputError(
                f"cannot read the catalogue {path}: {error.strerror}", _REMAKE
            ) from error
        if not (header := re.match(r"# cwlock catalogue, format ([12])\.", "".join(lines[:1]))):
            raise InputError(f"{path} is not a catalogue of format 1 or 2", _REMAKE)
        for number, line in enumerate(lines[1:], 2):
            match line.split(maxsplit=3):
                case ["plain", project]:
                    self.plain.add(project)
                case ["wheel", filename, sha256, facts]:
                    if header[1] == "2":
                        self.wheels[sha256] = (filename, facts)
                    else:
                        marked = facts if facts == "{}" else f'{{"unlinked":true,{facts[1:]}'
                        self.wheels.setdefault(sha256, (filename, marked))
                case []:
                    pass
                case _:
                    raise InputError(f"{path}:{number} is not a catalogue entry", _REMAKE)

    @functools.cached_property
    def _tables(self) -> list[SymbolTable]:
        """The first is the one that `add` writes to."""
        return [SymbolTable(path + SUFFIX) for path in self._paths] or [SymbolTable()]

    def facts(self, sha256: str) -> Facts | None:
        if sha256 in self.wheels and sha256 not in self._decoded:
            filename, text = self.wheels[sha256]
            try:
                self._decoded[sha256] = self._decode(text)
            except (AttributeError, IndexError, TypeError, ValueError) as error:
                message = f"the catalogue's entry for {filename} is damaged"
                raise InputError(message, _REMAKE) from error
        return self._decoded.get(sha256)

    def _decode(self, text: str) -> Facts:
        row = json.loads(text)
        keys = [
            (each, each.pop("imports"))
            for each in row.get("libraries", {}).values()
            if "imports" in each
        ]
        if not keys and "exports" not in row:
            return Facts.from_json(row)
        for table in self._tables:
            with contextlib.suppress(KeyError):
                for library, key in keys:
                    library["imports"] = table.imports(key)
                return Facts.from_json(
                    row, table.exports(row["exports"]) if "exports" in row else None
                )
        return Facts.from_json(row)._replace(unlinked=True)

    def of_project(self, name: str) -> Iterator[tuple[str, str]]:
        """The filename and sha256 of each of its wheels."""
        prefix = f"{name.replace('-', '_')}-"
        return ((f, key) for key, (f, _) in self.wheels.items() if f.startswith(prefix))

    def for_other_python(self, filename: str) -> str:
        """The sha256 of the same release for another Python, or an empty string."""
        return self._by_release.get(release_key(filename), "")

    def add(self, filename: str, sha256: str, facts: Facts) -> None:
        row, table = facts.to_json(), self._tables[0]
        for library in row.get("libraries", {}).values():
            if "imports" in library:
                library["imports"] = table.add_imports(library["imports"])
        if facts.exports:
            row["exports"] = table.add_exports(facts.exports)
        self.wheels[sha256] = (filename, json.dumps(row, separators=(",", ":")))
        self._decoded[sha256] = facts

    def save(self, path: str) -> None:
        lines = [f"plain {project}" for project in self.plain]
        lines += [f"wheel {name} {sha256} {facts}" for sha256, (name, facts) in self.wheels.items()]
        contents: dict[str, str | bytes] = {path: "\n".join([HEADER, *sorted(lines), ""])}
        if self._tables[0] and not atomic.is_stream(path):
            contents[path + SUFFIX] = bytes(self._tables[0])
        atomic.save(contents)
