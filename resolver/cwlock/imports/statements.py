"""Following statements: the way that the stack decides, or else every way that is possible."""

import ast
import functools
from collections.abc import Callable, Sequence
from typing import Any

from cwlock.imports import concrete
from cwlock.imports.expressions import (
    assign,
    decide,
    defaults_of,
    evaluate,
    function_of,
    items,
    known,
)
from cwlock.imports.frame import Frame
from cwlock.imports.lazy import absolute
from cwlock.imports.state import Exit, Jump, Trial, Way
from cwlock.imports.values import (
    ANY_KIND,
    MISSING,
    UNKNOWN,
    Class,
    Error,
    Harmless,
    Module,
    OpenFile,
    Raised,
    Scope,
    Standard,
    Suppressor,
    Value,
    kinds_of,
)

# A class with one of these decides for itself how its instances are made, or what they hold.
_SPECIAL_METHODS = (
    "__new__",
    "__getattr__",
    "__getattribute__",
    "__setattr__",
    "__init_subclass__",
)
# From this version on, Python evaluates no annotation until it is asked for.
_LAZY_ANNOTATIONS = (3, 14)


def run_block(frame: Frame, statements: Sequence[ast.stmt]) -> Exit | None:
    """Raises what the block certainly would."""
    for place, statement in enumerate(statements):
        frame.state.step()
        frame.line = statement.lineno
        if ending := _RUNNERS.get(type(statement), _pass)(frame, statement):
            rest = functools.partial(run_block, frame, statements[place + 1 :])
            return _unless_left(frame, ending, rest)
    return None


def _unless_left(frame: Frame, ending: Exit, rest: Way) -> Exit | None:
    """Go on after code that has left its block, or that may have."""
    if ending.is_certain:
        return ending
    return frame.state.fork([lambda: ending._replace(is_certain=True), rest])


def _pass(frame: Frame, node: ast.stmt) -> None:
    return None


# Imports


def _import(frame: Frame, node: ast.Import) -> None:
    importer = frame.walk.importer
    for alias in node.names:
        module = importer.imported(frame, alias.name)
        if alias.asname:
            frame.store(alias.asname, _as_attribute(frame, alias.name, module))
        else:
            top = alias.name.partition(".")[0]
            frame.store(top, module if top == alias.name else importer.imported(frame, top))


def _as_attribute(frame: Frame, dotted: str, module: Value) -> Value:
    """`import a.b as c` binds what `a` calls `b`, which need not be the submodule."""
    parent_name, _, last = dotted.rpartition(".")
    parent = frame.walk.importer.modules.get(parent_name)
    return UNKNOWN if parent and parent.names.get(last, module) is not module else module


def _import_from(frame: Frame, node: ast.ImportFrom) -> None:
    lookup, name = frame.walk.lookup, absolute(frame.module, node)
    if name == "__future__":
        frame.module.postpones_annotations |= any(a.name == "annotations" for a in node.names)
    source = frame.walk.importer.imported(frame, name) if name else frame.state.doubt()
    for alias in node.names:
        if alias.name == "*":
            if isinstance(source, Module):
                lookup.import_all(frame, source)
            else:
                frame.module.open()
            continue
        value = UNKNOWN
        if isinstance(source, Module):
            value = lookup.imported_name(frame, source, alias.name)
        elif isinstance(source, Standard):
            value = lookup.in_standard_library(frame, f"{name}.{alias.name}", ImportError)
        frame.store(alias.asname or alias.name, value)


# Bindings


def _assign(frame: Frame, node: ast.Assign) -> None:
    value = evaluate(frame, node.value)
    for target in node.targets:
        assign(frame, target, value)


def _annotated_assign(frame: Frame, node: ast.AnnAssign) -> None:
    if node.value:
        assign(frame, node.target, evaluate(frame, node.value))
    if not frame.scope or frame.scope.is_class:
        _annotate(frame, [node.annotation])


