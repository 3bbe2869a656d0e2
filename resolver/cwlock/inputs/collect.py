"""Gathering all that a resolution needs from the command line, the settings and their files."""

import hashlib
import os
import re
from collections.abc import Iterable, Sequence
from typing import Any

from cwlock.errors import InputError, error_at, quoted
from cwlock.inputs import formats, requirement
from cwlock.inputs.builder import InputsBuilder
from cwlock.inputs.default_input import with_default_input
from cwlock.inputs.local_projects import read_local_projects
from cwlock.inputs.model import (
    ALL_EXTRAS,
    IndexSetting,
    Inputs,
    Invocation,
    Line,
    Part,
)
from cwlock.inputs.settings import Settings
from cwlock.inputs.text import label, read_text
from cwlock.knowledge.stacks import stacks as known_stacks
from cwlock.table import Table, suggestion
from cwlock.target.names import normalise

COMMAND_LINE = "the command line"

_PACKAGE_LISTS = ("build", "no_build", "run_setup")


def collect(
    invocation: Invocation,
    settings: Settings,
    root: str,
    *,
    locking: bool = True,
    as_version_0_2: bool = False,
    keeps_default_stack: bool = False,
) -> Inputs:
    """Read the files that the invocation and the settings name, or else the folder's own.

    A command that is not `locking` needs only the indexes and rules, so it may have no
    requirements. `as_version_0_2` reads the files as that release did. `keeps_default_stack` is for
    a lock of the default stack, which keeps it until a file in its folder asks for a package.
    """
    found = InputsBuilder(root, "\n".join(invocation.piped), as_version_0_2=as_version_0_2)
    found.metadata = {name: list(rows) for name, rows in settings.metadata.items()}
    options = _merged(invocation, settings)
    if locking and not options.names_requirements:
        options = with_default_input(found, options, keeps_default_stack)
    options = options._replace(
        files=tuple(_portable(path, root) for path in options.files),
        constraint_files=tuple(_portable(path, root) for path in options.constraint_files),
    )

    _add_options(found, invocation, None)
    _add_options(found, settings.options, settings.table)
    found.constraints += found.parse_list(settings.table, "constraints")
    stated = len(found.indexes)
    optional = _add_stack(found, options.stack, settings) if options.stack else ()
    typed = tuple(found.requirements)
    for path in options.files:
        formats.read(found, path, found.read(path), options.extras, options.groups)
    for path in options.constraint_files:
        formats.read_constraints(found, path, found.read(path))
    if locking:
        _check_chosen_parts(found, options, settings.defaults)
        _mention_conda_packages(found)
        _check_requirements(found, options)
    local_projects = read_local_projects(found)

    # What the command line and the settings say about a package overrides what a file says.
    options = options._replace(
        build=_unique(options.build, _without(found.build, options.no_build)),
        no_build=_unique(options.no_build, _without(found.no_build, options.build)),
        exclude_newer=options.exclude_newer or found.exclude_newer,
    )
    requirements = tuple(found.requirements)
    names = [line.name for line in requirements]
    pinned = {
        line.name for line in requirements if re.search("[<>=~@]", line.text.partition(";")[0])
    }
    indexes = _indexes(found, stated, settings)
    return Inputs(
        options=options,
        requirements=requirements,
        constraints=tuple(found.constraints),
        overrides=tuple(found.overrides),
        indexes=indexes,
        no_index=found.no_index,
        bindings=settings.bindings,
        metadata=found.metadata,
        definitions=settings.definitions,
        rules=tuple(row.data for row in settings.table.tables("rule")),
        rows=settings.rows,
        accepted=settings.accepted,
        catalogues=settings.catalogues,
        requires_python=",".join(_unique(filter(None, found.requires_python))),
        notices=_unique(found.notices),
        described=_described(invocation, options, settings),
        local_projects=local_projects,
        parts=_parts(found, options, typed),
        defaults=settings.defaults,
        optional=tuple(name for name in optional if names.count(name) == 1),
        unchosen_groups=tuple(sorted(found.groups - set(options.groups))),
        exclusions=tuple(found.exclusions),
        workspace_root=found.workspace_root,
        unlocked_members=tuple(sorted(found.unlocked_members - set(names))),
        # pip runs after conda, so what the pip section asks for is what the project gets.
        conda_bounds=tuple(line for line in found.conda_bounds if line.name not in pinned),
        conda_cuda=_conda_cuda(found, pinned),
        base_digest=_base_digest(options.base, root),
    )


def _conda_cuda(found: InputsBuilder, pinned: set[str]) -> str:
    if not found.conda_cuda:
        return ""
    # `check` starts faster without this import.
    from cwlock.compat import torch

    return "" if torch.NAME in pinned else found.conda_cuda


