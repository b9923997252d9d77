"""`verl.trainer.main_ppo` and the DAPO recipe: PPO, GRPO and their kin."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache

from analyzer.findings import Absence, Failure, Finding
from analyzer.frameworks.verl import crashes, log, names, steps, warnings, workers
from analyzer.frameworks.verl.batch import FSDP, MEGATRON, Loop, Step
from analyzer.frameworks.verl.checks import validate
from analyzer.frameworks.verl.keys import Defaults, Table, load_table
from analyzer.frameworks.verl.names import ACTOR, VERL
from analyzer.frameworks.verl.program import Entry, VerlProgram, has_override, module_of
from analyzer.frameworks.verl.schedule import capped_rows, competing_limits
from analyzer.launch.model import Basis, Launch
from analyzer.logs.model import Crash, Log
from analyzer.planning.eras import Era, Fork
from analyzer.planning.errors import lacking_setting
from analyzer.planning.framework import Match, Reading
from analyzer.planning.observed import Observed
from analyzer.planning.plan import Inputs, Plan
from analyzer.planning.warnings import warmup_outlasts_run
from analyzer.python.entry import EntryScript
from analyzer.releases import Range, release
from analyzer.settings.hydra.arguments import only_reports
from analyzer.settings.hydra.config import Config, Program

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
_EARLY_FORK = Fork("tinyzero", "a fork of the TinyZero family")
_SEARCH_R1_KEYS = (names.AGENTS, "max_turns", "retriever.url", "data.max_obs_length")
_NOT_TRAINING = ("main_generation", "main_eval", "merger")


@cache
def _table(is_megatron: bool, is_dapo: bool) -> Table:
    table = load_table("ppo_megatron" if is_megatron else "ppo")
    return table.extended(_DAPO_DEFAULTS).extended(_DAPO_REWARD_DEFAULTS, before="0.7.1") if is_dapo else table


def _kind(launch: Launch) -> Entry:
    module = module_of(launch)
    # Other frameworks have a program of this name too.
    if module.endswith("main_dapo") and ("recipe." in module or has_override(launch, "actor_rollout_ref.")):
        return _DAPO
    if module.endswith("verl.trainer.main_ppo_sync"):
        return _SYNC
    return _MAIN if module.endswith("verl.trainer.main_ppo") or launch.basis is Basis.LOG else _OTHER


class Ppo(VerlProgram):
    name = "verl"
    title = "verl"
    log_patterns = log.PPO
    bar_label = "Training Progress"
    bare_command = ("python", "-m", "verl.trainer.main_ppo")
    micro_batch_key = names.MICRO_BATCH
    layout_keys = {"nodes": names.NODES, "gpus_per_node": names.GPUS}  # noqa: RUF012

    def __init__(self, launch: Launch, entry: EntryScript | None) -> None:
        kind = _kind(launch)
        self._loop = Loop(is_dapo=kind is _DAPO, is_sync=kind is _SYNC, is_own=not kind.is_stock)
        described = ("ppo_trainer", "ppo_megatron_trainer", *(("dapo_megatron_trainer",) if kind is _DAPO else ()))
        defaults = Defaults(_table(False, kind is _DAPO))
        super().__init__(
            launch, entry, kind, Program(None, "config", kind.config_name, defaults, (_ENGINE,), described)
        )
        self._loop = self._loop._replace(has_kl_switch="algorithm.use_kl_in_reward" in self.config.file_keys)
        # These loops give the rollout GPUs of its own, and size their steps in other ways.
        self._is_modelled = kind.is_stock or not (
            ".experimental." in module_of(launch) or has_override(launch, "rollout.", "async_training.", "env.")
        )

    @classmethod
    def recognise(cls, launch: Launch, entry: EntryScript | None) -> Match:
        if any(name in module_of(launch) for name in _NOT_TRAINING) or only_reports(launch.arguments):
            return Match.NO
        if _kind(launch).is_stock:
            return Match.CERTAIN
        return Match.LIKELY if has_override(launch, "actor_rollout_ref.") else Match.NO

    @classmethod
    def recognise_log(cls, seen: Log) -> Match:
        is_own = any(seen.all(pattern.name) for pattern in log.PPO_SIGNATURES)
        is_refused = any(map(crashes.is_own, seen.crashes))
        is_named = log.mentions(seen, r"actor_rollout_ref|main_ppo|ray_trainer|verl/workers|ppo_mini_batch|infer_tp")
        has_bar = any(bar.label == cls.bar_label for bar in seen.bars)
        return Match.CERTAIN if is_own else Match.LIKELY if is_named or has_bar or is_refused else Match.NO

    def choose_table(self, config: Config) -> tuple[Table, bool]:
        engine = config.choices.get(_ENGINE)
        strategy = config.settings.get(f"{ACTOR}.strategy")
        if not config.absent or f"{ACTOR}.strategy" in config.file_keys:
            self._backend = _BACKENDS.get(str(strategy), "")
        elif engine is not None:
            self._backend = _BACKENDS.get(str(engine), "")
        else:
            self._backend = MEGATRON if any(MEGATRON in name for name in config.absent) else FSDP
        return _table(self._backend == MEGATRON, self._loop.is_dapo), bool(self._backend)

    def forks(self, observed: Observed | None) -> Sequence[Fork]:
        settings, files = self.settings, self.config.file_keys
        if self.has_tree:
            is_early = f"{ACTOR}.ppo_micro_batch_size" in files and names.MICRO_BATCH not in files
            return [_EARLY_FORK._replace(sure=True)] if is_early else []
        if any(key.endswith("micro_batch_size_per_gpu") for key in settings.given):
            return []
        if (observed and observed.log.all(log.FORK_STEP.name)) or any(key in settings for key in _SEARCH_R1_KEYS):
            return [_EARLY_FORK._replace(sure=True)]
        # Their scripts descend from one, which clears the HDFS folder and adds a key that 0.4 has.
        is_copied = {"trainer.default_hdfs_dir", "trainer.val_before_train"} <= settings.given.keys()
        is_named = "tinyzero" in str(settings.given.get("trainer.project_name")).lower()
        is_old = bool(observed and observed.log.all(log.OLD_RUNNER.name))
        return (
            [_EARLY_FORK] if is_old or ((is_copied or is_named) and f"{ACTOR}.ppo_micro_batch_size" in settings) else []
        )

    def modelled_era(self, era: Era) -> Era:
        # A mere likeness to the forks gives way to evidence of a later release.
        if era.fork and (era.fork.sure or era.allowed[VERL].low < release("0.3")):
            return Era({VERL: Range(release("0.1"), release("0.2"))}, era.fork)
        return super().modelled_era(era)

    def is_release_known(self, era: Era) -> bool:
        """The recipe is no part of a release, and has gained keys of its own."""
        return super().is_release_known(era) and not self._loop.is_dapo

    def refusals(self, era: Era) -> list[Failure]:
        # The forks call themselves 0.1, whatever keys they have.
        if era.before(VERL, "0.2"):
            return []
        engine = self.config.choices.get(_ENGINE)
        if engine is not None and not self.has_tree:
            first = "0.8" if engine.data == MEGATRON else "0.7.1"
            if era.before(VERL, first):
                name, signatures = f"{_ENGINE}={engine}", (f"'{_ENGINE}'", f"Could not find '{_ENGINE}/")
                why, is_known = f"is new in verl {first}", self.is_release_known(era)
                return [lacking_setting(name, engine, why, signatures, absence=Absence.TOO_NEW, certain=is_known)]
        return super().refusals(era)

    def fill(self, plan: Plan, inputs: Inputs, era: Era) -> None:
        if not self._is_modelled:
            return
        step = Step(plan, inputs, era, self._loop, self._backend)
        steps.add_step(step)
        validate(step)
        steps.add_run(step, inputs)
        workers.check_gpus(step, self.launch, inputs.layout.visible_gpus)
        workers.check_start(step)
        if not plan.settings.switch("trainer.val_only") and not self._loop.is_own:
            workers.check_first_step(step)

    def observe(self, observed: Observed) -> None:
        super().observe(observed)
        settings = self.settings
        batch = settings.number(names.GENERATED_BATCH if names.GENERATED_BATCH in settings else names.BATCH)
        log.observe_common(observed, batch, bool(settings.switch(names.FILTER_PROMPTS)))
        log.observe_ppo(observed, self.launch.basis is not Basis.LOG)
        # Where the config is not at hand, the log says which backend and which loop ran.
        if settings.gaps and (strategy := observed.settings.get(f"{ACTOR}.strategy")) is not None:
            self._backend = _BACKENDS.get(str(strategy), "")
        if self.launch.basis is Basis.LOG and "reward_model.overlong_buffer.enable" in observed.settings:
            self._loop = Loop(is_dapo=True)

    def review(self, reading: Reading) -> Iterable[Finding]:
        if not self._is_modelled:
            return
        yield from super().review(reading)
        if reading.plan.settings.switch("trainer.val_only"):
            return
        step = Step(
            Plan(reading.plan.settings), reading.inputs, self.modelled_era(reading.era), self._loop, self._backend
        )
        yield from warnings.review_step(step, self.launch.program.span)
        yield from warnings.never_saves(reading, self.launch)
        yield from capped_rows(reading)
        yield from competing_limits(reading)
        yield from warmup_outlasts_run(reading)
        yield from warnings.review_log(reading)

    def crash_failures(self, crash: Crash) -> Iterable[Failure]:
        return crashes.shown_failures(crash, self.settings)

    def mismatch_help(self, reading: Reading) -> Iterable[str]:
        if any(one.name in ("total_steps", "steps_per_epoch") and not one.agrees for one in reading.comparisons):
            yield "verl's steps depend on the rows, the batch and the epochs, and not on the GPUs or rollout.n"
