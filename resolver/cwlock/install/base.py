"""Finding a lock's base on this machine, and laying a virtual environment over it."""

import glob
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from cwlock import atomic
from cwlock.auditing.subject import version_of
from cwlock.compat import torch
from cwlock.errors import InputError
from cwlock.evidence import installed
from cwlock.findings import some_of
from cwlock.install.stamp import BASE_FILE, site_packages
from cwlock.lock.model import Lock, LockedBase

# The labels of PyTorch's own builds. A vendor's has a commit, or the name of an image.
_PYTORCH_LABEL = re.compile(r"cu\d+.*|cpu.*|rocm[\d.]+|xpu")


class FoundBase(NamedTuple):
    """An environment that has what a lock expects of its base. `sites` hold its packages."""

    folder: str
    python: str
    sites: tuple[str, ...]

    def is_at(self, venv: str) -> bool:
        return os.path.realpath(venv) == os.path.realpath(self.folder)

    def lay_under(self, venv: str, lock: Lock) -> None:
        """Lets the environment import the base's packages, after its own.

        Unlike --system-site-packages, this also works if the base is a virtual environment.
        """
        lines = (f"import site; site.addsitedir({site!a})\n" for site in self.sites)
        atomic.replace(os.path.join(site_packages(venv, lock), BASE_FILE), "".join(lines).encode())


def find(lock: Lock, named: str, venv: str, environ: Mapping[str, str]) -> FoundBase | None:
    """The lock's base, or None if it has none. Raises if this machine's differs from it."""
    if not lock.base:
        if named:
            raise InputError(f"{lock.path} has no base", f"run `cwlock resolve --base {named}`")
        return None
    recorded = os.path.join(lock.root, os.path.expanduser(lock.base.place))
    if named or os.path.isdir(recorded):
        places = [named or recorded]
    else:
        places = list(_likely_places(venv, environ))
    faults = []
    for place in places:
        try:
            return _checked(place, lock.base, lock)
        except InputError as error:
            faults.append(error)
    hint = "name the right environment with --base, or run `cwlock resolve` for this one"
    cause = faults[0].message if faults else f"this machine has no {lock.base.place}"
    raise InputError(f"the base of {lock.path} is not here: {cause}", hint)


def _likely_places(venv: str, environ: Mapping[str, str]) -> Iterator[str]:
    """A lock that was made from a list of packages does not know the base's folder."""
    yield from filter(None, [environ.get("CONDA_PREFIX")])
    if os.path.isdir(venv) and not glob.glob(f"{glob.escape(venv)}/**/{BASE_FILE}", recursive=True):
        yield venv
    for folder in environ.get("PATH", "").split(os.pathsep):
        is_other = os.path.realpath(os.path.dirname(folder)) != os.path.realpath(venv)
        if is_other and shutil.which("python3", path=folder):
            yield os.path.dirname(folder)


def _checked(place: str, base: LockedBase, lock: Lock) -> FoundBase:
    folder, minor = os.path.abspath(place), ".".join(map(str, lock.target.host.python[:2]))
    found = installed.find(folder)
    if found.python not in ("", minor):
        raise InputError(f"{place} has Python {found.python}, not {minor}")
    differences = [
        f"{name} {found.packages[name].version}, not {version}"
        if name in found.packages
        else f"no {name}"
        for name, version in sorted(base.packages.items(), key=lambda item: item[0] != torch.NAME)
        if name not in found.packages or not _is_same(found.packages[name].version, version)
    ]
    if differences:
        raise InputError(f"{place} has {some_of(differences)}")
    # Debian and Ubuntu keep the packages in /usr/local, and their Python in /usr.
    programs = [folder, f"{folder}/bin", f"{folder}/Scripts", f"{os.path.dirname(folder)}/bin"]
    path = os.pathsep.join(programs)
    python = shutil.which(f"python{minor}", path=path) or shutil.which("python", path=path)
    if not python:
        raise InputError(f"{place} has no Python {minor}")
    return FoundBase(folder, python, tuple(map(os.path.abspath, found.sites)))


def _is_same(found: str, locked: str) -> bool:
    version = version_of(found)
    return bool(version and version == version_of(locked))


def vendors_torch(venv: str, lock: Lock) -> str:
    """The version of a vendor's own torch that installing the lock would replace or hide."""
    locked = next((entry for entry in lock.entries if entry.name == torch.NAME), None)
    try:
        present = installed.find(venv).packages.get(torch.NAME) if locked else None
    except InputError:
        return ""
    if not (locked and present) or _is_same(present.version, locked.version):
        return ""
    version = version_of(present.version)
    is_vendors = version and (
        version.pre == ("a", 0) or (version.local and not _PYTORCH_LABEL.fullmatch(version.local))
    )
    return present.version if is_vendors else ""
