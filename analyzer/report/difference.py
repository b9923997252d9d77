"""What a change does to each run, in words that the text and the Markdown reports share, and as text."""

from __future__ import annotations

from collections.abc import Sequence

from analyzer.findings import Severity, listed
from analyzer.report.common import tally, worst_first
from analyzer.report.excerpts import write_finding
from analyzer.report.page import Page, cells
from analyzer.result.model import Analysis, Difference, Reported, Row, RunChange
from analyzer.values import counted, show

NOTHING_NEW = "no run changed, and nothing new was found"


def alike(changes: Sequence[RunChange]) -> list[list[RunChange]]:
    """Runs that change in the same way share a table. Those that no longer start come first."""
    groups: dict[object, list[RunChange]] = {}
    for change in changes:
        groups.setdefault((change.status, change.framework, change.rows), []).append(change)
    return sorted(groups.values(), key=lambda group: (not any(map(is_fatal, group[0].rows)), group[0].status))


def is_fatal(row: Row) -> bool:
    return row.name == "starts" and row.after == "no"


def places(group: Sequence[RunChange]) -> list[RunChange]:
    """The passes of a loop have one place."""
    return list({(change.span.path, change.span.line): change for change in group}.values())


def caption(group: Sequence[RunChange]) -> str:
    first = group[0]
    count = counted(len(group), "runs") if len(group) > 1 else ""
    return ", ".join(filter(None, (first.framework, count, "" if first.status == "changed" else first.status)))


def transition(row: Row) -> str:
    """`512 → 256`, `≈ ×2`, or the one value of a run that is new or removed."""
    if row.ratio is not None:
        return f"≈ ×{show(row.ratio)}"
    return " → ".join(filter(None, (row.before, row.after)))


def serious(findings: Sequence[Reported]) -> list[Reported]:
    return [one for one in findings if one.finding.severity > Severity.NOTE]


def headline(analysis: Analysis, difference: Difference) -> str:
    """`1 run changed, 1 new error`, or nothing where there is nothing to say."""
    statuses = [change.status for change in difference.runs]
    parts = [
        f"{counted(statuses.count(status), 'runs')} {verb}"
        for status, verb in (("changed", "changed"), ("new", "added"), ("removed", "removed"))
        if status in statuses
    ]
    parts.append(tally(analysis.findings, "new "))
    if fixed := tally(serious(difference.fixed)):
        parts.append(f"{fixed} fixed")
    if unread := len(analysis.problems) + len(analysis.faults):
        parts.append(f"{counted(unread, 'files')} not checked")
    return ", ".join(filter(None, parts))


def old_findings(difference: Difference) -> str:
    old = tally(serious(difference.old))
    return f"Already there, and not counted: {old}." if old else ""


def write_difference(page: Page, analysis: Analysis, difference: Difference) -> None:
    for group in alike(difference.runs):
        page.gap()
        where = listed((f"{change.span.path}:{change.span.line}" for change in places(group)), most=4)
        page.paragraph([], where, "bold")
        page.paragraph([], caption(group), "dim")
        page.gap()
        width = max(cells(row.label) for row in group[0].rows)
        for row in group[0].rows:
            remark = "  (--dataset-size gives the count)" if row.ratio else ""
            page.line(
                f"  {row.label:{width}}  ", (transition(row), "bold red" if is_fatal(row) else "bold"), (remark, "dim")
            )
    for reported in worst_first(analysis.findings):
        page.gap()
        write_finding(page, reported.finding)
    page.gap()
    verdict = headline(analysis, difference) or NOTHING_NEW
    page.paragraph([], f"Since {difference.base}: {verdict}. {old_findings(difference)}".strip(), "bold")
