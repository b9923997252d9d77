"""Facts as users spell them, checked. Each function raises InputError with one sentence."""

from __future__ import annotations

from collections.abc import Iterable

from analyzer.config.model import Ignore
from analyzer.errors import InputError, did_you_mean
from analyzer.frameworks.registry import BY_NAME
from analyzer.launch.model import LAYOUT_KEYS
from analyzer.releases import Clue, Strength
from analyzer.source import Span
from analyzer.values import Origin, Value, parse_number

MAX_COUNT = 10**18
# What a directive and the settings file may say.
KEYS = ("dataset-size", "dataset-tokens", "with", "env", "clean-env", "gpus", "framework", "ignore")
_WORDS = {"true": True, "false": False, "null": None}


def unknown_key(key: str, keys: Iterable[str]) -> InputError:
    nearest = did_you_mean(key.lower(), keys) or f" The keys are {', '.join(keys)}."
    return InputError(f"There is no key named {key}.{nearest}")


def read_count(key: str, value: object) -> int | None:
    if value is None or (type(value) is int and 1 <= value <= MAX_COUNT):
        return value
    raise InputError(f"{key} needs a whole number of at least 1, not {value!r}.")


def read_ignore(name: str, span: Span | None = None) -> Ignore:
    from analyzer.diagnosis.catalogue import find_rule

    return Ignore(find_rule(name.strip()).name, span)


def read_versions(requirements: Iterable[str]) -> tuple[Clue, ...]:
    clues = []
    for requirement in requirements:
        try:
            clues.append(Clue.parse(requirement, Strength.GIVEN))
        except ValueError:
            raise InputError(f"{requirement} is not a package's version, such as trl==0.15.2.") from None
    return tuple(clues)


def read_environment(assignments: Iterable[str]) -> dict[str, str]:
    return dict(_split(assignment, "NAME=VALUE, such as NNODES=2") for assignment in assignments)


def read_framework(name: str) -> str:
    if name and name.lower() not in BY_NAME:
        nearest = did_you_mean(name.lower(), BY_NAME) or f" The frameworks are {', '.join(sorted(BY_NAME))}."
        raise InputError(f"There is no framework named {name}.{nearest}")
    return name.lower()


def read_changes(assignments: Iterable[str]) -> dict[str, Value]:
    changes = {}
    for assignment in assignments:
        name, text = _split(assignment, "KEY=VALUE, such as num_generations=4")
        key = name.lstrip("-+").replace("-", "_")
        number = parse_number(text)
        if key in LAYOUT_KEYS and not (isinstance(number, int) and number > 0):
            raise InputError(f"--set {key} needs a whole number of at least 1, not {text}.")
        changes[key] = Value(_WORDS.get(text.lower(), text) if number is None else number, Origin.GIVEN, key=key)
    return changes


def _split(assignment: str, form: str) -> tuple[str, str]:
    name, equals, value = assignment.partition("=")
    if not name or not equals:
        raise InputError(f"{assignment} is not of the form {form}.")
    return name, value
