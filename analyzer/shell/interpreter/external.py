"""Programs: wrappers are peeled off, shells and text commands are evaluated, and the rest are recorded."""

from __future__ import annotations

import re
from collections.abc import Mapping
from itertools import pairwise

from analyzer.files import SCRIPT_ENDINGS
from analyzer.shell.interpreter.assignments import as_assignment, assign
from analyzer.shell.interpreter.builtins import BUILTINS
from analyzer.shell.interpreter.calls import command_line, run_child
from analyzer.shell.interpreter.wrappers import CONTAINER_ENGINES, TAKES_COMMAND_LINE, Peeled, peel
from analyzer.shell.limits import check_nesting
from analyzer.shell.model import Command, Word, Wrapper
from analyzer.shell.programs import is_launcher, program_name
from analyzer.shell.runtime.machine import Shell
from analyzer.shell.runtime.state import PRESUMED, Status, Variable
from analyzer.shell.syntax.nodes import Simple
from analyzer.shell.text import Code, Field, make_word, place
from analyzer.source import HOLE

_SHELLS = frozenset(["bash", "sh", "zsh", "dash"])
# Programs whose status is an answer, and so is not taken to be success.
_TESTING_PROGRAMS = ("grep", "egrep", "pgrep", "diff", "cmp", "lsof", "fuser", "nc", "ping", "pidof")
# The options with which a wrapper sets a variable, by the start of the wrapper's name.
_SETS_VARIABLE = {
    "mpi": ("-x",),
    "tmux": ("-e",),
    **dict.fromkeys(("singularity", "apptainer"), ("--env",)),
    **dict.fromkeys(CONTAINER_ENGINES, ("-e", "--env")),
}
_TEXT_COMMANDS = str.split(
    "awk basename bc cat cp cut dirname egrep expr gawk getopt git grep head mktemp mv paste readlink realpath rev sed"
    " seq sort tail tee tr uniq wc xargs"
)
_SET_FOR_EACH_TASK = {
    "srun": ("SLURM_PROCID", "SLURM_NODEID", "SLURM_LOCALID", "SLURMD_NODENAME"),
    "mpirun": ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_SIZE", "PMI_RANK"),
}


def run_program(shell: Shell, node: Simple, fields: list[Field]) -> Status:
    name = program_name(fields[0].text, shell.own_commands)
    if not name.strip() or name.startswith("-") or [field.text for field in fields] == ["exec"]:
        return PRESUMED
    if name == HOLE and len(fields) == 1 and fields[0].text == HOLE:
        # As in `if $USE_LORA`, where the value is `true` or `false`.
        shell.print(fields[0].pieces)
        return Status.of(None, fields[0].pieces)
    if status := _follow(shell, node, name, fields):
        return status
    _record(shell, node, fields)
    if shell.state.output is not None:
        from analyzer.shell.tools.gpus import program_output

        shell.print(program_output(shell, name, fields, node.at.site))
    return Status(None, needs=(f"the outcome of {name}",)) if name in _TESTING_PROGRAMS else PRESUMED


def _follow(shell: Shell, node: Simple, name: str, fields: list[Field]) -> Status | None:
    """Evaluates a wrapper, a shell, a script or a text command. None for any other program."""
    if peeled := peel(fields, shell.own_commands):
        check_nesting(len(shell.context.wrappers))
        if peeled.name != "sbatch":
            return _run_wrapped(shell, node, fields[0], peeled)
        from analyzer.shell.interpreter.jobs import submit_job

        return submit_job(shell, node, fields[0], peeled)
    if name in ("echo", "printf", "true", "false"):
        return BUILTINS[name](shell, fields)
    if name in _SHELLS:
        return _run_shell(shell, node, fields)
    if name.endswith(SCRIPT_ENDINGS) and (code := shell.read(fields[0].text)):
        with shell.within(wrappers=_with_own_shell(shell)):
            return run_child(shell, node, code, code.source.path, fields[1:], is_file=True)
    if name in _TEXT_COMMANDS:
        from analyzer.shell.tools.dispatch import run_tool

        return run_tool(shell, name, fields)
    return None


def _with_own_shell(shell: Shell) -> tuple[Wrapper, ...]:
    """The wrappers around a shell, which expands its commands anew in each of their tasks."""
    return tuple(wrapper._replace(runs_shell=True) for wrapper in shell.context.wrappers)


def _run_wrapped(shell: Shell, node: Simple, first: Field, peeled: Peeled) -> Status:
    name, options, _, command = peeled
    wrapper = Wrapper(name, first.word().span, tuple(option.word() for option in options))
    outer = dict(shell.state.variables)
    _set_environment(shell, peeled, outer)
    for key in _SET_FOR_EACH_TASK.get(name.replace("mpiexec", "mpirun"), ()):
        shell.state.variables[key] = Variable({0: (first.written.site.unknown(key),)}, wrapper.span, "x")
    try:
        if name == "ssh" or (name in TAKES_COMMAND_LINE and len(command) == 1 and " " in command[0].text):
            with shell.within(wrappers=(*shell.context.wrappers, wrapper._replace(runs_shell=True))):
                return run_child(shell, node, Code(command_line(command)), "bash", [], is_file=False)
        with shell.within(wrappers=(*shell.context.wrappers, wrapper)):
            return run_program(shell, node, command)
    finally:
        shell.state.variables = outer


