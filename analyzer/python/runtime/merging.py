"""What a variable holds after two paths meet."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from analyzer.python.limits import MAX_ALTERNATIVES
from analyzer.python.runtime.heap import ABSENT
from analyzer.python.runtime.objects import Call, Object, Thing, Unknown, Visit, is_none, scalar
from analyzer.python.terms import apply
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine


class Maybe(NamedTuple):
    """The content of a slot that is set on some paths only."""

    content: Any


class Items(NamedTuple):
    """The content of a list. An open one starts with these, and may go on."""

    known: tuple[Thing, ...]
    is_open: bool = False


class Choice(Object):
    """One of two things, by an unknown condition. Whatever is done to it is done to each on its own path."""

    def __init__(self, condition: Value, first: Thing, second: Thing) -> None:
        self.condition = condition
        self.first = first
        self.second = second
        self.options: tuple[Thing, ...] = (*options(first), *options(second))

    def each(self, m: Machine, action: Callable[[Thing], Thing | None]) -> Thing:
        return m.fork(self.condition, lambda: action(self.first), lambda: action(self.second))

    def _use(self, m: Machine, action: Callable[[Thing], Thing | None]) -> Thing:
        """None has no attributes or items, so a program that gets further had the other one."""
        if is_none(self.first) or is_none(self.second):
            result = action(self.second if is_none(self.first) else self.first)
            return self if result is None else result
        return self.each(m, action)

    def attribute(self, m: Machine, name: str) -> Thing:
        return self._use(m, lambda one: m.attribute(one, name))

    def has_attribute(self, m: Machine, name: str) -> Value:
        return scalar(self.each(m, lambda one: m.has_attribute(one, name)))

    def set_attribute(self, m: Machine, name: str, content: Thing) -> None:
        self._use(m, lambda one: m.as_object(one).set_attribute(m, name, content))

    def call(self, m: Machine, call: Call) -> Thing:
        return self._use(m, lambda one: m.call(one, call))

    def item(self, m: Machine, key: Thing) -> Thing:
        return self._use(m, lambda one: m.as_object(one).item(m, key))

    def set_item(self, m: Machine, key: Thing, content: Thing) -> None:
        self._use(m, lambda one: m.as_object(one).set_item(m, key, content))

    def contains(self, m: Machine, item: Thing) -> Value:
        return scalar(self._use(m, lambda one: m.as_object(one).contains(m, item)))

    def length(self, m: Machine) -> Value:
        return scalar(self._use(m, lambda one: m.as_object(one).length(m)))

    def truth(self, m: Machine) -> Value:
        return scalar(self.each(m, lambda one: apply("bool", m.truth(one))))

    def iterate(self, m: Machine, visit: Visit) -> None:
        last = m.as_object(self.options[-1])
        if all(m.as_object(one).unwrapped() is last.unwrapped() for one in self.options):
            last.iterate(m, visit)
        else:
            self._use(m, lambda one: m.as_object(one).iterate(m, visit))

    def forget(self, m: Machine, reason: Value) -> list[Thing]:
        return list(self.options)


def options(thing: Thing) -> tuple[Thing, ...]:
    return thing.options if isinstance(thing, Choice) else (thing,)


def is_same(first: Any, second: Any) -> bool:
    if first is second:
        return True
    if isinstance(first, Value) and isinstance(second, Value) and first.known and second.known:
        return type(first.data) is type(second.data) and first.data == second.data
    return False


def merge(condition: Value, first: Any, second: Any) -> Any:
    """The content of a slot that holds `first` where the condition is true, and else `second`."""
    if is_same(first, second):
        return second if isinstance(second, Value) and second.key else first
    if first is ABSENT or second is ABSENT:
        present = second if first is ABSENT else first
        return present if isinstance(present, Maybe) else Maybe(present)
    if isinstance(first, Maybe) or isinstance(second, Maybe):
        return Maybe(merge(condition, *(one.content if isinstance(one, Maybe) else one for one in (first, second))))
    if isinstance(first, Items):
        common = tuple(merge(condition, *pair) for pair in zip(first.known, second.known, strict=False))
        return Items(common, first.is_open or second.is_open or len(first.known) != len(second.known))
    return _merge_things(condition, first, second)


def _merge_things(condition: Value, first: Thing, second: Thing) -> Thing:
    pair = (first, second)
    if all(isinstance(one, Unknown) or is_none(one) for one in pair):
        return _one_of(pair)
    if all(isinstance(one, Value | Unknown) for one in pair):
        return apply("if", condition, scalar(first), scalar(second))
    distinct = {id(one): one for one in (*options(first), *options(second))}
    if len(options(first)) + len(options(second)) <= MAX_ALTERNATIVES:
        return Choice(condition, first, second)
    if len(distinct) > MAX_ALTERNATIVES:
        return _one_of(tuple(distinct.values()))
    result, *others = distinct.values()
    for other in others:
        result = Choice(Value.unknown(*condition.needs), result, other)
    return result


def _one_of(things: tuple[Thing, ...]) -> Unknown:
    unknowns = [one for one in things if isinstance(one, Unknown)]
    names = {one.name for one in unknowns}
    is_alike = len(names) == 1 and len(unknowns) == len(things)
    return Unknown(
        names.pop() if is_alike else "",
        alternatives=things,
        is_library=all(isinstance(one, Value) or (isinstance(one, Unknown) and one.is_library) for one in things),
        reason=next((one.reason for one in unknowns if one.reason), ""),
    )
