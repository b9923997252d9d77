"""TRL's PPOTrainer. From ppo_trainer.py, 0.14 to 1.12, after which it was removed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from analyzer.findings import Finding
from analyzer.frameworks.trainer.recognition import setting_keys
from analyzer.frameworks.trl import episodes
from analyzer.frameworks.trl.common import TrlTrainer
from analyzer.launch.model import Launch
from analyzer.planning.eras import Era
from analyzer.planning.errors import INVALID_VALUE, failure, require_divisible, spelt_out
from analyzer.planning.framework import Match, Reading
from analyzer.planning.log_notes import LogNotes
from analyzer.planning.observed import Comparison, Observed
from analyzer.planning.plan import Inputs, Plan
from analyzer.planning.setup import Setup
from analyzer.python.program import Program
from analyzer.releases import Clue, Strength
from analyzer.values import Origin, Value

# Up to trl 0.11, classes of the same names served a loop that the script wrote itself.
_SIGNS_OF_OWN_LOOP = frozenset({"AutoModelForCausalLMWithValueHead", "AutoModelForSeq2SeqLMWithValueHead", "step"})
_LEAST_TO_WHITEN = 8


class Ppo(TrlTrainer):
    method = "ppo"
    configs = ("PPOConfig",)
    learning_rate = 3e-6
    own_settings = episodes.SETTINGS
    experimental_since = "0.29"
    removed_in = "1.13"

    def recognise(self, launch: Launch, entry: Program | None) -> Match:
        if entry is None:
            keys = setting_keys(launch)
            is_own = "per_device_train_batch_size" in keys and not keys.isdisjoint(self.own_settings)
            return Match.LIKELY if is_own and "ppo" in launch.program.text.lower() else Match.NO
        is_stock = "train" in entry.names and entry.names.isdisjoint(_SIGNS_OF_OWN_LOOP) and "trl" in entry.imports
        return Match.CERTAIN if is_stock and super().recognise(launch, entry) is Match.CERTAIN else Match.NO

    def defaults(self, inputs: Inputs, era: Era) -> dict[str, object]:
        rate = {"learning_rate": lambda: self.learning_rate if era.since("trl", "0.29") else 5e-5}
        return super().defaults(inputs, era) | episodes.DEFAULTS | rate

    def add_batch(self, plan: Plan, inputs: Inputs, era: Era) -> None:
        size, accumulation = self.batch_settings(plan)
        per_gpu, parts, updates = size * accumulation, episodes.mini_batches(plan), Value(1, Origin.DEFAULT)
        if _multiplies_batch(plan, era):
            per_gpu, updates = per_gpu * parts, parts
        elif parts.number != 1:
            signatures = ["must be a multiple of `num_mini_batches`"]
            require_divisible(plan, per_gpu.of("episodes per GPU"), parts, signatures, subject="mini-batches")
            updates = Value.unknown("the updates that gradient accumulation leaves of the mini-batches")
        plan.add("prompts_per_step", episodes.add_episode_batch(plan, size, per_gpu, updates))
        mini_batch = (per_gpu / parts).of("episodes")
        if plan.settings.switch("whiten_rewards") and 0 < (mini_batch.integer or 0) < _LEAST_TO_WHITEN:
            message = f"whiten_rewards needs {_LEAST_TO_WHITEN} episodes per GPU, and has {spelt_out(mini_batch)}"
            values = [plan.settings.get("whiten_rewards"), mini_batch]
            plan.failures.append(failure(INVALID_VALUE, message, values, ["is insufficient for whitening"]))

    def add_length(self, plan: Plan, inputs: Inputs, rows: Value, era: Era) -> None:
        total = episodes.add_episode_steps(plan)
        if _multiplies_batch(plan, era):
            plan.add(episodes.BAR_TOTAL, total * episodes.mini_batches(plan), show=False)

    def read_log(self, notes: LogNotes, setup: Setup) -> None:
        """Before 0.17 a finished run's bar stops at its total ÷ num_mini_batches, and nothing is printed after it."""
        super().read_log(notes, setup)
        bar, parts = notes.bar, setup.settings.number("num_mini_batches").integer or 1
        if bar and parts > 1 and bar.last * parts == bar.total:
            notes.clues.append(Clue.parse("trl<0.17", Strength.LOG_WORDING, bar.span))
            notes.finished = bar.span
            notes.put("total_steps", bar.value(bar.last))

    def compare(self, plan: Plan, observed: Observed, era: Era) -> Iterable[Comparison]:
        return episodes.compare_bar(plan, observed)

    def warnings(self, reading: Reading) -> Iterator[Finding]:
        return episodes.episode_warnings(reading)


def _multiplies_batch(plan: Plan, era: Era) -> bool:
    """Before 0.17 each mini-batch is a whole batch. From then on, the mini-batches divide one."""
    return episodes.mini_batches(plan).number != 1 and era.before("trl", "0.17")
