"""A judged run to its result. Nothing after this sees the engine."""

from __future__ import annotations

from collections.abc import Mapping
from fractions import Fraction

from analyzer.config.model import Request
from analyzer.diagnosis.job_status import JobStatus
from analyzer.diagnosis.model import Run
from analyzer.diagnosis.wording import name_eras
from analyzer.engine.prediction import Prediction
from analyzer.findings import locate
from analyzer.launch.model import LAYOUT_KEYS
from analyzer.planning.eras import Package, describe, specifier
from analyzer.planning.plan import OPTIONAL, PROGRESS, QUANTITIES, Plan
from analyzer.releases import Range, Strength, package_name
from analyzer.result.run import Figure, Figures, Input, LogCheck, Pace, RunResult, Setting, WhatIfResult
from analyzer.settings.flags import read_flags
from analyzer.settings.store import Settings
from analyzer.values import Number, Origin, Value

# Numbers of rows so large that rounding plays no part.
_PROBES = (10**8, 10**9)


def result_of(run: Run, request: Request) -> RunResult:
    prediction, launch, plan = run.prediction, run.launch, run.plan
    framework, fork, releases = prediction.framework, prediction.leading.era.fork, prediction.releases()
    versions = {package.name: specifier(package, releases[package.name]) for package in framework.packages}
    observed = run.observed.quantities if run.observed else {}
    result = RunResult(
        path=launch.workspace.script,
        input=Input(launch.basis.value),
        span=launch.command.caller or launch.command.span,
        words=tuple(word.text for word in launch.command.words),
        launcher=launch.launcher,
        program=launch.program.text,
        framework=framework.name,
        title=framework.title,
        fork=fork.name if fork else "",
        description=f"{framework.title}, {fork.description}" if fork else _with_releases(prediction, releases),
        versions={name: allowed for name, allowed in versions.items() if allowed},
        verdict=run.verdict,
        starts=run.starts,
        plan=_planned(plan),
        shown=tuple(plan.shown),
        deals_whole_shares=plan.deals_whole_shares,
        other_totals=_other_totals(prediction),
        data=tuple(map(str, prediction.setup.data_paths)),
        counted_rows=_counted_rows(prediction),
        findings=tuple(finding for finding in run.findings if finding.locations),
        skipped=tuple(run.skipped),
        has_shell_defect=bool(launch.command.defects),
        has_closed_parser=bool(prediction.setup.program and prediction.setup.program.is_closed),
        stopping_rules=tuple(one.finding.rule.name for one in (*prediction.fixed_failures, *plan.failures)),
        logs=tuple(run.logs),
        outcome=run.outcome,
        observed=_figures({name: observed[name] for name in QUANTITIES | PROGRESS if name in observed}, plan),
        log_checks={
            one.name: LogCheck(_figure(one.logged), one.agrees)
            for one in prediction.leading.comparisons
            if one.decisive
        },
        implied=_figures(run.implied, plan),
        pace=_pace(run),
        job=_job(run),
        settings=_settings(plan.settings) if request.shows_settings or request.is_compared else {},
        gaps=plan.settings.gaps,
        what_if=_what_if(run, request),
    )
    if not request.is_compared:
        return result
    return result._replace(
        flags=_settings(read_flags(launch.arguments, {}).settings()),
        launcher_options=_settings(Settings(launch.options.given)),
        logged_settings=_settings(Settings(_logged_settings(run))),
        stated_versions=_stated_versions(prediction),
        steps_at_probes=_steps_at_probes(prediction),
    )


def _logged_settings(run: Run) -> dict[str, Value]:
    """All that the run's logs and saved files show, and not only those that its plan is checked against."""
    if run.observed is None or run.observed.job is None:
        return {}
    from analyzer.logs.dumps import dumped_settings

    job = run.observed.job
    sources = [
        *map(dumped_settings, job.logs[:1]),
        *(one.settings for one in reversed(job.records)),
        run.observed.settings,
    ]
    return {key: value for settings in sources for key, value in settings.items()}


def _stated_versions(prediction: Prediction) -> dict[str, str]:
    """For each package, its strongest clue. What is only worked out from a log's wording is left out."""
    stated = sorted(
        (one for one in prediction.clues if one.strength is not Strength.LOG_WORDING), key=lambda one: one.strength
    )
    specifiers = {one.package: specifier(Package(one.package, "0.0", "999"), one.releases) for one in stated}
    return {package: text for package, text in specifiers.items() if text}


def _figure(value: Value, label: str = "") -> Figure:
    spans = tuple(location.span for location in locate(value))
    return Figure(
        label=label,
        number=value.number,
        bounds=value.bounds,
        origin=value.origin,
        formula=value.formula(),
        written_at=value.spans[0] if value.spans else None,
        spans=spans,
        needs=value.needs,
        has_known_term=any(leaf.known and leaf.spans for leaf in value.leaves()),
    )


