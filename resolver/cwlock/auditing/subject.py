"""A package under audit."""

from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from cwlock.compat.model import Evidence
from cwlock.evidence.installed import Installation, Installed
from cwlock.knowledge.base import Knowledge

INSTALLED = "installed"


class Subject(NamedTuple):
    """A package under audit. `assumed` means that the input names no file, so PyPI's was taken.

    `bounds` is set where the input leaves the version open, and holds the extras and specifier that
    it does give. It `lacks_wheel` if no index in use has one of its version for the target, and
    `is_listed_twice` if the input gives it another version too.
    """

    name: str
    version: Version | None
    evidence: Evidence
    requires: tuple[str, ...] = ()
    source: str = ""
    assumed: bool = False
    built: bool = False
    uploaded: str = ""
    is_pure: bool = False
    size: int = 0
    bounds: str | None = None
    lacks_wheel: bool = False
    is_listed_twice: bool = False
    installed: Installed | None = None


def version_of(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None


def installed_subjects(
    installation: Installation, knowledge: Knowledge, *, scan: bool
) -> list[Subject]:
    return [
        Subject(
            package.name,
            version_of(package.version),
            package.evidence(knowledge, scan=scan),
            package.requires,
            source=INSTALLED,
            built=bool(package.editable),
            size=package.size if knowledge.toolkit.is_nvidias(package.name) else 0,
            installed=package,
        )
        for package in installation.packages.values()
    ]
