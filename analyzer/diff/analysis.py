"""The analysis of a change: of some changed files, or of the working tree against a git revision."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager

from analyzer.config.lookup import Configs
from analyzer.config.model import Progress, Request
from analyzer.diff.affected import Project
from analyzer.diff.difference import subtract
from analyzer.diff.removed_files import RemovedFiles
from analyzer.diff.repository import Changes, Repository
from analyzer.diff.revision import Revision
from analyzer.diff.side import analyze_side
from analyzer.errors import InputError
from analyzer.files import Files
from analyzer.findings import listed
from analyzer.git import Git, GitError
from analyzer.inputs.discovery import discover, may_launch
from analyzer.inputs.load import STANDARD_INPUT
from analyzer.pipeline.analysis import Check, analyze
from analyzer.result.model import Analysis


def analyze_changed(request: Request, files: Files, progress: Progress) -> Analysis:
    """The request's paths are changed files of any kind. Deleted files count too, since pre-commit passes none."""
    changed = _given_files(request)
    try:
        repository = Repository(Git.here())
    except GitError:
        paths = [*discover(os.getcwd(), files, Configs(request, files)), *changed]
        found = Project(paths, request, files).touched_by(changed, progress)
        return analyze(request._replace(paths=(), found=_relative(found)), files, progress)
    with repository:
        changes = repository.changes(repository.revision("HEAD"))
        removed = RemovedFiles(changes, Revision(changes.before, files), files)
        project = Project([*repository.tracked(), *changed], request, files, removed)
        found = project.touched_by(changed | changes.unseen_by_hooks(), progress)
        return removed.marked(analyze(request._replace(paths=(), found=_relative(found)), files, progress, removed))


def analyze_since(
    base: str, request: Request, files: Files, progress: Progress = lambda *_: None, are_changed: bool = False
) -> Analysis:
    """A file that is named is compared as it is; in a folder, the launches that the changes touch are.

    With `are_changed`, the request's paths and the deleted files are the only changes that count.
    """
    if STANDARD_INPUT in request.paths:
        raise InputError("--base compares files, and cannot read standard input.")
    paths = [path for path in request.paths if path != os.devnull] or [os.curdir]
    with Repository.holding(paths[0]) as repository:
        if others := [path for path in paths if not repository.holds(path) and Repository.exists_at(path)]:
            raise InputError(f"--base compares one repository at a time, and {others[0]} is in another.")
        return _SinceRevision(repository, base, request, files, progress).run(are_changed)


@contextmanager
def removed_files_check(base: str | None, files: Files) -> Iterator[Check]:
    """For analyzing a script again after an edit. Outside a repository it finds nothing."""
    try:
        repository = Repository(Git.here())
        changes = repository.changes(repository.revision(base or "HEAD"))
    except InputError:
        yield lambda _: ()
        return
    with repository:
        yield RemovedFiles(changes, Revision(changes.before, files), files)


