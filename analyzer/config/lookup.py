"""Finds the settings file that governs a path: `analyze.toml`, or `[tool.analyze]` in `pyproject.toml`."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING, NamedTuple

from analyzer.config.model import Facts, Request
from analyzer.errors import InputError
from analyzer.files import Files

if TYPE_CHECKING:
    from analyzer.config.toml_file import Config

NAMES = ("analyze.toml", "pyproject.toml")
_TOOL_TABLE = r"""(?m)^[ \t]*\[?[ \t]*tool[ \t]*\.[ \t]*["']?analyze["']?[ \t]*[.\]=]"""


class _Faulty(NamedTuple):
    path: str
    problem: str


class Configs:
    def __init__(self, request: Request, files: Files) -> None:
        self.files = files
        self._searches = not request.isolated and request.config is None
        self._given = None if request.config is None else self._load(request.config)
        if request.config is not None and self._given is None:
            raise InputError(f"{request.config} has no [tool.analyze] table.")
        self._by_folder: dict[str, Config | _Faulty | None] = {}

    @property
    def loaded(self) -> list[Config]:
        found = dict.fromkeys((self._given, *self._by_folder.values()))
        return [one for one in found if one and not isinstance(one, _Faulty)]

    def facts(self, *paths: str) -> Facts:
        """The first path decides the file, and the globs may match any of them. Raises InputError if it is faulty."""
        found = self._governing(paths[0])
        if isinstance(found, _Faulty):
            raise InputError(found.problem)
        return found.facts(paths) if found else Facts()

    def has_own_framework(self, path: str) -> bool:
        """Whether a glob gives it one."""
        found = self._governing(path)
        if found is None or isinstance(found, _Faulty):
            return False
        return any(one.glob and one.facts.framework and found.covers(one, path) for one in found.sections)

    def excludes(self, path: str, is_folder: bool = False) -> bool:
        """A faulty file excludes nothing, so that it is reported with the scripts that it governs."""
        found = self._governing(path)
        return found is not None and not isinstance(found, _Faulty) and found.excludes(path, is_folder)

    def _governing(self, path: str) -> Config | _Faulty | None:
        return self._nearest(os.path.dirname(os.path.abspath(path))) if self._searches else self._given

    def _nearest(self, folder: str) -> Config | _Faulty | None:
        """Upward, as far as the repository's root."""
        if folder not in self._by_folder:
            found = self._own(folder)
            is_top = found is not None or is_root(folder, self.files)
            self._by_folder[folder] = found if is_top else self._nearest(os.path.dirname(folder))
        return self._by_folder[folder]

    def _own(self, folder: str) -> Config | _Faulty | None:
        for path in map(os.path.relpath, filter(self.files.is_file, (os.path.join(folder, name) for name in NAMES))):
            try:
                if config := self._load(path):
                    return config
            except InputError as error:
                return _Faulty(path, str(error))
        return None

    def _load(self, path: str) -> Config | None:
        source = self.files.read(path)
        is_shared = os.path.basename(path) == "pyproject.toml"
        # Parsing TOML would be a tenth of a typical run.
        if is_shared and not ("analyze" in source.text and re.search(_TOOL_TABLE, source.text)):
            return None
        from analyzer.config.toml_file import Config

        return Config(source, is_shared)


def is_root(folder: str, files: Files) -> bool:
    """Whether an absolute folder is the top of a repository or of the disk."""
    marker = os.path.join(folder, ".git")
    return os.path.dirname(folder) == folder or files.is_folder(marker) or files.is_file(marker)
