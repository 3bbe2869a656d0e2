"""What a name can stand for during a walk.

Strings, numbers, versions and containers are held as themselves. Everything else is `Opaque`.
"""

import ast
import builtins
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NoReturn

from cwlock.imports.model import Absence
from cwlock.imports.outline import Outline
from cwlock.imports.site import Location

Value = Any
Names = dict[str, Value]

# The folder that `__file__` is said to lie in.
SITE = "/site-packages/"


class Undecided(Exception):
    """The result of an operation depends on a value that is not known."""


class Opaque:
    """A value that only running the code would tell in full.

    Python's own operations may meet one inside a container. They then raise `Undecided`, and so
    never give a wrong answer.
    """

    def _undecided(self, *_: object) -> NoReturn:
        raise Undecided

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _undecided
    __hash__ = __bool__ = __iter__ = __contains__ = __format__ = __index__ = _undecided


UNKNOWN = Opaque()
# This marks a name that is not bound. It is never the value of an expression.
MISSING = Opaque()


class Thing(Opaque):
    """An object that is known to be true, and not None."""

    def __bool__(self) -> bool:  # type: ignore[override]
        return True


class Harmless(Thing):
    """An object such as a logger, whose methods neither raise nor change what they are given."""


@dataclass(eq=False)
class OpenFile(Thing):
    content: bytes


@dataclass(eq=False)
class Maybe(Opaque):
    """The value of a name that only some ways through the code bind."""

    value: Value


@dataclass(eq=False)
class Partial(Opaque):
    """A string of which only the start is known."""

    prefix: str


@dataclass(eq=False)
class VersionText(Thing):
    """A package's `__version__`, taken from its metadata. The real one may add a local label."""

    text: str


@dataclass(eq=False)
class Standard(Opaque):
    """A module or an object of the standard library, by its dotted name."""

    name: str


@dataclass(eq=False)
class Method(Thing):
    """A method of a string, a container or a module's dictionary."""

    owner: Value
    name: str


class Progress(Enum):
    NOT_STARTED = 1
    RUNNING = 2
    DONE = 3


@dataclass(eq=False, repr=False)
class Module(Thing):
    name: str
    location: Location
    names: Names = field(default_factory=dict)
    progress: Progress = Progress.NOT_STARTED
    outline: Outline | None = None
    # Whether only those of its imports are followed that another package turns out to need.
    is_shallow: bool = False
    # It may have any further name that starts with one of these. The empty string opens it fully.
    open_prefixes: set[str] = field(default_factory=set)
    # The modules from which it takes `*`, if their names could not be copied at the time.
    stars: "list[Module]" = field(default_factory=list)
    # Whether it has put another object in its place in `sys.modules`.
    is_replaced: bool = False
    # Whether its submodules may lie elsewhere than in its folder.
    has_own_path: bool = False
    postpones_annotations: bool = False
    # The statements under `if TYPE_CHECKING:`, which list the names of a lazy module.
    typing_only: list[ast.stmt] = field(default_factory=list)
    # The absence that its import raises, and whether it may raise something else.
    failure: "Raised | None" = None
    may_fail: bool = False
    # The modules that it certainly imports.
    imports: set[str] = field(default_factory=set)

    @property
    def package(self) -> str:
        """The name of its distribution, if it has just one."""
        return self.location.distribution.name if self.location.distribution else ""

    @property
    def anchor(self) -> str:
        """The package that its relative imports start from."""
        return self.name if self.location.is_package else self.name.rpartition(".")[0]

    def open(self, prefix: str = "") -> None:
        self.open_prefixes.add(prefix)


@dataclass(eq=False)
class Deferred(Opaque):
    """An attribute of a module that has not been read, because nothing has needed it yet."""

    module: Module
    name: str


@dataclass(eq=False)
class Namespace(Thing):
    """A module's own dictionary, as `globals()` gives it."""

    module: Module


