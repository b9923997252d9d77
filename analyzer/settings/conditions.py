"""Combinations of settings that a framework's start-up validation refuses, kept as data beside its schema."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from analyzer.findings import Failure, Rule, locate_all
from analyzer.releases import FIRST, FUTURE, Range, release
from analyzer.settings.checker.verdict import Releases, is_within
from analyzer.settings.rules import INVALID_VALUE, MISSING_SETTING, SETTINGS_CONFLICT
from analyzer.settings.store import Settings, is_on
from analyzer.values import Value, parse_number, show

_RULES = {rule.name: rule for rule in (SETTINGS_CONFLICT, MISSING_SETTING, INVALID_VALUE)}
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_STATES = ("on", "off", "set", "unset")
_MEMBERSHIPS = ("in", "not in")


class Test(NamedTuple):
    key: str
    # A state, a membership or an order.
    relation: str
    # The values of a membership. For an order, a number or another setting's name.
    operand: Any = None


class Condition(NamedTuple):
    """The launch stops where all the tests hold. The first names the setting to edit."""

    tests: tuple[Test, ...]
    rule: Rule
    # `{0}` stands for the value of the first test's setting.
    message: str
    help: tuple[str, ...]
    # Parts of upstream's own message.
    signatures: tuple[str, ...]
    package: str
    releases: Range
    # The programs or trainers that make this check. Empty for all.
    scopes: tuple[str, ...]


def read_condition(entry: Mapping[str, Any], package: str) -> Condition:
    low = release(entry["since"]) if "since" in entry else FIRST
    high = release(entry["before"]) if "before" in entry else FUTURE
    return Condition(
        tuple(Test(*test) for test in entry["when"]),
        _RULES[entry.get("rule", SETTINGS_CONFLICT.name)],
        entry["message"],
        (entry["help"],) if "help" in entry else (),
        tuple(entry["upstream"]),
        package,
        Range(low, high),
        tuple(entry.get("scopes", ())),
    )


def check_conditions(
    conditions: Iterable[Condition], settings: Settings, era: Releases, scope: str = ""
) -> list[Failure]:
    """A test of a value that is not known never holds. The era is asked only about a condition that is met."""
    return [
        _failure(condition, settings)
        for condition in conditions
        if (not condition.scopes or scope in condition.scopes)
        and all(_holds(test, settings) for test in condition.tests)
        and (condition.releases == Range() or is_within(era, condition.package, condition.releases))
    ]


def _holds(test: Test, settings: Settings) -> bool:
    value = settings.get(test.key)
    if not value.known:
        return False
    if test.relation in _STATES:
        is_set = value.data is not None
        return {"on": is_on(value), "off": not is_on(value), "set": is_set, "unset": not is_set}[test.relation]
    if test.relation in _MEMBERSHIPS:
        return any(_equals(value, other) for other in test.operand) == (test.relation == "in")
    number = settings.number(test.key).number
    limit = settings.number(test.operand).number if isinstance(test.operand, str) else test.operand
    return number is not None and limit is not None and _ORDERS[test.relation](number, limit)


def _equals(value: Value, other: object) -> bool:
    """A flag's value is a text, where a recipe's has a type."""
    if isinstance(other, str):
        return str(value) == other
    return str(value).lower() == show(other) or (other is not None and parse_number(str(value)) == other)


def _failure(condition: Condition, settings: Settings) -> Failure:
    values = [settings.get(test.key) for test in condition.tests]
    limits = (test.operand for test in condition.tests if test.relation in _ORDERS and isinstance(test.operand, str))
    values += map(settings.get, limits)
    subject = " ".join(dict.fromkeys(test.key for test in condition.tests))
    message = condition.message.format(*values)
    finding = condition.rule.finding(message, locate_all(*values), condition.help, subject=subject)
    return Failure(finding, condition.signatures)
