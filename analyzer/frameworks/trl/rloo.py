"""TRL's RLOOTrainer: GRPO's sums from 0.22, and PPO's loop before. From rloo_{trainer,config}.py, 0.14 to 1.21."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from analyzer.findings import Finding
from analyzer.frameworks.trainer.recognition import setting_keys
from analyzer.frameworks.trl import episodes, grpo_checks
from analyzer.frameworks.trl.common import TrlTrainer
from analyzer.frameworks.trl.grpo import GroupSampling
from analyzer.launch.model import Launch
from analyzer.planning.eras import Era
from analyzer.planning.errors import require_divisible
from analyzer.planning.framework import Match, Reading
from analyzer.planning.observed import Comparison, Observed
from analyzer.planning.plan import Inputs, Plan
from analyzer.python.program import Program
from analyzer.values import Value

# From 0.22 to 0.24, these older settings still stand for the newer.
_OLDER_NAMES = {
    "num_generations": "rloo_k",
    "num_iterations": "num_ppo_epochs",
    "steps_per_generation": "num_mini_batches",
    "max_steps": "total_episodes",
}


class Rloo(GroupSampling, TrlTrainer):
    method = "rloo"
    configs = ("RLOOConfig",)
    learning_rate = 1e-6
    own_settings = frozenset({"rloo_k"})

    def recognise(self, launch: Launch, entry: Program | None) -> Match:
        if entry is None and launch.launcher != "trl" and self.is_named(launch):
            # `total_episodes` would be taken for a flag of a hand-written loop.
            keys = setting_keys(launch)
            if {"per_device_train_batch_size", "total_episodes"} <= keys:
                return Match.LIKELY
        return super().recognise(launch, entry)

    def defaults(self, inputs: Inputs, era: Era) -> dict[str, object]:
        defaults, given = super().defaults(inputs, era), inputs.settings.given
        if _counts_episodes(era):
            return defaults | episodes.DEFAULTS | {"rloo_k": 2, "learning_rate": 5e-5}
        own = {"num_generations": 2, "num_iterations": 1, "beta": 0.05, "vllm_tensor_parallel_size": 1}
        own_mode = {"vllm_mode": lambda: "colocate" if era.since("trl", "1.0") else "server"}
        return defaults | own | own_mode | {new: given[old] for new, old in _OLDER_NAMES.items() if old in given}

    def add_batch(self, plan: Plan, inputs: Inputs, era: Era) -> None:
        if not _counts_episodes(era):
            super().add_batch(plan, inputs, era)
            grpo_checks.check_options(plan, inputs, self.streaming(inputs), era)
            return
        size, accumulation = self.batch_settings(plan)
        per_gpu = size * accumulation * episodes.mini_batches(plan)
        group = plan.add("group_size", plan.settings.number("rloo_k", "generations per prompt"))
        batch = episodes.add_episode_batch(plan, size, per_gpu, episodes.mini_batches(plan))
        plan.add("prompts_per_step", batch / group, "prompts per step", "prompts per step")
        require_divisible(plan, per_gpu.of("episodes per GPU"), group, ["multiple of rloo_k"], subject="generations")

    def add_length(self, plan: Plan, inputs: Inputs, rows: Value, era: Era) -> None:
        if _counts_episodes(era):
            total = episodes.add_episode_steps(plan)
            plan.add(episodes.BAR_TOTAL, total * episodes.mini_batches(plan) // 2, show=False)
        else:
            super().add_length(plan, inputs, rows, era)

    def compare(self, plan: Plan, observed: Observed, era: Era) -> Iterable[Comparison]:
        return episodes.compare_bar(plan, observed) if _counts_episodes(era) else super().compare(plan, observed, era)

    def warnings(self, reading: Reading) -> Iterator[Finding]:
        return episodes.episode_warnings(reading) if _counts_episodes(reading.era) else super().warnings(reading)


def _counts_episodes(era: Era) -> bool:
    return era.before("trl", "0.22")
