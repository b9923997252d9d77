"""Fits a loop's rehearsals to the sums of `counting`: how often it updates the weights, and what ends it."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from functools import cache
from itertools import pairwise, product
from typing import NamedTuple

from analyzer.python.runtime.events import Carried, Event, Loop
from analyzer.python.runtime.iterators import Cycle, Range
from analyzer.python.terms import Role, Symbol, apply, constant, symbols
from analyzer.python.training.assumptions import assume, full_batch, is_overflow_check, opaque_causes
from analyzer.python.training.counting import Cadence, Clock, Limit, Phase, Reach, Shape, count
from analyzer.python.training.loop_nests import Nest, Unfollowed
from analyzer.python.training.models.data import Loader
from analyzer.python.training.origins import origins
from analyzer.python.training.simulation import Numbers, Rehearsal, fresh, key_of
from analyzer.values import Origin, Value

_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_FAR = 10**9
# `sys.maxsize` and the like say that there is no limit.
_NO_LIMIT = 10**15
_MOST_TRIED = 4
_MOST_ORIGINS = 60
_LONG_EPOCH = 400
_CADENCES = tuple(
    Cadence(phase, flushes, carries)
    for (flushes, carries), phase in product(((False, False), (True, False), (False, True)), Phase)
)
# The iterations before the one that makes the first update, where one in three does.
_WAITS = {Phase.LAST: 2, Phase.FIRST: 0, Phase.LATER_FIRST: 3}
_KINDS_OF_LIMIT = (
    *((clock, Reach.RUN) for clock in Clock),
    *product((Clock.UPDATES, Clock.ITERATIONS), (Reach.RUN_AFTER_EPOCH, Reach.EPOCH)),
)
ONE = Value(1, Origin.DEFAULT)


class Fitted(NamedTuple):
    shape: Shape
    has_epochs: bool
    # With these a rehearsal has a period of 2 if the loop has one, and no limit ends it.
    numbers: Numbers


class _Bound(NamedTuple):
    """A value with which exits compare a count, and the operands in which it stands."""

    value: Value
    places: list[Hashable]
    # Whether it is tested in the innermost loop, and not only between epochs.
    is_inner: bool
    # What the count grows by, where that is not 1: the samples or the tokens of a batch.
    stride: Value | None


def _comparisons(nest: Nest, value: Value, seen: set[int]) -> Iterator[tuple[Value, int]]:
    """The comparisons of a count with a bound that a condition is made of, with the bound's position."""
    if value.operation in _COMPARISONS:
        sides = [nest.counts(operand) for operand in value.operands]
        if sides.count(True) == 1 and value.operands[sides.index(True)].operation != "mod":
            yield value, sides.index(False)
    elif isinstance(value, Symbol) and isinstance(value.subject, Carried) and id(value.subject) not in seen:
        # A flag such as `done`.
        seen.add(id(value.subject))
        yield from _comparisons(nest, value.subject.following, seen)
    elif value.operation in ("not", "bool", "and", "or", "if"):
        for operand in value.operands:
            yield from _comparisons(nest, operand, seen)


def _cause(nest: Nest, event: Event) -> list[Value]:
    """The nearest condition of an exit that a count decides, unless the update rests on it too."""
    guards = frozenset(map(id, nest.first_update.conditions))
    return [one for one in event.conditions if nest.counts(one) and id(one) not in guards][-1:]


def _stride(nest: Nest, comparison: Value, position: int) -> Value | None:
    """`n` where the count is one variable that starts at 0, and that each iteration adds `n` to."""
    counted = comparison.operands[1 - position]
    # A count that grows by more than 1 may skip the bound, or be scaled before it is compared.
    if comparison.operation in ("==", "!=") or any(
        one.operation in ("×", "÷") for one in (counted, *counted.operands[:1])
    ):
        return None
    variables = {one.subject.variable for one in symbols(counted) if isinstance(one.subject, Carried)}
    own = [carried for carried in nest.counters if {carried.variable} == variables]
    if not own or fresh(own[0].initial).data != 0 or own[-1].following.operation != "+":
        return None
    before, added = own[-1].following.operands
    return added if before is own[-1].symbol and (added.integer or 0) > 1 else None


