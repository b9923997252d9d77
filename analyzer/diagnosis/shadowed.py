"""Settings that are written down and never take effect."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from analyzer.engine.prediction import Prediction
from analyzer.findings import Example, Finding, Location, Rule, Severity, listed, locate
from analyzer.planning.errors import TRAIN
from analyzer.settings.store import as_number
from analyzer.shell.model import Word
from analyzer.values import Origin, Value, parse_number

SETTING_REPEATED = Rule(
    "setting-repeated",
    Severity.WARNING,
    "A setting is given twice, and the last one wins",
    "Parsers take the last of repeated flags or overrides without a word. It is a warning where the setting changes "
    "the plan, and otherwise a note.",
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


def repeated_settings(prediction: Prediction) -> Iterator[Finding]:
    """A flag that overrides a config file is meant to, and so is an argument given to the script."""
    settings = prediction.setup.settings
    lines = {(word.span.path, word.span.line) for word in prediction.setup.launch.arguments}

    def is_on_command(value: Value) -> bool:
        return value.origin is not Origin.GIVEN and any((span.path, span.line) in lines for span in value.spans[:1])

    pairs = [
        (loser, settings.given[key])
        for key, losers in settings.overridden.items()
        for loser in losers[-1:]
        if key in settings and is_on_command(loser) and is_on_command(settings.given[key])
        if _differ(loser, settings.given[key]) and not _is_passed_in(settings.given[key])
    ]
    planned = {leaf.key for value in prediction.leading.plan.quantities.values() for leaf in value.leaves()}
    for matters in (True, False):
        if group := [(loser, winner) for loser, winner in pairs if (winner.key in planned) == matters]:
            changes = listed((f"{winner.key} is {winner}, not {loser}" for loser, winner in group), most=4)
            yield SETTING_REPEATED.finding(
                f"a repeated setting takes its last value: {changes}",
                [at for loser, winner in group for at in (*locate(loser, "loses")[:1], *locate(winner, "wins"))],
                severity=Severity.WARNING if matters else Severity.NOTE,
                subject=group[0][1].key,
            )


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