def _set_environment(shell: Shell, peeled: Peeled, outer: Mapping[str, Variable]) -> None:
    """Gives the shell the variables that the wrapper passes on."""
    name, variables, assignments = peeled.name, shell.state.variables, list(peeled.assignments)
    is_emptied = name == "env" and any(option.text in ("-i", "-") for option in peeled.options)
    if name in ("ssh", *CONTAINER_ENGINES) or is_emptied:
        for key in filter(str.isidentifier, outer):
            del variables[key]
    setters = next((options for prefix, options in _SETS_VARIABLE.items() if name.startswith(prefix)), ())
    for option, value in pairwise(peeled.options):
        if name == "env" and option.text in ("-u", "--unset") and value.text.isidentifier():
            variables[value.text] = Variable()
        elif option.text in setters and "=" in value.text:
            assignments.append(value)
        elif option.text in setters and value.text in outer and "x" in outer[value.text].flags:
            variables[value.text] = outer[value.text]
    for field in assignments:
        if (assigned := assign(shell, *as_assignment(field))) in variables:
            variables[assigned] = variables[assigned].flagged("x")


def _run_shell(shell: Shell, node: Simple, fields: list[Field]) -> Status | None:
    """`bash -c TEXT`, `bash FILE` or `bash <<EOF`. None if what it would read is not at hand."""
    index, letters = 1, ""
    while index < len(fields) and re.match("[-+]", option := fields[index].text):
        letters += "" if option.startswith("--") else option
        index += 2 if re.fullmatch(r"[-+]\w*[oO]", option) else 1
    rest = fields[index:]
    is_file = bool(rest) and not set(letters) & set("cs")
    if is_file and rest[0].text.endswith(".py"):
        # That is a mistake of its own, and what bash makes of the Python says nothing more.
        return None
    if is_file:
        code, arguments = shell.read(rest[0].text.rstrip("\r")), rest[1:]
    elif "c" in letters:
        code, arguments = Code(rest[0].pieces) if rest else None, rest[2:]
    else:
        code, arguments = Code(shell.state.input) if shell.state.input else None, rest
    if code is None or not code.text.strip(HOLE + "\n") or "n" in letters:
        return None
    wrappers = _with_own_shell(shell)
    if not is_file:
        options = tuple(field.word() for field in fields[1:index])
        wrappers += (Wrapper(f"{program_name(fields[0].text)} -c", fields[0].word().span, options, runs_shell=True),)
    name = code.source.path if is_file else rest[1].text if len(rest) > 1 else fields[0].text
    with shell.within(wrappers=wrappers):
        return run_child(shell, node, code, name, arguments, is_file)


def _record(shell: Shell, node: Simple, fields: list[Field]) -> None:
    state, context = shell.state, shell.context
    environment: dict[str, Word] = {}
    unexported: dict[str, Word] = {}
    for name, variable in state.variables.items():
        if word := variable_word(shell, name, variable):
            (environment if "x" in variable.flags and not variable.is_array else unexported)[name] = word
    shell.steps += 2 + len(fields) // 4 + len(state.variables) // 30
    span, statement = fields[0].written.span, (context.runner or node.at).span
    if span.path != statement.path or not statement.line <= span.line <= statement.end_line:
        span = statement
    words = tuple([field.word() for field in fields])
    shell.commands.append(
        Command(
            words,
            span,
            statement,
            shell.workspace(),
            environment,
            unexported,
            context.wrappers,
            state.logs,
            shell.batch,
            context.background,
            state.branches,
            failures=state.failures,
            takes_more_arguments=context.takes_more_arguments,
            empty_arrays=context.empty_arrays,
            unread=tuple(shell.unread),
            is_launcher=is_launcher(fields[0].text, shell.own_commands),
            caller=context.caller,
        )
    )
    shell.jobs_running |= context.background
    if not shell.jobs_running:
        shell.batch += 1


def variable_word(shell: Shell, name: str, variable: Variable) -> Word | None:
    """A variable's value, placed at its assignment. One that was given stands at the start of the script."""
    if (known := shell.words.get(name)) and known[0] is variable:
        return known[1]
    value = variable.items.get(0)
    if not value or variable.absent or not name.isidentifier():
        return None
    word = make_word(
        value, variable.assignment or (place(value) if value[0].source.path else shell.source.line_span(0))
    )
    shell.words[name] = variable, word
    return word
