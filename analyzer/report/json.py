"""The JSON report, which docs/json.md describes. Its keys are a promise: add to them, and change none."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from fractions import Fraction

from analyzer import __version__
from analyzer.diagnosis.model import Run
from analyzer.findings import locate
from analyzer.planning.eras import specifier
from analyzer.planning.plan import PROGRESS, QUANTITIES, Plan
from analyzer.report.common import Options
from analyzer.result.model import Analysis, Difference, Reported
from analyzer.shell.model import Command
from analyzer.source import HOLE, Span
from analyzer.values import Origin, Value, plain

SCHEMA = 1
Json = dict[str, object]


def render(analysis: Analysis, options: Options) -> str:
    writer = _Writer(analysis.mask, options)
    report = {
        "schema": SCHEMA,
        "version": __version__,
        "inputs": [{"path": path, "kind": kind} for path, kind in analysis.inputs],
        "commands": [writer.command(command) for command in analysis.commands],
        "runs": [writer.run(index, run) for index, run in enumerate(analysis.runs)],
        "findings": [_finding(reported) for reported in analysis.findings],
        "problems": [*analysis.problems, *analysis.faults],
        **({"base": _difference(analysis.difference)} if analysis.difference else {}),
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
    }


def _difference(difference: Difference) -> Json:
    runs = [
        {
            "path": change.span.path,
            "line": change.span.line,
            "status": change.status,
            "changes": {
                row.name: {"before": row.before or None, "after": row.after or None, "ratio": row.ratio}
                for row in change.rows
            },
        }
        for change in difference.runs
    ]
    return {
        "ref": difference.base,
        "runs": runs,
        "old_findings": [_finding(reported) for reported in difference.old],
        "fixed_findings": [_finding(reported._replace(run=None)) for reported in difference.fixed],
    }


class _Writer:
    def __init__(self, mask: Callable[[str], str], options: Options) -> None:
        self._mask = mask
        self._options = options

    def command(self, command: Command) -> Json:
        argv = [self._mask(word.text) if word.known else None for word in command.words]
        return {"path": command.span.path, "line": command.span.line, "argv": argv}

    def run(self, index: int, run: Run) -> Json:
        framework, era, span = run.prediction.framework, run.prediction.leading.era, run.launch.command.span
        releases = run.prediction.releases()
        versions = {package.name: specifier(package, releases[package.name]) for package in framework.packages}
        observed = (run.what_if.before if run.what_if else run).observed
        seen = observed.quantities if observed else {}
        report: Json = {
            "id": index,
            "path": span.path,
            "line": span.line,
            "input": run.launch.workspace.script,
            "launcher": run.launch.launcher or None,
            "framework": framework.name or None,
            "fork": era.fork.name if era.fork else None,
            "versions": {name: allowed for name, allowed in versions.items() if allowed},
            "logs": run.logs,
            "verdict": run.verdict.value,
            "starts": run.starts.value,
            "outcome": run.outcome.value if run.outcome else None,
            "plan": self._plan(run.plan),
            "observed": self._values({name: seen[name] for name in QUANTITIES | PROGRESS if name in seen}),
            "implied": {name: self._implied(value) for name, value in run.implied.items()},
            "skipped": [
                {"check": one.check, "reason": one.reason, "needs": self._needs(one.needs)} for one in run.skipped
            ],
        }
        if run.what_if:
            changes = {key: plain(value) for key, value in run.what_if.changes.items()}
            report["what_if"] = {
                "set": changes,
                "before": self._plan(run.what_if.before.plan),
                "advice": run.what_if.advice,
            }
        if self._options.show_settings:
            settings = run.plan.settings
            report["settings"] = {
                key: self._setting(key, value)
                | {"overrides": [self._setting(key, old) for old in settings.overridden.get(key, ())]}
                for key, value in sorted((settings.defaulted | settings.given).items())
            }
        return report

    def _plan(self, plan: Plan) -> Json:
        return self._values({name: plan[name] for name in QUANTITIES})

    def _values(self, values: Mapping[str, Value]) -> Json:
        return {name: self._quantity(value) for name, value in values.items()}

    def _quantity(self, value: Value) -> Json:
        if value.number is None:
            ends = dict(zip(("min", "max"), value.bounds, strict=True)) if value.bounds else {}
            return {"value": None, **ends, "needs": self._needs(value.needs)}
        number = value.integer if value.integer is not None else value.number
        formula = {"formula": value.formula()} if value.origin is Origin.DERIVED else {}
        locations = [_place(location.span) for location in locate(value)]
        return {"value": number, "origin": value.origin.value, **formula, "locations": locations}

    def _implied(self, value: Value) -> Json:
        low, high = value.range or (None, None)
        return {"value": value.number, "min": low, "max": high}

    def _setting(self, key: str, value: Value) -> Json:
        if not value.known:
            return {"value": None, "needs": self._needs(value.needs)}
        data = plain(value)
        if isinstance(data, str | list | dict):
            # With its key in front, a credential is known by its name.
            data = self._mask(f"{key}={value}")[len(key) + 1 :]
        number = float(data) if isinstance(data, Fraction) else data
        return {"value": number, "origin": value.origin.value, "locations": [_place(span) for span in value.spans]}

    def _needs(self, needs: tuple[str, ...]) -> list[str]:
        return [self._mask(need) for need in needs]
