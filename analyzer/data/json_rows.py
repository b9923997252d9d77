"""The rows of JSON Lines, or of one JSON array, in bounded memory."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from itertools import chain

from analyzer.data.errors import Damaged, NotCounted
from analyzer.data.streams import MAX_ROW_BYTES, too_long, whole_lines

_BLANKS = re.compile(r"[ \t\r\n]*")
_COMMA = re.compile(r"[ \t\r\n]*,[ \t\r\n]*")
# Where `cat` has joined two files, the first of which ends with no newline.
_JOINED_OBJECTS = b'}{"'
# An error this near the end of what has been read may only be a number, a word or an escape that is cut in two.
_LONGEST_TOKEN = 16


def count_json(chunks: Iterator[bytes], is_lines: bool = False) -> int:
    """People save both forms under either extension, so the content decides. `is_lines` settles a one-line file."""
    first = next((chunk for chunk in chunks if chunk.strip()), b"")
    start = first.lstrip()[:1]
    if start not in (b"[", b"{"):
        raise Damaged("it is not JSON" if start else "it is empty")
    chunks = chain([first], chunks)
    if start == b"[":
        return _Values(chunks).count_array()
    line, newline, rest = first.lstrip().partition(b"\n")
    if (rest.strip() or is_lines) and line.rstrip().endswith(b"}") and newline:
        return _count_records(chunks)
    return _Values(chunks).count_objects()


def _count_records(chunks: Iterator[bytes]) -> int:
    """Only a line's two ends are checked: that finds a cut or a stray line, at several times the speed of parsing."""
    count = passed = 0
    for block in whole_lines(chunks):
        lines = block.split(b"\n")
        for index, line in enumerate(lines):
            if (line[:1] == b"{" and line[-1:] == b"}") or (line := line.strip())[:1] + line[-1:] == b"{}":
                count += 1
            elif line:
                raise Damaged(f"line {passed + index + 1} is not a whole JSON object")
        passed += len(lines) - 1
        if _JOINED_OBJECTS in block:
            count += sum(_Values(iter([line])).count_values() - 1 for line in lines if _JOINED_OBJECTS in line)
    return count


class _Values:
    """Parses a stream one value at a time, and keeps none."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._decode = json.JSONDecoder(strict=False, parse_int=len).raw_decode
        self._text = ""
        self._place = 0
        self._count = 0

    def count_array(self) -> int:
        self._peek()
        self._place += 1
        while self._peek() != "]" or self._count:
            self._value()
            self._count_buffered_items()
            mark = self._peek()
            if mark == "]":
                break
            if mark != ",":
                raise self._damage(is_cut=not mark)
            self._place += 1
        self._place += 1
        if self._peek():
            # Such as one conversation a line, which only a script's own code can load.
            raise NotCounted
        return self._count

    def count_objects(self) -> int:
        self._peek()
        first = self._value()
        nests = isinstance(first, dict) and any(isinstance(item, list | dict) for item in first.values())
        if self.count_values() == 1 and nests:
            # The rows may be under one of its keys, and only the script knows which.
            raise NotCounted
        return self._count

    def count_values(self) -> int:
        while self._peek():
            self._value()
        return self._count

    def _count_buffered_items(self) -> None:
        """The fast path, for the array's next items that lie whole in the buffer, as nearly all do."""
        text, decode, end = self._text, self._decode, len(self._text) - _LONGEST_TOKEN
        try:
            while (comma := _COMMA.match(text, self._place)) and (place := decode(text, comma.end())[1]) < end:
                self._place = place
                self._count += 1
        except (ValueError, RecursionError):
            return

    def _value(self) -> object:
        while True:
            try:
                value, end = self._decode(self._text, self._place)
            except json.JSONDecodeError as error:
                is_cut = error.msg.startswith("Unterminated") or error.pos > len(self._text) - _LONGEST_TOKEN
                if not is_cut or not self._read_more():
                    raise self._damage(is_cut and not self._text.rstrip().endswith("]")) from error
            except RecursionError as error:
                raise self._damage(is_cut=False) from error
            else:
                if end < len(self._text) - _LONGEST_TOKEN or not self._read_more():
                    self._place = end
                    self._count += 1
                    return value

    def _peek(self) -> str:
        """The next character that is not blank; none at the end."""
        while True:
            blanks = _BLANKS.match(self._text, self._place)
            self._place = blanks.end() if blanks else self._place
            if self._place < len(self._text) or not self._read_more():
                return self._text[self._place : self._place + 1]

    def _read_more(self) -> bool:
        """At least doubles what is held, so that a long row is parsed again only a few times."""
        held, more = self._text[self._place :], bytearray()
        if len(held) > MAX_ROW_BYTES:
            raise too_long()
        for chunk in self._chunks:
            more += chunk
            if len(more) >= len(held):
                break
        if more:
            # Latin-1 keeps every byte, and only the ASCII ones matter.
            self._text, self._place = held + more.decode("latin-1"), 0
        return bool(more)

    def _damage(self, is_cut: bool) -> Damaged:
        return Damaged("it is cut short" if is_cut else f"it is not valid JSON after row {self._count}")
