"""The path that is being followed: its conditions, its loops, and the other paths that wait to join it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from analyzer.python.limits import MAX_STEPS
from analyzer.python.runtime.events import Assigned, Event, Left, Loop, Variable
from analyzer.python.runtime.heap import ABSENT, Heap, Slots, Snapshot
from analyzer.python.runtime.merging import Maybe, merge
from analyzer.python.runtime.objects import Object, Thing, Visit, scalar
from analyzer.python.terms import NONE, all_of, either, negation
from analyzer.source import Span
from analyzer.values import Value


class PathEnded(Exception):
    """The path goes no further here. If it jumped, it waits in Paths.jumps for its target."""


class OutOfSteps(Exception):
    pass


class Finished(Exception):
    """All that is wanted of the program is known."""


class Target(NamedTuple):
    """Where a `return`, `break`, `continue` or exit goes."""

    identity: object
    # How many conditions and loops there are around it.
    conditions: int
    loops: int


class Jump(NamedTuple):
    target: Target
    snapshot: Snapshot
    conditions: tuple[Value, ...]
    result: Thing


class Branch(NamedTuple):
    result: Thing
    conditions: tuple[Value, ...]


class Paths:
    def __init__(self) -> None:
        self.heap = Heap()
        self.conditions: tuple[Value, ...] = ()
        self.loops: tuple[Loop, ...] = ()
        self.contexts: tuple[Object, ...] = ()
        self.callers: tuple[Span, ...] = ()
        self.jumps: list[Jump] = []
        self.events: list[Event] = []
        # The variables that the enclosing loops carry.
        self.carried: frozenset[Variable] = frozenset()
        # Counts the operations that may have raised an exception.
        self.risks = 0
        self.steps = 0
        self.step_limit = MAX_STEPS
        self.is_aside = False
        self.last_wanted_step: int | None = None

    @property
    def here(self) -> Span:
        """The call or the statement that is being evaluated."""
        raise NotImplementedError

    @property
    def is_sure(self) -> bool:
        """Whether every run that has not failed gets here."""
        return not (self.conditions or self.loops or self.jumps)

    @property
    def work(self) -> int:
        """What counts towards `step_limit`: the steps, and the searches of the heap's log."""
        return self.steps + self.heap.work // 20

    def spend(self, steps: int = 1) -> None:
        self.steps += steps
        if self.last_wanted_step is not None and self.steps > self.last_wanted_step:
            raise Finished
        if self.steps + self.heap.work // 20 > self.step_limit:
            raise OutOfSteps

    def unknown(self) -> Value:
        here = self.here
        return Value.unknown(f"the value that {here.path}:{here.line} works out")

    def record(self, what: object) -> Event:
        """Adds to `events`, with the place, conditions and loops of this moment."""
        event = Event(what, self.here, self.conditions, self.loops, self.contexts, self.callers)
        self.events.append(event)
        return event

    def store(self, slots: Slots, key: Hashable, content: Any) -> None:
        if self.carried and (variable := Variable(slots.born, key)) in self.carried:
            before = slots.get(key)
            before = before.content if isinstance(before, Maybe) else before
            if isinstance(before, Value) and isinstance(content, Value | Object):
                self.record(Assigned(variable, before, scalar(content)))
        self.heap.store(slots, key, content)

    def read(self, slots: Slots, key: Hashable, fallback: Callable[[], Thing] | None = None) -> Thing:
        """A slot that is set, at least on some paths. On the others it is `fallback()`, or else they fail."""
        content = slots[key]
        is_doubtful = isinstance(content, Maybe)
        thing: Thing = self.resolved(content.content if is_doubtful else content)
        return merge(self.unknown(), thing, fallback()) if is_doubtful and fallback else thing

    def resolved(self, thing: Thing) -> Thing:
        raise NotImplementedError

    def fork(self, condition: Value, then: Callable[[], Thing | None], otherwise: Callable[[], Thing | None]) -> Thing:
        """`then() if condition else otherwise()`. Where the condition is unknown, both are evaluated and merged."""
        if (holds := self.decide(condition)) is not None:
            result = then() if holds else otherwise()
            return NONE if result is None else result
        outer, jumps = self.conditions, len(self.jumps)
        start = self.heap.snapshot()
        first = self._branch(outer, condition, then)
        middle = self.heap.snapshot()
        self.heap.restore(start)
        second = self._branch(outer, negation(condition), otherwise)
        # A branch that only fails leaves no condition behind: the runs that matter took the other one.
        has_jumped = len(self.jumps) > jumps
        if first and second:
            self.heap.join(self.heap.changes(middle), lambda one, other: merge(condition, one, other))
            if has_jumped and len(first.conditions) + len(second.conditions) > 2:
                self.conditions = (*outer, either(all_of(first.conditions), all_of(second.conditions)))
            merged: Thing = merge(condition, first.result, second.result)
            return merged
        survivor = first or second
        if survivor is None:
            raise PathEnded
        if first:
            self.heap.restore(middle)
        self.conditions = (*outer, *survivor.conditions) if has_jumped else outer
        return survivor.result

    def decide(self, condition: Value) -> bool | None:
        if condition.known:
            return bool(condition.data)
        opposite = condition.operands[0] if condition.operation == "not" else None
        for held in self.conditions:
            if held is condition:
                return True
            if held is opposite or (held.operation == "not" and held.operands[0] is condition):
                return False
        return None

    def _branch(self, outer: tuple[Value, ...], condition: Value, action: Callable[[], Thing | None]) -> Branch | None:
        self.conditions = (*outer, condition)
        try:
            result = action()
            return Branch(NONE if result is None else result, self.conditions[len(outer) :])
        except PathEnded:
            return None
        finally:
            self.conditions = outer

    def visit_if(self, condition: Value, visit: Visit, thing: Thing) -> None:
        self.fork(condition, lambda: visit(thing), lambda: None)

    def target(self) -> Target:
        return Target(object(), len(self.conditions), len(self.loops))

    def jump(self, target: Target, statement: str, result: Thing = NONE) -> PathEnded:
        if len(self.loops) > target.loops:
            self.record(Left(self.loops[target.loops :], statement))
        self.jumps.append(Jump(target, self.heap.snapshot(), self.conditions[target.conditions :], result))
        return PathEnded()

    def reach(self, target: Target, action: Callable[[], Thing | None]) -> Thing:
        """Evaluates `action`, and joins the path that gets to its end with those that jumped to `target`."""
        outer, earlier = self.conditions, len(self.jumps)
        result: Thing | None = None
        try:
            result = action()
            result = NONE if result is None else result
        except PathEnded:
            if not any(jump.target is target for jump in self.jumps[earlier:]):
                raise
        arrivals = [jump for jump in self.jumps[earlier:] if jump.target is target]
        others = [jump for jump in self.jumps[earlier:] if jump.target is not target]
        self.jumps[earlier:] = others
        for jump in reversed(arrivals):
            result = self._arrive(jump, result)
        if arrivals:
            # What goes on is every path but those that jumped further.
            passing = [one for one in others if one.target.conditions <= len(outer)]
            own = (one.conditions[len(outer) - one.target.conditions :] for one in passing)
            self.conditions = (*outer, *(negation(all_of(conditions)) for conditions in own if conditions))
        return NONE if result is None else result

    def _arrive(self, jump: Jump, result: Thing | None) -> Thing:
        if result is None:
            self.heap.restore(jump.snapshot)
            return jump.result
        condition = all_of(jump.conditions) if jump.conditions else self.unknown()
        self.heap.join(self.heap.changes(jump.snapshot), lambda one, other: merge(condition, one, other))
        merged: Thing = merge(condition, jump.result, result)
        return merged

    def blur(self, since: Snapshot, until: Snapshot | None = None) -> None:
        """Makes each slot stand for all that it has held between two snapshots."""
        for slots, key, before in self.heap.history(since, until):
            self.heap.store(slots, key, merge(self.unknown(), before, slots.get(key, ABSENT)))

    @contextmanager
    def allowance(self, steps: int) -> Iterator[None]:
        """Calls of the project's functions in this block are given up after so many steps."""
        limit = self.step_limit
        self.step_limit = min(limit, self.work + steps)
        try:
            yield
        finally:
            self.step_limit = limit

    @contextmanager
    def aside(self, steps: int) -> Iterator[None]:
        """The same for work that is taken not to matter to the run, so that giving it up is no gap."""
        was_aside, self.is_aside = self.is_aside, True
        try:
            with self.allowance(steps):
                yield
        finally:
            self.is_aside = was_aside

    @contextmanager
    def before_the_loops(self) -> Iterator[None]:
        """For what happens only once. No branch or trial pass that is open now undoes it."""
        outer = (self.conditions, self.loops, self.carried, self.jumps, self.heap)
        self.loops, self.carried, self.jumps, self.heap = (), frozenset(), [], Heap()
        # It is not sure to be reached, so nothing in it is reported as a stop.
        self.conditions = (self.unknown(),)
        try:
            yield
        finally:
            self.conditions, self.loops, self.carried, self.jumps, self.heap = outer

    @contextmanager
    def within(self, context: Object) -> Iterator[None]:
        outer = self.contexts
        self.contexts = (*outer, context)
        try:
            yield
        finally:
            self.contexts = outer
