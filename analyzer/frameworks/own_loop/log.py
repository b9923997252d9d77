"""A loop's log, read by what its own code says that each bar and each printed number counts."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from analyzer.frameworks.own_loop.steps import BATCHES_PER_EPOCH
from analyzer.frameworks.own_loop.sums import Sums
from analyzer.logs.model import Bar, Log, LogPattern, Stage
from analyzer.planning.log_notes import LogNotes
from analyzer.python.training.counting import Clock
from analyzer.python.training.record import Counter, Message, ProgressBar, Training
from analyzer.values import Origin, Value

RUN_WIDE = (Clock.UPDATES, Clock.ITERATIONS, Clock.EPOCHS)
_TRIED_STEPS = (1, 13, 10**9 + 7)


class Total(NamedTuple):
    """A total that the program shows, and the name under which a plan holds it."""

    name: str
    counter: Counter


def totals(training: Training) -> list[Total]:
    counters = [bar.counter for bar in training.bars]
    counters += [counter for message in training.messages for counter in message.counters]
    return [Total(f"shown_total_{index}", one) for index, one in enumerate(counters) if one.total is not None]


def _pattern_name(message: Message) -> str:
    return f"own-loop.{message.regex}"


def patterns(training: Training) -> tuple[LogPattern, ...]:
    return tuple(
        LogPattern(_pattern_name(one), one.needle, one.regex, Stage.STEP if one.shows_progress else None)
        for one in training.messages
    )


def label_pattern(bar: ProgressBar) -> str:
    """A log's bar has its label without the colon."""
    labels = (re.sub(r"\(\?P<\w+>", "(?:", one.regex).removesuffix(r"\s*").removesuffix(":") for one in bar.labels)
    return "|".join(dict.fromkeys(label.removeprefix(r"\s*") for label in labels))


def main_bar(training: Training) -> ProgressBar | None:
    """The bar that spans the most of the run, among those that a log tells apart."""
    distinct = [bar for bar in training.bars if not bar.has_twin]
    return min(distinct, key=lambda bar: bar.counter.clock not in RUN_WIDE, default=None)


def drawn(log: Log, bar: ProgressBar) -> list[Bar]:
    return [one for one in log.bars if re.fullmatch(label_pattern(bar), one.label)]


def _quantities(sums: Sums, total: Total) -> Iterator[str]:
    """The plan's quantities that a shown total is. It is one of its own if the program works it out in another way."""
    clock, shown = total.counter.clock, total.counter.total
    is_plain = sums(sums.training.shape.period).data == 1
    names = {
        Clock.UPDATES: "total_steps",
        Clock.UPDATES_IN_EPOCH: "steps_per_epoch",
        Clock.ITERATIONS_IN_EPOCH: "steps_per_epoch" if is_plain else BATCHES_PER_EPOCH,
    }
    if clock not in names or shown is None:
        yield total.name
        return
    verdicts = set()
    for tried in map(sums.with_data_of, _TRIED_STEPS):
        counts = tried.counts()
        planned = {"total_steps": counts.total_steps, "steps_per_epoch": counts.steps_per_epoch}
        value = planned.get(names[clock], counts.iterations_per_epoch)
        is_known = value is not None and value.known and tried(shown).known
        verdicts.add(value.number == tried(shown).number if is_known and value is not None else None)
    if verdicts != {False}:
        yield names[clock]
    if verdicts != {True}:
        yield total.name


class _Sighting(NamedTuple):
    """The latest of one kind of line, or of a bar."""

    position: int
    done: Mapping[Clock, Value]
    totals: Mapping[int, Value]


def _lines(log: Log, message: Message) -> _Sighting | None:
    hit = log.last(_pattern_name(message))
    if hit is None:
        return None
    done, shown = {}, {}
    for index, counter in enumerate(message.counters):
        if (number := hit.number(f"count{index}").integer) is not None:
            # A line that comes before its iteration's work shows that only the earlier ones are done.
            is_ahead = not message.shows_progress and (counter.clock is not Clock.EPOCHS or len(message.counters) == 1)
            done[counter.clock] = Value(number - counter.offset - (1 if is_ahead else 0), Origin.OBSERVED, (hit.span,))
        shown[id(counter)] = hit.number(f"total{index}")
    return _Sighting(hit.position, done, shown)


