"""The settings file, format 1, which docs/configuration.md describes."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from analyzer.config.model import Facts
from analyzer.config.options import KEYS, read_count, read_framework, read_ignore, read_versions, unknown_key
from analyzer.errors import InputError
from analyzer.source import Source, Span

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib
if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

FORMAT = 1
_PROJECT_KEYS = (*KEYS, "format", "exclude", "files")
_KINDS = {bool: "true or false", str: "a text", dict: "a table", list: "a list of texts"}


class Section(NamedTuple):
    # None for the whole project.
    glob: GitIgnoreSpec | None
    facts: Facts


class Config:
    """Raises InputError, with the file's name, if anything in it is faulty."""

    def __init__(self, source: Source, is_shared: bool) -> None:
        self.path = source.path
        self.folder = os.path.dirname(os.path.abspath(source.path))
        self._source = source
        where = self.path
        try:
            table = self._parse(is_shared)
            self.sections = [Section(None, self._read(table, _PROJECT_KEYS, "tool.analyze" if is_shared else ""))]
            self._excluded = _compile(patterns) if (patterns := _texts(table, "exclude")) else None
            globs = _typed(table, "files", dict) or {}
            for glob in globs:
                where = f'{self.path}, [files."{glob}"]'
                self.sections.append(Section(_compile([glob]), self._read(_typed(globs, glob, dict), KEYS, glob)))
        except InputError as error:
            raise InputError(f"{where}: {error}") from None

    def facts(self, paths: Sequence[str]) -> Facts:
        """A later section outranks an earlier one."""
        facts = Facts()
        for section in self.sections:
            if any(self.covers(section, path) for path in paths):
                facts = section.facts.over(facts)
        return facts

    def covers(self, section: Section, path: str) -> bool:
        return section.glob is None or self._matches(section.glob, path, False)

    def excludes(self, path: str, is_folder: bool) -> bool:
        return self._excluded is not None and self._matches(self._excluded, path, is_folder)

    def _matches(self, globs: GitIgnoreSpec, path: str, is_folder: bool) -> bool:
        return globs.match_file(os.path.relpath(path, self.folder) + ("/" if is_folder else ""))

    def _parse(self, is_shared: bool) -> dict[str, Any]:
        try:
            table = tomllib.loads(self._source.text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"It is not valid TOML: {error}.") from None
        if is_shared:
            table = _typed(_typed(table, "tool", dict) or {}, "analyze", dict) or {}
        if (number := table.get("format", FORMAT)) != FORMAT:
            raise InputError(f"It is of format {number!r}, and this version of analyze reads format {FORMAT}.")
        return table

    def _read(self, table: dict[str, Any], keys: Sequence[str], heading: str) -> Facts:
        for key in table:
            if key not in keys:
                raise unknown_key(key, keys)
        return Facts(
            dataset_size=read_count("dataset-size", table.get("dataset-size")),
            dataset_tokens=read_count("dataset-tokens", table.get("dataset-tokens")),
            versions=read_versions(_texts(table, "with")),
            environment={name: _variable(name, value) for name, value in (_typed(table, "env", dict) or {}).items()},
            clean_env=_typed(table, "clean-env", bool),
            gpus=read_count("gpus", table.get("gpus")),
            framework=read_framework(_typed(table, "framework", str) or ""),
            ignore=tuple(read_ignore(name, self._place(name, heading)) for name in _texts(table, "ignore")),
        )

    def _place(self, name: str, heading: str) -> Span:
        """The TOML parser keeps no positions, so the name is looked for after its table's heading."""
        text = self._source.text
        header = re.search(rf"""(?m)^[ \t]*\[.*?(?<![\w/*-]){re.escape(heading)}["']?[ \t]*\]""", text)
        start = header.end() if heading and header else 0
        found = re.compile(rf"""["']({re.escape(name)})["']""").search(text, start)
        return self._source.span(*found.span(1)) if found else self._source.line_span(0)


def _typed(table: dict[str, Any], key: str, kind: type) -> Any:
    if key in table and not isinstance(table[key], kind):
        raise InputError(f"{key} needs {_KINDS[kind]}.")
    return table.get(key)


def _texts(table: dict[str, Any], key: str) -> list[str]:
    items = [table[key]] if isinstance(table.get(key), str) else _typed(table, key, list) or []
    if not all(isinstance(item, str) for item in items):
        raise InputError(f"{key} needs {_KINDS[list]}.")
    return items


def _variable(name: str, value: object) -> str:
    if type(value) not in (str, int):
        # The script would see `1.1` for `1.10`, and cannot be told whether `true` is spelt `True`.
        raise InputError(f"env.{name} needs a text in quotes, or a whole number.")
    return str(value)


def _compile(globs: Iterable[str]) -> GitIgnoreSpec:
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines(glob.removeprefix(".") if glob.startswith("./") else glob for glob in globs)
    except (ValueError, re.error) as error:
        raise InputError(f"A glob is not valid: {error}.") from None