def _annotate(frame: Frame, annotations: Sequence[ast.expr | None]) -> None:
    if frame.module.postpones_annotations or frame.is_skimming:
        return
    if frame.walk.interpreter.version < _LAZY_ANNOTATIONS:
        for annotation in filter(None, annotations):
            evaluate(frame, annotation)


def _augmented_assign(frame: Frame, node: ast.AugAssign) -> None:
    before, other = known(frame, node.target), known(frame, node.value)
    if isinstance(before, Standard):
        # `sys.path += more` changes the list in place.
        assign(frame, node.target, before)
    elif isinstance(before, list) and isinstance(node.op, ast.Add):
        concrete.called_method(frame.state, before, "extend", [other], {})
    else:
        frame.state.forget(before)
        operand = before.copy() if isinstance(before, set | dict) else before
        assign(frame, node.target, concrete.operated(frame.state, node.op, operand, other))


def _delete(frame: Frame, node: ast.Delete) -> None:
    for target in node.targets:
        assign(frame, target, MISSING)


def _global(frame: Frame, node: ast.Global) -> None:
    frame.declared |= dict.fromkeys(node.names, frame.module.names)


def _nonlocal(frame: Frame, node: ast.Nonlocal) -> None:
    scopes = list(frame.scope.and_outer())[1:] if frame.scope else []
    for name in node.names:
        frame.declared[name] = next((s.names for s in scopes if name in s.names), frame.names)


def _function(frame: Frame, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
    decorators = [evaluate(frame, decorator) for decorator in node.decorator_list]
    value: Value = UNKNOWN
    if isinstance(node, ast.FunctionDef):
        value = function_of(frame, node)
    else:
        defaults_of(frame, node.args)
    signature = node.args
    parameters = [*signature.posonlyargs, *signature.args, *signature.kwonlyargs]
    parameters += filter(None, (signature.vararg, signature.kwarg))
    _annotate(frame, [*(parameter.annotation for parameter in parameters), node.returns])
    frame.store(node.name, _decorated(frame, value, decorators))


def _decorated(frame: Frame, value: Value, decorators: list[Value]) -> Value:
    for decorator in reversed(decorators):
        value = frame.walk.calls.call(frame, decorator, [value], {})
    return value


def _class(frame: Frame, node: ast.ClassDef) -> None:
    decorators = [evaluate(frame, decorator) for decorator in node.decorator_list]
    bases = [evaluate(frame, base) for base in node.bases]
    for keyword in node.keywords:
        evaluate(frame, keyword.value)
    scope = Scope({}, frame.closure, is_class=True)
    if not frame.is_skimming:
        run_block(Frame(frame.walk, frame.module, scope, frame), node.body)
    name = f"{frame.module.name}.{node.name}"
    kinds = frozenset([name]).union(*map(kinds_of, bases))
    bases = [b for b in bases if not (isinstance(b, Standard) and b.name == "builtins.object")]
    base = bases[0] if len(bases) == 1 and isinstance(bases[0], Class) else None
    is_special = node.keywords or frame.is_skimming or scope.names.keys() & _SPECIAL_METHODS
    is_plain = not is_special and (base.is_plain if base else not bases)
    made = Class(name, frame.module, scope.names, base, kinds, is_plain)
    frame.store(node.name, _decorated(frame, made, decorators))


def _type_alias(frame: Frame, node: Any) -> None:
    assign(frame, node.name, UNKNOWN)


# Branches and loops


def _if(frame: Frame, node: ast.If) -> Exit | None:
    if not frame.scope and _mentions_type_checking(node.test):
        frame.module.typing_only += node.body
    answer = decide(frame, node.test)
    if answer is not None:
        return run_block(frame, node.body if answer else node.orelse)
    return frame.state.fork(
        [lambda: run_block(frame, node.body), lambda: run_block(frame, node.orelse)]
    )


def _mentions_type_checking(test: ast.expr) -> bool:
    if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.Or):
        return any(map(_mentions_type_checking, test.values))
    return "TYPE_CHECKING" in (getattr(test, "id", ""), getattr(test, "attr", ""))


