"""Tells which calls make a backward pass or step an optimizer."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from analyzer.python.runtime import containers
from analyzer.python.runtime.classes import Instance
from analyzer.python.runtime.events import Called, Event, Loop
from analyzer.python.runtime.iterators import Range
from analyzer.python.runtime.merging import Choice
from analyzer.python.runtime.objects import Thing, Unknown, is_none, name_of, scalar
from analyzer.python.terms import TRUE, symbols
from analyzer.python.training.loop_nests import is_within
from analyzer.python.training.models.accelerate import Accelerator, Accumulating, Prepared
from analyzer.python.training.models.optimizers import Backward, Stepped
from analyzer.source import Span
from analyzer.values import Value

_OPTIMIZER = re.compile(r"(?i)optim|adam|sgd|lamb\(|lion\(|adafactor|rmsprop")
_SCHEDULER = re.compile(r"(?i:schedul)|LR\b")
# A call's text, for an optimizer of which the evaluation has lost track.
_OPTIMIZER_NAME = r"""(?:[\w.]*[._])?(?:opt|optim|optimi[sz]er)(?:s|_?[A-Z0-9]|_\w+)?(?:\[[\w'"]+\])?"""
_STEP_BY_NAME = re.compile(rf"{_OPTIMIZER_NAME}\.step\(")


def variants(thing: Thing) -> Iterator[Thing]:
    """The things that it may be."""
    pending, seen = [thing], set()
    while pending:
        one = pending.pop()
        if id(one) not in seen:
            seen.add(id(one))
            parts = one.options if isinstance(one, Choice) else one.alternatives if isinstance(one, Unknown) else ()
            pending += reversed(parts)
            yield from () if parts else (one,)


def accelerator_of(events: Sequence[Event]) -> Accelerator | None:
    return next((event.what.accelerator for event in events if isinstance(event.what, Prepared)), None)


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


def _is_optimizer(thing: Thing, cleared: set[int]) -> bool:
    makers = map(_maker, variants(thing))
    is_made_so = any(_OPTIMIZER.search(maker) and not _SCHEDULER.search(maker) for maker in makers)
    return not isinstance(thing, Value) and (is_made_so or id(thing) in cleared)


def _is_named_optimizer(thing: Thing, place: Span) -> bool:
    written = _STEP_BY_NAME.match(place.text, place.column - 1)
    makers = (*map(_maker, variants(thing)), written[0] if written else "")
    return bool(written) and not any(_SCHEDULER.search(maker) or "_lr" in maker for maker in makers)


def _training_operation(fetches: Thing) -> Thing | None:
    """Among what a session of TensorFlow 1 runs, the operation that updates the weights."""
    listed = fetches.content.known if isinstance(fetches, containers.Sequence) else (fetches,)
    return next((one for one in listed if name_of(one).endswith((".minimize()", ".apply_gradients()"))), None)


def _meaning(called: Called, place: Span, cleared: set[int]) -> list[Backward | Stepped]:
    callee, call = called.callee, called.call
    owner, first = callee.owner, call.get(0, "optimizer")
    if callee.last_name == "backward":
        return [Backward(owner)]
    if callee.last_name == "run" and (operation := _training_operation(first)):
        return [Backward(), Stepped(operation)]
    if callee.name.endswith("GradientTape().gradient"):
        return [Backward()]
    if callee.last_name in ("apply_gradients", "minimize") and owner is not None and _is_optimizer(owner, cleared):
        return [Stepped(owner)]
    if callee.last_name == "optimizer_step":
        return [Stepped(first)]
    # Sharpness-aware optimizers update the weights in their second step.
    if callee.last_name in ("step", "second_step") and owner is not None:
        is_scaler = any("GradScaler" in _maker(one) for one in variants(owner)) or "scaler.step(" in place.text
        if (is_scaler and not is_none(first)) or _is_optimizer(first, cleared):
            return [Stepped(first)]
        is_step = _is_optimizer(owner, cleared) or _is_named_optimizer(owner, place) or callee.last_name != "step"
        return [Stepped(owner)] if is_step else []
    # timm's loss scaler and its copies make the backward pass and the step in one call.
    if "Scaler" in callee.last_name and _is_optimizer(optimizer := call.get(1, "optimizer"), cleared):
        is_due = call.get(None, "update_grad", call.get(None, "need_update", TRUE))
        return [Backward(), Stepped(optimizer, scalar(is_due))]
    return []


def accumulating_before(events: Sequence[Event], event: Event) -> Accumulating | None:
    """The `accumulate()` that decides whether a prepared optimizer or scheduler steps here."""
    found = None
    for earlier in events:
        if earlier is event:
            break
        if isinstance(earlier.what, Accumulating) and event.loops and is_within(earlier.loops, event.loops):
            found = earlier.what
    return found


def _is_last_pass(condition: Value, loop: Loop) -> bool:
    """Whether it counts up to the loop's own length, as in `for _ in range(k)` around an engine that accumulates k."""
    if condition.operation != "==" or not any(
        loop in (one.subject, getattr(one.subject, "loop", None)) for one in symbols(condition)
    ):
        return False
    left, right = condition.operands
    if left.operation == "mod":
        period = left.operands[1] if left.operands[0].operation == "+" and right.data == 0 else None
    else:
        period = (
            right.operands[0] if left is loop.index and right.operation == "−" and right.operands[1].data == 1 else None
        )
    return period is not None and (period is loop.trips or (period.known and period.data == loop.trips.data))


def _update(event: Event, stepped: Stepped, accumulating: Accumulating | None) -> Event:
    conditions = tuple(one for one in (*event.conditions, stepped.condition) if one is not TRUE)
    if accumulating:
        stepped = Stepped(stepped.optimizer, accumulating.syncs, accumulating.period)
        conditions = (*conditions, accumulating.syncs)
    loops = event.loops
    if loops and _is_element(stepped.optimizer, loops[-1]):
        # `for optimizer in optimizers` makes one update.
        loops = loops[:-1]
    if (
        len(loops) > 1
        and isinstance(loops[-1].iterable, Range)
        and any(_is_last_pass(one, loops[-1]) for one in conditions)
    ):
        # That is one update after the loop.
        conditions, loops = loops[-1].conditions, loops[:-1]
    return event._replace(what=stepped, conditions=conditions, loops=loops)


def _is_element(thing: Thing | None, loop: Loop) -> bool:
    while isinstance(thing, Unknown) and thing.key is not None and thing.key is not loop.index:
        thing = thing.owner
    return isinstance(thing, Unknown) and thing.key is loop.index and not isinstance(loop.iterable, Range)


def with_plain_updates(events: Sequence[Event]) -> list[Event]:
    """The events with each backward pass as a Backward, and each update as a Stepped under all its conditions."""
    cleared = {id(called.callee.owner) for event in events if (called := method_call(event, "zero_grad", "clear_grad"))}
    accumulates = any(isinstance(event.what, Accumulating) for event in events)
    plain = []
    for event in events:
        meanings: Sequence[object] = _meaning(event.what, event.span, cleared) if isinstance(event.what, Called) else []
        for what in meanings or [event.what]:
            if isinstance(what, Stepped):
                plain.append(_update(event, what, accumulating_before(events, event) if accumulates else None))
            else:
                plain.append(event if what is event.what else event._replace(what=what))
    return plain
