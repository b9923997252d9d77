"""One run's result, as plain data."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple

from analyzer.diagnosis.job_status import JobStatus
from analyzer.diagnosis.model import Outcome, Starts, Verdict
from analyzer.findings import Finding, Skipped
from analyzer.source import Span
from analyzer.values import Number, Origin, show


class Input(Enum):
    """What a run was found through."""

    SCRIPT = "script"
    RECIPE = "recipe"
    FRAGMENT = "fragment"
    LOG = "log"


class Figure(NamedTuple):
    """A quantity of a plan or a log: known, within bounds, or unknown."""

    label: str = ""
    number: Number | None = None
    bounds: tuple[Number, Number] | None = None
    origin: Origin = Origin.DERIVED
    # The sum that gives it, if it was worked out.
    formula: str = ""
    # Where it is written itself, and all the lines that it rests on.
    written_at: Span | None = None
    spans: tuple[Span, ...] = ()
    # What would settle it, if it is unknown.
    needs: tuple[str, ...] = ()
    # Whether any term of its sum is known from a file, so that the sum is worth showing even without its result.
    has_known_term: bool = False

    @property
    def integer(self) -> int | None:
        return int(self.number) if self.number is not None and self.number % 1 == 0 else None

    @property
    def range(self) -> tuple[Number, Number] | None:
        return self.bounds if self.number is None else (self.number, self.number)

    def __str__(self) -> str:
        if self.bounds:
            return f"{show(self.bounds[0])} to {show(self.bounds[1])}"
        return "?" if self.number is None else show(self.number)


class Figures(dict[str, Figure]):
    """By name, in the order in which a reader should follow them. One that is absent is unknown."""

    def __missing__(self, name: str) -> Figure:
        return Figure(name.replace("_", " "))


class Setting(NamedTuple):
    # A number, a truth value, a text, or None for a null and for what is unknown. Lists and mappings are texts.
    value: Number | bool | str | None
    is_known: bool
    origin: Origin
    spans: tuple[Span, ...]
    needs: tuple[str, ...] = ()
    # The values that it replaced, earliest first.
    overrides: tuple[Setting, ...] = ()

    def __str__(self) -> str:
        return show(self.value) if self.is_known else "?"


class LogCheck(NamedTuple):
    """What the log says of a planned quantity."""

    logged: Figure
    agrees: bool


class Pace(NamedTuple):
    seconds_left: float
    # The step at which the job's time runs out, if that comes before the end.
    last_affordable_step: int | None


class WhatIfResult(NamedTuple):
    changes: Mapping[str, Setting]
    before: RunResult
    advice: tuple[str, ...]
    # Whether only the GPUs or nodes were edited, so that any other change follows from that.
    edits_only_layout: bool = False


class RunResult(NamedTuple):
    # The script, recipe or log that it was found through.
    path: str
    input: Input
    # Where its command stands, and the command's words.
    span: Span
    words: tuple[str, ...]
    launcher: str
    program: str
    # The framework's name, which is empty if none is recognised, and its title.
    framework: str
    title: str
    fork: str
    # The title with the releases and their evidence, as in "TRL GRPO, trl 0.16 or older (from the log)".
    description: str
    # For each package, the releases for which the plan holds, as pip writes them.
    versions: Mapping[str, str]
    verdict: Verdict
    starts: Starts
    plan: Figures
    # The quantities whose sums the framework wants shown.
    shown: tuple[str, ...]
    # Whether a rank gets the samples of all its passes in one piece, or each pass is dealt to the ranks in turn.
    deals_whole_shares: bool
    # The total steps in the other releases that the evidence leaves, by their names.
    other_totals: Mapping[str, Number]
    # The training data's paths, and its rows where they were counted there.
    data: tuple[str, ...]
    counted_rows: Figure | None
    # Before those that several runs share are joined.
    findings: tuple[Finding, ...]
    skipped: tuple[Skipped, ...]
    # Whether bash passes other arguments than the script seems to.
    has_shell_defect: bool
    # Whether the program's own parser was read whole, so that any flag that it lacks is known.
    has_closed_parser: bool
    # The rules of the failures that are predicted, whether surely or not.
    stopping_rules: tuple[str, ...] = ()
    logs: tuple[str, ...] = ()
    outcome: Outcome | None = None
    observed: Figures = Figures()
    log_checks: Mapping[str, LogCheck] = {}
    implied: Figures = Figures()
    pace: Pace | None = None
    job: JobStatus | None = None
    # Only where they are shown or compared.
    settings: Mapping[str, Setting] = {}
    # What could not be read, so that an absent setting may not be at its default.
    gaps: tuple[str, ...] = ()
    # Only where runs are compared: the program's flags as they are written, the launcher's, and those in the log.
    flags: Mapping[str, Setting] = {}
    launcher_options: Mapping[str, Setting] = {}
    logged_settings: Mapping[str, Setting] = {}
    # Only where runs are compared: the versions that an option, a log or a pin states, as pip writes them.
    stated_versions: Mapping[str, str] = {}
    # Only where runs are compared: the step counts for two made-up, large numbers of rows, which give their ratio.
    steps_at_probes: Mapping[str, tuple[Number | None, ...]] = {}
    what_if: WhatIfResult | None = None
