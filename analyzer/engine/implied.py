"""Working back from a log's numbers to an input that was not given."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable
from functools import cache

from analyzer.engine.changes import VISIBLE_GPUS, change
from analyzer.engine.prediction import Prediction, Scenario
from analyzer.planning.observed import Comparison
from analyzer.planning.plan import Inputs
from analyzer.values import Number, Origin, Value

_PROBE = 10**7
_MOST_ROWS = 10**15
_GPU_COUNTS = (*range(1, 17), *range(24, 129, 8), 256, 512, 1024)


def implied_rows(prediction: Prediction, scenario: Scenario) -> Value | None:
    """The training rows that reproduce the log's step count: unknown if none do, None if rows play no part."""
    return _search(
        prediction, scenario, lambda rows: prediction.inputs._replace(logged_rows=Value(rows, Origin.GIVEN)), "rows"
    )


def implied_tokens(prediction: Prediction, scenario: Scenario) -> Value | None:
    return _search(
        prediction, scenario, lambda tokens: prediction.inputs._replace(tokens=Value(tokens, Origin.GIVEN)), "tokens"
    )


def _search(prediction: Prediction, scenario: Scenario, with_size: Callable[[int], Inputs], unit: str) -> Value | None:
    @cache
    def planned(size: int) -> dict[str, Number | None]:
        return {one.name: one.planned.number for one in prediction.retry(with_size(size), scenario).comparisons}

    if prediction.observed is None:
        return None
    for one in prediction.retry(with_size(_PROBE), scenario).comparisons:
        at_probe, logged = one.planned.number, one.logged.range
        if not (one.decisive and at_probe and logged) or (planned(4 * _PROBE).get(one.name) or 0) <= at_probe:
            continue

        def first_reaching(target: Number, name: str = one.name, rate: Number = at_probe) -> int:
            guess = min(_MOST_ROWS, max(1, int(target * _PROBE / rate)))
            return _first_true(lambda size: (planned(size).get(name) or 0) >= target, guess)

        low, beyond = first_reaching(logged[0]), first_reaching(logged[1] + 1)
        spans = one.logged.spans
        return (
            Value.between(low, beyond - 1, Origin.DERIVED, spans, unit) if low < beyond else Value.unknown(spans=spans)
        )
    return None


def _first_true(holds: Callable[[int], bool], guess: int) -> int:
    """The least size from which on `holds` is true. The guess is near it, so the search widens from there."""
    reach = 4
    while True:
        low, high = max(1, guess - reach), min(_MOST_ROWS, guess + reach)
        if (low == 1 or not holds(low)) and (high == _MOST_ROWS or holds(high)):
            return low + bisect_left(range(low, high), True, key=holds)
        reach *= 8


def implied_gpus(prediction: Prediction) -> Value | None:
    """The GPU counts that reproduce the log, where that count is all that the plan lacks."""
    layout = prediction.inputs.layout
    key = VISIBLE_GPUS if layout.world_size.known else "world_size"
    compared = {one.name for one in prediction.leading.comparisons}

    def new_comparisons(count: int) -> list[Comparison]:
        """The comparisons of step counts that become possible once the number of GPUs is known."""
        scenario = prediction.retry(change(prediction.inputs, {key: Value(count, Origin.GIVEN)}))
        steps = (one for one in scenario.comparisons if one.name in ("total_steps", "steps_per_epoch"))
        return [one for one in steps if one.name not in compared]

    if prediction.observed is None or not (at_one := new_comparisons(1)):
        return None
    fitting = [count for count in _GPU_COUNTS if {one.agrees for one in new_comparisons(count)} == {True}]
    spans = at_one[0].logged.spans
    return Value.between(fitting[0], fitting[-1], Origin.DERIVED, spans, "GPUs") if fitting else None
