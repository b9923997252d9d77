"""What axolotl's validation refuses. From utils/schemas/validation.py and its forerunners, 0.5.2 to 0.19."""

from __future__ import annotations

from analyzer.frameworks.axolotl.command import ACCUMULATION
from analyzer.planning.eras import Era
from analyzer.planning.errors import MISSING_SETTING, SETTINGS_CONFLICT, failure, is_on, refuse_together
from analyzer.planning.plan import Plan
from analyzer.settings.store import Settings

_BATCH_KEYS = ("micro_batch_size", ACCUMULATION, "batch_size")
_EXCLUSIVE = (
    ("warmup_steps", "warmup_ratio", "warmup_steps and warmup_ratio are mutually"),
    ("save_steps", "saves_per_epoch", "save_steps and saves_per_epoch are mutually"),
    ("eval_steps", "evals_per_epoch", "eval_steps and evals_per_epoch are mutually"),
    ("val_set_size", "test_datasets", "should not be used with test_datasets"),
    ("deepspeed", "fsdp", "deepspeed and fsdp cannot be used together"),
)
# Each interval needs its strategy to be `steps`, or unset.
_INTERVALS = (
    ("save_steps", "save_strategy", "save_strategy and save_steps mismatch"),
    ("eval_steps", "eval_strategy", "eval_strategy and eval_steps mismatch"),
    ("evals_per_epoch", "eval_strategy", "must be empty or set to `steps`"),
)


def check_config(plan: Plan, era: Era) -> None:
    """The validators see the config as it was written, before any default."""
    written = Plan(Settings(plan.settings.given, plan.settings.gaps))
    settings = written.settings
    _check_batch(written, era)
    for first, second, sign in _EXCLUSIVE:
        refuse_together(written, first, second, sign)
    for key, strategy_key, sign in _INTERVALS:
        steps, when = settings.get(key), settings.get(strategy_key)
        if is_on(steps) and is_on(when) and when.data != "steps":
            message = f"{key} needs {strategy_key} to be `steps` or unset, not `{when}`"
            written.failures.append(failure(SETTINGS_CONFLICT, message, [when, steps], [sign], suggest=False))
    held_out = settings.number("val_set_size")
    asking = [value for value in map(settings.get, ("eval_steps", "eval_strategy")) if is_on(value)]
    has_no_data = held_out.number == 0 and settings.is_set("test_datasets") is False
    if asking and has_no_data and settings.text("eval_strategy") != "no":
        message = f"{asking[0].key} asks for evaluation, and val_set_size 0 leaves no data for it"
        found = failure(
            SETTINGS_CONFLICT, message, [asking[0], held_out], ["not supported with val_set_size == 0"], suggest=False
        )
        written.failures.append(found)
    plan.failures[:0] = written.failures


def _check_batch(plan: Plan, era: Era) -> None:
    settings = plan.settings
    help = "remove batch_size: axolotl works it out"
    refuse_together(plan, "batch_size", ACCUMULATION, "please set only one of gradient_accumulation_steps", help=help)
    values = [settings.get(key) for key in _BATCH_KEYS]
    given = [value for value in values if is_on(value)]
    if len(given) > 1 or not all(value.known for value in values):
        return
    if is_on(values[-1]) or era.before("axolotl", "0.19"):
        message = f"{given[0].key} alone does not settle the batch" if given else "nothing settles the batch"
        help = f"set micro_batch_size and {ACCUMULATION}" + (", in place of batch_size" if is_on(values[-1]) else "")
        found = failure(
            MISSING_SETTING, message, given, ["At least two of"], help=[help], subject="batch", suggest=False
        )
        plan.failures.append(found)
