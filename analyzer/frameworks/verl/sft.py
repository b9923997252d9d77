"""verl's SFT trainers: trainer/fsdp_sft_trainer.py (0.1 to 0.7.0) and trainer/sft_trainer.py (0.6 on)."""

from __future__ import annotations

import re
from collections.abc import Iterable

from analyzer.findings import Finding, locate
from analyzer.frameworks.verl import log
from analyzer.frameworks.verl.batch import rounded_down
from analyzer.frameworks.verl.keys import Defaults, Table, load_table
from analyzer.frameworks.verl.names import BATCH, EPOCHS, VERL
from analyzer.frameworks.verl.program import Entry, VerlProgram, has_override, module_of
from analyzer.frameworks.verl.rules import UNEVEN_UPDATES
from analyzer.frameworks.verl.schedule import add_rows, add_steps, add_warmup, competing_limits, size
from analyzer.launch.model import Basis, Launch
from analyzer.logs.model import Bar, Log, LogPattern, Stage
from analyzer.planning.eras import Era
from analyzer.planning.errors import require_divisible, spelt_out
from analyzer.planning.framework import Match, Reading
from analyzer.planning.observed import Observed
from analyzer.planning.plan import Inputs, Plan
from analyzer.planning.warnings import SETTING_HAS_NO_EFFECT, warmup_outlasts_run
from analyzer.python.entry import EntryScript
from analyzer.settings.hydra.arguments import only_reports
from analyzer.settings.hydra.config import Config, Program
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
    if module.endswith("verl.trainer.fsdp_sft_trainer") or launch.basis is Basis.LOG:
        is_engine = launch.basis is Basis.FRAGMENT and has_override(launch, "engine", "model.path=", "data.use_dynamic")
        return _ENGINE if is_engine else _FSDP
    return (_ENGINE if has_override(launch, "engine", "model.path=") else _FSDP)._replace(is_stock=False)


