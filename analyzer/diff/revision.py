"""A git revision as a tree of files."""

from __future__ import annotations

import io
import os
from collections.abc import Mapping
from typing import BinaryIO

from analyzer.diff.repository import Blob
from analyzer.errors import InputError
from analyzer.files import Files

MAX_LINKS = 40


class Revision(Files):
    """The working tree with its changes undone.

    What has not changed is read from the disk, so both sides of a comparison see the same ignored data, submodules
    and large files, and the same limits on what may be read.
    """

    def __init__(self, before: Mapping[str, Blob | None], disk: Files) -> None:
        self._before = before
        self._disk = disk
        self._contents: dict[Blob, bytes] = {}
        self._listings: dict[str, list[str]] = {}
        # The changed files' folders, which may be gone from the disk, each with the names that it held.
        self._folders: dict[str, set[str]] = {}
        for path in filter(before.get, before):
            while path != os.path.dirname(path):
                path, name = os.path.split(path)
                self._folders.setdefault(path, set()).add(name)

    def _resolve(self, path: str) -> str:
        """The real path, following links as they were in the revision; nothing if they lead in a circle."""
        if "\0" in path:
            return ""
        for _ in range(MAX_LINKS):
            folder, name = os.path.split(os.path.abspath(path))
            path = os.path.join(folder := os.path.realpath(folder), name)
            if (blob := self._before.get(path)) and blob.is_link:
                path = os.path.join(folder, os.fsdecode(self._content(blob)))
            elif path not in self._before and os.path.islink(path):
                path = os.path.join(folder, os.readlink(path))
            else:
                return path
        return ""

    def _content(self, blob: Blob) -> bytes:
        if blob not in self._contents:
            self._contents[blob] = blob.git.blob(blob.object_id)
        return self._contents[blob]

    def is_file(self, path: str) -> bool:
        real = self._resolve(path)
        return self._before[real] is not None if real in self._before else bool(real) and self._disk.is_file(real)

    def is_folder(self, path: str) -> bool:
        real = self._resolve(path)
        if real in self._folders and not os.path.isdir(real):
            return True
        return bool(real) and real not in self._before and self._disk.is_folder(real)

    def list_folder(self, path: str) -> list[str]:
        if not self.is_folder(path):
            return []
        real = self._resolve(path)
        if real not in self._listings:
            kept = (name for name in self._disk.list_folder(real) if os.path.join(real, name) not in self._before)
            self._listings[real] = sorted(self._folders.get(real, set()).union(kept))
        return self._listings[real]

    def size(self, path: str) -> int:
        blob = self._before.get(real := self._resolve(path))
        if blob:
            return len(self._content(blob))
        return self._disk.size(real) if self.is_file(path) else 0

    def open(self, path: str) -> BinaryIO:
        if not self.is_file(path):
            raise InputError(f"{path} is not in the base revision.")
        blob = self._before.get(real := self._resolve(path))
        return io.BytesIO(self._content(blob)) if blob else self._disk.open(real)
