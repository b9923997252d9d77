"""Words to arguments: expansion, splitting and quote removal."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable

from analyzer.shell.expansion.arithmetic import calculate
from analyzer.shell.expansion.parameters import BREAK, KEPT, SPLIT, WRITTEN, Chunk, Expander, expand_parameter
from analyzer.shell.expansion.patterns import escape_glob
from analyzer.shell.expansion.variables import lookup
from analyzer.shell.lazy import lazy_pattern
from analyzer.shell.limits import LIMIT_STEPS, LimitError, check_count, check_length
from analyzer.shell.runtime.machine import Shell
from analyzer.shell.syntax.parser import parse
from analyzer.shell.syntax.word_parts import BARE, QUOTED, Literal, Parameter, Part, Substitution, parts_of
from analyzer.shell.text import Code, Field, Piece, Stretch, Text, cut, string, tested, used_at
from analyzer.source import HOLE

_PLAIN = lazy_pattern(r"""[^\\'"`$<>{~*?]+""")


def expand_words(shell: Shell, words: Iterable[Stretch], listing: bool = False) -> list[Field]:
    """With `listing`, a pattern such as `*.yaml` stands for files that are not known; otherwise it stays literal."""
    fields: list[Field] = []
    for word in words:
        code, start, end = word
        if plain := _PLAIN.fullmatch(code.text, start, end):
            fields.append(Field(plain[0], code.cut(start, end), word, True, plain[0] == HOLE))
            continue
        try:
            fields += _expand_word(shell, word, listing)
        except LimitError as error:
            fields.append(Field(HOLE, _given_up(shell, word, error), word, True, True))
    shell.steps += len(fields) // 3
    return fields


def _expand_word(shell: Shell, word: Stretch, listing: bool) -> list[Field]:
    variants = [parts_of(word)]
    if any(isinstance(part, Literal) and not part.quoted and "{" in part.piece.text for part in variants[0]):
        from analyzer.shell.expansion.braces import expand_braces

        variants = expand_braces(variants[0])
    groups: list[list[Chunk]] = []
    for parts in variants:
        groups += _split(_chunks(shell, parts), shell.separators())
        check_count(len(groups))
        if len(variants) > 1 and shell.out_of_steps(word):
            return [Field(HOLE, (word.site.unknown(),), word, True, True)]
    fields = []
    for group in groups:
        globbed = listing and any(kind != KEPT and "*" in piece.text for piece, kind in group)
        pieces = tuple([piece for piece, _ in group])
        if globbed:
            pieces = (word.site.unknown(f"the files {string(pieces)}").saying(string(pieces).replace("*", HOLE)),)
        text = string(pieces)
        vague = globbed or (text == HOLE and any(kind == SPLIT for _, kind in group))
        fields.append(Field(text, pieces, word, len(groups) == 1, vague))
    return fields


def expand_text(shell: Shell, stretch: Stretch, mode: int = BARE) -> Text:
    """The expansion as one text, as an assignment gets it."""
    try:
        return tuple([piece for piece, _ in _stretch_chunks(shell, stretch, mode)]) or (stretch.site,)
    except LimitError as error:
        return _given_up(shell, stretch, error)


def _given_up(shell: Shell, stretch: Stretch, error: LimitError) -> Text:
    shell.steps += LIMIT_STEPS
    shell.note_limit(str(error), stretch.span)
    return (stretch.site.unknown(stretch.text[:40]),)


def expand_pattern(shell: Shell, stretch: Stretch, escape: Callable[[str], str] = escape_glob) -> tuple[str, Text]:
    """A pattern in which the quoted parts match only themselves, and the text that it was made from."""
    chunks = _stretch_chunks(shell, stretch, BARE)
    pattern = "".join([escape(tested([piece])) if kind == KEPT else tested([piece]) for piece, kind in chunks])
    return pattern, tuple([piece for piece, _ in chunks])


def expand_number(shell: Shell, stretch: Stretch, site: Piece | None = None) -> tuple[int | None, Piece]:
    return calculate(shell, expand_text(shell, stretch, QUOTED), site or stretch.site)


def substitute(shell: Shell, code: Code, site: Piece) -> Text:
    """All that the commands print."""
    state = shell.snapshot()
    state.output, state.options = (), state.options - {"errexit"}
    block = parse(code, shell.own_commands)
    if redirect := re.fullmatch(r"\s*<\s*(\S+)\s*", code.text):
        path = expand_text(shell, Stretch(code, *redirect.span(1)))
        file = shell.read(string(path))
        return file.pieces if file else (site.unknown(string(path)),)
    return shell.subshell(lambda: shell.run(block), site, state).output or ()


def _stretch_chunks(shell: Shell, stretch: Stretch, mode: int) -> list[Chunk]:
    return _chunks(shell, parts_of(stretch, mode))


EXPANDER = Expander(_stretch_chunks, expand_text, expand_pattern, expand_number)


def _chunks(shell: Shell, parts: list[Part]) -> list[Chunk]:
    chunks: list[Chunk] = []
    length = 0
    for part in parts:
        if isinstance(part, Literal):
            new = [(part.piece, KEPT if part.quoted else WRITTEN)]
            if not chunks and not part.quoted and (tilde := re.match(r"~(?:$|([a-z]\w*)?(?=/))", part.piece.text)):
                site = part.piece.cut(0, tilde.end())
                home = (None if tilde[1] else lookup(shell, "HOME", site)[0]) or (site.unknown("HOME"),)
                new = [(piece, KEPT) for piece in (*home, part.piece.cut(tilde.end(), len(part.piece.text)))]
        elif isinstance(part, Parameter):
            new = expand_parameter(shell, part, EXPANDER)
        else:
            if isinstance(part, Substitution):
                output = substitute(shell, part.code, part.site)
                value = used_at(part.site, cut(output, 0, len(string(output).rstrip("\n"))))
            else:
                value = (expand_number(shell, part.expression, part.site)[1],)
            new = [(piece, KEPT if part.quoted else SPLIT) for piece in value]
        chunks += new
        length += sum([len(piece.text) + 1 for piece, _ in new])
        check_length(length)
    shell.steps += len(chunks) // 4 + length // 5000
    return chunks


def _split(chunks: list[Chunk], separators: str) -> list[list[Chunk]]:
    groups: list[list[Chunk]] = []
    group: list[Chunk] = []
    after_blank = False
    for chunk in chunks:
        piece, kind = chunk
        if kind == BREAK:
            groups += [group] if group else []
            group = []
        elif kind != SPLIT or not separators:
            if piece.text or kind == KEPT:
                group.append(chunk)
        else:
            for run in re.finditer(f"([^{re.escape(separators)}]+)|.", piece.text, re.S):
                if run[1]:
                    group.append((piece.cut(*run.span()), kind))
                    continue
                is_blank = run[0] in " \t\n"
                # Blanks next to another separator are part of it.
                if group or not (is_blank or after_blank):
                    groups.append(group or [(piece.cut(0, 0), KEPT)])
                    check_count(len(groups))
                after_blank = is_blank and (bool(group) or after_blank)
                group = []
    return [*groups, group] if group else groups
