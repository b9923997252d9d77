"""The reference DPO trainer's sums and start-up checks.

From `get_batch_iterator` in preference_datasets.py, `slice_and_move_batch_for_device` in utils.py and
`BasicTrainer.train` in trainers.py, at f8b8c0f. The copy in OpenMOSS/Say-I-Dont-Know (a476845) counts alike.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

from analyzer.findings import Finding
from analyzer.frameworks.dpo_reference import config as hydra
from analyzer.frameworks.dpo_reference.log import OWN_PATTERNS, PATTERNS, in_steps, read_log
from analyzer.frameworks.dpo_reference.seed import PYTHON, SEED_REFUSED, interpreter_failures, seed_failure
from analyzer.frameworks.dpo_reference.warnings import overrun_help, review, stray_settings
from analyzer.launch.model import Launch, Layout
from analyzer.logs.model import Log
from analyzer.planning.eras import Era
from analyzer.planning.errors import (
    BATCH_NOT_DIVISIBLE,
    MISSING_SETTING,
    SETTINGS_CONFLICT,
    failure,
    require_positive,
    spelt_out,
)
from analyzer.planning.framework import Framework, Match, Reading
from analyzer.planning.observed import Comparison, Observed
from analyzer.planning.plan import Inputs, Plan
from analyzer.python.entry import EntryScript
from analyzer.settings.hydra.arguments import only_reports
from analyzer.source import HOLE
from analyzer.values import Origin, Value, at_least, ceil, smallest

_TRAINERS = ("trainer=FSDPTrainer", "trainer=BasicTrainer", "trainer=TensorParallelTrainer")
_OWN_WORDS = (
    *("exp_name=", "datasets=[", "loss=dpo", "loss=sft", "loss.beta=", "n_examples=", "sample_during_eval="),
    *("model.archive=", "model.block_name=", "model.fsdp_policy_mp=", "model=blank_model"),
)
_COUNTING_KEYS = ("n_epochs", "n_examples", "batch_size", "gradient_accumulation_steps", "trainer")
_ONE = Value(1, Origin.DEFAULT)


class DpoReference(Framework):
    name = "dpo-reference"
    title = "Reference DPO trainer"
    packages = (PYTHON,)
    log_patterns = PATTERNS
    accumulation_key = "gradient_accumulation_steps"

    def __init__(self, launch: Launch, entry: EntryScript | None) -> None:
        super().__init__(launch, entry)
        self._config = config = hydra.read_settings(launch)
        self.settings = config.settings
        self.findings += (*config.findings, *stray_settings(config))
        has_all_overrides = not any(HOLE in word.text.partition("=")[0] for word in launch.arguments)
        self.failures += config.failures or hydra.config_failures(config, has_all_overrides)
        # FSDPTrainer starts a rank for each GPU that it sees.
        gpus = launch.layout.visible_gpus
        self.layout = Layout.of(_ONE, gpus, gpus, distributed=False)
        self._is_sft = str(hydra.chosen(config, "loss")) == "sft"
        if config.absent and hydra.foreign_keys(config):
            self.doubt = "the launch has keys that the stock trainer lacks, and a copy may count in its own way"

    @classmethod
    def recognise(cls, launch: Launch, entry: EntryScript | None) -> Match:
        words = [word.text for word in launch.arguments]
        if launch.launcher != "python" or only_reports(launch.arguments):
            return Match.NO
        if entry:
            is_trainer = {"hydra", "trainers"} <= entry.imports and "worker_main" in entry.names
            return Match.CERTAIN if is_trainer else Match.NO
        own_words = sum(word.startswith(_OWN_WORDS) or word in _TRAINERS for word in words)
        is_alike = own_words >= 2 or hydra.has_own_config(launch)
        return Match.LIKELY if is_alike and "train" in launch.program.text.rpartition("/")[2] else Match.NO

    @classmethod
    def recognise_log(cls, log: Log) -> Match:
        return Match.LIKELY if any(log.all(pattern.name) for pattern in OWN_PATTERNS) else Match.NO

    def setting_names(self) -> Collection[str]:
        return hydra.KEYS | self._config.file_keys

    def observe(self, observed: Observed) -> None:
        read_log(observed)
        if not observed["last_step"].known:
            batch = self.settings.with_defaults(hydra.DEFAULTS).number("batch_size")
            observed.put("last_step", in_steps(observed["samples_seen"], batch))
        for crash in observed.crashes:
            if SEED_REFUSED in crash.message:
                self.failures.append(seed_failure())
            refused = (key for key in hydra.foreign_keys(self._config) if f"override '{key}'" in crash.message)
            self.failures += (hydra.lacking_key(self._config, key) for key in refused if self._config.absent)

    def plan(self, inputs: Inputs, era: Era) -> Plan:
        plan = Plan(inputs.settings.with_defaults(hydra.DEFAULTS))
        unit = "prompts" if self._is_sft else "pairs"
        trainer = plan.settings.get("trainer")
        is_sharded = "FSDP" in str(trainer)
        world = plan.add("world_size", inputs.layout.world_size if is_sharded or not trainer.known else _ONE)
        plan.add("data_parallel_size", world)
        batch = _add_batch(plan, world, unit)
        _add_schedule(plan, plan.add_rows(inputs, inputs.rows.of(unit)), batch)
        model = hydra.chosen(self._config, "model")
        is_blank = str(model) == "blank_model" or "model.block_name" in self._config.file_keys
        if is_sharded and is_blank and plan.settings.is_set("model.block_name") is False:
            message = "FSDPTrainer needs model.block_name"
            values = (trainer, *([model] if model.spans else []), plan.settings.get("model.block_name"))
            help = ["name the model's layer class, as in model.block_name=LlamaDecoderLayer"]
            plan.failures.append(
                failure(MISSING_SETTING, message, values, ["must specify model.block_name"], help=help)
            )
        plan.failures += interpreter_failures(self.launch, era)
        if self.doubt:
            plan.failures = [found._replace(certain=False) for found in plan.failures]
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
                is_read = key in plan.settings or key in self._config.file_keys
                yield Comparison(key, planned, logged, False, key, certain=is_read)

    def review(self, reading: Reading) -> Iterable[Finding]:
        return review(reading, self.layout.visible_gpus)

    def mismatch_help(self, reading: Reading) -> Iterable[str]:
        return overrun_help(reading)


def _add_batch(plan: Plan, world: Value, unit: str) -> Value:
    settings = plan.settings
    batch = require_positive(plan, settings.number("batch_size", unit))
    passes = require_positive(plan, settings.number("gradient_accumulation_steps", "accumulation"))
    passes = plan.add("grad_accumulation_steps", passes)
    slices = (passes * world).of("slices")
    micro = plan.add("micro_batch_size", batch // (passes * world), f"{unit} a pass")
    trained = micro * passes * world
    is_whole = trained.number in (None, batch.number)
    plan.add("prompts_per_step", batch, f"{unit} used up a step", show=not is_whole)
    plan.add("samples_per_step", batch if is_whole else trained, f"{unit} trained a step", show=not is_whole)
    plan.add("updates_per_step", _ONE)
    if not world.known and (batch // passes).data == 0:
        # More GPUs only make the slices smaller.
        slices = passes
    if plan.can_check(BATCH_NOT_DIVISIBLE, batch, slices) and (batch // slices).data == 0:
        message = f"a batch of {batch.with_unit()} cannot be cut into {spelt_out(slices)}: each would be empty"
        signatures = ("ZeroDivisionError", "cannot reshape tensor of 0 elements")
        plan.failures.append(failure(BATCH_NOT_DIVISIBLE, message, (batch, slices), signatures, subject="slices"))
    return batch


def _add_schedule(plan: Plan, rows: Value, batch: Value) -> None:
    settings = plan.settings
    epochs, examples = settings.number("n_epochs", "epochs"), settings.number("n_examples", "examples")
    has_epochs, has_examples = (settings.is_set(key) is not False for key in ("n_epochs", "n_examples"))
    epoch = plan.add("steps_per_epoch", rows // batch)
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
