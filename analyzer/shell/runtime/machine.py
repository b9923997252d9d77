"""The shell that is being evaluated: its state, its surroundings, and what has been found so far."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from analyzer.errors import InputError
from analyzer.files import Files, Workspace
from analyzer.findings import Failure, Finding, Location
from analyzer.shell.limits import LIMIT_REACHED, MAX_STEPS, MAX_UNREADABLE, check_length
from analyzer.shell.model import Command, Word, Wrapper
from analyzer.shell.runtime.state import ARGUMENTS, State, Status, Variable, array, merge
from analyzer.shell.syntax.nodes import Node
from analyzer.shell.text import Code, Piece, Stretch, Text, given, string
from analyzer.source import HOLE, Source, Span

# Files that set up an installation, and hold none of a run's settings.
_INSTALLATION = r"activate|conda|mamba|bashrc|profile|set_?env\.sh|setvars|/etc/|^/opt/"
_ASSIGNED = r"\b([A-Za-z_]\w*)(?:\[[^]\n]{0,80}\])?(?:[-+*/]?=|\+\+|--)"
# Gives the variables that Slurm sets in a job, from the `sbatch` that submits it.
JobVariables = Callable[[Wrapper], Mapping[str, Word]]


class Loop(NamedTuple):
    """The states that `break` and `continue` have sent to a loop."""

    breaks: list[State]
    continues: list[State]


class Context(NamedTuple):
    """What surrounds the current statement. Unlike the state, it is the same on every path."""

    # `$0`, and the file that is being read.
    script: str
    file: str
    # The states that have left the innermost shell, function and loops.
    exits: list[State]
    returns: list[State] | None = None
    loops: tuple[Loop, ...] = ()
    function: str = ""
    calls: int = 0
    wrappers: tuple[Wrapper, ...] = ()
    background: bool = False
    # The statement that runs the string being evaluated, such as an `eval`.
    runner: Stretch | None = None
    # The command in a document that runs the script being evaluated.
    caller: Span | None = None
    # Whether an assumed condition led here.
    assumed: bool = False
    # Whether the status is being tested, so that `set -e` does not apply.
    testing: bool = False
    in_subshell: bool = False
    # Whether the current command passes on arguments that were not given.
    takes_more_arguments: bool = False
    # The arrays among the current command's words that are never set, and so are assumed to be empty.
    empty_arrays: tuple[str, ...] = ()


class Shell:
    def __init__(
        self, source: Source, files: Files, state: State, gpus: int | None, runner: Callable[[Shell, Node], None]
    ) -> None:
        self.source = source
        self.files = files
        self.state = state
        self.gpus = gpus
        self._runner = runner
        self.context = Context(source.path, source.path, [])
        self.commands: list[Command] = []
        self.notes: dict[object, Finding] = {}
        self.failures: list[Failure] = []
        # Whether the text is cut out of a document, and so may lack its start or its end.
        self.is_excerpt = False
        self.job_variables: JobVariables = lambda _: {}
        # The frameworks' own commands, which count as launchers.
        self.own_commands: Collection[str] = ()
        # What has been passed over so far, and the files whose syntax bash refuses.
        self.unread: list[str] = []
        self.refused_files: set[str] = set()
        # The files that could not be sourced, each with the number of commands before it.
        self.unsourced: list[tuple[Word, int]] = []
        # Whether `eval` has run a text that is not wholly known, which may have set any variable.
        self.has_unread_eval = False
        # The files that `tee` has been given.
        self.tees: list[str] = []
        # For each file with Windows line ends, its one finding.
        self.windows_files: dict[str, Finding] = {}
        # The variables that would hold the script's arguments had those been given, and how often any was expanded.
        self.argument_holders: set[str] = set()
        self.argument_reads = 0
        self.used: set[str] = set()
        # The commands that have been evaluated.
        self.reached: set[Stretch] = set()
        # The variables that were given from outside, and the files that were sourced.
        self.given: set[str] = set()
        self.sourced: list[Code] = []
        self.bad_sums: dict[Span, Finding] = {}
        self.words: dict[str, tuple[Variable, Word]] = {}
        self._codes: dict[tuple[str, str], Code | None] = {}
        self.batch = self.conditions = self.depth = self.steps = 0
        self.allowance = MAX_STEPS
        self.jobs_running = False

    @property
    def missing_settings(self) -> list[tuple[Word, int]]:
        """The files that could not be sourced and may hold a run's settings."""
        return [(file, count) for file, count in self.unsourced if not re.search(_INSTALLATION, file.text)]

    @property
    def has_seen_all_assignments(self) -> bool:
        """Whether all the code so far was read, so that a variable which it has not set can only be inherited."""
        return not (self.is_excerpt or self.unread or self.has_unread_eval or self.missing_settings)

    def run(self, node: Node) -> None:
        self._runner(self, node)

    def test(self, condition: Node) -> Status:
        with self.within(testing=True):
            self.run(condition)
        return self.state.status

    @contextmanager
    def within(self, **changes: Any) -> Iterator[None]:
        outer = self.context
        self.context = outer._replace(**changes)
        try:
            yield
        finally:
            self.context = outer

    def subshell(self, body: Callable[[], object], site: Piece, state: State | None = None, **changes: Any) -> State:
        """Runs `body` in a copy of this shell, or in `state`. Only the status and the files written come back."""
        outer = self.state
        self.state = state or self.snapshot()
        exits: list[State] = []
        try:
            with self.within(
                exits=exits,
                returns=None if self.context.returns is None else exits,
                loops=(),
                in_subshell=True,
                **changes,
            ):
                body()
            # A path that gives up with an error is a guard, which is assumed to pass.
            passed = [end for end in exits if not end.status.code]
            self.join(passed if passed or self.state.alive else exits, site)
            inner = self.state
        finally:
            self.state = outer
        outer.status, outer.written = inner.status, inner.written
        return inner

    def snapshot(self) -> State:
        self.steps += 1 + len(self.state.variables) // 500
        return self.state.copy()

    def leave(self, target: list[State]) -> None:
        target.append(self.snapshot())
        self.state.alive = False

    def join(self, states: list[State], site: Piece, *needs: str) -> None:
        """Goes on from the current state, if it is alive, and from all of these."""
        for state in states:
            self.steps += 1 + len(state.variables) // 50
            self.state = merge(self.state, state, site.unknown(*needs)) if self.state.alive else state

    def stop(self, failure: Failure) -> None:
        """Records that bash ends here, so that no later command on this path runs."""
        self.failures.append(failure)
        self.state.failures = self.state.failures or (failure,)

    def note_unread(self, span: Span) -> None:
        if len(self.unread) < MAX_UNREADABLE and (place := f"line {span.line} of {span.path}") not in self.unread:
            self.unread.append(place)

    def note_limit(self, limit: str, span: Span) -> None:
        self.note_unread(span)
        message = f"this is past the limit of {limit}, so what it sets or runs counts as unknown"
        self.notes.setdefault(limit, LIMIT_REACHED.finding(message, [Location(span)], subject=limit.split(" ", 1)[-1]))

    def out_of_steps(self, at: Stretch) -> bool:
        if self.steps > self.allowance:
            self.note_limit(f"{MAX_STEPS:,} evaluation steps", at.span)
        return self.steps > self.allowance

    def forget(self, at: Stretch) -> None:
        """Makes unknown whatever a stretch of code that is not evaluated might set or print."""
        site = at.site
        span = at.span
        self.steps += (at.end - at.start) // 500
        for name in dict.fromkeys(re.findall(_ASSIGNED, at.text)):
            old = self.state.variables.get(name, Variable())
            self.state.variables[name] = Variable({0: (site.unknown(name),)}, span, old.flags, vague=True)
        if re.search(r"\bshift\b|\bset +--", at.text):
            self.state.variables[ARGUMENTS] = array([(site.unknown("the arguments"),)], vague=True)
        if self.state.output is not None:
            self.state.output = (site.unknown(),)

    def assume(self, at: Stretch) -> None:
        """Marks as assumed whatever a stretch of code would have set, had an assumption not passed it over."""
        for name in set(re.findall(_ASSIGNED, at.text)) & self.state.variables.keys():
            old = self.state.variables[name]
            items = {key: tuple(piece.assuming() for piece in value) for key, value in old.items.items()}
            self.state.variables[name] = old._replace(items=items)

    def assign(self, name: str, value: Text, assignment: Span | None, key: int | str = 0) -> None:
        old = self.state.variables.get(name) or Variable()
        if "r" in old.flags:
            return
        if self.context.assumed:
            value = tuple([piece.assuming() for piece in value])
        flags = old.flags + "x" if "allexport" in self.state.options and "x" not in old.flags else old.flags
        self.steps += len(old.items) // 200
        self.state.variables[name] = Variable({**old.items, key: value}, assignment, flags, old.vague and old.is_array)

    def restore(self, variables: Mapping[str, Variable | None]) -> None:
        for name, variable in variables.items():
            if variable is None:
                self.state.variables.pop(name, None)
            else:
                self.state.variables[name] = variable

    def value(self, name: str) -> Text | None:
        variable = self.state.variables.get(name)
        return variable.items.get(0) if variable else None

    def separators(self) -> str:
        value = self.value("IFS")
        return " \t\n" if value is None or HOLE in string(value) else string(value)

    def print(self, text: Text) -> None:
        if (output := self.state.output) is not None:
            self.state.output = output = output + text
            self.steps += len(output) // 200
            check_length(len(output) + len(string(output)))

    def workspace(self) -> Workspace:
        written: Mapping[str, Source] = {path: code.source for path, code in self.state.written.items()}
        self.steps += len(written) // 50
        return Workspace(self.files, self.source.path, self.state.cwd, written)

    def resolve(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.state.cwd, path))

    def read(self, path: str) -> Code | None:
        """A file that the script has written or that is at hand."""
        if made := self.state.written.get(self.resolve(path)):
            return made
        key = self.state.cwd, path
        if key not in self._codes:
            self.steps += 5
            # These describe the machine that trains, and not this one.
            found = None if path.startswith(("/proc/", "/sys/")) else self.workspace().find(path)
            try:
                self._codes[key] = Code.of(self.files.read(found)) if found else None
            except InputError:
                self._codes[key] = None
            self.steps += self.files.size(found) // 2000 if found else 0
        return self._codes[key]

    def write(self, path: str, content: Text) -> None:
        """Output that is wholly unknown is only recorded where it replaces something."""
        if (
            path.strip(HOLE)
            and not path.startswith("/dev/")
            and (string(content).strip(HOLE + "\n") or self.read(path))
        ):
            self.state.written = {**self.state.written, self.resolve(path): Code(content or given(""))}

    def folder(self) -> str:
        """What `pwd` prints. A script of another repository is taken to be run from that repository's root."""
        workspace = self.workspace()
        if HOLE in workspace.cwd or os.path.isabs(workspace.cwd):
            return workspace.cwd
        if workspace.cwd:
            return os.path.abspath(workspace.find_folder(".") or workspace.cwd)
        root, here = os.path.abspath(workspace.folders()[-1]), os.path.abspath("")
        return here if os.path.commonpath([root, here]) == root else root
