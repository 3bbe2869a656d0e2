"""The project's settings: cwlock.toml, or [tool.cwlock] in pyproject.toml."""

import os
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from cwlock.errors import InputError
from cwlock.inputs.model import Accepted, Invocation
from cwlock.inputs.requirement import package_name
from cwlock.inputs.table import Table, check_keys
from cwlock.inputs.text import error_at, quoted, read_text

__all__ = ["TARGET_KEYS", "Settings", "add_metadata", "check_keys", "load"]

# The same as target.request.KEYS, which is too slow to import here.
TARGET_KEYS = ("cuda", "sm", "gpu", "driver", "platform", "glibc", "python")
_OPTION_KEYS = {field.replace("_", "-"): field for field in Invocation._fields if field != "piped"}
_KEYS = (*TARGET_KEYS, *_OPTION_KEYS, "targets", "constraints", "catalogues", "bind")
_KEYS += ("index", "rule", "metadata", "dependency-metadata", "accept")
_INDEX_KEYS = ("url", "projects", "explicit", "beside-pypi", "nightly", "absent")
_METADATA_KEYS = ("name", "version", "requires-dist", "requires-python")
# uv's dependency-metadata may have these; the markers in requires-dist already tell the extras.
_EXTRAS_KEYS = ("provides-extra", "provides-extras")


class Settings(NamedTuple):
    """`options` holds the keys that are also command-line options. `table` is the whole table."""

    table: Table
    target: dict[str, str]
    targets: dict[str, dict[str, str]]
    options: Invocation
    bindings: dict[str, str]
    definitions: dict[str, dict[str, Any]]
    rules: tuple[dict[str, Any], ...]
    metadata: dict[str, list[dict[str, Any]]]
    accepted: tuple[Accepted, ...]
    catalogues: tuple[str, ...]

    @property
    def file(self) -> str:
        """The file that holds the settings; empty when there are none."""
        return self.table.file


def load(root: str) -> Settings:
    table = _find(root)
    table.allow(_KEYS)
    table.texts("constraints")
    target = _target(table)
    bind = table.table("bind")
    metadata: dict[str, list[dict[str, Any]]] = {}
    add_metadata(metadata, table.tables("metadata") + table.tables("dependency-metadata"))
    return Settings(
        table,
        target,
        _targets(table.table("targets"), target),
        _options(table),
        {package_name(name, bind.where()): bind.required(name) for name in bind},
        _definitions(table.table("index")),
        tuple(row.data for row in table.tables("rule")),
        metadata,
        tuple(map(_accepted, table.tables("accept"))),
        table.texts("catalogues"),
    )


def _find(root: str) -> Table:
    documents = {
        name: Table.parse(read_text(path, name), name)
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
    return {key: _target_value(table, key) for key in TARGET_KEYS if key in table}


def _target_value(table: Table, key: str) -> str:
    value = table.data[key]
    if isinstance(value, float) and key in ("python", "glibc"):
        example = 'python = "3.10"' if key == "python" else 'glibc = "2.30"'
        raise table.wrong(key, "a version in quotes, as a number loses its last zero", example)
    values = value if isinstance(value, list) and key in ("sm", "gpu") else [value]
    if not values or any(type(each) not in (str, int, float) or each == "" for each in values):
        raise table.wrong(key, "a string or a number", f'{key} = "..."')
    return ",".join(str(each).strip() for each in values)


def _targets(table: Table, shared: dict[str, str]) -> dict[str, dict[str, str]]:
    targets: dict[str, dict[str, str]] = {}
    for name in table:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", name):
            hint = "it goes into pylock.NAME.toml: use letters, digits, - and _"
            raise error_at(table.where(), f"{quoted(name)} cannot name a target", hint)
        if name.lower() in map(str.lower, targets):
            hint = "rename one: on Windows and macOS their locks would be one file"
            raise error_at(table.where(), f"two targets are named {name.lower()!r}", hint)
        table.table(name).allow(TARGET_KEYS)
        own = _target(table.table(name))
        # sm and gpu say the same thing, so either one replaces both.
        replaced = ("sm", "gpu") if "sm" in own or "gpu" in own else ()
        targets[name] = {key: value for key, value in shared.items() if key not in replaced} | own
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


def _definitions(table: Table) -> dict[str, dict[str, Any]]:
    for name in table:
        row = table.table(name)
        row.allow(_INDEX_KEYS)
        row.required("url")
        row.texts("projects")
        for key in ("explicit", "beside-pypi", "nightly"):
            row.flag(key)
        if any(type(status) is not int for status in row.items("absent")):
            raise row.wrong("absent", "a list of HTTP statuses", "absent = [403, 404]")
    return dict(table.data)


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


def _accepted(row: Table) -> Accepted:
    row.allow(Accepted._fields)
    package = row.text("package") and package_name(row.text("package"), row.where("package"))
    return Accepted(row.required("code"), package, row.required("reason"))