class Sft(VerlProgram):
    name = "verl-sft"
    title = "verl SFT"
    log_patterns = (*log.COMMON, _BANNER, _START, _RECORD, _RESUME)
    bar_label = r"Epoch \d+/\d+"
    bar_spans_run = False
    bare_command = ("torchrun", "-m", "verl.trainer.fsdp_sft_trainer")
    micro_batch_key = _MICRO_BATCH

    def __init__(self, launch: Launch, entry: EntryScript | None) -> None:
        kind = _kind(launch)
        self._has_engine = kind.config_name == _ENGINE.config_name
        defaults = Defaults(load_table("sft" if self._has_engine else "fsdp_sft"))
        groups = ("engine", "optim", "model") if self._has_engine else ()
        super().__init__(launch, entry, kind, Program(None, "config", kind.config_name, defaults, groups, (), False))

    @classmethod
    def recognise(cls, launch: Launch, entry: EntryScript | None) -> Match:
        if only_reports(launch.arguments):
            return Match.NO
        if _kind(launch).is_stock:
            return Match.CERTAIN
        is_alike = has_override(launch, "data.train_files=") and not has_override(launch, "actor_rollout_ref.")
        return Match.LIKELY if is_alike or has_override(launch, "model.partial_pretrain=") else Match.NO

    @classmethod
    def recognise_log(cls, seen: Log) -> Match:
        is_own = any(seen.all(pattern.name) for pattern in (_BANNER, _START, _RECORD))
        is_named = log.mentions(seen, r"verl/trainer/\w*sft_trainer|Global batch size \d+ is not divisible by dp size")
        return Match.CERTAIN if is_own or is_named else Match.NO

    def choose_table(self, config: Config) -> tuple[Table, bool]:
        self._engine, optimizer = (str(config.choices.get(group, "fsdp")) for group in ("engine", "optim"))
        if not self._has_engine:
            return load_table("fsdp_sft"), True
        table = load_table("sft_megatron" if self._engine == "megatron" else "sft")
        return table, self._engine == optimizer and optimizer in _ENGINE_PARALLEL

    def fill(self, plan: Plan, inputs: Inputs, era: Era) -> None:
        world = inputs.layout.world_size
        if self.kind is _RAY:
            world = size(plan, "trainer.nnodes", "nodes") * size(plan, "trainer.n_gpus_per_node", "GPUs a node")
        world = plan.add("world_size", world, show=True)
        parallel = self._model_parallel(plan)
        groups = world if parallel.data == 1 else rounded_down(world / parallel)
        if parallel.data != 1:
            signatures, is_certain = (
                ("is not divisible by", "modulo by zero"),
                groups.data == 0 or self._engine == "megatron",
            )
            require_divisible(plan, world, parallel, signatures, subject="model parallel", certain=is_certain)
        groups = plan.add("data_parallel_size", groups, unit="" if groups is world else "groups")
        batch = size(plan, BATCH, "sequences")
        share = rounded_down(batch / groups).of("sequences a rank")
        is_even = True
        if not self._has_engine:
            signatures = ("is not divisible by dp size", "train_batch_size % dp_size")
            is_even = require_divisible(plan, batch, groups, signatures, subject="batch")
        elif share.known and share.operation == "floor":
            batch = (share * groups).of("sequences")
        plan.add("samples_per_step", batch, "sequences a step", show=True)
        plan.add("prompts_per_step", batch, show=False)
        plan.add("updates_per_step", Value(1))
        self._add_passes(plan, era, share, groups, is_even)
        total = add_steps(plan, add_rows(plan, inputs), batch)
        # The older trainer takes its warm-up from the epochs, whatever the step limit.
        if self._has_engine:
            add_warmup(plan, total, _WARMUP, "optim.lr_warmup_steps")
        else:
            ratio = _OLD_WARMUP if _OLD_WARMUP in plan.settings else _WARMUP
            add_warmup(plan, plan["steps_per_epoch"] * plan.settings.number(EPOCHS, "epochs"), ratio)

    def _model_parallel(self, plan: Plan) -> Value:
        if not self._has_engine:
            return size(plan, "ulysses_sequence_parallel_size", "sequence-parallel")
        sizes = [
            size(plan, f"engine.{name}_parallel_size", unit)
            for name, unit in _ENGINE_PARALLEL.get(self._engine, {}).items()
        ]
        product = sizes[0] if sizes else Value.unknown("the engine's parallel sizes")
        for factor in sizes[1:]:
            product = product * factor
        return product.of("GPUs a model") if sizes[1:] else product

    def _add_passes(self, plan: Plan, era: Era, share: Value, groups: Value, is_even: bool) -> None:
        if self._has_engine and plan.settings.switch("data.use_dynamic_bsz") is not False:
            for name in ("micro_batch_size", "grad_accumulation_steps"):
                plan.add(name, Value.unknown("the sequences' lengths"))
            return
        if era.before(VERL, "0.2"):
            micro = (size(plan, _GLOBAL_MICRO_BATCH, "on all GPUs") / groups).of("sequences a pass")
        else:
            micro = size(plan, _MICRO_BATCH, "sequences a pass")
        plan.add("micro_batch_size", micro, "sequences a pass")
        plan.add("grad_accumulation_steps", share / micro)
        if is_even and not (self._has_engine and era.before(VERL, "0.8")):
            signatures = ("micro_batch_size_per_gpu == 0", "data size must be divisible by force_group_size")
            require_divisible(plan, share, micro, signatures, subject="passes")

    def read_bar(self, bar: Bar, observed: Observed) -> None:
        """Each epoch has a bar of its own."""
        epoch, epochs = (int(number[:15]) for number in re.findall(r"\d+", bar.label))
        if bar.total is not None:
            observed.put("steps_per_epoch", bar.value(bar.total))
            observed.put("last_step", bar.value((epoch - 1) * bar.total + bar.last))
        observed.settings[EPOCHS] = bar.value(epochs)
        observed.seconds_per_step = bar.seconds_per_unit

    def observe(self, observed: Observed) -> None:
        super().observe(observed)
        log.observe_common(observed, self.settings.number(BATCH), filters=False)
        if hit := observed.log.last(_BANNER.name):
            observed.settings[EPOCHS] = hit.number("epochs")
        if hit := observed.log.last(_RESUME.name):
            observed.resumed_at = hit.number("step")

    def review(self, reading: Reading) -> Iterable[Finding]:
        yield from super().review(reading)
        plan, settings = reading.plan, reading.plan.settings
        if _GLOBAL_MICRO_BATCH in settings and settings.is_set(_GLOBAL_MICRO_BATCH) and reading.era.since(VERL, "0.2"):
            places = locate(settings.get(_GLOBAL_MICRO_BATCH))
            message = f"from verl 0.2 on {_GLOBAL_MICRO_BATCH} is ignored"
            yield SETTING_HAS_NO_EFFECT.finding(
                message, places, [f"set {_MICRO_BATCH}, which is 4 by default"], subject=_GLOBAL_MICRO_BATCH
            )
        batch, trained = settings.number(BATCH), plan["samples_per_step"]
        if trained.known and trained.number != batch.number:
            message = f"a batch of {batch} does not split over the ranks, so a step has {spelt_out(trained)}"
            yield UNEVEN_UPDATES.finding(message, locate(trained), subject="batch")
        yield from competing_limits(reading)
        yield from warmup_outlasts_run(reading)
