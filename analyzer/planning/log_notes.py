"""The notes that a framework takes as it reads one log. They are frozen into an Observed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from analyzer.findings import Failure
from analyzer.logs.model import Bar, Crash, Log, LogPattern, Stage
from analyzer.planning.observed import Observed, Record
from analyzer.planning.plan import PROGRESS, QUANTITIES
from analyzer.planning.setup import Doubt
from analyzer.releases import Clue, Strength
from analyzer.source import Span
from analyzer.values import Value


class Attempt(NamedTuple):
    """The part of a log that its latest attempt wrote."""

    log: Log
    # The last training bar.
    bar: Bar | None
    # Less those that the run outlived.
    crashes: Sequence[Crash]


class LogNotes:
    """It has Observed's fields, and lives for one call of `Framework.observe`. It starts with what patterns show."""

    def __init__(self, attempt: Attempt, patterns: Sequence[LogPattern]) -> None:
        self.log, self.bar, self.crashes = attempt
        self.quantities: dict[str, Value] = {}
        self.settings: dict[str, Value] = {}
        self.replaced_settings: dict[str, Value] = {}
        self.facts: dict[str, Value] = {}
        self.clues: list[Clue] = list(self.log.clues)
        self.records: Sequence[Record] = ()
        self.trained: Span | None = None
        self.finished: Span | None = None
        self.failures: list[Failure] = []
        self.doubt: Doubt | None = None
        self.resumed_at: Value | None = None
        self.checkpoint: Value | None = None
        self.seconds_per_step: float | None = None
        self.elapsed_seconds: float | None = None
        if self.log.world_sizes:
            self.put("world_size", self.log.world_sizes[-1].number("world_size"))
        for pattern in patterns:
            self._read_pattern(pattern)
        if self.bar and self.bar.last > 0:
            self.trained = self.bar.span

    def _read_pattern(self, pattern: LogPattern) -> None:
        if hit := self.log.last(pattern.name):
            self.clues += (Clue.parse(implied, Strength.LOG_WORDING, hit.span) for implied in pattern.implies)
            for name in (name for name in hit.groups if name in QUANTITIES or name in PROGRESS):
                self.put(name, hit.number(name))
            if pattern.stage is Stage.STEP:
                self.trained = hit.span
            elif pattern.stage is Stage.FINISH:
                self.finished = hit.span

    def __getitem__(self, name: str) -> Value:
        return self.quantities[name] if name in self.quantities else Value.unknown()

    def put(self, name: str, value: Value) -> None:
        if value.known:
            self.quantities[name] = value

    def read_step_bar(self) -> None:
        """For a training bar that counts the whole run's optimizer steps."""
        if bar := self.bar:
            if bar.total is not None:
                self.put("total_steps", bar.value(bar.total))
            self.put("last_step", bar.value(bar.last))
            self.seconds_per_step, self.elapsed_seconds = bar.seconds_per_unit, bar.elapsed_seconds

    def frozen(self) -> Observed:
        return Observed(**vars(self))
