"""Finds the loops in which a program trains: those that make a backward pass and step an optimizer."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from analyzer.python.runtime.classes import Instance
from analyzer.python.runtime.events import Called, Carried, Event, Left, Loop
from analyzer.python.runtime.merging import options
from analyzer.python.runtime.objects import Thing, Unknown
from analyzer.python.terms import Role, Symbol, symbols
from analyzer.python.training.models.accelerate import Accumulating, Prepared
from analyzer.python.training.models.data import Loader
from analyzer.python.training.models.optimizers import Backward, Stepped
from analyzer.values import Value

_OPTIMIZER = re.compile(r"(?i)optim|adam|sgd|lamb\(|lion\(|adafactor|rmsprop")
_SCHEDULER = re.compile(r"(?i:schedul)|LR\b")


class Unfollowed(Exception):
    """The loop cannot be understood. The message says why."""


class Update(NamedTuple):
    event: Event
    optimizer: Thing
    # The event's conditions, and the library's own.
    conditions: tuple[Value, ...]


def is_within(inner: Sequence[Loop], outer: Sequence[Loop]) -> bool:
    return tuple(inner[: len(outer)]) == tuple(outer)


@dataclass(eq=False)
class Nest:
    """`loops` lead to the optimizer's step, outermost first. `events` are all that happen inside the outermost."""

    loops: tuple[Loop, ...]
    events: list[Event]
    # With those that follow the innermost loop, and apply what an epoch has left over.
    updates: list[Update]
    backwards: list[Event]

    @cached_property
    def first_update(self) -> Update:
        return next(update for update in self.updates if update.event.loops == self.loops)

    @cached_property
    def exits(self) -> list[Event]:
        """The `break`s, `return`s and exits that end one of the loops."""
        return [
            event
            for event in self.events
            if isinstance(event.what, Left) and event.what.statement != "raise" and {*event.what.loops} & {*self.loops}
        ]

    @cached_property
    def shared(self) -> frozenset[int]:
        """The ids of the conditions under which every backward pass is made."""
        return frozenset.intersection(*(frozenset(map(id, event.conditions)) for event in self.backwards))

    def own_conditions(self, conditions: Sequence[Value]) -> list[Value]:
        return [condition for condition in conditions if id(condition) not in self.shared]

    @cached_property
    def counters(self) -> list[Carried]:
        """The variables that the loops work out from counts alone, unlike a running loss."""
        found = [carried for loop in self.loops for carried in loop.carried]
        while True:
            kept = [carried for carried in found if self._is_made_of_counts(carried.following, found)]
            if len(kept) == len(found):
                return kept
            found = kept

    def _is_made_of_counts(self, value: Value, counters: list[Carried]) -> bool:
        if isinstance(value, Symbol):
            return value.subject in counters or value.subject in self.loops or value.role is Role.MODELLED
        if value.known or not value.operands:
            return value.known or bool(value.key)
        operands = value.operands[1:] if value.operation == "if" else value.operands
        return all(self._is_made_of_counts(operand, counters) for operand in operands)

    @cached_property
    def _counting(self) -> frozenset[int]:
        return frozenset(map(id, (*self.loops, *self.counters)))

    def counts(self, value: Value) -> bool:
        """Whether a value depends on how far the loops have got."""
        return any(id(symbol.subject) in self._counting for symbol in symbols(value))

    def is_in_step_loop(self, event: Event) -> bool:
        return is_within(event.loops, self.loops)

    def syncs_before(self, event: Event) -> Value | None:
        """Whether Accelerate lets a prepared optimizer or scheduler step here; None outside its accumulation."""
        return _syncs_before(self.events, event)


def _syncs_before(events: Sequence[Event], event: Event) -> Value | None:
    found = None
    for earlier in events:
        if earlier is event:
            break
        if isinstance(earlier.what, Accumulating) and event.loops and is_within(earlier.loops, event.loops):
            found = earlier.what.syncs
    return found


def variants(thing: Thing) -> Iterator[Thing]:
    """The things that it may be."""
    for option in options(thing):
        if isinstance(option, Unknown) and option.alternatives:
            for alternative in option.alternatives:
                yield from variants(alternative)
        else:
            yield option


def is_prepared(events: Sequence[Event], thing: Thing) -> bool:
    given = (one for event in events if isinstance(event.what, Prepared) for one in event.what.things)
    return not {id(variant) for one in given for variant in variants(one)}.isdisjoint(map(id, variants(thing)))


def method_call(event: Event, *names: str) -> Called | None:
    return event.what if isinstance(event.what, Called) and event.what.callee.last_name in names else None


def _maker(thing: Thing) -> str:
    """The class or function that made it."""
    if isinstance(thing, Instance):
        return " ".join([thing.cls.name, *(getattr(base, "name", "") for base in thing.cls.foreign_bases)])
    return thing.name if isinstance(thing, Unknown) and thing.name.endswith("()") else ""


def _stepped_optimizer(called: Called, cleared: set[int]) -> Thing | None:
    owner = called.callee.owner
    if called.callee.last_name == "optimizer_step" or owner is None:
        return called.call.get(0, "optimizer")
    makers = [_maker(one) for one in variants(owner)]
    if any("GradScaler" in maker for maker in makers):
        return called.call.get(0, "optimizer")
    for thing in (*called.call.args[:1], owner):
        makers = [_maker(one) for one in variants(thing)]
        is_made_so = any(_OPTIMIZER.search(maker) and not _SCHEDULER.search(maker) for maker in makers)
        if not isinstance(thing, Value) and (is_made_so or id(thing) in cleared):
            return thing
    return None


def _updates(events: Sequence[Event]) -> Iterator[Update]:
    cleared = {id(called.callee.owner) for event in events if (called := method_call(event, "zero_grad"))}
    accumulates = any(isinstance(event.what, Accumulating) for event in events)
    for event in events:
        optimizer, conditions = None, event.conditions
        if isinstance(event.what, Stepped):
            optimizer, conditions = event.what.optimizer, (*conditions, event.what.condition)
        elif called := method_call(event, "step", "optimizer_step"):
            optimizer = _stepped_optimizer(called, cleared)
        if optimizer is not None and event.loops:
            syncs = _syncs_before(events, event) if accumulates else None
            yield Update(event, optimizer, conditions if syncs is None else (*conditions, syncs))


def find_nests(events: Sequence[Event]) -> list[Nest]:
    backwards = [event for event in events if isinstance(event.what, Backward) or method_call(event, "backward")]
    updates = list(_updates(events))
    places = list(dict.fromkeys(update.event.loops for update in updates))

    def has_own_batches(loops: tuple[Loop, ...]) -> bool:
        return isinstance(loops[-1].iterable, Loader) and any(event.loops == loops for event in backwards)

    # A GAN's critic may be updated in a loop inside each iteration.
    places = [one for one in places if not any(_is_deeper(one, other) and has_own_batches(other) for other in places)]
    nests = []
    for loops in (one for one in places if not any(_is_deeper(other, one) for other in places)):
        if passes := [event for event in backwards if is_within(event.loops, loops)]:
            inside = [event for event in events if is_within(event.loops, loops[:1])]
            nests.append(Nest(loops, inside, [one for one in updates if is_within(loops, one.event.loops)], passes))
    return nests


def _is_deeper(inner: Sequence[Loop], outer: Sequence[Loop]) -> bool:
    return len(inner) > len(outer) and is_within(inner, outer)
