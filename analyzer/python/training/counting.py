"""How many updates a loop makes, as sums.

An iteration is one pass of the loop that holds the optimizer's step. Most often it is one batch.
"""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

from analyzer.values import Value, at_least, ceil, floor, smallest


class Clock(Enum):
    """What a counter counts."""

    UPDATES = "steps"
    ITERATIONS = "iterations"
    UPDATES_IN_EPOCH = "steps per epoch"
    ITERATIONS_IN_EPOCH = "iterations per epoch"
    EPOCHS = "epochs"


class Phase(Enum):
    """Which iterations update the weights, where one in k does."""

    LAST = "(i + 1) % k == 0"
    FIRST = "i % k == 0"
    LATER_FIRST = "i > 0 and i % k == 0"


class Cadence(NamedTuple):
    phase: Phase = Phase.LAST
    # Whether an epoch's last iteration updates too, however short its group is.
    flushes: bool = False
    # Whether the count goes on from one epoch into the next.
    carries: bool = False

    def updates(self, iterations: Value, period: Value) -> Value:
        if self.phase is Phase.LATER_FIRST:
            iterations = at_least(iterations - 1, 0)
        if period.data == 1:
            return iterations
        if self.phase is Phase.FIRST:
            return ceil((iterations - 1) / period) + 1 if self.flushes else ceil(iterations / period)
        return ceil(iterations / period) if self.flushes else floor(iterations / period)


class Reach(Enum):
    """What a limit ends."""

    RUN = "the run, at once"
    RUN_AFTER_EPOCH = "the run, once the epoch is over"
    EPOCH = "the epoch alone, so that any later epoch starts again"


class Limit(NamedTuple):
    """A `break`, a `return` or the test of a `while` that ends the loop at a count."""

    clock: Clock
    at: Value
    reach: Reach = Reach.RUN


class Shape(NamedTuple):
    # None where the updates follow no pattern that is known.
    cadence: Cadence | None
    # The iterations of one update.
    period: Value
    # The iterations of an epoch, and the epochs. None stands for an endless loop.
    length: Value | None
    epochs: Value | None
    limits: tuple[Limit, ...] = ()


class Counts(NamedTuple):
    """None stands for no end."""

    iterations_per_epoch: Value | None
    steps_per_epoch: Value | None
    total_steps: Value | None


_IRREGULAR = "which iterations update the weights"


def _least(values: Iterable[Value | None]) -> Value | None:
    finite = [value for value in values if value is not None]
    return smallest(*finite) if len(finite) > 1 else finite[0] if finite else None


def _product(count: Value | None, epochs: Value | None) -> Value | None:
    if count is None or (epochs is None and count.data != 0):
        return None
    return count if epochs is None or (epochs.data == 1 and not epochs.unit) else count * epochs


def count(shape: Shape) -> Counts:
    def caps(clock: Clock) -> list[Value]:
        return [limit.at for limit in shape.limits if limit.clock is clock]

    length = _least((shape.length, *caps(Clock.ITERATIONS_IN_EPOCH)))
    epochs = _least((shape.epochs, *caps(Clock.EPOCHS)))
    per_epoch = _least((_updates_in_epoch(shape, length), *caps(Clock.UPDATES_IN_EPOCH)))
    if per_epoch is not None:
        per_epoch = per_epoch.of("steps per epoch")
    natural = _product(per_epoch, epochs)
    if shape.cadence and shape.cadence.carries and not caps(Clock.UPDATES_IN_EPOCH) and _is_uneven(shape, length):
        iterations = _product(length, epochs)
        natural = None if iterations is None else shape.cadence.updates(iterations, shape.period)
        # Groups reach from one epoch into the next, so epochs differ in their steps.
        per_epoch = Value.unknown(*(() if length is None else length.needs))
    counts = Counts(length, per_epoch, natural)
    run_wide = [limit for limit in shape.limits if limit.clock in (Clock.UPDATES, Clock.ITERATIONS)]
    ends = [_end(shape, counts, limit) for limit in run_wide]
    return counts._replace(total_steps=_least((natural, *ends)))


def _is_uneven(shape: Shape, length: Value | None) -> bool:
    if length is None or shape.cadence is None:
        return False
    is_even = shape.period.data == 1 or (length / shape.period).integer is not None
    return not is_even or shape.cadence.phase is Phase.LATER_FIRST


def _updates_in_epoch(shape: Shape, length: Value | None) -> Value | None:
    if length is None:
        return None
    if shape.cadence is None:
        return Value.unknown(_IRREGULAR)
    is_cut = shape.length is None or (length.known and length.number != shape.length.number)
    if is_cut and shape.cadence.flushes and (length / shape.period).integer is None:
        return Value.unknown("whether an epoch that is cut short ends with an update")
    return shape.cadence.updates(length, shape.period)


def _end(shape: Shape, counts: Counts, limit: Limit) -> Value:
    """The updates that have been made when a limit on the whole run ends it."""
    length, per_epoch, natural = counts
    if limit.reach is Reach.RUN_AFTER_EPOCH:
        if length is None or per_epoch is None or not (per_epoch.known or per_epoch.needs):
            return Value.unknown("the number of steps in the last epoch")
        return per_epoch * ceil(limit.at / (per_epoch if limit.clock is Clock.UPDATES else length))
    end = limit.at if limit.clock is Clock.UPDATES else _updates_by(shape, counts, limit.at)
    if limit.reach is Reach.EPOCH:
        spare = None if natural is None or per_epoch is None else natural - end
        if spare is None or per_epoch is None or spare.number is None or spare.number >= (per_epoch.number or 0):
            needs = spare.needs if spare is not None else ()
            return Value.unknown(*needs or ("the steps after the limit, which ends only the epoch that reaches it",))
    return end


def _updates_by(shape: Shape, counts: Counts, iterations: Value) -> Value:
    cadence, length, per_epoch = shape.cadence, counts.iterations_per_epoch, counts.steps_per_epoch
    if cadence is None:
        return Value.unknown(_IRREGULAR)
    unflushed = cadence._replace(flushes=False)
    is_plain = shape.period.data == 1 and cadence.phase is not Phase.LATER_FIRST
    if is_plain or cadence.carries or length is None or per_epoch is None:
        return unflushed.updates(iterations, shape.period)
    epochs = floor(iterations / length)
    return epochs * per_epoch + unflushed.updates(iterations - epochs * length, shape.period)
