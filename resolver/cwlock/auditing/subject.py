"""A package under audit."""

from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from cwlock.compat.model import Evidence

INSTALLED = "installed"


class Subject(NamedTuple):
    """A package under audit. `assumed` means that the input names no file, so PyPI's was taken.

    `bounds` is set where the input leaves the version open, to what it does say.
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


def version_of(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None
