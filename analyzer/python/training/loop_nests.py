"""Finds the loops in which a program trains: those that make a backward pass and step an optimizer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from analyzer.python.runtime.events import Carried, Event, Left, Loop
from analyzer.python.terms import Role, Symbol, symbols
from analyzer.python.training.models.data import Loader
from analyzer.python.training.models.optimizers import Backward, Stepped
from analyzer.values import Value


class Unfollowed(Exception):
    """The loop cannot be understood. The message says why."""


def is_within(inner: Sequence[Loop], outer: Sequence[Loop]) -> bool:
    return tuple(inner[: len(outer)]) == tuple(outer)


@dataclass(eq=False)
class Nest:
    """`loops` lead to the optimizer's step, outermost first. `events` are all that happen inside the outermost."""

    loops: tuple[Loop, ...]
    events: list[Event]
    # With those that follow the innermost loop, and apply what an epoch has left over.
    updates: list[Event]
    backwards: list[Event]

    @cached_property
    def first_update(self) -> Event:
        return next(update for update in self.updates if update.loops == self.loops)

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
        # Where one of two loaders is used, the same code is evaluated as two loops, of which only one is ours.
        own = (one for one in operands if not self._is_of_a_twin(one))
        return all(self._is_made_of_counts(operand, counters) for operand in own)

    def _is_of_a_twin(self, value: Value) -> bool:
        loop = getattr(value.subject, "loop", None) if isinstance(value, Symbol) else None
        return loop is not None and loop not in self.loops and loop.span == self.loops[-1].span

    @cached_property
    def _counting(self) -> frozenset[int]:
        return frozenset(map(id, (*self.loops, *self.counters)))

    def counts(self, value: Value) -> bool:
        """Whether a value depends on how far the loops have got."""
        return any(id(symbol.subject) in self._counting for symbol in symbols(value))

    def is_in_step_loop(self, event: Event) -> bool:
        return is_within(event.loops, self.loops)


def find_nests(events: Sequence[Event]) -> list[Nest]:
    """`events` are as `with_plain_updates` gives them."""
    backwards = [event for event in events if isinstance(event.what, Backward)]
    updates = [event for event in events if isinstance(event.what, Stepped) and event.loops]
    nests = []
    for loops in _step_loops(updates, backwards):
        if passes := [event for event in backwards if is_within(event.loops, loops)]:
            inside = [event for event in events if is_within(event.loops, loops[:1])]
            nests.append(Nest(loops, inside, [one for one in updates if is_within(loops, one.loops)], passes))
    return [nest for nest in nests if not any(_is_interlude(nest, other) for other in nests)]


def _is_interlude(nest: Nest, main: Nest) -> bool:
    """Whether it trains something else once in some epochs of the main loop, as a linear probe does."""
    if nest is main or nest.loops[0] is not main.loops[0] or len(main.loops) < 2:
        return False
    always = frozenset(map(id, main.loops[-1].conditions))
    extra = [one for one in nest.loops[-1].conditions if id(one) not in always]
    is_every_epoch = not any(map(main.counts, main.loops[-1].conditions))
    optimizers = [getattr(one.first_update.what, "optimizer", None) for one in (nest, main)]
    return is_every_epoch and optimizers[0] is not optimizers[1] and any(_is_periodic(main, one) for one in extra)


def _is_periodic(nest: Nest, condition: Value) -> bool:
    if condition.operation == "mod":
        return nest.counts(condition)
    return any(_is_periodic(nest, operand) for operand in condition.operands)


def _step_loops(updates: Sequence[Event], backwards: Sequence[Event]) -> list[tuple[Loop, ...]]:
    """The innermost loops that update, except that a GAN's critic may be updated in a loop inside each iteration."""
    found = list(dict.fromkeys(update.loops for update in updates))
    training = {event.loops for event in backwards}
    over_batches = [loops for loops in found if isinstance(loops[-1].iterable, Loader) and loops in training]
    found = [one for one in found if not any(_is_deeper(one, other) for other in over_batches)]
    return [one for one in found if not any(_is_deeper(other, one) for other in found)]


def _is_deeper(inner: Sequence[Loop], outer: Sequence[Loop]) -> bool:
    return len(inner) > len(outer) and is_within(inner, outer)
