"""What a run's structured files say: a saved state, a config, a table of metrics or a checkpoint."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from analyzer.logs.model import Log, LogPattern
from analyzer.releases import Clue
from analyzer.source import Span
from analyzer.values import Value

# A hand-written loop's lines, as in `iter 970: loss 1.95`, for the counters whose saved value is taken as the step.
COUNTER_LINES = tuple(
    LogPattern(f"counter.{name}", name, rf"(?<!\w){name}[ :=]+(?P<step>\d{{1,15}})(?![\d.]|,\d).*[Ll]oss", kept=10)
    for name in ("iter", "global_step")
)


class RunRecord(NamedTuple):
    """The facts of one file. Every Value has the origin OBSERVED and a span in that file."""

    path: str
    # The registered name of the framework that wrote it, where the file shows that.
    framework: str = ""
    # Nested keys are dotted.
    settings: Mapping[str, Value] = {}
    # Whether these are all of the framework's settings, so that an absent one is at its default.
    has_all_settings: bool = False
    # By the names of a plan's quantities, with `last_step` and `visible_gpus`.
    quantities: Mapping[str, Value] = {}
    # Quantities that rest on an assumption. They fill in for a run without a script, and never contradict one.
    inferred: Mapping[str, Value] = {}
    clues: Sequence[Clue] = ()
    finished: Span | None = None
    # The step of the last checkpoint.
    checkpoint: Value | None = None
    seconds_per_step: float | None = None
    # Where the loss, or the gradient norm, became NaN and stayed so.
    nan_loss: Span | None = None
    nan_gradient: Span | None = None
    exit_code: Value | None = None


class Unread(NamedTuple):
    """A file of a run folder that could not be read, or only in part."""

    span: Span
    # A whole sentence that names the file.
    reason: str
    is_partly_read: bool = False


class Job(NamedTuple):
    """All that one job left behind: the logs of its ranks and streams, and its structured files."""

    # The run folder, or the first log.
    name: str
    logs: Sequence[Log] = ()
    # The most trusted comes first.
    records: Sequence[RunRecord] = ()
    unread: Sequence[Unread] = ()
    # The time since any of its files was last written.
    idle_seconds: float | None = None

    @property
    def paths(self) -> list[str]:
        return list(dict.fromkeys([*(log.path for log in self.logs), *(record.path for record in self.records)])) or [
            self.name
        ]


class Checkpoint(NamedTuple):
    """A checkpoint that a launch will resume from."""

    path: str
    step: Value
    records: Sequence[RunRecord] = ()
    # The processes that its optimizer or model is split among, where it can be loaded only by as many.
    shards: int | None = None
    # What a whole checkpoint has and this one lacks, as in "trainer_state.json".
    missing: Sequence[str] = ()

    def quantity(self, name: str) -> Value:
        return next((one.quantities[name] for one in self.records if name in one.quantities), Value.unknown())

    def setting(self, key: str) -> Value:
        return next((one.settings[key] for one in self.records if key in one.settings), Value.unknown())
