"""Which programs are Python, or start it."""

from __future__ import annotations

from analyzer.shell.lazy import lazy_pattern
from analyzer.shell.model import Command

_LAUNCHERS = lazy_pattern(
    r"python[\d.]*|\S+\.py|torchrun|accelerate|deepspeed|swift|megatron|llamafactory-cli|lmf|trl|tune|axolotl"
    r"|colossalai|composer|litgpt|fabric|xtuner"
)


def program_name(path: str) -> str:
    return path.rpartition("/")[2].rstrip("\r")


def is_launcher(path: str) -> bool:
    return bool(_LAUNCHERS.fullmatch(program_name(path)))


def may_train(command: Command) -> bool:
    """Whether a command may train. `python -c` only looks something up."""
    return is_launcher(command.words[0].text) and [word.text for word in command.words[1:2]] != ["-c"]
