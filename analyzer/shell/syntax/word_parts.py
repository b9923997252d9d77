"""A word's text to its parts: literal runs and expansions."""

from __future__ import annotations

import re
from typing import NamedTuple

from analyzer.shell.lazy import lazy_pattern
from analyzer.shell.syntax.escapes import unescape
from analyzer.shell.syntax.lexer import PLACEHOLDER, bracket_end, commands_end, construct_end
from analyzer.shell.text import Code, Piece, Stretch, Text

# How a stretch is read: as a word, between double quotes, as a here-document, or inside a quoted `${...}`.
BARE, QUOTED, DOCUMENT, OPERAND = range(4)
_SPECIAL = tuple(map(lazy_pattern, [r"""[\\'"`$<]|>\(|\{\{""", r'[\\"`$]', r"[\\`$]", r'[\\"`$]']))
# Between quotes, `<image>` may well be meant as it stands.
_QUOTED_PLACEHOLDER = lazy_pattern(r"(?i)(?:<(?=[^>]*(?: |path|your|dir))[\w ./-]+>|\{\{ ?[\w.]+ ?\}\})(?=/|\Z)")
_ESCAPED = ("", '$`"\\', "$`\\", '$`"\\}')
_NAME = lazy_pattern(r"[A-Za-z_][A-Za-z0-9_]*|[0-9@*#?$!-]")
_BRACED_NAME = lazy_pattern(r"(#(?=[\w@*])|!(?=[\w@*#]))?([A-Za-z_][A-Za-z0-9_]*|[0-9]{1,9}|[@*#?$!-])")
_OPERATOR = lazy_pattern(r":?[-=+?]|##?|%%?|/[/#%]?|\^\^?|,,?|[:@*]|")


class Literal(NamedTuple):
    piece: Piece
    quoted: bool


class Parameter(NamedTuple):
    site: Piece
    quoted: bool
    name: str
    # `#` for a length, `!` for an indirection.
    prefix: str = ""
    subscript: Stretch | None = None
    operator: str = ""
    operand: Stretch | None = None


class Substitution(NamedTuple):
    site: Piece
    quoted: bool
    code: Code


class Arithmetic(NamedTuple):
    site: Piece
    quoted: bool
    expression: Stretch


Part = Literal | Parameter | Substitution | Arithmetic


def parts_of(stretch: Stretch, mode: int = BARE) -> list[Part]:
    code, start, end = stretch
    parts: list[Part] | None = code.parsed.get((start, end, mode))
    if parts is None:
        parts = code.parsed[start, end, mode] = _read(code, start, end, mode)
    return parts


def _read(code: Code, position: int, end: int, mode: int) -> list[Part]:
    parts: list[Part] = []
    quoted = mode != BARE
    while position < end:
        special = _SPECIAL[mode].search(code.text, position, end)
        start = special.start() if special else end
        if start > position:
            parts += _literals(code.cut(position, start), quoted)
        if not special:
            break
        position = min(_read_special(code, start, end, mode, parts), end)
    return parts


def _literals(text: Text, quoted: bool) -> list[Part]:
    return [Literal(piece, quoted) for piece in text]


def _read_special(code: Code, start: int, limit: int, mode: int, parts: list[Part]) -> int:
    """Adds the parts of the construct at `start`, and returns its end."""
    text, quoted = code.text, mode != BARE
    character, following = text[start], text[start + 1 : min(start + 2, limit)]
    if character in "<>{":
        placeholder = PLACEHOLDER.match(text, start, limit)
        if not placeholder and following != "(":
            parts += _literals(code.cut(start, start + 1), False)
            return start + 1
        end = placeholder.end() if placeholder else commands_end(text, start + 2, 0)
        parts.append(Literal(code.site(start, end).unknown(text[start:end]), False))
        return end
    if character == "$" and following != "$" and (name := _NAME.match(text, start + 1, limit)):
        parts.append(Parameter(code.site(start, name.end()), quoted, name[0]))
        return name.end()
    end = construct_end(text, start, quoted=quoted)
    if character == "\\":
        parts += _escaped(Stretch(code, start, min(end, limit)), following, mode)
    elif character in "'\"":
        parts += _in_quotes(code, start, end)
    elif character == "`":
        parts.append(Substitution(code.site(start, end), quoted, _backticked(code, start + 1, end - 1, mode)))
    elif end > start + 1:
        parts.append(_expansion(Stretch(code, start, end), quoted))
    elif quoted or following != '"':
        parts += _literals(code.cut(start, end), quoted)
    return end


def _escaped(at: Stretch, character: str, mode: int) -> list[Part]:
    """A backslash and the character after it. Between quotes, most characters keep their backslash."""
    if character == "\n":
        return []
    is_dropped = bool(character) and (mode == BARE or character in _ESCAPED[mode])
    return _literals(at.code.cut(at.start + 1 if is_dropped else at.start, at.end), True)


def _in_quotes(code: Code, start: int, end: int) -> list[Part]:
    """A text in single or double quotes. `start` and `end` include the quotes."""
    if code.text[start] == "'" or end == start + 2:
        return _literals(code.cut(start + 1, end - 1), True)
    if placeholder := _QUOTED_PLACEHOLDER.match(code.text, start + 1, end - 1):
        unknown = Literal(code.site(start, placeholder.end()).unknown(placeholder[0]), True)
        return [unknown, *_read(code, placeholder.end(), end - 1, QUOTED)]
    return _read(code, start + 1, end - 1, QUOTED)


def _backticked(code: Code, start: int, end: int, mode: int) -> Code:
    pieces: list[Piece] = []
    for escape in re.compile(r'\\[$`\\"]' if mode == QUOTED else r"\\[$`\\]").finditer(code.text, start, end):
        pieces += code.cut(start, escape.start())
        start = escape.start() + 1
    return Code((*pieces, *code.cut(start, end)))


def _expansion(at: Stretch, quoted: bool) -> Part:
    code, start, end = at
    site, text = at.site, at.text
    if text[1] == "$":
        return Parameter(site, quoted, "$")
    if text[1] == "'":
        return Literal(site.saying(unescape(text[2:-1])), True)
    if text[1] == "[":
        return Arithmetic(site, quoted, Stretch(code, start + 2, end - 1))
    if text.startswith("$((") and bracket_end(code.text, start + 2) == end - 1:
        return Arithmetic(site, quoted, Stretch(code, start + 3, end - 2))
    if text[1] == "(":
        return Substitution(site, quoted, Code(code.cut(start + 2, end - 1)))
    if name := _BRACED_NAME.match(code.text, start + 2, end - 1):
        position, index = name.end(), None
        if code.text[position] == "[":
            index = Stretch(code, position + 1, bracket_end(code.text, position) - 1)
            position = index.end + 1
        operator = _OPERATOR.match(code.text, position, end - 1) if position < end else None
        if operator and (operator[0] or position == end - 1):
            operand = Stretch(code, operator.end(), end - 1)
            return Parameter(site, quoted, name[2], name[1] or "", index, operator[0], operand)
    return Literal(site.unknown(text), quoted)


def split_operand(operand: Stretch, separator: str) -> tuple[Stretch, Stretch | None]:
    """The two sides of the first separator outside quotes and expansions, as in `${X/old/new}`."""
    code, position, end = operand
    while position < end:
        if code.text[position] == separator:
            return Stretch(code, operand.start, position), Stretch(code, position + 1, end)
        position = construct_end(code.text, position)
    return operand, None
