"""The comment on each line that an export adds to a pyproject.toml.

Those lines are a lock's output. Read back as its inputs, they would freeze every version.
"""

import json
import re
from collections.abc import Iterable

from cwlock.inputs.conflicts import HUNK

MARK = "cwlock export"

_SOURCES = "# Exported from "


def without_exported(text: str) -> str:
    """The file as its owner wrote it, give or take empty tables.

    A merge conflict among exported lines goes with them.
    """
    if MARK not in text:
        return text
    text = re.sub(rf"(?m)^[^\n]*[^\s#][ \t]+# {MARK}[ \t\r]*(\n|\Z)", "", text)
    return re.sub(HUNK, lambda hunk: hunk[1] if hunk[1] == hunk[3] else hunk[0], text)


def naming(locks: Iterable[str]) -> str:
    """The line that names an export's locks, by their paths from the file's folder."""
    return f"{_SOURCES}{', '.join(map(json.dumps, locks))}  # {MARK}\n"


def locks_named(text: str) -> list[str]:
    lines = " ".join(re.findall(f"{_SOURCES}(.*?)# {MARK}", text))
    names = re.findall(r'"(?:[^"\\\0-\x1f]|\\["\\]|\\u[0-9a-f]{4})+"', lines)
    return list(dict.fromkeys(map(json.loads, names)))
