"""Every input to its targets. A file that the user named is used, or else said to be of no use."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from analyzer.config.model import Progress
from analyzer.config.resolve import FactResolver, named_configs
from analyzer.errors import InputError
from analyzer.files import Files
from analyzer.findings import Example, Finding, Location, Rule, Severity
from analyzer.inputs.guard import Guard
from analyzer.inputs.kinds import RECIPE_ENDINGS, Kind
from analyzer.inputs.load import Container, Inputs, shown_name
from analyzer.pipeline.targets import Target, is_broken_recipe, read_recipe, read_script
from analyzer.shell.model import Script
from analyzer.source import Source

NO_LAUNCH = Rule(
    "no-launch-found",
    Severity.NOTE,
    "No training launch was found in a script",
    "The script was read, but none of the commands that it would run is known to train, so nothing about a run was "
    "checked. The launch may be behind a command that is not followed, or its program may not be at hand. Of the "
    "scripts that a search finds, only those that mention a launcher or a batch size are noted.",
    fires=Example("./submit.sh --gpus 8\n"),
    quiet=Example("torchrun --nproc_per_node 8 train.py\n"),
    marks_unchecked=True,
)
# A script with such words and no run may have lost its run to a defect, such as an open quote.
_LAUNCH_WORDS = r"torchrun|torch\.distributed|accelerate\s+launch|deepspeed\s+-|verl\.|train\w*\.py|_batch_size"
_LAUNCH_WORDS += r"|(?:train|finetune)\w*\.(?:sh|slurm|sbatch)"
_LAUNCH_LINE = r"(?m)^[^#\n]*?(torchrun\s|torch\.distributed\.(?:run|launch)|accelerate\s+launch|_train_batch_size)"


class Reading(NamedTuple):
    targets: list[Target]
    # The absolute paths of the configs that the launches name.
    named: set[str]


def read_targets(inputs: Inputs, files: Files, resolver: FactResolver, guard: Guard, progress: Progress) -> Reading:
    return _Reader(inputs, files, resolver, guard, progress).read()


class _Reader:
    def __init__(self, inputs: Inputs, files: Files, resolver: FactResolver, guard: Guard, progress: Progress) -> None:
        self._inputs = inputs
        self._files = files
        self._resolver = resolver
        self._guard = guard
        self._progress = progress
        self._targets: list[Target] = []
        python = (launch.python for one in inputs.containers if one.kind is Kind.PYTHON for launch in one.launches)
        named = [one for one in (*inputs.recipes, *python) if one and one.path not in inputs.discovered]
        # These stand in for files that a launch names by a path on another machine.
        self._given = {os.path.basename(source.path): source for source in named}

    def read(self) -> Reading:
        inputs = self._inputs
        for index, source in enumerate(inputs.scripts):
            self._progress("scripts", index, len(inputs.scripts))
            with self._guard(source.path):
                self._targets.append(self._script(source))
        self._read_containers([one for one in inputs.containers if one.kind is not Kind.PYTHON])
        python = [one for one in inputs.containers if one.kind is Kind.PYTHON and not self._is_mentioned(one.path)]
        self._read_containers(python)
        named = self._named_configs()
        unused = [source for source in inputs.recipes if not self._is_named(source, named) and not self._recipe(source)]
        for source in unused:
            with self._guard(source.path):
                has_faults = self._read_alone(source)
                if source.path not in inputs.discovered and not self._is_mentioned(source.path):
                    has_scripts = not inputs.scripts and self._read_through_scripts(source)
                    if not has_scripts and not has_faults:
                        self._guard.problems.append(self._why_unused(source))
        return Reading(self._targets, named)

    def _read_alone(self, config: Source) -> bool:
        """Checks a config that is no recipe against the project's code. False if that shows nothing."""
        from analyzer.inputs.lone_configs import own_faults

        # The user named it or has just changed it.
        is_in_use = not self._inputs.is_search or config.path not in self._inputs.discovered
        if faults := own_faults(config, self._files, is_in_use):
            self._add_faulty_config(config, faults)
        return bool(faults)

    def _add_faulty_config(self, config: Source, faults: list[Finding]) -> None:
        # A config that a search finds may be left over, and read by nothing.
        most = Severity.WARNING if config.path in self._inputs.discovered else Severity.ERROR
        self._targets.append(Target(config.path, Script(()), [], faults, most_severe=most))

    def _read_through_scripts(self, config: Source) -> bool:
        """Judges a config that is no recipe by the scripts that use it. False if there are none."""
        from analyzer.inputs.lone_configs import scripts_naming

        known = {target.path for target in self._targets}
        paths = [path for path in scripts_naming(config, self._files) if path not in known]
        users = (read_script(self._files.read(path), self._files, self._resolver) for path in paths)
        targets = [target for target in users if any(one.is_run for one in target.candidates)]
        self._targets += targets
        return bool(targets)

    def _script(self, source: Source) -> Target:
        target = read_script(source, self._files, self._resolver, given=self._given)
        if any(one.is_run for one in target.candidates):
            return target
        if source.path not in self._inputs.discovered:
            takes_log = bool(self._inputs.logs) and len(target.candidates) == 1
            return target if takes_log else _noting_no_launch(target, source)
        if not re.search(_LAUNCH_WORDS, source.text):
            commands = tuple(command._replace(defects=()) for command in target.script.commands)
            return target._replace(findings=(), script=target.script._replace(commands=commands))
        is_missed = not target.candidates and re.search(_LAUNCH_LINE, source.text)
        return _noting_no_launch(target, source) if is_missed else target

    def _read_containers(self, containers: list[Container]) -> None:
        for index, container in enumerate(containers):
            from analyzer.pipeline.containers import ContainerReader

            self._progress("documents", index, len(containers))
            reader = ContainerReader(self._files, self._resolver, self._given, bool(self._inputs.logs))
            with self._guard(container.path):
                self._targets += reader.targets(container, container.path in self._inputs.discovered)

    def _named_configs(self) -> set[str]:
        """Documentation gets warnings at most, so a recipe that only it names is also judged on its own.

        That takes the recipe for a stock framework's, so it is not done where the program at hand shows otherwise.
        """
        launches = (
            one.launch
            for target in self._targets
            for one in target.candidates
            if target.most_severe is Severity.ERROR or (one.entry and not one.recognition.framework.packages)
        )
        return {os.path.abspath(path) for launch in launches for path in named_configs(launch)}

    def _is_named(self, source: Source, named: set[str]) -> bool:
        """A recipe that a script names is judged there, with that script's processes and overrides."""
        workspaces = (one.launch.workspace for target in self._targets for one in target.candidates)
        written = (text.path for workspace in workspaces for text in workspace.written.values())
        stands_in = source.path not in self._inputs.discovered and source.path in written
        return stands_in or os.path.abspath(source.path) in named

    def _recipe(self, source: Source) -> bool:
        """Whether the file is dealt with: it has become a target, or its fault has been said."""
        with self._guard(source.path):
            try:
                target = read_recipe(source, self._files, self._resolver)
            except InputError as error:
                if faults := self._syntax_faults(source, error):
                    self._add_faulty_config(source, faults)
                    return True
                if source.path not in self._inputs.discovered or is_broken_recipe(source):
                    raise
                return False
            if target is None:
                return False
            # A changed JSON or TOML file may be the saved settings of a past run, which must not stop a commit.
            may_be_record = source.path in self._inputs.discovered and not source.path.lower().endswith(RECIPE_ENDINGS)
            self._targets.append(target._replace(most_severe=Severity.WARNING) if may_be_record else target)
        return True

    def _syntax_faults(self, config: Source, error: InputError) -> list[Finding]:
        """A training config that does not parse is a finding at its line. Any other such file is wrong input."""
        from analyzer.diagnosis.project.config_files import unparsable
        from analyzer.inputs.lone_configs import is_about_training
        from analyzer.settings.documents import MalformedDocument

        if not isinstance(error, MalformedDocument) or not is_about_training(config) or is_broken_recipe(config):
            return []
        return [
            one._replace(severity=Severity.ERROR) if error.language == "YAML" else one
            for one in unparsable(config, error)
        ]

    def _is_mentioned(self, path: str) -> bool:
        """Whether a launch names the file or its module, itself or through a config."""
        name = os.path.basename(path)
        module = rf"(?:^|\.){re.escape(name.removesuffix('.py'))}$" if name.endswith(".py") else "(?!)"
        pattern = re.compile(rf"(?<![\w.-]){re.escape(name)}|{module}")
        return any(pattern.search(text) for text in self._launch_texts(path))

    def _launch_texts(self, but_path: str) -> Iterator[str]:
        for target in self._targets:
            for candidate in target.candidates:
                yield from (word.text for word in candidate.launch.command.words)
                yield from (self._files.text_of(path) for path in named_configs(candidate.launch))
                yield self._files.text_of(candidate.launch.workspace.find(candidate.launch.program.text) or "")
        if any(target.candidates for target in self._targets):
            yield from (source.text for source in self._given.values() if source.path != but_path)

    def _why_unused(self, source: Source) -> str:
        name = shown_name(source.path)
        if any(target.script.commands or target.candidates for target in self._targets) or self._inputs.scripts:
            return f"{name} was not used: it is no training recipe or log, and no launch here names it."
        return f"{name} is no training recipe: give the script that uses it, or --framework."


def _noting_no_launch(target: Target, source: Source) -> Target:
    """A finding that already says why, such as a syntax error, is enough."""
    if any(one.rule.marks_unchecked or one.severity is Severity.ERROR for one in target.findings):
        return target
    return target._replace(findings=[*target.findings, _no_launch(target, source)])


def _no_launch(target: Target, source: Source) -> Finding:
    if target.candidates:
        launch = target.candidates[-1].launch
        place = Location(launch.command.span, "not known to train")
        advice = "if this command trains, give its log too, or name its framework with --framework"
    else:
        line = re.search(_LAUNCH_LINE, source.text)
        last = target.script.commands[-1].span if target.script.commands else source.line_span(0)
        place = Location(source.span(*line.span(1)), "not reached as a command") if line else Location(last)
        advice = "if the launch is in another file, give that file"
    return NO_LAUNCH.finding("no training launch was found in this script", [place], [advice])
