"""`swift rlhf --rlhf_type grpo`: TRL's sampler, with ms-swift's own checks.

From `GRPOTrainer`, `check_num_generations` and `_init_generation_batch_params`, 3.1.1 to 4.6.
"""

from __future__ import annotations

from collections.abc import Mapping

from analyzer.frameworks.swift import SWIFT, data
from analyzer.frameworks.swift.command import read_command
from analyzer.frameworks.swift.framework import SEQUENCE, Swift
from analyzer.frameworks.swift.log import COMMAND, RECORD
from analyzer.frameworks.trl.grpo import GroupSampling
from analyzer.frameworks.trl.grpo_checks import WHOLE_EVAL_GROUPS, WHOLE_GROUPS, require_eval_groups, require_groups
from analyzer.launch.model import Launch
from analyzer.logs.model import Log
from analyzer.planning.eras import Era
from analyzer.planning.errors import INVALID_VALUE, SETTINGS_CONFLICT, failure, require_divisible, spelt_out
from analyzer.planning.framework import Match
from analyzer.planning.log_notes import LogNotes
from analyzer.planning.plan import Inputs, Plan
from analyzer.planning.setup import Setup
from analyzer.python.program import Program
from analyzer.values import Origin, Value

_SIGNATURES = ("train batch size (", "divisible by num_generations (")
_SAMPLER_DEFAULTS = {"generation_batch_size": None, "steps_per_generation": None, "num_iterations": 1}


class SwiftGrpo(Swift, GroupSampling):
    def recognise(self, launch: Launch, entry: Program | None) -> Match:
        match = super().recognise(launch, entry)
        return match if match and read_command(launch).settings.text("rlhf_type") == "grpo" else Match.NO

    def recognise_recipe(self, recipe: Mapping[str, Value]) -> Match:
        return super().recognise_recipe(recipe) if recipe.get("rlhf_type", Value("")).data == "grpo" else Match.NO

    def recognise_log(self, log: Log) -> Match:
        texts = [hit.text for hit in (log.last(COMMAND), log.last(RECORD)) if hit]
        is_grpo = any(sign in text for text in texts for sign in ("--rlhf_type grpo", "reward_std"))
        return super().recognise_log(log) if is_grpo else Match.NO

    def defaults(self, inputs: Inputs, era: Era) -> dict[str, object]:
        own = {"num_generations": 8, "num_iterations": 1, "dataloader_drop_last": lambda: era.since(SWIFT, "3.3.1")}
        return super().defaults(inputs, era) | own

    def default_accumulation(self, plan: Plan, era: Era) -> Value:
        return Value(1, Origin.DEFAULT) if era.since(SWIFT, "3.7") else super().default_accumulation(plan, era)

    def add_batch(self, plan: Plan, inputs: Inputs, era: Era) -> None:
        era.requires(SWIFT, since="3.1.1")
        if era.before(SWIFT, "3.4"):
            era.requires("trl", before="0.17")
        elif era.before(SWIFT, "3.6"):
            era.requires("trl", since="0.17", before="0.20")
        else:
            era.requires("trl", since="0.18")
        super().add_batch(plan, inputs, era)

    def check_groups(self, plan: Plan, at_once: Value, era: Era) -> None:
        settings, group = plan.settings, plan["group_size"]
        has_teacher = any(settings.is_set(key) is not False for key in ("teacher_model", "teacher_model_server"))
        if group.number == 1 and (not has_teacher or era.before(SWIFT, "4.4")):
            message = "a prompt's completions are compared with each other, so num_generations must be at least 2"
            signatures = ["at least 2 generations", "num_generations must be greater than 1", *_SIGNATURES]
            plan.failures.append(failure(INVALID_VALUE, message, [group], signatures))
        if era.before(SWIFT, "3.4"):
            why = f"{WHOLE_GROUPS}: gradient accumulation counts only from 3.4"
            require_groups(plan, at_once.of("completions"), group, _SIGNATURES, "generations", why)
        else:
            if settings.is_set("generation_batch_size") and era.since(SWIFT, "4.2"):
                _check_generation_batch(plan, at_once)
            require_groups(plan, plan["generation_batch"], group, _SIGNATURES, "generations")
        if data.evaluates(settings):
            require_eval_groups(plan, f"{WHOLE_EVAL_GROUPS}; --eval_strategy no turns evaluation off")

    def read_log(self, notes: LogNotes, setup: Setup) -> None:
        """The echoed command is whole, so where there is no script, a setting that it lacks is at its default."""
        super().read_log(notes, setup)
        hit = notes.log.last(COMMAND)
        if hit and setup.launch.is_unseen and hit.text.rstrip().endswith("`") and "--config" not in hit.text:
            absent = (key for key in _SAMPLER_DEFAULTS if f"--{key}" not in hit.text)
            notes.settings |= {key: Value(_SAMPLER_DEFAULTS[key], Origin.OBSERVED, (hit.span,)) for key in absent}

    def batches(self, plan: Plan, inputs: Inputs, rows: Value, era: Era) -> Value:
        if SEQUENCE in plan.settings and plan.settings.number(SEQUENCE).number != 1:
            return Value.unknown("the length of GRPO's sampler under sequence parallelism")
        return GroupSampling.batches(self, plan, inputs, rows, era)


def _check_generation_batch(plan: Plan, at_once: Value) -> None:
    batch, passes = plan["generation_batch"], plan.settings.number("steps_per_generation", "steps_per_generation")
    expected = (at_once * passes).of("completions")
    if not passes.known:
        signs = ["must be divisible by the global batch size"]
        require_divisible(plan, batch, at_once.of("per forward pass"), signs, subject="generation batch")
    elif expected.known and batch.known and expected.data != batch.data:
        message = f"generation_batch_size is {batch}, and steps_per_generation makes it {spelt_out(expected)}"
        help = ["remove one: each follows from the other"]
        plan.failures.append(failure(SETTINGS_CONFLICT, message, [batch, passes], ["must equal"], help=help))
