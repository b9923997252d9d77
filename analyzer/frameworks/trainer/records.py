"""What Trainer's metric records say of the run's length. They carry no step number, only a rate and an epoch.

The schedules are from transformers/optimization.py, 4.30 to 5.27.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from analyzer.frameworks.trainer.schedule import interval, strategy, warmup_steps
from analyzer.logs.model import Hit, Log
from analyzer.planning.eras import Era
from analyzer.planning.observed import Comparison, Figure, Observed, Record
from analyzer.planning.plan import Plan
from analyzer.source import Span
from analyzer.values import Origin, Value, parse_number

RECORD, SUMMARY = "trainer.record", "trainer.summary"
# Fewer than a log keeps of its last records, so that they follow each other.
_TAIL = 30
# A skipped fp16 step holds the schedule back, and an epoch's last step may be short.
_SLACK = 0.02


def _figure(text: str, key: str, decimals: int | None = None) -> Figure | None:
    """From 5.0 numbers are quoted, with four digits. Before, `decimals` of them are printed, or all."""
    match = re.search(rf"'{key}': ('?)(\d[\d.e+-]{{0,30}})", text)
    number = parse_number(match[2]) if match else None
    if not match or number is None:
        return None
    if match[1]:
        return Figure(number, 5 * 10 ** (math.floor(math.log10(number)) - 4) if number > 0 else 0)
    digits = len(match[2].partition("e")[0].replace(".", "").lstrip("0"))
    if decimals is not None and len(match[2].partition(".")[2]) <= decimals:
        return Figure(number, 0.5 * 10**-decimals)
    # Frameworks built on Trainer round the rate to eight decimals.
    return Figure(number, number * 1e-12 if digits > 8 else min(5e-9, number * 0.05))


def last_records(log: Log) -> list[Record]:
    """Ranks that print the same record give one."""
    hits = {hit.text[hit.text.find("{") :]: hit for hit in log.all(RECORD)[-_TAIL:]}
    return [Record(_figure(text, "learning_rate"), _figure(text, "epoch", 2), hit.span) for text, hit in hits.items()]


def _at(record: Record, key: str) -> tuple[Span]:
    """The place of one of a record's figures."""
    match = re.search(rf"'{key}': [^,}}]*", record.span.text)
    return (record.span._replace(column=match.start() + 1, end_column=match.end() + 1) if match else record.span,)


def summary_total(hit: Hit) -> Value:
    """The closing record's runtime × steps a second is the scheduled total, even if the run made fewer."""
    runtime, pace = _figure(hit.text, "train_runtime", 4), _figure(hit.text, "train_steps_per_second", 3)
    if not runtime or not pace or not pace.number:
        return Value.unknown()
    pace_error = max(pace.error, 0.0005) + (0.0005 if "': '" in hit.text else 0)
    low = math.ceil((runtime.number - runtime.error) * (pace.number - pace_error))
    high = math.floor((runtime.number + runtime.error) * (pace.number + pace_error))
    return Value.between(low, high, Origin.OBSERVED, (hit.span,)) if low <= high else Value.unknown()


