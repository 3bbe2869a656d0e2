"""The names of a module that imports its parts only when they are used.

Such a module lists its names for type checkers, under `if TYPE_CHECKING:` or in a .pyi file.
"""

import ast
import contextlib
import importlib.util
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from cwlock.imports.values import Module

if TYPE_CHECKING:
    from cwlock.imports.walk import Walk

_ALL = re.compile(rb"\n__all__ *= *[\[(]([^\])]*)")
# What stands before a name where it is defined, or where it is a string in a table.
_BEFORE_DEFINITION = (b'"', b"'", b"class ", b"def ", b"\n", b" as ")

_Checks = tuple[ast.stmt, ...]


class Origin(NamedTuple):
    """Where a name is taken from, provided that the `checks` before its import raise nothing."""

    module: str
    name: str
    checks: _Checks = ()


def absolute(module: Module, statement: ast.ImportFrom) -> str:
    """The full name of the module that a `from` statement names. Empty if it is out of bounds."""
    with contextlib.suppress(ImportError):
        name = "." * statement.level + (statement.module or "")
        return importlib.util.resolve_name(name, module.anchor)
    return ""


class LazyTable:
    """Tells where a lazy module takes a name from, or that it cannot have the name."""

    def __init__(self, walk: "Walk", module: Module) -> None:
        self._site = walk.site
        self._module = module
        self._origins: dict[str, Origin] = {}
        self._has_stars = False
        location, statements = module.location, list(module.typing_only)
        stub = location._replace(path=f"{location.path}i")
        if walk.site.owner(stub.path) and (outline := walk.outline(stub)):
            statements += outline.statements
        for statement, checks in _from_imports(statements, ()):
            source = absolute(module, statement)
            if source == module.name or source.startswith(f"{module.name}."):
                self._add(source, statement.names, checks)
        # Searching all of a foundation's source would cost more than it can tell.
        is_foundation = module.package in walk.hints.foundations
        self._is_searchable = bool(self._origins or self._has_stars) and not is_foundation

    def origin(self, name: str) -> Origin | None:
        if name in self._origins:
            return self._origins[name]
        if self._has_stars and self._is_searchable and name in self._exporters:
            return Origin(self._exporters[name], name)
        return None

    def lacks(self, name: str) -> bool:
        """Whether no file of the package defines the name, or has it as a string."""
        if name.startswith("_") or not self._is_searchable or None in self._texts.values():
            return False
        word = name.encode()
        if any(f"/{name}." in path or f"/{name}/" in path for path in self._texts):
            return False
        for text in self._texts.values():
            if text and word in text:
                for match in re.finditer(re.escape(word) + rb"\b", text):
                    if text.endswith(_BEFORE_DEFINITION, 0, match.start()):
                        return False
        # The module's own file may list a name in ways that the search does not know.
        return not re.search(rb"\b%s\b" % word, self._texts[self._module.location.path] or b"")

    def _add(self, source: str, aliases: list[ast.alias], checks: _Checks) -> None:
        for alias in aliases:
            if alias.name == "*":
                self._has_stars = True
            else:
                origin = Origin(source, alias.name, checks)
                self._origins.setdefault(alias.asname or alias.name, origin)

    @property
    def _texts(self) -> Mapping[str, bytes | None]:
        distribution = self._module.location.distribution
        assert distribution is not None
        return self._site.texts(distribution)

    @cached_property
    def _exporters(self) -> dict[str, str]:
        """For each name in an `__all__` in the module's folder, the module that lists it."""
        folder = posixpath.dirname(self._module.location.path)
        listers: dict[bytes, list[str]] = {}
        for path, text in self._texts.items():
            if path.startswith(f"{folder}/") and (match := _ALL.search(text or b"")):
                inner = path[len(folder) :].removesuffix(".py").removesuffix("/__init__")
                for word in re.findall(rb"\w+", match[1]):
                    listers.setdefault(word, []).append(self._module.name + inner.replace("/", "."))
        return {word.decode(): found[0] for word, found in listers.items() if len(found) == 1}


def _from_imports(
    statements: Iterable[ast.stmt], checks: _Checks
) -> Iterator[tuple[ast.ImportFrom, _Checks]]:
    """The `from` statements of a block, without those in handlers, which import dummies."""
    for statement in statements:
        if isinstance(statement, ast.ImportFrom):
            yield statement, checks
        elif isinstance(statement, ast.If):
            holds = ast.Assert(statement.test, lineno=statement.lineno)
            yield from _from_imports(statement.body, (*checks, holds))
        elif isinstance(statement, ast.Try):
            yield from _from_imports(statement.orelse, (*checks, *statement.body))
