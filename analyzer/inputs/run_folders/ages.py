"""How long ago a run last wrote to a file, where the file's own age says so."""

from __future__ import annotations

import os

from analyzer.errors import InputError
from analyzer.files import Files

_MAX_INDEX_BYTES = 32 * 2**20


class Ages:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._indexes: dict[str, bytes] = {}

    def idle_seconds(self, path: str) -> float | None:
        """None for a file that git tracks and has seen since its last change: its age may be that of a checkout."""
        index = self._index_above(path)
        # The index is asked first, so that the time between the two questions does not make it the older one.
        index_age = self._files.idle_seconds(index) if index else None
        age = self._files.idle_seconds(path)
        if index and age is not None and index_age is not None and index_age <= age and self._lists(index, path):
            return None
        return age

    def _index_above(self, path: str) -> str | None:
        folder = os.path.abspath(path)
        while (parent := os.path.dirname(folder)) != folder:
            folder = parent
            if self._files.is_file(index := os.path.join(folder, ".git", "index")):
                return index
        return None

    def _lists(self, index: str, path: str) -> bool:
        """An entry of git's index ends in two bytes that hold the name's length, the name, and a NUL."""
        if index not in self._indexes:
            try:
                with self._files.open(index) as stream:
                    self._indexes[index] = stream.read(_MAX_INDEX_BYTES)
            except InputError:
                self._indexes[index] = b""
        name = os.fsencode(os.path.relpath(path, os.path.dirname(os.path.dirname(index))).replace(os.sep, "/"))
        return len(name).to_bytes(2, "big") + name + b"\0" in self._indexes[index]
