"""A run's plan, its before and after, and its settings, as tables."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from analyzer.diagnosis.model import Run, Verdict, WhatIf
from analyzer.diagnosis.wording import name_eras, shortened
from analyzer.findings import listed
from analyzer.launch.model import Basis
from analyzer.planning.observed import Comparison
from analyzer.planning.plan import PROGRESS, QUANTITIES, Plan
from analyzer.report.page import Page, Piece, cells
from analyzer.values import Origin, Value

_ORIGINS = {
    Origin.GIVEN: "given",
    Origin.OBSERVED: "from the log",
    Origin.COUNTED: "counted",
    Origin.DEFAULT: "default",
    Origin.ASSUMED: "assumed",
    Origin.DERIVED: "worked out",
}
# Always printed, even where they are plain settings.
_HEADLINES = ("samples_per_step", "total_steps")


def _source(value: Value) -> str:
    place = f"{value.spans[0].path}:{value.spans[0].line}" if value.spans else ""
    return place if value.origin is Origin.DECLARED else ", ".join(filter(None, (_ORIGINS[value.origin], place)))


class _Row(NamedTuple):
    label: str
    value: str
    detail: str
    comparison: Comparison | None = None


def write_plan(page: Page, run: Run, mask: Callable[[str], str]) -> None:
    plan, observed = run.plan, run.observed
    comparisons = {one.name: one for one in run.prediction.leading.comparisons if one.decisive}
    if "total_steps" in comparisons and not comparisons.get("steps_per_epoch", comparisons["total_steps"]).logged.known:
        # An estimate from the logged epochs adds nothing to an exact total.
        comparisons.pop("steps_per_epoch", None)
    sums = _sums(plan, "steps_per_epoch" in comparisons)
    rows = [
        _Row(
            plan.label(name),
            str(value),
            f"= {value.formula()}" if value.operands else _source(value),
            comparisons.get(name),
        )
        for name, value in sums.items()
        if value.range
        or (
            name == "samples_per_step"
            and run.launch.basis is not Basis.LOG
            and any(leaf.known and leaf.spans for leaf in value.leaves())
        )
    ]
    size, framework = run.prediction.inputs.rows, run.prediction.framework
    if run.prediction.inputs.logged_rows is None and size.known and size.origin is not Origin.GIVEN:
        paths = listed(framework.data_paths(framework.settings), most=3)
        rows.insert(0, _Row("rows in the data", str(size), mask(f"counted in {paths}")))
    unknown = [name for name, value in sums.items() if not value.range]
    if observed:
        is_alone = run.launch.basis is Basis.LOG
        logged = [name for name in observed.quantities if name in QUANTITIES | PROGRESS and not plan[name].range]
        logged = [name for name in logged if is_alone or name in unknown or name == "samples_seen"]
        rows += (_Row(plan.label(name), str(observed[name]), _source(observed[name])) for name in logged)
        unknown = [] if is_alone or "total_steps" in logged else unknown
    _write_rows(page, rows)
    if run.verdict is Verdict.FAILS:
        return
    for line in _other_answers(run) if run.verdict is not Verdict.MISMATCH else ():
        page.paragraph(["  "], line, "dim")
    if needs := dict.fromkeys(need for name in unknown for need in plan[name].needs):
        labels = listed(plan.label(name) for name in unknown if name in QUANTITIES) or "the rest"
        page.paragraph(["  "], mask(f"{labels}: not known without {listed(needs, most=4)}"), "dim")


def _sums(plan: Plan, keeps_epoch: bool) -> dict[str, Value]:
    is_found = plan["train_rows"].origin is Origin.OBSERVED
    wanted = {*plan.shown, *_HEADLINES, *(["train_rows"] if is_found else ())}
    sums = {name: value for name, value in plan.quantities.items() if name in wanted}
    epoch, total = plan["steps_per_epoch"], plan["total_steps"]
    is_one_epoch = total.known and total.number == epoch.number and total.operands and epoch.operands
    if is_one_epoch and not keeps_epoch and sums.pop("steps_per_epoch", None) is not None:
        sums["total_steps"] = epoch
    return sums


def _write_rows(page: Page, table: Sequence[_Row]) -> None:
    if not table:
        return
    label_width, value_width = max(cells(row.label) for row in table), max(cells(row.value) for row in table)
    for label, value, detail, comparison in table:
        lead: list[Piece] = [f"  {label:{label_width}}  ", (f"{value:>{value_width}}", "bold"), "  "]
        used = label_width + value_width + 6
        if comparison is None:
            page.paragraph(lead, detail, indent=used + 2)
            continue
        check = (
            f"log: {comparison.logged} {'✓' if comparison.agrees else '✗'}",
            "green" if comparison.agrees else "red",
        )
        if used + cells(detail) + 3 + cells(check[0]) <= page.width:
            page.line(*lead, detail, "   ", check)
        else:
            page.paragraph(lead, detail, indent=used + 2)
            page.line(" " * (used + 2), check)


def _other_answers(run: Run) -> list[str]:
    """The totals of the other eras that the evidence leaves."""
    prediction, total = run.prediction, run.plan["total_steps"].number
    scenarios = [one for one in prediction.scenarios if not one.cannot_start and prediction.fits_log_as_well(one)]
    numbers = dict.fromkeys(one.plan["total_steps"].number for one in scenarios)
    lines = []
    for number in (number for number in numbers if None not in (number, total) and number != total):
        eras = name_eras(prediction, [one for one in scenarios if one.plan["total_steps"].number == number])
        lines.append(f"with {eras or 'some other releases'}: {number} total steps")
    return lines[:3]


def write_what_if(page: Page, run: Run, what_if: WhatIf, mask: Callable[[str], str]) -> None:
    before, after = what_if.before.plan, run.plan
    names = [name for name in after.quantities if _is_telling(name, before, after)]
    rows = [(after.label(name), str(before[name]), str(after[name])) for name in names]
    rows = [*dict.fromkeys(rows), ("starts", what_if.before.starts.value, run.starts.value)]
    changes = listed(f"{key}={value}" for key, value in what_if.changes.items())
    page.paragraph(["  "], mask(f"what if {changes}"), "bold")
    header = ("", "before", "after")
    widths = [max(cells(row[column]) for row in (header, *rows)) for column in range(3)]
    page.line((f"  {'':{widths[0]}}  {header[1]:>{widths[1]}}    {header[2]:>{widths[2]}}", "dim"))
    for label, old, new in rows:
        arrow, style, remark = ("→", "bold", "") if old != new else (" ", "", "  same")
        page.line(
            f"  {label:{widths[0]}}  {old:>{widths[1]}}  {arrow} ", (f"{new:>{widths[2]}}", style), (remark, "dim")
        )
    ratio = (before["prompts_per_step"] / after["prompts_per_step"]).of("")
    if not after["total_steps"].range and ratio.number not in (None, 1):
        page.paragraph(["  "], f"steps an epoch ≈ ×{ratio}; --dataset-size gives the count")
    page.gap()
    for line in what_if.advice:
        page.paragraph([("  = ", "dim")], line)


def _is_telling(name: str, before: Plan, after: Plan) -> bool:
    """Whether a quantity changes, or is one that people expect to."""
    numbers = before[name].range, after[name].range
    twin = {"data_parallel_size": "world_size", "steps_per_epoch": "total_steps"}.get(name)
    if numbers == (None, None) or (twin and numbers == (before[twin].range, after[twin].range)):
        return False
    if name == "updates_per_step":
        return set(numbers) != {(1, 1)}
    return name in QUANTITIES and (numbers[0] != numbers[1] or name not in ("train_rows", "steps_per_checkpoint"))


def write_settings(page: Page, run: Run, mask: Callable[[str], str]) -> None:
    settings = run.plan.settings
    defaults = {key: value for key, value in settings.defaulted.items() if value.data is not None}
    merged = sorted((defaults | settings.given).items())
    width = min(max((len(key) for key, _ in merged), default=0), page.width // 2)

    def shown(key: str, value: Value) -> str:
        return shortened(mask(f"{key}={value}")[len(key) + 1 :], 60)

    for key, value in merged:
        lost = "".join(
            f"; overrides {shown(key, old)} ({_source(old)})" for old in reversed(settings.overridden.get(key, ()))
        )
        page.paragraph(
            [(f"  {key:{width}}  ", "bold")], f"{shown(key, value)}  ({_source(value)}){lost}", indent=width + 4
        )
