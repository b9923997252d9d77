"""The sentences that open and close a run's report: the answer, and what it rests on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from analyzer.diagnosis.model import Outcome, Starts, Verdict
from analyzer.findings import Finding, Severity, Skipped, listed
from analyzer.report.jobs import files_read, progress_sentence
from analyzer.result.run import Input, RunResult
from analyzer.values import counted

_CHECKS = {
    "batch-not-divisible": "whether the batch divides evenly",
    "deepspeed-batch-identity": "DeepSpeed's batch sizes",
    "unknown-setting": "the names of settings",
    "unreadable-syntax": "a part of the script",
}


class Answer(NamedTuple):
    sentence: str
    colour: str = ""


def answer(run: RunResult, findings: Sequence[Finding]) -> Answer:
    has_errors = any(finding.severity is Severity.ERROR for finding in findings)
    if run.verdict is Verdict.FAILS:
        stops = "stopped" if run.outcome is Outcome.CRASHED else "will stop"
        return Answer(f"This launch {stops} before training.", "red")
    if run.outcome is None:
        return _before_launch(run, findings, has_errors)
    progress, agreement = progress_sentence(run.job) if run.job else "", _agreement(run)
    if run.outcome is Outcome.CRASHED:
        return Answer(f"{progress} {agreement}".strip(), "red" if has_errors else "yellow")
    colour = {Verdict.MISMATCH: "yellow", Verdict.CONSISTENT: "green"}.get(run.verdict, "")
    return Answer(f"{agreement} {progress}".strip(), "red" if has_errors else colour)


def _before_launch(run: RunResult, findings: Sequence[Finding], has_errors: bool) -> Answer:
    if has_errors:
        return Answer("The launch will not do what the script seems to say.", "red")
    plan = _plan_in_short(run)
    warnings = sum(finding.severity is Severity.WARNING for finding in findings)
    see = f" See the {'warning' if warnings == 1 else counted(warnings, 'warnings')} below." if warnings else ""
    if run.starts is Starts.YES:
        return Answer(f"The launch passes its start-up checks{plan}.{see}", "yellow" if warnings else "green")
    found = "It is not known whether the launch starts" if warnings else "No fault was found, but not all was checked"
    return Answer(f"{found}{plan}.{see}", "yellow" if warnings else "")


def _plan_in_short(run: RunResult) -> str:
    batch, total = run.plan["samples_per_step"], run.plan["total_steps"]
    parts = [f"{batch.label} {batch}"] if batch.range else []
    if total.range:
        parts.append(counted(total, "steps"))
    return f"{':' if run.starts is Starts.YES else '. The plan:'} {', '.join(parts)}" if parts else ""


def _agreement(run: RunResult) -> str:
    source = {Input.LOG: "the options given", Input.RECIPE: "the recipe", Input.FRAGMENT: "the settings"}.get(
        run.input, "the script"
    )
    total = run.log_checks.get("total_steps")
    if run.verdict is Verdict.MISMATCH:
        differs = (
            f": it shows {total.logged} steps, not {run.plan['total_steps']}" if total and not total.agrees else ""
        )
        return f"The log disagrees with {source}{differs}."
    if run.input is Input.LOG:
        return ""
    if run.verdict is Verdict.CONSISTENT:
        right = f": {counted(total.logged, 'steps')} is right" if total and total.agrees else ""
        return f"The log agrees with {source}{' as bash runs it' if run.has_shell_defect else ''}{right}."
    for name, figure in run.implied.items():
        condition = {"train_rows": "the dataset has {} rows", "dataset_tokens": "the dataset has {} tokens"}
        return f"The log's step count is right if {condition.get(name, 'the run uses {} GPUs').format(figure)}."
    return "" if run.outcome is Outcome.CRASHED else f"The log holds no number to compare with {source}."


def coverage(run: RunResult) -> str:
    """What was checked and what was not, so that a clean result claims no more than it has earned."""
    if run.input is Input.LOG and run.job and run.job.records:
        return f"{files_read(run)} Not checked: the launch's settings."
    if run.input is Input.LOG:
        return "Checked: the log alone. Not checked: the launch's settings."
    checked, unchecked = listed(_checked(run)), "; ".join(_unchecked(run))
    return " ".join(filter(None, (checked and f"Checked: {checked}.", unchecked and f"Not checked: {unchecked}.")))


def _checked(run: RunResult) -> Iterator[str]:
    if run.input is Input.SCRIPT:
        yield "the shell"
        if run.launcher not in ("", "python"):
            yield f"{run.launcher}'s options"
    if run.has_closed_parser:
        yield f"{run.program}'s own flags and checks"
    if run.plan["samples_per_step"].range:
        yield "batch arithmetic"
    if run.log_checks:
        yield "the log's numbers"


def _unchecked(run: RunResult) -> Iterator[str]:
    if run.starts is Starts.NO or run.observed["last_step"].number:
        # The launch is known to stop, or known to start.
        return
    if run.lacks_program:
        yield f"{run.program}, which was not found"
    if not run.framework:
        yield "batch arithmetic (no known framework or training loop was found)"
    if run.gaps:
        yield f"the settings that come from {listed(run.gaps, most=3)}"
    if run.input is Input.FRAGMENT:
        yield "the rest of the command"
    for one in run.skipped:
        yield _skipped(one)


def _skipped(skipped: Skipped) -> str:
    if not skipped.needs:
        return skipped.reason
    return f"{_CHECKS.get(skipped.check, skipped.check)} (needs {listed(skipped.needs, most=3)})"
