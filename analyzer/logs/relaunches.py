"""Where a program was started again, in a log that is appended to, as nohup.out is."""

from __future__ import annotations

import re
from collections.abc import Sequence

from analyzer.logs.model import Crash, Hit, LogPattern

NAME = "launcher.opening"
_CLOCK = r"(\d\d):(\d\d):(\d\d)"
# The processes of one launch print their first lines within this time of each other.
_SAME_LAUNCH_SECONDS = 15
_NEEDLE_LENGTHS = range(12, 61)


def opening_patterns(first_line: str) -> tuple[LogPattern, ...]:
    """The pattern of the log's first line with any numbers in it, if it has a time of day or is nohup's."""
    words = re.sub(r"\x1b\[[\d;]*m", "0", first_line)
    needle = max(re.split(r"[\d\]]+", words), key=len).strip(" :-|")[-_NEEDLE_LENGTHS[-1] :]
    is_telling = first_line.startswith("nohup: ") or re.search(_CLOCK, first_line)
    return (LogPattern(NAME, needle),) if is_telling and len(needle) in _NEEDLE_LENGTHS else ()


def read_relaunches(openings: Sequence[Hit], crashes: Sequence[Crash]) -> list[int]:
    """The positions at which the first line is printed again, later and after a traceback."""
    own = [hit for hit in openings if hit.writer == openings[0].writer]
    deaths = [crash.position for crash in crashes if crash.frames]
    # A line that comes again while all is well is no sign of a start.
    if not deaths or not own or any(_is_later(own[0], hit) for hit in own[1:] if hit.position < deaths[0]):
        return []
    launches = own[:1]
    for hit in own[1:]:
        if _is_later(launches[-1], hit) and any(launches[-1].position < death < hit.position for death in deaths):
            launches.append(hit)
    return [hit.position for hit in launches[1:]]


def _is_later(first: Hit, second: Hit) -> bool:
    clocks = (re.search(_CLOCK, hit.span.text) for hit in (first, second))
    seconds = [int(clock[1]) * 3600 + int(clock[2]) * 60 + int(clock[3]) for clock in clocks if clock]
    # nohup's line has no time, and is printed once for each launch.
    return not seconds or max(seconds) - min(seconds) > _SAME_LAUNCH_SECONDS
