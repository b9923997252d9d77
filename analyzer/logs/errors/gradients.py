"""A gradient norm that is NaN from some step on. Trainer then logs a loss of 0, so the loss does not show it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from analyzer.logs.model import Hit, LogPattern, in_order

_KEY = r"(?i)grad[_ ]norm['\"]?[:=] ?'?"
_BROKEN = r"(?P<broken>-?(?:nan|inf))\b"
_ANY = tuple(
    LogPattern(f"gradient.{key}", key, rf"{_KEY}(?:{_BROKEN}|\d)", kept=8) for key in ("grad_norm", "grad norm: ")
)
# Of many records the scanner keeps the first and the last ones, so these find where the NaNs began.
_FIRST_BROKEN = tuple(
    LogPattern(f"gradient.{needle}", needle, _KEY + _BROKEN)
    for needle in ("norm': nan", "norm': 'nan", 'norm": NaN', "norm:nan", "norm: nan", "norm=nan")
)
PATTERNS = (*_ANY, *_FIRST_BROKEN)

# Under fp16 a step overflows now and then, and so do the first dozen while the loss scale comes down.
_IN_A_ROW_AFTER_HEALTHY = 3
_IN_A_ROW_FROM_START = 20


def first_lasting_nan(hits: Mapping[str, Sequence[Hit]]) -> Hit | None:
    """The first of the NaN norms with which the log ends, if they are too many to be passing overflows."""
    records = in_order(hits, PATTERNS)
    healthy = [hit.position for hit in records if "broken" not in hit.groups]
    broken = [hit for hit in records if hit.position > max(healthy, default=-1)]
    # Ranks that print the same record count once.
    return broken[0] if is_lasting(len({hit.text for hit in broken}), bool(healthy)) else None


def is_lasting(in_a_row: int, was_healthy: bool) -> bool:
    return in_a_row >= (_IN_A_ROW_AFTER_HEALTHY if was_healthy else _IN_A_ROW_FROM_START)
