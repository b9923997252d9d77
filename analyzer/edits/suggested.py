"""Turns the values that a finding suggests into edits."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Iterator
from itertools import chain

from analyzer.diagnosis.model import Run
from analyzer.edits.editor import additions, is_set_by_launch
from analyzer.edits.values import part, resized_device_list, rewrites, written
from analyzer.engine.changes import VISIBLE_GPUS
from analyzer.findings import Edit, Finding, Fix, Suggested
from analyzer.launch.model import LAYOUT_KEYS
from analyzer.shell.model import Command
from analyzer.source import Span
from analyzer.values import Origin, Value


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
    # A value that only a log shows has no place that could be edited.
    in_place = () if setting.origin is Origin.OBSERVED else rewrites(setting, new, shared)
    if setting.key in (*LAYOUT_KEYS, VISIBLE_GPUS):
        yield from _gpu_count_edits(setting, new, shared, in_place)
    elif setting.spans and (is_set_by_launch(setting) or _is_passed_in_python(setting)):
        yield from in_place
    else:
        yield from chain(additions(run.launch, run.plan.settings, setting.key, new), in_place)


def _is_passed_in_python(setting: Value) -> bool:
    """As in `GRPOConfig(num_generations=8)`, which no flag overrides."""
    span = setting.spans[0]
    return span.path.endswith(".py") and bool(re.search(rf"\b{re.escape(setting.key)}=", span.text))


def _gpu_count_edits(setting: Value, new: int, shared: Container[Span], in_place: Iterable[Edit]) -> Iterator[Edit]:
    """The count may be the length of a device list, where writing the new number would select one device."""
    for span in setting.spans if setting.origin is not Origin.OBSERVED else ():
        devices = re.search(r"\d+(?:,\d+)+", written(span))
        if devices and devices[0].count(",") + 1 == setting.integer:
            if span not in shared and (resized := resized_device_list(devices[0], new)):
                yield Edit(part(span, *devices.span()), resized)
            return
    if not any(re.search(r"VISIBLE_DEVICES|--include|--exclude|gpu_ids", written(span)) for span in setting.spans):
        yield from in_place
