"""The entries of all of a project's configs in one language, against which one config is held."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from analyzer.files import stem_of
from analyzer.repository import Repository

MAX_CONFIGS = 2000
YAML_ENDINGS = (".yaml", ".yml")
# A longer file is data.
MAX_LENGTH = 100_000
_VALUE = r"""(?:[ \t]+(["']?)([^\s"'#]*)|$)"""
_INDENTED_ENTRY = rf"""(?m)^([ \t]*(?:- +)?)["']?([\w.-]+)["']? *:{_VALUE}"""
_TOML_LINE = rf"(?m)^[ \t]*(?:\[+([\w.-]+)\]|([\w-]+) *={_VALUE})"


class Entry(NamedTuple):
    path: str
    # The keys of the mappings that hold it, outermost first.
    trail: tuple[str, ...]
    key: str
    # The first word of its value.
    value: str
    is_quoted: bool = False

    @property
    def section(self) -> str:
        """Empty at the top of a file."""
        return self.trail[-1] if self.trail else ""


class Siblings:
    """The files are scanned and not parsed, which is ten times as quick and also reads templates."""

    def __init__(self, repository: Repository, endings: tuple[str, ...]) -> None:
        self._repository = repository
        self.endings = endings
        self._paths = repository.with_ending(endings)
        self.is_whole = len(self._paths) <= MAX_CONFIGS

    @staticmethod
    def of(repository: Repository, path: str) -> Siblings:
        """Those in the language of the config at this path."""
        ending = os.path.splitext(path)[1]
        endings = (ending,) if ending in (".json", ".toml") else YAML_ENDINGS
        key = ("sibling configs", repository.root, endings)
        return repository.files.cached(key, lambda: Siblings(repository, endings))

    @cached_property
    def by_path(self) -> dict[str, list[Entry]]:
        repository = self._repository
        paths = (
            one for one in self._paths[:MAX_CONFIGS] if repository.files.size(repository.absolute(one)) <= MAX_LENGTH
        )
        return {path: list(self._tables(path) if path.endswith(".toml") else self._indented(path)) for path in paths}

    @cached_property
    def by_key(self) -> dict[str, list[Entry]]:
        found: dict[str, list[Entry]] = {}
        for entries in self.by_path.values():
            for entry in entries:
                found.setdefault(entry.key, []).append(entry)
        return found

    @cached_property
    def sections(self) -> dict[tuple[str, ...], dict[str, dict[str, Entry]]]:
        """By their trail, then by file, then by key."""
        found: dict[tuple[str, ...], dict[str, dict[str, Entry]]] = {}
        for path, entries in self.by_path.items():
            for entry in entries:
                found.setdefault(entry.trail, {}).setdefault(path, {})[entry.key] = entry
        return found

    @cached_property
    def keys_by_path(self) -> dict[str, frozenset[tuple[str, ...]]]:
        """Each key with its trail."""
        return {path: frozenset((*one.trail, one.key) for one in found) for path, found in self.by_path.items()}

    @cached_property
    def by_stem(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for path in self._paths:
            found.setdefault(stem_of(path), []).append(path)
        return found

    def named(self, key: str) -> list[Entry]:
        return self.by_key.get(key, [])

    def _indented(self, path: str) -> Iterator[Entry]:
        indents: list[int] = []
        trail: tuple[str, ...] = ()
        for indent, key, quote, value in re.findall(_INDENTED_ENTRY, self._repository.text(path)):
            while indents and indents[-1] >= len(indent):
                indents.pop()
            trail = trail[: len(indents)]
            yield Entry(path, trail, key, value.rstrip(",") if path.endswith(".json") else value, bool(quote))
            indents.append(len(indent))
            trail += (key,)

    def _tables(self, path: str) -> Iterator[Entry]:
        trail: tuple[str, ...] = ()
        for table, key, quote, value in re.findall(_TOML_LINE, self._repository.text(path)):
            if table:
                trail = tuple(table.split("."))
                yield from (Entry(path, trail[:depth], name, "") for depth, name in enumerate(trail))
            else:
                yield Entry(path, trail, key, value, bool(quote))
