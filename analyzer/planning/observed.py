"""What a run's logs and records show, in the framework's own terms."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from enum import IntEnum
from typing import Any, NamedTuple

from analyzer.findings import Failure
from analyzer.logs.model import Bar, Crash, Log
from analyzer.logs.records import Job
from analyzer.planning.setup import Doubt
from analyzer.releases import Clue
from analyzer.source import Span
from analyzer.values import Value

# Among the facts: the batches that a bar has counted, where the gradient accumulation is not known.
BATCHES_DONE = "batches_done"


class Authority(IntEnum):
    """Where two sources disagree, the higher one is believed."""

    PRINTED = 1  # a console log, which is searched as text
    SAVED = 2  # a structured file that the run wrote, such as trainer_state.json


class Figure(NamedTuple):
    number: float
    # Half of the last printed digit.
    error: float


class Record(NamedTuple):
    """A line of metrics."""

    rate: Figure | None
    epoch: Figure | None
    span: Span


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Observed:
    """The latest attempt of one job. Every Value has the origin OBSERVED and its line."""

    # A source that is not a console log has an empty one, with its path.
    log: Log
    authority: Authority = Authority.PRINTED
    # Compared with the plan's quantities of the same names. `train_rows` and `world_size` can also be inputs.
    quantities: Mapping[str, Value] = field(default_factory=dict)
    # From a settings dump, a banner or an error's wording. They are compared with the script's, and stand in for
    # those that are unknown.
    settings: Mapping[str, Value] = field(default_factory=dict)
    # Settings that the run is seen to have replaced, so that the script's values do not hold.
    replaced_settings: Mapping[str, Value] = field(default_factory=dict)
    # Anything else that the framework's `plan` needs. It gets these as `Inputs.logged`.
    facts: Mapping[str, Value] = field(default_factory=dict)
    # What it says of the installed releases.
    clues: Sequence[Clue] = ()
    # The last records of metrics, in order.
    records: Sequence[Record] = ()
    bar: Bar | None = None
    # A line that shows that a step was made, and one that shows the run's proper end.
    trained: Span | None = None
    finished: Span | None = None
    # In the log's order, less those that the run outlived.
    crashes: Sequence[Crash] = ()
    # The crashes that the settings caused, with the settings' lines. They count where no prediction explains a crash.
    failures: Sequence[Failure] = ()
    doubt: Doubt | None = None
    # Where the gradient norm became NaN and stayed so.
    nan_gradient: Span | None = None
    resumed_at: Value | None = None
    # The step of the last checkpoint.
    checkpoint: Value | None = None
    seconds_per_step: float | None = None
    elapsed_seconds: float | None = None
    # The files that all this was read from, once their observations are merged.
    job: Job | None = None

    def __getitem__(self, name: str) -> Value:
        return self.quantities[name] if name in self.quantities else Value.unknown()


def merge(sources: Sequence[Observed]) -> Observed:
    """One job's sources as one. Each fact comes from the highest authority that has it, and then from the fullest.

    The exceptions are the last step, which is the furthest, and the clues, crashes and failures, which add up.
    """
    ranked = sorted(sources, key=lambda one: (one.authority, len(one.quantities)), reverse=True)
    merged = {one.name: _best([getattr(source, one.name) for source in ranked]) for one in fields(Observed)}
    if steps := [source["last_step"] for source in ranked if source["last_step"].known]:
        merged["quantities"]["last_step"] = max(steps, key=lambda step: step.number or 0)
    crashes: list[Crash] = []
    for source in ranked:
        shown = {crash.message for crash in crashes}
        crashes += (crash for crash in source.crashes if crash.message not in shown)
    merged |= {
        # Frameworks look up lines in it, which only a console log has.
        "log": min(ranked, key=lambda one: one.authority).log,
        "records": next((source.records for source in ranked if source.records), ()),
        "crashes": tuple(crashes),
        "clues": tuple(clue for source in ranked for clue in source.clues),
        "failures": tuple(failure for source in ranked for failure in source.failures),
    }
    return Observed(**merged)


def _best(ranked: Sequence[Any]) -> Any:
    """The first value that is there. Mappings are merged key by key."""
    if isinstance(ranked[0], Mapping):
        return {key: value for mapping in reversed(ranked) for key, value in mapping.items()}
    return next((value for value in ranked if value is not None), None)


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
