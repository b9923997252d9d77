"""One drawing of a progress bar, by tqdm or by Lightning's rich bar."""

from __future__ import annotations

import re
from typing import NamedTuple

from analyzer.logs.reader.blocks import RawLine
from analyzer.logs.reader.cleaning import compiled
from analyzer.source import Span

# Every redraw holds one of MARKS, and a bar's first redraw also one of START_MARKS.
MARKS = (b"%|", b"it/s", b"s/it", b"/s]", b"s/ examples", " • ".encode())
START_MARKS = (b"[00:00<?", b"[00:00, ?", " 0:00:00 • ".encode())

_COUNTER = (
    r"(?<![\w./])(?P<counter>(?P<count>\d{1,18})(?:/(?:(?P<total>\d{1,18})|\?|--)| ?(?P<counted>[a-zA-Z]{1,20})))"
)
_CLOCK = r"(?P<elapsed>\d{1,6}(?::\d\d){1,2})"
_RATE = r"(?P<rate>\?|\d{1,12}(?:\.\d+)?)"
_TQDM = (
    rf"{_COUNTER} {{1,3}}\[{_CLOCK}(?=[<,\]])(?:<[\d:?]*)?"
    rf"(?:, *{_RATE}(?:s/(?!s\b) ?(?P<slow>[a-zA-Z]+)| ?(?P<fast>[a-zA-Z]+)/s))?(?:[^\]%]{{0,2000}}\])?"
)
_RICH = rf"{_COUNTER} +{_CLOCK} • [\d:-]+(?: +{_RATE}(?:s/(?P<slow>it)|(?P<fast>it)/s))?"
_TQDM_LABEL = r"(.*): *(?:\d{1,3}%[^:]*|\|[^:]*)?"
_RICH_LABEL = r"(.*?) *[━╸╺-]* *"
_MAX_LABEL = 400
_CURSOR_UP = ("[A", "[1A")


class Redraw(NamedTuple):
    label: str
    # The label without its numbers, which many bars change as they go.
    shape: str
    done: int
    total: int | None
    unit: str
    elapsed: int
    pace: float | None  # seconds per unit
    # Whether it is a bar's first drawing, before any work is done.
    fresh: bool
    # The cursor goes back up afterwards, so the bar lies under another.
    under: bool
    writer: str
    position: int

    def follows(self, earlier: Redraw) -> bool:
        """Whether one bar could go from there to here. Ranks that draw the same bar differ a little in their clocks."""
        return self.done >= earlier.done and self.elapsed >= earlier.elapsed - 2 - (earlier.pace or 0)

    def keeps_pace_with(self, earlier: Redraw) -> bool:
        expected = (self.done - earlier.done) * (earlier.pace or self.pace or 0)
        return self.elapsed - earlier.elapsed <= 2 + 3 * expected


class Drawn(NamedTuple):
    """A redraw and its line. The span is worked out on demand, since that takes counting lines."""

    redraw: Redraw
    line: RawLine
    counter: tuple[int, int]

    def span(self) -> Span:
        return self.line.span(self.line.cleaned, *self.counter)


def read_redraws(line: RawLine) -> list[Drawn]:
    """The redraws in a line. There are several where a paste has lost its carriage returns."""
    text = line.cleaned.text
    rich = " • " in text
    if "%|" in text and text[-1].isdigit() and (wrapped := next(line.following(), None)):
        text += f" {wrapped.cleaned.text.partition(']')[0]}"
    matches = list(compiled(_RICH if rich else _TQDM).finditer(text))
    drawn = []
    start = 0
    for match in matches:
        if match.start() >= len(line.cleaned.text):
            break
        before = text[max(start, match.start() - _MAX_LABEL) : match.start()]
        label = compiled(_RICH_LABEL if rich else _TQDM_LABEL).fullmatch(before) if rich or ":" in before else None
        start = match.end()
        redraw = _redraw(line, match, _tidied(label[1]) if label else "")
        drawn.append(Drawn(redraw, line, match.span("counter")))
    return drawn


def _tidied(label: str) -> str:
    """The label without the control codes that a paste leaves of the redraw before it."""
    return label.rpartition("^M")[2].removeprefix("[A").strip().rstrip(": ")


def _redraw(line: RawLine, match: re.Match[str], label: str) -> Redraw:
    count, total, clock, rate, slow = match.group("count", "total", "elapsed", "rate", "slow")
    elapsed = 0
    for part in clock.split(":"):
        elapsed = elapsed * 60 + int(part)
    speed = float(rate) if rate and rate != "?" else 0
    pace = (speed if slow else 1 / speed) if speed else None
    end = line.cleaned.raw_index(match.end() - 1) + 1
    return Redraw(
        label,
        compiled(r"-?\d[\d.]*(?:e[-+]?\d+)?|\b(?:nan|inf)\b").sub("#", label) if label else "",
        int(count),
        int(total) if total else None,
        slow or match["fast"] or match["counted"] or "it",
        elapsed,
        pace,
        fresh=not elapsed and (rate == "?" or count == "0"),
        under=any(code in line.raw[end : end + 12] for code in _CURSOR_UP),
        writer=line.cleaned.writer,
        position=line.position_of(line.cleaned, match.start()),
    )
