"""Which program is meant, where its path fits several files, depending on the folder that the script is started in."""

from __future__ import annotations

import os

from analyzer.launch.checks.assumed_files import FILE_ASSUMED
from analyzer.launch.model import Launch
from analyzer.python import read_program
from analyzer.python.program import Program


def best_fitting(launch: Launch, entry: Program, is_survey: bool) -> tuple[Launch, Program]:
    """`entry` is the first of the files. It gives way to one that takes more of the command."""
    workspace, written = launch.workspace, launch.program
    first, *others = workspace.matches(written.text)
    if entry.path != first or not (entry.failures or _undeclared(launch, entry)):
        return launch, entry
    for path in others:
        if workspace.files.text_of(path) == workspace.files.text_of(first):
            continue
        other = launch._replace(program=written._replace(text=os.path.abspath(path) if workspace.cwd else path))
        program = read_program(other, is_survey)
        if program and _fits_better(launch, program, entry):
            notes = (one for one in launch.findings if not (one.rule is FILE_ASSUMED and one.subject == first))
            premise = f"that {written.text} is {path}, which fits the command better than {first}"
            return other._replace(findings=tuple(notes)).assuming(premise), program
    return launch, entry


def _fits_better(launch: Launch, program: Program, first: Program) -> bool:
    undeclared, undeclared_by_first = _undeclared(launch, program), _undeclared(launch, first)
    if first.failures and not program.failures and program.parser:
        return undeclared <= undeclared_by_first or bool(program.parsed_classes)
    return undeclared < undeclared_by_first and len(program.failures) <= len(first.failures)


def _undeclared(launch: Launch, program: Program) -> set[str]:
    """The command's flags that the program does not declare itself. A library's classes may still take them."""
    flags = (word.text.partition("=")[0] for word in launch.arguments if word.text.startswith("--"))
    return {flag.lstrip("-").replace("-", "_") for flag in flags} - program.own_flags.keys()
