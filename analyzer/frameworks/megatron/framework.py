"""Megatron-LM, which fixes the global batch and works the accumulation out."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import ClassVar

from analyzer.findings import Finding
from analyzer.frameworks.megatron import arguments, checks, steps
from analyzer.frameworks.megatron.checkout import copied_releases
from analyzer.frameworks.megatron.log import (
    ITERATION,
    PATTERNS,
    TOKENS,
    compare_megatron,
    explain_refusal,
    observe_megatron,
)
from analyzer.frameworks.megatron.stages import CORE
from analyzer.frameworks.megatron.warnings import review_megatron
from analyzer.launch.model import Launch, Layout
from analyzer.logs.model import Crash, Log, LogPattern
from analyzer.planning.eras import Era, Fork, Package
from analyzer.planning.flag_values import check_whole_numbers, hidden_flags
from analyzer.planning.framework import Framework, Match, Reading
from analyzer.planning.observed import Comparison, Observed
from analyzer.planning.plan import Inputs, Plan
from analyzer.python.entry import EntryScript
from analyzer.settings.store import Settings
from analyzer.values import Origin, Value

_DEEPSPEED = Fork("megatron-deepspeed", "a fork with DeepSpeed", sure=True)
_REFUSALS = ("data parallel size (", "total_model_size", "eval_micro_batch_size")
# These take settings from a file that is not read.
_OTHER_SOURCES = {"yaml_cfg": "the --yaml-cfg file", "use_checkpoint_args": "the checkpoint's settings"}


class Megatron(Framework):
    name = "megatron"
    title = "Megatron-LM"
    dashed_flags = True
    packages: ClassVar[tuple[Package, ...]] = (Package(CORE, "0.4", "0.19"),)
    log_patterns: ClassVar[tuple[LogPattern, ...]] = PATTERNS
    bare_command: ClassVar[tuple[str, ...]] = ("python", "pretrain_gpt.py")
    micro_batch_key = "micro_batch_size"

    def __init__(self, launch: Launch, entry: EntryScript | None) -> None:
        super().__init__(launch, entry)
        self._is_stock = arguments.is_stock_program(launch)
        self._copy = copied_releases(launch.workspace)
        self.settings = self.read_settings()
        self.layout = self.launch.layout

    @classmethod
    def recognise(cls, launch: Launch, entry: EntryScript | None) -> Match:
        if not arguments.trains(launch, arguments.read_arguments(launch)):
            return Match.NO
        is_sure = arguments.is_stock_program(launch) or (entry and "megatron" in entry.imports)
        return Match.CERTAIN if is_sure else Match.LIKELY

    @classmethod
    def recognise_log(cls, log: Log) -> Match:
        names = (ITERATION, "megatron.layout", "megatron.total", f"megatron.dump.{steps.TENSOR}")
        is_refused = any(sign in crash.message for crash in log.crashes for sign in _REFUSALS)
        return Match.LIKELY if is_refused or any(map(log.all, names)) else Match.NO

    def read_settings(self) -> Settings:
        launch = self.launch
        flags = arguments.read_arguments(launch)
        settings = flags.settings()
        settings.gaps = (*hidden_flags(flags), *(need for key, need in _OTHER_SOURCES.items() if key in settings))
        if arguments.trains(launch, flags):
            self.failures += check_whole_numbers(flags, arguments.WHOLE_NUMBERS)
        else:
            settings.gaps += (f"the settings that {launch.program.text} makes",)
        job = launch.job
        if launch.launcher == "python" and job and job.under_srun and not launch.layout.world_size.known:
            layout = Layout.total(job.tasks, job.nodes, launch.layout.visible_gpus)
            self.launch = launch._replace(layout=layout).assuming("that each of srun's tasks is a rank")
        return settings

    def forks(self, observed: Observed | None) -> Sequence[Fork]:
        is_fork = not arguments.FORK_FLAGS.isdisjoint(self.settings.given) or (observed and observed.log.all(TOKENS))
        return [_DEEPSPEED] if is_fork or (self.entry and "deepspeed" in self.entry.imports) else ()

    def setting_names(self) -> Collection[str]:
        return arguments.WHOLE_NUMBERS

    def defaults(self, era: Era) -> dict[str, object]:
        return dict(arguments.DEFAULTS)

    def plan(self, inputs: Inputs, era: Era) -> Plan:
        if self._copy:
            era.requires(CORE, *self._copy)
        plan = Plan(inputs.settings.with_defaults(self.defaults(era)))
        plan.add("world_size", inputs.layout.world_size)
        plan.add("updates_per_step", Value(1, Origin.DEFAULT))
        steps.add_groups(plan, era)
        steps.add_batch(plan, era)
        self.add_length(plan, inputs, era)
        # The fork can count its schedule in tokens.
        if not any(key in plan.settings for key in ("lr_decay_tokens", "lr_warmup_tokens", "train_tokens")):
            checks.add_warmup(plan)
        if era.fork is None:
            checks.check_model(plan, era)
        # A copy with entry scripts of its own is a fork, whose checks may differ.
        if self._copy and not self._is_stock:
            plan.failures = [failure._replace(certain=False) for failure in plan.failures]
        return plan

    def add_length(self, plan: Plan, inputs: Inputs, era: Era) -> None:
        """Adds the iterations and the checkpoints, with the checks of the flags that give them."""
        settings = plan.settings
        plan.failures += checks.check_flags(settings, era, self._is_stock and era.fork is None)
        plan.failures += checks.check_units(settings, era)
        steps.add_iterations(plan, era)
        if "save" in settings:
            plan.add("steps_per_checkpoint", settings.number("save_interval"))

    def review(self, reading: Reading) -> Iterator[Finding]:
        return review_megatron(reading)

    def crash_help(self, crash: Crash) -> Iterable[str]:
        return explain_refusal(crash.message)

    def observe(self, observed: Observed) -> None:
        observe_megatron(observed)
        # The iteration lines are in the last rank's log, and the dump is in the first one's.
        if not observed["total_steps"].known and (limit := observed.settings.get("train_iters", Value(None))).number:
            observed.put("total_steps", limit)

    def compare(self, plan: Plan, observed: Observed, era: Era) -> Iterable[Comparison]:
        return compare_megatron(plan, observed, era)
