"""The releases that a project says it uses, in files that are too loose to plan by.

A README may describe several environments, so what it installs never makes a finding surer. It only shows that a
warning about newer releases is beside the point.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from analyzer.errors import InputError
from analyzer.files import Workspace
from analyzer.launch.model import Launch
from analyzer.planning.eras import Era
from analyzer.releases import Range

_BESIDE_SCRIPT = ("README.md", "setup.sh", "install.sh")
_BESIDE_PROGRAM = ("requirements.txt", "setup.py", "pyproject.toml")


def is_ruled_out(launch: Launch, era: Era, leading: Era) -> bool:
    """Whether the project holds a package at a release outside this era, or at a commit and so at the leading era's."""
    for text in _texts(launch):
        for package, releases in era.ranges.items():
            name = rf"(?m)^[^#\n]*?(?<![\w.-]){re.escape(package)}"
            stated = [
                Range.parse(clause)
                for clause in re.findall(rf"{name}(?:\[[\w,]*\])? *((?:==|<=?) *\d{{1,4}}(?:\.\d{{1,4}})+)", text)
            ]
            if re.search(rf"{name}(?:\.git)?@[0-9a-f]{{7}}", text):
                stated.append(leading.ranges[package])
            if stated and all(releases.meet(one).is_empty for one in stated):
                return True
    return False


def _texts(launch: Launch) -> Iterator[str]:
    workspace = launch.workspace
    paths = [os.path.join(folder, name) for folder in workspace.folders() for name in _BESIDE_SCRIPT]
    if launch.program.known and launch.program.text and (program := workspace.find(launch.program.text)):
        folders = Workspace(workspace.files, program).folders()
        paths += (os.path.join(folder, name) for folder in folders for name in _BESIDE_PROGRAM)
    for path in filter(workspace.files.is_file, map(os.path.normpath, paths)):
        try:
            yield workspace.files.read(path).text
        except InputError:
            continue
