"""What the reference DPO trainer does without a word."""

from __future__ import annotations

from collections.abc import Iterator

from analyzer.findings import Finding, Severity, listed, locate, locate_all
from analyzer.frameworks.base import Reading
from analyzer.frameworks.checks import BATCH_NOT_DIVISIBLE, TOO_FEW_ROWS, spelt_out
from analyzer.frameworks.remarks import (
    RUN_ENDS_SHORT,
    SETTING_HAS_NO_EFFECT,
    SURPRISING_COUNT,
    warmup_outlasts_run,
)
from analyzer.values import counted


def review(reading: Reading) -> Iterator[Finding]:
    plan = reading.plan
    yield from _dropped_pairs(reading)
    rows, batch = plan["train_rows"], plan["prompts_per_step"]
    if plan["steps_per_epoch"].data == 0:
        ending = "loops for ever" if plan.settings.is_set("n_epochs") is False else "saves the untrained model"
        message = f"{rows.with_unit()} do not fill one batch of {batch}, so the run makes no step and {ending}"
        yield TOO_FEW_ROWS.finding(message, locate_all(batch, rows), severity=Severity.WARNING)
    else:
        yield from _losing_limit(reading)
    yield from _more_than_the_data(reading)
    if "warmup_steps" in plan.settings:
        yield from warmup_outlasts_run(reading)


def overrun_help(reading: Reading) -> Iterator[str]:
    """For a log that has seen more examples than the plan holds."""
    rows, epochs = reading.plan["train_rows"], reading.plan.settings.number("n_epochs")
    if not reading.observed or not rows.number:
        return
    seen = reading.observed["samples_seen"]
    if not seen.integer or seen.integer <= rows.number * (epochs.number or 1):
        return
    if reading.plan["world_size"].data != 1:
        yield "the GPUs are not the cause: this trainer splits each batch across them, and counts each pair once"
    passes = epochs.integer or 1
    yield (
        f"{seen} examples in {counted(passes, 'epochs')} need at least {-(-seen.integer // passes)} {rows.unit}, not "
        f"{rows}: count pairs and not questions, since one row can hold several, and check which file is loaded"
    )
    if "n_epochs" not in reading.plan.settings:
        yield "n_epochs is taken to be at its default: check it, and `datasets`, in the config printed at start-up"


def _dropped_pairs(reading: Reading) -> Iterator[Finding]:
    batch, trained = reading.plan["prompts_per_step"], reading.plan["samples_per_step"]
    parts = (reading.plan["grad_accumulation_steps"] * reading.plan["world_size"]).of("slices")
    if batch.integer and trained.integer and parts.integer and trained.integer < batch.integer:
        yield BATCH_NOT_DIVISIBLE.finding(
            f"each step uses up {batch.with_unit()} but trains on {trained}: the batch is cut into "
            f"{spelt_out(parts)}, and the other {batch.integer - trained.integer} are dropped",
            locate_all(batch, parts),
            [f"try batch_size={listed((trained.integer, trained.integer + parts.integer), 'or')}"],
            Severity.WARNING,
        )


def _losing_limit(reading: Reading) -> Iterator[Finding]:
    plan = reading.plan
    epochs, examples = plan.settings.number("n_epochs", "epochs"), plan.settings.number("n_examples")
    available = (plan["train_rows"] * epochs).number
    if examples.number is None or available is None:
        return
    if examples.number > available:
        yield RUN_ENDS_SHORT.finding(
            f"n_examples={examples} is never reached: the run ends after {epochs.with_unit()}, {available} examples",
            locate_all(examples, epochs),
            ["add n_epochs=null to let n_examples decide"],
        )
    elif "n_epochs" in plan.settings and (plan["total_steps"].number or 0) < (
        (plan["steps_per_epoch"] * epochs).number or 0
    ):
        message = f"n_examples={examples} ends the run before its {epochs.with_unit()}"
        yield SETTING_HAS_NO_EFFECT.finding(message, locate_all(epochs, examples), severity=Severity.NOTE)


def _more_than_the_data(reading: Reading) -> Iterator[Finding]:
    """Without a script the epochs are unknown, so nothing is compared."""
    observed, rows = reading.observed, reading.plan["train_rows"]
    is_compared = any(one.name in ("last_step", "total_steps") for one in reading.comparisons)
    if (
        observed
        and not is_compared
        and not reading.plan.settings.get("n_epochs").known
        and (help := [*overrun_help(reading)])
    ):
        seen = observed["samples_seen"]
        message = f"the log has seen {seen} examples, but the data has {rows.with_unit()} and the default is one epoch"
        yield SURPRISING_COUNT.finding(message, locate(seen), help, Severity.WARNING)
