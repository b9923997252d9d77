"""The flags of training/dist_clm_train.py and training/utils/dist_args_utils.py, at a7094aa."""

from __future__ import annotations

from functools import cache

from analyzer.findings import Failure
from analyzer.launch.model import Launch
from analyzer.planning.flag_values import own_settings
from analyzer.python.program import Program
from analyzer.settings.checker.command import check_command, read_command
from analyzer.settings.flags import Flags
from analyzer.settings.schema import Schema
from analyzer.settings.tables import load_table

DEFAULTS = {
    "world_size": 4,
    "pipeline_group_size": 4,
    "data_group_size": 1,
    "rank": 0,
    "dist_url": "tcp://127.0.0.1:9000",
    "batch_size": 32,
    "micro_batch_size": 8,
    "gradient_accumulate_step": 1,
    "seq_length": 1024,
    "warmup_steps": 0,
    "num_layers": 4,
    "checkpoint_steps": 0,
    "num_checkpoints": 0,
}


@cache
def kit_schema() -> Schema:
    """Copies of the program add optimizers and modes, so no choices are kept."""
    schema = load_table("frameworks/openchatkit/schema.json").schema("OpenChatKit", "train")
    return schema.but(declarations=tuple(setting._replace(choices=()) for setting in schema.declarations))


def read_arguments(launch: Launch) -> Flags:
    return read_command(launch.arguments, kit_schema())


def refusals(flags: Flags, entry: Program | None) -> list[Failure]:
    """Copies of the program add flags, so one that is unknown is sure to fail only where the source shows it."""
    schema = kit_schema()
    added = {setting.name for setting in own_settings(entry, schema) if setting.name not in schema}
    verdict = check_command(flags._replace(flags=tuple(one for one in flags.flags if one.key not in added)), schema)
    return (verdict if entry and entry.is_closed else verdict.allowing_forks()).failures()
