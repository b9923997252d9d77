"""slime's rollouts, and the optimizer updates that each gives.

From `slime_validate_args` in slime/utils/arguments.py, slime/utils/dp_schedule.py, and
slime/backends/megatron_utils/{initialize,model}.py, 0.1 to 0.3.1.
"""

from __future__ import annotations

from analyzer.frameworks.slime import SLIME
from analyzer.planning.eras import Era
from analyzer.planning.errors import (
    BATCH_NOT_DIVISIBLE,
    SETTINGS_CONFLICT,
    TOO_FEW_ROWS,
    failure,
    require_divisible,
    require_positive,
    spelt_out,
)
from analyzer.planning.plan import Inputs, Plan
from analyzer.values import Value

UPDATE_BATCH = "update_batch"
_GLOBAL, _UPDATES = "global_batch_size", "num_steps_per_rollout"
# A function of the user's own may make more or fewer samples of a prompt than it is asked for.
_OWN_SAMPLING = ("rollout_function_path", "custom_generate_function_path", "use_dynamic_global_batch_size")


def add_rollouts(plan: Plan, inputs: Inputs) -> None:
    settings = plan.settings
    prompts = require_positive(plan, settings.number("rollout_batch_size", "prompts"))
    prompts = plan.add("prompts_per_step", prompts, "prompts per step", show=True)
    group = plan.add(
        "group_size", require_positive(plan, settings.number("n_samples_per_prompt", "samples per prompt"))
    )
    plan.add("samples_per_step", prompts * group, "sequences per step", "samples")
    rows = plan.add_rows(inputs, inputs.rows.of("prompts"))
    if "rollout_max_prompt_len" in settings:
        plan.row_filter = settings.get("rollout_max_prompt_len")
    per_epoch = plan.add("steps_per_epoch", rows // prompts.of("per step"), show=rows.known)
    if "num_epoch" in settings and "num_rollout" not in settings:
        total = per_epoch * settings.number("num_epoch", "epochs")
        if per_epoch.number == 0:
            message = f"the {rows.with_unit()} do not fill one rollout of {prompts}"
            plan.failures.append(failure(TOO_FEW_ROWS, message, [prompts, rows], ["args.num_rollout > 0"]))
    else:
        total = settings.number("num_rollout", "rollouts")
    plan.add("total_steps", total, unit="rollouts", show=True)
    if "save_interval" in settings:
        plan.add("steps_per_checkpoint", settings.number("save_interval"))


def add_updates(plan: Plan, era: Era) -> None:
    settings, samples = plan.settings, plan["samples_per_step"]
    micro = require_positive(plan, settings.number("micro_batch_size", "per device"))
    one_pass = (micro * plan["data_parallel_size"]).of("samples per micro-batch on all GPUs")
    batch = plan.add(UPDATE_BATCH, _update_batch(plan, one_pass), "global batch size", "per update", show=True)
    signatures = ["is not divisible by micro batch size"]
    divides = require_divisible(plan, batch, one_pass, signatures, subject="global batch")
    if "use_dynamic_batch_size" in settings:
        micro = accumulation = Value.unknown("the lengths of the sequences")
    else:
        accumulation = batch / one_pass if divides else Value.unknown()
    plan.add("micro_batch_size", micro)
    plan.add("grad_accumulation_steps", accumulation, show=accumulation.known)
    plan.add("updates_per_step", samples // batch)
    if plan.can_check(BATCH_NOT_DIVISIBLE, samples, batch):
        _check_fill(plan, era)


def _update_batch(plan: Plan, one_pass: Value) -> Value:
    settings = plan.settings
    given = require_positive(plan, settings.number(_GLOBAL, "per update"))
    if _UPDATES not in settings:
        return one_pass.but(whole=False) if settings.is_set(_GLOBAL) is False else given
    share = plan["samples_per_step"] // require_positive(plan, settings.number(_UPDATES, "updates"))
    if given.known and share.known and given.number != share.number:
        message = f"--global-batch-size is {given}, but --num-steps-per-rollout makes it {spelt_out(share)}"
        help = ["give only one of the two"]
        plan.failures.append(
            failure(SETTINGS_CONFLICT, message, [given, share], ["is not equal to rollout_batch_size"], help=help)
        )
    return given if given.known else share


def _check_fill(plan: Plan, era: Era) -> None:
    """A rollout must fill one global batch. What is left after the last whole one was refused, and is now dropped."""
    samples, batch = plan["samples_per_step"], plan[UPDATE_BATCH]
    if plan["updates_per_step"].number == 0:
        message = f"a rollout makes {spelt_out(samples)}, too few for a global batch size of {batch}"
        # Megatron's scheduler is made first, and refuses a run of no updates whatever the rollouts hold.
        has_no_updates = (samples * plan["total_steps"] // batch).number == 0 and "lr_decay_iters" not in plan.settings
        signatures = [
            "lr_decay_steps > 0",
            "Not enough samples",
            "< global_batch_size",
            "multiple of global_batch_size",
        ]
        certain = has_no_updates or not has_own_sampling(plan)
        plan.failures.append(failure(BATCH_NOT_DIVISIBLE, message, [batch, samples], signatures, certain=certain))
    elif (samples / batch).integer is None:
        plan.uneven_splits += 1
        if era.before(SLIME, "0.2.2"):
            require_divisible(plan, samples, batch, ["is not a multiple of global_batch_size"], subject="rollout")


def has_own_sampling(plan: Plan) -> bool:
    return any(key in plan.settings for key in _OWN_SAMPLING)
