"""Operations on the values that are fully known: strings, numbers, versions and containers.

Python's own operations give the results. Only those that are listed here are ever used, and none
of them can run a package's code or grow without limit.
"""

import ast
import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from packaging.version import Version

from cwlock.imports.state import State
from cwlock.imports.values import (
    UNKNOWN,
    Instance,
    Names,
    Opaque,
    Partial,
    Raised,
    Standard,
    Thing,
    Undecided,
    Value,
    VersionText,
)

MAX_ITEMS = 20_000
_MAX_TEXT = 2_000


@dataclass(frozen=True)
class DirEntry:
    """What `os.scandir` gives for a file or a folder."""

    name: str
    path: str

    def is_file(self) -> bool:
        return "." in self.name

    def is_dir(self) -> bool:
        return not self.is_file()


_READERS: dict[type, str] = {
    str: "startswith endswith split rsplit strip lstrip rstrip lower upper title capitalize "
    "replace partition rpartition join removeprefix removesuffix isdigit format",
    tuple: "index count",
    list: "index count copy",
    dict: "get keys values items copy",
    set: "union difference intersection copy",
    frozenset: "union difference intersection",
    PurePosixPath: "joinpath with_name with_suffix as_posix",
    DirEntry: "is_file is_dir",
}
_WRITERS: dict[type, str] = {
    list: "append extend insert remove pop sort",
    dict: "update setdefault pop",
    set: "add update discard remove",
}
_ATTRIBUTES: dict[type, str] = {
    Version: "major minor micro release base_version public",
    PurePosixPath: "parent name stem suffix",
    DirEntry: "name path",
}
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.BitOr: operator.or_,
    ast.BitAnd: operator.and_,
    ast.Div: operator.truediv,
    ast.Mod: operator.mod,
}
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, container: item in container,
    ast.NotIn: lambda item, container: item not in container,
}
# A format with nothing but plain fields. A width could ask for a huge string.
_PLAIN_BRACES = re.compile(r"(?:[^{}]|\{\w*\})*")
_PLAIN_PERCENTS = re.compile(r"(?:[^%]|%[sd])*")
_PRINTABLE = (str, int, Version, PurePosixPath)


def computed(state: State, function: Callable[..., Value], *args: Value, **named: Value) -> Value:
    """The result of one of Python's own functions, or what it raises."""
    if any(isinstance(arg, str) and len(arg) > _MAX_TEXT for arg in args):
        return UNKNOWN
    try:
        result = function(*args, **named)
    except (KeyError, IndexError) as error:
        raise Raised.of(type(error)) from None
    except (Undecided, TypeError, ValueError, AttributeError, ArithmeticError):
        return state.doubt()
    if isinstance(result, list | tuple | dict | set | str) and len(result) > MAX_ITEMS:
        return UNKNOWN
    return result


def truth(value: Value) -> bool | None:
    if isinstance(value, Thing):
        return True
    return None if isinstance(value, Opaque) else bool(value)


def items(value: Value) -> list[Value] | None:
    """What a loop over the value would give, if that is known."""
    if isinstance(value, set | frozenset):
        # A set's own order changes from one run to the next.
        return sorted(value, key=repr)
    return list(value) if isinstance(value, list | tuple | dict) else None


def text(value: Value) -> Value:
    """What `str` makes of a value."""
    if isinstance(value, _PRINTABLE) or value is None:
        return str(value)
    return value if isinstance(value, Partial | VersionText) else Partial("")


def joined(pieces: Sequence[Value]) -> Value:
    """Strings put together, up to the first one that is not known."""
    known = ""
    for piece in pieces:
        if not isinstance(piece, str) or len(known) > _MAX_TEXT:
            return Partial(known + (piece.prefix if isinstance(piece, Partial) else ""))
        known += piece
    return known


def operated(state: State, op: ast.operator, left: Value, right: Value) -> Value:
    if isinstance(op, ast.Add) and isinstance(left, str | Partial):
        return joined([left, right])
    if isinstance(op, ast.Mod) and isinstance(left, str):
        arguments = right if isinstance(right, tuple) else (right,)
        if not (_PLAIN_PERCENTS.fullmatch(left) and _are_printable(arguments)):
            return Partial(left.partition("%")[0])
    if type(op) not in _OPERATORS or isinstance(left, Opaque | bytes) or isinstance(right, Opaque):
        return state.doubt()
    return computed(state, _OPERATORS[type(op)], left, right)


def compared(state: State, op: ast.cmpop, left: Value, right: Value) -> Value:
    if isinstance(op, ast.Is | ast.IsNot):
        is_same = _is_identical(left, right)
        return UNKNOWN if is_same is None else is_same == isinstance(op, ast.Is)
    if isinstance(left, Opaque) or isinstance(right, Opaque):
        return UNKNOWN
    if _holds_unknown(left) and _holds_unknown(right):
        # Python takes two values that are not known for equal, since they are one object.
        return UNKNOWN
    return computed(state, _COMPARISONS[type(op)], left, right)


def attribute(value: Value, name: str) -> Value | None:
    """A plain attribute of a version or a path, or None if the name is not one."""
    return getattr(value, name) if _lists(_ATTRIBUTES, value, name) else None


def called_method(state: State, owner: Value, name: str, args: list[Value], named: Names) -> Value:
    if isinstance(owner, PurePosixPath) and name in ("resolve", "absolute"):
        return owner
    if isinstance(owner, VersionText):
        is_safe = name in ("split", "partition", "startswith")
        return called_method(state, owner.text, name, args, named) if is_safe else state.doubt()
    if isinstance(owner, str) and name == "format":
        is_plain = _PLAIN_BRACES.fullmatch(owner) and _are_printable([*args, *named.values()])
        if not is_plain:
            return Partial(owner.partition("{")[0])
    args = [items(arg) if isinstance(arg, set | frozenset) else arg for arg in args]
    if _lists(_READERS, owner, name):
        result = computed(state, getattr(type(owner), name), owner, *args, **named)
        return list(result) if name in ("keys", "values", "items") and not args else result
    if _lists(_WRITERS, owner, name):
        return changed(state, owner, getattr(type(owner), name), *args, **named)
    for value in (owner, *args):
        state.forget(value)
    return state.doubt()


def changed(
    state: State, container: Value, change: Callable[..., Value], *args: Value, **named: Value
) -> Value:
    """Change a container. It is no longer known if the change is not, or may not happen."""
    doubts = state.doubts
    state.note_change(container)
    if not state.forks and len(container) < MAX_ITEMS:
        result = computed(state, change, container, *args, **named)
        if state.doubts == doubts and not any(map(_is_long_text, args)):
            return result
    for value in (container, *args):
        state.forget(value)
    return UNKNOWN


def _lists(table: dict[type, str], value: Value, name: str) -> bool:
    return name in table.get(type(value), "").split()


def _is_long_text(value: Value) -> bool:
    return isinstance(value, str) and len(value) > _MAX_TEXT


def _are_printable(values: Sequence[Value]) -> bool:
    return all(isinstance(value, _PRINTABLE) for value in values)


def _holds_unknown(value: Value) -> bool:
    inner = value.values() if isinstance(value, dict) else value
    return isinstance(value, list | tuple | dict) and any(
        isinstance(each, Opaque) or _holds_unknown(each) for each in inner
    )


def _is_identical(left: Value, right: Value) -> bool | None:
    """Only a comparison with None, True or False is decided."""
    for constant, other in ((left, right), (right, left)):
        if constant is None or isinstance(constant, bool):
            if isinstance(other, Thing | Instance | Partial):
                return False
            return None if isinstance(other, Standard | Opaque) else other is constant
    return None
