"""Megatron-LM's parallel groups, its batch and its iterations.

From `validate_args` in megatron/training/arguments.py, `update_train_iters` in training.py, and
megatron/core/{num_microbatches_calculator,parallel_state}.py, 0.4 to 0.21.
"""

from __future__ import annotations

from analyzer.frameworks.megatron.stages import SCHEDULE, consumed_in, growth, phases, read_ramp, since, stages_of
from analyzer.planning.eras import Era
from analyzer.planning.errors import BATCH_NOT_DIVISIBLE, failure, require_divisible, require_positive, spelt_out
from analyzer.planning.plan import Plan
from analyzer.values import Value, at_least, derived, smallest

TENSOR, PIPELINE = "tensor_model_parallel_size", "pipeline_model_parallel_size"
DECREASE = "decrease_batch_size_if_needed"
_WORLD_SIGNATURES = ("is not divisible by total_model_size", "is not divisible by tensor", "RuntimeError: world_size (")
_BATCH_SIGNATURES = ("is not divisible by micro batch size", "must be divisible by eval_micro_batch_size")
_UNITS = {TENSOR: "tensor parallel", PIPELINE: "pipeline parallel", "context_parallel_size": "context parallel"}
_OTHER_SPLITS = {
    "model_parallel_size": "model-parallel",
    "ds_sequence_parallel_size": "sequence-parallel",
}
_ENCODER_STAGES, _ENCODER_TENSOR = "encoder_pipeline_model_parallel_size", "encoder_tensor_model_parallel_size"


