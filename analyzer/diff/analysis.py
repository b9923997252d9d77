"""The analysis of a change: of some changed files, or of the working tree against a git revision."""

from __future__ import annotations

import os
from collections.abc import Sequence

from analyzer.config.lookup import Configs
from analyzer.config.model import Progress, Request
from analyzer.diff.affected import touched
from analyzer.diff.difference import subtract
from analyzer.diff.git import GitError, Repository
from analyzer.diff.revision import Revision
from analyzer.errors import InputError
from analyzer.files import Files
from analyzer.inputs.discovery import discover
from analyzer.inputs.kinds import RECIPE_ENDINGS, SCRIPT_ENDINGS
from analyzer.inputs.load import STANDARD_INPUT
from analyzer.pipeline.analysis import analyze
from analyzer.result.model import Analysis


def analyze_changed(request: Request, files: Files, progress: Progress) -> Analysis:
    """The request's paths are changed files of any kind."""
    changed = [os.path.abspath(path) for path in request.paths]
    try:
        among = Repository(os.curdir).tracked()
    except GitError:
        among = [*discover(os.getcwd(), files, Configs(request, files))]
    found = touched(changed, [*dict.fromkeys((*among, *changed))], request, files, progress)
    return analyze(request._replace(paths=(), found=_relative(found)), files, progress)


def analyze_since(
    base: str, request: Request, files: Files, progress: Progress = lambda *_: None, are_changed: bool = False
) -> Analysis:
    """A file given is compared as it is; in a folder, the launches that the changes touch are.

    With `are_changed`, the paths are the only changed files that count.
    """
    if STANDARD_INPUT in request.paths:
        raise InputError("--base compares files, and cannot read standard input.")
    first = os.path.abspath(request.paths[0])
    repository = Repository(
        next(folder for folder in (first, os.path.dirname(first), os.curdir) if os.path.isdir(folder))
    )
    before, renamed = repository.changes(repository.revision(base))
    # Other files that git does not know, such as local data, are taken to have been there all along.
    added = [path for path in repository.untracked() if path.lower().endswith(SCRIPT_ENDINGS + RECIPE_ENDINGS)]
    old_files = Revision(repository, dict.fromkeys(added) | before, files)
    old_request = request._replace(isolated=True, config=None) if not _has_config(request, old_files) else request

    folders = [path for path in request.paths if files.is_folder(path)]
    named = [] if are_changed else [path for path in request.paths if path not in folders]
    found: set[str] = set()
    if are_changed or folders:
        given = {os.path.abspath(path) for path in request.paths}
        changed = given if are_changed else {*before, *added}
        among = [*dict.fromkeys((*repository.tracked(), *before, *changed))]
        # A launch may read a file on one side only, as when the file or a version's pin was deleted.
        found.update(touched(changed, among, request, files, progress))
        found.update(touched(changed & before.keys(), among, old_request, old_files, progress))
        if not are_changed:
            scope = tuple(os.path.join(os.path.realpath(folder), "") for folder in folders)
            found = {path for path in found if path.startswith(scope)}
    found |= {path for pair in renamed.items() if not found.isdisjoint(pair) for path in pair}
    origins = {new: old for old, new in renamed.items()}

    paths = _relative(sorted(found))
    head = analyze(request._replace(paths=named, found=[*filter(files.is_file, paths)]), files, progress)
    old_named = [os.path.relpath(old) if (old := origins.get(os.path.abspath(path))) else path for path in named]
    old_request = old_request._replace(
        paths=[*filter(old_files.is_file, old_named)], found=[*filter(old_files.is_file, paths)]
    )
    return subtract(head, analyze(old_request, old_files, progress), base, renamed)


def _has_config(request: Request, files: Files) -> bool:
    """Whether a settings file that was given can be used on this side."""
    try:
        Configs(request, files)
    except InputError:
        return False
    return True


def _relative(paths: Sequence[str]) -> list[str]:
    return [os.path.relpath(path) for path in paths]
