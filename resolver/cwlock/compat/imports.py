"""The findings for modules and names that an import needs, and that the stack lacks."""

from collections.abc import Mapping
from typing import NamedTuple

from cwlock.findings import Code, Finding
from cwlock.imports.model import PYTHON, Absence, Report

# This stands in the stack for the modules in the project's own folder.
OWN_PROJECT = "your project"
# A source's setup.py stands in a stack as this module.
SETUP_MODULE = "setup"

_NO_PACKAGES = ("", PYTHON, OWN_PROJECT)


class Shortfall(NamedTuple):
    """All that one package lacks of another, of Python, or of one module that nothing supplies.

    `consumer` is empty for a module that the user named, and `provider` if no package has it.
    """

    consumer: str
    provider: str
    absences: tuple[Absence, ...]

    @property
    def first(self) -> Absence:
        return self.absences[0]

    @property
    def top_module(self) -> str:
        return self.first.module.partition(".")[0]

    @property
    def blamed(self) -> str | None:
        """The package that a finding about it names, and under which it can be accepted."""
        packages = (name for name in (self.consumer, self.provider) if name not in _NO_PACKAGES)
        return next(packages, None)

    @property
    def use(self) -> str:
        """What the consumer does, as in "uses torch.jit.interface"."""
        return f"{'uses' if self.first.name else 'imports'} {self.first.wanted}"


def shortfalls(report: Report) -> list[Shortfall]:
    """The report's absences, by pair of packages. Libraries that do not link are left out."""
    groups: dict[tuple[str, str, str], list[Absence]] = {}
    for absence in report.absences:
        if not absence.library:
            module = absence.module if absence.provider in ("", PYTHON) else ""
            groups.setdefault((absence.consumer, absence.provider, module), []).append(absence)
    return [Shortfall(key[0], key[1], tuple(absences)) for key, absences in groups.items()]


def finding(shortfall: Shortfall, versions: Mapping[str, str], remedy: str = "") -> Finding:
    """The error for a shortfall. `versions` has those of the packages, and Python's."""
    consumer, provider, first = shortfall.consumer, shortfall.provider, shortfall.first

    def title(name: str) -> str:
        return f"{name} {versions[name]}" if name in versions else name

    lack = f"{title(provider)} lacks" if provider else "no package in the stack has"
    if not consumer:
        message = f"`import {first.root}` fails: {lack} the module {first.module}"
    else:
        others = len(shortfall.absences) - 1
        more = f", and {others} more of its names" if others else ""
        attempt = "its build" if first.root == SETUP_MODULE else f"`import {first.root}`"
        message = (
            f"{attempt} fails: {title(consumer)} {shortfall.use} "
            f"({first.path}, line {first.line}), which {lack}{more}"
        )
    remedy = remedy or _general_remedy(shortfall)
    return Finding(Code.IMPORT_ERROR, "error", shortfall.blamed, message, remedy)


def _general_remedy(shortfall: Shortfall) -> str:
    consumer, provider = shortfall.consumer, shortfall.provider
    if not provider:
        return f"add the package that supplies {shortfall.first.module} to your requirements"
    if not consumer:
        return "check the module's name"
    if provider == PYTHON:
        return f"use another Python, or another release of {consumer}"
    return f"use another release of {' or of '.join(dict.fromkeys([provider, consumer]))}"