def compare_records(plan: Plan, observed: Observed, era: Era) -> Iterator[Comparison]:
    settings, records = plan.settings, observed.records
    total = observed["total_steps"] if observed["total_steps"].known else plan["total_steps"]
    every = interval(settings, "logging", total).integer if strategy(settings, "logging").data == "steps" else None
    if settings.switch("logging_first_step") is not False:
        records = records[1:]
    by_epoch = _epoch_length(records, every, observed) if every else Value.unknown()
    # With the bar as a witness, an epoch longer than planned has no innocent cause such as a filter.
    is_sure = observed.bar is not None and (by_epoch.range or (0,))[0] > 1.5 * (plan["steps_per_epoch"].number or 0)
    epochs = (
        [*_fits("steps_per_epoch", plan, by_epoch, is_sure, "epochs")] if not observed["steps_per_epoch"].known else []
    )
    yield from epochs
    if not observed["total_steps"].known:
        yield from _rate_above_peak(plan, records)
        summary = observed.log.last(SUMMARY)
        if summary and (logged := summary_total(summary)).range:
            yield from _fits("total_steps", plan, logged, True, "run time and speed")
        elif every:
            # An entry script may bring its own schedule, but then the epochs would still agree.
            is_seconded = any(not one.agrees for one in epochs)
            yield from _fits(
                "total_steps", plan, _total_from_rates(plan, records, every), is_seconded, "learning rates"
            )
    if every and records and total.integer and observed["last_step"].integer:
        yield from _rate_hint(plan, records[-1], observed["last_step"].integer // every * every, total, era)


def _rate_above_peak(plan: Plan, records: Sequence[Record]) -> Iterator[Comparison]:
    """No schedule rises above the rate that is set. With several rates, the record may hold another group's."""
    peak = plan.settings.number("learning_rate")
    rates = [key for key in plan.settings.given if re.search(r"(^|[_.])(lr|learning_rate)(_ratio|_scale)?$", key)]
    if not peak.number or rates != ["learning_rate"]:
        return
    above = [
        (one.rate.number, one) for one in records if one.rate and one.rate.number - one.rate.error > peak.number * 1.01
    ]
    if above:
        rate, record = max(above, key=lambda pair: pair[0])
        logged = Value(rate, Origin.OBSERVED, _at(record, "learning_rate"))
        yield Comparison("learning_rate", peak, logged, False, "the highest learning rate", certain=False)


def _fits(name: str, plan: Plan, logged: Value, certain: bool, source: str) -> Iterator[Comparison]:
    if (planned := plan[name].number) is not None and (ends := logged.range):
        agrees = ends[0] <= planned <= ends[1]
        yield Comparison(name, plan[name], logged, agrees, plan.label(name), certain=certain, inferred_from=source)


def _stride(figures: Sequence[Figure]) -> tuple[float, float] | None:
    """The least and the most by which evenly spaced figures rise from one to the next."""
    if len(figures) < 3:
        return None
    gaps, error = len(figures) - 1, 2 * max(figure.error for figure in figures)
    mean = (figures[-1].number - figures[0].number) / gaps
    is_even = all(abs(b.number - a.number - mean) <= 2 * error + mean / 3 for a, b in pairwise(figures))
    return (mean - error / gaps, mean + error / gaps) if is_even and mean > 2 * error / gaps else None


def _epoch_length(records: Sequence[Record], every: int, observed: Observed) -> Value:
    epochs = [record.epoch for record in records if record.epoch]
    if len(epochs) < len(records) or not (stride := _stride(epochs)):
        return Value.unknown()
    low, high = every / stride[1] * (1 - _SLACK) - 1, every / stride[0] * (1 + _SLACK) + 1
    step, last = observed["last_step"].number, epochs[-1]
    # The bar is a second witness, against records that the entry script prints at another interval.
    if step and not (last.number - last.error) * low * 0.9 <= step <= (last.number + last.error) * high * 1.1 + every:
        return Value.unknown()
    return Value.between(max(1, math.floor(low)), math.ceil(high), Origin.OBSERVED, _at(records[-1], "epoch"))


def _total_from_rates(plan: Plan, records: Sequence[Record], every: int) -> Value:
    settings = plan.settings
    peak, kind = settings.number("learning_rate").number, settings.text("lr_scheduler_type")
    rates = [record.rate for record in records if record.rate]
    if not peak or kind not in ("linear", "cosine") or "deepspeed.scheduler.type" in settings or not rates:
        return Value.unknown()
    top = max(range(len(rates)), key=lambda index: rates[index].number)
    falling = rates[top + 1 :] if top else rates

    def progress(rate: float) -> float:
        share = min(max(rate / float(peak), 0), 1)
        return 1 - share if kind == "linear" else math.acos(2 * share - 1) / math.pi

    errors = ((progress(rate.number - rate.error) - progress(rate.number + rate.error)) / 2 for rate in falling)
    stride = _stride([Figure(progress(rate.number), error) for rate, error in zip(falling, errors, strict=True)])
    steps, ratio = settings.number("warmup_steps").number, settings.number("warmup_ratio").number
    if not stride or steps is None or ratio is None:
        return Value.unknown()
    fixed, share = (steps, 0) if steps >= 1 else (0, steps or ratio)
    if share >= 1:
        return Value.unknown()
    low, high = (fixed + every / end / (1 - share) for end in reversed(stride))
    slack = _SLACK if settings.switch("fp16") is not False else 1e-6
    ends = math.ceil(low * (1 - slack)), math.floor(high * (1 + 1e-6) + (1 / (1 - share) if share else 0))
    return (
        Value.between(*ends, Origin.OBSERVED, _at(records[-1], "learning_rate"))
        if ends[0] <= ends[1]
        else Value.unknown()
    )


def _rate_hint(plan: Plan, record: Record, step: int, total: Value, era: Era) -> Iterator[Comparison]:
    """Up to transformers 4.50 a record has the rate of the next step, and from 4.51 that of the step just made."""
    settings = plan.settings
    peak, kind = settings.number("learning_rate").number, settings.text("lr_scheduler_type")
    warmup, rate = warmup_steps(settings, total, era).number, record.rate
    if not peak or warmup is None or rate is None or kind not in ("linear", "cosine"):
        return

    def rate_at(done: int) -> float:
        progress = (done - warmup) / max(1, (total.number or 0) - warmup)
        decay = max(0, 1 - progress) if kind == "linear" else (1 + math.cos(math.pi * progress)) / 2
        return float(peak * (done / max(1, warmup) if done < warmup else decay))

    is_next, is_own = (abs(rate_at(done) - rate.number) <= rate.error + peak * 1e-12 for done in (step, step - 1))
    if is_next != is_own:
        planned = Value(rate_at(step - 1 if era.since("transformers", "4.51") else step), Origin.DERIVED)
        logged = Value(rate.number, Origin.OBSERVED, (record.span,))
        yield Comparison("logged rate", planned, logged, is_own == era.since("transformers", "4.51"), decisive=False)
