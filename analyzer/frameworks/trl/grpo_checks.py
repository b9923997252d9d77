"""The start-up checks of GRPO, which RLOO shares. From grpo_trainer.py and grpo_config.py, 0.14 to 1.21."""

from __future__ import annotations

from analyzer.findings import listed
from analyzer.frameworks.trainer.schedule import strategy
from analyzer.planning.eras import Era
from analyzer.planning.errors import INVALID_VALUE, SETTINGS_CONFLICT, add_conflict, failure, require_divisible
from analyzer.planning.plan import Inputs, Plan
from analyzer.values import Origin, Value

_TRAIN_SIGNATURES = (
    "train batch size (",
    "must be divisible by num_generations",
    "evenly divisible by num_generations",
)
WHOLE_GROUPS = "GPUs × batch size per device must be divisible by num_generations"
WHOLE_EVAL_GROUPS = "GPUs × eval batch size per device must be divisible by num_generations"
_LARGEST_LISTED = 4096
_TENSOR_PARALLEL = "parallelism_config_tp_size"


def require_groups(
    plan: Plan, batch: Value, group: Value, signatures: tuple[str, ...], subject: str, why: str = ""
) -> None:
    """A batch of completions must hold whole groups."""
    total = min(batch.integer or 0, _LARGEST_LISTED)
    fitting = (
        [size for size in range(2, total + 1) if (batch.integer or 0) % size == 0]
        if batch.integer and group.integer and batch.integer % group.integer
        else []
    )
    choices = f"for a batch of {batch}, num_generations can be {listed(fitting, 'or', most=10)}"
    help = [why, choices if len(fitting) > 1 else ""]
    require_divisible(plan, batch, group, signatures, subject=subject, help=filter(None, help))


def gpus_sharing_prompts(plan: Plan, era: Era) -> Value | None:
    """From 1.21, the GPUs of a tensor-parallel group are given the same prompts."""
    if _TENSOR_PARALLEL not in plan.settings:
        return None
    size = plan.settings.number(_TENSOR_PARALLEL, "sharing a model")
    return size if size.number not in (0, 1) and era.since("trl", "1.21") else None


def check_groups(plan: Plan, at_once: Value, era: Era) -> None:
    settings, group, batch = plan.settings, plan["group_size"], plan["generation_batch"]
    if group.number == 1:
        message = "a prompt's completions are compared with each other, so num_generations must be at least 2"
        plan.failures.append(failure(INVALID_VALUE, message, [group], ["at least 2 generations", *_TRAIN_SIGNATURES]))
    if era.before("trl", "0.17"):
        # These releases override a sampler hook whose signature changed in transformers 4.52.
        era.requires("transformers", since="4.46", before="4.52")
        why = f"{WHOLE_GROUPS}: gradient accumulation counts only from trl 0.17"
        require_groups(plan, at_once.of("completions"), group, _TRAIN_SIGNATURES, "generations", why)
        if era.since("transformers", "4.52"):
            message = "GRPO in trl 0.15 and 0.16 does not run on transformers 4.52 or newer"
            add_conflict(plan, message, [], "_get_train_sampler", "install transformers 4.51, or trl 0.17 or newer")
    else:
        era.requires("transformers", since="4.53" if era.since("trl", "0.20") else "4.46")
        if settings.is_set("generation_batch_size") and era.since("trl", "0.18"):
            _check_generation_batch(plan, at_once, era)
        if gpus_sharing_prompts(plan, era) is None:
            require_groups(plan, batch, group, _TRAIN_SIGNATURES, "generations")
        else:
            batch = (plan["micro_batch_size"] * plan["generation_passes"]).of("completions per GPU")
            why = "under tensor parallelism, each GPU must generate whole groups"
            require_groups(plan, batch, group, _TRAIN_SIGNATURES, "generations", why)
    # One group size at fault is one error.
    if not (batch.integer and group.integer and batch.integer % group.integer):
        _check_evaluation(plan, era)


def _check_evaluation(plan: Plan, era: Era) -> None:
    if strategy(plan.settings, "eval").data not in ("no", None) and not era.within("trl", "0.20", "0.22"):
        require_eval_groups(plan, f"evaluation has no gradient accumulation, so {WHOLE_EVAL_GROUPS}")


def require_eval_groups(plan: Plan, why: str) -> None:
    settings, group = plan.settings, plan["group_size"]
    if settings.is_set("num_generations_eval"):
        group = settings.number("num_generations_eval", "generations")
    batch = (plan["world_size"] * settings.number("per_device_eval_batch_size", "per device")).of("completions")
    require_groups(plan, batch, group, ("eval batch size (",), "evaluation", why)


def _check_generation_batch(plan: Plan, at_once: Value, era: Era) -> None:
    settings, batch = plan.settings, plan["generation_batch"]
    if settings.is_set("steps_per_generation"):
        both = [settings.get("steps_per_generation"), settings.get("generation_batch_size")]
        message = "steps_per_generation and generation_batch_size may not both be set"
        add_conflict(plan, message, both, "can not be both configured", "remove one: each follows from the other")
        return
    # Through 0.19.0, a misplaced bracket leaves the processes out of this check.
    part = at_once.of("per forward pass") if era.since("trl", "0.19.1") else plan["micro_batch_size"]
    require_divisible(plan, batch, part, ["must be divisible by the global batch size"], subject="generation batch")


def check_options(plan: Plan, inputs: Inputs, streaming: Value | None, era: Era) -> None:
    settings = plan.settings
    if settings.switch("use_vllm"):
        _check_vllm(plan, inputs, era)
    if streaming is not None and era.within("trl", "0.17", "1.9"):
        message = "before trl 1.9, this trainer does not take streamed data"
        add_conflict(plan, message, [streaming], "Iterable datasets are not")
    if "reward_weights" in settings and "reward_funcs" in settings:
        lists = [settings.get("reward_weights"), settings.get("reward_funcs")]
        weights, functions = (len(one.data) if isinstance(one.data, list) else int(bool(one.data)) for one in lists)
        if weights and functions and weights != functions:
            message = f"there are {weights} reward_weights for {functions} reward_funcs"
            # The entry script turns the names into functions, and may add to them.
            plan.failures.append(
                failure(SETTINGS_CONFLICT, message, lists, ["Number of reward weights"], certain=False)
            )


def _check_vllm(plan: Plan, inputs: Inputs, era: Era) -> None:
    settings, layout = plan.settings, inputs.layout
    spare = layout.visible_gpus - layout.gpus_per_node
    parallel = settings.number("vllm_tensor_parallel_size", "vLLM ranks")
    is_full = spare.number == 0 and layout.nodes.data == 1 and settings.text("vllm_device") in (None, "auto")
    # 0.15 lets vLLM share a lone GPU.
    if is_full and era.before("trl", "0.15" if layout.visible_gpus.data == 1 else "0.16"):
        message = f"vLLM needs a GPU of its own, and training takes all {layout.visible_gpus}"
        values, help = [layout.gpus_per_node, settings.get("use_vllm")], "start one process fewer than there are GPUs"
        add_conflict(plan, message, values, "The requested device for vllm", help)
    if parallel.number not in (None, 1) and era.since("trl", "0.18") and settings.text("vllm_mode") == "colocate":
        require_divisible(plan, plan["world_size"], parallel, ["must divide world size"], subject="vllm")
    is_apart = era.before("trl", "0.18") or settings.given.get("vllm_mode", Value("")).data == "server"
    if is_apart or (spare.number or 0) > 0:
        plan.add("reserved_gpus", spare if (spare.number or 0) > 0 else Value(1, Origin.DEFAULT), show=False)
