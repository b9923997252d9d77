"""The parts of a job's files that were not read."""

from __future__ import annotations

from collections.abc import Iterator

from analyzer.findings import Example, Finding, Location, Rule, Severity
from analyzer.logs.records import Job
from analyzer.planning.errors import TRAIN
from analyzer.shell.limits import LIMIT_REACHED

_STATE = {"out/trainer_state.json": '{"global_step": 20, "max_steps": 100}'}
RECORD_UNREADABLE = Rule(
    "record-unreadable",
    Severity.WARNING,
    "A file of a run's folder could not be read",
    "It is damaged, cut off or a Git LFS pointer. The folder's other files are still read, and what only this one "
    "holds is unknown. A last entry that is still being written is a note.",
    fires=Example(TRAIN, "out", files=_STATE | {"out/training_args.bin": "version https://git-lfs.github.com/spec/v1"}),
    quiet=Example(TRAIN, "out", files=_STATE),
    marks_unchecked=True,
)


def unread_findings(job: Job) -> Iterator[Finding]:
    for log in job.logs:
        if log.cut_short:
            yield LIMIT_REACHED.finding(f"only the start of this log was read: {log.cut_short}", [Location(log.span)])
    for span, reason, is_partly_read in job.unread:
        severity = Severity.NOTE if is_partly_read else Severity.WARNING
        yield RECORD_UNREADABLE.finding(reason.removesuffix("."), [Location(span)], severity=severity)
