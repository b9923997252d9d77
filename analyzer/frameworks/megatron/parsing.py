"""The flags that Megatron-LM's parser refuses. Most people run a fork, which takes more."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from analyzer.errors import InputError
from analyzer.frameworks.megatron.arguments import WHOLE_NUMBERS, has_underscores
from analyzer.launch.model import Launch
from analyzer.planning.errors import lacking_setting
from analyzer.planning.flag_values import check_whole_numbers
from analyzer.settings.checker import wording
from analyzer.settings.checker.command import check_command, read_command
from analyzer.settings.checker.verdict import Refusal, Verdict
from analyzer.settings.flags import Flags
from analyzer.settings.schema import Schema, Setting
from analyzer.settings.tables import load_table

_TABLE = "frameworks/megatron/schema.json"
_PARSER_FILES = ("megatron/arguments.py", "megatron/training/arguments.py")


@cache
def _schema() -> Schema:
    return load_table(_TABLE).schema("Megatron-LM", "pretrain").but(abbreviations=False)


def check_flags(launch: Launch, flags: Flags, is_stock: bool, has_copy: bool) -> Verdict:
    """The table is trusted in full only for Megatron's own entry scripts, with no copy and no flag of a fork's."""
    numbers = Verdict.of(Refusal(found) for found in check_whole_numbers(flags, WHOLE_NUMBERS))
    if has_underscores(flags):
        return numbers
    schema = _schema()
    verdict = check_command(read_command(launch.arguments, schema), schema)
    retired = Verdict.of(_retired(flags, is_stock))
    if any(one.is_foreign for one in verdict.refusals):
        retired = retired.uncertain()
    elif is_stock and not has_copy:
        return verdict.joined(retired)
    unknown = {flag.key: flag.spelling for flag in flags.flags if flag.spelling not in schema.flags}
    typos = [one for one in verdict.refusals if one.failure.finding.subject in unknown and not one.is_foreign]
    if not (is_stock or has_copy or re.match("pretrain|finetune", launch.program.text.rpartition("/")[2])):
        # Other projects borrow Megatron's flags, and spell some of them in their own way.
        typos = []
    foreign = (unknown.get(one.failure.finding.subject, "") for one in verdict.refusals if one.is_foreign)
    if any("_" in spelling and "deepspeed" not in spelling for spelling in foreign):
        # This fork spells the flags that it adds with underscores.
        typos = [one for one in typos if "_" not in unknown[one.failure.finding.subject]]
    mentioned = _mentioned_flags(launch) if typos else set()
    typos = [one for one in typos if unknown[one.failure.finding.subject] not in mentioned]
    return numbers.joined(retired, Verdict.of(typos).uncertain())


def flag_names() -> set[str]:
    """The flags of any release, with underscores and without their dashes."""
    return {spelling.lstrip("-").replace("-", "_") for spelling in _schema().flags}


def has_unlisted_flags(flags: Flags) -> bool:
    return not flags.spellings <= _schema().flags.keys()


def _mentioned_flags(launch: Launch) -> set[str]:
    """The flags that the entry script and the project's copy of the parser spell out."""
    found: set[str] = set()
    for path in (launch.program.text, *_PARSER_FILES):
        with suppress(InputError):
            source = launch.workspace.read(path)
            found.update(re.findall(r"--[\w-]+", source.text) if source else ())
    return found


def _retired(flags: Flags, is_stock: bool) -> Iterator[Refusal]:
    """Flags that the parser still declares, only to refuse them. Forks of the first releases have no micro batch."""
    successors = load_table(_TABLE).successors
    if is_stock or any(flag.key == "micro_batch_size" for flag in flags.flags):
        for flag in (flag for flag in flags.flags if flag.key in successors and flag.spelling in _schema().flags):
            successor = _schema().spellings(Setting(str(successors[flag.key])))[0]
            signatures = (f"{flag.spelling} argument is no longer", f"{flag.spelling} is no longer")
            help = [f"{flag.spelling} is now {successor}"]
            found = lacking_setting(
                flag.spelling, flag.value(), "is no longer valid", signatures, absence=None, certain=is_stock, help=help
            )
            fixes = wording.rename(wording.Given(flag.key, flag.spelling, flag.value()), successor)
            yield Refusal(found._replace(finding=found.finding._replace(fixes=fixes)))
