"""One word of a Hydra command line, parsed."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from analyzer.settings.hydra.syntax import check_depth, halve_backslashes, parse, typed, unescaped
from analyzer.shell.model import Word
from analyzer.source import HOLE
from analyzer.values import Value

ADD, FORCE, DELETE = "+", "++", "~"

# Nearly every override is a scalar or a flat list, and importing lark costs more than all the rest of a run.
_ITEM = rf"""(?:\$\{{[\w.]+\}}|[\w/+.%*@?|:{HOLE}-])+|'[^'\\]*'|"[^"\\]*\""""
_SIMPLE = rf"(\+{{0,2}})([A-Za-z_][\w-]*(?:\.[A-Za-z_][\w-]*)*)=(|{_ITEM}|\[(?:(?:{_ITEM})(?:, ?(?:{_ITEM}))*)?\])"
_CASTS: dict[str, Callable[[Any], object]] = {
    "int": int,
    "float": float,
    "str": lambda data: str(data).lower() if isinstance(data, bool) else str(data),
    "bool": lambda data: {"true": True, "false": False}[data.lower()] if isinstance(data, str) else bool(data),
}


class Sweep(NamedTuple):
    """Values that each get a run of their own."""

    first: Value
    size: int | None


class Override(NamedTuple):
    prefix: str
    key: str
    # What follows an `@`.
    package: str | None
    # None for a bare `~key`. For a sweep, its first value.
    value: Value | None
    word: Word
    sweep: Sweep | None = None

    @property
    def is_for_hydra(self) -> bool:
        """Hydra's own settings are no part of the program's config."""
        return re.split(r"[./]", self.key)[0] == "hydra"


class UnknownFunction(Exception):
    pass


def parse_override(word: Word) -> Override:
    """Raises Unparsable or UnknownFunction where Hydra refuses the word."""
    override = parse_simple(word) or parse_fully(word)
    check_depth(override.key.count("."), word.text)
    return override


def parse_simple(word: Word) -> Override | None:
    match = re.fullmatch(_SIMPLE, word.text, re.ASCII)
    if not match:
        return None
    prefix, key, text = match.groups()
    builder = _Builder(word)
    items = [
        builder.value(item[1:-1] if item[0] in "'\"" else typed(item)) for item in re.findall(_ITEM, text, re.ASCII)
    ]
    value = builder.value(items) if text.startswith("[") else items[0] if items else builder.value("")
    return Override(prefix, key, None, value, word)


def parse_fully(word: Word) -> Override:
    builder = _Builder(word)
    override: Override = parse("override", word.text, lambda rule, children: getattr(builder, rule)(*children))
    return override


class _Builder:
    """Has a method for each rule of the grammar."""

    def __init__(self, word: Word) -> None:
        self._word = word
        self._blank = word.value("")

    def value(self, data: object) -> Value:
        if isinstance(data, str) and HOLE in data:
            return self._word.value(data)
        return Value(data, self._blank.origin, self._blank.spans)

    def _unknown(self) -> Value:
        return Value.unknown(*self._word.needs, spans=self._blank.spans)

    def override(self, prefix: str | None, key: str | None, package: str | None, *assigned: Any) -> Override:
        equals, value = assigned[0], assigned[-1]
        sweep = value if isinstance(value, Sweep) else None
        if equals and value is None:
            value = self._blank
        value = sweep.first if sweep else value
        return Override(str(prefix or ""), str(key or ""), package and package[1:], value, self._word, sweep)

    def text(self, token: str) -> Value:
        text = token.rstrip(" \t")
        if (len(text) - len(text.rstrip("\\"))) % 2:
            text = token[: len(text) + 1]
        elif text.endswith(":") and not re.search(r"(?<!\\)(\\\\)*\\:$", text):
            # In Hydra's lexer, the blanks after a colon are part of the colon's token.
            text = str(token)
        return self.value(typed(unescaped(text)))

    def quoted(self, token: str) -> Value:
        return self.value(halve_backslashes(token[1:], token[0])[:-1])

    def sequence(self, *items: Value | Sweep) -> Value:
        return self.value([self._single(item) for item in items])

    def mapping(self, *entries: tuple[str, Value]) -> Value:
        return self.value(dict(entries))

    def entry(self, key: str, item: Value | Sweep) -> tuple[str, Value]:
        return unescaped(key.rstrip(" \t")), self._single(item)

    def sweep(self, *items: Value | Sweep) -> Sweep:
        return Sweep(self._single(items[0]), len(items))

    def _single(self, item: Value | Sweep) -> Value:
        return self._unknown() if isinstance(item, Sweep) else item

    def argument(self, parameter: str | None, item: Value | Sweep) -> tuple[str, Value | Sweep]:
        return (parameter or "").rstrip("= \t"), item

    def call(self, function: str, *arguments: tuple[str, Value | Sweep]) -> Value | Sweep:
        name = function.rstrip("( \t")
        items = [item for parameter, item in arguments if parameter != "reverse"]
        only = items[0] if len(items) == 1 else None
        if name == "range":
            return self._range(arguments)
        if items and (name == "choice" or (name in _CASTS and only is None)):
            only = self.sweep(*items)
        if name in _CASTS and isinstance(only, Sweep):
            return only._replace(first=self._cast(name, only.first))
        if name in _CASTS and isinstance(only, Value):
            return self._cast(name, only)
        if name == "choice" and only is not None:
            return only
        if name in ("sort", "shuffle") and not isinstance(only, Value):
            return Sweep(self._unknown(), only.size if only else len(items))
        if name in ("glob", "interval", "tag"):
            return Sweep(self._unknown(), None)
        if name in (*_CASTS, "choice", "sort", "shuffle", "json_str", "extend_list"):
            return self._unknown()
        raise UnknownFunction(name)

    def _cast(self, name: str, value: Value) -> Value:
        if isinstance(value.data, list):
            return self.value([self._cast(name, item) for item in value.data])
        if value.data is None or isinstance(value.data, dict):
            return self._unknown()
        try:
            data = _CASTS[name](value.data)
        except (ValueError, KeyError):
            return self._unknown()
        return self.value(typed(repr(data)) if name in ("int", "float") else data)

    def _range(self, arguments: tuple[tuple[str, Value | Sweep], ...]) -> Sweep:
        names = ("stop",) if len(arguments) == 1 else ("start", "stop", "step")
        given = {
            parameter or name: self._single(item).number
            for name, (parameter, item) in zip(names, arguments, strict=False)
        }
        start, stop, step = given.get("start", 0), given.get("stop"), given.get("step", 1)
        if start is None or stop is None or not step or not math.isfinite(size := (stop - start) / step):
            return Sweep(self._unknown(), None)
        return Sweep(self.value(start), max(0, math.ceil(size)))
