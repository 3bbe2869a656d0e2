"""Following a call into the function that it names, or allowing for what that might do."""

import ast
import re
from collections import Counter
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from cwlock.imports import attributes, concrete
from cwlock.imports.frame import Frame
from cwlock.imports.outline import Outline
from cwlock.imports.standard import MODELS
from cwlock.imports.state import Exit, Jump, OutOfSteps
from cwlock.imports.values import (
    MISSING,
    UNKNOWN,
    Class,
    Deferred,
    Error,
    Function,
    Generator,
    Harmless,
    Instance,
    Method,
    Module,
    Names,
    Namespace,
    Opaque,
    Scope,
    Standard,
    Undecided,
    Value,
    kinds_of,
)

if TYPE_CHECKING:
    from cwlock.imports.walk import Walk

_MAX_DEPTH = 12
_STEPS_FOR_A_CALL = 30_000
# A function that has taken this many steps in all, as a decorator may, is followed no more.
_STEPS_FOR_A_FUNCTION = 10_000
# Nothing in an undecided branch is reported, so only short functions are followed there.
_SHORT_FUNCTION = 500
_EXCEPTION = "builtins.BaseException"
_BINDS_IN_MODULES = re.compile(r"globals\b|f_locals|sys\.modules|\bexec\(")


class Calls:
    """Follows calls, within limits on their depth and their length."""

    def __init__(self, walk: "Walk") -> None:
        self._walk = walk
        self._state = walk.state
        self._spent: Counter[ast.AST] = Counter()
        self._allowed_for: set[ast.AST] = set()

    def call(self, frame: Frame, callee: Value, args: list[Value], named: Names) -> Value:
        is_about_module = any(_stands_for(frame.module, arg) for arg in (*args, *named.values()))
        if type(callee) is Deferred and is_about_module:
            callee = self._walk.lookup.followed(_attentive(frame), callee)
        if isinstance(callee, Function):
            if is_about_module:
                return self.follow(_attentive(frame), callee, args, named)
            if self._is_worth_following(frame, callee):
                return self.follow(frame, callee, args, named)
            self._allow_for(frame, callee)
        elif isinstance(callee, Standard):
            return self._standard(frame, callee, args, named)
        elif isinstance(callee, Method):
            return self._method(frame, callee, list(map(frame.resolved, args)), named)
        elif isinstance(callee, Harmless):
            return UNKNOWN
        elif isinstance(callee, Class) and _EXCEPTION in callee.kinds:
            return Error(callee.kinds)
        elif isinstance(callee, Class) and callee.is_plain and not callee.module.is_shallow:
            return self._instance(frame, callee, args, named)
        return self.unfollowed(frame, [*args, *named.values()])

    def with_unknown_arguments(self, frame: Frame, callee: Value, args: list[Value]) -> Value:
        """The result of a call that spreads an unknown list or dictionary among its arguments."""
        if isinstance(callee, Function):
            self._allow_for(frame, callee)
        elif isinstance(callee, Method):
            self._state.forget(callee.owner)
        return self.unfollowed(frame, args)

    def unfollowed(self, frame: Frame, args: list[Value]) -> Value:
        """The result of a call to unknown code, which may change whatever it is given."""
        for arg in args:
            self._state.forget(arg)
            if isinstance(arg, attributes.SomeModule):
                frame.open_callers()
            elif isinstance(arg, Module) and arg.package == frame.module.package:
                arg.open()
            elif isinstance(arg, Module):
                self._walk.patches.names.update(each for each in args if isinstance(each, str))
        return self._state.doubt()

    def note_library(self, frame: Frame, function_name: str, args: list[Value]) -> None:
        """Raises if this is a call that loads a library which is known not to load."""
        is_path = args and isinstance(args[0], str | PurePosixPath)
        if is_path and function_name in self._walk.hints.loaders:
            self._walk.importer.load_library(frame, str(args[0]))

    def follow(self, caller: Frame, function: Function, args: list[Value], named: Names) -> Value:
        args = [*function.bound, *args]
        names = _bound_arguments(function, args, named)
        if names is None:
            self._allow_for(caller, function)
            return self.unfollowed(caller, [*args, *named.values()])
        if _is_generator(function):
            self._allow_for(caller, function)
            return Generator(function, names)
        return self._run(self._frame_for(caller, function, names), function)

    def items_of(self, frame: Frame, value: Value) -> list[Value] | None:
        """What a loop over the value would give, if that is known. A generator is used up."""
        if not isinstance(value, Generator):
            return concrete.items(value)
        self._state.forget(value)
        inner = self._frame_for(frame, value.function, value.arguments)
        # The loop may end before the generator does, so what that raises is not certain.
        trial = self._state.trial(lambda: Exit(Jump.RETURN, self._run(inner, value.function)))
        self._state.perhaps(lambda: self._state.keep(trial))
        if isinstance(trial.outcome, Exit) and trial.outcome.value is None:
            return concrete.items(self._state.known(inner.yielded))
        self._state.doubt()
        return None

    def _frame_for(self, caller: Frame, function: Function, names: Names) -> Frame:
        return Frame(self._walk, function.module, Scope(names, function.closure), caller)

    def _run(self, frame: Frame, function: Function) -> Value:
        state, body = self._state, _body_of(function)
        arguments = list(frame.names.values())
        if body is None or frame.depth > _MAX_DEPTH:
            self._allow_for(frame, function)
            return self.unfollowed(frame, arguments)
        before = state.steps_left
        state.steps_left = allowed = min(before, _STEPS_FOR_A_CALL)
        try:
            ending = self._walk.run_block(frame, body)
        except OutOfSteps:
            self._allow_for(frame, function, is_cut_short=True)
            return self.unfollowed(frame, arguments)
        finally:
            spent = allowed - state.steps_left
            self._spent[function.node] += spent
            state.steps_left = before - spent
        if ending and not ending.is_certain:
            state.forget(ending.value)
            return None if ending.value is None else UNKNOWN
        return ending.value if ending else None

    def _is_worth_following(self, frame: Frame, function: Function) -> bool:
        if function.module.is_shallow and function.module.package != frame.module.package:
            return False
        if self._state.forks and len(_text_of(function)) > _SHORT_FUNCTION:
            return False
        return self._spent[function.node] < _STEPS_FOR_A_FUNCTION

    def _allow_for(self, frame: Frame, function: Function, *, is_cut_short: bool = False) -> None:
        """Give up on what a function that is not followed could have changed."""
        module, text = function.module, _text_of(function)
        self._walk.patches.suspect(module)
        if is_cut_short or (not module.is_shallow and _BINDS_IN_MODULES.search(text)):
            frame.open_callers()
            module.open()
        for value in function.bound:
            self._state.forget(value)
        if function.node in self._allowed_for:
            return
        self._allowed_for.add(function.node)
        if _BINDS_IN_MODULES.search(text):
            module.open()
        for word in sorted(module.names.keys() & re.findall(r"\w+", text)):
            if word in _outline_of(function).global_names:
                module.names[word] = UNKNOWN
            elif not isinstance(module.names[word], Class):
                self._state.forget(module.names[word])

    def _standard(self, frame: Frame, callee: Standard, args: list[Value], named: Names) -> Value:
        if model := MODELS.get(callee.name):
            named = {name: frame.resolved(value) for name, value in named.items()}
            try:
                return model(frame, *map(frame.resolved, args), **named)
            except (Undecided, TypeError):
                # A TypeError says that the model does not take such arguments.
                pass
        elif _EXCEPTION in (kinds := kinds_of(callee)):
            return Error(kinds)
        for arg in (*args, *named.values()):
            self._state.forget(arg)
        return self._state.doubt()

    def _method(self, frame: Frame, method: Method, args: list[Value], named: Names) -> Value:
        owner = self._state.known(method.owner)
        if owner is UNKNOWN:
            return self.unfollowed(frame, args)
        if not isinstance(owner, Namespace):
            return concrete.called_method(self._state, owner, method.name, args, named)
        if method.name == "update":
            for table in (*args, named):
                pairs = table.items() if isinstance(table, dict) else [(UNKNOWN, UNKNOWN)]
                for name, value in pairs:
                    attributes.put_item(frame, owner, name, value)
        elif method.name in ("setdefault", "__setitem__") and args:
            attributes.put_item(frame, owner, args[0], UNKNOWN)
        return self._state.doubt()

    def _instance(self, frame: Frame, of: Class, args: list[Value], named: Names) -> Value:
        instance = Instance(of)
        if of.find("__init__") is not MISSING:
            self.call(frame, attributes.get(frame, instance, "__init__"), args, named)
        return instance