def add_groups(plan: Plan, era: Era) -> None:
    settings, world = plan.settings, plan["world_size"]
    tensor, pipeline, context = (require_positive(plan, settings.number(key, unit)) for key, unit in _UNITS.items())
    if world.number and ((tensor * pipeline).number or 0) > world.number and not since(era, "0.9"):
        tensor = smallest(tensor, world).of("tensor parallel")
        pipeline = smallest(pipeline, world // tensor).of("pipeline parallel")
    plan.quantities |= {TENSOR: tensor, PIPELINE: pipeline}
    copy = tensor * pipeline * context
    for key, unit in _OTHER_SPLITS.items():
        if key in settings:
            copy *= settings.number(key, unit)
    if settings.given.get(_ENCODER_STAGES, Value(0)).data not in (0, "0") and since(era, "0.9"):
        own = settings.given.get(_ENCODER_TENSOR, Value(0)).data not in (0, "0")
        encoder = settings.number(_ENCODER_TENSOR, "encoder tensor parallel") if own else tensor
        copy += encoder * settings.number(_ENCODER_STAGES, "encoder pipeline parallel") * context
    why = "the processes must make whole copies of the model"
    fits = require_divisible(
        plan, world, copy.of("GPUs per model copy"), _WORLD_SIGNATURES, subject="model", help=[why]
    )
    groups = world / copy if fits else Value.unknown("parallel sizes that fit the processes")
    plan.add("data_parallel_size", groups, unit="data-parallel groups", show=copy.data != 1)
    if fits and settings.number("expert_model_parallel_size").number not in (None, 1) and era.fork is None:
        _check_experts(plan, era)


def _check_experts(plan: Plan, era: Era) -> None:
    settings = plan.settings
    experts = settings.number("expert_model_parallel_size", "expert parallel")
    if since(era, "0.10"):
        own = settings.number("expert_tensor_parallel_size", "expert tensor parallel")
        tensor = plan[TENSOR] if settings.is_set("expert_tensor_parallel_size") is False else own
        whole, part = plan["world_size"], (tensor * experts * plan[PIPELINE]).of("GPUs per set of experts")
    else:
        whole, part = plan["data_parallel_size"], experts
    require_divisible(plan, whole, part, ["is not divisible by expert_"], subject="experts")


def add_batch(plan: Plan, era: Era) -> None:
    settings = plan.settings
    micro = require_positive(plan, settings.number("micro_batch_size", "per device"), ["args.micro_batch_size > 0"])
    at_once = (plan.add("micro_batch_size", micro) * plan["data_parallel_size"]).of(
        "samples per micro-batch on all GPUs"
    )
    plan.quantities["pass_batch"] = at_once
    grows = growth(settings, era)
    if grows is not None and grows.key == SCHEDULE:
        stages = stages_of(grows, settings)
        batch = grows.but(data=stages[-1].batch, key="") if stages else Value.unknown(SCHEDULE, spans=grows.spans)
    elif settings.is_set("global_batch_size") is False:
        batch = at_once.but(whole=False)
    else:
        batch = require_positive(plan, settings.number("global_batch_size"), ["args.global_batch_size > 0"])
    plan.quantities["global_batch"] = whole = batch.of("samples per step")
    if DECREASE in settings and settings.switch(DECREASE) and at_once.number and (whole // at_once).number:
        batch = (whole // at_once) * at_once
    elif grows is None and not plan.failures:
        why = "the global batch must be a multiple of the micro batch size × the data-parallel size"
        if not require_divisible(plan, whole, at_once, _BATCH_SIGNATURES, subject="global batch", help=[why]):
            at_once = Value.unknown("a global batch that divides")
    label = "effective batch size" if grows is None else "final effective batch size"
    step = plan.add("samples_per_step", batch, label, "per step", show=True)
    plan.add("prompts_per_step", step)
    passes = step / at_once
    plan.add("grad_accumulation_steps", passes if passes.integer or not passes.known else Value.unknown())
    _check_evaluation_batch(plan, era)


def _check_evaluation_batch(plan: Plan, era: Era) -> None:
    """Where it is the training batch and that divides, there is nothing more to check."""
    settings = plan.settings
    batch, micro = "eval_global_batch_size", "eval_micro_batch_size"
    if plan.failures or not any(key in settings for key in (batch, micro, DECREASE)) or not since(era, "0.18"):
        return
    whole = settings.number(batch) if batch in settings else plan["global_batch"]
    size = settings.number(micro, "per device") if micro in settings else plan["micro_batch_size"]
    help = ["from 0.18 the evaluation batch must divide too, and is never rounded: set --eval-global-batch-size"]
    at_once = (size * plan["data_parallel_size"]).of("samples per micro-batch on all GPUs")
    require_divisible(plan, whole.of("evaluation samples"), at_once, _BATCH_SIGNATURES[1:], subject=batch, help=help)


def add_iterations(plan: Plan, era: Era) -> None:
    settings = plan.settings
    iterations, samples = settings.number("train_iters", "iterations"), settings.number("train_samples", "samples")
    grows = growth(settings, era)
    if "train_samples" not in settings or settings.is_set("train_samples") is False or iterations.number:
        total = iterations
    elif grows is None:
        total = samples // plan["global_batch"]
    else:
        total = _growing_iterations(plan, grows, samples)
    plan.add("total_steps", total, "iterations", "iterations", show=True)
    if grows is not None:
        _check_stages(plan, grows)


def _growing_iterations(plan: Plan, grows: Value, samples: Value) -> Value:
    stages, ramp = stages_of(grows, plan.settings), read_ramp(grows)
    if not stages or samples.integer is None:
        return Value.unknown(*samples.needs, *(() if stages else (grows.key,)))
    if ramp is None:
        return derived(sum(phase.steps for phase in phases(stages, samples.integer)), "schedule", samples, grows)
    made = phases(stages, min(samples.integer, ramp.samples.integer or 0) + 1)
    count = derived(sum(phase.steps for phase in made), "ramp-up", *ramp)
    steps = plan.add("ramp_steps", count, "iterations of ramp-up", "in ramp-up")
    used = derived(consumed_in(made), "ramp-up", *ramp).of("in ramp-up")
    return steps + at_least(samples - used, 0) // plan["global_batch"]


def _check_stages(plan: Plan, grows: Value) -> None:
    at_once, total = plan["pass_batch"], plan["total_steps"].integer
    if DECREASE in plan.settings or not plan.can_check(BATCH_NOT_DIVISIBLE, at_once) or not at_once.integer:
        return
    done = 0
    for phase in phases(stages_of(grows, plan.settings), steps=total or 1):
        if phase.batch % at_once.integer:
            when = f"at iteration {done + 1} the batch grows to" if done else "the batch starts at"
            message = f"{when} {phase.batch} samples, which is not a multiple of {spelt_out(at_once)}"
            help = [f"every size that the batch takes must be a multiple of {at_once}"]
            if is_resumed := "load" in plan.settings:
                help.append("a run that resumes past this point is not affected")
            signatures, values = ["current global batch size ("], [grows, at_once]
            plan.failures.append(
                failure(
                    BATCH_NOT_DIVISIBLE, message, values, signatures, help=help, subject="stage", certain=not is_resumed
                )
            )
            return
        done += phase.steps
