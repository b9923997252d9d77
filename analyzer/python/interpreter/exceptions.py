"""`raise`, `assert`, exits and `try`.

An exception that surely ends the program is recorded as a stop, and evaluation goes on past it: the report then still
has the plan that the launch would follow once it is mended.
"""

from __future__ import annotations

import ast
import builtins
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from analyzer.python.interpreter.paths import PathEnded, Target
from analyzer.python.runtime.classes import Class, Instance
from analyzer.python.runtime.containers import Sequence
from analyzer.python.runtime.events import Left, Requirement, Stop
from analyzer.python.runtime.functions import Scope
from analyzer.python.runtime.heap import Snapshot
from analyzer.python.runtime.objects import Thing, Unknown, name_of, scalar
from analyzer.python.terms import FALSE, TRUE, Role, Symbol, constant, negation
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

ANY = "BaseException"


class Raised(PathEnded):
    def __init__(self, lineage: tuple[str, ...], stop: Stop, thing: Thing | None = None) -> None:
        self.lineage = lineage
        self.stop = stop
        self.thing = thing


class MissedCase(NamedTuple):
    """The last `if` that would have returned, and whose condition was false."""

    scope: Scope
    last_line: int
    condition: Value


def lineage_of(name: str) -> tuple[str, ...]:
    """The names of an exception's class and its ancestors."""
    kind = getattr(builtins, name, None)
    if isinstance(kind, type) and issubclass(kind, BaseException):
        return tuple(ancestor.__name__ for ancestor in kind.__mro__[:-1])
    return (name, "Exception", ANY)


def _lineage(thing: Thing) -> tuple[str, ...]:
    cls = thing.cls if isinstance(thing, Instance) else thing
    if isinstance(cls, Class):
        foreign = (name for base in cls.foreign_bases for name in _lineage(base))
        return (*(one.name for one in cls.own_lineage), *foreign, ANY)
    return lineage_of(name_of(thing).removesuffix("()").rpartition(".")[2] or "Exception")


def _is_caught(m: Machine, lineage: tuple[str, ...]) -> bool:
    return any(not handler.isdisjoint(lineage) for handler in m.handlers)


def throw(m: Machine, raised: Raised) -> None:
    if m.is_sure and not _is_caught(m, raised.lineage):
        m.stops.append(raised.stop)
        return
    m.risks += 1
    if m.loops and not _is_caught(m, raised.lineage):
        m.record(Left(m.loops, "raise"))
    raise raised


def fail(m: Machine, exception: str, message: str, blamed: tuple[Value, ...]) -> Thing:
    lineage = lineage_of(exception)
    stop = Stop(exception, constant(message), m.here, m.guards, blamed)
    if _is_caught(m, lineage):
        throw(m, Raised(lineage, stop))
    if blamed and m.is_sure:
        m.stops.append(stop)
    return m.or_unknown(None)


def succeeds(m: Machine, exception: str, action: Callable[[], object]) -> Value:
    handlers, risks = m.handlers, m.risks
    m.handlers = (*handlers, frozenset([exception]))
    try:
        action()
    except Raised as raised:
        if exception not in raised.lineage:
            raise
        return FALSE if m.risks == risks + 1 else m.unknown()
    finally:
        m.handlers = handlers
    return TRUE if m.risks == risks else m.unknown()


def leave(m: Machine, status: Thing) -> None:
    value = scalar(status)
    if value.operation == "text" or (value.known and value.data not in (0, None)):
        throw(m, Raised(lineage_of("SystemExit"), Stop("SystemExit", value, m.here, m.guards)))
    else:
        raise m.jump(m.end, "exit")


def execute_raise(m: Machine, node: ast.Raise) -> None:
    thing = m.evaluate(node.exc) if node.exc else None
    m.node = node
    if m.handling and (thing is None or thing is m.handling.thing):
        throw(m, m.handling)
        return
    if thing is None or isinstance(thing, Value) or (isinstance(thing, Unknown) and not thing.name):
        # It passes on an exception of which nothing is known.
        m.risks += 1
        raise PathEnded
    made = thing.base(m) if isinstance(thing, Instance) else thing
    call = made.made_with if isinstance(made, Unknown) else None
    lineage = _lineage(thing)
    if "SystemExit" in lineage:
        leave(m, call.get(0) if call else FALSE)
    else:
        message = call.value(0, default=constant("")) if call else constant("")
        throw(m, Raised(lineage, Stop(lineage[0], message, m.here, (*m.guards, *_case_before(m, node))), thing))


def note_case(m: Machine, node: ast.If, condition: Value) -> None:
    if condition.known and not condition.data and not node.orelse and isinstance(node.body[-1], ast.Return):
        m.missed_case = MissedCase(m.scope, node.end_lineno or 0, condition)


def _case_before(m: Machine, node: ast.Raise) -> tuple[Value, ...]:
    """A `raise` right after `if name == "a": return ...` is that `if`'s `else`, and has the same cause."""
    case = m.missed_case
    if case is None or case.scope is not m.scope or case.last_line >= node.lineno:
        return ()
    between = m.scope.code.source.lines[case.last_line : node.lineno - 1]
    return () if any(line.partition("#")[0].strip() for line in between) else (negation(case.condition),)


