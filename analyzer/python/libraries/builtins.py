"""The builtins that iterate, and `itertools`."""

from __future__ import annotations

from functools import reduce
from typing import TYPE_CHECKING

from analyzer.python.interpreter.calls import Generator, collect, in_this_frame, run
from analyzer.python.interpreter.paths import PathEnded
from analyzer.python.libraries import Models
from analyzer.python.limits import MAX_ALTERNATIVES
from analyzer.python.runtime.classes import Instance
from analyzer.python.runtime.containers import Dict, NotKnown, Sequence, to_python
from analyzer.python.runtime.events import Drawn, Loop
from analyzer.python.runtime.iterators import (
    ENDLESS,
    ONE,
    ZERO,
    Cycle,
    Enumeration,
    Iterator,
    Range,
    Zip,
    count_along,
    element_of,
)
from analyzer.python.runtime.merging import Choice
from analyzer.python.runtime.objects import Call, Native, Object, Thing, Unknown, Visit, is_none, scalar
from analyzer.python.terms import FALSE, TRUE, apply, both, either
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

MODELS = Models()


@MODELS.function("len")
def _len(m: Machine, call: Call) -> Thing:
    length = m.length(call.get(0))
    m.risks += 0 if length.known else 1
    return length


@MODELS.function("range")
def _range(m: Machine, call: Call) -> Thing | None:
    parts = [scalar(part) for part in call.args]
    if not 1 <= len(parts) <= 3 or call.is_open:
        return None
    if wrong := [part for part in parts if part.known and not isinstance(part.data, int)]:
        return m.fail(
            "TypeError", f"'{type(wrong[0].data).__name__}' object cannot be interpreted as an integer", *wrong
        )
    if len(parts) == 3 and parts[2].data == 0:
        return m.fail("ValueError", "range() arg 3 must not be zero", parts[2])
    m.risks += 0 if all(part.known for part in parts) else 1
    return Range(ZERO, parts[0], ONE) if len(parts) == 1 else Range(parts[0], parts[1], [*parts, ONE][2])


@MODELS.function("itertools.count")
def _count(m: Machine, call: Call) -> Thing | None:
    start, step = call.value(0, "start", ZERO), call.value(1, "step", ONE)
    return (
        Range(start, ENDLESS, step) if all(one.number is not None or not one.known for one in (start, step)) else None
    )


@MODELS.function("enumerate")
def _enumerate(m: Machine, call: Call) -> Thing | None:
    start = call.value(1, "start", ZERO)
    return Enumeration(call.get(0, "iterable"), start) if isinstance(start.data, int) or not start.known else None


MODELS.function("zip")(lambda m, call: None if call.is_open else Zip(call.args))
MODELS.function("itertools.cycle")(lambda m, call: Cycle(call.get(0)))


class Limited(Object):
    """`itertools.islice(source, count)`. It leaves the source's loops as a `break` would."""

    type_name = "chain"

    def __init__(self, source: Thing, count: Value) -> None:
        self.source = source
        self.count = count

    def iterate(self, m: Machine, visit: Visit) -> None:
        end = m.target()

        def leave() -> None:
            raise m.jump(end, "break")

        def visit_until_full(count: Value, thing: Thing) -> None:
            m.fork(m.compute(">=", count, self.count), leave, lambda: None)
            visit(thing)

        m.reach(end, lambda: count_along(m, self.source, visit_until_full))


@MODELS.function("itertools.islice")
def _islice(m: Machine, call: Call) -> Thing | None:
    if len(call.args) != 2:
        return None
    return Iterator(call.get(0)) if is_none(call.get(1)) else Limited(call.get(0), call.value(1))


@MODELS.function("itertools.chain")
def _chain(m: Machine, call: Call) -> Thing | None:
    if not all(isinstance(source, Sequence | Dict) for source in call.args) or call.is_open:
        return None
    joined = Sequence()
    for source in call.args:
        joined.extend(m, m.elements(source))
    return joined


@MODELS.function("iter")
def _iter(m: Machine, call: Call) -> Thing | None:
    source = call.get(0)
    if isinstance(source, Iterator | Generator):
        return source
    if isinstance(source, Dict) and (keys := source.elements(m)) is not None:
        return Iterator(Sequence(keys))
    return Iterator(source) if len(call.args) == 1 else None


