"""The paths given, to scripts, recipes, fragments and logs."""

from __future__ import annotations

import io
import os
from collections.abc import Callable, Iterable
from typing import BinaryIO, NamedTuple

from analyzer.config.lookup import Configs
from analyzer.config.model import Request
from analyzer.errors import InputError
from analyzer.files import MAX_TEXT_BYTES, Files, decode
from analyzer.inputs.guard import Guard
from analyzer.inputs.kinds import HEAD_BYTES, Kind, kind_of
from analyzer.source import Source

STANDARD_INPUT = "-"


class LogFile(NamedTuple):
    path: str
    size: int
    open: Callable[[], BinaryIO]


class Inputs:
    def __init__(self, request: Request, files: Files, configs: Configs, guard: Guard) -> None:
        self._files = files
        self._configs = configs
        self._guard = guard
        self.kinds: list[tuple[str, str]] = []
        self.scripts: list[Source] = []
        self.recipes: list[Source] = []
        self.fragments: list[Source] = []
        self.logs: list[LogFile] = []
        # Found by a search, and so passed over if they turn out to launch nothing.
        self.discovered: set[str] = set()
        self._added: set[str] = set()
        self._named = {os.path.abspath(path) for path in request.paths}
        for path in request.paths:
            with guard(path):
                self._add(self._search(path) if files.is_folder(path) else [path])
        self._add(request.found)

    def _search(self, folder: str) -> list[str]:
        from analyzer.inputs.discovery import discover

        found = list(discover(folder, self._files, self._configs))
        if not found:
            raise InputError(f"{folder} holds no launch script or recipe.")
        return found

    def _add(self, paths: Iterable[str]) -> None:
        for path in paths:
            if (whole := os.path.abspath(path)) not in self._added:
                self._added.add(whole)
                if whole not in self._named:
                    self.discovered.add(path)
                with self._guard(path):
                    self._add_file(path)

    def _add_file(self, path: str) -> None:
        is_regular = path != STANDARD_INPUT and self._files.is_file(path)
        stream = self._files.standard_input() if path == STANDARD_INPUT else self._files.open(path)
        head = stream.read(HEAD_BYTES)
        kind = kind_of(path, head)
        if kind is not Kind.LOG:
            head += stream.read(MAX_TEXT_BYTES + 1 - len(head))
        if kind is Kind.LOG or (kind is Kind.TEXT and len(head) > MAX_TEXT_BYTES and b"\0" not in head[:HEAD_BYTES]):
            self._add_log(path, head, stream, is_regular)
            return
        stream.close()
        if path in self.discovered and head.startswith(b"#!") and b"\0" in head:
            # An installer with an archive behind it.
            return
        source = decode(path, head)
        if not source.text.strip():
            if path in self.discovered:
                return
            raise InputError(f"{'Standard input' if path == STANDARD_INPUT else path} is empty.")
        if kind is Kind.SCRIPT and "\r" in source.text.strip() and "\n" not in source.text:
            raise InputError(f"{path} ends its lines with carriage returns alone, so bash reads it as one line.")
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
        from analyzer.inputs.paste.split import split_paste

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
