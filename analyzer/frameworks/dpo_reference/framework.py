"""The reference DPO trainer's sums and start-up checks.

From `get_batch_iterator` in preference_datasets.py, `slice_and_move_batch_for_device` in utils.py and
`BasicTrainer.train` in trainers.py, at f8b8c0f. The copy in OpenMOSS/Say-I-Dont-Know (a476845) counts alike.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from analyzer.findings import Finding
from analyzer.frameworks.dpo_reference import config as hydra
from analyzer.frameworks.dpo_reference.log import OWN_PATTERNS, PATTERNS, in_steps, read_log
from analyzer.frameworks.dpo_reference.seed import SEED_REFUSED, has_stock_seeding, interpreter_failures, seed_failure
from analyzer.frameworks.dpo_reference.warnings import dpo_warnings, overrun_help, stray_settings
from analyzer.launch.model import Launch, Layout
from analyzer.logs.model import Crash, Log
from analyzer.planning.eras import Era
from analyzer.planning.errors import (
    BATCH_NOT_DIVISIBLE,
    MISSING_SETTING,
    SETTINGS_CONFLICT,
    failure,
    require_positive,
    spelt_out,
)
from analyzer.planning.framework import Framework, Match, Reading, log_has
from analyzer.planning.log_notes import LogNotes
from analyzer.planning.observed import Comparison, Observed
from analyzer.planning.plan import Inputs, Plan
from analyzer.planning.setup import Doubt, Setup
from analyzer.python.program import Program
from analyzer.settings.hydra.arguments import only_reports
from analyzer.settings.hydra.config import Config
from analyzer.source import HOLE
from analyzer.values import Origin, Value, at_least, ceil, smallest

_TRAINERS = ("trainer=FSDPTrainer", "trainer=BasicTrainer", "trainer=TensorParallelTrainer")
_OWN_WORDS = (
    *("exp_name=", "datasets=[", "loss=dpo", "loss=sft", "loss.beta=", "n_examples=", "sample_during_eval="),
    *("model.archive=", "model.block_name=", "model.fsdp_policy_mp=", "model=blank_model"),
)
_COUNTING_KEYS = ("n_epochs", "n_examples", "batch_size", "gradient_accumulation_steps", "trainer")
_ONE = Value(1, Origin.DEFAULT)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _DpoSetup(Setup):
    config: Config
    has_stock_seeding: bool


class DpoReference(Framework):
    log_patterns = PATTERNS

    def recognise(self, launch: Launch, entry: Program | None) -> Match:
        words = [word.text for word in launch.arguments]
        if (launch.has_command and launch.launcher != "python") or only_reports(launch.arguments):
            return Match.NO
        if entry:
            is_trainer = {"hydra", "trainers"} <= entry.imports and "worker_main" in entry.names
            return Match.CERTAIN if is_trainer else Match.NO
        own_words = sum(word.startswith(_OWN_WORDS) or word in _TRAINERS for word in words)
        is_alike = own_words >= 2 or hydra.has_own_config(launch)
        is_named = launch.is_excerpt or "train" in launch.program.text.rpartition("/")[2]
        return Match.LIKELY if is_alike and is_named else Match.NO

    def recognise_log(self, log: Log) -> Match:
        return Match.LIKELY if log_has(log, OWN_PATTERNS) else Match.NO

    def read(self, launch: Launch, program: Program | None) -> Setup:
        config = hydra.read_settings(launch)
        has_all_overrides = not any(HOLE in word.text.partition("=")[0] for word in launch.arguments)
        # FSDPTrainer starts a rank for each GPU that it sees.
        gpus = launch.layout.visible_gpus
        doubt = Doubt(
            "the launch has keys that the stock trainer lacks, and a copy may count in its own way",
            covers_failures=True,
        )
        return _DpoSetup(
            launch=launch,
            program=program,
            settings=config.settings,
            layout=Layout.of(_ONE, gpus, gpus, distributed=False),
            failures=tuple(config.failures or hydra.config_failures(config, has_all_overrides)),
            findings=(*config.findings, *stray_settings(config)),
            doubt=doubt if config.absent and hydra.foreign_keys(config) else None,
            setting_names=hydra.KEYS | config.file_keys,
            accumulation_key="gradient_accumulation_steps",
            config=config,
            has_stock_seeding=has_stock_seeding(launch),
        )

    def read_log(self, notes: LogNotes, setup: Setup) -> None:
        read_log(notes)
        config = _DpoSetup.of(setup).config
        if not notes["last_step"].known:
            batch = setup.settings.with_defaults(hydra.DEFAULTS).number("batch_size")
            notes.put("last_step", in_steps(notes["samples_seen"], batch))
        for crash in notes.crashes:
            if SEED_REFUSED in crash.message:
                notes.failures.append(seed_failure())
            refused = (key for key in hydra.foreign_keys(config) if f"override '{key}'" in crash.message)
            notes.failures += (hydra.lacking_key(config, key) for key in refused if config.absent)

    def plan(self, inputs: Inputs, era: Era) -> Plan:
        plan = Plan(inputs.settings.with_defaults(hydra.DEFAULTS))
        setup = _DpoSetup.of(inputs.setup)
        config = setup.config
        unit = "prompts" if str(hydra.chosen(config, "loss")) == "sft" else "pairs"
        trainer = plan.settings.get("trainer")
        is_sharded = "FSDP" in str(trainer)
        world = plan.add_gpus(inputs.layout.world_size if is_sharded or not trainer.known else _ONE)
        plan.add("data_parallel_size", world)
        batch = _add_batch(plan, world, unit)
        _add_schedule(plan, plan.add_rows(inputs, inputs.rows.of(unit)), batch)
        model = hydra.chosen(config, "model")
        is_blank = str(model) == "blank_model" or "model.block_name" in config.file_keys
        if is_sharded and is_blank and plan.settings.is_set("model.block_name") is False:
            message = "FSDPTrainer needs model.block_name"
            values = (trainer, *([model] if model.spans else []), plan.settings.get("model.block_name"))
            help = ["name the model's layer class, as in model.block_name=LlamaDecoderLayer"]
            plan.failures.append(
                failure(MISSING_SETTING, message, values, ["must specify model.block_name"], help=help)
            )
        if setup.has_stock_seeding:
            plan.failures += interpreter_failures(setup.launch, era)
        return plan

    def compare(self, plan: Plan, observed: Observed, era: Era) -> Iterator[Comparison]:
        """Every step prints a line, so the last one before the closing line is the total."""
        total, last = plan["total_steps"], observed["last_step"]
        if observed.finished and total.known and last.known:
            yield Comparison("last_step", total, last, total.number == last.number, "steps")
            if total.number != last.number:
                yield Comparison("end", total, last.but(spans=(observed.finished,)), False, "steps at the end")
        for key in (key for key in _COUNTING_KEYS if key in observed.settings):
            planned, logged = plan.settings.get(key), observed.settings[key]
            if planned.known and planned.origin is not Origin.OBSERVED and planned.data != logged.data:
                # A copy whose config is not at hand may have other defaults.
                is_read = key in plan.settings or bool(planned.spans)
                yield Comparison(key, planned, logged, False, key, certain=is_read)

    def warnings(self, reading: Reading) -> Iterable[Finding]:
        return dpo_warnings(reading)

    def explain(self, reading: Reading, problem: Crash | Comparison) -> Iterable[str]:
        return overrun_help(reading) if isinstance(problem, Comparison) else ()


def _add_batch(plan: Plan, world: Value, unit: str) -> Value:
    settings = plan.settings
    batch = require_positive(plan, settings.number("batch_size", unit))
    passes = require_positive(plan, settings.number("gradient_accumulation_steps", "gradient accumulation"))
    passes = plan.add("grad_accumulation_steps", passes)
    slices = (passes * world).of("slices")
    micro = plan.add("micro_batch_size", batch // (passes * world))
    trained = micro * passes * world
    is_whole = trained.number in (None, batch.number)
    plan.add("prompts_per_step", batch, f"{unit} consumed per step", show=not is_whole)
    plan.add("samples_per_step", batch if is_whole else trained, show=not is_whole)
    plan.add("updates_per_step", _ONE)
    if not world.known and (batch // passes).data == 0:
        # More GPUs only make the slices smaller.
        slices = passes
    if plan.can_check(BATCH_NOT_DIVISIBLE, batch, slices) and (batch // slices).data == 0:
        message = f"a batch of {batch.with_unit()} cannot be split into {spelt_out(slices)}: each would be empty"
        signatures = ("ZeroDivisionError", "cannot reshape tensor of 0 elements")
        plan.failures.append(failure(BATCH_NOT_DIVISIBLE, message, (batch, slices), signatures, subject="slices"))
    return batch


def _add_schedule(plan: Plan, rows: Value, batch: Value) -> None:
    settings = plan.settings
    epochs, examples = settings.number("n_epochs", "epochs"), settings.number("n_examples", "examples")
    has_epochs, has_examples = (settings.is_set(key) is not False for key in ("n_epochs", "n_examples"))
    epoch = plan.add("steps_per_epoch", rows // batch.of(f"{batch.unit} per step"))
    limits = [epoch * epochs] if has_epochs else []
    limits += [_steps_for(examples, rows, batch, epoch)] if has_examples else []
    if not limits:
        message, absent = (
            "n_epochs and n_examples are both null",
            (settings.get("n_epochs"), settings.get("n_examples")),
        )
        plan.failures.append(failure(MISSING_SETTING, message, absent, ["Must specify either n_epochs or n_examples"]))
    plan.add("total_steps", smallest(*limits) if len(limits) > 1 else next(iter(limits), Value.unknown()), show=True)
    every = settings.number("eval_every", "examples")
    if plan.add("steps_per_checkpoint", every // batch, show=False).data == 0:
        message = f"eval_every={every} is less than a batch of {batch}, so it is rounded down to 0 and then divided by"
        plan.failures.append(failure(SETTINGS_CONFLICT, message, (every, batch), ["modulo by zero"]))
    plan.add("warmup_steps", settings.number("warmup_steps"))


def _steps_for(examples: Value, rows: Value, batch: Value, epoch: Value) -> Value:
    """The steps until `n_examples` are drawn. Those that an epoch's last, partial batch drops count too."""
    if epoch.data == 0:
        return Value.unknown()
    full_epochs = ceil((examples - epoch * batch) / rows).of("full epochs")
    if full_epochs.number is not None and full_epochs.number <= 0:
        return at_least(ceil(examples / batch), 1)
    return full_epochs * epoch + at_least(ceil((examples - full_epochs * rows) / batch), 1)
