"""A finding with its annotated source lines."""

from __future__ import annotations

import re

from analyzer.findings import Finding, Location, Severity
from analyzer.report.common import printable
from analyzer.report.terminal.page import Page, cells
from analyzer.source import Span

COLOURS = {Severity.ERROR: "red", Severity.WARNING: "yellow", Severity.NOTE: "cyan"}
_COLOUR_CODE = r"\x1b\[[0-9;?]*[A-Za-z]"
# How much of a long line is kept before the place.
_CONTEXT = 24


def place_name(span: Span) -> str:
    """In a notebook, people find a line by its cell."""
    return f"{span.path}:{span.line}" + (f" (cell {span.cell}, line {span.cell_line})" if span.cell else "")


def write_finding(page: Page, finding: Finding) -> None:
    colour = COLOURS[finding.severity]
    heading = (f"{finding.severity.label}[{finding.rule.name}]", f"bold {colour}")
    page.paragraph([heading, ": "], finding.message, "bold", indent=2)
    gutter = max(2, *(len(str(_line_number(location.span))) for location in finding.locations))
    by_file: dict[tuple[str, int], list[Location]] = {}
    for location in finding.locations:
        by_file.setdefault((location.span.path, location.span.cell), []).append(location)
    for locations in by_file.values():
        first = locations[0].span
        page.line((f"{'':{gutter}} ┌─ ", "dim"), place_name(first) + ("" if first.cell else f":{first.column}"))
        shown = None
        for location in sorted(locations, key=lambda at: (_line_number(at.span), at)):
            shown = _write_line(page, location, gutter, colour, location is finding.locations[0], shown)
    for help in finding.help:
        page.paragraph([(f"{'':{gutter}} = ", "dim")], help)


def _line_number(span: Span) -> int:
    return span.cell_line or span.line


def _write_line(page: Page, location: Location, gutter: int, colour: str, is_first: bool, shown: str | None) -> str:
    """Returns the line as it is shown. A second place on a line that is already `shown` gets only its underline."""
    span, room = location.span, page.width - gutter - 3
    end = span.end_column - 1 if span.end_line == span.line else len(span.text)
    parts = span.text[: span.column - 1], span.text[span.column - 1 : end], span.text[end:]
    before, marked, after = (printable(re.sub(_COLOUR_CODE, "", part)) for part in parts)
    if cells(before + marked) > room and len(before) > _CONTEXT:
        before = "…" + before[-_CONTEXT:]
    marked = _cut(marked, room - cells(before))
    after = "" if marked.endswith("…") else _cut(after.rstrip(), room - cells(before + marked))
    if (line := f"{_line_number(span)}{before}{marked}{after}") != shown:
        page.line((f"{_line_number(span):>{gutter}} │ ", "dim"), before, marked, after)
    mark = "^" if is_first else "-"
    margin, underline = (f"{'':{gutter}} │ ", "dim"), " " * cells(before) + mark * max(1, cells(marked))
    if cells(underline) + 1 + cells(location.label) <= room:
        page.line(margin, (f"{underline} {location.label}", colour))
    elif cells(location.label) < cells(before):
        # There is no room after the mark, so the label stands right before it.
        page.line(margin, (f"{location.label} {underline.lstrip()}".rjust(len(underline)), colour))
    else:
        page.line(margin, (underline, colour))
        page.paragraph([margin, " " * min(cells(before), room // 2)], location.label, colour)
    return line


def _cut(text: str, room: int) -> str:
    if cells(text) <= room:
        return text
    text = text[: max(0, room - 1)]
    while text and cells(text) >= room:
        text = text[:-1]
    return text + "…" if room > 0 else ""
