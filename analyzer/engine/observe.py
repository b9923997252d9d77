"""A run's logs to what they show of its latest attempt."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence

from analyzer.logs.model import Bar, Crash, Death, Hit, Log, Stage
from analyzer.planning.framework import Framework
from analyzer.planning.log_notes import Attempt
from analyzer.planning.observed import Observed, merge
from analyzer.planning.setup import Setup

# Buffered output can put a few of the last records after the error that ended the run.
_RECORDS_THAT_OUTLIVE = 3


def observe(framework: Framework, setup: Setup, logs: Sequence[Log]) -> Observed:
    """Several logs are taken as those of one job's ranks or streams."""
    return merge([framework.observe(latest_attempt(framework, log), setup) for log in logs])


def latest_attempt(framework: Framework, whole: Log) -> Attempt:
    log = whole.since(_latest_start(framework, whole))
    bar = next(reversed(framework.training_bars(log)), None)
    return Attempt(log, bar, [crash for crash in log.crashes if not _is_outlived(framework, crash, log, bar)])


def _hits(framework: Framework, log: Log, *stages: Stage) -> Iterator[Hit]:
    return (hit for pattern in framework.log_patterns if pattern.stage in stages for hit in log.all(pattern.name))


def _latest_start(framework: Framework, log: Log) -> int:
    """The position just after the last sign of an earlier attempt."""
    bars = framework.training_bars(log)
    beginnings = [hit.position for hit in _hits(framework, log, Stage.START)]
    # The first bar after a start is that attempt's, whatever errors were printed and caught in between.
    is_announced = beginnings and (
        sum(bar.start > max(beginnings) for bar in bars) == 1 or _is_another_nodes(bars, log)
    )
    if bars and framework.bar_spans_run and (len(bars) > 1 or bars[-1].first == 0) and not is_announced:
        beginnings.append(bars[-1].start)
    beginning = max(beginnings, default=0)
    traces = [hit.position for hit in _hits(framework, log, Stage.STEP, Stage.FINISH)]
    traces += [bar.end for bar in bars] + [crash.position for crash in log.crashes]
    return max((position + 1 for position in traces if position < beginning), default=0)


def _is_another_nodes(bars: Sequence[Bar], log: Log) -> bool:
    """Each node may draw the one run's bar, and a buffer then puts the copies one after another."""
    if len(bars) < 2 or not bars[-2].total == bars[-2].last == bars[-1].total == bars[-1].last:
        return False
    return not any(bars[-2].start < crash.position < bars[-1].start for crash in log.crashes)


def _is_outlived(framework: Framework, crash: Crash, log: Log, bar: Bar | None) -> bool:
    """Programs print exceptions that they catch, such as those of a reward function."""
    if crash.kind in (Death.NAN_LOSS, Death.SHELL):
        return False
    if bar and bar.first == 0 and bar.start > crash.position:
        return True
    ends = [hit.position for hit in _hits(framework, log, Stage.FINISH)]
    # Arguments are parsed first, so a parser's error after the end is another command's.
    if any(end > crash.position or re.match(r"\S+: error: ", crash.message) for end in ends):
        return True
    steps = [*_hits(framework, log, Stage.STEP)]
    if crash.kind is Death.EXCEPTION and _is_routine(crash, log, steps):
        return True
    later = {hit.text for hit in steps if hit.position > crash.position}
    return len(later) >= _RECORDS_THAT_OUTLIVE and (bar is None or bar.advanced > crash.position)


def _is_routine(crash: Crash, log: Log, steps: Sequence[Hit]) -> bool:
    """Whether the run has twice met this error and made a step after it."""
    met = [other.position for other in log.crashes if other.message == crash.message]
    if len(met) < 2:
        return False
    followed = {bisect_left(met, hit.position) for hit in steps} - {0}
    return len(followed) >= 2
