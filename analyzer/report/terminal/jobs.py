"""Many jobs at a glance: a row for each, then each cause once."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Sequence

from analyzer.diagnosis.job_status import STALLED_AFTER_SECONDS, JobStatus, State
from analyzer.diagnosis.model import Verdict
from analyzer.diagnosis.wording import duration, shortened
from analyzer.findings import Finding, Severity, listed
from analyzer.report.terminal.excerpts import write_finding
from analyzer.report.terminal.page import Page, Piece, cells
from analyzer.result.model import Analysis
from analyzer.result.run import RunResult
from analyzer.values import counted

_COLOURS = {State.FINISHED: "green", State.RUNNING: "cyan", State.STALLED: "yellow", State.DEAD: "red"}
_HEADINGS = ("job", "state", "step", "checkpoint", "time left", "cause")
_RIGHT_ALIGNED = ("step", "checkpoint", "time left")
_DEATH_RULES = ("run-crashed", "out-of-memory", "run-stopped")
_MOST_NAMED = 6
_SHORTEST_REMARK = 24


def are_many_jobs(runs: Sequence[RunResult]) -> bool:
    """Two jobs of two different scripts are worth a full report each."""
    jobs = [run for run in runs if run.job]
    scripts = {run.path for run in jobs if run.job and run.path != run.job.name}
    return len(jobs) > 2 or (len(jobs) == 2 and len(scripts) < 2)


def progress_sentence(job: JobStatus) -> str:
    place = f"step {job.step} of {job.total}" if job.total else f"step {job.step}"
    resumed = f" It resumed from step {job.resumed_at}." if job.resumed_at else ""
    return _standing(job, place) + resumed


def _standing(job: JobStatus, place: str) -> str:
    if job.state is State.DEAD:
        return f"The run died at {place}." if job.step else "The run died."
    if job.state is State.FINISHED:
        if job.stopped_early:
            return f"The run stopped early, without an error, at {place}."
        return f"The run finished at step {job.step}." if job.step and job.records else "The run finished."
    if job.state is State.STALLED:
        return (
            f"The run has stalled at {place}: nothing has been written for {duration(job.idle_seconds or 0)}. "
            "Unless this is an old copy of the log, check whether the job has hung or was killed."
        )
    if job.seconds_left is not None:
        return f"At {place}, about {duration(job.seconds_left)} left."
    source = "The run's files end" if job.records else "The log ends"
    return f"{source} at {place}." if job.step else "No training progress and no error were found in the log."


def files_read(run: RunResult) -> str:
    """The table and the findings give whole paths, so names are enough here."""
    names = (re.sub(r"(?<=^events\.out\.tfevents)\..*", "", os.path.basename(path)) for path in run.logs)
    return f"Read: {listed(dict.fromkeys(names), most=12)}."


def write_jobs(page: Page, analysis: Analysis, shows_table: bool = True) -> None:
    jobs = {index: (run, run.job) for index, run in enumerate(analysis.runs) if run.job}
    folder = _common_folder([job.name for _, job in jobs.values()])
    names = {index: job.name.removeprefix(folder) for index, (_, job) in jobs.items()}
    if shows_table:
        states = Counter(job.state for _, job in jobs.values())
        tally = listed(f"{states[state]} {state.value}" for state in State if states[state])
        page.gap()
        page.paragraph([], f"{counted(len(jobs), 'jobs')}{f' in {folder}' if folder else ''}: {tally}.", "bold")
        page.gap()
        _write_table(page, [(names[index], run, job) for index, (run, job) in jobs.items()])
    groups: dict[tuple[object, ...], list[tuple[Finding, int]]] = {}
    for finding, index, *_ in analysis.findings:
        if index in jobs and (finding.severity > Severity.NOTE or finding.rule.marks_unchecked):
            groups.setdefault(_cause_of(finding, jobs[index][1]), []).append((finding, index))
    for group in sorted(groups.values(), key=lambda group: (-group[0][0].severity, -len(group))):
        others = list(dict.fromkeys(names[index] for _, index in group))[1:]
        also = [f"also in {counted(len(others), 'more jobs')}: {listed(others, most=_MOST_NAMED)}"] if others else []
        page.gap()
        write_finding(page, group[0][0].extended(help=also))
    if shows_table:
        page.gap()
        page.paragraph([], "Give one job's files for its plan and its notes, or add --show-plan for them all.", "dim")


def _cause_of(finding: Finding, job: JobStatus) -> tuple[object, ...]:
    """What the findings of one cause share. The step, the rank and the numbers in a message differ from job to job."""
    words = job.cause if finding.rule.name in _DEATH_RULES else finding.message
    return finding.rule.name, finding.severity, re.sub(r"\d+", "", words)


def _common_folder(names: Sequence[str]) -> str:
    if len({os.path.isabs(name) for name in names}) > 1:
        return ""
    folder = os.path.commonpath([os.path.dirname(name.rstrip(os.sep)) for name in names])
    return os.path.join(folder, "") if folder else ""


def _write_table(page: Page, jobs: Sequence[tuple[str, RunResult, JobStatus]]) -> None:
    rows = [_HEADINGS, *(_row(_tail(name, page.width // 2), run, job) for name, run, job in jobs)]
    # A column that is empty for every job is left out.
    columns = [index for index in range(len(_HEADINGS) - 1) if any(row[index] for row in rows[1:])]
    widths = {index: max(cells(row[index]) for row in rows) for index in columns}
    room = max(page.width - 2 - sum(width + 2 for width in widths.values()), _SHORTEST_REMARK)
    for row, state in zip(rows, [None, *(job.state for *_, job in jobs)], strict=True):
        pieces: list[Piece] = ["  "]
        for index, width in widths.items():
            blanks = " " * (width - cells(row[index]))
            text = blanks + row[index] if _HEADINGS[index] in _RIGHT_ALIGNED else row[index] + blanks
            style = "dim" if state is None else _COLOURS.get(state, "") if _HEADINGS[index] == "state" else ""
            pieces += [(text, style), "  "]
        if state is not None or any(other[-1] for other in rows[1:]):
            pieces.append((shortened(row[-1], room), "" if state else "dim"))
        page.line(*pieces)
    if any(job.is_checkpoint_expected for *_, job in jobs):
        page.line(("  ~ expected from the save interval; the log names no checkpoint", "dim"))


def _tail(name: str, most: int) -> str:
    return name if len(name) <= most else f"…{name[1 - most :]}"


def _row(name: str, run: RunResult, job: JobStatus) -> tuple[str, ...]:
    step = "" if job.step is None else f"{job.step}/{job.total}" if job.total else str(job.step)
    checkpoint = "" if job.checkpoint is None else f"{'~' if job.is_checkpoint_expected else ''}{job.checkpoint}"
    left = "" if job.seconds_left is None else duration(job.seconds_left)
    return name, job.state.value, step, checkpoint, left, "; ".join(_remarks(run, job))


def _remarks(run: RunResult, job: JobStatus) -> list[str]:
    rules = {finding.rule.name for finding in run.findings}
    is_silent = job.state in (State.STALLED, State.UNKNOWN) and (job.idle_seconds or 0) > STALLED_AFTER_SECONDS
    remarks = {
        job.cause: bool(job.cause),
        "no training progress was found": job.state is State.UNKNOWN and not job.step,
        "stopped early": job.stopped_early,
        f"silent for {duration(job.idle_seconds or 0)}": is_silent,
        "NaN": "nan-loss" in rules,
        "will hit the time limit": "time-limit-too-short" in rules and job.state is State.RUNNING,
        "disagrees with the script": run.verdict is Verdict.MISMATCH,
        f"resumed from {job.resumed_at}": bool(job.resumed_at),
    }
    return [text for text, applies in remarks.items() if applies]
