"""The pins in what tools print: `pip list`, `pip show`, `conda list` and environment reports."""

import json
import re
from collections.abc import Iterator

from cwlock import data
from cwlock.dotted import cuda_in
from cwlock.errors import error_at, quoted
from cwlock.inputs.pins.model import Pin, PinFile
from cwlock.inputs.pip_file import BANNER
from cwlock.inputs.requirement import NAME, package_name
from cwlock.table import Table
from cwlock.target.names import normalise

# Each line of a listing, after its place in the form FILE:NUMBER.
Lines = list[tuple[str, str]]

# The name that stands for any conda package which is no Python package.
_NOT_PYTHON = ""
_VERSION = r"v?\d[\w.+!-]*"
_HEADER = re.compile(r"\s*Package\s+Version\b")
_ROW = re.compile(rf"\s*_*{NAME}\s+{_VERSION}(?:\s+(?![;#\\]|--)\S.*)?")
# A third word of pip's is a build number or a path.
_CONDA_ROW = re.compile(
    rf"\s*_*{NAME}\s+\S+\s+(?:\w[\w.+]*\s+[\w/:.<>-]+|[\w.+]*[A-Za-z_][\w.+]*)\s*"
)
# What an interrupted uninstall leaves of a package, such as -ip for pip.
_LEFTOVER_ROW = re.compile(rf"[-~][\w.~-]*\s+{_VERSION}\s+\S.*")
_CONDA_HEADER = r"(?m)^[# \t]*Name +Version +Build"
_EXPORTED = re.compile(rf"\s*(_*{NAME})=([^=\s]+)=([^=\s]+)\s*")
_EXPLICIT = re.compile(r".*/([^/]+)-([^/-]+)-([^/-]+)\.(?:conda|tar\.bz2)(?:#.*)?")
# The lines of an environment report that give a version outside its list.
_OWN_LINE = re.compile(rf"[ \t]*(PyTorch|vLLM) [Vv]ersion *: *({_VERSION})")


def read(text: str, shown: str) -> PinFile | None:
    """Return the pins in a listing, or None if the text is not one."""
    notices: list[str] = []
    pins = _pins(text, shown, notices)
    if pins is None:
        return None
    if others := sum(pin.name == _NOT_PYTHON for pin in pins):
        notices.append(f"{shown}: left out {others} conda packages that are not Python packages")
    packages = [pin for pin in pins if pin.name not in ("python", _NOT_PYTHON)]
    return PinFile(packages, [], notices, _python_version(text, pins))


def _pins(text: str, shown: str, notices: list[str]) -> list[Pin] | None:
    """Recognise the kind of listing, trying the most distinctive kinds first, and read it."""
    lines = [
        (f"{shown}:{number}", line.rstrip()) for number, line in enumerate(text.split("\n"), 1)
    ]
    rows = [(origin, line) for origin, line in lines if line.strip()[:1] not in ("", "#")]
    if start := re.search(r"(?m)^[ \t]*\[\s*[{\]]", text):
        return _json(text, start.end() - 1, shown)
    if _is_collect_env(text, lines):
        return _collect_env(lines, notices)
    if re.search(r"(?m)^[ \t]*PyTorch: *\d", text) and re.search(r"(?m)^[ \t]*Python: *3", text):
        return _sglang_report(lines)
    if _is_conda_list(text, rows):
        return list(_conda_list(rows, notices))
    if _is_conda_export(text, rows):
        return [_conda_exported(row, origin) for origin, row in rows if row.strip() != "@EXPLICIT"]
    if _has_pip_header(lines):
        return list(_pip_list(lines, notices))
    if _is_headless_pip_list(text, rows):
        return list(_pip_list(lines, notices, "Package Version"))
    if re.search(r"(?m)^Name: .*\s+Version: ", text):
        return _pip_show(lines)
    return None


def _has_pip_header(lines: Lines) -> bool:
    return any(_HEADER.match(line) for _, line in lines)


def _is_collect_env(text: str, lines: Lines) -> bool:
    if re.search(r"(?m)^[ \t]*\[(pip3?|conda)\] ", text):
        return True
    return any(_OWN_LINE.match(line) for _, line in lines) and not _has_pip_header(lines)


def _is_conda_list(text: str, rows: Lines) -> bool:
    if re.search(_CONDA_HEADER, text):
        return True
    return bool(rows) and all(
        _CONDA_ROW.fullmatch(row) or _LEFTOVER_ROW.match(row) for _, row in rows
    )


