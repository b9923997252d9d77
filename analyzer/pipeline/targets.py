"""Scripts, recipes and bare arguments to the launches in them, each with its framework."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from analyzer.config.model import Facts
from analyzer.config.resolve import FactResolver
from analyzer.engine.recognise import Recognition, choose, recognise_launch, recognise_recipe
from analyzer.files import Files, Workspace
from analyzer.findings import Finding, Severity
from analyzer.frameworks.registry import COMMANDS
from analyzer.inputs.embedded.model import Embedded, Folder
from analyzer.inputs.load import LogFile
from analyzer.launch.checks.script_paths import missing_in_script, missing_in_step
from analyzer.launch.devices import visible_gpus
from analyzer.launch.launches import find_launches
from analyzer.launch.model import Basis, Launch, Layout
from analyzer.launch.slurm import Header, job_variables, read_header
from analyzer.launch.sweeps import Launches
from analyzer.pipeline.pins import read_pins
from analyzer.python.program import Program
from analyzer.releases import Range
from analyzer.settings.store import Settings
from analyzer.shell import choices
from analyzer.shell.checks.outline import looks_like_training
from analyzer.shell.model import Command, Script, Word, is_document
from analyzer.source import HOLE, Source, Span
from analyzer.values import Origin, Value

_LAUNCHERS = ("torchrun", "accelerate", "deepspeed", "mpirun")
MAX_UNTAKEN = 8
# A plain Python command trains if it is given both a learning rate and a length or a batch.
_TRAINING_WORDS = (r"learning[_-]rate|[-_.]lr\b", r"epoch|batch|episodes|[_-](?:steps|iters)")
_TRAINING_NAME = r"(?<![a-z])(?:(?:pre)?train(?!ed)|fine_?tun|(?:sft|dpo|grpo|ppo)(?![a-z]))"
# Programs that prepare for training or use its result.
OTHER_WORK = (
    r"infer|eval|generat|demo|sampl|(?<![a-z])test|predict|serv|chat|merge|export|convert|bench|process|prep|download"
    r"|data|token|split|plot|visual"
)


def is_training_name(program: str) -> bool:
    name = os.path.basename(program).lower().removesuffix(".py").rpartition(".")[2]
    return bool(re.search(_TRAINING_NAME, name)) and (name.startswith("train") or not re.search(OTHER_WORK, name))


class Candidate(NamedTuple):
    """A launch that may be a training run."""

    launch: Launch
    entry: Program | None
    recognition: Recognition
    facts: Facts
    # The rows that the text around a pasted launch states. They stand in where nothing better gives the rows.
    stated_rows: Value | None = None
    # Why the launch may not be the one that ran. What is predicted from it is then a warning at most.
    doubt: str = ""
    # Whether it trains, where the file that holds it says more than the launch does.
    trains: bool | None = None

    @property
    def is_run(self) -> bool:
        launch = self.launch
        if self.trains is not None:
            return self.trains
        if self.entry and self.entry.may_train:
            return True
        if self.recognition.match or launch.launcher in _LAUNCHERS or not launch.has_command:
            return True
        # A fault that would stop what looks like training is worth reporting, also where the program is not known.
        if launch.failures and looks_like_training(launch.command):
            return True
        names = " ".join(word.text.partition("=")[0] for word in launch.arguments)
        has_training_flags = all(re.search(sign, names) for sign in _TRAINING_WORDS)
        has_training_name = bool(launch.arguments) and is_training_name(launch.program.text)
        return launch.launcher not in COMMANDS and (has_training_flags or has_training_name)


class Target(NamedTuple):
    """A script, or what stands in for one."""

    path: str
    script: Script
    candidates: Sequence[Candidate]
    # About the script as a whole.
    findings: Sequence[Finding] = ()
    # Logs that the same file holds, as a notebook's outputs.
    logs: Sequence[LogFile] = ()
    most_severe: Severity = Severity.ERROR
    # Places in sentences, which may have been misread.
    unsure_places: Sequence[Span] = ()
    # The launches in branches that are not taken. They are checked for mistakes in their words, and not planned.
    untaken: Sequence[Candidate] = ()

    def tempered(self, findings: Iterable[Finding]) -> list[Finding]:
        """The findings of this target or its runs, no more severe than their grounds allow."""
        return [one._replace(severity=min(one.severity, self._limit_for(one))) for one in findings]

    def _limit_for(self, finding: Finding) -> Severity:
        is_unsure = any(location.span in self.unsure_places for location in finding.locations)
        # An excerpt may leave out just what the log disagrees with, and a cell may have been edited since it ran.
        may_differ = bool(self.logs) or any(one.doubt for one in self.candidates)
        is_unsure |= may_differ and finding.rule.name == "log-disagrees"
        return Severity.WARNING if is_unsure else self.most_severe


def read_script(
    source: Source,
    files: Files,
    resolver: FactResolver,
    embedded: Embedded | None = None,
    given: Mapping[str, Source] = {},
) -> Target:
    """`embedded` is for a text that was taken out of another file. `given` are the user's other files, by base name."""
    shell = _Shell(source, files, read_header(source), embedded, _stand_ins(source, files, given))
    target = _target(shell, resolver)
    facts = resolver.of_script(source)
    if facts.arguments is not None or facts.clean_env:
        return target
    if any(one.is_run for one in target.candidates):
        has_untaken = target.script.untaken and not embedded
        return target._replace(untaken=_untaken(shell, target.script, facts)) if has_untaken else target
    opened = shell.opened(facts, choices.tested_inputs(source.text))
    if opened == shell or len(opened.evaluate(facts).commands) <= len(target.script.commands):
        return target
    wider = _target(opened, resolver)
    return wider if any(one.is_run for one in wider.candidates) or not target.candidates else target


