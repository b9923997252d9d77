"""What stops the PPO trainer after its validation: as the workers start, and in the first step."""

from __future__ import annotations

from collections.abc import Iterator

from analyzer.findings import Absence, Failure
from analyzer.frameworks.verl import names
from analyzer.frameworks.verl.batch import FSDP, MEGATRON, Learner, Step
from analyzer.frameworks.verl.checks import divides, leaves_remainder
from analyzer.frameworks.verl.names import CRITIC, ROLLOUT
from analyzer.frameworks.verl.rules import TOKEN_BUDGET_TOO_SMALL
from analyzer.frameworks.verl.schedule import size
from analyzer.frameworks.verl.steps import token_budget
from analyzer.launch.devices import TOO_FEW_GPUS
from analyzer.launch.model import Launch
from analyzer.planning.errors import (
    INVALID_VALUE,
    MISSING_SETTING,
    SETTINGS_CONFLICT,
    failure,
    require_divisible,
    spelt_out,
)
from analyzer.settings.hydra.store import ConfigSettings
from analyzer.values import Value

_UNEQUAL_CHUNKS = ("only support equal chunk",)


def check_gpus(step: Step, launch: Launch, visible: Value) -> None:
    """`_check_resource_available`, from 0.3; before that Ray waits for ever. A cluster's GPUs are not known."""
    wanted, command = step.gpus_per_node, launch.command
    is_remote = "RAY_ADDRESS" in command.environment or any("ray" in wrapper.name for wrapper in command.wrappers)
    if not is_remote and wanted.number and visible.number and visible.number < wanted.number:
        message = f"verl asks Ray for {wanted} GPUs on a node that shows it only {visible}"
        signatures, premises = ("total desired GPUs",), ("that no Ray cluster with more GPUs is running",)
        found = failure(
            TOO_FEW_GPUS, message, (wanted, visible), signatures, certain=step.nodes.data == 1, premises=premises
        )
        step.plan.failures.append(found)


def check_start(step: Step) -> None:
    for role in step.learners:
        _check_share(step, role)
    _check_rollout_size(step)
    step.plan.failures += _rollout_experts(step)
    step.plan.failures += _rollout_options(step)


def _check_share(step: Step, role: Learner) -> None:
    """`__init__` of the workers in workers/fsdp_workers.py, 0.2 to 0.7."""
    world, parallel = step.world, role.model_parallel
    if step.backend and parallel.data != 1 and not (role.key == CRITIC and step.backend == FSDP and step.since("0.8")):
        # A device mesh may leave GPUs out, and what then goes wrong depends on the model.
        is_certain = step.backend == MEGATRON or (parallel.number or 0) > (world.number or 0)
        signatures = ["is not divisible by", "division or modulo by zero", "Mesh should not be bigger"]
        divides(step, world, parallel, signatures, "model parallel", certain=is_certain)
    if role.share.data == 0:
        signatures = ["should be larger than 0 after normalization", "Got mini_batch_size="]
        whole = role.mini_batch if step.is_early else role.update_size
        divides(step, whole, role.ranks, signatures, f"{role.name}'s update")
    has_micro_batch = role.is_global or step.settings.is_set(role.micro_key) is not False
    if not has_micro_batch or (role.is_dynamic is not False and not role.micro_batch.known):
        return
    if role.micro_batch.data == 0:
        if step.is_early:
            divides(step, role.global_micro_batch, role.ranks, ("modulo by zero",), role.global_key)
    elif leaves_remainder(role.share, role.micro_batch) and _needs_whole_passes(step, role):
        signatures = [
            "should be divisible by ppo_micro_batch_size_per_gpu",
            "should be larger than ppo_micro_batch_size_per_gpu",
            "ppo_mini_batch_size % self.config",
            "data size must be divisible by force_group_size",
        ]
        help = f"the {role.name}'s micro batch counts sequences on one GPU, and must divide its share of a mini-batch"
        help += ", even under dynamic batching" if role.is_dynamic else ""
        divides(step, role.share, role.micro_batch, signatures, f"{role.name}'s passes", help, edit=role.micro_batch)


def _needs_whole_passes(step: Step, role: Learner) -> bool:
    if step.has_engine_workers:
        # With an error's numbers alone, nothing says that these releases would get past it.
        return role.is_dynamic is False or (role.is_dynamic is None and names.LOGGED_SHARE in step.settings)
    return step.backend == FSDP and (role.is_global or step.since("0.4"))


