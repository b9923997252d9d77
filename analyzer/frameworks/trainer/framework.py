"""transformers.Trainer's steps.

From trainer.py (`_inner_training_loop`, `set_initial_training_values`), 4.30 to 5.27, and accelerate's
`BatchSamplerShard`. A framework that wraps Trainer subclasses this, and overrides only the steps that it changes.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import ClassVar

from analyzer.findings import Failure, Finding
from analyzer.frameworks.trainer import unsloth
from analyzer.frameworks.trainer.arguments import nested, read_arguments
from analyzer.frameworks.trainer.flag_table import TRAINING_ARGUMENTS, flag_table, tabled_classes
from analyzer.frameworks.trainer.log import (
    PATTERNS,
    dumped_settings,
    endless_epochs,
    grouping,
    observe_trainer,
    pick_training_bars,
)
from analyzer.frameworks.trainer.parsing import Parsing
from analyzer.frameworks.trainer.recognition import (
    counts_episodes,
    has_trainer_settings,
    own_loader,
    skips_trainer,
    uses_config,
)
from analyzer.frameworks.trainer.records import Record, compare_records, last_records
from analyzer.frameworks.trainer.schedule import add_schedule, resumes_from
from analyzer.frameworks.trainer.warnings import launcher_accumulation, packed_rows, review_trainer
from analyzer.launch.model import Launch
from analyzer.logs.model import Bar, Crash, Log, LogPattern, Stage
from analyzer.planning.eras import Era, Package
from analyzer.planning.errors import MISSING_SETTING, TOO_FEW_ROWS, failure, require_divisible, require_positive
from analyzer.planning.framework import Framework, Match, Reading
from analyzer.planning.observed import Comparison, Observed
from analyzer.planning.plan import Inputs, Plan
from analyzer.planning.warnings import rows_capped
from analyzer.python.entry import EntryScript
from analyzer.settings.store import Settings
from analyzer.shell.model import Word
from analyzer.values import Origin, Value, at_least, ceil, smallest

TRANSFORMERS = Package("transformers", "4.30", "5.27")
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
    "max_grad_norm": 1.0,
    "adam_beta1": 0.9,
    "adam_beta2": 0.999,
    "adam_epsilon": 1e-8,
    "weight_decay": 0.0,
}
_DATA_KEYS = ("train_file", "data_path", "train_data_path", "dataset_name", "dataset_path")
_SEQUENCE_SPLIT = "parallelism_config_sp_size"
_MODEL_SPLITS = (
    "tp_size",
    "deepspeed.tensor_parallel.autotp_size",
    "parallelism_config_tp_size",
    "parallelism_config_cp_size",
    _SEQUENCE_SPLIT,
)
_DROPS_ROWS = frozenset({"filter", "train_test_split", "select", "random_split"})


class Trainer(Framework):
    name = "hf-trainer"
    title = "Trainer"
    packages: ClassVar[tuple[Package, ...]] = (TRANSFORMERS,)
    log_patterns: ClassVar[tuple[LogPattern, ...]] = PATTERNS
    bar_label: ClassVar[str | None] = ""
    micro_batch_key = "per_device_train_batch_size"
    accumulation_key = "gradient_accumulation_steps"
    epochs_key = "num_train_epochs"
    # The classes that hold the settings, and those that a script parses beside them when it is not at hand.
    configs: ClassVar[tuple[str, ...]] = (TRAINING_ARGUMENTS, "Seq2SeqTrainingArguments")
    companions: ClassVar[tuple[str, ...]] = ()
    # What the report calls a sample.
    samples: ClassVar[str] = "samples"

    def __init__(self, launch: Launch, entry: EntryScript | None) -> None:
        super().__init__(launch, entry)
        self.parsing: Parsing | None = None
        self._records: Sequence[Record] = ()
        # The banner's line that shows streamed data, whether or not a setting asks for it.
        self._logged_stream: Value | None = None
        self._logged_blocks: Value | None = None
        self.settings = self.read_settings()
        self.layout = self.launch.layout
        self._read_companion_files()
        self.doubt = own_loader(entry)
        if "doc_stride" in self.settings and not self.doubt:
            self.doubt = "under doc_stride a long row becomes several, and steps count those"
            self.doubted = self.settings.get("doc_stride")
        self._has_unsloth = False
        if entry and "unsloth" in entry.imports:
            self.allow_for_unsloth()
        if (resume := resumes_from(self.settings)) is not None and resume.known and not self.doubt:
            self.doubt = "up to transformers 5.1, a resumed run takes its checkpoint's batch size, and not the flag's"
            self.doubted = resume
        if self.parsing and not self._has_deepspeed and launch.job and launch.job.under_srun:
            from analyzer.frameworks.trainer.under_srun import lone_copies

            self.layout, findings = lone_copies(self.launch, entry)
            self.findings += findings

    @classmethod
    def recognise(cls, launch: Launch, entry: EntryScript | None) -> Match:
        is_used = uses_config(entry, cls.configs)
        if entry and is_used is not None:
            return Match.CERTAIN if is_used and not skips_trainer(launch, entry) else Match.NO
        return Match.POSSIBLE if has_trainer_settings(launch) and not counts_episodes(launch) else Match.NO

    @classmethod
    def recognise_log(cls, log: Log) -> Match:
        """Many frameworks print Trainer's lines, so any line of their own outranks these."""
        if cls is not Trainer:
            return super().recognise_log(log)
        # Hand-written loops copy the banner's first line.
        names = (pattern.name for pattern in PATTERNS if pattern.stage is not Stage.START)
        has_lines = any(log.all(name) for name in names if name.count(".") == 1)
        if any("mismatch TrainingArguments" in crash.message for crash in log.crashes):
            return Match.LIKELY
        return (
            Match.POSSIBLE if has_lines or any("HfArgumentParser" in one.message for one in log.crashes) else Match.NO
        )

    def read_settings(self) -> Settings:
        """A framework with a parser of its own overrides this, and then has no checks of Trainer's flags."""
        return self._parse(self.launch.arguments)

    def _parse(self, words: Sequence[Word], is_closed: bool = False) -> Settings:
        entry, classes = self.entry, (*self.configs, *self.companions)
        if entry and not entry.parsed_classes.isdisjoint(self.configs):
            classes = tuple(sorted(entry.parsed_classes.intersection(tabled_classes())))
            is_closed = entry.is_closed and len(classes) == len(entry.parsed_classes)
        table = flag_table(*classes)
        arguments = read_arguments(self.launch, words, entry, table, self.configs)
        self.parsing = Parsing(self.launch, arguments, entry, table, is_closed)
        self.failures += arguments.failures
        if is_closed:
            # A launcher's flag after the script is only doubted while the script might define it.
            refused = {flag.key for flag in arguments.flags if not flag.known}
            failures = (
                one._replace(certain=one.certain or one.finding.subject in refused) for one in self.launch.failures
            )
            self.launch = self.launch._replace(failures=tuple(failures))
        return arguments.settings

    def _read_companion_files(self) -> None:
        settings, options = self.settings, self.launch.options
        if "accelerator_config" in settings:
            config = nested(settings, "accelerator_config", self.launch)
            if config is None or "split_batches" in config:
                unknown = Value.unknown("accelerator_config", spans=settings.get("accelerator_config").spans)
                settings.put("split_batches", config["split_batches"] if config else unknown)
        settings.put_all(
            {
                key.partition(".")[2]: value
                for key, value in options.given.items()
                if key.startswith("parallelism_config.")
            }
        )
        has_own = settings.is_set("deepspeed") is not False and "deepspeed" in settings
        self._has_deepspeed = has_own or options.text("distributed_type") == "DEEPSPEED"
        if self._has_deepspeed:
            from analyzer.frameworks.trainer.with_deepspeed import read_deepspeed

            self.failures += read_deepspeed(self.launch, settings)

    def allow_for_unsloth(self) -> None:
        self._has_unsloth, self.doubt = True, unsloth.DOUBT

    def setting_names(self) -> Collection[str]:
        return flag_table(*self.configs, *self.companions).histories

    def data_paths(self, settings: Settings) -> Sequence[Value]:
        return [settings.given[key] for key in _DATA_KEYS if key in settings and settings.is_set(key)][:1]

    def defaults(self, era: Era) -> dict[str, object]:
        return dict(_DEFAULTS)

    def plan(self, inputs: Inputs, era: Era) -> Plan:
        plan = Plan(inputs.settings.with_defaults(self.defaults(era)))
        if self.parsing:
            plan.failures += self.parsing.failures(era)
        plan.add("world_size", inputs.layout.world_size)
        plan.add("updates_per_step", Value(1, Origin.DEFAULT))
        self.add_batch(plan, inputs, era)
        rows = plan.add_rows(inputs, self.expected_rows(plan, inputs, era))
        if self.streaming(plan.settings) is not None:
            rows = plan.add("train_rows", Value.unknown("data with a length"))
        plan.add("batches_per_epoch", self.batches(plan, rows, era), "batches an epoch", "batches")
        self.add_steps(plan, era)
        self.add_schedule(plan, era)
        if self._has_deepspeed:
            from analyzer.frameworks.trainer.with_deepspeed import check_deepspeed

            check_deepspeed(plan, era, self.micro_batch_key)
        return plan

    def add_batch(self, plan: Plan, inputs: Inputs, era: Era) -> None:
        """Adds the step's quantities, with `loader_batch`, the rows that all ranks take from the loader at once."""
        settings = plan.settings
        size, passes = self.batch_settings(plan)
        groups = plan.add("data_parallel_size", self.data_parallel_size(plan, era))
        copies = plan.add("device_copies", self.device_copies(inputs), unit="GPUs")
        at_once = groups * size if copies.data == 1 else copies * size
        plan.quantities["banner_batch"] = (
            at_once * passes if groups.number == plan["world_size"].number else Value.unknown()
        )
        if (is_split := settings.switch("split_batches")) is not False and "split_batches" in settings:
            at_once = size.of("a batch") if is_split else settings.number("split_batches")
            require_divisible(
                plan, at_once, groups, ["round multiple of the number of processes"], subject="split_batches"
            )
            size = at_once / groups
        plan.add("micro_batch_size", size, show=False)
        plan.add("loader_batch", at_once, unit="a batch", show=False)
        step = plan.add("samples_per_step", at_once * passes, f"{self.samples} a step")
        plan.add("prompts_per_step", step)

    def batch_settings(self, plan: Plan) -> tuple[Value, Value]:
        """The batch of a device and the accumulation."""
        settings = plan.settings
        signatures = ["should be a positive integer", "by zero", "train batch size ("]
        size = require_positive(plan, settings.number(self.micro_batch_key, "a device"), signatures)
        passes = require_positive(plan, settings.number(self.accumulation_key, "accumulation"), signatures)
        if "auto_find_batch_size" in settings and settings.switch("auto_find_batch_size"):
            size = Value.unknown("the batch that auto_find_batch_size settles on", spans=size.spans, unit=size.unit)
        return size, plan.add("grad_accumulation_steps", passes, show=False)

    def data_parallel_size(self, plan: Plan, era: Era) -> Value:
        groups, settings = plan["world_size"], plan.settings
        for key in _MODEL_SPLITS:
            if key in settings and (size := settings.number(key, "sharing a model")).number not in (0, 1):
                groups = groups // size
        if "parallelism_config" in settings:
            return Value.unknown("the data-parallel size under parallelism_config")
        return groups

    def device_copies(self, inputs: Inputs) -> Value:
        """The GPUs over which DataParallel spreads one plain process's batch."""
        layout, settings, one = inputs.layout, inputs.settings, Value(1, Origin.DEFAULT)
        is_on_cpu = any(key in settings and settings.switch(key) for key in ("use_cpu", "no_cuda"))
        is_single = is_on_cpu or self._has_deepspeed or self._has_unsloth or layout.visible_gpus.data in (0, 1)
        if layout.distributed is not False or is_single:
            return one
        if "device_map" in settings or (self.entry and "device_map" in self.entry.names):
            return Value.unknown("whether device_map spreads the model", spans=layout.visible_gpus.spans)
        return layout.visible_gpus.but(key="visible_gpus")

    def packing(self, settings: Settings) -> Value | None:
        """The setting under which rows are joined into blocks, or may be."""
        if "block_size" in settings:
            return settings.get("block_size")
        is_packed = "packing" in settings and settings.switch("packing") is not False
        return settings.get("packing") if is_packed else self._logged_blocks

    def streaming(self, settings: Settings) -> Value | None:
        keys = (key for key in ("streaming", "dataset_streaming") if key in settings and settings.switch(key))
        return next(map(settings.get, keys), self._logged_stream)

    def expected_rows(self, plan: Plan, inputs: Inputs, era: Era) -> Value:
        settings = plan.settings
        if self.packing(settings) is not None:
            return Value.unknown("the number of packed blocks, which a log gives")
        if settings.gaps:
            return Value.unknown(*settings.gaps)
        if self.entry and not _DROPS_ROWS.isdisjoint(self.entry.names):
            plan.row_filter = Value(True, Origin.ASSUMED, key=f"a filter or split in {self.entry.path}")
        elif re.search(r"(^|[/_])[cmp]lm", self.launch.program.text) and not self.entry:
            plan.row_filter = Value(True, Origin.ASSUMED, key="the packing that language-modelling scripts do")
        rows = inputs.rows.of("rows")
        cap = settings.number("max_train_samples")
        # Scripts that accept a cap of 0 or less take it for none.
        return smallest(rows, cap) if settings.is_set(cap.key) and (cap.number is None or cap.number > 0) else rows

    def batches(self, plan: Plan, rows: Value, era: Era) -> Value:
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

    def add_steps(self, plan: Plan, era: Era) -> None:
        settings = plan.settings
        per_epoch = plan.add("steps_per_epoch", self.steps_per_epoch(plan, era), unit="steps")
        limit = settings.number("max_steps", "max_steps")
        is_zero = limit.number == 0 and self.streaming(settings) is None and era.since("transformers", "4.49")
        if limit.number is None or limit.number > 0 or is_zero:
            plan.add("total_steps", limit, unit="steps", show=True)
            return
        total = per_epoch * settings.number(self.epochs_key, "epochs")
        plan.add(
            "total_steps",
            total.but(data=total.integer) if total.integer is not None or not total.known else ceil(total),
        )
        if (streaming := self.streaming(settings)) is not None:
            signatures = ["does not implement __len__", "max_steps must be set", "specify `max_steps`"]
            message = "streamed data has no length, so max_steps must be set"
            plan.failures.append(
                failure(MISSING_SETTING, message, [streaming, limit], signatures, subject="max_steps")._replace(
                    values=()
                )
            )

    def add_schedule(self, plan: Plan, era: Era) -> None:
        """Adds `warmup_steps` and `steps_per_checkpoint`, and checks their settings."""
        add_schedule(plan, era)

    def review(self, reading: Reading) -> Iterator[Finding]:
        yield from review_trainer(reading)
        settings, inputs = reading.plan.settings, reading.inputs
        if not self._has_deepspeed:
            yield from launcher_accumulation(reading, self.launch.options)
        if "max_train_samples" in settings and ((cap := settings.number("max_train_samples")).number or 0) > 0:
            yield from rows_capped(cap, inputs.rows)
        is_sized = reading.observed or inputs.rows.known or inputs.tokens.known
        if (streaming := self.streaming(settings)) is not None:
            if self._logged_stream is not None or inputs.rows.known:
                yield packed_rows(reading, streaming, is_streamed=True)
        elif (packing := self.packing(settings)) is not None and is_sized:
            yield packed_rows(reading, packing)

    def mismatch_help(self, reading: Reading) -> Iterator[str]:
        from analyzer.frameworks.trainer.mismatch import mismatch_leads

        return mismatch_leads(reading, self._records)

    def crash_help(self, crash: Crash) -> Iterable[str]:
        from analyzer.frameworks.trainer.crashes import explain_refusal

        return explain_refusal(crash.message, flag_table(*tabled_classes()))

    def crash_failures(self, crash: Crash) -> Iterable[Failure]:
        from analyzer.frameworks.trainer.with_deepspeed import logged_disagreement

        return logged_disagreement(crash, self.launch)

    def training_bars(self, log: Log) -> Sequence[Bar]:
        return pick_training_bars(log, super().training_bars(log))

    def observe(self, observed: Observed) -> None:
        if self.parsing and not (self.entry and self.entry.overwrites_any):
            # The dump is printed before the script changes anything.
            changed = self.entry.overwritten if self.entry else {}
            dumped = dumped_settings(observed.log).items()
            observed.settings |= {key: value for key, value in dumped if key not in changed}
        observe_trainer(observed)
        if unsloth.is_in_log(observed.log):
            self.allow_for_unsloth()
        self._logged_blocks = grouping(observed.log)
        self._records = last_records(observed)
        self._logged_stream = endless_epochs(observed.log)
        if self._has_deepspeed and not self.layout.world_size.known:
            from analyzer.frameworks.trainer.with_deepspeed import observe_processes

            observe_processes(observed, self.settings.with_defaults(_DEFAULTS))
        size, passes = (observed.settings.get(key) for key in (Trainer.micro_batch_key, Trainer.accumulation_key))
        if (
            size is not None
            and passes is not None
            and (count := (observed["samples_per_step"] / size / passes).integer)
        ):
            ranks = observed["samples_per_step"].but(data=count)
            if self.layout.distributed is False:
                observed.put("visible_gpus", ranks)
            elif not self.layout.world_size.known and not observed["world_size"].known:
                observed.put("world_size", ranks)

    def compare(self, plan: Plan, observed: Observed, era: Era) -> Iterable[Comparison]:
        # The banner prints batch × processes × accumulation, whatever a step really holds.
        if (logged := observed["samples_per_step"]).known:
            planned = plan["banner_batch"]
            agrees = planned.number in (None, logged.number)
            yield Comparison("samples_per_step", planned, logged, agrees, "the total batch", decisive=planned.known)
        if (logged := observed["micro_batch_size"]).known:
            # It prints the setting, which is compared as one, and not what a pass holds.
            yield Comparison("micro_batch_size", plan["micro_batch_size"], logged, True, decisive=False)
        yield from compare_records(plan, observed, self._records, era)
