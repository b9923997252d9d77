"""Which lines with a needle are parsed: all of them while they are few, then the last ones of each batch of blocks.

A needle is the literal text that a pattern's lines all hold. Finding it is cheap, and parsing a line is not.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from analyzer.logs.reader.blocks import RawLine
from analyzer.logs.reader.search import Places

# How many of a needle's lines are read at the log's start and at its end, and in each batch between.
MAX_LINES_AT_ENDS = 2000
MAX_LINES_IN_BATCH = 100

Item = TypeVar("Item")


def ends(items: Sequence[Item], count: int) -> list[Item]:
    """The first and the last `count`."""
    return [*items[:count], *items[count:][-count:]]


class Watch:
    """Passes lines with a needle to `read` until it has accepted `wanted` of them at each end of the log."""

    def __init__(self, needle: str, read: Callable[[RawLine], bool], wanted: int) -> None:
        self.needle = needle.encode()
        self._read = read
        self._wanted = wanted
        self._spent = self._found = 0
        self._has_missed = False
        # The position up to which every line has been read.
        self._reached = 0

    @property
    def _has_first_lines(self) -> bool:
        return self._found >= self._wanted or self._spent >= MAX_LINES_AT_ENDS

    def read_first(self, places: Places) -> None:
        if self._has_first_lines:
            return
        for line in places.lines(self.needle):
            found = self._read(line)
            self._spent += line.cost
            self._found += found
            self._has_missed |= not found
            self._reached = line.block.position + line.end
            if self._has_first_lines:
                return

    def read_last(self, batch: Sequence[Places], later: Sequence[Places]) -> None:
        """`later` are the blocks after the batch, of which there are none at the log's end."""
        if not self._has_first_lines or self._has_enough_in(later):
            return
        wanted, tries = self._wanted, MAX_LINES_IN_BATCH if later else MAX_LINES_AT_ENDS
        for places in reversed(batch):
            for line in places.lines_backwards((self.needle,), max(self._reached - places.block.position, 0)):
                wanted -= self._read(line)
                tries -= line.cost
                if not wanted or tries <= 0:
                    return

    def _has_enough_in(self, blocks: Sequence[Places]) -> bool:
        """Whether later blocks hold enough matches. If every line so far matched, counting them will do."""
        if self._has_missed:
            return False
        missing = self._wanted
        for places in blocks:
            missing -= places.count_lines(self.needle, missing)
            if not missing:
                return self._read(next(places.lines_backwards((self.needle,))))
        return False