def _check_rollout_size(step: Step) -> None:
    """`_build_rollout`, 0.1 to 0.9. A rollout on nodes of its own is not checked."""
    plan, settings = step.plan, step.settings
    if f"{ROLLOUT}.nnodes" in settings and settings.number(f"{ROLLOUT}.nnodes").data != 0:
        return
    engine = size(plan, names.ROLLOUT_PARALLEL, "tensor-parallel rollout GPUs")
    for name, unit in (("data", "data-parallel"), ("pipeline_model", "pipeline stages")):
        if (key := f"{ROLLOUT}.{name}_parallel_size") in settings:
            engine = (engine * size(plan, key, unit)).of("GPUs per rollout engine")
    signatures = ("is not divisible by infer_",)
    require_divisible(
        plan, step.world, engine, signatures, subject="rollout", certain=step.backend == FSDP or step.since("0.4")
    )


def _rollout_experts(step: Step) -> Iterator[Failure]:
    """`RolloutConfig` in workers/config/rollout.py, from 0.6. Older releases lack the key."""
    settings, key = step.settings, f"{ROLLOUT}.expert_parallel_size"
    if key not in settings or ((experts := settings.number(key, "expert-parallel GPUs")).number or 1) <= 1:
        return
    tensor = settings.number(names.ROLLOUT_PARALLEL, "tensor-parallel")
    if settings.text(f"{ROLLOUT}.name") != "trtllm":
        found, wanted = experts, tensor * settings.number(f"{ROLLOUT}.data_parallel_size", "data-parallel")
    else:
        found, wanted = (
            experts * settings.number(f"{ROLLOUT}.moe_tensor_parallel_size", "expert tensor parallel"),
            tensor,
        )
    if found.known and wanted.known and found.number != wanted.number and step.since("0.6"):
        message = f"the rollout's experts take {found} GPUs, and must take an engine's {spelt_out(wanted.of('GPUs'))}"
        signatures = ("expert_parallel_size must be equal to", "expert_parallel_size must equal")
        yield failure(SETTINGS_CONFLICT, message, (found, wanted), signatures, subject=key)


def _sequence_length(step: Step) -> Value:
    prompt, response = (
        step.settings.number(f"{ROLLOUT}.{part}_length", f"{part} tokens") for part in ("prompt", "response")
    )
    return (prompt + response).of("tokens")


def _rollout_options(step: Step) -> Iterator[Failure]:
    """workers/rollout/ and workers/config/rollout.py."""
    settings = step.settings
    name, mode = f"{ROLLOUT}.name", f"{ROLLOUT}.mode"
    if isinstance(settings, ConfigSettings) and settings.is_mandatory(name):
        message, help = f"{name} has no default from verl 0.6 on", [f"add {name}=vllm"]
        unset, signatures = Value(None, key=name), [f"Missing mandatory value: {name}", "Missing mandatory value: name"]
        yield failure(MISSING_SETTING, message, (unset,), signatures, help=help, absence=Absence.REMOVED)
    if mode in settings and settings.text(mode) == "sync" and step.since("0.7"):
        message, signatures = f"{mode}=sync was removed in verl 0.7", ["Rollout mode 'sync' has been removed"]
        yield failure(
            INVALID_VALUE, message, (settings.get(mode),), signatures, help=["leave it out"], absence=Absence.REMOVED
        )

    eager, freeing = f"{ROLLOUT}.enforce_eager", f"{ROLLOUT}.free_cache_engine"
    uses_graphs = eager in settings and settings.switch(eager) is False and settings.switch(freeing)
    if (
        uses_graphs
        and step.loop.refuses_cuda_graphs
        and not step.since("0.5")
        and settings.text(name) in ("vllm", "sglang")
    ):
        message = f"CUDA graphs (enforce_eager=False) need {freeing}=False"
        yield failure(SETTINGS_CONFLICT, message, (settings.get(eager), settings.get(freeing)), ("disable CUDA graph",))

    limit, chunking = settings.number(f"{ROLLOUT}.max_num_batched_tokens"), f"{ROLLOUT}.enable_chunked_prefill"
    has_own_length = settings.is_set(f"{ROLLOUT}.max_model_len") is not False
    length = settings.number(f"{ROLLOUT}.max_model_len", "tokens") if has_own_length else _sequence_length(step)
    is_short = limit.number and length.number and limit.number < length.number and settings.switch(chunking)
    if is_short and settings.text(name) == "vllm" and step.within("0.3", "0.7") and settings.text(mode) == "sync":
        yield failure(
            TOKEN_BUDGET_TOO_SMALL,
            f"vLLM takes {limit} tokens per batch, and verl refuses fewer than a sequence's {spelt_out(length)}",
            (limit, length),
            ("max_num_batched_tokens is smaller than max_model_len",),
            help=[f"set {limit.key} to {length} or more, or {chunking}=False"],
            subject="rollout",
        )


