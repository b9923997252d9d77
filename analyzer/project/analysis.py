"""The whole analysis, from paths to findings."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from analyzer.errors import InputError, did_you_mean
from analyzer.files import Files
from analyzer.findings import Finding
from analyzer.frameworks.registry import COMMANDS
from analyzer.launch.launches import is_launch
from analyzer.logs.model import Log, LogPattern
from analyzer.project.collect import collect
from analyzer.project.config import Configs
from analyzer.project.guard import Guard
from analyzer.project.ignores import Ignores
from analyzer.project.inputs import Inputs, LogFile
from analyzer.project.knowledge import Knowledge, named_configs
from analyzer.project.model import Analysis, Facts, Progress, Request
from analyzer.project.pairing import owner_of, run_name
from analyzer.project.runs import judge_all, log_patterns, runs_in
from analyzer.project.secrets import Masker, secrets_among
from analyzer.project.subjects import Subject, read_fragment, read_recipe, read_script, stand_in
from analyzer.rules.model import Run
from analyzer.source import Source

# A script with such words and no run may have lost its run to a slip, such as an open quote.
_LAUNCH_WORDS = r"torchrun|torch\.distributed|accelerate\s+launch|deepspeed\s+-|verl\.|train\w*\.py|_batch_size"


def analyze(request: Request, files: Files, progress: Progress = lambda *_: None) -> Analysis:
    """Raises InputError for wrong usage. A file that cannot be used is one of the result's problems."""
    return _Analyzer(request, files, progress).run()


class _Analyzer:
    def __init__(self, request: Request, files: Files, progress: Progress) -> None:
        configs = Configs(request, files)
        self._guard = Guard()
        self._inputs = Inputs(request, files, configs, self._guard)
        self._knowledge = Knowledge(request.facts, configs, files, self._inputs.discovered)
        self._ignores = Ignores(self._knowledge)
        self._changes = request.facts.changes
        self._files = files
        self._progress = progress
        # Each with the facts that it was judged by.
        self._runs: list[Run] = []
        self._facts: list[Facts] = []
        self._found: list[tuple[Finding, int | None]] = []

    def run(self) -> Analysis:
        inputs, guard = self._inputs, self._guard
        subjects = [*self._read(inputs.scripts, read_script), *self._read(inputs.fragments, read_fragment)]
        launches = (one.launch for subject in subjects for one in subject.candidates)
        named = {os.path.abspath(path) for launch in launches for path in named_configs(launch)}
        subjects += self._recipes(named, is_alone=not subjects)
        owned, orphans = self._pair(subjects)
        judged = [*zip(subjects, owned, strict=True), *orphans]
        for index, (subject, logs) in enumerate(judged):
            if not logs:
                self._progress("runs", index, len(judged))
            with guard(subject.path):
                self._judge(subject, logs)
        if self._changes:
            self._apply_changes()
        for index, (run, facts) in enumerate(zip(self._runs, self._facts, strict=True)):
            with guard(run.launch.workspace.script):
                self._runs[index] = self._ignores.sift_run(run, facts)
                self._found += ((finding, index) for finding in self._runs[index].findings)
        if not guard.problems and not guard.faults:
            seen = named.union(os.path.abspath(path) for path, _ in inputs.kinds)
            self._found += ((note, None) for note in self._ignores.idle(seen))
        commands = [one for subject in subjects for one in subject.script.commands if is_launch(one, COMMANDS)]
        secrets = [secret for subject in subjects for secret in subject.script.secrets]
        secrets += (secret for one in commands for secret in secrets_among(word.text for word in one.words))
        mask = Masker(secrets)
        used = {subject.path for subject in subjects}
        kinds = [(path, kind) for path, kind in inputs.kinds if path in used or path not in inputs.discovered]
        problems = [*map(mask, dict.fromkeys(guard.problems))]
        return Analysis(kinds, commands, self._runs, collect(self._found, mask), problems, mask, guard.faults)

    def _read(self, sources: Sequence[Source], read: Callable[[Source, Files, Knowledge], Subject]) -> list[Subject]:
        subjects = []
        for index, source in enumerate(sources):
            self._progress("scripts", index, len(sources))
            with self._guard(source.path):
                subject = read(source, self._files, self._knowledge)
                is_bystander = source.path in self._inputs.discovered and not runs_in(subject, has_logs=False)
                if is_bystander and not re.search(_LAUNCH_WORDS, source.text):
                    commands = tuple(command._replace(slips=()) for command in subject.script.commands)
                    subject = subject._replace(findings=(), script=subject.script._replace(commands=commands))
                subjects.append(subject)
        return subjects

    def _recipes(self, named: set[str], is_alone: bool) -> list[Subject]:
        """A recipe that a script names is judged there, with that script's processes and overrides."""
        subjects = []
        for source in (one for one in self._inputs.recipes if os.path.abspath(one.path) not in named):
            is_wanted = source.path not in self._inputs.discovered
            with self._guard(source.path):
                if subject := read_recipe(source, self._files, self._knowledge, is_wanted):
                    subjects.append(subject)
                elif is_wanted and is_alone:
                    raise InputError(
                        f"{source.path} is no training recipe: give the script that uses it, or --framework."
                    )
        return subjects

    def _pair(self, subjects: Sequence[Subject]) -> tuple[list[list[LogFile]], list[tuple[Subject, list[LogFile]]]]:
        owned: list[list[LogFile]] = [[] for _ in subjects]
        alone: dict[str, list[LogFile]] = {}
        takers = [subject for subject in subjects if runs_in(subject, has_logs=True)] if self._inputs.logs else []
        for log in self._inputs.logs:
            if owner := owner_of(log.path, takers):
                next(logs for subject, logs in zip(subjects, owned, strict=True) if subject is owner).append(log)
            else:
                alone.setdefault(run_name(log.path), []).append(log)
        orphans = []
        for logs in alone.values():
            with self._guard(logs[0].path):
                orphans.append((stand_in(logs[0].path, self._files, self._knowledge), logs))
        return owned, orphans

    def _judge(self, subject: Subject, log_files: Sequence[LogFile]) -> None:
        candidates = runs_in(subject, bool(log_files))
        logs = [*self._scan(log_files, log_patterns(candidates))] if log_files else []
        if logs or not log_files or subject.path != log_files[0].path or subject.script.commands:
            self._runs += judge_all(subject, candidates, logs, self._progress)
            self._facts += (candidate.facts for candidate in candidates)
        judged = {id(launch.command) for one in candidates for launch in (one.launch, *one.launch.peers)}
        others = (one for one in subject.script.commands if id(one) not in judged)
        slips = (slip.finding for command in others for slip in command.slips)
        kept = self._ignores.sift([*subject.findings, *slips], self._knowledge.of_path(subject.path))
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
        from analyzer.rules.what_if import accepted_keys, what_if

        changes = self._changes
        accepted = [accepted_keys(run.study) for run in self._runs]
        every = set().union(*accepted)
        for key in changes.keys() - every:
            whose = self._runs[0].study.framework.title if self._runs else "any run here"
            endings = {name for name in every if name.endswith(f".{key}")}
            raise InputError(
                f"--set {key}: {whose} has no such setting.{did_you_mean(key, endings or every, 0.6 * (not endings))}"
            )
        for index, (run, keys) in enumerate(zip(self._runs, accepted, strict=True)):
            if own := {key: value for key, value in changes.items() if key in keys}:
                self._runs[index] = what_if(run, own)