def _bar(notes: LogNotes, sums: Sums, bar: ProgressBar) -> _Sighting | None:
    counter, found = bar.counter, drawn(notes.log, bar)
    if bar.has_twin:
        found = [one for one in found if counter.total is not None and one.total == sums(counter.total).number]
    if not found:
        return None
    # Libraries draw bars without a label too.
    is_plain = counter.clock in RUN_WIDE and not found[-1].label
    last = max(reversed(found), key=lambda one: one.end - one.start) if is_plain else found[-1]
    done = {counter.clock: last.value(last.last), **_epochs_in_label(bar, last)}
    period = sums(sums.training.shape.period).integer
    if counter.clock is not Clock.EPOCHS and last.seconds_per_unit and period:
        is_updates = counter.clock in (Clock.UPDATES, Clock.UPDATES_IN_EPOCH)
        notes.seconds_per_step = last.seconds_per_unit * (1 if is_updates else period)
        notes.elapsed_seconds = last.elapsed_seconds if counter.clock in RUN_WIDE else None
    if last.last > 0:
        notes.trained = notes.trained or last.span
    return _Sighting(last.end, done, {} if last.total is None else {id(counter): last.value(last.total)})


def _epochs_in_label(bar: ProgressBar, last: Bar) -> dict[Clock, Value]:
    done: dict[Clock, Value] = {}
    for label in bar.labels:
        match = re.match(label.regex, f"{last.label}: ")
        for index, one in enumerate(label.counters if match else ()):
            if match and one.clock is Clock.EPOCHS and bar.counter.clock not in RUN_WIDE:
                done[one.clock] = last.value(int(match[f"count{index}"].replace(",", "")) - one.offset)
    return done


def _steps_done(notes: LogNotes, sums: Sums, done: Mapping[Clock, Value]) -> Value | None:
    if Clock.UPDATES in done:
        return done[Clock.UPDATES]
    shape = sums.shape()
    if shape.cadence is None or not done:
        return None
    unflushed, spans = shape.cadence._replace(flushes=False), next(iter(done.values())).spans
    length = notes["steps_per_epoch" if shape.period.data == 1 else BATCHES_PER_EPOCH]
    length = length if length.known or shape.length is None else shape.length
    epochs, within = done.get(Clock.EPOCHS), done.get(Clock.ITERATIONS_IN_EPOCH)
    if any(limit.clock not in RUN_WIDE for limit in shape.limits):
        return None
    if Clock.ITERATIONS in done and (shape.cadence.carries or not sums.training.has_epochs):
        steps = unflushed.updates(done[Clock.ITERATIONS], shape.period)
    elif epochs is None or shape.limits:
        return None
    elif Clock.UPDATES_IN_EPOCH in done:
        steps = epochs * notes["steps_per_epoch"] + done[Clock.UPDATES_IN_EPOCH]
    elif shape.cadence.carries:
        steps = unflushed.updates(epochs * length + (0 if within is None else within), shape.period)
    else:
        steps = epochs * shape.cadence.updates(length, shape.period)
        if within is not None:
            steps += (shape.cadence if within.data == length.data else unflushed).updates(within, shape.period)
    return None if steps.integer is None else Value(steps.integer, Origin.OBSERVED, spans)


def observe_loop(notes: LogNotes, sums: Sums) -> None:
    training = sums.training
    sightings = [*(_lines(notes.log, one) for one in training.messages), *(_bar(notes, sums, b) for b in training.bars)]
    seen = sorted(filter(None, sightings), key=lambda one: one.position)
    for total in totals(training):
        for sighting in (one for one in seen if id(total.counter) in one.totals):
            shown = sighting.totals[id(total.counter)]
            for name in _quantities(sums, total):
                notes.put(name, shown)
            clock = total.counter.clock
            is_last = clock in (Clock.EPOCHS, Clock.ITERATIONS) and clock in sighting.done and shown.known
            if is_last and sighting.done[clock].data == shown.data:
                notes.finished = shown.spans[0]
    steps = [step for one in seen if (step := _steps_done(notes, sums, one.done)) is not None]
    if steps:
        notes.put("last_step", max(steps, key=lambda step: step.number or 0))
