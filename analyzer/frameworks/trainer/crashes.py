"""What Trainer's own errors mean, for a log whose script does not show the cause."""

from __future__ import annotations

import re
from collections.abc import Iterator

from analyzer.frameworks.trainer.parsing import DASHES_SINCE
from analyzer.settings.checker import wording
from analyzer.settings.schema import Schema
from analyzer.values import Value

LEFT_OVER = "not used by the HfArgumentParser"
DEEPSPEED_MISMATCH = "DeepSpeed config values that mismatch"
_STRAYS = {
    r"\r": "the script has Windows line ends: convert it with dos2unix",
    " ": "a blank follows a backslash at the end of one of the script's lines",
    "\\\\": "a backslash stands in the middle of a line, or was written twice",
    "-f": "a notebook passes its own arguments: give the parser `args=[...]`",
}


def explain_refusal(message: str, schema: Schema) -> Iterator[str]:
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
            yield _history(name, key, schema)
    if words and not words[0].startswith("-") and words[0] not in _STRAYS:
        yield f"`{words[0]}` follows no flag: quote a value that holds blanks, and look for a variable that is empty"


def _history(name: str, key: str, schema: Schema) -> str:
    declarations, given = schema.settings.get(key, []), wording.Given(key, name, Value(None))
    # Where several classes declare it, the first is Trainer's own.
    own = [setting for setting in declarations if setting.package == declarations[0].package]
    if own and own[-1].removed:
        finding = wording.removed(given, schema, own[-1]).finding
        return "; ".join((finding.message, *finding.help))
    if own and own[0].added:
        return wording.too_new(given, schema, own[0]).finding.message
    return f"no argument class of the entry script defines {name}: remove it, or add the field"
