"""OpenRLHF's steps.

From openrlhf/utils/deepspeed/deepspeed.py (the batch), openrlhf/cli/train_{sft,dpo,rm}.py (epochs) and
openrlhf/trainer/ppo_trainer.py (rollouts), 0.4.6 to 0.11.2.
"""

from __future__ import annotations

from analyzer.frameworks.deepspeed.framework import IDENTITY_SIGNATURES
from analyzer.frameworks.openrlhf import OPENRLHF
from analyzer.frameworks.openrlhf.names import SMALLEST_DEFAULT_CAP, Flags
from analyzer.planning.eras import Era
from analyzer.planning.errors import require_divisible
from analyzer.planning.plan import Inputs
from analyzer.values import Origin, Value, ceil, smallest

# From this release the Episode bar counts prompts.
BAR_COUNTS_PROMPTS = "0.9.1"


def data_names(flags: Flags) -> tuple[str, str]:
    """The flags for the datasets and for their sampling weights."""
    return ("prompt_data", "prompt_data_probs") if flags.spelling.has_rollouts else ("dataset", "dataset_probs")


def data_groups(flags: Flags, processes: Value) -> Value:
    ring, tensor = (
        flags.size("ring_attn_size", "ring attention"),
        flags.size("ds_tensor_parallel_size", "tensor parallel"),
    )
    if ring.data == tensor.data == 1:
        return processes
    shard = (ring * tensor).of("GPUs per replica")
    is_whole = require_divisible(flags.plan, processes, shard, ["Mesh should not be"], subject="replica")
    return processes / shard if is_whole else Value.unknown()


def add_batch(flags: Flags, processes: Value, unit: str) -> Value:
    """Returns the samples of an update."""
    plan = flags.plan
    processes = plan.add_gpus(processes)
    groups = data_groups(flags, processes)
    groups = plan.add("data_parallel_size", groups, unit="" if groups is processes else "groups")
    batch = flags.size("train_batch_size", unit)
    if "use_dynamic_batch" in flags:
        varying = Value.unknown("the lengths of the sequences")
        plan.add("micro_batch_size", varying)
        plan.add("grad_accumulation_steps", varying)
        return batch
    micro = plan.add("micro_batch_size", flags.size("micro_train_batch_size", "per device"))
    is_whole = require_whole_passes(flags, batch, micro * groups, "batch")
    plan.add("grad_accumulation_steps", batch / (micro * groups) if is_whole else Value.unknown())
    return batch


def require_whole_passes(flags: Flags, batch: Value, one_pass: Value, subject: str) -> bool:
    help = [
        f"{flags.flag('train_batch_size')} must be a multiple of the micro batch size × the GPUs, or DeepSpeed stops"
    ]
    return require_divisible(
        flags.plan, batch, one_pass.of("per micro-batch on all GPUs"), IDENTITY_SIGNATURES, subject=subject, help=help
    )


def _add_rows(flags: Flags, inputs: Inputs, unit: str) -> Value:
    rows = inputs.rows.of(unit)
    datasets, weights = data_names(flags)
    is_blend = "," in str(flags.get(datasets))
    if is_blend and weights in flags:
        rows = Value.unknown("the size of the blend")
    elif rows.number is not None and ("max_samples" in flags or rows.number > SMALLEST_DEFAULT_CAP):
        cap = flags.number("max_samples", "at most")
        if cap.number is None or cap.number < rows.number:
            # The cap holds for each dataset.
            rows = Value.unknown("the size of each dataset") if is_blend else smallest(rows, cap)
    return flags.plan.add_rows(inputs, rows).of(unit)


def _add_checkpoints(flags: Flags) -> None:
    interval = flags.number("save_steps", "steps")
    if interval.number is None or interval.number > 0:
        flags.plan.add("steps_per_checkpoint", interval)


def add_epochs(flags: Flags, inputs: Inputs, era: Era) -> None:
    """SFT, DPO and the like, where a step is an update."""
    plan, program = flags.plan, flags.spelling.program
    unit = "pairs" if program in ("dpo", "rm") else "rows"
    batch = plan.add("samples_per_step", add_batch(flags, inputs.layout.world_size, unit), show=True)
    plan.add("prompts_per_step", batch)
    plan.add("updates_per_step", Value(1, Origin.DEFAULT))
    rows = _add_rows(flags, inputs, unit)
    plan.row_filter = flags.get("max_len")
    one_pass = plan["micro_batch_size"] * plan["data_parallel_size"]
    bar = plan.add("bar_length", rows // one_pass, "micro batches per epoch", "micro batches")
    epochs = flags.size("max_epochs", "epochs")
    total = plan.add("steps_per_epoch", rows // batch.of("per step")) * epochs
    carried = bar * epochs // plan["grad_accumulation_steps"]
    if program == "sft" and carried.known and carried.number != total.number and era.since(OPENRLHF, "0.11.2"):
        total = carried
    plan.add("total_steps", total)
    _add_checkpoints(flags)


def add_rollouts(flags: Flags, inputs: Inputs, era: Era) -> None:
    """PPO and its relatives, where a step is a rollout."""
    plan = flags.plan
    prompts = plan.add("prompts_per_step", flags.size("rollout_batch_size", "prompts"), "prompts per step", show=True)
    group = plan.add("group_size", flags.size("n_samples_per_prompt", "samples per prompt"))
    samples = plan.add("samples_per_step", prompts * group, "sequences per step", "sequences")
    processes = flags.gpus("actor") if flags.spelling.program == "ppo_ray" else inputs.layout.world_size
    batch = add_batch(flags, processes, "sequences")
    plan.add("updates_per_step", samples / batch.of("sequences per update") * flags.size("max_epochs", "epochs"))
    rows = _add_rows(flags, inputs, "prompts")
    rollouts = rows / prompts.of("per step")
    trains_remainder = rollouts.known and rollouts.integer is None and era.since(OPENRLHF, "0.11")
    episode = ceil(rollouts) if trains_remainder else rows // prompts.of("per step")
    episode = plan.add("steps_per_epoch", episode, "steps per episode", "steps")
    plan.add("total_steps", episode * flags.size("num_episodes", "episodes"))
    _add_checkpoints(flags)


def episode_bar(flags: Flags, era: Era) -> Value:
    rows = flags.plan["train_rows"]
    if era.since(OPENRLHF, BAR_COUNTS_PROMPTS):
        return rows
    return rows // flags.number(
        "vllm_generate_batch_size" if "vllm_generate_batch_size" in flags else "rollout_batch_size", "prompts"
    )
