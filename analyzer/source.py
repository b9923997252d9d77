"""Texts, and places in them."""

from __future__ import annotations

from bisect import bisect_right
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

# Stands in a text for a part that is not known, such as the output of `nvidia-smi`.
HOLE = "\ue000"


class Span(NamedTuple):
    """A place in a file. Lines and columns start at 1, columns count code points, and the end is exclusive."""

    path: str
    line: int
    column: int
    end_line: int
    end_column: int
    # The first line's text, so that reports never read a file again.
    text: str = ""

    def through(self, other: Span) -> Span:
        """This span, stretched to the end of `other` if that comes later on the same line."""
        if self.shares_line(other) and other.end_line == self.end_line and other.end_column > self.end_column:
            return self._replace(end_column=other.end_column)
        return self

    def overlaps(self, other: Span) -> bool:
        """Whether the two start on one line, and have some of it in common."""
        is_apart = any(a.end_line == a.line and a.end_column <= b.column for a, b in ((self, other), (other, self)))
        return self == other or (self.shares_line(other) and not is_apart)

    def shares_line(self, other: Span) -> bool:
        return self.line == other.line and self.path == other.path


class Source:
    """A file's text. `first_line` places a text that is part of a file, such as a here-document."""

    def __init__(self, path: str, text: str, first_line: int = 1) -> None:
        self.path = path
        self.text = text
        self.first_line = first_line

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def _line_starts(self) -> list[int]:
        return list(accumulate((len(line) + 1 for line in self.lines[:-1]), initial=0))

    def span(self, start: int, end: int) -> Span:
        """The place of `text[start:end]`."""
        starts = self._line_starts
        first = bisect_right(starts, start) - 1
        last = bisect_right(starts, max(start, end - 1)) - 1
        return Span(
            self.path,
            first + self.first_line,
            start - starts[first] + 1,
            last + self.first_line,
            end - starts[last] + 1,
            self.lines[first],
        )

    def offset(self, line_index: int, column_index: int = 0) -> int:
        """The index in `text` of a position counted from 0."""
        return self._line_starts[min(line_index, len(self.lines) - 1)] + column_index

    def line_span(self, line_index: int) -> Span:
        """The place of a line counted from 0, without its outer blanks."""
        line = self.lines[min(line_index, len(self.lines) - 1)]
        return self.span(
            self.offset(line_index, len(line) - len(line.lstrip())), self.offset(line_index, len(line.rstrip()))
        )
