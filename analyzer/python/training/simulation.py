"""Plays a loop's counters and conditions through, with a few short epochs in place of the real ones.

A loop may say when to step or to stop in many ways. What it then does with small numbers tells which sum it follows.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from analyzer.python.runtime.events import Carried, Event, Left, Loop
from analyzer.python.runtime.iterators import Range
from analyzer.python.terms import OPERATIONS, Role, Symbol, TooLarge, symbols
from analyzer.python.training.counting import Clock
from analyzer.python.training.loop_nests import Nest
from analyzer.values import Value

# What `evaluate` gives for a value that is not known.
UNKNOWN: Any = object()
_OPERATIONS = OPERATIONS | {"math.cos": math.cos}
# Numbers that stand in for values, by `key_of`. A pair of an id and a position stands in for that one operand.
Numbers = dict[Hashable, Any]


def key_of(value: Value) -> Hashable:
    return (value.role, id(value.subject)) if isinstance(value, Symbol) else value.key or id(value)


def evaluate(value: Value, numbers: Mapping[Hashable, Any]) -> Any:
    if (key := key_of(value)) in numbers:
        return numbers[key]
    operation = value.operation
    if operation not in _OPERATIONS or not value.operands:
        if isinstance(value, Symbol) and value.role is Role.EXCEPTION:
            return False
        return value.data if value.known else UNKNOWN
    if operation == "if":
        return _chosen(numbers, *value.operands)
    operands = [
        numbers[key, position] if (key, position) in numbers else evaluate(operand, numbers)
        for position, operand in enumerate(value.operands)
    ]
    return _computed(operation, operands)


def _chosen(numbers: Mapping[Hashable, Any], condition: Value, then: Value, otherwise: Value) -> Any:
    if (truth := evaluate(condition, numbers)) is not UNKNOWN:
        return evaluate(then if truth else otherwise, numbers)
    first = evaluate(then, numbers)
    return first if first == evaluate(otherwise, numbers) else UNKNOWN


def _computed(operation: str, operands: Sequence[Any]) -> Any:
    if operation == "mod" and operands[1] == 1:
        return 0
    if UNKNOWN in operands:
        decisive = (one for one in operands if one is not UNKNOWN and bool(one) == (operation == "or"))
        return next(decisive, UNKNOWN) if operation in ("and", "or") else UNKNOWN
    try:
        return _OPERATIONS[operation](*operands)
    except (ArithmeticError, TypeError, ValueError, TooLarge):
        return UNKNOWN


def holds(conditions: Sequence[Value], numbers: Numbers, nest: Nest) -> bool | None:
    """A condition that is not known counts as true if the backward pass rests on it too."""
    verdict: bool | None = True
    for condition in conditions:
        result = evaluate(condition, numbers)
        if result is UNKNOWN:
            verdict = verdict if id(condition) in nest.shared else None
        elif not result:
            return False
    return verdict


def fresh(value: Value) -> Value:
    """A count in a run that starts from the beginning, where a checkpoint may give it another."""
    if value.known:
        return value
    if value.operation == "if":
        known = [branch for branch in map(fresh, value.operands[1:]) if branch.known]
        return min(known, key=lambda branch: branch.number or 0, default=value)
    return value


def _core(trips: Value) -> Value:
    """`n` in `n + 1` or `n - start`: what the loop's body may compare its index with."""
    while trips.operation in ("+", "−") and not trips.key:
        left, right = trips.operands
        trips = right if trips.operation == "+" and left.known and not left.key and not left.operands else left
    return trips


class Moment(NamedTuple):
    """The end of an iteration that has updated the weights, or of an epoch."""

    numbers: Numbers
    done: Mapping[Clock, int]


