"""What a checkpoint holds, told from its file names and its small files. Weights are never opened."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from analyzer.files import Files
from analyzer.inputs.run_folders import trainer
from analyzer.inputs.run_folders.output_folders import CHECKPOINT, read_checkpoint_files
from analyzer.inputs.run_folders.reading import Reading, RunFile, newest
from analyzer.logs.records import Checkpoint
from analyzer.values import Value

_VERL_CHECKPOINT = r"global_step_(\d{1,15})"
_ZERO_FOLDER = r"global_step(\d{1,15})"
_ZERO_SHARD = r"(?:bf16_)?zero_pp_rank_(\d{1,6})_mp_rank_00_optim_states\.pt"
_VERL_SHARD = r"model_world_size_(\d{1,6})_rank_(\d{1,6})\.pt"
_WEIGHTS = r".*\.safetensors|(?:pytorch|adapter)_model.*"
_WEIGHT_SHARD = r"(?:pytorch_)?model-(\d{5})-of-(\d{5})\.(?:safetensors|bin)"
_OPTIMIZER = r".*optimizer.*"


def latest_checkpoint(output_folder: str, files: Files) -> str | None:
    """The one that Trainer's `get_last_checkpoint` or verl's `resume_mode=auto` picks."""
    names = files.list_folder(output_folder)
    is_verl = "latest_checkpointed_iteration.txt" in names
    found = newest(names, _VERL_CHECKPOINT if is_verl else CHECKPOINT)
    return os.path.join(output_folder, found[0]) if found else None


def read_checkpoint(path: str, files: Files) -> Checkpoint:
    name, names = os.path.basename(os.path.normpath(path)), files.list_folder(path)
    named = newest([name], CHECKPOINT) or newest([name], _VERL_CHECKPOINT)
    step = RunFile(path, files).fact("checkpoint of step", named[1]) if named else Value.unknown()
    if re.fullmatch(_VERL_CHECKPOINT, name):
        return _read_verl(Checkpoint(path, step), [*names, *files.list_folder(os.path.join(path, "actor"))])
    reading = Reading(files)
    checkpoint = Checkpoint(path, step, read_checkpoint_files(path, reading))
    zero = newest(names, _ZERO_FOLDER)
    shards = files.list_folder(os.path.join(path, zero[0])) if zero else []
    ranks = {int(match[1]) for shard in shards if (match := re.fullmatch(_ZERO_SHARD, shard))}
    # Where the last ranks' shards are lost, only the saved process count shows it.
    is_split = checkpoint.setting("deepspeed.tensor_parallel.autotp_size").known or any(
        "mp_rank_01" in shard for shard in shards
    )
    count = max(max(ranks) + 1, 0 if is_split else checkpoint.quantity("world_size").integer or 0) if ranks else None
    damaged = [one for one in reading.unread if one.span.path.endswith(trainer.STATE)]
    missing = [
        *([f"a readable {trainer.STATE}"] if damaged else []),
        *_missing_files(names, has_zero_folder=zero is not None),
        *([f"{count - len(ranks)} of its {count} ZeRO shards"] if count and len(ranks) < count else []),
    ]
    saved = checkpoint.quantity("last_step")
    return checkpoint._replace(step=saved if saved.known else step, shards=count, missing=missing)


def _missing_files(names: list[str], has_zero_folder: bool) -> Iterator[str]:
    def has(pattern: str) -> bool:
        return any(re.fullmatch(pattern, name) for name in names)

    if trainer.STATE not in names:
        yield trainer.STATE
    if has_zero_folder:
        if not has("latest(?:_universal)?"):
            yield "DeepSpeed's `latest` file"
        return
    # The adapters of a PEFT model may lie in folders of their own, which have no dot in their names.
    if not has(_WEIGHTS) and not has(r"[^.]+"):
        yield "the model's weights"
    shards = [match for name in names if (match := re.fullmatch(_WEIGHT_SHARD, name))]
    if shards and len({match[1] for match in shards}) < (count := int(shards[0][2])):
        yield f"{count - len(shards)} of its {count} weight files"
    if not has(_OPTIMIZER):
        yield "the optimizer's state"


def _read_verl(checkpoint: Checkpoint, names: list[str]) -> Checkpoint:
    """FSDP's shards have the process count in their names."""
    shards = [match for name in names if (match := re.fullmatch(_VERL_SHARD, name))]
    counts = {int(match[1]) for match in shards}
    if len(counts) != 1:
        return checkpoint
    count = counts.pop()
    missing = [f"{count - len(shards)} of its {count} model shards"] if len(shards) < count else []
    return checkpoint._replace(shards=count, missing=missing)
