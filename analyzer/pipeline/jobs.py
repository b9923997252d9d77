"""Reads each job's files. What they hold may show that files of like names are two jobs', or that two are one's."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from analyzer.config.model import Progress
from analyzer.errors import InputError
from analyzer.files import Files
from analyzer.frameworks.registry import PACKAGE_NAMES
from analyzer.inputs.load import LogFile
from analyzer.inputs.run_folders.ages import Ages
from analyzer.inputs.run_folders.find import RunFolder, Tool, is_record_name
from analyzer.logs.model import Bar, Log, LogPattern
from analyzer.logs.records import COUNTER_LINES, Job
from analyzer.logs.scan import scan
from analyzer.pipeline.pairing import JobFiles, group_logs

if TYPE_CHECKING:
    from analyzer.inputs.run_folders.read import Console

# From this many files on, the progress bar counts files and not each file's bytes.
_MANY_FILES = 10
_PACKAGES = [name for name in PACKAGE_NAMES if name != "python"]
_SNIFFED_BYTES = 64 * 2**10
# LLaMA-Factory's web UI keeps its console in the output folder under this name.
_OWN_CONSOLE = "running_log.txt"
_EXPERIMENT = r"(?i)(?:gpu[._-]?\d|rank[._-]?0*[1-9])[^/]*(?:/[^/]*)?$"


class JobReader:
    def __init__(
        self, groups: Sequence[JobFiles], files: Files, progress: Progress, complain: Callable[[str], None]
    ) -> None:
        """`groups` are all that will be read. `complain` is given a sentence on each input that gave nothing."""
        self._complain = complain
        self._files = files
        self._ages = Ages(files)
        self._progress = progress
        self._total = sum(len(one.logs) + (1 + len(one.folder.logs) if one.folder else 0) for one in groups)
        self._done = 0

    def read(self, groups: Sequence[JobFiles], patterns: Sequence[LogPattern]) -> list[Job]:
        jobs = [
            job
            for group in groups
            for job in (self._folder(group.folder, patterns) if group.folder else self._loose(group, patterns))
        ]
        # A bug report's or a notebook's age says nothing of the run whose output it quotes.
        quoted = {log.path for group in groups for log in group.logs if log.relocate}
        return [
            job if job.name in quoted else job._replace(idle_seconds=self._idle_seconds(job))
            for job in _joined(jobs, are_sure=len(jobs) == 2)
        ]

    def _idle_seconds(self, job: Job) -> float | None:
        return min((age for path in job.paths if (age := self._ages.idle_seconds(path)) is not None), default=None)

    def _count_file(self) -> None:
        self._done += 1
        if self._total >= _MANY_FILES:
            self._progress("files", self._done, self._total)

    def _loose(self, group: JobFiles, patterns: Sequence[LogPattern]) -> list[Job]:
        structured = [log for log in group.logs if self._is_structured(log)]
        # An empty stream beside a full one, as Slurm's .err often is, is no fault.
        texts = [log for log in group.logs if log not in structured]
        texts = [log for log in texts if log.size or not self._files.is_file(log.path)] or texts[:1]
        if self._total > 1 and texts and not texts[0].size and self._files.is_file(texts[0].path):
            # Among many jobs, one has not printed anything yet.
            return [Job(group.name)]
        jobs = [_job_of(logs) for logs in _split(self._scan(texts, patterns))]
        return [*self._structured(structured, patterns), *jobs] if structured else jobs

    def _is_structured(self, log: LogFile) -> bool:
        if not self._files.is_file(log.path) or not log.path.lower().endswith(".json"):
            return is_record_name(log.path) and self._files.is_file(log.path)
        with self._files.open(log.path) as stream:
            return is_record_name(log.path) or bool(re.search(rb'(?<!\\)"log_history"', stream.read(_SNIFFED_BYTES)))

    def _structured(self, given: Sequence[LogFile], patterns: Sequence[LogPattern]) -> list[Job]:
        from analyzer.inputs.run_folders.read import console_in, reader_of
        from analyzer.inputs.run_folders.reading import Reading

        reading = Reading(self._files)
        records = [record for log in given for record in reading.read(log.path, reader_of(log.path))]
        consoles = [console for log in given for console in console_in(log.path, self._files)]
        for one in reading.unread:
            if not one.is_partly_read:
                self._complain(one.reason)
        unread = [one for one in reading.unread if one.is_partly_read]
        return [Job(given[0].path, self._scan(self._as_logs(consoles), patterns), records, unread)] if records else []

    def _folder(self, folder: RunFolder, patterns: Sequence[LogPattern]) -> list[Job]:
        from analyzer.inputs.run_folders.read import Console, consoles_of, read_folder
        from analyzer.inputs.run_folders.reading import Reading, RunFile

        self._count_file()
        reading = Reading(self._files)
        records = read_folder(folder, reading)
        # Trainer's output folder serves job after job. The other tools make a folder for each.
        inside = [Console(path, RunFile(path, self._files).open) for path in folder.logs if self._files.size(path)]
        own = [one for one in inside if folder.tool is not Tool.TRAINER or os.path.basename(one.path) == _OWN_CONSOLE]
        consoles = self._as_logs([*consoles_of(folder, self._files), *own])
        job = Job(folder.path, self._scan(consoles, [*patterns, *COUNTER_LINES], reading.note), records)
        others = [
            _job_of(logs)
            for group in group_logs(self._as_logs(one for one in inside if one not in own), None)
            for logs in _split(self._scan(group.logs, patterns, reading.note))
            if any(log.hits or log.bars or log.crashes for log in logs)
        ]
        if not job.logs and not job.records:
            for reason in [one.reason for one in reading.unread] or [f"{folder.path} holds no record of a run."]:
                self._complain(reason)
            return others
        return _joined([job._replace(unread=reading.unread), *others], are_sure=True)

    def _as_logs(self, consoles: Iterable[Console]) -> list[LogFile]:
        return [LogFile(one.path, self._files.size(one.path), one.open) for one in consoles]

    def _scan(
        self,
        log_files: Sequence[LogFile],
        patterns: Sequence[LogPattern],
        on_error: Callable[[str, InputError], None] | None = None,
    ) -> list[Log]:
        logs = []
        for log in log_files:
            self._count_file()
            progress = partial(self._report_bytes, log) if self._total < _MANY_FILES else None
            try:
                with log.open() as stream:
                    logs.append(scan(log.path, stream, patterns, progress, log.relocate, _PACKAGES))
            except InputError as error:
                if on_error:
                    on_error(log.path, error)
                else:
                    self._complain(str(error))
        return logs

    def _report_bytes(self, log: LogFile, done: int) -> None:
        self._progress(log.path, done, log.size)


def _job_of(logs: Sequence[Log]) -> Job:
    """It is named after its output stream, and not its error stream."""
    return Job(min((log.path for log in logs), key=lambda path: "err" in os.path.basename(path)), logs)


def _main_bar(log: Log) -> Bar | None:
    """The bar that ran longest, where it may be that of training."""
    bars = (bar for bar in log.bars if bar.may_count_steps and bar.total)
    return max(bars, key=lambda bar: bar.elapsed_seconds or 0, default=None)


def _split(logs: Sequence[Log]) -> list[list[Log]]:
    """Logs of like names are of separate jobs if their bars have different totals.

    So are `gpu0.log` and `gpu1.log` if each has a bar, since that is how people name one experiment on each GPU, and
    `rank8.log` and `rank16.log` without a rank 0, which are LoRA ranks.
    """
    bars = [bar for log in logs if (bar := _main_bar(log))]
    are_experiments = len(bars) > 1 and all(re.search(_EXPERIMENT, log.path) for log in logs)
    if len({bar.total for bar in bars}) <= 1 and not are_experiments:
        return [list(logs)] if logs else []
    by_stem: dict[str, list[Log]] = {}
    for log in logs:
        by_stem.setdefault(os.path.splitext(log.path)[0], []).append(log)
    return list(by_stem.values())


def _joined(jobs: list[Job], are_sure: bool) -> list[Job]:
    """Joins a run's saved files with the console log whose bar has their total and has reached their step.

    `are_sure` says that the two are meant to go together: one lies in the other, or nothing else was given.
    """
    saved = [job for job in jobs if job.records]
    if not are_sure or len(saved) != 1:
        return jobs
    run = saved[0]
    fitting = [job for job in jobs if not job.records and _has_bar_of(job, run)]
    if len(fitting) != 1:
        return jobs
    whole = run._replace(logs=[*fitting[0].logs, *run.logs])
    return [whole if job is run else job for job in jobs if job is not fitting[0]]


def _has_bar_of(job: Job, run: Job) -> bool:
    total = next((one.quantities["total_steps"].number for one in run.records if "total_steps" in one.quantities), None)
    step = max((one.quantities["last_step"].data for one in run.records if "last_step" in one.quantities), default=0)
    bars = (bar for log in job.logs for bar in log.bars if bar.may_count_steps)
    return total is not None and any(bar.total == total and bar.last >= step for bar in bars)
