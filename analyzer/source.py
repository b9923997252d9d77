"""Texts, and places in them."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable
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
    # In a notebook, the cell and the line within it, both from 1; elsewhere 0. `line` is still the line of the file
    # as saved, while `text` and the columns are those of the line as the cell shows it.
    cell: int = 0
    cell_line: int = 0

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
        # A notebook may be saved as a single line.
        is_same_in_cell = self.cell == other.cell and self.cell_line == other.cell_line
        return self.line == other.line and self.path == other.path and is_same_in_cell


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

    def line_index(self, offset: int) -> int:
        """The index in `lines` of the line that holds `text[offset]`."""
        return bisect_right(self._line_starts, offset) - 1

    def line_number(self, line_index: int) -> int:
        """The file's line on which a line of this text is written."""
        return self.line_span(line_index).line

    def relocated(self, span: Span) -> Span:
        """The place in the file of a span on one line, which was counted in the lines of this text alone."""
        index = min(span.line, len(self.lines)) - 1
        place = self.line_span(index)
        if place.text != self.lines[index]:
            return place
        return span._replace(line=place.line, end_line=place.line, cell=place.cell, cell_line=place.cell_line)

    def part(self, start: int, end: int, text: str | None = None) -> Part:
        """A stretch of this text, or another text that stands for that stretch."""
        return Part(self.text[start:end] if text is None else text, self, start, end)


class Part(NamedTuple):
    """A text and the stretch of a source that it stands for. If equally long, they match character by character."""

    text: str
    source: Source
    start: int
    end: int

    @property
    def is_verbatim(self) -> bool:
        return len(self.text) == self.end - self.start


class Excerpt(Source):
    """A text put together from parts of other texts, such as a README's code block or a Makefile's recipe.

    Its spans are places in the user's own file, so a span's line is no index into `lines`.
    """

    def __init__(self, path: str, parts: Iterable[Part]) -> None:
        self.parts = [part for part in parts if part.text]
        super().__init__(path, "".join(part.text for part in self.parts))
        self._part_starts = list(accumulate((len(part.text) for part in self.parts[:-1]), initial=0))

    def span(self, start: int, end: int) -> Span:
        if not self.parts:
            return super().span(0, 0)
        first_index = bisect_right(self._part_starts, start) - 1
        last_index = bisect_right(self._part_starts, max(start, end - 1)) - 1
        first, last = self.parts[first_index], self.parts[last_index]
        source_start = first.start
        if first.is_verbatim:
            source_start = min(first.end, first.start + start - self._part_starts[first_index])
        # What was filled in from elsewhere, such as a variable's value, does not stretch the span.
        if last.source is not first.source or last.start < first.start:
            return first.source.span(source_start, first.end)
        source_end = last.end
        if last.is_verbatim:
            source_end = min(last.end, last.start + end - self._part_starts[last_index])
        return first.source.span(source_start, max(source_start, source_end))
