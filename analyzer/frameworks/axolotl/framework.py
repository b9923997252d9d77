"""axolotl's steps. It works the total out itself, rounding once, and gives it to Trainer as `max_steps`.

From `normalize_config` in utils/config/__init__.py, `calculate_total_num_steps` in utils/trainer.py and
core/builders/base.py (before 0.10, core/trainer_builder.py), 0.5.2 to 0.21.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from analyzer.findings import Finding, Location, locate
from analyzer.frameworks.axolotl import COMMAND
from analyzer.frameworks.axolotl.checks import check_config, check_generations, check_names
from analyzer.frameworks.axolotl.command import ACCUMULATION, MODULE, read_command
from analyzer.frameworks.axolotl.data import dataset_paths, loaded_rows
from analyzer.frameworks.trainer.framework import Trainer
from analyzer.frameworks.trainer.schedule import interval
from analyzer.frameworks.trainer.setup import TrainerSetup
from analyzer.frameworks.trainer.warnings import step_limit
from analyzer.launch.model import Launch
from analyzer.logs.model import Log, LogPattern, Stage
from analyzer.planning.eras import Era
from analyzer.planning.errors import is_on, require_divisible
from analyzer.planning.framework import Match, Reading, log_has
from analyzer.planning.log_notes import LogNotes
from analyzer.planning.plan import Inputs, Plan
from analyzer.planning.setup import Doubt, Setup
from analyzer.planning.splits import less_held_out
from analyzer.planning.warnings import ROWS_ARE_PACKED, SETTING_HAS_NO_EFFECT, SURPRISING_COUNT, warmup_outlasts_run
from analyzer.python.program import Program
from analyzer.releases import release
from analyzer.settings.store import Settings
from analyzer.values import Origin, Value, ceil, floor, smallest

_DEFAULTS = {
    "micro_batch_size": 1,
    "num_epochs": 1,
    "val_set_size": 0,
    "sequence_len": 512,
    "save_strategy": "epoch",
    "trl.num_generations": 8,
    "trl.num_iterations": 1,
    # These follow the hardware or the run's length, or have other names, so Trainer's defaults do not hold.
    **{key: Value.unknown(key) for key in ("bf16", "fp16", "logging_steps", "lr_scheduler_type", "learning_rate")},
}
_MODEL_SPLITS = ("context_parallel_size", "sequence_parallel_degree", "tensor_parallel_size")
# A launch that uses one of these is taken to run a release that has it.
_ADDED = {"launcher": "0.12", "context_parallel_size": "0.12", "tensor_parallel_size": "0.12", "streaming": "0.13"}
# Each release pins one transformers. From each of these on, it is this one or a newer.
_NEEDS_TRANSFORMERS = (("0.10", "4.52"), ("0.18", "5.14"))
_OTHER_NAMES = ("batch_size", "sample_packing", "warmup_steps", "warmup_ratio", "saves_per_epoch", "evals_per_epoch")
_GROUP_METHODS = ("grpo", "gdpo", "ebft")
# The rows that the log says were dropped, before the validation split and after it.
_LONG, _UNTRAINABLE = "axolotl.long", "axolotl.untrainable"
_PATTERNS = (
    LogPattern("axolotl.line", "[axolotl.", r"\[axolotl\.[\w.]+[:\]]"),
    LogPattern("axolotl.done", "! Saving ", r"Training [Cc]ompleted!+ Saving (?:pre-)?trained model", Stage.FINISH),
    LogPattern("axolotl.total", "Maximum number of steps set at", r"set at (?P<number>\d+)", Stage.START),
    LogPattern(_LONG, "Dropped ", r"Dropped (?P<number>\d+) (?:sequences outside valid range|long samples from)"),
    LogPattern(_UNTRAINABLE, " samples with no trainable", r"Dropped (?P<number>\d+) samples with no .*tokens$"),
)


class Axolotl(Trainer):
    log_patterns = (*Trainer.log_patterns, *_PATTERNS)
    micro_batch_key = "micro_batch_size"
    epochs_key = "num_epochs"

    def recognise(self, launch: Launch, entry: Program | None) -> Match:
        if launch.launcher == COMMAND:
            return Match.CERTAIN if [word.text for word in launch.arguments[:1]] == ["train"] else Match.NO
        return Match.CERTAIN if launch.program.text.endswith((MODULE, "axolotl/cli/train.py")) else Match.NO

    def recognise_recipe(self, recipe: Mapping[str, Value]) -> Match:
        has_data = "datasets" in recipe or "pretraining_dataset" in recipe
        return Match.CERTAIN if has_data and "base_model" in recipe else Match.NO

    def recognise_log(self, log: Log) -> Match:
        is_in_traceback = any("axolotl/cli/" in frame for crash in log.crashes for frame in crash.frames)
        is_refused = any("for Axolotl" in crash.message for crash in log.crashes)
        return Match.LIKELY if is_in_traceback or is_refused or log_has(log, _PATTERNS) else Match.NO

    def read_command(self, launch: Launch, program: Program | None) -> TrainerSetup:
        launch, settings = read_command(launch)
        doubt = None
        if _samples_groups(settings):
            doubt = Doubt("these are TRL's sums for GRPO, which axolotl's own samplers may depart from")
        elif "ddp" in settings and settings.switch("ddp") is False:
            doubt = Doubt("with ddp off, axolotl may leave the processes out of its sum")
        return TrainerSetup(
            launch=launch,
            program=program,
            settings=settings,
            layout=launch.layout,
            findings=tuple(check_names(settings, launch.workspace)),
            doubt=doubt,
            data_paths=dataset_paths(settings),
            setting_names={
                *_DEFAULTS,
                *_MODEL_SPLITS,
                *_OTHER_NAMES,
                ACCUMULATION,
                "max_steps",
                "save_steps",
                "eval_steps",
            },
        )

    def defaults(self, inputs: Inputs, era: Era) -> dict[str, object]:
        return super().defaults(inputs, era) | _DEFAULTS

    def plan(self, inputs: Inputs, era: Era) -> Plan:
        for key, since in _ADDED.items():
            if key in inputs.settings and is_on(inputs.settings.get(key)):
                era.requires("axolotl", since)
        for since, transformers in _NEEDS_TRANSFORMERS:
            if era.ranges["transformers"].high <= release(transformers):
                era.requires("axolotl", before=since)
        era.requires("transformers", *(("4.52", "") if era.since("axolotl", "0.10") else ("4.46", "4.52")))
        return super().plan(inputs, era)

    def check_arguments(self, plan: Plan, inputs: Inputs, era: Era) -> None:
        """axolotl works out Trainer's arguments, so its own validation decides."""
        check_config(plan, era)

    def batch_settings(self, plan: Plan) -> tuple[Value, Value]:
        size, passes = super().batch_settings(plan)
        if ACCUMULATION in plan.settings and plan.settings.is_set(ACCUMULATION) is False:
            passes = plan.add("grad_accumulation_steps", plan.settings.number("batch_size", "batch_size") // size)
        return size, passes

    def add_batch(self, plan: Plan, inputs: Inputs, era: Era) -> None:
        super().add_batch(plan, inputs, era)
        if _samples_groups(plan.settings):
            group = plan.add("group_size", plan.settings.number("trl.num_generations"))
            plan.add("prompts_per_step", plan["samples_per_step"] / group, "prompts per step")
            check_generations(plan, era)

    def data_parallel_size(self, plan: Plan, inputs: Inputs, era: Era) -> Value:
        groups, settings = plan["world_size"], plan.settings
        for key in _MODEL_SPLITS:
            if key in settings and (size := settings.number(key, key)).number not in (0, 1):
                signatures = ["must match the world size", "must be divisible", "does not match"]
                fits = require_divisible(plan, groups, size, signatures, subject=key, certain=False)
                groups = groups // size if fits else Value.unknown(key)
        return groups

    def device_copies(self, inputs: Inputs) -> Value:
        """One process spreads the model over its GPUs, and not the batch."""
        return Value(1, Origin.DEFAULT)

    def packing(self, inputs: Inputs) -> Value | None:
        settings = inputs.settings
        is_packed = "sample_packing" in settings and settings.switch("sample_packing") is not False
        return settings.get("sample_packing") if is_packed else None

    def streaming(self, inputs: Inputs) -> Value | None:
        settings = inputs.settings
        pretraining = settings.get("pretraining_dataset")
        return pretraining if is_on(pretraining) else super().streaming(inputs)

    def expected_rows(self, plan: Plan, inputs: Inputs, era: Era) -> Value:
        settings = plan.settings
        if self.packing(inputs) is not None or settings.gaps:
            return super().expected_rows(plan, inputs, era)
        if settings.switch("dataset_exact_deduplication"):
            plan.row_filter = settings.get("dataset_exact_deduplication")
        elif _LONG not in inputs.logged and settings.text("excess_length_strategy") not in ("truncate", "raise"):
            plan.row_filter = settings.get("sequence_len")
        rows = loaded_rows(settings, inputs.rows.of("rows"))
        if _LONG in inputs.logged:
            rows -= inputs.logged[_LONG]
        rows = less_held_out(rows, settings.number("val_set_size"))
        return rows - inputs.logged[_UNTRAINABLE] if _UNTRAINABLE in inputs.logged else rows

    def batches(self, plan: Plan, inputs: Inputs, rows: Value, era: Era) -> Value:
        if self.packing(inputs) is not None:
            # The sampler packs, so even a log's count of examples is one of rows.
            return Value.unknown("the rows' lengths in tokens")
        if not _samples_groups(plan.settings):
            return super().batches(plan, inputs, rows, era)
        if era.before("axolotl", "0.10") or plan["prompts_per_step"].integer is None:
            return Value.unknown("a log")
        reuses = plan.settings.number("trl.num_iterations", "iterations")
        return rows // plan["prompts_per_step"] * plan["grad_accumulation_steps"] * reuses

    def add_steps(self, plan: Plan, inputs: Inputs, era: Era) -> None:
        super().add_steps(plan, inputs, era)
        settings = plan.settings
        is_preference = is_on(settings.get("rl"))
        if self.streaming(inputs) is not None or self.packing(inputs) is not None or _samples_groups(settings):
            return
        if not is_preference and era.within("axolotl", "0.9", "0.10"):
            return
        batch = plan["samples_per_step"]
        if is_on(settings.get("batch_size")):
            batch = plan["data_parallel_size"] * settings.number("batch_size", "batch_size")
        own = ceil(plan["train_rows"] * settings.number(self.epochs_key, "epochs") / batch)
        limit = settings.number("max_steps", "max_steps")
        is_limited = limit.number is None or limit.number > 0
        if is_preference or era.since("axolotl", "0.10"):
            if not is_limited:
                plan.add("total_steps", own)
                plan.shown = [name for name in plan.shown if name not in ("batches_per_epoch", "steps_per_epoch")]
        elif is_limited:
            plan.add("total_steps", smallest(own, limit), unit="steps")

    def add_schedule(self, plan: Plan, era: Era) -> None:
        settings, total = plan.settings, plan["total_steps"]
        if "warmup_steps" in settings:
            warmup = settings.number("warmup_steps", "steps")
        elif "warmup_ratio" in settings:
            warmup = floor(total * settings.number("warmup_ratio"))
        else:
            warmup = Value.unknown(*settings.gaps) if settings.gaps else smallest(floor(total * 0.03), 100)
        plan.add("warmup_steps", warmup, show=False)
        if "saves_per_epoch" in settings and is_on(settings.get("saves_per_epoch")):
            saves = settings.number("saves_per_epoch") * settings.number(self.epochs_key, "epochs")
            plan.add("steps_per_checkpoint", smallest(ceil(total / saves), total), show=False)
        elif "save_steps" in settings:
            plan.add("steps_per_checkpoint", interval(settings, "save", total), show=False)
        elif settings.text("save_strategy") == "epoch":
            plan.add("steps_per_checkpoint", plan["steps_per_epoch"])

    def read_log(self, notes: LogNotes, setup: Setup) -> None:
        super().read_log(notes, setup)
        log = notes.log
        if Trainer.micro_batch_key in notes.settings:
            notes.settings[self.micro_batch_key] = notes.settings.pop(Trainer.micro_batch_key)
        # A test set's line comes after the training set's.
        if hit := log.first(_LONG):
            notes.facts[_LONG] = hit.number("number").of("too long")
        if hit := log.first(_UNTRAINABLE):
            notes.facts[_UNTRAINABLE] = hit.number("number").of("without labels")
        if (hit := log.last("axolotl.total")) and not notes["total_steps"].known:
            # The line gives the lesser of axolotl's own sum and max_steps, and Trainer may run to max_steps.
            logged, limit = hit.number("number"), setup.settings.number("max_steps").number
            if not limit or (logged.number or 0) >= limit:
                notes.put("total_steps", logged)

    def warnings(self, reading: Reading) -> Iterator[Finding]:
        plan, settings = reading.plan, reading.plan.settings
        yield from warmup_outlasts_run(reading)
        yield from step_limit(reading, self.epochs_key)
        packing = self.packing(reading.inputs)
        if packing is not None and not plan["total_steps"].known and (reading.observed or reading.inputs.rows.known):
            message = "sample_packing joins rows into blocks of sequence_len tokens, so the rows cannot give the steps"
            yield ROWS_ARE_PACKED.finding(message, locate(packing))
        if (long := reading.inputs.logged.get(_LONG)) is not None:
            yield SURPRISING_COUNT.finding(
                f"{long} rows do not fit sequence_len, and axolotl drops them whole",
                [*locate(settings.get("sequence_len")), Location(long.spans[0])],
                ["raise sequence_len, or set excess_length_strategy: truncate"],
                subject="sequence_len",
            )
        batch, size = settings.number("batch_size"), settings.number(self.micro_batch_key)
        if batch.number and size.number and batch.number > size.number and ACCUMULATION not in settings:
            yield SETTING_HAS_NO_EFFECT.finding(
                f"batch_size {batch} only shortens the run: gradient accumulation stays 1, with {size} per device",
                [*locate(batch), *locate(size)],
                [f"replace it by {ACCUMULATION}: {batch // size}"],
                subject="batch_size",
            )


def _samples_groups(settings: Settings) -> bool:
    return settings.text("rl") in _GROUP_METHODS
