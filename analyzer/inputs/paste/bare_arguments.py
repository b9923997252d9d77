"""Flags or overrides that are pasted without their command."""

from __future__ import annotations

import re

from analyzer.inputs.embedded.model import Embedded
from analyzer.inputs.paste.prose import with_unstated_unknown
from analyzer.shell.model import Word
from analyzer.source import HOLE, Source

_TOKEN = r"""#.*|\\(?=\s|$)|(?:"[^"\n]*"|'[^'\n]*'|[^\s\\]|\\\S)+"""
_VARIABLE = r"\$\{[^}]*\}|\$\(+[^)]*\)+|\$[\w@*]+"


def arguments_of(embedded: Embedded) -> list[Word]:
    """The pasted arguments, and the settings that only the sentences give."""
    pasted = _words(embedded.source)
    names = {word.text.partition("=")[0].lstrip("+-").replace("-", "_") for word in pasted}
    stated = [word for word in embedded.stated.settings if word.text.partition("=")[0].lstrip("-") not in names]
    has_overrides = any("." in name for name in names if name.replace(".", "_").isidentifier())
    stated = [word for word in stated if not (has_overrides and word.text.startswith("--"))]
    return with_unstated_unknown([*pasted, *stated])


def _words(source: Source) -> list[Word]:
    """An excerpt's line ends and backslashes say nothing of the script that it came from, so bash does not read it."""
    words = []
    for token in re.finditer(_TOKEN, source.text):
        if not token[0].startswith("#") and token[0] != "\\":
            needs = tuple(variable.strip("${}") for variable in re.findall(_VARIABLE, token[0]))
            text = re.sub(r""""([^"]*)"|'([^']*)'""", r"\1\2", re.sub(_VARIABLE, HOLE, token[0]))
            words.append(Word(text, source.span(*token.span()), needs=needs))
    names = [word.text.partition("=")[0] for word in words]
    if "per_device_train_batch_size" in names and all(re.fullmatch(r"\w+=.*", word.text) for word in words):
        # Only Trainer has this name, and its settings are flags.
        return [word._replace(text=f"--{word.text}") for word in words]
    return words
