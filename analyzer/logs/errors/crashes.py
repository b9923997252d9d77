"""A log's errors, each reported once however many ranks repeat it."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from analyzer.logs.errors.signatures import FORMS, HOST_MEMORY, form_of, kind_of
from analyzer.logs.errors.tracebacks import (
    FRAME,
    HEADING,
    Message,
    is_wrapper,
    read_message,
    read_traceback,
    repeated_prefix,
)
from analyzer.logs.model import Crash, Death
from analyzer.logs.reader.blocks import RawLine
from analyzer.logs.reader.cleaning import compiled
from analyzer.logs.reader.sampling import Watch, ends
from analyzer.logs.reader.search import SMALL_BYTES

# How many distinct errors, and how many lines with an error, are kept from each end of the log.
MAX_CRASHES = 50
MAX_ERROR_LINES = 500
# The budget of lines read for tracebacks and messages. It grows by one line for every _BYTES_FOR_A_LINE of the log.
MAX_LINES_AHEAD = 50_000
_BYTES_FOR_A_LINE = 20_000
# Python prints these tracebacks and goes on.
_HARMLESS = ("Exception ignored ", "--- Logging error ---")
_LAUNCHER_WRAPPERS = ("ChildFailedError", "CalledProcessError", "exits with return code")
_SURVIVABLE = (Death.NAN_LOSS, Death.SHELL)
_CUT_MESSAGE = "the log ends inside a traceback, before the line that names the error"
_MAX_LINES_WITHOUT_PREFIX = 3


class _Sighting(NamedTuple):
    crash: Crash
    # What the same error has in common on every rank.
    key: tuple[Death, str]
    # As in Message.
    reach: int
    passed_on: bool
    harmless: bool


class CrashReader:
    def __init__(self, margin: int) -> None:
        """`margin` is the indentation of the log's first line, which a paste may give to all."""
        self._margin = margin
        self._sightings: dict[int, _Sighting] = {}
        self._lines_ahead = 0
        # The traceback inside which the log ends, and whether Python had announced it as harmless.
        self._cut: Crash | None = None
        self._ends_harmlessly = False
        # The positions of each process's latest traceback, so that its frames are not read as further tracebacks.
        self._stretches: dict[str, range] = {}
        # The heading is also watched with its line end, which is still rare where sampled text quotes the heading.
        openings = (*_HARMLESS, HEADING, f"{HEADING}:\n", f"{HEADING}:\r", FRAME)
        lone = dict.fromkeys(needle for form in FORMS for needle in form.needles)
        self.watches = [Watch(needle, self._read_traceback, MAX_ERROR_LINES) for needle in openings]
        self.watches += [Watch(needle, self._read_lone, MAX_ERROR_LINES) for needle in lone]

    def sightings(self) -> list[Crash]:
        """Every error, with its repeats."""
        return [sighting.crash for sighting in self._errors()]

    def positions(self) -> list[int]:
        return [sighting.crash.position for sighting in self._errors() if sighting.crash.kind is not Death.NAN_LOSS]

    def crashes(self, starts: Sequence[int], steps: Sequence[int], is_read_to_end: bool) -> list[Crash]:
        """Repeats of an error count once, unless an attempt starts or a step is made between them."""
        errors = self._errors()
        exits = [crash.position for crash, *_ in errors if any(name in crash.message for name in _LAUNCHER_WRAPPERS)]
        attempts, progress = sorted([*starts, *exits]), sorted([*starts, *exits, *steps])
        # A loss stays NaN from step to step, and each node's launcher reports the same death.
        breaks = {Death.NAN_LOSS: attempts, Death.AFTERMATH: sorted(starts)}
        distinct: dict[object, Crash] = {}
        for crash, key, *_ in errors:
            distinct.setdefault((key, bisect_right(breaks.get(crash.kind, progress), crash.position)), crash)
        crashes = list(distinct.values())
        if self._cut and is_read_to_end:
            last_progress = max([*starts, *steps], default=-1)
            # Another rank's whole error says more than a traceback without its last line.
            if not any(one.position > last_progress and one.kind not in _SURVIVABLE for one in crashes):
                crashes.append(self._cut)
        return ends(crashes, MAX_CRASHES)

    def _errors(self) -> list[_Sighting]:
        """The errors, without those that are quoted in another's message or that another was raised from."""
        errors: list[_Sighting | None] = []
        latest: dict[str, tuple[int, _Sighting]] = {}
        for position, sighting in sorted(self._sightings.items()):
            index, before = latest.get(sighting.crash.writer, (0, None))
            if before and position <= before.reach:
                continue
            if before and before.passed_on and _gives_way(before.crash, sighting.crash):
                errors[index] = None
                sighting = sighting._replace(harmless=sighting.harmless or before.harmless)
            latest[sighting.crash.writer] = len(errors), sighting
            errors.append(sighting)
        return [error for error in errors if error and not error.harmless]

    def _read_traceback(self, line: RawLine) -> bool:
        cleaned = line.cleaned.after_bar()
        text = cleaned.text.lstrip(" ╭─")
        harmless = text.startswith(_HARMLESS)
        prefix = "" if harmless or text.startswith((HEADING, FRAME)) else repeated_prefix(line)
        if prefix is None:
            return False
        if text.startswith(FRAME) and line.position in self._stretches.get(cleaned.writer, ()):
            return False
        first = line.without_prefix(cleaned.text.index(HEADING)) if prefix else line
        traceback = read_traceback(first, self._later(line, prefix))
        if traceback is None:
            return not prefix
        if len(self._stretches) > MAX_ERROR_LINES:
            self._stretches.clear()
        self._stretches[cleaned.writer] = range(line.position, traceback.error.position)
        if not traceback.is_cut:
            message = read_message(traceback.error, self._later(traceback.error, prefix))
            self._add(traceback.error, Death.EXCEPTION, message, traceback.frames, harmless)
        elif harmless:
            self._ends_harmlessly = True
        elif not self._ends_harmlessly:
            self._cut = _crash(traceback.error, Death.EXCEPTION, _CUT_MESSAGE, traceback.frames)
        return True

    def _read_lone(self, line: RawLine) -> bool:
        if line.position in self._sightings:
            return True
        cleaned = line.cleaned.after_bar()
        is_indented = cleaned.indent not in (0, self._margin) and not _starts_code_block(line)
        form = form_of(cleaned.text.lstrip(), is_indented or cleaned.is_logged)
        if form:
            self._add(line, form.kind, read_message(line, self._later(line) if form.goes_on else ()))
        return form is not None

    def _add(
        self, line: RawLine, kind: Death, message: Message, frames: tuple[str, ...] = (), harmless: bool = False
    ) -> None:
        if known := self._sightings.get(line.position):
            crash = known.crash._replace(frames=max(known.crash.frames, frames, key=len))
            self._sightings[line.position] = known._replace(crash=crash, harmless=harmless or known.harmless)
            return
        crash = _crash(line, kind_of(message.text) if kind is Death.EXCEPTION else kind, message.text, frames)
        if message.reason:
            crash = crash._replace(span=message.reason.span(message.reason.cleaned))
        if len(self._sightings) > 4 * MAX_ERROR_LINES:
            self._thin_out()
        key = _key(crash.kind, line.cleaned.after_bar().text.strip())
        self._sightings[line.position] = _Sighting(crash, key, message.reach, message.passed_on, harmless)

    def _thin_out(self) -> None:
        """Bounds memory: keeps the first and the last sightings, and between them the first of each distinct error."""
        positions = sorted(self._sightings)
        firsts = {self._sightings[position].key: position for position in reversed(positions)}
        kept = {*ends(positions, MAX_ERROR_LINES), *ends(sorted(firsts.values()), MAX_ERROR_LINES // 2)}
        self._sightings = {position: self._sightings[position] for position in kept}

    def _later(self, line: RawLine, prefix: str = "") -> Iterator[RawLine]:
        """The same process's next lines. With the pattern of a prefix, only those that have it, and without it."""
        if not prefix:
            yield from self._own_lines(line)
            return
        misses = 0
        for later in self._own_lines(line):
            if match := re.match(prefix, later.cleaned.after_bar().text):
                misses = 0
                yield later.without_prefix(match.end())
            elif (misses := misses + 1) > _MAX_LINES_WITHOUT_PREFIX:
                return

    def _own_lines(self, line: RawLine) -> Iterator[RawLine]:
        writer = latest = line.cleaned.after_bar().writer
        allowance = MAX_LINES_AHEAD * (1 if line.block.next else 2) + line.position // _BYTES_FOR_A_LINE
        for later in line.following():
            if self._lines_ahead > allowance:
                return
            self._lines_ahead += later.cost
            # The rest of a wrapped line has no prefix, and belongs to whoever wrote its start.
            latest = later.cleaned.after_bar().writer or (latest if writer else "")
            if latest == writer:
                yield later


def _crash(line: RawLine, kind: Death, message: str, frames: tuple[str, ...]) -> Crash:
    cleaned = line.cleaned.after_bar()
    return Crash(kind, message, line.span(cleaned), line.position_of(cleaned, 0), cleaned.rank, frames, cleaned.writer)


def _starts_code_block(line: RawLine) -> bool:
    """Whether an indented line follows a blank one in a short text, which is how Markdown marks code."""
    block = line.block
    is_short = block.position + len(block.data) < SMALL_BYTES
    return is_short and block.data.endswith((b"\n\n", b"\n\r\n"), 0, line.start)


def _gives_way(cause: Crash, result: Crash) -> bool:
    """Whether, of two chained errors, the later one is the one to report."""
    if is_wrapper(cause.message) or cause.kind is Death.AFTERMATH:
        return True
    return result.kind is not Death.AFTERMATH and cause.kind in (Death.EXCEPTION, result.kind)


def _key(kind: Death, opening: str) -> tuple[Death, str]:
    if kind is Death.EXCEPTION:
        return kind, compiled(r"(?i)\b(rank|gpu|cuda|device|pid|process)\W{0,3}\d+|0x[\da-f]+").sub(r"\1", opening)
    if kind is Death.AFTERMATH:
        return kind, compiled(r"\d+").sub("", opening)[:60]
    if kind is Death.KILLED:
        # Many programs report one kill, and only some of them say that memory ran out.
        return kind, "memory" if compiled(HOST_MEMORY).search(opening) else ""
    return kind, opening if kind is Death.SHELL else ""