def _base_digest(base: str, root: str) -> str:
    """An environment's folder is not watched, since most machines that check a lock lack it."""
    path = os.path.join(root, base)
    if not (base and os.path.isfile(path)):
        return ""
    words = re.sub(r"(?m)(^|\s)#.*", "", read_text(path, base)).split()
    return hashlib.sha256(" ".join(words).encode()).hexdigest()[:16]


def _parts(
    found: InputsBuilder, options: Invocation, typed: tuple[Line, ...]
) -> dict[Part | None, tuple[Line, ...]]:
    """Return the requirements of each chosen extra and group, and under None the common ones.

    Extras and groups can include each other, so the files are read once for each.
    """

    def lines(extras: Sequence[str] = (), groups: Sequence[str] = ()) -> tuple[Line, ...]:
        alone = found.blank()
        for path in options.files:
            formats.read(alone, path, alone.read(path), extras, groups)
        if alone.virtual_folders:
            read_local_projects(alone)
        return tuple(alone.requirements)

    if not (options.extras or options.groups):
        return {}
    always = lines()
    extras = found.extras if ALL_EXTRAS in options.extras else options.extras
    parts = {Part("extra", name): lines(extras=[name]) for name in sorted(extras)}
    parts |= {Part("group", name): lines(groups=[name]) for name in sorted(options.groups)}
    return {None: typed + always} | {
        part: tuple(line for line in needs if line not in always) for part, needs in parts.items()
    }


def _unique(*lists: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(item for items in lists for item in items))


def _without(names: Iterable[str], others: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in names if name not in others)


def _normalised(options: Invocation, origin: str) -> Invocation:
    names: dict[str, Any] = {
        field: tuple(requirement.package_name(name, origin) for name in getattr(options, field))
        for field in _PACKAGE_LISTS
    }
    if both := set(names["build"]) & set(names["no_build"]):
        raise error_at(origin, f"{min(both)} is under both build and no-build", "keep one")
    for module in options.imports:
        if not all(map(str.isidentifier, module.split("."))):
            hint = "write it as in an import statement, such as transformers.trainer"
            raise error_at(origin, f"{module!r} is not the name of a module", hint)
    return options._replace(
        extras=tuple(map(normalise, options.extras)),
        groups=tuple(map(normalise, options.groups)),
        **names,
    )


def _merged(invocation: Invocation, settings: Settings) -> Invocation:
    """Combine the command line with the settings.

    Lists are joined. For a single value, and for the choice of indexes, the command line wins.
    """
    typed = _normalised(invocation, COMMAND_LINE)
    saved = _normalised(settings.options, settings.table.where())
    saved = saved._replace(
        build=_without(saved.build, typed.no_build), no_build=_without(saved.no_build, typed.build)
    )
    values: list[Any] = [
        _unique(first, second) if isinstance(second, tuple) else first or second
        for first, second in zip(typed, saved, strict=True)
    ]
    return Invocation(*values)._replace(indexes=with_indexes(saved.indexes, typed.indexes))


def with_indexes(earlier: tuple[str, ...], later: tuple[str, ...]) -> tuple[str, ...]:
    """Return the later choice of indexes, or both if the later only adds, as +astral does."""
    return _unique(earlier, later) if all(name.startswith("+") for name in later) else later


def _portable(path: str, root: str) -> str:
    """Give forward slashes to a path that may have been typed on Windows."""
    if os.sep == "/" and os.path.exists(os.path.join(root, path)):
        return path
    return path.replace("\\", "/")


def _add_options(found: InputsBuilder, options: Invocation, table: Table | None) -> None:
    def origin(key: str) -> str:
        return COMMAND_LINE if table is None else table.where(key)

    for text in options.requirements:
        if re.fullmatch(
            r"[^@:;]*(\.(txt|in|ya?ml)|pyproject\.toml|setup\.(py|cfg))", text
        ) and os.path.isfile(os.path.join(found.root, text)):
            hint = f"read it with -r {text}" if table is None else "list it under `files`"
            raise error_at(origin("requirements"), f"{text} is a file, not a requirement", hint)
        found.requirements.append(found.parse(text, origin("requirements")))
    found.overrides += [found.parse(text, origin("overrides")) for text in options.overrides]
    if options.index_url:
        found.add_index(IndexSetting("default", options.index_url, origin("index-url")))
    for url in options.extra_index_urls:
        found.add_index(IndexSetting("extra", url, origin("extra-index-urls")))
    for url in options.find_links:
        found.add_index(IndexSetting("find-links", url, origin("find-links")))


