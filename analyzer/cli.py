"""The `analyze` command."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from typing import Any

import click

from analyzer import __version__
from analyzer.config.model import Facts, Progress, Request
from analyzer.config.options import (
    MAX_COUNT,
    read_changes,
    read_environment,
    read_framework,
    read_ignore,
    read_versions,
)
from analyzer.context import Context
from analyzer.errors import InputError
from analyzer.files import DiskFiles, Files
from analyzer.findings import Finding, Severity
from analyzer.inputs.guard import describe_fault
from analyzer.pipeline.analysis import analyze
from analyzer.pipeline.masking import masked
from analyzer.pipeline.secrets import Masker
from analyzer.report.common import Options, inert
from analyzer.report.output import print_report, save_report
from analyzer.report.progress import ProgressBar
from analyzer.result.model import Analysis
from analyzer.result.status import BAD_INPUT, CLEAN, FINDINGS, INTERRUPTED, OUR_FAULT, THRESHOLDS, exit_status

FORMATS = ("text", "concise", "json", "sarif", "github", "markdown")
_COUNT = click.IntRange(1, MAX_COUNT)


@click.command(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.argument("paths", nargs=-1, metavar="PATH... [-- SCRIPT_ARGS]")
@click.option("--dataset-size", type=_COUNT, metavar="N", help="Rows as you count them (for DPO, pairs).")
@click.option("--dataset-tokens", type=_COUNT, metavar="N", help="Tokens, where steps are counted from them.")
@click.option("--with", "versions", multiple=True, metavar="NAME==VERSION", help="An installed package's version.")
@click.option("--env", multiple=True, metavar="NAME=VALUE", help="A variable of the script's environment.")
@click.option("--clean-env", is_flag=True, help="The environment holds nothing else.")
@click.option("--gpus", type=_COUNT, metavar="N", help="GPUs visible on a node, where the script does not say.")
@click.option("--framework", default="", metavar="NAME", help="Override detection.")
@click.option("--set", "changes", multiple=True, metavar="KEY=VALUE", help="What if this setting were different?")
@click.option("--keep-batch", is_flag=True, help="With --set: also change what keeps the effective batch size.")
@click.option("--fix", is_flag=True, help="Write the safe edits, and those of --set, into the files.")
@click.option("--unsafe-fixes", is_flag=True, help="With --fix or --diff: also edits that change a hyperparameter.")
@click.option("--diff", is_flag=True, help="Print the edits as a patch, and write nothing.")
@click.option("--show-plan", is_flag=True, help="Print every run's plan, also for many scripts.")
@click.option("--show-settings", is_flag=True, help="List the merged settings, each with its origin.")
@click.option(
    "--format", "form", type=click.Choice(FORMATS, case_sensitive=False), default="text", help="Default: text."
)
@click.option("--output", metavar="FILE", help="Write the report there.")
@click.option(
    "--fail-on", type=click.Choice(list(THRESHOLDS), case_sensitive=False), default="error", help="Default: error."
)
@click.option("--base", metavar="REF", help="Compare with a git revision: what changes, and only new findings.")
@click.option("--changed", is_flag=True, help="The paths are changed files: check the launches that use them.")
@click.option("--compare", is_flag=True, help="The two paths are two runs, of any kinds: say what differs.")
@click.option("--runs", is_flag=True, help="Read the records of runs under the folders given.")
@click.option("--quiet", is_flag=True, help="Report only errors, warnings and what could not be checked.")
@click.option("--ignore", multiple=True, metavar="RULE", help="Leave out a rule's findings.")
@click.option("--config", metavar="FILE", help="The settings file, in place of the analyze.toml found upward.")
@click.option("--isolated", is_flag=True, help="Read no settings file.")
@click.option("--explain", metavar="RULE", help="Describe a rule, and exit.")
@click.version_option(__version__, prog_name="analyze")
@click.pass_obj
def command(script_arguments: Sequence[str] | None, /, paths: Sequence[str], **given: Any) -> int:
    """Say what a training launch will do, whether it will start, and whether its log agrees. Nothing is run.

    A PATH is a launch script, a log, a recipe, a folder, or - for standard input.

    \b
    Example:
      analyze train.sh train.log --dataset-size 8031
    """
    if given["explain"]:
        from analyzer.report.manual import explain

        _send(explain(given["explain"]).encode(), given)
        return CLEAN
    given["changed"] = given["changed"] and bool(paths)
    _check_usage(paths, given)
    request = Request(
        paths or [os.curdir],
        _facts(given, script_arguments),
        given["config"],
        given["isolated"],
        reads_runs=given["runs"],
        shows_settings=given["show_settings"],
    )
    files = Context(DiskFiles(), sys.stdin.buffer if sys.stdin else None)
    if given["fix"] or given["diff"] or request.facts.changes:
        return _edit(request, files, given)
    with ProgressBar() as progress:
        analysis = _analyze(request, files, given, progress)
    return _report(analysis, request, files, given)


def _check_usage(paths: Sequence[str], given: dict[str, Any]) -> None:
    is_change = given["base"] is not None or given["changed"]
    if not paths and given["base"] is None:
        raise InputError("Give a launch script, a log or both, as in: analyze train.sh train.log")
    if given["isolated"] and given["config"]:
        raise InputError("--isolated reads no settings file, so it cannot go with --config.")
    if given["compare"] and (is_change or given["changes"] or given["fix"] or given["diff"]):
        raise InputError(
            "--compare takes two paths as they are, so it cannot go with --base, --changed, --set or edits."
        )
    if given["changes"] and is_change:
        raise InputError("--set asks about one launch, so it cannot go with --base or --changed.")
    if given["keep_batch"] and not given["changes"]:
        raise InputError("--keep-batch needs a change to make up for, as in: --set world_size=6 --keep-batch")


def _edit(request: Request, files: Context, given: dict[str, Any]) -> int:
    """A what-if, a patch, or edits to the files. All three are first made in a draft."""
    from analyzer.pipeline.editing import Editing

    with ProgressBar() as progress:
        editing = Editing(request, files, lambda request, files: _analyze(request, files, given, progress), progress)
        if given["base"] is not None or given["changed"]:
            from analyzer.diff.analysis import removed_files_check

            with removed_files_check(given["base"], files) as check:
                editing.fix(given["unsafe_fixes"], check)
        elif given["fix"] or given["diff"]:
            editing.fix(given["unsafe_fixes"])
    if given["diff"]:
        patch, remarks = editing.patch()
        _send(patch, given, request.paths, files.used)
    else:
        remarks = editing.write() if given["fix"] else []
    mask = Masker(editing.analysis.credentials)
    for remark in remarks:
        _complain(mask(remark))
    if given["diff"]:
        for complaint in (*editing.analysis.problems, *editing.analysis.faults):
            _complain(mask(complaint))
        return exit_status(editing.analysis, given["fail_on"]) or (FINDINGS if editing.fixed else CLEAN)
    return _report(editing.analysis, request, files, given)


def _report(analysis: Analysis, request: Request, files: Context, given: dict[str, Any]) -> int:
    used = files.used.union(path for run in analysis.runs for path in run.data)
    analysis = masked(analysis)
    if given["quiet"]:
        analysis = analysis._replace(findings=[one for one in analysis.findings if _is_shown_quietly(one.finding)])
    complaints = [*analysis.problems, *analysis.faults]
    has_news = bool(analysis.findings) or bool(analysis.difference and analysis.difference.needs_attention)
    is_idle = not has_news and (given["quiet"] or (complaints and not analysis.runs))
    # A program that reads the report needs one, however little it holds.
    is_silent = is_idle and given["form"] not in ("json", "sarif", "github")
    report = "" if is_silent else _render(analysis, given)
    _send(report.encode(errors="replace"), given, request.paths, used)
    for complaint in complaints:
        _complain(complaint)
    return exit_status(analysis, given["fail_on"])


def _is_shown_quietly(finding: Finding) -> bool:
    return finding.severity > Severity.NOTE or finding.rule.marks_unchecked


def _analyze(request: Request, files: Files, given: dict[str, Any], progress: Progress) -> Analysis:
    base, are_changed = given["base"], given["changed"]
    if given["compare"]:
        from analyzer.diff.compare import compare

        return compare(request, files, progress)
    if base is None and not are_changed:
        return analyze(request, files, progress)
    from analyzer.diff.analysis import analyze_changed, analyze_since

    if base is None:
        return analyze_changed(request, files, progress)
    return analyze_since(base, request, files, progress, are_changed)


def _facts(given: dict[str, Any], script_arguments: Sequence[str] | None) -> Facts:
    return Facts(
        dataset_size=given["dataset_size"],
        dataset_tokens=given["dataset_tokens"],
        versions=read_versions(given["versions"]),
        environment=read_environment(given["env"]),
        clean_env=given["clean_env"] or None,
        gpus=given["gpus"],
        framework=read_framework(given["framework"]),
        ignore=tuple(read_ignore(name) for names in given["ignore"] for name in names.split(",")),
        changes=read_changes(given["changes"]),
        keeps_batch=given["keep_batch"],
        wants_suggestions=given["form"] != "concise" or given["unsafe_fixes"],
        arguments=script_arguments,
    )


def _render(analysis: Analysis, given: dict[str, Any]) -> str:
    is_terminal = sys.stdout is not None and sys.stdout.isatty() and not given["output"]
    columns = os.get_terminal_size().columns if is_terminal else 0
    width = int(os.environ["COLUMNS"]) if os.environ.get("COLUMNS", "").isdigit() else columns or Options().width
    is_coloured = (is_terminal and os.environ.get("TERM") != "dumb") or bool(os.environ.get("FORCE_COLOR"))
    options = Options(
        given["show_plan"],
        given["show_settings"],
        max(width, 40),
        is_coloured and not os.environ.get("NO_COLOR"),
        given["quiet"],
    )
    render: Callable[[Analysis, Options], str] = import_module(f"analyzer.report.{given['form']}").render
    return render(analysis, options)


def _send(report: bytes, given: dict[str, Any], paths: Sequence[str] = (), used: Iterable[str] = ()) -> None:
    if given["output"] is None:
        print_report(report)
    else:
        save_report(report, given["output"], [*paths, *filter(None, [given["config"]])], used)


def _complain(sentence: str) -> None:
    click.echo(f"analyze: {inert(sentence)}", err=True)


def run(argv: Sequence[str]) -> int:
    """The exit status. Nothing gets past this as a traceback."""
    own, script_arguments = list(argv), None
    if "--" in own:
        own, script_arguments = own[: own.index("--")], own[own.index("--") + 1 :]
    try:
        return int(command.main(own, "analyze", standalone_mode=False, obj=script_arguments))
    except InputError as error:
        _complain(Masker()(str(error)))
    except click.ClickException as error:
        _complain(Masker()(" ".join(error.format_message().split())))
    except (click.Abort, KeyboardInterrupt):
        return INTERRUPTED
    except Exception as error:
        _complain(Masker()(describe_fault(error)))
        return OUR_FAULT
    return BAD_INPUT
