"""Bare flags or overrides, or a config in Python, as people paste them."""

from __future__ import annotations

import re

from analyzer.errors import InputError
from analyzer.files import Files
from analyzer.python.entry import EntryScript
from analyzer.shell.model import Word
from analyzer.source import HOLE, Source

_TOKEN = r"""#.*|\\(?=\s|$)|(?:"[^"\n]*"|'[^'\n]*'|[^\s\\]|\\\S)+"""
_VARIABLE = r"\$\{[^}]*\}|\$\(+[^)]*\)+|\$[\w@*]+"


def fragment_entry(source: Source, files: Files) -> EntryScript | None:
    """An excerpt of an entry script has no imports, but the names of its configs say whose they are."""
    if not re.match(r"[\s(]*\w+(?:Config|Arguments)\(", source.text):
        return None
    from analyzer.python.script import describe

    entry = describe(source, files, 0)
    if entry is None or not entry.calls:
        raise InputError(f"{source.path} holds a config that is not valid Python.")
    return entry._replace(imports=frozenset({"transformers", "trl"}))


def fragment_words(source: Source) -> list[Word]:
    """An excerpt's line ends and backslashes say nothing of the script that it came from, so bash does not read it."""
    words = []
    for token in re.finditer(_TOKEN, source.text):
        if not token[0].startswith("#") and token[0] != "\\":
            needs = tuple(variable.strip("${}") for variable in re.findall(_VARIABLE, token[0]))
            text = re.sub(r""""([^"]*)"|'([^']*)'""", r"\1\2", re.sub(_VARIABLE, HOLE, token[0]))
            words.append(Word(text, source.span(*token.span()), needs=needs))
    if not words:
        raise InputError(f"{source.path} holds no launch command, settings or log lines.")
    return words
