"""What a program prints: unknown, except where it counts GPUs."""

from __future__ import annotations

import re

from analyzer.shell.runtime.machine import Shell
from analyzer.shell.text import Field, Piece, Text, string, used_at
from analyzer.source import HOLE

# What a hole needs that stands for the rest of one line, so that lines can still be counted.
GPU_DETAILS = "the GPUs' details"
_TORCH_COUNT = r"\s*import torch\s*[;\n]\s*print\(\s*torch\.cuda\.device_count\(\)\s*\)\s*;?\s*"


def program_output(shell: Shell, name: str, fields: list[Field], site: Piece) -> Text:
    arguments = [field.text for field in fields[1:]]
    if name == "nvidia-smi":
        return _list_gpus(shell.gpus, arguments, site)
    if (
        name.startswith("python")
        and len(arguments) == 2
        and arguments[0] == "-c"
        and re.fullmatch(_TORCH_COUNT, arguments[1])
    ):
        return (_visible_gpus(shell, site), site.saying("\n"))
    return (site.unknown(f"the output of {name}".replace(HOLE, "a program")),)


def _visible_gpus(shell: Shell, site: Piece) -> Piece:
    name = "CUDA_VISIBLE_DEVICES"
    variable = shell.state.variables.get(name)
    if variable and "x" in variable.flags and not variable.absent and (value := variable.items.get(0)):
        devices = used_at(site, value, name, variable.assignment)
        count = site.saying(str(len(re.findall(r"(?:^|,) *\w", string(devices)))), devices)
        return count.unknown() if HOLE in string(devices) else count
    return site.unknown("--gpus") if shell.gpus is None else site.saying(str(shell.gpus))


def _list_gpus(count: int | None, arguments: list[str], site: Piece) -> Text:
    if count is None:
        return (site.unknown("--gpus"),)
    joined = " ".join(arguments)
    indexes = range(min(count, 4096))
    if query := re.fullmatch(r"--query-gpu[= ](\S+) --format[= ](\S+)", joined):
        columns = query[1].split(",")
        lines = [
            ", ".join({"index": str(index), "count": str(count)}.get(key, HOLE) for key in columns) for index in indexes
        ]
        lines = lines if "noheader" in query[2] else [", ".join(columns), *lines]
    elif joined in ("-L", "--list-gpus"):
        lines = [f"GPU {index}: {HOLE} (UUID: GPU-{HOLE})" for index in indexes]
    else:
        return (site.unknown("the output of nvidia-smi"),)
    return (site.unknown(GPU_DETAILS).saying("".join(line + "\n" for line in lines)),)
