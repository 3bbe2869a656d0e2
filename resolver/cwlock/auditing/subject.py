"""A package under audit, and the place where it runs."""

from collections.abc import Collection
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from cwlock.compat.model import Evidence
from cwlock.evidence.installed import Installation, Installed
from cwlock.index.page import File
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
    # Its Python source is read from one of these.
    installed: Installed | None = None
    file: File | None = None
    folder: str = ""


class Surroundings(NamedTuple):
    """What is known of the place where a stack runs."""

    # The names of the environment variables that are set.
    variables: Collection[str] = ()
    # The packages whose declared requirements the user has overridden.
    overridden: Collection[str] = ()
    # True if nothing more will be installed.
    is_whole: bool = False
    # The folders that the loader is told to search. Those of a lock start from site-packages.
    folders: Collection[str] = ()
    # False if the Python version had to be assumed.
    is_python_known: bool = True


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
