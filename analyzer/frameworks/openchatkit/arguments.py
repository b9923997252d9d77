"""The flags of training/dist_clm_train.py and training/utils/dist_args_utils.py, at a7094aa."""

from __future__ import annotations

from collections.abc import Iterator

from analyzer.errors import nearest_names
from analyzer.findings import Failure
from analyzer.launch.model import Launch
from analyzer.planning.errors import lacking_setting
from analyzer.planning.flag_values import UNRECOGNISED, arity, refused_value, stray_word
from analyzer.python.entry import EntryScript
from analyzer.settings.flags import Flags, read_flags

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
_BY_KIND = {
    "int": "world_size pipeline_group_size data_group_size rank batch_size micro_batch_size gradient_accumulate_step "
    "seq_length warmup_steps checkpoint_steps num_checkpoints nepochs total_steps train_warmup_steps cuda_id cuda_num "
    "vocab_extra_ids make_vocab_size_divisible_by embedding_dim num_layers num_heads num_iters hysteresis seed "
    "evaluation_steps evaluation_num_batch",
    "float": "lr loss_scale initial_loss_scale min_loss_scale loss_scale_window",
    "switch": "fp16 use_offload",
    "list": "train_data valid_data",
    "text": "use_cuda debug_mem dist_backend dp_backend dist_url tokenizer_type vocab_file optimizer train_log_backend "
    "project_name pp_mode dp_mode model_name tokenizer_name model_type checkpoint_path task_name load_pretrained_model "
    "load_checkpoint profiling trace_postfix evaluation_data net_interface job_id checkpoint_upload_prefix event_host "
    "event_auth_token aws_endpoint_url aws_access_key_id aws_secret_access_key aws_session_token aws_region",
}
KINDS = {key: kind for kind, keys in _BY_KIND.items() for key in keys.split()}


def read_arguments(launch: Launch) -> Flags:
    return read_flags(launch.arguments, {key: arity(kind) for key, kind in KINDS.items()})


def refusals(flags: Flags, entry: EntryScript | None) -> Iterator[Failure]:
    """Copies of the program add flags, so one that is unknown is sure to fail only where the source shows it."""
    own = entry.own_flags if entry else {}
    for flag in flags.flags:
        if flag.known and "_" not in flag.spelling:
            yield from refused_value(flag, KINDS[flag.key])
        elif flag.word.known and (flag.known or flag.key not in own):
            help = [f"did you mean --{name.replace('_', '-')}?" for name in nearest_names(flag.key, KINDS)[:1]]
            yield lacking_setting(
                flag.spelling,
                flag.value(),
                "is not a flag of OpenChatKit",
                [f"{UNRECOGNISED} {flag.spelling}"],
                absence=None,
                certain=flag.known or bool(entry and entry.is_closed),
                help=help,
            )
    yield from stray_word(flags)
