"""Texts whose every part remembers where it was written."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

from analyzer.shell.lazy import lazy_pattern
from analyzer.shell.model import Word
from analyzer.source import HOLE, Excerpt, Part, Source, Span

MAX_TRAIL = 12
# A text that holds whole arguments. Its words are reported where they are written, and not where it is used.
_BUNDLE = lazy_pattern(r"\S\s+\S|^\s*(?:--?[A-Za-z]|[\w.+~]+=)")


class Lineage(NamedTuple):
    """What a text was made from. The first four fields are those of a Word."""

    trail: tuple[Span, ...] = ()
    needs: tuple[str, ...] = ()
    assumed: bool = False
    variables: frozenset[str] = frozenset()
    # Whether its unknown parts are variables that the script never sets. A test takes those to be empty.
    unset: bool = False


WRITTEN = Lineage()


class Piece(NamedTuple):
    """A run of text and its place. If the two are equally long, they correspond character by character."""

    text: str
    source: Source
    start: int
    end: int
    lineage: Lineage = WRITTEN

    def cut(self, start: int, end: int) -> Piece:
        text, source, first, last, lineage = self
        if last - first == len(text):
            first, last = first + start, first + min(end, len(text))
        return Piece(text[start:end], source, first, last, lineage)

    def saying(self, text: str, *inputs: Iterable[Piece]) -> Piece:
        """Another text at the same place, which inherits the lineage of the inputs that it was worked out from."""
        lineage = blend([self, *(piece for each in inputs for piece in each)]) if inputs else self.lineage
        return Piece(text, self.source, self.start, self.end, lineage)

    def unknown(self, *needs: str, unset: bool = False) -> Piece:
        lineage = self.lineage._replace(needs=needs or self.lineage.needs, unset=unset)
        return Piece(HOLE, self.source, self.start, self.end, lineage)

    def assuming(self) -> Piece:
        return self._replace(lineage=self.lineage._replace(assumed=True))


Text = tuple[Piece, ...]


def string(text: Sequence[Piece]) -> str:
    return text[0].text if len(text) == 1 else "".join([piece.text for piece in text])


def tested(text: Sequence[Piece]) -> str:
    """The text as a test sees it: without the variables that are never set."""
    return "".join([piece.text.replace(HOLE, "") if piece.lineage.unset else piece.text for piece in text])


def blend(pieces: Sequence[Piece]) -> Lineage:
    lineages = [piece.lineage for piece in pieces if piece.lineage is not WRITTEN]
    if len(lineages) < 2:
        return lineages[0] if lineages else WRITTEN
    holes = [piece.lineage.unset for piece in pieces if HOLE in piece.text]
    return Lineage(
        tuple(dict.fromkeys([span for lineage in lineages for span in lineage.trail]))[:MAX_TRAIL],
        tuple(dict.fromkeys([need for lineage in lineages for need in lineage.needs])),
        any(lineage.assumed for lineage in lineages),
        frozenset().union(*[lineage.variables for lineage in lineages]),
        bool(holes) and all(holes),
    )


def cut(text: Text, start: int, end: int) -> Text:
    pieces = []
    offset = 0
    for piece in text:
        if offset >= end:
            break
        if offset + len(piece.text) > start:
            pieces.append(piece.cut(max(start - offset, 0), end - offset))
        offset += len(piece.text)
    return tuple(pieces) or (text and (text[0].saying("", text),))


def joined(texts: Iterable[Text], separator: Piece) -> Text:
    return tuple([piece for text in texts for piece in (separator, *text)][1:])


def extent(text: Sequence[Piece]) -> tuple[Source, int, int]:
    """Where a text starts, and how far it runs on from there."""
    first = next((piece for piece in text if piece.text), text[0])
    end = first.end
    for piece in text:
        # Quotes and line continuations leave small gaps.
        if piece.source is first.source and first.start <= piece.start <= end + 3:
            end = max(end, piece.end)
    return first.source, first.start, end


def place(text: Sequence[Piece]) -> Span:
    source, start, end = extent(text)
    return source.span(start, end)


def used_at(site: Piece, value: Text, name: str = "", assignment: Span | None = None) -> Text:
    """A variable's value or a command's output, as it appears where it is expanded."""
    content = string(value)
    if _BUNDLE.search(content):
        return tuple([_through(piece, name) for piece in value]) if name else value
    trail, needs, assumed, variables, unset = blend((site, *value))
    if name:
        variables = variables | {name}
        if value and value[0].source.path:
            own = assignment or place(value)
            trail = (own, *[span for span in trail if span != own][-MAX_TRAIL:])
    return (Piece(content, site.source, site.start, site.end, Lineage(trail, needs, assumed, variables, unset)),)


def _through(piece: Piece, name: str) -> Piece:
    trail, needs, assumed, variables, unset = piece.lineage
    return piece if name in variables else Piece(*piece[:4], Lineage(trail, needs, assumed, variables | {name}, unset))


def make_word(text: Text, span: Span) -> Word:
    content = string(text)
    trail, needs, assumed, variables, _ = blend(text)
    return Word(content, span, trail, needs if HOLE in content else (), assumed, variables)


def given(text: str) -> Text:
    """A text that stands in no file, such as a value from the command line."""
    return (Piece(text, _NOWHERE, 0, 0),)


_NOWHERE = Source("", "")


class Code:
    """Text that is read as bash: a file, or a string that the script has put together."""

    def __init__(self, pieces: Text) -> None:
        self.pieces = pieces
        self.text = string(pieces)
        self._starts = list(accumulate([len(piece.text) for piece in pieces], initial=0))
        # What has been parsed so far and the places worked out, so that a loop's body is read once.
        self.parsed: dict[object, Any] = {}
        self._sites: dict[tuple[int, int], Piece] = {}
        self._spans: dict[tuple[int, int], Span] = {}

    @staticmethod
    def of(source: Source) -> Code:
        return Code((Piece(source.text, source, 0, len(source.text)),))

    @property
    def is_file(self) -> bool:
        """Whether it is a whole file as it was saved, and no text that a script has put together."""
        return len(self.pieces) == 1 and self.text == self.pieces[0].source.text

    def cut(self, start: int, end: int) -> Text:
        if len(self.pieces) == 1:
            return (self.pieces[0].cut(start, end),)
        first = min(bisect_right(self._starts, start), len(self.pieces)) - 1
        last = bisect_right(self._starts, end)
        return cut(self.pieces[first:last], start - self._starts[first], end - self._starts[first])

    def site(self, start: int, end: int) -> Piece:
        """An empty text that stands for a stretch of this code."""
        if (start, end) not in self._sites:
            pieces = self.cut(start, end)
            self._sites[start, end] = Piece("", *extent(pieces), blend(pieces))
        return self._sites[start, end]

    def span(self, start: int, end: int) -> Span:
        if (start, end) not in self._spans:
            self._spans[start, end] = place(self.cut(start, end))
        return self._spans[start, end]

    @cached_property
    def source(self) -> Source:
        """This text as a file of its own, placed where the script spells it out."""
        if self.is_file:
            return self.pieces[0].source
        home, start, _ = extent([piece for piece in self.pieces if piece.source.path] or self.pieces)
        parts = (
            Part(piece.text, *((piece.source, piece.start, piece.end) if piece.source.path else (home, start, start)))
            for piece in self.pieces
        )
        return Excerpt(home.path, parts) if self.text else Source(home.path, "", home.span(start, start).line)


class Stretch(NamedTuple):
    """A stretch of code, such as a word before it is expanded."""

    code: Code
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.code.text[self.start : self.end]

    @property
    def site(self) -> Piece:
        return self.code.site(self.start, self.end)

    @property
    def span(self) -> Span:
        return self.code.span(self.start, self.end)

    def part(self, start: int, end: int | None = None) -> Stretch:
        return Stretch(self.code, self.start + start, self.end if end is None else self.start + end)


class Field(NamedTuple):
    """One word of an expansion's result."""

    text: str
    pieces: Text
    written: Stretch
    # Whether it is all that the written word gave.
    alone: bool = False
    # Whether it may really be any number of words.
    vague: bool = False

    def word(self) -> Word:
        content, source, start, end, lineage = self.pieces[0]
        is_as_written = lineage is WRITTEN and content == self.text and (not self.alone or content == self.written.text)
        if is_as_written and source.path:
            return Word(content, source.span(start, end))
        own = self.written.site if self.alone or not source.path else None
        # A lone flag out of a variable stands in that variable's assignment.
        if not own or (source.path and " " not in self.text and not _lies_within(self.pieces[0], own)):
            return make_word(self.pieces, place(self.pieces))
        word = make_word(self.pieces, self.written.span)
        if brought := [piece for piece in self.pieces if piece.source.path and not _lies_within(piece, own)]:
            return word._replace(trail=(place(brought), *word.trail))
        return word

    def after(self, length: int) -> Text:
        return cut(self.pieces, length, len(self.text))


def _lies_within(piece: Piece, site: Piece) -> bool:
    return piece.source is site.source and site.start <= piece.start <= site.end
