"""What the shell layer hands on: the commands that a script would run."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from analyzer.files import Workspace
from analyzer.findings import Failure, Finding
from analyzer.source import HOLE, Source, Span
from analyzer.values import Origin, Value

MARKDOWN_ENDINGS = (".md", ".markdown", ".mdx")


def is_document(path: str) -> bool:
    """Whether commands only stand in this file among other text."""
    return path.lower().endswith((*MARKDOWN_ENDINGS, ".txt", ".rst", ".ipynb", ".log"))


class Word(NamedTuple):
    """An argument as a program receives it, or a variable's value."""

    # Each part that is not known is one HOLE.
    text: str
    # Where it is written. For a word split out of `$ARGS` that is its own place inside the assignment to ARGS; for
    # a value such as `$N` or `key=$((N * 2))` it is the place where it is used.
    span: Span
    # The assignments of the variables that it was made from, nearest first; the last is where the value is set.
    trail: tuple[Span, ...] = ()
    # For each unknown part, the variable or the command that would settle it.
    needs: tuple[str, ...] = ()
    # Whether it rests on a variable or an argument taken to be unset, as `${X:-8}` does.
    assumed: bool = False
    # The variables that were expanded to make it, directly or through other variables.
    variables: frozenset[str] = frozenset()

    @property
    def known(self) -> bool:
        return HOLE not in self.text

    def value(self, text: str | None = None, key: str = "") -> Value:
        """The word, or a part of its text, as a Value that holds a text."""
        text = self.text if text is None else text
        spans = (self.span, *self.trail)
        if HOLE in text:
            return Value.unknown(*self.needs, spans=spans, key=key)
        return Value(text, Origin.ASSUMED if self.assumed else Origin.DECLARED, spans, key)


class Wrapper(NamedTuple):
    """A command that only starts another: `srun`, `mpirun`, `ssh`, `nohup`, `env`, `uv run`, `ray job submit`."""

    name: str
    span: Span
    options: tuple[Word, ...] = ()
    # Whether a shell of the wrapper's own expands the command's words, as in `srun bash -c '...'`.
    runs_shell: bool = False
    # For `sbatch`, the job's script, whose `#SBATCH` lines count beside the options.
    job_script: Source | None = None


class Command(NamedTuple):
    """A program that the script would run, with its wrappers peeled off."""

    words: tuple[Word, ...]
    # Where the program's name stands in the statement that runs it.
    span: Span
    # The whole statement, from its first prefix assignment to its last word.
    statement: Span
    workspace: Workspace
    # What the program inherits, as far as the script and --env say. A value's span is its assignment.
    environment: Mapping[str, Word] = {}
    # Variables that are set but not exported, which the program does not see.
    unexported: Mapping[str, Word] = {}
    # Outermost first.
    wrappers: tuple[Wrapper, ...] = ()
    # The files that its output goes to, through a redirect or `tee`.
    outputs: tuple[str, ...] = ()
    # Commands that run at the same time, after `&` and before a `wait`, share this number.
    batch: int = 0
    background: bool = False
    # The branches of unknown conditions that lead to it, as (condition's number, branch's number).
    branches: tuple[tuple[int, int], ...] = ()
    # Mistakes that cut this command or pass it a stray word. `words` are what bash really passes.
    defects: tuple[Defect, ...] = ()
    # What stops bash before it gets here.
    failures: tuple[Failure, ...] = ()
    # The parts of the script before it that were not evaluated, such as "line 12 of train.sh".
    unread: tuple[str, ...] = ()
    # Whether it passes on `"$@"` or an array that is never set, which is only assumed to be empty.
    takes_more_arguments: bool = False
    # The arrays among its words that the script never sets, and that are assumed to be empty.
    empty_arrays: tuple[str, ...] = ()
    # Whether the program is Python, a launcher or a framework's own command.
    is_launcher: bool = False
    # For a command of a script that a document runs, the place in the document.
    caller: Span | None = None


class Defect(NamedTuple):
    """A mistake in a command's layout, such as a comment among continued lines."""

    finding: Finding
    # The words that were meant for the command and never reach it.
    lost: tuple[Word, ...] = ()
    # The words that it gets by mistake, such as the blank after a backslash.
    stray: tuple[Word, ...] = ()


class Script(NamedTuple):
    commands: tuple[Command, ...]
    # What could not be read, and the mistakes that belong to no one command.
    findings: tuple[Finding, ...] = ()
    # What makes bash itself stop, whichever command follows.
    failures: tuple[Failure, ...] = ()
    # Variables that are assigned and never expanded or exported, by name.
    unused: Mapping[str, Word] = {}
    # The files named by `source` that were not found.
    unsourced: tuple[Word, ...] = ()
    # The statements that read like a launch, and that the evaluation did not get to.
    untaken: tuple[Span, ...] = ()
