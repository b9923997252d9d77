"""What surprises OpenRLHF's users in a run that starts."""

from __future__ import annotations

from collections.abc import Iterator

from analyzer.findings import Finding, Severity, locate, locate_all
from analyzer.frameworks.base import Reading
from analyzer.frameworks.checks import TOO_FEW_ROWS
from analyzer.frameworks.openrlhf.names import Flags
from analyzer.frameworks.remarks import BATCH_COUNTS_COMPLETIONS, ROWS_CAPPED, SURPRISING_COUNT

# Examples cap their data far above this, and a cap for a trial run is below it.
_LARGEST_TRIAL = 10_000


def review(reading: Reading, flags: Flags) -> Iterator[Finding]:
    plan = reading.plan
    yield from _cap(reading, flags)
    if plan["steps_per_epoch"].data == 0:
        rows, batch = plan["train_rows"], plan["prompts_per_step"]
        message = f"{rows.with_unit()} do not fill one step of {batch}, so the schedule has no steps"
        yield TOO_FEW_ROWS.finding(message, locate_all(batch, rows), severity=Severity.WARNING)
    if flags.spelling.has_rollouts:
        yield from _rollouts(flags)
        return
    passes = plan["grad_accumulation_steps"]
    if reading.observed and (bar := reading.observed["bar_length"]).known and passes.data != 1:
        steps = reading.observed["steps_per_epoch"]
        ending = f": at {passes} an update, they make {steps} steps" if steps.known else ", not steps"
        message = f"the bar's {bar} counts one GPU's micro batches in one epoch{ending}"
        yield SURPRISING_COUNT.finding(message, [*locate(bar), *locate(flags.get("train_batch_size"))], subject="bar")


def _cap(reading: Reading, flags: Flags) -> Iterator[Finding]:
    rows, kept = reading.inputs.rows, reading.plan["expected_rows"]
    if rows.number is not None and kept.number is not None and kept.number < rows.number:
        message = f"{flags.flag('max_samples')} keeps the first {kept} of {rows} rows"
        places = locate(flags.get("max_samples")) or locate(flags.get("train_batch_size"), "no cap is given beside it")
        yield ROWS_CAPPED.finding(message + ("" if "max_samples" in flags else ", by default"), places)
    elif (
        not rows.known
        and "max_samples" in flags
        and 0 < ((cap := flags.number("max_samples")).number or 0) <= _LARGEST_TRIAL
    ):
        message = f"{flags.flag('max_samples')} keeps only the first {cap} rows of each dataset"
        yield ROWS_CAPPED.finding(message, locate(cap), ["remove it to train on all the data"])


def _rollouts(flags: Flags) -> Iterator[Finding]:
    plan = flags.plan
    group, updates, batch = plan["group_size"], plan["updates_per_step"], flags.number("train_batch_size")
    if (group.number or 1) > 1 and updates.known:
        yield BATCH_COUNTS_COMPLETIONS.finding(
            f"{flags.flag('rollout_batch_size')} counts prompts and {flags.flag('train_batch_size')} counts sequences: "
            f"a step's {plan['prompts_per_step']} prompts give {plan['samples_per_step']} sequences, and "
            f"{updates.with_unit()}",
            locate_all(group, batch, plan["prompts_per_step"]),
        )
    if "dynamic_filtering" in flags:
        message = "dynamic filtering draws more prompts until a rollout is full, so the step count is an upper bound"
        yield SURPRISING_COUNT.finding(message, locate(flags.get("dynamic_filtering")), subject="filtering")
