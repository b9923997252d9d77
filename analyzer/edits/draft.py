"""The user's files with some edits made, in memory."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import BinaryIO, NamedTuple

from analyzer.errors import InputError
from analyzer.files import MAX_TEXT_BYTES, Files, Overlay
from analyzer.findings import Edit
from analyzer.source import Source

STANDARD_INPUT = "-"
_BYTE_ORDER_MARK = "\ufeff"


class EditedFile(NamedTuple):
    path: str
    before: bytes
    after: bytes


class Draft(Overlay):
    """It never changes: `edited` gives another draft."""

    def __init__(self, tree: Files, edited: Mapping[str, bytes] = {}, streams: dict[str, bytes] | None = None) -> None:
        super().__init__(tree)
        # By real path, so that a file is edited once however it is reached.
        self._edited = edited
        # A pipe can be read only once, and a draft is analyzed many times.
        self._streams = {} if streams is None else streams

    def open(self, path: str) -> BinaryIO:
        if self._edited and (data := self._edited.get(os.path.realpath(path))) is not None:
            return io.BytesIO(data)
        return self._original(path)

    def standard_input(self) -> BinaryIO:
        return self.open(STANDARD_INPUT)

    def _original(self, path: str) -> BinaryIO:
        if path != STANDARD_INPUT and self._tree.is_file(path):
            return self._tree.open(path)
        if path not in self._streams:
            stream = self._tree.standard_input() if path == STANDARD_INPUT else self._tree.open(path)
            with stream:
                self._streams[path] = stream.read()
        return io.BytesIO(self._streams[path])

    def edited(self, edits: Iterable[Edit]) -> Draft | None:
        """None if an edit cannot be made exactly, as in a notebook, in a UTF-16 file, or where two edits overlap."""
        by_file: dict[str, list[Edit]] = {}
        for edit in dict.fromkeys(edits):
            by_file.setdefault(edit.span.path, []).append(edit)
        files = dict(self._edited)
        for path, own in by_file.items():
            try:
                with self.open(path) as stream:
                    data = stream.read(MAX_TEXT_BYTES + 1)
            except InputError:
                return None
            if len(data) > MAX_TEXT_BYTES or b"\0" in data or (result := _applied(data, own)) is None:
                return None
            files[os.path.realpath(path)] = result
        return Draft(self._tree, files, self._streams)

    def changes(self) -> Iterator[EditedFile]:
        """The files on the disk that differ. Text that came through a pipe has nowhere to be written."""
        for path, after in sorted(self._edited.items()):
            if self._tree.is_file(path):
                with self._tree.open(path) as stream:
                    if (before := stream.read()) != after:
                        yield EditedFile(os.path.relpath(path), before, after)


def _applied(data: bytes, edits: Sequence[Edit]) -> bytes | None:
    # Bytes that are not UTF-8, as in an old comment, pass through unchanged.
    whole = data.decode(errors="surrogateescape")
    source = Source("", whole.removeprefix(_BYTE_ORDER_MARK))
    if not all(_fits(edit, source) for edit in edits):
        return None
    stretches = sorted(
        (source.offset(span.line - 1, span.column - 1), source.offset(span.end_line - 1, span.end_column - 1), text)
        for span, text in edits
    )
    if any(start < end for (_, end, _), (start, _, _) in pairwise(stretches)):
        return None
    pieces, done = [whole[: len(whole) - len(source.text)]], 0
    for start, end, text in stretches:
        # An edit that replaces a carriage return is about the line ends themselves.
        keeps_crlf = source.lines[0].endswith("\r") and "\r" not in source.text[start:end] + text
        pieces += [source.text[done:start], text.replace("\n", "\r\n") if keeps_crlf else text]
        done = end
    return "".join((*pieces, source.text[done:])).encode(errors="surrogateescape")


def _fits(edit: Edit, source: Source) -> bool:
    """Whether the span's columns are those of the file as it is saved."""
    span = edit.span
    if span.cell or not 1 <= span.line <= span.end_line <= len(source.lines):
        return False
    return not span.text or len(span.text.rstrip()) == len(source.lines[span.line - 1].rstrip())
