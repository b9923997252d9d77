"""Applies every rule to a run, and gives its verdict."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from analyzer.engine.study import Study
from analyzer.findings import Failure, Finding, Severity
from analyzer.frameworks.base import Reading
from analyzer.frameworks.observed import Observed
from analyzer.launch.model import Basis
from analyzer.rules.model import Outcome, Run, Starts, Verdict
from analyzer.rules.shadowed import repeated_settings, unpassed_variables
from analyzer.rules.slips import SlipEffects
from analyzer.rules.startup import judge_failures, other_eras
from analyzer.shell.model import Word


def judge(study: Study, fixed: Sequence[Failure], unused: Mapping[str, Word], is_paired_surely: bool = True) -> Run:
    """`fixed` are the failures that hold whatever the era, and `unused` the script's idle variables."""
    framework, leading, observed = study.framework, study.leading, study.observed
    judged = judge_failures(study, [*fixed, *_logged_failures(study, fixed)])
    slips = SlipEffects(study, judged)
    stops = [finding for _, finding in slips.others]
    fails = slips.stops_launch or any(finding.severity is Severity.ERROR for finding in stops)
    findings = [*slips.findings, *stops, *framework.launch.findings, *framework.findings, *repeated_settings(study)]
    reading = Reading(leading.era.copy(), study.inputs, leading.plan, observed, leading.comparisons)
    implied = {}
    outcome = None
    if observed:
        # Imported here, since a script alone needs none of them.
        from analyzer.rules.death import cause_of_death, death_findings, is_refusal
        from analyzer.rules.pace import pace_findings
        from analyzer.rules.sizes import size_findings, work_back

        shown = filter(None, (study.crash_showing(failure) for failure, _ in judged))
        findings += death_findings(study, observed, [*slips.explained, *shown])
        crash = cause_of_death(observed)
        fails |= bool(crash and not observed.trained and is_refusal(crash))
        outcome = Outcome.CRASHED if crash else _outcome(study, observed)
        if not fails:
            implied = work_back(study)
            reading = reading._replace(implied_rows=implied.get("train_rows"))
            findings += [*size_findings(study, implied), *pace_findings(study)]
    if not fails:
        if leading.disagreements:
            from analyzer.rules.mismatch import mismatch

            findings.append(mismatch(study, reading, is_paired_surely))
        findings += [*other_eras(study), *framework.review(reading), *unpassed_variables(study, unused)]
    verdict = _verdict(study, fails)
    skipped = list({one.check: one for one in leading.plan.skipped}.values())
    return Run(study, verdict, _starts(study, fails, stops, bool(skipped)), outcome, implied, findings, skipped)


def _logged_failures(study: Study, fixed: Sequence[Failure]) -> list[Failure]:
    """Those that only the log shows. A prediction says more, since it knows the sums."""
    if not study.observed or any(map(study.crash_showing, (*fixed, *study.leading.plan.failures))):
        return []
    return [failure for crash in study.observed.crashes for failure in study.framework.crash_failures(crash)][:1]


def _verdict(study: Study, fails: bool) -> Verdict:
    if fails:
        return Verdict.FAILS
    if study.leading.disagreements:
        return Verdict.MISMATCH
    return Verdict.CONSISTENT if any(one.decisive for one in study.leading.comparisons) else Verdict.UNCHECKED


def _starts(study: Study, fails: bool, stops: Sequence[Finding], has_skipped: bool) -> Starts:
    if fails:
        return Starts.NO
    if study.trained:
        return Starts.YES
    framework = study.framework
    is_partial = framework.launch.basis in (Basis.FRAGMENT, Basis.LOG) or bool(framework.settings.gaps)
    is_doubted = bool(stops) or has_skipped or bool(study.observed and study.observed.crashes)
    return Starts.UNKNOWN if is_partial or is_doubted or not framework.name else Starts.YES


def _outcome(study: Study, observed: Observed) -> Outcome:
    total = observed["total_steps"].number or study.leading.plan["total_steps"].number
    is_done = observed.finished or (total and observed["last_step"].number == total)
    return Outcome.FINISHED if is_done else Outcome.INCOMPLETE