def _is_conda_export(text: str, rows: Lines) -> bool:
    if "@EXPLICIT" in text:
        return True
    return any(_EXPORTED.fullmatch(row) for _, row in rows) and "dependencies:" not in text


def _is_headless_pip_list(text: str, rows: Lines) -> bool:
    matching = sum(1 for _, row in rows if _ROW.fullmatch(row))
    return matching > len(rows) / 2 and "==" not in text


def _python_version(text: str, pins: list[Pin]) -> str:
    """Return the minor version of Python, from conda's package or else from a line that says it."""
    for pin in reversed(pins):
        if pin.name == "python":
            return ".".join(pin.version.split(".")[:2])
    match = re.search(BANNER, text) or re.search(r"Python(?: version)? *: *(3\.\d+)", text)
    return match[1] if match else ""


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
        name = from_conda(name) if built and "channel" in row else name
        pins.append(_pin(name, row.required("version"), row.where(), built))
    return pins


def _pip_list(lines: Lines, notices: list[str], header: str = "") -> Iterator[Pin]:
    """Read the table of `pip list`.

    A path in a row marks an editable package, except that `pip list -v` gives every row one path.
    """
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


def from_conda(name: str) -> str:
    """Return the name of the Python project that a conda package installs."""
    return data.table("conda").table("names").text(name) or name.strip("-_")


def _is_conda_title(line: str) -> bool:
    """Whether the line is a heading or a rule. micromamba prints those without a `#`."""
    is_rule = not re.search(r"\w", line)
    return is_rule or bool(re.match(rf"{_CONDA_HEADER}|\s*List of packages", line))


def _conda_list(rows: Lines, notices: list[str]) -> Iterator[Pin]:
    for origin, row in rows:
        if _LEFTOVER_ROW.match(row):
            notices.append(f"{origin}: skipped {quoted(row)}, which names no package")
        elif not _is_conda_title(row):
            yield _conda_row(row, origin)


def _conda_row(line: str, origin: str) -> Pin:
    name, version, build, *rest = [*line.split(), "", ""]
    if build == "pypi_0" or "pypi" in (build, *rest):
        return _pin(name.lstrip("_"), version, origin, built=False)
    if name != "python" and re.fullmatch(r"(?:\w*_)?h[0-9a-f]{7}_\w+", build) and "py" not in build:
        return Pin(_NOT_PYTHON, "", origin)
    pin = Pin(package_name(from_conda(name), origin), version, origin, built=True)
    cuda = re.search(r"cuda_?\d[\d.]*\d", build)
    release = cuda and cuda_in(cuda[0].replace("_", ""))
    return pin._replace(built_with=str(release or ("cpu" if "cpu" in build else "")))


def _conda_exported(line: str, origin: str) -> Pin:
    if not (match := _EXPORTED.fullmatch(line) or _EXPLICIT.fullmatch(line.strip())):
        hint = "give the output of `conda list --export` as it was printed"
        raise error_at(origin, f"{quoted(line)} is not name=version=build", hint)
    return _conda_row(" ".join(match.groups()), origin)


def _sglang_report(lines: Lines) -> list[Pin]:
    """Read SGLang's report, which has a line `name: version` for each package."""
    matches = ((re.fullmatch(rf"\s*({NAME}): +({_VERSION})", line), at) for at, line in lines)
    return [_pin(from_conda(m[1].lower()), m[2], origin, False) for m, origin in matches if m]


def _collect_env(lines: Lines, notices: list[str]) -> list[Pin]:
    """Read the environment report of torch or vLLM.

    Where both pip and conda list a package, pip gives its local version and conda its channel.
    """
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
        pins[pin.name] = first._replace(
            built=first.built or pin.built, built_with=pin.built_with or first.built_with
        )
    for origin, line in lines:
        if own := _OWN_LINE.match(line):
            # This line has the label of the build, which PyPI's metadata leaves out.
            pin = _pin(from_conda(own[1].lower()), own[2], origin, built=False)
            listed = pins.setdefault(pin.name, pin)
            if not listed.built and pin.version.startswith(f"{listed.version}+"):
                pins[pin.name] = listed._replace(version=pin.version)
    return list(pins.values())


def _pip_show(lines: Lines) -> list[Pin]:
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
