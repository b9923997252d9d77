"""TRL's RewardTrainer: Trainer's steps, over the pairs that fit max_length. From reward_trainer.py, 0.14 to 1.21."""

from __future__ import annotations

import re

from analyzer.frameworks.trainer.framework import Trainer
from analyzer.frameworks.trl.common import TrlTrainer
from analyzer.launch.model import Launch
from analyzer.planning.eras import Era
from analyzer.planning.plan import Inputs, Plan
from analyzer.values import Value


class Reward(TrlTrainer):
    method = "reward"
    # Older scripts give RewardTrainer plain TrainingArguments.
    configs = ("RewardConfig", *Trainer.configs)
    samples = "pairs"
    learning_rate = 1e-4
    own_settings = frozenset({"center_rewards_coefficient"})
    own_metrics = ("'min_reward'",)
    refuses_data_parallel_since = "1.16"

    def is_named(self, launch: Launch) -> bool:
        """Many scripts train a reward model without TRL, so only the names of its own count."""
        return bool(re.search(r"trl[./]scripts[./]reward|scripts/reward_modeling\.py", launch.program.text))

    def defaults(self, inputs: Inputs, era: Era) -> dict[str, object]:
        defaults = super().defaults(inputs, era)
        return defaults | {"learning_rate": lambda: 1e-4 if era.since("trl", "0.24") else 5e-5, "max_length": 1024}

    def expected_rows(self, plan: Plan, inputs: Inputs, era: Era) -> Value:
        """A pair that is too long is dropped, and not cut. A limit that someone chose is taken to drop some."""
        rows, limit = super().expected_rows(plan, inputs, era), plan.settings.get("max_length")
        plan.row_filter = limit
        if limit.key in plan.settings and limit.data is not None:
            return Value.unknown("the number of pairs that fit max_length, which a log gives")
        return rows
