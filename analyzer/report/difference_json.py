"""The JSON report's keys `base` and `comparison`."""

from __future__ import annotations

from collections.abc import Callable

from analyzer.result.model import Difference, Reported, RunChange

Json = dict[str, object]


def difference_json(difference: Difference, finding_json: Callable[[Reported], Json]) -> Json:
    runs = [_run(change) for change in difference.runs]
    shared = {"runs": runs, "not_compared": difference.not_compared}
    if difference.after is not None:
        no_difference: Json = {"settings": [], "changes": {}}
        first = next((run for run in runs if run["status"] == "changed"), no_difference)
        sides = {"before": difference.before, "after": difference.after}
        return {"comparison": {**sides, "settings": first["settings"], "changes": first["changes"], **shared}}
    findings = {
        "old_findings": [finding_json(reported) for reported in difference.old],
        # The base's runs are not in the report.
        "fixed_findings": [finding_json(reported._replace(run=None)) for reported in difference.fixed],
        "ignored_findings": [finding_json(reported) for reported in difference.ignored],
    }
    return {"base": {"ref": difference.before, **shared, **findings}}


def _run(change: RunChange) -> Json:
    return {
        "path": change.span.path,
        "line": change.span.line,
        "status": change.status,
        "settings": [
            {
                "name": one.name,
                "before": one.before and one.before.text,
                "after": one.after and one.after.text,
                "changes_plan": one.changes_plan,
            }
            for one in change.settings
        ],
        "changes": {
            one.name: {"before": one.before or None, "after": one.after or None, "ratio": one.ratio}
            for one in change.plan
        },
    }
