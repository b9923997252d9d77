"""What the rules hand on: a run, judged."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import NamedTuple

from analyzer.engine.prediction import Prediction
from analyzer.findings import Finding, Skipped
from analyzer.launch.model import Launch
from analyzer.planning.observed import Observed
from analyzer.planning.plan import Plan
from analyzer.values import Value


class Verdict(Enum):
    FAILS = "fails"  # the launch stops with an error that its settings cause
    MISMATCH = "mismatch"
    CONSISTENT = "consistent"
    UNCHECKED = "unchecked"


class Starts(Enum):
    YES = "yes"
    NO = "no"
    UNKNOWN = "unknown"


class Outcome(Enum):
    FINISHED = "finished"
    CRASHED = "crashed"
    INCOMPLETE = "incomplete"


class WhatIf(NamedTuple):
    """What `--set` changed."""

    changes: Mapping[str, Value]
    before: Run
    advice: Sequence[str]


class Run(NamedTuple):
    prediction: Prediction
    verdict: Verdict
    starts: Starts
    outcome: Outcome | None
    # What the log's numbers say about inputs that were not given.
    implied: Mapping[str, Value]
    findings: Sequence[Finding]
    skipped: Sequence[Skipped]
    logs: Sequence[str] = ()
    what_if: WhatIf | None = None

    @property
    def launch(self) -> Launch:
        return self.prediction.setup.launch

    @property
    def plan(self) -> Plan:
        return self.prediction.leading.plan

    @property
    def observed(self) -> Observed | None:
        return self.prediction.observed
