"""`swift sft`, `pt` and `rlhf`: Trainer's steps, with ms-swift's defaults and its own sampler.

From swift/trainers/{arguments,mixin}.py and `BatchSamplerShard`, 3.0 to 4.6.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from analyzer.findings import Finding, Location, Severity, locate, locate_all
from analyzer.frameworks.swift import SWIFT, data
from analyzer.frameworks.swift.command import PROCESSES, is_recipe, read_command, route
from analyzer.frameworks.swift.devices import check_devices
from analyzer.frameworks.swift.log import BAR_LABEL, PATTERNS, is_swift, observe_swift
from analyzer.frameworks.swift.parsing import Parsing, check_swift, has_most_keys, setting_names
from analyzer.frameworks.trainer.framework import Trainer
from analyzer.frameworks.trainer.setup import TrainerSetup
from analyzer.launch.model import Launch
from analyzer.logs.model import Log
from analyzer.planning.eras import Era
from analyzer.planning.framework import Match, Reading
from analyzer.planning.log_notes import LogNotes
from analyzer.planning.observed import Comparison, Observed
from analyzer.planning.plan import Inputs, Plan
from analyzer.planning.setup import Setup
from analyzer.planning.validation import refusals
from analyzer.planning.warnings import RUN_ENDS_SHORT, SURPRISING_COUNT, logged_total
from analyzer.python.program import Program
from analyzer.settings.store import Settings, as_number
from analyzer.values import Origin, Value, ceil

SEQUENCE = "sequence_parallel_size"
_USUAL_BATCH = Value(16, Origin.DERIVED, unit="(ms-swift's default batch)")
# The releases from which each kind of training has the sampler that drops the rows left over by the ranks.
_OWN_SAMPLER = {None: "3.3", "dpo": "3.4.1"}
_DEFAULTS = {
    "per_device_train_batch_size": 1,
    "per_device_eval_batch_size": 1,
    # It depends on the tuner and the method.
    "learning_rate": None,
    "lr_scheduler_type": "cosine",
    "logging_steps": 5,
    "logging_first_step": True,
    "weight_decay": 0.1,
    "dataloader_num_workers": 1,
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _SwiftSetup(TrainerSetup):
    own_parsing: Parsing


class Swift(Trainer):
    log_patterns = (*Trainer.log_patterns, *PATTERNS)
    bar_label = BAR_LABEL

    def recognise(self, launch: Launch, entry: Program | None) -> Match:
        found = route(launch)
        return Match.CERTAIN if found and not found.is_megatron else Match.NO

    def recognise_recipe(self, recipe: Mapping[str, Value]) -> Match:
        return Match.LIKELY if is_recipe(recipe) and has_most_keys(recipe) else Match.NO

    def recognise_log(self, log: Log) -> Match:
        return Match.CERTAIN if is_swift(log) else Match.NO

    def read_command(self, launch: Launch, program: Program | None) -> TrainerSetup:
        command = read_command(launch)
        parsing, settings = check_swift(command), command.settings
        if parsing.is_of_version_2:
            self._add_batch_of_version_2(settings, command.launch.layout.world_size)
            settings.gaps += ("the defaults of ms-swift 2, of which only the batch is modelled",)
        return _SwiftSetup(
            launch=command.launch,
            program=program,
            settings=settings,
            layout=command.launch.layout,
            failures=command.failures,
            findings=parsing.verdict.findings,
            data_paths=data.countable_paths(settings, launch.workspace),
            setting_names=setting_names(),
            own_parsing=parsing,
        )

    def _add_batch_of_version_2(self, settings: Settings, gpus: Value) -> None:
        """From swift/llm/utils/argument.py, 2.x. It calls the batch size per device `batch_size`."""
        if settings.gaps:
            return
        size = settings.given.get(self.micro_batch_key, settings.given.get("batch_size", Value(1, Origin.DEFAULT)))
        settings.put(self.micro_batch_key, size)
        if self.accumulation_key not in settings and as_number(size).number:
            settings.put(self.accumulation_key, ceil(_USUAL_BATCH / (gpus * as_number(size))))

    def defaults(self, inputs: Inputs, era: Era) -> dict[str, object]:
        own = {data.SPLIT: lambda: data.default_split(era), "rlhf_type": "dpo" if _command(inputs) == "rlhf" else None}
        return super().defaults(inputs, era) | _DEFAULTS | own

    def check_arguments(self, plan: Plan, inputs: Inputs, era: Era) -> None:
        super().check_arguments(plan, inputs, era)
        if not _SwiftSetup.of(inputs.setup).own_parsing.is_of_version_2:
            scope = "rlhf" if plan.settings.text("rlhf_type") else "sft"
            plan.failures += refusals("swift", SWIFT, plan.settings, era, scope=scope)

    def add_batch(self, plan: Plan, inputs: Inputs, era: Era) -> None:
        plan.failures += _SwiftSetup.of(inputs.setup).own_parsing.failures(era)
        settings = plan.settings
        settings.defaults = {
            **settings.defaults,
            self.accumulation_key: lambda: self.default_accumulation(plan, era),
            "eval_strategy": lambda: settings.get("save_strategy"),
            "eval_steps": lambda: settings.get("save_steps"),
        }
        check_devices(plan, inputs.launch, inputs.layout, era)
        super().add_batch(plan, inputs, era)
        if (passes := settings.defaulted.get(self.accumulation_key)) is not None and passes.operands:
            plan.shown.insert(0, "grad_accumulation_steps")

    def default_accumulation(self, plan: Plan, era: Era) -> Value:
        if era.within(SWIFT, "3.0", "3.2.2"):
            return Value(1, Origin.DEFAULT)
        size = plan.settings.number(self.micro_batch_key, "per device")
        return ceil(_USUAL_BATCH / (plan["world_size"] * size))

    def data_parallel_size(self, plan: Plan, inputs: Inputs, era: Era) -> Value:
        groups = super().data_parallel_size(plan, inputs, era)
        for key, unit in ((SEQUENCE, "sharing a sequence"), ("deepspeed_autotp_size", "sharing a model")):
            if key in plan.settings and (size := plan.settings.number(key, unit)).number not in (0, 1):
                groups = groups // size
        return groups

    def device_copies(self, inputs: Inputs) -> Value:
        """One process spreads the model over its GPUs, and never uses DataParallel."""
        return Value(1, Origin.DEFAULT)

    def expected_rows(self, plan: Plan, inputs: Inputs, era: Era) -> Value:
        return data.expected_rows(plan, inputs)

    def batches(self, plan: Plan, inputs: Inputs, rows: Value, era: Era) -> Value:
        settings, groups = plan.settings, plan["data_parallel_size"]
        method = settings.text("rlhf_type")
        if method == "ppo":
            return Value.unknown("the length of PPO's own loop")
        since = _OWN_SAMPLER.get(method) if settings.text("task_type") in (None, "causal_lm") else "3.8"
        is_split = SEQUENCE in settings and settings.number(SEQUENCE).number != 1
        is_even = groups.data == 1 or (rows / groups).integer is not None
        if is_even or is_split or settings.switch("dataloader_drop_last") or not since or era.before(SWIFT, since):
            return super().batches(plan, inputs, rows, era)
        return ceil((rows // groups) / plan["micro_batch_size"])

    def warnings(self, reading: Reading) -> Iterator[Finding]:
        yield from self._hidden_factors(reading)
        yield from data.split_notes(reading)
        yield from data.repeat_notes(reading)
        yield from _early_stop(reading)
        yield from super().warnings(reading)

    def _hidden_factors(self, reading: Reading) -> Iterator[Finding]:
        plan, program = reading.plan, reading.setup.launch.program.span
        passes, share = plan["grad_accumulation_steps"], plan["gpus_a_process"]
        if self.accumulation_key not in plan.settings and passes.operands and (passes.number or 1) > 1:
            yield SURPRISING_COUNT.finding(
                f"ms-swift sets gradient accumulation to {passes}, "
                f"for an effective batch size of at least {_USUAL_BATCH}",
                [Location(program, "gradient accumulation is not set"), *locate(plan["micro_batch_size"])],
                subject=self.accumulation_key,
            )
        if plan["data_parallel_size"].operands and (size := plan.settings.number(SEQUENCE)).number not in (None, 1):
            yield SURPRISING_COUNT.finding(
                f"{size} GPUs share each sequence, so an epoch takes {size} times as many steps",
                [*locate(size), *logged_total(reading)],
                subject=SEQUENCE,
            )
        if share.known and plan["world_size"].data == 1 and not reading.setup.launch.findings:
            yield SURPRISING_COUNT.finding(
                f"one process spreads the model over the {share} GPUs, so they do not multiply the batch",
                locate_all(share),
                [f"for a copy of the model on each, set {PROCESSES}={share}"],
                subject="device_map",
            )

    def read_log(self, notes: LogNotes, setup: Setup) -> None:
        super().read_log(notes, setup)
        observe_swift(notes, setup.settings)

    def compare(self, plan: Plan, observed: Observed, era: Era) -> Iterator[Comparison]:
        # ms-swift reads the rate itself, so the rate says nothing of the release of transformers.
        return (one for one in super().compare(plan, observed, era) if one.name != "logged rate")


def _command(inputs: Inputs) -> str:
    found = route(inputs.launch)
    return found.method if found else ""


def _early_stop(reading: Reading) -> Iterator[Finding]:
    settings = reading.plan.settings
    stop, epochs = settings.number("max_epochs", "epochs"), settings.number("num_train_epochs", "epochs")
    is_limited = (settings.number("max_steps").number or 0) > 0
    if stop.number and epochs.number and stop.number < epochs.number and not is_limited:
        steps = stop * reading.plan["steps_per_epoch"]
        planned = epochs.with_unit() if epochs.spans else f"the default {epochs.with_unit()}"
        yield RUN_ENDS_SHORT.finding(
            f"max_epochs stops the run after {stop.with_unit()}{f', at step {steps}' if steps.known else ''}, but the "
            f"total and the learning rate follow {planned}",
            [*locate(stop, "only stops the run"), *locate(epochs), *logged_total(reading, "counts all the epochs")],
            [f"for a schedule that ends there, use --num_train_epochs {stop}"],
            Severity.NOTE if epochs.spans else Severity.WARNING,
            "max_epochs",
        )
