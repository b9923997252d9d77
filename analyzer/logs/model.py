"""What the log layer hands on: the few lines of a log that matter, each with its place."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from typing import NamedTuple

from analyzer.releases import Clue
from analyzer.source import Span
from analyzer.values import Origin, Value, parse_number


class Stage(Enum):
    """What a line shows of the run."""

    START = "start"  # printed once an attempt, before its first step
    STEP = "step"  # printed only when a step has been made
    FINISH = "finish"


class LogPattern(NamedTuple):
    """A kind of line that a framework prints."""

    # Unique among all frameworks, as in `verl.total`.
    name: str
    # Literal text that every such line holds. The scanner looks for this alone, so make it rare.
    needle: str
    # Searched in the line, less its colour codes and prefixes; the line counts only if it matches. A group that is
    # named after a quantity, such as `(?P<total_steps>...)`, is an observation of that quantity.
    regex: str = ""
    stage: Stage | None = None
    # What the line says of the installed releases, as in `trl>=0.17`.
    implies: tuple[str, ...] = ()
    # How many of the lines after it to keep, for a settings dump.
    following: int = 0
    # Whether Log.counts is to hold the number of lines with the needle.
    counted: bool = False
    # Counting a frequent line is slow, so past this many the count is given up.
    count_limit: int | None = None
    # How many hits to keep from each end of the log, if not the usual number.
    kept: int | None = None


class Line(NamedTuple):
    # Without colour codes, or the prefixes of ranks, Ray, schedulers and time stamps. Indentation is kept.
    text: str
    span: Span


class Hit(NamedTuple):
    """A line that matched a LogPattern."""

    text: str  # as in Line
    span: Span  # of the match
    groups: Mapping[str, str]
    # The byte offset in the log, which puts hits, bars and crashes in order.
    position: int
    following: Sequence[Line] = ()
    # The process that printed it, where the line's prefix says. See Cleaned.writer.
    writer: str = ""

    def number(self, group: str) -> Value:
        """A group's number, which may have thousands commas."""
        number = parse_number(self.groups.get(group, "").replace(",", ""))
        return Value.unknown() if number is None else Value(number, Origin.OBSERVED, (self.span,))


def in_order(hits: Mapping[str, Sequence[Hit]], patterns: Iterable[LogPattern]) -> list[Hit]:
    """The hits of several patterns, in the log's order."""
    return sorted((hit for pattern in patterns for hit in hits.get(pattern.name, ())), key=lambda hit: hit.position)


class Bar(NamedTuple):
    """A progress bar, through all its redraws. One that starts again from the beginning is another Bar."""

    # The last description, without its colon: "" for Trainer's bars, `Map`, `Epoch 1`, `2|410|Loss: 0.71`.
    label: str
    # None for `41/?` and for `4it`.
    total: int | None
    first: int
    last: int
    unit: str  # `it`, `examples`
    # Drawn under another bar, or begun and ended while another was running, as evaluation is.
    nested: bool
    elapsed_seconds: float | None
    seconds_per_unit: float | None
    # The `last/total` of the last redraw.
    span: Span
    # The positions of the first redraw and of the last.
    start: int
    end: int
    # The position of the redraw that first showed `last`. tqdm draws a bar once more after a crash.
    advanced: int = 0
    # The position of the third last redraw that showed a new count, or an earlier one where redraws were skipped.
    # The program outlived any error before it.
    third_last_advance: int = 0

    @property
    def may_count_steps(self) -> bool:
        """Whether it is labelled as training bars are, or not at all. Loading and tokenizing label theirs."""
        return not self.nested and (not self.label or self.label.lower().startswith(("train", "epoch", "step")))

    def value(self, number: int) -> Value:
        return Value(number, Origin.OBSERVED, (self.span,))


class Death(Enum):
    EXCEPTION = "exception"  # a traceback's last line, or a parser's or Hydra's `error:` line
    OUT_OF_MEMORY = "out of memory"  # on the GPU
    NAN_LOSS = "NaN loss"
    TIME_LIMIT = "time limit"
    KILLED = "killed"  # by a signal, the kernel's OOM killer or the scheduler
    SHELL = "shell"  # bash's `line 8: --flag: command not found`
    # A launcher's wrapper, an NCCL time-out or a lost peer: what follows another rank's death.
    AFTERMATH = "aftermath"


class Crash(NamedTuple):
    """An error in a log. Ranks that print the same one give one Crash."""

    kind: Death
    # The error's own words, with wrapped and further lines joined by blanks.
    message: str
    span: Span
    position: int
    rank: int | None = None
    # The traceback's `File "..."` paths and source lines, outermost first.
    frames: tuple[str, ...] = ()
    # The process that printed it, where the line's prefix says. See Cleaned.writer.
    writer: str = ""


class Log(NamedTuple):
    """All lists are in the log's order. Where there are many similar entries, only the first and last are kept."""

    path: str
    # The first line with any text, for a finding about the log as a whole.
    span: Span
    hits: Mapping[str, Sequence[Hit]] = {}
    counts: Mapping[str, int] = {}
    bars: Sequence[Bar] = ()
    crashes: Sequence[Crash] = ()
    # Versions in paths, `pip list` output and the like.
    clues: Sequence[Clue] = ()
    # The process count, where a launcher prints it. Rank prefixes give only a lower bound, which is not kept.
    world_sizes: Sequence[Hit] = ()
    # Why the log's end was not read, as in `the gzip archive is cut off or damaged`.
    cut_short: str = ""
    # The lines in which a launcher says that the processes ended with status 0.
    clean_exits: Sequence[Hit] = ()
    # The first of the NaN gradient norms with which the log ends.
    nan_gradient: Hit | None = None
    # The lines with which hand-written loops say that training is over.
    closing_lines: Sequence[Hit] = ()
    # The effective batch size in DeepSpeed's dumps of its config.
    deepspeed_batches: Sequence[Hit] = ()
    # The positions at which the log's first line shows that the program was started again after an error.
    relaunches: Sequence[int] = ()

    @property
    def highest_rank(self) -> Value:
        """The highest rank that printed an error. The run had more processes than that."""
        crash = max(self.crashes, key=lambda crash: crash.rank or 0, default=None)
        return Value.unknown() if crash is None or not crash.rank else Value(crash.rank, Origin.OBSERVED, (crash.span,))

    def all(self, name: str) -> Sequence[Hit]:
        return self.hits.get(name, ())

    def first(self, name: str) -> Hit | None:
        return next(iter(self.all(name)), None)

    def last(self, name: str) -> Hit | None:
        return next(reversed(self.all(name)), None)

    def since(self, position: int) -> Log:
        """What the log holds from a position on. Counts and version clues stay those of the whole."""
        return self._replace(
            hits={name: [hit for hit in hits if hit.position >= position] for name, hits in self.hits.items()},
            bars=[bar for bar in self.bars if bar.end >= position],
            crashes=[crash for crash in self.crashes if crash.position >= position],
            world_sizes=[hit for hit in self.world_sizes if hit.position >= position],
            clean_exits=[hit for hit in self.clean_exits if hit.position >= position],
            closing_lines=[hit for hit in self.closing_lines if hit.position >= position],
            deepspeed_batches=[hit for hit in self.deepspeed_batches if hit.position >= position],
            nan_gradient=self.nan_gradient if self.nan_gradient and self.nan_gradient.position >= position else None,
        )
