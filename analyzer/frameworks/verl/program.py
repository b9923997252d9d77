"""What verl's Hydra programs share: reading the config, and settling which keys and defaults an era has."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import dropwhile
from typing import NamedTuple

from analyzer.findings import Absence, Failure, Finding, listed
from analyzer.frameworks.verl.checkout import has_own_config_path, locate_program, undeclared_fields
from analyzer.frameworks.verl.keys import Defaults, Table, releases_between
from analyzer.frameworks.verl.names import VERL
from analyzer.frameworks.verl.unknown_keys import Refusals, misplaced_additions, removal_help
from analyzer.launch.model import Launch
from analyzer.planning.eras import Era
from analyzer.planning.errors import lacking_setting
from analyzer.planning.framework import Framework, Reading, log_has
from analyzer.planning.log_notes import LogNotes
from analyzer.planning.plan import Inputs, Plan
from analyzer.planning.setup import Setup
from analyzer.python.program import Program
from analyzer.settings.hydra.config import Config, HydraApp, read_hydra
from analyzer.settings.hydra.faults import OVERRIDE_REFUSED
from analyzer.settings.store import Settings
from analyzer.values import Origin, Value

# Noted where a log shows that Hydra accepted the overrides.
_PAST_HYDRA = "verl.past_hydra"
_MOST_CITED, _MOST_ADVISED = 8, 3


class Entry(NamedTuple):
    """One of verl's programs."""

    config_name: str
    # The first release that has the module, and the first that no longer has it.
    since: str = ""
    before: str = ""
    successor: str = ""
    # False for a recipe or a user's module, which has keys and a loop of its own.
    is_stock: bool = True


def module_of(launch: Launch) -> str:
    """The program as a dotted name, also where it is run by its path."""
    text = launch.program.text
    return text if launch.is_module else text.removesuffix(".py").replace("/", ".")


def has_override(launch: Launch, *prefixes: str) -> bool:
    return any(word.text.lstrip("+").startswith(prefixes) and "=" in word.text for word in launch.arguments)


def listed_paths(settings: Settings, key: str) -> Sequence[Value]:
    if key not in settings:
        return ()
    paths = settings.get(key)
    return paths.data if isinstance(paths.data, list) else [paths]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class VerlSetup(Setup):
    kind: Entry
    config: Config
    table: Table
    # What trains the model, such as `fsdp` or `megatron`. Empty if it is not modelled.
    backend: str
    refusals: Refusals
    # For a config at hand: the releases whose keys come nearest to its own, and those that it may be.
    likest: tuple[tuple[str, str], tuple[str, str]] | None
    # Code whose config has keys that no release has was changed, and its checks may have been too.
    is_changed_copy: bool

    @property
    def has_tree(self) -> bool:
        """Whether all of the program's config files are at hand."""
        return not self.config.absent


class Backend(NamedTuple):
    name: str
    table: Table
    # Whether the table lists the chosen config's keys, or only comes nearest.
    is_described: bool


def read_program(
    launch: Launch, entry: Program | None, kind: Entry, program: HydraApp, choose: Callable[[Config], Backend]
) -> VerlSetup:
    program = locate_program(launch, entry, program, kind.is_stock)
    arguments = launch.arguments
    if not kind.is_stock and program.folder is None:
        # A command of the project's own may take words, such as a subcommand, before it hands the rest to Hydra.
        arguments = tuple(dropwhile(lambda word: word.known and not re.match(r"-|.*=", word.text), arguments))
    config = read_hydra((*launch.injected, *arguments), launch.command, program)
    settings, has_tree = config.settings, not config.absent
    backend, table, is_described = choose(config)
    # A project's own config often only adds to verl's, which comes with the installed package.
    extends_stock = program.folder is not None and set(config.absent) <= {kind.config_name, *program.described}
    if not kind.is_stock and not has_tree and not extends_stock:
        settings.gaps = settings.gaps or (f"the config of {module_of(launch)}",)
    if config.name in config.absent and has_own_config_path(launch):
        settings.gaps = settings.gaps or (f"{config.name}.yaml",)
    checks_keys = is_described and kind.is_stock and not has_tree and not settings.gaps
    likest = table.likest(config.file_keys) if has_tree and is_described else None
    is_changed_copy = bool(program.folder and likest and any(not table.has(key) for key in config.file_keys))
    # A fork's scripts often outlive the state of the fork that they ran on.
    failures = (
        one._replace(certain=False) if is_changed_copy and one.finding.rule is OVERRIDE_REFUSED else one
        for one in _with_lacking_keys_joined(config.failures)
    )
    return VerlSetup(
        launch=launch,
        program=entry,
        settings=settings,
        layout=launch.layout,
        failures=(*failures, *undeclared_fields(launch, config)),
        findings=(*config.findings, *misplaced_additions(config, table)),
        data_paths=listed_paths(settings, "data.train_files"),
        setting_names={*table.schema.settings, *config.file_keys},
        kind=kind,
        config=config,
        table=table,
        backend=backend,
        refusals=Refusals(table, config.overrides if checks_keys else (), config.file_keys),
        likest=likest,
        is_changed_copy=is_changed_copy,
    )


