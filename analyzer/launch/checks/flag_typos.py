"""Flags and overrides that are misshapen, whatever parser reads them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from analyzer.files import SCRIPT_ENDINGS
from analyzer.findings import Example, Failure, Location, Rule, Severity
from analyzer.launch.checks.arguments import respelling
from analyzer.launch.checks.branches import words_in_branches
from analyzer.launch.model import Launch
from analyzer.repository import Repository
from analyzer.shell.model import Word
from analyzer.source import HOLE

_LAUNCH = "torchrun train.py --output_dir out --num_train_epochs 1 {}\n"
MISTYPED_FLAG = Rule(
    "mistyped-flag",
    Severity.ERROR,
    "A flag or an override has a dash, a blank or a sign too many or too few",
    "A long flag has no dash, one or three, or is glued to a value. A blank stands beside its `=` or inside its value,"
    " or quotes make one word of several arguments. Parsers refuse such a word, or drop it with the setting that it"
    " was meant to give. A flag with one dash is left alone if the project's Python spells it that way.",
    fires=Example(_LAUNCH.format("-learning_rate 1e-5")),
    quiet=Example(_LAUNCH.format("--learning_rate 1e-5")),
)
_NAME = r"--[A-Za-z][\w.-]*|\+*[A-Za-z_]\w*(?:\.\w+)+"
_MAX_LIST_ITEMS = 50


class _Typo(NamedTuple):
    cause: str
    written: str
    meant: str
    # How many words it spans.
    length: int = 1
    # False where some program may want it as it is written.
    is_safe: bool = True
    advice: str = ""


def mistyped_flags(launch: Launch) -> Iterator[Failure]:
    words = launch.arguments
    has_long_flags = sum(word.text.startswith("--") for word in words) > 1
    index = 0
    while index < len(words):
        word, following = words[index], words[index + 1 : index + _MAX_LIST_ITEMS]
        before = words[index - 1].text if index else ""
        # Any text may be the value of a flag.
        is_value = before.startswith("-") and "=" not in before
        typo = _glued(word) or _glued_flag(word, launch) or _spaced(word, following, is_value)
        typo = typo or _stray_sign(word, before, is_value) or (None if is_value else _quoted_together(word))
        if typo is None and has_long_flags:
            # After `--opts` and the like, a whole list of names and values has no dashes.
            follows_flag = not is_value and any(one.text.startswith("--") for one in words[max(index - 2, 0) : index])
            typo = _wrong_dashes(word, launch) or (_lost_dashes(word, following, launch) if follows_flag else None)
        if typo:
            yield _failure(typo, words[index : index + typo.length])
        index += typo.length if typo else 1
    for word in words_in_branches(launch.command) if has_long_flags else ():
        if typo := _glued(word) or _wrong_dashes(word, launch):
            yield _failure(typo, [word])


def _failure(typo: _Typo, words: Sequence[Word]) -> Failure:
    first, shown = words[0], " ".join(word.text for word in words).replace(HOLE, "…")
    # The text to replace starts at the word, or at the quote before it.
    rest_of_line = first.span._replace(column=max(first.span.column - 1, 1), end_line=0)
    finding = MISTYPED_FLAG.finding(
        f"{typo.cause}, so the program cannot read `{shown}`",
        [Location(first.span.through(words[-1].span)), *(Location(span, "set here") for span in first.trail[:1])],
        [typo.advice or f"write {typo.meant}".replace(HOLE, "…")],
        Severity.WARNING,
        shown.partition("=")[0],
        respelling([rest_of_line], typo.written, typo.meant, typo.is_safe),
    )
    return Failure(finding, (f"'{shown}'", f"unrecognized arguments: {shown}"), certain=False)


def _spaced(word: Word, following: Sequence[Word], is_value: bool) -> _Typo | None:
    """A blank beside `=`, after the dashes, or after a comma in a list."""
    texts = [one.text for one in following if one.span.shares_line(word.span)]
    text, after = word.text, texts[0] if texts else ""
    if not after or after.startswith(("-", " ", HOLE)):
        return None
    if after.startswith("=") and re.fullmatch(_NAME, text) and re.search(rf"{re.escape(text)}\s+=", word.span.text):
        parts = [text, *texts[: 2 if after == "=" else 1]]
        # In `--separator = --seed 1`, the sign is the flag's value.
        has_value = parts[-1] != "=" and not parts[-1].startswith("--")
        return _Typo("a blank stands before `=`", " ".join(parts), "".join(parts), len(parts)) if has_value else None
    if text.endswith("=") and "=" not in after and re.fullmatch(f"(?:{_NAME})=", text) and f"{text} " in word.span.text:
        # An empty value may be meant, with a file as the next argument.
        return _Typo("a blank follows `=`", f"{text} ", text, 2, is_safe=after[0].isdigit())
    if text == "--" and re.fullmatch(r"[a-z]+(?:_[a-z\d]+)+", after) and word.span.text.lstrip().startswith("--"):
        return _Typo("a blank follows the dashes", f"-- {after}", f"--{after}", 2)
    is_open_list = re.fullmatch(r"\w+_\w+,", text) if is_value else text.count("[") > text.count("]")
    if text.endswith(",") and is_open_list:
        parts = [text, *texts[: len(list(takewhile(lambda one: one.endswith(","), texts))) + 1]]
        return _Typo("a blank splits the list", " ".join(parts), "".join(parts), len(parts))
    return None


def _stray_sign(word: Word, before: str, is_value: bool) -> _Typo | None:
    text = word.text
    if "==" in text and (name := re.match(f"({_NAME})==(?!=)", text)) and (text.startswith("--") or not is_value):
        return _Typo("`=` is written twice", name[0], f"{name[1]}=")
    # `--gpus 0,` is how Lightning is given a list of one device.
    if before.startswith("--") and re.fullmatch(r"(?:\d*\.\d+|[\d.]{1,30}e-?\d+|\d{3,}|[Tt]rue|[Ff]alse),", text):
        return _Typo("a comma follows the value", text, text[:-1], is_safe=not text[:-1].isdigit())
    return None


def _quoted_together(word: Word) -> _Typo | None:
    if word.text.startswith("--") and " " in word.text and re.match(r"--\w[\w.-]* +\S", word.text):
        # A submitter may take a whole command line as one argument.
        cause, is_one_flag = "quotes make one word of a flag and what follows it", " --" not in word.text
        return _Typo(cause, f'"{word.text}"', word.text, is_safe=is_one_flag)
    return None


def _glued_flag(word: Word, launch: Launch) -> _Typo | None:
    """A value with the next flag at its end, also where two variables were joined."""
    glued = re.fullmatch(r"\S*([^\s=-])(--[a-z][\w-]+)", word.text) if word.text.count("--", 1) == 1 else None
    if glued and _is_flag_elsewhere(glued[2], launch):
        # The value is not repeated, since it may be a credential that is known only together with the flag.
        advice = f"put a blank before {glued[2]}"
        return _Typo(f"no blank stands before {glued[2]}", glued[1] + glued[2], " ".join(glued.groups()), advice=advice)
    return None


def _lost_dashes(word: Word, following: Sequence[Word], launch: Launch) -> _Typo | None:
    """A name that starts a line and has a value after it, among lines that start with flags."""
    name = word.text
    is_first = word.span.text.lstrip().startswith(f"{name} ") and name.islower() and ("_" in name or "-" in name[1:])
    has_value = following and following[0].span.shares_line(word.span) and not following[0].text.startswith("-")
    if is_first and has_value and name[0].isalpha() and _is_flag_elsewhere(f"--{name}", launch):
        return _Typo(f"--{name} is written without its dashes", name, f"--{name}")
    return None


def _is_flag_elsewhere(flag: str, launch: Launch) -> bool:
    repository = Repository.around(launch.workspace)
    texts = map(repository.text, repository.mentioning(flag, (".py", *SCRIPT_ENDINGS)))
    return any(re.search(rf"""[\s"']{re.escape(flag)}[\s"'=]""", text) for text in texts)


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
    flag = re.match(r"(-|---)([a-z][a-z0-9]{3,}|[a-z]\w*[_-][a-z][\w.-]*)(?==|$)", word.text)
    if not flag:
        return None
    name = flag[2]
    if Repository.around(launch.workspace).quotes(flag[0]):
        return None
    # Abseil and TensorFlow's flags take either number of dashes, and so does Fire.
    program = launch.workspace.find(launch.program.text)
    text = launch.workspace.files.text_of(program) if program else ""
    if re.search(r"\babsl\b|\bFLAGS\b|\bfire\b", text) or not (program or re.search("[_-]|\\d", name)):
        return None
    return _Typo(f"--{name} is written with {'one dash' if flag[1] == '-' else 'three dashes'}", flag[0], f"--{name}")
