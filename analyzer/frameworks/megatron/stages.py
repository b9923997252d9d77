"""A global batch that grows during the run.

From megatron/core/num_microbatches_calculator.py and `update_train_iters` in training.py: `--rampup-batch-size` in
0.4 to 0.17, and `--step-batch-size-schedule` from 0.18.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from analyzer.frameworks.megatron import CORE
from analyzer.planning.eras import Era
from analyzer.settings.store import Settings, as_number
from analyzer.values import MAX_NUMBER, Value

RAMP, SCHEDULE = "rampup_batch_size", "step_batch_size_schedule"
# Published ramps have a few hundred. With more, the step count is reported as unknown.
MAX_STAGES = 20_000
_SUFFIXES = {"": 1, "K": 10**3, "M": 10**6, "B": 10**9, "T": 10**12}


class Stage(NamedTuple):
    # The samples consumed, from which the batch holds.
    start: int
    batch: int


class Phase(NamedTuple):
    batch: int
    steps: int


class Ramp(NamedTuple):
    first: Value
    increment: Value
    samples: Value


def since(era: Era, release: str) -> bool:
    """Megatron-DeepSpeed branched off before 0.4."""
    return era.fork is None and era.since(CORE, release)


def growth(settings: Settings, era: Era) -> Value | None:
    """The setting under which the batch grows in this era."""
    if settings.is_set(SCHEDULE) and since(era, "0.18"):
        return settings.get(SCHEDULE)
    is_given = RAMP in settings and settings.is_set(RAMP) is not False
    return settings.get(RAMP) if is_given and not since(era, "0.18") else None


def read_ramp(setting: Value) -> Ramp | None:
    if not isinstance(setting.data, list) or len(setting.data) != len(Ramp._fields):
        return None
    units = ("starting batch", "increment", "samples")
    return Ramp(
        *(
            as_number(part, unit).but(key="", spans=setting.spans)
            for part, unit in zip(setting.data, units, strict=True)
        )
    )


def stages_of(setting: Value, settings: Settings) -> list[Stage]:
    """Nothing if they are unknown or not valid."""
    if setting.key == SCHEDULE:
        return _scheduled(str(setting), settings.number("seq_length").integer or 0)
    ramp, last = read_ramp(setting), settings.number("global_batch_size").integer or 0
    first, increment, samples = (part.integer or 0 for part in ramp) if ramp else (0, 0, 0)
    if min(first, increment, samples, last - first) < 1 or (last - first) % increment:
        return []
    count = (last - first) // increment
    if count > MAX_STAGES:
        return []
    each = samples / count

    def start(index: int) -> int:
        # Upstream divides in floating point, which can move a boundary by one sample.
        near = math.ceil(index * each)
        return next((used for used in (near - 1, near) if used / each >= index), near + 1)

    return [Stage(start(index), first + index * increment) for index in range(count + 1)]


def _scheduled(text: str, sequence: int) -> list[Stage]:
    number = r"(\d{1,18}(?:\.\d+)?)([KMBT]?)"
    stages = []
    for entry in text.upper().replace(",", " ").split():
        if sequence < 1 or not (match := re.fullmatch(f"{number}:{number}", entry)):
            return []
        tokens, batch = (int(float(match[at]) * _SUFFIXES[match[at + 1]]) for at in (1, 3))
        stages.append(Stage(tokens // sequence, batch))
    stages.sort()
    return stages if stages and stages[0].start == 0 and all(stage.batch for stage in stages) else []


def phases(stages: Sequence[Stage], samples: int = MAX_NUMBER, steps: int = MAX_NUMBER) -> list[Phase]:
    """The steps made at each batch size, until the samples are consumed or the steps are made."""
    found, consumed = [], 0
    for stage, end in zip(stages, (*(stage.start for stage in stages[1:]), samples), strict=False):
        if (count := min(steps, -((consumed - min(end, samples)) // stage.batch))) > 0:
            found.append(Phase(stage.batch, count))
            consumed, steps = consumed + count * stage.batch, steps - count
    return found


def consumed_in(made: Sequence[Phase]) -> int:
    return sum(phase.batch * phase.steps for phase in made)
