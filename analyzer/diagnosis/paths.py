"""What a run's files add to its failures: paths in a recipe that lead nowhere, and doubt about which file is read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from analyzer.diagnosis.startup import Judged
from analyzer.engine.prediction import Prediction
from analyzer.findings import Failure, Finding, Severity
from analyzer.launch.checks.arguments import Argument, named_values
from analyzer.launch.checks.assumed_files import AssumedFile, assumed_files
from analyzer.launch.checks.modules import missing_modules
from analyzer.launch.checks.paths import missing_paths
from analyzer.launch.model import Launch
from analyzer.planning.errors import UNKNOWN_SETTING
from analyzer.planning.setup import Setup
from analyzer.values import Origin


def names_config(launch: Launch) -> bool:
    """Whether a config that the launch names is at hand."""
    paths = (one.text for one in named_values(launch.arguments) if one.text.endswith((".yaml", ".yml", ".json")))
    return any(launch.workspace.written or launch.workspace.find(path) for path in paths)


def missing_setting_paths(setup: Setup) -> Iterator[Failure]:
    """For the settings of the recipe that the launch names. Those on the command line are the launch's to check."""
    launch = setup.launch
    named = (one.text for one in named_values(launch.arguments) if one.text.endswith((".yaml", ".yml", ".json")))
    recipes = {launch.workspace.find(path) for path in named}
    arguments = [
        Argument(key, item.data, item.spans)
        for key, value in setup.settings.given.items()
        for item in (value.data if isinstance(value.data, list) else [value])
        if isinstance(item.data, str) and item.origin is Origin.DECLARED and item.spans
        if item.spans[0].path in recipes
    ]
    yield from missing_paths(arguments, launch.workspace, ())
    yield from missing_modules(arguments, launch.workspace)


def with_file_doubts(prediction: Prediction, judged: Sequence[Judged]) -> list[Judged]:
    """An error that rests on an assumed file is a warning, unless the log shows it."""
    if not any(finding.severity is Severity.ERROR for _, finding in judged):
        return list(judged)
    launch = prediction.setup.launch
    assumed = list(assumed_files(launch.command))
    doubted = []
    for failure, finding in judged:
        file = next((one for one in assumed if _rests_on(finding, one, launch)), None)
        if file and finding.severity is Severity.ERROR and not prediction.crash_showing(failure):
            finding = finding.extended(help=[f"assuming that {file.premise}"])._replace(severity=Severity.WARNING)
        doubted.append((failure, finding))
    return doubted


def _rests_on(finding: Finding, file: AssumedFile, launch: Launch) -> bool:
    is_parser = finding.rule is UNKNOWN_SETTING and file.span == launch.program.span
    return is_parser or any(location.span.path == file.path for location in finding.locations)
