"""Megatron-LM, which fixes the global batch and works the accumulation out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from analyzer.findings import Failure, Finding
from analyzer.frameworks.megatron import CORE, arguments, checks, model, steps
from analyzer.frameworks.megatron.checkout import copied_releases
from analyzer.frameworks.megatron.forks import megatron_forks
from analyzer.frameworks.megatron.log import (
    ITERATION,
    PATTERNS,
    compare_megatron,
    explain_refusal,
    observe_megatron,
)
from analyzer.frameworks.megatron.parsing import check_flags, has_unlisted_flags
from analyzer.frameworks.megatron.warnings import megatron_warnings
from analyzer.launch.model import Launch, Layout
from analyzer.logs.model import Crash, Log
from analyzer.planning.eras import Era, Fork
from analyzer.planning.flag_values import hidden_flags
from analyzer.planning.framework import Framework, Match, Reading
from analyzer.planning.log_notes import LogNotes
from analyzer.planning.observed import Comparison, Observed
from analyzer.planning.plan import Inputs, Plan
from analyzer.planning.setup import Setup
from analyzer.planning.validation import read_copy, refusals
from analyzer.python.program import Program
from analyzer.settings.checker.verdict import Verdict
from analyzer.settings.store import Settings
from analyzer.values import Origin, Value

_REFUSALS = ("data parallel size (", "total_model_size", "eval_micro_batch_size")
# These take settings from a file that is not read.
_OTHER_SOURCES = {"yaml_cfg": "the --yaml-cfg file", "use_checkpoint_args": "the checkpoint's settings"}
_VALIDATION_FILES = (
    "megatron/arguments.py",
    "megatron/training/arguments.py",
    "megatron/training/config/container.py",
    "megatron/core/model_parallel_config.py",
    "megatron/core/optimizer/optimizer_config.py",
    "megatron/core/optimizer_param_scheduler.py",
    "megatron/core/transformer/transformer_config.py",
)
_CONNECTIONS = "CUDA_DEVICE_MAX_CONNECTIONS"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MegatronSetup(Setup):
    micro_batch_key: str = "micro_batch_size"
    # Whether the entry script is one of Megatron-LM's own.
    is_stock: bool = False
    # False where a setting may have another source: a flag of a fork's, or a program that reads configs of its own.
    shows_all_settings: bool = False
    # The releases that the project's own copy may be, if it has one.
    copy: tuple[str, str] | None
    # The start-up validation of that copy.
    validation: tuple[str, ...] = ()
    # The flags that only some releases take.
    dated: Verdict = field(default_factory=Verdict)


class Megatron(Framework):
    dashed_flags = True
    log_patterns = PATTERNS

    def recognise(self, launch: Launch, entry: Program | None) -> Match:
        if not arguments.trains(launch, arguments.read_arguments(launch), arguments.is_stock_program(launch)):
            return Match.NO
        is_sure = arguments.is_stock_program(launch) or (entry and "megatron" in entry.imports)
        return Match.CERTAIN if is_sure else Match.LIKELY

    def recognise_log(self, log: Log) -> Match:
        names = (ITERATION, "megatron.layout", "megatron.total", f"megatron.dump.{steps.TENSOR}")
        is_refused = any(sign in crash.message for crash in log.crashes for sign in _REFUSALS)
        return Match.LIKELY if is_refused or any(map(log.all, names)) else Match.NO

    def read(self, launch: Launch, program: Program | None) -> Setup:
        flags = arguments.read_arguments(launch)
        is_stock = (launch.is_excerpt or arguments.is_stock_program(launch)) and not arguments.has_underscores(flags)
        settings = flags.settings()
        settings.gaps = (*hidden_flags(flags), *(need for key, need in _OTHER_SOURCES.items() if key in settings))
        copy, parsing = copied_releases(launch.workspace), Verdict()
        if arguments.trains(launch, flags, is_stock):
            parsing = check_flags(launch, flags, is_stock, has_copy=copy is not None)
        else:
            settings.gaps += (f"the settings that {launch.program.text} makes",)
        job = launch.job
        if launch.launcher == "python" and job and job.under_srun and not launch.layout.world_size.known:
            layout = Layout.total(job.tasks, job.nodes, launch.layout.visible_gpus)
            launch = launch._replace(layout=layout).assuming("that each of srun's tasks is a rank")
        return MegatronSetup(
            launch=launch,
            program=program,
            settings=settings,
            layout=launch.layout,
            failures=tuple(parsing.failures()),
            dated=parsing.where(lambda one: one.releases),
            setting_names=arguments.WHOLE_NUMBERS,
            is_stock=is_stock,
            shows_all_settings=is_stock and not launch.is_excerpt and not has_unlisted_flags(flags),
            copy=copy,
            validation=read_copy(launch.workspace, _VALIDATION_FILES) if copy else (),
        )

    def forks(self, setup: Setup, observed: Observed | None) -> Sequence[Fork]:
        return megatron_forks(setup, observed)

    def defaults(self, era: Era) -> dict[str, object]:
        return dict(arguments.DEFAULTS)

    def plan(self, inputs: Inputs, era: Era) -> Plan:
        setup = MegatronSetup.of(inputs.setup)
        if setup.copy:
            era.requires(CORE, *setup.copy)
        plan = Plan(inputs.settings.with_defaults(self.defaults(era)))
        plan.add_gpus(inputs.layout.world_size)
        plan.add("updates_per_step", Value(1, Origin.DEFAULT))
        steps.add_groups(plan, era)
        steps.add_batch(plan, era)
        self.add_length(plan, inputs, era)
        # The fork can count its schedule in tokens.
        if not any(key in plan.settings for key in ("lr_decay_tokens", "lr_warmup_tokens", "train_tokens")):
            checks.add_warmup(plan)
        if era.fork is None:
            model.check_splits(plan, era)
            model.check_sequence(plan, era)
        # A copy with entry scripts of its own is a fork, whose checks may differ.
        if setup.copy and not setup.is_stock:
            plan.failures = [failure._replace(certain=False) for failure in plan.failures]
        return plan

    def add_length(self, plan: Plan, inputs: Inputs, era: Era) -> None:
        """Adds the iterations and the checkpoints, with the checks of the flags that give them."""
        settings = plan.settings
        setup = MegatronSetup.of(inputs.setup)
        if setup.is_stock and era.fork is None:
            plan.failures += (*setup.dated.failures(era), *checks.check_required(settings))
        if era.fork is None:
            model.check_shapes(plan)
        plan.failures += _refused_flags(setup, settings, era)
        plan.failures += checks.check_units(settings, era)
        steps.add_iterations(plan, era)
        if "save" in settings:
            plan.add("steps_per_checkpoint", settings.number("save_interval"))

    def warnings(self, reading: Reading) -> Iterator[Finding]:
        return megatron_warnings(reading)

    def explain(self, reading: Reading, problem: Crash | Comparison) -> Iterable[str]:
        return explain_refusal(problem.message) if isinstance(problem, Crash) else ()

    def read_log(self, notes: LogNotes, setup: Setup) -> None:
        observe_megatron(notes)
        # The iteration lines are in the last rank's log, and the dump is in the first one's.
        if not notes["total_steps"].known and (limit := notes.settings.get("train_iters", Value(None))).number:
            notes.put("total_steps", limit)

    def compare(self, plan: Plan, observed: Observed, era: Era) -> Iterable[Comparison]:
        return compare_megatron(plan, observed, era)


def _refused_flags(setup: MegatronSetup, settings: Settings, era: Era) -> list[Failure]:
    """Another entry script may give the flags other defaults, and a fork that is not at hand may allow them."""
    if era.fork and not setup.validation:
        return []
    if connections := setup.launch.command.environment.get(_CONNECTIONS):
        settings = settings.changed({_CONNECTIONS: connections.value()})
    if not setup.shows_all_settings:
        settings = settings.changed({})
        settings.gaps = ("the other flags",)
    found = refusals("megatron", CORE, settings, era, setup.validation)
    return found if setup.is_stock else [one._replace(certain=False) for one in found]
