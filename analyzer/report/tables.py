"""A run's plan, its before and after, and its settings, as tables."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from analyzer.findings import listed
from analyzer.frameworks.observed import Comparison
from analyzer.frameworks.plan import PROGRESS, QUANTITIES
from analyzer.launch.model import Basis
from analyzer.report.page import Page, Piece, cells
from analyzer.rules.model import Run, WhatIf
from analyzer.rules.wording import name_eras, shortened
from analyzer.values import Origin, Value

_ORIGINS = {
    Origin.GIVEN: "given",
    Origin.OBSERVED: "from the log",
    Origin.DEFAULT: "default",
    Origin.ASSUMED: "assumed",
    Origin.DERIVED: "worked out",
}
# Always printed, even where they are plain settings.
_HEADLINES = ("samples_per_step", "total_steps")


def _source(value: Value) -> str:
    if value.origin is Origin.COUNTED:
        return f"counted in the data of {value.spans[0].path}:{value.spans[0].line}" if value.spans else "counted"
    place = f"{value.spans[0].path}:{value.spans[0].line}" if value.spans else ""
    return place if value.origin is Origin.DECLARED else ", ".join(filter(None, (_ORIGINS[value.origin], place)))


def write_plan(page: Page, run: Run, mask: Callable[[str], str]) -> None:
    plan = run.plan
    comparisons = {one.name: one for one in run.study.leading.comparisons if one.decisive}
    rows = plan["train_rows"]
    names = [
        name
        for name in plan.quantities
        if name in plan.shown
        or name in _HEADLINES
        or (name == "train_rows" and rows.origin in (Origin.COUNTED, Origin.OBSERVED))
    ]
    if (
        plan["total_steps"].range
        and plan["total_steps"].range == plan["steps_per_epoch"].range
        and "steps_per_epoch" not in comparisons
    ):
        # With one epoch, the two are one line.
        names = [name for name in names if name != "steps_per_epoch"]
    unknown = [name for name in names if not plan[name].range]
    table = []
    for name in names:
        value = plan[name]
        if name == "total_steps" and "steps_per_epoch" not in names and plan["steps_per_epoch"].range == value.range:
            value = plan["steps_per_epoch"] if value.operands and plan["steps_per_epoch"].operands else value
        if value.range:
            table.append(
                (
                    plan.label(name),
                    str(value),
                    f"= {value.formula()}" if value.operands else _source(value),
                    comparisons.get(name),
                )
            )
    if run.observed:
        shown = {name for name in names if name not in unknown}
        logged = (name for name in run.observed.quantities if name in QUANTITIES | PROGRESS and name not in shown)
        wanted = (name for name in logged if run.launch.basis is Basis.LOG or name in unknown or name == "samples_seen")
        table += [(plan.label(name), str(run.observed[name]), _source(run.observed[name]), None) for name in wanted]
    _write_rows(page, table)
    for line in _other_answers(run):
        page.paragraph(["  "], line, "dim")
    needs = dict.fromkeys(need for name in unknown for need in plan[name].needs)
    if needs and run.launch.basis is not Basis.LOG:
        labels = listed(plan.label(name) for name in unknown if name in QUANTITIES) or "the rest"
        page.paragraph(["  "], mask(f"{labels}: not known without {listed(needs, most=4)}"), "dim")


def _write_rows(page: Page, table: Sequence[tuple[str, str, str, Comparison | None]]) -> None:
    if not table:
        return
    label_width, value_width = (max(cells(row[column]) for row in table) for column in (0, 1))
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
    study, total = run.study, run.plan["total_steps"].number
    trials = [one for one in study.trials if not one.cannot_start and study.fits_log_as_well(one)]
    numbers = dict.fromkeys(one.plan["total_steps"].number for one in trials)
    lines = []
    for number in (number for number in numbers if None not in (number, total) and number != total):
        eras = name_eras(study, [one for one in trials if one.plan["total_steps"].number == number])
        lines.append(f"with {eras or 'some other releases'}: {number} total steps")
    return lines[:3]


def write_what_if(page: Page, run: Run, what_if: WhatIf, mask: Callable[[str], str]) -> None:
    before, after = what_if.before.plan, run.plan
    names = [name for name in after.quantities if name in QUANTITIES or name in after.shown]
    rows = [
        (after.label(name), str(before[name]), str(after[name]))
        for name in names
        if before[name].range or after[name].range
    ]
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
        page.paragraph(["  "], f"an epoch takes about {ratio} times the steps; --dataset-size gives the count")
    page.gap()
    for line in what_if.advice:
        page.paragraph([("  = ", "dim")], line)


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
            [f"  {key:{width}}  ", (shown(key, value), "bold"), "  "], f"({_source(value)}){lost}", "dim", width + 4
        )
