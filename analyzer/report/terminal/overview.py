"""The findings of many scripts: errors first, a repeated finding once, notes as a count, and what was not checked."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from analyzer.diagnosis.model import Starts
from analyzer.findings import Finding, Severity, listed
from analyzer.report.terminal.excerpts import place_name, write_finding
from analyzer.report.terminal.page import Page
from analyzer.result.run import RunResult
from analyzer.values import counted

_MOST_PLACES = 6
# For each option that a plan may need: what it makes known, and the line of analyze.toml that gives it.
_MISSING_FACTS = {
    "--gpus": ("the effective batch size and its checks", "gpus = 8"),
    "--dataset-size": ("step counts, warm-up and checkpoints", "dataset-size = 50000"),
}


def write_overview(page: Page, findings: Sequence[Finding]) -> None:
    groups: dict[tuple[object, ...], list[Finding]] = {}
    for finding in findings:
        if finding.severity > Severity.NOTE or finding.rule.marks_unchecked:
            # Errors that differ in their numbers each need their own edit.
            trait = finding.message if finding.severity is Severity.ERROR else finding.subject
            groups.setdefault((finding.severity, finding.rule.name, trait), []).append(finding)
    for first, *others in sorted(groups.values(), key=lambda group: -group[0].severity):
        page.gap()
        write_finding(page, first.extended(help=[_repeats(first, others)] if others else ()))


def _repeats(first: Finding, others: Sequence[Finding]) -> str:
    alike = "the same" if all(other.message == first.message for other in others) else "a similar finding"
    places = listed((place_name(other.locations[0].span) for other in others), most=_MOST_PLACES)
    return f"{alike} in {counted(len(others), 'more locations')}: {places}"


def write_coverage(page: Page, runs: Sequence[RunResult], findings: Sequence[Finding]) -> None:
    lines = []
    if notes := sum(one.severity is Severity.NOTE and not one.rule.marks_unchecked for one in findings):
        lines.append(
            f"{counted(notes, 'notes')} not shown. Give one script, or --format concise, to list every finding."
        )
    if runs:
        starts = Counter(run.starts for run in runs)
        parts = {
            Starts.YES: "passed the start-up checks",
            Starts.NO: "will stop",
            Starts.UNKNOWN: "could be checked only in part",
        }
        lines.append(f"Runs: {listed(f'{starts[one]} {verb}' for one, verb in parts.items() if starts[one])}.")
    for option, (unknown, line) in _MISSING_FACTS.items():
        if count := sum(any(option in figure.needs for figure in run.plan.values()) for run in runs):
            lines.append(
                f"Not checked in {counted(count, 'runs')}: {unknown}. "
                f"A line such as `{line}` in analyze.toml enables these checks."
            )
    if count := sum(not run.framework for run in runs):
        lines.append(
            f"Not checked in {counted(count, 'runs')}: batch arithmetic, "
            "since no known framework or training loop was found."
        )
    for line in lines:
        page.paragraph([], line, "dim", indent=2)
