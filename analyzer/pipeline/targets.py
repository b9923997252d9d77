"""Scripts, recipes and fragments to the launches in them, each with its framework."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from analyzer.config.model import Facts
from analyzer.config.resolve import FactResolver
from analyzer.engine.recognise import Recognition, choose, recognise_launch, recognise_recipe
from analyzer.errors import InputError
from analyzer.files import Files, Workspace
from analyzer.findings import Finding, Location
from analyzer.frameworks.registry import COMMANDS
from analyzer.launch.checks.words import missing_scripts
from analyzer.launch.devices import visible_gpus
from analyzer.launch.launches import read_launches
from analyzer.launch.model import Basis, Launch, Layout
from analyzer.launch.slurm import Header, job_variables, read_header
from analyzer.pipeline.pins import read_pins
from analyzer.python.entry import EntryScript
from analyzer.releases import Range
from analyzer.settings.store import Settings
from analyzer.shell.limits import LIMIT_REACHED
from analyzer.shell.model import Command, Script, Word
from analyzer.source import HOLE, Source, Span
from analyzer.values import Origin, Value

MAX_LAUNCHES_OF_A_LINE = 100
MAX_LAUNCHES = 300
_LAUNCHERS = ("torchrun", "accelerate", "deepspeed", "mpirun")
# A plain Python command trains if it is given both a learning rate and a length or a batch.
_TRAINING_WORDS = (r"learning[_-]rate|[-_.]lr\b", r"epoch|batch|episodes|[_-](?:steps|iters)")


class Candidate(NamedTuple):
    """A launch that may be a training run."""

    launch: Launch
    entry: EntryScript | None
    recognition: Recognition
    facts: Facts
    # The rows that the text around a pasted launch states. They stand in where nothing better gives the rows.
    stated_rows: Value | None = None
    # Why the launch may not be the one that ran. What is predicted from it is then a warning at most.
    doubt: str = ""

    @property
    def is_run(self) -> bool:
        launch = self.launch
        if self.recognition.match or launch.launcher in _LAUNCHERS or not launch.has_command:
            return True
        names = " ".join(word.text.partition("=")[0] for word in launch.arguments)
        return launch.launcher not in COMMANDS and all(re.search(sign, names) for sign in _TRAINING_WORDS)


class Target(NamedTuple):
    """A script, or what stands in for one."""

    path: str
    script: Script
    candidates: Sequence[Candidate]
    # About the script as a whole.
    findings: Sequence[Finding] = ()


def read_script(source: Source, files: Files, resolver: FactResolver) -> Target:
    header = read_header(source)
    facts = resolver.of_script(source)
    script = _evaluate(source, files, header, facts)
    # Which files it sources is known only now, and their directives may describe the shell too.
    sourced = dict.fromkeys(command.span.path for command in script.commands)
    if (fuller := resolver.of_script(source, sourced)) != facts:
        script = _evaluate(source, files, header, facts := fuller)
    launches = _launches(script, header, facts)
    if not launches and facts.arguments is None and not facts.clean_env and re.search(r"\$\{?1\b", source.text):
        # The script may pick its launch by its first argument, and then each of them counts.
        script = _evaluate(source, files, header, facts._replace(arguments=[HOLE]))
        launches = _launches(script, header, facts)
    launches, notes = _within_limits(launches)
    candidates = [_candidate(launch, facts) for launch in launches]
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
        *header.findings,
        *script.findings,
        *missing_scripts(script),
        *notes,
        *(failure.finding for failure in script.failures),
    ]
    return Target(source.path, script, candidates, findings)


def _within_limits(launches: list[Launch]) -> tuple[list[Launch], list[Finding]]:
    """A sweep's first launches stand for it, so that the lines after it are still checked."""
    counts: Counter[Span] = Counter()
    kept: list[Launch] = []
    left = []
    for launch in launches:
        counts[span := launch.command.span] += 1
        if counts[span] <= MAX_LAUNCHES_OF_A_LINE and len(kept) < MAX_LAUNCHES:
            kept.append(launch)
        else:
            left.append(span)
    limits = f"the limit is {MAX_LAUNCHES_OF_A_LINE} from one line and {MAX_LAUNCHES} from one script"
    message = f"{len(left):,} of {len(launches):,} launches are not checked: {limits}"
    return kept, [LIMIT_REACHED.finding(message, [Location(span)], subject="launches") for span in left[:1]]


