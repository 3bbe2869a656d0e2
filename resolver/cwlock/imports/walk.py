"""A walk through everything that certainly runs when some modules are imported."""

import ast
import contextlib
import gc
import hashlib
import sys
from collections.abc import Iterable, Iterator, Sequence

from cwlock.imports import standard, statements
from cwlock.imports.calls import Calls
from cwlock.imports.frame import Frame
from cwlock.imports.importer import Importer
from cwlock.imports.lookup import Lookup
from cwlock.imports.model import Absence, Distribution, Hints, Interpreter, Question, Report
from cwlock.imports.outline import Outline
from cwlock.imports.patches import Patches
from cwlock.imports.site import Kind, Location, Site
from cwlock.imports.state import Exit, OutOfSteps, State
from cwlock.imports.values import Function, Module, Raised, Undecided, Value

_STEPS_FOR_A_MODULE = 300_000
# A chain of imports takes a dozen of Python's frames for each module in it.
_RECURSION_LIMIT = 5_000

# Source can combine values in ways that no model foresees. The rest of that module is then unknown.
_BEYOND_THE_READER = (OutOfSteps, RecursionError, Undecided, TypeError, ValueError, LookupError)

# Parsed modules by a hash of their content. Walks share these, as releases share most files.
Outlines = dict[bytes, Outline | None]


def walk_imports(
    distributions: Iterable[Distribution],
    question: Question,
    interpreter: Interpreter,
    hints: Hints,
    outlines: Outlines,
) -> Report:
    with _room_to_recurse(), contextlib.closing(Site(distributions, hints)) as site:
        return Walk(site, question, interpreter, hints, outlines).report()


class Walk:
    """One walk over one stack. It holds the parts together, and they reach each other by it."""

    def __init__(
        self,
        site: Site,
        question: Question,
        interpreter: Interpreter,
        hints: Hints,
        outlines: Outlines,
    ) -> None:
        self.site = site
        self.question = question
        self.interpreter = interpreter
        self.hints = hints
        self.constants = standard.constants(interpreter)
        # The environment variables that the code has set.
        self.variables: set[str] = set()
        self.state = State()
        self.patches = Patches(site)
        self.importer = Importer(self)
        self.lookup = Lookup(self)
        self.calls = Calls(self)
        self._outlines = outlines
        self._absences: list[Absence] = []
        self._root = ""

    def report(self) -> Report:
        question = self.question
        main = Module("__main__", Location(Kind.SOURCE, None, "", is_package=False))
        frame = Frame(self, main)
        mains = [module for name in question.packages for module in self.site.main_modules(name)]
        for module, name in [*((m, "") for m in (*mains, *question.modules)), *question.names]:
            self._root = module
            self.state.steps_left = _STEPS_FOR_A_MODULE
            try:
                imported = self.importer.imported(frame, module)
                if name and isinstance(imported, Module):
                    self.lookup.imported_name(frame, imported, name)
            except Raised as raised:
                self.record(raised.absence)
        return Report(tuple(self._absences), self._reach(main))

    def run_module(self, module: Module, body: Sequence[ast.stmt]) -> None:
        frame = Frame(self, module)
        with self.state.in_new_module(_STEPS_FOR_A_MODULE):
            for statement in body:
                try:
                    statements.run_block(frame, [statement])
                except _BEYOND_THE_READER:
                    module.open()
                    module.may_fail = True
                    return
                except Raised as raised:
                    if raised.absence and self.state.guards:
                        module.failure = raised
                        return
                    # Going on finds the next absence too. What the statement binds is not known.
                    self.record(raised.absence)
                    module.open()
                    module.may_fail = True

    def run_block(self, frame: Frame, body: Sequence[ast.stmt]) -> Exit | None:
        return statements.run_block(frame, body)

    def call_hook(self, frame: Frame, hook: Function, name: str) -> Value:
        """Follow a module's `__getattr__`, apart from any exception that the caller is handling."""
        asking = Frame(self, frame.module, frame.scope, frame)
        asking.handling = None
        return self.calls.follow(asking, hook, [name], {})

    def outline(self, location: Location) -> Outline | None:
        """The parsed file. None if it cannot be read, or is in a syntax that is too new."""
        content = location.distribution.read(location.path) if location.distribution else None
        if content is None:
            return None
        key = hashlib.sha256(content).digest()
        if key not in self._outlines:
            self._outlines[key] = None
            with contextlib.suppress(SyntaxError, MemoryError, *_BEYOND_THE_READER):
                self._outlines[key] = Outline(content)
        return self._outlines[key]

    def is_shallow(self, package: str) -> bool:
        return package in self.hints.foundations or bool(self.question.names)

    def is_modelled(self, dotted: str) -> bool:
        return dotted in standard.MODELLED

    def stand_in(self, dotted: str) -> str | None:
        return standard.STAND_INS.get(dotted)

    def record(self, absence: Absence | None) -> None:
        if not absence:
            return
        need = (absence.consumer, absence.wanted, absence.library)
        is_new = all(need != (each.consumer, each.wanted, each.library) for each in self._absences)
        if is_new and not self.patches.may_supply(absence):
            self._absences.append(absence._replace(root=self._root))

    def _reach(self, main: Module) -> dict[str, tuple[str, ...]]:
        imports: dict[str, set[str]] = {}
        pending, seen = [main], set[str]()
        while pending:
            module = pending.pop()
            reached = [self.importer.modules[name] for name in module.imports]
            imports.setdefault(module.package, set()).update(each.package for each in reached)
            pending += [each for each in reached if each.name not in seen]
            seen.update(module.imports)
        return {name: tuple(sorted(imports[name] - {name, ""})) for name in sorted(imports) if name}


@contextlib.contextmanager
def _room_to_recurse() -> Iterator[None]:
    """The collector is paused too: it would go through the syntax trees again and again."""
    limit, was_collecting = sys.getrecursionlimit(), gc.isenabled()
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    gc.disable()
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
        if was_collecting:
            gc.enable()
