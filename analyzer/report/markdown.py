"""The report as GitHub's Markdown: what a change does to each run, then the findings."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from analyzer.diagnosis.wording import shortened
from analyzer.diff.difference import HEADLINES, describe_run
from analyzer.findings import Finding, Severity, listed
from analyzer.planning.plan import QUANTITIES
from analyzer.report.common import Options, inert, summary, worst_first
from analyzer.report.difference import (
    NOTHING_NEW,
    alike,
    caption,
    headline,
    is_fatal,
    old_findings,
    places,
    serious,
    transition,
)
from analyzer.report.escaping import code, prose
from analyzer.result.model import Analysis, RunChange
from analyzer.source import Span
from analyzer.values import counted

# The address of a place's line, or nothing.
Linker = Callable[[Span], str]

_ICONS = {Severity.ERROR: "❌", Severity.WARNING: "⚠️", Severity.NOTE: "ℹ️"}
_LONGEST_LINE, _LONGEST_MESSAGE = 160, 1000
# Kept free for the headings and the closing lines.
_RESERVE = 1000
# More tables would push the findings out of sight.
_MOST_UNFOLDED = 4


def render(analysis: Analysis, options: Options) -> str:
    return Document(analysis).text()


class Document:
    def __init__(self, analysis: Analysis, link: Linker = lambda span: "") -> None:
        self._analysis = analysis
        self._link = link

    def text(self, most_bytes: float = float("inf"), whereabouts: str = "") -> str:
        """Within the limit, with what is left out counted. `whereabouts` is a sentence on where to find that."""
        analysis, difference = self._analysis, self._analysis.difference
        tables = [*map(self._table, alike(difference.runs))] if difference else self._runs()
        worst = [f"❌ {prose(shortened(text, _LONGEST_MESSAGE))}" for text in (*analysis.faults, *analysis.problems)]
        worst += (self._finding(one.finding) for one in worst_first(serious(analysis.findings)))
        notes = [self._finding(one.finding) for one in analysis.findings if one.finding.severity is Severity.NOTE]
        room = most_bytes - _RESERVE
        # Neither the tables nor the findings may crowd out the other.
        shown_worst = _fitting(worst, room - min(_size(tables), room / 2))
        shown_tables = _fitting(tables, room - _size(shown_worst))
        shown_notes = _fitting(notes, room - _size(shown_worst) - _size(shown_tables))
        blocks = [f"### analyze: {self._title()}", *shown_tables[:_MOST_UNFOLDED]]
        blocks += _folded(shown_tables[_MOST_UNFOLDED:], "more tables")
        if difference and any(row.ratio for change in difference.runs for row in change.rows):
            blocks.append("<sub>≈ is a ratio. For step counts, give `dataset-size` in `analyze.toml`.</sub>")
        if shown_worst:
            blocks += [f"#### {'New findings' if difference else 'Findings'}", *shown_worst]
        blocks += _folded(shown_notes, "notes")
        cut = {
            "tables": len(tables) - len(shown_tables),
            "findings": len(worst) + len(notes) - len(shown_worst) - len(shown_notes),
        }
        if left_out := listed(counted(count, unit) for unit, count in cut.items() if count):
            blocks.append(f"Left out for length: {left_out}. {whereabouts}".strip())
        if difference and (old := old_findings(difference)):
            blocks.append(f"<sub>{old}</sub>")
        return "\n\n".join(blocks) + "\n"

    def _title(self) -> str:
        if difference := self._analysis.difference:
            return headline(self._analysis, difference) or NOTHING_NEW
        return summary(self._analysis).removesuffix(".")

    def _place(self, span: Span) -> str:
        name, address = code(f"{span.path}:{span.line}"), self._link(span)
        return f"[{name}]({address})" if address else name

    def _table(self, group: Sequence[RunChange]) -> str:
        status = group[0].status
        spans = (change.span for change in places(group))
        names = (code(f"{span.path}:{span.line}") if status == "removed" else self._place(span) for span in spans)
        heading = {"changed": "before → after", "new": "now", "removed": "before"}[status]
        lines = [f"{listed(names, most=6)} · {prose(caption(group))}", "", f"| | {heading} |", "| :-- | :-- |"]
        for row in group[0].rows:
            change = prose(shortened(transition(row), _LONGEST_LINE * 2))
            lines.append(f"| {prose(row.label)} | {f'**{change}** ❌' if is_fatal(row) else change} |")
        return "\n".join(lines)

    def _runs(self) -> list[str]:
        """In tables short enough that some of them fit any limit."""
        labels = [QUANTITIES[name].label if name in QUANTITIES else name for name in HEADLINES]
        header = [f"| run | framework | {' | '.join(labels)} |", f"| :-- | :-- |{' --: |' * len(labels)}"]
        rows = []
        for run in self._analysis.runs:
            texts = describe_run(run)
            cells = (prose(texts[name]) for name in ("framework", *HEADLINES))
            rows.append(f"| {self._place(run.span)} | {' | '.join(cells)} |")
        return ["\n".join((*header, *rows[start : start + 100])) for start in range(0, len(rows), 100)]

    def _finding(self, finding: Finding) -> str:
        first, *others = finding.locations
        heading = f"{_ICONS[finding.severity]} **{finding.severity.label}** {code(finding.rule.name)}"
        blocks = [f"{heading} at {self._place(first.span)}", prose(shortened(finding.message, _LONGEST_MESSAGE))]
        if line := inert(first.span.text).strip():
            # With its number in front, no line can close the fence or begin a workflow command.
            blocks.append(f"```text\n{first.span.line} │ {shortened(line, _LONGEST_LINE)}\n```")
        items = [prose(shortened(help, _LONGEST_MESSAGE)) for help in finding.help]
        if related := [self._place(span) + (label and f" ({prose(shortened(label))})") for span, label in others]:
            items.append(f"see {', '.join(related)}")
        return "\n\n".join(filter(None, (*blocks, "\n".join(f"- {item}" for item in items))))


def _folded(blocks: Sequence[str], unit: str) -> list[str]:
    return [f"<details><summary>{counted(len(blocks), unit)}</summary>", *blocks, "</details>"] if blocks else []


def _size(blocks: Sequence[str]) -> int:
    return sum(len(block.encode()) + 2 for block in blocks)


def _fitting(blocks: Sequence[str], room: float) -> Sequence[str]:
    for index, block in enumerate(blocks):
        if (room := room - _size([block])) < 0:
            return blocks[:index]
    return blocks
