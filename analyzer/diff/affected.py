"""The launch files that a change touches: those that changed, and those whose analysis reads a changed file."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial

from analyzer.config.lookup import NAMES, Configs
from analyzer.config.model import Progress, Request
from analyzer.data.formats import FORMATS, format_of
from analyzer.diff.name_search import NameSearch
from analyzer.diff.watched_files import WatchedFiles
from analyzer.files import Files
from analyzer.frameworks.registry import PACKAGE_NAMES
from analyzer.inputs.discovery import may_launch
from analyzer.inputs.kinds import RECIPE_ENDINGS
from analyzer.pipeline.analysis import Check, analyze
from analyzer.pipeline.pins import may_pin
from analyzer.releases import package_name
from analyzer.source import Source

# Stands in for the dataset's size, so that no rows are counted merely to see which files are read.
_MANY_ROWS = 10**6


class Project:
    """One side of a change. All paths are absolute, and `paths` are the files that are searched."""

    def __init__(self, paths: Sequence[str], request: Request, files: Files, check: Check = lambda _: ()) -> None:
        self._paths = [*dict.fromkeys(paths)]
        self._request = request
        self._files = files
        self._check = check
        self._configs = Configs(request, files)

    def touched_by(self, changed: Collection[str], progress: Progress, known: Collection[str] = ()) -> set[str]:
        """`known` are touched anyway, and need no search."""
        if not changed:
            return set()
        changed = {*changed, *map(os.path.realpath, changed), *self._emptied_folders(changed)}
        launch_files = {path for path in self._paths if self._is_launch_file(path)}
        found = (launch_files & changed) | {path for path in changed.intersection(self._paths) if self._is_config(path)}
        others = launch_files.difference(found, known)
        if not others:
            return found
        readers = others & NameSearch(self._paths, launch_files, self._files).possible_readers(changed)
        if any(map(self._is_settings_file, changed)):
            readers = others
        pins = {path for path in changed if may_pin(path)}
        # Every analysis looks into the requirements beside a script, so reading one proves nothing.
        requirements = {
            path for path in pins if not path.lower().endswith(RECIPE_ENDINGS) and not self._is_settings_file(path)
        }
        found.update(self._reading(changed - requirements, sorted(readers), progress))
        found.update(self._pinned_by(pins, others - found, readers))
        return found

    def _emptied_folders(self, changed: Collection[str]) -> set[str]:
        """A script may name the folder in which all files have been deleted."""
        emptied: set[str] = set()
        for folder in {os.path.dirname(path) for path in changed}:
            while folder not in emptied and not self._files.list_folder(folder):
                emptied.add(folder)
                folder = os.path.dirname(folder)
        return emptied

    def _is_launch_file(self, path: str) -> bool:
        return may_launch(path, self._files) and not self._configs.excludes(path)

    def _is_config(self, path: str) -> bool:
        """A project's own training config is checked when it changes, although it holds no launch."""
        if not path.lower().endswith((*RECIPE_ENDINGS, ".json", ".toml")) or self._configs.excludes(path):
            return False
        from analyzer.inputs.lone_configs import is_about_training

        return is_about_training(Source(path, self._files.text_of(path)))

    def _is_settings_file(self, path: str) -> bool:
        """Such a file holds for scripts that never name it."""
        name = os.path.basename(path)
        is_given = self._request.config is not None and path == os.path.abspath(self._request.config)
        return is_given or name == NAMES[0] or (name in NAMES and "analyze" in self._files.text_of(path))

    def _reading(self, changed: Collection[str], paths: Sequence[str], progress: Progress) -> Iterator[str]:
        watched = WatchedFiles(self._files, changed)
        has_data = any(format_of(path) in FORMATS for path in changed)
        for index, path in enumerate(paths if changed else ()):
            progress("searching", index, len(paths))
            request = self._request_for([path], has_data)
            analysis = watched.unless_changed(partial(analyze, request, check=self._check))
            # Of a file that cannot be analyzed, it is not known what it reads.
            if analysis is None or analysis.problems or analysis.faults:
                yield path

    def _pinned_by(self, pins: Collection[str], paths: Collection[str], naming: Collection[str]) -> Iterator[str]:
        """Those that lie below one of the pin files or name one, and have a run whose package is named there."""
        packages = set(map(package_name, PACKAGE_NAMES))
        named = {path: packages & _package_names(self._files.text_of(path)) for path in pins}
        folders = tuple(os.path.join(os.path.dirname(path), "") for path in pins if named[path])
        if not folders:
            return
        pinned = set().union(*named.values())
        reached = sorted(path for path in paths if path in naming or path.startswith(folders))
        for run in analyze(self._request_for(reached, counts_rows=False), self._files).runs:
            if any(package_name(name) in pinned for name, releases in run.versions.items() if releases):
                yield os.path.abspath(run.path)

    def _request_for(self, paths: Iterable[str], counts_rows: bool) -> Request:
        facts = self._request.facts
        if not counts_rows:
            facts = facts._replace(dataset_size=facts.dataset_size or _MANY_ROWS)
        return self._request._replace(paths=(), found=[*map(os.path.relpath, paths)], facts=facts, is_compared=False)


def _package_names(text: str) -> set[str]:
    return set(map(package_name, re.findall(r"[\w.-]+", text)))