def _outline_of(function: Function) -> Outline:
    assert function.module.outline is not None
    return function.module.outline


def _text_of(function: Function) -> str:
    return _outline_of(function).text_of(function.node)


def _body_of(function: Function) -> list[ast.stmt] | None:
    node = function.node
    if isinstance(node, ast.Lambda):
        return [ast.Return(node.body, lineno=node.lineno)]
    return _outline_of(function).body(node)


def _is_generator(function: Function) -> bool:
    node = function.node
    return isinstance(node, ast.FunctionDef) and _outline_of(function).is_generator(node)


def _stands_for(module: Module, value: Value) -> bool:
    """Whether a function that is given this value could bind names in the module."""
    if isinstance(value, Opaque):
        return value is module or (isinstance(value, Namespace) and value.module is module)
    return value is module.names.get("__name__")


def _attentive(frame: Frame) -> Frame:
    """A frame at the same place that reads whatever modules it needs."""
    if not frame.is_skimming:
        return frame
    attentive = Frame(frame.walk, frame.module, frame.scope, frame)
    attentive.is_skimming, attentive.line = False, frame.line
    return attentive


def _bound_arguments(function: Function, args: list[Value], named: Names) -> Names | None:
    """The function's parameters with their values. None if the arguments do not fit."""
    parameters = function.node.args
    positional = [each.arg for each in (*parameters.posonlyargs, *parameters.args)]
    expected = [*positional, *(each.arg for each in parameters.kwonlyargs)]
    names = dict(zip(positional, args, strict=False))
    others = {name: value for name, value in named.items() if name not in expected}
    for name in expected[len(names) :]:
        names[name] = named.get(name, function.defaults.get(name, MISSING))
    if parameters.vararg:
        names[parameters.vararg.arg] = tuple(args[len(positional) :])
    elif len(args) > len(positional):
        return None
    if parameters.kwarg:
        names[parameters.kwarg.arg] = others
    elif others:
        return None
    return None if any(value is MISSING for value in names.values()) else names
