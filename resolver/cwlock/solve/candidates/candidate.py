"""A candidate, which is what the solver chooses for a package, and the file behind it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from cwlock.compat.model import Objection
from cwlock.evidence.base import BASE, Provided
from cwlock.index.model import Index
from cwlock.index.page import File, Page, Release
from cwlock.knowledge.recipes import Recipe
from cwlock.sources.direct import Direct

if TYPE_CHECKING:
    from cwlock.sources.declared import SourceInfo


@dataclass(eq=False, slots=True)
class Candidate:
    """One version of a package from one index or address, as a wheel or as a source build."""

    name: str
    version: Version
    # The version without its local label: 2.8.0 for 2.8.0+cu128.
    public: Version
    index: Index | None
    page: Page
    release: Release | None
    # The ISO time of its upload, or empty.
    released: str = ""
    # True if a recipe builds it from source.
    build: bool = False
    # The label of a build whose page has not been fetched yet, and may not exist.
    unlisted_label: str = ""
    # The file of a locked nightly, which its index may no longer list.
    locked_nightly: File | None = None
    direct: Direct | None = None
    # True for PyPI's CUDA build, on a target for which another index has builds.
    fallback: bool = False
    # Set if it is the base's package. Where an index lists it too, that file stands for the base's.
    provided: Provided | None = None

    @property
    def is_only_in_base(self) -> bool:
        return bool(self.provided and not self.index)

    def meets(self, specifiers: SpecifierSet) -> bool:
        """A vendor's 2.8.0a0 is its build of 2.8, so it meets >=2.8, though not ==2.8.0."""
        release = Version(self.version.base_version) if self.provided else self.version
        return all(
            each.contains(release if each.operator == ">=" else self.version, prereleases=True)
            for each in specifiers
        )

    @property
    def is_nightly(self) -> bool:
        return bool(self.index and self.index.nightly)

    @property
    def is_prebuilt(self) -> bool:
        """Whether it is a third party's build for one release of the framework."""
        return bool(self.index and self.index.prebuilt)

    @property
    def is_last_resort(self) -> bool:
        """Whether it is tried only after every ordinary release."""
        if self.provided:
            return False
        return self.is_nightly or self.fallback or self.version.is_prerelease

    @property
    def is_from_flavour_index(self) -> bool:
        index = None if self.is_prebuilt else self.index
        return bool(index and index.role == "beside" and index.is_by_flavour(self.name))

    @property
    def files(self) -> list[File]:
        """The files of its release, if a page lists that release."""
        return self.page.files(self.release) if self.release else []

    @property
    def source(self) -> str:
        """The name of its index, or else base, git, url or path."""
        if self.provided:
            return BASE
        if self.index:
            return self.index.name
        return self.direct.source if self.direct else ""

    @property
    def origin(self) -> str:
        """Whose build it is, as in "PyPI's"."""
        return f"{self.index.title}'s" if self.index else "this"

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


Solution = dict[str, Candidate]


class Choice(NamedTuple):
    """The file that would be installed for a candidate, and what its metadata requires."""

    candidate: Candidate
    # A git repository or a folder has no file.
    file: File | None
    requires: tuple[str, ...]
    requires_python: str = ""
    extras: tuple[str, ...] = ()
    # Bounds on packages that it does not bring in itself.
    bounds: tuple[str, ...] = ()
    direct: Direct | None = None
    # The remaining fields describe a source.
    source: "SourceInfo | None" = None
    # With a recipe, it is built against the locked packages, which include `build_requires`.
    recipe: Recipe | None = None
    build_requires: tuple[str, ...] = ()
    # Bounds on those that are mere tools. A tool that misses its bound is locked apart.
    tool_bounds: tuple[str, ...] = ()
    # Why the user's request to build it cannot be met on this target.
    build_obstacle: Objection | None = None
    # True if only running its build would tell its requirements.
    has_unknown_requirements: bool = False

    @property
    def is_wheel(self) -> bool:
        return bool(self.file and self.file.is_wheel)
