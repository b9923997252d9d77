"""What the driver checks before it loads a model.

That is `_validate_config` in trainer/ppo/ray_trainer.py from 0.2 to 0.5, and utils/config.py with the dataclasses of
workers/config/ from 0.6.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from analyzer.findings import Absence, Failure, listed, locate_all
from analyzer.frameworks.verl import names
from analyzer.frameworks.verl.batch import FSDP, MEGATRON, Learner, Step
from analyzer.frameworks.verl.names import ACTOR, CRITIC, MODEL, REFERENCE, ROLLOUT, VERL
from analyzer.planning.errors import (
    BATCH_NOT_DIVISIBLE,
    INVALID_VALUE,
    MISSING_SETTING,
    SETTINGS_CONFLICT,
    failure,
    require_divisible,
)
from analyzer.planning.validation import refusals
from analyzer.values import Value

_RESUME_PATH = "trainer.resume_from_path"
_LOSS_MODES = ("token-mean", "seq-mean-token-sum", "seq-mean-token-mean", "seq-mean-token-sum-norm")
# The settings that make each model need a micro batch size.
_REASONS = {
    ACTOR: (f"{ACTOR}.use_dynamic_bsz",),
    REFERENCE: (f"{ACTOR}.use_kl_loss", "algorithm.use_kl_in_reward"),
    CRITIC: (names.ESTIMATOR, "critic.enable"),
}


def validate(step: Step) -> None:
    # recipe/dapo/main_dapo.py does not call the function that 0.6 moved the checks to.
    if step.loop.is_own or step.is_early or (step.loop.is_dapo and step.since("0.6")):
        return
    _check_batch(step)
    step.plan.failures += _micro_batch_keys(step)
    for role in step.learners:
        if role.is_dynamic is False:
            _check_mini_batch(step, role)
    step.plan.failures += (*_padding(step), *_options(step), *_refused_settings(step))
    step.plan.failures[:] = [one for one in step.plan.failures if step.loop.removed_checks.isdisjoint(one.signatures)]


def _refused_settings(step: Step) -> Iterator[Failure]:
    settings = step.settings
    scope = "v1" if names.FILTER_GROUPS in settings and step.is_v1 else ""
    yield from refusals(VERL, VERL, settings, step.era, scope=scope)
    path = settings.text(_RESUME_PATH) if _RESUME_PATH in settings else None
    if path and "global_step_" not in path and settings.text("trainer.resume_mode") == "resume_path":
        message = f"{_RESUME_PATH} must name a checkpoint's own folder, global_step_N"
        signatures = ("resume ckpt must specify the global_steps",)
        yield failure(INVALID_VALUE, message, (settings.get(_RESUME_PATH),), signatures, suggest=False)


def divides(
    step: Step,
    whole: Value,
    part: Value,
    signatures: Sequence[str],
    subject: str,
    help: str = "",
    certain: bool = True,
    edit: Value | None = None,
) -> None:
    """One odd size upsets every later split of the batch, so only the first that fails is reported.

    `edit` is the setting whose line comes first, if that is not the whole's.
    """
    failures, advice = step.plan.failures, [help] if help else []
    if any(known.finding.rule is BATCH_NOT_DIVISIBLE and known.certain for known in failures):
        return
    is_even = require_divisible(step.plan, whole, part, signatures, subject=subject, help=advice, certain=certain)
    if not is_even and edit is not None:
        locations = tuple(dict.fromkeys(locate_all(edit, whole, part)))
        failures[-1] = failures[-1]._replace(finding=failures[-1].finding._replace(locations=locations))


def leaves_remainder(whole: Value, part: Value) -> bool:
    """Also true if that is not known, so that the check is listed as skipped."""
    return whole.number is None or not part.number or whole.number % part.number != 0


def _given(step: Step, *keys: str) -> list[Value]:
    return [step.settings.get(key) for key in keys if key in step.settings]


def _check_batch(step: Step) -> None:
    actor = step.actor
    sequences, signatures = (step.batch * step.group).of("sequences per step"), ("real_train_batch_size",)
    is_megatron = step.backend == MEGATRON and step.since("0.4")
    if not is_megatron and not leaves_remainder(sequences, step.world):
        return
    if actor.is_dynamic is not False and step.since("0.6"):
        return
    if not is_megatron:
        divides(step, sequences, step.world, signatures, "batch")
        return
    divides(step, step.world, actor.model_parallel, ("must be divisible by model_parallel_size",), "model parallel")
    if step.settings.is_set(actor.micro_key) is not False:
        smallest = (actor.ranks * step.settings.number(actor.micro_key, "per device")).of("sequences")
        divides(step, sequences, smallest, signatures, "batch")
    elif actor.is_dynamic or actor.is_global:
        message = f"on Megatron verl needs {actor.micro_key}, even beside dynamic batching or the older key"
        unset, signatures = step.settings.get(actor.micro_key), ("for *: 'int' and 'NoneType'",)
        instead = _given(step, f"{ACTOR}.use_dynamic_bsz", actor.global_key)
        absence = Absence.REMOVED if actor.is_global else None
        step.plan.failures.append(failure(MISSING_SETTING, message, (unset, *instead), signatures, absence=absence))


def _micro_batch_keys(step: Step) -> Iterator[Failure]:
    """Each static model needs exactly one of its two keys. The actor's switch decides for the scoring ones."""
    roles = [step.actor, *step.scorers] if step.actor.is_dynamic is False else []
    pairs = [(role.global_key, role.micro_key) for role in roles]
    if step.critic and step.critic.is_dynamic is False:
        pairs.append((step.critic.global_key, step.critic.micro_key))
    if _has_static_reward_model(step):
        pairs.append(("reward_model.micro_batch_size", "reward_model.micro_batch_size_per_gpu"))
    yield from _lacking_micro_batches(step, pairs)
    yield from _doubled_micro_batches(step, pairs)


