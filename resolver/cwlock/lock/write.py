"""Writing a lock as text. The same lock always gives the same bytes."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from cwlock.inputs.digest import invocation_to_json
from cwlock.inputs.model import Part
from cwlock.lock.document import FORMAT, seal
from cwlock.lock.model import (
    DEFAULT_EXTRAS,
    Artifact,
    BuildPlan,
    Entry,
    Lock,
    LockedToolkit,
    Record,
    Tool,
)
from cwlock.target.model import Device

_HEADER = "# Written by cwlock. Change it with `cwlock resolve`; `cwlock check` notices edits."


def render(lock: Lock) -> tuple[Lock, str]:
    """Return the lock with its seal filled in, and its text.

    The TOML is written by hand, because tomlkit would take ten times as long as the search.
    """
    named, default = _names(lock.parts), _names(lock.default_parts)
    # uv 0.9 ignores a default group that is not listed among the others.
    synthetic = [DEFAULT_EXTRAS] if default["extras"] else []
    groups = named["groups"] + synthetic + [entry.group for entry in lock.entries if entry.build]
    details = {
        "overrides": list(lock.overrides),
        "declared": list(lock.declared),
        "skipped-indexes": list(lock.skipped_indexes),
        "default-extras": default["extras"],
        "library-path": list(lock.libraries),
        "target": _without_empty(lock.target.to_json() | _flavour(lock.target.device)),
        "environment": {each.variable: each.program for each in lock.environment},
        "environment-cuda": {each.variable: str(each.release) for each in lock.environment},
        "base": {"place": lock.base.place, "packages": dict(lock.base.packages)}
        if lock.base
        else {},
        "inputs": _record(lock.record),
        "findings": [_without_empty(finding.to_json()) for finding in lock.findings],
        "toolkits": list(map(_toolkit, lock.toolkits)),
    }
    tool = {"format": FORMAT, "version": lock.written_by, "seal": "", **_without_empty(details)}
    document = {
        "lock-version": "1.0",
        "environments": [lock.target.host.platform.marker],
        "requires-python": lock.target.host.requires_python,
        **_without_empty({"extras": named["extras"], "dependency-groups": groups}),
        **({"default-groups": default["groups"] + synthetic} if groups else {}),
        "created-by": "cwlock",
        "tool": {"cwlock": tool},
        "packages": [_package(entry, lock) for entry in lock.entries],
    }
    tool["seal"] = sealed = seal(document)
    return lock._replace(seal=sealed), "\n".join([_HEADER, *_table("", document), ""])


def for_installer(lock: Lock, entries: Iterable[Entry]) -> str:
    """Return a lock that installs exactly these entries, from whichever folder it is saved in."""
    packages = []
    for entry in entries:
        if path := entry.artifact.path:
            path = os.path.abspath(os.path.join(os.path.dirname(lock.path), path))
        row = _package(entry._replace(artifact=entry.artifact._replace(path=path)), lock)
        packages.append({key: row[key] for key in row if key not in ("marker", "tool")})
    document = {
        "lock-version": "1.0",
        "environments": [lock.target.host.platform.marker],
        "created-by": "cwlock",
        "packages": packages,
    }
    return "\n".join([*_table("", document), ""])


def _names(parts: Iterable[Part]) -> dict[str, list[str]]:
    ordered = sorted(parts)
    return {f"{kind}s": [p.name for p in ordered if p.kind == kind] for kind in ("extra", "group")}


def _marker(entry: Entry, lock: Lock) -> str:
    """Return the marker that says which extras and groups install the package.

    A source build is only in a group of its own, so that the install script decides when it runs.
    """
    names = _names(() if entry.build else entry.parts)
    if entry.build:
        names["groups"].append(entry.group)
    elif any(part.kind == "extra" and lock.parts[part] for part in entry.parts):
        names["groups"].append(DEFAULT_EXTRAS)
    tests = [f"'{name}' in extras" for name in names["extras"]]
    return " or ".join(tests + [f"'{name}' in dependency_groups" for name in names["groups"]])


def _flavour(device: Device) -> dict[str, str]:
    return {"flavour": device.tag} if device.needs_flavour_recorded else {}


def _record(record: Record) -> dict[str, Any]:
    return _without_empty(
        {
            "digest": record.digest,
            "requirements": list(record.requirements),
            "command": invocation_to_json(record.invocation),
            "target": record.typed.to_options(),
            "configured": record.configured.to_options(),
            "target-name": record.name,
            "root": "" if record.root == os.curdir else record.root,
            "watched": dict(record.watched),
            "indexes": list(record.indexes),
            "parts": record.parts,
        }
    )


def _without_empty(row: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in row.items() if value}


def _artifact(artifact: Artifact) -> dict[str, Any]:
    return _without_empty(
        {
            "type": "git" if artifact.commit else "",
            "name": artifact.name,
            "url": artifact.url,
            "path": artifact.path,
            "size": artifact.size,
            "hashes": {"sha256": artifact.sha256} if artifact.sha256 else {},
            "requested-revision": artifact.revision,
            "commit-id": artifact.commit,
            "subdirectory": artifact.subdirectory,
            "editable": artifact.editable,
        }
    )


def _toolkit(toolkit: LockedToolkit) -> dict[str, Any]:
    return {
        "release": str(toolkit.release),
        "source": toolkit.source,
        "newest-gcc": toolkit.newest_gcc,
        "files": [{"name": f.name, "size": f.size, "sha256": f.sha256} for f in toolkit.files],
    }


def _tool(tool: Tool) -> dict[str, Any]:
    return {"name": tool.name, "version": tool.version, "wheels": [_artifact(tool.artifact)]}


def _plan(plan: BuildPlan) -> dict[str, Any]:
    """Return the plan as a table. Only the optional fields are left out when they are empty."""
    return {
        field.replace("_", "-"): value
        for field, value in plan._asdict().items()
        if value or field not in BuildPlan._field_defaults
    }


def _package(entry: Entry, lock: Lock) -> dict[str, Any]:
    kind, plan = entry.artifact.kind, entry.build
    # A build may stamp a version of its own, which installers then refuse.
    is_versioned = kind == "sdist" or entry.action == "wheel"
    evidence = {
        "version": "" if is_versioned else entry.version,
        "source": entry.source,
        "nightly-index": bool(entry.index_url) and entry.is_from_nightly_index,
        "verdict": entry.verdict,
        "action": "" if entry.action == "wheel" else entry.action,
        "cuda": entry.cuda,
        "kernels": entry.kernels,
        "needs": list(entry.needs),
        **_names(entry.parts),
        "build": _plan(plan) if plan else {},
        "tools": list(map(_tool, entry.tools)),
    }
    return _without_empty(
        {
            "name": entry.name,
            "version": entry.version if is_versioned else "",
            "marker": _marker(entry, lock),
            "index": entry.index_url,
            kind: [_artifact(entry.artifact)] if kind == "wheels" else _artifact(entry.artifact),
            "tool": {"cwlock": _without_empty(evidence)},
        }
    )


def _table(path: str, table: Mapping[str, Any]) -> Iterator[str]:
    """Yield the lines of a TOML table: first its values, and then the tables within it."""
    nested = {}
    for key, value in table.items():
        if key == "tool":
            nested[f"{path}tool.cwlock"] = value["cwlock"]
        elif value and (key == "packages" or (path == "tool.cwlock." and _is_table(value))):
            nested[path + key] = value
        elif isinstance(value, list) and len(value) > 3 and path.startswith("tool."):
            yield from (f"{_key(key)} = [", *(f"    {_value(item)}," for item in value), "]")
        else:
            yield f"{_key(key)} = {_value(value)}"
    for name, value in nested.items():
        header, rows = (f"[[{name}]]", value) if isinstance(value, list) else (f"[{name}]", [value])
        for row in rows:
            if not name.startswith("packages."):
                yield ""
            yield header
            yield from _table(f"{name}.", row)


def _is_table(value: object) -> bool:
    return isinstance(value[0] if isinstance(value, list) else value, dict)


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _value(key)


def _value(value: object) -> str:
    if isinstance(value, dict):
        pairs = ", ".join(f"{_key(key)} = {_value(item)}" for key, item in value.items())
        return f"{{ {pairs} }}" if pairs else "{}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    # JSON's strings, numbers and booleans are TOML's too, but for an unescaped DEL.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
