"""ms-swift's own log lines. From swift/cli/main.py and the training pipelines, 3.0 to 4.6."""

from __future__ import annotations

import re

from analyzer.logs.model import Log, LogPattern, Stage
from analyzer.planning.log_notes import LogNotes
from analyzer.releases import Clue, Strength
from analyzer.settings.store import Settings
from analyzer.values import Origin, Value

BAR_LABEL = "Train:?"
COMMAND, RECORD, ITERATION = "swift.command", "swift.record", "swift.iteration"
_PROGRESS = r"""['"]: ['"](?P<last_step>\d+)/(?P<total_steps>\d+)"""
# The settings that the echoed command is checked for.
_ECHOED = (
    "per_device_train_batch_size|gradient_accumulation_steps|num_train_epochs|max_steps|num_generations"
    "|micro_batch_size|global_batch_size"
)
PATTERNS = (
    LogPattern(COMMAND, "run sh: ", r"swift/cli/(?P<megatron>_megatron/)?(?:sft|pt|rlhf)\.py", Stage.START),
    LogPattern(
        "swift.rank", "local_world_size: ", r"swift\] rank: -?\d+, local_rank: -?\d+, world_size: (?P<world_size>\d+)"
    ),
    LogPattern("swift.version", "swift.__version__: ", r"__version__: (?P<version>\d{1,4}\.\d{1,4}\.\d[\w.]{0,20})"),
    LogPattern("swift.accumulation", "Setting args.gradient_accumulation_steps", r"steps: (?P<number>\d+)"),
    LogPattern("swift.rows", "swift] train_dataset: Dataset(", following=3),
    LogPattern("swift.filtered", "Dataset filtered, ", r"origin length: (?P<before>\d+), .*length: (?P<after>\d+)"),
    LogPattern(RECORD, "global_step/max_steps", f"global_step/max_steps{_PROGRESS}", Stage.STEP),
    LogPattern(ITERATION, "iteration': '", f"iteration{_PROGRESS}", Stage.STEP),
    LogPattern("swift.done", "swift] last_model_checkpoint: ", r"checkpoint-(?P<number>\d+)", Stage.FINISH),
)


def is_swift(log: Log) -> bool:
    has_frames = any(re.search(r"swift/cli/\S*(sft|pt|rlhf)\.py", frame) for one in log.crashes for frame in one.frames)
    return has_frames or any(log.all(pattern.name) for pattern in PATTERNS)


def observe_swift(notes: LogNotes, settings: Settings) -> None:
    log = notes.log
    if hit := log.last("swift.version"):
        notes.clues.append(Clue.parse(f"ms-swift=={hit.groups['version']}", Strength.LOG_VERSION, hit.span))
    for crash in [crash for crash in notes.crashes if "global train batch size (" in crash.message][:1]:
        notes.clues.append(Clue.parse("ms-swift<3.4", Strength.LOG_WORDING, crash.span))
    if hit := log.last(COMMAND):
        for key, number in re.findall(rf"--({_ECHOED})[ =](\d{{1,9}})(?![\w.])", hit.text):
            notes.settings[key] = Value(int(number), Origin.OBSERVED, (hit.span,))
    if hit := log.last("swift.accumulation"):
        notes.put("grad_accumulation_steps", hit.number("number"))
    _observe_rows(notes, settings)
    if hit := log.last("swift.done"):
        notes.checkpoint = hit.number("number")
    # A bar is not redrawn at every step.
    hit = log.last(RECORD) or log.last(ITERATION)
    if hit and (hit.number("last_step").number or 0) > (notes["last_step"].number or 0):
        notes.put("last_step", hit.number("last_step"))


def _observe_rows(notes: LogNotes, settings: Settings) -> None:
    log = notes.log
    # The count is printed before the rows are packed.
    is_packed = "packing" in settings and settings.switch("packing") is not False
    if (hit := log.last("swift.rows")) and not is_packed:
        for line in hit.following:
            if match := re.search(r"num_rows: (\d{1,15})", line.text):
                notes.put("train_rows", Value(int(match[1]), Origin.OBSERVED, (line.span,)))
        # Older releases print the count before the long rows are dropped.
        later = (one for one in log.all("swift.filtered") if one.position > hit.position)
        if (kept := next(later, None)) and kept.number("before").number == notes["train_rows"].number:
            notes.put("train_rows", kept.number("after"))
