"""The whole analysis, from paths to findings."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from analyzer.config.lookup import Configs
from analyzer.config.model import Facts, Progress, Request
from analyzer.config.resolve import FactResolver, named_configs
from analyzer.context import Context
from analyzer.diagnosis.model import Run
from analyzer.errors import InputError, did_you_mean
from analyzer.files import Files
from analyzer.findings import Finding
from analyzer.frameworks.registry import COMMANDS
from analyzer.inputs.guard import Guard
from analyzer.inputs.load import Inputs, LogFile
from analyzer.launch.launches import is_launch
from analyzer.logs.model import Log, LogPattern
from analyzer.pipeline.collect import collect
from analyzer.pipeline.ignores import Ignores
from analyzer.pipeline.pairing import owner_of, run_name
from analyzer.pipeline.results import result_of
from analyzer.pipeline.runs import judge_all, log_patterns, runs_in
from analyzer.pipeline.secrets import credentials_of
from analyzer.pipeline.targets import Target, read_fragment, read_recipe, read_script, stand_in
from analyzer.result.model import Analysis, CommandLine
from analyzer.shell.model import Command
from analyzer.source import Source

# A script with such words and no run may have lost its run to a defect, such as an open quote.
_LAUNCH_WORDS = r"torchrun|torch\.distributed|accelerate\s+launch|deepspeed\s+-|verl\.|train\w*\.py|_batch_size"


# A further check of each script, such as one that needs a git revision.
Check = Callable[[Target], Iterable[Finding]]


def analyze(
    request: Request, files: Files, progress: Progress = lambda *_: None, check: Check = lambda _: ()
) -> Analysis:
    """Raises InputError for wrong usage. A file that cannot be used is one of the result's problems."""
    return _Analyzer(request, Context(files), progress, check).run()


def _command_line(command: Command) -> CommandLine:
    return CommandLine(command.span, tuple(word.text if word.known else None for word in command.words))


