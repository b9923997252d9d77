"""One side of a comparison: its analysis, and what else is compared of each run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from analyzer.config.model import Progress, Request
from analyzer.diff.named_configs import NamedConfig, configs_named_in, is_config
from analyzer.files import Files
from analyzer.findings import Finding
from analyzer.launch.checks.arguments import named_values
from analyzer.pipeline.analysis import Check, analyze
from analyzer.pipeline.targets import Target
from analyzer.result.model import Analysis
from analyzer.result.run import RunResult
from analyzer.shell.model import Command, Word
from analyzer.source import Span

# A run of a sweep is looked for among this many of its neighbours on the other side.
_NEIGHBOURS = 32


class ComparedRun(NamedTuple):
    result: RunResult
    # Its command, the configs that the command names, and the variables that the script exports to it.
    words: Sequence[Word] = ()
    configs: Sequence[NamedConfig] = ()
    environment: Mapping[str, Word] = {}

    def unread_configs(self) -> dict[str, str]:
        """The paths of the configs that it names and that are not at hand, by the key that names each."""
        read = {config.key for config in self.configs}
        named = [(name, text) for name, text, _ in named_values(self.words)]
        named += ((key, str(value)) for config in self.configs for key, value in config.entries.items())
        return {key: path for key, path in named if key not in read and is_config(key, path)}


class Side(NamedTuple):
    analysis: Analysis
    runs: Sequence[ComparedRun]


class Pair(NamedTuple):
    """One of them is None where a run has no counterpart."""

    before: ComparedRun | None
    after: ComparedRun | None


class LaunchKey(NamedTuple):
    """Tells which run a command became. The passes of a loop share a span and differ in their words."""

    script: str
    span: Span
    words: tuple[str, ...]

    @staticmethod
    def of_command(command: Command) -> LaunchKey:
        return LaunchKey(command.workspace.script, command.span, tuple(word.text for word in command.words))

    @staticmethod
    def of_run(run: RunResult) -> LaunchKey:
        return LaunchKey(run.path, run.span, run.words)


def analyze_side(request: Request, files: Files, progress: Progress, check: Check = lambda _: ()) -> Side:
    commands: dict[LaunchKey, tuple[Sequence[Word], Sequence[NamedConfig], Mapping[str, Word]]] = {}

    def read_configs(target: Target) -> Iterable[Finding]:
        for command in (candidate.launch.command for candidate in target.candidates if candidate.is_run):
            commands[LaunchKey.of_command(command)] = command.words, configs_named_in(command), command.environment
        return check(target)

    analysis = analyze(request._replace(is_compared=True), files, progress, read_configs)
    return Side(analysis, [ComparedRun(run, *commands.get(LaunchKey.of_run(run), ())) for run in analysis.runs])


def paired(before: Sequence[ComparedRun], after: Sequence[ComparedRun]) -> Iterator[Pair]:
    """The runs that are most alike belong together, and of equally alike ones, those at the same position."""
    old_traits, new_traits = [_traits(run.result) for run in before], [_traits(run.result) for run in after]
    reach = _NEIGHBOURS + abs(len(before) - len(after))
    nearest_first = sorted(
        (len(traits ^ old_traits[old]), abs(new - old), new, old)
        for new, traits in enumerate(new_traits)
        for old in range(max(0, new - reach), min(len(before), new + reach + 1))
    )
    unpaired = dict(enumerate(before))
    partners: dict[int, ComparedRun] = {}
    for _, _, new, old in nearest_first:
        if new not in partners and old in unpaired:
            partners[new] = unpaired.pop(old)
    yield from (Pair(partners.get(index), run) for index, run in enumerate(after))
    yield from (Pair(run, None) for run in unpaired.values())


def _traits(run: RunResult) -> set[tuple[str, str]]:
    """A log has no command, so it is known by its settings."""
    logged: Mapping[str, object] = {**run.flags, **run.logged_settings}
    return {*pairwise(run.words), *((f"--{name}", str(value)) for name, value in logged.items())}
