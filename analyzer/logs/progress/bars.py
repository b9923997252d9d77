"""Finds a log's progress bars. A long log has millions of redraws, so most of them are skipped."""

from __future__ import annotations

from collections.abc import Sequence

from analyzer.logs.model import Bar
from analyzer.logs.progress.grouping import Track, Tracker
from analyzer.logs.progress.redraws import MARKS, START_MARKS, Drawn, Redraw, read_redraws
from analyzer.logs.reader.blocks import RawLine
from analyzer.logs.reader.search import Places

# Once this many redraws have been parsed, a long stretch of one bar's redraws is skipped by binary search.
READ_IN_FULL = 500
# The budget of parsed redraws, and what each block adds to it. Once it is spent, a block gives only its last
# redraws and the last one of each outer bar.
MAX_REDRAWS = 10_000
MAX_REDRAWS_A_BLOCK = 50
# Redraws of one bar in a row, after which the rest of the stretch is skipped.
_STEADY = 3
_LAST_REDRAWS = 8
# Evaluation starts within this many bytes of the training bar's last redraw; a new attempt prints more first.
_EVALUATION_GAP = 2000


class BarReader:
    needles = MARKS + START_MARKS

    def __init__(self) -> None:
        self._tracker = Tracker()
        self._read = 0
        self._budget = MAX_REDRAWS

    def read(self, places: Places) -> None:
        self._budget += MAX_REDRAWS_A_BLOCK if places.block.next else MAX_REDRAWS
        offset = self._walk(places) if self._budget > self._read else 0
        if offset < len(places.block.data):
            self._skim(places, offset)
        for track in self._tracker.open:
            track.place()

    def bars(self, attempts: Sequence[int], steps: Sequence[int]) -> list[Bar]:
        """`attempts` are the positions of lines that start or end an attempt, and `steps` of those that show a step."""
        bars: list[Bar] = []
        for track in self._tracker.tracks():
            bar = track.bar()
            if any(bar.start < position < track.restarted for position in attempts):
                # An attempt died before its first step, and the next one drew the same bar.
                bar = bar._replace(start=track.restarted, advanced=max(bar.advanced, track.restarted))
            bars.append(bar._replace(nested=bar.nested or _is_last_evaluation(track, bars, attempts, steps)))
        return bars

    def _walk(self, places: Places) -> int:
        """Parses redraws until the block ends or the budget is spent, and returns the offset that it reached."""
        size = len(places.block.data)
        offset = run = 0
        latest = None
        last_places: dict[int | None, int] = {}
        while (place := places.first(MARKS, offset, size)) is not None:
            if self._read >= self._budget:
                return offset
            line = places.block.line_at(place)
            offset = line.end
            for drawn in self._redraws(line):
                track = self._tracker.add(drawn)
                run, latest = run + 1 if track is latest else 1, track
            if latest and run >= _STEADY and self._read > READ_IN_FULL:
                offset = self._skip(places, latest.last, offset, self._skip_limit(places, latest, offset, last_places))
                run = 0
        return size

    def _skip_limit(self, places: Places, track: Track, offset: int, last_places: dict[int | None, int]) -> int:
        """The offset that a skip must not pass: the next bar's start, or the last redraw of another outer bar."""
        size = len(places.block.data)
        limit = places.first(START_MARKS, offset, size) or size
        for total in self._outer_totals() - {track.last.total}:
            if total not in last_places:
                last_places[total] = _last_place(places, total, offset)
            if last_places[total] >= offset:
                limit = min(limit, last_places[total])
        return limit if limit == size else places.block.line_bounds(limit)[0]

    def _skip(self, places: Places, redraw: Redraw, low: int, high: int) -> int:
        """The start of the last line, between `low` and `high`, that still continues the bar of `redraw`.

        It is a binary search that tries `high` first, since most stretches reach it.
        """
        landing, middle = low, high
        while low < high:
            place = places.last(MARKS, low, middle)
            if place is None:
                low = middle
            else:
                line = places.block.line_at(place)
                later = [drawn.redraw for drawn in self._redraws(line)]
                if later and all(_is_same_run(redraw, other) for other in later):
                    landing, low, redraw = max(line.start, landing), max(line.end, middle), later[-1]
                else:
                    high = min(line.start, place)
            middle = (low + high + 1) // 2
        return landing

    def _skim(self, places: Places, offset: int) -> None:
        """Parses only the block's last redraws, the last start of a bar and each outer bar's last redraw."""
        block = places.block
        wanted = [_last_place(places, total, offset) for total in self._outer_totals()]
        wanted.append(places.last(START_MARKS, offset, len(block.data)) or -1)
        lines: dict[int, RawLine] = {line.start: line for line in (block.line_at(at) for at in wanted if at >= offset)}
        size = 0
        for count, line in enumerate(places.lines_backwards(MARKS, offset)):
            if count == _LAST_REDRAWS or size > _EVALUATION_GAP:
                break
            lines[line.start] = line
            size += len(line.raw)
        for start in sorted(lines):
            for drawn in read_redraws(lines[start])[-_LAST_REDRAWS:]:
                self._tracker.add(drawn)

    def _redraws(self, line: RawLine) -> list[Drawn]:
        drawn = read_redraws(line)
        self._read += max(len(drawn), line.cost)
        return drawn

    def _outer_totals(self) -> set[int | None]:
        outer = [track for track in self._tracker.open if not (track.under or track.enclosed or track.is_full)]
        return {track.last.total for track in outer[:2] + outer[-2:]}


def _last_place(places: Places, total: int | None, start: int) -> int:
    return places.block.data.rfind(f"/{'?' if total is None else total} [".encode(), start)


def _is_same_run(earlier: Redraw, later: Redraw) -> bool:
    alike = (later.shape, later.total, later.under) == (earlier.shape, earlier.total, earlier.under)
    return alike and not later.fresh and later.follows(earlier) and later.keeps_pace_with(earlier)


def _is_last_evaluation(track: Track, earlier: list[Bar], attempts: Sequence[int], steps: Sequence[int]) -> bool:
    """Whether a bar is an evaluation inside the training bar before it, which was never drawn again to show that."""
    outer = next((bar for bar in reversed(earlier) if not bar.nested), None)
    start = track.first.position
    label, total = track.last.label, track.last.total
    if outer is None or outer.total in (None, total):
        return False
    if any(outer.advanced < position < start for position in attempts):
        return False
    # It looks like an earlier evaluation of the same run.
    if any(bar.nested and bar.start > outer.start and (bar.label, bar.total) == (label, total) for bar in earlier):
        return True
    return _is_first_evaluation(track, outer, earlier, steps)


def _is_first_evaluation(track: Track, outer: Bar, earlier: list[Bar], steps: Sequence[int]) -> bool:
    """With no earlier evaluation to go by, it is an unlabelled bar during which no step is logged."""
    start = track.first.position
    if track.last.label or outer.label or any(start < position < track.advanced for position in steps):
        return False
    if outer.last == outer.total:
        # Training is over, and no step is logged from here on.
        return any(outer.start < position < start for position in steps) and max(steps) < start
    # Training is under way, and a faster bar starts right after it.
    is_near = start - max(bar.end for bar in earlier) < _EVALUATION_GAP
    return is_near and not track.in_place and (track.pace or 0) <= (outer.seconds_per_unit or 0)
