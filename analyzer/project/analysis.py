"""The whole analysis, from paths to findings."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from analyzer.errors import InputError, did_you_mean
from analyzer.files import Files
from analyzer.findings import Finding
from analyzer.frameworks.registry import COMMANDS
from analyzer.launch.launches import is_launch
from analyzer.logs.model import Log, LogPattern
from analyzer.project.collect import collect
from analyzer.project.inputs import Inputs, LogFile, same_file
from analyzer.project.model import Analysis, Facts, Progress
from analyzer.project.pairing import owner_of, run_name
from analyzer.project.runs import judge_all, log_patterns, runs_in
from analyzer.project.secrets import Masker, secrets_among
from analyzer.project.subjects import Subject, read_fragment, read_recipe, read_script, stand_in
from analyzer.rules.model import Run
from analyzer.source import Source


def analyze(paths: Sequence[str], facts: Facts, files: Files, progress: Progress = lambda *_: None) -> Analysis:
    """Raises InputError for wrong usage. A file that cannot be used is one of the result's problems."""
    return _Analyzer(Inputs(paths, files), facts, files, progress).run()


class _Analyzer:
    def __init__(self, inputs: Inputs, facts: Facts, files: Files, progress: Progress) -> None:
        self._inputs = inputs
        self._facts = facts
        self._files = files
        self._progress = progress
        self._problems = inputs.problems
        self._runs: list[Run] = []
        self._found: list[tuple[Finding, int | None]] = []

    def run(self) -> Analysis:
        inputs = self._inputs
        subjects = [*self._read(inputs.scripts, read_script), *self._read(inputs.fragments, read_fragment)]
        subjects += self._recipes(subjects)
        owned, orphans = self._pair(subjects)
        for subject, logs in (*zip(subjects, owned, strict=True), *orphans):
            self._judge(subject, logs)
        if self._facts.changes:
            self._apply_changes()
        self._found += ((finding, index) for index, run in enumerate(self._runs) for finding in run.findings)
        commands = [one for subject in subjects for one in subject.script.commands if is_launch(one, COMMANDS)]
        secrets = [secret for subject in subjects for secret in subject.script.secrets]
        secrets += (secret for one in commands for secret in secrets_among(word.text for word in one.words))
        mask = Masker(secrets)
        kept = ((finding, run) for finding, run in self._found if finding.rule.name not in self._facts.ignore)
        used = {subject.path for subject in subjects}
        kinds = [(path, kind) for path, kind in inputs.kinds if path in used or path not in inputs.discovered]
        return Analysis(kinds, commands, self._runs, collect(kept, mask), [*map(mask, self._problems)], mask)

    def _read(self, sources: Sequence[Source], read: Callable[[Source, Files, Facts], Subject]) -> Iterator[Subject]:
        for index, source in enumerate(sources):
            self._progress("scripts", index, len(sources))
            try:
                yield read(source, self._files, self._facts)
            except InputError as error:
                self._problems.append(str(error))

    def _recipes(self, subjects: Sequence[Subject]) -> Iterator[Subject]:
        """A recipe that a script uses is judged there, with that script's processes and overrides."""
        if not self._inputs.recipes:
            return
        named = {
            found
            for subject in subjects
            for one in subject.candidates
            for word in one.launch.command.words
            if word.text.lower().endswith((".yaml", ".yml", ".json"))
            if (found := one.launch.workspace.find(word.text.rpartition("=")[2]))
        }
        for source in self._inputs.recipes:
            is_wanted = source.path not in self._inputs.discovered
            if any(same_file(source.path, path) for path in named):
                continue
            try:
                if subject := read_recipe(source, self._files, self._facts):
                    yield subject
                elif is_wanted and not subjects:
                    raise InputError(
                        f"{source.path} is no training recipe: give the script that uses it, or --framework."
                    )
            except InputError as error:
                self._problems += [str(error)] * is_wanted

    def _pair(self, subjects: Sequence[Subject]) -> tuple[list[list[LogFile]], list[tuple[Subject, list[LogFile]]]]:
        owned: list[list[LogFile]] = [[] for _ in subjects]
        alone: dict[str, list[LogFile]] = {}
        takers = [subject for subject in subjects if runs_in(subject, has_logs=True)] if self._inputs.logs else []
        for log in self._inputs.logs:
            if owner := owner_of(log.path, takers):
                next(logs for subject, logs in zip(subjects, owned, strict=True) if subject is owner).append(log)
            else:
                alone.setdefault(run_name(log.path), []).append(log)
        return owned, [(stand_in(logs[0].path, self._files, self._facts), logs) for logs in alone.values()]

    def _judge(self, subject: Subject, log_files: Sequence[LogFile]) -> None:
        candidates = runs_in(subject, bool(log_files))
        logs = [*self._scan(log_files, log_patterns(candidates))] if log_files else []
        if logs or not log_files or subject.path != log_files[0].path or subject.script.commands:
            self._runs += judge_all(subject, candidates, logs, self._progress)
        judged = {id(launch.command) for one in candidates for launch in (one.launch, *one.launch.peers)}
        others = (one for one in subject.script.commands if id(one) not in judged)
        slips = (slip.finding for command in others for slip in command.slips)
        self._found += ((finding, None) for finding in (*subject.findings, *slips))

    def _scan(self, log_files: Sequence[LogFile], patterns: Sequence[LogPattern]) -> Iterator[Log]:
        from analyzer.logs.scan import scan

        for log in log_files:
            try:
                with log.open() as stream:
                    yield scan(log.path, stream, patterns, partial(self._report_bytes, log))
            except InputError as error:
                # An empty stream beside a full one, as Slurm's .err often is, is no fault.
                self._problems += [str(error)] * (len(log_files) == 1 or log.size > 0)

    def _report_bytes(self, log: LogFile, done: int) -> None:
        self._progress(log.path, done, log.size)

    def _apply_changes(self) -> None:
        from analyzer.rules.what_if import accepted_keys, what_if

        changes = self._facts.changes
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
