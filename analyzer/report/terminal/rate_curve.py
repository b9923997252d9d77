"""The learning rate over a run whose schedule ends early, as a picture that reads without colour."""

from __future__ import annotations

import math
from collections.abc import Callable

from analyzer.report.terminal.page import Page
from analyzer.result.run import RunResult

_ROWS, _MOST_COLUMNS = 3, 60
_BLOCKS = " ▁▂▃▄▅▆▇█"
# By the quantity that holds the schedule's last step: the share of the peak rate at a share of the decay.
_DECAYS: dict[str, Callable[[float], float]] = {
    "linear_decay_steps": lambda done: max(0.0, 1 - done),
    "cosine_decay_steps": lambda done: (1 + math.cos(math.pi * done)) / 2,
}


def draw_rate_curve(page: Page, run: RunResult) -> bool:
    """Returns whether there is a curve. The time line, which comes next, is its axis."""
    plan = run.plan
    name = next((name for name in _DECAYS if plan[name].integer), None)
    total, warmup = plan["total_steps"].integer, plan["warmup_steps"].integer or 0
    end = plan[name].integer if name else None
    if name is None or not total or not end or end <= warmup:
        return False
    columns = max(10, min(_MOST_COLUMNS, page.width - len(str(total)) - 12))
    # A cosine that rises and falls within a few columns would be drawn as noise.
    if name == "cosine_decay_steps" and (end - warmup) * columns < 2 * total:
        return False
    steps = (total * (column + 0.5) / columns for column in range(columns))
    rates = [step / warmup if step < warmup else _DECAYS[name]((step - warmup) / (end - warmup)) for step in steps]
    eighths = [math.ceil(rate * _ROWS * 8 - 1e-9) for rate in rates]
    page.gap()
    for row in reversed(range(_ROWS)):
        blocks = "".join(_BLOCKS[min(8, max(0, height - 8 * row))] for height in eighths)
        label = {_ROWS - 1: "max LR", 0: "LR 0"}.get(row, "")
        page.line((f"  {label:>6} ", "dim"), blocks.rstrip())
    return True
