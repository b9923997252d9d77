"""What Trainer's own errors mean, for a log whose script does not show the cause."""

from __future__ import annotations

import re
from collections.abc import Iterator

from analyzer.frameworks.trainer.flag_table import FlagTable
from analyzer.frameworks.trainer.parsing import DASHES_SINCE, SUCCESSORS

LEFT_OVER = "not used by the HfArgumentParser"
DEEPSPEED_MISMATCH = "DeepSpeed config values that mismatch"
_STRAYS = {
    r"\r": "the script has Windows line ends: convert it with dos2unix",
    " ": "a blank follows a backslash at the end of one of the script's lines",
    "\\\\": "a backslash stands in the middle of a line, or was written twice",
    "-f": "a notebook passes its own arguments: give the parser `args=[...]`",
}


def explain_refusal(message: str, table: FlagTable) -> Iterator[str]:
    if DEEPSPEED_MISMATCH in message:
        keys = re.findall(r"- ds ([\w.]+)=", message)
        yield f'write "auto" for {", ".join(keys) or "these"} in the DeepSpeed config, or pass the trainer the same'
    if LEFT_OVER not in message:
        return
    words = re.findall(r"'([^']*)'", message.partition(LEFT_OVER)[2])
    for word in words:
        name = word.partition("=")[0]
        key = name.lstrip("-").replace("-", "_")
        if word in _STRAYS:
            yield _STRAYS[word]
        elif name == "--local-rank":
            yield f"torch.distributed.launch passes --local-rank, which needs transformers {DASHES_SINCE}: use torchrun"
        elif name.startswith("--"):
            yield _history(name, key, table)
    if words and not words[0].startswith("-") and words[0] not in _STRAYS:
        yield f"`{words[0]}` follows no flag: quote a value that holds blanks, and look for a variable that is empty"


def _history(name: str, key: str, table: FlagTable) -> str:
    for history in table.histories.get(key, ())[:1]:
        if history.removed:
            successor = f"; it is now {SUCCESSORS[key]}" if key in SUCCESSORS else ""
            return f"{name} was removed in {history.package} {history.removed}{successor}"
        if history.added:
            return f"{name} needs {history.package} {history.added} or newer"
    return f"no argument class of the entry script defines {name}: remove it, or add the field"
