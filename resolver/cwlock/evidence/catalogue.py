"""Facts about wheels that someone has scanned before, as sorted lines of text.

A line is `wheel FILENAME SHA256 FACTS` with the facts in JSON, or `plain PROJECT` for a project
on PyPI whose wheels have been seen to hold no GPU code.
"""

import json
import os
from collections.abc import Iterable, Mapping

from cwlock import atomic, data
from cwlock.binary.facts import FACTS_FORMAT, Facts
from cwlock.errors import InputError

HEADER = f"# cwlock catalogue, format {FACTS_FORMAT}. Written by `cwlock index`."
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
        for path in paths:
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
        if not lines or not lines[0].startswith(HEADER.partition(".")[0] + "."):
            raise InputError(f"{path} is not a catalogue of format {FACTS_FORMAT}", _REMAKE)
        for number, line in enumerate(lines[1:], 2):
            match line.split(maxsplit=3):
                case ["plain", project]:
                    self.plain.add(project)
                case ["wheel", filename, sha256, facts]:
                    self.wheels[sha256] = (filename, facts)
                case []:
                    pass
                case _:
                    raise InputError(f"{path}:{number} is not a catalogue entry", _REMAKE)

    def facts(self, sha256: str) -> Facts | None:
        if sha256 not in self.wheels:
            return None
        filename, text = self.wheels[sha256]
        try:
            return Facts.from_json(json.loads(text))
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(f"the catalogue's entry for {filename} is damaged", _REMAKE) from error

    def for_other_python(self, filename: str) -> str:
        """The sha256 of the same release for another Python, or an empty string."""
        return self._by_release.get(release_key(filename), "")

    def add(self, filename: str, sha256: str, facts: Facts) -> None:
        self.wheels[sha256] = (filename, json.dumps(facts.to_json(), separators=(",", ":")))

    def save(self, path: str) -> None:
        lines = [f"plain {project}" for project in self.plain]
        lines += [f"wheel {name} {sha256} {facts}" for sha256, (name, facts) in self.wheels.items()]
        atomic.save({path: "\n".join([HEADER, *sorted(lines), ""])})