def _figures(values: Mapping[str, Value], plan: Plan) -> Figures:
    return Figures({name: _figure(value, plan.label(name)) for name, value in values.items()})


def _planned(plan: Plan) -> Figures:
    wanted = {*QUANTITIES, *OPTIONAL, *plan.shown}
    return _figures({name: plan[name] for name in (*plan.quantities, *QUANTITIES) if name in wanted}, plan)


def _counted_rows(prediction: Prediction) -> Figure | None:
    inputs = prediction.inputs
    is_counted = inputs.logged_rows is None and inputs.rows.known and inputs.rows.origin is not Origin.GIVEN
    return _figure(inputs.rows) if is_counted else None


def _pace(run: Run) -> Pace | None:
    if run.observed is None or run.observed.crashes:
        return None
    from analyzer.diagnosis.pace import pace_of

    pace = pace_of(run.prediction)
    return Pace(pace.seconds_left, pace.last_affordable) if pace else None


def _job(run: Run) -> JobStatus | None:
    if run.observed is None:
        return None
    from analyzer.diagnosis.pace import job_status

    return job_status(run.prediction, run.outcome)


def _setting(value: Value, replaced: tuple[Value, ...] = ()) -> Setting:
    data = value.data
    plain = str(value) if isinstance(data, list | dict) else float(data) if isinstance(data, Fraction) else data
    return Setting(plain, value.known, value.origin, value.spans, value.needs, tuple(map(_setting, replaced)))


def _settings(settings: Settings) -> dict[str, Setting]:
    merged = sorted((settings.defaulted | settings.given).items())
    return {key: _setting(value, tuple(settings.overridden.get(key, ()))) for key, value in merged}


def _what_if(run: Run, request: Request) -> WhatIfResult | None:
    if run.what_if is None:
        return None
    changes = {key: _setting(value) for key, value in run.what_if.changes.items()}
    edits_only_layout = changes.keys() <= set(LAYOUT_KEYS) and not request.facts.keeps_batch
    return WhatIfResult(changes, result_of(run.what_if.before, request), tuple(run.what_if.advice), edits_only_layout)


def _steps_at_probes(prediction: Prediction) -> dict[str, tuple[Number | None, ...]]:
    plans = [prediction.retry(prediction.inputs._replace(rows=Value(rows, Origin.GIVEN))).plan for rows in _PROBES]
    return {name: tuple(plan[name].number for plan in plans) for name in ("steps_per_epoch", "total_steps")}


def _other_totals(prediction: Prediction) -> dict[str, Number]:
    total = prediction.leading.plan["total_steps"].number
    if total is None:
        return {}
    scenarios = [one for one in prediction.scenarios if not one.cannot_start and prediction.fits_log_as_well(one)]
    totals = {}
    for number in dict.fromkeys(one.plan["total_steps"].number for one in scenarios):
        if number is not None and number != total:
            eras = name_eras(prediction, [one for one in scenarios if one.plan["total_steps"].number == number])
            totals[eras or "some other releases"] = number
    return totals


def _with_releases(prediction: Prediction, releases: Mapping[str, Range]) -> str:
    by_evidence: dict[str, list[str]] = {}
    for package in prediction.framework.packages:
        named = describe(package, releases[package.name])
        if named and (evidence := _evidence(prediction, package.name, releases[package.name])):
            by_evidence.setdefault(evidence, []).append(named)
    title = prediction.framework.title
    phrases = [f"{', '.join(names)} ({evidence})" for evidence, names in by_evidence.items()]
    first, _, rest = ", ".join(phrases).partition(" ")
    # `verl 0.4.1`, and not `verl, verl 0.4.1`.
    return f"{title} {rest}" if package_name(first) == package_name(title) else ", ".join([title, *phrases])


def _evidence(prediction: Prediction, package: str, releases: Range) -> str:
    """Why the plan is for these releases of a package. Empty if nothing narrows them."""
    clue = prediction.evidence.clues.get(package)
    stock = (one for one in prediction.scenarios if not one.era.fork)
    if others := [one for one in stock if one.era.ranges[package].meet(releases).is_empty]:
        if prediction.observed and not any(map(prediction.fits_log_as_well, others)):
            is_by_settings = all(any(found.absence for found in one.plan.failures) for one in others)
            return "from the settings" if is_by_settings and clue is None else "from the log"
        return "assumed"
    if clue is None:
        return ""
    if clue.strength is Strength.PINNED and clue.span:
        return f"from {clue.span.path}"
    return "given" if clue.strength is Strength.GIVEN else "from the log"
