"""What axolotl's validation refuses. From utils/schemas/validation.py and its forerunners, 0.5.2 to 0.19."""

from __future__ import annotations

from analyzer.frameworks.axolotl.command import ACCUMULATION
from analyzer.planning.eras import Era
from analyzer.planning.errors import MISSING_SETTING, SETTINGS_CONFLICT, failure, is_on
from analyzer.planning.plan import Plan
from analyzer.settings.checker.keys import check_keys
from analyzer.settings.checker.verdict import Verdict
from analyzer.settings.conditions import check_conditions
from analyzer.settings.store import Settings
from analyzer.settings.tables import load_table

_BATCH_KEYS = ("micro_batch_size", ACCUMULATION, "batch_size")
_TABLE = "frameworks/axolotl/schema.json"


def check_names(settings: Settings) -> Verdict:
    """axolotl drops a key that it does not know, so only a near miss of one of its own is reported."""
    schema = load_table(_TABLE).schema("axolotl", "config").but(ignores_unknown=True)
    return check_keys(settings.given, schema, check_values=False)


def check_config(plan: Plan, era: Era) -> None:
    """The validators see the config as it was written, before any default."""
    written = Plan(Settings(plan.settings.given, plan.settings.gaps))
    settings = written.settings
    _check_batch(written, era)
    written.failures += check_conditions(load_table(_TABLE).conditions, settings, era)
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
