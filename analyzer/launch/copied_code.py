"""A program that the script copies into an experiment's folder, and runs from there."""

from __future__ import annotations

import os
from collections.abc import Sequence

from analyzer.launch.model import Launch
from analyzer.shell.model import Command


def from_its_source(launch: Launch, commands: Sequence[Command]) -> Launch:
    """The launch with the program that an earlier `cp -r` copied, if the copy itself is not at hand."""
    program, workspace = launch.program, launch.workspace
    copies = [one for one in commands if one.words[0].text == "cp" and one.batch < launch.command.batch]
    if not copies or not program.text.endswith(".py") or workspace.find(program.text):
        return launch
    for copy in copies:
        paths = [os.path.normpath(word.text) for word in copy.words[1:] if not word.text.startswith("-")]
        for source in paths[:-1]:
            folder = f"{paths[-1]}/{os.path.basename(source)}/"
            original = f"{source}/{os.path.normpath(program.text).removeprefix(folder)}"
            if os.path.normpath(program.text).startswith(folder) and workspace.find(original):
                return launch._replace(program=program._replace(text=original, needs=()))
    return launch