class _Analyzer:
    def __init__(self, request: Request, files: Files, progress: Progress, check: Check) -> None:
        self._check = check
        configs = Configs(request, files)
        self._guard = Guard()
        self._inputs = Inputs(request, files, configs, self._guard)
        self._resolver = FactResolver(request.facts, configs, files, self._inputs.discovered)
        self._ignores = Ignores(self._resolver)
        self._request = request
        self._changes = request.facts.changes
        self._files = files
        self._progress = progress
        # Each with the facts that it was judged by.
        self._runs: list[Run] = []
        self._facts: list[Facts] = []
        self._found: list[tuple[Finding, int | None]] = []

    def run(self) -> Analysis:
        inputs, guard = self._inputs, self._guard
        targets = [*self._read(inputs.scripts, read_script), *self._read(inputs.fragments, read_fragment)]
        launches = (one.launch for target in targets for one in target.candidates)
        named = {os.path.abspath(path) for launch in launches for path in named_configs(launch)}
        targets += self._recipes(named, is_alone=not targets)
        owned, orphans = self._pair(targets)
        judged = [*zip(targets, owned, strict=True), *orphans]
        for index, (target, logs) in enumerate(judged):
            if not logs:
                self._progress("runs", index, len(judged))
            with guard(target.path):
                self._judge(target, logs)
        if self._changes:
            self._apply_changes()
        for index, (run, facts) in enumerate(zip(self._runs, self._facts, strict=True)):
            with guard(run.launch.workspace.script):
                self._runs[index] = self._ignores.sift_run(run, facts)
                self._found += ((finding, index) for finding in self._runs[index].findings)
        if not guard.problems and not guard.faults:
            seen = named.union(os.path.abspath(path) for path, _ in inputs.kinds)
            self._found += ((note, None) for note in self._ignores.idle(seen))
        commands = [one for target in targets for one in target.script.commands]
        used = {target.path for target in targets}
        return Analysis(
            inputs=[(path, kind) for path, kind in inputs.kinds if path in used or path not in inputs.discovered],
            commands=[_command_line(one) for one in commands if is_launch(one, COMMANDS)],
            runs=[result_of(run, self._request) for run in self._runs],
            findings=collect(self._found),
            problems=[*dict.fromkeys(guard.problems)],
            credentials=frozenset(credentials_of([*commands, *(run.launch.command for run in self._runs)])),
            faults=guard.faults,
            ignored=collect((finding, None) for finding in self._ignores.silenced),
        )

    def _read(self, sources: Sequence[Source], read: Callable[[Source, Files, FactResolver], Target]) -> list[Target]:
        targets = []
        for index, source in enumerate(sources):
            self._progress("scripts", index, len(sources))
            with self._guard(source.path):
                target = read(source, self._files, self._resolver)
                is_bystander = source.path in self._inputs.discovered and not runs_in(target, has_logs=False)
                if is_bystander and not re.search(_LAUNCH_WORDS, source.text):
                    commands = tuple(command._replace(defects=()) for command in target.script.commands)
                    target = target._replace(findings=(), script=target.script._replace(commands=commands))
                targets.append(target)
        return targets

    def _recipes(self, named: set[str], is_alone: bool) -> list[Target]:
        """A recipe that a script names is judged there, with that script's processes and overrides."""
        targets = []
        for source in (one for one in self._inputs.recipes if os.path.abspath(one.path) not in named):
            is_wanted = source.path not in self._inputs.discovered
            with self._guard(source.path):
                if target := read_recipe(source, self._files, self._resolver, is_wanted):
                    targets.append(target)
                elif is_wanted and is_alone:
                    raise InputError(
                        f"{source.path} is no training recipe: give the script that uses it, or --framework."
                    )
        return targets

    def _pair(self, targets: Sequence[Target]) -> tuple[list[list[LogFile]], list[tuple[Target, list[LogFile]]]]:
        owned: list[list[LogFile]] = [[] for _ in targets]
        alone: dict[str, list[LogFile]] = {}
        takers = [target for target in targets if runs_in(target, has_logs=True)] if self._inputs.logs else []
        for log in self._inputs.logs:
            if owner := owner_of(log.path, takers):
                next(logs for target, logs in zip(targets, owned, strict=True) if target is owner).append(log)
            else:
                alone.setdefault(run_name(log.path), []).append(log)
        orphans = []
        for logs in alone.values():
            with self._guard(logs[0].path):
                orphans.append((stand_in(logs[0].path, self._files, self._resolver), logs))
        return owned, orphans

    def _judge(self, target: Target, log_files: Sequence[LogFile]) -> None:
        candidates = runs_in(target, bool(log_files))
        logs = [*self._scan(log_files, log_patterns(candidates))] if log_files else []
        if logs or not log_files or target.path != log_files[0].path or target.script.commands:
            self._runs += judge_all(target, candidates, logs, self._progress)
            self._facts += (candidate.facts for candidate in candidates)
        judged = {id(launch.command) for one in candidates for launch in (one.launch, *one.launch.peers)}
        others = (one for one in target.script.commands if id(one) not in judged)
        defects = (defect.finding for command in others for defect in command.defects)
        kept = self._ignores.sift(
            [*target.findings, *defects, *self._check(target)], self._resolver.of_path(target.path)
        )
        self._found += ((finding, None) for finding in kept)

    def _scan(self, log_files: Sequence[LogFile], patterns: Sequence[LogPattern]) -> Iterator[Log]:
        from analyzer.logs.scan import scan

        for log in log_files:
            try:
                with log.open() as stream:
                    yield scan(log.path, stream, patterns, partial(self._report_bytes, log))
            except InputError as error:
                # An empty stream beside a full one, as Slurm's .err often is, is no fault.
                self._guard.problems += [str(error)] * (len(log_files) == 1 or log.size > 0)

    def _report_bytes(self, log: LogFile, done: int) -> None:
        self._progress(log.path, done, log.size)

    def _apply_changes(self) -> None:
        from analyzer.diagnosis.what_if import accepted_keys, what_if

        changes = self._changes
        accepted = [accepted_keys(run.prediction) for run in self._runs]
        every = set().union(*accepted)
        for key in changes.keys() - every:
            whose = self._runs[0].prediction.framework.title if self._runs else "any run here"
            endings = {name for name in every if name.endswith(f".{key}")}
            raise InputError(
                f"--set {key}: {whose} has no such setting.{did_you_mean(key, endings or every, 0.6 * (not endings))}"
            )
        for index, (run, keys) in enumerate(zip(self._runs, accepted, strict=True)):
            if own := {key: value for key, value in changes.items() if key in keys}:
                self._runs[index] = what_if(run, own)
