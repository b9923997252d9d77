"""Flags of programs whose settings are known only in part."""

from __future__ import annotations

from collections.abc import Collection

from analyzer.findings import Failure
from analyzer.python.program import Program
from analyzer.settings.checker.command import check_command
from analyzer.settings.flags import Arity, Flags
from analyzer.settings.schema import Kind, Schema, Setting
from analyzer.source import HOLE

UNRECOGNISED = "unrecognized arguments:"
# A value may be left out of each, so that only the check of the script's own parser objects to one that is.
_NARGS: dict[Arity, int | str] = {Arity.SWITCH: 0, Arity.ONE: "?", Arity.OPTIONAL: "?", Arity.MANY: "*"}


def own_settings(entry: Program | None, schema: Schema) -> list[Setting]:
    """The entry script's own flags, to be read beside those of a framework's schema."""
    flags = entry.own_flags if entry else {}
    settings = [Setting(key, nargs=_NARGS[flag.arity]) for key, flag in flags.items()]
    # A name of one letter is a short flag.
    return [
        one._replace(spellings=(*schema.spellings(one), f"-{one.name}")) if len(one.name) == 1 else one
        for one in settings
    ]


def check_whole_numbers(flags: Flags, keys: Collection[str]) -> list[Failure]:
    """For a program of which only these flags' types are known."""
    given = tuple(flag for flag in flags.flags if flag.key in keys)
    schema = Schema("", tuple(Setting(flag.key, Kind.INT, spellings=(flag.spelling,)) for flag in given))
    return check_command(Flags(given, (), ()), schema).failures()


def hidden_flags(flags: Flags) -> tuple[str, ...]:
    """What is needed to read the words, such as `$OPTIONS`, that may hold more flags."""
    return tuple(dict.fromkeys(need for word in flags.opaque if word.text == HOLE for need in word.needs))
