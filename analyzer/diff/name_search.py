"""A quick search by name for the files that may read a changed one. Only those then need to be analyzed."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial

from analyzer.data.formats import FORMATS, format_of
from analyzer.diff.watched_files import WatchedFiles
from analyzer.files import SCRIPT_ENDINGS, Files, Workspace
from analyzer.inputs.kinds import RECIPE_ENDINGS
from analyzer.python import read_entry
from analyzer.shell.model import Word
from analyzer.source import Span

# Past this many names, searching for them takes longer than analyzing every launch.
_MOST_NAMES = 300
_SOURCED_ENDINGS = (*SCRIPT_ENDINGS, ".env", ".inc", ".conf", ".cfg", ".rc")
_ENTRY_SCRIPT = r"(?<![\w-])([\w-]+)\.py\b|(?:-m|--module)[\s\\]+(?:\w+\.)*(\w+)"
# In Python, a config's name counts only at the end of a string.
_END_OF_STRING = r"""(?:\.\w+)?["']"""


class NameSearch:
    """`project` holds all files to search, and `launch_files` those of them that may launch a run."""

    def __init__(self, project: Sequence[str], launch_files: Collection[str], files: Files) -> None:
        self._project = project
        self._launch_files = launch_files
        self._files = files

    def possible_readers(self, changed: Collection[str]) -> set[str]:
        """The files that name a changed file, or name a file that does, and so on."""
        links = (path for path in self._project if os.path.islink(path) and os.path.realpath(path) in changed)
        # A notebook may be too large to search.
        found = {path for path, text in self._commands.items() if not text and path in self._launch_files}
        searched: set[str] = set()
        latest = {*changed, *links}
        while latest:
            latest |= {*self._entry_scripts_reading({path for path in latest if path.endswith(".py")})}
            found |= latest
            searched |= _names(latest)
            if len(searched) > _MOST_NAMES:
                return set(self._project)
            latest = set(self._naming(latest)) - found
        return found

    def _naming(self, paths: Collection[str]) -> Iterator[str]:
        yield from _texts_with(_names(paths), self._commands)
        yield from _texts_with_computed_name(paths, self._commands)
        yield from _texts_with(_names([path for path in paths if not _is_code(path)]), self._configs)
        if configs := [path for path in paths if path.lower().endswith((*RECIPE_ENDINGS, ".json", ".toml"))]:
            yield from _texts_with(_names(configs), self._modules, followed_by=_END_OF_STRING)

    def _entry_scripts_reading(self, modules: Collection[str]) -> Iterator[str]:
        """A search for imports would not do: it finds nearly all of a package, of which a plan needs little."""
        if not modules:
            return
        watched = WatchedFiles(self._files, modules)
        for path in self._entry_scripts:
            if path not in modules and watched.unless_changed(partial(_read_entry_script, path)) is None:
                yield path

    @cached_property
    def _commands(self) -> dict[str, str]:
        """The texts that may hold shell commands, by path."""
        return self._texts([path for path in self._project if path in self._launch_files or _is_shell(path)])

    @cached_property
    def _configs(self) -> dict[str, str]:
        return self._texts([path for path in self._project if path.lower().endswith(RECIPE_ENDINGS)])

    @cached_property
    def _modules(self) -> dict[str, str]:
        return self._texts([path for path in self._project if path.endswith(".py")])

    @cached_property
    def _entry_scripts(self) -> list[str]:
        named = {file or module for text in self._commands.values() for file, module in re.findall(_ENTRY_SCRIPT, text)}
        return [path for path in self._project if path.endswith(".py") and not named.isdisjoint(_names([path]))]

    def _texts(self, paths: Sequence[str]) -> dict[str, str]:
        return {path: self._files.text_of(path) for path in paths}


def _read_entry_script(path: str, files: Files) -> str:
    # If the script matters, the analysis proper meets the same fault and reports it.
    with suppress(Exception):
        read_entry(Word(path, Span(path, 1, 1, 1, 1)), False, Workspace(files, path))
    return path


def _is_shell(path: str) -> bool:
    return path.lower().endswith(_SOURCED_ENDINGS) or "." not in os.path.basename(path)


def _is_code(path: str) -> bool:
    return path.endswith(".py") or _is_shell(path)


def _names(paths: Collection[str]) -> set[str]:
    """Hydra and `python -m` leave the extension out, and a package or a dataset goes by its folder's name."""
    names = set()
    for folder, name in map(os.path.split, paths):
        names.add(os.path.splitext(name)[0] if name.lower().endswith((*RECIPE_ENDINGS, ".py")) else name)
        if name == "__main__.py" or (format_of(name) in FORMATS and folder != os.getcwd()):
            names.add(os.path.basename(folder))
    return names


def _texts_with(names: Collection[str], texts: Mapping[str, str], followed_by: str = r"(?!\w)") -> Iterator[str]:
    for path, text in texts.items():
        if any(name in text and re.search(rf"(?<!\w){re.escape(name)}{followed_by}", text) for name in names):
            yield path


def _texts_with_computed_name(paths: Collection[str], texts: Mapping[str, str]) -> Iterator[str]:
    """Those that name a file with one of these extensions through a variable, as in `config_$TASK.yaml`."""
    if endings := "|".join({re.escape(os.path.splitext(path)[1]) for path in paths} - {""}):
        computed = re.compile(rf"[${{][^\s/${{]{{1,200}}(?:{endings})\b")
        yield from (path for path, text in texts.items() if computed.search(text))
