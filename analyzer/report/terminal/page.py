"""Lines of styled text. Users' text goes in as text, and never as markup."""

from __future__ import annotations

import unicodedata

from analyzer.report.common import inert, printable

# A text, or a text with its style in rich's notation.
Piece = str | tuple[str, str]


def cells(text: str) -> int:
    """The columns that a text takes in a terminal."""
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(char) else 1 + (unicodedata.east_asian_width(char) in "WF") for char in text)


class Page:
    def __init__(self, width: int) -> None:
        self.width = width
        self._lines: list[list[tuple[str, str]]] = []

    def line(self, *pieces: Piece) -> None:
        styled = (piece if isinstance(piece, tuple) else (piece, "") for piece in pieces)
        self._lines.append([(inert(text), style) for text, style in styled if text])

    def gap(self) -> None:
        if self._lines and self._lines[-1]:
            self._lines.append([])

    def paragraph(self, lead: list[Piece], text: str, style: str = "", indent: int | None = None) -> None:
        """A text that wraps after its lead, by default under its own first word."""
        used = sum(cells(piece if isinstance(piece, str) else piece[0]) for piece in lead)
        indent = used if indent is None else indent
        words: list[str] = []
        room = self.width - used
        for word in printable(text).split(" "):
            if (words or used > indent) and cells(word) > room:
                self.line(*lead, (" ".join(words), style))
                lead, words, used, room = [" " * indent], [], indent, self.width - indent
            words.append(word)
            room -= cells(word) + 1
        self.line(*lead, (" ".join(words), style))

    def render(self, colour: bool) -> str:
        if not colour:
            return "".join("".join(text for text, _ in line).rstrip() + "\n" for line in self._lines)
        from rich.style import Style

        def painted(text: str, style: str) -> str:
            return Style.parse(style).render(text) if style else text

        return "".join("".join(painted(*piece) for piece in line) + "\n" for line in self._lines)
