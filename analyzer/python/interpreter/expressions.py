"""Expressions."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from analyzer.python.interpreter import calls, loops, operators
from analyzer.python.libraries.formatting import format_value, join_parts
from analyzer.python.runtime.containers import Dict, Sequence, distinct_items
from analyzer.python.runtime.events import Sliced
from analyzer.python.runtime.functions import Scope
from analyzer.python.runtime.merging import Maybe
from analyzer.python.runtime.objects import Slice, Thing, Unknown, scalar
from analyzer.python.terms import NONE, apply, both, either, negation
from analyzer.source import HOLE
from analyzer.values import Origin, Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine


def evaluate(m: Machine, node: ast.expr) -> Thing:
    return _EXPRESSIONS.get(type(node), _unknown)(m, node)


def test(m: Machine, node: ast.expr) -> Value:
    """An expression as a condition, with all the parts that were evaluated among its operands."""
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return negation(test(m, node.operand))
    if not isinstance(node, ast.BoolOp):
        return m.truth(evaluate(m, node))
    is_and = isinstance(node.op, ast.And)
    result = test(m, node.values[0])
    for operand in node.values[1:]:
        goes_on = result if is_and else negation(result)
        if goes_on.known and not goes_on.data:
            break
        found: list[Value] = []
        m.fork(goes_on, lambda: found.append(test(m, operand)), lambda: None)  # noqa: B023
        if found:
            result = (both if is_and else either)(result, found[0])
    return result


def _unknown(m: Machine, node: ast.expr) -> Thing:
    return m.or_unknown(None)


def _constant(m: Machine, node: ast.Constant) -> Thing:
    code = m.scope.code
    if node not in code.constants:
        data = node.value
        if data is None or isinstance(data, int | float) or (isinstance(data, str) and HOLE not in data):
            code.constants[node] = Value(data, Origin.DECLARED, (code.span(node),))
        else:
            code.constants[node] = Value.unknown(spans=(code.span(node),))
    return code.constants[node]


def _name(m: Machine, node: ast.Name) -> Thing:
    return look_up(m, m.scope, node.id)


def look_up(m: Machine, start: Scope, name: str) -> Thing:
    scope: Scope | None = start
    while scope:
        variables = scope.shared.get(name, scope.variables) if scope.shared else scope.variables
        if name in variables:
            if isinstance(variables[name], Maybe) and scope.is_class:
                return m.read(variables, name, lambda: start.module.look_up(m, name))
            return m.read(variables, name)
        scope = scope.parent
    return start.module.look_up(m, name)


def _attribute(m: Machine, node: ast.Attribute) -> Thing:
    owner = evaluate(m, node.value)
    m.node = node
    return m.attribute(owner, node.attr)


def _subscript(m: Machine, node: ast.Subscript) -> Thing:
    owner, key = evaluate(m, node.value), evaluate(m, node.slice)
    m.node = node
    first = key.content.known[0] if isinstance(key, Sequence) and key.content.known else key
    if m.loops and isinstance(first, Slice) and not first.parts[0].known:
        m.record(Sliced(*first.parts[:2]))
    return m.as_object(owner).item(m, key)


def _slice(m: Machine, node: ast.Slice) -> Thing:
    return Slice(*(scalar(evaluate(m, part)) if part else NONE for part in (node.lower, node.upper, node.step)))


def _binary(m: Machine, node: ast.BinOp) -> Thing:
    left, right = evaluate(m, node.left), evaluate(m, node.right)
    m.node = node
    return operators.arithmetic(m, node.op, left, right)


def _unary(m: Machine, node: ast.UnaryOp) -> Thing:
    if isinstance(node.op, ast.Not):
        return apply("not", test(m, node.operand))
    operand = scalar(evaluate(m, node.operand))
    if isinstance(node.op, ast.UAdd):
        return m.compute("+", Value(0, Origin.DERIVED), operand) if isinstance(operand.data, bool) else operand
    if isinstance(node.op, ast.USub) and isinstance(node.operand, ast.Constant) and operand.number is not None:
        return Value(-operand.number, Origin.DECLARED, (m.scope.code.span(node),))
    return m.compute("negative" if isinstance(node.op, ast.USub) else "invert", operand)


def _boolean(m: Machine, node: ast.BoolOp, start: int = 0) -> Thing:
    left = evaluate(m, node.values[start])
    if start + 1 == len(node.values):
        return left
    is_and = isinstance(node.op, ast.And)
    truth = m.truth(left)
    result = m.fork(truth if is_and else negation(truth), lambda: _boolean(m, node, start + 1), lambda: left)
    if left is truth and isinstance(result, Value) and result.operation == "if" and result.operands[2] is left:
        return apply("and" if is_and else "or", truth, result.operands[1])
    return result


def _comparison(m: Machine, node: ast.Compare) -> Thing:
    left = evaluate(m, node.left)
    result: Value | None = None
    for operator, operand in zip(node.ops, node.comparators, strict=True):
        right = evaluate(m, operand)
        m.node = node
        outcome = operators.compare(m, operator, left, right)
        result, left = outcome if result is None else both(result, outcome), right
        if result.known and not result.data:
            break
    return NONE if result is None else result


def _conditional(m: Machine, node: ast.IfExp) -> Thing:
    return m.fork(test(m, node.test), lambda: evaluate(m, node.body), lambda: evaluate(m, node.orelse))


def spread(m: Machine, nodes: list[ast.expr]) -> tuple[list[Thing], bool]:
    """The items up to the first `*` of something unknown, and whether there is one."""
    items: list[Thing] = []
    is_open = False
    for node in nodes:
        more = m.elements(evaluate(m, node.value)) if isinstance(node, ast.Starred) else [evaluate(m, node)]
        is_open = is_open or more is None
        items += [] if is_open or more is None else more
    return items, is_open


def _sequence(m: Machine, node: ast.List | ast.Tuple | ast.Set) -> Thing:
    items, is_open = spread(m, node.elts)
    m.spend(len(items) // 10)
    if isinstance(node, ast.Set):
        distinct = distinct_items(items)
        return Sequence(distinct or (), "set", is_open or distinct is None)
    made = Sequence(items, "list" if isinstance(node, ast.List) else "tuple", is_open)
    if isinstance(node, ast.List) and m.scope.function is None:
        m.imports.note_container(made.state, not items)
    return made


def _dict(m: Machine, node: ast.Dict) -> Thing:
    made = Dict()
    m.spend(len(node.keys) // 10)
    for key_node, value_node in zip(node.keys, node.values, strict=True):
        if key_node is None:
            made.update(m, m.as_dict(evaluate(m, value_node)) or Dict(opened_by=m.unknown()))
        else:
            key = evaluate(m, key_node)
            made.set_item(m, key, evaluate(m, value_node))
    m.imports.note_container(made.entries, not made.entries)
    return made


def _formatted(m: Machine, node: ast.FormattedValue) -> Thing:
    thing = evaluate(m, node.value)
    specification = scalar(evaluate(m, node.format_spec)) if node.format_spec else None
    return format_value(m, thing, specification, chr(node.conversion) if node.conversion > 0 else "")


def _joined(m: Machine, node: ast.JoinedStr) -> Thing:
    # Python 3.10 gives the parts of an f-string no places of their own.
    parts = [
        Value(part.value, Origin.DERIVED) if isinstance(part, ast.Constant) else scalar(evaluate(m, part))
        for part in node.values
    ]
    return join_parts(parts)


def _named(m: Machine, node: ast.NamedExpr) -> Thing:
    thing = evaluate(m, node.value)
    scope = m.scope
    while scope.is_comprehension:
        scope = scope.parent or scope.module.scope
    m.inside(scope, lambda: m.assign(node.target, thing))
    return thing


def _yield(m: Machine, node: ast.Yield | ast.YieldFrom) -> Thing:
    thing = evaluate(m, node.value) if node.value else NONE
    m.node = node
    if visit := m.scope.on_yield:
        if isinstance(node, ast.Yield):
            visit(thing)
        else:
            m.as_object(thing).iterate(m, visit)
    return Unknown()


_EXPRESSIONS: dict[type, Callable[[Machine, Any], Thing]] = {
    ast.Constant: _constant,
    ast.Name: _name,
    ast.Attribute: _attribute,
    ast.Subscript: _subscript,
    ast.Slice: _slice,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.BoolOp: _boolean,
    ast.Compare: _comparison,
    ast.IfExp: _conditional,
    ast.Dict: _dict,
    ast.FormattedValue: _formatted,
    ast.JoinedStr: _joined,
    ast.NamedExpr: _named,
    ast.Call: lambda m, node: calls.evaluate_call(m, node),
    ast.Lambda: lambda m, node: calls.define(m, node),
    ast.Await: lambda m, node: evaluate(m, node.value),
    **dict.fromkeys((ast.List, ast.Tuple, ast.Set), _sequence),
    **dict.fromkeys((ast.Yield, ast.YieldFrom), _yield),
    **dict.fromkeys(
        (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp), lambda m, node: loops.comprehend(m, node)
    ),
}
