"""A job's logs and saved files, to what they show of its latest attempt."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace

from analyzer.logs.model import Bar, Crash, Death, Hit, Log, Stage
from analyzer.logs.records import Job
from analyzer.planning.framework import Framework
from analyzer.planning.log_notes import Attempt
from analyzer.planning.observed import Observed, merge
from analyzer.planning.setup import Setup
from analyzer.source import Span

# Buffered output can put a few of the last records after the error that ended the run.
_RECORDS_THAT_OUTLIVE = 3
# An error's message often goes on to quote the sample that raised it.
_TELLING_LENGTH = 35


def observe(framework: Framework, setup: Setup, job: Job) -> Observed:
    """One job's logs and saved files, as one."""
    sources = [_observe_log(framework, setup, log) for log in job.logs]
    if not job.records:
        return replace(merge(sources or [Observed(log=Log(job.name, Span(job.name, 1, 1, 1, 1)))]), job=job)
    from analyzer.engine.saved import observe_saved, with_inferences, with_printed_step

    sources += (observe_saved(record, setup) for record in job.records)
    merged = merge(sources) if framework.name else with_printed_step(merge(sources), job.logs)
    return replace(with_inferences(merged, setup, job.records), job=job)


def _observe_log(framework: Framework, setup: Setup, whole: Log) -> Observed:
    """What the framework makes of the log, and what any program's log may show."""
    attempt = latest_attempt(framework, whole)
    log, observed = attempt.log, framework.observe(attempt, setup)
    if not framework.name and attempt.bar and _counts_one_epoch(attempt.bar, whole):
        observed = _without_bar_steps(observed)
    quantities = dict(observed.quantities)
    if observed.checkpoint is not None and (observed.checkpoint.number or 0) > (observed["last_step"].number or 0):
        quantities["last_step"] = observed.checkpoint
    # An RLHF loop starts several DeepSpeed engines, each with a batch size of its own.
    if not framework.name and len({hit.groups["batch"] for hit in log.deepspeed_batches}) == 1:
        quantities["samples_per_step"] = log.deepspeed_batches[-1].number("batch")
    return replace(
        observed,
        quantities=quantities,
        finished=observed.finished or _general_end(framework, attempt),
        nan_gradient=log.nan_gradient.span if log.nan_gradient else None,
    )


def _counts_one_epoch(bar: Bar, log: Log) -> bool:
    """Whether a like bar ran to its end before this one, in the same launch."""
    breaks = [hit.position for hit in log.world_sizes] + [crash.position for crash in log.crashes]
    launched = max((position for position in breaks if position < bar.start), default=-1)
    earlier = (one for one in log.bars if launched < one.start and one.end < bar.start and not one.nested)
    return any(one.last == one.total == bar.total and one.label == bar.label for one in earlier)


def _without_bar_steps(observed: Observed) -> Observed:
    """An unknown program's epoch says neither the run's step nor its total, and more epochs may follow a whole one."""
    kept = {name: value for name, value in observed.quantities.items() if name not in ("last_step", "total_steps")}
    return replace(observed, quantities=kept, seconds_per_step=None, elapsed_seconds=None)


def _general_end(framework: Framework, attempt: Attempt) -> Span | None:
    """A launcher's word that all ended well, or a hand-written loop's closing line, with no work begun after it."""
    log = attempt.log
    has_own_ending = any(pattern.stage is Stage.FINISH for pattern in framework.log_patterns)
    is_bar_unfinished = attempt.bar is not None and attempt.bar.last != attempt.bar.total
    ends = [*log.clean_exits, *(() if has_own_ending or is_bar_unfinished else log.closing_lines)]
    work = [hit.position for hit in (*_hits(framework, log, Stage.START, Stage.STEP), *log.world_sizes)]
    work += (bar.advanced for bar in log.bars if bar.may_count_steps and bar.last != bar.total)
    return next((hit.span for hit in ends if hit.position > max(work, default=-1)), None)


