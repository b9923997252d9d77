"""A pull request's checkout: which commit it is compared with, and where its lines are in the pull request."""

from __future__ import annotations

import os
from contextlib import suppress

from analyzer.diff.git import GitError, Repository
from analyzer.errors import InputError
from analyzer.files import DiskFiles
from analyzer.source import Span

_DEPTHS = (50, 1000)


class CheckoutFiles(DiskFiles):
    """Nothing outside the checkout exists, nor anything inside `.git`, where a token may be kept."""

    def _allows(self, path: str) -> bool:
        return super()._allows(path) and ".git" not in os.path.realpath(path).lower().split(os.sep)[:-1]


class Checkout:
    def __init__(self) -> None:
        try:
            self._repository = Repository(os.curdir)
        except GitError as error:
            raise InputError(f"{error} Put `uses: actions/checkout` before this step.") from None
        self.commit = self._repository.revision("HEAD")
        self._lines: dict[tuple[str, str], dict[int, int] | None] = {}

    def base_of(self, base: str, head: str) -> str:
        """The commit that the pull request changes, fetched if the clone is shallow."""
        # A shallow clone hides its commit's parents from everything but the raw object.
        header = self._repository.text("cat-file", "commit", self.commit).partition("\n\n")[0]
        parents = [line.split()[1] for line in header.splitlines() if line.startswith("parent ")]
        if parents[1:] == [head]:
            return self.fetched(*parents, remedy="fetch-depth: 2")
        if self.commit != head:
            raise InputError(
                "The checkout is not this pull request, or a newer push has replaced it. Give actions/checkout no "
                "`ref`, or on pull_request_target `ref: ${{ github.event.pull_request.head.sha }}`."
            )
        for depth in (0, *_DEPTHS):
            if depth:
                self._fetch([base, head], depth, "fetch-depth: 0")
            with suppress(GitError):
                return self._repository.text("merge-base", base, head)
        raise InputError(
            "The commit where this pull request begins is not at hand. Give actions/checkout `fetch-depth: 0`."
        )

    def fetched(self, commit: str, *others: str, remedy: str) -> str:
        if missing := [one for one in (commit, *others) if not self._repository.commit(one)]:
            self._fetch(missing, 1, remedy)
        return commit

    def _fetch(self, commits: list[str], depth: int, remedy: str) -> None:
        """With what credentials actions/checkout has left. The Action's own token is never given to git."""
        is_shallow = self._repository.text("rev-parse", "--is-shallow-repository") == "true"
        options = [
            "--quiet",
            "--no-tags",
            "--no-recurse-submodules",
            "--no-auto-gc",
            *[f"--depth={depth}"] * is_shallow,
        ]
        try:
            self._repository.run("fetch", *options, "--end-of-options", "origin", *commits)
        except GitError:
            raise InputError(
                f"The commit to compare with is not in the checkout, and could not be fetched. "
                f"Give actions/checkout `{remedy}`."
            ) from None

    def moved_to(self, commit: str, span: Span) -> Span | None:
        """The place in another commit, if its line is there. A merge may have shifted the pull request's lines."""
        if (commit, span.path) not in self._lines:
            self._lines[commit, span.path] = self._line_numbers(commit, span.path)
        numbers = self._lines[commit, span.path]
        if numbers is None:
            return span
        line = numbers.get(span.line)
        return span._replace(line=line, end_line=line + span.end_line - span.line) if line else None

    def _line_numbers(self, commit: str, path: str) -> dict[int, int] | None:
        """None where the file is the same."""
        from difflib import SequenceMatcher

        try:
            here, there = (
                self._repository.run("cat-file", "blob", f"{one}:{self.path_of(path)}").split(b"\n")
                for one in (self.commit, commit)
            )
        except GitError:
            return {}
        if here == there:
            return None
        blocks = SequenceMatcher(None, here, there).get_matching_blocks()
        return {start + step + 1: other + step + 1 for start, other, size in blocks for step in range(size)}

    def path_of(self, path: str) -> str:
        return os.path.relpath(os.path.realpath(path), self._repository.root).replace(os.sep, "/")
