"""What the reference DPO trainer does silently."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from analyzer.findings import Finding, Severity, listed, locate, locate_all
from analyzer.frameworks.dpo_reference.config import KEYS, foreign_keys
from analyzer.planning.errors import BATCH_NOT_DIVISIBLE, TOO_FEW_ROWS, spelt_out
from analyzer.planning.framework import Reading
from analyzer.planning.warnings import (
    RUN_ENDS_SHORT,
    SETTING_HAS_NO_EFFECT,
    SURPRISING_COUNT,
    warmup_outlasts_run,
)
from analyzer.settings.hydra.config import Config
from analyzer.settings.typos import near_misses
from analyzer.values import counted


def stray_settings(config: Config) -> Iterator[Finding]:
    """A `+` hides a misspelt key from Hydra, and a dataset that is named twice is loaded twice."""
    for key in foreign_keys(config):
        is_added = any(one.key == key and one.word.text.startswith("+") for one in config.overrides)
        if is_added and (meant := near_misses(key, KEYS)):
            message, help = f"+{key} adds a key that the stock trainer never reads", [f"did you mean {meant[0]}?"]
            yield SETTING_HAS_NO_EFFECT.finding(message, locate(config.settings.get(key)), help, subject=key)
    datasets = config.settings.get("datasets")
    names = [str(name) for name in datasets.data if name.known] if isinstance(datasets.data, (list, tuple)) else []
    for name, times in Counter(names).most_common(1):
        if times > 1:
            message = f"{name} is listed {times} times, so an epoch holds each of its pairs {times} times"
            help = ["count every copy in --dataset-size"]
            yield SURPRISING_COUNT.finding(message, locate(datasets), help, subject="datasets")


def dpo_warnings(reading: Reading) -> Iterator[Finding]:
    plan, gpus = reading.plan, reading.inputs.layout.visible_gpus
    yield from _dropped_pairs(reading)
    trainer = plan.settings.get("trainer")
    if trainer.data == "BasicTrainer" and (gpus.number or 0) > 1:
        yield SURPRISING_COUNT.finding(
            f"BasicTrainer is one process: it spreads the model's layers over the {gpus} GPUs, and not the batch",
            locate_all(trainer, gpus) or locate(plan["prompts_per_step"]),
            ["trainer=FSDPTrainer starts a process for each GPU"],
            subject="trainer",
        )
    rows, batch = plan["train_rows"], plan["prompts_per_step"]
    if plan["steps_per_epoch"].data == 0:
        ending = "loops forever" if plan.settings.is_set("n_epochs") is False else "saves the untrained model"
        message = f"{rows.with_unit()} do not fill one batch of {batch}, so the run makes no step and {ending}"
        locations = locate_all(batch, rows, plan.settings.get("n_epochs"))
        yield TOO_FEW_ROWS.finding(message, locations, severity=Severity.WARNING)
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
    if any(one.name in ("n_epochs", "n_examples") and not one.agrees for one in reading.comparisons):
        return
    passes = epochs.integer or 1
    yield (
        f"{seen} examples in {counted(passes, 'epochs')} need at least {-(-seen.integer // passes)} {rows.unit}, not "
        f"{rows}: the dataset size must count preference pairs, and one prompt can have several; "
        "also check which file is loaded"
    )
    if "n_epochs" not in reading.plan.settings and "n_epochs" not in reading.observed.settings:
        yield "n_epochs is assumed to be at its default: check n_epochs and datasets in the config printed at start-up"


def _dropped_pairs(reading: Reading) -> Iterator[Finding]:
    batch, trained = reading.plan["prompts_per_step"], reading.plan["samples_per_step"]
    parts = (reading.plan["grad_accumulation_steps"] * reading.plan["world_size"]).of("slices")
    if batch.integer and trained.integer and parts.integer and trained.integer < batch.integer:
        yield BATCH_NOT_DIVISIBLE.finding(
            f"each step consumes {batch.with_unit()} but trains on {trained}: the batch is split into "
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
    """Without a script a limit may be unknown, so nothing is compared."""
    observed, plan = reading.observed, reading.plan
    epochs = plan.settings.get("n_epochs")
    is_compared = any(one.name in ("last_step", "total_steps") for one in reading.comparisons)
    if not observed or is_compared or (epochs.known and epochs.number is None):
        return
    if help := [*overrun_help(reading)]:
        passes = f"the run has {counted(epochs, 'epochs')}" if epochs.known else "the default is one epoch"
        seen, rows = observed["samples_seen"], plan["train_rows"]
        message = f"the log has seen {seen} examples, but the data has {rows.with_unit()} and {passes}"
        yield SURPRISING_COUNT.finding(message, locate(seen), help, Severity.WARNING)
