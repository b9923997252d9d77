"""The places where the project's own code stops a run, judged for the launch's settings and for others."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from analyzer.findings import Failure, Location, locate_all
from analyzer.launch.model import Layout
from analyzer.python.program import Check
from analyzer.python.rules import LEAVES_DEFAULTS, OWN_CHECK_FAILS
from analyzer.python.terms import negation, recompute
from analyzer.settings.store import as_number
from analyzer.source import Span
from analyzer.values import Origin, Value, show

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine
    from analyzer.python.runtime.events import Stop

_LONGEST_MESSAGE = 200
_INFIX = {
    "mod": "%",
    "==": "==",
    "!=": "!=",
    "<": "<",
    "<=": "<=",
    ">": ">",
    ">=": ">=",
    "+": "+",
    "−": "−",
    "×": "×",
    "÷": "÷",
}
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")


def checks(m: Machine) -> Iterator[Check]:
    """What follows the first stop is evaluated on values that cannot be, so only the first counts."""
    stop = m.stops[0] if m.stops else None
    for requirement in m.requirements:
        has_number = any(leaf.key and leaf.number is not None for leaf in requirement.condition.leaves())
        if requirement.condition.data and has_number:
            yield Check((*requirement.guards, negation(requirement.condition)), requirement.span)
    if stop and (failure := _failure(stop)):
        places = failure.finding.locations
        if places[0].span.path.endswith(".py"):
            launched = Location(m.invocation.program.span, LEAVES_DEFAULTS)
            failure = failure._replace(finding=failure.finding._replace(locations=(launched, *places)))
        yield Check(stop.guards, stop.span, failure)


def _settings_in(values: Sequence[Value]) -> list[Value]:
    return [leaf for value in values for leaf in value.leaves() if leaf.key]


def _failure(stop: Stop) -> Failure | None:
    """None unless the launch's settings are the cause."""
    causes = stop.values or stop.guards[-1:]
    blamed = _settings_in(causes)
    if not blamed or any(value.rests_on(Origin.ASSUMED) for value in (*stop.guards, *stop.values)):
        return None
    text = _message_text(stop.message)
    name = os.path.basename(stop.span.path)
    how = "exits" if stop.exception == "SystemExit" else f"raises {stop.exception}"
    what = f"{name} fails its own assert" if stop.exception == "AssertionError" else f"{name} {how}"
    reason = _reason(stop) if not stop.values else ""
    message = f"{what}: {text}" if text else f"{what}: {reason}" if reason else what
    numbers = tuple(leaf for leaf in blamed if leaf.number is not None)
    finding = OWN_CHECK_FAILS.finding(
        message,
        _places(causes, stop.span),
        [f"here {reason}"] if reason and text else [],
        subject=_subject(stop.span),
    )
    signatures = (stop.span.text.strip(), *(part for part in text.split("…") if len(part) > 12))
    is_explicit = not stop.values or stop.exception == "SystemExit"
    return Failure(finding, signatures, numbers, certain=is_explicit)


def _subject(span: Span) -> str:
    return re.sub(r"\W+", " ", span.text).strip()[:60]


def _places(causes: Sequence[Value], span: Span) -> list[Location]:
    """The launch's own lines come first, since they are the ones to edit."""
    places = [one for one in locate_all(*causes) if not one.span.shares_line(span)]
    outside = [one for one in places if not one.span.path.endswith(".py")]
    return [*outside[:6], Location(span, "stops here"), *[one for one in places if one not in outside][:3]]


def _message_text(message: Value) -> str:
    if message.known:
        text = "" if message.data is None or isinstance(message.data, int) else str(message.data)
    else:
        text = (
            "".join(str(part.data) if part.known else "…" for part in message.operands)
            if message.operation == "text"
            else ""
        )
    text = " ".join(text.split())
    return text if len(text) <= _LONGEST_MESSAGE else f"{text[:_LONGEST_MESSAGE]}…"


def _reason(stop: Stop) -> str:
    return _explain(stop.guards[-1]) if stop.guards else ""


def _explain(condition: Value) -> str:
    """The numbers in a condition, as in `64 % (8 × 3) is 16`."""
    while condition.operation in ("not", "bool") and condition.operands:
        condition = condition.operands[0]
    if condition.operation in ("and", "or"):
        return " and ".join(dict.fromkeys(filter(None, map(_explain, condition.operands))))
    sides = condition.operands if condition.operation in _COMPARISONS else (condition,)
    parts: list[str] = []
    for side in sides:
        settings = _settings_in([side])
        if (
            settings
            and not side.key
            and side.number is not None
            and not isinstance(side.data, bool)
            and (text := _sum(side))
        ):
            parts.append(f"{text} is {show(side.data)}")
        else:
            parts += [f"{one.key} is {one.data!r}" for one in settings[:3] if one.data != "" or len(sides) == 1]
    return " and ".join(dict.fromkeys(parts))


def _sum(value: Value, is_inner: bool = False) -> str:
    """Empty if it is no plain arithmetic."""
    if value.key or value.whole or value.operation not in (*_INFIX, "floor"):
        if value.unit:
            return value.with_unit()
        return f"{value.key} {show(value.data)}" if value.key else show(value.data) if is_inner else ""
    if value.operation == "floor":
        return f"floor({_sum(value.operands[0]) or show(value.data)})"
    text = f" {_INFIX[value.operation]} ".join(_sum(operand, True) for operand in value.operands)
    return f"({text})" if is_inner else text


def failures(checks: Sequence[Check], changed: Mapping[str, Value], layout: Layout) -> list[Failure]:
    """What stops the run with this layout, and with the settings in `changed` in place of the launch's own."""
    sizes = {"world_size": layout.world_size, "nodes": layout.nodes, "gpus_per_node": layout.gpus_per_node}

    def replace(part: Value) -> Value | None:
        is_world = part.key == "gpus_per_node" or (part.whole and any(one.key == "nodes" for one in part.operands))
        new = layout.world_size if is_world and part.unit == layout.world_size.unit else sizes.get(part.key)
        if part.key in changed and not part.whole:
            new = as_number(changed[part.key]) if part.number is not None else changed[part.key]
        return new if new is not None and new.known and new.data != part.data else None

    for check in checks:
        conditions = [recompute(condition, replace) for condition in check.conditions]
        is_same = all(new is old for new, old in zip(conditions, check.conditions, strict=True))
        if check.failure and is_same:
            return [check.failure]
        if not is_same and all(condition.data for condition in conditions):
            return [_failure_again(check, conditions[-1])]
    return []


def _failure_again(check: Check, condition: Value) -> Failure:
    message = f"{os.path.basename(check.span.path)} fails its own check: {_explain(condition)}"
    finding = OWN_CHECK_FAILS.finding(message, _places([condition], check.span), subject=_subject(check.span))
    return Failure(
        finding, (check.span.text.strip(),), tuple(one for one in _settings_in([condition]) if one.number is not None)
    )
