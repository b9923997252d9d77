"""A finding's fix, for the Markdown report: what it does, and its edits as a diff."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from analyzer.diagnosis.wording import shortened
from analyzer.findings import Edit, Finding, Fix
from analyzer.report.common import inert
from analyzer.report.escaping import prose
from analyzer.report.terminal.excerpts import place_name
from analyzer.result.model import Reported
from analyzer.values import counted

_MOST_LINES = 20
_LONGEST_LINE = 200
# How much of a long line is kept before its first edit.
_CONTEXT = 60


def fix_count(findings: Sequence[Reported], command: str) -> str:
    """A sentence on how many findings have a fix, or nothing."""
    fixes = [_best(one.finding) for one in findings if one.finding.fixes]
    # --fix does not edit notebooks.
    fixes = [fix for fix in fixes if not any(edit.span.cell for edit in fix.edits)]
    safe = sum(fix.is_safe for fix in fixes)
    sentences = [f"{counted(safe, 'findings')} can be fixed with `{command} --fix`."] if safe else []
    if unsafe := len(fixes) - safe:
        count = f"{unsafe} more" if safe else counted(unsafe, "findings")
        sentences.append(f"{count} can be fixed with `{command} --fix --unsafe-fixes`, which changes hyperparameters.")
    return " ".join(sentences)


def fix_blocks(finding: Finding) -> Iterator[str]:
    if not finding.fixes:
        return
    fix = _best(finding)
    yield f"**{'Fix' if fix.is_safe else 'Possible fix'}:** {prose(shortened(fix.description, 1000))}"
    by_line: dict[tuple[str, int, int, int], list[Edit]] = defaultdict(list)
    for edit in fix.edits:
        by_line[edit.span.path, edit.span.line, edit.span.cell, edit.span.cell_line].append(edit)
    # A span carries the text of its first line alone, and a diff that lacks an edit would mislead.
    if len(by_line) <= _MOST_LINES and all(map(_is_within_line, fix.edits)):
        lines = (line for _, edits in sorted(by_line.items()) for line in _hunk(edits))
        # With a sign in front, no line can close the fence or begin a workflow command.
        yield "\n".join(("```diff", *map(inert, lines), "```"))


def _best(finding: Finding) -> Fix:
    return next((fix for fix in finding.fixes if fix.is_safe), finding.fixes[0])


def _is_within_line(edit: Edit) -> bool:
    """It may take the line's end with it."""
    span = edit.span
    return span.end_line == span.line or (span.end_line == span.line + 1 and span.end_column == 1)


def _hunk(edits: Sequence[Edit]) -> Iterator[str]:
    old = new = f"{edits[0].span.text}\n"
    for span, text in sorted(edits, reverse=True):
        end = span.end_column - 1 if span.end_line == span.line else len(old)
        new = new[: span.column - 1] + text + new[end:]
    start = max(0, min(edit.span.column for edit in edits) - _CONTEXT) if len(old) > _LONGEST_LINE else 0
    yield f"@@ {place_name(edits[0].span)} @@"
    for sign, text in (("-", old), ("+", new)):
        visible = f"…{text[start:]}" if start else text
        for line in visible.removesuffix("\n").split("\n") if text else ():
            yield sign + shortened(_with_visible_end(line), _LONGEST_LINE)


def _with_visible_end(line: str) -> str:
    """Many fixes only remove a blank after a backslash."""
    kept = line.rstrip(" \t")
    return kept + "·" * (len(line) - len(kept))