def _bounds(nest: Nest) -> list[_Bound]:
    tests = [(loop.test, loop is nest.loops[-1]) for loop in nest.loops if loop.test is not None]
    tests += [(cause, nest.is_in_step_loop(event)) for event in nest.exits for cause in _cause(nest, event)]
    found: dict[Hashable, _Bound] = {}
    for test, is_inner in tests:
        for comparison, position in _comparisons(nest, test, set()):
            value = comparison.operands[position]
            # `1000` or `max_steps - 1` is written anew in each test.
            key = (value.data, *(leaf.key for leaf in value.leaves())) if value.known else key_of(value)
            earlier = found.get(key, _Bound(value, [], False, _stride(nest, comparison, position)))
            places = [*earlier.places, (key_of(comparison), position)]
            found[key] = earlier._replace(places=places, is_inner=is_inner or earlier.is_inner)
    return list(found.values())


def usual(nest: Nest, value: Value) -> Value:
    """A size that differs only at an epoch's end or in a warm-up, as it is for the rest of the run."""
    choice = value.subject.following if isinstance(value, Symbol) and value.role is Role.CARRIED else value
    if choice.known or choice.operation != "if" or not nest.counts(choice.operands[0]):
        return value
    for kept, changed in (choice.operands[1:], choice.operands[:0:-1]):
        while isinstance(kept, Symbol) and kept.role is Role.CARRIED:
            kept = kept.subject.initial
        if kept.known and not changed.known and _rests_on(changed, kept):
            return kept
    return value


def _rests_on(value: Value, size: Value) -> bool:
    """Whether a value is worked out from all the settings that `size` is."""
    wanted = {leaf.key for leaf in size.leaves() if leaf.key}
    return bool(wanted) and wanted <= {one.key for one in origins(value, _MOST_ORIGINS) if isinstance(one, Value)}


def _changing_periods(nest: Nest, condition: Value) -> Iterator[Value]:
    if condition.operation in ("mod", ">=") and usual(nest, condition.operands[1]) is not condition.operands[1]:
        yield condition.operands[1]
    elif not condition.known:
        for operand in condition.operands:
            yield from _changing_periods(nest, operand)


def moduli(nest: Nest, value: Value) -> Iterator[Value]:
    """The remainders of counts in a condition, as in `(i + 1) % k`."""
    if value.operation == "mod" and nest.counts(value.operands[0]) and not nest.counts(value.operands[1]):
        yield value
    elif not value.known:
        for operand in value.operands:
            yield from moduli(nest, operand)


def _periods(nest: Nest) -> list[Value]:
    """What may be the iterations of one update."""
    conditions = [one for update in nest.updates for one in reversed(update.conditions)]
    found = [remainder.operands[1] for one in conditions for remainder in moduli(nest, one)]
    found += [period for one in conditions for period in _changing_periods(nest, one)]
    for comparison, position in (pair for one in conditions for pair in _comparisons(nest, one, set())):
        bound = comparison.operands[position]
        # The end of an epoch is no period.
        if not any(isinstance(one.subject, Loader) for one in symbols(bound)):
            found.append(bound.operands[0] if bound.operation == "−" and not bound.key else bound)
    return list({key_of(period): period for period in found}.values())[:_MOST_TRIED]


def _total(cadence: Cadence, period: int, length: int, epochs: int, *limits: Limit) -> int | None:
    total = count(Shape(cadence, constant(period), constant(length), constant(epochs), limits)).total_steps
    return None if total is None else total.integer


def _counts_in_ones(nest: Nest) -> bool:
    """Whether no counter that the updates rest on counts down, or counts samples or tokens."""
    own = nest.own_conditions(nest.first_update.conditions)
    tested = (symbol.subject for one in own for symbol in symbols(one))
    pending = [carried.following for carried in tested if isinstance(carried, Carried) and carried in nest.counters]
    for value in pending:
        if value.operation == "if":
            pending += value.operands[1:]
        elif value.operation in ("+", "−") and isinstance(value.operands[0], Symbol):
            step = value.operands[1]
            if value.operands[0].role is Role.CARRIED and (value.operation == "−" or (step.integer or 0) > 1):
                return False
    return True


