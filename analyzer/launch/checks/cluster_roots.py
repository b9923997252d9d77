"""Folders on another machine that stand for this repository, so that the paths below them can be checked here."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from analyzer.files import Workspace, is_clone_of
from analyzer.launch.checks.arguments import Argument
from analyzer.repository import Repository
from analyzer.shell.model import Word
from analyzer.source import HOLE


class _Root(NamedTuple):
    # With its last slash, as in `/scratch/me/project/`.
    text: str
    # What tells `$PROJECT/` from `$DATA/`, which are both a hole.
    needs: tuple[str, ...]


def under_known_root(words: Sequence[Word], workspace: Workspace) -> list[Word]:
    """Where `$ROOT/src/train.py` is the repository's program, `$ROOT/conf/a.yaml` is to be the repository's too."""
    root = next(_roots(words, workspace), None)
    if root is None:
        return list(words)
    here = Repository.around(workspace).root
    moved = []
    for word in words:
        key, path = _split(word)
        is_below = path.startswith(root.text) and word.needs == root.needs and not workspace.find(path)
        is_config = path.endswith((".py", ".yaml", ".yml", ".toml")) or re.search(
            r"(?:zero|ds|deepspeed).*\.json$", path
        )
        moved.append(word._replace(text=f"{key}{here}/{path[len(root.text) :]}") if is_below and is_config else word)
    return moved


def _split(word: Word) -> tuple[str, str]:
    key, equals, value = word.text.partition("=")
    return (key + equals, value) if equals and "/" not in key else ("", word.text)


def _roots(words: Sequence[Word], workspace: Workspace) -> Iterator[_Root]:
    for word in words:
        path = _split(word)[1]
        found = workspace.guess(path) if path.startswith(("/", HOLE)) and not workspace.matches(path) else None
        tail = Repository.around(workspace).relative(found) if found else ""
        if tail and path.endswith(f"/{tail}"):
            yield _Root(path.removesuffix(tail), word.needs)


def in_repository(workspace: Workspace, arguments: Sequence[Argument]) -> Workspace:
    """`cd /scratch/me/project` stands for this repository, if it has that name or a path of the command."""
    if not workspace.cwd or (HOLE not in workspace.cwd and workspace.find_folder(".")):
        return workspace
    telling = [one.text for one in arguments if one.text.endswith(".py") or "/" in os.path.normpath(one.text)]
    telling = [path for path in (*telling, *module_files(arguments)) if not path.startswith(("/", "..", HOLE))]
    # Many projects have a `src` or a `tools`, but not the same folder inside it.
    telling += [
        os.path.dirname(path) for path in telling if path.endswith(".py") and os.path.normpath(path).count("/") > 1
    ]
    parts = workspace.cwd.rpartition(HOLE)[2].strip("/").split("/")
    for start in range(len(parts) + 1):
        here = Workspace(workspace.files, workspace.script, "/".join(parts[start:]), workspace.written)
        is_clone = start > 0 and is_clone_of(parts[start - 1], workspace.folders()[-1]) and here.find_folder(".")
        if ".." not in here.cwd and (is_clone or any(here.matches(path) or here.find_folder(path) for path in telling)):
            return here
    return workspace


def module_files(arguments: Iterable[Argument]) -> list[str]:
    return [f"{one.text.replace('.', '/')}.py" for one in arguments if one.name == "m"]
