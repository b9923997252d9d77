"""The exit status, which the command and the GitHub Action share."""

from __future__ import annotations

from analyzer.findings import Severity
from analyzer.result.model import Analysis

CLEAN, FINDINGS, BAD_INPUT, OUR_FAULT, INTERRUPTED = 0, 1, 2, 3, 130
THRESHOLDS = {"error": Severity.ERROR, "warning": Severity.WARNING, "never": Severity.ERROR + 1}


def exit_status(analysis: Analysis, fail_on: str) -> int:
    if analysis.faults:
        return OUR_FAULT
    if analysis.problems:
        return BAD_INPUT
    return FINDINGS if any(one.finding.severity >= THRESHOLDS[fail_on] for one in analysis.findings) else CLEAN