def _untaken(shell: _Shell, script: Script, facts: Facts) -> list[Candidate]:
    """One run for each launch that stands in a branch which the script does not take as it is."""
    opened = shell.opened(facts, choices.tested_variables(shell.source.text))
    by_place: dict[Span, Launch] = {}
    for launch in opened.launches(opened.evaluate(facts), facts)[0]:
        if any(map(launch.command.statement.overlaps, script.untaken)):
            by_place.setdefault(launch.command.statement, launch)
    found = (_candidate(launch, facts, None) for launch in [*by_place.values()][:MAX_UNTAKEN])
    return [one for one in found if one.is_run]


def _target(shell: _Shell, resolver: FactResolver) -> Target:
    source = shell.source
    facts = resolver.of_script(source)
    script = shell.evaluate(facts)
    # Which files it sources is known only now, and their directives may describe the shell too.
    sourced = dict.fromkeys(command.span.path for command in script.commands)
    if (fuller := resolver.of_script(source, sourced)) != facts:
        script = shell.evaluate(facts := fuller)
    launches, notes = shell.launches(script, facts)
    candidates = [_candidate(launch, facts, shell.folder) for launch in launches]
    # A framework that is given makes no run of the command that prepares the data, unless a directive stands above it.
    runs = [index for index, one in enumerate(candidates) if one.is_run or resolver.names_framework(one.launch)]
    if not runs and candidates and resolver.expects_run(source.path):
        runs = [len(candidates) - 1]
    told = resolver.of_launches(source.path, [launches[index] for index in runs])
    for index, own in zip(runs, told, strict=True):
        found = candidates[index]
        recognition = _recognise(found.launch, found.entry, own) if own.framework else found.recognition
        candidates[index] = found._replace(facts=own, recognition=recognition)
    findings = [
        *shell.header.findings,
        *script.findings,
        *missing_in_script(script, launches),
        *(finding for step in _steps_toward_training(candidates) for finding in missing_in_step(step)),
        *notes,
        *(failure.finding for failure in script.failures),
    ]
    return Target(source.path, script, candidates, findings)


def _steps_toward_training(candidates: Sequence[Candidate]) -> Iterator[Launch]:
    """The launches that are no runs, but come before one, or may well train for all that their words say."""
    last_run = max((index for index, one in enumerate(candidates) if one.is_run), default=-1)
    for index, (launch, *_) in enumerate(candidates):
        texts = " ".join([os.path.basename(launch.command.span.path), *(word.text for word in launch.arguments)])
        is_other_work = re.search(OTHER_WORK, os.path.basename(launch.program_file).lower())
        may_train = not is_other_work and re.search(f"{_TRAINING_NAME}|{'|'.join(_TRAINING_WORDS)}|conf|cfg", texts)
        if not candidates[index].is_run and (index < last_run or may_train):
            yield launch


