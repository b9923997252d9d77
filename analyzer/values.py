"""Values that know where they came from.

Arithmetic on them records the operation, so the sum that a report prints is the sum that was computed. Unknown
spreads, and remembers what would settle it.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from enum import Enum
from fractions import Fraction
from typing import Any

from analyzer.source import Span

Number = int | float | Fraction
MAX_NUMBER = 2**63


class Origin(str, Enum):
    DECLARED = "declared"  # in a script or a config
    GIVEN = "given"  # to analyze: an option, a directive or the project's settings
    DEFAULT = "default"
    OBSERVED = "observed"  # in a log
    COUNTED = "counted"  # in a data file
    ASSUMED = "assumed"
    DERIVED = "derived"


class Value:
    """A setting or a quantity: known, within bounds, or unknown. Never changed once made.

    `data` is a number, a text, a truth value, None (a null), or a list or dict of Values. `spans` start with the
    place where it is written, and go on to the variables that it came through. `key` is the setting that it is.
    """

    __slots__ = ("bounds", "data", "key", "known", "needs", "operands", "operation", "origin", "spans", "unit", "whole")

    def __init__(
        self, data: Any, origin: Origin = Origin.DECLARED, spans: tuple[Span, ...] = (), key: str = "", unit: str = ""
    ) -> None:
        self.data = data
        self.origin = origin
        self.spans = spans
        self.key = key
        self.unit = unit
        self.known = True
        self.needs: tuple[str, ...] = ()
        self.bounds: tuple[Number, Number] | None = None
        self.operation = ""
        self.operands: tuple[Value, ...] = ()
        # Later sums print a whole value as one number, and not as the sum that made it.
        self.whole = False

    @staticmethod
    def unknown(*needs: str, spans: tuple[Span, ...] = (), key: str = "", unit: str = "") -> Value:
        """`needs` name what would settle it: a variable, an option such as `--dataset-size`, or a file."""
        value = Value(None, Origin.DECLARED if spans else Origin.DERIVED, spans, key, unit)
        value.known = False
        value.needs = needs
        return value

    @staticmethod
    def between(low: Number, high: Number, origin: Origin, spans: tuple[Span, ...] = (), unit: str = "") -> Value:
        if low == high:
            return Value(low, origin, spans, unit=unit)
        return Value.unknown(spans=spans, unit=unit).but(bounds=(low, high), origin=origin)

    def but(self, **changes: Any) -> Value:
        """A copy with some attributes changed."""
        copy = Value.__new__(Value)
        # Spelt out, since searches copy values by the ten thousand and a loop over the slots takes three times as long.
        copy.data, copy.origin, copy.spans, copy.key = self.data, self.origin, self.spans, self.key
        copy.known, copy.needs, copy.bounds, copy.whole = self.known, self.needs, self.bounds, self.whole
        copy.operation, copy.operands, copy.unit = self.operation, self.operands, self.unit
        for name, value in changes.items():
            setattr(copy, name, value)
        return copy

    def of(self, unit: str) -> Value:
        """The same value, which later sums print as one number with this unit, as in `7 processes`."""
        return self.but(unit=unit, whole=True)

    @property
    def number(self) -> Number | None:
        data = self.data
        return data if type(data) in (int, float, Fraction) else None

    @property
    def integer(self) -> int | None:
        number = self.number
        return int(number) if number is not None and number % 1 == 0 else None

    @property
    def range(self) -> tuple[Number, Number] | None:
        return self.bounds if (number := self.number) is None else (number, number)

    def leaves(self) -> Iterator[Value]:
        """The settings, defaults and observations that this was worked out from, left to right."""
        if self.spans or self.key or not self.operands:
            yield self
        for operand in self.operands:
            yield from operand.leaves()

    def rests_on(self, origin: Origin) -> bool:
        return any(leaf.origin is origin for leaf in self.leaves())

    def __add__(self, other: Value | Number) -> Value:
        return _apply("+", operator.add, self, other)

    def __sub__(self, other: Value | Number) -> Value:
        return _apply("−", operator.sub, self, other)

    def __mul__(self, other: Value | Number) -> Value:
        return _apply("×", operator.mul, self, other)

    def __truediv__(self, other: Value | Number) -> Value:
        return _apply("÷", _divide, self, other)

    def __floordiv__(self, other: Value | Number) -> Value:
        return floor(self / other)

    def __bool__(self) -> bool:
        raise TypeError("a Value may be unknown: test .known, .number or .data")

    def __str__(self) -> str:
        if self.bounds:
            return f"{show(self.bounds[0])} to {show(self.bounds[1])}"
        return show(self.data) if self.known else "?"

    def __repr__(self) -> str:
        return f"Value({self}, {self.origin.value})"

    def with_unit(self) -> str:
        return counted(str(self), self.unit)

    def formula(self) -> str:
        """The sum that made this value, or nothing if it was not worked out."""
        return self._sum()[0] if self.operands else ""

    def _term(self) -> tuple[str, int]:
        return (self.with_unit(), _ATOM) if self.whole or not self.operands else self._sum()

    def _sum(self) -> tuple[str, int]:
        """The text, and how tightly it binds."""
        binding = _BINDING.get(self.operation)
        if binding is None:
            if self.operation in ("floor", "ceil") and self.operands[0]._is_count_over_one():
                return self.operands[0]._term()
            return f"{self.operation}({', '.join(operand._term()[0] for operand in self.operands)})", _ATOM
        left, right = self.operands
        if binding == _PRODUCT and right._is_idle_factor():
            return left._term()
        if self.operation == "×" and left._is_idle_factor():
            return right._term()
        (left_text, left_binding), (right_text, right_binding) = left._term(), right._term()
        if left_binding < binding:
            left_text = f"({left_text})"
        if right_binding < binding or (right_binding == binding and self.operation in "÷−"):
            right_text = f"({right_text})"
        return f"{left_text} {self.operation} {right_text}", binding

    def _is_count_over_one(self) -> bool:
        """Such a quotient is printed without its divisor, and then there is nothing to round."""
        if self.operation != "÷" or self.whole or not self.operands[1]._is_idle_factor():
            return False
        count = self.operands[0]
        return count.integer is not None or (not count.known and (count.whole or not count.operands))

    def _is_idle_factor(self) -> bool:
        """A 1 that nobody wrote, such as the default tensor-parallel size, only lengthens a sum."""
        return self.data == 1 and all(leaf.origin is Origin.DEFAULT for leaf in self.leaves())


_SUM, _PRODUCT, _ATOM = range(3)
_BINDING = {"+": _SUM, "−": _SUM, "×": _PRODUCT, "÷": _PRODUCT}


def floor(value: Value) -> Value:
    return _apply("floor", math.floor, value)


def ceil(value: Value) -> Value:
    return _apply("ceil", math.ceil, value)


def largest(*values: Value | Number) -> Value:
    return _apply("max", max, *values)


def smallest(*values: Value | Number) -> Value:
    return _apply("min", min, *values)


def at_least(value: Value, limit: int) -> Value:
    """`max(value, limit)`, which a sum shows only where the limit bites."""
    return largest(value, limit) if value.number is not None and value.number < limit else value


def derived(data: Number | None, operation: str, *operands: Value) -> Value:
    """The result of a procedure that is no plain sum, printed as `operation(operands)`. None means unknown."""
    value = Value(data, Origin.DERIVED)
    value.operation, value.operands = operation, operands
    if data is None:
        value.known = False
        value.needs = tuple(dict.fromkeys(need for operand in operands for need in operand.needs))
    return value


def _divide(left: Number, right: Number) -> Number:
    if isinstance(left, float) or isinstance(right, float):
        return left / right
    return left // right if left % right == 0 else Fraction(left, right)


def _apply(operation: str, compute: Callable[..., Number], *terms: Value | Number) -> Value:
    operands = [term if isinstance(term, Value) else Value(term, Origin.DERIVED) for term in terms]
    numbers = [operand.number for operand in operands]
    try:
        if None not in numbers:
            result = compute(*numbers)
            whole = isinstance(result, Fraction) and result.denominator == 1
            return derived(int(result) if whole else result, operation, *operands)
        bounds = _bounds(compute, operands)
    except (ZeroDivisionError, OverflowError):
        bounds = None
    if bounds and bounds[0] == bounds[1]:
        return derived(bounds[0], operation, *operands)
    return derived(None, operation, *operands).but(bounds=bounds)


def _bounds(compute: Callable[..., Number], operands: list[Value]) -> tuple[Number, Number] | None:
    corners: list[tuple[Number, ...]] = [()]
    for operand in operands:
        ends = operand.range
        # A quotient has no bounds where its divisor may be 0.
        if ends is None or (compute is _divide and corners[0] and ends[0] < 0 < ends[1]):
            return None
        corners = [(*corner, end) for corner in corners for end in ends]
    results = [compute(*corner) for corner in corners]
    return min(results), max(results)


def parse_number(text: str) -> int | float | None:
    """The number that Python reads in `text`, if it is finite and within the limit."""
    for kind in (int, float):
        try:
            number = kind(text)
        except ValueError:
            continue
        return number if abs(number) < MAX_NUMBER else None
    return None


def plain(value: Value) -> Any:
    """The data without its origins. What is unknown becomes None."""
    if isinstance(value.data, dict):
        return {key: plain(item) for key, item in value.data.items()}
    return [plain(item) for item in value.data] if isinstance(value.data, list) else value.data


def show(data: object) -> str:
    if isinstance(data, bool) or data is None:
        return {True: "true", False: "false", None: "null"}[data]
    if isinstance(data, Fraction):
        return str(data.numerator) if data.denominator == 1 else f"{float(data):.4g}"
    if isinstance(data, float):
        return str(int(data)) if data.is_integer() and abs(data) < MAX_NUMBER else f"{data:.6g}"
    if isinstance(data, list):
        return f"[{', '.join(map(str, data))}]"
    if isinstance(data, dict):
        return "{" + ", ".join(f"{key}: {item}" for key, item in data.items()) + "}"
    return str(data)


def counted(count: object, unit: str) -> str:
    """`3 processes`, `1 process`, `1 a device`. The unit is given in the plural."""
    if str(count) == "1":
        words = unit.split(" ")
        for index, word in enumerate(words):
            if word.endswith("s") and not word.endswith("ss"):
                words[index] = word[:-2] if word.endswith(("sses", "ches")) else word[:-1]
                break
        unit = " ".join(words)
    return f"{count} {unit}".rstrip()
