"""The pins in what tools print: `pip list`, `pip show`, `conda list` and collect_env."""

import json
import re
from collections.abc import Iterator

from cwlock.errors import error_at, quoted
from cwlock.inputs.pin_model import Pin, PinFile
from cwlock.inputs.pip_file import BANNER
from cwlock.inputs.requirement import NAME, normalise, package_name
from cwlock.table import Table

_VERSION = r"v?\d[\w.+!-]*"
_HEADER = re.compile(r"\s*Package\s+Version\b")


def read(text: str, shown: str) -> PinFile | None:
    """None when the text is none of these listings."""
    lines = [
        (f"{shown}:{number}", line.rstrip()) for number, line in enumerate(text.split("\n"), 1)
    ]
    notices: list[str] = []
    if start := re.search(r"(?m)^[ \t]*\[\s*[{\]]", text):
        pins = _json(text, start.end() - 1, shown)
    elif re.search(r"(?m)^[ \t]*\[(pip3?|conda)\] ", text):
        pins = _collect_env(lines, notices)
    elif any(_HEADER.match(line) for _, line in lines):
        pins = list(_pip_list(lines, notices))
    elif re.search(r"(?m)^# Name +Version +Build", text):
        pins = [
            _conda_row(line, origin) for origin, line in lines if line and not line.startswith("#")
        ]
    elif re.search(r"(?m)^Name: .*\s+Version: ", text):
        pins = _pip_show(lines)
    else:
        return None
    told = re.search(BANNER, text) or re.search(r"Python version *: *(\d+\.\d+)", text)
    python = told[1] if told else ""
    for pin in pins:
        if pin.name == "python":
            python = ".".join(pin.version.split(".")[:2])
    return PinFile([pin for pin in pins if pin.name != "python"], [], notices, python)


def _pin(name: str, version: str, origin: str, built: bool) -> Pin:
    if not re.fullmatch(_VERSION, version):
        hint = "give the tool's output as it was printed"
        raise error_at(origin, f"{quoted(version)} is not a version of {quoted(name)}", hint)
    return Pin(package_name(name, origin), version, origin, built=built)


def _json(text: str, inside: int, shown: str) -> list[Pin]:
    try:
        # pip's notices may come before and after the list.
        rows = json.JSONDecoder().raw_decode(text, text.rindex("[", 0, inside))[0]
    except (ValueError, RecursionError) as error:
        hint = "give the whole output of `pip list --format json`"
        raise error_at(shown, f"not valid JSON: {error}", hint) from None
    pins = []
    for row in Table({"entry": rows}, shown).tables("entry"):
        built = "editable_project_location" in row or row.text("channel") not in ("", "pypi")
        name = row.required("name").lstrip("_")
        pins.append(_pin(name, row.required("version"), row.where(), built))
    return pins


def _pip_list(lines: list[tuple[str, str]], notices: list[str]) -> Iterator[Pin]:
    """A third word may be a build number or a path, and `pip list -v` gives every row a path."""
    header = ""
    for origin, line in lines:
        if _HEADER.match(line):
            header = line
            continue
        if not line.replace("-", "").strip() or re.match(rf"\s*#|{BANNER}", line):
            continue
        row = re.match(rf"\s*({NAME})\s+({_VERSION})(?!\S)", line)
        if not header or not row:
            notices.append(f"{origin}: skipped {quoted(line)}, which is not a row of the table")
            continue
        # Paths are counted, not found by their column: pasting often collapses the spaces.
        paths = len(re.findall(r"\s(?:[/\\]|[A-Za-z]:[/\\])", line[row.end() :]))
        yield Pin(normalise(row[1]), row[2], origin, built=paths > int("Installer" in header))


def _conda_row(line: str, origin: str) -> Pin:
    name, version, *rest = [*line.split(), ""]
    return _pin(name.lstrip("_"), version, origin, built="pypi" not in rest)


def _collect_env(lines: list[tuple[str, str]], notices: list[str]) -> list[Pin]:
    """Where both list a package, pip gives its local version and conda its channel."""
    pins: dict[str, Pin] = {}
    for origin, line in lines:
        tagged = re.match(r"\s*\[(pip3?|conda)\] +(.*)", line)
        if not tagged or tagged[2].startswith(("Could not collect", "No relevant packages")):
            continue
        if frozen := re.fullmatch(rf"({NAME})\s*===?\s*({_VERSION})", tagged[2]):
            pin = _pin(frozen[1], frozen[2], origin, built=False)
        elif re.match(rf"_*{NAME}\s+{_VERSION}(?!\S)", tagged[2]):
            pin = _conda_row(tagged[2], origin)
            pin = pin._replace(built=pin.built and tagged[1] == "conda")
        else:
            notices.append(f"{origin}: skipped {quoted(line)}, which names no version")
            continue
        first = pins.get(pin.name, pin)
        pins[pin.name] = first._replace(built=first.built or pin.built)
    return list(pins.values())


def _pip_show(lines: list[tuple[str, str]]) -> list[Pin]:
    pins: list[Pin] = []
    name = ""
    for origin, line in lines:
        key, _, value = line.partition(": ")
        if key == "Name":
            name = value.strip()
        elif key == "Version" and name:
            pins.append(_pin(name, value.strip(), origin, built=False))
            name = ""
        elif key == "Editable project location" and pins:
            pins[-1] = pins[-1]._replace(built=True)
    return pins
