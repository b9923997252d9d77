"""Flags that have lost a dash or a blank."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from analyzer.findings import Example, Failure, Location, Rule, Severity
from analyzer.launch.checks.arguments import respelling
from analyzer.launch.model import Launch
from analyzer.repository import Repository
from analyzer.shell.model import Word
from analyzer.source import HOLE

_LAUNCH = "torchrun train.py --output_dir out --num_train_epochs 1 {}\n"
MISTYPED_FLAG = Rule(
    "mistyped-flag",
    Severity.ERROR,
    "A flag has lost a dash or a blank",
    "A long flag has one dash or three, or is glued to a value. Parsers refuse such a word, or drop it with the setting"
    " that it was meant to give. A flag with one dash is left alone if the project's Python spells it that way.",
    fires=Example(_LAUNCH.format("-learning_rate 1e-5")),
    quiet=Example(_LAUNCH.format("--learning_rate 1e-5")),
)


class _Typo(NamedTuple):
    cause: str
    written: str
    meant: str


def mistyped_flags(launch: Launch) -> Iterator[Failure]:
    words = launch.arguments
    long_flags = sum(bool(re.match(r"--\w", word.text)) for word in words)
    for word in words if long_flags else ():
        if typo := _glued(word) or (_wrong_dashes(word, launch) if long_flags > 1 else None):
            shown = word.text.replace(HOLE, "…")
            finding = MISTYPED_FLAG.finding(
                f"{typo.cause}, so the program cannot read `{shown}`",
                [Location(word.span)],
                [f"write {typo.meant}"],
                Severity.WARNING,
                shown.partition("=")[0],
                respelling([word.span._replace(column=1, end_line=0)], typo.written, typo.meant, is_safe=True),
            )
            yield Failure(finding, (f"'{shown}'", f"unrecognized arguments: {shown}"), certain=False)


def _glued(word: Word) -> _Typo | None:
    if "--" not in word.text:
        return None
    line, column = word.span.text, word.span.column - 1
    written = line[column:]
    # The quote of "--flag" itself closes the word.
    is_quoted = line[:column].count('"') % 2 or line[:column].count("'") % 2
    if (value := re.match(r"""(--[\w-]*[a-z])(["'][^"'=\s]|\$\{?\w)""", written)) and not is_quoted:
        rest = word.text.removeprefix(value[1])
        if rest and rest[0] != "=" and (value[2][0] != "$" or re.match(r"[./]|\d+[.e]", rest)):
            return _Typo(f"no blank follows {value[1]}", value[0], f"{value[1]} {value[2]}")
    if word.text not in line:
        return None
    if number := re.fullmatch(r"(--[\w-]*[a-z])(\d+(?:\.\d+|e-\d+)|/\S+|\./\S+)", word.text):
        return _Typo(f"no blank follows {number[1]}", word.text, f"{number[1]} {number[2]}")
    if flag := re.fullmatch(r"(\d[\d.e-]*(?<!-)|[Tt]rue|[Ff]alse)(--[a-z][\w-]{2,})", word.text):
        return _Typo(f"no blank stands before {flag[2]}", word.text, f"{flag[1]} {flag[2]}")
    return None


def _wrong_dashes(word: Word, launch: Launch) -> _Typo | None:
    flag = re.match(r"(-|---)([a-z][a-z0-9]{3,}|[a-z]\w*[_-][a-z][\w-]*)(?==|$)", word.text)
    if not flag:
        return None
    repository, name = Repository.around(launch.workspace), flag[2]
    spellings = (f"{quote}{flag[0]}{quote}" for quote in "\"'")
    if any(repository.mentioning(spelling, (".py",)) for spelling in spellings):
        return None
    # Abseil and TensorFlow's flags take either number of dashes, and so does Fire.
    program = launch.workspace.find(launch.program.text)
    text = launch.workspace.files.text_of(program) if program else ""
    if re.search(r"\babsl\b|\bFLAGS\b|\bfire\b", text) or not (program or re.search("[_-]|\\d", name)):
        return None
    return _Typo(f"--{name} is written with {'one dash' if flag[1] == '-' else 'three dashes'}", flag[0], f"--{name}")
