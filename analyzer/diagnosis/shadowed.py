"""Settings that are written down and never take effect."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from analyzer.engine.prediction import Prediction
from analyzer.findings import Example, Finding, Location, Rule, Severity, listed, locate
from analyzer.launch.model import Launch
from analyzer.planning.errors import TRAIN
from analyzer.repository import Repository
from analyzer.settings.flags import read_flags
from analyzer.settings.store import Settings, as_number
from analyzer.shell.checks.script_arguments import VARIABLE_NEVER_PASSED
from analyzer.shell.model import Word
from analyzer.values import Origin, Value, parse_number

SETTING_REPEATED = Rule(
    "setting-repeated",
    Severity.WARNING,
    "A setting is given twice, and the last one wins",
    "Parsers take the last of repeated flags or overrides silently. It is a warning where both are in one "
    "written-out command or list, and a note where the command overrides an array or a variable.",
    fires=Example(f"{TRAIN} --gradient_accumulation_steps 16 \\\n  --gradient_accumulation_steps 2"),
    quiet=Example(f"{TRAIN} --gradient_accumulation_steps 16"),
)
# A line that ends an array, a quoted text or a here-document, or that starts another.
_LIST_END = r"""(?m)^\s*(?:[)"']|EOF|fi|done|else)\n|(?<!\\)\n\s*(?:export |local )?\w+\+?=[("'$]|\+=|\)\n"""
# A declaration with which a flag keeps all its values, or may: argparse's actions, click's `multiple`, a class.
_COLLECTS = r"append|extend|multiple *=|action *= *\w"


class _Repeat(NamedTuple):
    lost: Value
    kept: Value
    times: int
    is_parser_known: bool


def repeated_settings(prediction: Prediction) -> Iterator[Finding]:
    by_severity: dict[Severity, list[_Repeat]] = {}
    for repeat in _repeats(prediction):
        is_slip = _are_in_one_list(repeat, prediction.setup.launch) and _last_one_wins(repeat, prediction)
        by_severity.setdefault(Severity.WARNING if is_slip else Severity.NOTE, []).append(repeat)
    for severity, repeats in by_severity.items():
        changes = listed(map(_change, repeats), most=4)
        yield SETTING_REPEATED.finding(
            f"a repeated setting takes its last value: {changes}",
            [at for lost, kept, *_ in repeats for at in (*locate(lost, "ignored")[:1], *locate(kept, "used"))],
            ["remove the one that is not meant"] if severity is Severity.WARNING else [],
            severity,
            repeats[0].kept.key,
        )


def _as_written(launch: Launch) -> Settings:
    """The long flags and the dotted overrides, for a program whose parser is not known."""
    flags = read_flags(launch.arguments, {}, abbreviations=False)
    settings = Settings()
    for flag in flags.flags:
        if flag.spelling.startswith("--") and len(flag.words) == 1 and "=" not in flag.words[0].text:
            settings.put(flag.key, flag.value())
    for word in launch.arguments:
        key, equals, value = word.text.lstrip("+").partition("=")
        if equals and "." in key and key.replace(".", "_").isidentifier():
            settings.put(key, word.value(value))
    return settings


def _change(repeat: _Repeat) -> str:
    kept, lost = _shown(repeat.kept), _shown(repeat.lost)
    return f"{repeat.kept.key} is {kept}, " + ("whatever its variable holds" if kept == lost else f"not {lost}")


def _shown(value: Value) -> str:
    """A value that is not known goes by what it is made from."""
    return str(value) if value.known else f"the value of {listed(value.needs) or 'a variable'}"


def _repeats(prediction: Prediction) -> Iterator[_Repeat]:
    """A flag that overrides a config file is meant to, and so is an argument given to the script."""
    launch, parsed = prediction.setup.launch, prediction.setup.settings
    lines = {(word.span.path, word.span.line) for word in launch.arguments}

    def is_on_command(value: Value) -> bool:
        return value.origin is not Origin.GIVEN and not lines.isdisjoint(_first_line(value))

    read = {place for key in parsed.overridden if key in parsed for place in _first_line(parsed.given[key])}
    for settings in (parsed, _as_written(launch)):
        for key, earlier in settings.overridden.items():
            if key not in settings or not earlier:
                continue
            lost, kept = earlier[-1], settings.given[key]
            if not (is_on_command(lost) and is_on_command(kept) and _differ(lost, kept)) or _is_passed_in(kept):
                continue
            if settings is parsed:
                yield _Repeat(lost, kept, len(earlier) + 1, prediction.framework.name != "own-loop")
                continue
            is_new = key not in parsed.overridden and read.isdisjoint(_first_line(kept))
            if (
                is_new
                and len(earlier) == 1
                and not any(re.search(_COLLECTS, one) for one in _declarations(key, launch))
            ):
                yield _Repeat(lost, kept, 2, is_parser_known=False)


def _declarations(key: str, launch: Launch) -> list[str]:
    """What follows the flag's name wherever the project's Python has it in quotes."""
    repository = Repository.around(launch.workspace)
    declaration = rf"""["']--{re.escape(key).replace("_", "[_-]")}["'](?:(?!add_argument|option\().){{0,300}}"""
    paths = (path for name in {key, key.replace("_", "-")} for path in repository.mentioning(f"--{name}", (".py",)))
    return [found for path in paths for found in re.findall(declaration, repository.text(path), re.S)]


def _first_line(value: Value) -> list[tuple[str, int]]:
    return [(span.path, span.line) for span in value.spans[:1]]


def _are_in_one_list(repeat: _Repeat, launch: Launch) -> bool:
    """Whether both are written in one command, array or text. To override a shared list from outside it is usual."""
    first, last = repeat.lost.spans[0], repeat.kept.spans[0]
    if first.path != last.path or first.line > last.line:
        return False
    statement = launch.command.statement
    if last.path == statement.path and statement.line <= last.line <= statement.end_line:
        return statement.line <= first.line
    lines = launch.workspace.files.text_of(first.path).split("\n")[first.line - 1 : last.line]
    return not re.search(_LIST_END, "\n".join(line.rstrip() for line in lines))


def _last_one_wins(repeat: _Repeat, prediction: Prediction) -> bool:
    """A parser that is not known may collect a repeated flag's values, which then stand together."""
    if repeat.is_parser_known or repeat.times > 2:
        return repeat.is_parser_known
    key = repeat.kept.key
    if declared := _declarations(key, prediction.setup.launch):
        return not any(re.search(_COLLECTS, text) for text in declared)
    is_scalar = (
        as_number(value).known or str(value).lower() in ("true", "false") for value in (repeat.lost, repeat.kept)
    )
    return any(is_scalar) or "." in key or repeat.kept.spans[0].line - repeat.lost.spans[0].line > 1


def _differ(first: Value, second: Value) -> bool:
    numbers = as_number(first).number, as_number(second).number
    same = numbers[0] == numbers[1] if None not in numbers else str(first).lower() == str(second).lower()
    if first.known and second.known:
        # A fixed value after a variable's takes the variable's effect away, also while the two are equal.
        return not same or (
            len(first.spans) > 1 and len(second.spans) == 1 and first.spans[0].line != second.spans[0].line
        )
    return first.known != second.known or first.needs != second.needs


def _is_passed_in(value: Value) -> bool:
    return any(
        span.text[span.column - 1 : span.end_column - 1].strip('"') in ("$@", "${@}", "$*") for span in value.spans
    )


def unpassed_variables(prediction: Prediction, unused: Mapping[str, Word]) -> Iterator[Finding]:
    defaulted = prediction.leading.plan.settings.defaulted
    for name, word in unused.items():
        default, number = defaulted.get(name.lower()), parse_number(word.text)
        if default is not None and default.origin is Origin.DEFAULT and number not in (None, default.number):
            yield VARIABLE_NEVER_PASSED.finding(
                f"{name} is never passed to the program, so {default.key} keeps its default, {default}",
                [Location(word.span, "never used"), Location(prediction.setup.launch.program.span)],
                subject=name,
            )
