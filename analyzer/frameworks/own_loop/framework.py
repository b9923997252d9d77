"""A loop of the project's own, as its code was read. Nothing here knows any library's sums."""

from __future__ import annotations

from collections.abc import Iterator

from analyzer.findings import Finding
from analyzer.frameworks import deepspeed
from analyzer.frameworks.deepspeed.framework import DeepSpeed
from analyzer.frameworks.own_loop import log
from analyzer.frameworks.own_loop.schedules import schedule_warnings
from analyzer.frameworks.own_loop.setup import LoopSetup, settings_in, sums_for, sums_of
from analyzer.frameworks.own_loop.steps import BATCHES_PER_EPOCH, plan_loop
from analyzer.frameworks.own_loop.warnings import (
    gradients_cleared,
    idle_accumulation,
    limit_out_of_reach,
    never_steps,
    rows_not_divided,
)
from analyzer.launch.model import LAYOUT_KEYS, Launch
from analyzer.logs.model import LogPattern, Stage
from analyzer.planning.eras import Era
from analyzer.planning.framework import Framework, Match, Reading
from analyzer.planning.log_notes import LogNotes
from analyzer.planning.observed import Comparison, Observed
from analyzer.planning.plan import Inputs, Plan
from analyzer.planning.setup import Setup
from analyzer.python.program import Program
from analyzer.python.training.counting import Clock
from analyzer.python.training.record import Library, Training
from analyzer.settings.store import Settings
from analyzer.values import Value

_EPOCHS = "epochs"
DEEPSPEED = DeepSpeed(*deepspeed.DECLARATIONS)


def training_of(program: Program | None) -> Training | None:
    return program.training if program else None


def has_deepspeed_file(launch: Launch, program: Program | None) -> bool:
    return DEEPSPEED.recognise(launch, program) is not Match.NO


def _follows_its_config(training: Training) -> bool:
    """Whether it is a DeepSpeed loop that was not seen to take its sizes from anywhere but a config file."""
    if training.library is not Library.DEEPSPEED or training.deepspeed is None:
        return training.library is Library.DEEPSPEED
    sizes = training.deepspeed
    is_changed = any(size is not None and size.known and not _is_in_json(size) for size in sizes)
    return not is_changed and training.batch_size.data in (None, sizes.micro_batch.data)


def _is_in_json(size: Value) -> bool:
    settings = (leaf for leaf in size.leaves() if leaf.spans and leaf.key not in LAYOUT_KEYS)
    return all(leaf.spans[0].path.endswith("json") for leaf in settings if leaf.key)


def _ending(training: Training) -> list[LogPattern]:
    words = training.last_words
    return [LogPattern(f"own-loop.end.{words.regex}", words.needle, words.regex, Stage.FINISH)] if words else []


def _only_key(value: Value | None) -> str:
    """The setting that a factor of the batch is, if it is one as it stands."""
    return value.key if value is not None and value.integer is not None else ""


class OwnLoop(Framework):
    training: Training | None = None

    def for_program(self, program: Program | None) -> Framework:
        training = training_of(program)
        if training is None:
            return self
        own = type(self)(self.declaration)
        own.training = training
        if training.obstacle:
            own.name, own.title = "", f"custom training loop, not followed: {training.obstacle}"
        elif training.library is not Library.LIGHTNING:
            own.title = f"custom training loop on {training.library.value}"
            bar = log.main_bar(training)
            own.log_patterns = (*log.patterns(training), *_ending(training))
            own.bar_label = None if bar is None else log.label_pattern(bar)
            own.bar_spans_run = bar is None or bar.counter.clock in log.RUN_WIDE
        return own

    def recognise(self, launch: Launch, entry: Program | None) -> Match:
        training = training_of(entry)
        if training is None or (_follows_its_config(training) and has_deepspeed_file(launch, entry)):
            return Match.NO
        return Match.LIKELY if training.obstacle else Match.CERTAIN

    def read(self, launch: Launch, program: Program | None) -> Setup:
        training = training_of(program) or Training(
            span=launch.program.span,
            library=Library.PYTORCH,
            layout=launch.layout,
            starts_processes=False,
            obstacle="no loop was found",
        )
        recorded = settings_in(training)
        gaps: tuple[str, ...] = (f"the rest of {launch.program.text}",) if program and program.gaps else ()
        gaps += (f"the training loop of {launch.program.text}",) if training.obstacle else ()
        passes = training.batches_per_iteration
        return LoopSetup(
            launch=launch,
            program=program,
            settings=Settings({**(program.settings if program else {}), **recorded}, gaps),
            layout=training.layout,
            training=training,
            recorded=recorded,
            micro_batch_key=_only_key(training.batch_size),
            accumulation_key=_only_key(training.shape.period if passes is None else passes),
        )

    def plan(self, inputs: Inputs, era: Era) -> Plan:
        plan, sums = plan_loop(inputs)
        for name, counter in log.totals(sums.training):
            if counter.total is not None:
                label = _EPOCHS if counter.clock is Clock.EPOCHS else f"{counter.clock.value} that the loop shows"
                plan.add(name, sums(counter.total), label, counter.clock.value, show=False)
        return plan

    def read_log(self, notes: LogNotes, setup: Setup) -> None:
        log.observe_loop(notes, sums_for(LoopSetup.of(setup)))

    def compare(self, plan: Plan, observed: Observed, era: Era) -> Iterator[Comparison]:
        if self.training:
            yield from _hints(self.training, plan, observed)
            yield from _twin_bars(self.training, plan, observed)

    def warnings(self, reading: Reading) -> Iterator[Finding]:
        sums = sums_of(reading.inputs)
        training = sums.training
        yield from never_steps(reading.plan, training)
        yield from gradients_cleared(reading.plan, training)
        yield from idle_accumulation(sums)
        yield from rows_not_divided(reading.plan, training)
        yield from schedule_warnings(sums)
        yield from limit_out_of_reach(reading.plan, sums)


def _hints(training: Training, plan: Plan, observed: Observed) -> Iterator[Comparison]:
    """The shown totals that make no verdict."""
    for total in log.totals(training):
        shown, logged = plan[total.name], observed[total.name]
        if total.counter.clock is Clock.EPOCHS and shown.known and shown.data == logged.data:
            # The number of epochs says nothing of the batch.
            yield Comparison(total.name, shown, logged, True, _EPOCHS, decisive=False)
        for name in ("total_steps", "steps_per_epoch", BATCHES_PER_EPOCH):
            if observed[name] is logged and shown.known and plan[name].number not in (None, shown.number):
                # The loop shows a total that it never reaches, and that one is compared under its own name.
                yield Comparison(name, plan[name], logged, False, plan.label(name), decisive=False)


def _twin_bars(training: Training, plan: Plan, observed: Observed) -> Iterator[Comparison]:
    """Where training and evaluation draw the same bar, only one that fits is known to be training's."""
    planned = plan[BATCHES_PER_EPOCH]
    for bar in training.bars:
        if bar.has_twin and bar.counter.clock is Clock.ITERATIONS_IN_EPOCH and planned.integer:
            for one in [one for one in log.drawn(observed.log, bar) if one.total == planned.integer][-1:]:
                yield Comparison(BATCHES_PER_EPOCH, planned, one.value(planned.integer), True, "batches per epoch")
