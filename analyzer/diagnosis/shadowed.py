"""Settings that are written down and never take effect."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from analyzer.engine.prediction import Prediction
from analyzer.findings import Example, Finding, Location, Rule, Severity, listed, locate
from analyzer.launch.model import Launch
from analyzer.planning.errors import TRAIN
from analyzer.settings.store import as_number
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
VARIABLE_NEVER_PASSED = Rule(
    "variable-never-passed",
    Severity.WARNING,
    "A variable is named after a setting, but never reaches the program",
    "The script assigns it and neither uses nor exports it, so the run takes the setting's default.",
    fires=Example(f"MAX_STEPS=100\n{TRAIN}"),
    quiet=Example(f"MAX_STEPS=100\n{TRAIN} --max_steps $MAX_STEPS"),
)
# A line that ends an array, a quoted text or a here-document, or that starts another.
_LIST_END = r"""(?m)^\s*(?:[)"']|EOF|fi|done|else)\n|(?<!\\)\n\s*(?:export |local )?\w+\+?=[("'$]|\+=|\)\n"""


class _Repeat(NamedTuple):
    lost: Value
    kept: Value


def repeated_settings(prediction: Prediction) -> Iterator[Finding]:
    by_severity: dict[Severity, list[_Repeat]] = {}
    for repeat in _repeats(prediction):
        is_slip = _are_in_one_list(repeat, prediction.setup.launch) and _last_one_wins(repeat, prediction)
        by_severity.setdefault(Severity.WARNING if is_slip else Severity.NOTE, []).append(repeat)
    for severity, repeats in by_severity.items():
        changes = listed((f"{kept.key} is {kept}, not {lost}" for lost, kept in repeats), most=4)
        yield SETTING_REPEATED.finding(
            f"a repeated setting takes its last value: {changes}",
            [at for lost, kept in repeats for at in (*locate(lost, "ignored")[:1], *locate(kept, "used"))],
            ["remove the one that is not meant"] if severity is Severity.WARNING else [],
            severity,
            repeats[0].kept.key,
        )


def _repeats(prediction: Prediction) -> Iterator[_Repeat]:
    """A flag that overrides a config file is meant to, and so is an argument given to the script."""
    settings = prediction.setup.settings
    lines = {(word.span.path, word.span.line) for word in prediction.setup.launch.arguments}

    def is_on_command(value: Value) -> bool:
        return value.origin is not Origin.GIVEN and any((span.path, span.line) in lines for span in value.spans[:1])

    for key, earlier in settings.overridden.items():
        if key in settings and earlier:
            lost, kept = earlier[-1], settings.given[key]
            if is_on_command(lost) and is_on_command(kept) and _differ(lost, kept) and not _is_passed_in(kept):
                yield _Repeat(lost, kept)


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
    """A parser that is not known may collect the values of a repeated flag. That is rare for two numbers."""
    if prediction.framework.name not in ("", "own-loop"):
        return True
    is_scalar = (as_number(value).known or str(value).lower() in ("true", "false") for value in repeat)
    return all(is_scalar) and len(prediction.setup.settings.overridden[repeat.kept.key]) == 1


def _differ(first: Value, second: Value) -> bool:
    numbers = as_number(first).number, as_number(second).number
    same = numbers[0] == numbers[1] if None not in numbers else str(first).lower() == str(second).lower()
    return first.known and second.known and not same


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
