"""One pass over a log, in bounded memory."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import BinaryIO

from analyzer.errors import InputError
from analyzer.logs import launchers, relaunches
from analyzer.logs.errors import gradients
from analyzer.logs.errors.crashes import CrashReader
from analyzer.logs.model import Hit, Log, LogPattern, Stage
from analyzer.logs.progress.bars import BarReader
from analyzer.logs.reader.blocks import Block, Relocate
from analyzer.logs.reader.cleaning import compiled
from analyzer.logs.reader.json_lines import console_text
from analyzer.logs.reader.matches import HitReader
from analyzer.logs.reader.search import Finder, Places
from analyzer.logs.reader.stream import LogStream
from analyzer.logs.versions import VersionReader
from analyzer.source import Span

# Blocks are grouped into batches, of which two are in memory at once. A frequent needle is read only at a batch's end.
BATCH_BLOCKS = 16


def scan(
    path: str,
    stream: BinaryIO,
    patterns: Sequence[LogPattern],
    progress: Callable[[int], None] | None = None,
    relocate: Relocate | None = None,
    packages: Sequence[str] = (),
) -> Log:
    """Raises InputError for an empty or a binary file. `progress` is told how many bytes have been read in all.

    `relocate` maps a span to the user's file, where the text was taken out of another file such as a notebook.
    `packages` are the frameworks' packages, whose versions are looked for.
    """
    source = LogStream(path, stream, progress)
    chunks = console_text(source.chunks())
    block: Block | None = Block(path, next(chunks, b""), chunks, relocate)
    while block and not block.data.strip():
        block = block.next
    if block is None:
        raise InputError(f"{path} is empty.")
    block = block.rejoined()
    scanner = _Scanner(patterns, packages, *_opening(block))
    while block:
        scanner.read(block)
        block = block.next
    return scanner.log(source.cut_short)


def _opening(block: Block) -> tuple[Span, int]:
    """The first line with any text, and its indentation."""
    text = compiled(rb"\S").search(block.data)
    line = block.line_at(text.start() if text else 0)
    return line.span(line.cleaned), len(line.raw) - len(line.raw.lstrip(" "))


class _Scanner:
    def __init__(self, patterns: Sequence[LogPattern], packages: Sequence[str], span: Span, margin: int) -> None:
        self._span = span
        self._patterns = list({pattern.name: pattern for pattern in patterns}.values())
        self._versions = VersionReader(packages)
        common = (*self._versions.patterns, *launchers.PATTERNS, *gradients.PATTERNS)
        common += relaunches.opening_patterns(span.text)
        self._readers = [HitReader(pattern) for pattern in (*self._patterns, *common)]
        self._bars = BarReader()
        self._crashes = CrashReader(margin)
        self._watches = [reader.watch for reader in self._readers] + self._crashes.watches
        self._finder = Finder([*(watch.needle for watch in self._watches), *self._bars.needles])
        self._counted = {pattern.name: pattern for pattern in patterns if pattern.counted}
        self._counts = dict.fromkeys(self._counted, 0)
        self._held: list[Places] = []

    def read(self, block: Block) -> None:
        places = self._finder.find(block)
        self._bars.read(places)
        for watch in self._watches:
            if watch.needle in places.needles:
                watch.read_first(places)
        for name in list(self._counts):
            pattern = self._counted[name]
            self._counts[name] += places.count_lines(pattern.needle.encode())
            if pattern.count_limit is not None and self._counts[name] > pattern.count_limit:
                del self._counts[name]
        self._held.append(places)
        if block.next is None or len(self._held) == 2 * BATCH_BLOCKS:
            batch, self._held = (
                (self._held[:BATCH_BLOCKS], self._held[BATCH_BLOCKS:]) if block.next else (self._held, [])
            )
            for watch in self._watches:
                watch.read_last(batch, self._held)

    def log(self, cut_short: str) -> Log:
        hits = {reader.pattern.name: reader.hits() for reader in self._readers}
        sizes = launchers.read_world_sizes(hits)
        starts = [hit.position for hit in sizes] + _positions(hits, self._patterns, Stage.START)
        steps = _positions(hits, self._patterns, Stage.STEP)
        finishes = _positions(hits, self._patterns, Stage.FINISH)
        bars = self._bars.bars(starts + self._crashes.positions(), steps + finishes)
        restarts = relaunches.read_relaunches(hits.get(relaunches.NAME, ()), self._crashes.sightings())
        starts += restarts
        # Only training bars separate attempts: ranks load their data in turn, so other bars lie between their errors.
        training = [bar for bar in bars if bar.may_count_steps]
        crashes = self._crashes.crashes(
            starts + [bar.start for bar in training], steps + [bar.advanced for bar in training], not cut_short
        )
        log = Log(
            self._span.path,
            self._span,
            {pattern.name: hits[pattern.name] for pattern in self._patterns if hits[pattern.name]},
            self._counts,
            bars,
            crashes,
            self._versions.clues(hits),
            sizes,
            cut_short,
            nan_gradient=gradients.first_lasting_nan(hits),
            relaunches=restarts,
        )
        return launchers.add_to(log, hits)


def _positions(hits: Mapping[str, Sequence[Hit]], patterns: Iterable[LogPattern], stage: Stage) -> list[int]:
    return [hit.position for pattern in patterns if pattern.stage is stage for hit in hits[pattern.name]]
