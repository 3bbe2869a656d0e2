"""The project's settings: cwlock.toml, or [tool.cwlock] in pyproject.toml."""

import os
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from cwlock.errors import InputError, error_at, quoted
from cwlock.inputs.model import AcceptedFinding, Invocation
from cwlock.inputs.requirement import package_name
from cwlock.inputs.text import parse_toml, read_text
from cwlock.knowledge.indexes import IndexRow
from cwlock.table import Table
from cwlock.target import hardware, spec
from cwlock.target.names import normalise

# Under these, a project adds rows of the kinds that ship.
_ROW_KEYS: tuple[str, ...] = (
    "package",
    "toolkit",
    "framework",
    "compiler",
    "clash",
    "maker",
    "library",
    "interface",
    "stacks",
)
_ROW_KEYS += ("known-builds", "substitute", "recipe", "general", "syntax", *hardware.KEYS)
_OPTION_KEYS = {field.replace("_", "-"): field for field in Invocation._fields if field != "piped"}
_KEYS = (*spec.KEYS, *_OPTION_KEYS, *_ROW_KEYS, "targets", "constraints", "catalogues", "bind")
_KEYS += ("index", "rule", "metadata", "dependency-metadata", "accept", "probe", "symptom")
_KEYS += ("default-extras", "default-groups", "wheelhouse")
_QUOTED = {"python": "3.10", "glibc": "2.30"}
_METADATA_KEYS = ("name", "version", "requires-dist", "requires-python")
# uv's dependency-metadata may have these; the markers in requires-dist already tell the extras.
_EXTRAS_KEYS = ("provides-extra", "provides-extras")


class Settings(NamedTuple):
    """A project's settings. `options` holds the keys that are also command-line options."""

    table: Table
    hardware: hardware.Hardware
    targets: dict[str, Table]
    options: Invocation
    bindings: dict[str, str]
    definitions: dict[str, IndexRow]
    metadata: dict[str, list[dict[str, Any]]]
    accepted: tuple[AcceptedFinding, ...]
    catalogues: tuple[str, ...]
    wheelhouses: tuple[str, ...]

    @property
    def file(self) -> str:
        """The file that holds the settings; empty when there are none."""
        return self.table.file

    @property
    def rows(self) -> dict[str, Any]:
        """The project's own rows as they are written, but for its rules and indexes."""
        return {key: self.table.data[key] for key in _ROW_KEYS if key in self.table}

    @property
    def defaults(self) -> dict[str, tuple[str, ...]]:
        """The extras and the groups that a plain install takes, for each kind that is set."""
        keys = {kind: f"default-{kind}s" for kind in ("extra", "group")}
        return {
            kind: tuple(map(normalise, self.table.texts(key)))
            for kind, key in keys.items()
            if key in self.table
        }

    def target(self, name: str = "") -> spec.TargetSpec:
        """Return the named target, or else the one at the top level of the settings.

        A named target inherits from the top level. It inherits the driver even if its GPU differs.
        """
        shared = spec.TargetSpec.parse(_target(self.table), self.hardware)
        if name not in self.targets:
            return shared
        own = spec.TargetSpec.parse(_target(self.targets[name]), self.hardware)
        return own._replace(driver=own.driver or shared.driver).over(shared)

    def for_target(self, name: str) -> "Settings":
        """Return the settings with the extras and groups that a named target adds, and its base."""
        own, options = self.targets.get(name, Table({}, "")), self.options
        extras, groups = options.extras + own.texts("extras"), options.groups + own.texts("groups")
        base = own.text("base") if "base" in own else options.base
        return self._replace(options=options._replace(extras=extras, groups=groups, base=base))


