"""Signs that a launch runs Megatron-DeepSpeed or one of its descendants."""

from __future__ import annotations

from collections.abc import Sequence

from analyzer.frameworks.megatron.log import TOKENS
from analyzer.planning.eras import Fork
from analyzer.planning.observed import Observed
from analyzer.planning.setup import Setup

_DEEPSPEED = Fork("megatron-deepspeed", "a fork with DeepSpeed", sure=True)
_OWN_FLAGS = (
    "deepspeed deepspeed_config zero_stage train_tokens lr_decay_tokens lr_warmup_tokens no_pipeline_parallel "
    "ds_sequence_parallel_size deepspeed_activation_checkpointing"
)


def megatron_forks(setup: Setup, observed: Observed | None) -> Sequence[Fork]:
    has_flags = any(key in setup.settings for key in _OWN_FLAGS.split())
    is_imported = setup.program and "deepspeed" in setup.program.imports
    return [_DEEPSPEED] if has_flags or is_imported or (observed and observed.log.all(TOKENS)) else ()
