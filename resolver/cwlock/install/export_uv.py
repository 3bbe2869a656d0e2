"""A lock as `[tool.uv]` settings, under which `uv lock` picks the same versions."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Array, InlineTable

from cwlock.errors import InputError
from cwlock.inputs.digest import from_canonical
from cwlock.inputs.export_mark import MARK, without_exported
from cwlock.inputs.requirement import normalise
from cwlock.install.export import Export, local_path
from cwlock.install.steps import Steps, steps_for
from cwlock.lock.model import Entry, Lock
from cwlock.printable import one_line


def fragment(lock: Lock, folder: str) -> Export:
    """To be added to a pyproject.toml in `folder` that has the lock's requirements."""
    steps = steps_for(lock)
    document = tomlkit.document()
    _apply(document, lock, steps, folder)
    header = [f"Exported by cwlock for {steps.target}.", "It pins these [project] dependencies:"]
    header += [f"  {requirement}" for requirement in _roots(lock)]
    text = "".join(f"# {one_line(line)}\n" for line in header) + "\n" + _dumps(document)
    return Export(text, steps.reminders)


def merged(lock: Lock, path: str, text: str) -> Export:
    """`text` is the present content of the pyproject.toml at `path`, or empty."""
    steps = steps_for(lock)
    folder = os.path.dirname(os.path.abspath(path))
    try:
        before = tomlkit.parse(text).unwrap()
        document = tomlkit.parse(without_exported(text))
        if "project" not in document:
            document["project"] = _project(lock, folder, before)
        replaced = _apply(document, lock, steps, folder)
    except (TOMLKitError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"cannot merge into {path}: {error}", "mend the file, or export without --merge"
        ) from error
    # A repeated merge would reorder the tables that it took out and put back.
    unchanged = before == document.unwrap()
    if unchanged:
        return Export(text, steps.reminders)
    # The owner's values stay in the file, above the table that held them.
    comments = "".join(f"# Before cwlock's export: {one_line(line)}\n" for line in replaced)
    head, table, rest = _dumps(document).partition("[tool.uv")
    notes = [f"replaced your {line}, which is kept in a comment" for line in replaced]
    start = head.rfind("\n") + 1
    text = head[:start] + comments + head[start:] + table + rest
    return Export(text, notes + steps.reminders)


def _project(lock: Lock, folder: str, present: Mapping[str, Any]) -> dict[str, Any]:
    """A [project] table for a folder that has none."""
    described = any(
        os.path.exists(os.path.join(folder, name)) for name in ("setup.py", "setup.cfg")
    )
    is_package = any(_is_project(lock, entry, folder) for entry in lock.entries)
    if (described and is_package) or "poetry" in present.get("tool", {}):
        raise ValueError("a new [project] table would hide what its setup.py or Poetry declares")
    name = re.sub(r"[^a-z0-9]+", "-", os.path.basename(folder).lower()).strip("-") or "project"
    return {
        "name": f"{name}-project" if any(e.name == name for e in lock.entries) else name,
        "version": "0",
        "requires-python": lock.target.host.requires_python,
        "dependencies": _roots(lock),
    }


def _dumps(document: tomlkit.TOMLDocument) -> str:
    """With one blank line between what was added and the next table."""
    return re.sub(rf"(?<=# {MARK})\n+(?=\[)", "\n\n", tomlkit.dumps(document))


def _roots(lock: Lock) -> list[str]:
    """The lock's requirements as PEP 508 has them. Where each comes from goes under `sources`."""
    by_path = {local_path(lock, entry, lock.root): entry.name for entry in lock.entries}
    by_url = {entry.artifact.url: entry.name for entry in lock.entries}
    roots = []
    for line in lock.requirements:
        parts = from_canonical(line)
        url = re.sub(r"^git\+|@[^/]*$|#.*", "", parts.url)
        # A path or URL whose marker does not hold for the target was never opened for its name.
        if name := by_path.get(parts.url or parts.name) or parts.name or by_url.get(url):
            roots.append(str(parts._replace(name=name, url="")))
    return list(dict.fromkeys(roots))


