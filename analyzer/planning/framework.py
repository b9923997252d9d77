"""What a framework's module provides."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from typing import ClassVar, NamedTuple

from analyzer.findings import Finding
from analyzer.launch.model import Launch
from analyzer.logs.model import Bar, Crash, Log, LogPattern
from analyzer.planning.declaration import Declaration
from analyzer.planning.eras import Era, Fork
from analyzer.planning.log_notes import Attempt, LogNotes
from analyzer.planning.observed import Comparison, Observed
from analyzer.planning.plan import Inputs, Plan
from analyzer.planning.setup import Setup
from analyzer.python.program import Program
from analyzer.values import Value

_MOST_MESSAGE_LINES = 4


class Match(IntEnum):
    """How surely something belongs to a framework. The surest wins; of equals, the one registered first."""

    NO = 0
    POSSIBLE = 1  # flags that others share
    LIKELY = 2  # a file's name, or flags of its own
    CERTAIN = 3  # its command, its module, or the entry script's imports


class Reading(NamedTuple):
    """A run as the leading era sees it."""

    era: Era
    inputs: Inputs
    plan: Plan
    observed: Observed | None
    comparisons: Sequence[Comparison]
    # The training rows that the log's numbers imply, where they were not given.
    implied_rows: Value | None = None

    @property
    def setup(self) -> Setup:
        return self.inputs.setup

    @property
    def agrees(self) -> bool:
        """Whether nothing in the log disagrees with the plan. Without a log, nothing does."""
        return all(one.agrees for one in self.comparisons if one.decisive)


class Framework(ABC):
    """A declaration and three functions: `read`, `observe` and `plan`. It holds nothing of any run."""

    log_patterns: tuple[LogPattern, ...] = ()
    # Matches the whole label of the training bar; None if there is no such bar.
    bar_label: str | None = None
    # False where each epoch has a bar of its own, so that a new bar is no new attempt.
    bar_spans_run: bool = True
    # True where a flag must be written with dashes, so that a finding names it as it is typed.
    dashed_flags: ClassVar[bool] = False

    def __init__(self, declaration: Declaration) -> None:
        self.declaration = declaration
        self.name, self.title, self.packages = declaration.name, declaration.title, declaration.packages

    @abstractmethod
    def recognise(self, launch: Launch, entry: Program | None) -> Match:
        """NO also for the framework's commands that do not train."""

    def for_program(self, program: Program | None) -> Framework:
        """The framework as it holds for one program, where that program's own code decides what its log looks like."""
        return self

    def recognise_recipe(self, recipe: Mapping[str, Value]) -> Match:
        return Match.NO

    def recognise_log(self, log: Log) -> Match:
        return Match.LIKELY if log_has(log, self.log_patterns) else Match.NO

    @abstractmethod
    def read(self, launch: Launch, program: Program | None) -> Setup:
        """The settings and the layout. Files are read here, and not in `plan`."""

    def observe(self, attempt: Attempt, setup: Setup) -> Observed:
        """What one log shows. A framework overrides `read_log`, and not this."""
        notes = LogNotes(attempt, self.log_patterns)
        self.read_log(notes, setup)
        return notes.frozen()

    def read_log(self, notes: LogNotes, setup: Setup) -> None:
        """Adds what the patterns' groups do not say by themselves."""
        notes.read_step_bar()

    def training_bars(self, log: Log) -> Sequence[Bar]:
        label = self.bar_label
        bars = (bar for bar in log.bars if not bar.nested and not _is_parting(bar, log))
        return [bar for bar in bars if label is not None and re.fullmatch(label, bar.label)]

    @abstractmethod
    def plan(self, inputs: Inputs, era: Era) -> Plan:
        """The sums and the start-up checks. It is called for each era and in every search, so it must be quick."""

    def forks(self, setup: Setup, observed: Observed | None) -> Sequence[Fork]:
        """The forks that something points at."""
        return ()

    def compare(self, plan: Plan, observed: Observed, era: Era) -> Iterable[Comparison]:
        """Comparisons beyond those of quantities and settings that have the same name on both sides."""
        return ()

    def warnings(self, reading: Reading) -> Iterable[Finding]:
        """Notes and warnings on a run that starts."""
        return ()

    def explain(self, reading: Reading, problem: Crash | Comparison) -> Iterable[str]:
        """Lines of help for a crash that no check predicted, or for a number on which the log disagrees."""
        return ()


def log_has(log: Log, patterns: Iterable[LogPattern]) -> bool:
    return any(log.all(pattern.name) for pattern in patterns)


def _is_parting(bar: Bar, log: Log) -> bool:
    """A run that dies in its first second draws `0/N [00:00` again under the traceback, as a new one would."""
    is_under_error = any(0 < bar.span.line - one.span.line <= _MOST_MESSAGE_LINES for one in log.crashes)
    return bar.last == 0 and bar.start == bar.end and is_under_error
