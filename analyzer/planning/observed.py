"""What a run's logs show, in the framework's own terms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from analyzer.logs.model import Bar, Crash, Log
from analyzer.releases import Clue
from analyzer.source import Span
from analyzer.values import Value


class Observed:
    """The latest attempt. Every Value has the origin OBSERVED and its line."""

    def __init__(self, log: Log) -> None:
        self.log = log
        # Compared with the plan's quantities of the same names. `train_rows` and `world_size` can also be inputs.
        self.quantities: dict[str, Value] = {}
        # From a settings dump, a banner or an error's wording. They are compared with the script's, and stand in
        # for those that are unknown.
        self.settings: dict[str, Value] = {}
        self.clues: list[Clue] = []
        self.bar: Bar | None = None
        # A line that shows that a step was made, and one that shows the run's proper end.
        self.trained: Span | None = None
        self.finished: Span | None = None
        # In the log's order, less those that the run outlived.
        self.crashes: Sequence[Crash] = ()
        self.resumed_at: Value | None = None
        # The step of the last checkpoint.
        self.checkpoint: Value | None = None
        self.seconds_per_step: float | None = None
        self.elapsed_seconds: float | None = None

    def __getitem__(self, name: str) -> Value:
        return self.quantities[name] if name in self.quantities else Value.unknown()

    def put(self, name: str, value: Value) -> None:
        if value.known:
            self.quantities[name] = value


class Comparison(NamedTuple):
    """A planned value beside the logged one."""

    # A quantity's name or a setting's key.
    name: str
    planned: Value
    logged: Value
    agrees: bool
    label: str = ""
    # False for a hint, which ranks the eras but makes no verdict.
    decisive: bool = True
    # False where a disagreement rests on a further assumption, and so is a warning at most.
    certain: bool = True
    # What the number was worked back from, where the log does not print it.
    inferred_from: str = ""
