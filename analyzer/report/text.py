"""The report for people: the answer first, then its cause, then the sums."""

from __future__ import annotations

from collections.abc import Sequence

from analyzer.diagnosis.model import Outcome, Verdict
from analyzer.findings import Finding, Severity
from analyzer.report.common import Options, fixable, summary
from analyzer.report.terminal.excerpts import place_name, write_finding
from analyzer.report.terminal.jobs import are_many_jobs, write_jobs
from analyzer.report.terminal.overview import write_coverage, write_overview
from analyzer.report.terminal.page import Page
from analyzer.report.terminal.pictures import draw_step, draw_time_line
from analyzer.report.terminal.rate_curve import draw_rate_curve
from analyzer.report.terminal.tables import write_plan, write_settings, write_what_if
from analyzer.report.terminal.verdict import answer, coverage
from analyzer.result.model import Analysis
from analyzer.result.run import Input, RunResult

# A sweep's runs differ in little, so only a few of them get pictures.
_MOST_DRAWN = 2


def render(analysis: Analysis, options: Options) -> str:
    page = Page(options.width)
    if analysis.difference:
        from analyzer.report.difference import write_difference

        write_difference(page, analysis, analysis.difference)
    else:
        write = _write_job_list if _lists_jobs(analysis.runs, options) else _write_analysis
        write(page, analysis, options)
        if sentence := fixable(analysis.findings):
            page.paragraph([], sentence)
    return page.render(options.colour).rstrip("\n") + "\n"


def _lists_jobs(runs: Sequence[RunResult], options: Options) -> bool:
    wants_detail = options.show_plan or options.show_settings or any(run.what_if for run in runs)
    return are_many_jobs(runs) and not wants_detail


def _write_job_list(page: Page, analysis: Analysis, options: Options) -> None:
    runs = analysis.runs
    write_overview(page, [one.finding for one in analysis.findings if one.run is None or not runs[one.run].job])
    write_jobs(page, analysis, shows_table=not options.quiet)


def _write_analysis(page: Page, analysis: Analysis, options: Options) -> None:
    runs = analysis.runs
    shows_all = options.show_plan or options.show_settings or not (_are_many_scripts(analysis) or options.quiet)
    detailed: dict[int | None, list[Finding]] = {
        index: [] for index, run in enumerate(runs) if shows_all or run.logs or run.what_if
    }
    others: list[Finding] = []
    for reported in analysis.findings:
        detailed.get(reported.run, others).append(reported.finding)
    if shows_all:
        _write_findings(page, others)
    else:
        write_overview(page, others)
    for index, run in enumerate(runs):
        if index in detailed:
            _write_run(page, run, detailed[index], options, len(runs))
    if len(detailed) == len(runs) == 1:
        return
    _write_summary(page, analysis)
    if (runs or analysis.findings) and not shows_all and not options.quiet:
        write_coverage(page, [run for index, run in enumerate(runs) if index not in detailed], others)


def _are_many_scripts(analysis: Analysis) -> bool:
    return len({run.path for run in analysis.runs}) > 1 or sum(kind == "script" for _, kind in analysis.inputs) > 1


def _write_summary(page: Page, analysis: Analysis) -> None:
    page.gap()
    if analysis.runs or analysis.findings:
        page.line((summary(analysis), "bold"))
    else:
        page.line("No training launch found.")


def _write_findings(page: Page, findings: Sequence[Finding]) -> None:
    for finding in sorted(findings, key=lambda one: -one.severity):
        page.gap()
        write_finding(page, finding)


def _write_run(page: Page, run: RunResult, findings: Sequence[Finding], options: Options, run_count: int) -> None:
    _write_heading(page, run, has_siblings=run_count > 1)
    sentence, colour, said = answer(run, findings)
    page.paragraph([], sentence, f"bold {colour}".strip())
    # A run that was stopped from outside has only a warning for its cause.
    least_cause = Severity.WARNING if run.outcome is Outcome.CRASHED else Severity.ERROR
    _write_findings(page, [one for one in findings if one.severity >= least_cause])
    page.gap()
    if run.what_if:
        write_what_if(page, run, run.what_if)
    else:
        write_plan(page, run)
    if run_count <= _MOST_DRAWN and run.verdict not in (Verdict.FAILS, Verdict.MISMATCH):
        draw_step(page, run)
        has_curve = draw_rate_curve(page, run)
        draw_time_line(page, run, is_axis=has_curve)
    if options.show_settings:
        page.gap()
        write_settings(page, run)
    _write_findings(page, [one for one in findings if one.severity < least_cause and one is not said])
    page.gap()
    page.paragraph([], coverage(run), "dim")


def _write_heading(page: Page, run: RunResult, has_siblings: bool) -> None:
    page.gap()
    if run.input is Input.SCRIPT:
        command = " ".join(dict.fromkeys((run.launcher, run.program)))
        page.paragraph([(place_name(run.span), "bold"), "  "], command)
    else:
        page.line((run.path, "bold"))
    if run.job and run.job.name != run.path and has_siblings:
        page.paragraph([], run.job.name, "bold")
    page.paragraph([], run.description, "dim")
    page.gap()
