"""TRL's DPOTrainer: Trainer's steps, over preference pairs."""

from __future__ import annotations

from analyzer.frameworks.trainer.framework import Trainer
from analyzer.frameworks.trl.common import TrlTrainer


class Dpo(TrlTrainer):
    method = "dpo"
    # Older scripts give DPOTrainer plain TrainingArguments.
    configs = ("DPOConfig", *Trainer.configs)
    samples = "pairs"
    learning_rate = 1e-6
    own_settings = frozenset({"precompute_ref_log_probs", "rpo_alpha", "reference_free", "f_divergence_type"})
    own_metrics = ("'rewards/chosen'",)
