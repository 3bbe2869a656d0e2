"""The packages that a lock, a listing or a requirements file pins."""

import os
import re
from typing import NamedTuple

from cwlock.inputs.model import Exclusion, IndexSetting, Line
from cwlock.inputs.pins.reported_machine import ReportedMachine


class PinnedFile(NamedTuple):
    """A file that a pin names. `url` may be a `file:` URL; it and `sha256` may be empty."""

    filename: str
    url: str
    sha256: str


class Commit(NamedTuple):
    """The commit that a `revision` of the repository at `url` stood for."""

    url: str
    revision: str
    commit: str


class Pin(NamedTuple):
    """One package. `version` is empty when the file does not fix it; `specifier` may bound it.

    `index` is the URL of the index that the file names for it. `files` covers all platforms.
    `built` means that no published wheel stands for it: it is editable, or comes from git, a
    folder, conda or a source archive. `folder` is that folder. `choices` are the sets of extras
    and dependency groups under which a pylock's `marker` may hold, the default one first.
    `built_with` is the CUDA release, or "cpu", that conda's build string gives. It
    `is_listed_twice` if the file goes on to give another version.
    """

    name: str
    version: str
    origin: str
    marker: str = ""
    index: str = ""  # type: ignore[assignment]  # It hides tuple.index.
    files: tuple[PinnedFile, ...] = ()
    hashes: tuple[str, ...] = ()
    built: bool = False
    specifier: str = ""
    folder: str = ""
    extras: tuple[str, ...] = ()
    built_with: str = ""
    choices: tuple[tuple[frozenset[str], frozenset[str]], ...] = ()
    vcs: Commit | None = None
    is_listed_twice: bool = False


class PinFile(NamedTuple):
    """The pins in one file. `python` is a version such as 3.12, if the file tells it.

    `exclusions` and `overrides` are a project's, and may keep packages from being installed.
    """

    pins: list[Pin]
    indexes: list[IndexSetting]
    notices: list[str]
    python: str
    is_lock: bool = False
    machine: ReportedMachine = ReportedMachine()
    exclusions: tuple[Exclusion, ...] = ()
    overrides: tuple[Line, ...] = ()


def file_url(path: str, folder: str = "") -> str:
    import pathlib

    return pathlib.Path(os.path.abspath(os.path.join(folder, path))).as_uri()


def only_python(specifier: str) -> str:
    """Return the minor version that a requires-python allows, or "" if it allows several."""
    text = ",".join(sorted(specifier.replace(" ", "").split(","), reverse=True))
    if match := re.fullmatch(r"(?:==(3\.\d+)(?:\.[\d*]+)?|~=(3\.\d+)\.\d+)", text):
        return match[1] or match[2]
    match = re.fullmatch(r">=3\.(\d\d?)(?:\.\d+)?,<3\.(\d\d?)(?:\.0)?", text)
    return f"3.{match[1]}" if match and int(match[2]) == int(match[1]) + 1 else ""
