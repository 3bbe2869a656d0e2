"""The value of an expression, as far as it can be known."""

import ast
import re
from collections.abc import Callable
from typing import Any

from cwlock.imports import attributes, concrete
from cwlock.imports.frame import Frame
from cwlock.imports.state import Exit, Jump
from cwlock.imports.values import (
    MISSING,
    UNKNOWN,
    Function,
    Harmless,
    Names,
    Namespace,
    Opaque,
    Partial,
    Raised,
    Scope,
    Standard,
    Undecided,
    Value,
)

_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_LOGGING = re.compile(r"_?(?i:log|logger)\.(debug|info|warn|warning|error)(_once)?")


def evaluate(frame: Frame, node: ast.expr) -> Value:
    """Raises what the expression certainly would."""
    return _EVALUATORS.get(type(node), _unknown)(frame, node)


def known(frame: Frame, node: ast.expr) -> Value:
    """As `evaluate`, for a value that is going to be looked at, and not just passed on."""
    return frame.resolved(evaluate(frame, node))


def items(frame: Frame, node: ast.expr) -> list[Value] | None:
    """What a loop over the expression would give, if that is known."""
    return frame.walk.calls.items_of(frame, known(frame, node))


def decide(frame: Frame, node: ast.expr) -> bool | None:
    """Whether a condition holds. `unknown and False` is decided, though its value is not."""
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        answer = decide(frame, node.operand)
        return None if answer is None else not answer
    if not isinstance(node, ast.BoolOp):
        return concrete.truth(known(frame, node))
    decisive, is_sure = isinstance(node.op, ast.Or), True
    for operand in node.values:
        if is_sure:
            answer = decide(frame, operand)
        else:
            answer = _if_reached(frame, lambda: decide(frame, operand))  # noqa: B023
        if answer is decisive:
            return decisive
        is_sure = is_sure and isinstance(answer, bool)
    return not decisive if is_sure else None


def assign(frame: Frame, target: ast.expr, value: Value) -> None:
    """Bind the target of an assignment or a loop. The value MISSING deletes it."""
    if isinstance(target, ast.Name):
        frame.store(target.id, value)
    elif isinstance(target, ast.Attribute):
        attributes.put(frame, evaluate(frame, target.value), target.attr, value)
    elif isinstance(target, ast.Subscript):
        owner, key = known(frame, target.value), known(frame, target.slice)
        if isinstance(owner, Standard) and owner.name == "os.environ" and isinstance(key, str):
            frame.walk.variables.add(key)
        attributes.put_item(frame, owner, key, value)
    elif isinstance(target, ast.Starred):
        assign(frame, target.value, value)
    elif isinstance(target, ast.Tuple | ast.List):
        values = _unpacked(frame, target.elts, value)
        for inner, each in zip(target.elts, values, strict=True):
            assign(frame, inner, each)


def function_of(frame: Frame, node: ast.FunctionDef | ast.Lambda) -> Function:
    return Function(node, frame.module, frame.closure, defaults_of(frame, node.args))


def defaults_of(frame: Frame, parameters: ast.arguments) -> Names:
    positional = [*parameters.posonlyargs, *parameters.args]
    with_default = positional[len(positional) - len(parameters.defaults) :]
    pairs = zip(
        [*with_default, *parameters.kwonlyargs],
        [*parameters.defaults, *parameters.kw_defaults],
        strict=True,
    )
    return {parameter.arg: evaluate(frame, default) for parameter, default in pairs if default}


def _unpacked(frame: Frame, targets: list[ast.expr], value: Value) -> list[Value]:
    if value is MISSING:
        return [MISSING] * len(targets)
    values = concrete.items(frame.resolved(value))
    has_star = any(isinstance(target, ast.Starred) for target in targets)
    if values is not None and len(values) == len(targets) and not has_star:
        return values
    frame.state.forget(value)
    return [frame.state.doubt()] * len(targets)


def _if_reached(frame: Frame, compute: Callable[[], Value]) -> Value:
    """The value of something that may not be evaluated at all."""
    ending = frame.state.perhaps(lambda: Exit(Jump.RETURN, compute()))
    return ending.value if ending else UNKNOWN


def _unknown(frame: Frame, node: ast.expr) -> Value:
    return frame.state.doubt()


def _attribute(frame: Frame, node: ast.Attribute) -> Value:
    owner = evaluate(frame, node.value)
    frame.line = node.lineno
    return attributes.get(frame, owner, node.attr)