class Rehearsal:
    """`numbers` stand in for values throughout. With `records`, it keeps its moments and counts every counter."""

    def __init__(self, nest: Nest, numbers: Numbers, length: int, epochs: int, records: bool = False) -> None:
        self.nest = nest
        self.numbers = dict(numbers)
        self.done = dict.fromkeys(Clock, 0)
        # Whether an update rested on a condition that could not be worked out.
        self.is_doubtful = False
        # How many iterations came before the one that made the first update.
        self.wait: int | None = None
        self.iterations: list[Moment] = []
        self.after_updates: list[Moment] = []
        self.after_epochs: list[Moment] = []
        self._records = records
        counters = nest.counters if records else _needed(nest)
        self._counters = [carried for carried in counters if key_of(carried.symbol) not in numbers]
        self._trips = [1] * len(nest.loops)
        self._trips[-2:] = (epochs, length)[-len(nest.loops) :]
        played = frozenset(map(id, (*nest.updates, *nest.exits)))
        self._script = [event for event in nest.events if id(event) in played]
        for loop, trips in zip(nest.loops, self._trips, strict=True):
            self._shorten(loop, trips)
        self._play(0)

    def _shorten(self, loop: Loop, trips: int) -> None:
        if isinstance(loop.iterable, Range) and not loop.iterable.start.known:
            self.numbers[key_of(loop.iterable.start)] = fresh(loop.iterable.start).data or 0
        if loop.trips.data == float("inf") or loop.iterable is None:
            return
        core = key_of(_core(loop.trips))
        self.numbers[core] = trips
        if (result := evaluate(loop.trips, self.numbers)) is not UNKNOWN:
            self.numbers[core] = 2 * trips - result

    def _play(self, depth: int) -> tuple[Loop, ...]:
        """Returns the loops that a jump has ended."""
        loop, numbers = self.nest.loops[depth], self.numbers
        counters = [carried for carried in self._counters if carried.loop is loop]
        current = [self._initial(carried) for carried in counters]
        left: tuple[Loop, ...] = ()
        for index in range(self._trips[depth]):
            numbers[Role.INDEX, id(loop)] = index
            numbers |= {(Role.CARRIED, id(one)): number for one, number in zip(counters, current, strict=True)}
            if loop.test is not None and not evaluate(loop.test, numbers):
                break
            if left := self._pass(depth):
                break
            usual = self._with_backward_pass()
            current = [evaluate(carried.following, usual) for carried in counters]
        numbers |= {(Role.FINAL, id(one)): number for one, number in zip(counters, current, strict=True)}
        return left

    def _with_backward_pass(self) -> Numbers:
        """The numbers, where what the backward pass rests on holds unless it is known not to."""
        assumed: Numbers = {}
        for condition in self.nest.backwards[0].conditions:
            if id(condition) in self.nest.shared and evaluate(condition, self.numbers) is UNKNOWN:
                is_negated = condition.operation == "not"
                assumed[key_of(condition.operands[0] if is_negated else condition)] = not is_negated
        return self.numbers | assumed if assumed else self.numbers

    def _initial(self, carried: Carried) -> Any:
        number = evaluate(carried.initial, self.numbers)
        return (
            fresh(carried.initial).data or 0 if number is UNKNOWN and not self.nest.counts(carried.initial) else number
        )

    def _pass(self, depth: int) -> tuple[Loop, ...]:
        loops, done = self.nest.loops, self.done
        is_innermost, has_updated = depth == len(loops) - 1, False
        if depth == len(loops) - 2:
            done[Clock.ITERATIONS_IN_EPOCH] = done[Clock.UPDATES_IN_EPOCH] = 0
        for event in self._steps(depth):
            if event is None:
                if loops[depth] in (left := self._play(depth + 1)):
                    return left
                continue
            verdict = holds(event.conditions, self.numbers, self.nest)
            if isinstance(event.what, Left):
                if (
                    verdict and evaluate(event.conditions[-1], self.numbers) is not UNKNOWN
                    if event.conditions
                    else True
                ):
                    return event.what.loops
            elif verdict is None:
                self.is_doubtful |= not has_updated
            elif verdict and not has_updated:
                has_updated = True
                self.wait = done[Clock.ITERATIONS] if self.wait is None else self.wait
                self._tick(Clock.UPDATES, Clock.UPDATES_IN_EPOCH)
        if is_innermost:
            self._tick(Clock.ITERATIONS, Clock.ITERATIONS_IN_EPOCH)
            self._keep(self.iterations, *([self.after_updates] if has_updated else []))
        elif depth == len(loops) - 2:
            self._tick(Clock.EPOCHS)
            self._keep(self.after_epochs)
        return ()

    def _steps(self, depth: int) -> Iterator[Event | None]:
        """The events of one loop's body in order, with None for the loop inside it."""
        loops, has_entered = self.nest.loops, False
        for event in self._script:
            if event.loops[: depth + 1] != loops[: depth + 1]:
                continue
            if depth + 1 == len(loops) or event.loops[depth + 1 : depth + 2] != (loops[depth + 1],):
                yield event
            elif not has_entered:
                has_entered = True
                yield None

    def _tick(self, *clocks: Clock) -> None:
        for clock in clocks:
            self.done[clock] += 1

    def _keep(self, *lists: list[Moment]) -> None:
        if self._records:
            moment = Moment(dict(self.numbers), dict(self.done))
            for moments in lists:
                moments.append(moment)


def _needed(nest: Nest) -> list[Carried]:
    """The counters on which the updates and the exits rest."""
    waiting = [condition for update in nest.updates for condition in update.conditions]
    waiting += [condition for event in nest.exits for condition in event.conditions]
    waiting += [loop.test for loop in nest.loops if loop.test is not None]
    found: list[Carried] = []
    while waiting:
        for symbol in symbols(waiting.pop()):
            if symbol.subject in nest.counters and symbol.subject not in found:
                found.append(symbol.subject)
                waiting += [symbol.subject.initial, symbol.subject.following]
    return found
