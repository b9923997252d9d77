"""A run's plan, its before and after, and its settings, as tables."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from analyzer.diagnosis.model import Starts, Verdict
from analyzer.diagnosis.wording import shortened, step_change
from analyzer.findings import listed
from analyzer.planning.plan import QUANTITIES
from analyzer.report.terminal.page import Page, Piece, cells
from analyzer.result.run import Figure, Figures, Input, LogCheck, RunResult, Setting, WhatIfResult
from analyzer.source import Span
from analyzer.values import Origin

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
_MOST_OTHER_TOTALS = 3
# A quantity that equals its twin would only repeat its row.
_TWINS = {"data_parallel_size": "world_size", "steps_per_epoch": "total_steps", "prompts_per_step": "samples_per_step"}
# Usually written by hand, so a change that needs no edit is worth a remark.
_BATCH_SETTINGS = ("micro_batch_size", "grad_accumulation_steps")


def _source(origin: Origin, span: Span | None) -> str:
    place = f"{span.path}:{span.line}" if span else ""
    if origin is Origin.OBSERVED and span:
        return f"from {place}"
    return place if origin is Origin.DECLARED else ", ".join(filter(None, (_ORIGINS[origin], place)))


class _Row(NamedTuple):
    label: str
    value: str
    detail: str
    check: LogCheck | None = None


def _row(label: str, figure: Figure, check: LogCheck | None = None) -> _Row:
    detail = f"= {figure.formula}" if figure.formula else _source(figure.origin, figure.written_at)
    return _Row(label, str(figure), detail, check)


def write_plan(page: Page, run: RunResult) -> None:
    plan, checks, is_log_alone = run.plan, _shown_checks(run), run.input is Input.LOG
    sums = _sums(run, keeps_epoch="steps_per_epoch" in checks)
    unknown = [name for name, figure in sums.items() if not figure.range]
    logged = [
        name for name in run.observed if not plan[name].range and (is_log_alone or name in (*unknown, "samples_seen"))
    ]
    logged_rows = [_row(run.observed[name].label, run.observed[name]) for name in logged]
    _write_rows(page, [*_data_rows(run), *_planned_rows(run, sums, checks), *logged_rows])
    if run.verdict is Verdict.FAILS:
        return
    if run.verdict is not Verdict.MISMATCH:
        for releases, total in islice(run.other_totals.items(), _MOST_OTHER_TOTALS):
            page.paragraph(["  "], f"with {releases}: {total} total steps", "dim")
    if not is_log_alone and "total_steps" not in logged:
        _write_needs(page, plan, unknown)


def _shown_checks(run: RunResult) -> dict[str, LogCheck]:
    checks = dict(run.log_checks)
    if "total_steps" in checks and "steps_per_epoch" in checks and checks["steps_per_epoch"].logged.number is None:
        # An estimate from the logged epochs adds nothing to an exact total.
        del checks["steps_per_epoch"]
    return checks


def _data_rows(run: RunResult) -> Iterator[_Row]:
    if rows := run.counted_rows:
        is_counted = rows.origin is Origin.COUNTED or (run.data and not rows.written_at)
        source = f"counted in {listed(run.data, most=3)}" if is_counted else _source(rows.origin, rows.written_at)
        yield _Row("rows in the data", str(rows), source)


def _planned_rows(run: RunResult, sums: Mapping[str, Figure], checks: Mapping[str, LogCheck]) -> Iterator[_Row]:
    for name, figure in sums.items():
        if figure.range or (name == "samples_per_step" and figure.has_known_term and run.input is not Input.LOG):
            row = _row(run.plan[name].label, figure, checks.get(name))
            is_fraction = run.verdict is Verdict.FAILS and figure.number is not None and figure.integer is None
            yield row._replace(detail=f"{row.detail}, which is not a whole number") if is_fraction else row


def _write_needs(page: Page, plan: Figures, unknown: Sequence[str]) -> None:
    if needs := dict.fromkeys(need for name in unknown for need in plan[name].needs):
        labels = listed(plan[name].label for name in unknown if name in QUANTITIES and plan[name].needs) or "the rest"
        page.paragraph(["  "], f"{labels}: not known without {listed(needs, most=4)}", "dim")


def _sums(run: RunResult, keeps_epoch: bool) -> dict[str, Figure]:
    """With one epoch, the steps per epoch are the total, and one row says both."""
    plan = run.plan
    wanted = {*run.shown, *_HEADLINES}
    rows = plan["train_rows"].origin
    # Where the log disagrees, the size that was given is a suspect too.
    if rows is Origin.OBSERVED or (rows is Origin.GIVEN and run.verdict is Verdict.MISMATCH):
        wanted.add("train_rows")
    sums = {name: figure for name, figure in plan.items() if name in wanted}
    epoch, total = plan["steps_per_epoch"], plan["total_steps"]
    is_one_epoch = total.number and total.number == epoch.number and total.formula and epoch.formula
    if is_one_epoch and not keeps_epoch and sums.pop("steps_per_epoch", None) is not None:
        factor = f"({epoch.formula})" if " + " in epoch.formula or " − " in epoch.formula else epoch.formula
        sums["total_steps"] = epoch._replace(formula=f"{factor} × 1 epoch")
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


def write_what_if(page: Page, run: RunResult, what_if: WhatIfResult) -> None:
    before, after = what_if.before.plan, run.plan
    names = [name for name in after if _is_telling(name, before, after)]
    rows = [(after[name].label, str(before[name]), str(after[name])) for name in names]
    rows = [*dict.fromkeys(rows)]
    if what_if.before.starts is not run.starts or run.starts is Starts.NO:
        rows.append(("launch starts", what_if.before.starts.value, run.starts.value))
    automatic = {after[name].label for name in _BATCH_SETTINGS if what_if.edits_only_layout}
    changes = listed(f"{key}={value}" for key, value in what_if.changes.items())
    page.paragraph(["  "], f"what if {changes}", "bold")
    header = ("", "before", "after")
    widths = [max(cells(row[column]) for row in (header, *rows)) for column in range(3)]
    page.line((f"  {'':{widths[0]}}  {header[1]:>{widths[1]}}    {header[2]:>{widths[2]}}", "dim"))
    for label, old, new in rows:
        arrow, style, remark = ("→", "bold", "") if old != new else (" ", "", "  same")
        if old != new and label in automatic:
            remark = "  follows automatically"
        page.line(
            f"  {label:{widths[0]}}  {old:>{widths[1]}}  {arrow} ", (f"{new:>{widths[2]}}", style), (remark, "dim")
        )
    old_rows, new_rows = before["prompts_per_step"].number, after["prompts_per_step"].number
    if not after["total_steps"].range and old_rows and new_rows and old_rows != new_rows:
        page.paragraph(["  "], f"{step_change(float(old_rows / new_rows))} per epoch")
    page.gap()
    for line in what_if.advice:
        page.paragraph([("  = ", "dim")], line)


def _is_telling(name: str, before: Figures, after: Figures) -> bool:
    """Whether a quantity changes, or is one that people expect to."""
    numbers = before[name].range, after[name].range
    twin = _TWINS.get(name)
    if numbers == (None, None) or (twin and numbers == (before[twin].range, after[twin].range)):
        return False
    if name == "updates_per_step":
        return set(numbers) != {(1, 1)}
    return name in QUANTITIES and (numbers[0] != numbers[1] or name not in ("train_rows", "steps_per_checkpoint"))


def write_settings(page: Page, run: RunResult) -> None:
    settings = {key: one for key, one in run.settings.items() if one.value is not None or one.spans}
    width = min(max(map(len, settings), default=0), page.width // 2)
    for key, setting in settings.items():
        replaced = "".join(f"; overrides {_with_source(old)}" for old in reversed(setting.overrides))
        page.paragraph([(f"  {key:{width}}  ", "bold")], _with_source(setting) + replaced, indent=width + 4)


def _with_source(setting: Setting) -> str:
    return f"{shortened(str(setting), 60)} ({_source(setting.origin, next(iter(setting.spans), None))})"