def _subscript(frame: Frame, node: ast.Subscript) -> Value:
    owner = evaluate(frame, node.value)
    return attributes.get_item(frame, frame.state.known(owner), evaluate(frame, node.slice))


def _slice(frame: Frame, node: ast.Slice) -> Value:
    bounds = (node.lower, node.upper, node.step)
    return slice(*(bound and evaluate(frame, bound) for bound in bounds))


def _call(frame: Frame, node: ast.Call) -> Value:
    calls, callee = frame.walk.calls, _callee(frame, node.func)
    args, are_known = _elements(frame, node.args)
    named = {}
    for keyword in node.keywords:
        value = evaluate(frame, keyword.value)
        if keyword.arg:
            named[keyword.arg] = value
        elif isinstance(frame.state.known(value), dict) and all(type(k) is str for k in value):
            named |= value
        else:
            are_known = False
    frame.line = node.lineno
    if frame.walk.question.broken and isinstance(node.func, ast.Attribute | ast.Name):
        name = node.func.id if isinstance(node.func, ast.Name) else node.func.attr
        calls.note_library(frame, name, args)
    if not are_known:
        return calls.with_unknown_arguments(frame, callee, [*args, *named.values()])
    return calls.call(frame, callee, args, named)


def _callee(frame: Frame, node: ast.expr) -> Value:
    """A call such as `logger.info(...)` is taken for what it looks like."""
    match node:
        case ast.Attribute(ast.Name(name), method) if _LOGGING.fullmatch(f"{name}.{method}"):
            return Harmless()
    return evaluate(frame, node)


def _elements(frame: Frame, nodes: list[ast.expr]) -> tuple[list[Value], bool]:
    """The values in a list or a call, and whether that is all of them."""
    values: list[Value] = []
    are_all = True
    for node in nodes:
        if isinstance(node, ast.Starred):
            spread = concrete.items(known(frame, node.value))
            are_all = are_all and spread is not None and len(values) < concrete.MAX_ITEMS
            values += spread if spread and are_all else ()
        else:
            values.append(evaluate(frame, node))
    return values, are_all


def _collection(frame: Frame, node: ast.List | ast.Tuple | ast.Set) -> Value:
    values, are_all = _elements(frame, node.elts)
    kind = {ast.List: list, ast.Tuple: tuple, ast.Set: set}[type(node)]
    return _built(frame, kind, values, are_all)


def _dict(frame: Frame, node: ast.Dict) -> Value:
    pairs, are_all = [], True
    for key, value in zip(node.keys, node.values, strict=True):
        if key:
            pairs.append((evaluate(frame, key), evaluate(frame, value)))
        elif isinstance(spread := known(frame, value), dict):
            pairs += spread.items()
        else:
            are_all = False
    return _built(frame, dict, pairs, are_all)


def _built(frame: Frame, kind: type, values: list[Value], are_all: bool) -> Value:
    if are_all:
        try:
            return kind(values)
        except (Undecided, TypeError):
            pass
    frame.state.forget(values)
    return UNKNOWN


def _comprehension(frame: Frame, node: _Comprehension) -> Value:
    inner = Frame(frame.walk, frame.module, Scope({}, frame.scope), frame)
    inner.line = frame.line
    values: list[Value] = []
    if isinstance(node, ast.GeneratorExp):
        # A generator need not be run to its end, or at all.
        trial = frame.state.trial(lambda: Exit(Jump.RETURN, _fill(inner, node, 0, values)))
        if isinstance(trial.outcome, Raised):
            return frame.state.doubt()
        frame.state.keep(trial)
        are_all = bool(trial.outcome and trial.outcome.value)
    else:
        are_all = _fill(inner, node, 0, values)
    kind = {ast.SetComp: set, ast.DictComp: dict}.get(type(node), list)
    return _built(frame, kind, values, are_all)


def _fill(frame: Frame, node: _Comprehension, level: int, values: list[Value]) -> bool:
    """Run a comprehension's loops from `level` inwards. False if some values are not known."""
    if level == len(node.generators):
        if isinstance(node, ast.DictComp):
            values.append((evaluate(frame, node.key), evaluate(frame, node.value)))
        else:
            values.append(evaluate(frame, node.elt))
        return True
    loop = node.generators[level]
    elements = items(frame, loop.iter)
    are_all = elements is not None
    for element in [UNKNOWN] if elements is None else elements:
        frame.state.step()
        assign(frame, loop.target, element)
        is_taken = decide(frame, ast.BoolOp(ast.And(), loop.ifs)) if loop.ifs else True
        if is_taken and elements is not None:
            are_all = _fill(frame, node, level + 1, values) and are_all
        elif is_taken is not False:
            _if_reached(frame, lambda: _fill(frame, node, level + 1, values))
            are_all = False
    return are_all


