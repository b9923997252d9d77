"""A Hydra program's settings, from its command line and whatever is at hand of its config."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from analyzer.findings import Failure, Finding
from analyzer.settings.documents import flatten
from analyzer.settings.hydra.apply import apply_overrides, check_interpolations, misspelt_additions
from analyzer.settings.hydra.arguments import Arguments
from analyzer.settings.hydra.overrides import DELETE, Override
from analyzer.settings.hydra.store import ConfigSettings
from analyzer.shell.model import Command, Word
from analyzer.source import HOLE
from analyzer.values import Value


class HydraApp(NamedTuple):
    """What a program tells `@hydra.main`, and what is known of its config without the files."""

    # The folder of the entry file, as Workspace.find gives it; None if that is not at hand.
    folder: str | None
    config_path: str
    config_name: str
    # By dotted key, for whatever no file at hand sets. A text may hold `${...}`. Copies of a program differ, so a key
    # that is not listed is no fault.
    defaults: Mapping[str, object] = {}
    # The keys that choose a file, such as `model`.
    groups: Collection[str] = ()
    # The primary configs that `defaults` describe, beside `config_name`. Any other that is not at hand is a gap.
    described: Collection[str] = ()
    # Whether the program resolves the whole config at its start, so that a broken `${...}` is sure to stop it.
    resolves_all: bool = True


class Config(NamedTuple):
    # The overrides are `given`; what the files set is found by `get`.
    settings: ConfigSettings
    failures: list[Failure]
    findings: list[Finding]
    # The primary config, without `.yaml`; "?" if that is not known.
    name: str
    # The file chosen from each group.
    choices: Mapping[str, Value]
    # The overrides that set values, and choose no group.
    overrides: Sequence[Override]
    # The configs that are needed, belong to no group and are not at hand, the primary one included.
    absent: Sequence[str]
    # The dotted keys that the files at hand set.
    file_keys: frozenset[str]


def read_hydra(words: Sequence[Word], command: Command, program: HydraApp) -> Config:
    """`words` are the program's arguments. Raises InputError past a limit."""
    arguments = Arguments(words)
    given_name = arguments.option("config_name")
    name = str(given_name.value()).removesuffix(".yaml") if given_name else program.config_name
    settings = ConfigSettings(Value({}), command.environment)
    settings.defaults, settings.open_parts = program.defaults, ("",)
    failures, absent = list(arguments.failures), [name]
    choices, overrides = _split_choices(arguments.overrides, program.groups)

    places = _search_path(arguments, command, program, name)
    if folders := [folder for folder in places if folder]:
        from analyzer.settings.hydra.compose import Composition

        composition = Composition(command.workspace, folders, is_whole=all(places))
        if composition.compose(name, arguments.overrides):
            settings.tree, settings.open_parts = composition.tree, tuple(composition.open_parts)
            failures += composition.failures
            absent = composition.absent
            choices, overrides = _split_choices(composition.remaining, program.groups if settings.open_parts else ())
            choices = composition.choices | choices

    settings.gaps = tuple(
        "--config-name" if other == "?" else f"{other}.yaml"
        for other in absent
        if other != program.config_name and other not in program.described
    )
    file_keys = frozenset(flatten(settings.tree))
    findings = [*arguments.findings, *misspelt_additions(settings.tree, overrides)]
    failures += apply_overrides(settings, overrides)
    failures += [failure._replace(certain=program.resolves_all) for failure in check_interpolations(settings)]
    return Config(settings, failures, findings, name, choices, overrides, absent, file_keys)


def _split_choices(overrides: Sequence[Override], groups: Collection[str]) -> tuple[dict[str, Value], list[Override]]:
    choices: dict[str, Value] = {}
    others = []
    for override in overrides:
        value = Value(None) if override.prefix == DELETE or override.value is None else override.value
        if override.key in groups and not isinstance(value.data, dict):
            choices[override.key] = value.but(key=override.key)
        else:
            others.append(override)
    return choices, others


def _search_path(arguments: Arguments, command: Command, program: HydraApp, name: str) -> list[str | None]:
    """The folders that Hydra searches, with None for one that is not at hand."""
    workspace = command.workspace
    given = arguments.option("config_path")
    path = given.text if given else program.config_path
    path = re.sub(r"^<[^<>]*>", HOLE, path)
    if os.path.isabs(path) or HOLE in path:
        # `$PWD/config` and the like: what follows the unknown part is looked for in the project.
        main = workspace.find_folder(path.rpartition(HOLE)[2].lstrip("/") if HOLE in path else path)
        if main is None and (primary := workspace.guess(f"{path}/{name}.yaml")):
            main = primary.removesuffix(f"{name}.yaml") or os.curdir
    elif program.folder is None:
        main = None
    else:
        main = os.path.normpath(os.path.join(program.folder, path))
    places = [main if main and workspace.files.is_folder(main) else None]
    if extra := arguments.option("config_dir"):
        places.append(workspace.find_folder(extra.text))
    return places
