"""Evaluates the project's own Python, on values that may be unknown. It is never imported or run."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from analyzer.files import Workspace
    from analyzer.launch.model import Launch
    from analyzer.python.program import Program
    from analyzer.shell.model import Word


def read_program(launch: Launch, is_survey: bool = False) -> Program | None:
    """What the launch's entry script does with its arguments. None if the script is not at hand or is not Python.

    A survey of many files stops soon after the parser, or at the trainer, and follows no training loop.
    """
    from analyzer.python.sources import entry_source

    if entry_source(launch.program, launch.is_module, launch.workspace) is None:
        return None
    from analyzer.python.summary import summarise

    return summarise(launch, is_survey)


def read_entry(program: Word, is_module: bool, workspace: Workspace) -> Program | None:
    """The same for any arguments and any number of processes."""
    from analyzer.launch.model import Launch, Layout
    from analyzer.settings.store import Settings
    from analyzer.shell.model import Command
    from analyzer.source import HOLE

    command = Command((program,), program.span, program.span, workspace)
    anything = (program._replace(text=HOLE),)
    return read_program(Launch(command, "python", program, is_module, anything, Layout.unknown(), Settings()))
