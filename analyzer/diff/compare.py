"""`--compare`: what differs between two runs, each given as a script, a recipe, a log or a run's folder."""

from __future__ import annotations

from collections.abc import Iterator

from analyzer.config.model import Progress, Request
from analyzer.diff.difference import run_change
from analyzer.diff.setting_changes import setting_changes
from analyzer.diff.side import ComparedRun, Side, analyze_side, paired
from analyzer.errors import InputError
from analyzer.files import Files
from analyzer.findings import Severity, listed
from analyzer.inputs.load import STANDARD_INPUT
from analyzer.pipeline.collect import collect
from analyzer.pipeline.secrets import Masker
from analyzer.result.model import Analysis, Difference
from analyzer.values import counted


def compare(request: Request, files: Files, progress: Progress = lambda *_: None) -> Analysis:
    """Both analyses as one, with their difference. Raises InputError unless each path gives a run."""
    if len(request.paths) != 2 or all(path == STANDARD_INPUT for path in request.paths):
        raise InputError("--compare takes two paths, as in: analyze --compare old.sh new.sh")
    first_path, second_path = request.paths
    first, second = (_side(path, request, files, progress) for path in request.paths)
    pairs = [*paired(first.runs, second.runs)]
    # The runs that are on both sides come first.
    pairs.sort(key=lambda pair: None in pair)
    changes = [change for change in map(run_change, pairs) if change.plan or change.settings]
    remarks = (remark for old, new in pairs if old and new for remark in _not_compared(old, new, *request.paths))
    difference = Difference(first_path, changes, second_path, not_compared=[*dict.fromkeys(remarks)])
    return _joined(first.analysis, second.analysis)._replace(difference=difference)


def _side(path: str, request: Request, files: Files, progress: Progress) -> Side:
    side = analyze_side(request._replace(paths=[path]), files, progress)
    analysis = side.analysis
    if side.runs or analysis.faults:
        return side
    if analysis.problems:
        raise InputError(analysis.problems[0])
    cause = f": {analysis.findings[0].finding.message}" if analysis.findings else ""
    raise InputError(Masker(analysis.credentials)(f"{path} has no training run to compare{cause}."))


def _not_compared(old: ComparedRun, new: ComparedRun, old_path: str, new_path: str) -> Iterator[str]:
    found = setting_changes(old, new, ())
    unread = {old_path: _unread(old), new_path: _unread(new)}
    for sources in filter(None, dict.fromkeys(unread.values())):
        paths = listed(path for path, own in unread.items() if own == sources)
        yield f"any settings that come from {listed(sources)}, for {paths}."
    if found.one_sided:
        count, names = counted(len(found.one_sided), "settings"), listed(found.one_sided, most=5)
        yield f"{count} that only one side shows ({names}). Both sides show {found.compared or 'none'}."
    elif not found.compared:
        yield "the settings, since neither side shows any."


def _unread(run: ComparedRun) -> tuple[str, ...]:
    """Where a launch may take further settings from."""
    if run.result.logs:
        return ()
    return tuple(dict.fromkeys((*run.unread_configs().values(), *run.result.gaps)))


def _joined(first: Analysis, second: Analysis) -> Analysis:
    """Of the findings, it keeps those that bear on the comparison: errors, and what could not be read."""
    found = [(one.finding, one.run) for one in first.findings]
    found += ((one.finding, None if one.run is None else one.run + len(first.runs)) for one in second.findings)
    return second._replace(
        inputs=[*first.inputs, *second.inputs],
        commands=[*first.commands, *second.commands],
        runs=[*first.runs, *second.runs],
        findings=collect(
            (one, run) for one, run in found if one.severity is Severity.ERROR or one.rule.marks_unchecked
        ),
        problems=[*first.problems, *second.problems],
        faults=[*first.faults, *second.faults],
        credentials=first.credentials | second.credentials,
    )
