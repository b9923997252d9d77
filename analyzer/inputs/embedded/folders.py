"""The folder that a document's command is meant to be run in, where the document says so somewhere else."""

from __future__ import annotations

import os
import re

from analyzer.errors import InputError
from analyzer.files import Workspace
from analyzer.launch.model import Launch

_CHANGE_OF_FOLDER = re.compile(r"(?<![\w-])cd +([\w.][\w./-]{0,200})")


def in_named_folder(launch: Launch) -> Launch:
    """Moves a launch whose script is not found to the one folder that has it, among those that follow a `cd`."""
    here, program = launch.workspace, launch.program.text
    is_document = here.script.lower().endswith((".md", ".rst"))
    if not is_document or here.cwd or not program.endswith(".py") or os.path.isabs(program) or here.find(program):
        return launch
    folders = here.files.cached(("named folders", here.script), lambda: _named_folders(here))
    moved = (Workspace(here.files, here.script, folder, here.written) for folder in folders)
    by_script = {found: workspace for workspace in moved for found in workspace.matches(program)}
    if len(by_script) != 1:
        return launch
    (workspace,) = by_script.values()
    launch = launch._replace(command=launch.command._replace(workspace=workspace))
    return launch.assuming(f"that it is run in {workspace.cwd}/")


def _named_folders(workspace: Workspace) -> list[str]:
    try:
        text = workspace.files.read(workspace.script).text
    except InputError:
        return []
    named = dict.fromkeys(map(os.path.normpath, _CHANGE_OF_FOLDER.findall(text)))
    return list(filter(workspace.find_folder, named))
