"""Finds the needles in a block. Rare ones are listed by one Aho-Corasick pass, and frequent ones found on demand."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from operator import itemgetter
from typing import TYPE_CHECKING

from analyzer.logs.reader.blocks import Block, RawLine

if TYPE_CHECKING:
    from ahocorasick_rs import BytesAhoCorasick

# Below this size, a search for each needle costs less than importing and building an automaton.
SMALL_BYTES = 32 * 2**10
# A needle that occurs more often than this in a block is taken out of the automaton, and counted again later.
FREQUENT = 150
_BLOCKS_UNTIL_RECOUNT = 16
_MAX_SHARED_LINES = 256
_MAX_SHARED_BYTES = 2048
_COLOUR = rb"\x1b\[[\d;]*m"


class Places:
    """The offsets of the needles in one block. Those of an `unlisted` needle are searched for on demand."""

    def __init__(self, block: Block, listed: dict[bytes, list[int]], unlisted: Iterable[bytes]) -> None:
        self.block = block
        self._listed = listed
        self._unlisted = frozenset(unlisted)
        self.needles = self._unlisted.union(listed)
        # A cache, since many patterns read the same few lines.
        self._lines: dict[tuple[int, int], RawLine] = {}

    def first(self, needles: Iterable[bytes], start: int, end: int) -> int | None:
        """The first place from `start` and before `end`."""
        best = end
        for needle in needles:
            if needle in self._unlisted:
                if (place := self.block.data.find(needle, start, best + len(needle) - 1)) >= 0:
                    best = place
            elif (places := self._listed.get(needle)) and (index := bisect_left(places, start)) < len(places):
                best = min(best, places[index])
        return best if best < end else None

    def last(self, needles: Iterable[bytes], start: int, end: int) -> int | None:
        best = start - 1
        for needle in needles:
            if needle in self._unlisted:
                best = max(best, self.block.data.rfind(needle, best + 1, end + len(needle) - 1))
            elif (places := self._listed.get(needle)) and (index := bisect_left(places, end)):
                best = max(best, places[index - 1])
        return best if best >= start else None

    def lines(self, needle: bytes) -> Iterator[RawLine]:
        return map(self._line, self._bounds(needle))

    def lines_backwards(self, needles: Iterable[bytes], start: int = 0) -> Iterator[RawLine]:
        end = len(self.block.data)
        while (place := self.last(needles, start, end)) is not None:
            yield (line := self._line(self.block.line_bounds(place)))
            end = line.start

    def count_lines(self, needle: bytes, enough: int | None = None) -> int:
        if enough is None and needle in self._unlisted:
            return len(re.findall(re.escape(needle) + rb"()[^\r\n]*", self.block.data))
        return sum(1 for _ in islice(self._bounds(needle), enough))

    def _bounds(self, needle: bytes) -> Iterator[tuple[int, int]]:
        start = 0
        while (place := self.first((needle,), start, len(self.block.data))) is not None:
            yield (bounds := self.block.line_bounds(place))
            start = max(bounds[1], place + 1)

    def _line(self, bounds: tuple[int, int]) -> RawLine:
        if bounds not in self._lines:
            if len(self._lines) >= _MAX_SHARED_LINES or bounds[1] - bounds[0] > _MAX_SHARED_BYTES:
                self._lines.clear()
            self._lines[bounds] = RawLine(self.block, *bounds)
        return self._lines[bounds]


class Finder:
    def __init__(self, needles: Iterable[bytes]) -> None:
        self._needles = tuple(dict.fromkeys(needles))
        self._longest = max(map(len, self._needles))
        # Each with the number of blocks until it is counted again.
        self._frequent: dict[bytes, int] = {}

    def find(self, block: Block) -> Places:
        data = block.data
        if len(data) < SMALL_BYTES:
            return self._find_in_paste(block)
        self._frequent = {
            needle: left - 1 if left else _BLOCKS_UNTIL_RECOUNT
            for needle, left in self._frequent.items()
            if left or data.count(needle) > FREQUENT // 2
        }
        # Each match takes some 200 bytes of memory, so the frequent needles are weeded out on a sample first.
        self._rare_matches(data[:SMALL_BYTES])
        return Places(block, self._listed(data, self._rare_matches(data)), self._frequent)

    def _rare_matches(self, data: bytes) -> list[tuple[int, int, int]]:
        """Needles that turn out to be frequent are noted as such, and left out."""
        while True:
            rare = tuple(needle for needle in self._needles if needle not in self._frequent)
            matches = _automaton(rare, overlapping=False).find_matches_as_indexes(data) if rare else []
            crowd = [rare[index] for index, count in Counter(map(itemgetter(0), matches)).items() if count > FREQUENT]
            if not crowd:
                return matches
            self._frequent |= dict.fromkeys(crowd, _BLOCKS_UNTIL_RECOUNT)

    def _find_in_paste(self, block: Block) -> Places:
        """In a short text, a needle is also found where colour, bold or a wrapped line breaks it."""
        data = block.data
        flat = _flattened(re.sub(_COLOUR, b"", data) if b"\x1b" in data else data)
        present = [needle for needle in self._needles if _flattened(needle) in flat]
        broken = {
            needle: [match.start() for match in re.finditer(_tolerant(needle), data)]
            for needle in present
            if needle.isascii()
            and needle.decode().isprintable()
            and flat.count(needle.strip()) > data.count(needle.strip())
        }
        return Places(block, broken, (needle for needle in present if needle not in broken))

    def _listed(self, data: bytes, matches: list[tuple[int, int, int]]) -> dict[bytes, list[int]]:
        """The fast automaton misses a needle that begins inside another, so each match is searched again in full."""
        listed = defaultdict(list)
        find_all = _automaton(self._needles, overlapping=True).find_matches_as_indexes
        for _, start, end in matches:
            for index, offset, _ in find_all(data[start : end + self._longest], overlapping=True):
                if start + offset < end:
                    listed[self._needles[index]].append(start + offset)
        return listed


def _flattened(data: bytes) -> bytes:
    return data.translate(None, b"*`\r").replace(b"\n", b" ")


def _tolerant(needle: bytes) -> bytes:
    parts = (rb"(?: |\r?\n)" if part == b" " else re.escape(part) for part in re.findall(rb"\w+|.", needle))
    return (rb"(?:[*`]|%b){0,4}" % _COLOUR).join(parts)


@lru_cache(maxsize=16)
def _automaton(needles: tuple[bytes, ...], overlapping: bool) -> BytesAhoCorasick:
    from ahocorasick_rs import BytesAhoCorasick, Implementation, MatchKind

    if overlapping:
        return BytesAhoCorasick(needles)
    return BytesAhoCorasick(needles, MatchKind.LeftmostFirst, Implementation.DFA)
