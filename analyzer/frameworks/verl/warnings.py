"""Notes and warnings on a PPO run that starts."""

from __future__ import annotations

from collections.abc import Iterator

from analyzer.findings import Finding, Location, Severity, listed, locate, locate_all
from analyzer.frameworks.verl import names
from analyzer.frameworks.verl.batch import FSDP, Step
from analyzer.frameworks.verl.checks import leaves_remainder
from analyzer.frameworks.verl.log import dataset_sizes
from analyzer.frameworks.verl.names import ACTOR, VERL
from analyzer.frameworks.verl.rules import GROUP_OF_ONE, UNEVEN_UPDATES
from analyzer.planning.errors import spelt_out
from analyzer.planning.framework import Reading
from analyzer.planning.warnings import (
    BATCH_COUNTS_COMPLETIONS,
    NO_CHECKPOINT,
    SETTING_HAS_NO_EFFECT,
    SURPRISING_COUNT,
    known_total,
)
from analyzer.releases import release
from analyzer.settings.store import Settings
from analyzer.source import Span
from analyzer.values import Origin, Value

# Nobody wants the weights of a run this short.
_SMOKE_TEST_STEPS = 10

_GROUP_ESTIMATORS = ("grpo", "rloo", "grpo_vectorized", "rloo_vectorized", "reinforce_plus_plus_baseline")
# 0.7.1 moved these under `reward.`. Up to 0.8, trainer/main_ppo.py copies them there; 0.9 no longer does.
_MOVED_REWARD_KEYS = {
    "custom_reward_function.path": "reward.custom_reward_function.path",
    "reward_model.enable": "reward.reward_model.enable",
    "reward_model.reward_manager": "reward.reward_manager.name",
}


def step_warnings(step: Step, program: Span) -> Iterator[Finding]:
    yield from _group(step, program)
    yield from _uneven(step)
    yield from _generated_batch(step)
    if not step.loop.is_own:
        yield from _idle_settings(step)


def _lines(value: Value, program: Span, label: str = "") -> list[Location]:
    """Those of the script, where the value is set there."""
    return [at for at in locate(value, label) if not at.span.path.endswith(".yaml")] or [Location(program, label)]


def _group(step: Step, program: Span) -> Iterator[Finding]:
    group, actor = step.rollouts, step.actor
    estimator = step.settings.get(names.ESTIMATOR)
    # A loop of one's own may form its groups in another way.
    if group.data == 1 and estimator.data in _GROUP_ESTIMATORS and not step.loop.is_own and step.loop.has_advantages:
        yield GROUP_OF_ONE.finding(
            f"{estimator} compares the rollouts of a prompt, and each prompt gets only one",
            [*_lines(step.group, program, f"{names.GROUP} is 1"), *locate(estimator)],
            [f"set {names.GROUP} to 2 or more"],
        )
    if (group.number or 1) <= 1 or not step.sequences.known:
        return
    message = f"a step samples {step.prompts.with_unit()} {group} times each, and trains on {step.sequences} sequences"
    help = []
    if actor.update_size.known and actor.update_size.operands:
        help.append(
            f"train_batch_size and ppo_mini_batch_size count prompts on all GPUs, and verl multiplies both by n: an "
            f"update has {actor.mini_batch} prompts, so {actor.update_size} sequences"
        )
    if step.is_early:
        help.append("this code multiplies ppo_micro_batch_size by n too, so a larger n enlarges the forward pass")
    elif actor.is_dynamic is False and actor.micro_batch.known and actor.share.known and not actor.is_global:
        help.append(
            f"ppo_micro_batch_size_per_gpu counts sequences on one GPU: {actor.micro_batch} has to divide each GPU's "
            f"{actor.share} sequences"
        )
    if step.agents is None:
        help.append("a larger n slows each step, but changes neither the steps nor the optimizer updates per step")
    yield BATCH_COUNTS_COMPLETIONS.finding(message, _lines(group, program, f"{group} rollouts per prompt"), help)


def _uneven(step: Step) -> Iterator[Finding]:
    actor = step.actor
    if step.loop.is_own or not (step.sequences.known and actor.update_size.known):
        return
    if actor.is_share_rounded:
        message = (
            f"{spelt_out(actor.update_size)} do not split over {actor.ranks.with_unit()}: verl rounds each share down "
            f"to {actor.share}, which makes {actor.updates} optimizer updates per step"
        )
        yield UNEVEN_UPDATES.finding(message, locate_all(actor.update_size, actor.ranks), subject="share")
    elif (step.sequences.number or 0) < (actor.update_size.number or 0):
        # People ask for this on purpose, to stay on policy.
        message = f"a step's {step.prompts.with_unit()} do not fill a mini batch of {actor.mini_batch}"
        message += ", so it makes one update of them all"
        yield SURPRISING_COUNT.finding(message, locate_all(actor.mini_batch, step.prompts), subject="mini batch")
    elif step.agents is None and leaves_remainder(step.sequences, actor.update_size):
        rest = (step.prompts.integer or 0) % (actor.mini_batch.integer or 1)
        ending = "is padded with dummies" if step.is_v1 else "is a short one"
        message = f"{step.prompts.with_unit()} are not a multiple of the mini batch size {actor.mini_batch}"
        message += f", so each step's last update {ending}, with {rest} prompts"
        yield UNEVEN_UPDATES.finding(message, locate_all(actor.mini_batch, step.prompts), subject="mini batch")
    share, micro = actor.share, actor.micro_batch if actor.is_dynamic is False else Value.unknown()
    if (
        share.known
        and micro.number
        and leaves_remainder(share, micro)
        and step.backend == FSDP
        and not step.since("0.4")
    ):
        message = f"{spelt_out(share)} is not a multiple of the micro batch size {micro}, and the loss is scaled for "
        message += f"{share // micro} forward passes"
        yield UNEVEN_UPDATES.finding(message, locate_all(micro, share), subject="passes")


