"""verl's SFT trainers: trainer/fsdp_sft_trainer.py (0.1 to 0.7.0) and trainer/sft_trainer.py (0.6 on)."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from analyzer.findings import Finding, locate
from analyzer.frameworks.verl import log
from analyzer.frameworks.verl.batch import rounded_down
from analyzer.frameworks.verl.keys import Defaults, load_table
from analyzer.frameworks.verl.names import BATCH, EPOCHS, VERL
from analyzer.frameworks.verl.program import (
    Backend,
    Entry,
    VerlProgram,
    VerlSetup,
    has_override,
    module_of,
    read_program,
)
from analyzer.frameworks.verl.rules import UNEVEN_UPDATES
from analyzer.frameworks.verl.schedule import add_rows, add_steps, add_warmup, competing_limits, size
from analyzer.launch.model import Launch
from analyzer.logs.model import Bar, Log, LogPattern, Stage
from analyzer.planning.eras import Era
from analyzer.planning.errors import require_divisible, spelt_out
from analyzer.planning.framework import Match, Reading, log_has
from analyzer.planning.log_notes import LogNotes
from analyzer.planning.plan import Inputs, Plan
from analyzer.planning.setup import Setup
from analyzer.planning.warnings import SETTING_HAS_NO_EFFECT, warmup_outlasts_run
from analyzer.python.program import Program
from analyzer.settings.hydra.arguments import only_reports
from analyzer.settings.hydra.config import Config, HydraApp
from analyzer.values import Value

_FSDP = Entry("sft_trainer", before="0.7.1", successor="verl.trainer.sft_trainer")
_ENGINE = Entry("sft_trainer_engine", since="0.6")
_RAY = _ENGINE._replace(since="0.7")
_MICRO_BATCH, _GLOBAL_MICRO_BATCH = "data.micro_batch_size_per_gpu", "data.micro_batch_size"
_WARMUP, _OLD_WARMUP = "optim.lr_warmup_steps_ratio", "optim.warmup_steps_ratio"
_ENGINE_PARALLEL = {
    "fsdp": {"ulysses_sequence": "sequence-parallel"},
    "megatron": {"tensor_model": "tensor-parallel", "pipeline_model": "pipeline stages", "context": "context-parallel"},
}

_BANNER = LogPattern(
    "verl-sft.banner",
    "Number of steps/epoch ",
    r"Number of steps/epoch (?P<steps_per_epoch>\d{1,15}), number of epochs (?P<epochs>\d{1,15})",
)
_START = LogPattern(
    "verl-sft.start", "Normalize batch size by dp ", r"by dp (?P<data_parallel_size>\d{1,9})", Stage.START
)
_RECORD = LogPattern(
    "verl-sft.record", " - train/", r"(?<![\w/])step:(?P<last_step>[1-9]\d{0,14}) - train/", Stage.STEP
)
_RESUME = LogPattern("verl-sft.resume", "resume from global step", r"global step: (?P<step>[1-9]\d{0,14})")


def _kind(launch: Launch) -> Entry:
    module = module_of(launch)
    if module.endswith("verl.trainer.sft_trainer"):
        return _ENGINE
    if module.endswith("verl.trainer.sft_trainer_ray"):
        return _RAY
    if module.endswith("verl.trainer.fsdp_sft_trainer") or not launch.has_command:
        is_engine = launch.is_excerpt and has_override(launch, "engine", "model.path=", "data.use_dynamic")
        return _ENGINE if is_engine else _FSDP
    return (_ENGINE if has_override(launch, "engine", "model.path=") else _FSDP)._replace(is_stock=False)


def _has_engine(kind: Entry) -> bool:
    return kind.config_name == _ENGINE.config_name


def _backend(kind: Entry, config: Config) -> Backend:
    engine, optimizer = (str(config.choices.get(group, "fsdp")) for group in ("engine", "optim"))
    if not _has_engine(kind):
        return Backend(engine, load_table("fsdp_sft"), is_described=True)
    table = load_table("sft_megatron" if engine == "megatron" else "sft")
    return Backend(engine, table, is_described=engine == optimizer and optimizer in _ENGINE_PARALLEL)


class Sft(VerlProgram):
    log_patterns = (*log.COMMON, _BANNER, _START, _RECORD, _RESUME)
    bar_label = r"Epoch \d+/\d+"
    bar_spans_run = False

    def recognise(self, launch: Launch, entry: Program | None) -> Match:
        if only_reports(launch.arguments):
            return Match.NO
        if launch.has_command and _kind(launch).is_stock:
            return Match.CERTAIN
        is_alike = has_override(launch, "data.train_files=") and not has_override(launch, "actor_rollout_ref.")
        return Match.LIKELY if is_alike or has_override(launch, "model.partial_pretrain=") else Match.NO

    def recognise_log(self, seen: Log) -> Match:
        is_own = log_has(seen, (_BANNER, _START, _RECORD))
        is_named = log.mentions(seen, r"verl/trainer/\w*sft_trainer|Global batch size \d+ is not divisible by dp size")
        return Match.CERTAIN if is_own or is_named else Match.NO

    def read(self, launch: Launch, program: Program | None) -> Setup:
        kind = _kind(launch)
        defaults = Defaults(load_table("sft" if _has_engine(kind) else "fsdp_sft"))
        groups = ("engine", "optim", "model") if _has_engine(kind) else ()
        hydra = HydraApp(None, "config", kind.config_name, defaults, groups, (), False)
        return replace(
            read_program(launch, program, kind, hydra, partial(_backend, kind)), micro_batch_key=_MICRO_BATCH
        )

    def fill(self, plan: Plan, inputs: Inputs, era: Era) -> None:
        setup, world = VerlSetup.of(inputs.setup), inputs.layout.world_size
        if setup.kind is _RAY:
            world = size(plan, "trainer.nnodes", "nodes") * size(plan, "trainer.n_gpus_per_node", "GPUs per node")
        world = plan.add_gpus(world, show=True)
        parallel = self._model_parallel(setup, plan)
        groups = world if parallel.data == 1 else rounded_down(world / parallel)
        if parallel.data != 1:
            signatures, is_certain = (
                ("is not divisible by", "modulo by zero"),
                groups.data == 0 or setup.backend == "megatron",
            )
            require_divisible(plan, world, parallel, signatures, subject="model parallel", certain=is_certain)
        groups = plan.add("data_parallel_size", groups, unit="" if groups is world else "groups")
        batch = size(plan, BATCH, "sequences")
        share = rounded_down(batch / groups).of("sequences per GPU")
        is_even = True
        if not _has_engine(setup.kind):
            signatures = ("is not divisible by dp size", "train_batch_size % dp_size")
            is_even = require_divisible(plan, batch, groups, signatures, subject="batch")
        elif share.known and share.operation == "floor":
            batch = (share * groups).of("sequences")
        plan.add("samples_per_step", batch, show=True)
        plan.add("prompts_per_step", batch, show=False)
        plan.add("updates_per_step", Value(1))
        self._add_passes(setup, plan, era, share, groups, is_even)
        total = add_steps(plan, add_rows(plan, inputs), batch)
        # The older trainer takes its warm-up from the epochs, whatever the step limit.
        if _has_engine(setup.kind):
            add_warmup(plan, total, _WARMUP, "optim.lr_warmup_steps")
        else:
            ratio = _OLD_WARMUP if _OLD_WARMUP in plan.settings else _WARMUP
            add_warmup(plan, plan["steps_per_epoch"] * plan.settings.number(EPOCHS, "epochs"), ratio)

    def _model_parallel(self, setup: VerlSetup, plan: Plan) -> Value:
        if not _has_engine(setup.kind):
            return size(plan, "ulysses_sequence_parallel_size", "sequence-parallel")
        sizes = [
            size(plan, f"engine.{name}_parallel_size", unit)
            for name, unit in _ENGINE_PARALLEL.get(setup.backend, {}).items()
        ]
        product = sizes[0] if sizes else Value.unknown("the engine's parallel sizes")
        for factor in sizes[1:]:
            product = product * factor
        return product.of("GPUs per model copy") if sizes[1:] else product

    def _add_passes(self, setup: VerlSetup, plan: Plan, era: Era, share: Value, groups: Value, is_even: bool) -> None:
        if _has_engine(setup.kind) and plan.settings.switch("data.use_dynamic_bsz") is not False:
            for name in ("micro_batch_size", "grad_accumulation_steps"):
                plan.add(name, Value.unknown("the sequences' lengths"))
            return
        if era.before(VERL, "0.2"):
            micro = (size(plan, _GLOBAL_MICRO_BATCH, "on all GPUs") / groups).of("per device")
        else:
            micro = size(plan, _MICRO_BATCH, "per device")
        plan.add("micro_batch_size", micro)
        plan.add("grad_accumulation_steps", share / micro)
        if is_even and not (_has_engine(setup.kind) and era.before(VERL, "0.8")):
            signatures = ("micro_batch_size_per_gpu == 0", "data size must be divisible by force_group_size")
            require_divisible(plan, share, micro, signatures, subject="passes")

    def _read_bar(self, bar: Bar, notes: LogNotes) -> None:
        """Each epoch has a bar of its own."""
        epoch, epochs = (int(number[:15]) for number in re.findall(r"\d+", bar.label))
        if bar.total is not None:
            notes.put("steps_per_epoch", bar.value(bar.total))
            notes.put("last_step", bar.value((epoch - 1) * bar.total + bar.last))
        notes.settings[EPOCHS] = bar.value(epochs)
        notes.seconds_per_step = bar.seconds_per_unit

    def read_log(self, notes: LogNotes, setup: Setup) -> None:
        if notes.bar:
            self._read_bar(notes.bar, notes)
        super().read_log(notes, setup)
        log.observe_common(notes, setup.settings.number(BATCH), filters=False)
        if hit := notes.log.last(_BANNER.name):
            notes.settings[EPOCHS] = hit.number("epochs")
        if hit := notes.log.last(_RESUME.name):
            notes.resumed_at = hit.number("step")

    def warnings(self, reading: Reading) -> Iterable[Finding]:
        yield from super().warnings(reading)
        plan, settings = reading.plan, reading.plan.settings
        ignored = settings.number(_GLOBAL_MICRO_BATCH)
        is_other = ignored.number != plan["micro_batch_size"].number
        if _GLOBAL_MICRO_BATCH in settings and ignored.known and is_other and reading.era.since(VERL, "0.2"):
            locations = locate(settings.get(_GLOBAL_MICRO_BATCH))
            message = f"from verl 0.2 on {_GLOBAL_MICRO_BATCH} is ignored"
            yield SETTING_HAS_NO_EFFECT.finding(
                message, locations, [f"set {_MICRO_BATCH}, which is 4 by default"], subject=_GLOBAL_MICRO_BATCH
            )
        batch, trained = settings.number(BATCH), plan["samples_per_step"]
        if trained.known and trained.number != batch.number:
            message = f"a batch of {batch} does not split over the GPUs, so a step has {spelt_out(trained)}"
            yield UNEVEN_UPDATES.finding(message, locate(trained), subject="batch")
        yield from competing_limits(reading)
        yield from warmup_outlasts_run(reading)