def _lacking_micro_batches(step: Step, pairs: Sequence[tuple[str, str]]) -> Iterator[Failure]:
    settings = step.settings
    if lacking := [new for old, new in pairs if settings.is_set(old) is False and settings.is_set(new) is False]:
        reasons = [key for role, keys in _REASONS.items() for key in keys if any(role in one for one in lacking)]
        yield failure(
            MISSING_SETTING,
            f"verl has no default micro batch size, and the command lacks {listed(lacking)}",
            [*map(settings.get, lacking), *_given(step, *reasons)],
            ("Please set at least one of", "for *: 'int' and 'NoneType'"),
            help=[f"set {'each' if lacking[1:] else 'it'}, or turn on {ACTOR}.use_dynamic_bsz"],
            subject="micro batch",
        )


def _doubled_micro_batches(step: Step, pairs: Sequence[tuple[str, str]]) -> Iterator[Failure]:
    settings = step.settings
    doubled = [(old, new) for old, new in pairs if settings.is_set(old) and settings.is_set(new)]
    if both := [(old, new) for old, new in doubled if settings.get(new).key == new]:
        message = f"verl refuses {listed(old for old, _ in both)} beside the same key with _per_gpu"
        values = [settings.get(key) for pair in both for key in pair]
        signatures, help = ("You have set both",), ["keep only the key with _per_gpu"]
        yield failure(SETTINGS_CONFLICT, message, values, signatures, help=help, subject="micro batch", suggest=False)
    elif doubled:
        old, new = doubled[0]
        message = f"from verl 0.5 {new} copies {old}, and verl then refuses to have both"
        signatures, help = ("You have set both",), [f"set {new} alone, to one GPU's share"]
        yield failure(SETTINGS_CONFLICT, message, (settings.get(old),), signatures, help=help, absence=Absence.REMOVED)


def _has_static_reward_model(step: Step) -> bool:
    settings = step.settings
    if "reward_model.enable" not in settings or not settings.switch("reward_model.enable"):
        return False
    if step.since("0.7.1") or (step.since("0.7") and settings.switch("reward_model.use_reward_loop") is not False):
        return False
    return settings.switch("reward_model.use_dynamic_bsz") is False


