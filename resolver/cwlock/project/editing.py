"""Adding requirements to the project's file, and removing them, with its comments kept."""

import json
import os
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import tomli

from cwlock.errors import InputError, error_at
from cwlock.inputs import requirement
from cwlock.inputs.export_record import spelled
from cwlock.inputs.model import Part
from cwlock.inputs.pip_file import logical_lines
from cwlock.inputs.text import parse_toml, read_text
from cwlock.install import toml_edit
from cwlock.target.names import name_in


class Edit(NamedTuple):
    """Requirements to add, and names to remove, in one extra or group or else the main list."""

    added: Sequence[str] = ()
    removed: Sequence[str] = ()
    part: Part | None = None


def edited(path: str, edit: Edit) -> bytes:
    """The file's new content, in its own encoding and with its own line ends."""
    with open(path, "rb") as file:
        content = file.read()
    text = read_text(path)
    text = _in_pyproject(text, path, edit) if path.endswith(".toml") else _in_list(text, path, edit)
    encoding = json.detect_encoding(content)
    line_end = "\r\n" if "\r\n" in content.decode(encoding) else "\n"
    return text.replace("\n", line_end).encode(encoding)


def new_pyproject(folder: str) -> str:
    words = re.findall("[a-z0-9]+", os.path.basename(os.path.abspath(folder)).lower())
    name = "-".join(words) or "project"
    return f'[project]\nname = "{name}"\nversion = "0.1.0"\ndependencies = []\n'


def _replaces(new: str, old: str) -> bool:
    """Whether both are for one package under one marker."""
    markers = (re.sub(r"""[\s"']""", "", requirement.split(each).marker) for each in (new, old))
    return name_in(new) == name_in(old) and len(set(markers)) == 1


def _merged(new: str, old: str) -> str:
    """What the new requirement does not mention, the extras or the versions, stays as it was."""
    given, before = requirement.split(new), requirement.split(old)
    if not (given.specifier or given.url or given.extras):
        return old
    if not (given.specifier or given.url):
        given = given._replace(specifier=before.specifier, url=before.url)
    merged = given._replace(extras=tuple(dict.fromkeys(before.extras + given.extras)))
    return new if merged == requirement.split(new) else str(merged)


def _in_pyproject(text: str, path: str, edit: Edit) -> str:
    own = parse_toml(text, path).data
    data = tomli.loads(text)
    lines = _list_in(data, path, edit.part)
    # The export to uv may have put requirements of its own in the same list.
    users = [line for line in _list_in(own, path, edit.part) if isinstance(line, str)]
    for name in edit.removed:
        if not (found := [line for line in users if name_in(line) == name]):
            where = f"the {edit.part}" if edit.part else "the dependencies"
            hint = "for an extra or a group, name it with --extra or --group"
            raise error_at(path, f"{name} is not in {where}", hint)
        for line in found:
            lines.remove(line)
        _drop_unused_source(data, own, name, len(found))
    for new in edit.added:
        if old := next((line for line in users if _replaces(new, line)), None):
            lines[lines.index(old)] = _merged(new, old)
        else:
            lines.append(new)
    try:
        return toml_edit.updated(text, data)
    except ValueError as error:
        raise error_at(path, str(error), "edit it by hand, and run `cwlock resolve`") from error


def _drop_unused_source(data: dict[str, Any], own: dict[str, Any], name: str, gone: int) -> None:
    """Removes the user's [tool.uv.sources] entry once no list has the package."""
    project = own.get("project", {})
    tables = (project.get("optional-dependencies", {}), own.get("dependency-groups", {}))
    lists = [project.get("dependencies", []), *(each for t in tables for each in t.values())]
    uses = sum(isinstance(line, str) and name_in(line) == name for each in lists for line in each)
    sources = own.get("tool", {}).get("uv", {}).get("sources", {})
    if uses == gone and spelled(sources, name) in sources:
        del data["tool"]["uv"]["sources"][spelled(sources, name)]


def _list_in(data: dict[str, Any], path: str, part: Part | None) -> list[Any]:
    """The list of requirements to edit. It is made if it does not exist."""
    if part and part.kind == "group":
        table, key = data.setdefault("dependency-groups", {}), part.name
        older = data.get("tool", {}).get("uv", {})
        if key == "dev" and key not in table and "dev-dependencies" in older:
            if not table:
                del data["dependency-groups"]
            table, key = older, "dev-dependencies"
    else:
        field = "optional-dependencies" if part else "dependencies"
        project = data.get("project")
        is_poetrys = "dependencies" in data.get("tool", {}).get("poetry", {})
        if (
            not project
            or field in project.get("dynamic", ())
            or (is_poetrys and field not in project)
        ):
            hint = "edit the place that has them by hand, and run `cwlock resolve`"
            raise error_at(path, f"its {field} are not listed under [project]", hint)
        table, key = (project.setdefault(field, {}), part.name) if part else (project, field)
    lines: list[Any] = table.setdefault(spelled(table, key), [])
    return lines


def _in_list(text: str, path: str, edit: Edit) -> str:
    if edit.part:
        hint = f"extras and groups need a pyproject.toml; leave out --{edit.part.kind}"
        raise InputError(f"{path} cannot hold the {edit.part}", hint)
    if "--hash" in text:
        hint = "edit the file that it was compiled from, and lock that one with -r"
        raise error_at(path, "it pins hashes, so it is not edited", hint)
    lines: list[str | None] = list(text.removesuffix("\n").split("\n")) if text else []
    listed = [(number - 1, line) for number, line, _ in logical_lines(text)]
    listed = [(at, line) for at, line in listed if not line.startswith("-")]
    for name in edit.removed:
        if not (places := [at for at, line in listed if name_in(line) == name]):
            hint = "if a file that it includes has it, edit that one, and run `cwlock resolve`"
            raise error_at(path, f"{name} is not listed there", hint)
        for at in places:
            _replace_line(lines, at, "")
    for new in edit.added:
        same = next(((at, line) for at, line in listed if _replaces(new, line)), None)
        if same is None:
            lines.append(new)
        elif (merged := _merged(new, same[1])) != same[1]:
            _replace_line(lines, same[0], merged)
    return "".join(f"{line}\n" for line in lines if line is not None)


def _replace_line(lines: list[str | None], at: int, new: str) -> None:
    """Replaces a requirement and its continuation lines, and keeps its comment."""
    last = at
    while (lines[last] or "").rstrip().endswith("\\") and last + 1 < len(lines):
        last += 1
    comment = re.search(r"\s+#.*", lines[last] or "")
    lines[at : last + 1] = [None] * (last + 1 - at)
    lines[at] = (new + (comment[0] if comment else "")).lstrip() or None
