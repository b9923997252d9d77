"""The scripts and recipes that some changed files touch: those that are among them, and those that read them."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import BinaryIO

from analyzer.files import Files, Workspace
from analyzer.project.config import NAMES, Configs
from analyzer.project.discovery import RECIPE_ENDINGS, SCRIPT_ENDINGS, may_launch, text_of
from analyzer.project.knowledge import Knowledge
from analyzer.project.model import Facts, Progress, Request
from analyzer.project.pins import may_pin, read_pins
from analyzer.project.runs import runs_in
from analyzer.project.subjects import read_recipe, read_script
from analyzer.releases import package_name

# Past this many names, searching for them takes longer than reading every script.
_MOST_NAMES = 200
_GO_BETWEENS = (*SCRIPT_ENDINGS, *RECIPE_ENDINGS, ".env", ".py")
# A path whose name comes from a variable, as in `config_$TASK.yaml`.
_COMPUTED = r"\$[^\s/$]{{1,200}}\.{ending}\b"


def touched(
    changed: Collection[str], among: Sequence[str], request: Request, files: Files, progress: Progress
) -> list[str]:
    """All paths are absolute. `among` are the project's files, which are searched for those that read a changed one."""
    if not changed:
        return []
    configs = Configs(request, files)
    changed = {*changed, *map(os.path.realpath, changed)}

    def is_eligible(path: str) -> bool:
        return may_launch(path, files) and not configs.excludes(path)

    found = {path for path in among if path in changed and is_eligible(path)}
    suspects = [path for path in _suspects(changed, among, files) if path not in found and is_eligible(path)]
    for index, path in enumerate(suspects):
        progress("searching", index, len(suspects))
        asked = _paths_read(os.path.relpath(path), request.facts, configs, files)
        folders = tuple(path for path in asked if path.endswith(os.sep))
        if not changed.isdisjoint(asked) or any(path.startswith(folders) for path in changed):
            found.add(path)
    return sorted(found)


def _suspects(changed: Collection[str], among: Sequence[str], files: Files) -> list[str]:
    """A search by name, through the files that name them in turn. It saves reading the scripts that cannot care."""
    if any(may_pin(path) or os.path.basename(path) in NAMES for path in changed):
        return list(among)
    texts = {path: text_of(path, files) for path in among if _may_name_files(path)}
    links = {path: os.path.realpath(path) for path in among if os.path.islink(path)}
    found: set[str] = set()
    searched: set[str] = set()
    latest = {*changed, *(link for link, target in links.items() if target in changed)}
    while names := {name for path in latest for name in _names(path)} - searched:
        if len(searched := searched | names) > _MOST_NAMES:
            return list(among)
        endings = "|".join({re.escape(os.path.splitext(path)[1][1:]) for path in latest} - {""})
        computed = re.compile(_COMPUTED.format(ending=f"(?:{endings})"))
        found |= latest
        latest = {
            path
            for path, text in texts.items()
            if path not in found and (any(name in text for name in names) or (endings and computed.search(text)))
        }
    return [path for path in among if path in found or path in latest]


def _may_name_files(path: str) -> bool:
    return path.lower().endswith(_GO_BETWEENS) or "." not in os.path.basename(path)


def _names(path: str) -> Iterable[str]:
    """Imports and Hydra leave the extension out, and a package or a data set goes by its folder's name."""
    folder, name = os.path.split(path)
    stem, ending = os.path.splitext(name)
    yield stem
    if stem.startswith("__") or ending.lower() not in _GO_BETWEENS:
        yield os.path.basename(folder)


def _paths_read(path: str, facts: Facts, configs: Configs, files: Files) -> set[str]:
    """The files that a launch's plan rests on, present or not, and its data's folders with a closing slash."""
    recorder, knowledge = _Recorder(files), Knowledge(facts, configs, files)
    # What goes wrong here goes wrong again, and is reported, if the file turns out to be touched.
    with suppress(Exception):
        recorder.note(*filter(None, [configs.path_for(path)]))
        source = recorder.read(path)
        is_script = path.lower().endswith(SCRIPT_ENDINGS)
        subject = (
            read_script(source, recorder, knowledge) if is_script else read_recipe(source, recorder, knowledge, False)
        )
        runs = runs_in(subject, has_logs=False) if subject else []
        if not subject or not (runs or subject.findings):
            return set()
        for run in runs:
            framework = run.recognition.framework(run.launch, run.entry)
            workspace = run.launch.workspace
            for data in (str(value) for value in framework.data_paths(framework.settings) if value.known):
                if not workspace.find(data) and (folder := workspace.find_folder(data)):
                    recorder.asked.add(os.path.join(os.path.abspath(folder), ""))
            # Of the files that might pin a version, only those that do matter.
            packages = [package_name(package.name) for package in framework.packages]
            pins = read_pins(subject.script.commands, Workspace(files, path), packages)
            recorder.note(*(clue.span.path for clue in pins if clue.span))
    return recorder.asked


class _Recorder(Files):
    """Notes which files are asked for."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self.asked: set[str] = set()

    def note(self, *paths: str) -> None:
        for path in paths:
            if "\0" not in path:
                self.asked |= {os.path.abspath(path), os.path.realpath(path)}

    def is_file(self, path: str) -> bool:
        self.note(path)
        return self._files.is_file(path)

    def is_folder(self, path: str) -> bool:
        return self._files.is_folder(path)

    def list_folder(self, path: str) -> list[str]:
        return self._files.list_folder(path)

    def size(self, path: str) -> int:
        return self._files.size(path)

    def open(self, path: str) -> BinaryIO:
        self.note(path)
        return self._files.open(path)
