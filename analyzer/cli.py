"""The `analyze` command."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, NoReturn

import click

from analyzer import __version__
from analyzer.errors import InputError
from analyzer.files import DiskFiles
from analyzer.findings import Severity
from analyzer.project.analysis import analyze
from analyzer.project.facts import read_changes, read_environment, read_framework, read_versions
from analyzer.project.model import Analysis, Facts
from analyzer.report.common import Options, printable
from analyzer.report.progress import ProgressBar

FORMATS = ("text", "concise", "json")
CLEAN, FINDINGS, BAD_INPUT, OUR_FAULT, INTERRUPTED = 0, 1, 2, 3, 130
_THRESHOLDS = {"error": Severity.ERROR, "warning": Severity.WARNING, "never": Severity.ERROR + 1}
_COUNT = click.IntRange(1, 10**18)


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
@click.option("--show-plan", is_flag=True, help="Print every run's plan, also for many scripts.")
@click.option("--show-settings", is_flag=True, help="List the merged settings, each with its origin.")
@click.option(
    "--format", "form", type=click.Choice(FORMATS, case_sensitive=False), default="text", help="Default: text."
)
@click.option("--output", metavar="FILE", help="Write the report there.")
@click.option(
    "--fail-on", type=click.Choice(list(_THRESHOLDS), case_sensitive=False), default="error", help="Default: error."
)
@click.option("--ignore", multiple=True, metavar="RULE", help="Leave out a rule's findings.")
@click.option("--explain", metavar="RULE", help="Describe a rule, and exit.")
@click.version_option(__version__, prog_name="analyze")
@click.pass_obj
def command(script_arguments: Sequence[str] | None, paths: Sequence[str], **given: Any) -> int:
    """Say what a training launch will do, whether it will start, and whether its log agrees. Nothing is run.

    A PATH is a launch script, a log, a recipe, a folder, or - for standard input.

    \b
    Example:
      analyze train.sh train.log --dataset-size 8031
    """
    if given["explain"]:
        from analyzer.report.manual import explain

        _write(explain(given["explain"]), given["output"], ())
        return CLEAN
    if not paths:
        raise InputError("Give a launch script, a log or both, as in: analyze train.sh train.log")
    with ProgressBar() as progress:
        analysis = analyze(paths, _facts(given, script_arguments), DiskFiles(), progress)
    if analysis.runs or analysis.findings or not analysis.problems:
        _write(_render(analysis, given), given["output"], [path for path, _ in analysis.inputs])
    for problem in analysis.problems:
        _complain(problem)
    if analysis.problems:
        return BAD_INPUT
    is_failed = any(one.finding.severity >= _THRESHOLDS[given["fail_on"]] for one in analysis.findings)
    return FINDINGS if is_failed else CLEAN


def _facts(given: dict[str, Any], script_arguments: Sequence[str] | None) -> Facts:
    ignored: frozenset[str] = frozenset()
    if given["ignore"]:
        from analyzer.rules.catalogue import rule_names

        ignored = rule_names(name for names in given["ignore"] for name in names.split(","))
    return Facts(
        dataset_size=given["dataset_size"],
        dataset_tokens=given["dataset_tokens"],
        versions=read_versions(given["versions"]),
        environment=read_environment(given["env"]),
        clean_env=given["clean_env"],
        gpus=given["gpus"],
        framework=read_framework(given["framework"]),
        ignore=ignored,
        changes=read_changes(given["changes"]),
        arguments=script_arguments,
    )


def _render(analysis: Analysis, given: dict[str, Any]) -> str:
    is_terminal = sys.stdout.isatty() and not given["output"]
    columns = os.get_terminal_size().columns if is_terminal else 0
    width = int(os.environ["COLUMNS"]) if os.environ.get("COLUMNS", "").isdigit() else columns or Options().width
    is_coloured = (is_terminal and os.environ.get("TERM") != "dumb") or bool(os.environ.get("FORCE_COLOR"))
    options = Options(
        given["show_plan"], given["show_settings"], max(width, 40), is_coloured and not os.environ.get("NO_COLOR")
    )
    render: Callable[[Analysis, Options], str] = import_module(f"analyzer.report.{given['form']}").render
    return render(analysis, options)


def _write(report: str, output: str | None, inputs: Sequence[str]) -> None:
    data = report.encode(errors="replace")
    if output is None:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
        return
    if os.path.exists(output) and any(os.path.exists(path) and os.path.samefile(path, output) for path in inputs):
        raise InputError(f"--output {output} would overwrite one of the files being analyzed.")
    try:
        with open(output, "wb") as file:
            file.write(data)
    except OSError as error:
        raise InputError(f"{output} cannot be written: {(error.strerror or 'unknown cause').lower()}.") from error


def _complain(sentence: str) -> None:
    click.echo(f"analyze: {printable(sentence)}", err=True)


def run(argv: Sequence[str]) -> int:
    """The exit status. This is the one place where a fault of ours is caught."""
    own, script_arguments = list(argv), None
    if "--" in own:
        own, script_arguments = own[: own.index("--")], own[own.index("--") + 1 :]
    try:
        return int(command.main(own, "analyze", standalone_mode=False, obj=script_arguments))
    except InputError as error:
        _complain(str(error))
    except click.ClickException as error:
        _complain(" ".join(error.format_message().split()))
    except (click.Abort, KeyboardInterrupt):
        return INTERRUPTED
    except Exception as error:
        if os.environ.get("ANALYZE_TRACEBACK"):
            raise
        _complain(f"internal error ({type(error).__name__}). Please report it, with the output of ANALYZE_TRACEBACK=1.")
        return OUR_FAULT
    return BAD_INPUT


def main() -> NoReturn:
    sys.exit(run(sys.argv[1:]))
