"""Finds where a pasted shell statement ends."""

from __future__ import annotations

import re
from collections.abc import Sequence

from analyzer.inputs.paste import line_patterns

_MARK = re.compile(r"""\\.|(?<!\S)#|(?<!<)<<-? *\\?(["']?)([A-Za-z_]\w*)\1|["'()]""")
_CLOSERS = {'"': '"', "'": "'", "(": ")"}


class Statements:
    def __init__(self, lines: Sequence[str]) -> None:
        self._lines = lines
        # The lines that close a here-document.
        self.terminators: list[int] = []
        # Once something has stayed open to the last line, looking that far again would take quadratic time.
        self._looks_ahead = True

    def end(self, start: int) -> int:
        """The index after the statement's last line. What is never closed does not take further lines with it."""
        opened: list[str] = []
        delimiter = ""
        for index in range(start, len(self._lines)):
            line = self._lines[index]
            delimiter = _scan(line, opened) or delimiter
            if opened and not self._looks_ahead:
                return index + 1
            if not opened and not self._goes_on(index):
                return self._after_document(index + 1, delimiter) if delimiter else index + 1
        self._looks_ahead = False
        return start + 1

    def _goes_on(self, index: int) -> bool:
        if not self._lines[index].rstrip().endswith(("\\", "|", "&&")) or index + 1 == len(self._lines):
            return False
        following = line_patterns.sample(self._lines[index + 1])
        # People leave a backslash on their last line, and write on below it.
        return following.startswith("#") or not (
            line_patterns.is_sentence(following) or line_patterns.is_log(following)
        )

    def _after_document(self, start: int, delimiter: str) -> int:
        for index in range(start, len(self._lines) if self._looks_ahead else start):
            if self._lines[index].strip() == delimiter:
                self.terminators.append(index)
                return index + 1
        self._looks_ahead = False
        return start


def _scan(line: str, opened: list[str]) -> str:
    """Updates the closers that are awaited, and gives the delimiter of a here-document that the line starts."""
    delimiter = ""
    for match in _MARK.finditer(line):
        mark, awaited = match[0], opened[-1] if opened else ""
        if mark == awaited or (awaited == "'" and mark == "\\'"):
            opened.pop()
        elif awaited in ("'", '"'):
            continue
        elif mark == "#":
            break
        elif mark in _CLOSERS:
            opened.append(_CLOSERS[mark])
        elif match[2]:
            delimiter = match[2]
    return delimiter
