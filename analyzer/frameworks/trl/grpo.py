"""TRL's GRPOTrainer, whose batch sizes count completions.

From trl/trainer/grpo_trainer.py and grpo_config.py, 0.14 to 1.21, and R1-V's trainers at bbbbe3d.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from analyzer.findings import Finding
from analyzer.frameworks.trainer.flag_table import TRAINING_ARGUMENTS
from analyzer.frameworks.trainer.framework import Trainer
from analyzer.frameworks.trainer.setup import TrainerSetup, parse
from analyzer.frameworks.trl import grpo_checks
from analyzer.frameworks.trl.common import TrlTrainer
from analyzer.frameworks.trl.forks import grpo_forks
from analyzer.frameworks.trl.grpo_log import OWN_CLASS, observe_grpo, refusal_in
from analyzer.frameworks.trl.grpo_warnings import grpo_warnings
from analyzer.launch.model import Launch
from analyzer.logs.model import Log
from analyzer.planning.eras import Era, Fork
from analyzer.planning.errors import TOO_FEW_ROWS, failure, require_positive, spelt_out
from analyzer.planning.framework import Match, Reading
from analyzer.planning.log_notes import LogNotes
from analyzer.planning.observed import Observed
from analyzer.planning.plan import Inputs, Plan
from analyzer.planning.setup import Setup
from analyzer.python.program import Program
from analyzer.releases import release
from analyzer.values import Value


def _per_model_copy(count: Value, plan: Plan, era: Era) -> Value:
    sharing = grpo_checks.gpus_sharing_prompts(plan, era)
    return count if sharing is None else count // sharing


class GroupSampling(Trainer):
    """The sampler, which frameworks with a GRPO command of their own reuse."""

    def add_batch(self, plan: Plan, inputs: Inputs, era: Era) -> None:
        settings = plan.settings
        size, passes = self.batch_settings(plan)
        processes = plan.add("data_parallel_size", _per_model_copy(plan["world_size"], plan, era))
        group = plan.add(
            "group_size", require_positive(plan, settings.number("num_generations", "generations per prompt"))
        )
        at_once = processes * size
        plan.add("loader_batch", at_once, unit="per batch", show=False)
        plan.quantities["banner_batch"] = at_once * passes
        if self._counts_prompts(era):
            prompts = plan.add("prompts_per_step", at_once * passes, "prompts per step", "prompts per step")
            plan.add("samples_per_step", prompts * group, unit="completions")
            plan.add("micro_batch_size", size * group, show=False)
        else:
            step = plan.add("samples_per_step", at_once * passes, unit="completions")
            plan.add("prompts_per_step", step / group, "prompts per step", "prompts per step")
            plan.add("micro_batch_size", size)
            self._add_generation_batch(plan, at_once, era)
            self.check_groups(plan, at_once, era)
        plan.deals_whole_shares = not self._counts_prompts(era) and era.since("trl", "0.17")

    def check_groups(self, plan: Plan, at_once: Value, era: Era) -> None:
        grpo_checks.check_groups(plan, at_once, era)

    def _counts_prompts(self, era: Era) -> bool:
        return era.fork is not None or era.before("trl", "0.15")

    def _add_generation_batch(self, plan: Plan, at_once: Value, era: Era) -> None:
        """The completions that are sampled at once, and the passes that they last for."""
        settings, passes = plan.settings, plan["grad_accumulation_steps"]
        is_sized, is_timed = (settings.is_set(key) for key in ("generation_batch_size", "steps_per_generation"))
        if (is_sized is not False or is_timed is not False) and era.since("trl", "0.18"):
            if is_sized is False:
                passes = settings.number("steps_per_generation", "steps_per_generation")
            else:
                batch = _per_model_copy(settings.number("generation_batch_size", "completions"), plan, era)
                plan.add("generation_batch", batch, "completions sampled at once", show=True)
                plan.add("generation_passes", batch // plan["loader_batch"], unit="batches per generation", show=False)
                return
        is_apart = passes is not plan["grad_accumulation_steps"]
        plan.add("generation_batch", at_once * passes, "completions sampled at once", "completions", show=is_apart)
        plan.add("generation_passes", passes)

    def batches(self, plan: Plan, inputs: Inputs, rows: Value, era: Era) -> Value:
        if self._counts_prompts(era):
            return self.whole_batches(plan, rows)
        group, iterations = plan["group_size"], plan.settings.number("num_iterations", "iterations")
        if era.before("trl", "0.16"):
            return self.whole_batches(plan, rows * group)
        prompts = plan.add("generation_prompts", plan["generation_batch"] / group, unit="prompts", show=False)
        # A batch that holds no whole groups is refused first, and has no count of prompts.
        whole_prompts = (plan["generation_batch"] / group).integer
        if rows.number is not None and whole_prompts is not None and rows.number < whole_prompts:
            message = f"{rows.with_unit()} do not fill one generation batch of {spelt_out(prompts)}"
            signs = ["args.max_steps must be set to a positive value", "current_batch", "not to be a single sample"]
            plan.failures.append(failure(TOO_FEW_ROWS, message, [prompts, rows], signs, subject="rows"))
        if era.before("trl", "0.20"):
            return self.whole_batches(plan, rows * group * iterations)
        return (rows // prompts) * plan["generation_passes"] * iterations

    def warnings(self, reading: Reading) -> Iterator[Finding]:
        yield from grpo_warnings(reading, self._counts_prompts(reading.era))
        yield from super().warnings(reading)


def _has_own_copy(entry: Program | None) -> bool:
    """A project's own copy of GRPO's config extends Trainer's. Its trainer is a copy too, or extends TRL's."""
    bases = {base for one in (entry.classes if entry else ()) if "GRPO" in one.name for base in one.bases}
    return TRAINING_ARGUMENTS in bases and not bases.isdisjoint(("Trainer", "GRPOTrainer"))


class Grpo(GroupSampling, TrlTrainer):
    method = "grpo"
    configs = ("GRPOConfig",)
    log_patterns = (*TrlTrainer.log_patterns, OWN_CLASS)
    learning_rate = 1e-6
    own_settings = frozenset({"num_generations", "num_iterations", "steps_per_generation", "generation_batch_size"})
    own_metrics = ("'reward_std'", "'completions/mean_length'", "'completion_length'")

    def recognise(self, launch: Launch, entry: Program | None) -> Match:
        return Match.CERTAIN if _has_own_copy(entry) else super().recognise(launch, entry)

    def read_command(self, launch: Launch, program: Program | None) -> TrainerSetup:
        if _has_own_copy(program):
            return parse(launch, launch.arguments, program, (*self.configs, TRAINING_ARGUMENTS), self.companions)
        return super().read_command(launch, program)

    def recognise_recipe(self, recipe: Mapping[str, Value]) -> Match:
        """A recipe that leaves num_generations at its default still samples completions, as online DPO's does."""
        samples = not recipe.keys().isdisjoint(("reward_funcs", "use_vllm"))
        is_online_dpo = not recipe.keys().isdisjoint(
            ("reward_model_path", "judge", "missing_eos_penalty", "max_new_tokens")
        )
        is_trl = "model_name_or_path" in recipe and "per_device_train_batch_size" in recipe and "stage" not in recipe
        return Match.LIKELY if is_trl and samples and not is_online_dpo else super().recognise_recipe(recipe)

    def recognise_log(self, log: Log) -> Match:
        return Match.POSSIBLE if refusal_in(log) else super().recognise_log(log)

    def forks(self, setup: Setup, observed: Observed | None) -> Sequence[Fork]:
        return grpo_forks(setup, observed)

    def defaults(self, inputs: Inputs, era: Era) -> dict[str, object]:
        return super().defaults(inputs, era) | {
            "num_generations": 8,
            "num_iterations": 1,
            "per_device_train_batch_size": lambda: 8 if era.since("trl", "0.15") else 1,
            "gradient_accumulation_steps": lambda: 1 if era.since("trl", "0.15") else 8,
            "beta": lambda: 0 if era.since("trl", "0.19") else 0.04,
            "vllm_mode": lambda: "colocate" if era.since("trl", "1.0") else "server",
            "vllm_tensor_parallel_size": 1,
            "vllm_importance_sampling_correction": True,
            "vllm_importance_sampling_mode": "sequence_mask",
            "top_k": 0,
        }

    def add_batch(self, plan: Plan, inputs: Inputs, era: Era) -> None:
        super().add_batch(plan, inputs, era)
        if not era.fork:
            grpo_checks.check_options(plan, inputs, self.streaming(inputs), era)
        uses_server = inputs.settings.switch("use_vllm") and inputs.settings.text("vllm_mode") != "colocate"
        if uses_server and release("0.16") <= era.ranges["trl"].low < release("1.0"):
            plan.prerequisite = "once a vLLM server runs (`trl vllm-serve`)"

    def read_log(self, notes: LogNotes, setup: Setup) -> None:
        super().read_log(notes, setup)
        observe_grpo(notes, is_alone=setup.launch.is_unseen)
