"""The whole analysis, from paths to findings."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from analyzer.config.lookup import Configs
from analyzer.config.model import Facts, Progress, Request
from analyzer.config.resolve import FactResolver
from analyzer.context import Context
from analyzer.diagnosis.model import Run
from analyzer.errors import InputError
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
from analyzer.pipeline.reading import read_targets
from analyzer.pipeline.results import result_of
from analyzer.pipeline.runs import judge_all, log_patterns, runs_in
from analyzer.pipeline.secrets import credentials_of
from analyzer.pipeline.targets import Target, stand_in
from analyzer.result.model import Analysis, CommandLine
from analyzer.shell.model import Command

# A script with such words and no run may have lost its run to a defect, such as an open quote.
_LAUNCH_WORDS = r"torchrun|torch\.distributed|accelerate\s+launch|deepspeed\s+-|verl\.|train\w*\.py|_batch_size"
_LAUNCH_WORDS += r"|(?:train|finetune)\w*\.(?:sh|slurm|sbatch)"


# A further check of each script, such as one that needs a git revision.
Check = Callable[[Target], Iterable[Finding]]


def analyze(
    request: Request, files: Files, progress: Progress = lambda *_: None, check: Check = lambda _: ()
) -> Analysis:
    """Raises InputError for wrong usage. A file that cannot be used is one of the result's problems."""
    analyzer = Analyzer(request, files, progress, check)
    return analyzer.conclude(analyzer.judge())


def _command_line(command: Command) -> CommandLine:
    return CommandLine(command.span, tuple(word.text if word.known else None for word in command.words))


class Analyzer:
    """`judge` gives the runs, which a what-if may then replace, and `conclude` makes the result of them."""

    def __init__(
        self, request: Request, tree: Files, progress: Progress = lambda *_: None, check: Check = lambda _: ()
    ) -> None:
        files = Context(tree)
        self._check = check
        configs = Configs(request, files)
        self._guard = Guard()
        self._inputs = Inputs(request, files, configs, self._guard)
        self._resolver = FactResolver(request.facts, configs, files, self._inputs.discovered)
        self._ignores = Ignores(self._resolver)
        self._request = request
        self._files = files
        self._progress = progress
        # Each with the facts that it was judged by.
        self._runs: list[Run] = []
        self._facts: list[Facts] = []
        self._found: list[tuple[Finding, int | None]] = []
        self._targets: list[Target] = []
        # The absolute paths of the configs that the scripts name.
        self._named: set[str] = set()
        # For each input, the commands that start Python, whether they train or not.
        self.launches: dict[str, list[Command]] = {}

    def judge(self) -> Sequence[Run]:
        inputs, guard = self._inputs, self._guard
        targets, named = read_targets(inputs, self._files, self._resolver, guard, self._progress)
        owned, orphans = self._pair(targets)
        judged = [*zip(targets, owned, strict=True), *orphans]
        for index, (target, logs) in enumerate(judged):
            if not logs:
                self._progress("runs", index, len(judged))
            with guard(target.path):
                self._judge(target, logs)
        self._targets, self._named = targets, named
        for target in targets:
            commands = (one for one in target.script.commands if is_launch(one, COMMANDS))
            self.launches.setdefault(target.path, []).extend(commands)
        return self._runs

    def conclude(self, runs: Sequence[Run]) -> Analysis:
        inputs, guard, targets, self._runs = self._inputs, self._guard, self._targets, list(runs)
        for index, (run, facts) in enumerate(zip(runs, self._facts, strict=True)):
            with guard(path := run.launch.workspace.script):
                self._runs[index] = self._ignores.sift_run(self._with_fixes(run, path), facts)
                self._found += ((finding, index) for finding in self._runs[index].findings)
        if not guard.problems and not guard.faults:
            seen = self._named.union(os.path.abspath(path) for path, _ in inputs.kinds)
            self._found += ((note, None) for note in self._ignores.idle(seen))
        commands = [one for target in targets for one in target.script.commands]
        used = {target.path for target in targets}
        return Analysis(
            inputs=[(path, kind) for path, kind in inputs.kinds if path in used or path not in inputs.discovered],
            commands=[_command_line(one) for launches in self.launches.values() for one in launches],
            runs=[result_of(run, self._request) for run in self._runs],
            findings=collect(self._found),
            problems=[*dict.fromkeys(guard.problems)],
            credentials=frozenset(credentials_of([*commands, *(run.launch.command for run in self._runs)])),
            faults=guard.faults,
            ignored=collect((finding, None) for finding in self._ignores.silenced),
        )

    def _with_fixes(self, run: Run, path: str) -> Run:
        if not any(finding.suggested for finding in run.findings):
            return run
        from analyzer.edits.suggested import with_fixes

        return with_fixes(run, self.launches.get(path, ()))

    def _pair(self, targets: Sequence[Target]) -> tuple[list[list[LogFile]], list[tuple[Target, list[LogFile]]]]:
        owned: list[list[LogFile]] = [list(target.logs) for target in targets]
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
            runs = judge_all(target, candidates, logs, self._progress)
            self._runs += (run._replace(findings=target.tempered(run.findings)) for run in runs)
            self._facts += (candidate.facts for candidate in candidates)
        judged = {id(launch.command) for one in candidates for launch in (one.launch, *one.launch.peers)}
        others = (one for one in target.script.commands if id(one) not in judged)
        defects = (defect.finding for command in others for defect in command.defects)
        kept = self._ignores.sift(
            target.tempered([*target.findings, *defects, *self._check(target)]), self._resolver.of_path(target.path)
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
