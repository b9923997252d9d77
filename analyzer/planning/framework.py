"""What a framework's module provides."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from enum import IntEnum
from typing import ClassVar, NamedTuple

from analyzer.findings import Failure, Finding
from analyzer.launch.model import Launch
from analyzer.logs.model import Bar, Crash, Log, LogPattern
from analyzer.planning.eras import Era, Fork, Package
from analyzer.planning.observed import Comparison, Observed
from analyzer.planning.plan import Inputs, Plan
from analyzer.python.entry import EntryScript
from analyzer.settings.store import Settings
from analyzer.values import Value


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
    def agrees(self) -> bool:
        """Whether nothing in the log disagrees with the plan. Without a log, nothing does."""
        return all(one.agrees for one in self.comparisons if one.decisive)


class Framework(ABC):
    """One launch, as a framework reads it. The constructor reads the settings; all after it is pure."""

    name: ClassVar[str]
    title: ClassVar[str]
    # The one whose release matters most comes first.
    packages: ClassVar[tuple[Package, ...]] = ()
    log_patterns: ClassVar[tuple[LogPattern, ...]] = ()
    # Matches the whole label of the training bar; None if there is no such bar.
    bar_label: ClassVar[str | None] = None
    # False where each epoch has a bar of its own, so that a new bar is no new attempt.
    bar_spans_run: ClassVar[bool] = True
    # True where a flag must be written with dashes, so that a finding names it as it is typed.
    dashed_flags: ClassVar[bool] = False
    # The command that stands before bare flags or overrides, and the one that stands before a recipe's path.
    bare_command: ClassVar[tuple[str, ...]] = ("python", "train.py")
    recipe_command: ClassVar[tuple[str, ...]] = ()

    # The settings that suggestions trade against each other, where the framework has them.
    micro_batch_key = ""
    accumulation_key = ""
    # The settings that stand for `nodes` and `gpus_per_node`, where no launcher decides the layout.
    layout_keys: Mapping[str, str] = {}

    def __init__(self, launch: Launch, entry: EntryScript | None) -> None:
        self.launch = launch
        self.entry = entry
        self.settings = Settings()
        self.layout = launch.layout
        # What reading the settings showed, whatever the era.
        self.failures: list[Failure] = []
        self.findings: list[Finding] = []
        # Why the sums may not hold here, such as a data loader of the entry script's own. A mismatch is then a warning.
        self.doubt = ""
        # The setting that raises the doubt, if one does.
        self.doubted = Value.unknown()

    @classmethod
    @abstractmethod
    def recognise(cls, launch: Launch, entry: EntryScript | None) -> Match:
        """NO also for the framework's commands that do not train."""

    @classmethod
    def recognise_recipe(cls, recipe: Mapping[str, Value]) -> Match:
        return Match.NO

    @classmethod
    def recognise_log(cls, log: Log) -> Match:
        """By default, any of its own lines is enough. Those of a framework that it is built on are not."""
        inherited = getattr(cls.__mro__[1], "log_patterns", ())
        own = (pattern for pattern in cls.log_patterns if pattern not in inherited)
        return Match.LIKELY if any(log.all(pattern.name) for pattern in own) else Match.NO

    @abstractmethod
    def plan(self, inputs: Inputs, era: Era) -> Plan:
        """The sums and the start-up checks.

        It is called for each era, and again with other inputs for every search, so it must be quick and must take
        settings and layout from `inputs` alone.
        """

    def review(self, reading: Reading) -> Iterable[Finding]:
        """Notes and warnings on a run, made once."""
        return ()

    def mismatch_help(self, reading: Reading) -> Iterable[str]:
        """What this framework can or cannot do to cause the disagreement, beyond a changed setting."""
        return ()

    def crash_help(self, crash: Crash) -> Iterable[str]:
        """What an error that no check predicted means, where it is one of the framework's own."""
        return ()

    def crash_failures(self, crash: Crash) -> Iterable[Failure]:
        """The same for an error that the settings caused, with their lines. The launch then counts as failing."""
        return ()

    def upgrade_caveat(self, era: Era) -> str:
        """What else this launch needs in the newer releases that lift a limit."""
        return ""

    def forks(self, observed: Observed | None) -> Sequence[Fork]:
        """The forks that something points at."""
        return ()

    def last_resorts(self, observed: Observed) -> Sequence[Fork]:
        """Forks to try when a log shows training that the stock code neither allows nor reproduces."""
        return ()

    def setting_names(self) -> Collection[str]:
        """What `--set` accepts, beside the settings that are given or that the plan asks for."""
        return ()

    def data_paths(self, settings: Settings) -> Sequence[Value]:
        """The training data's files, folders or hub names, whose rows add up to the dataset's size."""
        return ()

    def training_bars(self, log: Log) -> Sequence[Bar]:
        label = self.bar_label
        bars = (bar for bar in log.bars if not bar.nested and not _is_parting(bar, log))
        return [bar for bar in bars if label is not None and re.fullmatch(label, bar.label)]

    def read_bar(self, bar: Bar, observed: Observed) -> None:
        """Turns the latest attempt's training bar into steps."""
        if bar.total is not None:
            observed.put("total_steps", bar.value(bar.total))
        observed.put("last_step", bar.value(bar.last))
        observed.seconds_per_step, observed.elapsed_seconds = bar.seconds_per_unit, bar.elapsed_seconds

    def observe(self, observed: Observed) -> None:  # noqa: B027
        """Adds what the patterns' groups and the bar do not say by themselves."""

    def compare(self, plan: Plan, observed: Observed, era: Era) -> Iterable[Comparison]:
        """Comparisons beyond those of quantities and settings that have the same name on both sides."""
        return ()


def _is_parting(bar: Bar, log: Log) -> bool:
    """A run that dies in its first second draws `0/N [00:00` again under the traceback, as a new one would."""
    return bar.last == 0 and bar.start == bar.end and any(bar.span.line == one.span.line + 1 for one in log.crashes)
