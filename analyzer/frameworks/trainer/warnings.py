"""Notes and warnings on a Trainer run that starts."""

from __future__ import annotations

from collections.abc import Iterator

from analyzer.findings import Finding, Severity, listed, locate, locate_all
from analyzer.frameworks.trainer.log import logged_number
from analyzer.frameworks.trainer.schedule import resumes_from, strategy
from analyzer.planning.framework import Reading
from analyzer.planning.warnings import (
    NO_CHECKPOINT,
    ROWS_ARE_PACKED,
    RUN_ENDS_SHORT,
    SETTING_HAS_NO_EFFECT,
    SURPRISING_COUNT,
    logged_total,
    warmup_outlasts_run,
)
from analyzer.settings.store import Settings
from analyzer.values import Value, ceil, show

# A shortfall below this share of an epoch changes nothing that anyone would act on.
NOTICEABLE = 0.02


def trainer_warnings(reading: Reading) -> Iterator[Finding]:
    if reading.plan.settings.text("lr_scheduler_type") != "constant":
        yield from warmup_outlasts_run(reading)
    for check in (step_limit, _warmup, _intervals, _data_parallel, _dropped_batches, _weights_only, _banner):
        yield from check(reading)


def packed_rows(reading: Reading, setting: Value, is_streamed: bool = False) -> Finding:
    rows, logged = reading.inputs.rows, reading.plan["train_rows"]
    logged = logged if logged.known or reading.implied_rows is None else reading.implied_rows
    if is_streamed:
        message = "streamed data has no length: the log's examples are the batch × the steps, and not the rows"
    elif logged.range:
        source = f"the {rows} rows" if rows.known else "rows"
        message = f"{setting.key} joins {source} into {logged} blocks, and steps count the blocks"
    else:
        message = f"{setting.key} joins rows into blocks, so the rows alone cannot give the step count"
    return ROWS_ARE_PACKED.finding(message, [*locate(setting), *locate(logged, "counts blocks")[:1]])


def step_limit(reading: Reading, epochs_key: str = "num_train_epochs") -> Iterator[Finding]:
    plan = reading.plan
    limit, epochs = plan.settings.number("max_steps"), plan.settings.number(epochs_key)
    if limit.number == plan["total_steps"].number == 0:
        message = "from transformers 4.49, max_steps 0 is a limit like any other, so the run ends after its first step"
        yield RUN_ENDS_SHORT.finding(message, locate(limit), ["write -1 to train for num_train_epochs"])
    if not limit.number or limit.number <= 0:
        return
    made = (limit / plan["steps_per_epoch"]).number
    length = (
        f"{limit} steps are {show(round(float(made), 2))} epochs of {plan['steps_per_epoch']} steps" if made else ""
    )
    is_spread = (plan["world_size"].number or 1) > 1 and bool(logged_total(reading))
    if epochs.spans and epochs.known and made != epochs.number:
        yield SETTING_HAS_NO_EFFECT.finding(
            f"max_steps overrides {epochs_key} {epochs}{': ' if length else ''}{length}",
            [*locate(epochs, "has no effect"), *locate(limit, "decides the length")],
            severity=Severity.NOTE,
            subject=epochs_key,
        )
    elif (length or is_spread) and not epochs.spans and reading.agrees:
        help = ["max_steps overrides the epochs: with more GPUs or a larger batch, the same steps cover more data"]
        message = length or f"the log's {limit} steps are max_steps, whatever the size of the data"
        yield SURPRISING_COUNT.finding(message, [*locate(limit), *logged_total(reading)], help, subject="max_steps")


def launcher_accumulation(reading: Reading, options: Settings) -> Iterator[Finding]:
    """For a run without DeepSpeed. A key of accelerate's config is left alone: the file may serve other runs."""
    key, passes = "deepspeed_config.gradient_accumulation_steps", reading.plan["grad_accumulation_steps"]
    asked = options.given.get(key)
    if asked is None or not options.get("distributed_type").known or "config_file" in options:
        return
    if passes.known and options.number(key).number not in (None, passes.number):
        yield SETTING_HAS_NO_EFFECT.finding(
            f"accelerate passes its --gradient_accumulation_steps {asked} only to DeepSpeed, so Trainer uses {passes}",
            [*locate(asked, "has no effect"), *locate(passes)],
            ["put the flag after the program's name"],
            subject="launcher accumulation",
        )


