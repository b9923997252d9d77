"""What an analysis gives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from analyzer.findings import Finding
from analyzer.result.run import RunResult
from analyzer.source import Span


class Reported(NamedTuple):
    finding: Finding
    # An index into Analysis.runs, or None for a finding about a script as a whole.
    run: int | None
    fingerprint: str


class Row(NamedTuple):
    """Something about a run that differs from the base. A side is empty where the run does not exist."""

    name: str
    label: str
    before: str
    after: str
    # Where neither side is known: about how many times the base's value it has become.
    ratio: float | None = None


class RunChange(NamedTuple):
    # `changed`, `new` or `removed`. A removed run's place is in the base.
    status: str
    span: Span
    framework: str
    rows: tuple[Row, ...]


class Difference(NamedTuple):
    """What has changed since a git revision."""

    base: str
    runs: Sequence[RunChange]
    # Findings that the base has too, and those that it alone has.
    old: Sequence[Reported]
    fixed: Sequence[Reported]


class CommandLine(NamedTuple):
    span: Span
    # None for a word that is not wholly known.
    argv: tuple[str | None, ...]


class Analysis(NamedTuple):
    # Each path with its kind: `script`, `log`, `recipe`, or `text` for a paste.
    inputs: Sequence[tuple[str, str]]
    commands: Sequence[CommandLine]
    runs: Sequence[RunResult]
    findings: Sequence[Reported]
    # One sentence for each input that could not be used.
    problems: Sequence[str]
    # Those that the files hold. `pipeline.masking.masked` takes them out of every text, and must come before a report.
    credentials: frozenset[str]
    # One sentence for each file on which the analyzer itself failed.
    faults: Sequence[str] = ()
    # The findings that an ignore silenced.
    ignored: Sequence[Reported] = ()
    # With a base, `findings` and `problems` hold only the new ones.
    difference: Difference | None = None
