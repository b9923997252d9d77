"""How far evaluation goes, and the notes that say where it stopped."""

from __future__ import annotations

from analyzer.findings import Example, Rule, Severity

MAX_SCRIPT_LENGTH = 250_000
MAX_NESTING = 64
MAX_CALL_DEPTH = 16
MAX_LOOP_PASSES = 1000
MAX_STEPS = 50_000
# Each later top-level statement gets this many for its loops and calls, until evaluation ends altogether.
SPARE_STEPS = 2000
MAX_TOTAL_STEPS = 100_000
# Reaching a limit counts as this many steps, so that a loop cannot spend long reaching it again and again.
LIMIT_STEPS = 2000
MAX_VALUE_LENGTH = 250_000
MAX_WORDS = 10_000
MAX_LAUNCH_WORDS = 2000
MAX_PATTERN_SECONDS = 0.1
MAX_PATTERN_REPEATS = 1000
MAX_UNREADABLE = 20

LIMIT_REACHED = Rule(
    "limit-reached",
    Severity.NOTE,
    "Part of a script or a log exceeds a limit of the analyzer",
    "Loops, calls, values and patterns are followed up to fixed limits, so that the answer always comes quickly. What"
    " lies past a limit counts as unknown, and the rest of the script is still analyzed. Of a compressed log that"
    " is damaged or unpacks to more than the limit, the start is read.",
    fires=Example("for seed in {1..999999999}; do\n  python train.py --seed $seed\ndone\n"),
    quiet=Example("for seed in {1..3}; do\n  python train.py --seed $seed\ndone\n"),
    marks_unchecked=True,
)

UNREADABLE_SYNTAX = Rule(
    "unreadable-syntax",
    Severity.NOTE,
    "Part of the script cannot be read as bash",
    "The text is a template, an excerpt or for another shell, or uses rare syntax. What that part would set or run"
    " counts as unknown, and the rest of the script is still analyzed. `bash -n SCRIPT` says whether bash can read it.",
    fires=Example("#!/bin/zsh\nfor seed (1 2) echo $seed\npython train.py\n"),
    quiet=Example("#!/bin/zsh\nfor seed in 1 2; do echo $seed; done\npython train.py\n"),
    marks_unchecked=True,
)

SOURCE_NOT_FOUND = Rule(
    "sourced-file-not-found",
    Severity.NOTE,
    "A sourced file was not found",
    "The script reads another file with `source`, and a later launch uses variables that only that file could have set."
    " Their values count as unknown, and defaults such as `${GPUS:-8}` are assumed to hold.",
    fires=Example("source cluster.env\ntorchrun --nproc_per_node $GPUS train.py\n"),
    quiet=Example("source cluster.env\ntorchrun --nproc_per_node $GPUS train.py\n", files={"cluster.env": "GPUS=8\n"}),
    marks_unchecked=True,
)


class LimitError(Exception):
    """The message names the limit, and reads after "this is past the limit of"."""


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise LimitError(f"{MAX_NESTING} levels of nesting")


def check_length(length: int) -> None:
    if length > MAX_VALUE_LENGTH:
        raise LimitError(f"{MAX_VALUE_LENGTH:,} characters in a value")


def check_count(count: int) -> None:
    if count > MAX_WORDS:
        raise LimitError(f"{MAX_WORDS:,} words from one expansion")