class VerlProgram(Framework):
    @abstractmethod
    def fill(self, plan: Plan, inputs: Inputs, era: Era) -> None:
        """Adds the sums, and the checks that follow Hydra's."""

    def modelled_era(self, setup: VerlSetup, era: Era) -> Era:
        """The era whose rules hold."""
        if not setup.likest:
            return era
        nearest, possible = setup.likest
        # The files at hand are those that run. A checkout's version number may be months out of date.
        if era.allowed[VERL].meet(releases_between(*nearest)).is_empty:
            return Era({VERL: releases_between(*nearest)})
        era.requires(VERL, *(nearest if setup.is_changed_copy else possible))
        return era

    def is_release_known(self, inputs: Inputs, era: Era) -> bool:
        return VerlSetup.of(inputs.setup).table.is_one_release(era.allowed[VERL]) and _PAST_HYDRA not in inputs.logged

    def refusals(self, inputs: Inputs, era: Era) -> list[Failure]:
        """What stops the launch before verl's own code runs."""
        setup, is_known = VerlSetup.of(inputs.setup), self.is_release_known(inputs, era)
        kind, found = setup.kind, setup.refusals.failures(era, is_known)
        if _PAST_HYDRA in inputs.logged:
            # They still say which era is likeliest, unless they hold in all.
            found = [one for one in found if one.absence and not setup.table.is_one_release(era.allowed[VERL])]
        if setup.has_tree or not kind.is_stock:
            return found
        if kind.since and era.before(VERL, kind.since):
            return [_no_module(setup, f"is new in verl {kind.since}", Absence.TOO_NEW, is_known)]
        if kind.before and era.since(VERL, kind.before):
            return [_no_module(setup, f"was removed in verl {kind.before}", Absence.REMOVED, is_known)]
        return found

    def plan(self, inputs: Inputs, era: Era) -> Plan:
        setup = VerlSetup.of(inputs.setup)
        era = self.modelled_era(setup, era)
        refusals = self.refusals(inputs, era)
        if any(failure.absence is Absence.TOO_NEW for failure in refusals):
            # Releases that are too old for the command need not be told apart.
            era = era.copy()
        plan = Plan(inputs.settings.with_defaults(Defaults(setup.table, era)))
        self.fill(plan, inputs, era)
        # Keys that no release has are a sign of a fork, whose checks may differ.
        is_forked = setup.is_changed_copy or setup.refusals.has_foreign_keys
        is_stock = setup.kind.is_stock and not is_forked
        plan.failures = [*refusals, *(self._placed(failure, is_stock) for failure in plan.failures)]
        return plan

    def _placed(self, failure: Failure, is_stock: bool) -> Failure:
        """With the script's lines first. Where it has none, the report points at the program and not at a default."""
        own = [at for at in failure.finding.locations if not at.span.path.endswith(".yaml")]
        locations = [*own, *(at for at in failure.finding.locations if own and at not in own)]
        finding = failure.finding._replace(locations=tuple(locations))
        return failure._replace(finding=finding, certain=failure.certain and is_stock)

    def read_log(self, notes: LogNotes, setup: Setup) -> None:
        is_refused = any("Could not " in crash.message for crash in notes.crashes)
        if not is_refused and (notes.bar or log_has(notes.log, self.log_patterns)):
            notes.facts[_PAST_HYDRA] = Value(True, Origin.OBSERVED, (notes.log.span,))

    def warnings(self, reading: Reading) -> Iterable[Finding]:
        return () if reading.era.fork else VerlSetup.of(reading.setup).refusals.idle_additions(reading.era)


def _no_module(setup: VerlSetup, why: str, absence: Absence, certain: bool) -> Failure:
    program = setup.launch.program
    name = program.text or "the trainer that takes these keys"
    help = [f"{setup.kind.successor} took its place, with other keys"] if absence is Absence.REMOVED else []
    signatures = (f"No module named {name}",)
    return lacking_setting(name, program.value(), why, signatures, absence=absence, certain=certain, help=help)


def _with_lacking_keys_joined(failures: Sequence[Failure]) -> list[Failure]:
    """A script for another copy of verl has many keys that this one lacks, and that is one cause."""
    lacking = [one for one in failures if one.signatures and one.signatures[0].startswith("Could not override")]
    others = [one for one in failures if one not in lacking]
    lacking = [_with_removal_help(one) for one in lacking]
    if len(lacking) < 2:
        return [*lacking, *others]
    findings = [one.finding for one in lacking]
    keys = listed((f"`{finding.subject}`" for finding in findings), "or", most=4)
    finding = findings[0]._replace(
        message=f"the config has no {keys}, so Hydra refuses to set them",
        locations=tuple(finding.locations[0] for finding in findings[:_MOST_CITED]),
        help=tuple(dict.fromkeys(line for finding in findings[:_MOST_ADVISED] for line in finding.help)),
    )
    return [
        lacking[0]._replace(finding=finding, signatures=tuple(sign for one in lacking for sign in one.signatures)),
        *others,
    ]


def _with_removal_help(failure: Failure) -> Failure:
    help = removal_help(failure.finding.subject)
    return failure._replace(finding=failure.finding._replace(help=tuple(help))) if help else failure
