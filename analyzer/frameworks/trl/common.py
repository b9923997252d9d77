"""What TRL's trainers share: the `trl` command, recipes and defaults.

From trl/cli.py, trl/cli/ and trl/trainer/*_config.py, 0.14 to 1.21.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

from analyzer.findings import Failure
from analyzer.frameworks.trainer.arguments import recipe_path
from analyzer.frameworks.trainer.framework import Trainer
from analyzer.frameworks.trainer.recognition import (
    LOOP_SETTINGS,
    counts_episodes,
    has_trainer_settings,
    setting_keys,
    uses_config,
)
from analyzer.frameworks.trainer.records import RECORD
from analyzer.frameworks.trainer.setup import TrainerSetup, parse
from analyzer.frameworks.trainer.unsloth import rewritten_settings
from analyzer.launch.model import Launch
from analyzer.logs.model import Log
from analyzer.planning.eras import Era
from analyzer.planning.errors import SETTINGS_CONFLICT, failure
from analyzer.planning.framework import Match
from analyzer.planning.plan import Inputs, Plan
from analyzer.planning.setup import Setup
from analyzer.planning.validation import refusals
from analyzer.python.program import Program
from analyzer.releases import release
from analyzer.settings.checker.history import needs_release
from analyzer.settings.checker.verdict import Verdict
from analyzer.settings.checker.wording import Given
from analyzer.settings.schema import Schema
from analyzer.settings.store import Settings
from analyzer.values import Origin, Value

_PRESETS = {"single_gpu": "NO", "multi_gpu": "MULTI_GPU", "fsdp1": "FSDP", "fsdp2": "FSDP"}
_PRESET_PROCESSES = 8
# The default num_generations of the trainers whose batch Unsloth fits to it.
_USUAL_GROUPS = {"grpo": 8, "rloo": 2}
# From each of these TRL releases on, its metadata asks for this transformers or a newer one.
_NEEDS_TRANSFORMERS = (("0.18", "4.50"), ("0.19", "4.51"), ("0.20", "4.53"), ("0.21", "4.55"), ("0.23", "4.56"))


class TrlTrainer(Trainer):
    companions = ("ScriptArguments", "ModelConfig", "DatasetMixtureConfig")
    # The `trl` subcommand, which is also what an entry script's name holds.
    method: ClassVar[str]
    learning_rate: ClassVar[float]
    # Settings, and keys of metric records, that only this trainer has.
    own_settings: ClassVar[frozenset[str]] = frozenset()
    own_metrics: ClassVar[tuple[str, ...]] = ()
    # The releases from which it refuses DataParallel, is imported from `trl.experimental` alone, and is gone.
    refuses_data_parallel_since: ClassVar[str | None] = "1.15"
    experimental_since: ClassVar[str | None] = None
    removed_in: ClassVar[str | None] = None

    @property
    def class_name(self) -> str:
        return self.configs[0].replace("Config", "Trainer")

    def recognise(self, launch: Launch, entry: Program | None) -> Match:
        if launch.launcher == "trl":
            return Match.CERTAIN if [word.text for word in launch.arguments[:1]] == [self.method] else Match.NO
        if entry and self.class_name in entry.names and uses_config(entry, Trainer.configs):
            # One script often has a trainer for each method, and builds only one.
            built = {call.name for call in entry.calls if call.name.endswith("Trainer")}
            is_built = not built or self.class_name in built
            return Match.CERTAIN if is_built and f"trl.{self.class_name}" in entry.imports else Match.NO
        is_used = uses_config(entry, self.configs[:1])
        if is_used is not None:
            return Match.CERTAIN if is_used else Match.NO
        if counts_episodes(launch) and not self.is_named(launch):
            return Match.NO
        keys = setting_keys(launch)
        has_settings = has_trainer_settings(launch, keys)
        if has_settings and not keys.isdisjoint(self.own_settings):
            return Match.LIKELY
        is_likely = self.is_named(launch) and (has_settings or _has_only_unread_recipe(launch, keys))
        return Match.POSSIBLE if is_likely else Match.NO

    def is_named(self, launch: Launch) -> bool:
        """Whether the program's name holds the method. Online DPO is another trainer."""
        name = os.path.basename(launch.program.text).lower()
        return self.method in name and "online" not in name

    def recognise_recipe(self, recipe: Mapping[str, Value]) -> Match:
        is_trl = "model_name_or_path" in recipe and "stage" not in recipe and "per_device_train_batch_size" in recipe
        if is_trl and not recipe.keys().isdisjoint(self.own_settings):
            return Match.LIKELY
        is_plain = is_trl and LOOP_SETTINGS.isdisjoint(recipe) and not any("reward" in key for key in recipe)
        return Match.POSSIBLE if is_plain and self.method == ("dpo" if "beta" in recipe else "sft") else Match.NO

    def recognise_log(self, log: Log) -> Match:
        record = log.last(RECORD)
        texts = [record.text if record else "", *(frame for crash in log.crashes for frame in crash.frames)]
        marks = (*self.own_metrics, f"trl/trainer/{self.method}_")
        return Match.POSSIBLE if any(mark in text for mark in marks for text in texts) else Match.NO

    def read_command(self, launch: Launch, program: Program | None) -> TrainerSetup:
        if launch.launcher != "trl" and not launch.recipe:
            return super().read_command(launch, program)
        from analyzer.launch import accelerate

        words = launch.arguments if launch.recipe else launch.arguments[1:]
        setup = parse(launch, words, program, self.configs, self.companions)
        settings, own = setup.settings, setup.setting_names
        options = Settings(
            {key: value for key, value in settings.given.items() if key in accelerate.FLAGS and key not in own},
            settings.gaps,
        )
        if "accelerate_config" in settings:
            options.put("config_file", settings.get("accelerate_config"))
        # The `trl` command takes this flag out before the trainer's parser sees it.
        parsing = (setup.parsing or Verdict()).where(lambda one: one.failure.finding.subject != "accelerate_config")
        # A recipe alone may be for an entry script, to which these keys mean nothing.
        if launch.has_command:
            since, schema = "0.18" if self.method == "sft" else "0.29", Schema("trl", (), is_whole=False)
            passed_on = (Given(key, f"--{key}", value) for key, value in options.given.items())
            parsing = parsing.joined(Verdict.of(needs_release(given, schema, "trl", since) for given in passed_on))
        launch = accelerate.configure(setup.launch, _with_preset(options))
        return replace(setup, launch=launch, layout=launch.layout, parsing=parsing)

    def replaced_by_unsloth(self, setup: Setup) -> Mapping[str, Value]:
        settings = setup.settings
        size = _USUAL_GROUPS.get(self.method)
        group = settings.with_defaults({"num_generations": size}).number("num_generations") if size else None
        return dict(rewritten_settings(settings, group, setup.layout.world_size))

    def defaults(self, inputs: Inputs, era: Era) -> dict[str, object]:
        def is_bf16() -> bool:
            return era.since("trl", "0.19") and not inputs.settings.switch("fp16")

        return super().defaults(inputs, era) | {
            "learning_rate": self.learning_rate,
            "logging_steps": lambda: 10 if era.since("trl", "0.19") else 500,
            "bf16": is_bf16,
        }

    def plan(self, inputs: Inputs, era: Era) -> Plan:
        for trl, transformers in _NEEDS_TRANSFORMERS:
            if era.ranges["transformers"].high <= release(transformers):
                era.requires("trl", before=trl)
        gone = self._check_class_exists(inputs, era)
        plan = super().plan(inputs, era)
        plan.failures += gone
        if era.fork is None:
            plan.failures += refusals("trl", "trl", plan.settings, era, scope=self.name)
        if inputs.launch.recipe:
            plan.failures = [one._replace(certain=False) if _rests_on_count(one) else one for one in plan.failures]
        return plan

    def _check_class_exists(self, inputs: Inputs, era: Era) -> list[Failure]:
        """A launch is taken to run a release that has its trainer, unless the evidence rules those out."""
        entry, name = inputs.setup.program, self.class_name
        has_moved = self.experimental_since and entry and f"trl.{name}" in entry.imports
        if (end := self.experimental_since if has_moved else self.removed_in) is None:
            return []
        era.requires("trl", before=end)
        if era.before("trl", end):
            return []
        fate = f"moved to trl.experimental.{self.method}" if has_moved else "was removed"
        values, signatures = [inputs.launch.program.value()], ["cannot import name", "No module named 'trl.exp"]
        message, help = f"{name} {fate} in trl {end}", [f"install a trl older than {end}"]
        # The script may catch the error, and import the class from its other place.
        return [failure(SETTINGS_CONFLICT, message, values, signatures, help=help, certain=False, suggest=False)]

    def add_batch(self, plan: Plan, inputs: Inputs, era: Era) -> None:
        super().add_batch(plan, inputs, era)
        copies, since = plan["device_copies"], self.refuses_data_parallel_since
        if (copies.number or 1) > 1 and since and era.since("trl", since):
            message = f"from trl {since}, one plain process may not see {copies} GPUs"
            help = ["start it with torchrun or accelerate launch, or leave one GPU visible"]
            found = failure(
                SETTINGS_CONFLICT, message, [copies], ["nn.DataParallel"], help=help, certain=False, suggest=False
            )
            plan.failures.append(found)


