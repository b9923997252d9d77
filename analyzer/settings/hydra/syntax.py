"""What the override and interpolation languages share: their parsers, and the types of text without quotes."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

from analyzer.errors import InputError
from analyzer.settings.documents import MAX_DEPTH
from analyzer.values import parse_number

if TYPE_CHECKING:
    from lark import Lark, Tree

Scalar = str | int | float | bool | None

_WHOLE = r"(?:0|[1-9](?:_?[0-9])*)"
_DIGITS = r"[0-9](?:_?[0-9])*"
_NUMBER = rf"[+-]?(?:{_WHOLE}?\.{_DIGITS}|{_WHOLE}\.?)(?:[eE][+-]?{_DIGITS})?"
_WORDS: dict[str, Scalar] = {"true": True, "false": False, "null": None}


class Unparsable(Exception):
    def __init__(self, index: int) -> None:
        # Of the first character that does not fit; the text's length if it ends too early.
        self.index = index


@cache
def _parser(grammar: str) -> Lark:
    from pkgutil import get_data

    from lark import Lark

    text = get_data("analyzer.grammars", f"{grammar}.lark") or b""
    return Lark(text.decode(), parser="lalr", g_regex_flags=re.ASCII)


def parse(grammar: str, text: str, build: Callable[[str, list[Any]], Any]) -> Any:
    """Calls `build` with each rule's name and its built children. Raises Unparsable, or InputError past a limit."""
    from lark import Tree, UnexpectedInput, UnexpectedToken

    def walk(tree: Tree[Any], depth: int) -> Any:
        check_depth(depth, text)
        return build(tree.data, [walk(item, depth + 1) if isinstance(item, Tree) else item for item in tree.children])

    try:
        return walk(_parser(grammar).parse(text), 0)
    except UnexpectedInput as error:
        ended = isinstance(error, UnexpectedToken) and error.token.type == "$END"
        raise Unparsable(len(text) if ended else error.pos_in_stream or 0) from error


def check_depth(depth: int, text: str) -> None:
    if depth > MAX_DEPTH:
        raise InputError(f"The setting {text[:40]}... is nested past the limit of {MAX_DEPTH} levels.")


def typed(text: str) -> Scalar:
    """`1e3` is a float and `TRUE` a truth value, but `010`, `None` and `yes` stay text. So does a number too large."""
    if re.fullmatch(_NUMBER, text):
        return text if (number := parse_number(text)) is None else number
    return _WORDS.get(text.lower(), text)


def unescaped(text: str) -> str:
    """Removes the backslashes that protect punctuation in unquoted text."""
    return re.sub(r"(\$\{[^}]+\})|\\([\\()\[\]{}:=, \t])", lambda match: match[1] or match[2], text)


def halve_backslashes(text: str, before: str) -> str:
    """Backslashes are escapes only in front of `before`, a pattern for what would otherwise end the text."""
    return re.sub(rf"(?<!\\)\\+(?={before})", lambda match: match[0][: len(match[0]) // 2], text)
