"""What one analysis holds in common: its files, standard input, and what has been worked out from them."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, BinaryIO, cast

from analyzer.files import Files, Overlay, Result
from analyzer.source import Source


class Context(Overlay):
    """A tree of files for the length of one analysis. Its caches end with it, so a later analysis sees later edits."""

    def __init__(self, tree: Files, standard_input: BinaryIO | None = None) -> None:
        super().__init__(tree)
        self._standard_input = standard_input
        self._cache: dict[Hashable, Any] = {}
        # The files that were read or looked for and found, which the report must not be written over.
        self.used: set[str] = set()

    def is_file(self, path: str) -> bool:
        if is_found := self._tree.is_file(path):
            self.used.add(path)
        return is_found

    def open(self, path: str) -> BinaryIO:
        self.used.add(path)
        return self._tree.open(path)

    def read(self, path: str) -> Source:
        self.used.add(path)
        return self._tree.read(path)

    def cached(self, key: Hashable, work: Callable[[], Result]) -> Result:
        if key not in self._cache:
            self._cache[key] = self._tree.cached(key, work)
        return cast(Result, self._cache[key])

    def standard_input(self) -> BinaryIO:
        return self._standard_input or self._tree.standard_input()
