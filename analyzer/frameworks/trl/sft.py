"""TRL's SFTTrainer: Trainer's steps, over rows or packed blocks."""

from __future__ import annotations

from analyzer.frameworks.trainer.framework import Trainer
from analyzer.frameworks.trl.common import TrlTrainer


class Sft(TrlTrainer):
    method = "sft"
    # Older scripts give SFTTrainer plain TrainingArguments.
    configs = ("SFTConfig", *Trainer.configs)
    learning_rate = 2e-5
    own_settings = frozenset(
        {"dataset_text_field", "assistant_only_loss", "completion_only_loss", "packing", "eval_packing"}
    )
    own_metrics = ("'mean_token_accuracy'",)
