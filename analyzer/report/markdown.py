"""The report as GitHub's Markdown: what a change does to each run, then the findings."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from analyzer.diagnosis.wording import shortened
from analyzer.diff.plan_changes import HEADLINES, describe_run
from analyzer.findings import Finding, Severity, listed
from analyzer.planning.plan import QUANTITIES
from analyzer.report.common import Options, inert, summary, worst_first
from analyzer.report.difference import (
    NOT_SET,
    alike,
    caption,
    clipped,
    is_fatal,
    old_findings,
    one_per_line,
    serious,
    shown_plan,
    transition,
    verdict,
)
from analyzer.report.escaping import code, prose
from analyzer.report.markdown_fixes import fix_blocks, fix_count
from analyzer.report.output import MARKDOWN_TITLE
from analyzer.report.terminal.excerpts import place_name
from analyzer.result.model import Analysis, Difference, PlanChange, RunChange, SettingChange, SettingValue
from analyzer.source import Span
from analyzer.values import counted

# The address of a place's line, or nothing.
Linker = Callable[[Span], str]

_ICONS = {Severity.ERROR: "❌", Severity.WARNING: "⚠️", Severity.NOTE: "ℹ️"}
_LONGEST_LINE, _LONGEST_MESSAGE = 160, 1000
# Kept free for the headings and the closing lines.
_RESERVE = 1000
# More lines of tables would push the findings out of sight.
_MOST_UNFOLDED_LINES = 45
_MOST_ROWS = 100


def render(analysis: Analysis, options: Options) -> str:
    return Document(analysis).text()


class _Sections(NamedTuple):
    """A report's blocks of Markdown, by kind."""

    tables: Sequence[str]
    # The findings that are never folded away.
    worst: Sequence[str]
    remarks: Sequence[str]
    notes: Sequence[str]

    def within(self, room: float) -> _Sections:
        """The blocks that fit into this many bytes. Neither the tables nor the findings may crowd out the other."""
        worst = _fitting(self.worst, room - min(_size(self.tables), room / 2))
        tables = _fitting(self.tables, room - _size(worst))
        remarks = _fitting(self.remarks, room - _size([*worst, *tables]))
        notes = _fitting(self.notes, room - _size([*worst, *tables, *remarks]))
        return _Sections(tables, worst, remarks, notes)

    def left_out_of(self, shown: _Sections) -> str:
        counts = {
            "tables": len(self.tables) - len(shown.tables),
            "findings": len(self.worst) + len(self.notes) - len(shown.worst) - len(shown.notes),
            "remarks": len(self.remarks) - len(shown.remarks),
        }
        return listed(counted(count, unit) for unit, count in counts.items() if count)


