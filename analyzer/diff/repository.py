"""A repository together with its submodules: its files, and how they differ from a revision. Paths are absolute."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from analyzer.errors import InputError
from analyzer.git import Git, GitError

_ABSENT, _LINK, _SUBMODULE = "000000", "120000", "160000"


class Blob(NamedTuple):
    """A file's content in a revision."""

    git: Git
    object_id: str
    is_link: bool


class Changes(NamedTuple):
    # What each changed file was in the revision; None if it was not there.
    before: dict[str, Blob | None]
    # The new path of each renamed file, by its old path.
    renamed: dict[str, str]
    # The submodules that changed and cannot be compared, each with the reason.
    unread_submodules: dict[str, str]
    # The submodules that are at another commit.
    moved_submodules: list[str]

    def unseen_by_hooks(self) -> set[str]:
        """pre-commit passes neither a deleted file nor a file within a submodule."""
        folders = tuple(os.path.join(path, "") for path in self.moved_submodules)
        return {path for path in self.before if path.startswith(folders) or not os.path.lexists(path)}


class Repository:
    """Use it in a `with` statement, which ends the processes that read its blobs."""

    def __init__(self, git: Git) -> None:
        self.root = git.root
        self._git = git
        self._files: dict[str, None] = {}
        # Only those that are checked out.
        self._submodules: dict[str, Repository] = {}
        for entry in git.fields("ls-files", "-z", "--stage"):
            path = os.path.join(self.root, entry.partition("\t")[2])
            if not entry.startswith(_SUBMODULE):
                self._files[path] = None
            elif os.path.realpath(path) == path and os.path.exists(os.path.join(path, ".git")):
                with suppress(GitError):
                    if (inner := Git(path)).root == path:
                        self._submodules[path] = Repository(inner)

    @staticmethod
    def holding(path: str) -> Repository:
        """The working folder's repository if the path is in it or in a submodule of it, else the path's own."""
        with suppress(GitError):
            if (here := Repository(Git.here())).holds(path):
                return here
        return Repository(Git(_nearest_folder(path)))

    @staticmethod
    def exists_at(path: str) -> bool:
        try:
            Git(_nearest_folder(path))
        except GitError:
            return False
        return True

    def __enter__(self) -> Repository:
        return self

    def __exit__(self, *_: object) -> None:
        for repository in self._with_submodules():
            repository._git.close()

    def holds(self, path: str) -> bool:
        """False for a path outside, and for one in a clone within that is no submodule."""
        roots = {repository.root for repository in self._with_submodules()}
        folder = _nearest_folder(path)
        while folder not in roots:
            if os.path.exists(os.path.join(folder, ".git")) or folder == os.path.dirname(folder):
                return False
            folder = os.path.dirname(folder)
        return True

    def revision(self, ref: str) -> str:
        if found := self._git.commit(ref):
            return found
        if ref == "HEAD":
            # Before the first commit, everything is new.
            return self._git.empty_tree()
        raise InputError(f"--base {ref}: this repository has no such revision. It may need a git fetch.")

    def tracked(self) -> list[str]:
        return [path for repository in self._with_submodules() for path in repository._files]

    def untracked(self) -> list[str]:
        return [
            os.path.join(repository.root, name)
            for repository in self._with_submodules()
            for name in repository._git.fields("ls-files", "-z", "--others", "--exclude-standard")
        ]

    def changes(self, revision: str) -> Changes:
        """From a revision to the working tree. A file whose time alone has changed may be among them."""
        changes = Changes({}, {}, {}, [])
        self._add_changes(revision, changes)
        return changes

    def _add_changes(self, revision: str, changes: Changes) -> None:
        git = self._git
        submodule_bases = dict.fromkeys(self._submodules, "HEAD")
        fields = iter(git.fields("diff-index", "-z", "--raw", "-M", "--ignore-submodules=dirty", revision, "--"))
        for header in fields:
            old_mode, new_mode, object_id, _, status = header[1:].split()
            path = os.path.join(self.root, next(fields))
            new_path = os.path.join(self.root, next(fields)) if status.startswith("R") else path
            if _SUBMODULE in (old_mode, new_mode):
                submodule_bases[path] = object_id if old_mode == _SUBMODULE else ""
                changes.moved_submodules.append(path)
                continue
            changes.before[path] = None if old_mode == _ABSENT else Blob(git, object_id, old_mode == _LINK)
            if new_path != path:
                changes.renamed[path] = new_path
                changes.before.setdefault(new_path, None)
        for path, commit in submodule_bases.items():
            self._add_submodule_changes(path, commit, changes)

    def _add_submodule_changes(self, path: str, commit: str, changes: Changes) -> None:
        """`commit` is the one that the revision records, or nothing if the submodule is new."""
        submodule = self._submodules.get(path)
        if submodule is None:
            changes.unread_submodules[path] = "it is not checked out" if os.path.isdir(path) else "it is gone"
        elif revision := submodule._git.commit(commit) if commit else submodule._git.empty_tree():
            submodule._add_changes(revision, changes)
        else:
            changes.unread_submodules[path] = f"its earlier commit, {commit[:12]}, has not been fetched"

    def _with_submodules(self) -> Iterator[Repository]:
        yield self
        for submodule in self._submodules.values():
            yield from submodule._with_submodules()


def _nearest_folder(path: str) -> str:
    """The path itself if it is a folder, else the nearest folder above it that exists."""
    folder = os.path.abspath(path)
    while not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    return os.path.realpath(folder)
