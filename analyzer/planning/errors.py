"""Start-up checks that many frameworks share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from analyzer.findings import Absence, Example, Failure, Rule, Severity, locate, locate_all
from analyzer.planning.plan import Plan
from analyzer.settings.rules import INVALID_VALUE as INVALID_VALUE
from analyzer.settings.rules import MISSING_SETTING as MISSING_SETTING
from analyzer.settings.rules import SETTINGS_CONFLICT as SETTINGS_CONFLICT
from analyzer.settings.rules import TRAIN as TRAIN
from analyzer.settings.rules import UNKNOWN_SETTING as UNKNOWN_SETTING
from analyzer.settings.store import is_on as is_on
from analyzer.values import Origin, Value

GRPO = "torchrun --nproc_per_node 3 grpo.py --output_dir out --per_device_train_batch_size 1"

BATCH_NOT_DIVISIBLE = Rule(
    "batch-not-divisible",
    Severity.ERROR,
    "A batch, or a set of GPUs, does not split evenly",
    "Frameworks split batches into groups of generations, micro-batches and per-GPU shares, and GPUs into parallel "
    "groups. They stop when a split leaves a remainder. This often follows a change in the GPU count, such as "
    "leaving one GPU to vLLM.",
    fires=Example(f"{GRPO} --num_generations 8"),
    quiet=Example(f"{GRPO} --num_generations 3"),
)
TOO_FEW_ROWS = Rule(
    "too-few-rows",
    Severity.ERROR,
    "The data does not fill one batch",
    "A loader that drops its last partial batch has none left. The framework then stops, often with a message about "
    "something else, or saves an untrained model.",
    fires=Example(f"{GRPO} --num_generations 3 --gradient_accumulation_steps 16", "--dataset-size 11"),
    quiet=Example(f"{GRPO} --num_generations 3 --gradient_accumulation_steps 16", "--dataset-size 1100"),
)


def spelt_out(value: Value) -> str:
    """`48 completions (3 GPUs × 16 per device)`, or `8 generations` for a plain setting."""
    formula = value.formula()
    return f"{value.with_unit()} ({formula})" if formula and formula != value.with_unit() else value.with_unit()


def failure(
    rule: Rule,
    message: str,
    values: Sequence[Value],
    signatures: Sequence[str],
    *,
    help: Iterable[str] = (),
    subject: str = "",
    certain: bool = True,
    absence: Absence | None = None,
    premises: tuple[str, ...] = (),
    suggest: bool = True,
) -> Failure:
    """A failure that points at the values' lines, the one to edit first.

    The subject, by default the values' keys, must be the same in every era that makes this check. Without
    `suggest`, no other numbers are searched for, as suits a failure that only another kind of edit mends.
    """
    subject = subject or " ".join(value.key for value in values if value.key)
    finding = rule.finding(message, locate_all(*values), help, subject=subject)
    # An entry script may train on other rows than those that were counted.
    is_counted = any(value.rests_on(Origin.COUNTED) for value in values)
    return Failure(
        finding, tuple(signatures), tuple(values) if suggest else (), certain and not is_counted, absence, premises
    )


def require_divisible(
    plan: Plan,
    whole: Value,
    part: Value,
    signatures: Sequence[str],
    *,
    subject: str,
    help: Iterable[str] = (),
    certain: bool = True,
) -> bool:
    """Adds a failure if `whole` is no multiple of `part`, and says whether it did not. Both should have units."""
    if not plan.can_check(BATCH_NOT_DIVISIBLE, whole, part) or not part.number or whole.number is None:
        return True
    if whole.number % part.number == 0:
        return True
    message = f"{spelt_out(whole)} is not a multiple of {spelt_out(part)}"
    found = failure(
        BATCH_NOT_DIVISIBLE, message, (whole, part), signatures, help=help, subject=subject, certain=certain
    )
    plan.failures.append(found)
    return False


def require_positive(plan: Plan, value: Value, signatures: Sequence[str] = ()) -> Value:
    """Adds a failure for a size below 1, and then returns it as unknown, so that no sum builds on it."""
    if value.number is None or value.number >= 1:
        return value
    plan.failures.append(failure(INVALID_VALUE, f"{value.key} must be at least 1, not {value}", (value,), signatures))
    return value.but(data=None, known=False, needs=(value.key,))


def add_conflict(plan: Plan, message: str, values: Sequence[Value], sign: str, help: str = "") -> None:
    plan.failures.append(failure(SETTINGS_CONFLICT, message, values, [sign], help=filter(None, [help])))


def refuse_together(plan: Plan, first: str, second: str, *signatures: str, help: str = "remove one of them") -> None:
    """Adds a failure if both settings are known to be on: neither is a null, false, zero or empty."""
    values = plan.settings.get(first), plan.settings.get(second)
    if all(is_on(value) for value in values):
        message = f"{first} and {second} cannot be used together"
        found = failure(
            SETTINGS_CONFLICT, message, values, signatures, help=[help], subject=f"{first} {second}", suggest=False
        )
        plan.failures.append(found)


def lacking_setting(
    name: str,
    value: Value,
    why: str,
    signatures: Sequence[str],
    *,
    absence: Absence | None,
    certain: bool,
    help: Iterable[str] = (),
) -> Failure:
    """`why` follows the name, as in "was removed in transformers 4.51"."""
    finding = UNKNOWN_SETTING.finding(f"{name} {why}", locate(value)[:1], help, subject=value.key or name)
    return Failure(finding, tuple(signatures), (), certain, absence)