@MODELS.function("next")
def _next(m: Machine, call: Call) -> Thing:
    iterator = call.get(0)
    if isinstance(iterator, Unknown) and 0 < len(iterator.alternatives) <= MAX_ALTERNATIVES:
        iterator = reduce(lambda one, other: Choice(m.unknown(), one, other), iterator.alternatives)
    if isinstance(iterator, Choice) and any(isinstance(one, Instance | Generator) for one in iterator.options):
        return iterator.each(m, lambda one: m.call(Native(_next), call.rest().after(one)))
    if isinstance(iterator, Instance) and (result := iterator.special(m, "__next__")) is not None:
        m.record(Drawn(iterator, (), result))
        return result
    remaining = iterator.remaining(m) if isinstance(iterator, Iterator) else None
    if isinstance(iterator, Sequence):
        # A generator expression, which was evaluated at once.
        remaining = iterator.elements(m)
        iterator.replace(m, (remaining or [])[1:], remaining is None)
    if remaining is None:
        return _draw(m, iterator)
    if not remaining:
        return call.args[1] if len(call.args) > 1 else m.fail("StopIteration", "")
    if isinstance(iterator, Iterator):
        iterator.advance(m)
    return remaining[0]


class _Yielded(Exception):
    def __init__(self, loops: tuple[Loop, ...], conditions: tuple[Value, ...]) -> None:
        self.loops = loops
        self.conditions = conditions


def _draw(m: Machine, iterator: Thing) -> Thing:
    """Finds the loops that an iterator is in when it yields, and undoes all else."""
    depth, state = len(m.loops), (m.heap.snapshot(), len(m.events), len(m.jumps), m.conditions, m.node)
    source = iterator.options[0] if isinstance(iterator, Choice) else iterator

    def stop(thing: Thing) -> None:
        if len(m.loops) > depth:
            raise _Yielded(m.loops[depth:], m.conditions[len(state[3]) :])

    loops: tuple[Loop, ...] = ()
    conditions: tuple[Value, ...] = ()
    try:
        if isinstance(source, Generator):
            run(m, source.function, source.arguments, in_this_frame(m, stop))
        else:
            m.as_object(source).iterate(m, in_this_frame(m, stop))
    except _Yielded as yielded:
        loops, conditions = yielded.loops, yielded.conditions
    except PathEnded:
        pass
    snapshot, events, jumps, m.conditions, m.node = state
    m.blur(snapshot) if not loops else m.heap.restore(snapshot)
    undone = tuple(m.events[events:])
    del m.events[events:], m.jumps[jumps:]
    if isinstance(source, Generator):
        source.state["started"] = TRUE
    m.risks += 1
    result = element_of(iterator, m.unknown())
    m.record(Drawn(iterator, loops, result, undone, conditions))
    return result


@MODELS.function("map")
def _map(m: Machine, call: Call) -> Thing | None:
    if len(call.args) != 2:
        return None
    made = collect(m, m.as_object(call.args[1]), lambda thing: m.call(call.args[0], Call((thing,))))
    made.made_from = call.args[1]
    return made


@MODELS.function("filter")
def _filter(m: Machine, call: Call) -> Thing:
    function, kept, items = call.get(0), Sequence(), m.elements(call.get(1))
    for item in items or ():
        verdict = item if is_none(function) else m.call(function, Call((item,)))
        m.visit_if(m.truth(verdict), lambda one: kept.extend(m, [one]), item)
    return Sequence((), is_open=True) if items is None else kept


@MODELS.function("reversed")
def _reversed(m: Machine, call: Call) -> Thing | None:
    items = m.elements(call.get(0))
    return None if items is None else Sequence(reversed(items))


@MODELS.function("sorted")
def sort(m: Machine, call: Call) -> Thing:
    items, key, reverse = m.elements(call.get(0)), call.get(None, "key"), call.value(None, "reverse", FALSE)
    try:
        if items is None or not reverse.known:
            raise NotKnown
        m.spend(len(items) // 5)
        ranks = [to_python(item if is_none(key) else m.call(key, Call((item,)))) for item in items]
        order = sorted(range(len(items)), key=ranks.__getitem__, reverse=bool(reverse.data))
    except (NotKnown, TypeError):
        m.risks += 1
        return Sequence((), is_open=True)
    return Sequence(items[index] for index in order)


@MODELS.function("any")
def _any(m: Machine, call: Call) -> Thing | None:
    items, result = m.elements(call.get(0)), FALSE
    for item in items or ():
        result = either(result, m.truth(item))
    return None if items is None else apply("bool", result)


@MODELS.function("all")
def _all(m: Machine, call: Call) -> Thing | None:
    items, result = m.elements(call.get(0)), TRUE
    for item in items or ():
        result = both(result, m.truth(item))
    return None if items is None else apply("bool", result)