def _measured_period(nest: Nest, numbers: Numbers) -> Value:
    """The iterations between two updates, with the launch's own settings."""
    run = Rehearsal(nest, numbers, _LONG_EPOCH, 1, records=True)
    moments = [moment.done[Clock.ITERATIONS] for moment in run.after_updates[:-1]]
    gaps = {later - earlier for earlier, later in pairwise(moments)}
    if run.is_doubtful or len(gaps) != 1:
        raise Unfollowed("it is not clear which iterations step the optimizer")
    (gap,) = gaps
    return constant(gap)


def _fit_cadence(nest: Nest, numbers: Numbers) -> tuple[Cadence | None, Value | None]:
    """The cadence and the period, which is None where every iteration updates."""
    epochs, lengths = min(2, len(nest.loops)), (6, 7, 8)
    irregular = None
    if not _counts_in_ones(nest):
        return None, _measured_period(nest, numbers)
    for period in _periods(nest):
        runs = [Rehearsal(nest, numbers | {key_of(period): 3}, length, epochs) for length in lengths]
        made = [run.done[Clock.UPDATES] for run in runs]
        if any(run.is_doubtful for run in runs):
            continue
        for cadence in (one for one in _CADENCES if _WAITS[one.phase] == runs[0].wait):
            if made == [_total(cadence, 3, length, epochs) for length in lengths]:
                return cadence, period
        if all(abs(updates - length * epochs / 3) <= epochs for updates, length in zip(made, lengths, strict=True)):
            irregular = period
    if irregular is not None:
        return None, irregular
    run = Rehearsal(nest, numbers, 7, epochs)
    if run.is_doubtful or run.done[Clock.UPDATES] != 7 * epochs:
        raise Unfollowed("it is not clear which iterations step the optimizer")
    return Cadence(), None


class _Probe(NamedTuple):
    period: int
    length: int
    epochs: int
    bound: int


def _fit_limit(nest: Nest, numbers: Numbers, cadence: Cadence, period: Value | None, bound: _Bound) -> Limit | None:
    """None for a bound that seems to end nothing, and is tested only between epochs, like a patience."""

    @cache
    def made(probe: _Probe) -> int:
        given = dict.fromkeys(bound.places, probe.bound) | ({} if period is None else {key_of(period): probe.period})
        given |= {} if bound.stride is None else {key_of(bound.stride): 1}
        return Rehearsal(nest, numbers | given, probe.length, probe.epochs).done[Clock.UPDATES]

    def expected(probe: _Probe, *limits: Limit) -> int | None:
        return _total(cadence, probe.period, probe.length, probe.epochs, *limits)

    sizes = ((1, 5, 3), (2, 9, 2)) if len(nest.loops) > 1 else ((1, 12, 1), (2, 20, 1))
    probes = [
        _Probe(1 if period is None else steps, length, epochs, number)
        for (steps, length, epochs), number in product(sizes, (1, 2, 3, 4, 5, 8, 9, 11, 16))
    ]
    is_between_epochs = not bound.is_inner and all(loop.test is None for loop in nest.loops)
    if is_between_epochs and all(made(probe) == expected(probe) for probe in probes):
        return None

    def fits(clock: Clock, reach: Reach, offset: int) -> bool:
        has_bitten = False
        for probe in (probe for probe in probes if probe.bound + offset > 0):
            total = expected(probe, Limit(clock, constant(probe.bound + offset), reach))
            if total not in (None, made(probe)):
                return False
            has_bitten |= total not in (None, expected(probe))
        return has_bitten

    offsets = (0, 1, -1, 2, -2) if bound.stride is None else (0,)
    for (clock, reach), offset in () if _is_resumed(nest) else product(_KINDS_OF_LIMIT, offsets):
        if fits(clock, reach, offset):
            return Limit(clock, _end_at(bound, offset), reach)
    return _unknown_end(nest.exits[0] if nest.exits else nest.first_update)


def _end_at(bound: _Bound, offset: int) -> Value:
    end = _shifted(bound.value, offset)
    return end if bound.stride is None else apply("ceil", apply("÷", end, bound.stride))


