"""Completing a file of pins with what it leaves open, as an installer would."""

from collections.abc import Iterable, Iterator, Mapping

from packaging.requirements import Requirement
from packaging.version import Version

from cwlock.auditing.subject import Subject
from cwlock.evidence.services import Services
from cwlock.inputs.model import Inputs, Line
from cwlock.inputs.pins.model import Pin
from cwlock.inputs.requirement import RequirementParts, split
from cwlock.solve import installer_choice
from cwlock.target.markers import Environment
from cwlock.target.model import Target
from cwlock.target.names import normalise

_OLDER_PYTHONS = ((3, 11), (3, 10), (3, 9))
_ORIGIN = "the audited pins"


def missing_pins(
    subjects: list[Subject],
    pins: list[Pin],
    services: Services,
    inputs: Inputs,
    target: Target,
    *,
    names_flavour: bool,
    any_python: bool,
) -> list[Pin]:
    """A pin for each package that is unpinned or absent. It has no version if none was found.

    `names_flavour` says that the file names the target's flavour, by an index or a label. With
    `any_python`, an older one is tried where a GPU package has no release for the target's.
    """
    installed = {each.name: each.version for each in subjects if each.version or each.built}
    # A system's own version, such as 2.22.1ubuntu1, is not a standard one, but it is installed.
    installed = dict.fromkeys(pin.name for pin in pins if pin.version) | installed
    lines = [_line(pin.name, pin.extras, pin.specifier) for pin in pins]
    for needed in _requirements(subjects, pins, Environment(target.host), inputs):
        lines.append(_line(normalise(needed.name), sorted(needed.extras), str(needed.specifier)))
    lines = [line for line in lines if line.name not in installed]
    if not lines:
        return []
    inputs = inputs._replace(
        requirements=tuple(dict.fromkeys(lines)), constraints=(), overrides=(), accepted=()
    )
    may_gain_gpu_code = services.knowledge.toolkit.near_gpus.fullmatch
    chosen: Mapping[str, Version] = {}
    for python in (target.host.python, *(_OLDER_PYTHONS if any_python else ())):
        on_python = target._replace(host=target.host._replace(python=python))
        found = installer_choice(
            services, inputs, on_python, installed, names_flavour=names_flavour
        )
        if all(line.name in found for line in lines if may_gain_gpu_code(line.name)):
            chosen = found
            break
        chosen = chosen or found
    return _as_pins(chosen, lines)


def _line(name: str, extras: Iterable[str], specifier: str) -> Line:
    return Line(name, str(RequirementParts(name, tuple(extras), specifier)), _ORIGIN)


def _requirements(
    subjects: list[Subject], pins: list[Pin], environment: Environment, inputs: Inputs
) -> Iterator[Requirement]:
    """The subjects' requirements, with the extras that the file or another subject asks for."""
    by_name = {subject.name: subject for subject in subjects}
    wanted = [(pin.name, extra) for pin in pins for extra in ("", *pin.extras)]
    for name, extra in wanted:
        if name not in by_name:
            continue
        version = str(by_name[name].version)
        for needed in environment.readable(by_name[name].requires, extra):
            other = normalise(needed.name)
            if any(exclusion.drops(name, version, other) for exclusion in inputs.exclusions):
                continue
            if not needed.url:
                yield needed
            more = ((other, normalise(each)) for each in needed.extras)
            wanted += [each for each in more if each not in wanted]


def _as_pins(chosen: Mapping[str, Version], lines: list[Line]) -> list[Pin]:
    """The chosen versions, each with all that was asked of its package."""
    pins = {name: Pin(name, str(version), _ORIGIN) for name, version in chosen.items()}
    for line in lines:
        pin, parts = pins.get(line.name) or Pin(line.name, "", _ORIGIN), split(line.text)
        specifier = ",".join(filter(None, (pin.specifier, parts.specifier)))
        pins[line.name] = pin._replace(specifier=specifier, extras=(*pin.extras, *parts.extras))
    return [pins[name] for name in sorted(pins)]
