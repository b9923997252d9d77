"""The lines that match one LogPattern."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import Any

from analyzer.logs.model import Hit, Line, LogPattern
from analyzer.logs.reader.blocks import RawLine
from analyzer.logs.reader.cleaning import Cleaned
from analyzer.logs.reader.sampling import Watch, ends
from analyzer.logs.reader.wraps import WRAP_WIDTHS

# How many hits, or settings dumps, are kept from each end of the log.
MAX_HITS = 40
MAX_DUMPS = 3
MAX_MATCH_SECONDS = 0.1
MAX_TIME_OUTS = 3
# A hit with more following lines is a settings dump.
_DUMP_LINES = 20
# No pattern takes long on a line this short, so it needs no time-out from `regex`, which is slow to import.
_SHORT_LINE = 1000
_MAX_WRAPS = 12


class HitReader:
    def __init__(self, pattern: LogPattern) -> None:
        self.pattern = pattern
        self._kept = pattern.kept or (MAX_DUMPS if pattern.following > _DUMP_LINES else MAX_HITS)
        self.watch = Watch(pattern.needle, self._read, self._kept)
        self._hits: dict[int, Hit] = {}
        self._time_outs = 0

    def hits(self) -> list[Hit]:
        return [self._hits[position] for position in ends(sorted(self._hits), self._kept)]

    def _read(self, line: RawLine) -> bool:
        hit = self._hit(line)
        if hit is None:
            return False
        if len(self._hits) > 4 * self._kept:
            self._hits = {kept.position: kept for kept in self.hits()}
        self._hits[hit.position] = hit._replace(following=self._following(line)) if self.pattern.following else hit
        return True

    def _hit(self, line: RawLine) -> Hit | None:
        for cleaned, text in self._readings(line):
            if not self.pattern.regex:
                start = max(text.find(self.pattern.needle), 0)
                end, groups = start + len(self.pattern.needle), {}
            elif (match := self._search(text)) and match.start() < len(cleaned.text):
                start, end = match.span()
                groups = {name: group for name, group in match.groupdict().items() if group is not None}
            else:
                continue
            span = line.span(cleaned, start, min(end, len(cleaned.text)))
            return Hit(text, span, groups, line.position_of(cleaned, start), writer=cleaned.writer)
        return None

    def _readings(self, line: RawLine) -> Iterator[tuple[Cleaned, str]]:
        """The texts to match, the likeliest first: after a bar, the whole line, without backticks, and unwrapped."""
        cleaned, needle = line.cleaned, self.pattern.needle
        if needle not in cleaned.text and needle in cleaned.whole:
            cleaned = cleaned._replace(text=cleaned.whole.rstrip(), start=0)
        elif (glued := cleaned.after_bar()) is not cleaned and needle in glued.text:
            yield glued, _whole_record(line, glued.text)
        yield cleaned, _whole_record(line, cleaned.text)
        if "`" in cleaned.text:
            yield cleaned, cleaned.text.replace("`", "")
        if len(line.raw) in WRAP_WIDTHS and (rest := next(_wrapped_parts(line), None)):
            yield cleaned, f"{cleaned.text} {rest}"

    def _search(self, text: str) -> re.Match[str] | None:
        if len(text) <= _SHORT_LINE and (plain := _plain(self.pattern.regex)):
            return plain.search(text)
        if self._time_outs >= MAX_TIME_OUTS:
            return None
        try:
            match: re.Match[str] | None = _with_time_out(self.pattern.regex).search(text, timeout=MAX_MATCH_SECONDS)
        except TimeoutError:
            self._time_outs += 1
            return None
        return match

    def _following(self, line: RawLine) -> list[Line]:
        """The lines after a hit, without blank ones and those of other processes, which would break a dump."""
        writer = line.cleaned.after_bar().writer
        own = (later for later in line.following() if not writer or later.cleaned.writer in ("", writer))
        own = (later for later in islice(own, 2 * self.pattern.following) if later.cleaned.text)
        return [Line(later.cleaned.text, later.span(later.cleaned)) for later in islice(own, self.pattern.following)]


@cache
def _plain(pattern: str) -> re.Pattern[str] | None:
    """None for syntax that only `regex` knows. `re` would take a fuzzy match's `{e<=1}` for literal text."""
    try:
        return None if re.search(r"\{\d*<?=?[eids]<", pattern) else re.compile(pattern)
    except re.error:
        return None


@cache
def _with_time_out(pattern: str) -> Any:
    import regex

    return regex.compile(pattern)


def _wrapped_parts(line: RawLine) -> Iterator[str]:
    """The next lines, as far as they could be the rest of this one."""
    for later in islice(line.following(), _MAX_WRAPS):
        text = later.cleaned.text
        if not text or text.startswith((" ", "{", "***")) or later.cleaned.writer not in ("", line.cleaned.writer):
            return
        yield text


def _whole_record(line: RawLine, text: str) -> str:
    """A metric record that a paste has wrapped, joined up again. Any other text stays as it is."""
    if "}" in text or "{'" not in text:
        return text
    joined = text
    for part in _wrapped_parts(line):
        joined += f" {part}"
        if "}" in part:
            return joined
    return text
