"""The packages of an environment, read from its files. Nothing in it is imported or run."""

import csv
import glob
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator
from importlib import metadata
from typing import NamedTuple

from cwlock.binary.local import scan_files
from cwlock.compat.model import Evidence, Scanned, Unread
from cwlock.errors import InputError, MalformedError
from cwlock.evidence.reader import NOT_SCANNED, NVIDIA_LIBRARY
from cwlock.index.remote import local_path
from cwlock.knowledge.base import Knowledge
from cwlock.paths import relative_path
from cwlock.target.names import normalise

_SITES = ("lib/python*/site-packages", "lib/python*/dist-packages", "Lib/site-packages", ".")
_MAX_SITES = 1000


class Installed(NamedTuple):
    """An installed package. `editable` is the folder that an editable one runs from."""

    name: str
    version: str
    requires: tuple[str, ...]
    editable: str
    distribution: metadata.Distribution

    def evidence(self, knowledge: Knowledge, *, scan: bool = True) -> Evidence:
        if knowledge.toolkit.is_nvidias(self.name):
            return NVIDIA_LIBRARY._replace(location=self if scan else None)
        return self.read() if scan else NOT_SCANNED

    @property
    def size(self) -> int:
        """The size of its installed files in bytes, according to its RECORD."""
        record = self.distribution.read_text("RECORD") or ""
        return sum(map(int, re.findall(r",(\d+)\s*$", record, re.MULTILINE)))

    def record(self) -> list[list[str]]:
        """The rows of its RECORD, each with a file's path, hash and size."""
        lines = (self.distribution.read_text("RECORD") or "").splitlines()
        return [row for row in csv.reader(lines) if row]

    def recorded_paths(self) -> list[str]:
        """The paths in its RECORD. `distribution.files` would leave out the files that are gone."""
        return [row[0] for row in self.record()]

    def modules(self, holding: Collection[str]) -> list[str]:
        """The top-level modules to import in order to try this package.

        That is the module with the package's name if there is one. Otherwise it is those among
        `holding`, the top-level names that hold its native files, or else its only module.
        """
        pattern = r"([A-Za-z_]\w*)(?:/__init__\.py|\.py|(?:\.[\w-]+)?\.(?:so|pyd))"
        tops = {
            match[1] for path in self.recorded_paths() if (match := re.fullmatch(pattern, path))
        }
        if self.editable or not tops:
            listed = (self.distribution.read_text("top_level.txt") or "").split()
            if self.editable and not listed:
                listed = [self.name.replace("-", "_")]
            tops = set(filter(str.isidentifier, listed))
        native = tops & {name.partition(".")[0] for name in holding}
        namesakes = {top for top in tops if normalise(top) == self.name}
        if namesakes or native:
            return sorted(namesakes or native)
        return list(tops) if len(tops) == 1 else []

    def read(self) -> Evidence:
        try:
            return self._scanned()
        except (MalformedError, OSError, ValueError, csv.Error) as error:
            return Unread(f"its files cannot be read ({error})")

    def _scanned(self) -> Evidence:
        if self.editable:
            paths = [
                path for path in files_in(self.editable, "") if re.search(r"\.(so|pyd|dll)\b", path)
            ]
            return Scanned(scan_files(self.editable, paths))
        site, read = str(self.distribution.locate_file("")), self.distribution.read_text
        paths = self.recorded_paths()
        if not paths:
            modules = (read("top_level.txt") or "").split()
            paths = [path for module in modules for path in files_in(site, module)]
        for path in paths:
            is_native = path.endswith((".so", ".pyd", ".dll"))
            if is_native and not os.path.exists(os.path.join(site, path)):
                return Unread(f"its file {path} is gone")
        return Scanned(scan_files(site, paths)) if paths else Unread("it does not list its files")


class Installation(NamedTuple):
    """An environment's packages. `python` is empty when its folders' names do not tell it."""

    packages: dict[str, Installed]
    python: str
    sites: tuple[str, ...] = ()


