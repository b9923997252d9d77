"""Ranges, and what `enumerate`, `zip`, `iter` and their kin make."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from analyzer.python.limits import MAX_ITEMS
from analyzer.python.runtime.containers import Sequence
from analyzer.python.runtime.heap import Slots
from analyzer.python.runtime.objects import Call, Object, Thing, Unknown, Visit, integer_of, scalar
from analyzer.python.terms import apply, constant
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

ZERO, ONE, ENDLESS = constant(0), constant(1), constant(math.inf)


def plus(value: Value, offset: Value) -> Value:
    return value if offset.data == 0 and not offset.key else apply("+", value, offset)


class Range(Object):
    """Also `itertools.count`, whose stop is ENDLESS."""

    type_name = "range"

    def __init__(self, start: Value, stop: Value, step: Value) -> None:
        self.start, self.stop, self.step = start, stop, step

    def plain(self) -> range | None:
        numbers = [integer_of(part) for part in (self.start, self.stop, self.step)]
        return None if None in numbers else range(*numbers)  # type: ignore[arg-type]

    def length(self, m: Machine) -> Value:
        if self.stop is ENDLESS:
            return ENDLESS
        count = self.stop if self.start.data == 0 and not self.start.key else apply("−", self.stop, self.start)
        if self.step.data != 1:
            count = apply("ceil", apply("÷", count, self.step))
        return apply("max", count, ZERO) if count.known and count.data < 0 else count

    def elements(self, m: Machine) -> list[Thing] | None:
        count = self.length(m).data
        if count is None or count > MAX_ITEMS or (numbers := self.plain()) is None:
            return None
        m.spend(count // 10)
        return [constant(number) for number in numbers]

    def at(self, index: Value) -> Value:
        return plus(index if self.step.data == 1 else apply("×", index, self.step), self.start)

    def iterate(self, m: Machine, visit: Visit) -> None:
        if self.length(m).data != 0:
            m.repeat(self, self.length(m), lambda index: visit(self.at(index)))

    def contains(self, m: Machine, item: Thing) -> Value:
        numbers, number = self.plain(), integer_of(item)
        return m.unknown() if numbers is None or number is None else constant(number in numbers)

    def truth(self, m: Machine) -> Value:
        return apply(">", self.length(m), ZERO)


class Drawable(Object):
    """An iterator whose `next` is also called as a method."""

    def do___next__(self, m: Machine, call: Call) -> Thing:
        return m.call(m.imports.external("next"), Call((self,)))

    do_next = do___next__


class Iterator(Drawable):
    """`iter(source)`. Over known items it keeps its position."""

    type_name = "iterator"

    def __init__(self, source: Thing) -> None:
        self.source = source
        self.state = Slots({"position": ZERO})

    def remaining(self, m: Machine) -> list[Thing] | None:
        position = integer_of(self.state["position"])
        items = self.source.elements(m) if isinstance(self.source, Sequence) else None
        return None if items is None or position is None else items[position:]

    def advance(self, m: Machine) -> None:
        m.store(self.state, "position", apply("+", self.state["position"], ONE))

    def elements(self, m: Machine) -> list[Thing] | None:
        items = self.remaining(m)
        if isinstance(self.source, Sequence):
            m.store(self.state, "position", m.unknown())
        return items

    def iterate(self, m: Machine, visit: Visit) -> None:
        if isinstance(self.source, Sequence):
            super().iterate(m, visit)
        else:
            m.as_object(self.source).iterate(m, visit)


class Enumeration(Drawable):
    type_name = "enumerate"

    def __init__(self, source: Thing, start: Value) -> None:
        self.source = source
        self.start = start

    def elements(self, m: Machine) -> list[Thing] | None:
        items = m.elements(self.source)
        return items and [Sequence((plus(constant(n), self.start), one), "tuple") for n, one in enumerate(items)]

    def iterate(self, m: Machine, visit: Visit) -> None:
        count_along(m, self.source, lambda count, thing: visit(Sequence((plus(count, self.start), thing), "tuple")))


def count_along(m: Machine, source: Thing, visit: Callable[[Value, Thing], None]) -> None:
    """Iterates, and gives each element with the number of those before it.

    In a plain loop that is the loop's index. Across the nested loops of a generator it is a carried variable.
    """
    state = Slots({"count": ZERO})
    depth, conditions = len(m.loops), len(m.conditions)

    def counted(thing: Thing) -> None:
        count = state["count"]
        is_plain = len(m.loops) == depth + 1 and len(m.conditions) == conditions and _is_only_loop(source)
        if is_plain and count is ZERO:
            visit(m.loops[-1].index, thing)
        else:
            m.store(state, "count", apply("+", count, ONE))
            visit(count, thing)

    m.as_object(source).iterate(m, counted)


def _is_only_loop(source: Thing) -> bool:
    while isinstance(source, Iterator | Enumeration | Wrapped):
        source = source.source
    return getattr(source, "type_name", "") not in ("generator", "chain") and not hasattr(source, "cls")


class Wrapped(Object):
    """Something that yields what its source yields, such as a progress bar."""

    def __init__(self, source: Thing) -> None:
        self.source = source

    def unwrapped(self) -> Thing:
        return self.source.unwrapped() if isinstance(self.source, Object) else self.source

    def length(self, m: Machine) -> Value:
        return m.length(self.source)

    def elements(self, m: Machine) -> list[Thing] | None:
        return m.elements(self.source)

    def iterate(self, m: Machine, visit: Visit) -> None:
        m.as_object(self.source).iterate(m, visit)


class Zip(Object):
    type_name = "zip"

    def __init__(self, sources: tuple[Thing, ...]) -> None:
        self.sources = sources

    def elements(self, m: Machine) -> list[Thing] | None:
        if len(set(map(id, self.sources))) < len(self.sources):
            return None
        columns = [m.elements(source) for source in self.sources]
        known = [column for column in columns if column is not None]
        return [Sequence(row, "tuple") for row in zip(*known, strict=False)] if len(known) == len(columns) else None

    def length(self, m: Machine) -> Value:
        lengths = [m.length(source) for source in self.sources]
        return apply("min", *lengths) if len(lengths) > 1 else lengths[0] if lengths else ZERO

    def iterate(self, m: Machine, visit: Visit) -> None:
        if not all(isinstance(one, Range) for one in self.sources) and (rows := self.elements(m)) is not None:
            m.unroll(rows, visit)
            return

        def row(index: Value) -> None:
            parts = (one.at(index) if isinstance(one, Range) else element_of(one, index) for one in self.sources)
            visit(Sequence(parts, "tuple"))

        m.repeat(self, self.length(m), row)


class Cycle(Object):
    """`itertools.cycle(source)`: an endless loop around the loop over the source."""

    type_name = "chain"

    def __init__(self, source: Thing) -> None:
        self.source = source

    def length(self, m: Machine) -> Value:
        return ENDLESS

    def iterate(self, m: Machine, visit: Visit) -> None:
        m.repeat(self, ENDLESS, lambda index: m.as_object(self.source).iterate(m, visit))


def element_of(source: Thing, index: Value) -> Unknown:
    return Unknown(owner=source, key=index, is_library=True, reason=next(iter(scalar(source).needs), ""))