def latest_attempt(framework: Framework, whole: Log) -> Attempt:
    log = whole.since(_latest_start(framework, whole))
    bar = next(reversed(framework.training_bars(log)), None)
    steps = [*_hits(framework, log, Stage.STEP)]
    # deepspeed reports each process that ends well, also where it goes on to report another that failed.
    last_crash = max((crash.position for crash in log.crashes), default=-1)
    ends = [*_hits(framework, log, Stage.FINISH), *(hit for hit in log.clean_exits if hit.position > last_crash)]
    routine = _routine_errors(log.crashes, steps)
    fatal = [
        crash
        for crash in log.crashes
        if _routine_kind(crash, steps) not in routine and not _is_outlived(crash, log, bar, steps, ends)
    ]
    return Attempt(log, bar, fatal)


def _hits(framework: Framework, log: Log, *stages: Stage) -> Iterator[Hit]:
    return (hit for pattern in framework.log_patterns if pattern.stage in stages for hit in log.all(pattern.name))


def _latest_start(framework: Framework, log: Log) -> int:
    """The position just after the last sign of an earlier attempt."""
    bars = framework.training_bars(log)
    beginnings = [hit.position for hit in _hits(framework, log, Stage.START)] or _launches(log, bars)
    # The first bar after a start is that attempt's, whatever errors were printed and caught in between.
    is_announced = beginnings and (
        sum(bar.start > max(beginnings) for bar in bars) == 1 or _is_another_nodes(bars, log)
    )
    if bars and framework.bar_spans_run and (len(bars) > 1 or bars[-1].first == 0) and not is_announced:
        beginnings.append(bars[-1].start)
    traces = [hit.position for hit in _hits(framework, log, Stage.STEP, Stage.FINISH)]
    traces += [bar.end for bar in bars] + [crash.position for crash in log.crashes]
    # A new start that has shown nothing yet may be another command of the same script, so the error before it stands.
    beginnings += (position for position in log.relaunches if position < max(traces, default=0))
    beginning = max(beginnings, default=0)
    return max((position + 1 for position in traces if position < beginning), default=0)


def _launches(log: Log, bars: Sequence[Bar]) -> list[int]:
    """Where the framework announces no start, the launcher's last lines before the last training bar do."""
    return [hit.position for hit in log.world_sizes if bars and hit.position < bars[-1].start]


def _is_another_nodes(bars: Sequence[Bar], log: Log) -> bool:
    """Each node may draw the one run's bar, and a buffer then puts the copies one after another."""
    if len(bars) < 2 or not bars[-2].total == bars[-2].last == bars[-1].total == bars[-1].last:
        return False
    return not any(bars[-2].start < crash.position < bars[-1].start for crash in log.crashes)


def _is_outlived(crash: Crash, log: Log, bar: Bar | None, steps: Sequence[Hit], ends: Sequence[Hit]) -> bool:
    """Programs print exceptions that they catch, such as those of a reward function."""
    if crash.kind in (Death.NAN_LOSS, Death.SHELL):
        return False
    if bar and bar.third_last_advance > crash.position:
        return True
    if bar and bar.first == 0 and bar.start > crash.position:
        # One rank may fail just before another draws the bar and fails in the same way.
        return bar.last > 0 or not any(one.message == crash.message and one.position > bar.start for one in log.crashes)
    # Arguments are parsed first, so a parser's error after the end is another command's.
    if any(end.position > crash.position or re.match(r"\S+: error: ", crash.message) for end in ends):
        return True
    later = {hit.text for hit in steps if hit.position > crash.position}
    return len(later) >= _RECORDS_THAT_OUTLIVE and (bar is None or bar.advanced > crash.position)


def _routine_errors(crashes: Sequence[Crash], steps: Sequence[Hit]) -> set[str | None]:
    """The kinds of error that the run has met, and made a step after, at least twice."""
    positions: dict[str | None, list[int]] = {}
    for crash in crashes:
        if kind := _routine_kind(crash, steps):
            positions.setdefault(kind, []).append(crash.position)
    return {
        kind for kind, met in positions.items() if len({bisect_left(met, hit.position) for hit in steps} - {0}) >= 2
    }


def _routine_kind(crash: Crash, steps: Sequence[Hit]) -> str | None:
    """What the errors have in common that a run may meet again and again. None for those that are always fatal."""
    if crash.kind is not Death.EXCEPTION:
        return None
    # Ray raises a worker's fatal error again in the driver, so what only the workers print is all of one kind.
    if crash.writer and crash.rank is None and steps and crash.writer != steps[-1].writer:
        return "a worker's"
    return re.sub(r"\d+", "", crash.message)[:_TELLING_LENGTH]