def _launches(script: Script, header: Header, facts: Facts) -> list[Launch]:
    def installed(package: str) -> Range:
        given = [clue for clue in facts.versions if clue.package == package]
        # Conda has another name for torch.
        names = [package, "pytorch"] if package == "torch" else [package]
        clues = given or read_pins(script.commands, script.commands[-1].workspace, names)
        return reduce(Range.meet, (clue.releases for clue in clues), Range())

    return read_launches(script.commands, header, COMMANDS, _gpus(facts), installed)


def _evaluate(source: Source, files: Files, header: Header, facts: Facts) -> Script:
    from analyzer.shell.script import evaluate

    return evaluate(
        source,
        files,
        arguments=facts.arguments,
        environment=facts.environment,
        clean_env=bool(facts.clean_env),
        scheduler=header.variables,
        gpus=facts.gpus,
        job_variables=job_variables,
    )


def read_recipe(source: Source, files: Files, resolver: FactResolver, is_wanted: bool) -> Target | None:
    """None if it is no recipe of a framework that one drives. One that was only found may also be a template."""
    from analyzer.settings.documents import entries, read_document

    try:
        recipe = entries(read_document(source))
    except InputError:
        if is_wanted:
            raise
        return None
    facts = resolver.of_recipe(source)
    if facts.framework:
        recognition = choose(facts.framework, lambda framework: framework.recognise_recipe(recipe))
    else:
        recognition = recognise_recipe(recipe)
    if not recognition.framework.declaration.recipe_keys:
        return None
    span = source.line_span(next((index for index, line in enumerate(source.lines) if line.strip()), 0))
    workspace = Workspace(files, source.path, written={source.path: source})
    launch = _without_command([Word(source.path, span)], span, workspace, facts, Basis.RECIPE)
    return Target(source.path, Script(()), [Candidate(launch, None, recognition, facts)])


def read_fragment(source: Source, files: Files, resolver: FactResolver) -> Target:
    """Bare flags or overrides, or the Python that builds a config."""
    from analyzer.inputs.paste.bare_arguments import fragment_entry, fragment_words

    facts = resolver.of_recipe(source)
    entry = fragment_entry(source, files)
    words = [] if entry else fragment_words(source)
    span = entry.calls[0].span if entry else words[0].span
    launch = _without_command(words, span, Workspace(files, source.path), facts, Basis.FRAGMENT)
    recognition = _recognise(launch, entry, facts)
    if not recognition.match:
        raise InputError(f"{source.path} holds settings but no command: say whose they are with --framework.")
    return Target(source.path, Script(()), [Candidate(launch, entry, recognition, facts)])


def stand_in(log_path: str, files: Files, resolver: FactResolver) -> Target:
    """For a log that has no script."""
    facts = resolver.of_path(log_path)
    launch = _without_command((), Span(log_path, 1, 1, 1, 1), Workspace(files, log_path), facts, Basis.LOG)
    return Target(log_path, Script(()), [Candidate(launch, None, _recognise(launch, None, facts), facts)])


def _candidate(launch: Launch, facts: Facts) -> Candidate:
    entry = None
    if launch.launcher not in COMMANDS:
        from analyzer.python import read_entry

        entry = read_entry(launch.program, launch.is_module, launch.workspace)
    return Candidate(launch, entry, recognise_launch(launch, entry), facts)


def _recognise(launch: Launch, entry: EntryScript | None, facts: Facts) -> Recognition:
    if facts.framework:
        return choose(facts.framework, lambda framework: framework.recognise(launch, entry))
    return recognise_launch(launch, entry)


def _gpus(facts: Facts) -> Value | None:
    return None if facts.gpus is None else Value(facts.gpus, Origin.GIVEN, unit="GPUs")


def _without_command(arguments: Sequence[Word], span: Span, workspace: Workspace, facts: Facts, basis: Basis) -> Launch:
    """The launcher is not known, so the run is taken to use all the GPUs that the user says it has."""
    program = Word("", span)
    environment = {name: Word(text, span) for name, text in facts.environment.items()}
    command = Command((program, *arguments), span, span, workspace, environment)
    given = _gpus(facts)
    gpus = visible_gpus(command, Value.unknown("--gpus") if given is None else given)
    if basis is Basis.LOG:
        layout = Layout.unknown("the launch script")
    else:
        layout = Layout.of(Value(1, Origin.DEFAULT), gpus, gpus) if gpus.known else Layout.unknown("--gpus")
    return Launch(command, "", program, False, tuple(arguments), layout, Settings(), basis=basis)
