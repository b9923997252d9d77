"""What a name stands for, also where the script never sets it."""

from __future__ import annotations

import re

from analyzer.shell.runtime.machine import Shell
from analyzer.shell.runtime.state import ARGUMENTS, Variable
from analyzer.shell.text import Piece, Text, given, string, used_at
from analyzer.source import HOLE

# Set by a scheduler, a launcher or a login.
_SET_OUTSIDE = (
    r"(?:SLURMD?|PBS|OMPI|PMIX?|LSB|SGE|COBALT|PET|TORCHELASTIC|ARNOLD|MLP)_\w+"
    r"|(?:LOCAL_|NODE_|GROUP_)?RANK|(?:LOCAL_)?WORLD_SIZE|HOME|USER|LOGNAME|SHELL"
)
_SET_BY_BASH = (
    r"[$!_-]|PATH|S?RANDOM|(?:EPOCH)?SECONDS|HOSTNAME|E?UID|PPID|LINENO|OSTYPE|OLDPWD|PIPESTATUS"
    r"|BASH(?:PID|_VERSION|_VERSINFO)?"
)
_DERIVED = ("PWD", "BASH_SOURCE", "BASH_REMATCH", "FUNCNAME", "IFS", "OPTIND", "OPTARG", "REPLY")


def is_set_outside(name: str) -> bool:
    """Whether bash, a scheduler, a launcher or a login sets it."""
    return name in _DERIVED or bool(re.fullmatch(f"{_SET_BY_BASH}|{_SET_OUTSIDE}", name))


def resolve(shell: Shell, name: str) -> str:
    """The name that a `declare -n` reference stands for."""
    variable = shell.state.variables.get(name)
    return string(variable.items[0]) if variable and "n" in variable.flags and 0 in variable.items else name


def find(shell: Shell, name: str, site: Piece) -> Variable:
    """A variable that is only assumed to be unset has a hole that tests take to be empty."""
    state = shell.state
    shell.used.add(name)
    if (variable := state.variables.get(name)) is not None:
        if name in shell.argument_holders or (name == ARGUMENTS and variable.absent):
            shell.argument_reads += 1
        return variable
    if (special := _special(shell, name, site)) is not None:
        return Variable({0: special})
    is_set = re.fullmatch(_SET_BY_BASH, name)
    if state.clean and not is_set:
        return Variable()
    is_set = is_set or re.fullmatch(_SET_OUTSIDE, name)
    return Variable({0: (given("")[0].unknown(name, unset=not is_set),)}, vague=True, absent=not is_set)


def _special(shell: Shell, name: str, site: Piece) -> Text | None:
    state, context = shell.state, shell.context
    if name == "?":
        code = given(HOLE if state.status.code is None else str(state.status.code))[0]
        return (code.assuming() if state.status.assumed else code,)
    if name == "PWD":
        return given(shell.folder())
    fixed = {
        "0": context.script,
        "BASH_SOURCE": context.file,
        "FUNCNAME": context.function,
        "IFS": " \t\n",
        "OPTIND": "1",
    }
    return given(fixed[name]) if name in fixed else None


def item(variable: Variable, key: int | str, name: str, site: Piece) -> Text | None:
    """One item, as it appears at the place where it is used. None if it is unset."""
    if isinstance(key, int) and "A" not in variable.flags:
        if variable.vague and variable.is_array and not _before_any_hole(variable, key):
            return (site.saying("", *variable.items.values()).unknown(),)
        if key < 0 and variable.items:
            key += int(variable.subscripts()[-1]) + 1
    if (value := variable.items.get(key)) is not None:
        return used_at(site, value, name, None if variable.is_array else variable.assignment)
    if variable.absent or variable.vague:
        return (site.unknown(name, unset=variable.absent),)
    return None


def _before_any_hole(variable: Variable, index: int) -> bool:
    return 0 <= index < len(variable.items) and not any(
        HOLE in string(value) for value in variable.values()[: index + 1]
    )


def lookup(shell: Shell, name: str, site: Piece, key: int | str = 0) -> tuple[Text | None, bool]:
    """A parameter's value, and whether it is only assumed to be unset."""
    if name.isdecimal() and int(name):
        variable, key, name = shell.state.variables[ARGUMENTS], int(name) - 1, f"${name}"
        return item(variable, key, name, site), variable.absent and key not in variable.items
    name = resolve(shell, name)
    variable = find(shell, name, site)
    if key == 0 and "A" in variable.flags:
        key = "0"
    return item(variable, key, name, site), variable.absent