def _apply(document: Any, lock: Lock, steps: Steps, folder: str) -> list[str]:
    """Returns the owner's settings that had to give way, as TOML."""
    settings = document.setdefault("tool", tomlkit.table(is_super_table=True))
    settings = settings.setdefault("uv", tomlkit.table())
    target = steps.target
    entries = {entry.name: entry for entry in lock.entries if not _is_project(lock, entry, folder)}
    python = f"python_version == '{target.host.python[0]}.{target.host.python[1]}'"
    # uv wants environments that do not overlap, so the project's own must go.
    environments, replaced = [f"{target.host.platform.marker} and {python}"], []
    if (own := settings.get("environments")) and own != environments:
        replaced.append(f"environments = {json.dumps(own.unwrap())}")
        own.clear()
    _extend(settings, "environments", environments)

    # uv applies a source only to a package that is named somewhere, so all are constrained.
    pins = {name: f"{name}=={entry.version}" for name, entry in entries.items()}
    _extend(settings, "constraint-dependencies", list(pins.values()))
    _extend(settings, "override-dependencies", list(lock.overrides))
    sources = {name: _source(settings, lock, entry, folder) for name, entry in entries.items()}
    from_index = [b.entry.name for b in steps.builds if not sources.get(b.entry.name, True)]
    _extend(settings, "no-binary-package", from_index)

    for build in steps.builds:
        entry = build.entry
        if needs := [pins[name] for name in build.plan.requires if name in pins]:
            replaced += _set(settings, "extra-build-dependencies", entry.name, tomlkit.item(needs))
        replaced += _set(settings, "extra-build-variables", entry.name, _inline(build.plan.env))
        # Without this, `uv lock` would run the build just to learn its dependencies. With
        # it, uv skips the download of an sdist named by URL, and then fails for want of its hash.
        row = {"name": entry.name, "version": entry.version, "requires-dist": list(entry.needs)}
        declared = (_name(old["name"]) for old in settings.get("dependency-metadata", ()))
        if entry.name not in declared and not (entry.artifact.sha256 and sources.get(entry.name)):
            _append(settings, "dependency-metadata", row)

    bound = set(map(_name, settings.get("sources", ())))
    for name, source in sources.items():
        if source and name not in bound:
            _set(settings, "sources", name, _inline(source))
    return replaced


def _is_project(lock: Lock, entry: Entry, folder: str) -> bool:
    return local_path(lock, entry, folder) == "."


def _source(settings: Any, lock: Lock, entry: Entry, folder: str) -> dict[str, Any]:
    artifact = entry.artifact
    if path := local_path(lock, entry, folder):
        return {"path": path, **({"editable": True} if artifact.editable else {})}
    inside = {"subdirectory": artifact.subdirectory} if artifact.subdirectory else {}
    if artifact.commit:
        return {"git": artifact.url, "rev": artifact.commit, **inside}
    index = entry.index_url
    if entry.source == "pypi":
        if index:
            _index(settings, index, entry.source, "default")
        return {}
    # A nightly index moves on, while the file stays at its commit's URL.
    if index and "nightly" not in entry.source:
        return {"index": _index(settings, index, entry.source, "explicit")}
    return {"url": artifact.url, **inside}


def _index(settings: Any, url: str, label: str, kind: str) -> str:
    """The name of the index at `url`, which is added if the project has no name for it."""
    names = {row["name"]: row.get("url", "") for row in settings.get("index", ()) if "name" in row}
    for name, known in names.items():
        if known.rstrip("/") == url.rstrip("/"):
            return str(name)
    name = re.sub(r"[^a-z0-9]+", "-", label.lower()).strip("-")
    if not name or name in names:
        name = f"{name or 'index'}-{len(names) + 1}"
    _append(settings, "index", {"name": name, "url": url, kind: True})
    return name


def _extend(settings: Any, key: str, wanted: list[str]) -> None:
    """Each new item gets a line of its own, and the project's items keep their comments."""
    if missing := [item for item in wanted if item not in settings.get(key, ())]:
        if not settings.get(key) and "#" not in settings.get(key, tomlkit.array()).as_string():
            settings[key] = tomlkit.array()
        items = settings[key].multiline(True)
        for item in missing:
            items.add_line(item, comment=MARK)


def _set(settings: Any, key: str, name: str, value: Any) -> list[str]:
    """Returns the value that it replaces, if any, as TOML."""
    table = settings.setdefault(key, tomlkit.table())
    if isinstance(table, InlineTable):
        # An inline table has no room for a comment on each key.
        table = settings[key] = tomlkit.item(table.unwrap())
    spelled = next((old for old in table if _name(old) == name), name)
    own = {spelled: table[spelled].unwrap()} if spelled in table else {}
    table[spelled] = value
    table[spelled].comment(MARK)
    return [f"{key} = {_inline(own).as_string()}"] if own else []


def _append(settings: Any, key: str, fields: Mapping[str, Any]) -> None:
    rows = settings.setdefault(key, tomlkit.aot())
    if isinstance(rows, Array):
        rows.multiline(True).add_line(_inline(fields), comment=MARK)
        return
    row = tomlkit.table()
    row.comment(MARK)
    for field, value in fields.items():
        item = tomlkit.item(value)
        item.comment(MARK)
        row.add(field, item)
    rows.append(row)


def _inline(values: Mapping[str, Any]) -> Any:
    table = tomlkit.inline_table()
    table.update(values)
    return table


def _name(requirement: str) -> str:
    return normalise(re.split(r"[^\w.-]", requirement.strip())[0])
