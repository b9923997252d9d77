"""Works a loop's recorded sums out again, for other settings, processes and rows."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping

from analyzer.python.terms import OPERATIONS, apply
from analyzer.python.training.counting import Counts, Shape, count
from analyzer.python.training.record import ROWS, Training
from analyzer.values import Origin, Value, ceil, derived, floor, largest, smallest

_ARITHMETIC: dict[str, Callable[..., Value]] = {
    "+": operator.add,
    "−": operator.sub,
    "×": operator.mul,
    "÷": operator.truediv,
    "floor": floor,
    "int": floor,
    "ceil": ceil,
    "min": smallest,
    "max": largest,
}
# Sizes of the data, in steps, at which a sum is tried to see whether the rows matter to it.
_TRIED_STEPS = (1, 7, 1009, 10**9 + 7)


def _is_literal(value: Value) -> bool:
    return isinstance(value.data, int) and not value.key and not value.operands


def _simplified(operation: str, operands: list[Value]) -> Value | None:
    """The operand that the operation leaves as it is, where printing it would only lengthen the sum."""
    first = operands[0]
    if operation == "if" and first.known:
        return operands[1 if first.data else 2]
    if operation in ("and", "or") and first.known:
        return operands[1] if bool(first.data) == (operation == "and") else first
    if operation == "float" or (operation in ("int", "floor", "ceil") and first.operation in ("floor", "ceil")):
        return first
    if operation == "min" and len(finite := [one for one in operands if one.data != math.inf]) == 1:
        return finite[0]
    return _without_offset(operation, *operands) if operation in ("+", "−") else None


def _without_offset(operation: str, first: Value, second: Value) -> Value | None:
    if second.data == 0:
        return first
    if operation == "−" and first.operation == "+" and not first.whole and _is_literal(second):
        # `range(1, n + 1)` has n passes.
        for kept, added in (first.operands, first.operands[::-1]):
            if _is_literal(added) and added.data == second.data:
                return kept
    return None


class Sums:
    """Call it with one of a Training's values. `changed` are the settings that differ from the launch's."""

    def __init__(self, training: Training, changed: Mapping[str, Value], rows: Value) -> None:
        self.training = training
        self._changed = changed
        self._fixed = {id(ROWS): rows}
        self._known = dict(self._fixed)

    def fix(self, recorded: Value, value: Value) -> Value:
        """Has later sums use this value for the recorded one."""
        self._fixed[id(recorded)] = self._known[id(recorded)] = value
        return value

    def __call__(self, value: Value) -> Value:
        if id(value) not in self._known:
            self._known[id(value)] = self._work_out(value)
        return self._known[id(value)]

    def _work_out(self, value: Value) -> Value:
        if value.key in self._changed:
            return self._changed[value.key].of(f"({value.key})")
        if value.key and not value.unit:
            return value.of(f"({value.key})")
        if not value.operands or value.key or value.operation not in OPERATIONS:
            return value if value.operation in OPERATIONS or not value.known else value.of(value.unit)
        operands = [self(operand) for operand in value.operands]
        if (same := _simplified(value.operation, operands)) is not None:
            return same
        if value.operation in _ARITHMETIC and all(one.number is not None or not one.known for one in operands):
            return _ARITHMETIC[value.operation](*operands)
        try:
            return apply(value.operation, *operands)
        except (ArithmeticError, TypeError, ValueError):
            return derived(None, value.operation, *operands)

    def shape(self) -> Shape:
        recorded = self.training.shape
        length, epochs = (None if one is None else self(one) for one in (recorded.length, recorded.epochs))
        if epochs is not None and (epochs.data != 1 or epochs.key):
            epochs = epochs.of("epochs")
        limits = tuple(limit._replace(at=self(limit.at)) for limit in recorded.limits)
        return Shape(recorded.cadence, self(recorded.period), length, epochs, limits)

    def counts(self) -> Counts:
        return count(self.shape())

    def with_data_of(self, steps: int) -> Sums:
        """The same sums for data that fills about so many steps, if its size is not known."""
        tried = Sums(self.training, self._changed, ROWS)
        tried._fixed = dict(self._fixed)
        training, iterations = self.training, steps * (self(self.training.shape.period).integer or 1)
        factors = (self(one).integer or 1 for one in (training.batch_size, training.layout.world_size))
        rows = Value(iterations * operator.mul(*factors), Origin.ASSUMED)
        for recorded, value in ((ROWS, rows), (training.rows, rows)):
            if recorded is not None and not self(recorded).known:
                tried._fixed[id(recorded)] = value
        length = training.shape.length
        if length is not None and not self(length).known:
            tried._fixed.pop(id(length), None)
            tried._known = dict(tried._fixed)
            if not tried(length).known:
                tried._fixed[id(length)] = Value(iterations, Origin.ASSUMED)
        tried._known = dict(tried._fixed)
        return tried

    def total_steps(self, counts: Counts) -> Value:
        """A loop that runs as many epochs as its limit needs has a known total, whatever the rows."""
        total = counts.total_steps
        if total is None:
            return Value.unknown("an end to the loop, which has none")
        if total.known or not self.training.shape.limits:
            return total
        tried = [self.with_data_of(steps).counts().total_steps for steps in _TRIED_STEPS]
        numbers = {None if one is None else one.number for one in tried}
        limits = (one.at for one in self.shape().limits)
        return next((limit for limit in limits if limit.known and numbers == {limit.number}), total)