def _for(frame: Frame, node: ast.For) -> Exit | None:
    elements = items(frame, node.iter)
    if elements is None:
        frame.state.doubt()
        return _any_number_of_turns(frame, node)
    for element in elements:
        assign(frame, node.target, element)
        ending = run_block(frame, node.body)
        if not ending or ending.jump == Jump.CONTINUE:
            continue
        if ending.is_certain:
            return ending if ending.jump == Jump.RETURN else None
        if ending.jump == Jump.BREAK:
            return frame.state.perhaps(lambda: _any_number_of_turns(frame, node))
        return _unless_left(frame, ending, lambda: _any_number_of_turns(frame, node))
    return run_block(frame, node.orelse)


def _while(frame: Frame, node: ast.While) -> Exit | None:
    if decide(frame, node.test) is False:
        return run_block(frame, node.orelse)
    _any_number_of_turns(frame, node)
    # The second time, all that the loop changes is no longer known.
    return _any_number_of_turns(frame, node)


def _any_number_of_turns(frame: Frame, node: ast.For | ast.While) -> Exit | None:
    def turn() -> Exit | None:
        if isinstance(node, ast.For):
            assign(frame, node.target, UNKNOWN)
        ending = run_block(frame, node.body)
        if ending and ending.jump == Jump.RETURN:
            # Another turn could return another value.
            return Exit(Jump.RETURN, UNKNOWN, is_certain=False)
        return None

    ending = frame.state.perhaps(turn)
    last = frame.state.perhaps(lambda: run_block(frame, node.orelse)) if node.orelse else None
    endings = [each for each in (ending, last) if each]
    return frame.state.joined(endings, is_certain=False) if endings else None


def _match(frame: Frame, node: ast.Match) -> Exit | None:
    def case_way(case: ast.match_case) -> Exit | None:
        for pattern in ast.walk(case.pattern):
            if name := getattr(pattern, "name", None) or getattr(pattern, "rest", None):
                frame.store(name, UNKNOWN)
        return run_block(frame, case.body)

    evaluate(frame, node.subject)
    ways: list[Way] = [functools.partial(case_way, case) for case in node.cases]
    return frame.state.fork([*ways, lambda: None])


# Exceptions


def _raise(frame: Frame, node: ast.Raise) -> None:
    """An exception that is raised while an absence is handled is taken to report that absence."""
    handled = frame.handling
    kinds = handled.kinds if handled else frozenset([ANY_KIND])
    if node.exc:
        kinds = kinds_of(known(frame, node.exc))
    raise Raised(kinds, handled.absence if handled else None)


def _assert(frame: Frame, node: ast.Assert) -> None:
    answer = decide(frame, node.test)
    if answer is False:
        raise Raised.of(AssertionError)
    if answer is None:
        frame.state.doubt()


def _try(frame: Frame, node: ast.Try) -> Exit | None:
    try:
        ending = _try_and_handle(frame, node)
    except Raised:
        if last := run_block(frame, node.finalbody):
            return last
        raise
    return run_block(frame, node.finalbody) or ending


def _try_and_handle(frame: Frame, node: ast.Try) -> Exit | None:
    if not node.handlers:
        return run_block(frame, node.body)
    state, doubts = frame.state, frame.state.doubts
    trial = state.trial(lambda: run_block(frame, node.body))
    is_doubtful = state.doubts != doubts
    raised = trial.outcome if isinstance(trial.outcome, Raised) else None
    handler, is_sure = _handler_for(frame, raised, node.handlers) if raised else (None, True)

    def as_seen() -> Exit | None:
        state.keep(trial)
        if isinstance(trial.outcome, Exit):
            return _unless_left(frame, trial.outcome, lambda: run_block(frame, node.orelse))
        if not raised:
            return run_block(frame, node.orelse)
        if not handler:
            raise raised
        return _handle(frame, handler, raised)

    if is_sure and not is_doubtful:
        return as_seen()
    if is_sure and handler and len(node.handlers) == 1:
        # The handler runs in any case, but the block may have been left sooner than was seen.
        state.perhaps(lambda: state.keep(trial))
        return _handle(frame, handler, raised)
    # Something that was not followed may have raised, and then any of the handlers may run.
    others: list[Way] = [functools.partial(_handle, frame, each, raised) for each in node.handlers]
    return state.fork([as_seen, *others])


