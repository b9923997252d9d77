"""Takes the credentials out of a result, once, before it is reported. A mask keeps the text's length and columns."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from analyzer.findings import Finding, Fix, Location, Rule
from analyzer.pipeline.secrets import Masker, starred
from analyzer.result.model import Analysis
from analyzer.result.run import Setting
from analyzer.source import Span

_ASSIGNMENT = r"""(?<![^\s;&(])(?:[A-Z][A-Z0-9_]*)=("[^"]*"|'[^']*'|[^\s;&|)]+)"""
# Numbers, switches and references give nothing away, and help a reader to know the line.
_HARMLESS = r"""["']?(?:[\d.,e+ -]*|(?i:true|false|on|off|info|warn)|\$\{?\w+\}?|\$?\(.*)["']?"""


def masked(analysis: Analysis) -> Analysis:
    """Every text in it is masked, so that a new field or format cannot leak."""
    result: Analysis = _Walk(Masker(analysis.credentials)).masked(analysis._replace(credentials=frozenset()))
    return result


class _Walk:
    def __init__(self, mask: Masker) -> None:
        self._mask = mask

    def masked(self, data: Any) -> Any:
        if type(data) is str:
            return self._mask(data)
        if isinstance(data, Span):
            # Only a finding quotes its lines.
            return data._replace(text="")
        if isinstance(data, Finding):
            return self._finding(data)
        if isinstance(data, dict):
            return type(data)({self.masked(key): self._entry(key, value) for key, value in data.items()})
        if isinstance(data, tuple | list) and not isinstance(data, Rule):
            items = map(self.masked, data)
            return data._make(items) if hasattr(data, "_make") else tuple(items)
        return data

    def _entry(self, key: object, value: Any) -> Any:
        if not isinstance(value, Setting):
            return self.masked(value)
        # With its key in front, a credential is known by its name.
        prefix = f"{key}="
        hidden = self._mask(f"{prefix}{value}")[len(prefix) :]
        return self.masked(value._replace(overrides=()))._replace(
            value=value.value if hidden == str(value) else hidden,
            overrides=tuple(self._entry(key, earlier) for earlier in value.overrides),
        )

    def _finding(self, finding: Finding) -> Finding:
        marked = [location.span for location in finding.locations]
        return finding._replace(
            message=self._mask(finding.message),
            help=self.masked(finding.help),
            subject=self._mask(finding.subject),
            locations=tuple(
                Location(self._quoted(span, marked), self._mask(label)) for span, label in finding.locations
            ),
            fixes=tuple(self._fix(fix, marked) for fix in finding.fixes if self._can_show(fix)),
        )

    def _can_show(self, fix: Fix) -> bool:
        """A masked edit would write the mask into the file."""
        return all(self._mask(edit.text) == edit.text for edit in fix.edits)

    def _fix(self, fix: Fix, marked: Sequence[Span]) -> Fix:
        marked = [*marked, *(edit.span for edit in fix.edits)]
        edits = tuple(edit._replace(span=self._quoted(edit.span, marked)) for edit in fix.edits)
        return fix._replace(description=self._mask(fix.description), edits=edits)

    def _quoted(self, span: Span, marked: Sequence[Span]) -> Span:
        """A variable that merely shares the line may hold a credential under any name, so its value is hidden."""
        bystanders = (
            match.span(1)
            for match in re.finditer(_ASSIGNMENT, span.text)
            if not re.fullmatch(_HARMLESS, match[1])
            and not any(
                Span(span.path, span.line, match.start() + 1, span.line, match.end() + 1).overlaps(other)
                for other in marked
            )
        )
        return span._replace(text=starred(self._mask(span.text), bystanders))
