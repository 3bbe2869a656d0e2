"""How sure a walk is of the statement that it has come to, and what it may have to take back."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from typing import NamedTuple

from cwlock.imports.values import (
    ANY_KIND,
    MISSING,
    UNKNOWN,
    Class,
    Generator,
    Instance,
    Maybe,
    Names,
    Namespace,
    Opaque,
    Raised,
    Standard,
    Value,
    settled,
)

_CHANGEABLE = (list, set, dict, Instance, Class, Generator)
_HOLDERS = (list, tuple, dict)


class OutOfSteps(Exception):
    """Following this call or module any further would take too long."""


class Jump(Enum):
    CONTINUE = 1
    BREAK = 2
    RETURN = 3


class Exit(NamedTuple):
    """A block ends early. Unless that `is_certain`, it may also run to its end."""

    jump: Jump
    value: Value = None
    is_certain: bool = True


Outcome = Exit | Raised | None
Way = Callable[[], Exit | None]
# Values of names, each under the identity of its scope and its name.
_Writes = dict[tuple[int, str], tuple[Names, Value]]


class Trial(NamedTuple):
    """How a piece of code ended, and the bindings that it made before they were taken back."""

    outcome: Outcome
    writes: _Writes


class State:
    """The part of a walk that changes from one statement to the next."""

    def __init__(self) -> None:
        # This grows at each operation that might raise. A `try` compares it before and after.
        self.doubts = 0
        # The number of enclosing places, in any module, at which an exception might be stopped.
        self.guards = 0
        # The number of undecided branches that enclose the statement within its module's run.
        self.forks = 0
        self.steps_left = 0
        self._journal: _Writes | None = None
        self._stale: dict[int, Value] = {}
        # The containers all of whose items are forgotten. A loop would go through them each turn.
        self._with_stale_items: dict[int, Value] = {}

    def doubt(self) -> Value:
        """The result of an operation that was not followed, and that might have raised."""
        self.doubts += 1
        return UNKNOWN

    def step(self) -> None:
        self.steps_left -= 1
        if self.steps_left < 0:
            raise OutOfSteps

    def bind(self, names: Names, name: str, value: Value) -> None:
        """Bind a name, or unbind it if the value is MISSING."""
        if self._journal is not None:
            self._journal.setdefault((id(names), name), (names, names.get(name, MISSING)))
        _put(names, name, value)

    def known(self, value: Value) -> Value:
        """The value, unless it is a container or an object that unseen code may have changed."""
        return UNKNOWN if id(value) in self._stale else value

    def forget(self, value: Value) -> None:
        """Note that code which is not followed has got hold of a value, and may change it."""
        if isinstance(value, Namespace):
            value.module.open()
        if id(value) in self._stale:
            return
        if isinstance(value, _CHANGEABLE):
            self._stale[id(value)] = value
        if isinstance(value, Instance):
            value = value.names
        if isinstance(value, _HOLDERS):
            self._forget_each(value)

    def forget_items(self, container: list[Value] | dict[Value, Value]) -> None:
        """As `forget` for each item of a container, which itself stays known."""
        if id(container) not in self._with_stale_items:
            self._with_stale_items[id(container)] = container
            self._forget_each(container)

    def note_change(self, container: Value) -> None:
        self._with_stale_items.pop(id(container), None)

    def _forget_each(self, container: Value) -> None:
        for inner in list(container.values() if isinstance(container, dict) else container):
            if type(inner) is not str:
                self.forget(settled(inner))

    def trial(self, way: Way) -> Trial:
        """Follow some code under a guard, and then take its bindings back."""
        journal: _Writes = {}
        outer, self._journal = self._journal, journal
        self.guards += 1
        try:
            outcome: Outcome = way()
        except Raised as raised:
            outcome = raised
        finally:
            self.guards -= 1
            self._journal = outer
            writes = {}
            for key, (names, old) in journal.items():
                writes[key] = (names, names.get(key[1], MISSING))
                _put(names, key[1], old)
        return Trial(outcome, writes)

    def keep(self, trial: Trial) -> None:
        for (_, name), (names, value) in trial.writes.items():
            self.bind(names, name, value)

    def fork(self, ways: Sequence[Way]) -> Exit | None:
        """Follow each of the ways that the code may take, and keep what they agree on."""
        self.forks += 1
        try:
            trials = [self.trial(way) for way in ways]
        finally:
            self.forks -= 1
        raised = [trial.outcome for trial in trials if isinstance(trial.outcome, Raised)]
        if len(raised) == len(trials):
            raise _common(raised)
        if raised:
            self.doubts += 1
        survivors = [trial for trial in trials if not isinstance(trial.outcome, Raised)]
        places = {key: names for each in survivors for key, (names, _) in each.writes.items()}
        for key, names in places.items():
            unchanged = (names, names.get(key[1], MISSING))
            values = [trial.writes.get(key, unchanged)[1] for trial in survivors]
            self.bind(names, key[1], self._merged(values))
        exits = [trial.outcome for trial in survivors if isinstance(trial.outcome, Exit)]
        return self.joined(exits, is_certain=len(exits) == len(survivors)) if exits else None

    def perhaps(self, way: Way) -> Exit | None:
        return self.fork([way, lambda: None])

    def joined(self, exits: Sequence[Exit], *, is_certain: bool) -> Exit:
        """The exit of a block that takes one of these."""
        jump = max((each.jump for each in exits), key=lambda jump: jump.value)
        is_certain = is_certain and all(e.is_certain and e.jump == jump for e in exits)
        values = [each.value for each in exits if each.jump == jump]
        return Exit(jump, self._merged(values), is_certain)

    def _merged(self, values: Sequence[Value]) -> Value:
        bound = [settled(value) for value in values if value is not MISSING]
        if not bound:
            return MISSING
        merged = bound[0]
        if not all(_is_same(merged, other) for other in bound[1:]):
            merged = UNKNOWN
            for value in bound:
                self.forget(value)
        is_always_bound = len(bound) == len(values) and Maybe not in map(type, values)
        return merged if is_always_bound else Maybe(merged)

    @contextlib.contextmanager
    def in_new_module(self, steps: int) -> Iterator[None]:
        """A module's body runs in the same way, however sure it is that the module is imported."""
        before = self._journal, self.doubts, self.forks, self.steps_left
        self._journal, self.forks, self.steps_left = None, 0, steps
        try:
            yield
        finally:
            self._journal, self.doubts, self.forks, self.steps_left = before


def _put(names: Names, name: str, value: Value) -> None:
    if value is MISSING:
        names.pop(name, None)
    else:
        names[name] = value


def _is_same(first: Value, second: Value) -> bool:
    if isinstance(first, Standard) and isinstance(second, Standard):
        return first.name == second.name
    if isinstance(first, Opaque | list | set | dict | tuple):
        return first is second
    return type(first) is type(second) and bool(first == second)


def _common(raised: Sequence[Raised]) -> Raised:
    """The exception of code that raises one of these, whichever way it goes."""
    first = raised[0]
    if all(each.kinds == first.kinds for each in raised):
        return first if all(each.absence for each in raised) else Raised(first.kinds)
    return Raised(frozenset.intersection(*(each.kinds for each in raised)) | {ANY_KIND})