def require(m: Machine, condition: Value, exception: str) -> None:
    if m.is_sure and not m.stops and not _is_caught(m, lineage_of(exception)):
        m.requirements.append(Requirement(condition, m.here, m.guards))


def execute_assert(m: Machine, node: ast.Assert, condition: Value) -> None:
    m.node = node
    require(m, condition, "AssertionError")
    if not condition.known:
        m.risks += 1
    elif not condition.data:
        message = scalar(m.evaluate(node.msg)) if node.msg else constant("")
        m.node = node
        # `assert False` is a way to raise: its cause is the `if` that leads to it.
        guards = m.guards if is_constant(node.test) else (*m.guards, negation(condition))
        stop = Stop("AssertionError", message, m.here, guards)
        throw(m, Raised(lineage_of("AssertionError"), stop))


def is_constant(test: ast.expr) -> bool:
    return all(isinstance(part, ast.Constant) for part in (test.values if isinstance(test, ast.BoolOp) else [test]))


def caught_by(m: Machine, kinds: Thing) -> frozenset[str]:
    classes = kinds.content.known if isinstance(kinds, Sequence) else (kinds,)
    return frozenset(_lineage(one)[0] for one in classes)


def execute_try(m: Machine, node: ast.Try) -> None:
    earlier = len(m.jumps)
    try:
        if node.handlers:
            target = m.target()
            m.reach(target, lambda: _attempt(m, node, target))
        else:
            m.execute(node.body)
    except PathEnded:
        _finish_jumps(m, node.finalbody, earlier)
        if m.handlers:
            m.execute(node.finalbody)
        raise
    _finish_jumps(m, node.finalbody, earlier)
    m.execute(node.finalbody)


def _finish_jumps(m: Machine, finalbody: list[ast.stmt], earlier: int) -> None:
    """The paths that jump out of a `try` run its `finally` too."""
    if not finalbody or len(m.jumps) == earlier:
        return
    now, jumps, outer = m.heap.snapshot(), m.jumps[earlier:], m.conditions
    del m.jumps[earlier:]
    for jump in jumps:
        m.heap.restore(jump.snapshot)
        m.conditions = (*outer[: jump.target.conditions], *jump.conditions)
        try:
            m.execute(finalbody)
        except PathEnded:
            continue
        m.jumps.append(jump._replace(snapshot=m.heap.snapshot()))
    m.conditions = outer
    m.heap.restore(now)


def _attempt(m: Machine, node: ast.Try, target: Target) -> None:
    """Each way through the statement ends with a jump to `target`."""
    catches = [caught_by(m, m.evaluate(one.type)) if one.type else frozenset([ANY]) for one in node.handlers]
    handlers, outer, risks = m.handlers, m.conditions, m.risks
    start = m.heap.snapshot()
    ending: PathEnded | None = None
    m.handlers = (*handlers, frozenset().union(*catches))
    try:
        m.execute(node.body)
    except PathEnded as ended:
        ending = ended
    finally:
        m.handlers = handlers
    end = m.heap.snapshot()
    raised = ending if isinstance(ending, Raised) else None
    may_raise_otherwise = m.risks > risks + (1 if raised else 0)
    taken = next((one for one, names in zip(node.handlers, catches, strict=True) if _takes(names, raised)), None)
    try:
        if raised and taken:
            _handle(m, taken, raised)
        elif ending:
            raise ending
        else:
            m.execute(node.orelse)
        m.jump(target, "try")
    except PathEnded as ended:
        ending = ended
    for handler, names in zip(node.handlers, catches, strict=True):
        if may_raise_otherwise and names != {"KeyboardInterrupt"}:
            _handle_possible(m, handler, target, outer, start, end)
    if may_raise_otherwise and isinstance(ending, Raised):
        m.heap.restore(end)
        m.blur(start)
    m.conditions = outer
    raise ending or PathEnded()


def _takes(names: frozenset[str], raised: Raised | None) -> bool:
    return raised is not None and not names.isdisjoint(raised.lineage)


def _handle_possible(
    m: Machine, handler: ast.ExceptHandler, target: Target, outer: tuple[Value, ...], start: Snapshot, end: Snapshot
) -> None:
    """Something unknown in the body may have raised, at any point."""
    m.heap.restore(end)
    m.node = handler
    m.blur(start, end)
    failure = Symbol(Role.EXCEPTION, m.here, f"whether the exception at {m.here.path}:{m.here.line} is raised")
    m.conditions = (*outer, failure)
    try:
        _handle(m, handler, None)
    except PathEnded:
        return
    m.jump(target, "except")
    # Paths are joined last to first, each under its own conditions, and the body's path has none.
    own = [index for index, jump in enumerate(m.jumps) if jump.target is target]
    m.jumps.insert(own[0], m.jumps.pop()._replace(conditions=(failure,)))


def _handle(m: Machine, handler: ast.ExceptHandler, raised: Raised | None) -> None:
    handling, guards = m.handling, m.guards
    m.handling = raised
    if raised:
        raised.thing = Unknown(is_library=True) if raised.thing is None else raised.thing
        m.guards = (*guards, *raised.stop.guards[len(guards) :])
    if handler.name:
        thing = raised.thing if raised and raised.thing is not None else Unknown(is_library=True)
        m.assign(ast.Name(handler.name), thing)
    try:
        m.execute(handler.body)
    finally:
        m.handling, m.guards = handling, guards
