"""Files that notice what is asked of them."""

from __future__ import annotations

import os
from collections.abc import Collection
from typing import BinaryIO

from analyzer.files import Files


class Watcher(Files):
    """Notes whether a changed file is asked for, be it there or not."""

    def __init__(self, files: Files, changed: Collection[str]) -> None:
        self.files = files
        self.was_asked = False
        self._changed = changed
        self._noted: set[str] = set()

    def note(self, *paths: str) -> None:
        for path in paths:
            if path not in self._noted and "\0" not in path:
                self._noted.add(path)
                self.was_asked |= os.path.abspath(path) in self._changed or os.path.realpath(path) in self._changed

    def note_folder(self, folder: str) -> None:
        prefix = os.path.join(os.path.realpath(folder), "")
        self.was_asked |= any(path.startswith(prefix) for path in self._changed)

    def is_file(self, path: str) -> bool:
        self.note(path)
        return self.files.is_file(path)

    def is_folder(self, path: str) -> bool:
        return self.files.is_folder(path)

    def list_folder(self, path: str) -> list[str]:
        return self.files.list_folder(path)

    def size(self, path: str) -> int:
        return self.files.size(path)

    def open(self, path: str) -> BinaryIO:
        self.note(path)
        return self.files.open(path)
