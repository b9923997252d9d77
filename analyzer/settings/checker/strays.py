"""Words of a command line that no flag and no positional argument takes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from analyzer.findings import Edit, Failure, Finding, Fix, Location, locate
from analyzer.settings.checker.verdict import Refusal
from analyzer.settings.checker.wording import refusal_signatures
from analyzer.settings.flags import Flag, Flags
from analyzer.settings.rules import UNKNOWN_SETTING
from analyzer.settings.schema import Schema
from analyzer.shell.model import Word


def check_stray(left_over: Sequence[Word], flags: Flags, schema: Schema) -> Iterator[Refusal]:
    """Only the first is reported, since the others mostly have the same cause."""
    if not left_over or not left_over[0].known or schema.ignores_unknown:
        return
    word = left_over[0]
    before = flags.preceding.get(word)
    # Where the list is not whole, a word before the first flag may be a positional argument of the program's own.
    if not before and not schema.is_whole:
        return
    # The rest of a placeholder such as `{batch size}`.
    if before and before.words and re.fullmatch(r"[<{][A-Za-z]+", before.words[-1].text):
        return
    finding = (before and _split_variable(word, before)) or _stray(word, before, schema)
    yield Refusal(Failure(finding, refusal_signatures(word.text), certain=schema.is_whole))


def _split_variable(word: Word, flag: Flag) -> Finding | None:
    """For a flag whose value is one variable without quotes, which bash has split at its blanks."""
    span = flag.word.span
    pattern = rf"{re.escape(flag.spelling)}(?:=|\s+)(\$(\w+)|\$\{{(\w+)\}})(?=\s|$)"
    match = re.compile(pattern).match(span.text, span.column - 1)
    name = match and (match[2] or match[3])
    if not match or name not in word.variables or not flag.words:
        return None
    use = span._replace(column=match.start(1) + 1, end_line=span.line, end_column=match.end(1) + 1)
    # A variable that holds further flags is meant to be split.
    holds_flags = re.search(r"\s--\w", word.span.text)
    fixes = () if holds_flags else (Fix(f"quote {match[1]}", (Edit(use, f'"{match[1]}"'),), is_safe=True),)
    return UNKNOWN_SETTING.finding(
        f"{match[1]} is not quoted, so it splits into words, and `{word.text}` belongs to no flag",
        [
            Location(use),
            *(Location(at.span, "set here") for at in locate(word.value()) if not at.span.shares_line(use)),
        ],
        [f'write "{match[1]}"'],
        subject=word.text,
        fixes=fixes,
    )


def _stray(word: Word, before: Flag | None, schema: Schema) -> Finding:
    name, equals, value = word.text.partition("=")
    if equals and name in schema and (spellings := schema.spellings(schema.settings[name][-1])):
        help = f"write {max(spellings, key=len)} {value}"
    elif before and not before.words:
        help = "a switch takes no value: give it or leave it out"
    else:
        help = "quote a value that holds blanks"
    places = locate(word.value()) + ([Location(before.word.span, "the flag before it")] if before else [])
    return UNKNOWN_SETTING.finding(f"the argument `{word.text}` belongs to no flag", places, [help], subject=word.text)