def find(path: str) -> Installation:
    """The packages in an environment. Of two with one name, it has the one that Python imports."""
    own = next((site for site in _sites(path) if any(_packages(site))), None)
    sites = _with_pth([own] if own else list(_sites(path))[:1])
    sites += _with_pth(list(_system_sites(path)))
    # For Debian's and Ubuntu's own Python, pip installs under local/.
    sites[:0] = _with_pth(list(_sites(path, ["local/lib/python*/dist-packages"])))
    packages: dict[str, Installed] = {}
    for site in reversed(sites):
        packages |= {each.name: each for each in sorted(_packages(site), key=lambda p: p[:2])}
    if not packages:
        raise InputError(
            f"no installed packages were found in {path}",
            "give a virtual environment, a conda environment or a site-packages folder",
        )
    python = re.search(r"python(3\.\d+)", os.path.abspath(sites[0]))
    return Installation(dict(sorted(packages.items())), python[1] if python else "", tuple(sites))


def _sites(prefix: str, patterns: Iterable[str] = _SITES) -> Iterator[str]:
    for pattern in patterns:
        yield from sorted(glob.glob(os.path.join(glob.escape(prefix), pattern)), reverse=True)


def _lines(path: str) -> list[str]:
    try:
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            return [line.strip() for line in file]
    except OSError:
        return []


def _system_sites(venv: str) -> Iterator[str]:
    """The site folders of a virtual environment's base Python, if the environment includes them."""
    pairs = (line.partition("=") for line in _lines(os.path.join(venv, "pyvenv.cfg")))
    settings = {key.strip().lower(): value.strip() for key, _, value in pairs}
    if settings.get("include-system-site-packages", "").lower() != "true" or "home" not in settings:
        return
    minor = ".".join((settings.get("version") or settings.get("version_info", "")).split(".")[:2])
    own = f"lib*/python{minor or '*'}/site-packages"
    yield from _sites(os.path.expanduser("~/.local"), [own])
    yield from _sites(settings["home"], ["Lib/site-packages"])
    # Debian's and Fedora's layouts come with the usual one.
    patterns = [f"local/lib*/python{minor}/*-packages", own, "lib/python3/dist-packages"]
    yield from _sites(os.path.dirname(settings["home"]), patterns)


def _with_pth(sites: list[str]) -> list[str]:
    """The site folders, followed by the folders that their .pth files add."""
    found = list(dict.fromkeys(sites))
    # Python also reads the .pth files in a folder that `addsitedir` adds, so this list grows.
    with_pth_files = list(found)
    for site in with_pth_files:
        for folder, is_site in _folders_added_by_pth(site):
            if folder not in found and os.path.isdir(folder) and len(found) < _MAX_SITES:
                found.append(folder)
                if is_site:
                    with_pth_files.append(folder)
    return found


def _folders_added_by_pth(site: str) -> Iterator[tuple[str, bool]]:
    """Each folder that a site's .pth files name, and whether it becomes a site folder itself.

    No code is run. In a line of code, only a call of `addsitedir` is understood.
    """
    for name in sorted(glob.glob(os.path.join(glob.escape(site), "*.pth"))):
        for line in filter(None, _lines(name)):
            is_code = line.startswith(("import ", "import\t"))
            added = re.findall(r"""addsitedir\(r?["'](.+?)["']""", line) if is_code else [line]
            for folder in added:
                yield os.path.normpath(os.path.join(site, folder)), is_code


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


def files_in(root: str, start: str) -> Iterator[str]:
    for folder, children, names in os.walk(os.path.join(root, start)):
        if "pyvenv.cfg" in names:
            children.clear()
            continue
        children[:] = sorted(c for c in children if not c.startswith(".") and c != "build")
        for name in sorted(names):
            yield relative_path(os.path.join(folder, name), root)