def _generated_batch(step: Step) -> Iterator[Finding]:
    loader, batch = step.loader_batch, step.batch
    locations = locate_all(loader, step.settings.get(names.FILTER_GROUPS)) if step.filters_groups else locate(loader)
    help = []
    if step.filters_groups:
        help.append("a step generates further batches until enough groups pass the filter, so the run may end sooner")
    if loader.known and batch.known and loader.number != batch.number:
        trained = f"trains on {batch} of them" if step.filters_groups else f"trains on all of them, not on {batch}"
        message = f"the loader takes gen_batch_size, so steps are counted in {loader.with_unit()}; a step {trained}"
        yield SURPRISING_COUNT.finding(message, locations, help, subject=names.GENERATED_BATCH)
    elif help:
        yield SURPRISING_COUNT.finding(
            "the total steps are an upper bound", locations, help, subject=names.FILTER_GROUPS
        )


def _idle_settings(step: Step) -> Iterator[Finding]:
    settings, actor = step.settings, step.actor
    if actor.is_dynamic and _is_on(settings, actor.micro_key) and step.backend == FSDP:
        message = f"dynamic batching sizes each micro-batch by {actor.budget_key}, and not by the micro batch size"
        locations = locate_all(settings.get(actor.micro_key), settings.get(f"{ACTOR}.use_dynamic_bsz"))
        yield SETTING_HAS_NO_EFFECT.finding(message, locations, severity=Severity.NOTE, subject=actor.micro_key)

    penalty, switch = "algorithm.kl_ctrl.kl_coef", "algorithm.use_kl_in_reward"
    if (
        _is_on(settings, penalty)
        and settings.number(penalty).number
        and settings.switch(switch) is False
        and step.since("0.4")
    ):
        has_no_kl = settings.switch(f"{ACTOR}.use_kl_loss") is False and switch not in settings
        is_sure = has_no_kl and step.era.allowed[VERL].low >= release("0.4")
        message = f"from verl 0.4 on, {penalty} does nothing without {switch}=True"
        severity = Severity.WARNING if is_sure else Severity.NOTE
        yield SETTING_HAS_NO_EFFECT.finding(message, locate(settings.get(penalty)), severity=severity, subject=penalty)

    moved = [old for old, new in _MOVED_REWARD_KEYS.items() if _is_on(settings, old) and new not in settings]
    if moved and not step.loop.is_dapo and step.since("0.9"):
        yield SETTING_HAS_NO_EFFECT.finding(
            f"verl 0.9 accepts but ignores {listed(moved)}, and so computes other rewards",
            locate_all(*map(settings.get, moved)),
            [f"from 0.7.1 on, write {listed(_MOVED_REWARD_KEYS[old] for old in moved)}"],
            Severity.WARNING if step.era.allowed[VERL].low >= release("0.9") else Severity.NOTE,
            subject="reward",
        )


def _is_on(settings: Settings, key: str) -> bool:
    """Whether the user set it, to anything but its off value. A log's dump holds the defaults too."""
    is_given = key in settings and settings.given[key].origin is not Origin.OBSERVED
    return is_given and settings.switch(key) is not False and settings.text(key) != "naive"


def never_saves(reading: Reading) -> Iterator[Finding]:
    """`fit` in trainer/ppo/ray_trainer.py saves at the last step too, but only if the interval is positive."""
    interval, launch = reading.plan.settings.number(names.SAVE_INTERVAL), reading.setup.launch
    is_excerpt = not launch.has_command and names.SAVE_INTERVAL not in reading.plan.settings
    total = known_total(reading)
    is_short = total.number is not None and total.number <= _SMOKE_TEST_STEPS
    is_trial = is_short or reading.plan.settings.switch("trainer.val_only")
    if interval.number is not None and interval.number <= 0 and not is_excerpt and not is_trial:
        is_written = names.SAVE_INTERVAL in reading.plan.settings
        how = "" if is_written else " by default"
        yield NO_CHECKPOINT.finding(
            f"{names.SAVE_INTERVAL} is {interval}{how}, so verl saves no checkpoint, not even after "
            f"{f'the last of {total} steps' if total.known else 'the last step'}",
            _lines(interval, launch.program.span),
            [f"set {names.SAVE_INTERVAL} to the number of steps between checkpoints"],
            Severity.NOTE if is_written and not total.known else Severity.WARNING,
        )


def log_warnings(reading: Reading) -> Iterator[Finding]:
    observed, settings = reading.observed, reading.plan.settings
    if observed is None:
        return
    before, after = dataset_sizes(observed.log)
    if not reading.inputs.rows.known and before.number and after.number and after.number < before.number:
        locations = locate(reading.plan.row_filter, "drops rows") if reading.plan.row_filter is not None else []
        message = f"{before - after} of {before} rows are dropped, so an epoch has {after}"
        help = ["prompts longer than data.max_prompt_length are filtered out"] if locations else []
        yield SURPRISING_COUNT.finding(message, [*locations, *locate(after)], help, subject="rows")
    start = observed.resumed_at
    if start is not None and "trainer.resume_mode" not in settings and settings.text("trainer.resume_mode") == "auto":
        yield SURPRISING_COUNT.finding(
            f"the run went on from step {start} by itself, since its checkpoint folder was not empty",
            locate(start),
            ["to start afresh, change trainer.experiment_name or set trainer.resume_mode=disable"],
            subject="resume",
        )
