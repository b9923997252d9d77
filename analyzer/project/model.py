"""What an analysis takes and gives."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from analyzer.findings import Finding
from analyzer.records import NamedTuple
from analyzer.releases import Clue
from analyzer.rules.model import Run
from analyzer.shell.model import Command
from analyzer.source import Span
from analyzer.values import Value

# Told of long work: the file's path, the bytes done and the bytes in all.
Progress = Callable[[str, int, int], None]


class Ignore(NamedTuple):
    rule: str
    # Where it is written; None on the command line.
    span: Span | None = None


class Facts(NamedTuple):
    """What the user says of a launch, beside its files."""

    dataset_size: int | None = None
    dataset_tokens: int | None = None
    versions: tuple[Clue, ...] = ()
    environment: Mapping[str, str] = {}
    clean_env: bool | None = None
    gpus: int | None = None
    framework: str = ""
    ignore: tuple[Ignore, ...] = ()
    # From --set.
    changes: Mapping[str, Value] = {}
    # None where no `--` was given.
    arguments: Sequence[str] | None = None

    def over(self, weaker: Facts) -> Facts:
        """These facts, with the weaker ones where they are silent: by key, by package and by variable."""
        packages = {clue.package for clue in self.versions}
        return self._replace(
            dataset_size=self.dataset_size or weaker.dataset_size,
            dataset_tokens=self.dataset_tokens or weaker.dataset_tokens,
            versions=(*self.versions, *(clue for clue in weaker.versions if clue.package not in packages)),
            environment={**weaker.environment, **self.environment},
            clean_env=weaker.clean_env if self.clean_env is None else self.clean_env,
            gpus=self.gpus or weaker.gpus,
            framework=self.framework or weaker.framework,
            ignore=(*self.ignore, *weaker.ignore),
        )


class Request(NamedTuple):
    paths: Sequence[str]
    facts: Facts = Facts()
    # The settings file for every path, in place of those found upward.
    config: str | None = None
    isolated: bool = False
    # Scripts and recipes that a search chose. One that launches nothing is no fault.
    found: Sequence[str] = ()


class Reported(NamedTuple):
    finding: Finding
    # An index into Analysis.runs, or None for a finding about a script as a whole.
    run: int | None
    fingerprint: str


class Row(NamedTuple):
    """Something about a run that differs from the base. A side is empty where the run does not exist."""

    name: str
    label: str
    before: str
    after: str
    # Where neither side is known: about how many times the base's value it has become.
    ratio: float | None = None


class RunChange(NamedTuple):
    # `changed`, `new` or `removed`. A removed run's place is in the base.
    status: str
    span: Span
    framework: str
    rows: tuple[Row, ...]


class Difference(NamedTuple):
    """What has changed since a git revision."""

    base: str
    runs: Sequence[RunChange]
    # Findings that the base has too, and those that it alone has.
    old: Sequence[Reported]
    fixed: Sequence[Reported]


class Analysis(NamedTuple):
    # Each path with its kind: `script`, `log`, `recipe`, or `text` for a paste.
    inputs: Sequence[tuple[str, str]]
    commands: Sequence[Command]
    runs: Sequence[Run]
    # With their credentials masked.
    findings: Sequence[Reported]
    # One sentence for each input that could not be used.
    problems: Sequence[str]
    # Masks the credentials in any other text from the user's files.
    mask: Callable[[str], str]
    # One sentence for each file on which the analyzer itself failed.
    faults: Sequence[str] = ()
    # With a base, `findings` and `problems` hold only the new ones.
    difference: Difference | None = None
