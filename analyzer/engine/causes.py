"""The single changes that reproduce a log which disagrees with its script."""

from __future__ import annotations

from typing import NamedTuple

from analyzer.engine.changes import change, variables
from analyzer.engine.prediction import Prediction, Scenario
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
    """Every change that explains the whole log, or else those that give its most telling number."""
    headline = prediction.leading.disagreements[0]
    planned, logged = headline.planned.number, sum(headline.logged.range or ()) / 2
    if not planned or not logged:
        return []
    # Eras round differently, so a cause may fit only in one that plans another number.
    eras = {
        _planned(scenario, headline.name): scenario
        for scenario in reversed(prediction.scenarios)
        if not scenario.era.fork
    }
    scenarios = [
        prediction.leading,
        *(scenario for number, scenario in eras.items() if number != planned and not scenario.cannot_start),
    ]
    causes = []
    for key, setting in variables(*(one.planned for one in prediction.leading.disagreements)).items():
        if setting.origin is Origin.OBSERVED:
            continue
        for scenario in scenarios[:_MOST_ERAS]:
            fits: dict[bool, list[int]] = {True: [], False: []}
            for candidate in _candidates(setting.integer or 1, float(logged / planned)):
                inputs = change(prediction.inputs, {key: Value(candidate, Origin.GIVEN)})
                for retried in prediction.within(scenario, inputs):
                    is_given = any(one.name == headline.name and one.agrees for one in retried.comparisons)
                    if (is_given or not retried.disagreements) and (scenario.cannot_start or not retried.cannot_start):
                        fits[not retried.disagreements].append(candidate)
                        break
            if fits[True] or fits[False]:
                causes.append(Cause(setting, tuple(fits[True] or fits[False]), bool(fits[True])))
                break
    # A setting that is written down is a likelier mistake than one that nobody mentioned.
    causes.sort(key=lambda cause: cause.setting.origin is Origin.DEFAULT)
    return [cause for cause in causes if cause.is_complete] or causes


def _planned(scenario: Scenario, name: str) -> object:
    return next((one.planned.number for one in scenario.comparisons if one.name == name), None)


def _candidates(present: int, ratio: float) -> list[int]:
    near = {round(present * factor) + step for factor in (ratio, 1 / ratio) for step in (-1, 0, 1)}
    # Rounding in the total can skew the ratio past a plain doubling or halving.
    near |= {value for factor in (2, 4, 8) for value in (present * factor, present // factor)}
    return sorted(value for value in {*_SMALL_VALUES, *near} if value > 0 and value != present)
