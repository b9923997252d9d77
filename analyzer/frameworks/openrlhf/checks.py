"""The assertions of openrlhf/cli/train_*.py, 0.4.6 to 0.11.2."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from analyzer.findings import Failure
from analyzer.frameworks.openrlhf import OPENRLHF
from analyzer.frameworks.openrlhf.names import Flags
from analyzer.frameworks.openrlhf.steps import data_groups, require_whole_passes
from analyzer.planning.eras import Era
from analyzer.planning.errors import (
    BATCH_NOT_DIVISIBLE,
    SETTINGS_CONFLICT,
    failure,
    require_divisible,
    spelt_out,
)
from analyzer.planning.validation import refusals
from analyzer.settings.store import as_number

# The release from which each estimator refuses a group of one. Those at "0" have done so since they were added.
_GROUP_ESTIMATORS = {"rloo": "0", "reinforce_baseline": "0", "group_norm": "0", "dr_grpo": "0.11"}


def refused_flags(flags: Flags, era: Era, copy: Sequence[str]) -> Iterator[Failure]:
    """The table uses the flags' old names. A message gets those that the launch uses."""
    for found in refusals(OPENRLHF, OPENRLHF, flags.by_old_names(), era, copy, flags.spelling.program):
        message = re.sub(r"--(\w+)", lambda match: flags.flag(match[1]), found.finding.message)
        yield found._replace(finding=found.finding._replace(message=message))


def check_ray(flags: Flags, era: Era) -> None:
    plan = flags.plan
    has_critic = flags.get("advantage_estimator").data == "gae"
    # These come before DeepSpeed's own check.
    plan.failures[:0] = [*_sampling(flags, era), *_sharing(flags, era, has_critic)]
    plan.failures += _filter_range(flags)
    _old_shapes(flags, era)
    critics = flags.gpus("critic")
    if has_critic and "use_dynamic_batch" not in flags and critics.number != plan["world_size"].number:
        one_pass = plan["micro_batch_size"] * data_groups(flags, critics.of("critic GPUs"))
        require_whole_passes(flags, flags.number("train_batch_size", "sequences"), one_pass, "critic batch")


def _sampling(flags: Flags, era: Era) -> Iterator[Failure]:
    plan = flags.plan
    estimator, group = flags.get("advantage_estimator"), plan["group_size"]
    since = _GROUP_ESTIMATORS.get(str(estimator))
    if group.data == 1 and since and era.since(OPENRLHF, since):
        message = (
            f"{estimator} compares the samples of a prompt, so {flags.flag('n_samples_per_prompt')} must be above 1"
        )
        yield failure(SETTINGS_CONFLICT, message, (group, estimator), ["requires n_samples_per_prompt > 1"])
    samples, groups = plan["samples_per_step"], plan["data_parallel_size"]
    batches = (samples // flags.size("micro_rollout_batch_size", "per rollout batch")).of("batches")
    if batches.number is not None and batches.number < (groups.number or 0) and era.since(OPENRLHF, "0.7.2"):
        message = f"a rollout makes {spelt_out(batches)}, too few for the actor's {groups.with_unit()}"
        signatures = ["The number of sample batches must be greater"]
        yield failure(SETTINGS_CONFLICT, message, (batches, groups), signatures, subject="rollout batches")


def _filter_range(flags: Flags) -> Iterator[Failure]:
    bounds = flags.get("dynamic_filtering_reward_range")
    if "dynamic_filtering" in flags and isinstance(bounds.data, list) and len(bounds.data) == 2:
        low, high = (as_number(bound).number for bound in bounds.data)
        if low is not None and high is not None and low >= high:
            message = f"the first bound of --{bounds.key} must be below the second"
            yield failure(SETTINGS_CONFLICT, message, [bounds], ["must be less than reward_clip_range"], suggest=False)


def _sharing(flags: Flags, era: Era, has_critic: bool) -> Iterator[Failure]:
    shares_all = "colocate_all_models" in flags
    if shares_all or "colocate_actor_ref" in flags:
        for found in _same_shape(flags, "actor", "ref"):
            weight = flags.number("init_kl_coef")
            if (weight.number or 0) > 0 or era.before(OPENRLHF, "0.6.1"):
                yield found
    actors, engines = flags.plan["world_size"], flags.number("vllm_num_engines", "engines")
    if shares_all and "async_train" not in flags and engines.number:
        serving = (engines * flags.size("vllm_tensor_parallel_size", "GPUs per engine")).of("GPUs")
        if actors.known and serving.known and actors.number != serving.number and era.since(OPENRLHF, "0.5.9"):
            message = f"colocated vLLM must cover the actor's {actors} GPUs exactly, but takes {spelt_out(serving)}"
            signatures = ["must be equal to vllm_num_engines * vllm_tensor_parallel_size"]
            yield failure(SETTINGS_CONFLICT, message, (serving, actors), signatures, subject="engines")
    if has_critic and "colocate_critic_reward" in flags:
        yield from _same_shape(flags, "critic", "reward")


def _same_shape(flags: Flags, first: str, second: str) -> Iterator[Failure]:
    for size in ("num_gpus_per_node", "num_nodes"):
        mine, other = flags.number(f"{first}_{size}"), flags.number(f"{second}_{size}")
        if mine.known and other.known and mine.number != other.number:
            message = f"{first} and {second} share their GPUs, but --{other.key} is {other} and --{mine.key} is {mine}"
            signatures = [f"must be the same when colocate {first} and {second}"]
            yield failure(SETTINGS_CONFLICT, message, (other, mine), signatures, subject=f"{first} and {second}")
            return


def _old_shapes(flags: Flags, era: Era) -> None:
    """`_validate_args`, which 0.7.1 dropped."""
    plan = flags.plan
    actors, prompts = plan["world_size"], plan["prompts_per_step"]
    count = actors.integer
    if not count:
        return
    if count & (count - 1) and era.before(OPENRLHF, "0.5.6"):
        message = f"the actor's GPUs must be a power of 2, not {count}"
        plan.failures.append(failure(SETTINGS_CONFLICT, message, [actors], ["actor_world_size must be power of 2"]))
    if (prompts.integer or 0) % count and era.within(OPENRLHF, "0.5.6", "0.7.1"):
        require_divisible(plan, prompts, actors, ["rollout_bach_size must be divisible"], subject="rollout")
    engines = flags.number("vllm_num_engines", "engines")
    if not engines.integer or count % engines.integer == 0:
        return
    # From 0.6, the engines may also be a multiple of the GPUs.
    if era.within(OPENRLHF, "0.5.6", "0.7.1" if engines.integer % count else "0.6"):
        message = f"the actor's {count} GPUs are not a multiple of {engines.with_unit()}"
        signatures = ["actor_world_size must be divisible by vllm_num_engines"]
        plan.failures.append(failure(BATCH_NOT_DIVISIBLE, message, (engines, actors), signatures, subject="engines"))
