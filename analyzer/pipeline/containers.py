"""Documents, notebooks, job files, Python files and bug reports, to their targets."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping

from analyzer.config.resolve import FactResolver
from analyzer.engine.recognise import choose
from analyzer.errors import InputError
from analyzer.files import Files
from analyzer.findings import Severity
from analyzer.frameworks.registry import COMMANDS
from analyzer.inputs.embedded.model import Embedded, Form
from analyzer.inputs.embedded.prefilter import has_training_code
from analyzer.inputs.kinds import Kind
from analyzer.inputs.load import Container, LogFile, shown_name
from analyzer.pipeline.targets import (
    OTHER_WORK,
    Candidate,
    Target,
    is_training_name,
    layout_over,
    read_arguments,
    read_recipe,
    read_script,
)
from analyzer.planning.framework import Match
from analyzer.shell.model import Script
from analyzer.source import Source

_DOCUMENTATION = (Kind.DOCUMENT, Kind.NOTEBOOK)
_TRAINING_TITLE = r"train(?!ed)|fine.?tun|训练|微调"
_WHAT_IS_READ = {
    Kind.DOCUMENT: "none of its code blocks launches training",
    Kind.NOTEBOOK: "none of its cells trains, or launches training",
    Kind.JOB: "its commands launch no training that can be seen from here",
    Kind.MAKEFILE: "none of its recipes launches training",
    Kind.PYTHON: "it builds no trainer and has no training loop, and no script given runs it",
}


class ContainerReader:
    """`given` holds the other files that the user named, by base name."""

    def __init__(self, files: Files, resolver: FactResolver, given: Mapping[str, Source], has_logs: bool) -> None:
        self._files = files
        self._resolver = resolver
        self._given = given
        self._has_logs = has_logs

    def targets(self, container: Container, is_searched: bool) -> list[Target]:
        """Raises InputError if the user named a file that launches no training."""
        if container.kind is Kind.TEXT:
            return self._report(container)
        targets = list(self._launches(container))
        if not targets and not is_searched:
            raise InputError(f"{shown_name(container.path)} holds no training run: {_WHAT_IS_READ[container.kind]}.")
        if is_searched and container.kind in _DOCUMENTATION:
            # Old documentation must not make a check fail that passed before.
            return [target._replace(most_severe=Severity.WARNING) for target in targets]
        return targets

    def _launches(self, container: Container) -> Iterator[Target]:
        for embedded in container.launches:
            target = self._shell(embedded)
            if container.kind is Kind.PYTHON:
                target = self._python_file(target, embedded)
            else:
                candidates = [one._replace(trains=_trains(one, embedded)) for one in target.candidates]
                target = target._replace(candidates=candidates)
            if any(one.is_run for one in target.candidates):
                yield target._replace(logs=[LogFile.of(embedded.log)] if embedded.log else [])
            elif unchecked := [one for one in target.findings if one.rule.marks_unchecked]:
                yield Target(target.path, Script(()), (), unchecked)

    def _python_file(self, target: Target, embedded: Embedded) -> Target:
        assert embedded.python is not None
        trains = self._has_logs or has_training_code(embedded.python.text)
        facts = self._resolver.of_recipe(embedded.python)
        candidates = [one._replace(trains=trains or one.is_run, facts=facts) for one in target.candidates]
        # A log may come from a launcher that the user did not give.
        return target._replace(candidates=[*map(_with_any_launcher, candidates)] if self._has_logs else candidates)

    def _shell(self, embedded: Embedded) -> Target:
        target = read_script(embedded.source, self._files, self._resolver, embedded, self._given)
        return target._replace(findings=[*target.findings, *embedded.findings])

    def _report(self, container: Container) -> list[Target]:
        """The first choice that is a run is the report's launch."""
        from analyzer.pipeline.question_facts import with_stated

        fallback = []
        for embedded in container.launches:
            target = with_stated(embedded, self._choice, self._resolver.of_path(container.path))
            if target and any(one.is_run for one in target.candidates):
                return [target]
            if target:
                fallback.append(target)
        if not fallback and not container.has_log:
            name = shown_name(container.path)
            raise InputError(f"{name} holds settings but no command: say whose they are with --framework.")
        return fallback[:1]

    def _choice(self, embedded: Embedded) -> Target | None:
        if embedded.form is Form.RECIPE:
            target = read_recipe(embedded.source, self._files, self._resolver, embedded)
        elif embedded.form is Form.ARGUMENTS:
            target = read_arguments(embedded, self._files, self._resolver, self._has_logs)
        else:
            target = self._shell(embedded)
        if target is None:
            return None
        candidates = [one._replace(doubt=embedded.doubt, stated_rows=embedded.stated.rows) for one in target.candidates]
        if embedded.stated.is_grpo and embedded.form in (Form.RECIPE, Form.ARGUMENTS):
            candidates = [_as_grpo(one) for one in candidates]
        if embedded.form is Form.PYTHON_EXCERPT:
            candidates = [_with_any_launcher(one, embedded)._replace(trains=True) for one in candidates]
        return target._replace(candidates=candidates)


def _as_grpo(candidate: Candidate) -> Candidate:
    if candidate.facts.framework or candidate.recognition.framework.name not in ("hf-trainer", "trl-sft"):
        return candidate
    return candidate._replace(recognition=choose("trl-grpo", lambda _: Match.POSSIBLE))


def _with_any_launcher(candidate: Candidate, embedded: Embedded | None = None) -> Candidate:
    """The run is taken to use all the GPUs that are known of, as a launcher would make it."""
    layout = layout_over(candidate.launch.layout.visible_gpus, embedded.stated.nodes if embedded else None)
    return candidate._replace(launch=candidate.launch._replace(layout=layout))


def _trains(candidate: Candidate, embedded: Embedded) -> bool:
    """Instructions also launch programs that only use a model. Where no framework claims one, names decide."""
    program = candidate.launch.program.text
    if embedded.form is Form.PYTHON or candidate.recognition.match or is_training_name(program):
        return True
    if re.search(OTHER_WORK, os.path.basename(program).lower()) or candidate.launch.launcher in COMMANDS:
        return False
    title = embedded.title.lower()
    says_training, says_other = re.search(_TRAINING_TITLE, title), re.search(OTHER_WORK, title)
    if says_training and not says_other and os.path.basename(program).startswith(("main", "run")):
        return True
    return candidate.is_run and (bool(says_training) or not says_other)
