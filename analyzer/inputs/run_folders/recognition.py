"""Which framework wrote a set of settings."""

from __future__ import annotations

from collections.abc import Mapping

from analyzer.inputs.run_folders.reading import RunFile
from analyzer.logs.records import RunRecord
from analyzer.values import Value

_BATCH = "per_device_train_batch_size"
# The first framework whose keys are all there wins. The empty name is for loops that only borrow Trainer's keys.
_KEYS = (
    ("verl", ("actor_rollout_ref.actor.ppo_mini_batch_size",)),
    ("verl-sft", ("data.train_batch_size", "data.micro_batch_size_per_gpu", "trainer.total_epochs")),
    ("trl-ppo", (_BATCH, "total_episodes", "vf_coef")),
    ("trl-rloo", (_BATCH, "rloo_k")),
    ("", ("total_episodes",)),
    ("", ("max_train_steps",)),
    ("trl-rloo", (_BATCH, "num_generations", "normalize_advantages")),
    ("trl-kto", (_BATCH, "desirable_weight")),
    ("trl-reward", (_BATCH, "center_rewards_coefficient")),
    ("trl-grpo", (_BATCH, "num_generations", "beta")),
    ("trl-dpo", (_BATCH, "beta", "precompute_ref_log_probs", "label_smoothing")),
    ("trl-sft", (_BATCH, "packing", "dataset_text_field")),
    ("hf-trainer", (_BATCH, "gradient_accumulation_steps")),
)
# Trainer puts the host's name into its default for this.
_PRIVATE_KEYS = ("logging_dir",)


def settings_record(file: RunFile, settings: Mapping[str, Value]) -> RunRecord:
    """The record of a file that holds a run's resolved settings."""
    framework = next((name for name, keys in _KEYS if all(key in settings for key in keys)), "")
    kept = {key: value for key, value in settings.items() if key not in _PRIVATE_KEYS}
    # Trainer saves every argument, and this one is among the last that a user's own config would have.
    return RunRecord(file.path, framework, kept, has_all_settings=bool(framework) and "dataloader_drop_last" in kept)
