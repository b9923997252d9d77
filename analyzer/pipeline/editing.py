"""An analysis whose edits are gathered in a draft, to be reported, printed as a patch or written."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence

from analyzer.config.model import Progress, Request
from analyzer.edits.draft import Draft
from analyzer.edits.patch import folder_to_apply_in, patch_of
from analyzer.files import Files
from analyzer.findings import Finding, listed
from analyzer.pipeline.analysis import Check
from analyzer.pipeline.fixing import fix, unfixed, without_logs
from analyzer.pipeline.secrets import Masker
from analyzer.pipeline.what_if import analyze_with_changes
from analyzer.result.model import Analysis
from analyzer.values import counted
from analyzer.writing import check_writable, write_file

_MOST_ROUNDS = 4


class Editing:
    """`analysis` is always that of the files as the draft has them."""

    def __init__(
        self, request: Request, files: Files, analyze: Callable[[Request, Files], Analysis], progress: Progress
    ) -> None:
        self._request = request
        self._analyze = analyze
        self._draft = Draft(files)
        self._unwritten: Sequence[str] = ()
        self.fixed: Sequence[Finding] = ()
        if request.facts.changes:
            self.analysis, self._draft, self._unwritten = analyze_with_changes(request, self._draft, progress)
        else:
            self.analysis = analyze(request, self._draft)
        self._advice = [line for run in self.analysis.runs if run.what_if for line in run.what_if.advice]

    def fix(self, allows_unsafe: bool, check: Check | None = None) -> None:
        with_logs, credentials = self.analysis, self.analysis.credentials
        for _ in range(_MOST_ROUNDS):
            request = without_logs(self._request, with_logs)
            self._draft, fixed = fix(request, self._draft, with_logs, allows_unsafe, check)
            if not fixed:
                break
            self.fixed = [*self.fixed, *fixed]
            self.analysis = self._analyze(request, self._draft)
            credentials |= self.analysis.credentials
            if request.paths == list(self._request.paths) or self._request.facts.changes:
                break
            # Beside the edited launch a log may point to other releases, and a second call would then edit more.
            with_logs = self._analyze(self._request, self._draft)
        self.analysis = self.analysis._replace(credentials=credentials)
        if left := unfixed(self.analysis, allows_unsafe):
            places = listed([*dict.fromkeys(one.locations[0].span.path for one in left)])
            self._unwritten = [
                *self._unwritten,
                f"The edit for {counted(len(left), 'findings')} in {places} is left to you: either the file cannot be"
                " written exactly, or analyzing it again does not confirm the edit.",
            ]

    def patch(self) -> tuple[bytes, list[str]]:
        """The patch, and sentences on what it does and lacks."""
        mask = Masker(self.analysis.credentials)
        changes = [*self._draft.changes()]
        folder = folder_to_apply_in(file.path for file in changes)
        patches = {file.path: patch_of(file, folder, lambda text: mask(text) != text) for file in changes}
        remarks = [*dict.fromkeys(self._advice), *self._unwritten, *self._outcome("would be", [*patches])]
        remarks += (
            f"{path} is left out of the patch, which would show a credential. --fix edits it."
            for path, patch in patches.items()
            if patch is None
        )
        if folder != os.curdir:
            remarks.append(f"The patch names its files from {folder}, so apply it there.")
        return b"".join(filter(None, patches.values())), remarks

    def write(self) -> list[str]:
        """Returns sentences on what was written and what was not."""
        changes = [*self._draft.changes()]
        # Edits to several files belong together, so none is made if one cannot be.
        for file in changes:
            check_writable(file.path)
        for file in changes:
            write_file(file.path, file.after)
        return [
            *self._unwritten,
            *self._outcome("was" if len(changes) == 1 else "were", [file.path for file in changes]),
        ]

    def _outcome(self, verb: str, paths: Sequence[str]) -> Iterator[str]:
        if paths:
            purpose = f", to fix {counted(len(self.fixed), 'findings')}" if self.fixed else ""
            yield f"{listed(paths)} {verb} edited{purpose}."
        elif self.fixed:
            yield "Nothing can be written, since the text came through a pipe."
