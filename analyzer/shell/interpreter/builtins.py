"""The builtins that change the shell's state."""

from __future__ import annotations

import os
import re
from collections.abc import Callable

from analyzer.files import is_clone_of
from analyzer.shell.expansion.arithmetic import calculate
from analyzer.shell.interpreter.assignments import DECLARERS, declare, unset
from analyzer.shell.interpreter.conditions import run_test
from analyzer.shell.interpreter.reading import getopts, mapfile, read
from analyzer.shell.runtime.machine import Shell
from analyzer.shell.runtime.state import ARGUMENTS, FAILURE, PRESUMED, SUCCESS, UNKNOWN, State, Status, array
from analyzer.shell.text import Code, Field, Stretch, string
from analyzer.shell.tools.printing import echo, printf
from analyzer.source import HOLE

# The variables in which a scheduler gives the folder that the job was submitted from.
_SUBMIT_FOLDER = r'"?\$\{?(?:SLURM_SUBMIT_DIR|PBS_O_WORKDIR|SGE_O_WORKDIR|LS_SUBCWD)\b'

Builtin = Callable[[Shell, list[Field]], Status]
_OPTIONS = {"a": "allexport", "e": "errexit", "u": "nounset"}


def _number(fields: list[Field], default: int | None) -> int | None:
    if len(fields) < 2:
        return default
    return int(fields[1].text) if re.fullmatch(r"-?[0-9]{1,18}\r?", fields[1].text) else None


def _leave(shell: Shell, fields: list[Field]) -> Status:
    """`exit` and `return`."""
    target = shell.context.returns if fields[0].text.startswith("return") else shell.context.exits
    if target is None:
        return FAILURE
    if len(fields) > 1:
        code = _number(fields, None)
        shell.state.status = Status(None if code is None else code % 256, shell.context.assumed)
    shell.leave(target)
    return shell.state.status


def _leave_pass(shell: Shell, fields: list[Field]) -> Status:
    """`break` and `continue`."""
    if loops := shell.context.loops:
        loop = loops[-min(max(_number(fields, 1) or 1, 1), len(loops))]
        shell.state.status = SUCCESS
        shell.leave(loop.breaks if fields[0].text.startswith("break") else loop.continues)
    return SUCCESS


def _shift(shell: Shell, fields: list[Field]) -> Status:
    arguments, count = shell.state.variables[ARGUMENTS], _number(fields, 1)
    if count is None or (arguments.vague and any(string(value) == HOLE for value in arguments.values()[:count])):
        shell.state.variables[ARGUMENTS] = array([(fields[0].written.site.unknown("the arguments"),)], vague=True)
    elif 0 <= count <= len(arguments.items) or arguments.absent:
        shell.steps += len(arguments.items) // 50
        shell.state.variables[ARGUMENTS] = array(arguments.values()[count:], arguments.vague, arguments.absent)
    else:
        return FAILURE
    return SUCCESS


def _set(shell: Shell, fields: list[Field]) -> Status:
    state, rest = shell.state, fields[1:]
    while rest and rest[0].text[:1] in ("-", "+") and rest[0].text != "--":
        sign, *letters = list(rest.pop(0).text)
        names = {_OPTIONS.get(letter, "") for letter in letters}
        if "o" in letters and rest:
            names.add(rest.pop(0).text)
        state.options = state.options | names if sign == "-" else state.options - names
    if rest:
        rest = rest[1:] if rest[0].text == "--" else rest
        state.variables[ARGUMENTS] = array([field.pieces for field in rest], any(field.vague for field in rest))
    return SUCCESS


