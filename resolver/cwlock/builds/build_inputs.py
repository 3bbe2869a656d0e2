"""What a build is made from. Two builds with the same inputs can stand in for each other."""

import hashlib
import json
import os
from collections.abc import Iterator
from typing import Any

from packaging.version import Version

from cwlock import data
from cwlock.compat import torch
from cwlock.lock.document import is_lock_name
from cwlock.lock.model import Entry, Lock
from cwlock.paths import relative_path

# A project's folder may also hold data sets and results, so only these files count as its source.
_SOURCE_FILES = (
    *(".py", ".pyi", ".pyx", ".pxd", ".rs", ".f90", ".toml", ".cfg", ".in", ".cmake"),
    *(".c", ".cc", ".cpp", ".cxx", ".cu", ".hip", ".h", ".hh", ".hpp", ".cuh", ".inl", ".inc"),
    *("CMakeLists.txt", "Makefile", "meson.build"),
)
_OUTPUT_FOLDERS = ("build", "dist", "target", "node_modules", "__pycache__")


def of(entry: Entry, lock: Lock) -> dict[str, Any]:
    """The inputs of a source's build. They are the same on every machine and in every checkout."""
    artifact, plan, host = entry.artifact, entry.build, lock.target.host
    source = artifact.sha256 or artifact.commit or folder_digest(folder_of(entry, lock))
    inputs = {
        "name": entry.name,
        "version": entry.version,
        "source": source,
        "subdirectory": artifact.subdirectory,
        "python": ".".join(map(str, host.python[:2])),
        "platform": host.platform.name,
    }
    if not plan:
        return inputs
    toolkit = lock.target.device.cuda_toolkit
    return inputs | {
        "arch": plan.arch,
        "cuda": str(toolkit) if plan.sms else "",
        "env": dict(plan.env),
        "against": {} if plan.isolated else _built_against(entry, lock),
    }


def key(inputs: dict[str, Any]) -> str:
    digest = hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()
    return f"{inputs['name']}-{digest[:16]}"


def _built_against(entry: Entry, lock: Lock) -> dict[str, str]:
    """The packages whose interfaces the build may compile in. Other pins can move freely."""
    by_major = data.table("builds").table("abi").texts("packages")
    of_base = lock.base.packages if lock.base else {}
    # A base's build is known only by its version, and by the name that the lock has for the base.
    against = {
        name: f"{version} in {lock.base.place}"
        for name, version in of_base.items()
        if lock.base and name in (torch.NAME, *by_major)
    }
    for other in lock.entries:
        artifact = other.artifact
        if other.name == torch.NAME or (other.build and other.name in entry.needs):
            against[other.name] = f"{other.version} {artifact.sha256 or artifact.commit}".strip()
        elif other.name in by_major and other.name in entry.needs:
            against[other.name] = str(Version(other.version).major)
    return against


def folder_of(entry: Entry, lock: Lock) -> str:
    return os.path.abspath(os.path.join(os.path.dirname(lock.path), entry.artifact.path))


def folder_digest(folder: str) -> str:
    digest = hashlib.sha256()
    for path in sorted(_source_files(folder)):
        with open(path, "rb") as file:
            content = hashlib.file_digest(file, "sha256").digest()
        digest.update(os.fsencode(relative_path(path, folder)) + b"\0" + content)
    return digest.hexdigest()


def _source_files(root: str) -> Iterator[str]:
    for folder, folders, files in os.walk(root):
        if "pyvenv.cfg" in files or "conda-meta" in folders:
            folders.clear()
            continue
        folders[:] = [f for f in folders if not f.startswith(".") and f not in _OUTPUT_FOLDERS]
        for name in files:
            path = os.path.join(folder, name)
            if name.endswith(_SOURCE_FILES) and not is_lock_name(name) and os.path.isfile(path):
                yield path
