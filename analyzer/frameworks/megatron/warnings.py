"""Notes and warnings on a Megatron run that starts."""

from __future__ import annotations

from collections.abc import Iterator

from analyzer.findings import Finding, Severity, locate, locate_all
from analyzer.frameworks.megatron.stages import RAMP, SCHEDULE, growth
from analyzer.frameworks.megatron.steps import DECREASE, PIPELINE, TENSOR
from analyzer.planning.framework import Reading
from analyzer.planning.warnings import (
    RUN_ENDS_SHORT,
    SETTING_HAS_NO_EFFECT,
    SURPRISING_COUNT,
    logged_total,
    warmup_outlasts_run,
)


def megatron_warnings(reading: Reading) -> Iterator[Finding]:
    if not reading.plan.failures:
        yield from warmup_outlasts_run(reading)
    for check in (_ramp, _rounded_batch, _cut_sizes, _flat_tail, _early_exit, _consumed_samples):
        yield from check(reading)


def _ramp(reading: Reading) -> Iterator[Finding]:
    plan, settings = reading.plan, reading.plan.settings
    grows, total = growth(settings, reading.era), plan["total_steps"]
    usual = settings.number("train_samples") // plan["global_batch"].of("")
    if grows is not None and usual.known and total.known and usual.data != total.data:
        yield SURPRISING_COUNT.finding(
            f"the batch starts below {plan['global_batch']}, so there are {total} iterations, not "
            f"{usual.formula()} = {usual}",
            [*locate(grows), *logged_total(reading)],
            subject="ramp-up",
        )
    elif grows is None and RAMP in settings and settings.is_set(RAMP):
        yield SETTING_HAS_NO_EFFECT.finding(
            "from megatron-core 0.18, --rampup-batch-size is ignored, and the batch has its full size from the start",
            locate(settings.get(RAMP), "has no effect")[:1],
            [f"use --{SCHEDULE.replace('_', '-')}, or name an older release with --with megatron-core==VERSION"],
            subject="ramp-up",
        )


def _rounded_batch(reading: Reading) -> Iterator[Finding]:
    plan = reading.plan
    given, used = plan["global_batch"], plan["samples_per_step"]
    if given.known and used.known and given.data != used.data:
        yield SURPRISING_COUNT.finding(
            f"the global batch is rounded down from {given} to {used}, but iterations are still counted with {given}",
            locate_all(plan.settings.get(DECREASE), given),
            subject="global batch",
        )


def _cut_sizes(reading: Reading) -> Iterator[Finding]:
    plan = reading.plan
    for key in (TENSOR, PIPELINE):
        asked, used = plan.settings.number(key), plan[key]
        if asked.known and used.known and asked.data != used.data:
            yield SETTING_HAS_NO_EFFECT.finding(
                f"{key} is cut from {asked} to {used}, since there are only {plan['world_size'].with_unit()}",
                locate_all(asked, plan["world_size"]),
                subject=key,
            )


def _flat_tail(reading: Reading) -> Iterator[Finding]:
    length, decay, warmup = (reading.plan[name] for name in ("run_length", "decay_length", "warmup_length"))
    if warmup.number and length.number and (decay + warmup).number == length.number:
        yield SURPRISING_COUNT.finding(
            f"the decay length includes the warm-up, so the last {warmup.with_unit()} run at the minimum rate",
            locate_all(decay, warmup),
            [f"to decay until the end, set {decay.key} to {length}"],
            subject="decay",
        )


def _early_exit(reading: Reading) -> Iterator[Finding]:
    interval, total = reading.plan.settings.number("exit_interval"), reading.plan["total_steps"]
    if interval.number and total.number and interval.number < total.number:
        yield RUN_ENDS_SHORT.finding(
            f"the program exits at the next multiple of {interval} iterations, and the schedule has {total}",
            [*locate(interval), *logged_total(reading)],
            ["with --save and --load, each new launch goes on from there"],
            Severity.NOTE,
            "exit_interval",
        )


def _consumed_samples(reading: Reading) -> Iterator[Finding]:
    differing = [one for one in reading.comparisons if not one.agrees]
    if [one.name for one in differing] == ["samples_seen"]:
        yield SURPRISING_COUNT.finding(
            f"the log has consumed {differing[0].logged} samples, where this batch gives {differing[0].planned}",
            [*locate(differing[0].logged), *locate(reading.plan["global_batch"])],
            ["a resumed run keeps its checkpoint's count, so an earlier part probably had another batch"],
            subject="samples",
        )
