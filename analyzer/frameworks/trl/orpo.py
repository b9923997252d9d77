"""TRL's ORPOTrainer: Trainer's steps, over preference pairs. From orpo_trainer.py, 0.14 to 1.21."""

from __future__ import annotations

from analyzer.frameworks.trl.common import TrlTrainer
from analyzer.logs.model import Log
from analyzer.planning.framework import Match


class Orpo(TrlTrainer):
    method = "orpo"
    configs = ("ORPOConfig",)
    samples = "pairs"
    learning_rate = 1e-6
    own_metrics = ("'log_odds_ratio'",)
    refuses_data_parallel_since = None
    experimental_since = "0.29"

    def recognise_log(self, log: Log) -> Match:
        """Its records hold DPO's metrics too, so its own must outrank those."""
        return Match.LIKELY if super().recognise_log(log) else Match.NO
