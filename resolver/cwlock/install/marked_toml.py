"""Adding to a pyproject.toml so that each new line bears the export's mark, and can go again."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import tomlkit
from tomlkit.items import Array, InlineTable

from cwlock.inputs.export_mark import MARK
from cwlock.inputs.requirement import normalise


def dumps(document: tomlkit.TOMLDocument) -> str:
    """With one blank line between what was added and the next table."""
    return re.sub(rf"(?<=# {MARK})\n+(?=\[)", "\n\n", tomlkit.dumps(document))


def inline(value: Any) -> Any:
    """As an item that fits on one line."""
    if isinstance(value, Mapping):
        table = tomlkit.inline_table()
        table.update(value)
        return table
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(map(inline, value))
        return array
    return tomlkit.item(value)


def block(items: Sequence[Any]) -> Any:
    """An array with a line for each item, whose brackets bear the mark too."""
    lines = "".join(f"    {inline(item).as_string()}, # {MARK}\n" for item in items)
    return tomlkit.value(f"[ # {MARK}\n{lines}]")


def extend(table: Any, key: str, wanted: Sequence[Any]) -> None:
    """Each new item gets a line of its own, and the owner's items keep their comments."""
    missing = [item for at, item in enumerate(wanted) if item not in wanted[:at]]
    if missing := [item for item in missing if item not in table.get(key, ())]:
        if not table.get(key) and "#" not in table.get(key, tomlkit.array()).as_string():
            table[key] = tomlkit.array()
        items = table[key].multiline(True)
        for item in missing:
            items.add_line(inline(item), comment=MARK)


def subtable(parent: Any, key: str) -> Any:
    table = parent.setdefault(key, tomlkit.table())
    if isinstance(table, InlineTable):
        # An inline table has no room for a comment on each key.
        table = parent[key] = tomlkit.item(table.unwrap())
    return table


def spelled(table: Any, name: str) -> str:
    """The key under which the table has that name, however it is written."""
    return next((key for key in table if normalise(key) == name), name)


def put(parent: Any, key: str, name: str, item: Any) -> list[str]:
    """Returns the value that it replaces, if any, as TOML."""
    table = subtable(parent, key)
    name = spelled(table, name)
    own = {name: table[name].unwrap()} if name in table else {}
    table[name] = item
    table[name].comment(MARK)
    return [f"{key} = {inline(own).as_string()}"] if own else []


def append(table: Any, key: str, fields: Mapping[str, Any]) -> None:
    rows = table.setdefault(key, tomlkit.aot())
    if isinstance(rows, Array):
        rows.multiline(True).add_line(inline(fields), comment=MARK)
        return
    row = tomlkit.table()
    row.comment(MARK)
    for field, value in fields.items():
        item = tomlkit.item(value)
        item.comment(MARK)
        row.add(field, item)
    rows.append(row)
