"""Megatron-LM's flags, and the programs that train with them. From megatron/training/arguments.py, 0.4 to 0.21."""

from __future__ import annotations

import re

from analyzer.launch.model import Launch
from analyzer.settings.flags import Arity, Flags, read_flags

WHOLE_NUMBERS = frozenset(
    "micro_batch_size global_batch_size eval_micro_batch_size eval_global_batch_size train_iters train_samples "  # noqa: SIM905
    "tensor_model_parallel_size pipeline_model_parallel_size context_parallel_size expert_model_parallel_size "
    "expert_tensor_parallel_size lr_decay_iters lr_decay_samples lr_warmup_iters lr_warmup_samples save_interval "
    "exit_interval seq_length max_position_embeddings num_layers num_attention_heads num_query_groups".split()
)
DEFAULTS = {
    "tensor_model_parallel_size": 1,
    "pipeline_model_parallel_size": 1,
    "context_parallel_size": 1,
    "expert_model_parallel_size": 1,
    "lr_warmup_iters": 0,
    "lr_warmup_samples": 0,
}
LIMITS = ("train_iters", "train_samples")
_OWN_FLAGS = frozenset(
    "micro_batch_size global_batch_size train_iters train_samples tensor_model_parallel_size rampup_batch_size "  # noqa: SIM905
    "pipeline_model_parallel_size max_position_embeddings lr_decay_style num_attention_heads".split()
)
# Reinforcement-learning frameworks such as slime pass these flags on, and count in their own way.
_FOREIGN_FLAGS = frozenset({"rollout_batch_size", "actor_num_nodes", "num_rollout", "epochs", "skip_train"})
_SWITCH = re.compile(r"--((use|no|overlap|untie|disable|deepspeed$)|(fp16|bf16|swiglu|sequence-parallel|mock-data)$)")
_STOCK_PROGRAM = r"pretrain_(gpt|bert|t5|mamba|hybrid|vlm)(\.py)?"
_TOOL = r"generat|infer|server|convert|export|eval|preprocess|quantize|checkpoint|report|merge|partitions"


def read_arguments(launch: Launch) -> Flags:
    """There are about 800 flags. Those that take no value matter only where an unknown word follows them."""
    words = launch.arguments
    known = {word.text[2:].replace("-", "_"): Arity.SWITCH for word in words if _SWITCH.match(word.text)}
    known |= dict.fromkeys(("rampup_batch_size", "data_path", "train_data_path", "valid_data_path"), Arity.MANY)
    known |= dict.fromkeys(("decrease_batch_size_if_needed", "group_query_attention"), Arity.SWITCH)
    return read_flags(words, known, abbreviations=False, others=Arity.ONE)


def _program(launch: Launch) -> str:
    return launch.program.text.rpartition("." if launch.is_module else "/")[2].lower()


def is_stock_program(launch: Launch) -> bool:
    return bool(re.fullmatch(_STOCK_PROGRAM, _program(launch)))


def has_underscores(flags: Flags) -> bool:
    """Whether it is a fork that spells the flags with underscores. Other programs have one or two of these."""
    return flags.spellings >= {"--max_position_embeddings", "--micro_batch_size", "--global_batch_size"}


def trains(launch: Launch, flags: Flags, is_stock: bool) -> bool:
    """Text generation and the checkpoint tools take the same flags."""
    is_respelt = has_underscores(flags)
    keys = {flag.key for flag in flags.flags if is_respelt or "_" not in flag.spelling}
    name = _program(launch)
    # tasks/main.py fine-tunes for a number of epochs. Its tasks other than GLUE's make several sequences of a row.
    if is_task := "epochs" in keys and str(flags.settings().given.get("task")) in ("MNLI", "QQP"):
        keys.remove("epochs")
    if re.search(_TOOL, name) or not keys.isdisjoint(_FOREIGN_FLAGS):
        return False
    own = keys & _OWN_FLAGS
    if is_stock:
        return bool(own or flags.opaque)
    # Hand-written loops share the names of the two batch sizes.
    is_megatron = len(own) > 1 and not own <= {"micro_batch_size", "global_batch_size"}
    return is_megatron and ("train" in name or is_task or launch.is_excerpt or not keys.isdisjoint(LIMITS))
