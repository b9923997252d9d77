"""torchtitan, which trains for a number of steps on a stream of packed tokens."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from analyzer.findings import Absence, Failure, Finding
from analyzer.frameworks.torchtitan import TORCHTITAN, config, steps
from analyzer.frameworks.torchtitan.log import BANNER, PATTERNS, STEP, observe_torchtitan
from analyzer.launch.model import Launch, Layout
from analyzer.logs.model import Log
from analyzer.planning.eras import Era
from analyzer.planning.errors import lacking_setting
from analyzer.planning.flag_values import UNRECOGNISED
from analyzer.planning.framework import Framework, Match, Reading
from analyzer.planning.log_notes import LogNotes
from analyzer.planning.plan import Inputs, Plan
from analyzer.planning.setup import Doubt, Setup
from analyzer.planning.warnings import warmup_outlasts_run
from analyzer.python.program import Program
from analyzer.settings.flags import Flag
from analyzer.values import Origin, Value

_STOCK_PROGRAM = r"(^|/)torchtitan[./]train(\.py)?$"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _TitanSetup(Setup):
    # The flags that name a section, such as --training.steps.
    overrides: tuple[Flag, ...]


class Torchtitan(Framework):
    log_patterns = PATTERNS

    def recognise(self, launch: Launch, entry: Program | None) -> Match:
        keys = {flag.key for flag in config.read_arguments(launch).flags}
        if any(key.endswith(("help", "create_seed_checkpoint", "print_config")) for key in keys):
            return Match.NO
        if re.search(_STOCK_PROGRAM, launch.program.text):
            return Match.CERTAIN
        trains = launch.is_excerpt or re.search(r"train(\.py)?$", launch.program.text)
        return Match.CERTAIN if trains and config.CONFIG_FILE in keys else Match.NO

    def recognise_log(self, log: Log) -> Match:
        return Match.LIKELY if log.all(BANNER) or log.all(STEP) else Match.NO

    def read(self, launch: Launch, program: Program | None) -> Setup:
        flags = config.read_arguments(launch)
        settings, failures = config.read_settings(launch, flags)
        layout, doubt = launch.layout, None
        if layout.distributed is False:
            # Without a launcher it runs only in the modes that pretend to have $NGPU processes.
            layout = Layout.unknown("the number of processes")
        if any(key.startswith("fault_tolerance.") for key in settings.given):
            doubt = Doubt("fault tolerance joins several launches into one run")
        if launch.has_command and not re.search(_STOCK_PROGRAM, launch.program.text):
            doubt = Doubt("this is not torchtitan's own trainer, and may count in its own way", covers_failures=True)
        return _TitanSetup(
            launch=launch,
            program=program,
            settings=settings,
            layout=layout,
            failures=tuple(failures),
            doubt=doubt,
            setting_names=config.NUMBERS,
            micro_batch_key=config.key_of(settings, config.LOCAL_BATCH),
            overrides=tuple(flag for flag in flags.flags if "." in flag.key),
        )

    def plan(self, inputs: Inputs, era: Era) -> Plan:
        plan = Plan(inputs.settings.with_defaults(config.NUMBERS | {"checkpoint.interval": 500}))
        settings = plan.settings
        plan.failures += _removed_flags(_TitanSetup.of(inputs.setup), era)
        plan.add_gpus(inputs.layout.world_size)
        plan.add("updates_per_step", Value(1, Origin.DEFAULT))
        steps.add_mesh(plan, era)
        if steps.counts_tokens(plan, era):
            steps.add_batch_of_tokens(plan)
        else:
            steps.add_batch_of_sequences(plan, era)
        plan.add("total_steps", settings.number(config.STEPS, "steps"), show=True)
        if (warmup := config.key_of(settings, config.WARMUP)) in settings:
            plan.add("warmup_steps", settings.number(warmup, "steps"))
        if any(
            key in settings and settings.switch(key) for key in ("checkpoint.enable", "checkpoint.enable_checkpoint")
        ):
            plan.add("steps_per_checkpoint", settings.number("checkpoint.interval"))
        return plan

    def read_log(self, notes: LogNotes, setup: Setup) -> None:
        observe_torchtitan(notes)

    def warnings(self, reading: Reading) -> Iterator[Finding]:
        return warmup_outlasts_run(reading)


def _removed_flags(setup: _TitanSetup, era: Era) -> Iterator[Failure]:
    """The style of the command names the release. It is a fault only where other evidence names a later one."""
    if "module" in setup.settings:
        era.requires(TORCHTITAN, "0.3")
    file = next((flag for flag in setup.overrides if flag.key == config.CONFIG_FILE), None)
    if (flag := file or next(iter(setup.overrides), None)) is None:
        return
    removal = "0.3" if file else "0.4"
    era.requires(TORCHTITAN, before=removal)
    if era.since(TORCHTITAN, removal):
        help = ["write the settings in a Python function, and name it with --module and --config"]
        signatures = ["--module is required", "required: --module", UNRECOGNISED]
        why = f"was removed in torchtitan {removal}"
        yield lacking_setting(
            flag.spelling, flag.value(), why, signatures, absence=Absence.REMOVED, certain=True, help=help
        )
