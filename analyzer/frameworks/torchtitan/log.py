"""torchtitan's log. From torchtitan/trainer.py and components/metrics.py, 0.1 to 0.4."""

from __future__ import annotations

from analyzer.logs.model import LogPattern, Stage
from analyzer.planning.log_notes import LogNotes

BANNER, STEP = "torchtitan.banner", "torchtitan.step"
_FIRST_STEP = "torchtitan.first_step"
_SIZES = (
    r"(?:local batch size (?P<micro_batch_size>\d+), global batch size (?P<samples_per_step>\d+)"
    r"|(?P<tokens>\d+) tokens per train step)"
)
PATTERNS = (
    LogPattern(
        BANNER,
        "Trainer is initialized with",
        rf"{_SIZES}, (?:gradient accumulation steps (?P<grad_accumulation_steps>\d+), )?"
        r"[a-z ]+ \d+, total steps (?P<total_steps>\d+)",
        Stage.START,
    ),
    LogPattern(_FIRST_STEP, "Training starts at step", r"at step (?P<number>\d+)"),
    LogPattern(STEP, "tps: ", r"(?<!validate )step: +(?P<last_step>\d+) +loss: ", Stage.STEP),
    LogPattern("torchtitan.done", "Training completed", r"(?:INFO - |^)Training completed$", Stage.FINISH),
)


def observe_torchtitan(notes: LogNotes) -> None:
    if hit := notes.log.last(BANNER):
        notes.put("tokens_per_step", hit.number("tokens"))
    if (hit := notes.log.last(_FIRST_STEP)) and (first := hit.number("number")).integer not in (None, 1):
        notes.resumed_at = first.but(data=(first - 1).number)
