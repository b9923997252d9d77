"""A command line against a Schema, read as argparse reads it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import partial

from analyzer.findings import Finding, Location
from analyzer.settings.checker import wording
from analyzer.settings.checker.history import check_declared, check_unknown, grouped
from analyzer.settings.checker.strays import check_stray
from analyzer.settings.checker.values import objection_to_words
from analyzer.settings.checker.verdict import Refusal, Verdict
from analyzer.settings.checker.wording import Given
from analyzer.settings.flags import UNLIMITED, Flag, Flags, Identity, split_flags
from analyzer.settings.schema import Schema, Setting, is_in_every_release
from analyzer.shell.model import Word
from analyzer.source import HOLE, Span


def read_command(words: Sequence[Word], schema: Schema, *, stop_at_positional: bool = False) -> Flags:
    """Splits words into flags, each under its setting's name. An unknown flag takes the words up to the next flag."""
    return split_flags(words, partial(_identify, schema), stop_at_positional)


def declarations_of(flag: Flag, schema: Schema) -> list[Setting]:
    """What a flag from `read_command` stands for, the one in force last. Empty if the parser does not know it."""
    return schema.matching(flag.spelling) or _glued(schema, flag.spelling)


def bind_positionals(flags: Flags, schema: Schema) -> tuple[list[tuple[Setting, Sequence[Word]]], Sequence[Word]]:
    """The words that each positional setting takes, and those that are left over."""
    settings = [setting for setting in schema.declarations if setting.is_positional]
    bound: list[tuple[Setting, Sequence[Word]]] = []
    words: Sequence[Word] = flags.positionals
    for index, setting in enumerate(settings):
        spare = len(words) - sum(map(_least_words, settings[index + 1 :]))
        count = max(min(_most_words(setting), spare), _least_words(setting))
        bound.append((setting, words[:count]))
        words = words[count:]
    return bound, words


def check_command(
    flags: Flags,
    schema: Schema,
    *,
    at: Span | None = None,
    supplied: Collection[str] = (),
    written: Collection[str] = (),
) -> Verdict:
    """Checks what `read_command` gave.

    A missing setting is reported at `at`, the program's name, and not at all without it. `supplied` are the settings
    that come from elsewhere, such as a recipe. `written` are the command's other flags, where `flags` holds only some.
    """
    written = {*written, *flags.spellings}
    named = [flag for flag in flags.flags if HOLE not in flag.spelling]
    found = [one for flag in named for one in _check_flag(flag, schema, written)]
    # A word that is not known may hold any flags, and the words after it may be their values.
    if not flags.opaque:
        bound, left_over = bind_positionals(flags, schema)
        found += _check_positionals(bound, schema)
        found += check_stray(left_over, flags, schema)
        if at and len(named) == len(flags.flags):
            given = {*supplied, *(flag.key for flag in flags.flags if flag.known)}
            found += _check_required(schema, given | {setting.name for setting, words in bound if words}, at)
    return Verdict.of(grouped(found))


def _identify(schema: Schema, spelling: str) -> Identity:
    if settings := schema.matching(spelling):
        takes_rest = settings[-1].nargs == "..."
        return Identity(settings[-1].name, max(map(_most_words, settings)), True, takes_rest=takes_rest)
    if settings := _glued(schema, spelling):
        return Identity(settings[-1].name, 0, True, attached=spelling[2:] if settings[-1].nargs else "")
    return Identity(spelling.lstrip("-").replace("-", "_"), UNLIMITED, False)


def _glued(schema: Schema, spelling: str) -> list[Setting]:
    """A one-letter flag may have its value, or more such flags, glued to it."""
    return [] if spelling.startswith("--") else schema.flags.get(spelling[:2], [])


def _most_words(setting: Setting) -> int:
    return setting.nargs if isinstance(setting.nargs, int) else 1 if setting.nargs == "?" else UNLIMITED


def _least_words(setting: Setting) -> int:
    return setting.nargs if isinstance(setting.nargs, int) else 1 if setting.nargs == "+" else 0


def _check_flag(flag: Flag, schema: Schema, written: Collection[str]) -> Iterator[Refusal | Finding]:
    given = Given(flag.key, flag.spelling, flag.value())
    exact = schema.flags.get(flag.spelling, [])
    completions = [] if is_in_every_release(exact) else schema.completions(flag.spelling)
    longer = [setting for spelling in completions for setting in schema.flags[spelling]]
    if not exact and not longer:
        exact = _glued(schema, flag.spelling)
    if not exact and not longer:
        if flag.spelling not in ("-h", "--help"):
            yield from check_unknown(given, schema, schema.flags.keys(), written)
    # Where the list is not whole, what looks like an abbreviation may be a flag of the program's own.
    elif exact or schema.is_whole:
        judge = partial(objection_to_words, spelling=flag.spelling, words=flag.words)
        yield from check_declared(given, schema, exact, longer, judge)


def _check_positionals(bound: Sequence[tuple[Setting, Sequence[Word]]], schema: Schema) -> Iterator[Refusal]:
    for setting, words in bound:
        if words and (objection := objection_to_words(setting, setting.name, words)):
            yield Refusal(wording.invalid(Given(setting.name, setting.name, words[0].value()), schema, objection))


def _check_required(schema: Schema, given: Collection[str], at: Span) -> Iterator[Refusal]:
    """Only what every release requires."""
    absent = [
        settings[-1]
        for name, settings in schema.settings.items()
        if name not in given and all(map(_is_required, settings)) and is_in_every_release(settings)
    ]
    if absent:
        names = [max(schema.spellings(setting), key=len, default=setting.name) for setting in absent]
        yield Refusal(wording.missing(names, schema, [Location(at)], certain=True))


def _is_required(setting: Setting) -> bool:
    return setting.is_required or (setting.is_positional and _least_words(setting) > 0)
