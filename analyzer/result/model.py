"""What an analysis gives."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from analyzer.diagnosis.model import Run
from analyzer.findings import Finding
from analyzer.shell.model import Command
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


class Analysis(NamedTuple):
    # Each path with its kind: `script`, `log`, `recipe`, or `text` for a paste.
    inputs: Sequence[tuple[str, str]]
    commands: Sequence[Command]
    runs: Sequence[Run]
    # With their credentials masked.
    findings: Sequence[Reported]
    # One sentence for each input that could not be used.
    problems: Sequence[str]
    # Masks the credentials in any other text from the user's files.
    mask: Callable[[str], str]
    # One sentence for each file on which the analyzer itself failed.
    faults: Sequence[str] = ()
    # With a base, `findings` and `problems` hold only the new ones.
    difference: Difference | None = None
