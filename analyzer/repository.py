"""The files of the repository around a script, for checks that must know what it has elsewhere."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import cached_property

from analyzer import gitignore
from analyzer.files import Files, Workspace

MAX_FILES = 100_000
# A folder that is no git repository may be someone's whole home folder.
MAX_FILES_WITHOUT_GIT = 2000
# A folder with more entries holds data.
MAX_FOLDER_ENTRIES = 3000
MAX_SEARCHED_BYTES = 300_000
# Many words are looked for in the same files, so their texts are kept.
MAX_KEPT_CHARACTERS = 30_000_000
# What stands before a field of a Python class.
FIELD_INDENT = r"(?:    |  |\t)"
# Names that are taken for files without asking the disk, which is most of the cost of a walk.
_FILE_NAME = r".+\.(?:py|pyi|sh|ya?ml|jsonl?|md|rst|txt|toml|png|jpe?g|gif|svg|h|c|cpp|cuh?|js|ts|html|csv|ipynb)"


class Repository:
    """Paths are relative to the root. Nothing is listed or read until it is asked for."""

    def __init__(self, files: Files, root: str) -> None:
        self.files = files
        self.root = root
        self._texts: dict[str, str] = {}
        self._kept_characters = 0

    @staticmethod
    def around(workspace: Workspace) -> Repository:
        files, root = workspace.files, os.path.abspath(workspace.folders()[-1])
        return files.cached(("repository", root), lambda: Repository(files, root))

    def relative(self, path: str) -> str:
        return os.path.relpath(path, self.root)

    def absolute(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.root, path))

    @cached_property
    def is_git(self) -> bool:
        return self.files.is_folder(self.absolute(".git")) or self.files.is_file(self.absolute(".git"))

    @cached_property
    def paths(self) -> list[str]:
        """Every file outside hidden folders and environments. None are listed if there are too many."""
        limit = MAX_FILES if self.is_git else MAX_FILES_WITHOUT_GIT
        found: list[str] = []
        pending = [""]
        while pending:
            folder = pending.pop()
            names = self.files.list_folder(self.absolute(folder))
            if len(names) > MAX_FOLDER_ENTRIES or "pyvenv.cfg" in names or "conda-meta" in names:
                continue
            for name in names:
                path = f"{folder}{name}"
                if re.fullmatch(_FILE_NAME, name) or not self.files.is_folder(self.absolute(path)):
                    found.append(path)
                elif name[0] != "." and name != "node_modules" and not os.path.islink(self.absolute(path)):
                    pending.append(f"{path}/")
            if len(found) + len(pending) > limit:
                return []
        return sorted(found)

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        for path in self.paths:
            index.setdefault(path.rpartition("/")[2].lower(), []).append(path)
        return index

    def named(self, name: str) -> list[str]:
        """The files of this name, in any letter case."""
        return self._by_name.get(name.lower(), [])

    def ending_in(self, tail: str) -> list[str]:
        return [path for path in self.named(os.path.basename(tail)) if f"/{path}".endswith(f"/{tail}")]

    def text(self, path: str) -> str:
        """With plain line ends, for patterns to search. Empty for a file that is large or cannot be read."""
        if (text := self._texts.get(path)) is None:
            whole = self.absolute(path)
            text = (
                self.files.text_of(whole).replace("\r\n", "\n") if self.files.size(whole) <= MAX_SEARCHED_BYTES else ""
            )
            if self._kept_characters < MAX_KEPT_CHARACTERS:
                self._texts[path] = text
                self._kept_characters += len(text)
        return text

    def with_ending(self, endings: tuple[str, ...]) -> list[str]:
        key = ("with ending", self.root, endings)
        return self.files.cached(key, lambda: [path for path in self.paths if path.endswith(endings)])

    def mentioning(self, word: str, endings: tuple[str, ...]) -> list[str]:
        """The files with one of these endings whose text holds the word."""

        def search() -> list[str]:
            return [path for path in self.with_ending(endings) if word in self.text(path)]

        return self.files.cached(("mentions", self.root, word, endings), search)

    def quotes(self, text: str) -> bool:
        """Whether some Python file has just this text in quotes."""
        return any(self.mentioning(f"{mark}{text}{mark}", (".py",)) for mark in "'\"")

    def may_lack(self, path: str) -> bool:
        """Whether a checkout is expected not to have this file: git ignores it, or it lies in a submodule."""
        rules: gitignore.Rules = ()
        for folder, entry in self._steps(path):
            rules += gitignore.rules_in(self.absolute(folder), self.files)
            whole = self.absolute(entry)
            # A submodule that is checked out, or whose files were taken into the repository, shows what it has.
            is_unfetched = entry in self._submodules and not self.files.is_folder(self.absolute(os.path.dirname(path)))
            if is_unfetched or gitignore.is_ignored(whole if entry == path else f"{whole}/", rules):
                return True
            if os.path.islink(whole) or (self.files.is_folder(whole) and not self.files.list_folder(whole)):
                return True
        return False

    @staticmethod
    def _steps(path: str) -> Iterator[tuple[str, str]]:
        """Each folder on the way to a path, with its entry on that way."""
        parts = path.split("/")
        return (("/".join(parts[:depth]), "/".join(parts[: depth + 1])) for depth in range(len(parts)))

    @cached_property
    def _submodules(self) -> list[str]:
        return re.findall(r"(?m)^\s*path\s*=\s*(\S+)", self.text(".gitmodules"))