@dataclass(eq=False)
class Scope:
    """The names of a function or a class. `outer` is None where only the module's lie beyond."""

    names: Names
    outer: "Scope | None" = None
    is_class: bool = False

    def and_outer(self) -> "Iterator[Scope]":
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.outer


@dataclass(eq=False)
class Function(Thing):
    """A function or a lambda. A method has the arguments that are `bound` to it."""

    node: ast.FunctionDef | ast.Lambda
    module: Module
    closure: Scope | None
    defaults: Names
    bound: tuple[Value, ...] = ()


@dataclass(eq=False)
class Generator(Thing):
    """A call of a generator function. Its body is followed when something loops over it."""

    function: Function
    arguments: Names


@dataclass(eq=False)
class Decorated(Thing):
    """A function under `staticmethod` or `classmethod`."""

    function: Function
    takes_class: bool


@dataclass(eq=False)
class Class(Thing):
    """A class. It `is_plain` if nothing but its own methods decides what its instances do.

    `kinds` has its dotted name and those of its bases, with ANY_KIND for one that is not known.
    """

    name: str
    module: Module
    names: Names
    base: "Class | None"
    kinds: frozenset[str]
    is_plain: bool

    def find(self, name: str) -> Value:
        if name in self.names or not self.base:
            return self.names.get(name, MISSING)
        return self.base.find(name)


@dataclass(eq=False)
class Instance(Opaque):
    of: Class
    names: Names = field(default_factory=dict)


ANY_KIND = "?"


@dataclass(eq=False)
class Error(Thing):
    """An exception object, with the names of all the classes that it belongs to."""

    kinds: frozenset[str]


@dataclass(eq=False)
class Suppressor(Thing):
    """What `contextlib.suppress` returns."""

    classes: tuple[Value, ...]


class Raised(Exception):
    """The code being followed raises an exception, perhaps because of an absence."""

    def __init__(self, kinds: frozenset[str], absence: Absence | None = None) -> None:
        self.kinds = kinds
        self.absence = absence

    @classmethod
    def of(cls, kind: type[BaseException], absence: Absence | None = None) -> "Raised":
        return cls(_kinds_of_builtin(kind), absence)

    def is_a(self, kind: type[BaseException]) -> bool:
        return f"builtins.{kind.__name__}" in self.kinds

    def is_caught_by(self, classes: Value) -> bool | None:
        """Whether `except classes:` catches it. None if that cannot be told."""
        if isinstance(classes, tuple):
            answers = [self.is_caught_by(each) for each in classes]
            if True in answers:
                return True
            return None if None in answers else False
        if not isinstance(classes, Standard | Class):
            return None
        if _ALIASES.get(classes.name, classes.name) in self.kinds:
            return True
        return None if ANY_KIND in self.kinds else False


NOT_INSTALLED = "importlib.metadata.PackageNotFoundError"
_ALIASES = {"builtins.IOError": "builtins.OSError", "builtins.EnvironmentError": "builtins.OSError"}


def _kinds_of_builtin(kind: type) -> frozenset[str]:
    return frozenset(f"builtins.{each.__name__}" for each in kind.__mro__)


def kinds_of(value: Value) -> frozenset[str]:
    """The names of the classes that a class or an exception belongs to."""
    if isinstance(value, Class | Error):
        return value.kinds
    if isinstance(value, Standard) and value.name == NOT_INSTALLED:
        return _kinds_of_builtin(ModuleNotFoundError) | {NOT_INSTALLED}
    if isinstance(value, Standard) and value.name.startswith("builtins."):
        kind = getattr(builtins, value.name.removeprefix("builtins."), None)
        if isinstance(kind, type):
            return _kinds_of_builtin(kind)
    return frozenset([ANY_KIND])


def settled(value: Value) -> Value:
    """The value of a name, given that it is bound."""
    return value.value if type(value) is Maybe else value
