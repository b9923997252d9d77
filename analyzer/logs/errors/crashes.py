"""A log's errors, each once an attempt."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from analyzer.logs.errors.signatures import FORMS, form_of, kind_of
from analyzer.logs.errors.tracebacks import FRAME, HEADING, Message, read_message, read_traceback
from analyzer.logs.model import Crash, Death
from analyzer.logs.reader.blocks import RawLine
from analyzer.logs.reader.cleaning import compiled
from analyzer.logs.reader.sampling import Watch, ends
from analyzer.logs.reader.search import SMALL_BYTES

# Kept at each end of the log: distinct errors, and the lines that they are chosen from.
MAX_CRASHES = 50
MAX_ERROR_LINES = 500
# Lines read after headings and errors, with one more for so many bytes of the log.
MAX_LINES_AHEAD = 50_000
_BYTES_FOR_A_LINE = 20_000
# Python prints these tracebacks and goes on.
_HARMLESS = ("Exception ignored ", "--- Logging error ---")
_LAUNCHER_WRAPPERS = ("ChildFailedError", "CalledProcessError", "exits with return code")


class _Sighting(NamedTuple):
    crash: Crash
    # What the same error has in common on every rank.
    key: tuple[Death, str]
    writer: str
    reach: int
    passed_on: bool
    harmless: bool


class CrashReader:
    def __init__(self, margin: int) -> None:
        """`margin` is the indentation of the log's first line, which a paste may give to all."""
        self._margin = margin
        self._sightings: dict[int, _Sighting] = {}
        self._lines_ahead = 0
        # The stretch of each process's latest traceback, so that its frames start no further reading.
        self._stretches: dict[str, range] = {}
        # With its line end, the heading stays rare in a log whose sampled text quotes it.
        openings = (*_HARMLESS, HEADING, f"{HEADING}:\n", f"{HEADING}:\r", FRAME)
        lone = dict.fromkeys(needle for form in FORMS for needle in form.needles)
        self.watches = [Watch(needle, self._read_traceback, MAX_ERROR_LINES) for needle in openings]
        self.watches += [Watch(needle, self._read_lone, MAX_ERROR_LINES) for needle in lone]

    def positions(self) -> list[int]:
        return [sighting.crash.position for sighting in self._errors() if sighting.crash.kind is not Death.NAN_LOSS]

    def crashes(self, starts: Sequence[int], steps: Sequence[int]) -> list[Crash]:
        """An error counts anew after the start of an attempt or after a step, whose positions are given."""
        errors = self._errors()
        exits = [crash.position for crash, *_ in errors if any(name in crash.message for name in _LAUNCHER_WRAPPERS)]
        attempts, progress = sorted([*starts, *exits]), sorted([*starts, *exits, *steps])
        # A loss stays NaN from step to step, and each node's launcher reports the one death.
        breaks = {Death.NAN_LOSS: attempts, Death.AFTERMATH: sorted(starts)}
        crashes: dict[object, Crash] = {}
        for crash, key, *_ in errors:
            crashes.setdefault((key, bisect_right(breaks.get(crash.kind, progress), crash.position)), crash)
        return ends(list(crashes.values()), MAX_CRASHES)

    def _errors(self) -> list[_Sighting]:
        """Less those that are part of another's message, and those that another was raised from."""
        errors: list[_Sighting | None] = []
        latest: dict[str, tuple[int, _Sighting]] = {}
        for position, sighting in sorted(self._sightings.items()):
            index, before = latest.get(sighting.writer, (0, None))
            if before and position <= before.reach:
                continue
            if before and before.passed_on and _gives_way(before.crash, sighting.crash):
                errors[index] = None
                sighting = sighting._replace(harmless=sighting.harmless or before.harmless)
            latest[sighting.writer] = len(errors), sighting
            errors.append(sighting)
        return [error for error in errors if error and not error.harmless]

    def _read_traceback(self, line: RawLine) -> bool:
        cleaned = line.cleaned.after_bar()
        text = cleaned.text.lstrip(" ╭─")
        harmless = text.startswith(_HARMLESS)
        if not harmless and not text.startswith((HEADING, FRAME)):
            return False
        if text.startswith(FRAME) and line.position in self._stretches.get(cleaned.writer, ()):
            return False
        if traceback := read_traceback(line, self._later(line)):
            if len(self._stretches) > MAX_ERROR_LINES:
                self._stretches.clear()
            self._stretches[cleaned.writer] = range(line.position, traceback.error.position)
            self._add(traceback.error, Death.EXCEPTION, True, traceback.frames, harmless)
        return True

    def _read_lone(self, line: RawLine) -> bool:
        if line.position in self._sightings:
            return True
        cleaned = line.cleaned.after_bar()
        is_indented = cleaned.indent not in (0, self._margin) and not _is_set_off(line)
        form = form_of(cleaned.text.lstrip(), is_indented)
        if form:
            self._add(line, form.kind, form.goes_on)
        return form is not None

    def _add(
        self, line: RawLine, kind: Death, goes_on: bool, frames: tuple[str, ...] = (), harmless: bool = False
    ) -> None:
        if known := self._sightings.get(line.position):
            crash = known.crash._replace(frames=max(known.crash.frames, frames, key=len))
            self._sightings[line.position] = known._replace(crash=crash, harmless=harmless or known.harmless)
            return
        cleaned = line.cleaned.after_bar()
        opening = cleaned.text.strip()
        message = read_message(line, self._later(line)) if goes_on else Message(opening, line.position, False)
        kind = kind_of(message.text) if kind is Death.EXCEPTION else kind
        span = message.reason.span(message.reason.cleaned) if message.reason else line.span(cleaned)
        crash = Crash(kind, message.text, span, line.position_of(cleaned, 0), cleaned.rank, frames)
        if len(self._sightings) > 4 * MAX_ERROR_LINES:
            self._thin_out()
        self._sightings[line.position] = _Sighting(
            crash, _key(kind, opening), cleaned.writer, message.reach, message.passed_on, harmless
        )

    def _thin_out(self) -> None:
        """Keeps the first and the last lines, and between them the first of each error."""
        positions = sorted(self._sightings)
        firsts = {self._sightings[position].key: position for position in reversed(positions)}
        kept = {*ends(positions, MAX_ERROR_LINES), *ends(sorted(firsts.values()), MAX_ERROR_LINES // 2)}
        self._sightings = {position: self._sightings[position] for position in kept}

    def _later(self, line: RawLine) -> Iterator[RawLine]:
        """The same process's next lines."""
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


def _is_set_off(line: RawLine) -> bool:
    """Whether it opens an indented block of a short text, which is how Markdown marks code."""
    block = line.block
    is_short = block.position + len(block.data) < SMALL_BYTES
    return is_short and block.data.endswith((b"\n\n", b"\n\r\n"), 0, line.start)


def _gives_way(cause: Crash, result: Crash) -> bool:
    if "RayTaskError" in cause.message or cause.kind is Death.AFTERMATH:
        return True
    return result.kind is not Death.AFTERMATH and cause.kind in (Death.EXCEPTION, result.kind)


def _key(kind: Death, opening: str) -> tuple[Death, str]:
    if kind is Death.EXCEPTION:
        return kind, compiled(r"(?i)\b(rank|gpu|cuda|device|pid|process)\W{0,3}\d+|0x[\da-f]+").sub(r"\1", opening)
    if kind is Death.AFTERMATH:
        return kind, compiled(r"\d+").sub("", opening)[:60]
    return kind, opening if kind is Death.SHELL else ""
