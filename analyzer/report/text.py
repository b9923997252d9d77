"""The report for people: the answer first, then the findings with their lines."""

from __future__ import annotations

from collections.abc import Sequence

from analyzer.diagnosis.model import Outcome, Starts, Verdict
from analyzer.findings import Severity, listed
from analyzer.report.common import Options, summary, worst_first
from analyzer.report.excerpts import write_finding
from analyzer.report.page import Page
from analyzer.report.pictures import draw_step, draw_time_line
from analyzer.report.tables import write_plan, write_settings, write_what_if
from analyzer.result.model import Analysis, Reported
from analyzer.result.run import Input, RunResult

# A sweep's runs differ in little, so only a few of them get pictures.
_MOST_DRAWN = 2


def render(analysis: Analysis, options: Options) -> str:
    page = Page(options.width)
    if analysis.difference:
        from analyzer.report.difference import write_difference

        write_difference(page, analysis, analysis.difference)
        return page.render(options.colour)
    scripts = {run.path for run in analysis.runs}
    is_wanted = options.show_plan or options.show_settings
    is_wanted |= len(scripts) == 1 and not _are_many(analysis) and not options.quiet
    by_run: dict[int | None, list[Reported]] = {}
    for reported in analysis.findings:
        by_run.setdefault(reported.run, []).append(reported)
    _write_findings(page, by_run.get(None, ()))
    detailed = 0
    for index, run in enumerate(analysis.runs):
        findings = by_run.get(index, [])
        if is_wanted or run.logs or run.what_if:
            detailed += 1
            _write_run(page, analysis, run, findings, options)
        else:
            _write_findings(page, findings)
    page.gap()
    if not analysis.runs and not analysis.findings:
        page.line("No training launch found.")
    elif detailed != 1 or len(analysis.runs) > 1:
        page.line((summary(analysis), "bold"))
    return page.render(options.colour).rstrip("\n") + "\n"


def _are_many(analysis: Analysis) -> bool:
    return sum(kind == "script" for _, kind in analysis.inputs) > 1


def _write_findings(page: Page, findings: Sequence[Reported]) -> None:
    for reported in worst_first(findings):
        page.gap()
        write_finding(page, reported.finding)


def _write_run(page: Page, analysis: Analysis, run: RunResult, findings: Sequence[Reported], options: Options) -> None:
    page.gap()
    if run.input is Input.SCRIPT:
        names = dict.fromkeys((run.launcher, run.program))
        page.paragraph([(f"{run.span.path}:{run.span.line}", "bold"), "  "], " ".join(names))
    else:
        page.line((run.path, "bold"))
    page.paragraph([], run.description, "dim")
    page.gap()
    if run.what_if:
        write_what_if(page, run, run.what_if)
    else:
        write_plan(page, run)
    if run.verdict not in (Verdict.FAILS, Verdict.MISMATCH) and len(analysis.runs) <= _MOST_DRAWN:
        draw_step(page, run)
        draw_time_line(page, run)
    if options.show_settings:
        page.gap()
        write_settings(page, run)
    _write_findings(page, findings)
    page.gap()
    unmet = dict.fromkeys(need for one in run.skipped for need in one.needs)
    if run.skipped and run.input is not Input.LOG and run.starts is Starts.UNKNOWN:
        checks = listed(one.check for one in run.skipped)
        page.paragraph(
            [],
            (f"Not checked: {checks}{', which needs ' + listed(unmet, most=4) if unmet else ''}."),
            "dim",
        )
    sentence, style = _conclusion(run, any(one.finding.severity is Severity.ERROR for one in findings))
    page.paragraph([], sentence, f"bold {style}".strip())


def _conclusion(run: RunResult, has_errors: bool) -> tuple[str, str]:
    if run.verdict is Verdict.FAILS:
        return "This launch stops before it trains.", "red"
    if run.verdict is Verdict.MISMATCH:
        other = "the facts given" if run.input is Input.LOG else "the script"
        return f"The log disagrees with {other}.", "red" if has_errors else "yellow"
    ending = {Outcome.CRASHED: " The run died.", Outcome.FINISHED: " The run finished."}.get(
        run.outcome or Outcome.INCOMPLETE, ""
    )
    style = "red" if has_errors else "green"
    if run.input is Input.LOG:
        return f"Give the launch script too, to have the log checked.{ending}", ""
    if run.verdict is Verdict.CONSISTENT:
        return (
            f"The log agrees with the script{' as bash runs it' if run.has_shell_defect else ''}.{ending}",
            style,
        )
    if run.outcome:
        if run.implied:
            return f"The log fits the script if the number that it implies is right.{ending}", ""
        return f"The log holds nothing to compare with the script.{ending}", ""
    if run.starts is Starts.YES:
        if has_errors:
            return "The launch starts, but not as it is written.", style
        if any(finding.severity is Severity.WARNING for finding in run.findings):
            return "The launch passes the framework's own checks, but see the warnings.", "yellow"
        return "The launch passes its start-up checks.", style
    return "Whether the launch starts is not known.", ""
