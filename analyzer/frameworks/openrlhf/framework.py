"""OpenRLHF's training programs, `openrlhf.cli.train_*`."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from analyzer.findings import Finding
from analyzer.frameworks.deepspeed.framework import logged_identity
from analyzer.frameworks.openrlhf.arguments import Arguments, tables
from analyzer.frameworks.openrlhf.checks import check_ray, check_sft
from analyzer.frameworks.openrlhf.log import (
    DUMP,
    EPISODE_BAR,
    EPOCH_BAR,
    STEP,
    bars,
    read_dump,
    read_episode_bar,
    read_epoch_bar,
)
from analyzer.frameworks.openrlhf.names import OPENRLHF, PACKAGE, Flags, Spelling
from analyzer.frameworks.openrlhf.steps import add_epochs, add_rollouts, data_names, episode_bar
from analyzer.frameworks.openrlhf.warnings import review
from analyzer.launch.model import Basis, Launch, Layout
from analyzer.logs.model import Bar, Log
from analyzer.planning.eras import Era
from analyzer.planning.flag_values import UNRECOGNISED
from analyzer.planning.framework import Framework, Match, Reading
from analyzer.planning.observed import Comparison, Observed
from analyzer.planning.plan import Inputs, Plan
from analyzer.python.entry import EntryScript
from analyzer.releases import Range
from analyzer.settings.store import Settings
from analyzer.values import Value

_MODULE = r"openrlhf[./]cli[./]train_(\w+)(?:\.py)?$"


def _program(launch: Launch) -> str:
    match = re.search(_MODULE, launch.program.text)
    return match[1] if match and match[1] in tables() else ""


def _guessed_program(launch: Launch) -> str:
    """For flags that come without their command."""
    text = " ".join(word.text for word in launch.arguments)
    return "ppo_ray" if re.search(r"--(rollout|actor|vllm)[._]", text) else "dpo" if "beta " in text else "sft"


class OpenRlhf(Framework):
    name = "openrlhf"
    title = "OpenRLHF"
    packages = (PACKAGE,)
    log_patterns = (STEP, DUMP)
    bar_spans_run = False
    bare_command = ("deepspeed", "--module", "openrlhf.cli.train")

    def __init__(self, launch: Launch, entry: EntryScript | None) -> None:
        super().__init__(launch, entry)
        program = _program(launch) or _guessed_program(launch)
        self._arguments = arguments = Arguments(launch, entry, program)
        self._spelling = spelling = Spelling(program, arguments.is_dotted)
        self.settings = arguments.read.settings()
        self.settings.defaults = spelling.defaults(Era({OPENRLHF: Range()}))
        if arguments.read.opaque and spelling.key("train_batch_size") not in self.settings:
            needs = tuple(need for word in arguments.read.opaque for need in word.needs)
            self.settings.gaps = needs or ("the other flags",)
        self.failures += arguments.failures
        self.micro_batch_key = spelling.key("micro_train_batch_size")
        if program == "ppo_ray":
            self.layout_keys = {size: spelling.key(f"actor_num_{size}") for size in ("nodes", "gpus_per_node")}
        if arguments.foreign:
            self.doubt = f"no release has {arguments.foreign[0].spelling}, and a fork may count in its own way"

    @classmethod
    def recognise(cls, launch: Launch, entry: EntryScript | None) -> Match:
        is_help = any(word.text in ("-h", "--help") for word in launch.arguments)
        return Match.CERTAIN if _program(launch) and not is_help else Match.NO

    @classmethod
    def recognise_log(cls, log: Log) -> Match:
        is_in_traceback = any("openrlhf/cli/train_" in frame for crash in log.crashes for frame in crash.frames)
        has_records = any("✨" in hit.text or "actor_lr" in hit.text for hit in log.all(STEP.name))
        return Match.LIKELY if bars(log, f"{EPOCH_BAR}|{EPISODE_BAR}") or has_records or is_in_traceback else Match.NO

    def setting_names(self) -> Collection[str]:
        return [key for key in self._arguments.table if ("." in key) == self._spelling.is_dotted]

    def data_paths(self, settings: Settings) -> Sequence[Value]:
        flags = Flags(Plan(settings), self._spelling)
        paths = flags.get(data_names(flags)[0])
        return [paths.but(data=path.strip()) for path in paths.data.split(",")] if isinstance(paths.data, str) else ()

    def plan(self, inputs: Inputs, era: Era) -> Plan:
        absences = self._arguments.absences(era)
        if absences:
            # Releases that refuse the command need not be told apart.
            era = era.copy()
        plan = Plan(inputs.settings.with_defaults(self._spelling.defaults(era)))
        flags = Flags(plan, self._spelling)
        (add_rollouts if self._spelling.has_rollouts else add_epochs)(flags, inputs, era)
        if check := {"sft": check_sft, "ppo_ray": check_ray}.get(self._spelling.program):
            check(flags, era)
        plan.failures = [
            *absences,
            *(found._replace(certain=found.certain and not self.doubt) for found in plan.failures),
        ]
        return plan

    def training_bars(self, log: Log) -> Sequence[Bar]:
        return bars(log, EPISODE_BAR) or bars(log, EPOCH_BAR)

    def read_bar(self, bar: Bar, observed: Observed) -> None:
        """Neither bar counts steps in every release, so each is read with the launch's own batch sizes."""
        is_episode = bool(re.fullmatch(EPISODE_BAR, bar.label))
        if self.launch.basis is Basis.LOG:
            self._spelling.program = "ppo_ray" if is_episode else "sft"
        layout, logged = self.layout, observed["world_size"]
        if logged.known:
            layout = Layout.total(logged, layout.nodes, layout.visible_gpus)
        plan = self.plan(Inputs(self.settings, layout, Value.unknown(), Value.unknown()), Era({OPENRLHF: Range()}))
        if is_episode == self._spelling.has_rollouts:
            (read_episode_bar if is_episode else read_epoch_bar)(bar, observed, Flags(plan, self._spelling))

    def observe(self, observed: Observed) -> None:
        read_dump(observed)
        if self._spelling.program == "ppo_ray":
            # Under Ray, a process count may be that of the critic or of a vLLM engine.
            observed.quantities.pop("world_size", None)
        elif numbers := logged_identity(observed.log):
            observed.put("world_size", numbers[3])
        refusals = " ".join(crash.message for crash in observed.crashes if UNRECOGNISED in crash.message).split()
        for flag in self._arguments.foreign:
            if flag.spelling in refusals:
                self.failures.append(self._arguments.unknown(flag, certain=True))

    def compare(self, plan: Plan, observed: Observed, era: Era) -> Iterator[Comparison]:
        """The bar's own length decides. The steps that were worked out from it rest on the script's batch sizes."""
        logged, steps = observed["bar_length"], observed["steps_per_epoch"]
        if self._spelling.has_rollouts and logged.known and not observed["train_rows"].known:
            planned = episode_bar(Flags(plan, self._spelling), era)
            if planned.known:
                yield Comparison("bar_length", planned, logged, planned.number == logged.number, "the Episode bar")
        if steps.known and (planned := plan["steps_per_epoch"]).known:
            agrees, label = planned.number == steps.number, plan.label("steps_per_epoch")
            yield Comparison("steps_per_epoch", planned, steps, agrees, label, decisive=False)

    def review(self, reading: Reading) -> Iterable[Finding]:
        return review(reading, Flags(reading.plan, self._spelling), self.launch.program.span)