def check_first_step(step: Step) -> None:
    _check_generation(step)
    step.plan.failures += _token_budgets(step)
    if not step.is_early and (older := [role for role in (*step.learners, *step.scorers) if role.is_global]):
        static = [role for role in older if role.is_dynamic is False and role.key != CRITIC]
        if static and step.has_engine_workers:
            message = f"from verl 0.8 a micro batch must be given for one GPU, not as {static[0].global_key}"
            values = [step.settings.get(role.global_key) for role in static]
            signatures, help = ("micro_batch_size_per_gpu is not None",), [f"set {static[0].micro_key} instead"]
            found = failure(MISSING_SETTING, message, values, signatures, help=help, absence=Absence.REMOVED)
            step.plan.failures.append(found)
    for role in step.learners:
        _check_updates(step, role)
    for scorer in step.scorers:
        share, micro = scorer.step_share, scorer.micro_batch if scorer.is_dynamic is False else Value.unknown()
        if micro.number and share.integer and share.integer % micro.number and _scores_whole_passes(step):
            signatures = ("data size must be divisible by force_group_size",)
            advice = f"from verl 0.8 on, {scorer.micro_key} must divide each GPU's share of the step"
            divides(step, share, micro, signatures, f"{scorer.name}'s passes", advice, edit=micro)


def _scores_whole_passes(step: Step) -> bool:
    """workers/engine/utils.py. V1 may have padded the batch, unless it was whole mini batches already."""
    is_padded = leaves_remainder(step.sequences, step.actor.update_size)
    return step.has_engine_workers and not (is_padded and step.is_v1)


def _check_generation(step: Step) -> None:
    """`DataProto.chunk` in protocol.py. Up to 0.4 the prompts go to the GPUs before they are repeated."""
    settings, prompts = step.settings, step.loader_batch
    if step.agents is None and prompts.known and step.world.known and leaves_remainder(prompts, step.world):
        is_chunked = not step.since("0.5") and (step.backend == FSDP or step.since("0.4"))
        if is_chunked and settings.text(f"{ROLLOUT}.mode") == "sync":
            divides(
                step,
                prompts,
                step.world,
                _UNEQUAL_CHUNKS,
                "prompts",
                "prompts are distributed before they are repeated",
            )
    sequences = (prompts * step.group).of("sequences")
    workers = settings.number(f"{ROLLOUT}.agent.num_workers", "agent workers")
    is_uneven = sequences.known and workers.known and leaves_remainder(sequences, workers)
    if is_uneven and step.since("0.5") and not step.is_v1 and settings.text(f"{ROLLOUT}.mode") == "async":
        help = f"a step's sequences are split evenly among {workers.key}"
        divides(step, sequences, workers, _UNEQUAL_CHUNKS, "agent workers", help)
    ranks = step.actor.ranks
    if step.sequences.known and ranks.known and leaves_remainder(step.sequences, ranks) and not step.is_v1:
        divides(step, step.sequences, ranks, (*_UNEQUAL_CHUNKS, "% k_partitions"), "batch")


def _token_budgets(step: Step) -> Iterator[Failure]:
    """`rearrange_micro_batches` in utils/seqlen_balancing.py. Up to 0.7 every sequence is padded to full length."""
    roles = [role for role in (*step.learners, *step.scorers) if role.is_dynamic]
    length = _sequence_length(step) if roles else Value.unknown()
    budgets = {(next(budget.leaves()).key, budget.number): budget for budget in map(token_budget, roles)}
    if not roles or not step.plan.can_check(TOKEN_BUDGET_TOO_SMALL, length, *budgets.values()):
        return
    if short := [budget for budget in budgets.values() if (budget.number or 0) < (length.number or 0)]:
        is_padded = not step.has_engine_workers
        reach = "every sequence is padded to" if is_padded else "stops at the first longer sequence; one may have"
        keys = dict.fromkeys(next(budget.leaves()).key for budget in short)
        yield failure(
            TOKEN_BUDGET_TOO_SMALL,
            f"a forward pass takes at most {spelt_out(short[0])}, and {reach} {spelt_out(length)}",
            (*short, length),
            ("max_token_len must be greater than the sequence length",),
            help=[f"raise {' and '.join(keys)}"],
            subject="pass",
            certain=is_padded,
        )


def _check_updates(step: Step, role: Learner) -> None:
    """`make_iterator` in protocol.py takes only whole mini batches. FSDP's own workers and V1 do without it."""
    if role.is_share_rounded and step.has_engine_workers:
        divides(step, role.update_size, role.ranks, ("Got mini_batch_size=",), f"{role.name}'s update")
    whole, part = (role.step_share, role.share) if role.is_share_rounded else (step.sequences, role.update_size)
    if not whole.known or not part.known or not leaves_remainder(whole, part):
        return
    is_refused = any(
        known.finding.rule is SETTINGS_CONFLICT and role.mini_batch in known.values for known in step.plan.failures
    )
    if not is_refused and (not step.is_v1 if step.has_engine_workers else step.backend == MEGATRON):
        divides(step, whole, part, ("!= 0", "% mini_batch_size == 0"), f"{role.name}'s mini batches")
