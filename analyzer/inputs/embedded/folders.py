"""The folder that a document's command is meant to be run in, where its own block does not say."""

from __future__ import annotations

import os
import re

from analyzer.files import Workspace
from analyzer.inputs.embedded.model import Folder
from analyzer.inputs.embedded.text import file_names, folder_at_hand
from analyzer.repository import Repository
from analyzer.source import HOLE

_CHANGE_OF_FOLDER = r"(?<![\w-])cd +([\w./~][\w./~+-]{0,200})"
_QUOTED_FOLDER = r"`(?:cd +)?([\w./~+-]{1,100}/[\w./~+-]{1,100})`"
_MAX_FOLDERS = 30
# A reader who is this many lines past a `cd` has not come straight from it.
_LINES_THAT_A_CD_HOLDS = 100


def folder_of_program(block: str, earlier: str, later: str, workspace: Workspace) -> Folder | None:
    """None if the block's program is found as it is. `earlier` and `later` are the document's text around the block."""
    programs = [name for name in file_names(block) if name.endswith((".py", ".sh")) and not os.path.isabs(name)]
    if not programs or any(map(workspace.find, programs)) or re.search(r"(?m)^(?:\s*cd |#!|#SBATCH)", block):
        return None
    # The last `cd` that was typed still holds. Sentences may offer several, so they count only if they leave no choice.
    moves = list(re.finditer(rf"(?m)^[ \t$]*{_CHANGE_OF_FOLDER}", earlier))
    if typed := _folders_with(programs[0], [move[1] for move in moves], workspace):
        last = next(one for one in reversed(moves) if _folders_with(programs[0], [one[1]], workspace))
        return _folder_after(typed[0], earlier[last.end() :], programs[0], workspace)
    if named := _folders_with(programs[0], re.findall(_CHANGE_OF_FOLDER, earlier + later), workspace):
        return Folder(named[0]) if len(named) == 1 else None
    return _only_folder_with(os.path.normpath(programs[0]), workspace)


def _folder_after(typed: str, since: str, program: str, workspace: Workspace) -> Folder | None:
    """`since` is the text between the `cd` and the command. Its sentences may have sent the reader elsewhere."""
    lines = since.split("\n")
    recent = "\n".join(lines[-_LINES_THAT_A_CD_HOLDS:])
    named = _folders_with(program, re.findall(_QUOTED_FOLDER, recent), workspace)
    if named and named[0] != typed:
        return Folder(named[0], is_guess=True)
    if named or len(lines) <= _LINES_THAT_A_CD_HOLDS:
        return Folder(typed)
    passed = _folders_with(program, re.findall(_QUOTED_FOLDER, since), workspace)
    return Folder(typed) if set(passed) <= {typed} else None


def _folders_with(program: str, named: list[str], workspace: Workspace) -> list[str]:
    """The last that was named comes first."""
    latest = list(dict.fromkeys(reversed(named)))[:_MAX_FOLDERS]
    folders = dict.fromkeys(os.path.normpath(folder_at_hand(written, workspace)) for written in latest)
    return [folder for folder in folders if folder != HOLE and workspace.find(f"{folder}/{program}")]


def _only_folder_with(program: str, workspace: Workspace) -> Folder | None:
    """Only the folders below the document's own are searched."""
    repository = Repository.around(workspace)
    home = os.path.abspath(workspace.folders()[0])
    paths = (os.path.relpath(repository.absolute(path), home) for path in repository.ending_in(program))
    below = [path for path in paths if not path.startswith(os.pardir)]
    folder = below[0].removesuffix(program).rstrip("/") if len(below) == 1 else ""
    return Folder(folder, is_guess=True) if re.fullmatch(r"\w[\w./+-]*", folder) else None
