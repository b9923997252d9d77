"""verl's log lines."""

from __future__ import annotations

import re

from analyzer.frameworks.verl import names
from analyzer.logs.model import Hit, Log, LogPattern, Stage
from analyzer.planning.log_notes import LogNotes
from analyzer.values import Origin, Value

_NUMBER = r"\d{1,15}"
_ROWS = LogPattern(
    "verl.rows", "dataset len: ", rf"^(?:original |(?P<filtered>filter ))?dataset len: (?P<rows>{_NUMBER})"
)
_CAPPED_ROWS = LogPattern("verl.capped", " random samples out of ", rf"selected (?P<rows>{_NUMBER}) random")
_OVERRIDES = LogPattern("verl.overrides", "Error executing job with overrides")
_FINISH = LogPattern("verl.finish", "Final validation metrics", stage=Stage.FINISH)
_SAVED = LogPattern(
    "verl.saved",
    "global_step_",
    rf"(?:local_global_step_folder|Sav(?:ing|ed) (?:\w+ ){{1,2}}to):? \S*global_step_(?P<step>{_NUMBER})",
)
TOTAL = LogPattern("verl.total", "Total training steps: ", rf"Total training steps: (?P<total_steps>{_NUMBER})")
COMMON = (_ROWS, _CAPPED_ROWS, _OVERRIDES, _FINISH, _SAVED, TOTAL)

LOADER = LogPattern(
    "verl.loader",
    "Size of train dataloader: ",
    rf"Size of train dataloader: (?P<steps_per_epoch>{_NUMBER})",
    Stage.START,
)
RECORD = LogPattern("verl.record", "step:", r"(?<![\w/])step:(?P<last_step>[1-9]\d{0,14}) - (?!val|train/)", Stage.STEP)
# TinyZero and its descendants print this before each step.
FORK_STEP = LogPattern("verl.fork", "epoch ", r"^epoch \d+, step \d+$")
REGENERATING = LogPattern("verl.regenerating", "Keep generating...")
_RESUME = LogPattern("verl.resume", "etting global step to ", rf"[Ss]etting global step to (?P<step>{_NUMBER})")
_DUMPS = tuple(
    LogPattern(f"verl.dump.{key}", f"'{key}': {{", rf"^[{{ ]?'{key}': \{{", following=lines)
    for key, lines in (("actor_rollout_ref", 1500), ("data", 700), ("trainer", 150))
)
_V1_ROWS = LogPattern(
    "verl.v1",
    "dataloader initialized, train",
    rf"train dataset size: (?P<train_rows>{_NUMBER})",
    implies=("verl>=0.8",),
)
_FORK_ROWS = LogPattern("verl.fork_rows", "filtered training dataset size", rf"size: (?P<train_rows>{_NUMBER})")
# Ray names a process after its function or class, and other programs have these names too.
OLD_RUNNER = LogPattern("verl.main_task", "main_task pid=", implies=("verl<0.3",))
_RAY = (
    OLD_RUNNER,
    LogPattern("verl.task_runner", "TaskRunner pid=", implies=("verl>=0.3",)),
    LogPattern("verl.ray", "Started a local Ray instance", stage=Stage.START),
)
# The lines that no other program prints.
PPO_SIGNATURES = (
    LOADER,
    _V1_ROWS,
    LogPattern("verl.validated", "[validate_config] All configuration"),
    LogPattern("verl.original", "original dataset len", implies=("verl<0.3",)),
    LogPattern("verl.one_line", ", Size of val dataloader", implies=("verl>=0.4",)),
    LogPattern("verl.hostname", "TaskRunner hostname:", implies=("verl>=0.4.1",)),
    LogPattern("verl.runner_v1", "TaskRunnerV1 pid=", implies=("verl>=0.9",)),
    LogPattern("verl.test_score", "val/test_score/", implies=("verl<0.4",)),
    LogPattern("verl.val_core", "val-core/", implies=("verl>=0.4",)),
    LogPattern("verl.rounded", "global_seqlen/min:", r"global_seqlen/min:\d+\.000\b", implies=("verl<0.5",)),
    LogPattern("verl.unrounded", "global_seqlen/min:", r"global_seqlen/min:\d+ ", implies=("verl>=0.5",)),
    LogPattern("verl.aborted", "response/aborted_ratio", implies=("verl>=0.6",)),
    _DUMPS[0],
)
PPO = (*COMMON, *PPO_SIGNATURES, *_RAY, *_DUMPS[1:], RECORD, FORK_STEP, REGENERATING, _RESUME, _FORK_ROWS)

