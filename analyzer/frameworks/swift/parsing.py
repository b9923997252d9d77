"""The flags that ms-swift refuses as `remaining_argv`, or whose values it cannot parse."""

from __future__ import annotations

from collections.abc import Collection
from functools import cache
from typing import NamedTuple

from analyzer.findings import Failure
from analyzer.frameworks.swift import PACKAGE, SWIFT
from analyzer.frameworks.swift.command import Command
from analyzer.frameworks.trainer.flag_table import trainer_schema, with_negations
from analyzer.planning.eras import Era
from analyzer.planning.project_settings import project_settings
from analyzer.releases import FUTURE, Range, release
from analyzer.settings.checker.command import check_command, read_command
from analyzer.settings.checker.history import needs_release
from analyzer.settings.checker.keys import check_keys
from analyzer.settings.checker.verdict import Verdict
from analyzer.settings.checker.wording import Given
from analyzer.settings.schema import Schema, Setting
from analyzer.settings.tables import load_table

# It was added for YAML files, and removed when these could be given without it.
_CONFIG = Setting(
    "config", package=SWIFT, added="3.10", removed="4.1", advice="put the path straight after the subcommand"
)


@cache
def swift_schema() -> Schema:
    """ms-swift pins transformers, so Trainer's settings count as present, with the loosest type that they ever had."""
    own = load_table("frameworks/swift/schema.json").schema(SWIFT, "arguments")
    trainer = trainer_schema("Seq2SeqTrainingArguments").settings
    inherited = (
        Setting(
            name, each[-1].kind, "*" if any(one.nargs not in (0, 1) for one in each) else 1, default=each[0].default
        )
        for name, each in trainer.items()
    )
    return own.but(declarations=with_negations((*own.declarations, *inherited, _CONFIG)))


def setting_names() -> Collection[str]:
    return swift_schema().settings.keys()


def has_most_keys(recipe: Collection[str]) -> bool:
    """Many projects' own configs name a model, a dataset and a learning rate too."""
    return 2 * sum(key in swift_schema() for key in recipe) > len(recipe)


class Parsing(NamedTuple):
    verdict: Verdict
    # 2.x has no `--model`, and its defaults and sums are not modelled.
    is_of_version_2: bool

    def failures(self, era: Era) -> list[Failure]:
        if self.is_of_version_2 and era.allowed[SWIFT] == Range(release(PACKAGE.oldest)):
            return self.verdict.uncertain().failures(era)
        # Without an upper bound, the release may be newer than the table, and have the flag.
        found = self.verdict.failures(era)
        return found if era.ranges[SWIFT].high != FUTURE or not found else self.verdict.allowing_forks().failures(era)


def check_swift(command: Command) -> Parsing:
    settings, schema = command.settings, swift_schema()
    if "ignore_args_error" in settings or "use_ray" in settings:
        schema = schema.but(ignores_unknown=True)
    verdict = _check(command, schema)
    if verdict.refusals:
        project = project_settings(schema, settings.given, command.launch.workspace, "swift")
        verdict = project.weigh(_check(command, project.schema))
    of_version_2 = [one for one in verdict.refusals if one.releases.get(SWIFT) == Range(release(PACKAGE.oldest))]
    # A name that only 2.x had may have come back in a release that is newer than the table.
    verdict = Verdict.of(
        [
            *(one._replace(is_foreign=True) if one in of_version_2 else one for one in verdict.refusals),
            *verdict.findings,
        ]
    )
    path = command.path
    if path is not None and "config" not in settings and command.launch.has_command and not str(path).endswith(".json"):
        given = Given("", "a YAML file without --config", path)
        verdict = verdict.joined(Verdict.of([needs_release(given, schema, SWIFT, _CONFIG.removed)]))
    return Parsing(verdict, bool(of_version_2) and "model" not in settings)


def _check(command: Command, schema: Schema) -> Verdict:
    """The table joins the flags of all commands, so an abbreviation that it finds ambiguous may be none."""
    flags = read_command(command.words, schema)
    checked = (flag for flag in flags.flags if flag.known or not schema.completions(flag.spelling))
    verdict = check_command(flags._replace(flags=tuple(checked), positionals=()), schema, written=flags.spellings)
    return verdict.joined(check_keys(command.recipe, schema, check_values=False))
