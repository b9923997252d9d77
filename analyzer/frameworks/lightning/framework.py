"""Lightning's steps.

From `estimated_stepping_batches` in lightning/pytorch/trainer/trainer.py, `_parse_num_batches` in
trainer/connectors/data_connector.py, and loops/fit_loop.py, 1.9 and 2.6.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from analyzer.findings import Failure, Finding, Location, Severity, locate, locate_all
from analyzer.frameworks.lightning import arguments, checks
from analyzer.frameworks.lightning.arguments import (
    ACCUMULATION,
    BATCH,
    DEVICES,
    EPOCHS,
    LIMIT,
    NODES,
    STEPS,
    VALIDATION,
    is_share,
)
from analyzer.frameworks.lightning.cluster import check_cluster, missing_tasks
from analyzer.frameworks.lightning.log import BAR_LABEL, BAR_TOTAL, PATTERNS, observe_lightning, refused_batches
from analyzer.launch.devices import check_enough
from analyzer.launch.model import Launch, Layout
from analyzer.logs.model import Log
from analyzer.planning.eras import Era
from analyzer.planning.errors import require_positive
from analyzer.planning.framework import Framework, Match, Reading
from analyzer.planning.log_notes import LogNotes
from analyzer.planning.observed import Comparison, Observed
from analyzer.planning.plan import Inputs, Plan
from analyzer.planning.setup import Doubt, Setup
from analyzer.planning.warnings import SETTING_HAS_NO_EFFECT, SURPRISING_COUNT
from analyzer.python.program import Program
from analyzer.settings.store import Settings, as_number
from analyzer.values import Origin, Value, ceil, floor, smallest

if TYPE_CHECKING:
    from analyzer.frameworks.lightning.data_module import DataModule

_DEFAULTS = {DEVICES: "auto", NODES: 1, ACCUMULATION: 1, STEPS: -1, "trainer.check_val_every_n_epoch": 1}
_REFUSED_BATCHES = "lightning.refused_batches"
_FALLBACK_EPOCHS = 1000
_SPLITS = frozenset({"random_split", "train_test_split", "Subset"})
_SPLIT_KEY = r"split|(train|val|valid|validation|test|holdout)_(frac|ratio|pct|percent|size)"
_OTHER_FRACTION = r"prob|dropout|noise|mask|aug|mean|std|scale|weight|alpha|jitter|smooth|mixup|flip|crop"
_OWN_STEPPING = frozenset({"automatic_optimization"})
_OWN_LOADING = frozenset({"drop_last", "sampler", "batch_sampler", "IterableDataset"})


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LightningSetup(Setup):
    # None where no loader was found in the code. The settings are then read by their usual names.
    data_module: DataModule | None


class Lightning(Framework):
    log_patterns = PATTERNS
    bar_label = BAR_LABEL
    bar_spans_run = False

    def recognise(self, launch: Launch, entry: Program | None) -> Match:
        if not arguments.fits(launch, entry):
            return Match.NO
        return Match.CERTAIN if arguments.uses_cli(entry) else Match.LIKELY

    def recognise_recipe(self, recipe: Mapping[str, Value]) -> Match:
        return Match.LIKELY if arguments.is_recipe(recipe) else Match.NO

    def recognise_log(self, log: Log) -> Match:
        return (
            Match.LIKELY if any("` in Lightning" in one.message for one in log.crashes) else super().recognise_log(log)
        )

    def read(self, launch: Launch, program: Program | None) -> Setup:
        settings, failures = arguments.read_settings(launch, program)
        layout = launch.layout
        if launch.launcher == "python" or launch.has_settings_only:
            layout, too_many = _own_layout(launch, settings.with_defaults(_DEFAULTS))
            failures += too_many
        data_module = _data_module(program, settings)
        doubted = _OWN_STEPPING if data_module else _OWN_STEPPING | _OWN_LOADING
        own = sorted(doubted & program.names) if program else []
        return LightningSetup(
            data_module=data_module,
            launch=launch,
            program=program,
            settings=settings,
            layout=layout,
            failures=tuple(failures),
            doubt=Doubt(f"{program.path} uses {own[0]}, and may count in its own way") if program and own else None,
            setting_names=(EPOCHS, LIMIT, VALIDATION),
            micro_batch_key=data_module.training.batch_size.key if data_module else _usual_batch_key(settings),
            accumulation_key=ACCUMULATION,
            layout_keys={"nodes": NODES, "gpus_per_node": DEVICES},
        )

    def _is_before(self, era: Era, release: str) -> bool:
        return any(era.before(package.name, release) for package in self.packages)

    def plan(self, inputs: Inputs, era: Era) -> Plan:
        plan = Plan(inputs.settings.with_defaults(_DEFAULTS))
        settings, entry = plan.settings, inputs.setup.program
        devices = plan.add(
            "devices", arguments.device_count(settings, inputs.layout.visible_gpus), unit="devices", show=False
        )
        nodes = plan.add("nodes", settings.number(NODES, "nodes"))
        world = devices if nodes.data == 1 else devices * nodes
        world = plan.add_gpus(world if world.known else inputs.layout.world_size, show=True)
        plan.add("data_parallel_size", world)
        plan.add("updates_per_step", Value(1, Origin.DEFAULT))
        data_module = LightningSetup.of(inputs.setup).data_module
        size = plan.add("micro_batch_size", require_positive(plan, _batch_size(plan, inputs)))
        passes = plan.add("grad_accumulation_steps", require_positive(plan, settings.number(ACCUMULATION)))
        plan.add("prompts_per_step", plan.add("samples_per_step", world * size * passes))
        rows = plan.add_rows(inputs, _training_rows(plan, inputs))
        if data_module is None:
            plan.row_filter = Value(True, Origin.ASSUMED, key="a split in the data module")
        batches = _loader_batches(plan, inputs, data_module) if data_module else _batches(plan, rows)
        batches = plan.add("batches_per_epoch", batches, "batches per epoch", "batches")
        per_epoch = plan.add("steps_per_epoch", batches if passes.data == 1 else ceil(batches / passes), unit="steps")
        plan.add("total_steps", _total(settings, per_epoch), unit="steps", show=True)
        if not self._is_before(era, "2.1"):
            plan.failures += check_cluster(plan, inputs.launch)
        # A split leaves fewer rows, so a setting that is too large or too small for all of them is so for those too.
        most = batches if rows.known or data_module else _batches(plan, inputs.rows.of("rows"))
        checks.check_intervals(plan, inputs.logged.get(_REFUSED_BATCHES, most))
        plan.failures[:0] = checks.refused_settings(settings, entry, era)
        return plan

    def warnings(self, reading: Reading) -> Iterator[Finding]:
        launch, entry = reading.setup.launch, reading.setup.program
        yield from missing_tasks(reading.plan, launch)
        yield from _limits(reading.plan)
        total = reading.plan["total_steps"]
        # The entry script may give the trainer limits of its own.
        has_own = entry is not None and "trainer_defaults" in entry.names and not arguments.is_followed(entry)
        if not has_own and any(leaf.key == EPOCHS and leaf.origin is Origin.DEFAULT for leaf in total.leaves()):
            yield SURPRISING_COUNT.finding(
                f"nothing limits the steps or the epochs, so Lightning trains for {_FALLBACK_EPOCHS} epochs",
                [Location(launch.program.span)],
                [f"set --{EPOCHS} or --{STEPS}"],
                subject=EPOCHS,
            )
        passes, observed = reading.plan["grad_accumulation_steps"], reading.observed
        if observed and (passes.number or 1) > 1 and observed.trained and reading.agrees:
            message = f"the bar counts one GPU's micro-batches: {passes} of them make one optimizer step"
            if _is_step_limited(reading.inputs.settings):
                message += "; its total counts steps, so it runs past 100%"
            yield SURPRISING_COUNT.finding(message, locate_all(passes, observed["last_step"]), subject="bar")

    def read_log(self, notes: LogNotes, setup: Setup) -> None:
        settings = setup.settings.with_defaults(_DEFAULTS)
        passes = settings.number(ACCUMULATION).integer
        if (batches := refused_batches(notes.crashes)) is not None:
            notes.facts[_REFUSED_BATCHES] = batches
        bars = self.training_bars(notes.log)
        observe_lightning(notes, bars, passes if passes and passes > 0 else None, _is_step_limited(settings))

    def compare(self, plan: Plan, observed: Observed, era: Era) -> Iterator[Comparison]:
        planned, logged = plan["batches_per_epoch"], observed[BAR_TOTAL]
        # Up to 1.9 the bar counts the validation batches too.
        if planned.known and logged.known and not self._is_before(era, "2.0"):
            yield Comparison("batches_per_epoch", planned, logged, planned.data == logged.data, "batches per epoch")
        planned, logged = plan["total_steps"], observed["last_step"]
        if observed.finished and planned.known and logged.known and planned.data == logged.data:
            yield Comparison("total_steps", planned, logged, True, "total steps")


def _own_layout(launch: Launch, settings: Settings) -> tuple[Layout, list[Failure]]:
    """The processes that Lightning starts by itself, and a failure if the GPUs are too few for them."""
    visible = launch.layout.visible_gpus
    layout = Layout.of(settings.number(NODES), arguments.device_count(settings, visible), visible)
    # Under Slurm each task may be shown only its own GPU.
    if launch.job is not None or settings.text("trainer.accelerator") == "cpu":
        return layout, []
    checked = check_enough(launch._replace(layout=layout, failures=()), f"--{DEVICES} {{}}")
    return layout, [one._replace(signatures=("But your machine only has",)) for one in checked.failures]


def _is_step_limited(settings: Settings) -> bool:
    return (settings.number(STEPS).number or 0) > 0 and (settings.number(EPOCHS).number or 0) <= 0


def _data_module(entry: Program | None, settings: Settings) -> DataModule | None:
    training = entry.training if entry and arguments.is_followed(entry) else None
    if training is None or training.rows is None:
        return None
    from analyzer.frameworks.lightning.data_module import DataModule

    return DataModule.of(training, settings)


def _usual_batch_key(settings: Settings) -> str:
    return "model.batch_size" if BATCH not in settings and "model.batch_size" in settings else BATCH


def _batch_size(plan: Plan, inputs: Inputs) -> Value:
    setup = LightningSetup.of(inputs.setup)
    if setup.data_module is None:
        return plan.settings.number(setup.micro_batch_key, "per device")
    sums = setup.data_module.sums(inputs.settings, inputs.rows, plan["world_size"])
    size = sums(sums.training.batch_size)
    return size if size.operands else size.of("per device")


def _training_rows(plan: Plan, inputs: Inputs) -> Value:
    """Only the data module's code says what a split leaves for training."""
    setup, settings, rows = LightningSetup.of(inputs.setup), plan.settings, inputs.rows.of("rows")
    used: set[str] = set()
    if setup.data_module and (recorded := setup.data_module.training.rows) is not None:
        used = {leaf.key for leaf in recorded.leaves()}
        rows = setup.data_module.sums(inputs.settings, rows, plan["world_size"])(recorded)
    elif setup.program and not _SPLITS.isdisjoint(setup.program.names):
        return Value.unknown(f"the rows that the split in {setup.program.path} leaves", unit="rows")
    given = {**(setup.program.settings if setup.program else {}), **settings.given}
    key = next((key for key, value in given.items() if key not in used and _may_split(key, value)), None)
    return rows if key is None else Value.unknown(f"the rows that {key} leaves", unit="rows")


