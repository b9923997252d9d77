"""Turns the values that a finding suggests into edits."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator
from itertools import chain

from analyzer.diagnosis.model import Run
from analyzer.edits.editor import additions, is_set_by_launch
from analyzer.edits.values import rewrites
from analyzer.findings import Edit, Finding, Fix, Suggested
from analyzer.shell.model import Command
from analyzer.source import Span
from analyzer.values import Value


def assignments_of(commands: Iterable[Command]) -> set[Span]:
    """The assignments that reach these commands' arguments."""
    return {span for command in commands for word in command.words for span in word.trail}


def with_fixes(run: Run, launches: Iterable[Command]) -> Run:
    """`launches` are all of the script's. A variable that another of them uses is left alone."""
    shared = assignments_of(one for one in launches if one.span != run.launch.command.span)
    return run._replace(findings=[_with_fixes(finding, run, shared) for finding in run.findings])


def _with_fixes(finding: Finding, run: Run, shared: Container[Span]) -> Finding:
    fixes = (fix for suggested in finding.suggested for fix in _fix(suggested, run, shared))
    return finding._replace(fixes=(*finding.fixes, *fixes), suggested=())


def _fix(suggested: Suggested, run: Run, shared: Container[Span]) -> Iterator[Fix]:
    edits = [next(_edits(run, setting, new, shared), None) for setting, new in suggested.changes]
    if all(edits):
        yield Fix(suggested.description, tuple(filter(None, edits)), is_safe=False)


def _edits(run: Run, setting: Value, new: int, shared: Container[Span]) -> Iterator[Edit]:
    is_count_of_gpus = setting.key in ("nodes", "gpus_per_node", "world_size", "visible_gpus")
    added = () if is_count_of_gpus else additions(run.launch, run.plan.settings, setting.key, new)
    if setting.spans and is_set_by_launch(setting):
        return rewrites(setting, new, shared)
    return chain(added, rewrites(setting, new))
