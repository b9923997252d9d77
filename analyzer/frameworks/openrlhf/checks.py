"""The assertions of openrlhf/cli/train_ppo_ray.py and train_sft.py, 0.4.6 to 0.11.2."""

from __future__ import annotations

from collections.abc import Iterator

from analyzer.findings import Failure
from analyzer.frameworks.openrlhf import OPENRLHF
from analyzer.frameworks.openrlhf.names import Flags
from analyzer.frameworks.openrlhf.steps import data_groups, require_whole_passes
from analyzer.planning.eras import Era
from analyzer.planning.errors import (
    BATCH_NOT_DIVISIBLE,
    MISSING_SETTING,
    SETTINGS_CONFLICT,
    failure,
    require_divisible,
    spelt_out,
)

# The release from which each estimator refuses a group of one. Those at "0" have done so since they were added.
_GROUP_ESTIMATORS = {"rloo": "0", "reinforce_baseline": "0", "group_norm": "0", "dr_grpo": "0.11"}


def check_sft(flags: Flags, era: Era) -> None:
    ring = flags.number("ring_attn_size")
    is_packed = "packing_samples" in flags or not flags.get("packing_samples").known
    if (ring.number or 1) > 1 and not is_packed and era.since(OPENRLHF, "0.5.4"):
        message, signatures = (
            f"ring attention needs {flags.flag('packing_samples')}",
            ["packing_samples must be enabled"],
        )
        flags.plan.failures.append(failure(MISSING_SETTING, message, [ring], signatures))


def check_ray(flags: Flags, era: Era) -> None:
    plan = flags.plan
    has_critic = flags.get("advantage_estimator").data == "gae"
    # These come before DeepSpeed's own check.
    plan.failures[:0] = [*_sampling(flags, era), *_sharing(flags, era, has_critic)]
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
    if "dynamic_filtering" in flags:
        filtering = flags.get("dynamic_filtering")
        if flags.get("remote_rm_url").known and "remote_rm_url" not in flags and "agent_func_path" not in flags:
            message = f"dynamic filtering needs {flags.flag('remote_rm_url')} or {flags.flag('agent_func_path')}"
            yield failure(MISSING_SETTING, message, [filtering], ["must be specified when using dynamic filtering"])
        if group.data == 1:
            message = f"dynamic filtering needs {flags.flag('n_samples_per_prompt')} above 1"
            yield failure(SETTINGS_CONFLICT, message, (group, filtering), ["greater than 1 when using dynamic"])
    samples, groups = plan["samples_per_step"], plan["data_parallel_size"]
    batches = (samples // flags.size("micro_rollout_batch_size", "per rollout batch")).of("batches")
    if batches.number is not None and batches.number < (groups.number or 0) and era.since(OPENRLHF, "0.7.2"):
        message = f"a rollout makes {spelt_out(batches)}, too few for the actor's {groups.with_unit()}"
        signatures = ["The number of sample batches must be greater"]
        yield failure(SETTINGS_CONFLICT, message, (batches, groups), signatures, subject="rollout batches")


def _sharing(flags: Flags, era: Era, has_critic: bool) -> Iterator[Failure]:
    shares_all = "colocate_all_models" in flags
    # Without colocation the sleep flag is switched off before it is checked.
    if shares_all and "async_train" in flags and "vllm_enable_sleep" in flags:
        message = f"{flags.flag('async_train')} cannot be used with {flags.flag('vllm_enable_sleep')}"
        both = flags.get("vllm_enable_sleep"), flags.get("async_train")
        yield failure(SETTINGS_CONFLICT, message, both, ["Async RLHF is not supported with"])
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
