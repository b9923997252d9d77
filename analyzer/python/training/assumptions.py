"""What a rehearsal takes for granted: the run goes its usual way, where no loss is NaN and nothing stops it early."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

from analyzer.python.runtime.containers import Sequence
from analyzer.python.runtime.events import Carried
from analyzer.python.runtime.objects import Unknown
from analyzer.python.terms import Role, Symbol, apply, constant, symbols
from analyzer.python.training.loop_nests import Nest, Unfollowed
from analyzer.python.training.models.optimizers import Stepped
from analyzer.python.training.simulation import UNKNOWN, Numbers, evaluate, key_of
from analyzer.values import Origin, Value

_ABOUT_OVERFLOW = re.compile(r"isnan|isinf|isfinite|grad_norm|overflow|was_skipped|get_scale")
_BATCH_SETTING = re.compile(r"(?i)batch(_?size|_sz)?(_per_\w+)?$|(^|[._])(bs|bsz|b)$")


def _opaque_parts(nest: Nest, condition: Value, truth: bool, is_exit: bool = False) -> Iterator[tuple[Value, bool]]:
    """The parts that no count decides, with what they must be for the condition to be `truth`."""
    if condition.known:
        return
    if condition.operation in ("not", "bool"):
        yield from _opaque_parts(nest, condition.operands[0], truth == (condition.operation == "bool"), is_exit)
    elif condition.operation in ("and", "or") and (is_exit or truth == (condition.operation == "and")):
        for operand in condition.operands:
            yield from _opaque_parts(nest, operand, truth, is_exit)
    elif not nest.counts(condition) and evaluate(condition, {}) is UNKNOWN:
        yield condition, truth


def opaque_causes(nest: Nest, condition: Value) -> list[Value]:
    """What may make an exit's condition true, other than a count."""
    return [part for part, _ in _opaque_parts(nest, condition, False, is_exit=True)]


def is_overflow_check(value: Value, depth: int = 2) -> bool:
    subject = value.subject if isinstance(value, Symbol) else None
    if isinstance(subject, Carried):
        # A flag that a loop over the gradients sets.
        return depth > 0 and value is not subject.symbol and is_overflow_check(subject.following, depth - 1)
    if value.operation in ("==", "!="):
        left, right = value.operands
        if left is right or right.data in (math.inf, -math.inf):
            return True
    names = f"{value.operation} {subject.name if isinstance(subject, Unknown) else ''}"
    return bool(_ABOUT_OVERFLOW.search(names)) or any(is_overflow_check(one, depth) for one in value.operands)


def _is_same_throughout(value: Value) -> bool:
    """Whether it is about a setting or an object that is not known, and so cannot count the iterations."""
    if value.operation == "is" or value.known or value.key:
        return True
    return bool(value.operands) and all(map(_is_same_throughout, value.operands))


def waits_for_a_full_list(value: Value) -> bool:
    lists = (one for one in symbols(value) if one.role is Role.LENGTH and isinstance(one.subject, Sequence))
    return any(True for _ in lists) and any(one.key or (one.number or 0) > 1 for one in value.operands)


def is_batch_setting(size: Value) -> bool:
    return any(_BATCH_SETTING.search(leaf.key) for leaf in size.leaves())


def full_batch(nest: Nest) -> Value | None:
    """The batch size in `if len(rows) == batch_size`, where the loop goes through single rows and collects them."""
    for condition in nest.backwards[0].conditions[len(nest.loops[-1].conditions) :]:
        is_count = condition.operation in ("==", ">=") and waits_for_a_full_list(condition)
        if is_count and id(condition) in nest.shared and is_batch_setting(condition.operands[1]):
            return condition.operands[1]
    return None


def assume(nest: Nest) -> Numbers:
    """Raises Unfollowed where a condition that is not known may decide which iterations update the weights."""
    numbers: Numbers = {}
    for event in nest.exits:
        for condition in event.conditions[-1:]:
            numbers |= {key_of(part): truth for part, truth in _opaque_parts(nest, condition, False, is_exit=True)}
    parts = [
        [pair for condition in update.conditions for pair in _opaque_parts(nest, condition, True)]
        for update in nest.updates
    ]
    # An `if` and its `else` may each have a step of their own.
    elsewhere = {(key_of(part), truth) for own in parts for part, truth in own}
    before_loop, has_full_batch = frozenset(map(id, nest.loops[-1].conditions)), full_batch(nest) is not None
    for condition in nest.first_update.conditions:
        for part, truth in _opaque_parts(nest, condition, True):
            if id(condition) in nest.shared:
                is_harmless = id(condition) in before_loop or not waits_for_a_full_list(part) or has_full_batch
            else:
                is_harmless = is_overflow_check(part) or _is_same_throughout(part)
            is_settled = numbers.get(key_of(part)) == truth or (key_of(part), not truth) in elsewhere
            if not (is_harmless or is_settled):
                reason = next(iter(part.needs), "a value that is not known")
                raise Unfollowed(f"whether the optimizer steps depends on {reason}")
            numbers[key_of(part)] = truth
    # The step that ends an epoch has conditions of the same kinds.
    for own in parts:
        numbers = {key_of(part): truth for part, truth in own if _is_same_throughout(part)} | numbers
    return numbers


def _are_exhaustive(paths: list[list[Value]]) -> bool:
    """Whether one of these lists of conditions always holds."""
    alone = [path[0] for path in paths if len(path) == 1]
    opposites = {id(one.operands[0]) for one in alone if one.operation == "not"}
    return not all(paths) or not opposites.isdisjoint(map(id, alone))


def paired_period(nest: Nest) -> Value | None:
    """The iterations of one update, where a call of `step()` follows each backward pass wherever that is made."""
    periods: dict[int, Value | None] = {}
    for backward in nest.backwards:
        parts = (part for one in backward.conditions for part, _ in _opaque_parts(nest, one, True))
        if any(map(waits_for_a_full_list, parts)):
            return None
        paths = []
        for update in nest.updates:
            if update.loops == backward.loops and isinstance(stepped := update.what, Stepped):
                given = {*map(id, backward.conditions), *([] if stepped.period is None else [id(stepped.condition)])}
                paths.append([one for one in update.conditions if id(one) not in given and not is_overflow_check(one)])
                periods[id(stepped.period)] = stepped.period
        if not _are_exhaustive(paths) or len(periods) > 1:
            return None
    (period,) = periods.values()
    if period is None or period.data == 1:
        return Value(1, Origin.DEFAULT) if period is None else period
    # The library counts each call, and an iteration may make several.
    calls = [one for one in nest.backwards if not nest.own_conditions(one.conditions)]
    steps = [one for one in nest.updates if {*map(id, one.conditions[:-1])} <= nest.shared]
    if len(calls) < 2 or len(steps) < 2:
        return period
    share = apply("÷", period, constant(len(steps)))
    return apply("floor", share) if share.integer else None
