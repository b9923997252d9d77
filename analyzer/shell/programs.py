"""Which programs are Python, or start it.

`own_commands` are the frameworks' own commands, which the caller takes from their declarations.
"""

from __future__ import annotations

from collections.abc import Collection

from analyzer.shell.lazy import lazy_pattern
from analyzer.shell.model import Command
from analyzer.source import HOLE

# These start training processes, but their options are not checked.
OTHER_LAUNCHERS = ("colossalai", "composer", "fabric", "fleetrun", "horovodrun", "litgpt", "xtuner")
_LAUNCHERS = lazy_pattern(rf"python[\d.]*|\S+\.py|torchrun|accelerate|deepspeed(?:\.pt)?|{'|'.join(OTHER_LAUNCHERS)}")


def program_name(path: str, own_commands: Collection[str] = ()) -> str:
    name = path.rpartition("/")[2].rstrip("\r")
    # In `${BIN}python`, the unknown part is a folder with its slash.
    is_in_folder = name.startswith(HOLE) and not name.endswith(".py") and _names_launcher(name[1:], own_commands)
    return name[1:] if is_in_folder else name


def is_launcher(path: str, own_commands: Collection[str]) -> bool:
    return _names_launcher(program_name(path, own_commands), own_commands)


def _names_launcher(name: str, own_commands: Collection[str]) -> bool:
    return name in own_commands or bool(_LAUNCHERS.fullmatch(name))


def may_train(command: Command) -> bool:
    """Whether a command may train. `python -c` only looks something up."""
    return command.is_launcher and [word.text for word in command.words[1:2]] != ["-c"]
