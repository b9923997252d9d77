"""One line a finding, as compilers print them. A clean run prints nothing."""

from __future__ import annotations

from analyzer.report.common import Options, inert
from analyzer.result.model import Analysis


def render(analysis: Analysis, options: Options) -> str:
    lines = []
    for finding in sorted((one.finding for one in analysis.findings), key=lambda one: one.locations[0].span):
        span = finding.locations[0].span
        line = (
            f"{span.path}:{span.line}:{span.column}: {finding.severity.label}[{finding.rule.name}]: {finding.message}"
        )
        lines.append(inert(line) + "\n")
    return "".join(lines)
