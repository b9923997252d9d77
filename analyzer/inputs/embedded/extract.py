"""Chooses the extractor for a file. Each is imported only when it is needed."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import islice

from analyzer.errors import InputError
from analyzer.files import Workspace
from analyzer.findings import Example, Location, Rule, Severity
from analyzer.inputs.embedded.model import Embedded
from analyzer.inputs.embedded.prefilter import is_kubernetes_job, is_skypilot_task
from analyzer.inputs.kinds import Kind
from analyzer.source import Source

MAX_LAUNCHES = 200

_NOTEBOOK = '{"cells": [{"cell_type": "code", "source": ["!torchrun --nproc_per_node 2 train.py"]}]'
LAUNCHES_NOT_READ = Rule(
    "launches-not-read",
    Severity.WARNING,
    "A notebook, document or job file could not be read to its end",
    "A search found a file that seems to hold a training launch, but the file is damaged or past a limit. A file "
    "that is named on the command line gets the same reason as an error message, with exit status 2.",
    fires=Example("python train.py --lr 1e-4 --epochs 1\n", ".", files={"train.ipynb": _NOTEBOOK}),
    quiet=Example("python train.py --lr 1e-4 --epochs 1\n", ".", files={"train.ipynb": _NOTEBOOK + "}"}),
    marks_unchecked=True,
)


def extract(
    kind: Kind, source: Source, workspace: Workspace, environment: Mapping[str, str], is_searched: bool
) -> list[Embedded]:
    """`is_searched` says that a search found the file, and the user did not name it."""
    try:
        launches = list(islice(_launches(kind, source, workspace, environment, is_searched), MAX_LAUNCHES + 1))
    except InputError as error:
        if not is_searched:
            raise
        # A file that the user never asked about must not fail the search, nor pass for checked.
        reason = str(error).removesuffix(".")
        return [] if "{{" in source.text and kind is Kind.JOB else [_unchecked(source, reason, Severity.WARNING)]
    if len(launches) > MAX_LAUNCHES:
        reason = f"the limit is {MAX_LAUNCHES} code blocks, cells or recipes with a launch from one file"
        launches[-1] = _unchecked(launches[-1].source, reason, Severity.NOTE)
    return launches


def _unchecked(source: Source, reason: str, severity: Severity) -> Embedded:
    place = Location(source.line_span(0))
    finding = LAUNCHES_NOT_READ.finding(f"launches here are not checked: {reason}", [place], severity=severity)
    return Embedded(Source(source.path, ""), findings=(finding,))


def _launches(
    kind: Kind, source: Source, workspace: Workspace, environment: Mapping[str, str], is_searched: bool
) -> Iterable[Embedded]:
    if kind is Kind.DOCUMENT:
        from analyzer.inputs.embedded import markdown

        return markdown.extract(source, workspace, is_searched)
    if kind is Kind.NOTEBOOK:
        from analyzer.inputs.embedded.notebook import launches

        return launches.extract(source, workspace, is_searched)
    if kind is Kind.MAKEFILE:
        from analyzer.inputs.embedded import makefile

        return makefile.extract(source, workspace, environment)
    if kind is Kind.PYTHON:
        from analyzer.inputs.embedded.python_file import launch_of

        return [launch_of(source)]
    from analyzer.inputs.embedded import kubernetes, platforms, skypilot

    if is_kubernetes_job(source.text):
        return kubernetes.extract(source)
    return skypilot.extract(source) if is_skypilot_task(source.text) else platforms.extract(source)
