"""What Lightning's Trainer refuses.

From lightning/pytorch/trainer/{setup,trainer}.py, trainer/connectors/ and loops/fit_loop.py, 1.9 to 2.6.
"""

from __future__ import annotations

from collections.abc import Iterator

from analyzer.findings import Failure
from analyzer.frameworks.lightning.arguments import LIMIT, VALIDATION, is_share, trainer_schema
from analyzer.planning.eras import Era
from analyzer.planning.errors import INVALID_VALUE, SETTINGS_CONFLICT, failure
from analyzer.planning.plan import Plan
from analyzer.planning.validation import refusals
from analyzer.python.program import Program
from analyzer.settings.checker.keys import check_keys
from analyzer.settings.documents import entries
from analyzer.settings.store import Settings
from analyzer.values import Value

# An epoch's batches before limit_train_batches.
UNLIMITED_BATCHES = "unlimited_batches"
_EVERY_EPOCH = "trainer.check_val_every_n_epoch"
_SHARES = (LIMIT, VALIDATION, "trainer.limit_val_batches", "trainer.limit_test_batches", "trainer.overfit_batches")
# The switches that refuse a callback whose class name ends so.
_CALLBACKS = {"enable_checkpointing": "ModelCheckpoint", "enable_progress_bar": "ProgressBar"}


def refused_settings(settings: Settings, entry: Program | None, era: Era) -> Iterator[Failure]:
    if entry and "trainer_class" in entry.names:
        return
    # A `+` after a name appends to a list.
    given = {key.removesuffix("+"): value for key, value in settings.given.items() if key.startswith("trainer.")}
    verdict = check_keys(given, trainer_schema(), check_values=False)
    # The table has the releases of `lightning`, and evidence may be about the package's other name.
    is_dated = any(one.releases for one in verdict.refusals) and era.since("pytorch-lightning", "2.0")
    yield from verdict.failures(era if is_dated else None)
    yield from refusals("lightning", "lightning", settings, era)
    yield from _bad_shares(settings)
    yield from _disabled_callbacks(settings)


def _bad_shares(settings: Settings) -> Iterator[Failure]:
    for value in (settings.number(key) for key in _SHARES if key in settings):
        if value.number is not None and (value.number < 0 or (value.number > 1 and value.integer is None)):
            message = f"{value.key} is a fraction from 0.0 to 1.0 or a whole number of batches, not {value}"
            yield failure(INVALID_VALUE, message, [value], ["You have passed invalid value"], suggest=False)
    if VALIDATION in settings and is_share(settings.get(VALIDATION)) and settings.is_set(_EVERY_EPOCH) is False:
        message = f"with {_EVERY_EPOCH} null, {VALIDATION} must be a number of batches and not a fraction"
        values = [settings.get(VALIDATION), settings.get(_EVERY_EPOCH)]
        yield failure(SETTINGS_CONFLICT, message, values, ["`val_check_interval` should be an integer"], suggest=False)


def _disabled_callbacks(settings: Settings) -> Iterator[Failure]:
    listed = settings.given.get("trainer.callbacks", Value(None)).data
    classes = [entries(item).get("class_path", item) for item in listed] if isinstance(listed, list) else []
    for name, suffix in _CALLBACKS.items():
        key = f"trainer.{name}"
        callback = next((one for one in classes if str(one).endswith(suffix)), None)
        if callback is not None and key in settings and settings.is_set(key) and settings.switch(key) is False:
            message = f"{key} is false, and the callbacks include {str(callback).rpartition('.')[2]}"
            signatures = [f"Trainer was configured with `{name}=False`"]
            yield failure(SETTINGS_CONFLICT, message, [settings.get(key), callback], signatures, suggest=False)


def check_intervals(plan: Plan, batches: Value) -> None:
    """The settings that are measured against an epoch's batches."""
    settings, whole = plan.settings, plan[UNLIMITED_BATCHES]
    if batches.number == 0 and whole.number and (limit := settings.number(LIMIT)).number:
        message = f"{LIMIT} is {limit}, and that fraction of at most {whole} batches per GPU is less than one"
        help = ["a whole number counts batches"]
        plan.failures.append(failure(SETTINGS_CONFLICT, message, [limit, whole], ["You requested to check"], help=help))
        return
    if VALIDATION not in settings or not settings.is_set(_EVERY_EPOCH):
        return
    interval = settings.number(VALIDATION, "batches")
    if not interval.known or is_share(interval) or settings.number("trainer.limit_val_batches").number == 0:
        return
    if plan.can_check(SETTINGS_CONFLICT, batches) and (interval.number or 0) > (batches.number or 0):
        message = f"validation is due every {interval.with_unit()}, and an epoch has at most {batches} per GPU"
        help = [f"to count batches across epochs, set --{_EVERY_EPOCH} null"]
        signatures = ["to the number of the training batches"]
        plan.failures.append(failure(SETTINGS_CONFLICT, message, [interval, batches], signatures, help=help))
