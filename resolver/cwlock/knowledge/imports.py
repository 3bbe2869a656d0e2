"""The facts that checking imports needs: about some packages, and about each Python's library."""

import functools
from typing import NamedTuple

from cwlock import data
from cwlock.dotted import Dotted
from cwlock.imports.model import Hints, Interpreter
from cwlock.target.host import Host


class ReachFacts(NamedTuple):
    """What tells whether a dependency that no import reaches is needed all the same.

    Those that are `loaded_later` are. Kernels that start at `recent_sm` or later are not meant for
    older GPUs.
    """

    loaded_later: tuple[str, ...]
    recent_sm: int


class UsualImports(NamedTuple):
    """The source that most stacks import: that of `whole` projects, and some `files` of others."""

    whole: frozenset[str]
    files: dict[str, list[str]]


@functools.cache
def usual_imports() -> UsualImports:
    table = data.table("usual_imports")
    files = table.table("files")
    return UsualImports(
        frozenset(table.required("whole").split()),
        {name: files.required(name).split() for name in files},
    )


@functools.cache
def reach() -> ReachFacts:
    table = data.table("imports")
    names = table.table("loaded-later").texts("names")
    return ReachFacts(names, table.table("other-gpus").number("from-sm") or 0)


@functools.cache
def hints() -> Hints:
    table = data.table("imports")
    rows = table.tables("module")

    def names(key: str) -> frozenset[str]:
        return frozenset(table.table(key).texts("names"))

    return Hints(
        foundations=names("foundations"),
        open_modules=names("open-modules"),
        projects={name: row.required("project") for row in rows for name in row.texts("names")},
        hooked=frozenset(name for row in rows if row.flag("hook") for name in row.texts("names")),
        loaders=names("loaders"),
        compiled_names={
            row.required("module"): row.texts("all") for row in table.tables("compiled")
        },
    )


def comes_later(dotted: str, host: Host) -> bool:
    """Whether a name of the standard library came with a newer Python than the host's."""
    added = data.table("stdlib").table("added")
    newer = (release for release in added if Dotted.parse(release) > host.python[:2])
    return any(dotted in added.required(release).split() for release in newer)


@functools.cache
def interpreter(host: Host) -> Interpreter:
    table, version = data.table("stdlib"), Dotted(*host.python[:2])
    lacks: set[str] = set()
    for release in table.table("added"):
        if version < Dotted.parse(release):
            lacks.update(table.table("added").required(release).split())
    for release in table.table("removed"):
        if version >= Dotted.parse(release):
            lacks.update(table.table("removed").required(release).split())
    return Interpreter(
        version,
        host.platform.sys_platform,
        host.platform.machine,
        standard=frozenset(table.required("modules").split()) - lacks,
        optional=frozenset(table.required("optional").split()),
        lacks=frozenset(lacks),
        is_known=str(version) in table.texts("versions"),
    )
