"""GitHub's workflow commands, which become annotations. It shows ten of each level, so the worst come first."""

from __future__ import annotations

from analyzer.diagnosis.wording import shortened
from analyzer.findings import Finding, Severity
from analyzer.report.common import Options, inert, repository_path, worst_first
from analyzer.result.model import Analysis

# GitHub cuts an annotation's text here.
MAX_CHARACTERS = 4096
_LEVELS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.NOTE: "notice"}


def render(analysis: Analysis, options: Options) -> str:
    lines = [command("error", [problem], title="analyze") for problem in (*analysis.faults, *analysis.problems)]
    lines += (_annotation(one.finding) for one in worst_first(analysis.findings))
    return "".join(lines)


def command(name: str, lines: list[str], **properties: object) -> str:
    """One line, whatever the texts hold."""
    pairs = (
        f"{key}={_escaped(str(value)).replace(':', '%3A').replace(',', '%2C')}" for key, value in properties.items()
    )
    text = shortened("\n".join(map(inert, lines)), MAX_CHARACTERS)
    return f"::{name} {','.join(pairs)}::{'%0A'.join(map(_escaped, text.splitlines()))}\n"


def _escaped(text: str) -> str:
    return inert(text).replace("%", "%25")


def _annotation(finding: Finding) -> str:
    span = finding.locations[0].span
    place: dict[str, object] = {"file": repository_path(span.path), "line": span.line, "endLine": span.end_line}
    if span.line == span.end_line and not span.cell:
        place |= {"col": span.column, "endColumn": span.end_column}
    related = (f"{repository_path(at.path)}:{at.line}: {label}" for at, label in finding.locations[1:] if label)
    return command(
        _LEVELS[finding.severity], [finding.message, *finding.help, *related], **place, title=finding.rule.name
    )