# The numbers in verl's errors, by the setting or quantity that each gives.
_ERROR_NUMBERS = {
    rf"rollout world_size: ({_NUMBER}) is not divisible by infer_tp: ({_NUMBER})": (
        "world_size",
        names.ROLLOUT_PARALLEL,
    ),
    rf"normalized ppo_mini_batch_size ({_NUMBER}) should be \w+ \w+ ppo_micro_batch_size_per_gpu ({_NUMBER})": (
        names.LOGGED_SHARE,
        names.MICRO_BATCH,
    ),
}


def mentions(log: Log, pattern: str) -> bool:
    """Whether a traceback or the overrides listed before it hold the pattern."""
    texts = [hit.text for hit in log.all(_OVERRIDES.name)]
    texts += (text for crash in log.crashes for text in (crash.message, *crash.frames))
    return any(re.search(pattern, text) for text in texts)


def _training_set(log: Log) -> list[Hit]:
    """The lines on the training data's size. Those on the validation data follow, and look the same."""
    hits = sorted((*log.all(_ROWS.name), *log.all(_CAPPED_ROWS.name)), key=lambda hit: hit.position)
    later = (index for index, hit in enumerate(hits) if index and "len" in hit.text and "filtered" not in hit.groups)
    return hits[: next(later, len(hits))]


def dataset_sizes(log: Log) -> tuple[Value, Value]:
    """The training rows as they were read, and as they are last reported."""
    hits = _training_set(log)
    return (hits[0].number("rows"), hits[-1].number("rows")) if hits else (Value.unknown(), Value.unknown())


def observe_common(notes: LogNotes, batch: Value, filters: bool) -> None:
    """`batch` is the loader's, and `filters` says that the script has long prompts dropped."""
    log = notes.log
    if hit := log.last(_OVERRIDES.name):
        from analyzer.frameworks.verl.dump import read_overrides

        notes.settings |= read_overrides(hit)
    if hit := log.last(_SAVED.name):
        notes.checkpoint = hit.number("step")
    hits = _training_set(log)
    if not hits or notes["train_rows"].known:
        return
    # An excerpt may hold only the validation set's lines, or lack the filter's.
    rows, steps = hits[-1].number("rows"), notes["steps_per_epoch"]
    is_whole = len(hits) < len(log.all(_ROWS.name)) + len(log.all(_CAPPED_ROWS.name))
    is_final = not filters or "filtered" in hits[-1].groups
    if (is_whole and is_final) or ((rows // batch).number == steps.number if steps.known and batch.known else is_final):
        notes.put("train_rows", rows)


def observe_ppo(notes: LogNotes, has_script: bool) -> None:
    log = notes.log
    # Ray starts the ranks, so a process count that anything else prints is that of a rollout engine.
    notes.quantities.pop("world_size", None)
    for pattern in _DUMPS:
        if hit := log.last(pattern.name):
            from analyzer.frameworks.verl.dump import read_dump

            notes.settings |= read_dump(hit)
    nodes, gpus = (notes.settings.get(key, Value.unknown()) for key in (names.NODES, names.GPUS))
    if nodes.integer and gpus.integer:
        notes.put("world_size", Value(nodes.integer * gpus.integer, Origin.OBSERVED, nodes.spans + gpus.spans))
    if hit := log.last(_RESUME.name):
        notes.resumed_at = hit.number("step")
    if record := log.last(RECORD.name):
        step = record.number("last_step")
        # Ray may stop passing the bar on, and a run ends before its bar moves.
        is_ahead = (step.number or 0) > (notes["last_step"].number or 0) and (
            not notes.bar or record.position > notes.bar.advanced
        )
        # In DAPO up to 0.5 the bar also counts the batches that are generated again.
        if is_ahead or log.all(REGENERATING.name) or step.number == notes["total_steps"].number:
            notes.put("last_step", step)
    if not has_script:
        _read_errors(notes)


def _read_errors(notes: LogNotes) -> None:
    for crash in notes.crashes:
        for pattern, keys in _ERROR_NUMBERS.items():
            if match := re.search(pattern, crash.message):
                for key, text in zip(keys, match.groups(), strict=True):
                    found = notes.quantities if key == "world_size" else notes.settings
                    found.setdefault(key, Value(int(text), Origin.OBSERVED, (crash.span,)))
