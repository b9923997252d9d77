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


class PlanChange(NamedTuple):
    """A quantity or other fact in which two runs differ. A side is empty where its run does not exist."""

    name: str
    label: str
    before: str
    after: str
    # Where neither side is known: about how many times the earlier value it has become.
    ratio: float | None = None


class SettingValue(NamedTuple):
    text: str
    is_default: bool = False


class SettingChange(NamedTuple):
    """A setting or a package's version in which two runs differ. A side is None where it is not set."""

    name: str
    before: SettingValue | None
    after: SettingValue | None
    changes_plan: bool


class RunChange(NamedTuple):
    # `changed`, `new` or `removed`. A removed run's span is on the earlier side.
    status: str
    span: Span
    framework: str
    plan: tuple[PlanChange, ...]
    # Those that change the plan come first.
    settings: tuple[SettingChange, ...] = ()


class Difference(NamedTuple):
    """What has changed since a git revision, or what differs between two paths."""

    # The revision, or the first path of --compare.
    before: str
    runs: Sequence[RunChange]
    # The second path of --compare. None stands for the working tree.
    after: str | None = None
    # Findings that the revision has too, those that it alone has, and those that a new ignore silences.
    old: Sequence[Reported] = ()
    fixed: Sequence[Reported] = ()
    ignored: Sequence[Reported] = ()
    # One sentence for each thing that could not be compared.
    not_compared: Sequence[str] = ()

    @property
    def needs_attention(self) -> bool:
        """Whether there is something to say even under --quiet, and even without a new finding."""
        has_lost_run = any(run.status == "removed" for run in self.runs)
        return self.after is not None or has_lost_run or bool(self.ignored or self.not_compared)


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
