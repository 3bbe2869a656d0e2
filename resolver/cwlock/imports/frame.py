"""The place in the code that a walk has come to, and the names that it sees from there."""

import builtins
from typing import TYPE_CHECKING

from cwlock.imports.model import Absence
from cwlock.imports.values import (
    MISSING,
    Deferred,
    Module,
    Names,
    Raised,
    Scope,
    Standard,
    Value,
    settled,
)

if TYPE_CHECKING:
    from cwlock.imports.walk import Walk


class Frame:
    """The body of a module, a class or a function, while it is being followed."""

    def __init__(
        self,
        walk: "Walk",
        module: Module,
        scope: Scope | None = None,
        caller: "Frame | None" = None,
    ) -> None:
        self.walk = walk
        self.state = walk.state
        self.module = module
        self.scope = scope
        self.caller = caller
        self.depth: int = caller.depth + 1 if caller else 0
        # The module whose import has led here.
        self.running: Module = caller.running if caller else module
        # Whether it leaves other modules unread, since nobody has asked what they hold.
        self.is_skimming: bool = caller.is_skimming if caller else module.is_shallow
        self.line = 0
        self.names = scope.names if scope else module.names
        # The scopes of the names that it has declared `global` or `nonlocal`.
        self.declared: dict[str, Names] = {}
        # In a generator, the values that it has yielded.
        self.yielded: list[Value] = []
        # The exception whose handler it is in.
        self.handling: Raised | None = caller.handling if caller else None

    def load(self, name: str) -> Value:
        value = self.declared.get(name, self.names).get(name, MISSING)
        if value is MISSING and self.scope:
            holders = (scope.names for scope in self.scope.and_outer() if name in scope.names)
            value = next(holders, self.module.names).get(name, MISSING)
        if value is not MISSING:
            return settled(value)
        if hasattr(builtins, name) and name not in ("_", "__spec__", "__loader__", "__doc__"):
            return Standard(f"builtins.{name}")
        return self.state.doubt()

    def store(self, name: str, value: Value) -> None:
        names = self.declared.get(name, self.names)
        if name == "__path__":
            self.module.has_own_path = True
        self.state.bind(names, name, value)

    @property
    def closure(self) -> Scope | None:
        """The scope that a function defined here sees. It does not see a class's names."""
        return self.scope.outer if self.scope and self.scope.is_class else self.scope

    def resolved(self, value: Value) -> Value:
        """The value as far as it can be known, which may take reading another module."""
        if type(value) is Deferred and not self.is_skimming:
            value = self.walk.lookup.followed(self, value)
        return self.state.known(value)

    def absence(self, provider: str, module: str, name: str = "", library: str = "") -> Absence:
        location = self.module.location
        return Absence(
            self.module.package, location.path, self.line, provider, module, name, library
        )

    def open_callers(self) -> None:
        """Note that this code may bind any name in the modules that it was called from."""
        frame: Frame | None = self
        while frame:
            frame.module.open()
            frame = frame.caller
