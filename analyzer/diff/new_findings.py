"""Sorts the findings of two revisions into new, old, fixed and ignored."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from analyzer.diagnosis.model import Starts
from analyzer.findings import Finding, Severity
from analyzer.pipeline.collect import collect, line_words
from analyzer.result.model import Analysis, Reported

# Gives the absolute path that a file of either revision has now.
CurrentPath = Callable[[str], str]


class SortedFindings(NamedTuple):
    new: list[Reported]
    old: list[Reported]
    fixed: list[Reported]
    ignored: list[Reported]


class _Kind(NamedTuple):
    """What a finding keeps when its line moves or its numbers change."""

    rule: str
    subject: str
    path: str


class _Occurrence(NamedTuple):
    """One run's own finding. A loop's passes, and scripts that share a recipe, are reported as one."""

    script: str
    run: int
    finding: Finding


class FindingSorter:
    def __init__(self, head: Analysis, base: Analysis, current_path: CurrentPath) -> None:
        self._head = head
        self._base = base
        self._current_path = current_path
        self._in_head = self._occurrences(head)
        self._in_base = self._occurrences(base)

    def sort(self, removed_runs: set[int]) -> SortedFindings:
        """`removed_runs` are the indexes of the base's runs that have no counterpart."""
        head, base = self._head, self._base
        earlier = self._match(head.findings, base.findings)
        new, old = [], []
        for index, reported in enumerate(head.findings):
            before = base.findings[earlier[index]] if index in earlier else None
            if before is None or before.finding.severity < reported.finding.severity:
                new.append(reported)
            else:
                old.append(reported)
                new += self._spread(reported, before)
        already_ignored = self._match(head.ignored, base.ignored)
        ignored = [one for index, one in enumerate(head.ignored) if index not in already_ignored]
        matched = set(earlier.values())
        gone = [one for index, one in enumerate(base.findings) if index not in matched and one.run not in removed_runs]
        return SortedFindings(new, old, self._really_fixed(gone, [*new, *ignored]), ignored)

    def _kind(self, finding: Finding) -> _Kind:
        return _Kind(finding.rule.name, finding.subject, self._current_path(finding.locations[0].span.path))

    def _match(self, later: Sequence[Reported], earlier: Sequence[Reported]) -> dict[int, int]:
        """Pairs the indexes of findings of one kind that have the same line of text, or else the same message."""
        matches: dict[int, int] = {}
        unmatched = dict(enumerate(earlier))
        traits: tuple[Callable[[Finding], Hashable], ...] = (line_words, lambda finding: finding.message)
        for trait in traits:
            waiting: defaultdict[Hashable, deque[int]] = defaultdict(deque)
            for index, one in unmatched.items():
                waiting[self._kind(one.finding), trait(one.finding)].append(index)
            for index, one in enumerate(later):
                if index not in matches and (found := waiting[self._kind(one.finding), trait(one.finding)]):
                    matches[index] = found.popleft()
                    del unmatched[matches[index]]
        return matches

    def _occurrences(self, analysis: Analysis) -> dict[Hashable, list[_Occurrence]]:
        found = defaultdict(list)
        for index, run in enumerate(analysis.runs):
            for finding in run.findings:
                found[self._place(finding)].append(_Occurrence(self._current_path(run.path), index, finding))
        return found

    def _place(self, finding: Finding) -> Hashable:
        span = finding.locations[0].span
        return self._kind(finding), span.line, span.cell, span.cell_line

    def _spread(self, reported: Reported, before: Reported) -> Iterator[Reported]:
        """An old finding is also new if it now holds for another script, or stops more of a loop's passes."""
        earlier = self._in_base.get(self._place(before.finding), [])
        now = self._in_head.get(self._place(reported.finding), [])
        if reported.finding.severity is Severity.ERROR:
            earlier, now = _errors(earlier), _errors(now)
            scripts = set(Counter(one.script for one in now) - Counter(one.script for one in earlier))
        else:
            scripts = {one.script for one in now} - {one.script for one in earlier}
        said = {(one.script, one.finding.message) for one in earlier}
        gained = [one for one in now if one.script in scripts]
        if gained:
            first = next((one for one in gained if (one.script, one.finding.message) not in said), gained[-1])
            (new,) = collect([(first.finding, first.run)])
            yield new._replace(fingerprint=reported.fingerprint)

    def _really_fixed(self, gone: Iterable[Reported], replacements: Sequence[Reported]) -> list[Reported]:
        """A finding is not fixed if it is only reworded or ignored, or if its check can no longer be made."""
        head = self._head
        if head.problems or head.faults:
            return []
        remaining = {self._kind(one.finding) for one in replacements}
        stopped = {self._current_path(one.finding.locations[0].span.path) for one in replacements if _is_error(one)}
        with_new_error = {one.run for one in replacements if _is_error(one)}
        stopped.update(
            self._current_path(run.path)
            for index, run in enumerate(head.runs)
            if run.starts is Starts.NO and index in with_new_error
        )
        skipped = {(self._current_path(run.path), one.check) for run in head.runs for one in run.skipped}
        unread = self._gaps(head) - self._gaps(self._base)
        hidden = stopped | {script for script, _ in unread}
        fixed = []
        for one in gone:
            script = self._current_path(self._base.runs[one.run].path) if one.run is not None else ""
            is_hidden = script in hidden or (script, one.finding.rule.name) in skipped
            if not is_hidden and self._kind(one.finding) not in remaining:
                fixed.append(one)
        return fixed

    def _gaps(self, analysis: Analysis) -> set[tuple[str, str]]:
        return {(self._current_path(run.path), gap) for run in analysis.runs for gap in run.gaps}


def _errors(occurrences: Iterable[_Occurrence]) -> list[_Occurrence]:
    return [one for one in occurrences if one.finding.severity is Severity.ERROR]


def _is_error(reported: Reported) -> bool:
    return reported.finding.severity is Severity.ERROR
