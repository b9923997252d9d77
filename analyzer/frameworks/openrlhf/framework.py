"""OpenRLHF's training programs, `openrlhf.cli.train_*`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from analyzer.findings import Finding
from analyzer.frameworks.deepspeed.framework import logged_identity
from analyzer.frameworks.openrlhf import OPENRLHF
from analyzer.frameworks.openrlhf.arguments import Arguments, programs
from analyzer.frameworks.openrlhf.checks import check_ray, refused_flags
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
from analyzer.frameworks.openrlhf.names import Flags, Spelling
from analyzer.frameworks.openrlhf.steps import add_epochs, add_rollouts, data_names, episode_bar
from analyzer.frameworks.openrlhf.warnings import openrlhf_warnings
from analyzer.launch.model import Launch, Layout
from analyzer.logs.model import Bar, Log
from analyzer.planning.eras import Era
from analyzer.planning.flag_values import UNRECOGNISED
from analyzer.planning.framework import Framework, Match, Reading
from analyzer.planning.log_notes import LogNotes
from analyzer.planning.observed import Comparison, Observed
from analyzer.planning.plan import Inputs, Plan
from analyzer.planning.setup import Doubt, Setup
from analyzer.planning.validation import read_copy
from analyzer.python.program import Program
from analyzer.releases import Range
from analyzer.settings.store import Settings
from analyzer.values import Origin, Value

# The program that a lone log's bar shows.
_LOGGED_PROGRAM = "openrlhf.program"
# The Episode bar's length, which is planned only for a log that shows it, since it tells releases apart.
_EPISODE_LENGTH = "episode_length"
_STRATEGY_FILE = "openrlhf/utils/deepspeed/deepspeed.py"
_SIZES = (
    "rollout_batch_size",
    "n_samples_per_prompt",
    "actor_num_nodes",
    "actor_num_gpus_per_node",
    "ring_attn_size",
    "ds_tensor_parallel_size",
    "max_epochs",
    "num_episodes",
)
_OWN_PROGRAM = Doubt("the program is not one of OpenRLHF's, and may count in its own way", covers_failures=True)
_MODULE = r"openrlhf[./]cli[./]train_(\w+)(?:\.py)?$"


def _program(launch: Launch) -> str:
    match = re.search(_MODULE, launch.program.text)
    return match[1] if match and match[1] in programs() else ""


def _guessed_program(launch: Launch) -> str:
    """For flags that come without their command, or with a fork's."""
    text = " ".join(word.text for word in launch.arguments)
    if launch.has_command and "--rollout_batch_size" in text:
        return "ppo" if launch.layout.distributed else "ppo_ray"
    if launch.has_command:
        return "dpo" if "--beta" in text else "sft"
    return "ppo_ray" if re.search(r"--(rollout|actor|vllm)[._]", text) else "dpo" if "beta " in text else "sft"


def _is_descendant(launch: Launch) -> bool:
    """Forks rename the package and add programs, and keep the flags."""
    flags = {word.text.partition("=")[0] for word in launch.arguments}
    is_tool = re.search("eval|infer|generat", launch.program.text.rpartition("/")[2])
    return flags >= {"--pretrain", "--train_batch_size", "--micro_train_batch_size"} and not is_tool


def _with_own_defaults(settings: Settings, launch: Launch, program: Program | None) -> Settings:
    """What a fork's program leaves out has that program's default, or is unknown."""
    parsed = program.settings if program else {}
    own = settings.changed({key: parsed[key] for key in _SIZES if key in parsed and key not in settings})
    own.gaps = own.gaps or (f"the defaults of {launch.program.text}",)
    return own


def _copy_at_hand(launch: Launch, program: Program | None) -> tuple[str, ...]:
    """The program has been found already, so its path does not start from the folder that the script has moved to."""
    if program is None:
        return ()
    package = program.path.rpartition("openrlhf/cli/")[0]
    paths = (os.path.abspath(program.path), os.path.abspath(package + _STRATEGY_FILE), _STRATEGY_FILE)
    return read_copy(launch.workspace, paths)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _RlhfSetup(Setup):
    arguments: Arguments
    spelling: Spelling
    # The program and its DeepSpeed strategy, where the project holds a copy of them.
    validation: tuple[str, ...]
    # Whether the program is a fork's own, which shares only the sums with OpenRLHF's.
    is_own_program: bool


def _spelling(setup: Setup, logged: Mapping[str, Value]) -> Spelling:
    spelling = _RlhfSetup.of(setup).spelling
    return Spelling(str(logged[_LOGGED_PROGRAM]), spelling.is_dotted) if _LOGGED_PROGRAM in logged else spelling


