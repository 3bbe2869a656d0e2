"""The packages of an environment, read from its files. Nothing in it is imported or run."""

import csv
import glob
import json
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from cwlock.binary.local import scan_files
from cwlock.compat import toolkit
from cwlock.errors import InputError, MalformedError
from cwlock.index import metadata
from cwlock.index.remote import local_path
from cwlock.solve.audit import Subject
from cwlock.solve.pinned import version_of

_SITES = ("lib/python*/site-packages", "lib/python*/dist-packages", "Lib/site-packages", ".")


class Installation(NamedTuple):
    """`python` is empty when the folder's name does not tell it."""

    folders: list[str]
    python: str


def find(path: str) -> Installation:
    for pattern in _SITES:
        for site in sorted(glob.glob(os.path.join(glob.escape(path), pattern)), reverse=True):
            names = sorted(n for n in os.listdir(site) if n.endswith((".dist-info", ".egg-info")))
            if names:
                python = re.search(r"python(3\.\d+)", os.path.abspath(site))
                return Installation(
                    [os.path.join(site, name) for name in names], python[1] if python else ""
                )
    raise InputError(
        f"no installed packages were found in {path}",
        "give a virtual environment, a conda environment or a site-packages folder",
    )


def subjects(installation: Installation, *, scan: bool) -> list[Subject]:
    return [subject for folder in installation.folders if (subject := _subject(folder, scan))]


def _text(folder: str, name: str) -> str:
    try:
        with open(os.path.join(folder, name), encoding="utf-8", errors="replace") as file:
            return file.read()
    except (FileNotFoundError, NotADirectoryError):
        return ""


def _subject(folder: str, scan: bool) -> Subject | None:
    try:
        found = metadata.parse((_text(folder, "METADATA") or _text(folder, "PKG-INFO")).encode())
    except MalformedError:
        return None  # what an interrupted uninstall leaves behind
    subject = Subject(found.name, version_of(found.version), None, found.requires, "installed")
    if toolkit.is_nvidias(found.name):
        return subject
    if not scan:
        return subject._replace(doubt="--no-scan kept it from being read")
    site = os.path.dirname(folder)
    try:
        paths = [row[0] for row in csv.reader(_text(folder, "RECORD").splitlines()) if row]
        for module in () if paths else _text(folder, "top_level.txt").split():
            paths += _walk(site, module)
        if source := _editable_source(folder):
            site, paths = (
                source,
                [p for p in _walk(source, "") if re.search(r"\.(so|pyd|dll)\b", p)],
            )
        elif not paths:
            return subject._replace(doubt="it does not list its files")
        elif gone := [
            p
            for p in paths
            if p.endswith((".so", ".pyd", ".dll")) and not os.path.exists(os.path.join(site, p))
        ]:
            return subject._replace(doubt=f"its file {gone[0]} is gone")
        return subject._replace(facts=scan_files(site, paths), built=bool(source))
    except (MalformedError, OSError, csv.Error) as error:
        return subject._replace(doubt=f"its files cannot be read ({error})")


def _editable_source(folder: str) -> str:
    try:
        origin = json.loads(_text(folder, "direct_url.json") or "{}")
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
