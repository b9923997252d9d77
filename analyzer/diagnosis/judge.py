"""Applies every rule to a run, and gives its verdict."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from analyzer.diagnosis.coverage import skipped_checks
from analyzer.diagnosis.defects import DefectEffects
from analyzer.diagnosis.model import Outcome, Run, Starts, Verdict
from analyzer.diagnosis.paths import missing_setting_paths, names_config, with_file_doubts
from analyzer.diagnosis.shadowed import repeated_settings, unpassed_variables
from analyzer.diagnosis.startup import judge_failures, other_eras
from analyzer.engine.prediction import Prediction
from analyzer.findings import Failure, Finding, Severity
from analyzer.launch.checks.flag_typos import MISTYPED_FLAG
from analyzer.planning.observed import Observed
from analyzer.shell.model import Word


def judge(
    prediction: Prediction,
    fixed: Sequence[Failure],
    unused: Mapping[str, Word],
    is_paired_surely: bool = True,
    suggests: bool = True,
) -> Run:
    """`fixed` are the failures that hold whatever the era, and `unused` the script's idle variables."""
    setup, leading, observed = prediction.setup, prediction.leading, prediction.observed
    in_every_era = [*fixed, *missing_setting_paths(setup), *_logged_failures(prediction, fixed)]
    judged = with_file_doubts(prediction, judge_failures(prediction, in_every_era, suggests))
    defects = DefectEffects(prediction, judged)
    stops = [finding for _, finding in defects.others]
    fails = defects.stops_launch or any(finding.severity is Severity.ERROR for finding in stops)
    findings = [
        *defects.findings,
        *stops,
        *setup.launch.findings,
        *(one for one in setup.findings if not _is_about_typo(one, stops)),
        *(one for one in repeated_settings(prediction) if not _is_refused(one, stops)),
    ]
    if not prediction.trained and (setup.program or names_config(setup.launch)):
        from analyzer.diagnosis.project.runs import project_findings

        doubts = project_findings(setup, [one for one in findings if one.severity > Severity.NOTE])
        stops, findings = [*stops, *doubts], [*findings, *doubts]
    implied = {}
    outcome = None
    if observed:
        # Imported here, since a script alone needs none of them.
        from analyzer.diagnosis.death import cause_of_death, death_findings, is_refusal
        from analyzer.diagnosis.pace import pace_findings
        from analyzer.diagnosis.sizes import size_findings, work_back

        shown = filter(None, (prediction.crash_showing(failure) for failure, _ in judged))
        findings += death_findings(prediction, observed, [*defects.explained, *shown])
        crash = cause_of_death(observed)
        fails |= bool(crash and not observed.trained and is_refusal(crash))
        outcome = Outcome.CRASHED if crash else _outcome(prediction, observed)
        if not fails:
            implied = work_back(prediction)
            findings += [*size_findings(prediction, implied), *pace_findings(prediction)]
    if not fails:
        reading = prediction.reading(implied.get("train_rows"))
        if leading.disagreements:
            from analyzer.diagnosis.mismatch import mismatch

            findings.append(mismatch(prediction, reading, is_paired_surely))
        findings += [
            *other_eras(prediction),
            *prediction.framework.warnings(reading),
            *unpassed_variables(prediction, unused),
        ]
    verdict = _verdict(prediction, fails)
    skipped = skipped_checks(prediction)
    return Run(
        prediction, verdict, _starts(prediction, fails, stops, bool(skipped)), outcome, implied, findings, skipped
    )


def _is_refused(repeat: Finding, stops: Sequence[Finding]) -> bool:
    """Whether the only value that a repeat loses is one at which the launch stops anyway."""
    lost = [at.span for at in repeat.locations if at.label == "ignored"]
    errors = (at.span for stop in stops if stop.severity is Severity.ERROR for at in stop.locations[:1])
    return len(lost) == 1 and any(map(lost[0].overlaps, errors))


def _is_about_typo(finding: Finding, stops: Sequence[Finding]) -> bool:
    typos = (stop.locations[0].span for stop in stops if stop.rule is MISTYPED_FLAG)
    return len(finding.locations) == 1 and any(finding.locations[0].span.overlaps(span) for span in typos)


def _logged_failures(prediction: Prediction, fixed: Sequence[Failure]) -> list[Failure]:
    """Those that only the log shows. A prediction says more, since it knows the sums."""
    if not prediction.observed or any(map(prediction.crash_showing, (*fixed, *prediction.leading.plan.failures))):
        return []
    logged = prediction.observed.failures
    first = prediction.crash_showing(logged[0]) if logged else None
    return [failure for failure in logged if prediction.crash_showing(failure) is first]


def _verdict(prediction: Prediction, fails: bool) -> Verdict:
    if fails:
        return Verdict.FAILS
    if prediction.leading.disagreements:
        return Verdict.MISMATCH
    return Verdict.CONSISTENT if any(one.decisive for one in prediction.leading.comparisons) else Verdict.UNCHECKED


def _starts(prediction: Prediction, fails: bool, stops: Sequence[Finding], has_skipped: bool) -> Starts:
    if fails:
        return Starts.NO
    if prediction.trained:
        return Starts.YES
    setup = prediction.setup
    is_partial = setup.launch.is_excerpt or bool(setup.settings.gaps)
    is_doubted = bool(stops) or has_skipped or bool(prediction.observed and prediction.observed.crashes)
    return Starts.UNKNOWN if is_partial or is_doubted or not prediction.framework.name else Starts.YES


def _outcome(prediction: Prediction, observed: Observed) -> Outcome:
    total = observed["total_steps"].number or prediction.leading.plan["total_steps"].number
    is_done = observed.finished or (total and observed["last_step"].number == total)
    return Outcome.FINISHED if is_done else Outcome.INCOMPLETE
