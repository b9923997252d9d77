"""util-linux's `getopt`, which rewrites a script's arguments for `eval set --`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from analyzer.shell.expansion.parameters import single_quoted
from analyzer.shell.tools.filters import Call, UnsupportedError

_OWN_OPTIONS = {"-o": "o", "--options": "o", "-l": "l", "--long": "l", "--longoptions": "l", "-n": "n", "--name": "n"}


def getopt(call: Call) -> str:
    """Only arguments that it accepts are evaluated."""
    words = iter(field.text for field in call.fields[1:])
    own: dict[str, list[str]] = {"o": [], "l": [], "n": []}
    for word in words:
        if word == "--":
            break
        name, equals, attached = word.partition("=")
        if name not in _OWN_OPTIONS:
            raise UnsupportedError
        own[_OWN_OPTIONS[name]].append(attached if equals else _value(words))
    letters, names = "".join(own["o"]), " ".join(own["l"]).replace(",", " ").split()
    if not own["o"] or letters.startswith(("+", "-")) or any("::" in text for text in (letters, *names)):
        raise UnsupportedError
    takes_value = {name.rstrip(":"): name.endswith(":") for name in names}
    options: list[str] = []
    operands: list[str] = []
    for word in words:
        if word == "--":
            operands += words
        elif word.startswith("--"):
            options += _long_option(word, takes_value, words)
        elif word.startswith("-") and word != "-":
            options += _short_options(word, letters, words)
        else:
            operands.append(word)
    return " " + " ".join([*options, "--", *map(single_quoted, operands)]) + "\n"


def _value(words: Iterator[str]) -> str:
    if (value := next(words, None)) is None:
        raise UnsupportedError
    return value


def _long_option(word: str, takes_value: Mapping[str, bool], words: Iterator[str]) -> list[str]:
    typed, equals, attached = word[2:].partition("=")
    names = [typed] if typed in takes_value else [name for name in takes_value if name.startswith(typed)]
    if len(names) != 1 or (equals and not takes_value[names[0]]):
        raise UnsupportedError
    value = [single_quoted(attached if equals else _value(words))] if takes_value[names[0]] else []
    return [f"--{names[0]}", *value]


def _short_options(word: str, letters: str, words: Iterator[str]) -> Iterator[str]:
    for end, letter in enumerate(word[1:], 2):
        if letter == ":" or letter not in letters:
            raise UnsupportedError
        yield f"-{letter}"
        if f"{letter}:" in letters:
            yield single_quoted(word[end:] or _value(words))
            return
