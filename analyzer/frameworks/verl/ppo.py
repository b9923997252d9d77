"""`verl.trainer.main_ppo` and the DAPO recipe: PPO, GRPO and their kin."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from analyzer.findings import Absence, Failure, Finding
from analyzer.frameworks.verl import crashes, log, names, steps, warnings, workers
from analyzer.frameworks.verl.batch import FSDP, MEGATRON, Loop, Step
from analyzer.frameworks.verl.checkout import locate_program, removed_checks, source_lacks
from analyzer.frameworks.verl.checks import validate
from analyzer.frameworks.verl.forks import verl_forks
from analyzer.frameworks.verl.keys import Defaults, Table, load_table
from analyzer.frameworks.verl.names import ACTOR, VERL
from analyzer.frameworks.verl.program import (
    Backend,
    Entry,
    VerlProgram,
    VerlSetup,
    has_override,
    module_of,
    read_program,
)
from analyzer.frameworks.verl.schedule import capped_rows, competing_limits
from analyzer.launch.checks.arguments import named_values
from analyzer.launch.model import Launch
from analyzer.logs.model import Crash, Log
from analyzer.planning.eras import Era, Fork
from analyzer.planning.errors import BATCH_NOT_DIVISIBLE, lacking_setting
from analyzer.planning.framework import Match, Reading, log_has
from analyzer.planning.log_notes import LogNotes
from analyzer.planning.observed import Comparison, Observed
from analyzer.planning.plan import Inputs, Plan
from analyzer.planning.setup import Setup
from analyzer.planning.warnings import warmup_outlasts_run
from analyzer.python.program import Program
from analyzer.releases import Range, release
from analyzer.settings.hydra.arguments import only_reports
from analyzer.settings.hydra.config import Config, HydraApp

_MAIN = Entry("ppo_trainer")
_SYNC = Entry("ppo_trainer", since="0.8", before="0.9", successor="verl.trainer.main_ppo")
_DAPO = Entry("dapo_trainer")
_OTHER = Entry("ppo_trainer", is_stock=False)
_ENGINE = "model_engine"
# By `actor.strategy` or `model_engine`.
_BACKENDS = {"fsdp": FSDP, "fsdp2": FSDP, "dp": FSDP, "megatron": MEGATRON}
# recipe/dapo/config/dapo_trainer.yaml, 0.4 to 0.7.0.
_DAPO_DEFAULTS = {
    names.GENERATED_BATCH: f"${{{names.BATCH}}}",
    names.FILTER_GROUPS: False,
    "algorithm.filter_groups.metric": None,
    "algorithm.filter_groups.max_num_gen_batches": 0,
}
# The recipe moved these under `reward.` along with verl's own reward keys.
_DAPO_REWARD_DEFAULTS = {
    "reward_model.overlong_buffer.enable": False,
    "reward_model.overlong_buffer.len": 0,
    "reward_model.overlong_buffer.penalty_factor": 0.0,
    "reward_model.overlong_buffer.log": False,
}
# What the log says of the backend and the loop, where the config or the script is not at hand.
_LOGGED_BACKEND, _LOGGED_DAPO = "verl.backend", "verl.dapo"
_TRAINER_MODULES = ("verl.trainer.ppo", "verl.trainer.main_ppo")
_NOT_TRAINING = ("main_generation", "main_eval", "merger")


@cache
def _table(is_megatron: bool, is_dapo: bool) -> Table:
    table = load_table("ppo_megatron" if is_megatron else "ppo")
    return table.extended(_DAPO_DEFAULTS).extended(_DAPO_REWARD_DEFAULTS, before="0.7.1") if is_dapo else table


def _kind(launch: Launch) -> Entry:
    module = module_of(launch)
    # Other frameworks have a program of this name too.
    if module.endswith("main_dapo") and ("recipe." in module or has_override(launch, "actor_rollout_ref.")):
        # Given one of PPO's configs, it lacks the keys that DAPO's adds.
        names = (one.text for one in named_values(launch.arguments) if one.name in ("config-name", "cn"))
        return _OTHER if any(name.startswith("ppo_") for name in names) else _DAPO
    if module.endswith("verl.trainer.main_ppo_sync"):
        return _SYNC
    return _MAIN if module.endswith("verl.trainer.main_ppo") or not launch.has_command else _OTHER


def _is_built_on_verl(entry: Program) -> bool:
    """verl may be one of a program's several backends, so its config must show it too, where that was composed."""
    has_keys = not entry.settings or any(key.startswith("actor_rollout_ref.") for key in entry.settings)
    return entry.hydra_app is not None and has_keys and not entry.imports.isdisjoint(_TRAINER_MODULES)


