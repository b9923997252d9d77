"""The nearest values that work. Each is run back through the framework's function."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice, product
from typing import NamedTuple

from analyzer.engine.changes import change, variables
from analyzer.engine.prediction import Prediction, Scenario
from analyzer.findings import Failure
from analyzer.launch.model import LAYOUT_KEYS
from analyzer.planning.plan import Plan
from analyzer.releases import FUTURE, Range
from analyzer.values import Origin, Value

MOST_SUGGESTIONS = 3
_REACH = 16
_LARGEST_FACTORED = 10**7


class Change(NamedTuple):
    setting: Value
    to: int


class Suggestion(NamedTuple):
    edits: tuple[Change, ...]
    plan: Plan


def identity(failure: Failure) -> tuple[str, str]:
    return failure.finding.rule.name, failure.finding.subject


def suggest(prediction: Prediction, failure: Failure) -> list[Suggestion]:
    """Edits that keep the effective batch size come first. Where possible, one has no larger a micro batch."""
    blamed = variables(*failure.values)
    numbers = [value.integer for value in failure.values if value.integer] + [v.integer or 1 for v in blamed.values()]
    found = [one for setting in blamed.values() for one in _single_edits(prediction, failure, setting, numbers)]
    found += _trades(prediction, failure, blamed)
    found = found or list(_pairs(prediction, failure, blamed))
    before = prediction.leading.plan
    found.sort(key=lambda one: _cost(before, one))
    chosen = _varied(found)
    no_larger = next((one for one in found if not enlarges_pass(before, one.plan)), None)
    if no_larger and all(enlarges_pass(before, one.plan) for one in chosen):
        return [*chosen[: MOST_SUGGESTIONS - 1], no_larger]
    return chosen


def _varied(ranked: list[Suggestion]) -> list[Suggestion]:
    """The best one for each set of settings, and then further ones. A part of a better suggestion is left out."""
    chosen: list[Suggestion] = []
    for wants_new_settings in (True, False):
        for suggestion in ranked:
            is_new = all(_keys(suggestion) != _keys(other) for other in chosen)
            is_covered = any(_changes(suggestion) <= _changes(other) for other in chosen)
            if not is_covered and (is_new or not wants_new_settings):
                chosen.append(suggestion)
    return chosen[:MOST_SUGGESTIONS]


def smaller_pass(prediction: Prediction) -> Suggestion | None:
    """The next smaller micro batch that keeps the effective batch size."""
    before = prediction.leading.plan
    micro, accumulation = (before.settings.number(key) for key in _batch_keys(prediction))
    if not micro.integer:
        return None
    passes = accumulation.integer or 1
    for size in reversed(divisors(micro.integer * passes)):
        edits = [Change(micro, size)]
        if accumulation.integer:
            edits.append(Change(accumulation, micro.integer * passes // size))
        if size < micro.integer and (found := _tried(prediction, None, *edits)) and keeps_batch(before, found.plan):
            return found
    return None


def lifting_era(prediction: Prediction, failure: Failure) -> tuple[str, Scenario] | None:
    """The package to upgrade, and the oldest of the newer eras in which the launch starts as it is."""
    ranges = prediction.leading.era.ranges
    for name, releases in ranges.items():
        if releases.high != FUTURE and not prediction.leading.era.fork:
            newer = {key: Range(releases.high if key == name else other.low) for key, other in ranges.items()}
            for scenario in reversed(prediction.explore(prediction.inputs, newer)):
                if (
                    not scenario.plan.failures
                    and not scenario.era.fork
                    and _is_lifted_for_good(prediction, scenario, failure)
                ):
                    return name, scenario
    return None


def _is_lifted_for_good(prediction: Prediction, scenario: Scenario, failure: Failure) -> bool:
    later = {name: Range(releases.low) for name, releases in scenario.era.ranges.items()}
    failures = (found for other in prediction.explore(prediction.inputs, later) for found in other.plan.failures)
    return identity(failure) not in map(identity, failures)


def keeps_batch(before: Plan, after: Plan) -> bool:
    return before["samples_per_step"].number == after["samples_per_step"].number


def enlarges_pass(before: Plan, after: Plan) -> bool:
    return (after["micro_batch_size"].number or 0) > (before["micro_batch_size"].number or math.inf)


def divisors(number: int) -> list[int]:
    small = [each for each in range(1, math.isqrt(max(0, min(number, _LARGEST_FACTORED))) + 1) if number % each == 0]
    return sorted({*small, *(number // each for each in small)})


def _batch_keys(prediction: Prediction) -> tuple[str, str]:
    return prediction.setup.micro_batch_key, prediction.setup.accumulation_key


def _keys(suggestion: Suggestion) -> set[str]:
    return {edit.setting.key for edit in suggestion.edits}


def _changes(suggestion: Suggestion) -> set[tuple[str, int]]:
    return {(edit.setting.key, edit.to) for edit in suggestion.edits}


def is_layout(prediction: Prediction, key: str) -> bool:
    return key in LAYOUT_KEYS or key in prediction.setup.layout_keys.values()


class _Cost(NamedTuple):
    """How much a suggestion changes the run, the gravest way first."""

    changes_batch: bool
    changes_gpus: bool
    changes_prompts: bool
    edits: int
    distance: float


def _cost(before: Plan, suggestion: Suggestion) -> _Cost:
    after = suggestion.plan
    return _Cost(
        changes_batch=not keeps_batch(before, after),
        changes_gpus=before["world_size"].number != after["world_size"].number,
        changes_prompts=before["prompts_per_step"].number != after["prompts_per_step"].number,
        edits=len(suggestion.edits),
        distance=sum(abs(math.log(edit.to / max(1, edit.setting.integer or 1))) for edit in suggestion.edits),
    )


def _single_edits(prediction: Prediction, failure: Failure, setting: Value, numbers: list[int]) -> Iterator[Suggestion]:
    """The nearest working value on each side."""
    present = setting.integer or 0
    candidates = {*range(present - _REACH, present + _REACH + 1), *numbers, present * 2, present * 4}
    for number in numbers:
        candidates |= {*divisors(number), present // number * number, (present // number + 1) * number}
    below = sorted((value for value in candidates if 0 < value < present), reverse=True)
    above = sorted(value for value in candidates if value > max(present, 0))
    # The user may not have more GPUs, so a larger layout is never suggested.
    for side in (below,) if is_layout(prediction, setting.key) else (below, above):
        if found := next(filter(None, (_tried(prediction, failure, Change(setting, value)) for value in side)), None):
            yield found


def _trades(prediction: Prediction, failure: Failure, blamed: Mapping[str, Value]) -> Iterator[Suggestion]:
    """A blamed factor of the batch changed, with the accumulation changed to make up for it."""
    micro_key, accumulation_key = _batch_keys(prediction)
    accumulation = prediction.leading.plan.settings.number(accumulation_key)
    for key, setting in blamed.items():
        if accumulation.integer and setting.integer and (key == micro_key or is_layout(prediction, key)):
            share = setting.integer * accumulation.integer
            below = [value for value in reversed(divisors(share)) if value < setting.integer]
            above = [value for value in divisors(share) if value > setting.integer and key == micro_key]
            for side in (below, above):
                edits = ((Change(setting, value), Change(accumulation, share // value)) for value in side)
                yield from islice(filter(None, (_tried(prediction, failure, *pair) for pair in edits)), 1)


def _pairs(prediction: Prediction, failure: Failure, blamed: Mapping[str, Value]) -> Iterator[Suggestion]:
    """For a launch that no one edit mends: a blamed setting doubled, and a factor of the batch raised to suit it."""
    settings = prediction.leading.plan.settings
    factors = [settings.number(key) for key in _batch_keys(prediction) if key]
    for setting, factor in product(blamed.values(), factors):
        if setting.integer and factor.integer and factor.key != setting.key and not is_layout(prediction, setting.key):
            pair = Change(setting, 2 * setting.integer), Change(factor, 2 * factor.integer)
            yield from filter(None, [_tried(prediction, failure, *pair)])


def plans_with(prediction: Prediction, changes: Iterable[tuple[Value, int]]) -> list[Plan]:
    """The plans with these settings changed, in the leading era, which the new values may split further."""
    values = {setting.key: setting.but(data=new, operands=(), origin=Origin.GIVEN) for setting, new in changes}
    return [scenario.plan for scenario in prediction.within(prediction.leading, change(prediction.inputs, values))]


def _tried(prediction: Prediction, failure: Failure | None, *edits: Change) -> Suggestion | None:
    """The edited run, if it starts in all releases of the leading era. Failures with other causes do not count."""
    changes = {edit.setting.key for edit in edits}
    unrelated = {
        identity(other)
        for other in prediction.leading.plan.failures
        if failure is None or (other is not failure and not variables(*other.values).keys() & changes)
    }
    plans = plans_with(prediction, edits)
    before = prediction.leading.plan
    if len(plans[0].skipped) > len(before.skipped) or plans[0].uneven_splits > before.uneven_splits:
        return None
    stops = (found for plan in plans for found in plan.failures if found.absence is None)
    return Suggestion(edits, plans[0]) if all(identity(found) in unrelated for found in stops) else None
