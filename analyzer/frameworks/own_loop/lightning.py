"""A Lightning `Trainer` that is built in code. Its log is Lightning's own."""

from __future__ import annotations

from collections.abc import Iterator

from analyzer.frameworks.lightning.log import BAR_LABEL, BAR_TOTAL, PATTERNS, observe_lightning
from analyzer.frameworks.own_loop.framework import OwnLoop, training_of
from analyzer.frameworks.own_loop.setup import LoopSetup, sums_for
from analyzer.frameworks.own_loop.steps import BATCHES_PER_EPOCH
from analyzer.launch.model import Launch
from analyzer.planning.eras import Era
from analyzer.planning.framework import Match
from analyzer.planning.log_notes import LogNotes
from analyzer.planning.observed import Comparison, Observed
from analyzer.planning.plan import Plan
from analyzer.planning.setup import Setup
from analyzer.python.program import Program
from analyzer.python.training.record import Library


class TrainerInCode(OwnLoop):
    log_patterns = PATTERNS
    bar_label = BAR_LABEL
    bar_spans_run = False

    def recognise(self, launch: Launch, entry: Program | None) -> Match:
        training = training_of(entry)
        return super().recognise(launch, entry) if training and training.library is Library.LIGHTNING else Match.NO

    def read_log(self, notes: LogNotes, setup: Setup) -> None:
        shape = sums_for(LoopSetup.of(setup)).shape()
        is_step_limited = shape.epochs is None and bool(shape.limits)
        observe_lightning(notes, self.training_bars(notes.log), shape.period.integer or None, is_step_limited)
        # These have the names of LightningCLI's flags, which the program's own settings need not have.
        notes.settings.clear()

    def compare(self, plan: Plan, observed: Observed, era: Era) -> Iterator[Comparison]:
        planned, logged = plan[BATCHES_PER_EPOCH], observed[BAR_TOTAL]
        # Up to 1.9 the bar counts the validation batches too.
        if planned.known and logged.known and all(era.since(package.name, "2.0") for package in self.packages):
            is_longer = (logged.number or 0) > (planned.number or 0)
            agrees = planned.data == logged.data
            yield Comparison(BATCHES_PER_EPOCH, planned, logged, agrees, "batches per epoch", certain=not is_longer)
        planned, logged = plan["total_steps"], observed["last_step"]
        if observed.finished and planned.known and planned.data == logged.data:
            yield Comparison("total_steps", planned, logged, True, "total steps")
