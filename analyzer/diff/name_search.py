"""A search by name for the files that may read a changed one. It saves evaluating the scripts that cannot care."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress

from analyzer.config.lookup import NAMES
from analyzer.data.formats import FORMATS, format_of
from analyzer.diff.recording_files import Watcher
from analyzer.engine.recognise import all_frameworks
from analyzer.files import Files, Workspace
from analyzer.inputs.discovery import text_of
from analyzer.inputs.kinds import RECIPE_ENDINGS, SCRIPT_ENDINGS
from analyzer.pipeline.pins import may_pin
from analyzer.python import read_entry
from analyzer.releases import package_name
from analyzer.shell.model import Word
from analyzer.source import Span

# Past this many names, searching for them takes longer than evaluating every script.
_MOST_NAMES = 300
_SOURCED_ENDINGS = (*SCRIPT_ENDINGS, ".env", ".inc", ".conf", ".cfg", ".rc")


def suspects_of(changed: Collection[str], among: Sequence[str], files: Files) -> list[str]:
    """Those that name a changed file, or name a file that does, and so on."""
    if any(_speaks_for_all(path, files) for path in changed):
        return list(among)
    shell = {path: text_of(path, files) for path in among if _is_shell(path)}
    documents = {path: text_of(path, files) for path in among if path.lower().endswith(RECIPE_ENDINGS)}
    modules = [path for path in among if path.endswith(".py")]
    sources: dict[str, str] = {}
    links = (path for path in among if os.path.islink(path) and os.path.realpath(path) in changed)
    found: set[str] = set()
    searched: set[str] = set()
    latest = {*changed, *links}
    while latest:
        if python := {path for path in latest if path.endswith(".py")}:
            python.update([*_entries_reading(python, modules, shell.values(), files)])
            latest |= python
        found |= latest
        names = {name for path in latest for name in _names(path)} - searched
        if len(searched := searched | names) > _MOST_NAMES:
            return list(among)
        contents = names.intersection(name for path in latest - python if not _is_shell(path) for name in _names(path))
        naming = {*_naming(names, shell), *_computing(latest, shell), *_naming(contents, documents)}
        if configs := {name for path in latest if _is_config(path) for name in _names(path)} & names:
            sources = sources or {path: text_of(path, files) for path in modules}
            naming.update(_naming(configs, sources, after=r"""(?:\.\w+)?["']"""))
        latest = naming - found
    return [path for path in among if path in found]


def _speaks_for_all(path: str, files: Files) -> bool:
    """Settings and pins hold for scripts that never name them."""
    name = os.path.basename(path)
    if name == NAMES[0] or (name in NAMES and "analyze" in text_of(path, files)):
        return True
    if not may_pin(path):
        return False
    words = set(map(package_name, re.findall(r"[\w.-]+", text_of(path, files))))
    return any(package_name(package.name) in words for one in all_frameworks() for package in one.packages)


def _is_shell(path: str) -> bool:
    return path.lower().endswith(_SOURCED_ENDINGS) or "." not in os.path.basename(path)


def _is_config(path: str) -> bool:
    return path.lower().endswith((*RECIPE_ENDINGS, ".json"))


def _names(path: str) -> Iterator[str]:
    """Hydra and `python -m` leave the extension out, and a package or a data set goes by its folder's name."""
    folder, name = os.path.split(path)
    yield os.path.splitext(name)[0] if name.lower().endswith((*RECIPE_ENDINGS, ".py")) else name
    if name == "__main__.py" or (format_of(name) in FORMATS and folder != os.getcwd()):
        yield os.path.basename(folder)


def _naming(names: Collection[str], texts: dict[str, str], after: str = r"(?!\w)") -> Iterator[str]:
    for path, text in texts.items():
        if any(name in text and re.search(rf"(?<!\w){re.escape(name)}{after}", text) for name in names):
            yield path


def _computing(paths: Iterable[str], texts: dict[str, str]) -> Iterator[str]:
    """Those that name a file of such a kind through a variable, as in `config_$TASK.yaml`."""
    endings = "|".join({re.escape(os.path.splitext(path)[1]) for path in paths} - {""})
    return (path for path, text in texts.items() if endings and re.search(rf"\$[^\s/$]{{1,200}}(?:{endings})\b", text))


def _entries_reading(
    changed: Collection[str], modules: Sequence[str], scripts: Iterable[str], files: Files
) -> Iterator[str]:
    """Nearly all of a package is imported by way of something, and little of it is read for an entry's settings."""
    pattern = r"(?<![\w-])([\w-]+)\.py\b|(?:-m|--module)[\s\\]+(?:\w+\.)*(\w+)"
    stems = {file or module for text in scripts for file, module in re.findall(pattern, text)}
    for path in modules:
        if path not in changed and not stems.isdisjoint(_names(path)):
            watcher = Watcher(files, changed)
            with suppress(Exception):
                read_entry(Word(path, Span(path, 1, 1, 1, 1)), False, Workspace(watcher, path))
            if watcher.was_asked:
                yield path
