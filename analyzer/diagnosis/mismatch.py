"""A log that disagrees with its script, and the changes that would reproduce it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from analyzer.diagnosis.wording import setting_name
from analyzer.engine.causes import Cause, find_causes
from analyzer.engine.implied import implied_rows
from analyzer.engine.prediction import Prediction
from analyzer.findings import Example, Finding, Location, Rule, Severity, listed, locate
from analyzer.planning.errors import TRAIN
from analyzer.planning.framework import Reading
from analyzer.planning.observed import Comparison
from analyzer.values import Origin, Value

_LOG = "  1%|          | 2/250 [00:10<20:40,  5.00s/it]"
LOG_DISAGREES = Rule(
    "log-disagrees",
    Severity.ERROR,
    "No release reproduces the log from this script",
    "The run did something other than the script says: a setting never arrived, fewer processes started, or the data "
    "is not the size that was given. The finding lists each single change that gives the log's number. It is only a "
    "warning where filtering, packing or a resume could explain the gap.",
    fires=Example(TRAIN + " --num_train_epochs 1", "--dataset-size 1000", _LOG),
    quiet=Example(TRAIN + " --num_train_epochs 2", "--dataset-size 1000", _LOG),
)


def mismatch(prediction: Prediction, reading: Reading, is_paired_surely: bool) -> Finding:
    disagreements = prediction.leading.disagreements
    headline = disagreements[0]
    causes = find_causes(prediction)
    contradicted = [one for one in disagreements if one.planned.key and not one.planned.operands]
    rows = (
        None
        if contradicted or prediction.inputs.logged_rows is not None
        else implied_rows(prediction, prediction.leading)
    )
    is_sure = is_paired_surely and _is_sure(prediction, causes, contradicted, rows)

    blamed = [*(one.planned for one in contradicted), *(cause.setting for cause in causes)]
    doubt = prediction.setup.doubt
    help = [
        *_changes(prediction, causes, headline),
        *_other_leads(prediction, headline, rows, bool(causes)),
        *prediction.framework.explain(reading, headline),
        *([doubt.reason] if doubt else ()),
    ]
    shows = f"the log's {headline.inferred_from} imply" if headline.inferred_from else "the log shows"
    return LOG_DISAGREES.finding(
        f"{headline.label}: expected {headline.planned}, but {shows} {headline.logged}",
        _locations(prediction, blamed),
        help,
        Severity.ERROR if is_sure else Severity.WARNING,
    )


def _locations(prediction: Prediction, blamed: Sequence[Value]) -> list[Location]:
    """The likeliest setting, the log's lines, and then the other settings that play a part."""
    headline, *others = prediction.leading.disagreements
    locations = [at for value in blamed[:1] for at in locate(value)]
    exact = [headline, *(one for one in others if one.logged.known)]
    locations += (at for one in exact for at in locate(one.logged, _logged_label(one))[:1])
    doubt = prediction.setup.doubt
    locations += locate(doubt.setting, "may explain it") if doubt else ()
    locations += (at for value in (*blamed[1:], headline.planned) for at in locate(value))
    return locations or [Location(prediction.setup.launch.program.span)]


def _logged_label(one: Comparison) -> str:
    return f"{one.label}: {one.logged}, not {one.planned}"


def _is_sure(
    prediction: Prediction, causes: Sequence[Cause], contradicted: Sequence[Comparison], rows: Value | None
) -> bool:
    disagreements = prediction.leading.disagreements
    if contradicted:
        return any(one.certain for one in contradicted)
    if prediction.evidence.is_unchecked or prediction.setup.doubt or not any(one.certain for one in disagreements):
        return False
    # A fork may count in yet another way.
    if (prediction.forks or prediction.leading.cannot_start) and not any(cause.is_complete for cause in causes):
        return False
    if prediction.observed and prediction.observed.resumed_at is not None:
        return False
    if rows is None:
        return True
    planned = prediction.leading.plan["train_rows"]
    if planned.rests_on(Origin.COUNTED):
        return False
    headline = disagreements[0]
    is_shorter = (headline.logged.range or (0, 0))[1] < (headline.planned.number or 0)
    # Any entry script may drop rows, so fewer steps are an error only when a setting explains them exactly.
    return not is_shorter or (prediction.leading.plan.row_filter is None and bool(causes))


def _changes(prediction: Prediction, causes: Sequence[Cause], headline: Comparison) -> Iterator[str]:
    for cause in causes:
        reach = (
            "reproduces the log" if cause.is_complete else f"gives {headline.logged}, though not the rest of the log"
        )
        first, last = cause.values[0], cause.values[-1]
        is_stretch = len(cause.values) > 3 and last - first < len(cause.values)
        values = f"{first} (or any value up to {last})" if is_stretch else listed(cause.values, "or", 4)
        yield f"setting {setting_name(prediction, cause.setting)} to {values}, in place of {cause.setting}, {reach}"


def _other_leads(prediction: Prediction, headline: Comparison, rows: Value | None, has_causes: bool) -> Iterator[str]:
    plan = prediction.leading.plan
    if rows is not None and rows.range:
        yield f"{'or ' if has_causes else ''}the dataset may have {rows} training rows, which would reproduce the log"
        if plan.row_filter is not None and rows.range[0] < (plan["train_rows"].number or 0):
            yield f"rows may have been dropped under {plan.row_filter.key or 'a filter'}"
    processes, factor = plan["world_size"].number, (headline.logged / headline.planned).number
    is_gpu_factor = processes and factor and processes > 1 and math.isclose(factor, processes, rel_tol=0.02)
    # A batch size that is set for all GPUs together does not depend on how many there are.
    if is_gpu_factor and plan["samples_per_step"].operands:
        yield f"the log's number is {processes} times the expected one, and {processes} is the process count"
    if prediction.observed and prediction.observed.resumed_at is not None:
        yield "the run was resumed, and a checkpoint can restore its own settings"
