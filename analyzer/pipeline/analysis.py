"""The whole analysis, from paths to findings."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence

from analyzer.config.lookup import Configs
from analyzer.config.model import Facts, Progress, Request
from analyzer.config.resolve import FactResolver
from analyzer.context import Context
from analyzer.diagnosis.model import Run
from analyzer.files import Files
from analyzer.findings import Finding
from analyzer.frameworks.registry import COMMANDS
from analyzer.inputs.guard import Guard
from analyzer.inputs.load import Inputs
from analyzer.launch.launches import is_launch
from analyzer.pipeline.collect import collect
from analyzer.pipeline.ignores import Ignores
from analyzer.pipeline.pairing import JobFiles, group_logs, pair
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
        judged = self._pair(targets)
        for index, (target, groups) in enumerate(judged):
            if not groups:
                self._progress("runs", index, len(judged))
            with guard(target.path):
                self._judge(target, groups)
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

    def _pair(self, targets: Sequence[Target]) -> list[tuple[Target, list[JobFiles]]]:
        """Each target with its jobs, and then a stand-in for each job that has no script."""
        inputs = self._inputs
        takers = (
            [target for target in targets if runs_in(target, has_logs=True)]
            if inputs.logs or inputs.run_folders
            else []
        )
        owned, orphans = pair(inputs.logs, inputs.run_folders, takers)
        paired = [(target, [*group_logs(target.logs, None), *owned.get(id(target), ())]) for target in targets]
        for group in orphans:
            with self._guard(group.name):
                paired.append((stand_in(group.name, self._files, self._resolver), [group]))
        if groups := [group for _, own in paired for group in own]:
            from analyzer.pipeline.jobs import JobReader

            self._reader = JobReader(groups, self._files, self._progress, self._guard.problems.append)
        return paired

    def _judge(self, target: Target, groups: Sequence[JobFiles]) -> None:
        candidates = runs_in(target, bool(groups))
        jobs = self._reader.read(groups, log_patterns(candidates, self._request.is_compared)) if groups else []
        # A stand-in is nothing without its job.
        if jobs or not all(one.launch.is_unseen for one in candidates):
            for candidate, run in judge_all(target, candidates, jobs, self._progress):
                self._runs.append(run._replace(findings=target.tempered(run.findings)))
                self._facts.append(candidate.facts)
        judged = {id(launch.command) for one in candidates for launch in (one.launch, *one.launch.peers)}
        others = (one for one in target.script.commands if id(one) not in judged)
        defects = (defect.finding for command in others for defect in command.defects)
        kept = self._ignores.sift(
            target.tempered([*target.findings, *defects, *self._check(target)]), self._resolver.of_path(target.path)
        )
        self._found += ((finding, None) for finding in kept)