def _stand_ins(source: Source, files: Files, given: Mapping[str, Source]) -> dict[str, Source]:
    """A config that is given beside a script is the one that the script names by a path on another machine."""
    if not given:
        return {}
    from analyzer.inputs.embedded.text import under_their_names

    workspace = Workspace(files, source.path)
    return {name: text for name, text in under_their_names(source.text, given).items() if not workspace.find(name)}


class _Shell(NamedTuple):
    """A script and its surroundings, which may be evaluated under several sets of facts."""

    source: Source
    files: Files
    header: Header
    embedded: Embedded | None
    stand_ins: Mapping[str, Source]
    # The variables, and the number of arguments, that are unknown so that every branch on them is taken.
    open_variables: Collection[str] = ()
    open_arguments: int = 0

    @property
    def folder(self) -> Folder | None:
        return self.embedded.folder if self.embedded else None

    def opened(self, facts: Facts, variables: set[str]) -> _Shell:
        names = tuple(sorted(variables - facts.environment.keys()))
        return self._replace(open_variables=names, open_arguments=choices.count_arguments(self.source.text))

    def evaluate(self, facts: Facts) -> Script:
        from analyzer.shell.script import evaluate

        around, gpus = self.embedded or Embedded(self.source), _gpus(facts, self.embedded)
        return evaluate(
            self.source,
            self.files,
            arguments=[HOLE] * self.open_arguments or facts.arguments,
            environment=facts.environment,
            clean_env=bool(facts.clean_env),
            scheduler={**around.environment, **self.header.variables},
            gpus=None if gpus is None else gpus.integer,
            written={**self.stand_ins, **around.written},
            is_excerpt=self.embedded is not None,
            job_variables=job_variables,
            own_commands=COMMANDS,
            open_variables=self.open_variables,
        )

    def launches(self, script: Script, facts: Facts) -> Launches:
        def installed(package: str) -> Range:
            given = [clue for clue in facts.versions if clue.package == package]
            # Conda has another name for torch.
            names = [package, "pytorch"] if package == "torch" else [package]
            clues = given or read_pins(script.commands, script.commands[-1].workspace, names)
            return reduce(Range.meet, (clue.releases for clue in clues), Range())

        return find_launches(script.commands, self.header, COMMANDS, _gpus(facts, self.embedded), installed)


def read_recipe(
    source: Source, files: Files, resolver: FactResolver, embedded: Embedded | None = None
) -> Target | None:
    """None if it is no recipe of a framework that one drives. Raises InputError if it is not valid YAML or JSON."""
    from analyzer.settings.documents import entries, read_document

    recipe = entries(read_document(source))
    facts = resolver.of_recipe(source)
    if facts.framework:
        recognition = choose(facts.framework, lambda framework: framework.recognise_recipe(recipe))
    else:
        recognition = recognise_recipe(recipe)
    if not recognition.framework.declaration.recipe_keys:
        return None
    span = source.line_span(next((index for index, line in enumerate(source.lines) if line.strip()), 0))
    # Frameworks tell a recipe from other arguments by its name, which a pasted one lacks.
    name = source.path if source.path.lower().endswith((".yaml", ".yml", ".json")) else "recipe.yaml"
    written = {**(embedded.written if embedded else {}), os.path.normpath(name): source}
    workspace = Workspace(files, source.path, written=written)
    launch = _without_command([Word(name, span)], span, workspace, facts, Basis.RECIPE, embedded)
    return Target(source.path, Script(()), [Candidate(launch, None, recognition, facts)])


def is_broken_recipe(source: Source) -> bool:
    """Whether YAML that cannot be read has a recipe's keys. A template is not meant to be valid yet."""
    if re.search(r"\{\{|\{%", source.text):
        return False
    entries = re.findall(r"(?m)^(\w+):[ \t]*([^\s#]*)", source.text)
    return bool(recognise_recipe({key: Value(text) for key, text in entries}).framework.declaration.recipe_keys)


