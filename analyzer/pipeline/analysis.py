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
from analyzer.pipeline.parallel import MAX_INPUTS_IN_DEPTH, Share, in_processes, joined, process_count
from analyzer.pipeline.reading import read_targets
from analyzer.pipeline.results import result_of
from analyzer.pipeline.runs import judge_all, log_patterns, runs_in, untaken_findings
from analyzer.pipeline.secrets import credentials_in, credentials_of
from analyzer.pipeline.targets import Target, stand_in
from analyzer.result.model import Analysis, CommandLine
from analyzer.shell.model import Command

# A further check of each script, such as one that needs a git revision.
Check = Callable[[Target], Iterable[Finding]]


def analyze(
    request: Request, files: Files, progress: Progress = lambda *_: None, check: Check | None = None
) -> Analysis:
    """Raises InputError for wrong usage. A file that cannot be used is one of the result's problems."""
    analyzer = Analyzer(request, files, progress, check)
    return analyzer.conclude(analyzer.in_processes() or analyzer.share(analyzer.judge()))


def _command_line(command: Command) -> CommandLine:
    return CommandLine(command.span, tuple(word.text if word.known else None for word in command.words))


class Analyzer:
    """`judge` gives the runs, which a what-if may replace. `share` freezes them, and `conclude` makes the result."""

    def __init__(
        self, request: Request, tree: Files, progress: Progress = lambda *_: None, check: Check | None = None
    ) -> None:
        files = Context(tree)
        self._check = check
        configs = Configs(request, files)
        self._guard = Guard()
        self._inputs = Inputs(request, files, configs, self._guard)
        if len(self._inputs.scripts) + len(self._inputs.containers) > MAX_INPUTS_IN_DEPTH:
            request = request._replace(facts=request.facts._replace(is_survey=True))
        self._resolver = FactResolver(request.facts, configs, files, self._inputs.discovered)
        self._ignores = Ignores(self._resolver)
        self._request = request
        self._files = files
        self._progress = progress
        # Each with the facts that it was judged by.
        self._runs: list[Run] = []
        self._facts: list[Facts] = []
        self._found: list[Finding] = []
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

    def share(self, runs: Sequence[Run]) -> Share:
        results = []
        for run, facts in zip(runs, self._facts, strict=True):
            with self._guard(path := run.launch.workspace.script):
                results.append(result_of(self._ignores.sift_run(self._with_fixes(run, path), facts), self._request))
        commands = [one for target in self._targets for one in target.script.commands]
        is_whole = not self._guard.problems and not self._guard.faults
        return Share(
            idle_notes=[*self._ignores.idle_directives()] if is_whole else (),
            paths=[target.path for target in self._targets],
            commands=[_command_line(one) for launches in self.launches.values() for one in launches],
            runs=results,
            findings=self._found,
            silenced=self._ignores.silenced,
            problems=self._guard.problems,
            faults=self._guard.faults,
            credentials=[
                *credentials_of([*commands, *(run.launch.command for run in runs)]),
                *(secret for run in runs for secret in credentials_in(run.plan.settings.given)),
            ],
            named=[*self._named],
            used=[*self._files.used],
            needed_ignores=[*self._ignores.needed],
        )

    def in_processes(self) -> Share | None:
        """None where there are few inputs, or where one may belong to another, as a log does to a script."""
        inputs = self._inputs
        paths = [one.path for one in inputs.scripts] + [one.path for one in inputs.containers]
        recipes = [one.path for one in inputs.recipes]
        companions = {*recipes, *(one.path for one in inputs.containers)} - inputs.discovered
        are_apart = not (companions or inputs.logs or inputs.run_folders or self._check)
        if not are_apart or process_count(len(paths) + len(recipes)) == 1:
            return None
        if not all(path in inputs.discovered or self._files.is_file(path) for path in paths):
            return None
        launches = joined([self.share([]), *in_processes(self._share_of, paths, self._progress)])
        # A recipe that a script names is judged there.
        named = set(launches.named)
        alone = [path for path in recipes if os.path.abspath(path) not in named]
        share = joined([launches, *in_processes(self._share_of, alone, self._progress)])
        for path in set(share.used):
            # The files that other processes used must not be written over either.
            self._files.is_file(path)
        return share

    def _share_of(self, paths: Sequence[str]) -> Share:
        found = [path for path in paths if path in self._inputs.discovered]
        named = [path for path in paths if path not in found]
        request = self._request._replace(paths=named, found=found, is_search=self._inputs.is_search)
        analyzer = Analyzer(request, self._files)
        return analyzer.share(analyzer.judge())

    def conclude(self, share: Share) -> Analysis:
        inputs, used = self._inputs, set(share.paths)
        found: list[tuple[Finding, int | None]] = [(finding, None) for finding in share.findings]
        found += ((finding, index) for index, run in enumerate(share.runs) for finding in run.findings)
        if not share.problems and not share.faults:
            self._ignores.needed.update(share.needed_ignores)
            seen = {*share.named, *(os.path.abspath(path) for path, _ in inputs.kinds)}
            notes = (*share.idle_notes, *self._ignores.idle_in_configs(seen))
            found += ((note.finding, None) for note in notes if note.ignore not in self._ignores.needed)
        return Analysis(
            inputs=[(path, kind) for path, kind in inputs.kinds if path in used or path not in inputs.discovered],
            commands=share.commands,
            runs=share.runs,
            findings=collect(found),
            problems=[*dict.fromkeys(share.problems)],
            credentials=frozenset(share.credentials),
            faults=share.faults,
            ignored=collect((finding, None) for finding in share.silenced),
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
        untaken = () if jobs else untaken_findings(target, self._progress)
        kept = self._ignores.sift(
            target.tempered([*target.findings, *defects, *untaken, *(self._check(target) if self._check else ())]),
            self._resolver.of_path(target.path),
        )
        self._found += kept
