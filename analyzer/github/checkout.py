"""A pull request's checkout: which commit it is compared with, and where its lines are in the pull request."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from analyzer.errors import InputError
from analyzer.files import DiskFiles
from analyzer.git import Git, GitError
from analyzer.source import Span

MAX_CHECKOUT_DEPTH = 4
# How much history is fetched, in turn, to find where a pull request begins.
_DEPTHS = (50, 1000)
# By the event's name.
_WRONG_CHECKOUT = {
    "": "The checkout is not this pull request, or a newer push has replaced it. Give actions/checkout no `ref`.",
    "pull_request_target": (
        "On pull_request_target, actions/checkout checks out the base. Give it "
        "`ref: ${{ github.event.pull_request.head.sha }}`, and for forks also `allow-unsafe-pr-checkout: true`. "
        "That is safe only in a job that runs none of the checked-out code; this Action runs none."
    ),
}


class CheckoutFiles(DiskFiles):
    """Nothing outside the checkout exists, nor anything inside `.git`, where a token may be kept."""

    def _allows(self, path: str) -> bool:
        return super()._allows(path) and ".git" not in os.path.realpath(path).lower().split(os.sep)[:-1]


class Checkout:
    def __init__(self, folder: str) -> None:
        """Raises GitError if the folder holds no commit."""
        self._git = Git(folder)
        self.root = self._git.root
        self.commit = self._git.text("rev-parse", "--verify", "HEAD")
        # A shallow clone shows its commit's parents only in the raw object.
        header = self._git.text("cat-file", "commit", self.commit).partition("\n\n")[0]
        self._parents = [line.split()[1] for line in header.splitlines() if line.startswith("parent ")]
        self._lines: dict[tuple[str, str], dict[int, int] | None] = {}

    def is_of(self, head: str) -> bool:
        """Whether it is this commit, or GitHub's merge of this commit into a pull request's base."""
        return self.commit == head or self._parents[1:] == [head]

    def base_of(self, base: str, head: str) -> str:
        """The commit that the pull request changes, fetched if the clone is shallow."""
        if not self.is_of(head):
            raise InputError(_WRONG_CHECKOUT.get(os.environ.get("GITHUB_EVENT_NAME", ""), _WRONG_CHECKOUT[""]))
        if self.commit != head:
            return self.fetched(*self._parents, remedy="fetch-depth: 2")
        for depth in (0, *_DEPTHS):
            if depth:
                self._fetch([base, head], depth, "fetch-depth: 0")
            with suppress(GitError):
                return self._git.text("merge-base", base, head)
        raise InputError(
            "The commit where this pull request begins is not at hand. Give actions/checkout `fetch-depth: 0`."
        )

    def fetched(self, commit: str, *others: str, remedy: str) -> str:
        if missing := [one for one in (commit, *others) if not self._git.commit(one)]:
            self._fetch(missing, 1, remedy)
        return commit

    def _fetch(self, commits: list[str], depth: int, remedy: str) -> None:
        """Uses the credentials that actions/checkout has left, if any. The Action's own token is never given to git."""
        options = ["--quiet", "--no-tags", "--no-recurse-submodules", "--no-auto-gc"]
        if self._git.text("rev-parse", "--is-shallow-repository") == "true":
            options.append(f"--depth={depth}")
        try:
            self._git.run("fetch", *options, "--end-of-options", "origin", *commits)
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
        """The number that each line has in the other commit, or None if the file is the same there."""
        from difflib import SequenceMatcher

        try:
            here, there = (
                self._git.run("cat-file", "blob", f"{one}:{self.path_of(path)}").split(b"\n")
                for one in (self.commit, commit)
            )
        except GitError:
            return {}
        if here == there:
            return None
        blocks = SequenceMatcher(None, here, there).get_matching_blocks()
        return {start + step + 1: other + step + 1 for start, other, size in blocks for step in range(size)}

    def path_of(self, path: str) -> str:
        return os.path.relpath(os.path.realpath(path), self.root).replace(os.sep, "/")


def find_checkout(commit: str) -> Checkout:
    """The workspace's checkout of this commit, else its first. actions/checkout's `path:` puts one in a subfolder."""
    checkouts, cause = [], "The workspace holds no git repository."
    for folder in _repository_folders(os.getcwd()):
        try:
            checkouts.append(Checkout(folder))
        except GitError as error:
            cause = str(error)
            continue
        if checkouts[-1].is_of(commit):
            return checkouts[-1]
    if checkouts:
        return checkouts[0]
    if not shutil.which("git"):
        raise InputError("git is not installed. In a `container:` job, install it before `uses: actions/checkout`.")
    raise InputError(f"{cause} Put `uses: actions/checkout` before this step.")


def _repository_folders(workspace: str) -> Iterator[str]:
    """The nearest to the top come first."""
    for depth in range(MAX_CHECKOUT_DEPTH + 1):
        for marker in sorted(Path(workspace).glob("*/" * depth + ".git")):
            # A link among a pull request's files may point anywhere.
            if marker.resolve() == marker:
                yield str(marker.parent)


@contextmanager
def trusting_workspace() -> Iterator[None]:
    """Marks the job's own checkout as safe for the git that we start, and for no other step.

    In a `container:` job the checkout belongs to the runner's user, so git refuses it for "dubious ownership".
    actions/checkout lifts that for its own step alone. Before git 2.38, only a global config file can lift it.
    """
    xdg = os.path.join(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git/config")
    usual = [os.environ["GIT_CONFIG_GLOBAL"]] if os.environ.get("GIT_CONFIG_GLOBAL") else [xdg, "~/.gitconfig"]
    includes = "".join(f"path = {json.dumps(os.path.expanduser(path), ensure_ascii=False)}\n" for path in usual)
    with NamedTemporaryFile("w", encoding="utf-8") as file:
        # The submodules' paths are not known yet, hence the star. The ceiling keeps git within the workspace.
        file.write(f"[include]\n{includes}[safe]\ndirectory = *\n")
        file.flush()
        os.environ.update(GIT_CONFIG_GLOBAL=file.name, GIT_CEILING_DIRECTORIES=os.path.dirname(os.getcwd()))
        yield
