"""Rows to steps, which all of verl's trainers count alike."""

from __future__ import annotations

from collections.abc import Iterator

from analyzer.findings import Finding, Severity, locate, locate_all
from analyzer.frameworks.verl.names import EPOCHS, MAX_ROWS, SAVE_INTERVAL, STEPS
from analyzer.planning.errors import INVALID_VALUE, TOO_FEW_ROWS, failure, require_positive
from analyzer.planning.framework import Reading
from analyzer.planning.plan import Inputs, Plan
from analyzer.planning.warnings import RUN_ENDS_SHORT, SETTING_HAS_NO_EFFECT, rows_capped
from analyzer.settings.store import as_number
from analyzer.values import Value, floor, smallest

_EMPTY_LOADER = ("Train dataloader is empty", "assert len(self.train_dataloader) >= 1", "division or modulo by zero")


def size(plan: Plan, key: str, unit: str) -> Value:
    """A setting that must be a positive number. Hydra checks no types, so a text gets as far as the first sum."""
    written = plan.settings.get(key)
    number = as_number(written, unit)
    if isinstance(written.data, str) and not number.known:
        advice = {"": "give it a value", "none": "Hydra's word for nothing is null"}.get(written.data.lower())
        help = [advice or "Hydra does no arithmetic: let bash work it out with $((...))"]
        message = f"{written.key} is the text `{written}`, where verl needs a number"
        signatures = (
            "unsupported operand type",
            "not supported between instances of",
            "'str' object cannot be interpreted",
        )
        # A template's blank, such as TO_BE_FILLED, is filled in before anyone runs it.
        is_blank = written.data.isupper() and written.data.isidentifier()
        plan.failures.append(failure(INVALID_VALUE, message, (written,), signatures, help=help, certain=not is_blank))
    return require_positive(plan, number, ("by zero", "should be a positive integer"))


def add_rows(plan: Plan, inputs: Inputs, cap_key: str = MAX_ROWS) -> Value:
    """utils/dataset/rl_dataset.py: the files are joined, then capped (0.6.1 on), and only then filtered."""
    rows = inputs.rows
    cap = plan.settings.number(cap_key, "rows at most") if cap_key in plan.settings else None
    if cap is not None and (cap.number is None or cap.number > 0) and plan.settings.is_set(cap_key) is not False:
        rows = smallest(rows, cap)
    return plan.add_rows(inputs, rows)


def add_steps(plan: Plan, rows: Value, batch: Value, limit_key: str = STEPS) -> Value:
    """`_create_dataloader` in trainer/ppo/ray_trainer.py, 0.1 to 0.9: the last partial batch is always dropped."""
    settings = plan.settings
    if rows.number is not None and batch.number is not None and rows.number < batch.number:
        message = f"{rows.with_unit()} do not fill one batch of {batch}, and verl drops a partial batch"
        plan.failures.append(failure(TOO_FEW_ROWS, message, (batch, rows), _EMPTY_LOADER, subject="rows"))
    per_epoch = plan.add("steps_per_epoch", rows // batch)
    has_no_limit = settings.is_set(limit_key) is False
    if has_no_limit:
        total = per_epoch * size(plan, EPOCHS, "epochs")
    else:
        total = Value.unknown(limit_key) if _is_spent(settings.number(limit_key)) else size(plan, limit_key, "steps")
    total = plan.add("total_steps", total, show=True)
    interval = settings.number(SAVE_INTERVAL)
    if settings.text(SAVE_INTERVAL) == "after_each_epoch":
        plan.add("steps_per_checkpoint", per_epoch)
    elif interval.number is None or interval.number > 0:
        plan.add("steps_per_checkpoint", interval)
    return total


def _is_spent(limit: Value) -> bool:
    """verl takes any number for a limit, and the first step is already past this one."""
    return limit.number is not None and limit.number < 1


def add_warmup(plan: Plan, total: Value, ratio_key: str, steps_key: str = "") -> None:
    """A number of steps outranks the ratio. Both count steps, and not updates."""
    steps, ratio = plan.settings.number(steps_key) if steps_key else Value(-1), plan.settings.number(ratio_key)
    if steps.number is not None and steps.number >= 0:
        plan.add("warmup_steps", steps)
    elif ratio.number and (steps.known or not plan.settings.is_set(steps_key)):
        plan.add("warmup_steps", floor(total * ratio), show=False)


def capped_rows(reading: Reading) -> Iterator[Finding]:
    """No example config has the cap, so it is a choice, and only rows that it is known to drop are worth a word."""
    cap, rows = reading.plan.settings.number(MAX_ROWS), reading.inputs.rows
    if (cap.number or 0) > 0 and rows.known:
        yield from rows_capped(cap, rows)


def competing_limits(reading: Reading) -> Iterator[Finding]:
    """The loop in `fit` ends at the step limit or with the epochs, whichever comes first (0.2 to 0.9)."""
    plan, settings = reading.plan, reading.plan.settings
    limit, epochs = settings.number(STEPS), settings.number(EPOCHS, "epochs")
    per_epoch = plan["steps_per_epoch"]
    if not per_epoch.known and reading.observed:
        per_epoch = reading.observed["steps_per_epoch"]
    reach = per_epoch * epochs
    if _is_spent(limit):
        message = f"verl takes {limit} as an ordinary limit, and stops after one step"
        yield RUN_ENDS_SHORT.finding(message, locate(limit), ["write null for no limit"])
        return
    if not limit.integer or not reach.integer or not per_epoch.integer:
        return
    if limit.integer > reach.integer:
        interval = plan["steps_per_checkpoint"].number
        unsaved = ", before its first checkpoint" if interval and interval > reach.integer else ", with no final save"
        yield RUN_ENDS_SHORT.finding(
            f"verl announces {limit} steps, but stops after {reach} ({epochs.with_unit()} of {per_epoch}){unsaved}",
            [*locate(limit, "sets the bar and the schedule"), *locate(epochs, "ends the run first")],
            [f"set {EPOCHS} to {-(-limit.integer // per_epoch.integer)} or more"],
        )
    elif EPOCHS in settings and limit.integer <= reach.integer - per_epoch.integer:
        yield SETTING_HAS_NO_EFFECT.finding(
            f"the limit of {limit} steps ends the run after {limit / per_epoch} of its {epochs.with_unit()}",
            locate_all(epochs, limit),
            severity=Severity.NOTE,
            subject=EPOCHS,
        )
