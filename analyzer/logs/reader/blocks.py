"""Pieces of a log in memory, and the lines in them.

A line here is what lies between two line ends, of which `\\r` is one: each redraw of a bar is a line.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import cached_property
from itertools import accumulate

from analyzer.logs.reader.cleaning import Cleaned, clean, compiled
from analyzer.logs.reader.wraps import unwrapped
from analyzer.source import Span

# Of a longer line, only this much on each side of a needle is read.
MAX_LINE_BYTES = 32 * 2**10
MAX_LOOKAHEAD_BYTES = 2**20
_BYTES_A_COST = 1000
_STRIDE = 16 * 2**10

Relocate = Callable[[Span], Span]


class Block:
    def __init__(
        self,
        path: str,
        data: bytes,
        later: Iterator[bytes],
        relocate: Relocate | None,
        position: int = 0,
        line: int = 1,
    ) -> None:
        self.path = path
        self.data = data
        self.position = position
        self.relocate = relocate
        self._later = later
        # The offsets at which a line end that a terminal had put in was taken out.
        self.joins: Sequence[int] = ()
        # The line number at every _STRIDE bytes. `replace` uses memchr, which is three times as fast as `count`.
        pieces = (data[start : start + _STRIDE] for start in range(0, len(data), _STRIDE))
        self._lines = list(accumulate((len(piece) - len(piece.replace(b"\n", b"")) for piece in pieces), initial=line))

    @cached_property
    def next(self) -> Block | None:
        data = next(self._later, None)
        position = self.position + len(self.data)
        return Block(self.path, data, self._later, self.relocate, position, self._lines[-1]) if data else None

    def rejoined(self) -> Block:
        """With the lines that a terminal has cut made whole, if this is the last block."""
        data, joins = (self.data, []) if self.next else unwrapped(self.data)
        if not joins:
            return self
        block = Block(self.path, data, self._later, self.relocate, self.position, self._lines[0])
        block.joins = joins
        return block

    def line_number(self, offset: int) -> int:
        stride = offset // _STRIDE
        return self._lines[stride] + self.data.count(b"\n", stride * _STRIDE, offset) + bisect_right(self.joins, offset)

    def line_at(self, offset: int) -> RawLine:
        return RawLine(self, *self.line_bounds(offset))

    def line_bounds(self, offset: int) -> tuple[int, int]:
        data = self.data
        start, end = max(offset - MAX_LINE_BYTES, 0), min(offset + MAX_LINE_BYTES, len(data))
        for line_end in b"\n\r":
            start = data.rfind(line_end, start, offset) + 1 or start
            if (found := data.find(line_end, offset, end)) >= 0:
                end = found
        return start, end

    def lines_from(self, offset: int, limit: int) -> Iterator[RawLine]:
        """The lines from an offset up to a position, through later blocks. CRLF is one line end."""
        block: Block | None = self
        while block:
            data = block.data
            while offset < len(data):
                if block.position + offset > limit:
                    return
                end = block.line_bounds(offset)[1]
                if end > offset or data[offset] != ord("\r"):
                    yield RawLine(block, offset, end)
                offset = block.past_line_end(end)
            block, offset = block.next, 0

    def past_line_end(self, offset: int) -> int:
        for line_end in (b"\n", b"\r\n", b"\r\r\n", b"\r"):
            if self.data.startswith(line_end, offset):
                return offset + len(line_end)
        return offset


class RawLine:
    """A line in its block. Holding it keeps all later blocks in memory, so copy out whatever must be kept."""

    def __init__(self, block: Block, start: int, end: int) -> None:
        self.block = block
        self.start = start
        self.end = end
        self.position = block.position + start
        self.raw = block.data[start:end].decode(errors="replace")
        self.cleaned = clean(self.raw)
        # How many lines it counts as against a budget: a long one counts as several.
        self.cost = 1 + (end - start) // _BYTES_A_COST

    def span(self, cleaned: Cleaned, start: int | None = None, end: int | None = None) -> Span:
        """The place of `cleaned.text[start:end]`, by default without its outer blanks."""
        if start is None or end is None:
            start, end = cleaned.indent, len(cleaned.text)
        line = self.block.line_number(self.start)
        first = cleaned.raw_index(start)
        last = cleaned.raw_index(end - 1) + 1 if end > start else first
        # A span keeps to the row in which it starts, where a terminal has cut the line into several.
        joins, row_start, row_end = self.block.joins, 0, len(self.raw)
        for join in joins[bisect_right(joins, self.start) : bisect_left(joins, self.end)]:
            cut = len(self.block.data[self.start : join].decode(errors="replace"))
            if cut > first:
                row_end = cut
                break
            line, row_start = line + 1, cut
        columns = first - row_start + 1, min(last, row_end) - row_start + 1
        span = Span(self.block.path, line, columns[0], line, columns[1], self.raw[row_start:row_end])
        return self.block.relocate(span) if self.block.relocate else span

    @property
    def is_last(self) -> bool:
        """Whether only blank lines follow it in the log."""
        return not self.block.next and not compiled(rb"\S").search(self.block.data, self.end)

    def without_prefix(self, length: int) -> RawLine:
        """A copy whose text starts `length` characters later."""
        line, cleaned = copy(self), self.cleaned.after_bar()
        line.cleaned = cleaned._replace(text=cleaned.text[length:], start=cleaned.start + length)
        return line

    def position_of(self, cleaned: Cleaned, index: int) -> int:
        """Counts code points within the line, which orders what is found there as well as bytes would."""
        return self.position + cleaned.raw_index(index)

    def following(self) -> Iterator[RawLine]:
        return self.block.lines_from(self.block.past_line_end(self.end), self.position + MAX_LOOKAHEAD_BYTES)
