"""What HfArgumentParser and TrlParser refuse, beyond what a schema says.

From transformers/hf_argparser.py (4.30 to 5.27) and trl/scripts/utils.py (0.14 to 1.21).
"""

from __future__ import annotations

from collections.abc import Collection, Iterator

from analyzer.findings import Absence, Failure
from analyzer.frameworks.trainer.arguments import Arguments
from analyzer.frameworks.trainer.flag_table import for_recipes
from analyzer.launch.model import Launch
from analyzer.planning.errors import INVALID_VALUE, failure, lacking_setting
from analyzer.python.program import Program
from analyzer.releases import Range, release
from analyzer.settings.checker.command import check_command
from analyzer.settings.checker.history import needs_release
from analyzer.settings.checker.keys import check_keys
from analyzer.settings.checker.verdict import Refusal, Verdict
from analyzer.settings.checker.wording import Given, refusal_signatures
from analyzer.settings.flags import Flag
from analyzer.settings.schema import Schema
from analyzer.values import Value

DASHES_SINCE = "4.46"
# Before these, TrlParser ignores a recipe's unknown keys.
_STRICT_RECIPES = Range(release("0.19"))


def check_arguments(launch: Launch, arguments: Arguments, entry: Program | None, schema: Schema) -> Verdict:
    """`schema` holds the libraries' settings. The entry script's own are left to the check of its parser."""
    own = {*(entry.own_flags if entry else ()), *(found.finding.subject for found in launch.failures)}
    if entry and not entry.parser:
        # The parser was not reached, and the script may declare again any field that it names.
        own |= {key for key in entry.names if key in schema and any(one.choices for one in schema.settings[key])}
    flags = [flag for flag in arguments.flags.flags if flag.key not in own and flag.key != "config"]
    command = check_command(arguments.flags._replace(flags=tuple(flags)), schema, written=arguments.flags.spellings)
    if not schema.is_whole and not (entry and entry.parser):
        command = command.changed(lambda one: _doubted_unless_trainers(one, schema))
    recipe = {key: value for key, value in arguments.recipe.items() if key not in own and key != "env"}
    keywords = {key: value for key, value in arguments.keywords.items() if key in schema}
    # A keyword's value may be written at a flag of the script's own, which must keep its name.
    passed = check_keys(keywords, schema.but(is_whole=True), check_values=False) if keywords else Verdict()
    verdict = command.joined(
        _check_recipe(recipe, schema, arguments.is_recipe_strict) if recipe else Verdict(),
        passed.changed(lambda one: one._replace(finding=one.finding._replace(fixes=()))),
        Verdict.of(one for flag in flags if flag.known for one in _check_quirks(flag, schema)),
        Verdict.of(_check_injected(launch, own, schema) if arguments.flags.flags else ()),
        Verdict.of(_check_config_flag(arguments, entry, schema)),
    )
    return verdict.changed(_sure_if_strategy)


def _sure_if_strategy(found: Failure) -> Failure:
    """Scripts declare the optimizer or the schedule again to add their own, but never these."""
    is_strategy = found.finding.subject in ("save_strategy", "eval_strategy", "evaluation_strategy", "logging_strategy")
    return found._replace(certain=True) if is_strategy and found.finding.rule is INVALID_VALUE else found


def _doubted_unless_trainers(found: Failure, schema: Schema) -> Failure:
    """A script that is not at hand may not parse TRL's classes at all, and declare the name itself."""
    declarations = schema.settings.get(found.finding.subject, ())
    return found if any(one.package == "transformers" for one in declarations) else found._replace(certain=False)


def _check_recipe(recipe: dict[str, Value], schema: Schema, is_strict: bool) -> Verdict:
    verdict = check_keys(recipe, for_recipes(schema))
    if is_strict:
        return verdict
    values = verdict.where(lambda one: one.failure.finding.rule is INVALID_VALUE)
    typos = verdict.where(lambda one: one not in values.refusals and not one.releases and not one.is_foreign)
    if not _has_trl(schema):
        return values.joined(typos.uncertain())
    others = verdict.where(lambda one: one not in (*values.refusals, *typos.refusals))
    others = others.changed(lambda one: one._replace(absence=one.absence or Absence.REMOVED))
    # A misspelt key is a fault in the releases that ignore it too, though the launch starts.
    ignored = typos.uncertain().only_in("trl", Range(high=_STRICT_RECIPES.low))
    return values.joined(others.joined(typos).only_in("trl", _STRICT_RECIPES), ignored)


def _has_trl(schema: Schema) -> bool:
    return any(setting.package == "trl" for setting in schema.declarations)


def _check_quirks(flag: Flag, schema: Schema) -> Iterator[Refusal]:
    if "-" in flag.spelling.lstrip("-") and flag.spelling in schema.flags:
        yield needs_release(Given(flag.key, flag.spelling, flag.value()), schema, "transformers", DASHES_SINCE)
    if flag.key == "lr_scheduler_kwargs":
        # A defect in the field's annotation, which TRL's configs mend from 0.25.
        releases = {"transformers": Range(release("4.57"), release("4.57.5"))}
        if _has_trl(schema):
            releases["trl"] = Range(high=release("0.25"))
        message = f"transformers 4.57.0 to 4.57.4 cannot read {flag.spelling} from the command line"
        help = ["install transformers 4.57.5 or newer"]
        found = failure(INVALID_VALUE, message, [flag.value()], ["invalid dict value"], help=help, suggest=False)
        yield Refusal(found, releases)


def _check_injected(launch: Launch, own: Collection[str], schema: Schema) -> Iterator[Refusal]:
    for word in launch.injected:
        if "local-rank" in word.text and "local_rank" not in own:
            given = Given("local_rank", "--local-rank", word.value(key="local_rank"), "which this launcher adds")
            yield needs_release(given, schema, "transformers", DASHES_SINCE)


def _check_config_flag(arguments: Arguments, entry: Program | None, schema: Schema) -> Iterator[Refusal]:
    is_trl_parser = entry.parser == "TrlParser" if entry else "dataset_train_split" in schema
    for flag in arguments.flags.flags:
        if (
            flag.key == "config"
            and "=" in flag.word.text
            and is_trl_parser
            and not (entry and "config" in entry.own_flags)
        ):
            why, signatures = (
                "is read only where a blank, and not `=`, stands before its value",
                refusal_signatures("--config"),
            )
            yield Refusal(
                lacking_setting("--config", flag.value(), why, signatures, absence=None, certain=schema.is_whole)
            )
