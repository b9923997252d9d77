"""verl's errors in a log, where the script alone does not predict them or is not at hand."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from analyzer.findings import Failure, Rule, listed
from analyzer.frameworks.verl import names
from analyzer.frameworks.verl.rules import TOKEN_BUDGET_TOO_SMALL
from analyzer.launch.devices import TOO_FEW_GPUS
from analyzer.logs.model import Crash
from analyzer.planning.errors import BATCH_NOT_DIVISIBLE, MISSING_SETTING, SETTINGS_CONFLICT, failure
from analyzer.settings.store import Settings

_N = r"(\d{1,9})"
_MINI_BATCH = f"{names.ACTOR}.ppo_mini_batch_size"


class _Error(NamedTuple):
    pattern: str
    rule: Rule
    # In both, {0} and {1} are the pattern's groups, and {multiples} the multiples of the second next to the first.
    message: str
    help: str
    # The settings at fault.
    keys: tuple[str, ...] = ()
    # False where other programs print it too.
    is_own: bool = True


_ERRORS = (
    _Error(
        rf"only support equal chunk\. Got size of DataProto {_N} and chunk {_N}",
        BATCH_NOT_DIVISIBLE,
        "a batch of {0} does not split evenly over {1} workers",
        f"try a batch of {{multiples}}: that is {names.BATCH} up to verl 0.4, and that times rollout.n later",
        (names.BATCH, names.GPUS),
    ),
    _Error(
        rf"real_train_batch_size \({_N}\) must be divisible by [a-z_ ]+\({_N}\)",
        BATCH_NOT_DIVISIBLE,
        "a step's {0} sequences are not a multiple of {1}",
        f"make {names.BATCH} × rollout.n a multiple of {{1}}, such as {{multiples}}",
        (names.BATCH, names.GROUP, names.GPUS),
    ),
    _Error(
        rf"rollout world_size: {_N} is not divisible by infer_world_size: {_N}",
        BATCH_NOT_DIVISIBLE,
        "{0} GPUs do not split into rollout engines of {1}",
        f"set {names.ROLLOUT_PARALLEL} to a divisor of {{0}}",
        (names.ROLLOUT_PARALLEL, names.GPUS),
    ),
    _Error(
        "ppo_mini_batch_size 0 should be larger than 0 after normalization",
        BATCH_NOT_DIVISIBLE,
        "a mini-batch has fewer sequences than there are GPUs",
        "raise ppo_mini_batch_size, so that it times rollout.n is a multiple of the GPUs",
        (_MINI_BATCH, names.GPUS),
    ),
    _Error(
        rf"train_batch_size \({_N}\) must be >= \w+\.ppo_mini_batch_size \({_N}\)",
        SETTINGS_CONFLICT,
        "a step has {0} prompts, fewer than the {1} of a mini batch",
        f"set ppo_mini_batch_size to {{0}} or a divisor of it, or {names.BATCH} to {{1}}",
        (_MINI_BATCH, names.BATCH),
    ),
    _Error(
        r"Please set at least one of '[\w.]+micro_batch_size' or '([\w.]+)'",
        MISSING_SETTING,
        "verl has no default for {0}",
        f"set it, or turn on {names.ACTOR}.use_dynamic_bsz",
    ),
    _Error(
        r"You have set both '([\w.]+micro_batch_size)' AND '([\w.]+)'",
        SETTINGS_CONFLICT,
        "verl refuses {0} beside {1}",
        "keep only the key with _per_gpu; the message may leave out the ppo_ in their names",
    ),
    _Error(
        rf"Total available GPUs {_N}(?:\.0)? is less than total desired GPUs {_N}",
        TOO_FEW_GPUS,
        "verl asks for {1} GPUs, and Ray's cluster has {0}",
        f"join every node to the cluster before the launch, or lower {names.NODES} × {names.GPUS} to {{0}}",
        (names.NODES, names.GPUS),
    ),
    _Error(
        rf"sequence_length={_N} is larger than max_length={_N}",
        SETTINGS_CONFLICT,
        "a prompt has {0} tokens, and the limit is {1}",
        f"raise data.max_prompt_length to {{0}} or more, or drop such prompts with {names.FILTER_PROMPTS}=True",
        ("data.max_prompt_length", "data.truncation", names.FILTER_PROMPTS),
    ),
    _Error(
        rf"Got max_token_len={_N} and max_seq_len={_N}",
        TOKEN_BUDGET_TOO_SMALL,
        "a forward pass takes at most {0} tokens, and a sequence has {1}",
        "raise ppo_max_token_len_per_gpu and log_prob_max_token_len_per_gpu, so that a micro-batch holds {1} tokens",
        (f"{names.ACTOR}.ppo_max_token_len_per_gpu", "data.max_response_length"),
    ),
    _Error(
        rf"attention heads \({_N}\) must be divisible by tensor parallel size \({_N}\)",
        BATCH_NOT_DIVISIBLE,
        "the model's {0} attention heads do not split over {1} rollout GPUs",
        f"set {names.ROLLOUT_PARALLEL} to a divisor of both {{0}} and the GPUs",
        (names.ROLLOUT_PARALLEL,),
        is_own=False,
    ),
    _Error(
        rf"num_attention_heads {_N} must be divisible by ulysses_sp_size {_N}",
        BATCH_NOT_DIVISIBLE,
        "the model's {0} attention heads do not split over {1} sequence-parallel GPUs",
        "set ulysses_sequence_parallel_size to a divisor of both {0} and the GPUs",
        (f"{names.ACTOR}.ulysses_sequence_parallel_size",),
    ),
    _Error(
        "Train dataloader is empty!",
        SETTINGS_CONFLICT,
        "the training rows do not fill one batch",
        f"lower {names.BATCH}, or raise data.max_prompt_length if the filter drops most prompts",
        (names.BATCH, names.FILTER_PROMPTS),
    ),
    _Error(
        "max_num_batched_tokens is smaller than max_model_len, +please increase",
        TOKEN_BUDGET_TOO_SMALL,
        "vLLM's batch holds fewer tokens than one sequence",
        f"raise {names.ROLLOUT}.max_num_batched_tokens to the prompt and the response lengths together",
        (f"{names.ROLLOUT}.max_num_batched_tokens", "data.max_response_length"),
    ),
)


def is_own(crash: Crash) -> bool:
    return any(error.is_own and re.search(error.pattern, crash.message) for error in _ERRORS)


def shown_failures(crash: Crash, settings: Settings) -> Iterator[Failure]:
    for error in _ERRORS:
        if match := re.search(error.pattern, crash.message):
            numbers = [int(text) for text in match.groups() if text.isdecimal()]
            message = error.message.format(*match.groups())
            help = [error.help.format(*match.groups(), multiples=_multiples(*numbers) if numbers else "")]
            values = [settings.get(key) for key in error.keys if key in settings]
            # The plan did not foresee this failure, so it cannot tell whether other numbers would work.
            yield failure(error.rule, message, values, [match[0]], help=help, subject="log", suggest=False)


def _multiples(whole: int, part: int) -> str:
    below = whole - whole % max(part, 1)
    return listed(filter(None, (below, below + part)), "or")