def read_arguments(embedded: Embedded, files: Files, resolver: FactResolver, has_log: bool) -> Target | None:
    """Flags or overrides with no command, and settings that stand in sentences. None if no framework has them."""
    from analyzer.inputs.paste.bare_arguments import arguments_of, unstated

    source = embedded.source
    facts = resolver.of_recipe(source)
    if not (words := arguments_of(embedded)):
        return None
    text = " ".join(word.text for word in words)
    if facts.framework.startswith(("hf-", "trl-")) or re.search(
        "--(?:per_device_train|num_generations|num_train)", text
    ):
        words += unstated(words, has_log)
    launch = _without_command(words, words[0].span, Workspace(files, source.path), facts, Basis.FRAGMENT, embedded)
    recognition = _recognise(launch, None, facts)
    return Target(source.path, Script(()), [Candidate(launch, None, recognition, facts)]) if recognition.match else None


def stand_in(log_path: str, files: Files, resolver: FactResolver) -> Target:
    """For a log that has no script."""
    facts = resolver.of_path(log_path)
    launch = _without_command((), Span(log_path, 1, 1, 1, 1), Workspace(files, log_path), facts, Basis.LOG)
    return Target(log_path, Script(()), [Candidate(launch, None, _recognise(launch, None, facts), facts)])


def _candidate(launch: Launch, facts: Facts, folder: Folder | None) -> Candidate:
    entry = None
    if folder:
        launch = launch.assuming(f"that it is run in {folder.path}/")
    if launch.launcher not in COMMANDS:
        from analyzer.python import read_program

        entry = read_program(launch, facts.is_survey)
        if entry and not launch.is_module and launch.workspace.matches(launch.program.text)[1:]:
            from analyzer.pipeline.namesakes import best_fitting

            launch, entry = best_fitting(launch, entry, facts.is_survey)
        if entry and entry.failures and _is_guessed(entry, launch, folder):
            # A program that refuses the command is another of the same name.
            entry = None
        # A loop of the program's own brings its processes with it.
        if entry and entry.layout and entry.training is None:
            launch = launch._replace(layout=entry.layout)
    return Candidate(launch, entry, recognise_launch(launch, entry), facts)


def _is_guessed(entry: Program, launch: Launch, folder: Folder | None) -> bool:
    """A document's commands are run in its own folder or the repository's root, unless it names another."""
    workspace = launch.workspace
    if folder or workspace.cwd or not is_document(launch.command.span.path):
        return bool(folder and folder.is_guess)
    between = (os.path.join(one, launch.program.text) for one in workspace.folders()[1:-1])
    return "/" not in launch.program.text and os.path.abspath(entry.path) in map(os.path.abspath, between)


def _recognise(launch: Launch, entry: Program | None, facts: Facts) -> Recognition:
    if facts.framework:
        return choose(facts.framework, lambda framework: framework.recognise(launch, entry))
    return recognise_launch(launch, entry)


def _gpus(facts: Facts, embedded: Embedded | None) -> Value | None:
    """The GPUs on a node. The user's option outranks what the file says."""
    if facts.gpus is not None:
        return Value(facts.gpus, Origin.GIVEN, unit="GPUs")
    return embedded.gpus if embedded else None


def layout_over(gpus: Value, nodes: Value | None) -> Layout:
    """Where the launcher is not known, a run is taken to use all the GPUs that the user says it has."""
    if not gpus.known:
        return Layout.unknown("--gpus")
    return Layout.of(Value(1, Origin.DEFAULT) if nodes is None else nodes, gpus, gpus)


def _without_command(
    arguments: Sequence[Word],
    span: Span,
    workspace: Workspace,
    facts: Facts,
    basis: Basis,
    embedded: Embedded | None = None,
) -> Launch:
    program = Word("", span)
    environment = {name: Word(text, span) for name, text in facts.environment.items()}
    command = Command((program, *arguments), span, span, workspace, environment)
    if basis is Basis.LOG:
        layout = Layout.unknown("the launch script")
    else:
        on_node = _gpus(facts, embedded)
        gpus = visible_gpus(command, Value.unknown("--gpus") if on_node is None else on_node)
        layout = layout_over(gpus, embedded.stated.nodes if embedded else None)
    return Launch(command, "", program, False, tuple(arguments), layout, Settings(), basis=basis)
