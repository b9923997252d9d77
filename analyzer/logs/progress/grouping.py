"""Redraws, grouped into bars."""

from __future__ import annotations

from collections import deque

from analyzer.logs.model import Bar
from analyzer.logs.progress.redraws import Drawn, Redraw
from analyzer.logs.reader.sampling import ends
from analyzer.source import Span

MAX_OPEN_BARS = 24
# How many finished bars of one kind, and how many kinds, are kept from each end of the log.
MAX_ALIKE = 8
MAX_KINDS = 50
_MAX_OPEN_ALIKE = 3
# How far one rank's drawing of a bar may lag behind another's.
_LAG_SECONDS = 5
_LAG_UNITS = 2


class Track:
    """A bar that is being drawn."""

    def __init__(self, drawn: Drawn) -> None:
        self.first = self.last = drawn.redraw
        self.advanced = self.restarted = self.first.position
        self._advances: deque[int] = deque([0, 0, 0], maxlen=3)
        self.under = self.first.under
        # Whether an earlier bar was drawn again after this one, so that this one ran inside it.
        self.enclosed = False
        # Whether it was redrawn over itself with a carriage return alone, which an inner bar never is.
        self.in_place = False
        self.pace = self.first.pace
        self._span = drawn.span()
        self._unplaced: Drawn | None = None

    @property
    def has_moved(self) -> bool:
        return self.last.done > self.first.done or not self.first.fresh

    @property
    def is_full(self) -> bool:
        return self.last.total is not None and self.last.done >= self.last.total

    def extend(self, drawn: Drawn) -> None:
        redraw, line = drawn.redraw, drawn.line
        if redraw.done > self.last.done:
            self.advanced = redraw.position
            self._advances.append(redraw.position)
            self.in_place |= line.block.data.endswith(b"]\r", 0, line.start)
        if redraw.fresh:
            self.restarted = redraw.position
        self.last, self._unplaced = redraw, drawn
        self.pace = redraw.pace or self.pace
        self.enclosed = False

    def place(self) -> Span:
        """Works out the last redraw's span, so that its block need not stay in memory."""
        if self._unplaced:
            self._span, self._unplaced = self._unplaced.span(), None
        return self._span

    def bar(self) -> Bar:
        first, last = self.first, self.last
        return Bar(
            last.label,
            last.total,
            first.done,
            last.done,
            last.unit,
            self.under or self.enclosed,
            last.elapsed,
            self.pace,
            self.place(),
            first.position,
            last.position,
            self.advanced,
            self._advances[0],
        )


