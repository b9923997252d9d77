"""The sentences that open and close a run's report: the answer, and what it rests on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from analyzer.diagnosis.job_status import State
from analyzer.diagnosis.model import Outcome, Starts, Verdict
from analyzer.diagnosis.wording import shortened
from analyzer.findings import Finding, Severity, Skipped, listed
from analyzer.report.terminal.jobs import files_read, progress_sentence
from analyzer.result.run import Input, RunResult
from analyzer.values import counted

_CHECKS = {
    "batch-not-divisible": "whether the batch divides evenly",
    "deepspeed-batch-identity": "DeepSpeed's batch sizes",
    "unknown-setting": "the names of settings",
    "unreadable-syntax": "a part of the script",
}
# The warnings that mean that the run's work is lost, worst first.
_WASTEFUL = (
    "nan-loss",
    "optimizer-never-steps",
    "too-few-rows",
    "resumed-past-end",
    "command-cut-short",
    "tasks-train-alone",
    "accumulation-is-cleared",
    "time-limit-too-short",
    "no-checkpoint",
    "no-distributed-sampler",
    "schedule-ends-early",
    "warmup-outlasts-run",
    "run-ends-short",
)
# The warnings about a file that the launch cannot do without.
_LIKELY_STOPS = ("file-not-in-repository", "checkpoint-unusable")
# The headline reports these through the job's state and the log's agreement.
_SAID_OTHERWISE = ("run-crashed", "out-of-memory", "run-stopped", "log-disagrees")
_SOURCES = {Input.LOG: "the options given", Input.RECIPE: "the recipe", Input.FRAGMENT: "the settings"}
_LONGEST_QUOTE = 240


class Answer(NamedTuple):
    sentence: str
    colour: str = ""
    # A note that the sentence says in full, so that the report need not repeat it.
    note: Finding | None = None


def answer(run: RunResult, findings: Sequence[Finding]) -> Answer:
    """The headline. It leads with the worst thing, and calls nothing right in a run that is lost."""
    if run.verdict is Verdict.FAILS:
        stops = "stopped" if run.outcome is Outcome.CRASHED else "will stop"
        return Answer(f"This launch {stops} before training.", "red")
    severity = max((finding.severity for finding in findings), default=Severity.NOTE)
    colour = {Severity.ERROR: "red", Severity.WARNING: "yellow"}.get(severity, "")
    faults = _faults(run, findings)
    if run.outcome is None:
        return Answer(_fault_sentence(run, faults), colour) if faults else _without_faults(run)
    if _is_lost(run, faults):
        return Answer(_lost_run(run, faults), colour or "yellow")
    progress = progress_sentence(run.job) if run.job else ""
    note = next((finding for finding in findings if finding.rule.name == "log-implies"), None)
    if run.verdict is Verdict.MISMATCH:
        return Answer(_joined(_disagreement(run), _fault_sentence(run, faults), progress), colour or "yellow")
    if run.verdict is Verdict.CONSISTENT:
        return Answer(_joined(_fault_sentence(run, faults) or _agreement(run), progress), colour or "green")
    if note and run.input is not Input.LOG:
        implied = f"{note.message[0].upper()}{note.message[1:]}: {'; '.join(note.help)}."
        return Answer(_joined(_fault_sentence(run, faults), implied, progress), colour, note)
    unchecked = "" if run.input is Input.LOG else f"The log could not be checked against {_source(run)}."
    return Answer(_joined(_fault_sentence(run, faults), unchecked, progress), colour)


def _joined(*sentences: str) -> str:
    return " ".join(filter(None, sentences))


def _faults(run: RunResult, findings: Sequence[Finding]) -> list[Finding]:
    """The errors and warnings, worst first."""

    def order(finding: Finding) -> tuple[int, bool, int]:
        name = finding.rule.name
        waste = _WASTEFUL.index(name) if name in _WASTEFUL else len(_WASTEFUL)
        return -finding.severity, not _may_stop(run, finding), waste

    faults = (one for one in findings if one.severity > Severity.NOTE and one.rule.name not in _SAID_OTHERWISE)
    return sorted(faults, key=order)


def _may_stop(run: RunResult, finding: Finding) -> bool:
    return run.starts is not Starts.YES and finding.rule.name in (*run.stopping_rules, *_LIKELY_STOPS)


def _fault_sentence(run: RunResult, faults: Sequence[Finding]) -> str:
    if not faults:
        return ""
    worst = faults[0]
    if worst.severity is Severity.ERROR:
        # An error is printed right under the headline, so its message is not quoted.
        if worst.rule.name == "command-cut-short":
            return "The command is cut short, so some of its arguments never reach the program."
        return "The launch does not do what the script says."
    lead = "Warning"
    if worst.rule.name == "nan-loss":
        lead = "The run diverged"
    elif _may_stop(run, worst) and run.outcome is None:
        lead = "This launch will probably fail" if worst.rule.name in _LIKELY_STOPS else "This launch may fail"
    more = f" See {counted(len(faults) - 1, 'more warnings')} below." if faults[1:] else ""
    return f"{lead}: {shortened(worst.message, _LONGEST_QUOTE).rstrip('.')}.{more}"


def _is_lost(run: RunResult, faults: Sequence[Finding]) -> bool:
    """Whether the time that is left would be false comfort."""
    is_harmed = any(one.severity is Severity.ERROR or one.rule.name in _WASTEFUL for one in faults)
    return is_harmed or _has_halted(run)


def _has_halted(run: RunResult) -> bool:
    job = run.job
    return run.outcome is Outcome.CRASHED or bool(job and (job.state is State.STALLED or job.stopped_early))


def _lost_run(run: RunResult, faults: Sequence[Finding]) -> str:
    progress = progress_sentence(run.job._replace(seconds_left=None)) if run.job else ""
    disagreement = _disagreement(run) if run.verdict is Verdict.MISMATCH else ""
    has_diverged = bool(faults) and faults[0].rule.name == "nan-loss"
    if run.outcome is Outcome.CRASHED:
        # The findings of a run that died stand right under the headline.
        return _joined(progress or "The run died.", _fault_sentence(run, faults) if has_diverged else "", disagreement)
    fault = _fault_sentence(run, faults)
    if _has_halted(run) and not has_diverged and not any(one.severity is Severity.ERROR for one in faults):
        return _joined(progress, disagreement, fault)
    return _joined(fault, disagreement, progress)


def _without_faults(run: RunResult) -> Answer:
    batch, total = run.plan["samples_per_step"], run.plan["total_steps"]
    size = f"{batch} {batch.label}" if batch.label.endswith(" per step") else f"{batch.label} {batch}"
    parts = [size] if batch.range else []
    if total.range:
        parts.append(counted(total, "steps"))
    plan = ", ".join(parts)
    if run.starts is Starts.YES:
        return Answer(f"The launch passes its start-up checks{f': {plan}' if plan else ''}.", "green")
    return Answer(_joined("No fault was found, but not everything could be checked.", plan and f"Expected: {plan}."))


def _source(run: RunResult) -> str:
    return _SOURCES.get(run.input, "the script")


def _disagreement(run: RunResult) -> str:
    total = run.log_checks.get("total_steps")
    differs = f": it shows {total.logged} steps, not {run.plan['total_steps']}" if total and not total.agrees else ""
    return f"The log disagrees with {_source(run)}{differs}."


def _agreement(run: RunResult) -> str:
    if run.input is Input.LOG:
        return ""
    total = run.log_checks.get("total_steps")
    right = f": {counted(total.logged, 'steps')} is right" if total and total.agrees else ""
    return f"The log agrees with {_source(run)}{' as bash runs it' if run.has_shell_defect else ''}{right}."


def coverage(run: RunResult) -> str:
    """What was checked and what was not, so that a clean result claims no more than it has earned."""
    if run.input is Input.LOG and run.job and run.job.records:
        return f"{files_read(run)} Not checked: the command that launched the run."
    if run.input is Input.LOG:
        return "Checked: the log alone. Not checked: the command that launched the run."
    checked, unchecked = listed(_checked(run)), "; ".join(_unchecked(run))
    return " ".join(filter(None, (checked and f"Checked: {checked}.", unchecked and f"Not checked: {unchecked}.")))


def _checked(run: RunResult) -> Iterator[str]:
    if run.input is Input.SCRIPT:
        yield "the shell script"
        if run.launcher not in ("", "python"):
            yield f"{run.launcher}'s options"
    if run.has_closed_parser:
        yield f"{run.program}'s argument checks"
    if run.plan["samples_per_step"].range:
        yield "batch arithmetic"
    if run.log_checks:
        yield "the log's numbers"


def _unchecked(run: RunResult) -> Iterator[str]:
    if run.starts is Starts.NO or run.observed["last_step"].number:
        # The launch is known to stop, or known to start.
        return
    if not run.framework:
        yield "batch arithmetic (no known framework or training loop was found)"
    if run.gaps:
        yield f"the settings that come from {listed(run.gaps, most=3)}"
    if run.input is Input.FRAGMENT:
        yield "any settings that the text leaves out"
    for one in run.skipped:
        yield _skipped(one)


def _skipped(skipped: Skipped) -> str:
    if not skipped.needs:
        return skipped.reason
    return f"{_CHECKS.get(skipped.check, skipped.check)} (needs {listed(skipped.needs, most=3)})"