def _add_stack(found: InputsBuilder, name: str, settings: Settings) -> tuple[str, ...]:
    """Add the requirements of a named stack, and return the names of its optional packages."""
    stacks = known_stacks(settings.table)
    if name not in stacks:
        raise InputError(f"there is no stack named {quoted(name)}", suggestion(name, stacks))
    origin = f"the {name} stack"
    found.requirements += [found.parse(text, origin) for text in stacks[name].requirements]
    found.constraints += [found.parse(text, origin) for text in stacks[name].constraints]
    return tuple(map(normalise, stacks[name].optional))


def _check_chosen_parts(
    found: InputsBuilder, options: Invocation, defaults: dict[str, tuple[str, ...]]
) -> None:
    """Refuse an extra or a group that no input file defines."""
    files = ", ".join(map(label, options.files))
    for kind, chosen, defined in (
        ("extra", options.extras, found.extras),
        ("group", options.groups, found.groups),
    ):
        # Which extras a setup.py defines is known only to the resolver.
        if kind == "extra" and any(line.project_folder for line in found.requirements):
            continue
        for name in chosen + defaults.get(kind, ()):
            if name not in defined and not (name == ALL_EXTRAS and options.files):
                hint = f"name a project that defines {kind}s, as in -r pyproject.toml"
                raise InputError(
                    f"there is no {kind} {quoted(name)} in {files or 'the requirements'}",
                    suggestion(name, defined) if defined else hint,
                )


def _mention_conda_packages(found: InputsBuilder) -> None:
    if not found.conda:
        return
    names = [line.name for line in found.conda]
    more = f" and {len(names) - 8} more" if len(names) > 8 else ""
    message = f"conda packages are neither locked nor checked: {', '.join(names[:8])}{more}"
    found.notice(found.conda[0].origin, message)
    if bounds := found.conda_bounds:
        message = f"the lock keeps to conda's {', '.join(line.text for line in bounds)}"
        found.notice(bounds[0].origin, f"{message}; to use conda's own builds, give --base")


def _check_requirements(found: InputsBuilder, options: Invocation) -> None:
    """Refuse inputs that ask for nothing, or for something that cannot be looked up."""
    if not found.requirements:
        choices = [f"--extra {name}" for name in sorted(found.extras)]
        choices += [f"--group {name}" for name in sorted(found.groups)]
        hint = f"choose from: {', '.join(choices)}" if choices else "add one, or give --stack"
        raise error_at(", ".join(map(label, options.files)), "it asks for no Python package", hint)
    for line in found.constraints + found.overrides:
        if not line.name:
            raise error_at(line.origin, "a constraint or override needs a name", "write name @ URL")
    for line in found.requirements + found.constraints + found.overrides:
        url = requirement.split(line.text).url if "@" in line.text else ""
        if url and not url.lower().startswith(("https://", "http://", "git+", "${")):
            hint = "use an https URL, a git+ URL or a path"
            raise error_at(line.origin, f"cannot fetch {quoted(url)}", hint)


def _indexes(found: InputsBuilder, stated: int, settings: Settings) -> tuple[IndexSetting, ...]:
    """Return the indexes in use, best first.

    The first `stated` indexes in `found` are from the command line and the settings. A default
    index among them overrides one in a file.
    """
    lines = found.requirements + found.constraints + found.overrides
    bound = {line.index for line in lines} | set(settings.bindings.values())
    kept: dict[tuple[str, str, str], IndexSetting] = {}
    default: tuple[int, IndexSetting] | None = None
    for at, index in enumerate(found.indexes):
        if index.kind == "default":
            default = default or (at, index)
            first_at, first = default
            if first.url.rstrip("/") != index.url.rstrip("/"):
                if first_at >= stated:
                    message = f"a second default index, after the one at {first.origin}"
                    raise error_at(index.origin, message, "make one an --extra-index-url")
                found.notice(index.origin, f"{first.url} is used instead of {index.url}")
                index = index._replace(kind="explicit")
        if index.kind != "explicit" or (index.name and index.name in bound):
            kept.setdefault((index.kind, index.url.rstrip("/"), index.name), index)
    return tuple(kept.values())


def _described(invocation: Invocation, options: Invocation, settings: Settings) -> str:
    """Say in a few words where the requirements came from."""
    places = [f"the {options.stack} stack"] if options.stack else []
    places += map(label, options.files)
    if settings.options.requirements:
        places.append(settings.file)
    if invocation.requirements:
        places.append(COMMAND_LINE)
    *others, last = _unique(places) or ("",)
    return f"{', '.join(others)} and {last}" if others else last
