"""The notes on a GRPO run: why the steps are more than rows ÷ batch, and why it may stop short of them."""

from __future__ import annotations

from collections.abc import Iterator

from analyzer.findings import Finding, Location, Severity, locate
from analyzer.frameworks.trainer.warnings import NOTICEABLE
from analyzer.planning.framework import Reading
from analyzer.planning.warnings import BATCH_COUNTS_COMPLETIONS, RUN_ENDS_SHORT, known_total, logged_total
from analyzer.values import ceil, counted


def grpo_warnings(reading: Reading, counts_prompts: bool) -> Iterator[Finding]:
    plan = reading.plan
    group, samples, prompts = plan["group_size"], plan["samples_per_step"], plan["prompts_per_step"]
    if not group.known:
        return
    label = f"{group} generations per prompt"
    locations = locate(group, label) or [
        Location(reading.setup.launch.program.span, f"num_generations is {group} by default")
    ]
    if counts_prompts:
        message = f"here the batch size counts prompts, so a forward pass holds {plan['micro_batch_size']} completions"
        help = ["stock TRL counts completions from 0.15 on"]
    else:
        message = f"the batch size counts completions, {group} for each prompt"
        if prompts.integer:
            factors = f"{counted(prompts, 'prompts')} × {counted(group, 'generations')}"
            message = (
                f"the effective batch size of {samples} counts completions: {factors}" if group.number != 1 else message
            )
        elif prompts.known:
            message += f", so a step of {samples} holds only part of some prompts' completions"
        message, help = _against_usual_sum(reading) or message, []
        iterations = plan.settings.number("num_iterations")
        if (iterations.number or 1) > 1:
            locations += locate(iterations, f"each batch is trained on {iterations} times")
    yield BATCH_COUNTS_COMPLETIONS.finding(message, [*locations, *logged_total(reading, "the run's total")], help)
    if not counts_prompts:
        yield from _dropped_prompts(reading)


def _against_usual_sum(reading: Reading) -> str:
    plan, total = reading.plan, known_total(reading)
    epochs = plan.settings.number("num_train_epochs", "epochs")
    usual = plan["train_rows"].of("") / plan["samples_per_step"].of("")
    usual = usual if epochs.number == 1 else usual * epochs
    is_limited = (plan.settings.number("max_steps").number or 0) > 0 or total.number == 0
    if not usual.known or not total.known or is_limited or not reading.agrees or plan["group_size"].number == 1:
        return ""
    return f"{total} steps is right; {usual.formula()} ≈ {ceil(usual)} would count completions as prompts"


def _dropped_prompts(reading: Reading) -> Iterator[Finding]:
    rows, prompts = reading.plan["train_rows"].integer, reading.plan["generation_prompts"]
    dropped = rows % prompts.integer if rows and prompts.integer else 0
    if rows and dropped > rows * NOTICEABLE and reading.era.before("trl", "0.20"):
        yield RUN_ENDS_SHORT.finding(
            f"each epoch drops the {dropped} rows that do not fill a batch of {prompts} prompts, but the total counts "
            "them, so a healthy run ends short of it",
            [*locate(prompts)[:3], *logged_total(reading)],
            ["a run that ends short saves no final checkpoint by itself"],
            Severity.NOTE,
            "dropped prompts",
        )
