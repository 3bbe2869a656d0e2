"""Reading a project's folder without running any of its code."""

import glob
import hashlib
import os
import re
from collections.abc import Iterator

from cwlock.errors import InputError, MalformedError
from cwlock.inputs.digest import canonical_texts
from cwlock.inputs.model import BUILD_FILES
from cwlock.inputs.text import parse_toml
from cwlock.lock.document import is_lock_name
from cwlock.sources.declared import MAX_FILE, ReadFile, SourceInfo, decoded, describe, importable

# Of the files that a build names, these change often and list no requirements.
_NO_LIST = re.compile(r"(?i)readme|licen[cs]e|version|\.(md|rst|py|pyx|c|cc|cpp|cuh?|h|hpp|so|a)$")


def read_tree(folder: str) -> SourceInfo:
    info = declared(folder)
    return info._replace(has_cuda=_holds_cuda(folder), top_names=importable(os.listdir(folder)))


def fingerprint(folder: str) -> str:
    """Return a digest of what the project requires.

    If only its build can tell that, the digest is of the files that the build is likely to read.
    What cwlock itself writes does not count: locks, and an export in pyproject.toml.
    """
    read = _reader(folder)

    def read_without_output(path: str) -> str | None:
        if is_lock_name(os.path.basename(path)) or os.path.basename(path) == "uv.lock":
            return None
        text = read(path)
        if text and os.path.normpath(path) == "pyproject.toml":
            return "\n".join(_settings(parse_toml(text, os.path.join(folder, path)).data))
        return text

    return _fingerprint(folder, read_without_output)


def has_fingerprint(folder: str, stored: str) -> bool:
    """Whether the project is unchanged since a lock stored this fingerprint of it."""
    # cwlock 0.2 and earlier took the digest of the files as they are.
    return stored == fingerprint(folder) or stored == _fingerprint(folder, _reader(folder))


def _fingerprint(folder: str, read: ReadFile) -> str:
    info = declared(folder)
    if info.requires is not None:
        texts = [*canonical_texts(info.requires), info.requires_python]
    else:
        texts = [read(path) or "" for path in BUILD_FILES]
        texts += [read(path) or "" for path in _possible_lists(folder, " ".join(texts))]
    return hashlib.sha256(" ".join(" ".join(texts).split()).encode()).hexdigest()[:16]


def _possible_lists(folder: str, build_text: str) -> list[str]:
    """Return the paths that may list requirements: the usual ones, and those the build names."""
    paths = set(re.findall(r"[\w./-]+\.(?:txt|in)\b", build_text))
    quoted = re.findall(r"""["']([\w./-]{1,200})["']""", build_text)
    paths.update(path for path in quoted if not _NO_LIST.search(path))
    paths.update(glob.glob("requirements*.*", root_dir=folder))
    paths.update(glob.glob("requirements/*.*", root_dir=folder))
    return sorted(paths)


def _settings(value: object, key: str = "") -> Iterator[str]:
    """Yield a line for each value in TOML data, so that layout and comments do not count."""
    if isinstance(value, dict):
        for name in sorted(value):
            yield from _settings(value[name], f"{key}.{name}")
    elif isinstance(value, list):
        for item in value:
            yield from _settings(item, key)
    else:
        yield f'{key} = "{value}"'


def declared(folder: str) -> SourceInfo:
    read = _reader(folder)
    if all(read(path) is None for path in BUILD_FILES):
        raise InputError(
            f"{folder} is not a Python project: it has no pyproject.toml or setup.py",
            "check the path, or name the project's folder with #subdirectory=",
        )
    return describe(read, folder, egg_info=None)


def _reader(folder: str) -> ReadFile:
    root = os.path.realpath(folder)

    def read(path: str) -> str | None:
        full = os.path.realpath(os.path.join(root, path))
        if not full.startswith(root + os.sep) or not os.path.isfile(full):
            return None
        try:
            with open(full, "rb") as file:
                content = file.read(MAX_FILE + 1)
        except OSError as error:
            raise InputError(f"cannot read {full}: {error.strerror}") from error
        if len(content) > MAX_FILE:
            raise MalformedError(f"{full} is larger than {MAX_FILE >> 20} MB")
        return decoded(content)

    return read


def _holds_cuda(root: str) -> bool:
    for _, folders, files in os.walk(root):
        if "pyvenv.cfg" in files or "conda-meta" in folders:
            folders.clear()
        elif any(name.endswith(".cu") for name in files):
            return True
        folders[:] = [name for name in folders if not name.startswith(".")]
    return False
