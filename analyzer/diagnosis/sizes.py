"""What a log says of the data's size and of the GPU count."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from analyzer.engine.implied import implied_gpus, implied_rows, implied_tokens
from analyzer.engine.prediction import Prediction
from analyzer.findings import Example, Finding, Rule, Severity, locate
from analyzer.planning.errors import TRAIN
from analyzer.planning.plan import Plan
from analyzer.values import Origin, Value

_BAR = "  1%|          | 2/375 [00:10<31:05,  5.00s/it]"
LOG_IMPLIES = Rule(
    "log-implies",
    Severity.NOTE,
    "What the log's step count says about an input that was not given",
    "With no dataset size, the sums run backwards to the rows that give the log's total. If that is far from the size "
    "of your data, give the real one with --dataset-size, and the report says what would explain the gap.",
    fires=Example(TRAIN, log=_BAR),
    quiet=Example(TRAIN, "--dataset-size 1000", _BAR),
)
ROWS_DIFFER = Rule(
    "rows-differ",
    Severity.WARNING,
    "The log trains on a different number of rows than the data has",
    "Fewer rows come from a filter or a split, and get a note. More rows mean another file, or data that is repeated. "
    "The plan uses the log's count either way.",
    fires=Example(TRAIN, "--dataset-size 1200", "***** Running training *****\n  Num examples = 1,000"),
    quiet=Example(TRAIN, "--dataset-size 1000", "***** Running training *****\n  Num examples = 1,000"),
)


def work_back(prediction: Prediction) -> dict[str, Value]:
    """The inputs that the log implies, by their names in the report."""
    if prediction.observed is None:
        return {}
    if (
        not prediction.leading.plan["train_rows"].known
        and (rows := implied_rows(prediction, prediction.leading)) is not None
    ):
        return {"train_rows": rows} if rows.range else {}
    plan = prediction.leading.plan
    if plan["total_steps"].known and plan["steps_per_epoch"].known:
        return {}
    if not prediction.inputs.tokens.known and (tokens := implied_tokens(prediction, prediction.leading)) is not None:
        return {"dataset_tokens": tokens} if tokens.range else {}
    gpus = implied_gpus(prediction)
    return {} if gpus is None else {"visible_gpus" if prediction.inputs.layout.world_size.known else "world_size": gpus}


def _over_epochs(plan: Plan) -> str:
    epochs = next((leaf for leaf in plan["total_steps"].leaves() if leaf.unit == "epochs" and leaf.known), None)
    return "" if epochs is None else f", at {epochs.with_unit()}"


def size_findings(prediction: Prediction, implied: Mapping[str, Value]) -> Iterator[Finding]:
    plan = prediction.leading.plan
    for name, value in implied.items():
        if name == "train_rows" and prediction.inputs.rows.known:
            # Packing has made the given size useless, and has a note of its own.
            continue
        option = {"train_rows": "--dataset-size", "dataset_tokens": "--dataset-tokens"}.get(name, "--gpus")
        yield LOG_IMPLIES.finding(
            f"the log's step count implies {value.with_unit()}{_over_epochs(plan) if option != '--gpus' else ''}",
            locate(value, "the step count"),
            [f"pass the real number with {option} to check it"],
        )
    expected, logged = plan["expected_rows"], prediction.inputs.logged_rows
    if logged is not None and logged.number is not None and expected.number not in (None, logged.number):
        is_fewer = logged.number < (expected.number or 0)
        is_counted = expected.rests_on(Origin.COUNTED)
        cause = plan.row_filter if is_fewer else None
        help = "the entry script may filter or split the data" if is_fewer else "is it another file, or repeated data?"
        yield ROWS_DIFFER.finding(
            f"the log trains on {logged} rows, but the data has {expected}",
            [*(locate(cause, "drops rows") if cause is not None else ()), *locate(logged, "the sums use this count")],
            [help] if cause is None else [],
            Severity.NOTE if is_fewer or is_counted else Severity.WARNING,
        )
