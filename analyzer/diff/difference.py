"""The analyses of two revisions to what differs between them: each run's settings and plan, and the new findings."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from analyzer.diff.new_findings import CurrentPath, FindingSorter
from analyzer.diff.plan_changes import plan_changes, summary_of
from analyzer.diff.setting_changes import setting_changes
from analyzer.diff.side import ComparedRun, Pair, Side, paired
from analyzer.findings import Finding
from analyzer.result.model import Analysis, Difference, RunChange


def subtract(head: Side, base: Side, ref: str, renamed: Mapping[str, str], not_compared: Sequence[str]) -> Analysis:
    """The head's analysis with only the new findings. `renamed` gives new absolute paths by old ones."""

    def current_path(path: str) -> str:
        whole = os.path.abspath(path)
        return renamed.get(whole, whole)

    pairs = [*_paired_within_scripts(base, head, current_path)]
    removed = {id(pair.before) for pair in pairs if pair.after is None}
    removed_runs = {index for index, run in enumerate(base.runs) if id(run) in removed}
    findings = FindingSorter(head.analysis, base.analysis, current_path).sort(removed_runs)
    if head.analysis.problems or head.analysis.faults:
        # A script that can no longer be analyzed has not lost its runs.
        pairs = [pair for pair in pairs if pair.after or (pair.before and not os.path.exists(pair.before.result.path))]
    changes = [change for change in map(run_change, pairs) if change.plan or change.settings]
    # What was out of sight before is no new finding, but this change may lie in it.
    unchecked = (one.finding for one in findings.old if one.finding.rule.marks_unchecked)
    not_compared = [*not_compared, *(f"{_place(finding)}: {finding.message}." for finding in unchecked)]
    return head.analysis._replace(
        findings=findings.new,
        credentials=head.analysis.credentials | base.analysis.credentials,
        difference=Difference(ref, changes, None, findings.old, findings.fixed, findings.ignored, not_compared),
    )


def _place(finding: Finding) -> str:
    span = finding.locations[0].span
    return f"{span.path}:{span.line}"


def run_change(pair: Pair) -> RunChange:
    old, new = pair
    if old and new:
        plan = plan_changes(old.result, new.result)
        return RunChange("changed", new.result.span, new.result.title, plan, setting_changes(old, new, plan).changes)
    run = new or old
    assert run is not None
    return RunChange("new" if new else "removed", run.result.span, run.result.title, summary_of(run.result, bool(new)))


def _paired_within_scripts(base: Side, head: Side, current_path: CurrentPath) -> Iterator[Pair]:
    before, after = _by_script(base, current_path), _by_script(head, current_path)
    for script in {**after, **before}:
        yield from paired(before.get(script, []), after.get(script, []))


def _by_script(side: Side, current_path: CurrentPath) -> dict[str, list[ComparedRun]]:
    runs = defaultdict(list)
    for run in side.runs:
        runs[current_path(run.result.path)].append(run)
    return runs
