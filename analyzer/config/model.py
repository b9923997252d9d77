"""What the user asks for, and says of a launch."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from analyzer.releases import Clue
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
    keeps_batch: bool = False
    # Whether so many files are analyzed that following each training loop would take minutes.
    is_survey: bool = False
    # False where the report has no room for the nearest values that work, so that they are not searched for.
    wants_suggestions: bool = True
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
    # Whether those come from a search of a folder, and not from a change.
    is_search: bool = False
    # Whether the folders given are searched for the records of runs.
    reads_runs: bool = False
    # What the result must hold beyond the usual: each run's settings, and what a comparison of runs needs.
    shows_settings: bool = False
    is_compared: bool = False
