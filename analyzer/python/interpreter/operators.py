"""Arithmetic and comparisons, on any two things."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from analyzer.python.limits import MAX_ITEMS
from analyzer.python.runtime.classes import Class, Instance
from analyzer.python.runtime.containers import Dict, NotKnown, Sequence, to_key, to_python
from analyzer.python.runtime.functions import Function
from analyzer.python.runtime.merging import Choice
from analyzer.python.runtime.objects import Call, Object, Thing, Unknown, integer_of, is_none, name_of, scalar, text_of
from analyzer.python.terms import FALSE, OPERATIONS, TRUE, apply, both, constant, negation, term
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

_ARITHMETIC: dict[type, tuple[str, str]] = {
    ast.Add: ("+", "add"),
    ast.Sub: ("−", "sub"),
    ast.Mult: ("×", "mul"),
    ast.Div: ("÷", "truediv"),
    ast.FloorDiv: ("//", "floordiv"),
    ast.Mod: ("mod", "mod"),
    ast.Pow: ("pow", "pow"),
    ast.BitOr: ("|", "or"),
    ast.LShift: ("<<", "lshift"),
    ast.RShift: (">>", "rshift"),
    ast.BitAnd: ("&", "and"),
    ast.BitXor: ("^", "xor"),
    ast.MatMult: ("@", "matmul"),
}
_ORDERS: dict[type, str] = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_SET_METHODS = {"|": "union", "&": "intersection", "−": "difference"}
_BUILTIN_TYPES = frozenset(("int", "float", "str", "bool", "list", "tuple", "dict", "set", "NoneType", "bytes"))


def compute(m: Machine, operation: str, *operands: Value) -> Value:
    try:
        result = apply(operation, *operands)
    except ZeroDivisionError as error:
        return scalar(m.fail("ZeroDivisionError", str(error), operands[-1]))
    except (ArithmeticError, TypeError, ValueError) as error:
        return scalar(m.fail(type(error).__name__, str(error), *operands))
    if not result.known:
        m.risks += 1
    return result


def arithmetic(m: Machine, operator: ast.operator, left: Thing, right: Thing) -> Thing:
    operation, method = _ARITHMETIC[type(operator)]
    if operation == "mod" and text_of(left) is not None:
        return m.call(m.attribute(left, "__mod__"), Call((right,)))
    if operation == "@":
        return Unknown(is_library=True)
    if isinstance(left, Value) and isinstance(right, Value):
        is_joined = operation == "+" and any(
            text_of(one) is not None or one.operation == "text" for one in (left, right)
        )
        return compute(m, "text" if is_joined and not (left.known and right.known) else operation, left, right)
    if isinstance(left, Instance) and (result := left.special(m, f"__{method}__", right)) is not None:
        return result
    if isinstance(left, Object) and hasattr(left, f"do___{method}__"):
        return m.call_method(left, f"__{method}__", right)
    if isinstance(right, Instance) and (result := right.special(m, f"__r{method}__", left)) is not None:
        return result
    if hasattr(right, f"do___r{method}__"):
        return m.call_method(right, f"__r{method}__", left)
    if isinstance(left, Sequence | Dict) or isinstance(right, Sequence):
        return _on_containers(m, operation, left, right)
    return compute(m, operation, scalar(left), scalar(right))


def _on_containers(m: Machine, operation: str, left: Thing, right: Thing) -> Thing:
    if isinstance(left, Dict) and operation == "|":
        merged = left.copy(m)
        m.call_method(merged, "update", right)
        return merged
    if isinstance(left, Sequence) and left.type_name == "set" and operation in _SET_METHODS:
        return m.call_method(left, _SET_METHODS[operation], right)
    if isinstance(left, Sequence) and operation == "+":
        joined = Sequence(left.content.known, left.type_name, left.content.is_open)
        joined.extend(m, right.elements(m) if isinstance(right, Sequence) else None)
        return joined
    items, count = (left, integer_of(right)) if isinstance(left, Sequence) else (right, integer_of(left))
    if isinstance(items, Sequence) and operation == "×" and count is not None:
        known, is_open = items.content
        if is_open or len(known) * count > MAX_ITEMS:
            return Sequence((), items.type_name, True)
        m.spend(len(known) * max(count, 0) // 50)
        return Sequence(known * max(count, 0) if known else (), items.type_name)
    m.risks += 1
    return m.or_unknown(None)


def compare(m: Machine, operator: ast.cmpop, left: Thing, right: Thing) -> Value:
    kind = type(operator)
    if kind in _ORDERS:
        if isinstance(left, Sequence) and isinstance(right, Sequence):
            try:
                return constant(OPERATIONS[_ORDERS[kind]](to_python(left), to_python(right)))
            except (NotKnown, TypeError):
                m.risks += 1
                return m.unknown()
        return compute(m, _ORDERS[kind], scalar(left), scalar(right))
    if kind is ast.NotEq and isinstance(left, Value) and isinstance(right, Value):
        return apply("!=", left, right)
    if kind in (ast.In, ast.NotIn):
        result = m.as_object(right).contains(m, left)
    else:
        result = identical(m, left, right) if kind in (ast.Is, ast.IsNot) else equal(m, left, right)
    return negation(result) if kind in (ast.NotIn, ast.IsNot, ast.NotEq) else result


def identical(m: Machine, left: Thing, right: Thing) -> Value:
    if isinstance(left, Value) and isinstance(right, Value):
        return FALSE if is_none(right) and is_never_none(left) else apply("is", left, right)
    if left is right:
        return TRUE
    if _are_types(left, right):
        return FALSE
    for one, other in ((left, right), (right, left)):
        if isinstance(one, Choice):
            return scalar(one.each(m, lambda option, other=other: identical(m, option, other)))  # type: ignore[misc]
        if isinstance(one, Unknown):
            is_something = one.is_instance or (one.is_imported and m.libraries.function(one.name) is not None)
            return FALSE if is_none(other) and is_something else apply("is", one.scalar(), scalar(other))
        if isinstance(one, Value) and not one.known:
            return m.unknown()
    return FALSE


def _are_types(*things: Thing) -> bool:
    """As in `type(x) == dict`."""
    return all(name_of(one) in _BUILTIN_TYPES or isinstance(one, Class) for one in things)


def is_never_none(value: Value) -> bool:
    """Whether an unknown value is at least known to be a number or a text."""
    if value.known:
        return False
    if value.operation == "if":
        return all(one.data is not None or is_never_none(one) for one in value.operands[1:])
    return value.operation in ("+", "−", "×", "÷", "floor", "ceil", "int", "float", "text", "mod", "argument")


def equal(m: Machine, left: Thing, right: Thing) -> Value:
    if isinstance(left, Value) and isinstance(right, Value):
        return apply("==", left, right)
    if left is right and not isinstance(left, Unknown | Sequence | Dict):
        return TRUE
    if _are_types(left, right):
        return constant(left is right)
    for one, other in ((left, right), (right, left)):
        if isinstance(one, Choice):
            return scalar(one.each(m, lambda option, other=other: equal(m, option, other)))  # type: ignore[misc]
    if isinstance(left, Sequence) and isinstance(right, Sequence):
        return _equal_sequences(m, left, right)
    if isinstance(left, Dict) and isinstance(right, Dict):
        try:
            return constant(to_python(left) == to_python(right))
        except NotKnown:
            return m.unknown()
    if _is_plain(m, left) and _is_plain(m, right) and not (scalar(left).known and scalar(right).known):
        return term(False, "equal", *(one for one in (left, right) if isinstance(one, Value)))
    return apply("==", scalar(left), scalar(right))


def _is_plain(m: Machine, thing: Thing) -> bool:
    """Whether it is known, and equals nothing of another kind."""
    if isinstance(thing, Instance):
        return thing.is_unique
    return thing.known if isinstance(thing, Value) else isinstance(thing, Sequence | Dict | Class | Function)


def _equal_sequences(m: Machine, left: Sequence, right: Sequence) -> Value:
    first, second = left.elements(m), right.elements(m)
    if first is None or second is None:
        return m.unknown()
    if left.type_name != right.type_name or len(first) != len(second):
        return FALSE
    if left.type_name == "set":
        return constant(set(map(to_key, first)) == set(map(to_key, second)))
    result = TRUE
    for pair in zip(first, second, strict=True):
        m.spend()
        result = both(result, equal(m, *pair))
    return result
