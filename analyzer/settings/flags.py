"""Command-line flags, read the way argparse reads them."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from enum import Enum
from typing import NamedTuple

from analyzer.settings.store import Settings
from analyzer.shell.model import Word
from analyzer.source import HOLE
from analyzer.values import Origin, Value

_NEGATIVE_NUMBER = re.compile(r"-\d+$|-\d*\.\d+$")


class Arity(Enum):
    SWITCH = "takes no value"
    ONE = "takes one value"
    OPTIONAL = "takes a value or none"
    MANY = "takes the words up to the next flag"


UNLIMITED = 10**9
_MOST_WORDS = {Arity.SWITCH: 0, Arity.ONE: 1, Arity.OPTIONAL: 1, Arity.MANY: UNLIMITED}


class Identity(NamedTuple):
    """What a parser takes a flag for."""

    key: str
    most_words: int
    is_known: bool
    # The value that is glued to a one-letter flag, as in `-b32`.
    attached: str = ""
    # Whether it takes all the words after it, flags too.
    takes_rest: bool = False


class Flag(NamedTuple):
    # The setting's name if the parser knows the flag. Otherwise the flag as written, with underscores for dashes.
    key: str
    word: Word
    # Its values. For `--key=value`, the part of the flag's own word after the `=`.
    words: tuple[Word, ...]
    known: bool

    @property
    def spelling(self) -> str:
        return self.word.text.partition("=")[0]

    def value(self) -> Value:
        """True for a bare flag, a text for one word, and a list for several."""
        span = self.word.span
        if not self.words:
            return Value(True, Origin.DECLARED, (span,), self.key)
        values = [word.value(key=self.key) for word in self.words]
        for word in self.words:
            span = span.through(word.span)
        elsewhere = (place for value in values for place in value.spans if not place.shares_line(span))
        spans = (span, *dict.fromkeys(elsewhere))
        return values[0].but(spans=spans) if len(values) == 1 else Value(values, Origin.DECLARED, spans, self.key)


class Flags(NamedTuple):
    flags: tuple[Flag, ...]
    # Words that belong to no flag. With `stop_at_positional`, the first such word and everything after it.
    positionals: tuple[Word, ...]
    # Words that begin with an unknown part and stand where a flag could: they may hold any flags, or none.
    opaque: tuple[Word, ...]
    # For each positional word that follows a flag, the last flag before it.
    preceding: Mapping[Word, Flag] = {}

    @property
    def spellings(self) -> set[str]:
        return {flag.spelling for flag in self.flags}

    def settings(self) -> Settings:
        settings = Settings()
        for flag in self.flags:
            settings.put(flag.key, flag.value())
        return settings


def is_flag(word: Word) -> bool:
    text = word.text
    if len(text) < 2 or text[0] != "-" or _NEGATIVE_NUMBER.match(text):
        return False
    return " " not in text.partition("=")[0]


def read_flags(
    words: Sequence[Word],
    known: Mapping[str, Arity],
    *,
    aliases: Mapping[str, str] | None = None,
    abbreviations: bool = True,
    others: Arity = Arity.MANY,
    stop_at_positional: bool = False,
) -> Flags:
    """Splits words into flags.

    Keys of `known` have underscores, and match dashes too; a caller that must tell them apart reads Flag.spelling.
    `aliases` give the key for other names, such as `m` for `module`. `others` is the arity of an unknown flag.
    """

    def identify(spelling: str) -> Identity:
        name = spelling.lstrip("-").replace("-", "_")
        key = _resolve(name, known, aliases or {}, abbreviations and spelling.startswith("--"))
        return Identity(key, _MOST_WORDS[known.get(key, others)], key in known)

    return split_flags(words, identify, stop_at_positional)


def split_flags(words: Sequence[Word], identify: Callable[[str], Identity], stop_at_positional: bool) -> Flags:
    """`identify` is given each flag as it is typed, up to any `=`."""
    flags: list[Flag] = []
    positionals: list[Word] = []
    opaque: list[Word] = []
    preceding: dict[Word, Flag] = {}
    index = 0
    while index < len(words):
        word = words[index]
        index += 1
        if word.text == "--":
            positionals += words[index:]
            break
        if word.text == HOLE or (word.text.startswith(HOLE) and not stop_at_positional):
            opaque.append(word)
        elif is_flag(word):
            spelling, equals, attached = word.text.partition("=")
            identity = identify(spelling)
            if equals or identity.attached:
                text = identity.attached + equals + attached if identity.attached else attached
                taken: tuple[Word, ...] = (word._replace(text=text),)
            else:
                taken = _values(words, index, identity)
                index += len(taken)
            flags.append(Flag(identity.key, word, taken, identity.is_known))
        elif stop_at_positional:
            positionals += words[index - 1 :]
            break
        else:
            positionals.append(word)
            if flags:
                preceding[word] = flags[-1]
    return Flags(tuple(flags), tuple(positionals), tuple(opaque), preceding)


def _resolve(name: str, known: Collection[str], aliases: Mapping[str, str], abbreviations: bool) -> str:
    name = aliases.get(name, name)
    if name in known or not abbreviations:
        return name
    longer = [key for key in known if key.startswith(name)]
    return longer[0] if len(longer) == 1 else name


def _values(words: Sequence[Word], start: int, identity: Identity) -> tuple[Word, ...]:
    if identity.takes_rest:
        return tuple(words[start:])
    end = start
    while end < len(words) and end - start < identity.most_words and not is_flag(words[end]):
        end += 1
    return tuple(words[start:end])