def _handler_for(
    frame: Frame, raised: Raised, handlers: list[ast.ExceptHandler]
) -> tuple[ast.ExceptHandler | None, bool]:
    """The handler that catches an exception, if any, and whether that is sure."""
    for handler in handlers:
        is_caught = raised.is_caught_by(known(frame, handler.type)) if handler.type else True
        if is_caught is not False:
            return handler, bool(is_caught)
    return None, True


def _handle(frame: Frame, handler: ast.ExceptHandler, raised: Raised | None) -> Exit | None:
    outer = frame.handling
    frame.handling = raised or Raised(frozenset([ANY_KIND]))
    if handler.name:
        frame.store(handler.name, Error(frame.handling.kinds))
    try:
        return run_block(frame, handler.body)
    finally:
        frame.handling = outer


def _with(frame: Frame, node: ast.With) -> Exit | None:
    managers = []
    for item in node.items:
        managers.append(manager := evaluate(frame, item.context_expr))
        if item.optional_vars:
            assign(frame, item.optional_vars, manager if isinstance(manager, OpenFile) else UNKNOWN)
    if all(isinstance(manager, Harmless | OpenFile) for manager in managers):
        return run_block(frame, node.body)
    state, doubts = frame.state, frame.state.doubts
    trial = state.trial(lambda: run_block(frame, node.body))
    suppressors = [manager for manager in managers if isinstance(manager, Suppressor)]
    if suppressors and state.doubts != doubts:
        return state.perhaps(lambda: _as_tried(frame, trial))
    state.keep(trial)
    if not isinstance(trial.outcome, Raised):
        return trial.outcome
    answers = [trial.outcome.is_caught_by(each.classes) for each in suppressors]
    if answers == [False] * len(managers):
        raise trial.outcome
    if True not in answers:
        # An unknown context manager may swallow the exception, or let it pass.
        frame.running.open()
        state.doubt()
    return None


def _as_tried(frame: Frame, trial: Trial) -> Exit | None:
    frame.state.keep(trial)
    return trial.outcome if isinstance(trial.outcome, Exit) else None


def _expression(frame: Frame, node: ast.Expr) -> None:
    evaluate(frame, node.value)


def _return(frame: Frame, node: ast.Return) -> Exit:
    return Exit(Jump.RETURN, evaluate(frame, node.value) if node.value else None)


_RUNNERS: dict[type, Callable[[Frame, Any], Exit | None]] = {
    ast.Import: _import,
    ast.ImportFrom: _import_from,
    ast.Assign: _assign,
    ast.AnnAssign: _annotated_assign,
    ast.AugAssign: _augmented_assign,
    ast.Delete: _delete,
    ast.Global: _global,
    ast.Nonlocal: _nonlocal,
    ast.FunctionDef: _function,
    ast.AsyncFunctionDef: _function,
    ast.ClassDef: _class,
    ast.If: _if,
    ast.For: _for,
    ast.While: _while,
    ast.Match: _match,
    ast.Raise: _raise,
    ast.Assert: _assert,
    ast.Try: _try,
    ast.TryStar: _try,
    ast.With: _with,
    ast.Expr: _expression,
    ast.Return: _return,
    ast.Break: lambda frame, node: Exit(Jump.BREAK),
    ast.Continue: lambda frame, node: Exit(Jump.CONTINUE),
}
# The `type` statement came with Python 3.12.
if type_alias := getattr(ast, "TypeAlias", None):
    _RUNNERS[type_alias] = _type_alias
