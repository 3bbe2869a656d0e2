"""A record of the last sync, which shows whether an environment is current.

Reading it is much faster than starting the environment's Python.
"""

import contextlib
import glob
import hashlib
import json
import os
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from cwlock import atomic
from cwlock.inputs.model import BUILD_FILES
from cwlock.inputs.text import read_text
from cwlock.lock.model import Lock

# The file in site-packages through which an environment sees its base.
BASE_FILE = "cwlock-base.pth"


class InstalledFrom(NamedTuple):
    """What an install is made from. It is noted first, so that an edit meanwhile is noticed.

    `folders` are the local projects to watch, and `digest` covers their build files and the lock.
    """

    folders: list[str]
    digest: str


def origin(lock: Lock, content: bytes, folders: Iterable[str]) -> InstalledFrom:
    """What an install of this lock would now be made from. `content` is the lock's file.

    The local folders in the lock are watched as well as `folders`.
    """
    here = os.path.dirname(lock.path)
    locked = (e.artifact.path for e in lock.entries if e.artifact.kind == "directory")
    paths = (lock.root, *folders, *(os.path.join(here, path) for path in locked))
    watched = sorted(set(map(os.path.realpath, paths)))
    # Two checkouts can have the same lock, and differ only in where they are.
    places = [os.path.realpath(here), os.path.realpath(lock.root)]
    times = _times(os.path.join(folder, name) for folder in watched for name in BUILD_FILES)
    return InstalledFrom(watched, _digest([hashlib.sha256(content).hexdigest(), places, times]))


def site_packages(venv: str, lock: Lock) -> str:
    if lock.target.host.platform.is_windows:
        return os.path.join(venv, "Lib", "site-packages")
    python = ".".join(map(str, lock.target.host.python[:2]))
    return os.path.join(venv, "lib", f"python{python}", "site-packages")


def _installed(venv: str, lock: Lock) -> str:
    """A digest that changes with every install, since each makes a new dist-info folder."""
    venv = os.path.realpath(venv)
    paths = glob.glob(os.path.join(glob.escape(site_packages(venv, lock)), "*.dist-info"))
    if lock.base and os.path.isfile(laid := os.path.join(site_packages(venv, lock), BASE_FILE)):
        # A folder's time changes when a package is installed there.
        paths += re.findall(r"addsitedir\('(.*)'\)", read_text(laid))
    return _digest(_times([*paths, os.path.join(venv, "bin", "python")]))


def _times(paths: Iterable[str]) -> dict[str, int]:
    times = {}
    for path in paths:
        with contextlib.suppress(OSError):
            times[path] = os.stat(path).st_mtime_ns
    return times


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _path(venv: str) -> str:
    return os.path.join(venv, ".cwlock", "stamp.json")


def write(
    venv: str, lock: Lock, made_from: InstalledFrom, *, with_project: bool, warned: bool
) -> None:
    stamp = {
        "origin": made_from.digest,
        "folders": made_from.folders,
        "installed": _installed(venv, lock),
        "omitted": list(lock.omitted),
        "with-project": with_project,
        "warned": warned,
    }
    if stamp != _read(venv):
        atomic.save({_path(venv): json.dumps(stamp)})


def _read(venv: str) -> dict[str, Any]:
    with contextlib.suppress(OSError, ValueError, TypeError), open(_path(venv), "rb") as file:
        return dict(json.load(file))
    return {}


def omitted(venv: str, lock: Lock) -> list[str]:
    """The packages that the last sync left out on purpose, or else that a plain sync would."""
    default = lock.narrowed(lock.default_parts)
    return list(_read(venv).get("omitted", default.omitted))


def is_current(venv: str, lock: Lock, *, with_project: bool, strict: bool) -> bool:
    """Whether the environment has what a sync would install. It may have more of the lock.

    With `strict`, the last sync must also have ended without a warning.
    """
    stamp = _read(venv)
    if stamp.get("installed") != _installed(venv, lock):
        return False
    with open(lock.path, "rb") as file:
        current = origin(lock, file.read(), stamp["folders"])
    return (
        stamp["origin"] == current.digest
        and set(stamp["omitted"]) <= set(lock.omitted)
        and (stamp["with-project"] or not with_project)
        and not (strict and stamp["warned"])
    )
