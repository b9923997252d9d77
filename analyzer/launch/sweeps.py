"""How many of a script's launches are checked."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from analyzer.findings import Finding, Location
from analyzer.launch.model import Launch
from analyzer.shell.limits import LIMIT_REACHED
from analyzer.source import Span

MAX_LAUNCHES_OF_A_LINE = 100
MAX_LAUNCHES = 300


class Launches(NamedTuple):
    kept: list[Launch]
    # Says how many launches were left out, if any were.
    notes: list[Finding]


def within_limits(launches: Sequence[Launch]) -> Launches:
    """A sweep's first launches stand for it, so that the lines after it are still checked."""
    counts: Counter[Span] = Counter()
    kept: list[Launch] = []
    left = []
    for launch in launches:
        counts[span := launch.command.span] += 1
        if counts[span] <= MAX_LAUNCHES_OF_A_LINE and len(kept) < MAX_LAUNCHES:
            kept.append(launch)
        else:
            left.append(span)
    limits = f"the limit is {MAX_LAUNCHES_OF_A_LINE} from one line and {MAX_LAUNCHES} from one script"
    message = f"{len(left):,} of {len(launches):,} launches are not checked: {limits}"
    return Launches(kept, [LIMIT_REACHED.finding(message, [Location(span)], subject="launches") for span in left[:1]])
