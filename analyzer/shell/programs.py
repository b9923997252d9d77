"""Which programs are Python, or start it."""

from __future__ import annotations

from analyzer.shell.lazy import lazy_pattern
from analyzer.shell.model import Command
from analyzer.source import HOLE

_LAUNCHERS = lazy_pattern(
    r"python[\d.]*|\S+\.py|torchrun|accelerate|deepspeed(?:\.pt)?|swift|megatron|llamafactory-cli|lmf|trl|tune|axolotl"
    r"|colossalai|composer|litgpt|fabric|xtuner|horovodrun"
)


def program_name(path: str) -> str:
    name = path.rpartition("/")[2].rstrip("\r")
    # In `${BIN}python`, the unknown part is a folder with its slash.
    is_in_folder = name.startswith(HOLE) and not name.endswith(".py") and _LAUNCHERS.fullmatch(name[1:])
    return name[1:] if is_in_folder else name


def is_launcher(path: str) -> bool:
    return bool(_LAUNCHERS.fullmatch(program_name(path)))


def may_train(command: Command) -> bool:
    """Whether a command may train. `python -c` only looks something up."""
    return is_launcher(command.words[0].text) and [word.text for word in command.words[1:2]] != ["-c"]