class Document:
    def __init__(self, analysis: Analysis, link: Linker = lambda span: "") -> None:
        self._analysis = analysis
        self._link = link

    def text(self, most_bytes: float = float("inf"), where_to_find_more: str = "") -> str:
        """At most `most_bytes` long. A closing line counts what was left out."""
        analysis, difference = self._analysis, self._analysis.difference
        tables = self._change_tables(difference) if difference else self._runs()
        worst = [f"❌ {prose(shortened(text, _LONGEST_MESSAGE))}" for text in (*analysis.faults, *analysis.problems)]
        findings = [one.finding for one in worst_first(analysis.findings)]
        worst += (self._finding(finding) for finding in findings if not _is_minor(finding))
        remarks = self._remarks(difference) if difference else []
        notes = [self._finding(finding) for finding in findings if _is_minor(finding)]
        whole = _Sections(tables, worst, remarks, notes)
        shown = whole.within(most_bytes - _RESERVE)
        blocks = self._body(shown)
        if left_out := whole.left_out_of(shown):
            blocks.append(f"Left out for length: {left_out}. {where_to_find_more}".strip())
        if difference and (old := old_findings(difference)):
            blocks.append(f"<sub>{old}</sub>")
        return "\n\n".join(filter(None, blocks)) + "\n"

    def _body(self, shown: _Sections) -> list[str]:
        difference = self._analysis.difference
        blocks = [MARKDOWN_TITLE + self._title(), *_partly_folded(shown.tables)]
        if difference and any(one.ratio for change in difference.runs for one in change.plan):
            blocks.append("<sub>≈ is a ratio. For step counts, give `dataset-size` in `analyze.toml`.</sub>")
        is_since_base = difference is not None and difference.after is None
        if shown.worst:
            blocks += [f"#### {'New findings' if is_since_base else 'Findings'}", *shown.worst]
        blocks += [*_folded(shown.notes, "notes"), *shown.remarks]
        return [*blocks, fix_count(self._analysis.findings, self._command)]

    @property
    def _command(self) -> str:
        """The command that has these findings."""
        difference = self._analysis.difference
        if difference is None or difference.after is not None:
            return "analyze"
        ref = difference.before[:12] if re.fullmatch(r"[0-9a-f]{40,}", difference.before) else difference.before
        return f"analyze --base {ref if re.fullmatch(r'[A-Za-z0-9_./~^-]{1,80}', ref) else 'REF'}"

    def _title(self) -> str:
        difference = self._analysis.difference
        if difference is None:
            return summary(self._analysis).removesuffix(".")
        paths = "" if difference.after is None else f"{code(difference.before)} → {code(difference.after)}: "
        return paths + verdict(self._analysis, difference)

    def _place(self, span: Span) -> str:
        name, address = code(place_name(span)), self._link(span)
        return f"[{name}]({address})" if address else name

    def _change_tables(self, difference: Difference) -> list[str]:
        return [table for group in alike(difference.runs) for table in self._tables_of(group, difference)]

    def _tables_of(self, group: Sequence[RunChange], difference: Difference) -> Iterator[str]:
        """One table, unless it is too long to fit a comment."""
        change = group[0]
        spans = (one.span for one in one_per_line(group))
        is_gone = change.status == "removed"
        names = (code(place_name(span)) if is_gone else self._place(span) for span in spans)
        title = f"{listed(names, most=6)} · {prose(caption(group, difference))}"
        rows = [_setting_row(one) for one in change.settings]
        plan = [_plan_row(one) for one in shown_plan(change)]
        if rows and plan:
            rows.append("| **effect on the plan** | |")
        rows += plan
        heading = {"changed": "before → after", "new": "now", "removed": "before"}[change.status]
        header = f"| {'setting' if change.settings else 'plan'} | {heading} |\n| :-- | :-- |"
        for start in range(0, len(rows), _MOST_ROWS):
            lead = f"{title}, continued" if start else title
            yield "\n".join((lead, "", header, *rows[start : start + _MOST_ROWS]))

    def _remarks(self, difference: Difference) -> list[str]:
        ignored = (
            f"🔇 **Now ignored:** {code(finding.rule.name)} at {self._place(finding.locations[0].span)}: "
            + prose(shortened(finding.message, _LONGEST_MESSAGE))
            for finding in (one.finding for one in serious(difference.ignored))
        )
        unread = (f"**Not compared:** {prose(shortened(one, _LONGEST_MESSAGE))}" for one in difference.not_compared)
        return [*ignored, *unread]

    def _runs(self) -> list[str]:
        """In tables short enough that some of them fit any limit."""
        labels = [QUANTITIES[name].label if name in QUANTITIES else name for name in HEADLINES]
        header = [f"| run | framework | {' | '.join(labels)} |", f"| :-- | :-- |{' --: |' * len(labels)}"]
        rows = []
        for run in self._analysis.runs:
            texts = describe_run(run)
            cells = (prose(texts[name]) for name in ("framework", *HEADLINES))
            rows.append(f"| {self._place(run.span)} | {' | '.join(cells)} |")
        return ["\n".join((*header, *rows[start : start + _MOST_ROWS])) for start in range(0, len(rows), _MOST_ROWS)]

    def _finding(self, finding: Finding) -> str:
        first, *others = finding.locations
        heading = f"{_ICONS[finding.severity]} **{finding.severity.label}** {code(finding.rule.name)}"
        blocks = [f"{heading} at {self._place(first.span)}", prose(shortened(finding.message, _LONGEST_MESSAGE))]
        if line := inert(first.span.text).strip():
            # With its number in front, no line can close the fence or begin a workflow command.
            blocks.append(f"```text\n{first.span.cell_line or first.span.line} │ {shortened(line, _LONGEST_LINE)}\n```")
        items = [prose(shortened(help, _LONGEST_MESSAGE)) for help in finding.help]
        if related := [self._place(span) + (label and f" ({prose(shortened(label))})") for span, label in others]:
            items.append(f"see {', '.join(related)}")
        return "\n\n".join(filter(None, (*blocks, "\n".join(f"- {item}" for item in items), *fix_blocks(finding))))


def _is_minor(finding: Finding) -> bool:
    """A note that says what was not checked is never folded away."""
    return finding.severity is Severity.NOTE and not finding.rule.marks_unchecked


def _setting_row(change: SettingChange) -> str:
    name = code(shortened(change.name, _LONGEST_LINE))
    return f"| {f'**{name}**' if change.changes_plan else name} | {' → '.join(map(_value, clipped(change)))} |"


def _value(value: SettingValue | None) -> str:
    if value is None:
        return NOT_SET
    text = code(value.text) or '`""`'
    return f"{text} (default)" if value.is_default else text


def _plan_row(change: PlanChange) -> str:
    text = prose(shortened(transition(change), _LONGEST_LINE * 2))
    return f"| {prose(change.label)} | {f'**{text}** ❌' if is_fatal(change) else text} |"


def _partly_folded(tables: Sequence[str]) -> list[str]:
    """The first table is always in sight."""
    lengths = accumulate(table.count("\n") + 1 for table in tables)
    count = max(1, sum(1 for length in lengths if length <= _MOST_UNFOLDED_LINES))
    return [*tables[:count], *_folded(tables[count:], "more tables")]


def _folded(blocks: Sequence[str], unit: str) -> list[str]:
    return [f"<details><summary>{counted(len(blocks), unit)}</summary>", *blocks, "</details>"] if blocks else []


def _size(blocks: Sequence[str]) -> int:
    return sum(len(block.encode()) + 2 for block in blocks)


def _fitting(blocks: Sequence[str], room: float) -> Sequence[str]:
    for index, block in enumerate(blocks):
        if (room := room - _size([block])) < 0:
            return blocks[:index]
    return blocks
