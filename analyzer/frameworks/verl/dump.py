"""The settings that a log shows: the config as `pprint` wrote it, and the overrides that Hydra lists after a crash."""

from __future__ import annotations

import re
from collections.abc import Iterator

from analyzer.logs.model import Hit, Line
from analyzer.settings.hydra.syntax import typed
from analyzer.source import Span
from analyzer.values import Origin, Value

_TOKEN = r"""'([\w.-]+)': (?:(True|False|None|-?\d[\d.e+-]*|'[\w.-]*')(?=[,}]|$))?|[{}]|'[^']*'|"[^"]*\""""
# A dump may be broken by a warning or two, but ends where other lines go on.
_MOST_STRAY_LINES = 8


def read_dump(hit: Hit) -> dict[str, Value]:
    """A key's parents are told by its column, so the dump may start at any top-level key and may lack lines."""
    settings: dict[str, Value] = {}
    parents: list[tuple[int, str]] = []
    strays = 0
    for line in (Line(hit.text, hit.span), *hit.following):
        if settings and re.match(r"\{| ?'[\w.-]+': (?!\{)" if parents else r"\{", line.text):
            # Another dump begins, or the paste has lost its indentation, so that a key could be any model's.
            break
        if line.text.lstrip(" {")[:1] not in "'\"" or line.text == "":
            strays += bool(line.text) and "%|" not in line.text
            if strays > _MOST_STRAY_LINES:
                break
            continue
        for key, text, span in _entries(line, parents):
            data = text[1:-1] if text[0] == "'" else None if text == "None" else typed(text)
            settings[key] = Value(data, Origin.OBSERVED, (span,), key)
    return settings


def _entries(line: Line, parents: list[tuple[int, str]]) -> Iterator[tuple[str, str, Span]]:
    """Keeps `parents`, the open mappings with the columns of their keys, up to date."""
    name, name_column, is_first = "", 0, True
    for token in re.finditer(_TOKEN, line.text):
        if token[0] == "{" and name:
            parents.append((name_column, name))
        elif token[0] == "}" and parents and not is_first:
            parents.pop()
        elif token[1]:
            name, name_column = token[1], token.start()
            while is_first and parents and parents[-1][0] >= name_column:
                parents.pop()
            is_first = False
            if token[2]:
                key = ".".join([*(parent for _, parent in parents), name])
                yield key, token[2], _narrowed(line.span, token[0])


def _narrowed(span: Span, text: str) -> Span:
    start = span.text.find(text)
    return span if start < 0 else span._replace(column=start + 1, end_column=start + len(text) + 1)


def read_overrides(hit: Hit) -> dict[str, Value]:
    """Those that hold a number, a truth value or a plain name."""
    return {
        match[1]: Value(typed(match[2]), Origin.OBSERVED, (_narrowed(hit.span, match[0]),), match[1])
        for match in re.finditer(r"(?<=[\[ ])'\+{0,2}([\w.]+)=([\w.+-]+)'", hit.text)
    }
