"""TRL's GRPOTrainer, whose batch sizes count completions.

From trl/trainer/grpo_trainer.py and grpo_config.py, 0.14 to 1.20, and R1-V's trainers at bbbbe3d.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from analyzer.findings import Finding
from analyzer.frameworks.trainer.framework import Trainer
from analyzer.frameworks.trainer.records import RECORD
from analyzer.frameworks.trl import grpo_checks
from analyzer.frameworks.trl.common import TrlTrainer
from analyzer.frameworks.trl.grpo_log import OWN_CLASS, observe_grpo, refusal_in
from analyzer.frameworks.trl.grpo_warnings import review_grpo
from analyzer.launch.model import Basis, Launch
from analyzer.logs.model import Log
from analyzer.planning.eras import Era, Fork
from analyzer.planning.errors import TOO_FEW_ROWS, failure, require_positive, spelt_out
from analyzer.planning.framework import Match, Reading
from analyzer.planning.observed import Observed
from analyzer.planning.plan import Inputs, Plan
from analyzer.python.entry import EntryScript
from analyzer.releases import release
from analyzer.values import Value

_COUNTS_PROMPTS = Fork("r1-v", "a fork that counts prompts, as R1-V does")
_OLDEST = Fork("prompts", "trl 0.14, or a fork that counts prompts")
_FORK_FOLDERS = ("r1-v", "open-r1-multimodal", "vlm-r1")


class GroupSampling(Trainer):
    """The sampler, which frameworks with a GRPO command of their own reuse."""

    def add_batch(self, plan: Plan, inputs: Inputs, era: Era) -> None:
        settings = plan.settings
        size, passes = self.batch_settings(plan)
        processes = plan.add("data_parallel_size", plan["world_size"])
        group = plan.add("group_size", require_positive(plan, settings.number("num_generations", "generations")))
        at_once = processes * size
        plan.add("loader_batch", at_once, unit="a batch", show=False)
        plan.quantities["banner_batch"] = at_once * passes
        if self._counts_prompts(era):
            prompts = plan.add("prompts_per_step", at_once * passes, "prompts a step", "prompts")
            plan.add("samples_per_step", prompts * group, "completions a step", "completions")
            plan.add("micro_batch_size", size * group, show=False)
        else:
            step = plan.add("samples_per_step", at_once * passes, "completions a step", "completions")
            plan.add("prompts_per_step", step / group, "prompts a step", "prompts")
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
                batch = settings.number("generation_batch_size", "completions")
                plan.add("generation_batch", batch, "completions sampled at once", show=True)
                plan.add("generation_passes", batch // plan["loader_batch"], unit="passes", show=False)
                return
        is_apart = passes is not plan["grad_accumulation_steps"]
        plan.add("generation_batch", at_once * passes, "completions sampled at once", "completions", show=is_apart)
        plan.add("generation_passes", passes)

    def batches(self, plan: Plan, rows: Value, era: Era) -> Value:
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

    def review(self, reading: Reading) -> Iterator[Finding]:
        yield from review_grpo(reading, self.launch, self._counts_prompts(reading.era))
        yield from super().review(reading)


class Grpo(GroupSampling, TrlTrainer):
    name = "trl-grpo"
    title = "TRL GRPO"
    method = "grpo"
    configs = ("GRPOConfig",)
    recipe_command = ("trl", "grpo", "--config")
    log_patterns = (*TrlTrainer.log_patterns, OWN_CLASS)
    learning_rate = 1e-6
    own_settings = frozenset({"num_generations", "num_iterations", "steps_per_generation", "generation_batch_size"})
    own_metrics = ("'reward_std'", "'completions/mean_length'", "'completion_length'")

    @classmethod
    def recognise(cls, launch: Launch, entry: EntryScript | None) -> Match:
        """A project's own copy of the trainer and its config extends Trainer's classes, and not TRL's."""
        copied = [one.bases for one in (entry.classes if entry else ()) if "GRPO" in one.name]
        is_copy = all(any(base in bases for bases in copied) for base in ("Trainer", "TrainingArguments"))
        return Match.CERTAIN if is_copy else super().recognise(launch, entry)

    @classmethod
    def recognise_log(cls, log: Log) -> Match:
        return Match.POSSIBLE if refusal_in(log) else super().recognise_log(log)

    def forks(self, observed: Observed | None) -> Sequence[Fork]:
        own = [
            one for one in (self.entry.classes if self.entry else ()) if "GRPO" in one.name and "Trainer" in one.bases
        ]
        if own := [one for one in own if "GRPOTrainer" not in one.bases]:
            # Without a sampler of its own, nothing repeats a prompt in the loader.
            return [_COUNTS_PROMPTS._replace(sure=not any("_get_train_sampler" in one.methods for one in own))]
        if self.entry and "GRPOTrainer" in self.entry.names:
            return ()
        environment = self.launch.command.environment
        signs = (
            "max_pixels" in self.settings or "min_pixels" in self.settings,
            any(folder in self.launch.program.text.lower() for folder in _FORK_FOLDERS),
            "DEBUG_MODE" in environment and "LOG_PATH" in environment,
            observed and observed.log.all(OWN_CLASS.name),
        )
        return [_COUNTS_PROMPTS] if any(signs) else ()

    def upgrade_caveat(self, era: Era) -> str:
        uses_server = self.settings.switch("use_vllm") and self.settings.text("vllm_mode") != "colocate"
        is_early = "trl" in era.ranges and era.ranges["trl"].low < release("1.0")
        return "once a vLLM server runs (`trl vllm-serve`)" if uses_server and is_early else ""

    def last_resorts(self, observed: Observed) -> Sequence[Fork]:
        record = observed.log.last(RECORD)
        return [_OLDEST] if record is None or "'completion_length'" in record.text else ()

    def defaults(self, era: Era) -> dict[str, object]:
        return super().defaults(era) | {
            "num_generations": 8,
            "num_iterations": 1,
            "per_device_train_batch_size": lambda: 8 if era.since("trl", "0.15") else 1,
            "gradient_accumulation_steps": lambda: 1 if era.since("trl", "0.15") else 8,
            "beta": lambda: 0 if era.since("trl", "0.19") else 0.04,
            "vllm_mode": lambda: "colocate" if era.since("trl", "1.0") else "server",
            "vllm_tensor_parallel_size": 1,
            "vllm_importance_sampling_correction": True,
            "top_k": 0,
        }

    def add_batch(self, plan: Plan, inputs: Inputs, era: Era) -> None:
        super().add_batch(plan, inputs, era)
        if not era.fork:
            grpo_checks.check_options(plan, inputs, self.streaming(plan.settings), era)

    def observe(self, observed: Observed) -> None:
        super().observe(observed)
        observe_grpo(observed, is_alone=self.launch.basis is Basis.LOG)
