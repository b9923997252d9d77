"""What all parsers of a command line share: its words, and the record of a parse."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from itertools import takewhile
from typing import TYPE_CHECKING, NamedTuple

from analyzer.python.libraries.system import Argument, argv
from analyzer.python.limits import (
    MAX_STEPS_AFTER_PARSING,
    MAX_STEPS_TO_WORKERS,
    MAX_SURVEY_STEPS_AFTER_PARSING,
    MAX_SURVEY_STEPS_TO_TRAINER,
)
from analyzer.python.runtime.containers import Container, Dict, Sequence
from analyzer.python.runtime.merging import Items
from analyzer.python.runtime.objects import Thing, Unknown, is_none, scalar
from analyzer.settings.checker.verdict import Verdict
from analyzer.settings.flags import Flags
from analyzer.settings.schema import Schema
from analyzer.shell.model import Word
from analyzer.source import HOLE, Span
from analyzer.values import Origin, Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine
    from analyzer.settings.hydra.config import HydraApp

_KNOWN_FOR_EACH_UNKNOWN = 4


class Leftovers(Sequence):
    """The words that a parser passes over. It notices whether the program looks at them."""

    def __init__(self, words: Iterable[Word]) -> None:
        self.words = tuple(words)
        self.is_used = False
        super().__init__(map(Argument, self.words))

    @property
    def content(self) -> Items:
        self.is_used = True
        return super().content

    def escape(self, m: Machine, callee: Unknown) -> None:
        self.is_used = self.is_used or callee.last_name not in ("print", "info", "debug")


class Parsed(NamedTuple):
    """The event of reading the command line, or a config against the project's own declarations."""

    # `ArgumentParser`, `HfArgumentParser`, `TrlParser`, `tyro`, `fire`, `hydra` and so on.
    parser: str
    # The project's own declarations.
    schema: Schema
    verdict: Verdict
    flags: Flags = Flags((), (), ())
    # Where the values went.
    holders: Collection[Dict] = ()
    leftovers: Leftovers | None = None
    # The libraries' dataclasses whose fields the parser takes too, such as `TrainingArguments`.
    library_classes: frozenset[str] = frozenset()
    # The flags that are given a word such as `False`, which `type=bool` reads as true, with that declaration.
    misread: tuple[tuple[Value, Span], ...] = ()
    # Under Hydra: what `@hydra.main` is given.
    app: HydraApp | None = None
    # Whether every run gets to it.
    is_sure: bool = True


def record_parse(m: Machine, parsed: Parsed) -> None:
    """What a parser refuses surely stops the launch only if the parser surely runs, and its exit is not caught."""
    is_caught = any(not handler.isdisjoint(("SystemExit", "BaseException")) for handler in m.handlers)
    if m.conditions or m.loops or m.stops or is_caught:
        is_likely = not is_caught and not m.loops and _fits_command(parsed.flags)
        parsed = parsed._replace(verdict=parsed.verdict.uncertain() if is_likely else Verdict(), is_sure=False)
    m.record(parsed)
    # A parser that leaves words over is often followed by the real one.
    is_last = parsed.leftovers is None or not parsed.leftovers.words
    if m.has_known_loop:
        after_hydra = MAX_SURVEY_STEPS_AFTER_PARSING if m.invocation.is_survey else MAX_STEPS_TO_WORKERS
        m.want_only(after_hydra if parsed.parser == "hydra" else MAX_STEPS_AFTER_PARSING)
    elif m.invocation.is_survey and parsed.library_classes:
        m.want_only(MAX_SURVEY_STEPS_TO_TRAINER)
    elif m.invocation.is_survey and is_last and not m.imports.main.scope.code.names_trainer:
        m.want_only(MAX_SURVEY_STEPS_AFTER_PARSING)


def _fits_command(flags: Flags) -> bool:
    """Whether a parser knows so many of the flags that the command was plainly written for it."""
    known = [flag for flag in flags.flags if flag.known]
    return len(known) >= _KNOWN_FOR_EACH_UNKNOWN * max(len(flags.flags) - len(known), 1)


def words_of(m: Machine, given: Thing) -> list[Word]:
    """A list of arguments, or by default those in `sys.argv`. What is not known is a word that may be anything."""
    source = argv(m) if is_none(given) else given
    if isinstance(source, Sequence):
        items, is_open = source.content
    else:
        known = m.elements(source)
        items, is_open = tuple(known or ()), known is None
    words = [_word(m, item) for item in (items[1:] if is_none(given) else items)]
    return [*words, Word(HOLE, m.here, needs=m.unknown().needs)] if is_open else words


def _word(m: Machine, item: Thing) -> Word:
    if isinstance(item, Argument):
        return item.word
    value = scalar(item)
    span, *trail = next((leaf.spans for leaf in value.leaves() if leaf.spans), (m.here,))
    # A parser's subclass may respell a flag, which is still the launch's own.
    dashed = str(value.data).replace("_", "-")
    written = (
        word for word in m.invocation.arguments if dashed.startswith("--") and word.text.replace("_", "-") == dashed
    )
    if value.known and (word := next(written, None)):
        return word._replace(text=str(value.data))
    start = value.operands if value.operation == "text" else ()
    known_start = "".join(str(part.data) for part in takewhile(lambda part: part.known, start))
    return Word(str(value.data) if value.known else known_start + HOLE, span, tuple(trail), value.needs)


def as_given(thing: Thing, written: Value, key: str) -> Thing:
    """What a parser made of some words, as the setting that they are."""
    if isinstance(thing, Value):
        plain = written.but(data=thing.data, known=thing.known, key=key, operation="", operands=())
        return plain if thing.known else plain.but(needs=written.needs or thing.needs, operation="argument")
    if isinstance(thing, Container) and thing.source is None:
        thing.source = written.but(data="", known=True, key=key)
    return thing


def as_default(thing: Thing, key: str, span: Span) -> Thing:
    if not isinstance(thing, Value) or (thing.operands and any(leaf.key for leaf in thing.leaves())):
        return thing
    if thing.key or thing.rests_on(Origin.ASSUMED):
        return thing.but(key=key)
    if not thing.known:
        return thing
    return Value(thing.data, Origin.DEFAULT, thing.spans or (span,), key)


def hidden_by(flags: Flags) -> Value | None:
    """If some words are not known, they may give any setting that is absent."""
    unknown = [*flags.opaque, *(flag.word for flag in flags.flags if HOLE in flag.spelling)]
    return Value.unknown(*(need for word in unknown for need in word.needs)) if unknown else None


def note_settings(m: Machine, holder: Dict) -> None:
    holder.names_settings = True
    for content in holder.entries.values():
        if isinstance(content, Value):
            m.note_setting(content)
