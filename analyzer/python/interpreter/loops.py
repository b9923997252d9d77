"""Loops and comprehensions.

A loop over known items is unrolled. Any other is evaluated once for all its passes: its index, and each variable that
it changes, is then a symbol. Which variables those are is found by a trial pass that is undone.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, NamedTuple

from analyzer.python.interpreter import calls, expressions
from analyzer.python.interpreter.paths import Finished, PathEnded, Target
from analyzer.python.limits import MAX_UNROLLED
from analyzer.python.runtime.containers import Dict, Sequence
from analyzer.python.runtime.events import Carried, Loop, Variable
from analyzer.python.runtime.functions import Scope
from analyzer.python.runtime.heap import ABSENT, Change, Slots, Variables
from analyzer.python.runtime.iterators import Range
from analyzer.python.runtime.merging import Items, Maybe, is_same, merge
from analyzer.python.runtime.objects import Object, Thing, Unknown, Visit, integer_of, is_none, scalar
from analyzer.python.sources import last_name
from analyzer.python.terms import Role, Symbol, apply, constant
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

_MOST_TRIALS = 8
_FEW = 4
# A loop over numbers is unrolled if it is this short and calls nothing but these, so that it cannot be training.
_SHORT = 64
_SIMPLE_CALLS = frozenset(
    (
        *("len", "int", "float", "str", "bool", "min", "max", "abs", "range", "isinstance", "getattr", "setattr"),
        *("hasattr", "append", "extend", "format", "split", "startswith", "endswith", "strip", "lstrip", "replace"),
        *("add_argument", "get", "pop", "join", "lower", "literal_eval", "eval"),
    )
)


class Slot(NamedTuple):
    """What a loop changes. `slots` is None for a variable of the function that the loop is in."""

    slots: Slots | None
    key: Hashable
    # What a trial pass left in it.
    later: Any


def _is_simple(node: ast.AST) -> bool:
    for part in ast.walk(node):
        if isinstance(part, ast.Yield | ast.YieldFrom):
            return False
        if isinstance(part, ast.Call) and last_name(part.func) not in _SIMPLE_CALLS:
            return False
    return True


def _run_body(m: Machine, body: list[ast.stmt], breaking: Target) -> None:
    outer = (m.breaking, m.continuing)
    m.breaking, m.continuing = breaking, m.target()
    try:
        m.reach(m.continuing, lambda: m.execute(body))
    finally:
        m.breaking, m.continuing = outer


def _iterate(m: Machine, iterable: Thing, visit: Visit, node: ast.AST, may_unroll: Callable[[], bool]) -> None:
    m.node = node
    count = iterable.length(m).data if isinstance(iterable, Range) else None
    if count is not None and (count == 0 or (count <= _SHORT and may_unroll())):
        unroll(m, m.elements(iterable) or [], visit)
    else:
        m.as_object(iterable).iterate(m, calls.in_this_frame(m, visit))


def execute_for(m: Machine, node: ast.For | ast.AsyncFor) -> None:
    iterable = m.evaluate(node.iter)
    breaking = m.target()

    def visit(thing: Thing) -> None:
        m.assign(node.target, thing)
        _run_body(m, node.body, breaking)

    def run() -> None:
        _iterate(m, iterable, visit, node, lambda: _is_simple(node))
        m.execute(node.orelse)

    m.reach(breaking, run)


def execute_while(m: Machine, node: ast.While) -> None:
    breaking = m.target()
    is_endless = isinstance(node.test, ast.Constant) and bool(node.test.value)

    def one_pass(index: Value) -> None:
        m.loops[-1].test = expressions.test(m, node.test)
        _run_body(m, node.body, breaking)

    def run() -> None:
        for _ in range(MAX_UNROLLED // 4 if _is_simple(node) else 0):
            condition = expressions.test(m, node.test)
            if not condition.known or len(m.conditions) > breaking.conditions:
                break
            if not condition.data:
                return m.execute(node.orelse)
            _run_body(m, node.body, breaking)
        else:
            if not any(isinstance(part, ast.Call | ast.NamedExpr) for part in ast.walk(node.test)):
                condition = expressions.test(m, node.test)
                if condition.known and not condition.data:
                    return m.execute(node.orelse)
        m.node = node
        repeat(m, None, constant(math.inf) if is_endless else m.unknown(), one_pass)
        if not is_endless:
            # The last test may have effects too.
            expressions.test(m, node.test)
        return m.execute(node.orelse)

    m.reach(breaking, run)


def unroll(m: Machine, elements: list[Thing], visit: Visit) -> None:
    # Numbers that a training loop walks through, such as diffusion timesteps, are not worth a pass each.
    # Nor are the steps of a run in `list(range(steps))`.
    is_counting = len(elements) > (_FEW if m.loops else _SHORT) and all(integer_of(one) is not None for one in elements)
    if is_counting or len(elements) > MAX_UNROLLED:
        source = Sequence(elements)
        repeat(m, source, constant(len(elements)), lambda index: visit(Unknown(owner=source, key=index)))
        return
    for thing in elements:
        m.spend()
        visit(thing)


def repeat(m: Machine, iterable: Thing | None, trips: Value, body: Callable[[Value], None]) -> Loop:
    node, own = m.node, m.scope.variables
    if m.invocation.is_survey and isinstance(node, ast.For | ast.While) and "backward(" in m.scope.code.text_of(node):
        raise Finished
    changed = _remembered(m, node)
    before, events, jumps = m.heap.snapshot(), len(m.events), len(m.jumps)
    for trial in range(_MOST_TRIALS, 0, -1):
        m.node = node
        loop = Loop(m.here, iterable, trips, m.loops, m.conditions, m.scope)
        places = [(own if one.slots is None else one.slots, one) for one in changed]
        for slots, one in places:
            _generalise(m, loop, slots, one)
        start = m.heap.snapshot()
        goes_on = _one_pass(m, loop, body)
        changes = m.heap.changes(start) if goes_on else []
        found = [one for one in changes if _is_new(one, places)]
        if not found or trial == 1:
            break
        changed += [_slot_of(one, own) for one in found]
        m.heap.restore(before)
        m.events[events:] = [event for event in m.events[events:] if not event.loops]
        del m.jumps[jumps:]
    m.loop_variables[node] = [
        one for one in changed if isinstance(one.later, Value) and not isinstance(one.slots, Variables)
    ]
    m.node = node
    if trips.data == math.inf:
        _note_following(loop, places)
        raise PathEnded
    if goes_on:
        _finish(m, loop, places, changes)
    else:
        m.heap.restore(before)
    return loop


def _remembered(m: Machine, node: ast.AST) -> list[Slot]:
    """The numbers that this loop changed the last time, which saves a trial pass."""
    own = m.scope.variables
    slots = m.loop_variables.get(node, ())
    return [one for one in slots if isinstance((own if one.slots is None else one.slots).get(one.key), Value)]


def _slot_of(change: Change, own: Slots) -> Slot:
    return Slot(None if change.slots is own else change.slots, change.key, change.slots.get(change.key, ABSENT))


def _is_new(change: Change, places: list[tuple[Slots, Slot]]) -> bool:
    """Whether a pass changed something that the next one may read, and that was taken to stay as it is."""
    if change.before is ABSENT and isinstance(change.slots, Variables):
        return False
    if is_same(change.before, change.slots.get(change.key, ABSENT)):
        return False
    return not any(slots is change.slots and one.key == change.key for slots, one in places)


def _generalise(m: Machine, loop: Loop, slots: Slots, slot: Slot) -> None:
    """Gives a slot the content that it has at the start of any pass."""
    initial, later = slots.get(slot.key, ABSENT), slot.later
    first = initial.content if isinstance(initial, Maybe) else initial
    following = later.content if isinstance(later, Maybe) else later
    is_counted = isinstance(following, Value) and bool(following.operands)
    # A counter that a checkpoint may restore starts as something unknown, and is a counter all the same.
    is_number = isinstance(initial, Value) and isinstance(later, Value | Unknown)
    # An optimizer that is made on first use stays one.
    is_made_once = is_none(initial) and isinstance(later, Unknown) and later.is_instance
    if (is_number and not is_made_once) or (is_counted and isinstance(first, Value | Unknown)):
        carried = Carried(loop, Variable(slots.born, slot.key), scalar(first))
        loop.carried.append(carried)
        m.heap.store(slots, slot.key, Maybe(carried.symbol) if isinstance(initial, Maybe) else carried.symbol)
        return
    if isinstance(later, Items) and isinstance(initial, Items):
        pairs = zip(initial.known, later.known, strict=False)
        later = Items((), True) if not all(is_same(*pair) for pair in pairs) else Items(initial.known, True)
    elif isinstance(later.content if isinstance(later, Maybe) else later, Value):
        later = Maybe(Value.unknown(*loop.needs)) if isinstance(later, Maybe) else Value.unknown(*loop.needs)
    m.heap.store(slots, slot.key, merge(Value.unknown(*loop.needs), initial, later))


def _one_pass(m: Machine, loop: Loop, body: Callable[[Value], None]) -> bool:
    """Whether any path gets to the end of the body."""
    outer = (m.loops, m.carried, m.conditions)
    m.loops = (*m.loops, loop)
    m.carried = m.carried | {one.variable for one in loop.carried}
    try:
        body(loop.index)
    except PathEnded:
        return False
    finally:
        m.loops, m.carried, m.conditions = outer
    return True


def _note_following(loop: Loop, places: list[tuple[Slots, Slot]]) -> list[tuple[Slots, Carried]]:
    by_variable = {Variable(slots.born, one.key): slots for slots, one in places}
    for carried in loop.carried:
        content = by_variable[carried.variable].get(carried.variable.name)
        content = content.content if isinstance(content, Maybe) else content
        carried.following = scalar(content) if isinstance(content, Value | Object) else Value.unknown()
    return [(by_variable[carried.variable], carried) for carried in loop.carried]


def _finish(m: Machine, loop: Loop, places: list[tuple[Slots, Slot]], changes: list[Change]) -> None:
    """Leaves the state after any number of passes."""
    carried = _note_following(loop, places)
    made_a_pass = apply(">", loop.trips, constant(0)) if isinstance(loop.trips.data, int) else m.unknown()
    if made_a_pass.data is not True:
        m.heap.join(changes, lambda before, now: merge(m.unknown(), now, before))
    for slots, one in carried:
        final = one.initial if one.following is one.symbol else Symbol(Role.FINAL, one, *loop.needs)
        is_doubtful = isinstance(slots.get(one.variable.name), Maybe)
        m.heap.store(slots, one.variable.name, Maybe(final) if is_doubtful else final)


def comprehend(m: Machine, node: ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp) -> Thing:
    """A generator expression is evaluated at once, like a list."""
    outer = m.scope
    first = m.evaluate(node.generators[0].iter)
    parent = outer.parent if outer.is_class else None if outer is outer.module.scope else outer
    scope = Scope(outer.module, outer.code, Variables(), parent, outer.function, is_comprehension=True)
    made = (
        Dict() if isinstance(node, ast.DictComp) else Sequence((), "set" if isinstance(node, ast.SetComp) else "list")
    )

    def add() -> None:
        if isinstance(node, ast.DictComp):
            made.set_item(m, m.evaluate(node.key), m.evaluate(node.value))
        elif isinstance(made, Sequence):
            made.extend(m, [m.evaluate(node.elt)])

    def run(depth: int, iterable: Thing) -> None:
        clause = node.generators[depth]

        def keep(tests: list[ast.expr]) -> None:
            if tests:
                m.fork(expressions.test(m, tests[0]), lambda: keep(tests[1:]), lambda: None)
            elif depth + 1 < len(node.generators):
                run(depth + 1, m.evaluate(node.generators[depth + 1].iter))
            else:
                add()

        def visit(thing: Thing) -> None:
            m.assign(clause.target, thing)
            keep(clause.ifs)

        _iterate(m, iterable, visit, clause.iter, lambda: _is_simple(node))

    m.inside(scope, lambda: run(0, first))
    is_list = isinstance(node, ast.ListComp | ast.GeneratorExp)
    is_one_for_one = is_list and len(node.generators) == 1 and not node.generators[0].ifs
    if isinstance(made, Sequence) and made.content.is_open and is_one_for_one:
        made.counted, made.made_from = (made.content, m.length(first)), first
    return made
