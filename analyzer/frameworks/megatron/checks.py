"""What Megatron-LM refuses in the run's length and its schedule.

From `validate_args` in megatron/training/arguments.py, and megatron/core/optimizer_param_scheduler.py, 0.4 to 0.21.
"""

from __future__ import annotations

from collections.abc import Iterator

from analyzer.findings import Failure
from analyzer.frameworks.megatron.arguments import LIMITS
from analyzer.frameworks.megatron.stages import RAMP, SCHEDULE, growth, read_ramp
from analyzer.planning.eras import Era
from analyzer.planning.errors import (
    INVALID_VALUE,
    MISSING_SETTING,
    SETTINGS_CONFLICT,
    failure,
)
from analyzer.planning.plan import Plan
from analyzer.planning.warnings import WARMUP_OUTLASTS_RUN
from analyzer.settings.store import Settings
from analyzer.values import Origin, Value, ceil


def flag(key: str) -> str:
    return "--" + key.replace("_", "-")


def _conflict(message: str, values: list[Value], *signatures: str, help: str = "") -> Failure:
    return failure(SETTINGS_CONFLICT, message, values, signatures, help=filter(None, [help]), suggest=False)


def _is_on(settings: Settings, key: str) -> bool:
    """Whether it is given and is neither a null nor 0."""
    return key in settings and bool(settings.is_set(key)) and settings.number(key).number != 0


def check_required(settings: Settings) -> Iterator[Failure]:
    """Only for Megatron's own entry scripts: another may supply defaults."""

    def missing(message: str, key: str, sign: str, *causes: Value) -> Failure:
        return failure(MISSING_SETTING, message, [*causes, settings.get(key)], [sign], subject=key)

    if settings.is_set("micro_batch_size") is False:
        yield missing("--micro-batch-size has no default", "micro_batch_size", "args.micro_batch_size is not None")
    if all(settings.is_set(key) is False for key in LIMITS):
        message = "there are no epochs, so the run needs --train-iters or --train-samples"
        yield missing(message, "train_iters", "either train-iters or train-samples")


def check_units(settings: Settings, era: Era) -> Iterator[Failure]:
    """A run counts iterations or samples, and its schedule must count the same."""
    unit, other, word = (
        ("iters", "samples", "iteration") if _is_on(settings, LIMITS[0]) else ("samples", "iters", "sample")
    )
    if not _is_on(settings, f"train_{unit}"):
        return
    limit = settings.get(f"train_{unit}")
    for name in ("train", "lr_decay", "lr_warmup"):
        if _is_on(settings, key := f"{name}_{other}"):
            message = f"{flag(limit.key)} counts the run in {word}s, so {flag(key)} may not be set"
            help = "keep one of the two" if name == "train" else f"use {flag(f'{name}_{unit}')}"
            yield _conflict(message, [settings.get(key), limit], f"expected {word}-based", help=help)
    if both := two_warmups(settings, unit):
        message = f"--lr-warmup-fraction and {flag(both[1].key)} may not both be set"
        yield _conflict(message, both, "can only specify one of")
    if (grows := growth(settings, era)) is not None:
        yield from _check_growth(settings, grows, limit)


def two_warmups(settings: Settings, suffix: str) -> list[Value]:
    """The warm-up's fraction and its length, if both are given."""
    keys = ("lr_warmup_fraction", f"lr_warmup_{suffix}")
    return [settings.get(key) for key in keys] if keys[0] in settings and _is_on(settings, keys[1]) else []


def _check_growth(settings: Settings, grows: Value, limit: Value) -> Iterator[Failure]:
    batch = settings.number("global_batch_size")
    if grows.key == SCHEDULE:
        if "global_batch_size" in settings and batch.origin is not Origin.OBSERVED:
            message = f"{flag(SCHEDULE)} sets the batch, so --global-batch-size may not be set"
            yield _conflict(message, [batch, grows], "Cannot specify both --step-batch-size-schedule")
        return
    if limit.key == "train_iters":
        message = f"{flag(RAMP)} works only in a run that is counted in samples"
        help = "use --train-samples, --lr-decay-samples and --lr-warmup-samples"
        yield _conflict(message, [grows, limit], "expected no batch-size rampup", help=help)
    ramp = read_ramp(grows)
    if ramp is None:
        if grows.known and isinstance(grows.data, str):
            message = f"{flag(RAMP)} takes three words: the first batch, the increment and the samples"
            yield failure(INVALID_VALUE, message, [grows], ["--rampup-batch-size <start batch size>"])
        return
    rise, increment = (batch - ramp.first).integer, ramp.increment.integer
    if rise is not None and rise <= 0:
        message = f"the ramp-up starts at {ramp.first}, which must be below the global batch of {batch}"
        signatures = ["expected global batch size to be greater", "diff_batch_size >= 0", "/ num_increments"]
        yield failure(SETTINGS_CONFLICT, message, [grows, batch], signatures)
    elif rise and increment and rise % increment:
        message = f"the ramp-up from {ramp.first} to {batch} rises by {rise}, which is not a multiple of {increment}"
        yield failure(SETTINGS_CONFLICT, message, [grows, batch], ["expected global batch size interval"])


def add_warmup(plan: Plan) -> None:
    settings = plan.settings
    if _is_on(settings, "train_samples") and not _is_on(settings, "train_iters"):
        warmup = check_warmup(plan, settings.number("train_samples", "samples"), "samples", "samples")
        if "ramp_steps" not in plan.quantities and SCHEDULE not in settings:
            plan.add("warmup_steps", ceil(warmup / plan["samples_per_step"]), show=False)
    else:
        warmup = check_warmup(plan, plan["total_steps"], "iters", "iterations")
        plan.add("warmup_steps", ceil(warmup) if warmup.operands else warmup, show=False)


def check_warmup(plan: Plan, length: Value, suffix: str, unit: str) -> Value:
    """Returns the warm-up. The decay length includes it, and defaults to the run's length."""
    settings = plan.settings
    has_decay = settings.is_set(f"lr_decay_{suffix}") is not False
    decay = settings.number(f"lr_decay_{suffix}", unit) if has_decay else length
    if "lr_warmup_fraction" in settings and settings.is_set("lr_warmup_fraction") is not False:
        warmup = (settings.number("lr_warmup_fraction") * decay).of(unit)
    else:
        warmup = settings.number(f"lr_warmup_{suffix}", unit)
    plan.quantities |= {"run_length": length, "decay_length": decay, "warmup_length": warmup}
    if warmup.number and decay.number is not None and warmup.number >= decay.number:
        end = f"the schedule, which includes it, has {decay}" if has_decay else f"the run has {decay}"
        message = f"the warm-up takes {warmup.with_unit()} and {end}"
        help = ["the warm-up must be shorter than the schedule, or Megatron stops on a bare AssertionError"]
        signatures = ["lr_warmup_steps < self.lr_decay_steps"]
        plan.failures.append(
            failure(WARMUP_OUTLASTS_RUN, message, [warmup, decay], signatures, help=help, subject="warmup")
        )
    return warmup
