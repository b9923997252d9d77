"""What surprises OpenRLHF's users in a run that starts."""

from __future__ import annotations

import math
from collections.abc import Iterator

from analyzer.findings import Finding, Location, Severity, locate, locate_all
from analyzer.frameworks.openrlhf.names import Flags
from analyzer.planning.errors import TOO_FEW_ROWS
from analyzer.planning.framework import Reading
from analyzer.planning.warnings import BATCH_COUNTS_COMPLETIONS, SURPRISING_COUNT, rows_capped
from analyzer.source import Span
from analyzer.values import counted

# Examples cap their data far above this, and a cap for a trial run is below it.
_LARGEST_TRIAL = 10_000


def openrlhf_warnings(reading: Reading, flags: Flags, program: Span) -> Iterator[Finding]:
    plan = reading.plan
    yield from _cap(reading, flags, program)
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
        ending = f": with gradient accumulation {passes}, they make {steps} steps" if steps.known else ", not steps"
        message = f"the bar's {bar} counts one GPU's micro batches in one epoch{ending}"
        yield SURPRISING_COUNT.finding(message, [*locate(bar), *locate(flags.get("train_batch_size"))], subject="bar")


def _cap(reading: Reading, flags: Flags, program: Span) -> Iterator[Finding]:
    rows, cap = reading.inputs.rows, flags.number("max_samples")
    is_cut = (reading.plan["expected_rows"].number or math.inf) < (rows.number or 0)
    if is_cut or (not rows.known and (cap.number or math.inf) <= _LARGEST_TRIAL):
        for finding in rows_capped(cap, rows):
            if "max_samples" in flags:
                yield finding
            else:
                help = (f"that is the default: give a larger {flags.flag('max_samples')}",)
                yield finding._replace(locations=(Location(program),), help=help)


def _rollouts(flags: Flags) -> Iterator[Finding]:
    plan = flags.plan
    group, updates, batch = plan["group_size"], plan["updates_per_step"], flags.number("train_batch_size")
    if (group.number or 1) > 1 and updates.known:
        yield BATCH_COUNTS_COMPLETIONS.finding(
            f"{flags.flag('rollout_batch_size')} counts prompts and {flags.flag('train_batch_size')} counts sequences: "
            f"a step's {plan['prompts_per_step']} prompts give {plan['samples_per_step']} sequences, and "
            f"{counted(updates, 'optimizer updates')}",
            locate_all(group, batch, plan["prompts_per_step"]),
        )
    if "dynamic_filtering" in flags:
        message = "dynamic filtering draws more prompts until a rollout is full, so the step count is an upper bound"
        yield SURPRISING_COUNT.finding(message, locate(flags.get("dynamic_filtering")), subject="filtering")