def _warmup(reading: Reading) -> Iterator[Finding]:
    settings = reading.plan.settings
    steps, ratio, kind = (
        settings.number("warmup_steps"),
        settings.number("warmup_ratio"),
        settings.get("lr_scheduler_type"),
    )
    given = [value for value in (steps, ratio) if value.number and value.spans]
    if given and kind.data == "constant" and "deepspeed.scheduler.type" not in settings:
        yield SETTING_HAS_NO_EFFECT.finding(
            "the constant schedule has no warm-up",
            [*locate(given[0], "has no effect"), *locate(kind)],
            ["constant_with_warmup has one"],
            subject="warmup",
        )
    elif steps.number and ratio.spans and ratio.known:
        loser, winner = (steps, ratio) if reading.era.since("transformers", "5.0") else (ratio, steps)
        if loser.number:
            yield SETTING_HAS_NO_EFFECT.finding(
                f"{winner.key} overrides {loser.key}; their precedence changed in transformers 5.0",
                [*locate(loser, "has no effect"), *locate(winner)],
                severity=Severity.NOTE,
                subject="warmup",
            )


def _intervals(reading: Reading) -> Iterator[Finding]:
    settings = reading.plan.settings
    pairs = [(settings.get(f"{action}_steps"), strategy(settings, action)) for action in ("save", "eval")]
    idle = [(steps, when) for steps, when in pairs if steps.spans and steps.data and when.data in ("no", "epoch")]
    if idle:
        yield SETTING_HAS_NO_EFFECT.finding(
            listed(f"{steps.key} does nothing while {when.key} is `{when}`" for steps, when in idle),
            [at for steps, when in idle for at in (*locate(steps, "has no effect")[:1], *locate(when)[:1])],
            severity=Severity.NOTE,
            subject="intervals",
        )


def _data_parallel(reading: Reading) -> Iterator[Finding]:
    copies = reading.plan["device_copies"]
    if (copies.number or 1) > 1 and copies.spans and reading.agrees:
        yield SURPRISING_COUNT.finding(
            f"one process on {copies} GPUs uses DataParallel, which multiplies the batch by {copies}",
            locate(copies),
            ["the batch is not multiplied if the entry script spreads the model with device_map"],
            subject="data parallel",
        )


def _dropped_batches(reading: Reading) -> Iterator[Finding]:
    plan = reading.plan
    batches, passes = plan["batches_per_epoch"], plan["grad_accumulation_steps"]
    used = (plan["steps_per_epoch"] * passes).number
    if used and batches.number and used < batches.number * (1 - NOTICEABLE) and not _has_limit(reading):
        yield RUN_ENDS_SHORT.finding(
            f"the run ends after {round(100 * used / batches.number)}% of its epochs: {batches} batches per epoch ÷ "
            f"{passes} gradient accumulation is rounded down to {plan['steps_per_epoch']} steps",
            [*locate_all(passes), *logged_total(reading)],
            ["transformers 4.52 and newer count the last, shorter step"],
            Severity.NOTE,
        )


def _banner(reading: Reading) -> Iterator[Finding]:
    """With no settings to plan from, the banner's numbers can still be held against each other."""
    observed = reading.observed
    if observed is None or reading.plan["total_steps"].known or "group_size" in reading.plan.quantities:
        return
    rows, batch, total = (
        observed["train_rows"].of("rows"),
        observed["samples_per_step"].of("per step"),
        observed["total_steps"],
    )
    usual = ceil(rows / batch) * logged_number(observed.log, "epochs").of("epochs")
    factor = round((total / usual).number or 0)
    if factor > 1 and not reading.plan.settings.number("max_steps").known:
        is_process_count = factor == reading.plan["world_size"].number
        lead = f"{factor} is the number of GPUs, which suggests that the data loader is not sharded"
        yield SURPRISING_COUNT.finding(
            f"the log plans {total} steps, about {factor} times {usual.formula()} = {usual}",
            [*locate(total), *locate(usual)],
            [*([lead] if is_process_count else []), f"GRPO with {factor} generations would be right: give the script"],
            subject="banner",
        )


def _has_limit(reading: Reading) -> bool:
    return (reading.plan.settings.number("max_steps").number or 0) > 0


def _weights_only(reading: Reading) -> Iterator[Finding]:
    settings = reading.plan.settings
    resume = resumes_from(settings)
    # Under DeepSpeed this is a failure.
    is_reported = any(one.finding.subject == "resume" for one in reading.plan.failures)
    if resume is not None and settings.switch("save_only_model") and not is_reported:
        yield NO_CHECKPOINT.finding(
            "save_only_model saves no optimizer or schedule, so this run cannot be resumed where it stopped",
            [*locate(settings.get("save_only_model")), *locate(resume, "resumes")],
            ["remove save_only_model, or load the weights as the model of a new run"],
        )
