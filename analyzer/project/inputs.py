"""The paths given, to scripts, recipes, fragments and logs."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Callable, Sequence
from typing import BinaryIO, NamedTuple

from analyzer.errors import InputError
from analyzer.files import MAX_TEXT_BYTES, Files, decode
from analyzer.project.kinds import Kind, kind_of
from analyzer.source import Source

STANDARD_INPUT = "-"
_HEAD_BYTES = 64 * 1024


class LogFile(NamedTuple):
    path: str
    size: int
    open: Callable[[], BinaryIO]


class Inputs:
    """One bad file does not stop the others: it becomes one of the `problems`."""

    def __init__(self, paths: Sequence[str], files: Files) -> None:
        self._files = files
        self.kinds: list[tuple[str, str]] = []
        self.scripts: list[Source] = []
        self.recipes: list[Source] = []
        self.fragments: list[Source] = []
        self.logs: list[LogFile] = []
        self.problems: list[str] = []
        # Found by searching a folder, and so passed over if they turn out to launch nothing.
        self.discovered: set[str] = set()
        for path in dict.fromkeys(paths):
            self._try(self._add_folder if files.is_folder(path) else self._add_file, path)

    def _try(self, add: Callable[[str], None], path: str) -> None:
        try:
            add(path)
        except InputError as error:
            self.problems.append(str(error))
        except OSError as error:
            self.problems.append(f"{path} cannot be read: {(error.strerror or 'unknown cause').lower()}.")

    def _add_folder(self, folder: str) -> None:
        from analyzer.project.discovery import discover

        found = discover(folder, self._files)
        if not found:
            raise InputError(f"{folder} holds no launch script or recipe.")
        self.discovered.update(found)
        for path in found:
            self._try(self._add_file, path)

    def _add_file(self, path: str) -> None:
        is_regular = path != STANDARD_INPUT and self._files.is_file(path)
        stream = sys.stdin.buffer if path == STANDARD_INPUT else self._files.open(path)
        head = stream.read(_HEAD_BYTES)
        kind = kind_of(path, head)
        if kind is not Kind.LOG:
            head += stream.read(MAX_TEXT_BYTES + 1 - len(head))
        if kind is Kind.LOG or (kind is Kind.TEXT and len(head) > MAX_TEXT_BYTES and b"\0" not in head[:_HEAD_BYTES]):
            self._add_log(path, head, stream, is_regular)
            return
        stream.close()
        source = decode(path, head)
        if not source.text.strip():
            if path in self.discovered:
                return
            raise InputError(f"{'Standard input' if path == STANDARD_INPUT else path} is empty.")
        if kind is Kind.TEXT:
            self._add_paste(source)
        else:
            (self.scripts if kind is Kind.SCRIPT else self.recipes).append(source)
            self.kinds.append((path, kind.value))

    def _add_log(self, path: str, head: bytes, stream: BinaryIO, is_regular: bool) -> None:
        self.kinds.append((path, Kind.LOG.value))
        if is_regular:
            stream.close()
            self.logs.append(LogFile(path, self._files.size(path), lambda: self._files.open(path)))
        else:
            self.logs.append(LogFile(path, 0, lambda: io.BufferedReader(_Rejoined(head, stream))))

    def _add_paste(self, source: Source) -> None:
        from analyzer.project.paste import split_paste

        paste = split_paste(source)
        parts = ((paste.script, self.scripts), (paste.fragment, self.fragments), (paste.recipe, self.recipes))
        for part, sources in parts:
            sources += filter(None, [part])
        if paste.log:
            data = paste.log.text.encode()
            self.logs.append(LogFile(source.path, len(data), lambda: io.BytesIO(data)))
        found = [kind for kind, part in zip(("script", "script", "recipe", "log"), paste, strict=True) if part]
        if not found:
            raise InputError(f"{source.path} holds no launch command, settings or log lines.")
        self.kinds.append((source.path, found[0] if len(found) == 1 else Kind.TEXT.value))


class _Rejoined(io.RawIOBase):
    """A pipe with the bytes that were already taken from it put back in front."""

    def __init__(self, head: bytes, rest: BinaryIO) -> None:
        self._head = io.BytesIO(head)
        self._rest = rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = self._head.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def same_file(first: str, second: str) -> bool:
    return os.path.abspath(first) == os.path.abspath(second)
