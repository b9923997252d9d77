"""transformers.Trainer's steps.

From trainer.py (`_inner_training_loop`, `set_initial_training_values`), 4.30 to 5.27, and accelerate's
`BatchSamplerShard`. A framework that wraps Trainer subclasses this, and overrides only the steps that it changes.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

from analyzer.findings import Finding
from analyzer.frameworks.trainer import unsloth
from analyzer.frameworks.trainer.devices import copies_of_model, own_split, per_device
from analyzer.frameworks.trainer.flag_table import TRAINING_ARGUMENTS, tabled_classes, trainer_schema
from analyzer.frameworks.trainer.log import (
    GROUPED,
    PATTERNS,
    STREAMED,
    UNSLOTH,
    dumped_settings,
    observe_ranks,
    observe_trainer,
    pick_training_bars,
)
from analyzer.frameworks.trainer.progress import observe_progress
from analyzer.frameworks.trainer.recognition import (
    counts_episodes,
    has_trainer_settings,
    imitates_trainer,
    only_truncates,
    skips_trainer,
    uses_config,
)
from analyzer.frameworks.trainer.records import compare_records
from analyzer.frameworks.trainer.schedule import add_schedule
from analyzer.frameworks.trainer.setup import TrainerSetup, find_doubt, parse, with_companion_files
from analyzer.frameworks.trainer.warnings import launcher_accumulation, packed_rows, trainer_warnings
from analyzer.launch.model import Launch
from analyzer.logs.model import Bar, Crash, Log, Stage
from analyzer.planning.eras import Era
from analyzer.planning.errors import (
    MISSING_SETTING,
    SETTINGS_CONFLICT,
    TOO_FEW_ROWS,
    failure,
    is_on,
    require_divisible,
    require_positive,
)
from analyzer.planning.framework import Framework, Match, Reading
from analyzer.planning.log_notes import LogNotes
from analyzer.planning.observed import Comparison, Observed
from analyzer.planning.plan import Inputs, Plan
from analyzer.planning.setup import Setup
from analyzer.planning.validation import refusals
from analyzer.planning.warnings import rows_capped
from analyzer.python.program import Program
from analyzer.values import Origin, Value, at_least, ceil, smallest

_DEFAULTS = {
    "per_device_train_batch_size": 8,
    "per_device_eval_batch_size": 8,
    "gradient_accumulation_steps": 1,
    "num_train_epochs": 3,
    "max_steps": -1,
    "learning_rate": 5e-5,
    "lr_scheduler_type": "linear",
    "warmup_steps": 0,
    "warmup_ratio": 0,
    "logging_strategy": "steps",
    "logging_steps": 500,
    "save_strategy": "steps",
    "save_steps": 500,
    "eval_strategy": "no",
    "dataloader_num_workers": 0,
    "max_grad_norm": 1.0,
    "adam_beta1": 0.9,
    "adam_beta2": 0.999,
    "adam_epsilon": 1e-8,
    "weight_decay": 0.0,
}
_SEQUENCE_SPLIT = "parallelism_config_sp_size"
_MODEL_SPLITS = (
    "tp_size",
    # These two are PaddleNLP's.
    "tensor_parallel_degree",
    "pipeline_parallel_degree",
    "deepspeed.tensor_parallel.autotp_size",
    "parallelism_config_tp_size",
    "parallelism_config_cp_size",
    _SEQUENCE_SPLIT,
)
_DROPS_ROWS = frozenset({"filter", "train_test_split", "select", "random_split"})


class Trainer(Framework):
    log_patterns = PATTERNS
    bar_label = ""
    micro_batch_key = "per_device_train_batch_size"
    accumulation_key = "gradient_accumulation_steps"
    epochs_key = "num_train_epochs"
    # The classes that hold the settings, and those that a script parses beside them when it is not at hand.
    configs: ClassVar[tuple[str, ...]] = (TRAINING_ARGUMENTS, "Seq2SeqTrainingArguments")
    companions: ClassVar[tuple[str, ...]] = ()
    # What the report calls a sample.
    samples: ClassVar[str] = "samples"

    def recognise(self, launch: Launch, entry: Program | None) -> Match:
        is_used = uses_config(entry, self.configs)
        if entry and is_used is not None:
            return Match.CERTAIN if is_used and not skips_trainer(launch, entry) else Match.NO
        return Match.POSSIBLE if has_trainer_settings(launch) and not counts_episodes(launch) else Match.NO

    def recognise_log(self, log: Log) -> Match:
        """Many frameworks print Trainer's lines, so any line of their own outranks these."""
        # Hand-written loops copy the banner's first line.
        names = (pattern.name for pattern in PATTERNS if pattern.stage is not Stage.START)
        has_lines = any(log.all(name) for name in names if name.count(".") == 1)
        if any("mismatch TrainingArguments" in crash.message for crash in log.crashes):
            return Match.LIKELY
        return (
            Match.POSSIBLE if has_lines or any("HfArgumentParser" in one.message for one in log.crashes) else Match.NO
        )

    def read(self, launch: Launch, program: Program | None) -> Setup:
        setup = with_companion_files(self.read_command(launch, program))
        doubt = setup.doubt or find_doubt(setup.settings, program)
        setup = replace(
            setup, doubt=doubt, micro_batch_key=self.micro_batch_key, accumulation_key=self.accumulation_key
        )
        if program and "unsloth" in program.imports:
            settings = setup.settings.changed(self.replaced_by_unsloth(setup))
            setup = replace(setup, settings=settings, has_unsloth=True, doubt=unsloth.DOUBT)
        if setup.parsing and not setup.has_deepspeed and launch.job and launch.job.under_srun:
            from analyzer.frameworks.trainer.under_srun import lone_copies

            layout, findings = lone_copies(setup.launch, program)
            setup = replace(setup, layout=layout, findings=(*setup.findings, *findings))
        return setup

    def read_command(self, launch: Launch, program: Program | None) -> TrainerSetup:
        """A framework with a command line of its own overrides this."""
        return parse(launch, launch.arguments, program, self.configs, self.companions)

    def replaced_by_unsloth(self, setup: Setup) -> Mapping[str, Value]:
        return {}

    def defaults(self, inputs: Inputs, era: Era) -> dict[str, object]:
        return dict(_DEFAULTS)

    def plan(self, inputs: Inputs, era: Era) -> Plan:
        plan = Plan(inputs.settings.with_defaults(self.defaults(inputs, era)))
        setup = TrainerSetup.of(inputs.setup)
        if setup.parsing:
            plan.failures += setup.parsing.failures(era)
        plan.add_gpus(inputs.layout.world_size)
        plan.add("updates_per_step", Value(1, Origin.DEFAULT))
        self.add_batch(plan, inputs, era)
        rows = plan.add_rows(inputs, self.expected_rows(plan, inputs, era))
        if self.streaming(inputs) is not None:
            rows = plan.add("train_rows", Value.unknown("data with a length"))
        self.add_length(plan, inputs, rows, era)
        self.add_schedule(plan, era)
        self.check_arguments(plan, inputs, era)
        if plan.failures and imitates_trainer(inputs.launch, setup.program):
            plan.failures.clear()
        if setup.has_deepspeed:
            from analyzer.frameworks.trainer.with_deepspeed import check_deepspeed

            check_deepspeed(plan, era, self.micro_batch_key)
        return plan

    def add_batch(self, plan: Plan, inputs: Inputs, era: Era) -> None:
        """Adds the step's quantities, with `loader_batch`, the rows that all ranks take from the loader at once."""
        settings = plan.settings
        size, passes = self.batch_settings(plan)
        size = per_device(size, inputs.setup.program)
        groups = plan.add("data_parallel_size", self.data_parallel_size(plan, inputs, era))
        copies = plan.add("device_copies", self.device_copies(inputs), unit="GPUs")
        at_once = groups * size if copies.data == 1 else copies * size
        plan.quantities["banner_batch"] = (
            at_once * passes if groups.number == plan["world_size"].number else Value.unknown()
        )
        if (is_split := settings.switch("split_batches")) is not False and "split_batches" in settings:
            at_once = size.of("per batch") if is_split else settings.number("split_batches")
            require_divisible(
                plan, at_once, groups, ["round multiple of the number of processes"], subject="split_batches"
            )
            size = at_once / groups
        plan.add("micro_batch_size", size, show=False)
        plan.add("loader_batch", at_once, unit="per batch", show=False)
        step = plan.add("samples_per_step", at_once * passes, unit=f"{self.samples} per step")
        plan.add("prompts_per_step", step)

    def batch_settings(self, plan: Plan) -> tuple[Value, Value]:
        """The batch size per device and the gradient accumulation."""
        settings = plan.settings
        signatures = ["should be a positive integer", "by zero", "train batch size ("]
        size = require_positive(plan, settings.number(self.micro_batch_key, "per device"), signatures)
        passes = require_positive(plan, settings.number(self.accumulation_key, "gradient accumulation"), signatures)
        if "auto_find_batch_size" in settings and settings.switch("auto_find_batch_size"):
            size = Value.unknown("the batch that auto_find_batch_size settles on", spans=size.spans, unit=size.unit)
        return size, plan.add("grad_accumulation_steps", passes, show=False)

    def data_parallel_size(self, plan: Plan, inputs: Inputs, era: Era) -> Value:
        groups, settings = plan["world_size"], plan.settings
        for key in _MODEL_SPLITS:
            if key in settings and (size := settings.number(key, "sharing a model")).number not in (-1, 0, 1):
                groups = groups // size
        own = own_split(settings) if TrainerSetup.of(inputs.setup).parsing and groups is plan["world_size"] else ""
        if key := "parallelism_config" if "parallelism_config" in settings else own:
            return Value.unknown(f"the data-parallel size under {key}")
        return groups

    def device_copies(self, inputs: Inputs) -> Value:
        """The GPUs over which DataParallel spreads one plain process's batch."""
        layout, settings, one = inputs.layout, inputs.settings, Value(1, Origin.DEFAULT)
        is_on_cpu = any(key in settings and settings.switch(key) for key in ("use_cpu", "no_cuda"))
        setup = TrainerSetup.of(inputs.setup)
        has_unsloth = setup.has_unsloth or UNSLOTH in inputs.logged
        is_single = is_on_cpu or setup.has_deepspeed or has_unsloth or layout.visible_gpus.data in (0, 1)
        if layout.distributed is not False or is_single:
            return one
        return copies_of_model(settings, setup.program, layout.visible_gpus)

    def packing(self, inputs: Inputs) -> Value | None:
        """The setting under which rows are joined into blocks, or may be."""
        settings = inputs.settings
        if "block_size" in settings and not only_truncates(inputs.setup.program):
            return settings.get("block_size")
        is_packed = "packing" in settings and settings.switch("packing") is not False
        return settings.get("packing") if is_packed else inputs.logged.get(GROUPED)

    def streaming(self, inputs: Inputs) -> Value | None:
        settings = inputs.settings
        keys = (key for key in ("streaming", "dataset_streaming") if key in settings and settings.switch(key))
        return next(map(settings.get, keys), inputs.logged.get(STREAMED))

    def expected_rows(self, plan: Plan, inputs: Inputs, era: Era) -> Value:
        settings, entry = plan.settings, inputs.setup.program
        if self.packing(inputs) is not None:
            return Value.unknown("the number of packed blocks, which a log gives")
        if settings.gaps:
            return Value.unknown(*settings.gaps)
        if entry and not _DROPS_ROWS.isdisjoint(entry.names):
            plan.row_filter = Value(True, Origin.ASSUMED, key=f"a filter or split in {entry.path}")
        elif re.search(r"(^|[/_])[cmp]lm", inputs.launch.program.text) and not entry:
            plan.row_filter = Value(True, Origin.ASSUMED, key="the packing that language-modelling scripts do")
        rows = inputs.rows.of("rows")
        cap = settings.number("max_train_samples")
        # Scripts that accept a cap of 0 or less take it for none.
        return smallest(rows, cap) if settings.is_set(cap.key) and (cap.number is None or cap.number > 0) else rows

    def add_length(self, plan: Plan, inputs: Inputs, rows: Value, era: Era) -> None:
        """A trainer with a loop of its own overrides this."""
        plan.add("batches_per_epoch", self.batches(plan, inputs, rows, era), "batches per epoch", "batches")
        self.add_steps(plan, inputs, era)

    def batches(self, plan: Plan, inputs: Inputs, rows: Value, era: Era) -> Value:
        """The batches of one rank in an epoch."""
        if _SEQUENCE_SPLIT in plan.settings:
            # Every rank loads batches of its own, and the ranks that share sequences go through each other's.
            sharing = plan.settings.number(_SEQUENCE_SPLIT, "sharing a sequence")
            return self.whole_batches(plan, rows / sharing) * sharing
        return self.whole_batches(plan, rows)

    def whole_batches(self, plan: Plan, samples: Value) -> Value:
        drops_last = plan.settings.switch("dataloader_drop_last")
        if drops_last is None:
            return plan.settings.number("dataloader_drop_last")
        batches = samples // plan["loader_batch"] if drops_last else ceil(samples / plan["loader_batch"])
        if batches.number == 0:
            message = f"{samples.with_unit()} do not fill one batch of {plan['loader_batch']}, and the rest is dropped"
            signatures = ["args.max_steps must be set to a positive value", "not to be a single sample"]
            plan.failures.append(
                failure(TOO_FEW_ROWS, message, [plan["loader_batch"], samples], signatures, subject="rows")
            )
        return batches

    def steps_per_epoch(self, plan: Plan, era: Era) -> Value:
        batches, passes = plan["batches_per_epoch"], plan["grad_accumulation_steps"]
        if passes.data == 1:
            plan.shown = [name for name in plan.shown if name != "batches_per_epoch"]
            return batches.but(whole=False, unit="")
        return at_least(ceil(batches / passes) if era.since("transformers", "4.52") else batches // passes, 1)

    def add_steps(self, plan: Plan, inputs: Inputs, era: Era) -> None:
        settings = plan.settings
        per_epoch = plan.add("steps_per_epoch", self.steps_per_epoch(plan, era), unit="steps")
        limit = settings.number("max_steps", "max_steps")
        is_zero = limit.number == 0 and self.streaming(inputs) is None and era.since("transformers", "4.49")
        if limit.number is None or limit.number > 0 or is_zero:
            plan.add("total_steps", limit, unit="steps", show=True)
            return
        total = per_epoch * settings.number(self.epochs_key, "epochs")
        plan.add(
            "total_steps",
            total.but(data=total.integer) if total.integer is not None or not total.known else ceil(total),
        )
        if (streaming := self.streaming(inputs)) is not None:
            signatures = ["does not implement __len__", "max_steps must be set", "specify `max_steps`"]
            message = "streamed data has no length, so max_steps must be set"
            # An entry script may give its stream a length.
            is_sure = inputs.setup.program is None
            plan.failures.append(
                failure(
                    MISSING_SETTING,
                    message,
                    [streaming, limit],
                    signatures,
                    subject="max_steps",
                    certain=is_sure,
                    suggest=False,
                )
            )

    def add_schedule(self, plan: Plan, era: Era) -> None:
        """Adds `warmup_steps` and `steps_per_checkpoint`, and checks their settings."""
        add_schedule(plan, era)

    def check_arguments(self, plan: Plan, inputs: Inputs, era: Era) -> None:
        """The combinations that TrainingArguments and Trainer refuse."""
        plan.failures += refusals("trainer", "transformers", plan.settings, era, scope=self.name)
        if inputs.layout.distributed is False and "fsdp" in plan.settings and is_on(fsdp := plan.settings.get("fsdp")):
            message, signatures = "FSDP needs a launcher, and this is one plain process", ["only works in distributed"]
            help = ["start it with torchrun"]
            # On a TPU it needs none.
            found = failure(SETTINGS_CONFLICT, message, [fsdp], signatures, help=help, certain=False, suggest=False)
            plan.failures.append(found)

    def warnings(self, reading: Reading) -> Iterator[Finding]:
        yield from trainer_warnings(reading)
        settings, inputs = reading.plan.settings, reading.inputs
        if not TrainerSetup.of(inputs.setup).has_deepspeed:
            yield from launcher_accumulation(reading, inputs.launch.options)
        if "max_train_samples" in settings and ((cap := settings.number("max_train_samples")).number or 0) > 0:
            yield from rows_capped(cap, inputs.rows)
        is_sized = reading.observed or inputs.rows.known or inputs.tokens.known
        if (streaming := self.streaming(inputs)) is not None:
            if STREAMED in inputs.logged or inputs.rows.known:
                yield packed_rows(reading, streaming, is_streamed=True)
        elif (packing := self.packing(inputs)) is not None and is_sized:
            yield packed_rows(reading, packing)

    def explain(self, reading: Reading, problem: Crash | Comparison) -> Iterable[str]:
        from analyzer.frameworks.trainer.crashes import explain_refusal
        from analyzer.frameworks.trainer.mismatch import mismatch_leads

        if isinstance(problem, Crash):
            return explain_refusal(problem.message, trainer_schema(*tabled_classes()))
        return mismatch_leads(reading, problem)

    def training_bars(self, log: Log) -> Sequence[Bar]:
        return pick_training_bars(log, super().training_bars(log))

    def read_log(self, notes: LogNotes, setup: Setup) -> None:
        notes.read_step_bar()
        setup, entry = TrainerSetup.of(setup), setup.program
        if setup.parsing and not (entry and entry.overwrites_any):
            # The dump is printed before the script changes anything.
            changed = entry.overwritten if entry else {}
            notes.settings |= {key: value for key, value in dumped_settings(notes.log).items() if key not in changed}
        observe_trainer(notes)
        observe_progress(notes, setup.settings)
        if UNSLOTH in notes.facts:
            notes.doubt = unsloth.DOUBT
            notes.replaced_settings |= unsloth.as_logged(self.replaced_by_unsloth(setup), setup.settings, notes.log)
        if notes.crashes:
            from analyzer.frameworks.trainer.with_deepspeed import logged_disagreement, observe_processes

            notes.failures += (found for crash in notes.crashes for found in logged_disagreement(crash, setup.launch))
            if setup.has_deepspeed and not setup.layout.world_size.known:
                observe_processes(notes, setup.settings.with_defaults(_DEFAULTS))
        observe_ranks(notes, setup.layout)

    def compare(self, plan: Plan, observed: Observed, era: Era) -> Iterable[Comparison]:
        # The banner prints batch × processes × accumulation, whatever a step really holds.
        if (logged := observed["samples_per_step"]).known:
            planned = plan["banner_batch"]
            agrees = planned.number in (None, logged.number)
            yield Comparison(
                "samples_per_step", planned, logged, agrees, "effective batch size", decisive=planned.known
            )
        if (logged := observed["micro_batch_size"]).known:
            # It prints the setting, which is compared as one, and not what a pass holds.
            yield Comparison("micro_batch_size", plan["micro_batch_size"], logged, True, decisive=False)
        yield from compare_records(plan, observed, era)
