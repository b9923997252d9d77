"""Finds out whether some work reads a changed file, by stopping the work as soon as it asks for one."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Hashable
from typing import Any, BinaryIO, cast

from analyzer.files import Files, Result


class _ChangedFileWanted(BaseException):
    """No Exception, so that it passes the handlers that keep one bad file from stopping an analysis."""


class WatchedFiles(Files):
    """`changed` holds absolute paths. Asking for one of them counts even if it does not exist."""

    def __init__(self, files: Files, changed: Collection[str]) -> None:
        self._files = files
        self._changed = changed
        self._unchanged: set[str] = set()
        self._listings: dict[str, list[str]] = {}
        self._cache: dict[Hashable, Any] = {}

    def unless_changed(self, work: Callable[[Files], Result]) -> Result | None:
        """The work's result, or None if it asks for a changed file."""
        try:
            return work(self)
        except _ChangedFileWanted:
            # The work may have left something half done in there.
            self._cache.clear()
            return None

    def is_file(self, path: str) -> bool:
        self._watch(path)
        return self._files.is_file(path)

    def is_folder(self, path: str) -> bool:
        return self._files.is_folder(path)

    def list_folder(self, path: str) -> list[str]:
        if path not in self._listings:
            self._listings[path] = self._files.list_folder(path)
        return self._listings[path]

    def size(self, path: str) -> int:
        return self._files.size(path)

    def open(self, path: str) -> BinaryIO:
        self._watch(path)
        return self._files.open(path)

    def cached(self, key: Hashable, work: Callable[[], Result]) -> Result:
        if key not in self._cache:
            self._cache[key] = work()
        return cast(Result, self._cache[key])

    def _watch(self, path: str) -> None:
        if path in self._unchanged or "\0" in path:
            return
        if os.path.abspath(path) in self._changed or os.path.realpath(path) in self._changed:
            raise _ChangedFileWanted
        self._unchanged.add(path)