class _SinceRevision:
    def __init__(self, repository: Repository, ref: str, request: Request, files: Files, progress: Progress) -> None:
        self._repository = repository
        self._ref = ref
        self._request = request
        self._files = files
        self._progress = progress
        self._changes = repository.changes(repository.revision(ref))
        # Other files that git does not know, such as local data, are taken to have been there all along.
        added = [path for path in repository.untracked() if may_launch(path, files)]
        self._before = dict.fromkeys(added) | self._changes.before
        self._old_files = Revision(self._before, files)
        self._old_request = request if _can_read_config(request, self._old_files) else _without_config(request)
        self._removed = RemovedFiles(self._changes, self._old_files, files)

    def run(self, are_changed: bool) -> Analysis:
        request, files, old_files, renamed = self._request, self._files, self._old_files, self._changes.renamed
        if are_changed:
            named, found = [], self._touched(_given_files(request) | self._changes.unseen_by_hooks())
        else:
            folders = [path for path in request.paths if files.is_folder(path) or old_files.is_folder(path)]
            named, found = [path for path in request.paths if path not in folders], self._touched_within(folders)
        # A named file that is gone is no mistake: its runs have been removed or renamed.
        gone = {path for path in named if not files.is_file(path) and old_files.is_file(path)}
        found.update(map(os.path.abspath, gone))
        found |= {path for pair in renamed.items() if not found.isdisjoint(pair) for path in pair}
        named = [path for path in named if path not in gone]
        paths = _relative(found)

        request = request._replace(paths=named, found=[*filter(files.is_file, paths)])
        head = analyze_side(request, files, self._progress, self._removed)
        old_paths = {new: os.path.relpath(old) for old, new in renamed.items()}
        old_named = (old_paths.get(os.path.abspath(path), path) for path in named)
        old_request = self._old_request._replace(
            paths=[*filter(old_files.is_file, old_named)], found=[*filter(old_files.is_file, paths)]
        )
        base = analyze_side(old_request, old_files, self._progress)

        problems, old_problems = self._sorted_problems(request, head.analysis.problems, base.analysis.problems)
        analysis = self._removed.marked(head.analysis)
        runs = [run._replace(result=result) for run, result in zip(head.runs, analysis.runs, strict=True)]
        not_compared = [*old_problems, *_unread_submodules(self._changes)]
        analysis = subtract(head._replace(analysis=analysis, runs=runs), base, self._ref, renamed, not_compared)
        return analysis._replace(problems=problems)

    def _touched_within(self, folders: Sequence[str]) -> set[str]:
        prefixes = tuple(os.path.join(os.path.realpath(folder), "") for folder in folders)
        return {path for path in self._touched(self._before) if path.startswith(prefixes)} if folders else set()

    def _touched(self, changed: Collection[str]) -> set[str]:
        paths = [*self._repository.tracked(), *self._changes.before, *changed]
        found = Project(paths, self._request, self._files, self._removed).touched_by(changed, self._progress)
        # A launch may read a file on one side only, as when the file or a version's pin was deleted.
        earlier = Project(paths, self._old_request, self._old_files)
        return found | earlier.touched_by(self._changes.before.keys() & changed, self._progress, known=found)

    def _sorted_problems(
        self, request: Request, problems: Sequence[str], earlier: Sequence[str]
    ) -> tuple[list[str], list[str]]:
        """Those that fail the check, and those that are only mentioned.

        A launch file that could not be read before and has not changed is no fault of this change.
        """
        unchecked = _with_invalid_settings(request, self._files)
        unchanged = {path for path in request.found if os.path.abspath(path) not in self._before}
        old = {one for one in set(earlier).intersection(problems) if _subject(one) in unchanged}
        failing = [
            f"{one} So {listed(unchecked[one], most=4)} could not be checked." if one in unchecked else one
            for one in problems
            if one not in old
        ]
        return failing, [one for one in problems if one in old]


def _subject(problem: str) -> str:
    """The path with which a problem's sentence starts."""
    return problem.partition(" ")[0].partition(":")[0]


def _with_invalid_settings(request: Request, files: Files) -> dict[str, list[str]]:
    """The paths whose settings file is invalid, by the sentence that says so."""
    configs, paths = Configs(request, files), defaultdict(list)
    for path in (*request.paths, *request.found):
        try:
            configs.facts(path)
        except InputError as error:
            paths[str(error)].append(path)
    return paths


def _unread_submodules(changes: Changes) -> list[str]:
    return [
        f"The submodule {os.path.relpath(path)} has changed, but {reason}."
        for path, reason in changes.unread_submodules.items()
    ]


def _given_files(request: Request) -> set[str]:
    """The hook always passes /dev/null, since no path at all would stand for the whole folder."""
    return {os.path.abspath(path) for path in request.paths if path != os.devnull}


def _can_read_config(request: Request, files: Files) -> bool:
    try:
        Configs(request, files)
    except InputError:
        return False
    return True


def _without_config(request: Request) -> Request:
    return request._replace(isolated=True, config=None)


def _relative(paths: Iterable[str]) -> list[str]:
    return [os.path.relpath(path) for path in sorted(paths)]
