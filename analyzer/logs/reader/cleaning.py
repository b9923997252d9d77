"""A line without what terminals, launchers, schedulers and pastes add to it."""

from __future__ import annotations

import re
from functools import cache
from itertools import accumulate
from typing import NamedTuple

# Patterns are compiled on first use, since a short log needs few of them.
compiled = cache(re.compile)

# Colour and cursor codes, also as an editor shows them, then stray bytes and a paste's bold.
_DECORATION = (
    r"(?:\x1b|\^\[|\\x1b|\\033|#033|␛|\ufffd)\[[\d;?]{0,30}[A-Za-z]|\x1b\]8;[^\x1b]{0,500}\x1b\\|\[\d[\d;]{0,12}m"
    r"|[\0\ufeff\ufffd]+|(?<![*(])(?<!, )\*\*(?!\*)"
)
_BRACKETED_CODE = r"\[(?:[\d;?]{1,30}[A-Za-z]|[AKm]\b)"
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
# A container's stream, a separator, or the system journal's host and process.
_AFTER_CLOCK = r" std(?:out|err) [FP]| [-|]| [\w.-]{1,64} [\w.-]{1,64}\[\d{1,9}\]:"
_HOST = (
    r"(?:[a-z]{0,20}(?:node|gpu|host|worker|dgx|server)[a-z]{0,9}\d|[a-z]{1,20}(?:-[a-z]{0,9}){1,4}\d|[a-z]{1,20}\d\d)"
)
_LEVEL = r"(?:INFO|WARNING|ERROR|CRITICAL|DEBUG)"
_LOGGER_NAME = r"(?:[\w.]{1,80}(?::[\w<>]{1,60}){0,2} [-|] )"
# What follows the time in the usual formats of logging, loguru and Airflow (`{subprocess.py:93} INFO -`).
_LOGGER = rf"(?:\{{[^{{}}]{{1,200}}\}} |{_LOGGER_NAME})?{_LEVEL} {{1,6}}[-|](?: |$){_LOGGER_NAME}?"
# A named group, other than `logger`, identifies the process that wrote the line.
_PREFIX = "|".join(
    (
        r" *\[rank ?(?P<rank>\d{1,6})\]: ?",
        r" *\[(?:default|trainer|worker)(?P<torchrun>\d{1,6})(?:\|\d+)?\]:",
        r"\[\d+,(?:mpirank:)?(?P<mpirun>\d{1,6})[^\]]{0,40}\] ?<std(?:out|err)>:",
        r" {0,4}(?P<srun>\d{1,5}):(?: |$)",
        r" *\([^()]{0,80}?pid=(?P<ray>\d+)[^()]{0,60}\) ?",
        r" *\[(?P<kubectl>pod/[^\]]{1,200})\] ?",
        r"(?P<compose>[a-z][\w.-]{0,60}) {1,40}\|(?: |$)",
        rf"(?P<pdsh>localhost|\d+\.\d+\.\d+\.\d+|(?![bft][fp]\d\d:){_HOST}[a-z\d.-]{{0,60}})(?<!\.sh|\.py):(?: |$)",
        rf" {{0,4}}\[?(?:\d{{4}}[-/]\d\d[-/]\d\d[T _]|(?:[A-Z][a-z][a-z] +){{1,2}}\d\d? )?{_CLOCK}"
        r"(?:(?: [AP]M)?(?: [A-Z]{3,4})? 20\d\d(?=[\]:])|Z| UTC|[+-]\d\d:?\d\d)?"
        rf"\]?:?(?:{_AFTER_CLOCK})?(?:[ \t]|$)",
        # Seconds since 1970, and a Kaggle log's seconds and line number.
        r"\[?1\d{9}\.\d{3,9}\]?(?: |$)|\d{1,6}\.\ds\t\d{1,9}(?:\t|$)",
        r">{1,3} ?",
        rf"(?P<logger>{_LOGGER})",
    )
)
_RANK_GROUPS = ("rank", "mpirun", "torchrun", "srun")
_MAX_PREFIXES = 8
_RAY_SUFFIX = r" ?\[repeated \d+x across cluster\].*"
_BAR_TIMES = r"\[[\d:]{5,12}[<,][^\[\]]{1,40}?(?:/s|s/ ?[a-z]{1,20})(?:, [^\]]{0,2000})?\](?:\[A)*"


class Cleaned(NamedTuple):
    # Without decoration, prefixes or trailing blanks.
    text: str
    # Without decoration only. `text` begins at `start` in it.
    whole: str
    start: int = 0
    # What was taken out of the raw line, as its index in `whole` and its length.
    cuts: tuple[tuple[int, int], ...] = ()
    # Tells apart the processes whose lines are interleaved. Empty without a prefix.
    writer: str = ""
    rank: int | None = None
    # Whether a logger's prefix was removed. Programs also log errors that they catch.
    is_logged: bool = False

    @property
    def indent(self) -> int:
        return len(self.text) - len(self.text.lstrip())

    def raw_index(self, index: int) -> int:
        index += self.start
        return index + sum(length for place, length in self.cuts if place <= index)

    def after_bar(self) -> Cleaned:
        """What was printed straight after a bar's redraw, or the whole line if nothing was."""
        text = self.text
        ends = [match.end() for match in compiled(_BAR_TIMES).finditer(text)]
        if not ends or ends[-1] == len(text):
            return self
        return _without_prefixes(self._replace(text=text[ends[-1] :], start=self.start + ends[-1]))


def clean(raw: str) -> Cleaned:
    whole = raw
    cuts: tuple[tuple[int, int], ...] = ()
    if not raw.isprintable() or "**" in raw or "\ufffd" in raw or compiled(_BRACKETED_CODE).search(raw):
        parts = compiled(f"({_DECORATION})").split(raw)
        cuts = tuple(zip(accumulate(map(len, parts[::2])), map(len, parts[1::2]), strict=False))
        whole = "".join(parts[::2])
    if not whole.isascii():
        whole = whole.replace("\xa0", " ")
    text = whole.rstrip()
    if " across cluster]" in text:
        text = compiled(_RAY_SUFFIX).sub("", text)
    start = 0
    # Markdown's backticks around the whole line, or a code fence on the same line as the text.
    if text.startswith("```") or (text[:1] == "`" == text[-1:] and text.count("`") == 2):
        start = len(text) - len(text.lstrip("`"))
        text = text.strip("`")
    return _without_prefixes(Cleaned(text.removesuffix("```"), whole, start, cuts))


def _without_prefixes(line: Cleaned) -> Cleaned:
    text, _, start, _, writer, rank, is_logged = line
    index = 0
    for _ in range(_MAX_PREFIXES):
        # Most lines are metric records or bars. No prefix begins as they do, so they skip the slow pattern.
        if compiled(r" *(?:[{'\"]|\d+%|$)").match(text, index) or not (match := compiled(_PREFIX).match(text, index)):
            break
        index = match.end()
        if match.lastgroup == "logger":
            is_logged = True
        elif group := match.lastgroup:
            writer += f"{match[group]} "
            rank = int(match[group]) if group in _RANK_GROUPS else rank
    return Cleaned(text[index:], line.whole, start + index, line.cuts, writer, rank, is_logged) if index else line
