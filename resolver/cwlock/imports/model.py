"""What a walk through imports is given, and what it finds."""

from collections.abc import Collection, Mapping
from typing import NamedTuple, Protocol

# The provider of the standard library's names. No package can have this name.
PYTHON = "Python"


class Distribution(Protocol):
    """A package's files, as they lie in site-packages once it is installed."""

    @property
    def name(self) -> str: ...

    @property
    def version(self) -> str: ...

    @property
    def is_built(self) -> bool:
        """False for a source, whose build may add modules to its packages."""

    @property
    def is_compiled_later(self) -> bool:
        """True for a source whose build may add top-level modules too."""

    def paths(self) -> Collection[str] | None:
        """Its modules, stubs, libraries and .pth files. None if they cannot be listed."""

    def read(self, path: str) -> bytes | None:
        """The content of a .py, .pyi or .pth file. None if it is too large, or is gone."""


class Interpreter(NamedTuple):
    """The Python that would run the imports.

    `standard` names the top-level modules of its standard library, and `optional` those of them
    that some systems or builds lack. `lacks` has the dotted names of the modules and attributes
    that only other versions have. `is_known` is false for a version that those lists do not cover.
    """

    version: tuple[int, int]
    sys_platform: str
    machine: str
    standard: Collection[str]
    optional: Collection[str]
    lacks: Collection[str]
    is_known: bool = True


class Hints(NamedTuple):
    """Facts about particular packages, which their Python source does not show.

    The `foundations` are looked into only as far as other packages use them. Native code adds
    names to the `open_modules`. `projects` tells which project a top-level module comes from, and
    `hooked` are those among these modules that the project supplies through an import hook.
    `loaders` are the names of the functions that load a library by its path. `compiled_names` has
    the `__all__` of some compiled modules.
    """

    foundations: frozenset[str] = frozenset()
    open_modules: frozenset[str] = frozenset()
    projects: Mapping[str, str] = {}
    hooked: frozenset[str] = frozenset()
    loaders: frozenset[str] = frozenset()
    compiled_names: Mapping[str, tuple[str, ...]] = {}


class Question(NamedTuple):
    """What to import: the main modules of some `packages`, and further `modules`.

    `broken` pairs a package with the path of a library that fails when it is loaded. Unless the
    stack `is_whole`, a module that none of its packages has may still be there. `names` pairs
    modules with attributes, which may be empty; for those, nothing else is followed.
    """

    packages: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()
    broken: tuple[tuple[str, str], ...] = ()
    is_whole: bool = True
    names: tuple[tuple[str, str], ...] = ()


class Absence(NamedTuple):
    """Something that an import certainly needs, and that is certainly not there.

    Line `line` of the file `path` in the package `consumer` needs `module`, or its attribute
    `name`, or else a `library` that does not load. `consumer` is empty if the user named the
    module. `provider` is the package that should have it, or is empty if no package has any part
    of the module. `root` is the module whose import fails for it.
    """

    consumer: str
    path: str
    line: int
    provider: str
    module: str
    name: str = ""
    library: str = ""
    root: str = ""

    @property
    def wanted(self) -> str:
        """The dotted name of what is needed."""
        return f"{self.module}.{self.name}" if self.name else self.module


class Report(NamedTuple):
    """What a walk found. `imported` has each package that it reached, and those it imports."""

    absences: tuple[Absence, ...] = ()
    imported: Mapping[str, tuple[str, ...]] = {}
