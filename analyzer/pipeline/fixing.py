"""Makes the findings' fixes in a draft, and keeps each only if analyzing again shows that it worked."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from analyzer.config.model import Request
from analyzer.edits.draft import Draft
from analyzer.engine.changes import USUAL_NODE
from analyzer.findings import Finding, Fix, Severity
from analyzer.pipeline.analysis import Check, analyze
from analyzer.releases import Clue, Strength
from analyzer.result.model import Analysis, Reported
from analyzer.result.run import RunResult
from analyzer.values import Origin

# Each fix removes a finding, but may bring a warning to light that has a fix of its own.
MAX_FIXES_OF_A_FILE = 200
_MOST_UNCOVERED = 8

Evaluate = Callable[[Draft], Analysis]


class Fixed(NamedTuple):
    draft: Draft
    # The findings that are gone.
    findings: Sequence[Finding]


def without_logs(request: Request, analysis: Analysis) -> Request:
    """A log is of the launch as it was, so for the edited one it tells only the releases and the GPUs."""
    logs = {path for path, kind in analysis.inputs if kind == "log"}
    logged = [run for run in analysis.runs if run.logs]
    versions = logged[0].versions if len(logged) == 1 else {}
    clues = (Clue.parse(name + releases, Strength.LOG_VERSION) for name, releases in versions.items())
    facts = request.facts._replace(versions=(*request.facts.versions, *clues))
    if len(logged) == 1 and facts.gpus is None and "world_size" in logged[0].plan:
        # Where the script takes every GPU that it finds, the log's count is that of the machine.
        count = logged[0].plan["world_size"]
        if count.origin is Origin.OBSERVED and isinstance(count.number, int) and 0 < count.number <= USUAL_NODE:
            facts = facts._replace(gpus=count.number)
    return request._replace(paths=[path for path in request.paths if path not in logs], facts=facts)


def fix(request: Request, draft: Draft, analysis: Analysis, allows_unsafe: bool, check: Check | None) -> Fixed:
    """`analysis` is that of the request on the draft."""
    gone: list[Finding] = []
    for scope in dict.fromkeys(_scopes(analysis, allows_unsafe)):
        named = [path for path in scope if path in request.paths]
        narrowed = request._replace(paths=named, found=[path for path in scope if path not in named])
        evaluate = partial(analyze, narrowed, check=check)
        before = evaluate(draft)
        if step := _fix_shown_by_log(analysis, evaluate, draft, before):
            draft, before = step.draft, step.analysis
            gone.append(step.finding)
        for _ in range(MAX_FIXES_OF_A_FILE):
            if (step := _next_fix(evaluate, draft, before, allows_unsafe)) is None:
                break
            draft, before = step.draft, step.analysis
            gone.append(step.finding)
    return Fixed(draft, gone)


def unfixed(analysis: Analysis, allows_unsafe: bool) -> list[Finding]:
    """The findings that still offer an edit."""
    return [one.finding for one in analysis.findings if _allowed(one.finding, allows_unsafe)]


def _allowed(finding: Finding, allows_unsafe: bool) -> list[Fix]:
    return sorted((one for one in finding.fixes if one.is_safe or allows_unsafe), key=lambda one: not one.is_safe)


def _scopes(analysis: Analysis, allows_unsafe: bool) -> Iterator[tuple[str, ...]]:
    """For each finding that has a fix, the inputs that the fix can affect. Only those are analyzed again."""
    inputs = {path for path, _ in analysis.inputs}
    for reported in analysis.findings:
        edited = {edit.span.path for one in _allowed(reported.finding, allows_unsafe) for edit in one.edits}
        if not edited:
            continue
        scope = (edited & inputs) | {run.path for run in analysis.runs if _reads(run, edited)}
        if reported.run is not None:
            scope.add(analysis.runs[reported.run].path)
        yield tuple(sorted(scope or inputs))


def _reads(run: RunResult, paths: set[str]) -> bool:
    names = tuple(map(os.path.basename, paths))
    spans = (run.span, *(span for figure in run.plan.values() for span in figure.spans))
    return any(span.path in paths for span in spans) or any(word.endswith(names) for word in run.words)


class _Step(NamedTuple):
    draft: Draft
    analysis: Analysis
    finding: Finding


def _fix_shown_by_log(with_logs: Analysis, evaluate: Evaluate, draft: Draft, before: Analysis) -> _Step | None:
    """The safe fix of what stopped a logged run, where the files alone do not show that it is a fault."""
    seen = {_kind(one.finding) for one in before.findings}
    inputs = {path for path, _ in before.inputs}
    for reported in with_logs.findings:
        run = None if reported.run is None else with_logs.runs[reported.run]
        if run is None or not run.logs or run.path not in inputs or _kind(reported.finding) in seen:
            continue
        for one in _allowed(reported.finding, allows_unsafe=False):
            step = _made(one, reported.finding, evaluate, draft, before)
            if step and _does_no_harm(before, step.analysis):
                return step
    return None


def _next_fix(evaluate: Evaluate, draft: Draft, before: Analysis, allows_unsafe: bool) -> _Step | None:
    candidates = [(one, reported) for reported in before.findings for one in _allowed(reported.finding, allows_unsafe)]
    # A mended command may no longer need its hyperparameters changed.
    for one, reported in sorted(candidates, key=lambda pair: not pair[0].is_safe):
        step = _made(one, reported.finding, evaluate, draft, before)
        if step is None or not _is_mended(reported.finding, before, step.analysis):
            continue
        if one.is_safe or (_spares_others(reported, before, step.analysis) and _stays_known(before, step.analysis)):
            return step
    return None


def _made(first: Fix, finding: Finding, evaluate: Evaluate, draft: Draft, before: Analysis) -> _Step | None:
    """The fix, with the safe fixes of the errors that it uncovers, as mended line ends may uncover a cut command."""
    step, pending = None, [first]
    for _ in range(_MOST_UNCOVERED):
        if not pending or (edited := draft.edited(pending[0].edits)) is None:
            break
        draft = edited
        step = _Step(draft, evaluate(draft), finding)
        new = _errors(step.analysis) - _errors(before)
        if first.is_safe and not _is_gone(finding, before, step.analysis):
            # A launch shows only its first fault, and the next may be of the same kind.
            new[_kind(finding)] += 1
        uncovered = (one.finding for one in step.analysis.findings if _kind(one.finding) in new)
        pending = [one for error in uncovered for one in error.fixes if one.is_safe]
    return step


def _errors(analysis: Analysis) -> Counter[tuple[str, str, str]]:
    return Counter(_kind(one.finding) for one in analysis.findings if one.finding.severity is Severity.ERROR)


def _kind(finding: Finding) -> tuple[str, str, str]:
    return finding.rule.name, finding.subject, finding.locations[0].span.path


def _is_mended(finding: Finding, before: Analysis, after: Analysis) -> bool:
    """Whether the finding is gone, and neither an error has come nor a launch been lost."""
    return _is_gone(finding, before, after) and _does_no_harm(before, after)


def _is_gone(finding: Finding, before: Analysis, after: Analysis) -> bool:
    def places(analysis: Analysis) -> int:
        # A warning that several launches share is reported once, with each line.
        return sum(len(one.finding.locations) for one in analysis.findings if _kind(one.finding) == _kind(finding))

    is_gone = places(after) < places(before)
    if finding.severity is Severity.ERROR:
        is_gone &= _errors(after)[_kind(finding)] < _errors(before)[_kind(finding)]
    return is_gone


def _does_no_harm(before: Analysis, after: Analysis) -> bool:
    is_whole = len(after.runs) >= len(before.runs) and len(after.problems) <= len(before.problems) and not after.faults
    return is_whole and not _errors(after) - _errors(before)


def _spares_others(reported: Reported, before: Analysis, after: Analysis) -> bool:
    """Whether every launch that did not have this finding still has the same command and plan."""
    kind = _kind(reported.finding)
    return all(
        kind in map(_kind, old.findings) or (old.words == new.words and _numbers(old) == _numbers(new))
        for old, new in zip(before.runs, after.runs, strict=False)
    )


def _stays_known(before: Analysis, after: Analysis) -> bool:
    """An edit that only hides the GPU count from the analysis removes the finding too, and mends nothing."""
    counts = (
        (old.plan["world_size"].number, new.plan["world_size"].number)
        for old, new in zip(before.runs, after.runs, strict=False)
        if "world_size" in old.plan and "world_size" in new.plan
    )
    return all(old is None or new is not None for old, new in counts)


def _numbers(run: RunResult) -> list[object]:
    return [figure.number for figure in run.plan.values()]
