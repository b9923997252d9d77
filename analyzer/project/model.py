"""What an analysis takes and gives."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from analyzer.findings import Finding
from analyzer.releases import Clue
from analyzer.rules.model import Run
from analyzer.shell.model import Command
from analyzer.values import Value

# Told of long work: the file's path, the bytes done and the bytes in all.
Progress = Callable[[str, int, int], None]


class Facts(NamedTuple):
    """What the user says of a launch, beside its files."""

    dataset_size: int | None = None
    dataset_tokens: int | None = None
    versions: tuple[Clue, ...] = ()
    environment: Mapping[str, str] = {}
    clean_env: bool = False
    gpus: int | None = None
    framework: str = ""
    ignore: frozenset[str] = frozenset()
    # From --set.
    changes: Mapping[str, Value] = {}
    # None where no `--` was given.
    arguments: Sequence[str] | None = None


class Reported(NamedTuple):
    finding: Finding
    # An index into Analysis.runs, or None for a finding about a script as a whole.
    run: int | None
    fingerprint: str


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
