"""Python's operations on numbers, texts and truth values, as Values that remember their operands.

An unknown result keeps its operands too, so `(i + 1) % 4 == 0` can be taken apart or computed again for any `i`.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from enum import Enum
from typing import Any

from analyzer.python.limits import MAX_INTEGER_BITS, MAX_TERM_SIZE, MAX_TEXT_LENGTH
from analyzer.values import Origin, Value

NONE = Value(None, Origin.DERIVED)
TRUE = Value(True, Origin.DERIVED)
FALSE = Value(False, Origin.DERIVED)
NOT_FOLLOWED = "not followed"
_MOST_NEEDS = 3


class Term(Value):
    __slots__ = ("size",)
    size: int


class Role(Enum):
    INDEX = "the passes that a loop has finished, from 0; the subject is the Loop"
    CARRIED = "a variable at the start of a pass of a loop that changes it; the subject is a Carried"
    FINAL = "such a variable after the loop; the subject is the same Carried"
    LENGTH = "len() of the subject"
    OBJECT = "the subject, an object, used as a number or a condition"
    EXCEPTION = "whether something unknown raised the exception that a handler catches; the subject is its Span"
    MODELLED = "whatever the library's model that made it says"


class Symbol(Value):
    """An unknown value that stands for something. `but` and `of` make a plain Value of it."""

    __slots__ = ("role", "subject")

    def __init__(self, role: Role, subject: Any, *needs: str) -> None:
        super().__init__(None, Origin.DERIVED)
        self.known = False
        self.needs = needs
        self.role = role
        self.subject = subject


class TooLarge(Exception):
    pass


def constant(data: object) -> Value:
    return Value(data, Origin.DERIVED)


def not_followed(need: str) -> Value:
    """What a setting holds after code that is not followed may have changed it."""
    return Value.unknown(need).but(operation=NOT_FOLLOWED)


def _multiply(left: Any, right: Any) -> Any:
    text, count = (left, right) if isinstance(left, str) else (right, left)
    if isinstance(text, str) and isinstance(count, int) and len(text) * count > MAX_TEXT_LENGTH:
        raise TooLarge
    return left * right


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(base, int) and isinstance(exponent, int) and abs(base) > 1 and exponent > MAX_INTEGER_BITS:
        raise TooLarge
    return base**exponent


def _shift(number: Any, bits: Any) -> Any:
    if bits > MAX_INTEGER_BITS:
        raise TooLarge
    return number << bits


def _round(number: Any, digits: Any = None) -> Any:
    if digits is not None and abs(digits) > MAX_INTEGER_BITS:
        raise TooLarge
    return round(number, digits)


OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "−": operator.sub,
    "×": _multiply,
    "÷": operator.truediv,
    "mod": operator.mod,
    "pow": _power,
    "<<": _shift,
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "negative": operator.neg,
    "invert": operator.invert,
    "not": operator.not_,
    "bool": bool,
    "abs": abs,
    "floor": math.floor,
    "ceil": math.ceil,
    "int": int,
    "float": float,
    "round": _round,
    "max": max,
    "min": min,
    "is": lambda left, right: type(left) is type(right) and left == right,
    "in": lambda item, *items: item in items,
    "and": lambda left, right: left and right,
    "or": lambda left, right: left or right,
    "if": lambda condition, then, otherwise: then if condition else otherwise,
    # An f-string or the like: its parts, joined.
    "text": lambda *parts: "".join(map(str, parts)),
}


def size_of(value: Value) -> int:
    return value.size if isinstance(value, Term) else 1 + sum(map(size_of, value.operands))


def term(data: object, operation: str, *operands: Value, known: bool = True) -> Value:
    """A result that the caller has worked out."""
    result = Term(data, Origin.DERIVED)
    size = 1 + sum(map(size_of, operands))
    if size <= MAX_TERM_SIZE:
        result.operation, result.operands, result.size = operation, operands, size
    else:
        result.size = 1
        if known and any(operand.rests_on(Origin.ASSUMED) for operand in operands):
            result.origin = Origin.ASSUMED
    if not known or not _fits(data):
        result.data, result.known = None, False
        result.needs = tuple(dict.fromkeys(need for operand in operands for need in operand.needs))[:_MOST_NEEDS]
    return result


def _fits(data: object) -> bool:
    if isinstance(data, str):
        return len(data) <= MAX_TEXT_LENGTH
    return data.bit_length() <= MAX_INTEGER_BITS if isinstance(data, int) else not isinstance(data, complex)


def apply(operation: str, *operands: Value) -> Value:
    """Raises what Python would: ArithmeticError, TypeError or ValueError."""
    if operation == "//":
        return _floor_division(*operands)
    if all(operand.known for operand in operands):
        try:
            return term(OPERATIONS[operation](*(operand.data for operand in operands)), operation, *operands)
        except TooLarge:
            pass
    elif operation == "if" and operands[0].known:
        return operands[1] if operands[0].data else operands[2]
    elif operation in ("and", "or") and operands[0].known:
        return operands[1] if bool(operands[0].data) == (operation == "and") else operands[0]
    return term(None, operation, *operands, known=False)


def _floor_division(left: Value, right: Value) -> Value:
    """It is remembered as floor(left ÷ right), as the reports write it."""
    quotient = apply("÷", left, right)
    return term(left.data // right.data if quotient.known else None, "floor", quotient, known=quotient.known)


def negation(condition: Value) -> Value:
    if condition.operation == "not" and not condition.known:
        return condition.operands[0]
    return apply("not", condition)


def both(left: Value, right: Value) -> Value:
    """`left and right` as a condition: false if either is known to be."""
    return _connect("and", left, right, decisive=False)


def either(left: Value, right: Value) -> Value:
    return _connect("or", left, right, decisive=True)


def _connect(operation: str, left: Value, right: Value, decisive: bool) -> Value:
    if left.known == right.known:
        return apply(operation, left, right)
    known, other = (left, right) if left.known else (right, left)
    return known if bool(known.data) == decisive else other


def all_of(conditions: tuple[Value, ...]) -> Value:
    result = conditions[0] if conditions else TRUE
    for condition in conditions[1:]:
        result = both(result, condition)
    return result


def recompute(value: Value, replace: Callable[[Value], Value | None]) -> Value:
    """The same sum with other inputs. `replace` is asked about each part, outermost first; None keeps the part."""
    if (replacement := replace(value)) is not None:
        return replacement
    operands = [recompute(operand, replace) for operand in value.operands]
    if all(new is old for new, old in zip(operands, value.operands, strict=True)):
        return value
    if value.operation in OPERATIONS:
        try:
            return apply(value.operation, *operands)
        except (ArithmeticError, TypeError, ValueError):
            pass
    return term(None, value.operation, *operands, known=False)


def symbols(value: Value) -> Iterator[Symbol]:
    if isinstance(value, Symbol):
        yield value
    for operand in value.operands:
        yield from symbols(operand)


def as_setting(value: Value, key: str) -> Value:
    """A value that the program stores under a name, as the setting of that name."""
    if value.key or not value.known:
        return value
    if not value.operands:
        return value.but(key=key)
    if value.operation in OPERATIONS and any(leaf.key for leaf in value.leaves()):
        return value
    origin = Origin.ASSUMED if value.rests_on(Origin.ASSUMED) else Origin.DECLARED
    spans = next((leaf.spans for leaf in value.leaves() if leaf.spans), ())
    return Value(value.data, origin, spans, key)