class Tracker:
    def __init__(self) -> None:
        # In the order of their last redraws.
        self.open: list[Track] = []
        self._closed: dict[tuple[str, bool], list[Track]] = {}

    def add(self, drawn: Drawn) -> Track:
        redraw = drawn.redraw
        track = self._repeated(drawn) if redraw.fresh else self._continued(redraw)
        if track is None:
            self._make_room(redraw)
            self.open.append(track := Track(drawn))
            return track
        # tqdm shows a finished inner bar once more when it prints a line.
        if redraw.done >= track.last.done and not (track.under and track.is_full):
            self._return_to(track)
            track.extend(drawn)
        return track

    def tracks(self) -> list[Track]:
        closed = [track for alike in self._closed.values() for track in alike]
        return sorted(closed + self.open, key=lambda track: track.first.position)

    def _repeated(self, drawn: Drawn) -> Track | None:
        """The open bar that a redraw at 0 belongs to: it has just been given its label, or another rank draws it."""
        if not self.open:
            return None
        redraw, track = drawn.redraw, self.open[-1]
        last = track.last
        if track.under != redraw.under:
            return None
        if not track.has_moved and not last.elapsed:
            relabelled = last.total == redraw.total or (last.total is None and last.unit == redraw.unit)
            return track if relabelled and last.done <= redraw.done else None
        if (last.label, last.total) != (redraw.label, redraw.total) or track.is_full:
            return None
        same_line = track.place().line == drawn.span().line
        is_young = last.elapsed <= _LAG_SECONDS or last.done - track.first.done <= _LAG_UNITS
        return track if is_young and track.has_moved and (same_line or last.writer != redraw.writer) else None

    def _continued(self, redraw: Redraw) -> Track | None:
        """The open bar that a redraw continues. One whose pace it keeps is preferred."""
        fitting = []
        for track in reversed(self.open):
            last, is_latest = track.last, track is self.open[-1]
            if not _looks_alike(track, redraw, is_latest):
                continue
            if track.under and redraw.under and (last.done, last.elapsed) == (redraw.done, redraw.elapsed):
                return track
            if track.is_full and not is_latest and (track.enclosed or track.under or redraw.elapsed < last.elapsed):
                continue
            if redraw.follows(last):
                if redraw.keeps_pace_with(last) and track.under == redraw.under:
                    return track
                fitting.append(track)
            elif not fitting and track.under == redraw.under and _lags(redraw, last):
                return track
        # No bar's pace fits, so one of them paused, as for evaluation. The shortest pause is the likeliest.
        return min(
            fitting, key=lambda track: (track.under != redraw.under, redraw.elapsed - track.last.elapsed), default=None
        )

    def _return_to(self, track: Track) -> None:
        """Makes it the latest bar. Those begun since its last redraw count as inside it, until they are drawn again."""
        if track is self.open[-1]:
            return
        index = self.open.index(track)
        for inner in self.open[index + 1 :]:
            is_whole = inner.first.fresh or inner.is_full
            # A finished bar that is shown again says nothing of a bar with another label.
            if is_whole and inner.first.position > track.first.position:
                inner.enclosed |= not track.is_full or inner.last.shape == track.last.shape or inner.under
        self.open.append(self.open.pop(index))

    def _make_room(self, redraw: Redraw) -> None:
        """Closes one bar if too many are open: an inner, finished or idle one first."""
        alike = [track for track in self.open if (track.last.shape, track.last.total) == (redraw.shape, redraw.total)]
        crowd = alike if len(alike) >= _MAX_OPEN_ALIKE else self.open if len(self.open) >= MAX_OPEN_BARS else []
        if not crowd:
            return
        track = max(crowd, key=lambda track: (track.under or track.enclosed, track.is_full, not track.has_moved))
        self.open.remove(track)
        track.place()
        kind = (track.last.shape, track.under or track.enclosed)
        kept = sorted([*self._closed.pop(kind, ()), track], key=lambda track: track.first.position)
        longest = max(kept, key=lambda track: track.last.position - track.first.position)
        self._closed[kind] = list(dict.fromkeys([*ends(kept, MAX_ALIKE), longest]))
        if len(self._closed) > 2 * MAX_KINDS:
            del self._closed[list(self._closed)[MAX_KINDS]]


def _looks_alike(track: Track, redraw: Redraw, is_latest: bool) -> bool:
    """Whether the total and the label fit. The latest bar may change its label as it goes."""
    if track.last.total != redraw.total or (redraw.under and not track.under and track.first.fresh):
        return False
    return track.last.shape == redraw.shape or (is_latest and _may_be_relabelled(track, redraw))


def _may_be_relabelled(track: Track, redraw: Redraw) -> bool:
    return not track.is_full and track.last.unit == redraw.unit and redraw.follows(track.last)


def _lags(redraw: Redraw, ahead: Redraw) -> bool:
    """Whether this is the same bar as drawn by a rank that is a little behind."""
    behind = ahead.done - redraw.done
    pace = ahead.pace or 0
    is_near = behind <= _LAG_UNITS or 0 < behind * pace <= _LAG_SECONDS
    slack = _LAG_SECONDS + _LAG_UNITS * pace
    return redraw.label == ahead.label and is_near and abs(ahead.elapsed - redraw.elapsed) <= slack
