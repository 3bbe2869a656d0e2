"""The import system: which modules there are, and the running of each one's body, once."""

import posixpath
from typing import TYPE_CHECKING, NoReturn

from cwlock.imports.frame import Frame
from cwlock.imports.model import PYTHON, Absence
from cwlock.imports.site import Kind
from cwlock.imports.values import (
    SITE,
    UNKNOWN,
    Module,
    Partial,
    Progress,
    Raised,
    Standard,
    Value,
)

if TYPE_CHECKING:
    from cwlock.imports.walk import Walk

_MAX_DEPTH = 150


class Importer:
    """Finds and runs modules, and knows what the code has done to `sys.modules` and `sys.path`."""

    def __init__(self, walk: "Walk") -> None:
        self._walk = walk
        self._state = walk.state
        self._site = walk.site
        self.modules: dict[str, Module] = {}
        # The names that code has put in `sys.modules`, and the starts of those that are not known.
        self._registered = {"__main__"}
        self._registered_prefixes: set[str] = set()
        # The packages that have changed where modules are looked for.
        self._rerouting: set[str] = set()
        # The packages that have put modules in `sys.modules` under names that are not known.
        self._aliasing: set[str] = set()
        self._depth = 0

    def is_standard(self, name: str) -> bool:
        return name.partition(".")[0] in self._walk.interpreter.standard

    def module(self, name: str) -> Module | None:
        """The module of that name among the stack's files. It is not run."""
        if name not in self.modules and (location := self._site.find(name)):
            self.modules[name] = module = Module(name, location)
            module.is_shallow = self._walk.is_shallow(module.package)
        return self.modules.get(name)

    def exists(self, frame: Frame, name: str) -> bool | None:
        """Whether a module can be found. None if that cannot be told."""
        if self.is_standard(name):
            if name in self._walk.interpreter.lacks:
                return None if name in self._registered else False
            return None if "." in name or name in self._walk.interpreter.optional else True
        if self.module(name):
            return True
        return None if self._may_appear(frame, name) else False

    def imported(self, frame: Frame, name: str) -> Value:
        """Import a module and its parents. Raises what Python would."""
        if self.is_standard(name):
            return self._standard(frame, name)
        parent_name, _, last = name.rpartition(".")
        parent = self.imported(frame, parent_name) if parent_name else None
        if parent_name and not isinstance(parent, Module):
            return UNKNOWN
        if name in self._registered and name not in self.modules:
            return self._state.doubt()
        if not (module := self.module(name)):
            if self._may_appear(frame, name):
                return self._state.doubt()
            absence = frame.absence(self._provider_of(name), name)
            raise Raised.of(ModuleNotFoundError, absence)
        if not self._state.forks:
            frame.running.imports.add(name)
        if module.progress == Progress.NOT_STARTED and self._is_worth_running(frame, module):
            self._run(module)
            if parent and not module.failure:
                parent.names[last] = module
        self._raise_its_failure(frame, module)
        return module

    def read(self, module: Module) -> None:
        """Run a module in order to learn its names. Whether that fails matters to nobody."""
        if module.progress == Progress.NOT_STARTED:
            self._state.guards += 1
            try:
                self._run(module)
            finally:
                self._state.guards -= 1

    def load_library(self, frame: Frame, path: str) -> None:
        """Raises if that is the path of a library which is known not to load."""
        inner = posixpath.normpath(path).removeprefix(SITE)
        for package, broken in self._walk.question.broken:
            if broken == inner:
                self._fail_to_load(OSError, frame.absence(package, "", library=broken))

    def register(self, frame: Frame, key: Value, value: Value) -> None:
        """Follow `sys.modules[key] = value`."""
        if isinstance(key, str):
            if (module := self.modules.get(key)) and module is not value:
                # A stand-in also takes the place of a module that failed.
                module.is_replaced, module.failure = True, None
                if module is not frame.running:
                    module.open()
            self._registered.add(key)
        elif isinstance(key, Partial) and key.prefix:
            self._registered_prefixes.add(key.prefix)
        else:
            self._aliasing.update((frame.module.package, frame.running.package))
            frame.running.open()

    def reroute(self, frame: Frame) -> None:
        """Note that the code has changed `sys.path`, or has added an import hook."""
        self._rerouting.update((frame.module.package, frame.running.package))

    def _standard(self, frame: Frame, name: str) -> Value:
        exists = self.exists(frame, name)
        if exists is False:
            raise Raised.of(ModuleNotFoundError, frame.absence(PYTHON, name))
        if exists is None and not self._walk.is_modelled(name):
            self._state.doubt()
        return Standard(name)

    def _may_appear(self, frame: Frame, name: str) -> bool:
        """Whether a module that has no file might be importable all the same."""
        if name in self._registered or name.startswith(tuple(self._registered_prefixes)):
            return True
        parent_name, _, last = name.rpartition(".")
        parent = self.module(parent_name) if parent_name else None
        if parent and self._may_appear_under(parent, last):
            return True
        # Any package can add to a namespace such as `google`.
        return not self._provider_in_stack(name) and self._may_come_from_elsewhere(frame, name)

    def _may_appear_under(self, parent: Module, last: str) -> bool:
        self.read(parent)
        distribution = parent.location.distribution
        return (
            bool(distribution and not distribution.is_built)
            or parent.location.kind == Kind.OPAQUE
            or parent.has_own_path
            or last == "__init__"
            or bool(parent.outline and parent.outline.adds_import_hook)
            or bool(parent.package and parent.package in self._rerouting | self._aliasing)
            # An alias of another module is often put in `sys.modules` too, as os.path is.
            or (parent.is_shallow and last in parent.names)
        )

    def _may_come_from_elsewhere(self, frame: Frame, name: str) -> bool:
        """Whether a module that belongs to no package in the stack may be importable."""
        walk, own = self._walk, frame.module.location.distribution
        project = walk.hints.projects.get(name)
        if project in self._site.distributions:
            return self._site.may_be_elsewhere(name)
        if name in walk.interpreter.lacks and not project:
            return False
        # Compiled code makes private modules, and a source may run with more on its path.
        if name.startswith("_") or (own and not own.is_built and not project):
            return True
        if not (walk.question.is_whole and walk.interpreter.is_known):
            return True
        if frame.module.package in self._rerouting | self._aliasing:
            return True
        is_vendored = any(self._is_vendored(name, each) for each in self._rerouting if each)
        return is_vendored or self._site.may_be_elsewhere(name)

    def _is_vendored(self, name: str, package: str) -> bool:
        parts = (f"/{name}/", f"/{name}.")
        paths = self._site.distributions[package].paths() or ()
        return any(part in path for path in paths for part in parts)

    def _provider_of(self, name: str) -> str:
        """The package that a missing module would belong to, if the files tell."""
        if name in self._walk.interpreter.lacks:
            return PYTHON
        return self._provider_in_stack(name)

    def _provider_in_stack(self, name: str) -> str:
        while name := name.rpartition(".")[0]:
            location = self._site.find(name)
            if location and location.distribution and location.kind != Kind.NAMESPACE:
                return location.distribution.name
        return ""

    def _is_worth_running(self, frame: Frame, module: Module) -> bool:
        if self._state.forks:
            self._walk.patches.suspect(frame.module)
            return False
        return not (frame.is_skimming and module.is_shallow)

    def _raise_its_failure(self, frame: Frame, module: Module) -> None:
        if (module.package, module.location.path) in self._walk.question.broken:
            absence = frame.absence(module.package, module.name, library=module.location.path)
            self._fail_to_load(ImportError, absence)
        if module.may_fail or (module.progress == Progress.NOT_STARTED and self._state.forks):
            self._state.doubt()
        if module.failure:
            raise Raised(module.failure.kinds, module.failure.absence)

    def _fail_to_load(self, error: type[Exception], absence: Absence) -> NoReturn:
        """A library counts as loaded even in an undecided branch, if no handler is around it.

        Such a branch asks whether the library was built, or whether there is a GPU.
        """
        if self._state.guards == self._state.forks:
            self._walk.record(absence)
        raise Raised.of(error, absence)

    def _run(self, module: Module) -> None:
        location = module.location
        module.progress = Progress.RUNNING
        file = None if location.kind == Kind.NAMESPACE else SITE + location.path
        module.names |= {"__name__": module.name, "__package__": module.anchor, "__file__": file}
        if location.is_package:
            module.names["__path__"] = [posixpath.dirname(file) if file else SITE + location.path]
        path = module.names.get("__path__")
        if location.kind == Kind.SOURCE and self._depth < _MAX_DEPTH:
            module.outline = self._walk.outline(location)
        if module.outline:
            self._depth += 1
            try:
                self._walk.run_module(module, module.outline.statements)
            finally:
                self._depth -= 1
        elif location.kind != Kind.NAMESPACE:
            module.open()
        if module.name in self._walk.hints.open_modules:
            module.open()
        if path and (len(path) != 1 or self._state.known(path) is UNKNOWN):
            module.has_own_path = True
        module.progress = Progress.DONE
