"""A launch's words as named values, without knowing the program's parser."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from analyzer.findings import Edit, Fix, Location
from analyzer.shell.model import Word
from analyzer.source import Span


class Argument(NamedTuple):
    # The flag or the key that it belongs to, without dashes. Empty for a positional argument.
    name: str
    text: str
    # Where it is written, and then the variables that it came through.
    spans: tuple[Span, ...]

    @property
    def places(self) -> list[Location]:
        return [Location(span, "set here" if index else "") for index, span in enumerate(self.spans)]


def named_values(words: Sequence[Word]) -> Iterator[Argument]:
    flag = ""
    for word in words:
        spans = (word.span, *word.trail)
        if keyed := re.match(r"[-+~]*([\w.-]+)=(.*)", word.text, re.S):
            flag = ""
            yield Argument(keyed[1], keyed[2], spans)
        elif word.text.startswith("-"):
            flag = word.text.lstrip("-")
        else:
            yield Argument(flag, word.text, spans)


def respelling(spans: Sequence[Span], old: str, new: str, is_safe: bool) -> list[Fix]:
    """The edit that puts `new` for `old`, at the first of these places where `old` is written out."""
    for span in spans:
        end = span.end_column - 1 if span.end_line == span.line else len(span.text)
        if (start := span.text.find(old, span.column - 1, end)) >= 0:
            place = span._replace(column=start + 1, end_line=span.line, end_column=start + len(old) + 1)
            return [Fix(f"write {new}", (Edit(place, new),), is_safe)]
    return []
