"""The scripts and recipes that some changed files touch: those that are among them, and those that read them."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from contextlib import suppress

from analyzer.config.lookup import Configs
from analyzer.config.model import Facts, Progress, Request
from analyzer.config.resolve import FactResolver
from analyzer.diff.name_search import suspects_of
from analyzer.diff.recording_files import Watcher
from analyzer.files import Files, Workspace
from analyzer.inputs.discovery import may_launch
from analyzer.inputs.kinds import SCRIPT_ENDINGS
from analyzer.pipeline.pins import read_pins
from analyzer.pipeline.runs import runs_in
from analyzer.pipeline.targets import Target, read_recipe, read_script
from analyzer.releases import package_name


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
    suspects = [path for path in suspects_of(changed, among, files) if path not in found and is_eligible(path)]
    watcher = Watcher(files, changed)
    for index, path in enumerate(suspects):
        progress("searching", index, len(suspects))
        is_launch = _rehearse(os.path.relpath(path), request.facts, configs, watcher)
        if watcher.was_asked:
            found.update([path] * is_launch)
            # Readers remember what they have read through a Files, and would not ask for the changed file again.
            watcher = Watcher(files, changed)
    return sorted(found)


def _rehearse(path: str, facts: Facts, configs: Configs, watcher: Watcher) -> bool:
    """Asks for every file that a plan would rest on, without planning. False if the file launches nothing."""
    resolver = FactResolver(facts, configs, watcher, searched=[path])
    # What goes wrong here goes wrong again, and is reported, if the file turns out to be touched.
    with suppress(Exception):
        watcher.note(*filter(None, [configs.path_for(path)]))
        source = watcher.read(path)
        if path.lower().endswith(SCRIPT_ENDINGS):
            target: Target | None = read_script(source, watcher, resolver)
        else:
            target = read_recipe(source, watcher, resolver, is_wanted=False)
        if target is None:
            return False
        runs = runs_in(target, has_logs=False)
        for run in runs:
            if watcher.was_asked:
                break
            framework, workspace = run.recognition.framework(run.launch, run.entry), run.launch.workspace
            for data in (str(value) for value in framework.data_paths(framework.settings) if value.known):
                if not workspace.find(data) and (folder := workspace.find_folder(data)):
                    watcher.note_folder(folder)
            # Of the files that might pin a version, only those that do count.
            packages = [package_name(package.name) for package in framework.packages]
            pins = read_pins(target.script.commands, Workspace(watcher.files, path), packages)
            watcher.note(*(clue.span.path for clue in pins if clue.span))
        return bool(runs or target.findings)
    return True
