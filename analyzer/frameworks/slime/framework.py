"""slime, where a step is a rollout. It passes the flags that it does not know on to Megatron-LM."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from analyzer.findings import Failure, Finding, Location, Severity, locate_all
from analyzer.frameworks.megatron import CORE, arguments, checks, model, steps
from analyzer.frameworks.megatron.parsing import flag_names
from analyzer.frameworks.slime import SLIME
from analyzer.frameworks.slime.log import DUMP, PATTERNS, ROLLOUT, observe_slime
from analyzer.frameworks.slime.steps import UPDATE_BATCH, add_rollouts, add_updates, has_own_sampling
from analyzer.launch.model import Launch, Layout
from analyzer.logs.model import Log
from analyzer.own_copy import declared_anywhere
from analyzer.planning.eras import Era
from analyzer.planning.errors import BATCH_NOT_DIVISIBLE, SETTINGS_CONFLICT, require_positive
from analyzer.planning.flag_values import check_whole_numbers, hidden_flags
from analyzer.planning.framework import Framework, Match, Reading
from analyzer.planning.log_notes import LogNotes
from analyzer.planning.plan import Inputs, Plan
from analyzer.planning.project_settings import undeclared_settings
from analyzer.planning.setup import Doubt, Setup
from analyzer.planning.validation import read_copy, refusals
from analyzer.planning.warnings import SETTING_HAS_NO_EFFECT
from analyzer.python.program import Program
from analyzer.releases import Range
from analyzer.settings.checker.wording import Given
from analyzer.settings.flags import Flags
from analyzer.settings.store import Settings
from analyzer.values import Origin, Value

_NODES, _GPUS = "actor_num_nodes", "actor_num_gpus_per_node"
_DEFAULTS = arguments.DEFAULTS | {_NODES: 1, _GPUS: 8, "n_samples_per_prompt": 1, "micro_batch_size": 1}
_OWN_NUMBERS = frozenset(
    {_NODES, _GPUS, "rollout_batch_size", "n_samples_per_prompt", "num_rollout", "num_epoch", "num_steps_per_rollout"}
)
_TELLING_FLAGS = frozenset({"--actor-num-nodes", "--actor-num-gpus-per-node", "--hf-checkpoint", "--num-rollout"})
# slime's image holds a patched commit of Megatron-LM, and not a release. This release is the nearest to it.
_MEGATRON = Range.parse("==0.16")
# The parser makes a flag of each option of SGLang and its router, with these prefixes.
_PASSED_ON = ("sglang_", "router_", "vllm_")
_COPY_FILES = ("slime/utils/arguments.py", "slime/backends/sglang_utils/arguments.py")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _SlimeSetup(Setup):
    # The start-up validation of the project's own copy of slime, if it has one.
    validation: tuple[str, ...]


class Slime(Framework):
    dashed_flags = True
    log_patterns = PATTERNS

    def recognise(self, launch: Launch, entry: Program | None) -> Match:
        flags = arguments.read_arguments(launch).spellings
        if not flags.isdisjoint(("--debug-rollout-only", "--help")):
            return Match.NO
        is_slime = "--rollout-batch-size" in flags and not flags.isdisjoint(_TELLING_FLAGS)
        return Match.CERTAIN if is_slime else Match.NO

    def recognise_log(self, log: Log) -> Match:
        # The log has Megatron-LM's lines too, so this must outrank them.
        return Match.CERTAIN if log.all(ROLLOUT) or log.all(f"{DUMP}.actor_num_gpus_per_node") else Match.NO

    def read(self, launch: Launch, program: Program | None) -> Setup:
        flags = arguments.read_arguments(launch)
        settings = flags.settings()
        settings.gaps = hidden_flags(flags)
        if is_wrapped := _is_wrapper(launch, program):
            settings.gaps += (f"the flags that {launch.program.text} adds",)
        sizes = settings.with_defaults(_DEFAULTS)
        failures = check_whole_numbers(flags, _OWN_NUMBERS | arguments.WHOLE_NUMBERS)
        data = settings.given.get("prompt_data")
        config = settings.given.get("custom_config_path")
        return _SlimeSetup(
            launch=launch,
            program=program,
            settings=settings,
            layout=Layout.of(sizes.number(_NODES), sizes.number(_GPUS), Value.unknown("--gpus")),
            failures=() if is_wrapped else (*failures, *_colocated_async(launch, settings)),
            findings=tuple(_undeclared_flags(launch, flags)) if program and not is_wrapped else (),
            doubt=None if config is None else Doubt("--custom-config-path may replace any setting", config),
            data_paths=[] if data is None else [data],
            setting_names=_OWN_NUMBERS | arguments.WHOLE_NUMBERS,
            micro_batch_key="micro_batch_size",
            layout_keys={"nodes": _NODES, "gpus_per_node": _GPUS},
            validation=read_copy(launch.workspace, _COPY_FILES),
        )

    def plan(self, inputs: Inputs, era: Era) -> Plan:
        plan = Plan(inputs.settings.with_defaults(_DEFAULTS))
        settings = plan.settings
        plan.failures += refusals(SLIME, SLIME, settings, era, _SlimeSetup.of(inputs.setup).validation)
        nodes = require_positive(plan, settings.number(_NODES, "nodes"))
        gpus = require_positive(plan, settings.number(_GPUS, "GPUs" if nodes.data == 1 else "GPUs per node"))
        plan.add_gpus(gpus if nodes.data == 1 else nodes * gpus)
        # Under FSDP, which 0.2 offers, Megatron's flags and checks play no part.
        uses_megatron = str(settings.given.get("train_backend", "megatron")) == "megatron"
        if uses_megatron:
            _add_megatron(plan)
        else:
            context = settings.number("context_parallel_size", "context parallel")
            plan.add("data_parallel_size", plan["world_size"] / context)
        add_rollouts(plan, inputs)
        add_updates(plan, era)
        updates = plan["total_steps"] * plan["samples_per_step"] // plan[UPDATE_BATCH]
        if uses_megatron and updates.number != 0:
            checks.check_warmup(plan, updates.of("updates"), "iters", "updates")
        return plan

    def read_log(self, notes: LogNotes, setup: Setup) -> None:
        observe_slime(notes)
        # A process count in the log may be that of an SGLang engine.
        notes.quantities.pop("world_size", None)

    def warnings(self, reading: Reading) -> Iterator[Finding]:
        plan = reading.plan
        samples, batch = plan["samples_per_step"], plan[UPDATE_BATCH]
        dropped = (samples - plan["updates_per_step"] * batch).number
        if dropped and not plan.failures and not has_own_sampling(plan):
            yield BATCH_NOT_DIVISIBLE.finding(
                f"each rollout drops {dropped} of its {samples} samples, which do not fill a global batch of {batch}",
                locate_all(batch, samples),
                severity=Severity.WARNING,
                subject="rollout",
            )
        # Megatron refuses the pair only beside --train-iters, which slime works out after that check.
        if both := checks.two_warmups(plan.settings, "iters"):
            message = "--lr-warmup-iters is ignored, because --lr-warmup-fraction is given too"
            yield SETTING_HAS_NO_EFFECT.finding(
                message, locate_all(*reversed(both)), ["keep one of them"], Severity.WARNING, "warmup"
            )


def _is_wrapper(launch: Launch, program: Program | None) -> bool:
    """Whether the program only takes some of slime's flags, and then puts the real command together."""
    is_trainer = "train" in launch.program.text.rpartition("/")[2]
    return program is not None and not is_trainer and not any("--actor-num" in word.text for word in launch.arguments)