def _backend(is_dapo: bool, config: Config) -> Backend:
    engine = config.choices.get(_ENGINE)
    if not config.absent or f"{ACTOR}.strategy" in config.file_keys:
        name = _BACKENDS.get(str(config.settings.get(f"{ACTOR}.strategy")), "")
    elif engine is not None:
        name = _BACKENDS.get(str(engine), "")
    else:
        name = MEGATRON if any(MEGATRON in absent for absent in config.absent) else FSDP
    return Backend(name, _table(name == MEGATRON, is_dapo), bool(name))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _PpoSetup(VerlSetup):
    loop: Loop


def _loop(inputs: Inputs) -> Loop:
    loop = _PpoSetup.of(inputs.setup).loop
    return loop._replace(is_dapo=True) if _LOGGED_DAPO in inputs.logged else loop


def _step(plan: Plan, inputs: Inputs, era: Era) -> Step:
    logged = inputs.logged.get(_LOGGED_BACKEND)
    backend = VerlSetup.of(inputs.setup).backend if logged is None else _BACKENDS.get(str(logged), "")
    return Step(plan, inputs, era, _loop(inputs), backend)


def _is_modelled(setup: Setup) -> bool:
    """Some loops give the rollout GPUs of its own, and size their steps in other ways."""
    return VerlSetup.of(setup).kind.is_stock or not (
        ".experimental." in module_of(setup.launch) or has_override(setup.launch, "rollout.", "async_training.", "env.")
    )


def _add_sizes(step: Step, launch: Launch) -> None:
    """For a loop that is not modelled. Only the one-step-off-policy trainer is known to keep verl's batch."""
    is_one_step_off = "one_step_off" in module_of(launch)
    if is_one_step_off or step.agents is not None:
        step.plan.add("prompts_per_step", step.batch, "prompts per step", "prompts", show=True)
        sequences = step.sequences if step.trains_on_turns else step.batch * step.rollouts
        step.plan.add("samples_per_step", sequences, "sequences per step", "sequences", show=True)
    step.plan.failures.clear()
    step.plan.skip(BATCH_NOT_DIVISIBLE, f"{launch.program.text} has a training loop of its own")


