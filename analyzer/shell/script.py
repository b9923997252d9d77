"""Evaluates a script."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence

from analyzer.files import Files
from analyzer.findings import Location, listed
from analyzer.shell.checks.outline import Outline
from analyzer.shell.checks.whole_script import check_script
from analyzer.shell.interpreter.external import variable_word
from analyzer.shell.interpreter.statements import run
from analyzer.shell.limits import MAX_SCRIPT_LENGTH, SOURCE_NOT_FOUND, SPARE_STEPS
from analyzer.shell.model import Script, Word, is_document
from analyzer.shell.programs import may_train
from analyzer.shell.runtime.machine import JobVariables, Shell
from analyzer.shell.runtime.state import ARGUMENTS, State, Variable, array, exported
from analyzer.shell.syntax.parser import parse
from analyzer.shell.text import Code, given
from analyzer.source import HOLE, Source


def evaluate(
    source: Source,
    files: Files,
    *,
    arguments: Sequence[str] | None = None,
    environment: Mapping[str, str] = {},
    clean_env: bool = False,
    scheduler: Mapping[str, Word] = {},
    gpus: int | None = None,
    written: Mapping[str, Source] = {},
    is_excerpt: bool = False,
    job_variables: JobVariables = lambda *_: {},
    own_commands: Collection[str] = (),
    open_variables: Collection[str] = (),
) -> Script:
    """The commands that a script would run.

    `arguments` is None where they were not given, and holds a HOLE for each that is only taken to be there.
    `scheduler` holds the variables that `#SBATCH` lines decide, and `job_variables` gives those of a job that the
    script submits. `gpus` is the number of GPUs on a node. An excerpt is cut out of a document, so what it lacks is no
    fault. `written` are files that exist only in that document. `own_commands` are the frameworks' own commands, which
    count as launchers. `open_variables` are unknown, whatever the script assigns to them.
    """
    variables = {name: exported(word, source) for name, word in scheduler.items()}
    are_absent = arguments is None or HOLE in arguments
    variables[ARGUMENTS] = array([given(argument) for argument in arguments or ()], absent=are_absent)
    shell = Shell(source, files, State(variables, clean_env), gpus, run)
    shell.is_excerpt = is_excerpt or source.path == "-" or is_document(source.path)
    shell.job_variables = job_variables
    shell.own_commands = own_commands
    shell.given = {*scheduler, *environment}
    shell.state.written = {path: Code.of(text) for path, text in written.items()}
    for name, value in environment.items():
        shell.assign(name, given(value), None)
        variables[name] = variables[name].flagged("x")
    for name in open_variables:
        variables[name] = Variable({0: (given("")[0].unknown(name),)}, flags="r")
    code = Code.of(source)
    for statement in parse(code, own_commands).statements:
        shell.allowance = max(shell.allowance, shell.steps + SPARE_STEPS)
        run(shell, statement)
    _note_missing_settings(shell)
    outline = Outline(code, shell.commands, all_launches=True)
    findings = (*shell.notes.values(), *check_script(shell, outline))
    untaken = tuple(at.span for at in outline.launch_statements if at not in shell.reached)
    unsourced = tuple(file for file, _ in shell.unsourced)
    return Script(tuple(shell.commands), findings, tuple(shell.failures), _unused(shell), unsourced, untaken)


def _unused(shell: Shell) -> dict[str, Word]:
    """A name that stands anywhere else in the script may be used by a part that was not evaluated."""
    mentions = re.findall(
        r"(?<![\w.-])[A-Za-z_]\w*\b(?!=)", re.sub(r"(?m)^[ \t]*#.*", "", shell.source.text[:MAX_SCRIPT_LENGTH])
    )
    used = shell.used.union(mentions)
    return {
        name: word
        for name, variable in shell.state.variables.items()
        if name not in used and "x" not in variable.flags and variable.assignment
        if variable.assignment.path == shell.source.path and (word := variable_word(shell, name, variable))
    }


def _note_missing_settings(shell: Shell) -> None:
    """Notes the first missing file that may explain a launch's unknown or assumed words."""
    for file, count in shell.missing_settings[:10]:
        words = [word for command in shell.commands[count:] if may_train(command) for word in command.words]
        names = dict.fromkeys(
            need for word in words for need in word.needs if need in word.variables and need != "HOME"
        )
        if names or any(word.assumed for word in words):
            effect = f"{listed(names, most=4)} may be set there" if names else "it may change the script's defaults"
            name = file.text.replace(HOLE, "…")
            message = f"{name} is not at hand, and {effect}"
            remedy = "put the file where the script looks for it, or give the values with --env NAME=VALUE"
            help = [remedy, "a pipe, a device and a binary file are never read"]
            shell.notes[SOURCE_NOT_FOUND.name] = SOURCE_NOT_FOUND.finding(
                message, [Location(file.span)], help, subject=name
            )
            shell.commands[count:] = [one._replace(unread=(*one.unread, name)) for one in shell.commands[count:]]
            return
