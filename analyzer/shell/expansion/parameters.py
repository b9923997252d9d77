"""Parameter expansion: `$X`, and all the forms of `${X...}`."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

from analyzer.shell.expansion.fatal_errors import stop_on_unset
from analyzer.shell.expansion.patterns import PatternError, occurrences, trim
from analyzer.shell.expansion.variables import find, lookup, resolve
from analyzer.shell.limits import check_length
from analyzer.shell.runtime.machine import Shell
from analyzer.shell.runtime.state import ARGUMENTS, Variable, array
from analyzer.shell.syntax.word_parts import BARE, OPERAND, Parameter, split_operand
from analyzer.shell.text import Code, Piece, Stretch, Text, cut, given, place, string, tested, used_at
from analyzer.source import HOLE

# How a piece of a word is treated: written without quotes, quoted, split at blanks, or a break between two items.
WRITTEN, KEPT, SPLIT, BREAK = range(4)
Chunk = tuple[Piece, int]
# The operators that choose between the value and another word, each with or without a colon before it.
_ALTERNATIVES = ("-", "=", "+", "?")


class Expander(NamedTuple):
    """How to expand the words inside a parameter expansion."""

    chunks: Callable[[Shell, Stretch, int], list[Chunk]]
    text: Callable[[Shell, Stretch], Text]
    pattern: Callable[[Shell, Stretch], tuple[str, Text]]
    number: Callable[[Shell, Stretch], tuple[int | None, Piece]]


def expand_parameter(shell: Shell, part: Parameter, inner: Expander) -> list[Chunk]:
    site, name, index = part.site, part.name, part.subscript
    subscript = name if name in "@*" else index.text if index else ""
    if name == "#":
        count = _count(shell.state.variables[ARGUMENTS], site)
        return _expand_indirect(shell, part, count, inner) if part.prefix == "!" else _emit(part, count)
    if part.prefix == "!" and part.operator in ("@", "*") and part.operand and not part.operand.text:
        names = [given(known) for known in sorted(shell.state.variables) if known.startswith(name)]
        return _emit_items(shell, part, names, part.operator, False)
    if subscript in ("@", "*"):
        return _expand_array(shell, part, subscript, inner)
    return _expand_single(shell, part, inner)


def _expand_single(shell: Shell, part: Parameter, inner: Expander) -> list[Chunk]:
    """A plain variable, or one item of an array."""
    site, name, index = part.site, part.name, part.subscript
    key, chosen_by = subscript_key(shell, name, index, inner) if index else (0, ())
    if chosen_by:
        part = part._replace(site=(site := site.saying("", chosen_by)))
    value, absent = ((site.unknown(),), False) if key is None else lookup(shell, name, site, key)
    if part.prefix == "!":
        return _expand_indirect(shell, part, value or (), inner)
    if part.operator.lstrip(":") in _ALTERNATIVES:
        chosen = _alternative(shell, part, value, absent, inner, key or 0)
        return _emit(part, value or (site,)) if chosen is None else chosen
    if value is None and "nounset" in shell.state.options:
        stop_on_unset(shell, name, site, "`set -u` is on", "unbound variable")
    value = value or (site,)
    if part.prefix == "#":
        length = site.saying(str(len(string(value))), value)
        return _emit(part, (length.unknown() if HOLE in string(value) else length,))
    return _emit(part, _transform(shell, part, value, inner) if part.operator else value)


def subscript_key(shell: Shell, name: str, index: Stretch, inner: Expander) -> tuple[int | str | None, Text]:
    """The key, or None if it is not known, and the text that it came from."""
    variable = shell.state.variables.get(resolve(shell, name))
    if variable and "A" in variable.flags:
        text = inner.text(shell, index)
        return None if HOLE in string(text) else string(text), text
    number, piece = inner.number(shell, index)
    return number, (piece,)


def _emit(part: Parameter, value: Text) -> list[Chunk]:
    kind = KEPT if part.quoted else SPLIT
    return [(piece, kind) for piece in value]


def _count(variable: Variable, site: Piece) -> Text:
    count = site.saying(str(len(variable.items)), *variable.items.values())
    if variable.assignment:
        return used_at(site, (count.unknown() if variable.vague else count,), "#", variable.assignment)
    return (count.unknown() if variable.vague else count.assuming() if variable.absent else count,)


def _expand_indirect(shell: Shell, part: Parameter, reference: Text, inner: Expander) -> list[Chunk]:
    site = part.site.saying("", reference)
    target = re.fullmatch(r"([A-Za-z_]\w*|\d{1,9})(?:\[([\w@*]+)\])?", string(reference))
    if not target:
        return _emit(part, (site.unknown(),))
    index = Stretch(Code(reference), *target.span(2)) if target[2] else None
    return expand_parameter(shell, part._replace(site=site, name=target[1], prefix="", subscript=index), inner)


def _expand_array(shell: Shell, part: Parameter, subscript: str, inner: Expander) -> list[Chunk]:
    site = part.site
    name = ARGUMENTS if part.name in "@*" else resolve(shell, part.name)
    variable = find(shell, name, site)
    if part.prefix == "#":
        return _emit(part, _count(array([], absent=True) if variable.absent and variable.vague else variable, site))
    values, vague = variable.values(), variable.vague
    if part.prefix == "!":
        values = [(site.unknown(name),)] if vague else [(site.saying(str(key)),) for key in variable.subscripts()]
    elif part.operator == ":" and part.operand:
        values, vague = _slice_array(shell, name, variable, part.operand, site, inner)
    elif part.operator.lstrip(":") in _ALTERNATIVES:
        if (chosen := _array_alternative(shell, part, variable, inner)) is not None:
            return chosen
    elif part.operator:
        values = [_transform(shell, part, value, inner) for value in values]
    values = [value if value[0].source.path else (site.saying(string(value), value),) for value in values]
    return _emit_items(shell, part, values, subscript, vague)


def _slice_array(
    shell: Shell, name: str, variable: Variable, operand: Stretch, site: Piece, inner: Expander
) -> tuple[list[Text], bool]:
    """The items of `${X[@]:offset:length}`, and whether an unknown one may stand for any number of items."""
    values = [given(shell.context.script), *variable.values()] if name == ARGUMENTS else variable.values()
    is_indexed = name != ARGUMENTS and "A" not in variable.flags
    indexes = sorted(map(int, variable.items)) if is_indexed else range(len(values))
    bounds, inputs = _bounds(shell, operand, indexes[-1] + 1 if indexes else 0, inner)
    if bounds is None or (variable.vague and bounds.start > 1):
        return [(site.saying("", inputs, *values).unknown(),)], True
    # In an array with gaps, the offset is an index and the length counts the items that are set.
    return values[bisect_left(indexes, bounds.start) :][: bounds.stop - bounds.start], variable.vague


def _array_alternative(shell: Shell, part: Parameter, variable: Variable, inner: Expander) -> list[Chunk] | None:
    """`${X[@]:-word}` and the like. None where the items themselves stand."""
    values = variable.values()
    whole = tuple(piece for value in values for piece in value) if values else None
    chosen = _alternative(shell, part, whole, variable.absent and (variable.vague or not values), inner, 0)
    return [] if not values and "+" in part.operator else chosen


def _emit_items(shell: Shell, part: Parameter, values: list[Text], subscript: str, vague: bool) -> list[Chunk]:
    is_joined = part.quoted and subscript == "*"
    gap = (part.site.saying(shell.separators()[:1] if subscript == "*" else " "), KEPT if is_joined else BREAK)
    chunks: list[Chunk] = []
    for value in values:
        is_open = vague and string(value) == HOLE
        chunks += [gap, *([(piece, SPLIT) for piece in value] if is_open else _emit(part, value))]
    return chunks[1:] or ([(part.site, KEPT)] if is_joined else [])


def _alternative(
    shell: Shell, part: Parameter, value: Text | None, absent: bool, inner: Expander, key: int | str
) -> list[Chunk] | None:
    """`${X:-word}`, `${X:=word}`, `${X:+word}` and `${X:?word}`. None where the value itself stands."""
    site, action, pieces = part.site, part.operator[-1], value or ()
    content = tested(pieces)
    is_missing = value is None or absent or (part.operator[0] == ":" and not content)
    if action == "+":
        if is_missing:
            return _emit(part, (site,))
        if content and not content.strip(HOLE):
            # A value that is wholly unknown may be empty.
            return _emit(part, (site.saying("", pieces).unknown(),))
        return _other_word(shell, part, False, inner, key)
    if not is_missing:
        return None
    is_assumed = absent or any(piece.lineage.unset or piece.lineage.assumed for piece in pieces)
    return _other_word(shell, part, is_assumed, inner, key)


def _other_word(shell: Shell, part: Parameter, is_assumed: bool, inner: Expander, key: int | str) -> list[Chunk]:
    """The word that stands in for the value. `is_assumed` says that the variable is only taken to be unset."""
    site, action = part.site, part.operator[-1]
    if action == "?" or part.operand is None:
        if not is_assumed:
            stop_on_unset(shell, part.name, site, "this expansion demands it", f"{part.name}: ")
        return _emit(part, (site.unknown(part.name),))
    chunks = inner.chunks(shell, part.operand, OPERAND if part.quoted else BARE) or _emit(part, (site,))
    if is_assumed:
        chunks = [(piece.assuming(), kind) for piece, kind in chunks]
    if action == "=" and part.name.isidentifier():
        shell.assign(part.name, tuple(piece for piece, _ in chunks), place([site]), key)
    return [(piece, SPLIT if kind == WRITTEN else kind) for piece, kind in chunks]


def _bounds(shell: Shell, operand: Stretch, size: int, inner: Expander) -> tuple[slice | None, Text]:
    """What `${X:offset:length}` keeps of `size` characters or items."""
    first, second = split_operand(operand, ":")
    offset, piece = inner.number(shell, first)
    length, other = inner.number(shell, second) if second else (size, piece)
    if offset is None or length is None:
        return None, (piece, other)
    start = offset if offset >= 0 else size + offset if size + offset >= 0 else size
    return slice(start, max(start, start + length if length >= 0 else size + length)), (piece, other)


def _transform(shell: Shell, part: Parameter, value: Text, inner: Expander) -> Text:
    site, operator, operand = part.site, part.operator, part.operand
    text = string(value)
    unknown = (site.saying("", value).unknown(),)
    if operand is None or text == HOLE:
        # An edit of nothing leaves nothing, so a variable that is never set still counts as empty.
        return value
    if operator == ":":
        bounds, inputs = _bounds(shell, operand, len(text), inner)
        if bounds is None or HOLE in text:
            return (site.saying("", value, inputs).unknown(),)
        return (site.saying(text[bounds], value, inputs),)
    if operator[0] in "^,@*":
        edit = _CASES.get(operator + operand.text)
        return (site.saying(edit(text), value),) if edit else unknown
    old, new = split_operand(operand, "/") if operator[0] == "/" else (operand, None)
    glob, inputs = inner.pattern(shell, old)
    if HOLE in glob:
        return (site.saying("", value, inputs).unknown(),)
    try:
        if operator[0] == "/":
            return _replace(
                value, occurrences(shell, text, operator, glob), inner.text(shell, new) if new else (), shell
            )
        start, end = trim(shell, text, operator, glob)
    except PatternError:
        return unknown
    # A hole might hold a longer or a shorter match, unless the match is settled in the known text beside it.
    settled = HOLE not in (text[start:end] if len(operator) == 2 else text[:start] + text[end:])
    return cut(value, start, end) if settled or HOLE in text[start:end] else unknown


def _replace(value: Text, spans: list[tuple[int, int]], new: Text, shell: Shell) -> Text:
    check_length(len(spans) * (len(string(new)) + len(new)))
    shell.steps += len(spans) // 8
    code = Code(value)
    pieces: list[Piece] = []
    position = 0
    for start, end in spans:
        kept = code.cut(position, start)
        pieces += [*kept, *([kept[-1].saying(string(new), new)] if " " not in string(new).strip() else new)]
        position = end
    return (*pieces, *code.cut(position, len(code.text)))


def single_quoted(text: str) -> str:
    return "'" + text.replace("'", "'\\''") + "'"


_CASES: dict[str, Callable[[str], str]] = {
    "^^": str.upper,
    ",,": str.lower,
    "^": lambda text: text[:1].upper() + text[1:],
    ",": lambda text: text[:1].lower() + text[1:],
    "@U": str.upper,
    "@L": str.lower,
    "@Q": single_quoted,
}
