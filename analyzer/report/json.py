"""The JSON report, which docs/json.md describes. Its keys are a promise: add to them, and change none."""

from __future__ import annotations

import json

from analyzer import __version__
from analyzer.diagnosis.job_status import JobStatus
from analyzer.findings import Fix
from analyzer.planning.plan import QUANTITIES
from analyzer.report.common import Options
from analyzer.report.difference_json import difference_json
from analyzer.result.model import Analysis, Reported
from analyzer.result.run import Figure, RunResult, Setting
from analyzer.source import HOLE, Span
from analyzer.values import Origin

SCHEMA = 1
Json = dict[str, object]


def render(analysis: Analysis, options: Options) -> str:
    report = {
        "schema": SCHEMA,
        "version": __version__,
        "inputs": [{"path": path, "kind": kind} for path, kind in analysis.inputs],
        "commands": [{"path": span.path, "line": span.line, "argv": argv} for span, argv in analysis.commands],
        "runs": [_run(index, run, options) for index, run in enumerate(analysis.runs)],
        "findings": [_finding(reported) for reported in analysis.findings],
        "problems": [*analysis.problems, *analysis.faults],
        **(difference_json(analysis.difference, _finding) if analysis.difference else {}),
    }
    # With indentation, json leaves its C encoder, which is several times slower on hundreds of runs.
    indent = 2 if len(analysis.runs) <= 10 else None
    return json.dumps(report, indent=indent, default=float).replace(json.dumps(HOLE)[1:-1], "?") + "\n"


def _place(span: Span) -> Json:
    return {
        "path": span.path,
        "line": span.line,
        "column": span.column,
        "end_line": span.end_line,
        "end_column": span.end_column,
        **({"cell": span.cell, "cell_line": span.cell_line} if span.cell else {}),
    }


def _finding(reported: Reported) -> Json:
    finding = reported.finding
    return {
        "rule": finding.rule.name,
        "severity": finding.severity.label,
        "run": reported.run,
        "fingerprint": reported.fingerprint,
        "message": finding.message,
        "help": finding.help,
        "locations": [_place(span) | {"label": label} for span, label in finding.locations],
        "fixes": [_fix(fix) for fix in finding.fixes],
    }


def _fix(fix: Fix) -> Json:
    edits = [_place(span) | {"text": text} for span, text in fix.edits]
    return {"description": fix.description, "safe": fix.is_safe, "edits": edits}


def _run(index: int, run: RunResult, options: Options) -> Json:
    observed = (run.what_if.before if run.what_if else run).observed
    report: Json = {
        "id": index,
        "path": run.span.path,
        "line": run.span.line,
        **({"cell": run.span.cell, "cell_line": run.span.cell_line} if run.span.cell else {}),
        "input": run.path,
        "launcher": run.launcher or None,
        "framework": run.framework or None,
        "fork": run.fork or None,
        "versions": run.versions,
        "logs": run.logs,
        "verdict": run.verdict.value,
        "starts": run.starts.value,
        "outcome": run.outcome.value if run.outcome else None,
        "job": _job(run.job) if run.job else None,
        "plan": _plan(run),
        "observed": {name: _quantity(figure) for name, figure in observed.items()},
        "implied": {name: _implied(figure) for name, figure in run.implied.items()},
        "skipped": [{"check": one.check, "reason": one.reason, "needs": one.needs} for one in run.skipped],
    }
    if run.what_if:
        changes = {key: setting.value for key, setting in run.what_if.changes.items()}
        report["what_if"] = {"set": changes, "before": _plan(run.what_if.before), "advice": run.what_if.advice}
    if options.show_settings:
        report["settings"] = {
            key: _setting(setting) | {"overrides": [*map(_setting, setting.overrides)]}
            for key, setting in run.settings.items()
        }
    return report


def _job(job: JobStatus) -> Json:
    return {
        "name": job.name,
        "state": job.state.value,
        "cause": job.cause or None,
        "checkpoint": None if job.is_checkpoint_expected else job.checkpoint,
        "resumed_at": job.resumed_at,
        "seconds_left": job.seconds_left,
        "stopped_early": job.stopped_early,
    }


def _plan(run: RunResult) -> Json:
    return {name: _quantity(run.plan[name]) for name in QUANTITIES}


def _quantity(figure: Figure) -> Json:
    if figure.number is None:
        ends = dict(zip(("min", "max"), figure.bounds, strict=True)) if figure.bounds else {}
        return {"value": None, **ends, "needs": figure.needs}
    number = figure.number if figure.integer is None else figure.integer
    formula = {"formula": figure.formula} if figure.origin is Origin.DERIVED else {}
    return {"value": number, "origin": figure.origin.value, **formula, "locations": [*map(_place, figure.spans)]}


def _implied(figure: Figure) -> Json:
    low, high = figure.range or (None, None)
    return {"value": figure.number, "min": low, "max": high}


def _setting(setting: Setting) -> Json:
    if not setting.is_known:
        return {"value": None, "needs": setting.needs}
    return {"value": setting.value, "origin": setting.origin.value, "locations": [*map(_place, setting.spans)]}
