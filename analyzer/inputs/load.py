"""The paths given, sorted into scripts, recipes, logs and the launches inside other files."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from analyzer.config.lookup import Configs
from analyzer.config.model import Request
from analyzer.errors import InputError
from analyzer.files import MAX_TEXT_BYTES, Files, Workspace, decode
from analyzer.inputs.guard import Guard
from analyzer.inputs.kinds import HEAD_BYTES, Kind, kind_of, refined
from analyzer.inputs.run_folders.find import RunFolder, runs_under
from analyzer.source import Source, Span

if TYPE_CHECKING:
    from analyzer.inputs.embedded.model import Embedded

STANDARD_INPUT = "-"


class LogFile(NamedTuple):
    path: str
    size: int
    open: Callable[[], BinaryIO]
    # For a log inside another file: the place in that file of a place in the log.
    relocate: Callable[[Span], Span] | None = None

    @staticmethod
    def of(text: Source) -> LogFile:
        data = text.text.encode()
        return LogFile(text.path, len(data), lambda: io.BytesIO(data), text.relocated)


class Container(NamedTuple):
    """A file that holds launches among other things. For a bug report, they are the choices for its one launch."""

    path: str
    kind: Kind
    launches: list[Embedded]
    has_log: bool = False


class Inputs:
    def __init__(self, request: Request, files: Files, configs: Configs, guard: Guard) -> None:
        self._files = files
        self._configs = configs
        self._guard = guard
        self._environment = request.facts.environment
        self.kinds: list[tuple[str, str]] = []
        self.scripts: list[Source] = []
        self.recipes: list[Source] = []
        self.containers: list[Container] = []
        self.logs: list[LogFile] = []
        self.run_folders: list[RunFolder] = []
        self._reads_runs = request.reads_runs
        self._found_logs: set[str] = set()
        # Found by a search, and so passed over if they turn out to launch nothing.
        self.discovered: set[str] = set()
        self.is_search = request.is_search or any(map(files.is_folder, request.paths))
        self._added: set[str] = set()
        self._named = {os.path.abspath(path) for path in request.paths}
        for path in request.paths:
            with guard(path):
                self._add(self._search(path) if files.is_folder(path) else [path])
        self._add(request.found)

    def _search(self, folder: str) -> list[str]:
        from analyzer.inputs.discovery import discover

        unreadable: list[InputError] = []
        found = list(discover(folder, self._files, self._configs, unreadable.append))
        self._guard.problems += map(str, unreadable)
        if runs := runs_under(folder, found, self._files, self._reads_runs):
            self.run_folders += runs.folders
            self.kinds += ((one.path, "run") for one in runs.folders)
            self._found_logs.update(runs.logs)
            return runs.logs
        if self._reads_runs:
            raise InputError(f"{folder} holds no log and no run's folder.")
        if not found and not unreadable:
            raise InputError(f"{folder} holds no launch script, recipe, log or run's folder.")
        return found

    def _add(self, paths: Iterable[str]) -> None:
        for path in paths:
            if (whole := os.path.abspath(path)) not in self._added:
                self._added.add(whole)
                if whole not in self._named and path not in self._found_logs:
                    self.discovered.add(path)
                with self._guard(path):
                    self._add_file(path)

    def _add_file(self, path: str) -> None:
        is_regular = path != STANDARD_INPUT and self._files.is_file(path)
        stream = self._files.standard_input() if path == STANDARD_INPUT else self._files.open(path)
        head = stream.read(HEAD_BYTES)
        kind = Kind.LOG if path in self._found_logs else kind_of(path, head)
        if kind is Kind.NOTEBOOK:
            with stream:
                self._add_notebook(path, head, stream)
            return
        if kind is not Kind.LOG:
            head += stream.read(MAX_TEXT_BYTES + 1 - len(head))
        if kind is Kind.LOG or (kind is Kind.TEXT and len(head) > MAX_TEXT_BYTES):
            self._add_log(path, head, stream, is_regular)
            return
        stream.close()
        is_installer_with_archive = head.startswith(b"#!") and b"\0" in head
        if not (is_installer_with_archive and path in self.discovered):
            self._add_text(kind, decode(path, head))

    def _add_text(self, kind: Kind, source: Source) -> None:
        path, is_searched = source.path, source.path in self.discovered
        if not source.text.strip():
            if is_searched:
                return
            raise InputError(f"{shown_name(path)} is empty.")
        if "\r" in source.text.strip() and "\n" not in source.text:
            if kind in (Kind.SCRIPT, Kind.MAKEFILE):
                raise InputError(f"{path} ends its lines with carriage returns alone, so bash reads it as one line.")
            source = Source(path, source.text.replace("\r", "\n"))
        if not (is_searched and kind is Kind.DOCUMENT):
            kind = refined(kind, source)
        if kind in (Kind.SCRIPT, Kind.RECIPE):
            (self.scripts if kind is Kind.SCRIPT else self.recipes).append(source)
            self.kinds.append((path, kind.value))
        elif kind is Kind.TEXT:
            self._add_report(source)
        else:
            self._add_container(kind, source)

    def _add_notebook(self, path: str, head: bytes, stream: BinaryIO) -> None:
        from analyzer.inputs.embedded.notebook.cells import read_saved

        self._add_text(Kind.NOTEBOOK, read_saved(path, head, stream))

    def _add_container(self, kind: Kind, source: Source) -> None:
        from analyzer.inputs.embedded.extract import extract

        workspace, is_searched = Workspace(self._files, source.path), source.path in self.discovered
        launches = extract(kind, source, workspace, self._environment, is_searched)
        self.containers.append(Container(source.path, kind, launches))
        self.kinds.append((source.path, kind.value))

    def _add_log(self, path: str, head: bytes, stream: BinaryIO, is_regular: bool) -> None:
        self.kinds.append((path, Kind.LOG.value))
        if is_regular:
            stream.close()
            self.logs.append(LogFile(path, self._files.size(path), lambda: self._files.open(path)))
        else:
            self.logs.append(LogFile(path, 0, lambda: io.BufferedReader(_Rejoined(head, stream))))

    def _add_report(self, source: Source) -> None:
        from analyzer.inputs.embedded.model import Form
        from analyzer.inputs.paste.report import read_report

        if re.match(r"(?s)(?:commit \w+\n.*?\n|From \w{40} .*?\n)?(?:diff --git |--- \S[^\n]*\n\+\+\+ )", source.text):
            raise InputError(f"{shown_name(source.path)} is a diff: to check a change, use --base with a git revision.")
        # A web page turns runs of blanks into no-break spaces, which the author's own files did not have.
        source = Source(source.path, source.text.replace("\xa0", " "))
        report = read_report(source, Workspace(self._files, source.path))
        if not report.choices and not report.log:
            raise InputError(f"{shown_name(source.path)} holds no launch command, settings or log lines.")
        self.containers.append(Container(source.path, Kind.TEXT, report.choices, has_log=report.log is not None))
        if report.log:
            self.logs.append(LogFile.of(report.log))
        if not report.choices:
            kind = Kind.LOG
        else:
            kind = Kind.TEXT if report.log else Kind.RECIPE if report.choices[0].form is Form.RECIPE else Kind.SCRIPT
        self.kinds.append((source.path, kind.value))


def shown_name(path: str) -> str:
    """For the start of a sentence."""
    return "Standard input" if path == STANDARD_INPUT else path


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