def _bool_op(frame: Frame, node: ast.BoolOp) -> Value:
    decisive = isinstance(node.op, ast.Or)
    for place, operand in enumerate(node.values[:-1]):
        value = known(frame, operand)
        answer = concrete.truth(value)
        if answer is decisive:
            return value
        if answer is None:
            rest = ast.BoolOp(node.op, node.values[place + 1 :])
            frame.state.forget(_if_reached(frame, lambda: _bool_op(frame, rest)))  # noqa: B023
            return UNKNOWN
    return evaluate(frame, node.values[-1])


def _unary_op(frame: Frame, node: ast.UnaryOp) -> Value:
    if isinstance(node.op, ast.Not):
        answer = decide(frame, node)
        return UNKNOWN if answer is None else answer
    value = evaluate(frame, node.operand)
    return -value if isinstance(node.op, ast.USub) and isinstance(value, int) else UNKNOWN


def _bin_op(frame: Frame, node: ast.BinOp) -> Value:
    # Most uses of `|` join types in annotations, which are not worth looking up.
    value_of = evaluate if isinstance(node.op, ast.BitOr) else known
    left, right = value_of(frame, node.left), value_of(frame, node.right)
    state = frame.state
    return concrete.operated(state, node.op, state.known(left), state.known(right))


def _compare(frame: Frame, node: ast.Compare) -> Value:
    left, result = known(frame, node.left), True
    for op, comparator in zip(node.ops, node.comparators, strict=True):
        right = known(frame, comparator)
        is_modules = isinstance(right, Standard) and right.name == attributes.MODULES
        if isinstance(op, ast.In | ast.NotIn) and (is_modules or isinstance(right, Namespace)):
            answer = attributes.has_item(frame, right, left)
            answer = answer if answer is UNKNOWN else answer == isinstance(op, ast.In)
        else:
            answer = concrete.compared(frame.state, op, left, right)
        if answer is False:
            return False
        if isinstance(answer, Opaque):
            result = False
        left = right
    return result or UNKNOWN


def _if_exp(frame: Frame, node: ast.IfExp) -> Value:
    answer = decide(frame, node.test)
    if answer is not None:
        return evaluate(frame, node.body if answer else node.orelse)
    ending = frame.state.fork(
        [
            lambda: Exit(Jump.RETURN, evaluate(frame, node.body)),
            lambda: Exit(Jump.RETURN, evaluate(frame, node.orelse)),
        ]
    )
    return ending.value if ending else UNKNOWN


def _formatted_value(frame: Frame, node: ast.FormattedValue) -> Value:
    value = evaluate(frame, node.value)
    is_plain = node.conversion in (-1, ord("s")) and not node.format_spec
    return concrete.text(value) if is_plain else Partial("")


def _named_expr(frame: Frame, node: ast.NamedExpr) -> Value:
    value = evaluate(frame, node.value)
    assign(frame, node.target, value)
    return value


def _yield(frame: Frame, node: ast.Yield | ast.YieldFrom) -> Value:
    if isinstance(node, ast.YieldFrom):
        values = items(frame, node.value)
    else:
        values = [evaluate(frame, node.value) if node.value else None]
    concrete.changed(frame.state, frame.yielded, list.extend, UNKNOWN if values is None else values)
    return UNKNOWN


_EVALUATORS: dict[type, Callable[[Frame, Any], Value]] = {
    ast.Constant: lambda frame, node: node.value,
    ast.Name: lambda frame, node: frame.load(node.id),
    ast.Attribute: _attribute,
    ast.Subscript: _subscript,
    ast.Slice: _slice,
    ast.Call: _call,
    ast.List: _collection,
    ast.Tuple: _collection,
    ast.Set: _collection,
    ast.Dict: _dict,
    ast.ListComp: _comprehension,
    ast.SetComp: _comprehension,
    ast.DictComp: _comprehension,
    ast.GeneratorExp: _comprehension,
    ast.BoolOp: _bool_op,
    ast.UnaryOp: _unary_op,
    ast.BinOp: _bin_op,
    ast.Compare: _compare,
    ast.IfExp: _if_exp,
    ast.JoinedStr: lambda frame, node: concrete.joined([evaluate(frame, v) for v in node.values]),
    ast.FormattedValue: _formatted_value,
    ast.NamedExpr: _named_expr,
    ast.Lambda: function_of,
    ast.Yield: _yield,
    ast.YieldFrom: _yield,
}