def _may_split(key: str, value: Value) -> bool:
    """Any fraction of the data module's may be a split, whatever its name, unless that says what else it is."""
    number = as_number(value).number
    if not number or not key.startswith("data."):
        return False
    return bool(re.search(_SPLIT_KEY, key)) or (0 < number < 1 and not re.search(_OTHER_FRACTION, key))


def _loader_batches(plan: Plan, inputs: Inputs, data_module: DataModule) -> Value:
    def batches(is_limited: bool) -> Value:
        sums = data_module.sums(inputs.settings, inputs.rows, plan["world_size"], is_limited)
        training = sums.training
        assert training.rows is not None and training.shape.length is not None
        sums.fix(training.rows, plan["train_rows"])
        sums.fix(training.batch_size, plan["micro_batch_size"])
        return sums(training.shape.length)

    if is_share(plan.settings.number(LIMIT)):
        plan.quantities[checks.UNLIMITED_BATCHES] = batches(is_limited=False)
    return batches(is_limited=True)


def _batches(plan: Plan, rows: Value) -> Value:
    settings, world, size = plan.settings, plan["world_size"], plan["micro_batch_size"]
    for key in ("trainer.overfit_batches", "trainer.fast_dev_run"):
        if key in settings and settings.switch(key) is not False and settings.number(key).number != 0:
            return Value.unknown(f"the batches under {key}")
    if "trainer.use_distributed_sampler" in settings and not settings.switch("trainer.use_distributed_sampler"):
        return Value.unknown("the length of the data module's own sampler")
    share = rows if world.data == 1 else ceil(rows / world)
    batches = (
        share // size if "data.drop_last" in settings and settings.switch("data.drop_last") else ceil(share / size)
    )
    if LIMIT not in settings or settings.is_set(LIMIT) is False:
        return batches
    plan.quantities[checks.UNLIMITED_BATCHES] = batches
    limit = settings.number(LIMIT)
    return floor(batches * limit) if is_share(limit) else smallest(batches, limit.of("at most"))


