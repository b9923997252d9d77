"""A program that is found only from a folder in which its script is hardly started."""

from __future__ import annotations

import os
from collections.abc import Iterator

from analyzer.findings import Failure, Location, Severity
from analyzer.launch.checks.paths import MISSING_FILE
from analyzer.launch.model import Launch
from analyzer.shell.model import is_document

# A folder of this name is entered less often than the one that holds it.
_SCRIPT_FOLDERS = ("script", "bin", "sh", "bash", "job", "slurm")


def wrong_start_folder(launch: Launch) -> Iterator[Failure]:
    """`../../train.py` counts folders from the script's own, unless that one only holds a project's scripts."""
    workspace, program = launch.workspace, launch.program
    folder = os.path.dirname(workspace.script)
    if workspace.cwd or not program.text.startswith("../") or program.span.path != workspace.script:
        return
    found = workspace.matches(program.text)
    from_own_folder = os.path.join(folder, program.text)
    if not found or workspace.files.is_file(from_own_folder) or is_document(workspace.script):
        return
    between = os.path.relpath(folder or os.curdir, workspace.folders()[-1]).split(os.sep)
    is_in_project = not os.path.relpath(found[0], workspace.folders()[-1]).startswith("..")
    if is_in_project and not any(name.lower().startswith(_SCRIPT_FOLDERS) for name in between):
        finding = MISSING_FILE.finding(
            f"{program.text} is not found from the script's folder, but only from one above it",
            [Location(program.span, "not found")],
            [f"did you mean {os.path.relpath(found[0], folder or os.curdir)}?"],
            Severity.WARNING,
            program.text,
        )
        yield Failure(finding, (f"{os.path.basename(program.text)}': [Errno 2]",), certain=False)
