"""Applies the checks of this folder to a run."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from analyzer.diagnosis.project.choices import refused_values
from analyzer.diagnosis.project.config_files import config_findings
from analyzer.diagnosis.project.names import misspelt_values, unmentioned_flags
from analyzer.diagnosis.project.siblings import MAX_LENGTH
from analyzer.diagnosis.project.vocabulary import Vocabulary
from analyzer.errors import InputError
from analyzer.findings import Finding
from analyzer.launch.checks.arguments import named_values
from analyzer.launch.model import Launch
from analyzer.planning.setup import Setup
from analyzer.repository import Repository
from analyzer.source import Source


def project_findings(setup: Setup, reported: Sequence[Finding]) -> list[Finding]:
    """What is `reported` knows the parser or the framework, and so says more about its lines than these can."""
    launch = setup.launch
    found = list(unmentioned_flags(setup))
    if setup.program:
        values = list(named_values(launch.arguments))
        found += refused_values(values, launch.workspace, setup.program)
        found += without_echoes(list(misspelt_values(values, Vocabulary.around(launch.workspace))), found)
    for source in _configs(launch):
        found += config_findings(source, launch.workspace, launch, setup.program)
    return without_echoes(found, reported)


def without_echoes(found: Sequence[Finding], reported: Sequence[Finding]) -> list[Finding]:
    taken = [location.span for finding in reported for location in finding.locations]
    return [one for one in found if not any(at.span.overlaps(span) for at in one.locations[:1] for span in taken)]


def _configs(launch: Launch) -> Iterator[Source]:
    workspace = launch.workspace
    for name, text, _ in named_values(launch.arguments):
        paths = [text]
        if re.fullmatch(r"config[-_]name|cn", name) and not workspace.find(text):
            repository = Repository.around(workspace)
            namesakes = repository.named(f"{text.removesuffix('.yaml')}.yaml")
            paths = [repository.absolute(path) for path in namesakes if len(namesakes) == 1]
        for path in paths:
            is_config = path.endswith((".yaml", ".yml", ".toml")) or (path.endswith(".json") and _names_config(name))
            with suppress(InputError):
                is_short = is_config and workspace.files.size(workspace.find(path) or "") <= MAX_LENGTH
                if is_short and (source := workspace.read(path)):
                    yield source


def _names_config(flag: str) -> bool:
    return bool(re.search(r"^c?$|conf|cfg|deepspeed|args|^ds", flag))
