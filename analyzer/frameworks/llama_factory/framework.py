"""LLaMA-Factory's steps: Trainer's, over the rows that its data settings leave. Its PPO has a loop of its own."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from analyzer.findings import Finding, Location, Severity, listed, locate
from analyzer.frameworks.llama_factory import COMMANDS, checks, launcher
from analyzer.frameworks.llama_factory.arguments import CommandLine, config_word
from analyzer.frameworks.llama_factory.data import Datasets
from analyzer.frameworks.llama_factory.keys import PACKAGE, stock_schema
from analyzer.frameworks.trainer.framework import Trainer
from analyzer.frameworks.trainer.recognition import setting_keys
from analyzer.frameworks.trainer.setup import TrainerSetup
from analyzer.launch.model import Launch
from analyzer.logs.model import Hit, Log, LogPattern, Stage
from analyzer.planning.eras import Era
from analyzer.planning.errors import MISSING_SETTING
from analyzer.planning.framework import Match, Reading
from analyzer.planning.log_notes import LogNotes
from analyzer.planning.plan import Inputs, Plan
from analyzer.planning.setup import Doubt, Setup
from analyzer.planning.validation import read_copy, refusals
from analyzer.planning.warnings import SURPRISING_COUNT
from analyzer.python.program import Program
from analyzer.settings.store import Settings
from analyzer.shell.model import Word
from analyzer.values import Origin, Value

_DEFAULTS = {
    "stage": "sft",
    "finetuning_type": "lora",
    "val_size": 0,
    "mix_strategy": "concat",
    "pref_loss": "sigmoid",
    "reward_model_type": "lora",
    "ppo_buffer_size": 1,
    "ppo_epochs": 4,
}
# The transformers that each release accepts, newest first: from requirements.txt, later pyproject.toml. 0.9.5
# itself stops at 5.6, and the main branch after it at 5.8.
_TRANSFORMERS = (
    ("0.9.5", "4.55", "5.9"),
    ("0.9.4", "4.51", "4.58"),
    ("0.9.3", "4.45", "4.53"),
    ("0.9", "4.41", "4.50"),
)
_OWN_KEYS = frozenset({"stage", "finetuning_type", "cutoff_len", "template", "lora_target"})
_VALIDATION_FILES = tuple(
    f"src/llamafactory/hparams/{name}.py" for name in ("parser", "data_args", "finetuning_args", "model_args")
)
_CLI_MODULE = "llamafactory.cli"
_OLD_ENTRY = "train_bash.py"
_NEAR_THE_END = 0.9
_INVALID_ROWS = "llama-factory.invalid"
_PATTERNS = (
    LogPattern("llama-factory.line", "llamafactory.", r"llamafactory\.(?:cli|launcher|hparams|data|model|train)\b"),
    LogPattern("llama-factory.tasks", " distributed tasks at", r"Initializing (?:\d+ )?distributed tasks at"),
    LogPattern(
        "llama-factory.ranks",
        ", world size: ",
        r"Process rank: \d+, world size: (?P<world_size>\d+), device",
        implies=("llamafactory>=0.9.2",),
    ),
    LogPattern(_INVALID_ROWS, "Dropped invalid example"),
    LogPattern("llama-factory.resumed", "Change `output_dir` or use `overwrite_output_dir`"),
    LogPattern("llama-factory.ppo", "Total training steps", r" Total training steps = (?P<total_steps>\d[\d,]*)"),
    LogPattern(
        "llama-factory.record",
        '"current_steps": ',
        r'"current_steps": (?P<last_step>\d+), "total_steps": (?P<total_steps>\d+)(?!.*"eval_loss": \d)',
        Stage.STEP,
    ),
)


def _through_cli(launch: Launch) -> bool:
    return launch.launcher in COMMANDS or launch.program.text == _CLI_MODULE


def _starts_itself(launch: Launch) -> bool:
    """Whether `llamafactory-cli` decides on the processes. Settings alone are taken to be for that command."""
    return _through_cli(launch) or launch.has_settings_only


def _words(launch: Launch) -> Sequence[Word]:
    return launch.arguments[1:] if _through_cli(launch) else launch.arguments


def _has_own_keys(keys: Collection[str]) -> bool:
    return len(_OWN_KEYS.intersection(keys)) >= 2 and ("finetuning_type" in keys or "stage" in keys)


def _only_evaluates(settings: Settings) -> bool:
    return settings.switch("do_train") is False and any(map(settings.switch, ("do_eval", "do_predict")))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _FactorySetup(TrainerSetup):
    command: CommandLine
    datasets: Datasets
    # The source of the validation in the project's own copy of LLaMA-Factory, if it has one.
    copy: tuple[str, ...]
    # Whether it runs the entry script of the releases before 0.7, whose checks were others.
    is_old: bool


class LlamaFactory(Trainer):
    log_patterns = (*Trainer.log_patterns, *_PATTERNS)

    def recognise(self, launch: Launch, entry: Program | None) -> Match:
        if _through_cli(launch):
            # USE_V1 chooses another trainer, with other settings.
            if [word.text for word in launch.arguments[:1]] != ["train"] or launcher.is_enabled(launch, "USE_V1"):
                return Match.NO
        elif not self._is_entry(launch, entry):
            return Match.NO
        return Match.NO if _only_evaluates(CommandLine(launch, _words(launch), False).settings) else Match.CERTAIN

    @staticmethod
    def _is_entry(launch: Launch, entry: Program | None) -> bool:
        if entry and any(name.startswith(("llamafactory", "llmtuner")) for name in entry.imports):
            return "run_exp" in entry.names or "get_train_args" in entry.names
        return launch.program.text.endswith(("llamafactory/launcher.py", "llamafactory.launcher")) or (
            _has_own_keys(keys := setting_keys(launch)) and "dataset" in keys and not (entry and entry.parser)
        )

    def recognise_recipe(self, recipe: Mapping[str, Value]) -> Match:
        trains = not recipe.keys().isdisjoint(("do_train", "dataset")) and not _only_evaluates(Settings(recipe))
        return Match.CERTAIN if trains and _has_own_keys(recipe) else Match.NO

    def recognise_log(self, log: Log) -> Match:
        is_in_traceback = any("llamafactory/" in frame for crash in log.crashes for frame in crash.frames)
        is_refused = any("FORCE_TORCHRUN" in one.message or "llamafactory-cli" in one.message for one in log.crashes)
        # Other trainers print the PPO banner's line too.
        has_lines = any(log.all(pattern.name) for pattern in _PATTERNS if pattern.name != "llama-factory.ppo")
        return Match.LIKELY if is_in_traceback or is_refused or has_lines else Match.NO

    def read_command(self, launch: Launch, program: Program | None) -> TrainerSetup:
        is_old = os.path.basename(launch.program.text) == _OLD_ENTRY
        is_stock = _starts_itself(launch) or launch.program.text.endswith(("src/train.py", "llamafactory/launcher.py"))
        command = CommandLine(launch, _words(launch), is_stock)
        datasets = Datasets(command.settings, launch.workspace)
        if _starts_itself(launch):
            launch = launcher.start(launch, command.settings)
        foreign = command.project.foreign
        doubt = Doubt(f"stock LLaMA-Factory lacks {listed(foreign, most=3)}; a fork may count otherwise")
        return _FactorySetup(
            launch=launch,
            program=program,
            settings=command.settings,
            layout=launch.layout,
            failures=(*command.unreadable, *datasets.failures),
            findings=tuple(command.findings),
            doubt=doubt if foreign else None,
            data_paths=datasets.paths(),
            setting_names=stock_schema().settings,
            parsing=None if is_old else command.parsing,
            command=command,
            datasets=datasets,
            copy=read_copy(launch.workspace, _VALIDATION_FILES),
            is_old=is_old,
        )

    def defaults(self, inputs: Inputs, era: Era) -> dict[str, object]:
        return super().defaults(inputs, era) | _DEFAULTS

    def plan(self, inputs: Inputs, era: Era) -> Plan:
        setup = _FactorySetup.of(inputs.setup)
        if setup.is_old:
            return super().plan(inputs, era)
        accepted = next((ends for since, *ends in _TRANSFORMERS if era.since(PACKAGE, since)), ["4.41"])
        era.requires("transformers", *accepted)
        plan = super().plan(inputs, era)
        plan.failures[:] = map(launcher.with_megatron_advice, (*setup.command.failures(era), *plan.failures))
        scope = "distributed" if inputs.layout.distributed else ""
        plan.failures += refusals("llama_factory", PACKAGE, plan.settings, era, setup.copy, scope)
        checks.check_data(plan, era)
        checks.check_streamed_files(plan, setup.datasets, era)
        checks.check_choices(plan, setup.copy)
        if inputs.layout.distributed and _through_cli(setup.launch):
            checks.check_reward_model(plan, era)
        checks.check_launch(plan, inputs.layout, _starts_itself(setup.launch), setup.launch.program.value())
        if setup.command.project.is_forked:
            plan.failures = [failure._replace(certain=False) for failure in plan.failures]
        return plan

    def add_batch(self, plan: Plan, inputs: Inputs, era: Era) -> None:
        super().add_batch(plan, inputs, era)
        if _is_ppo(plan):
            # From train/ppo/trainer.py, 0.8.3 to 0.9.5: a step generates for a whole buffer, then trains on it.
            buffers = plan.settings.number("ppo_buffer_size", "ppo_buffer_size")
            step = plan["loader_batch"].but(whole=False) * plan["grad_accumulation_steps"] * buffers
            plan.quantities["banner_batch"] = step = plan.add("samples_per_step", step)
            plan.add("prompts_per_step", step)
            plan.add("updates_per_step", buffers * plan.settings.number("ppo_epochs", "ppo_epochs"))

    def data_parallel_size(self, plan: Plan, inputs: Inputs, era: Era) -> Value:
        settings = plan.settings
        sizes = (settings.number(key) for key in settings.given if key.endswith(("parallel_size", "_cp_size")))
        if launcher.uses_megatron(inputs.launch) or any(size.number != 1 for size in sizes):
            return Value.unknown("the data-parallel size of a model that is split over GPUs")
        return super().data_parallel_size(plan, inputs, era)

    def device_copies(self, inputs: Inputs) -> Value:
        """It refuses DataParallel."""
        return super().device_copies(inputs) if _FactorySetup.of(inputs.setup).is_old else Value(1, Origin.DEFAULT)

    def packing(self, inputs: Inputs) -> Value | None:
        settings = inputs.settings.with_defaults(_DEFAULTS)
        stage = settings.get("stage")
        if stage.data not in ("pt", "sft"):
            return None
        if "neat_packing" in settings and settings.switch("neat_packing") is not False:
            return settings.get("neat_packing")
        if stage.data == "pt" and not settings.is_set("packing"):
            return stage.but(key="stage pt")
        return super().packing(inputs)

    def expected_rows(self, plan: Plan, inputs: Inputs, era: Era) -> Value:
        if self.packing(inputs) is not None or plan.settings.gaps:
            return super().expected_rows(plan, inputs, era)
        plan.row_filter = inputs.logged.get(_INVALID_ROWS)
        return _FactorySetup.of(inputs.setup).datasets.training_rows(plan.settings, inputs.rows)

    def batches(self, plan: Plan, inputs: Inputs, rows: Value, era: Era) -> Value:
        """PPO's loader hands out whole steps."""
        return Value.unknown() if _is_ppo(plan) else super().batches(plan, inputs, rows, era)

    def steps_per_epoch(self, plan: Plan, era: Era) -> Value:
        if not _is_ppo(plan):
            return super().steps_per_epoch(plan, era)
        return plan["train_rows"] // plan["samples_per_step"]

    def read_log(self, notes: LogNotes, setup: Setup) -> None:
        super().read_log(notes, setup)
        log = notes.log
        if log.all("llama-factory.ppo") and notes["world_size"].spans == notes["samples_per_step"].spans:
            # PPO's total batch holds the buffer too, so it does not give the processes.
            notes.quantities.pop("world_size", None)
        if (hit := log.last("llama-factory.record")) and _closes_run(hit):
            notes.finished = hit.span
        if hit := log.last(_INVALID_ROWS):
            notes.facts[_INVALID_ROWS] = Value(True, Origin.OBSERVED, (hit.span,), "the check for invalid examples")
        if setup.layout.distributed is None and any(checks.NEEDS_TORCHRUN in one.message for one in notes.crashes):
            # Only the log shows that there was one GPU.
            notes.failures.append(checks.deepspeed_alone(setup.settings.get("deepspeed"), Value.unknown(), True))

    def warnings(self, reading: Reading) -> Iterator[Finding]:
        settings, launch = reading.plan.settings, reading.setup.launch
        has_trained = reading.observed is not None and reading.observed.trained is not None
        if settings.switch("do_train") is False and not launch.is_excerpt and not has_trained:
            place = config_word(_words(launch)) or launch.program
            yield MISSING_SETTING.finding(
                "without do_train, LLaMA-Factory loads the model and the data, and ends without training",
                locate(settings.get("do_train")) or [Location(place.span)],
                ["set do_train to true"],
                Severity.WARNING,
                "do_train",
            )
        yield from _FactorySetup.of(reading.setup).datasets.capped(reading, self.packing(reading.inputs) is not None)
        yield from super().warnings(reading)
        if reading.observed and (hit := reading.observed.log.last("llama-factory.resumed")):
            yield SURPRISING_COUNT.finding(
                "output_dir held a checkpoint, so the run resumed from it and did not start at step 0",
                [*locate(settings.get("output_dir")), Location(hit.span)],
                ["to start afresh, choose another output_dir or set overwrite_output_dir"],
                subject="resumed",
            )


def _closes_run(record: Hit) -> bool:
    """The record of Trainer's summary has an epoch and no metric. So may one of evaluation, but not that late."""
    has_metric = re.search(r'"(?:\w*loss|reward|lr|learning_rate)": (?!null)', record.text)
    share = (record.number("last_step") / record.number("total_steps")).number or 0
    return '"epoch": ' in record.text and not has_metric and share >= _NEAR_THE_END


def _is_ppo(plan: Plan) -> bool:
    return plan.settings.text("stage") == "ppo"
