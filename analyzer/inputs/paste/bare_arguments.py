"""Flags or overrides that are pasted without their command."""

from __future__ import annotations

import re
from collections.abc import Sequence

from analyzer.inputs.embedded.model import Embedded
from analyzer.shell.model import Word
from analyzer.source import HOLE, Source

_TOKEN = r"""#.*|\\(?=\s|$)|(?:"[^"\n]*"|'[^'\n]*'|[^\s\\]|\\\S)+"""
_VARIABLE = r"\$\{[^}]*\}|\$\(+[^)]*\)+|\$[\w@*]+"


def arguments_of(embedded: Embedded) -> list[Word]:
    """The pasted arguments, and the settings that only the sentences give."""
    return [*_words(embedded.source), *embedded.stated.settings]


def unstated(arguments: Sequence[Word], has_log: bool) -> list[Word]:
    """Trainer's settings that an excerpt says nothing of, as unknown flags, so that no default stands in for them."""
    text = " ".join(word.text for word in arguments).replace("-", "_")
    names = ["per_device_train_batch_size"]
    names += [] if "max_steps" in text else ["num_train_epochs"]
    # Whoever accumulates gradients says so, unless the log is meant to say it.
    names += ["gradient_accumulation_steps"] if has_log else []
    return [Word(f"--{name}={HOLE}", arguments[0].span, needs=(name,)) for name in names if name not in text]


def _words(source: Source) -> list[Word]:
    """An excerpt's line ends and backslashes say nothing of the script that it came from, so bash does not read it."""
    words = []
    for token in re.finditer(_TOKEN, source.text):
        if not token[0].startswith("#") and token[0] != "\\":
            needs = tuple(variable.strip("${}") for variable in re.findall(_VARIABLE, token[0]))
            text = re.sub(r""""([^"]*)"|'([^']*)'""", r"\1\2", re.sub(_VARIABLE, HOLE, token[0]))
            words.append(Word(text, source.span(*token.span()), needs=needs))
    return words