def load(root: str) -> Settings:
    table = _find(root)
    table.allow(_KEYS)
    # These two are used later, and are read here only to report a mistake in them at once.
    table.texts("constraints")
    _target(table)
    bind, indexes = table.table("bind"), table.table("index")
    metadata: dict[str, list[dict[str, Any]]] = {}
    add_metadata(metadata, table.tables("metadata") + table.tables("dependency-metadata"))
    has_hardware = any(key in table for key in hardware.KEYS)
    return Settings(
        table=table,
        hardware=hardware.Hardware(table) if has_hardware else hardware.SHIPPED,
        targets=_targets(table.table("targets")),
        options=_options(table),
        bindings={package_name(name, bind.where()): bind.required(name) for name in bind},
        definitions={name: IndexRow.read(indexes.table(name)) for name in indexes},
        metadata=metadata,
        accepted=tuple(map(_accepted, table.tables("accept"))),
        catalogues=table.texts("catalogues"),
        wheelhouses=table.one_or_more("wheelhouse"),
    )


def _find(root: str) -> Table:
    documents = {
        name: parse_toml(read_text(path, name), name)
        for name in ("cwlock.toml", "pyproject.toml")
        if os.path.exists(path := os.path.join(root, name))
    }
    own = documents.get("cwlock.toml")
    tool = documents.get("pyproject.toml", Table({}, "")).table("tool")
    if own is None:
        return tool.table("cwlock") if "cwlock" in tool else Table({}, "")
    if "cwlock" in tool:
        raise InputError(
            "both cwlock.toml and [tool.cwlock] in pyproject.toml hold settings",
            "keep them in one of the two",
        )
    if "tool" in own:
        hint = "drop the prefix: write [targets.NAME], not [tool.cwlock.targets.NAME]"
        raise error_at(own.file, "its keys go at the top level, not under [tool.cwlock]", hint)
    return own


def _target(table: Table) -> dict[str, str]:
    return {key: _target_value(table, key) for key in spec.KEYS if key in table}


def _target_value(table: Table, key: str) -> str:
    value = table.data[key]
    if isinstance(value, float) and key in _QUOTED:
        example = f'{key} = "{_QUOTED[key]}"'
        raise table.wrong(key, "a version in quotes, because TOML reads 3.10 as 3.1", example)
    if value == [] or (isinstance(value, list) and key not in ("sm", "gpu", "gfx")):
        raise table.wrong(key, "a string or a number", f'{key} = "..."')
    return ",".join(table.words(key))


def _targets(table: Table) -> dict[str, Table]:
    targets: dict[str, Table] = {}
    for name in table:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", name):
            hint = "it goes into pylock.NAME.toml: use letters, digits, - and _"
            raise error_at(table.where(), f"{quoted(name)} cannot name a target", hint)
        if name.lower() in map(str.lower, targets):
            hint = "rename one: on Windows and macOS their locks would be one file"
            raise error_at(table.where(), f"two targets are named {name.lower()!r}", hint)
        targets[name] = table.table(name)
        targets[name].allow((*spec.KEYS, "extras", "groups", "base"))
        _target(targets[name])
    return targets


def _options(table: Table) -> Invocation:
    values: dict[str, Any] = {}
    for key, field in _OPTION_KEYS.items():
        if hasattr(table.data.get(key), "year") and key == "exclude-newer":
            values[field] = table.data[key].isoformat()
        elif Invocation._field_defaults[field] == "":
            values[field] = table.text(key)
        else:
            values[field] = table.texts(key)
    return Invocation(**values)


def add_metadata(metadata: dict[str, list[dict[str, Any]]], rows: Iterable[Table]) -> None:
    for row in rows:
        row.allow(_METADATA_KEYS + _EXTRAS_KEYS)
        name = package_name(row.required("name"), row.where("name"))
        entry = {"version": row.text("version"), "requires-dist": list(row.texts("requires-dist"))}
        if "requires-python" in row:
            entry["requires-python"] = row.text("requires-python")
        # The first declaration of a version stands, so cwlock's settings win over uv's.
        if all(other["version"] != entry["version"] for other in metadata.get(name, [])):
            metadata.setdefault(name, []).append(entry)


def _accepted(row: Table) -> AcceptedFinding:
    row.allow(AcceptedFinding._fields)
    package = row.text("package")
    if package:
        package = package_name(package, row.where("package"))
    return AcceptedFinding(row.required("code"), package, row.required("reason"))