def _undeclared_flags(launch: Launch, flags: Flags) -> list[Finding]:
    """Only a copy of slime, which may have another name, says which flags there are beside Megatron-LM's."""
    if not declared_anywhere(launch.workspace, ["rollout_batch_size"]):
        return []
    own = (flag for flag in flags.flags if flag.spelling.startswith("--") and not flag.key.startswith(_PASSED_ON))
    given = (Given(flag.key, flag.spelling, flag.value()) for flag in own)
    return undeclared_settings(given, flag_names(), "Megatron-LM", launch.workspace)


def _colocated_async(launch: Launch, settings: Settings) -> Iterator[Failure]:
    if launch.program.text.rpartition("/")[2] == "train_async.py" and "colocate" in settings:
        places = [*locate_all(settings.get("colocate")), Location(launch.program.span)]
        message = "train_async.py generates while it trains, so it cannot share GPUs under --colocate"
        help = ["remove --colocate and set --rollout-num-gpus, or run train.py"]
        yield Failure(SETTINGS_CONFLICT.finding(message, places, help), ("olocation is not supported for async",))


def _add_megatron(plan: Plan) -> None:
    """The parallel groups, and Megatron-LM's checks of the model under the settings that slime forces."""
    era = Era({CORE: _MEGATRON})
    steps.add_groups(plan, era)
    model.check_splits(plan, era)
    model.check_shapes(plan)
    forced: dict[str, int] = {"use_distributed_optimizer": True, "bf16": "fp16" not in plan.settings}
    forced |= dict.fromkeys(("seq_length", "max_position_embeddings"), 4096)
    if "release_train" in plan.settings:
        forced["save_interval"] = 1
    settings = plan.settings.changed({key: Value(data, Origin.DEFAULT) for key, data in forced.items()})
    plan.failures += refusals("megatron", CORE, settings, era)
