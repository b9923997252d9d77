"""The files that a launch is only assumed to read: those named by a path on a cluster, and those found twice."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import NamedTuple

from analyzer.files import Workspace
from analyzer.findings import Example, Finding, Location, Rule, Severity
from analyzer.launch.checks.arguments import named_values
from analyzer.shell.model import Command, Word
from analyzer.source import HOLE, Span

_RECIPE = {"configs/ds.json": "{}\n"}
FILE_ASSUMED = Rule(
    "file-assumed",
    Severity.NOTE,
    "A path was assumed to mean one of the repository's files",
    "A path on another machine is taken for the repository's file whose path it ends in. A relative path that fits two"
    " different files is taken from the working folder first. A failure that rests on such a file is only a warning.",
    fires=Example("torchrun train.py --deepspeed /scratch/lab/configs/ds.json\n", files=_RECIPE),
    quiet=Example("torchrun train.py --deepspeed configs/ds.json\n", files=_RECIPE),
)


class AssumedFile(NamedTuple):
    path: str
    # Reads after "assuming that".
    premise: str
    span: Span

    @property
    def note(self) -> Finding:
        return FILE_ASSUMED.finding(f"assuming that {self.premise}", [Location(self.span)], subject=self.path)


def with_assumed_path(word: Word, workspace: Workspace) -> Word:
    """A word such as `$ROOT/configs/ds.json`, with the path of the repository's file that it is taken for."""
    key, path = word.text[: word.text.find(HOLE)], word.text[word.text.find(HOLE) :]
    if word.known or (key and not key.endswith("=")) or not (guess := workspace.guess(path)):
        return word
    found = guess if workspace.find(guess) == guess else os.path.abspath(guess)
    return word._replace(text=key + found, needs=())


def assumed_files(command: Command) -> Iterator[AssumedFile]:
    workspace = command.workspace
    for argument in named_values(command.words):
        path = f"{argument.text.replace('.', '/')}.py" if argument.name == "m" else argument.text
        if not path.endswith((".py", ".json", ".yaml", ".yml", ".toml")) or "\n" in path:
            continue
        first, *others = workspace.matches(path) or [""]
        if not first and (guess := workspace.guess(path)):
            yield AssumedFile(guess, f"{path.replace(HOLE, '…')} is the repository's {guess}", argument.spans[0])
        elif others and workspace.files.text_of(first) != workspace.files.text_of(others[0]):
            meant = "the one in the working folder" if os.path.normpath(path) == first else first
            premise = f"{path} is {meant}; started in another folder, the script reads {others[0]}"
            yield AssumedFile(first, premise, argument.spans[0])