def _check_mini_batch(step: Step, role: Learner) -> None:
    batch, mini = step.batch, role.mini_batch
    if batch.number and mini.number and batch.number < mini.number and step.since("0.3"):
        message = f"a step has {batch.with_unit()}, fewer than the {mini} of the {role.name}'s mini batch"
        signatures = (f"must be >= {role.name}.ppo_mini_batch_size", "assert config.data.train_batch_size >=")
        help = ["both count prompts on all GPUs, and the mini batch is a part of the step"]
        step.plan.failures.append(failure(SETTINGS_CONFLICT, message, (mini, batch), signatures, help=help))
    if not role.is_global:
        return
    micro, advice = role.global_micro_batch, f"{role.global_key} counts all GPUs; {role.micro_key} counts one"
    signatures = ("must be divisible by ppo_micro_batch_size", f"{role.name}.ppo_mini_batch_size % config")
    divides(step, mini, micro, signatures, role.global_key, advice)
    spread = micro * role.sequence_parallel if step.backend == FSDP else micro
    if spread.number and step.world.number and spread.number < step.world.number:
        message = (
            f"the {role.name}'s micro batch of {micro} is shared by {step.world.with_unit()}, and leaves some none"
        )
        signatures = ("must be >= n_gpus", "sp_size >= n_gpus")
        step.plan.failures.append(failure(SETTINGS_CONFLICT, message, (spread, step.world), signatures, help=[advice]))


def _padding(step: Step) -> Iterator[Failure]:
    """Sequence parallelism needs packed sequences. `fsdp2` escapes the check before 0.5, and the reference after."""
    settings = step.settings
    models = [(ACTOR, MODEL), (REFERENCE, MODEL), *([(CRITIC, f"{CRITIC}.model")] if step.critic else [])]
    for key, model in models if step.backend == FSDP else ():
        parallel, packing = settings.number(f"{key}.ulysses_sequence_parallel_size"), f"{model}.use_remove_padding"
        if (parallel.number or 1) <= 1 or settings.switch(packing) is not False:
            continue
        is_second = settings.text(f"{CRITIC if key == CRITIC else ACTOR}.strategy") == "fsdp2"
        if (is_second and not step.since("0.5")) or (key != ACTOR and step.since("0.6" if key == REFERENCE else "0.8")):
            continue
        message = f"sequence parallelism over {parallel} GPUs needs {packing}=True"
        values, signatures = (parallel, settings.get(packing)), ("When using sequence parallelism",)
        yield failure(SETTINGS_CONFLICT, message, values, signatures, subject=packing)


def _options(step: Step) -> Iterator[Failure]:
    settings = step.settings
    sampling, temperature = f"{ROLLOUT}.val_kwargs.do_sample", f"{ROLLOUT}.temperature"
    if sampling in settings and settings.switch(sampling) and settings.number(temperature).number == 0:
        message = "validation is set to sample, at a temperature of 0"
        values = (settings.get(temperature), settings.get(sampling))
        yield failure(SETTINGS_CONFLICT, message, values, ("validation gen temperature should be greater",))
    mode = settings.text(key) if (key := f"{ACTOR}.loss_agg_mode") in settings else None
    if mode is not None and mode not in _LOSS_MODES and not (mode == "token-sum" and step.since("0.9")):
        help = [f"choose {listed(_LOSS_MODES, 'or')}"]
        message = f"verl has no loss_agg_mode `{mode}`"
        yield failure(INVALID_VALUE, message, (settings.get(key),), ("Invalid loss_agg_mode",), help=help)
    turns = f"{ROLLOUT}.multi_turn"
    if f"{turns}.enable" in settings and settings.switch(f"{turns}.enable") and step.within("0.4", "0.5"):
        enabled, estimator = settings.get(f"{turns}.enable"), settings.get(names.ESTIMATOR)
        if all(settings.is_set(f"{turns}.{kind}_config_path") is False for kind in ("tool", "interaction")):
            message = f"multi-turn rollouts need {turns}.tool_config_path"
            yield failure(MISSING_SETTING, message, (enabled,), ("tool_config_path",))
        elif estimator.known and estimator.data != "grpo":
            message = f"multi-turn rollouts need the grpo estimator, not {estimator}"
            yield failure(SETTINGS_CONFLICT, message, (estimator, enabled), ("only GRPO is tested",))