def _cd(shell: Shell, fields: list[Field]) -> Status:
    state, name = shell.state, fields[0].text
    paths = [field.text.rstrip("\r") for field in fields[1:] if field.text not in ("--", "-P", "-L")]
    if name == "popd":
        state.cwd, state.folders = state.folders[-1] if state.folders else state.cwd, state.folders[:-1]
        return SUCCESS
    path = paths[0] if paths else HOLE
    if name == "cd" and re.match(r"-[^-].*/|-/", path) and all(field.text != "--" for field in fields):
        # bash takes a path that starts with a dash for options, refuses them, and stays where it is.
        return FAILURE
    if name == "pushd":
        state.folders += (state.cwd,)
    moved = _destination(state, path, fields[-1].written.text)
    workspace = shell.workspace()
    if not state.cwd and is_clone_of(moved, workspace.folders()[-1]) and not workspace.find_folder(moved):
        # The script is started above the repository, and enters it.
        moved = "."
    state.previous_cwd, state.cwd = state.cwd, "" if moved == "." else moved[:4096]
    return SUCCESS


def _destination(state: State, path: str, written: str) -> str:
    """The working folder after `cd`, relative to the one in which the script was started where that is known."""
    if path == "-":
        return state.previous_cwd
    if path.startswith(HOLE) and HOLE not in path[1:] and re.match(_SUBMIT_FOLDER, written):
        return os.path.normpath(f".{path[1:]}")
    if not state.cwd and path.startswith(f"{os.path.abspath('')}/.."):
        return os.path.relpath(path)
    if HOLE in path or (HOLE in state.cwd and not os.path.isabs(path)):
        return HOLE
    return os.path.normpath(os.path.join(state.cwd, path))


def _pwd(shell: Shell, fields: list[Field]) -> Status:
    shell.print((fields[0].written.site.unknown("the working folder").saying(shell.folder() + "\n"),))
    return SUCCESS


def _let(shell: Shell, fields: list[Field]) -> Status:
    status = FAILURE
    for field in fields[1:]:
        number, piece = calculate(shell, field.pieces, field.written.site)
        status = Status.of(None if number is None else bool(number), [piece])
    return status


def _wait(shell: Shell, fields: list[Field]) -> Status:
    shell.batch += 1
    shell.jobs_running = False
    return PRESUMED


def _look_up(shell: Shell, fields: list[Field]) -> Status:
    """`command -v` and its kin. The program is assumed to be installed."""
    site = fields[0].written.site
    shell.print((site.unknown(f"the path of {fields[-1].text}"), site.saying(f"/{fields[-1].text}\n")))
    return PRESUMED


def _declare_expanded(shell: Shell, fields: list[Field]) -> Status:
    """`export` and its kin, where the name itself came out of an expansion."""
    site = fields[0].written.site
    words = []
    for field in fields[1:]:
        escaped = [piece.saying(re.sub(r"[^\w=+-]", r"\\\g<0>", piece.text)) for piece in (site, *field.pieces)]
        words.append(Stretch(Code(tuple(escaped)), 0, len(string(escaped))))
    return declare(shell, fields[0].text.rstrip("\r"), words)


BUILTINS: dict[str, Builtin] = {
    **dict.fromkeys(
        ["", ":", "true", "trap", "shopt", "ulimit", "umask", "alias", "unalias", "disown"], lambda *_: SUCCESS
    ),
    **dict.fromkeys(["kill", "jobs", "enable", "caller"], lambda *_: UNKNOWN),
    **dict.fromkeys(["command", "type", "hash", "which"], _look_up),
    **dict.fromkeys(["cd", "pushd", "popd"], _cd),
    **dict.fromkeys(DECLARERS, _declare_expanded),
    "false": lambda *_: FAILURE,
    "exit": _leave,
    "return": _leave,
    "break": _leave_pass,
    "continue": _leave_pass,
    "shift": _shift,
    "set": _set,
    "unset": unset,
    "pwd": _pwd,
    "let": _let,
    "wait": _wait,
    "[": run_test,
    "test": run_test,
    "echo": echo,
    "printf": printf,
    "read": read,
    "mapfile": mapfile,
    "readarray": mapfile,
    "getopts": getopts,
}
