"""The overrides that a release's config refuses, where that config is not at hand."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from analyzer.findings import Absence, Failure, Finding, Severity
from analyzer.frameworks.verl import VERL
from analyzer.frameworks.verl.keys import PATH, Table, held_in
from analyzer.frameworks.verl.names import ACTOR, ROLLOUT
from analyzer.planning.eras import Era
from analyzer.planning.errors import lacking_setting
from analyzer.releases import release
from analyzer.settings.checker.overrides import check_overrides, checkable
from analyzer.settings.hydra import faults
from analyzer.settings.hydra.config import Config
from analyzer.settings.hydra.overrides import Override
from analyzer.settings.rules import SETTING_HAS_NO_EFFECT
from analyzer.settings.schema import lifetime
from analyzer.settings.tables import load_table


def removal_help(key: str) -> list[str]:
    table = load_table(PATH)
    if key in table.successors:
        return [f"{key} is now {table.successors[key]}"]
    return [table.advice[key]] if key in table.advice else []


def misplaced_additions(config: Config, table: Table) -> Iterator[Finding]:
    """A `+` that puts a whole key of verl's under another section, as in `+actor_rollout_ref.critic.optim.lr`."""
    for override in (one for one in config.overrides if one.prefix.startswith("+")):
        top, _, meant = override.key.partition(".")
        section = f"{top}.{meant.partition('.')[0]}"
        is_new = not table.has(section) and not any(key.startswith(f"{section}.") for key in config.file_keys)
        if "." in meant and meant in table.schema and table.has(top) and is_new:
            message = f"verl has no section {section}, so nothing reads {override.key}"
            yield SETTING_HAS_NO_EFFECT.finding(
                message, faults.at(override.word), [f"did you mean {meant}?"], Severity.WARNING, override.key
            )


class Refusals:
    """`own` are the keys that a config of the user's adds."""

    def __init__(self, table: Table, overrides: Sequence[Override], own: frozenset[str]) -> None:
        self._table = table
        checked = list(checkable(overrides, own))
        self._additions = [override for override in checked if override.prefix]
        self._verdict = check_overrides(checked, table.schema)
        # A key that no release has, and that is no typo, is a sign of a fork.
        self.has_foreign_keys = any(one.is_foreign for one in self._verdict.refusals)
        # Many people run a build from git or a fork, so only a `+` that no release takes is then sure to fail.
        listed = self._verdict.where(lambda one: not one.is_foreign)
        self._doubted = listed.changed(
            lambda one: one._replace(certain=one.finding.rule is faults.OVERRIDE_REFUSED and not one.absence)
        )

    def failures(self, era: Era, is_known: bool) -> list[Failure]:
        """`is_known` says that the release is known, and with it every key."""
        if not is_known:
            return self._doubted.failures(era)
        return [*self._verdict.failures(era), *self._unexpected_fields(self._table.release_of(era))]

    def _unexpected_fields(self, version: str) -> Iterator[Failure]:
        """From 0.6 the actor's and the rollout's keys are a dataclass's arguments (workers/config/)."""
        for override in self._additions if release(version) >= release("0.6") else ():
            key = override.key
            node = next((node for node in (ACTOR, ROLLOUT) if key.startswith(f"{node}.")), None)
            name = key.removeprefix(f"{node}.").partition(".")[0]
            schemas = self._table.schema, self._table.fields
            if node and not any(held_in(schema.within(f"{node}.{name}"), version) for schema in schemas):
                why = f"is no field of {node} in verl {version}, so even a `+` cannot add it"
                value, signatures = override.word.value(key=key), [f"unexpected keyword argument '{name}'"]
                help = removal_help(key)
                yield lacking_setting(key, value, why, signatures, absence=Absence.REMOVED, certain=True, help=help)

    def idle_additions(self, era: Era) -> Iterator[Finding]:
        """Keys that a `+` gets past Hydra, and that stock code does not read."""
        yield from self._verdict.findings
        version = self._table.release_of(era)
        for override in self._additions:
            key = override.key
            declarations = self._table.schema.within(key)
            is_gone = declarations and lifetime(declarations).high <= release(version)
            if is_gone and not faults.takes_any_keys(key) and (help := removal_help(key)):
                message = f"{VERL} {version} no longer reads {key}: the `+` only hides that it was removed"
                yield SETTING_HAS_NO_EFFECT.finding(message, faults.at(override.word), help, subject=key)