def _total(settings: Settings, per_epoch: Value) -> Value:
    steps, epochs = settings.number(STEPS, "max_steps"), settings.number(EPOCHS, "epochs")
    has_steps = steps.number is None or steps.number >= 0
    if settings.is_set(EPOCHS) is False and not has_steps and not settings.is_set("trainer.max_time"):
        epochs = Value(_FALLBACK_EPOCHS, Origin.DEFAULT, key=EPOCHS).of("epochs by default")
    elif settings.is_set(EPOCHS) is False or epochs.number == -1:
        return steps if has_steps else Value.unknown("a limit on the steps or the epochs")
    return smallest(per_epoch * epochs, steps) if has_steps else per_epoch * epochs


def _limits(plan: Plan) -> Iterator[Finding]:
    settings = plan.settings
    limit, steps, epochs = settings.number(LIMIT), settings.number(STEPS), settings.number(EPOCHS)
    if limit.data == 1 and not is_share(limit):
        yield SURPRISING_COUNT.finding(
            "a limit of 1 is one batch per epoch", locate(limit), ["write 1.0 for all of them"], subject=LIMIT
        )
    length = (plan["steps_per_epoch"] * epochs).number
    if length and steps.number and min(length, steps.number) > 0 and length != steps.number:
        loser, winner = (epochs, steps) if steps.number < length else (steps, epochs)
        yield SETTING_HAS_NO_EFFECT.finding(
            f"the run ends at the first limit, and {winner.key} is reached after {plan['total_steps']} steps",
            [*locate(loser, "is never reached"), *locate(winner, "decides the length")],
            severity=Severity.NOTE,
            subject="limits",
        )
