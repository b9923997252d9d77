"""What an evaluation records: the calls that leave the project, with the loops and conditions around them."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from analyzer.python.runtime.functions import Function, Scope
from analyzer.python.runtime.objects import Call, Object, Thing, Unknown
from analyzer.python.terms import Role, Symbol
from analyzer.source import Span
from analyzer.values import Value


class Variable(NamedTuple):
    """A variable, attribute or entry. It is equal for all the loops that change it."""

    holder: int
    name: Hashable


@dataclass(eq=False)
class Carried:
    """A number that a loop changes. In a pass it starts as `symbol`, and ends as `following`."""

    loop: Loop
    variable: Variable
    initial: Value
    following: Value = field(default_factory=Value.unknown)

    def __post_init__(self) -> None:
        self.symbol = Symbol(Role.CARRIED, self, *self.loop.needs)


@dataclass(eq=False)
class Loop:
    """A loop whose body was evaluated once, for any pass."""

    span: Span
    # A range, a loader or the like, without the `enumerate` or generator around it. None for `while`.
    iterable: Thing | None
    # How many passes it makes if nothing leaves it early. Infinite for `while True` and `itertools.count()`.
    trips: Value
    # The loops around it, outermost first, and the conditions under which it is reached.
    outer: tuple[Loop, ...]
    conditions: tuple[Value, ...]
    # The function's call that it is in.
    scope: Scope
    # The condition of `while`, at the start of a pass.
    test: Value | None = None
    carried: list[Carried] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.needs = (f"the pass of the loop at {self.span.path}:{self.span.line}",)
        self.index = Symbol(Role.INDEX, self, *self.needs)


class Called(NamedTuple):
    """A call that no model took, such as `optimizer.step()`, `print(...)` or `logger.info(...)`."""

    callee: Unknown
    call: Call
    result: Thing


class Assigned(NamedTuple):
    """A write to a variable that an enclosing loop carries, such as `step += 1`."""

    variable: Variable
    before: Value
    after: Value


class Left(NamedTuple):
    """A `break`, `return`, `raise` or exit that ends these loops."""

    loops: tuple[Loop, ...]
    statement: str


class Drawn(NamedTuple):
    """`next(iterator)`. `loops` are those that the iterator is in when it yields, outermost first."""

    iterator: Thing
    loops: tuple[Loop, ...]
    result: Thing
    # What the iterator does up to its first `yield`, and the conditions under which it gets there.
    events: tuple[Event, ...] = ()
    conditions: tuple[Value, ...] = ()


class Sliced(NamedTuple):
    """`x[start:stop]` in a loop, where `start` is not known."""

    start: Value
    stop: Value


class Requested(NamedTuple):
    """A call, in a loop, of one of the project's functions whose name says that it gives a batch."""

    function: Function
    arguments: Mapping[Hashable, Thing]


class GivenUp(NamedTuple):
    """A call of the project's own function that was not followed to its end."""

    function: str


class Event(NamedTuple):
    # One of the records above, or one that a library's model defines.
    what: object
    span: Span
    # The unknown conditions that are all true here, also those left by an earlier `continue`, `break` or `return`.
    conditions: tuple[Value, ...]
    loops: tuple[Loop, ...]
    # The objects of the `with` statements around it.
    contexts: tuple[Object, ...]
    # The calls that lead to it, outermost first.
    callers: tuple[Span, ...]


class Stop(NamedTuple):
    """An exception or a failing exit that is surely reached, and that nothing catches."""

    # `AssertionError`, `ValueError`, or `SystemExit`.
    exception: str
    message: Value
    span: Span
    # The known conditions that lead to it, each of them true. The last is the nearest.
    guards: tuple[Value, ...]
    # Further values at fault, such as the key that a dict lacks.
    values: tuple[Value, ...] = ()


class Requirement(NamedTuple):
    """An `assert`, or an `if` around a `raise`, that is surely reached. The run goes on if the condition is true."""

    condition: Value
    span: Span
    guards: tuple[Value, ...]
