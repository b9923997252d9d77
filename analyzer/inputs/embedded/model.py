"""What every extractor yields."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

from analyzer.findings import Finding
from analyzer.shell.model import Word
from analyzer.source import Source
from analyzer.values import Value


class Form(Enum):
    SHELL = auto()
    # Shell text that ends with a made-up `python FILE`, for Python that is known to train.
    PYTHON = auto()
    # The same for Python quoted in a bug report, whose launcher is not known.
    PYTHON_EXCERPT = auto()
    RECIPE = auto()
    # Flags or overrides with no command.
    ARGUMENTS = auto()


class Stated(NamedTuple):
    """What the sentences of a question say about its run. It is used only where the code does not say."""

    rows: Value | None = None
    gpus: Value | None = None
    nodes: Value | None = None
    # As command-line arguments.
    settings: tuple[Word, ...] = ()
    # Facts of which the text gives two values, by `rows`, `gpus`, `nodes` or the setting's name.
    conflicts: Mapping[str, tuple[Value, ...]] = {}
    # Whether it speaks of GRPO, whose batch settings have Trainer's names and another meaning.
    is_grpo: bool = False


class Folder(NamedTuple):
    path: str
    # True where the document never names it.
    is_guess: bool = False


class Embedded(NamedTuple):
    """A launch's text, whose spans are places in the user's file, and what that file says around it."""

    source: Source
    form: Form = Form.SHELL
    # What the file calls it: the heading above a code block, or a Makefile's target.
    title: str = ""
    # The variables that the platform or the file exports.
    environment: Mapping[str, Word] = {}
    # GPUs per node.
    gpus: Value | None = None
    # Files whose text the same file holds, by the name that the launch uses.
    written: Mapping[str, Source] = {}
    # The Python that a made-up command runs.
    python: Source | None = None
    # A notebook's saved output of this launch.
    log: Source | None = None
    stated: Stated = Stated()
    # Why the text may not be what was run, if there is a reason. Then nothing predicted from it is an error.
    doubt: str = ""
    # The folder that it is taken to be run in, where its own lines do not say.
    folder: Folder | None = None
    findings: tuple[Finding, ...] = ()
