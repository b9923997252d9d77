"""What differs between runs, in words that the text and the Markdown reports share, and as text."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile

from analyzer.findings import Severity, listed
from analyzer.report.common import fixable, tally, worst_first
from analyzer.report.terminal.excerpts import place_name, write_finding
from analyzer.report.terminal.page import Page, cells
from analyzer.result.model import Analysis, Difference, PlanChange, Reported, RunChange, SettingChange, SettingValue
from analyzer.values import counted, show

NOT_SET = "not set"
_LONGEST_VALUE = 100
# How much of two long values' common start is kept.
_CONTEXT = 20


def alike(changes: Sequence[RunChange]) -> list[list[RunChange]]:
    """Runs that change in the same way share a table. The gravest changes come first."""
    groups: dict[object, list[RunChange]] = {}
    for change in changes:
        groups.setdefault((change.status, change.framework, change.plan, change.settings), []).append(change)
    return sorted(groups.values(), key=lambda group: _gravity(group[0]))


def _gravity(change: RunChange) -> int:
    if any(map(is_fatal, change.plan)):
        return 0
    if change.status == "changed":
        return 2 if change.plan else 3
    return 1 if change.status == "removed" else 4


def is_fatal(change: PlanChange) -> bool:
    return change.name == "starts" and change.after == "no"


def one_per_line(group: Sequence[RunChange]) -> list[RunChange]:
    """The passes of a loop share a line."""
    return list({place_name(change.span): change for change in group}.values())


def caption(group: Sequence[RunChange], difference: Difference) -> str:
    first = group[0]
    count = counted(len(group), "runs") if len(group) > 1 else ""
    if difference.after is None:
        status = {"new": "new", "removed": "removed: this launch is no longer found"}
    else:
        status = {"new": f"only in {difference.after}", "removed": f"only in {difference.before}"}
    return ", ".join(filter(None, (first.framework, count, status.get(first.status))))


def shown_plan(change: RunChange) -> list[PlanChange]:
    """The data's name is not repeated where a setting shows it."""
    values = {value.text for one in change.settings for value in (one.before, one.after) if value}
    return [one for one in change.plan if one.name != "data" or values.isdisjoint((one.before, one.after))]


def transition(change: PlanChange) -> str:
    """`512 → 256`, `≈ ×2`, or the one value of a run that is new or removed."""
    if change.ratio is not None:
        return f"≈ ×{show(change.ratio)}"
    return " → ".join(filter(None, (change.before, change.after)))


def clipped(change: SettingChange) -> tuple[SettingValue | None, SettingValue | None]:
    """Long values are cut to the part where they differ."""
    values = change.before, change.after
    characters = zip(*(value.text if value else "" for value in values), strict=False)
    common = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], characters))
    is_long = any(value and len(value.text) > _LONGEST_VALUE for value in values)
    start = common - _CONTEXT if is_long and common > 2 * _CONTEXT else 0

    def clip(value: SettingValue) -> SettingValue:
        text = f"…{value.text[start:]}" if start else value.text
        return value._replace(text=text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 1]}…")

    return change.before and clip(change.before), change.after and clip(change.after)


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
    for findings, verb in ((difference.fixed, "fixed"), (difference.ignored, "ignored")):
        if count := tally(serious(findings)):
            parts.append(f"{count} {verb}")
    if unread := len(analysis.problems) + len(analysis.faults):
        parts.append(f"{counted(unread, 'files')} could not be read")
    if difference.not_compared:
        parts.append("not everything was checked")
    return ", ".join(filter(None, parts))


def verdict(analysis: Analysis, difference: Difference) -> str:
    if difference.after is None:
        return headline(analysis, difference) or "no run changed, and nothing new was found"
    count = len({one.name for change in difference.runs for one in change.settings})
    shared = [change for change in difference.runs if change.status == "changed"]
    settings = "1 setting differs" if count == 1 else f"{count} settings differ"
    if any(change.plan for change in shared):
        answer = f"{settings}, and so does the plan" if count else "the plan differs"
    elif count:
        answer = f"{settings}, with no known effect on the batch size or the steps"
    else:
        answer = "no difference in what both sides show" if difference.not_compared else "no setting differs"
    lone = len(difference.runs) - len(shared)
    return f"{answer}; {counted(lone, 'runs')} on one side only" if lone else answer


def old_findings(difference: Difference) -> str:
    old = tally(serious(difference.old))
    return f"Already there, and not counted: {old}." if old else ""


def write_difference(page: Page, analysis: Analysis, difference: Difference) -> None:
    if difference.after is not None:
        page.paragraph([], f"{difference.before} → {difference.after}", "dim")
        answer = verdict(analysis, difference)
        page.paragraph([], f"{answer[0].upper()}{answer[1:]}.", "bold")
    for group in alike(difference.runs):
        if difference.after is None or len(analysis.runs) > 2:
            page.gap()
            lines = (place_name(change.span) for change in one_per_line(group))
            page.paragraph([], listed(lines, most=4), "bold")
            page.paragraph([], caption(group, difference), "dim")
        _write_tables(page, group[0])
    for reported in worst_first(analysis.findings):
        page.gap()
        write_finding(page, reported.finding)
    page.gap()
    for reported in serious(difference.ignored):
        span, finding = reported.finding.locations[0].span, reported.finding
        page.paragraph([("Now ignored: ", "bold")], f"{place_name(span)} {finding.rule.name}: {finding.message}")
    for sentence in difference.not_compared:
        page.paragraph([("Not compared: ", "bold")], sentence)
    if difference.after is None:
        page.gap()
        if sentence := fixable(analysis.findings):
            page.paragraph([], sentence)
        closing = f"Since {difference.before}: {verdict(analysis, difference)}. {old_findings(difference)}"
        page.paragraph([], closing.strip(), "bold")


def _write_tables(page: Page, change: RunChange) -> None:
    if change.settings:
        page.gap()
    widths = (cells(one.name) for one in change.settings)
    # A few very long names must not push all values to the right.
    width = max((width for width in widths if width <= page.width * 0.6), default=0)
    for setting in change.settings:
        _write_setting(page, setting, width)
    plan = shown_plan(change)
    if plan:
        page.gap()
    if plan and change.settings:
        page.line(("  Effect on the plan:", "dim"))
    width = max((cells(one.label) for one in plan), default=0)
    for one in plan:
        remark = "  (--dataset-size gives the count)" if one.ratio else ""
        style = "bold red" if is_fatal(one) else "bold"
        page.line(f"  {one.label:{width}}  ", (transition(one), style), (remark, "dim"))


def _write_setting(page: Page, setting: SettingChange, width: int) -> None:
    before, after = map(_value, clipped(setting))
    lead = f"  {setting.name}{' ' * (width - cells(setting.name))}  "
    style = "bold" if setting.changes_plan else ""
    if cells(f"{lead}{before} → {after}") <= page.width:
        page.line(lead, (f"{before} → {after}", style))
        return
    page.line(f"  {setting.name}")
    if cells(f"      {before} → {after}") <= page.width:
        page.line("      ", (f"{before} → {after}", style))
    else:
        page.paragraph(["        "], before, style)
        page.paragraph(["      → "], after, style)


def _value(value: SettingValue | None) -> str:
    if value is None:
        return NOT_SET
    text = value.text or '""'
    return f"{text} (default)" if value.is_default else text
