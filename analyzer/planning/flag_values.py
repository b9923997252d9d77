"""The values that plain argparse refuses, for programs whose flags' kinds are known."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from analyzer.findings import Failure, Location
from analyzer.planning.errors import INVALID_VALUE, UNKNOWN_SETTING, failure
from analyzer.settings.flags import Arity, Flag, Flags
from analyzer.source import HOLE

# A flag's kind is one of these, `int`, `float` or `text`.
_ARITIES = {"switch": Arity.SWITCH, "list": Arity.MANY}
_NUMBERS: dict[str, tuple[type[int] | type[float], str]] = {
    "int": (int, "a whole number"),
    "float": (float, "a number"),
}
UNRECOGNISED = "unrecognized arguments:"


def arity(kind: str) -> Arity:
    return _ARITIES.get(kind, Arity.ONE)


def refused_value(flag: Flag, kind: str) -> Iterator[Failure]:
    value, text = flag.value(), flag.value().data
    if kind != "switch" and not flag.words:
        message, signatures, help = (
            f"{flag.spelling} needs a value",
            [f"{flag.spelling}: expected"],
            "is a variable empty?",
        )
    elif kind in _NUMBERS and isinstance(text, str) and not parses(_NUMBERS[kind][0], text):
        message, signatures = (
            f"{flag.spelling} takes {_NUMBERS[kind][1]}, not `{text}`",
            [f"invalid {kind} value: {text!r}"],
        )
        help = f"write {int(float(text))}" if re.fullmatch(r"\d{1,9}(\.0*|e\+?\d)", text) else ""
    else:
        return
    yield failure(INVALID_VALUE, message, [value], signatures, help=filter(None, [help]))._replace(values=())


def check_whole_numbers(flags: Flags, keys: Collection[str]) -> list[Failure]:
    """For a program of which only these flags' kinds are known."""
    return [found for flag in flags.flags if flag.key in keys for found in refused_value(flag, "int")]


def hidden_flags(flags: Flags) -> tuple[str, ...]:
    """What is needed to read the words, such as `$OPTIONS`, that may hold more flags."""
    return tuple(dict.fromkeys(need for word in flags.opaque if word.text == HOLE for need in word.needs))


def stray_word(flags: Flags) -> Iterator[Failure]:
    """The first word that no flag takes. One that follows an unknown word may be its value."""
    for word in flags.positionals[:1]:
        if word.known and not flags.opaque:
            is_truth = word.text.lower() in ("true", "false")
            help = "a switch takes no value: give it or leave it out" if is_truth else "quote a value that holds blanks"
            message = f"the argument `{word.text}` belongs to no flag"
            finding = UNKNOWN_SETTING.finding(message, [Location(word.span)], [help], subject=word.text)
            yield Failure(finding, (f"{UNRECOGNISED} {word.text}",))


def parses(kind: type[int] | type[float], text: str) -> bool:
    try:
        kind(text)
    except ValueError:
        # A placeholder such as `<steps>` is there to be filled in.
        return bool(re.search(r"[<{].*[>}]", text))
    return True