def _has_only_unread_recipe(launch: Launch, keys: set[str]) -> bool:
    # `key=value` after a config is OmegaConf's form, which TRL does not take.
    has_overrides = any(re.match(r"\w[\w.]*=", word.text) for word in launch.arguments)
    return recipe_path(launch.arguments) is not None and keys <= {"config"} and not has_overrides


def _rests_on_count(found: Failure) -> bool:
    """Only the `trl` command takes the process count from a recipe."""
    return any(leaf.key == "gpus_per_node" and leaf.spans for value in found.values for leaf in value.leaves())


def _with_preset(options: Settings) -> Settings:
    """`--accelerate_config zero3` names a file that comes with TRL."""
    name = options.text("config_file") or ""
    if name not in _PRESETS and not re.fullmatch("zero[123]", name):
        return options
    preset = options.given.pop("config_file")
    if name == "single_gpu" or "num_processes" not in options:
        options.put("num_processes", preset.but(data=1 if name == "single_gpu" else _PRESET_PROCESSES))
    switch = {"MULTI_GPU": "multi_gpu", "FSDP": "use_fsdp", "NO": ""}.get(_PRESETS.get(name, ""), "use_deepspeed")
    if switch:
        options.put(switch, Value(True, Origin.DECLARED, preset.spans))
    if name == "zero1":
        options.put("gradient_accumulation_steps", preset.but(data=1))
    return options
