"""The entries of all of a project's YAML files, against which one config is held."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from analyzer.repository import Repository

MAX_CONFIGS = 2000
_ENTRY = r"""(?m)^( *(?:- +)?)["']?([\w.-]+)["']? *:(?:[ \t]+["']?([^\s"'#]*)|$)"""


class Entry(NamedTuple):
    path: str
    # The key of the mapping that holds it. Empty at the top of a file.
    section: str
    key: str
    # The first word of its value.
    value: str


class Siblings:
    """The files are scanned and not parsed, which is ten times as quick and also reads templates."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._paths = repository.with_ending((".yaml", ".yml"))
        self.is_whole = len(self._paths) <= MAX_CONFIGS

    @staticmethod
    def of(repository: Repository) -> Siblings:
        return repository.files.cached(("sibling configs", repository.root), lambda: Siblings(repository))

    @cached_property
    def by_key(self) -> dict[str, list[Entry]]:
        found: dict[str, list[Entry]] = {}
        for path in self._paths[:MAX_CONFIGS]:
            for entry in self._entries(path):
                found.setdefault(entry.key, []).append(entry)
        return found

    def named(self, key: str) -> list[Entry]:
        return self.by_key.get(key, [])

    def _entries(self, path: str) -> Iterator[Entry]:
        above: list[tuple[int, str]] = []
        for indent, key, value in re.findall(_ENTRY, self._repository.text(path)):
            while above and above[-1][0] >= len(indent):
                above.pop()
            yield Entry(path, above[-1][1] if above else "", key, value)
            above.append((len(indent), key))