class Ppo(VerlProgram):
    log_patterns = log.PPO
    bar_label = "Training Progress"

    def recognise(self, launch: Launch, entry: Program | None) -> Match:
        if any(name in module_of(launch) for name in _NOT_TRAINING) or only_reports(launch.arguments):
            return Match.NO
        if launch.has_command and _kind(launch).is_stock:
            return Match.CERTAIN
        return (
            Match.LIKELY
            if (entry and _is_built_on_verl(entry)) or has_override(launch, "actor_rollout_ref.")
            else Match.NO
        )

    def recognise_log(self, seen: Log) -> Match:
        is_own = log_has(seen, log.PPO_SIGNATURES)
        is_refused = any(map(crashes.is_own, seen.crashes))
        is_named = log.mentions(seen, r"actor_rollout_ref|main_ppo|ray_trainer|verl/workers|ppo_mini_batch|infer_tp")
        has_bar = any(bar.label == self.bar_label for bar in seen.bars)
        return Match.CERTAIN if is_own else Match.LIKELY if is_named or has_bar or is_refused else Match.NO

    def read(self, launch: Launch, program: Program | None) -> Setup:
        kind = _kind(launch)
        described = ("ppo_trainer", "ppo_megatron_trainer", *(("dapo_megatron_trainer",) if kind is _DAPO else ()))
        hydra = HydraApp(
            None, "config", kind.config_name, Defaults(_table(False, kind is _DAPO)), (_ENGINE,), described
        )
        setup = read_program(launch, program, kind, hydra, partial(_backend, kind is _DAPO))
        folder = locate_program(launch, program, hydra, kind.is_stock).folder
        lacks = partial(source_lacks, launch, folder)
        loop = Loop(
            is_dapo=kind is _DAPO,
            is_sync=kind is _SYNC,
            is_own=not kind.is_stock,
            has_kl_switch="algorithm.use_kl_in_reward" in setup.config.file_keys,
            fork_keys=tuple(sorted(key for key in setup.config.file_keys if not setup.table.has(key))),
            has_advantages=not lacks("ppo/ray_trainer.py", "compute_advantage"),
            refuses_cuda_graphs=not lacks("../workers/rollout/vllm_rollout/vllm_rollout_spmd.py", "disable CUDA graph"),
            removed_checks=removed_checks(launch, folder),
        )
        layout_keys = {"nodes": names.NODES, "gpus_per_node": names.GPUS}
        return _PpoSetup(**vars(replace(setup, micro_batch_key=names.MICRO_BATCH, layout_keys=layout_keys)), loop=loop)

    def forks(self, setup: Setup, observed: Observed | None) -> Sequence[Fork]:
        return verl_forks(VerlSetup.of(setup), observed)

    def modelled_era(self, setup: VerlSetup, era: Era) -> Era:
        # A mere likeness to the forks gives way to evidence of a later release.
        if era.fork and (era.fork.sure or era.allowed[VERL].low < release("0.3")):
            return Era({VERL: Range(release("0.1"), release("0.2"))}, era.fork)
        return super().modelled_era(setup, era)

    def is_release_known(self, inputs: Inputs, era: Era) -> bool:
        """The recipe is no part of a release, and has gained keys of its own."""
        return super().is_release_known(inputs, era) and not _loop(inputs).is_dapo

    def refusals(self, inputs: Inputs, era: Era) -> list[Failure]:
        # The forks call themselves 0.1, whatever keys they have.
        if era.before(VERL, "0.2"):
            return []
        setup = VerlSetup.of(inputs.setup)
        engine = setup.config.choices.get(_ENGINE)
        if engine is not None and not setup.has_tree:
            first = "0.8" if engine.data == MEGATRON else "0.7.1"
            if era.before(VERL, first):
                name, signatures = f"{_ENGINE}={engine}", (f"'{_ENGINE}'", f"Could not find '{_ENGINE}/")
                why, is_known = f"is new in verl {first}", self.is_release_known(inputs, era)
                return [lacking_setting(name, engine, why, signatures, absence=Absence.TOO_NEW, certain=is_known)]
        return super().refusals(inputs, era)

    def fill(self, plan: Plan, inputs: Inputs, era: Era) -> None:
        step = _step(plan, inputs, era)
        if not _is_modelled(inputs.setup):
            _add_sizes(step, inputs.launch)
            return
        steps.add_step(step)
        validate(step)
        if not plan.settings.switch("trainer.val_only"):
            steps.add_run(step, inputs)
        workers.check_gpus(step, inputs.launch, inputs.layout.visible_gpus)
        workers.check_start(step)
        if not plan.settings.switch("trainer.val_only") and not step.loop.is_own:
            workers.check_first_step(step)

    def read_log(self, notes: LogNotes, setup: Setup) -> None:
        notes.read_step_bar()
        super().read_log(notes, setup)
        settings = setup.settings
        batch = settings.number(names.GENERATED_BATCH if names.GENERATED_BATCH in settings else names.BATCH)
        log.observe_common(notes, batch, bool(settings.switch(names.FILTER_PROMPTS)))
        log.observe_ppo(notes, has_script=not setup.launch.is_unseen)
        if settings.gaps and f"{ACTOR}.strategy" in notes.settings:
            notes.facts[_LOGGED_BACKEND] = notes.settings[f"{ACTOR}.strategy"]
        if setup.launch.is_unseen and "reward_model.overlong_buffer.enable" in notes.settings:
            notes.facts[_LOGGED_DAPO] = notes.settings["reward_model.overlong_buffer.enable"]
        for crash in notes.crashes:
            notes.failures += crashes.shown_failures(crash, settings)

    def warnings(self, reading: Reading) -> Iterable[Finding]:
        if not _is_modelled(reading.setup):
            return
        yield from super().warnings(reading)
        if reading.plan.settings.switch("trainer.val_only"):
            return
        era = self.modelled_era(VerlSetup.of(reading.setup), reading.era)
        step = _step(Plan(reading.plan.settings), reading.inputs, era)
        yield from warnings.step_warnings(step, reading.setup.launch.program.span)
        yield from warnings.never_saves(reading)
        yield from capped_rows(reading)
        yield from competing_limits(reading)
        yield from warmup_outlasts_run(reading)
        yield from warnings.log_warnings(reading)

    def explain(self, reading: Reading, problem: Crash | Comparison) -> Iterable[str]:
        if isinstance(problem, Comparison) and problem.name in ("total_steps", "steps_per_epoch"):
            yield "verl's steps depend on the rows, the batch and the epochs, and not on the GPUs or rollout.n"
