"""OpenChatKit's log, in which only a checkpoint's line has a step number."""

from __future__ import annotations

from analyzer.frameworks.observed import Observed
from analyzer.logs.model import LogPattern, Stage
from analyzer.values import Origin, Value

STEPS = LogPattern(
    "openchatkit.steps",
    "steps_per_checkpoint=",
    r"total_steps=(?P<total_steps>\d+),\s+steps_per_epoch=(?P<steps_per_epoch>\d+),\s+"
    r"steps_per_checkpoint=(?P<steps_per_checkpoint>\d+)",
    Stage.START,
    counted=True,
)
OLD_TOTAL = LogPattern("openchatkit.old-total", "Total steps:", r"Total steps: (?P<total_steps>\d+)\s*$", Stage.START)
OLD_INTERVAL = LogPattern(
    "openchatkit.old-interval", "Checkpoint steps:", r"Checkpoint steps: (?P<steps_per_checkpoint>\d+)"
)
_MICRO_BATCHES = LogPattern("openchatkit.micro-batches", "=Number of micro-batches:", r"batches: (?P<count>\d+)")
_ACCUMULATION = LogPattern("openchatkit.accumulation", "=Gradient accumulate step:", r"step:\s+(?P<count>\d+)")
_ITERATION = LogPattern(
    "openchatkit.iteration", "Rank 0 node whole iteration", r"takes (?P<seconds>[\d.]+)s", Stage.STEP, counted=True
)
_CHECKPOINT = LogPattern("openchatkit.checkpoint", "Saving checkpoint to", r"/checkpoint_(?P<step>\d+) \.\.\.")
_FINISHED = LogPattern("openchatkit.finished", " finished.", r"^\d+ finished\.\s*$", Stage.FINISH)
# The lines that no other trainer prints.
OWN_PATTERNS = (STEPS, _MICRO_BATCHES, _ACCUMULATION, _ITERATION)
PATTERNS = (*OWN_PATTERNS, OLD_TOTAL, OLD_INTERVAL, _CHECKPOINT, _FINISHED)


def read_log(observed: Observed) -> None:
    log = observed.log
    if hit := log.last(_MICRO_BATCHES.name):
        observed.put("micro_batches", hit.number("count"))
    if hit := log.last(_ACCUMULATION.name):
        observed.settings["gradient_accumulate_step"] = hit.number("count")
    iterations = log.all(_ITERATION.name)
    # The count is that of the whole log, earlier attempts included.
    is_only_attempt = log.counts.get(STEPS.name, 0) <= 1 and not log.all(OLD_TOTAL.name)
    steps = log.counts.get(_ITERATION.name, 0) if is_only_attempt else len(iterations)
    if saved := log.last(_CHECKPOINT.name):
        observed.checkpoint = saved.number("step")
        observed.put("last_step", observed.checkpoint)
        # A resumed run counts on from its checkpoint without a word.
        steps = max(
            steps, (observed.checkpoint.integer or 0) + sum(hit.position > saved.position for hit in iterations)
        )
    if iterations:
        observed.put("last_step", Value(steps, Origin.OBSERVED, (iterations[-1].span,)))
        observed.seconds_per_step = float(iterations[-1].number("seconds").number or 0) or None
