"""Globs and regular expressions, matched within a time limit."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

from analyzer.shell.lazy import lazy_pattern
from analyzer.shell.limits import MAX_PATTERN_REPEATS, MAX_PATTERN_SECONDS, LimitError, check_length
from analyzer.shell.runtime.machine import Shell
from analyzer.source import HOLE

# A match that runs out of time counts as this many steps, so that a loop cannot repeat it for long.
_TIMEOUT_STEPS = 10_000
_GLOB = lazy_pattern(r"\\.|\[[!^]?\]?(?:\[:\w+:\]|\\.|[^]\\]){0,200}\]|[?*+@!]\(|\*+(?!\()|.", re.S)
_GROUP_ENDS = {"?": ")?", "*": ")*", "+": ")+", "@": ")"}


class PatternError(Exception):
    """The pattern is not valid, or uses what is not evaluated."""


def escape_glob(text: str) -> str:
    return re.sub(r"[][\\*?()|!+@^-]", r"\\\g<0>", text)


@lru_cache(maxsize=512)
def glob_to_regex(glob: str, star: str = ".*") -> str:
    parts: list[str] = []
    groups: list[str] = []
    for token in _GLOB.findall(glob):
        if token[0] == "\\":
            parts.append(re.escape(token[-1]))
        elif token[0] == "[" and len(token) > 2:
            parts.append("[^" + token[2:] if token[1] == "!" else token)
        elif token[1:] == "(":
            if token[0] == "!":
                raise PatternError
            groups.append(_GROUP_ENDS[token[0]])
            parts.append("(?:")
        elif groups and token in "|)":
            parts.append(token if token == "|" else groups.pop())
        else:
            parts.append(star if token[0] == "*" else "." if token == "?" else re.escape(token))
    return "".join(parts)


def basic_to_extended(pattern: str) -> str:
    """A basic regular expression, as `grep` and `sed` read one, in the extended form."""
    return re.sub(r"\[\^?\]?[^]]*\]|\\.|[(){}|+?]", _swap_escape, pattern)


def _swap_escape(match: re.Match[str]) -> str:
    token = match[0]
    return "\\" + token if len(token) == 1 else token[1] if token[0] == "\\" and token[1] in "(){}|+?" else token


def matcher(shell: Shell, pattern: str, method: str, length: int, posix: bool = False) -> Callable[..., Any]:
    """A compiled pattern's method, such as `search`, for texts of up to `length` characters."""
    check_length(len(pattern) * 25)
    shell.steps += len(pattern) // 10
    # `regex` is slow to import, and short globs cannot take long without it.
    if not posix and length <= 300 and pattern.count(".*") <= 2 and "(?" not in pattern and "[" not in pattern:
        return getattr(re.compile(pattern, re.S), method)  # type: ignore[no-any-return]
    import time

    import regex

    repeats = 1
    for count in re.findall(r"\{(\d+)", pattern):
        repeats *= max(int(count[:9]), 1)
        if repeats > MAX_PATTERN_REPEATS:
            raise LimitError(f"{MAX_PATTERN_REPEATS:,} repeats in a pattern")
    try:
        match = getattr(regex.compile(pattern, regex.S | (regex.POSIX if posix else 0)), method)
    except (regex.error, ValueError, KeyError, OverflowError) as error:
        raise PatternError from error
    deadline = time.process_time() + MAX_PATTERN_SECONDS

    def timed(*arguments: Any) -> Any:
        started = time.process_time()
        try:
            if started > deadline:
                raise TimeoutError
            return match(*arguments, timeout=deadline - started)
        except TimeoutError:
            raise LimitError(f"{MAX_PATTERN_SECONDS} seconds for a pattern") from None
        finally:
            shell.steps += int((time.process_time() - started) / MAX_PATTERN_SECONDS * _TIMEOUT_STEPS)

    return timed


def glob_matches(shell: Shell, glob: str, text: str) -> bool | None:
    """None where the answer depends on a hole."""
    if HOLE in glob:
        return None
    if not re.search(r"[\\*?[(]", glob):
        return equal(text, glob)
    try:
        matched = bool(matcher(shell, glob_to_regex(glob), "fullmatch", len(text))(text))
    except PatternError:
        return None
    return matched if HOLE not in text or (matched and not re.search(r"[?[(]", glob)) else None


def equal(one: str, other: str) -> bool | None:
    if HOLE not in one and HOLE not in other:
        return one == other
    if HOLE not in one:
        one, other = other, one
    first, *_, last = parts = one.split(HOLE)
    could_be = HOLE in other or (
        other.startswith(first) and other.endswith(last) and all(part in other for part in parts)
    )
    return None if could_be else False


def trim(shell: Shell, text: str, operator: str, glob: str) -> tuple[int, int]:
    """What `${X#glob}`, `##`, `%` or `%%` keeps of a text."""
    match = matcher(shell, glob_to_regex(glob), "fullmatch", len(text))
    length = len(text)
    shell.steps += length // 100
    cuts: Iterable[int] = range(length + 1) if operator in ("#", "%%") else range(length, -1, -1)
    if operator[0] == "#":
        return next((cut for cut in cuts if match(text, 0, cut)), 0), length
    return 0, next((cut for cut in cuts if match(text, cut)), length)


def occurrences(shell: Shell, text: str, operator: str, glob: str) -> list[tuple[int, int]]:
    """What `${X/glob/new}`, `//`, `/#` or `/%` replaces in a text."""
    pattern = glob_to_regex(glob)
    if not glob and operator in ("/", "//"):
        return []
    search = matcher(shell, {"/#": r"\A{}", "/%": r"{}\Z"}.get(operator, "{}").format(pattern), "search", len(text))
    found: list[tuple[int, int]] = []
    position = 0
    while match := search(text, position):
        found.append(match.span())
        position = max(match.end(), match.start() + 1)
        if operator != "//" or position >= len(text):
            break
    return found