def _is_resumed(nest: Nest) -> bool:
    """Whether a loop surely starts from a count that is not known."""
    starts = (loop.iterable.start for loop in nest.loops if isinstance(loop.iterable, Range))
    return any(not fresh(start).known for start in starts)


def _unknown_end(event: Event) -> Limit:
    return Limit(Clock.UPDATES, Value.unknown(f"when the loop around {event.span.path}:{event.span.line} ends"))


def _shifted(value: Value, offset: int) -> Value:
    if value.known and value.number is None:
        return Value.unknown()
    if isinstance(value.data, float) and not math.isfinite(value.data):
        return value
    if isinstance(value.data, float) and not value.data.is_integer():
        return Value.unknown("a limit that is a whole number")
    return apply("+" if offset > 0 else "−", value, constant(abs(offset))) if offset else value


def _hidden_ends(nest: Nest) -> Iterator[Limit]:
    """An exit from the innermost loop that no count decides may still be a limit, kept where it cannot be seen."""
    for event in filter(nest.is_in_step_loop, nest.exits):
        causes = [cause for condition in event.conditions[-1:] for cause in opaque_causes(nest, condition)]
        is_exhausted = any(one.role is Role.EXCEPTION for condition in event.conditions for one in symbols(condition))
        if is_exhausted and nest.loops[-1].iterable is None:
            yield Limit(Clock.ITERATIONS_IN_EPOCH, Value.unknown("when the data runs out"))
        elif not is_exhausted and not all(map(is_overflow_check, causes)):
            yield _unknown_end(event)


def _trips(nest: Nest, loop: Loop) -> Value | None:
    if loop.trips.data == math.inf or (loop.test is not None and nest.counts(loop.test)):
        return None
    iterable = loop.iterable
    if isinstance(iterable, Range) and not iterable.start.known and (start := fresh(iterable.start)).known:
        return apply("ceil", apply("÷", apply("−", iterable.stop, start), iterable.step))
    return loop.trips


def _counts_epochs(loop: Loop) -> bool:
    return loop.iterable is None or isinstance(loop.iterable, Range | Cycle)


def _length_and_epochs(nest: Nest) -> tuple[Value | None, Value | None]:
    *outer, inner = nest.loops
    length = _trips(nest, inner) if full_batch(nest) is None else Value.unknown("how many batches the rows fill")
    if not outer:
        return length, constant(1)
    repeated = [loop for loop in outer[:-1] if loop.trips.data != 1]
    if repeated or not _counts_epochs(outer[-1]):
        place = (repeated or outer)[-1].span
        unknown = Value.unknown(f"what the loop at {place.path}:{place.line} repeats")
        return unknown, unknown
    return length, _trips(nest, outer[-1])


def _without_limits(nest: Nest, bounds: list[_Bound]) -> Numbers:
    """Numbers with which no bound is reached. A loop that then makes no iteration counts down."""
    places, assumed = [place for bound in bounds for place in bound.places], assume(nest)
    upwards = assumed | dict.fromkeys(places, _FAR)
    return upwards if Rehearsal(nest, upwards, 1, 1).done[Clock.ITERATIONS] else assumed | dict.fromkeys(places, -_FAR)


def fit_shape(nest: Nest) -> Fitted:
    """Raises Unfollowed."""
    bounds = _bounds(nest)
    numbers = _without_limits(nest, bounds)
    cadence, period = _fit_cadence(nest, numbers)
    numbers |= {} if period is None else {key_of(period): 2}
    ends = [
        _fit_limit(nest, numbers, cadence, period, bound) if cadence else _unknown_end(nest.first_update)
        for bound in bounds
    ]
    limits = tuple(one for one in (*_hidden_ends(nest), *ends) if one and (one.at.number or 0) < _NO_LIMIT)
    has_epochs = len(nest.loops) > 1 or not _counts_epochs(nest.loops[-1])
    steady = ONE if period is None else usual(nest, period)
    is_constant = period is None or steady is period
    shape = Shape(cadence if is_constant else None, steady, *_length_and_epochs(nest), limits)
    return Fitted(shape, has_epochs, numbers)
