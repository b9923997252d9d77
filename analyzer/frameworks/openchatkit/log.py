"""OpenChatKit's log, in which only a checkpoint's line has a step number."""

from __future__ import annotations

from analyzer.logs.model import Crash, Death, LogPattern, Stage
from analyzer.planning.log_notes import LogNotes
from analyzer.values import Origin, Value

STEPS = LogPattern(
    "openchatkit.steps",
    "steps_per_checkpoint=",
    r"total_steps=(?P<total_steps>\d+),\s+steps_per_epoch=(?P<steps_per_epoch>\d+),\s+"
    r"steps_per_checkpoint=(?P<steps_per_checkpoint>\d+)",
    Stage.START,
    counted=True,
)
OLD_TOTAL = LogPattern(
    "openchatkit.old-total", "Total steps:", r"Total steps: (?P<total_steps>\d+)\s*$", Stage.START, counted=True
)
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
_FRESH = LogPattern("openchatkit.fresh", "no checkpoint available, skipping")
NO_KEY = LogPattern("openchatkit.no-key", "Error: AWS_", r"^Error: (?P<name>AWS_\w+) is not set", Stage.START)
# The lines that no other trainer prints.
OWN_PATTERNS = (STEPS, _MICRO_BATCHES, _ACCUMULATION, _ITERATION)
PATTERNS = (*OWN_PATTERNS, OLD_TOTAL, OLD_INTERVAL, NO_KEY, _FRESH, _CHECKPOINT, _FINISHED)


def read_log(notes: LogNotes) -> None:
    log = notes.log
    if hit := log.last(_MICRO_BATCHES.name):
        notes.put("micro_batches", hit.number("count"))
    if hit := log.last(_ACCUMULATION.name):
        notes.settings["gradient_accumulate_step"] = hit.number("count")
    if hit := log.last(NO_KEY.name):
        # It exits with no traceback.
        notes.crashes = [*notes.crashes, Crash(Death.EXCEPTION, hit.text, hit.span, hit.position)]
    iterations = log.all(_ITERATION.name)
    # The count is that of the whole log, earlier attempts included.
    is_only_attempt = all(log.counts.get(start.name, 0) <= len(log.all(start.name)) for start in (STEPS, OLD_TOTAL))
    steps = log.counts.get(_ITERATION.name, 0) if is_only_attempt else len(iterations)
    if saved := log.last(_CHECKPOINT.name):
        notes.checkpoint = saved.number("step")
        notes.put("last_step", notes.checkpoint)
        # A resumed run counts on from its checkpoint without a word.
        reached = (notes.checkpoint.integer or 0) + sum(hit.position > saved.position for hit in iterations)
        is_whole = is_only_attempt and log.all(_MICRO_BATCHES.name) and not log.all(_FRESH.name)
        # Another rank's line may come before rank 0 has reported the step.
        if is_whole and iterations and reached > steps + 1:
            notes.resumed_at = Value(reached - steps, Origin.OBSERVED, (saved.span,))
        steps = max(steps, reached)
    if iterations:
        notes.put("last_step", Value(steps, Origin.OBSERVED, (iterations[-1].span,)))
        notes.seconds_per_step = float(iterations[-1].number("seconds").number or 0) or None
