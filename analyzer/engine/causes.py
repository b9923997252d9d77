"""The single changes that reproduce a log which disagrees with its script."""

from __future__ import annotations

from typing import NamedTuple

from analyzer.engine.changes import change, variables
from analyzer.engine.prediction import Prediction, Scenario
from analyzer.planning.observed import Comparison
from analyzer.values import Origin, Value

_SMALL_VALUES = range(1, 17)
_MOST_ERAS = 4


class Cause(NamedTuple):
    setting: Value
    # The values of it that give the log's number, in order.
    values: tuple[int, ...]
    # Whether the rest of the log then agrees too.
    is_complete: bool


def find_causes(prediction: Prediction) -> list[Cause]:
    """Every change that explains the whole log, or else those that explain its first disagreement."""
    headline = prediction.leading.disagreements[0]
    planned, logged = headline.planned.number, sum(headline.logged.range or ()) / 2
    if not planned or not logged:
        return []
    scenarios = _scenarios_to_try(prediction, headline)
    causes = []
    for key, setting in variables(*(one.planned for one in prediction.leading.disagreements)).items():
        if setting.origin is Origin.OBSERVED:
            continue
        candidates = _candidates(setting.integer or 1, float(logged / planned))
        for scenario in scenarios:
            if cause := _cause_in(prediction, scenario, key, setting, candidates):
                causes.append(cause)
                break
    # A setting that is written down is a likelier mistake than one that nobody mentioned.
    causes.sort(key=lambda cause: cause.setting.origin is Origin.DEFAULT)
    return [cause for cause in causes if cause.is_complete] or causes


def _scenarios_to_try(prediction: Prediction, headline: Comparison) -> list[Scenario]:
    """Eras round differently, so a cause may fit only in an era that plans another number than the leading one."""
    stock = (scenario for scenario in reversed(prediction.scenarios) if not scenario.era.fork)
    by_number = {_planned(scenario, headline.name): scenario for scenario in stock}
    others = (one for number, one in by_number.items() if number != headline.planned.number and not one.cannot_start)
    return [prediction.leading, *others][:_MOST_ERAS]


def _cause_in(
    prediction: Prediction, scenario: Scenario, key: str, setting: Value, candidates: list[int]
) -> Cause | None:
    """The candidates that explain the whole log in this era, or else those that explain its first disagreement."""
    headline = prediction.leading.disagreements[0]
    complete: list[int] = []
    partial: list[int] = []
    for candidate in candidates:
        inputs = change(prediction.inputs, {key: Value(candidate, Origin.GIVEN)})
        for retried in prediction.within(scenario, inputs):
            if retried.cannot_start and not scenario.cannot_start:
                continue
            if not retried.disagreements:
                complete.append(candidate)
                break
            if any(one.name == headline.name and one.agrees for one in retried.comparisons):
                partial.append(candidate)
                break
    return Cause(setting, tuple(complete or partial), is_complete=bool(complete)) if complete or partial else None


def _planned(scenario: Scenario, name: str) -> object:
    return next((one.planned.number for one in scenario.comparisons if one.name == name), None)


def _candidates(present: int, ratio: float) -> list[int]:
    near = {round(present * factor) + step for factor in (ratio, 1 / ratio) for step in (-1, 0, 1)}
    # Rounding in the total can skew the ratio past a plain doubling or halving.
    near |= {value for factor in (2, 4, 8) for value in (present * factor, present // factor)}
    return sorted(value for value in {*_SMALL_VALUES, *near} if value > 0 and value != present)
