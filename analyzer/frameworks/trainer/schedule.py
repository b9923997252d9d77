"""Warm-up, the intervals of saving and evaluation, and their checks.

From transformers/training_args.py and trainer_callback.py, 4.30 to 5.27.
"""

from __future__ import annotations

from analyzer.planning.eras import Era
from analyzer.planning.errors import INVALID_VALUE, SETTINGS_CONFLICT, failure
from analyzer.planning.plan import Plan
from analyzer.settings.store import Settings
from analyzer.values import Value, ceil

_STRATEGIES = ("no", "steps", "epoch", "best")


def strategy(settings: Settings, action: str) -> Value:
    """When `save`, `eval` or `logging` happens. YAML reads a bare `no` as false."""
    is_old_name = action == "eval" and "evaluation_strategy" in settings
    value = settings.get("evaluation_strategy" if is_old_name else f"{action}_strategy")
    return value.but(data="no") if value.data is False else value


def resumes_from(settings: Settings) -> Value | None:
    """The setting under which the run resumes, or may."""
    key = "resume_from_checkpoint"
    return settings.given[key] if key in settings and settings.switch(key) is not False else None


def interval(settings: Settings, action: str, total: Value) -> Value:
    """The steps between two saves, evaluations or log lines. A setting below 1 is a share of the run."""
    steps = _given_interval(settings, action)
    return ceil(total * steps.of("")) if steps.number is not None and 0 < steps.number < 1 else steps


def _given_interval(settings: Settings, action: str) -> Value:
    is_borrowed = action == "eval" and settings.is_set("eval_steps") is False
    return settings.number("logging_steps" if is_borrowed else f"{action}_steps", "steps")


def warmup_steps(settings: Settings, total: Value, era: Era) -> Value:
    steps, ratio = settings.number("warmup_steps", "steps"), settings.number("warmup_ratio")
    if steps.number and "warmup_ratio" in settings and era.since("transformers", "5.0"):
        return ceil(total * ratio)
    if steps.number is None or steps.number >= 1:
        return steps
    share = steps.of("") if steps.number else ratio
    return steps if share.number == 0 else ceil(total * share)


def add_schedule(plan: Plan, era: Era) -> None:
    settings, total = plan.settings, plan["total_steps"]
    plan.add("warmup_steps", warmup_steps(settings, total, era), show=False)
    saves = strategy(settings, "save")
    if saves.data == "steps":
        plan.add("steps_per_checkpoint", interval(settings, "save", total), show=False)
    elif saves.data == "epoch":
        plan.add("steps_per_checkpoint", plan["steps_per_epoch"])
    elif not saves.known:
        plan.add("steps_per_checkpoint", saves)
    for action in ("save", "eval", "logging"):
        _check_interval(plan, action)
    _check_warmup(plan, era)
    if settings.switch("load_best_model_at_end"):
        _check_best_model(plan)


def _check_interval(plan: Plan, action: str) -> None:
    settings, total = plan.settings, plan["total_steps"]
    is_empty = total.number == settings.number("max_steps").number == 0
    when, steps = strategy(settings, action), _given_interval(settings, action)
    if isinstance(when.data, str) and when.data not in _STRATEGIES:
        message = f"{when.key} takes no, steps or epoch, not `{when}`"
        plan.failures.append(failure(INVALID_VALUE, message, [when], ["invalid choice", "is not a valid"]))
    if when.data != "steps" or steps.number is None:
        return
    if steps.number > 1 and steps.integer is None:
        message = f"{steps.key} must be a whole number or a share below 1, not {steps}"
        plan.failures.append(failure(INVALID_VALUE, message, [steps], ["must be an integer if bigger than 1"]))
    elif action == "logging" and steps.number == 0:
        plan.failures.append(failure(INVALID_VALUE, "logging_steps must not be 0", [steps], ["requires non-zero"]))
    elif action != "save" and 0 < steps.number < 1 and is_empty:
        message = f"{steps.key} is a share of the run, and the run has 0 steps"
        plan.failures.append(failure(SETTINGS_CONFLICT, message, [total, steps], ["by zero"], subject="no steps"))


def _check_warmup(plan: Plan, era: Era) -> None:
    settings = plan.settings
    ratio, steps = settings.number("warmup_ratio"), settings.number("warmup_steps")
    if ratio.number is not None and not 0 <= ratio.number <= 1 and era.before("transformers", "5.0"):
        message = f"warmup_ratio is a share of the run, between 0 and 1, not {ratio}"
        plan.failures.append(failure(INVALID_VALUE, message, [ratio], ["warmup_ratio must lie in range"]))
    # The parser always refused a fraction in a flag. One in a recipe was let pass until 4.42.
    since = "0" if isinstance(settings.get("warmup_steps").data, str) else "4.42"
    if steps.number is not None and steps.integer is None and steps.spans and era.within("transformers", since, "5.0"):
        message = f"warmup_steps takes a whole number before transformers 5.0, not {steps}"
        plan.failures.append(failure(INVALID_VALUE, message, [steps], ["invalid int value", "warmup_steps must be"]))
    if steps.number == 1 and era.within("transformers", "4.42", "4.44"):
        message = "warmup_steps must be 0 or more than 1 in transformers 4.42 and 4.43"
        plan.failures.append(failure(INVALID_VALUE, message, [steps], ["warmup_steps must be either 0 or > 1"]))


def _check_best_model(plan: Plan) -> None:
    settings = plan.settings
    best, saves, evaluates = (
        settings.get("load_best_model_at_end"),
        strategy(settings, "save"),
        strategy(settings, "eval"),
    )
    if not plan.can_check(SETTINGS_CONFLICT, saves, evaluates) or saves.data == "best":
        return
    if saves.data not in _STRATEGIES or evaluates.data not in _STRATEGIES:
        # The parser refuses it first.
        return
    if saves.data != evaluates.data:
        message = f"load_best_model_at_end needs saving and evaluation on one schedule, not `{saves}` and `{evaluates}`"
        signatures = ["requires the save and eval strategy to match"]
        help = [f"set {evaluates.key} and save_strategy alike"]
        plan.failures.append(failure(SETTINGS_CONFLICT, message, [saves, evaluates, best], signatures, help=help))
        return
    save, evaluate = _given_interval(settings, "save"), _given_interval(settings, "eval")
    if saves.data != "steps" or not save.number or not evaluate.number:
        return
    # transformers scales shares up, so that floating point does not leave a remainder.
    scale = 1_000_000 if save.number < 1 and evaluate.number < 1 else 1
    if save.number % evaluate.number and (scale == 1 or (save.number * scale) % (evaluate.number * scale)):
        message = f"load_best_model_at_end needs save_steps ({save}) to be a multiple of {evaluate.key} ({evaluate})"
        signatures = ["multiple of the evaluation steps"]
        plan.failures.append(
            failure(SETTINGS_CONFLICT, message, [save, evaluate, best], signatures, subject="save_steps")
        )
