"""The packages that a lock, a listing or a requirement file pins, for `cwlock audit`."""

import os
import re

from packaging.version import InvalidVersion, Version

from cwlock.errors import error_at
from cwlock.findings import some_of
from cwlock.inputs import formats, requirement, script
from cwlock.inputs.builder import InputsBuilder
from cwlock.inputs.model import Exclusion, Line
from cwlock.inputs.pins import listings, locks, markdown, pipfile_lock, reported_machine
from cwlock.inputs.pins.model import Pin, PinFile, PinnedFile, file_url, only_python
from cwlock.inputs.text import label, parse_toml
from cwlock.target.names import normalise

__all__ = ["Pin", "PinFile", "PinnedFile", "read_pins"]

# What a listing picks up on its way through a log or a bug report: colours and code fences.
_DECORATION = re.compile(r"\x1b\[[\d;]*m|^```\w*[ \t]*$", re.MULTILINE)


def read_pins(path: str, root: str = os.curdir, piped: str = "") -> PinFile:
    """Read a file of any supported kind. `path` is relative to `root`, or `-` for `piped`."""
    found = InputsBuilder(root, piped)
    text, shown = _DECORATION.sub("", found.read(path)), label(path)
    result, machine = None, reported_machine.ReportedMachine()
    formats.refuse_other_kinds(path, text)
    if script.is_script(path, text):
        result = _from_requirements(found, path, text)
    elif pipfile_lock.is_pipfile_lock(text):
        result = pipfile_lock.read(text, shown)
    elif not formats.is_toml(path, text):
        text = markdown.without_markup(text)
        machine, text = reported_machine.read(text), reported_machine.without_noise(text)
        result = listings.read(text, shown)
    elif formats.is_lock(document := parse_toml(text, shown)):
        result = locks.read(document, os.path.join(root, os.path.dirname(path)))
        result = result._replace(is_lock=True)
    result = result or _from_requirements(found, path, text)
    if not (result.pins or machine.gpus or machine.options):
        hint = "give requirements, a lock, or the output of `pip freeze` or `pip list`"
        raise error_at(shown, "it names no package", hint)
    if not result.is_lock:
        result = _without_repeats(result, shown)
    return result._replace(machine=machine)


def _without_repeats(file: PinFile, shown: str) -> PinFile:
    """Keep the first version of a package that has several, and say so.

    A list of several site folders follows `sys.path`, so the first is the one that Python imports.
    """
    first: dict[tuple[str, str], int] = {}
    pins: list[Pin] = []
    repeats: dict[str, str] = {}
    for pin in file.pins:
        place = first.setdefault((pin.name, pin.marker), len(pins)) if pin.version else len(pins)
        if place == len(pins) or _is_same_release(pins[place].version, pin.version):
            pins.append(pin)
        else:
            repeats[pin.name] = f"{pin.name} {pins[place].version} (not {pin.version})"
    if not repeats:
        return file
    taken = some_of(list(repeats.values()))
    notice = f"{shown}: of a package that is listed twice, the first version is taken: {taken}"
    pins = [pin._replace(is_listed_twice=pin.name in repeats) for pin in pins]
    return file._replace(pins=pins, notices=[*file.notices, notice])


def _is_same_release(first: str, second: str) -> bool:
    """Whether two pins can both hold, as 2.8 and 2.8.0+cu128 can."""
    try:
        one, other = Version(first), Version(second)
    except InvalidVersion:
        return first == second
    if one.local and other.local:
        return one == other
    return Version(one.public) == Version(other.public)


def _from_requirements(found: InputsBuilder, path: str, text: str) -> PinFile:
    formats.read(found, path, text)
    if any(line.project_folder for line in found.requirements):
        message = "its dependencies are known only by building it, which an audit never does"
        raise error_at(label(path), message, f"lock it with `cwlock resolve -r {path}`")
    if optional := sorted(found.extras | found.groups):
        found.notice(label(path), f"extras and groups are left out: {', '.join(optional)}")
    lines = _with_overrides(found)
    pins = _pins(found, lines, os.path.dirname(path))
    bound = {line.index for line in lines}
    indexes = [each for each in found.indexes if each.kind != "explicit" or each.name in bound]
    python = found.python or only_python(",".join(found.requires_python))
    members = (Exclusion(name, "") for name in sorted(found.unlocked_members))
    return PinFile(
        pins + _conda_pins(found),
        indexes,
        found.notices,
        python,
        exclusions=(*found.exclusions, *members),
        overrides=tuple(found.overrides),
    )


def _with_overrides(found: InputsBuilder) -> list[Line]:
    """Return the requirements, each replaced by its overrides if one of them has no marker."""
    overridden = {line.name for line in found.overrides if not requirement.split(line.text).marker}
    overridden &= {line.name for line in found.requirements}
    lines = [line for line in found.requirements if line.name not in overridden]
    return lines + [line for line in found.overrides if line.name in overridden]


def _pins(found: InputsBuilder, lines: list[Line], folder: str) -> list[Pin]:
    """Return a pin for each distinct line. An unpinned line takes an exact constraint's version."""
    constrained = {}
    for line in found.constraints:
        parts = requirement.split(line.text)
        if not parts.marker and (version := _exact(parts.specifier)):
            constrained[line.name] = version
    pins: dict[Pin, Pin] = {}
    for line in lines:
        if not line.name:
            found.notice(line.origin, "not checked: the URL or path does not name its package")
            continue
        pin = _pin(found, line, folder)
        if not (pin.version or pin.built):
            pin = pin._replace(version=constrained.get(pin.name, ""))
        pins.setdefault(pin._replace(origin=""), pin)
    return list(pins.values())


def _conda_pins(found: InputsBuilder) -> list[Pin]:
    """Return the conda packages of an environment file that its pip section does not replace."""
    wanted = {line.name for line in found.requirements}
    return [
        Pin(
            listings.from_conda(line.name),
            found.versions.get(line.origin, ""),
            line.origin,
            built=True,
        )
        for line in found.conda
        if line.name not in wanted
    ]


def _exact(specifier: str) -> str:
    match = re.search(r"(?:^|,)\s*===?\s*([^\s,*]+)\s*(?:,|$)", specifier)
    return match[1] if match else ""


def _pin(found: InputsBuilder, line: Line, folder: str) -> Pin:
    parts = requirement.split(line.text)
    index = next((each.url for each in found.indexes if line.index and each.name == line.index), "")
    pin = Pin(line.name, "", line.origin, parts.marker, index, hashes=line.hashes)
    pin = pin._replace(extras=tuple(map(normalise, parts.extras)))
    url = parts.url.partition("#")[0]
    if line.path:
        # pip starts from where it runs, but the file under audit often lies somewhere else.
        starts = (found.root, os.path.join(found.root, folder))
        start = next((s for s in starts if os.path.exists(os.path.join(s, line.path))), found.root)
        url = file_url(line.path, start)
        if os.path.isdir(tree := os.path.join(start, line.path)):
            pin = pin._replace(folder=tree)
    if not url:
        return pin._replace(version=_exact(parts.specifier), specifier=parts.specifier)
    filename = requirement.filename_of(url)
    version = found.versions.get(line.origin) or requirement.release_in(url)[1]
    if filename.endswith(requirement.ARCHIVES):
        sha256 = line.hashes[0] if len(line.hashes) == 1 else ""
        pin = pin._replace(files=(PinnedFile(filename, url, sha256),))
    return pin._replace(version=version, built=not requirement.is_wheel(filename))
