"""Looking a name up in a module: it is there, it is certainly not, or that cannot be told."""

import re
from typing import TYPE_CHECKING

from cwlock.imports.frame import Frame
from cwlock.imports.lazy import LazyTable
from cwlock.imports.model import PYTHON
from cwlock.imports.site import Kind
from cwlock.imports.values import (
    MISSING,
    UNKNOWN,
    Deferred,
    Function,
    Maybe,
    Module,
    Namespace,
    Opaque,
    Progress,
    Raised,
    Standard,
    Value,
    VersionText,
    settled,
)

if TYPE_CHECKING:
    from cwlock.imports.walk import Walk


class Lookup:
    """Answers `module.name` and `from module import name`."""

    def __init__(self, walk: "Walk") -> None:
        self._walk = walk
        self._state = walk.state
        self._importer = walk.importer
        self._tables: dict[str, LazyTable] = {}
        self._pending: set[tuple[str, str]] = set()

    def attribute(self, frame: Frame, module: Module, name: str) -> Value:
        """The value of `module.name`. Raises what Python would."""
        if name == "__dict__":
            return Namespace(module)
        if module.progress == Progress.NOT_STARTED and self._can_wait(frame, module):
            self._state.doubt()
            return Deferred(module, name)
        value = self._find(frame, module, name)
        if value is not MISSING:
            return self._refined(frame, module, name, value)
        if self._importer.exists(frame, f"{module.name}.{name}") and module.location.is_package:
            # It is there if anything has imported it, which need not have been seen.
            self._state.doubt()
            return self._importer.module(f"{module.name}.{name}")
        return self._absent(frame, module, name, AttributeError)

    def imported_name(self, frame: Frame, module: Module, name: str) -> Value:
        """The value that `from module import name` binds. Raises what Python would."""
        submodule = f"{module.name}.{name}"
        has_submodule = module.location.is_package and self._importer.module(submodule)
        if module.progress == Progress.NOT_STARTED:
            self._state.doubt()
            return Deferred(module, name)
        may_come_by_star = module.stars and module.progress == Progress.DONE
        if has_submodule and name not in module.names and not may_come_by_star:
            return self._importer.imported(frame, submodule)
        value = self._find(frame, module, name)
        if value is not MISSING:
            return self._refined(frame, module, name, value)
        if has_submodule:
            return self._importer.imported(frame, submodule)
        if module.location.kind == Kind.NAMESPACE:
            return self._in_namespace(frame, submodule)
        may_be_alias = (
            module.location.is_package and self._importer.exists(frame, submodule) is None
        )
        if may_be_alias and self._may_be_mentioned(module, name):
            return self._state.doubt()
        return self._absent(frame, module, name, ImportError)

    def in_standard_library(self, frame: Frame, dotted: str, error: type[Exception]) -> Value:
        module, _, name = dotted.rpartition(".")
        if dotted in self._walk.interpreter.lacks and name not in self._walk.patches.names:
            raise Raised.of(error, frame.absence(PYTHON, module, name))
        if not self._walk.is_modelled(dotted):
            self._state.doubt()
        return self._walk.constants.get(dotted, Standard(dotted))

    def import_all(self, frame: Frame, source: Module) -> None:
        """Follow `from source import *`."""
        target = frame.module
        if source.progress == Progress.NOT_STARTED:
            target.stars.append(source)
            return
        listed = self._listed(frame, source)
        if listed is None or source.is_replaced:
            target.stars.append(source)
        is_exact = listed is not None or "__all__" not in source.names
        for name in listed if listed is not None else [n for n in source.names if n[0] != "_"]:
            if name not in source.names and self._importer.module(f"{source.name}.{name}"):
                frame.store(name, self._importer.imported(frame, f"{source.name}.{name}"))
            elif name in source.names and is_exact:
                frame.store(name, source.names[name])
            elif name in target.names or is_exact:
                frame.store(name, UNKNOWN)

    def followed(self, frame: Frame, deferred: Deferred) -> Value:
        """The value behind a deferred import. If that import fails, the value is not known."""
        key = (f"{deferred.module.name} deferred", deferred.name)
        if key in self._pending:
            return self._importer.module(f"{deferred.module.name}.{deferred.name}") or UNKNOWN
        self._pending.add(key)
        self._state.guards += 1
        try:
            self._importer.read(deferred.module)
            value = self.attribute(frame, deferred.module, deferred.name)
            return self.followed(frame, value) if type(value) is Deferred else value
        except Raised:
            return UNKNOWN
        finally:
            self._state.guards -= 1
            self._pending.discard(key)

    def _can_wait(self, frame: Frame, module: Module) -> bool:
        """Whether nothing would be gained by reading the module for this lookup."""
        return module.is_shallow and (frame.is_skimming or bool(self._state.forks))

    def _find(self, frame: Frame, module: Module, name: str) -> Value:
        """The value, or MISSING if the module's code certainly does not supply the name."""
        self._importer.read(module)
        if name in module.names and not module.is_replaced:
            if type(module.names[name]) is Maybe:
                self._state.doubt()
            return settled(module.names[name])
        key = (module.name, name)
        if key in self._pending:
            return MISSING if module.progress == Progress.DONE else UNKNOWN
        self._pending.add(key)
        try:
            return self._find_unbound(frame, module, name)
        finally:
            self._pending.discard(key)

    def _find_unbound(self, frame: Frame, module: Module, name: str) -> Value:
        if module.stars and (frame.is_skimming or self._state.forks):
            return self._state.doubt()
        for source in reversed(module.stars):
            if (value := self._through_star(frame, source, name)) is not MISSING:
                return value
        if module.location.is_package and self._importer.module(f"{module.name}.{name}"):
            return MISSING
        if module.is_replaced or "__getattr__" in module.names:
            value = self._from_hook(frame, module, name)
            if value is not MISSING:
                return value
        is_open = name.startswith(("__", *module.open_prefixes)) or module.failure
        is_global = module.outline and name in module.outline.global_names
        if is_open or is_global or module.progress == Progress.RUNNING:
            return self._state.doubt()
        return MISSING

    def _through_star(self, frame: Frame, source: Module, name: str) -> Value:
        self._importer.read(source)
        listed = self._listed(frame, source)
        if listed is not None and name not in listed:
            return MISSING
        try:
            value = self._find(frame, source, name)
        except Raised:
            return self._state.doubt()
        if value is MISSING and source.location.is_package:
            value = self._importer.module(f"{source.name}.{name}") or MISSING
        if value is not MISSING and listed is None:
            self._state.doubt()
        return UNKNOWN if value is MISSING and listed else value

    def _listed(self, frame: Frame, module: Module) -> list[str] | None:
        """The names in a module's `__all__`, if it has one and all of them are known."""
        if module.name in self._walk.hints.compiled_names:
            return list(self._walk.hints.compiled_names[module.name])
        listed = self._state.known(module.names.get("__all__"))
        if isinstance(listed, list | tuple) and all(isinstance(name, str) for name in listed):
            return list(listed)
        return None

    def _from_hook(self, frame: Frame, module: Module, name: str) -> Value:
        """Ask the module's `__getattr__`. Where that cannot be followed, ask its table of names."""
        if frame.is_skimming:
            return self._state.doubt()
        hook = frame.resolved(settled(module.names.get("__getattr__")))
        if isinstance(hook, Function) and not module.is_replaced:
            try:
                value = self._walk.call_hook(frame, hook, name)
            except Raised as raised:
                if raised.absence:
                    raise
                is_refusal = raised.is_a(AttributeError) or raised.is_a(ImportError)
                return MISSING if is_refusal else self._state.doubt()
            if value is not UNKNOWN:
                return value
        if module.name not in self._tables:
            self._tables[module.name] = LazyTable(self._walk, module)
        return self._from_table(frame, module, self._tables[module.name], name)

    def _from_table(self, frame: Frame, module: Module, table: LazyTable, name: str) -> Value:
        self._state.doubt()
        if name in module.names or self._state.forks:
            return settled(module.names.get(name, UNKNOWN))
        if not (origin := table.origin(name)):
            return MISSING if table.lacks(name) else UNKNOWN
        in_module = Frame(self._walk, module, None, frame)
        if self._state.trial(lambda: self._walk.run_block(in_module, origin.checks)).outcome:
            return UNKNOWN
        self._state.guards += 1
        try:
            source = self._importer.imported(frame, origin.module)
            is_read = isinstance(source, Module)
            return self.imported_name(frame, source, origin.name) if is_read else UNKNOWN
        except Raised as raised:
            # A lazy module often hands out a dummy if an optional dependency is not installed.
            absence = raised.absence
            if absence and absence.provider not in ("", module.package):
                raise
            return UNKNOWN
        finally:
            self._state.guards -= 1

    def _refined(self, frame: Frame, module: Module, name: str, value: Value) -> Value:
        """Put what is known from elsewhere in the place of a value that the code computes."""
        if stand_in := self._walk.stand_in(f"{module.name}.{name}"):
            return Standard(stand_in)
        distribution = module.location.distribution
        if name == "__version__" and distribution and "." not in module.name:
            is_main = self._walk.site.main_modules(distribution.name) == [module.name]
            if isinstance(value, Opaque) and is_main and distribution.is_built:
                return VersionText(distribution.version)
        return value

    def _in_namespace(self, frame: Frame, submodule: str) -> Value:
        try:
            return self._importer.imported(frame, submodule)
        except Raised as raised:
            raise Raised.of(ImportError, raised.absence) from None

    def _absent(self, frame: Frame, module: Module, name: str, error: type[Exception]) -> Value:
        distribution = module.location.distribution
        # A release agrees with itself, so a name that it seems to lack is made in an unseen way.
        is_own = module.package == frame.module.package
        if is_own or not distribution or name in self._walk.patches.names:
            return self._state.doubt()
        if (module.outline and module.outline.binds_by_text) or self._is_in_stub(module, name):
            return self._state.doubt()
        raise Raised.of(error, frame.absence(module.package, module.name, name))

    def _may_be_mentioned(self, module: Module, name: str) -> bool:
        """False only for a built package that has the name nowhere in its source or its paths."""
        distribution = module.location.distribution
        if module.package in self._walk.hints.foundations or module.has_own_path:
            return True
        if not (distribution and distribution.is_built):
            return True
        texts, word = self._walk.site.texts(distribution), name.encode()
        return any(name in path or text is None or word in text for path, text in texts.items())

    def _is_in_stub(self, module: Module, name: str) -> bool:
        """Whether the module's .pyi file has the name, which compiled code may then add."""
        distribution, path = module.location.distribution, f"{module.location.path}i"
        if not (distribution and self._walk.site.owner(path)):
            return False
        definition = rf"(?m)^(class |def )?{re.escape(name)}\b"
        return bool(re.search(definition.encode(), distribution.read(path) or b""))
