"""The inline metadata of a Python script (PEP 723)."""

import re

from cwlock.errors import error_at
from cwlock.inputs.text import parse_toml
from cwlock.table import Table

_START, _END = "# /// script", "# ///"


def is_script(path: str, text: str) -> bool:
    is_named_so = path.endswith((".py", ".pyw")) and not re.search(r"(^|[/\\])setup\.py$", path)
    return is_named_so or bool(re.search(rf"(?m)^{_START}\s*$", text))


def block(text: str, shown: str) -> tuple[int, list[str]]:
    """Return how many lines stand above the metadata, and its lines with those that enclose it."""
    lines = [line.rstrip() for line in text.split("\n")]
    if _START not in lines:
        hint = f"add it with `uv add --script {shown} PACKAGE`, or list the requirements in a file"
        raise error_at(shown, f"this script has no `{_START}` block with its dependencies", hint)
    start = end = lines.index(_START)
    # The block ends at the last such line in its run of comments.
    for number in range(start + 1, len(lines)):
        if not re.match("#( |$)", lines[number]):
            break
        if lines[number] == _END:
            end = number
    origin = f"{shown}:{start + 1}"
    if end == start:
        hint = f"begin each of its lines with `# `, and end it with `{_END}`"
        raise error_at(origin, "the script's metadata is not closed", hint)
    if _START in lines[end:]:
        raise error_at(origin, "the script has two blocks of metadata", "keep one")
    return start, lines[start : end + 1]


def as_pyproject(text: str, shown: str) -> Table:
    """Return the metadata in the form of a pyproject.toml."""
    above, lines = block(text, shown)
    # The empty lines keep the numbers in TOML's errors right.
    toml = "\n" * (above + 1) + "\n".join(line[2:] for line in lines[1:-1])
    metadata = parse_toml(toml, shown)
    project = {"dependencies": list(metadata.texts("dependencies"))}
    python = {"requires-python": wanted} if (wanted := metadata.text("requires-python")) else {}
    return Table({"project": project | python, "tool": metadata.table("tool").data}, shown)