class OpenRlhf(Framework):
    log_patterns = (STEP, DUMP)
    bar_spans_run = False

    def recognise(self, launch: Launch, entry: Program | None) -> Match:
        is_help = any(word.text in ("-h", "--help") for word in launch.arguments)
        if is_help:
            return Match.NO
        return Match.CERTAIN if _program(launch) else Match.LIKELY if _is_descendant(launch) else Match.NO

    def recognise_log(self, log: Log) -> Match:
        is_in_traceback = any("openrlhf/cli/train_" in frame for crash in log.crashes for frame in crash.frames)
        has_records = any("✨" in hit.text or "actor_lr" in hit.text for hit in log.all(STEP.name))
        return Match.LIKELY if bars(log, f"{EPOCH_BAR}|{EPISODE_BAR}") or has_records or is_in_traceback else Match.NO

    def read(self, launch: Launch, program: Program | None) -> Setup:
        name = _program(launch) or _guessed_program(launch)
        arguments = Arguments(launch, program, name)
        spelling = Spelling(name, arguments.is_dotted)
        settings = arguments.read.settings().with_defaults(spelling.defaults(Era({OPENRLHF: Range()})))
        if arguments.read.opaque and spelling.key("train_batch_size") not in settings:
            settings.gaps = tuple(need for word in arguments.read.opaque for need in word.needs) or ("the other flags",)
        if is_own_program := launch.has_command and not _program(launch) and _is_descendant(launch):
            settings = _with_own_defaults(settings, launch, program)
        flags = Flags(Plan(settings), spelling)
        paths = flags.get(data_names(flags)[0])
        doubts = (
            Doubt(f"no release has {flag.spelling}, and a fork may count in its own way", covers_failures=True)
            for flag in arguments.foreign
        )
        sizes = ("nodes", "gpus_per_node") if name == "ppo_ray" else ()
        return _RlhfSetup(
            launch=launch,
            program=program,
            settings=settings,
            layout=launch.layout,
            failures=() if is_own_program else tuple(arguments.failures),
            doubt=_OWN_PROGRAM if is_own_program else next(doubts, None),
            data_paths=[paths.but(data=path.strip()) for path in paths.data.split(",")]
            if isinstance(paths.data, str)
            else (),
            setting_names=[key for key in arguments.stock.settings if ("." in key) == spelling.is_dotted],
            micro_batch_key=spelling.key("micro_train_batch_size"),
            layout_keys={size: spelling.key(f"actor_num_{size}") for size in sizes},
            arguments=arguments,
            spelling=spelling,
            is_own_program=is_own_program,
            validation=_copy_at_hand(launch, program),
        )

    def plan(self, inputs: Inputs, era: Era) -> Plan:
        setup, spelling = _RlhfSetup.of(inputs.setup), _spelling(inputs.setup, inputs.logged)
        absences = [] if setup.is_own_program else setup.arguments.absences(era)
        if absences:
            # Releases that refuse the command need not be told apart.
            era = era.copy()
        plan = Plan(inputs.settings.with_defaults(spelling.defaults(era)))
        flags = Flags(plan, spelling)
        (add_rollouts if spelling.has_rollouts else add_epochs)(flags, inputs, era)
        if spelling.has_rollouts and _EPISODE_LENGTH in inputs.logged:
            plan.quantities[_EPISODE_LENGTH] = episode_bar(flags, era)
        if setup.is_own_program:
            return plan
        if spelling.program == "ppo_ray":
            check_ray(flags, era)
        plan.failures[:0] = [*absences, *refused_flags(flags, era, setup.validation)]
        return plan

    def training_bars(self, log: Log) -> Sequence[Bar]:
        return bars(log, EPISODE_BAR) or bars(log, EPOCH_BAR)

    def _read_bar(self, bar: Bar, notes: LogNotes, setup: Setup) -> None:
        """Neither bar counts steps in every release, so each is read with the launch's own batch sizes."""
        is_episode = bool(re.fullmatch(EPISODE_BAR, bar.label))
        if setup.launch.is_unseen:
            notes.facts[_LOGGED_PROGRAM] = Value("ppo_ray" if is_episode else "sft", Origin.OBSERVED, (bar.span,))
        if notes["world_size"].known:
            setup = replace(
                setup, layout=Layout.total(notes["world_size"], setup.layout.nodes, setup.layout.visible_gpus)
            )
        plan = self.plan(Inputs(setup, Value.unknown(), Value.unknown(), logged=notes.facts), Era({OPENRLHF: Range()}))
        spelling = _spelling(setup, notes.facts)
        if is_episode == spelling.has_rollouts:
            (read_episode_bar if is_episode else read_epoch_bar)(bar, notes, Flags(plan, spelling))

    def read_log(self, notes: LogNotes, setup: Setup) -> None:
        if notes.bar:
            self._read_bar(notes.bar, notes, setup)
        read_dump(notes)
        if notes["bar_length"].known and not notes["train_rows"].known:
            notes.facts[_EPISODE_LENGTH] = notes["bar_length"]
        if _spelling(setup, notes.facts).program == "ppo_ray":
            # Under Ray, a process count may be that of the critic or of a vLLM engine.
            notes.quantities.pop("world_size", None)
        elif numbers := logged_identity(notes.log):
            notes.put("world_size", numbers[3])
        refusals = " ".join(crash.message for crash in notes.crashes if UNRECOGNISED in crash.message).split()
        arguments = _RlhfSetup.of(setup).arguments
        notes.failures += (arguments.unknown(flag) for flag in arguments.foreign if flag.spelling in refusals)

    def compare(self, plan: Plan, observed: Observed, era: Era) -> Iterator[Comparison]:
        """The bar's own length decides. The steps that were worked out from it rest on the script's batch sizes."""
        logged, steps = observed["bar_length"], observed["steps_per_epoch"]
        planned = plan[_EPISODE_LENGTH]
        if logged.known and planned.known and not observed["train_rows"].known:
            yield Comparison("bar_length", planned, logged, planned.number == logged.number, "the Episode bar")
        if steps.known and (planned := plan["steps_per_epoch"]).known:
            agrees, label = planned.number == steps.number, plan.label("steps_per_epoch")
            yield Comparison("steps_per_epoch", planned, steps, agrees, label, decisive=False)

    def warnings(self, reading: Reading) -> Iterable[Finding]:
        if _RlhfSetup.of(reading.setup).is_own_program:
            return ()
        flags = Flags(reading.plan, _spelling(reading.setup, reading.inputs.logged))
        return openrlhf_warnings(reading, flags, reading.setup.launch.program.span)
