"""A traceback's frames, and an error's message, read from among the lines of other processes."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from analyzer.logs.errors.signatures import EXCEPTION, without_command
from analyzer.logs.reader.blocks import RawLine
from analyzer.logs.reader.cleaning import compiled
from analyzer.logs.reader.sampling import ends
from analyzer.logs.reader.wraps import WRAP_WIDTHS

HEADING = "Traceback (most recent call last)"
FRAME = 'File "'
MAX_FRAMES = 60  # at each end
MAX_MESSAGE_LINES = 12
MAX_MESSAGE_LENGTH = 4000
_MAX_STRAY_LINES = 6
_MAX_FRAME_LENGTH = 400
_MAX_PREFIX_LENGTH = 200
# A level below ERROR's, or glog's form, in which torch's compiler prints the errors that it recovers from.
_CAUGHT = r"(?i:warn|debug)|\b[WEV]\d{4} "

# After frames, a name need not end in `Error`: `StopIteration`, `omegaconf.errors.MissingMandatoryValue`.
_RAISED = (
    rf"(?:{EXCEPTION}|(?:[a-z_]\w*\.)+[A-Z]\w+|\w{{1,40}}(?:Iteration|Exit|Timeout|Failed|Failure|Found))"
    r"(?<!Warning)(?::(?: |$)|$)"
)
# Where a frame's line may break off when a paste has wrapped it.
_CUT_FRAME = r'",(?: line(?: \d+,(?: in)?)?)?$'
_WRAPPERS = r"[^:]*(?:RayTaskError|ProcessRaisedException)|[\w.]+: Caught \w+ in (?:DataLoader|replica|pin memory)"
_CHAINS = ("During handling of the above exception", "The above exception was the direct cause")
_OTHER_RECORD = (
    rf"{EXCEPTION}(?::|$)|Traceback |File \"|\{{|={{5}}|-{{5}}|\*{{3}}|[╭│#]|[+$] |\[(?:\d{{4}}|[A-Z]|rank)"
    r"|(?:INFO|WARN|ERROR|DEBUG|wandb|usage|srun|slurmstepd)|Set the environment variable HYDRA|Exception |Killed"
    r"|\S+: (?:line \d|error: )|.*(?:%\||it/s|s/it|Warning: )|\d\d/\d\d/\d{4} |[IWEF]\d{4} "
)
_PYDANTIC_HEADING = r"\d validation errors? for \w+$"
_SEQUEL = (
    r"- |To append to|The easiest method|Key '|full_key:|object_type=|See https://hydra|Did you mean|Either "
    r"|Value error, "
)


class Traceback(NamedTuple):
    # The exception's line or, where the log ends before that, the last frame's.
    error: RawLine
    frames: tuple[str, ...]
    is_cut: bool = False


class Message(NamedTuple):
    text: str
    # The position of the message's last line.
    reach: int
    # Another error was raised from it, or it only wraps the one that follows.
    passed_on: bool
    # The line to point at, where the first is only a heading.
    reason: RawLine | None = None


def read_traceback(first: RawLine, later: Iterable[RawLine]) -> Traceback | None:
    """`first` is the heading or, where a paste has lost that, a frame. None if no exception follows."""
    opening = first.cleaned.after_bar()
    is_frame = opening.text.lstrip().startswith(FRAME)
    margin = max(opening.indent - 2 * is_frame, 0)
    frames = [opening.text.strip()] if is_frame else []
    strays = 0
    last_frame = first
    for line in later:
        cleaned = line.cleaned.after_bar()
        text = cleaned.text.lstrip()
        if text.startswith("│"):
            frames += _boxed_frame(text)
        elif cleaned.indent <= margin and compiled(_RAISED).match(text):
            if not is_wrapper(text):
                return Traceback(line, _shortened(frames))
        elif text.startswith(FRAME):
            frames.append(text)
            strays, last_frame = 0, line
        elif frames and frames[-1].startswith(FRAME) and compiled(_CUT_FRAME).search(frames[-1]):
            frames[-1] += f" {text}"
        elif frames and frames[-1].startswith(FRAME) and text.strip("^~ ") and "%|" not in text:
            frames.append(text)
        elif cleaned.indent <= margin and (strays := strays + 1) > _MAX_STRAY_LINES:
            break
        if line.is_last and frames and not is_frame:
            return Traceback(last_frame, _shortened(frames), is_cut=True)
    return None


def _shortened(frames: list[str]) -> tuple[str, ...]:
    return tuple(frame[:_MAX_FRAME_LENGTH] for frame in ends(frames, MAX_FRAMES))


def repeated_prefix(heading: RawLine) -> str | None:
    """A pattern for the text before a traceback's heading, which a logger may put before each of its lines.

    None where the line is no heading, or is logged as a warning, which means that the error was caught.
    """
    prefix, found, rest = heading.cleaned.after_bar().text.partition(HEADING)
    if not found or rest != ":" or len(prefix) > _MAX_PREFIX_LENGTH or compiled(_CAUGHT).search(prefix):
        return None
    return r"\d+".join(map(re.escape, compiled(r"\d+").split(prefix)))


def _boxed_frame(text: str) -> list[str]:
    """rich prints a frame's file and line, then some source lines with a mark at the one that ran."""
    if place := compiled(r"│ (\S+):(\d+) in (\S+)").match(text):
        return [f'{FRAME}{place[1]}", line {place[2]}, in {place[3]}']
    source = compiled(r"│ ❱ +\d+ (.*)").match(text)
    return [source[1].strip("│ ")] if source else []


def is_wrapper(text: str) -> bool:
    """Whether the exception only carries another process's, whose own traceback comes next."""
    return bool(compiled(_WRAPPERS).match(text))


def read_message(first: RawLine, later: Iterable[RawLine]) -> Message:
    parts = [first.cleaned.after_bar().text.strip()]
    previous, reason = first, None
    passed_on = is_wrapper(parts[0])
    is_open = " " in parts[0] or parts[0].endswith(":")
    for count, line in enumerate(later):
        text = line.cleaned.text.strip()
        if text.startswith(_CHAINS):
            passed_on = True
            break
        if count >= MAX_MESSAGE_LINES or (text and not (is_open and _goes_on(previous, line))):
            break
        if text:
            reason = line if len(parts) == 1 and compiled(_PYDANTIC_HEADING).search(parts[0]) else reason
            parts.append(text)
            previous = line
        else:
            is_open = is_open and parts[-1].endswith(":")
    return Message(without_command(" ".join(parts))[:MAX_MESSAGE_LENGTH], previous.position, passed_on, reason)


def _goes_on(previous: RawLine, line: RawLine) -> bool:
    before, text = previous.cleaned.text, line.cleaned.text.strip()
    if text == before.strip() or compiled(_OTHER_RECORD).match(text):
        return False
    if before.endswith((":", ",")) or compiled(_SEQUEL).match(text) or compiled(_PYDANTIC_HEADING).search(before):
        return True
    if before.count("[") > before.count("]") or before.count("(") > before.count(")"):
        return True
    # A line is wrapped only where the next word would not fit, and what follows is no wider than the page.
    width = len(previous.raw) + 1 + len(text.partition(" ")[0])
    return width in WRAP_WIDTHS and (width > len(line.raw) or " " not in text)
