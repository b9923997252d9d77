"""Where a job stands: finished, running, stalled or dead."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple

# A log that has not grown for this many steps' time is stalled. Evaluating and saving pause it too, hence the floor.
STALLED_AFTER_STEPS = 20
STALLED_AFTER_SECONDS = 30 * 60
# The same where the pace is not known.
STALLED_WITHOUT_PACE_SECONDS = 2 * 3600


class State(Enum):
    FINISHED = "finished"
    RUNNING = "running"
    # Short of its end, and silent for too long: hung, or killed without a word.
    STALLED = "stalled"
    DEAD = "dead"
    # No end and no error, but also no step, no known total, or no known age of the files.
    UNKNOWN = "unknown"


class JobStatus(NamedTuple):
    # The run folder, or the first log.
    name: str
    state: State
    step: int | None = None
    total: int | None = None
    # Why it died, in a few words.
    cause: str = ""
    # The step of the last checkpoint, and whether that is only what the settings lead one to expect.
    checkpoint: int | None = None
    is_checkpoint_expected: bool = False
    resumed_at: int | None = None
    seconds_left: float | None = None
    # The time since its files were last written.
    idle_seconds: float | None = None
    # The structured files among those that were read.
    records: tuple[str, ...] = ()
    # Whether it ended properly, well short of its total.
    stopped_early: bool = False


def unfinished_state(idle_seconds: float | None, seconds_per_step: float | None, is_short_of_total: bool) -> State:
    """For a job that shows neither an end nor an error."""
    if idle_seconds is None:
        return State.UNKNOWN
    patience = (
        max(STALLED_AFTER_STEPS * seconds_per_step, STALLED_AFTER_SECONDS)
        if seconds_per_step
        else STALLED_WITHOUT_PACE_SECONDS
    )
    if idle_seconds <= patience:
        return State.RUNNING
    # Many programs print nothing at their end, so silence means a stall only where steps are known to be left.
    return State.STALLED if is_short_of_total else State.UNKNOWN
