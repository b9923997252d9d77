"""Where does the job stand, and will it finish? The log's pace against its age and the job's time limit."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from analyzer.diagnosis.death import cause_of_death, expected_checkpoint, short_cause
from analyzer.diagnosis.job_status import JobStatus, State, unfinished_state
from analyzer.diagnosis.model import Outcome
from analyzer.diagnosis.wording import duration
from analyzer.engine.prediction import Prediction
from analyzer.findings import Example, Finding, Location, Rule, Severity, locate
from analyzer.planning.errors import TRAIN
from analyzer.planning.observed import Observed
from analyzer.values import Value

_BAR = "  1%|          | 20/2000 [20:00<33:00:00, 60.00s/it]"
TIME_LIMIT_TOO_SHORT = Rule(
    "time-limit-too-short",
    Severity.WARNING,
    "At the log's pace, the job's time limit ends the run",
    "The estimate is the bar's time so far plus its present pace for each step to come. It leaves out start-up, so "
    "the real margin is smaller.",
    fires=Example(f"#!/bin/bash\n#SBATCH --time=04:00:00\n{TRAIN}", log=_BAR),
    quiet=Example(f"#!/bin/bash\n#SBATCH --time=2-00:00:00\n{TRAIN}", log=_BAR),
)

_NEARLY_ALL = 0.95


class Pace(NamedTuple):
    step: int
    total: int
    seconds_left: float
    # The step at which the job's time runs out, if that comes before the end.
    last_affordable: int | None
    time_limit: Value


def pace_of(prediction: Prediction) -> Pace | None:
    observed = prediction.observed
    if observed is None or not observed.seconds_per_step or observed.finished:
        return None
    step, total = observed["last_step"].integer, observed["total_steps"].integer
    total = total or prediction.leading.plan["total_steps"].integer
    if not step or not total or step >= total:
        return None
    job = prediction.setup.launch.job
    limit = job.time_limit if job else Value.unknown()
    affordable = None
    if limit.number:
        spent = observed.elapsed_seconds
        if spent is None:
            first = 0 if observed.resumed_at is None else observed.resumed_at.integer or 0
            spent = (step - first) * observed.seconds_per_step
        # A run that has outlived the limit was submitted with another.
        if spent <= limit.number:
            affordable = step + int((limit.number - spent) / observed.seconds_per_step)
    left = (total - step) * observed.seconds_per_step
    return Pace(step, total, left, affordable if affordable is not None and affordable < total else None, limit)


def job_status(prediction: Prediction, outcome: Outcome | None) -> JobStatus | None:
    observed = prediction.observed
    if observed is None or observed.job is None:
        return None
    job, step, logged_total = observed.job, observed["last_step"].integer, observed["total_steps"].integer
    # A plan that the log contradicts says nothing of how long the run is.
    planned = None if prediction.leading.disagreements else prediction.leading.plan["total_steps"].integer
    total = logged_total or planned
    state = _state(observed, job.idle_seconds, outcome, has_steps_left=(step or 0) < (total or 0))
    crash, pace = cause_of_death(observed), pace_of(prediction)
    saved = None if observed.checkpoint is None else observed.checkpoint.integer
    expected = None if saved or state is State.FINISHED else expected_checkpoint(prediction, observed)
    return JobStatus(
        job.name,
        state,
        step,
        total if step is not None else None,
        cause=short_cause(crash) if crash else "",
        checkpoint=saved or expected or None,
        is_checkpoint_expected=bool(expected),
        resumed_at=None if observed.resumed_at is None else observed.resumed_at.integer,
        seconds_left=pace.seconds_left if pace and state in (State.RUNNING, State.UNKNOWN) else None,
        idle_seconds=job.idle_seconds,
        records=tuple(record.path for record in job.records),
        stopped_early=state is State.FINISHED and _is_well_short(step, logged_total),
    )


def _state(observed: Observed, idle_seconds: float | None, outcome: Outcome | None, has_steps_left: bool) -> State:
    if outcome is Outcome.FINISHED:
        return State.FINISHED
    if outcome is Outcome.CRASHED:
        return State.DEAD
    # Without a sign of training, the file may be anything's log.
    idle_seconds = idle_seconds if observed.trained or observed.bar else None
    return unfinished_state(idle_seconds, observed.seconds_per_step, has_steps_left and not _is_excerpt(observed))


def _is_well_short(step: int | None, total: int | None) -> bool:
    """A last record or redraw may be a little short of the end, and so is an old Trainer's last epoch."""
    return bool(step and total and step < _NEARLY_ALL * total - 1)


def _is_excerpt(observed: Observed) -> bool:
    """One redraw from the middle of a bar was copied out of a log, so the file's age says nothing of the run."""
    bar = observed.bar
    return bar is not None and bar.first > 0 and bar.start == bar.end and not (observed.job and observed.job.records)


def pace_findings(prediction: Prediction) -> Iterator[Finding]:
    pace = pace_of(prediction)
    if not pace or pace.last_affordable is None or not prediction.observed or prediction.observed.crashes:
        return
    interval = prediction.leading.plan["steps_per_checkpoint"]
    is_unsaved = (interval.integer or 0) > pace.last_affordable
    unsaved = f", before the first checkpoint at step {interval}" if is_unsaved else ""
    seen = prediction.observed.trained
    yield TIME_LIMIT_TOO_SHORT.finding(
        f"the time limit of {duration(float(pace.time_limit.number or 0))} ends the job near step "
        f"{pace.last_affordable} of {pace.total}{unsaved}",
        [
            *locate(pace.time_limit, "the limit"),
            *(locate(interval)[:1] if is_unsaved else ()),
            *([Location(seen, f"the rest takes {duration(pace.seconds_left)} at this pace")] if seen else ()),
        ],
        ["raise the limit, or save often enough to resume in the next job"],
    )
