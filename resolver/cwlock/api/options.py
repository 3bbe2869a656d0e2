"""The keyword arguments that the use cases share. Each is the flag or setting of that name."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

from cwlock.errors import InputError
from cwlock.inputs.model import Invocation
from cwlock.inputs.settings import Settings
from cwlock.paths import relative_path
from cwlock.project.session import Session, StrPath
from cwlock.table import suggestion
from cwlock.target.spec import KEYS, TargetSpec

Names = str | Iterable[str]
Paths = StrPath | Iterable[StrPath]

_PATHS = (
    "requirements",
    "files",
    "constraint_files",
    "index_url",
    "extra_index_urls",
    "find_links",
)
_COMMA_LISTS = (
    "extras",
    "groups",
    "build",
    "no_build",
    "nightly",
    "run_setup",
    "no_rules",
    "imports",
    "indexes",
)


class Options(TypedDict, total=False):
    """The target, and where packages come from."""

    gpu: Names
    sm: int | str | Iterable[int | str]
    gfx: Names
    cuda: str
    rocm: str
    driver: int | str
    platform: str
    glibc: str
    macos: int | str
    python: str
    indexes: Names
    index_url: StrPath
    extra_index_urls: Paths
    find_links: Paths
    exclude_newer: str


class AuditOptions(Options, total=False):
    """The modules that must import, besides those of the requested packages."""

    imports: Names


class ResolveOptions(AuditOptions, total=False):
    """What to lock, besides the requirements."""

    files: Paths
    stack: str
    base: StrPath
    constraint_files: Paths
    overrides: Names
    extras: Names
    groups: Names
    build: Names
    no_build: Names
    nightly: Names
    run_setup: Names
    no_rules: Names
    solver: str


def listed(value: Any) -> tuple[str, ...]:
    """Return an argument that may be None, one value or several, as a tuple of strings."""
    if value is None:
        return ()
    if isinstance(value, Iterable) and not isinstance(value, str):
        return tuple(map(str, value))
    return (str(value),)


def parsed(
    options: Mapping[str, Any],
    session: Session,
    project: Settings,
    *,
    piped: str = "",
    root: str = "",
) -> tuple[TargetSpec, Invocation]:
    """Split keyword arguments into those of the target and the rest.

    Paths become relative to `root`, the project's folder, which by default is the session's.
    """
    known = {*ResolveOptions.__annotations__, "requirements"}
    if unknown := sorted(set(options) - known):
        raise InputError(f"there is no option {unknown[0]!r}", suggestion(unknown[0], known))
    given = {key: listed(value) for key, value in options.items() if value is not None}

    def relative(value: str) -> str:
        """Make a path relative, with forward slashes, since a lock will record it."""
        path = session.path(value)
        is_moved = os.path.isabs(value) or (root or session.folder) != session.folder
        if is_moved and os.path.exists(path):
            return relative_path(path, root or session.folder)
        return value.replace(os.sep, "/") if os.path.exists(path) else value

    fields: dict[str, Any] = {"piped": tuple(piped.split("\n")) if piped else ()}
    for key in set(given) - set(KEYS):
        words = tuple(map(relative, given[key])) if key in _PATHS else given[key]
        if key == "base":
            # An image has its environment at the same place on every machine.
            words = tuple(
                w if _is_outside(w, root or session.folder) else relative(w) for w in words
            )
        if key in _COMMA_LISTS:
            words = tuple(" ".join(words).replace(",", " ").split())
        fields[key] = words if Invocation._field_defaults[key] == () else "".join(words)
    target = {key: ",".join(given[key]) for key in KEYS if key in given}
    return TargetSpec.parse(target, project.hardware), Invocation(**fields)


def _is_outside(path: str, folder: str) -> bool:
    return os.path.isabs(path) and relative_path(path, folder).startswith(os.pardir)
