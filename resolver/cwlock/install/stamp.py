"""Whether an environment is as the last sync left it, told without starting its Python."""

import contextlib
import glob
import hashlib
import json
import os
from typing import Any

from cwlock import atomic
from cwlock.inputs.model import BUILD_FILES
from cwlock.lock.model import Lock


def site_packages(venv: str, lock: Lock) -> str:
    if lock.target.host.platform.is_windows:
        return os.path.join(venv, "Lib", "site-packages")
    python = ".".join(map(str, lock.target.host.python[:2]))
    return os.path.join(venv, "lib", f"python{python}", "site-packages")


def _state(venv: str, lock: Lock, projects: list[str]) -> str:
    """Any installer makes a new dist-info folder for what it installs."""
    paths = glob.glob(os.path.join(glob.escape(site_packages(venv, lock)), "*.dist-info"))
    paths += [os.path.join(folder, name) for folder in projects for name in BUILD_FILES]
    paths += [os.path.join(venv, "bin", "python")]
    times = {os.path.abspath(p): os.stat(p).st_mtime_ns for p in paths if os.path.exists(p)}
    with open(lock.path, "rb") as file:
        return hashlib.sha256(file.read() + json.dumps(times, sort_keys=True).encode()).hexdigest()


def _path(venv: str) -> str:
    return os.path.join(venv, ".cwlock", "stamp.json")


def write(venv: str, lock: Lock, projects: list[str], with_project: bool) -> None:
    folders = list(map(os.path.abspath, projects))
    stamp: dict[str, Any] = {"state": _state(venv, lock, folders), "projects": folders}
    stamp |= {"omitted": list(lock.omitted), "with-project": with_project}
    if stamp != _read(venv):
        atomic.save({_path(venv): json.dumps(stamp)})


def _read(venv: str) -> dict[str, Any]:
    with contextlib.suppress(OSError, ValueError, TypeError), open(_path(venv), "rb") as file:
        return dict(json.load(file))
    return {}


def omitted(venv: str, lock: Lock) -> list[str]:
    """What the last sync left out on purpose; without one, what a plain install would."""
    default = lock.narrowed(lock.default_parts)
    return list(_read(venv).get("omitted", default.omitted))


def holds(venv: str, lock: Lock, with_project: bool) -> bool:
    """It may hold more of the lock than is asked for."""
    stamp = _read(venv)
    return (
        stamp.get("state") == _state(venv, lock, stamp.get("projects", []))
        and set(stamp["omitted"]) <= set(lock.omitted)
        and stamp["with-project"] >= with_project
    )
