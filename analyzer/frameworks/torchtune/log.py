"""torchtune's log: the resolved config, a bar for each epoch, and the metrics file."""

from __future__ import annotations

import re

from analyzer.logs.model import Bar, Hit, LogPattern, Stage
from analyzer.planning.log_notes import LogNotes
from analyzer.values import Origin, Value, parse_number

CONFIG = "torchtune.config"
# The epoch, from 1, and the step since the run's start.
BAR_LABEL = r"(\d{1,9})\|(\d{1,12})\|Loss: .*"
MAX_CONFIG_LINES = 250
PATTERNS = (
    LogPattern(
        CONFIG,
        " with resolved config:",
        r"Running (?!Inference|Eleuther|Quantization|PPO)(?P<recipe>\w+) with resolved config:",
        Stage.START,
        following=MAX_CONFIG_LINES,
    ),
    LogPattern("torchtune.metrics", " | loss:", r"^Step (?P<last_step>\d+) \| loss:\d", Stage.STEP),
)
_WORDS = {"true": True, "false": False, "null": None}


def read_config_dump(hit: Hit) -> dict[str, Value]:
    """The numbers, truth values and nulls of the YAML that follows the line, less those in lists."""
    settings: dict[str, Value] = {}
    parents: list[tuple[int, str]] = []
    for line in hit.following:
        match = re.fullmatch(r"( *(?:- )?)([a-z_]\w*):(?: (.*))?", line.text)
        if not match:
            if settings and not line.text.startswith((" ", "-")):
                break
            continue
        depth, name, text = len(match[1]), match[2], match[3] or ""
        parents = [*(parent for parent in parents if parent[0] < depth), (depth, name)]
        key = ".".join(part for _, part in parents)
        if (number := parse_number(text)) is not None or text in _WORDS:
            settings[key] = Value(_WORDS.get(text, number), Origin.OBSERVED, (line.span,), key)
    return settings


def read_epoch_bar(bar: Bar, notes: LogNotes) -> None:
    if bar.total is not None:
        notes.put("steps_per_epoch", bar.value(bar.total))
    if label := re.fullmatch(BAR_LABEL, bar.label):
        # The count is drawn before the label is, so the label may be a step behind.
        step, counted = int(label[2]), (int(label[1]) - 1) * (bar.total or 0) + bar.last
        notes.put("last_step", bar.value(counted if counted == step + 1 else step))
    notes.seconds_per_step = bar.seconds_per_unit
    if label and label[1] == "1":
        notes.elapsed_seconds = bar.elapsed_seconds
