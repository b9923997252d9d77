"""What verl's Hydra programs share: reading the config, and settling which keys and defaults an era has."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from analyzer.findings import Absence, Failure, Finding, listed
from analyzer.frameworks.verl.checkout import has_own_config_path, locate_program
from analyzer.frameworks.verl.keys import Defaults, Table, releases_between
from analyzer.frameworks.verl.names import PACKAGE, VERL
from analyzer.frameworks.verl.unknown_keys import Refusals, removal_help
from analyzer.launch.model import Launch
from analyzer.planning.eras import Era
from analyzer.planning.errors import lacking_setting
from analyzer.planning.framework import Framework, Reading
from analyzer.planning.observed import Observed
from analyzer.planning.plan import Inputs, Plan
from analyzer.python.entry import EntryScript
from analyzer.settings.hydra.config import Config, Program, read_hydra
from analyzer.settings.hydra.faults import OVERRIDE_REFUSED
from analyzer.settings.store import Settings
from analyzer.values import Value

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


class VerlProgram(Framework):
    packages = (PACKAGE,)

    def __init__(self, launch: Launch, entry: EntryScript | None, kind: Entry, program: Program) -> None:
        super().__init__(launch, entry)
        self.kind = kind
        program = locate_program(launch, program, kind.is_stock)
        self.config = config = read_hydra((*launch.injected, *launch.arguments), launch.command, program)
        self.settings = config.settings
        self.findings += config.findings
        self.table, is_described = self.choose_table(config)
        self.has_tree = not config.absent
        if not kind.is_stock and not self.has_tree:
            self.settings.gaps = self.settings.gaps or (f"the config of {module_of(launch)}",)
        if config.name in config.absent and has_own_config_path(launch):
            self.settings.gaps = self.settings.gaps or (f"{config.name}.yaml",)
        checks_keys = is_described and not self.has_tree and not self.settings.gaps
        self._refusals = Refusals(self.table, config.overrides if checks_keys else (), config.file_keys)
        self._likest = self.table.likest(config.file_keys) if self.has_tree and is_described else None
        # Code whose config has keys that no release has was changed, and its checks may have been too.
        self._is_changed_copy = bool(
            program.folder and self._likest and any(not self.table.history(key) for key in config.file_keys)
        )
        for failure in _with_lacking_keys_joined(config.failures):
            # A fork's scripts often outlive the state of the fork that they ran on.
            is_doubted = self._is_changed_copy and failure.finding.rule is OVERRIDE_REFUSED
            self.failures.append(failure._replace(certain=False) if is_doubted else failure)
        self._got_past_hydra = False

    @abstractmethod
    def choose_table(self, config: Config) -> tuple[Table, bool]:
        """The table for the chosen config, and whether it lists that config's keys or only comes nearest."""

    @abstractmethod
    def fill(self, plan: Plan, inputs: Inputs, era: Era) -> None:
        """Adds the sums, and the checks that follow Hydra's."""

    def modelled_era(self, era: Era) -> Era:
        """The era whose rules hold."""
        if not self._likest:
            return era
        nearest, possible = self._likest
        # The files at hand are those that run. A checkout's version number may be months out of date.
        if era.allowed[VERL].meet(releases_between(*nearest)).is_empty:
            return Era({VERL: releases_between(*nearest)})
        era.requires(VERL, *(nearest if self._is_changed_copy else possible))
        return era

    def is_release_known(self, era: Era) -> bool:
        return self.table.is_one_release(era.allowed[VERL]) and not self._got_past_hydra

    def refusals(self, era: Era) -> list[Failure]:
        """What stops the launch before verl's own code runs."""
        is_known = self.is_release_known(era)
        found = self._refusals.failures(era, is_known)
        if self._got_past_hydra:
            # They still say which era is likeliest, unless they hold in all.
            found = [
                failure for failure in found if failure.absence and not self.table.is_one_release(era.allowed[VERL])
            ]
        if self.has_tree or not self.kind.is_stock:
            return found
        if self.kind.since and era.before(VERL, self.kind.since):
            return [self._no_module(f"is new in verl {self.kind.since}", Absence.TOO_NEW, is_known)]
        if self.kind.before and era.since(VERL, self.kind.before):
            return [self._no_module(f"was removed in verl {self.kind.before}", Absence.REMOVED, is_known)]
        return found

    def _no_module(self, why: str, absence: Absence, certain: bool) -> Failure:
        program = self.launch.program
        help = [f"{self.kind.successor} took its place, with other keys"] if absence is Absence.REMOVED else []
        signatures = (f"No module named {program.text}",)
        return lacking_setting(
            program.text, program.value(), why, signatures, absence=absence, certain=certain, help=help
        )

    def plan(self, inputs: Inputs, era: Era) -> Plan:
        era = self.modelled_era(era)
        refusals = self.refusals(era)
        if any(failure.absence is Absence.TOO_NEW for failure in refusals):
            # Releases that are too old for the command need not be told apart.
            era = era.copy()
        plan = Plan(inputs.settings.with_defaults(Defaults(self.table, era)))
        self.fill(plan, inputs, era)
        # Keys that no release has are a sign of a fork, whose checks may differ.
        is_forked = self._is_changed_copy or not all(near for _, near in self._refusals.strangers)
        is_stock = self.kind.is_stock and not is_forked
        plan.failures = [*refusals, *(self._placed(failure, is_stock) for failure in plan.failures)]
        return plan

    def _placed(self, failure: Failure, is_stock: bool) -> Failure:
        """With the script's lines first. Where it has none, the report points at the program and not at a default."""
        own = [at for at in failure.finding.locations if not at.span.path.endswith(".yaml")]
        locations = [*own, *(at for at in failure.finding.locations if own and at not in own)]
        finding = failure.finding._replace(locations=tuple(locations))
        return failure._replace(finding=finding, certain=failure.certain and is_stock)

    def observe(self, observed: Observed) -> None:
        lines = (pattern.name for pattern in self.log_patterns)
        self._got_past_hydra = not any("Could not " in crash.message for crash in observed.crashes) and (
            observed.bar is not None or any(observed.log.all(name) for name in lines)
        )

    def review(self, reading: Reading) -> Iterable[Finding]:
        return () if reading.era.fork else self._refusals.idle_additions(reading.era)

    def setting_names(self) -> Collection[str]:
        return {*self.table.keys, *self.config.file_keys}

    def data_paths(self, settings: Settings) -> Sequence[Value]:
        return listed_paths(settings, "data.train_files")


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
