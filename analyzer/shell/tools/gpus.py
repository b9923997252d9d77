"""What a program prints: unknown, except where it counts GPUs."""

from __future__ import annotations

import re

from analyzer.shell.runtime.machine import Shell
from analyzer.shell.text import Field, Piece, Text, string, used_at
from analyzer.source import HOLE

# Marks an unknown part that stays within its line, so that nvidia-smi's lines can still be counted.
GPU_DETAILS = "the GPUs' details"
_TORCH_COUNT = r"\s*import torch\s*[;\n]\s*print\(\s*torch\.cuda\.device_count\(\)\s*\)\s*;?\s*"


def gpu_ids(listing: str) -> list[str] | None:
    """The entries of a list such as `0,1`. None if it is unknown, or so odd that drivers differ on it."""
    ids = [part.strip() for part in listing.rstrip(", \r").split(",")]
    if ids in ([""], ["-1"]):
        return []
    is_usual = HOLE not in listing and all(re.fullmatch(r"\d{1,4}|(GPU|MIG)-\S+", part) for part in ids)
    return ids if is_usual and len(set(ids)) == len(ids) else None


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
        ids = gpu_ids(string(devices))
        return site.saying("", devices).unknown() if ids is None else site.saying(str(len(ids)), devices)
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
