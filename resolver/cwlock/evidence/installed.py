"""The packages of an environment, read from its files. Nothing in it is imported or run."""

import csv
import glob
import json
import os
import re
from collections.abc import Iterator
from importlib import metadata
from typing import NamedTuple

from cwlock.binary.local import scan_files
from cwlock.compat.model import Evidence, Scanned, Unread
from cwlock.errors import InputError, MalformedError
from cwlock.evidence.reader import NOT_SCANNED, NVIDIAS
from cwlock.index.remote import local_path
from cwlock.knowledge.base import Knowledge
from cwlock.target.markers import normalise

_SITES = ("lib/python*/site-packages", "lib/python*/dist-packages", "Lib/site-packages", ".")


class Installed(NamedTuple):
    """An installed package. `editable` is the folder that an editable one runs from."""

    name: str
    version: str
    requires: tuple[str, ...]
    editable: str
    distribution: metadata.Distribution

    def evidence(self, knowledge: Knowledge, *, scan: bool = True) -> Evidence:
        if knowledge.toolkit.is_nvidias(self.name):
            return NVIDIAS
        try:
            return self._scanned() if scan else NOT_SCANNED
        except (MalformedError, OSError, ValueError, csv.Error) as error:
            return Unread(f"its files cannot be read ({error})")

    def _scanned(self) -> Evidence:
        if self.editable:
            paths = [
                path for path in _walk(self.editable, "") if re.search(r"\.(so|pyd|dll)\b", path)
            ]
            return Scanned(scan_files(self.editable, paths))
        site, read = str(self.distribution.locate_file("")), self.distribution.read_text
        # Not `files`, which leaves out those that are gone.
        paths = [row[0] for row in csv.reader((read("RECORD") or "").splitlines()) if row]
        modules = [] if paths else (read("top_level.txt") or "").split()
        paths += [path for module in modules for path in _walk(site, module)]
        for path in paths:
            if path.endswith((".so", ".pyd", ".dll")) and not os.path.exists(
                os.path.join(site, path)
            ):
                return Unread(f"its file {path} is gone")
        return Scanned(scan_files(site, paths)) if paths else Unread("it does not list its files")


class Installation(NamedTuple):
    """An environment's packages. `python` is empty when its folders' names do not tell it."""

    packages: dict[str, Installed]
    python: str


def find(path: str) -> Installation:
    for pattern in _SITES:
        for site in sorted(glob.glob(os.path.join(glob.escape(path), pattern)), reverse=True):
            if found := sorted(_packages(site), key=lambda package: package[:2]):
                python = re.search(r"python(3\.\d+)", os.path.abspath(site))
                return Installation(
                    {each.name: each for each in found}, python[1] if python else ""
                )
    raise InputError(
        f"no installed packages were found in {path}",
        "give a virtual environment, a conda environment or a site-packages folder",
    )


def _packages(site: str) -> Iterator[Installed]:
    for distribution in metadata.distributions(path=[site]):
        try:
            name, version = distribution.name, distribution.version
            requires = tuple(distribution.requires or ())
        except (AttributeError, KeyError, TypeError, FileNotFoundError):
            continue  # what an interrupted uninstall leaves behind
        except UnicodeDecodeError as error:
            raise InputError(
                f"a package in {site} has metadata that is not UTF-8", "reinstall it"
            ) from error
        if name and version:
            yield Installed(
                normalise(name), version, requires, _editable(distribution), distribution
            )


def _editable(distribution: metadata.Distribution) -> str:
    try:
        origin = json.loads(distribution.read_text("direct_url.json") or "{}")
        return local_path(origin["url"]) if origin.get("dir_info", {}).get("editable") else ""
    except (AttributeError, KeyError, ValueError):
        return ""


def _walk(root: str, start: str) -> Iterator[str]:
    for folder, children, names in os.walk(os.path.join(root, start)):
        if "pyvenv.cfg" in names:
            children.clear()
            continue
        children[:] = sorted(c for c in children if not c.startswith(".") and c != "build")
        for name in sorted(names):
            yield os.path.relpath(os.path.join(folder, name), root).replace(os.sep, "/")
