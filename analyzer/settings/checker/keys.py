"""The keys of a recipe, a config or a list of overrides against a Schema."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial

from analyzer.findings import Finding, Location
from analyzer.settings.checker import wording
from analyzer.settings.checker.history import check_declared, check_unknown, grouped
from analyzer.settings.checker.values import objection_to_value
from analyzer.settings.checker.verdict import Refusal, Verdict
from analyzer.settings.checker.wording import Given
from analyzer.settings.hydra.trees import ancestors
from analyzer.settings.schema import Schema
from analyzer.source import HOLE, Span
from analyzer.values import Value


def check_keys(
    values: Mapping[str, Value], schema: Schema, *, check_values: bool = True, at: Span | None = None
) -> Verdict:
    """Keys may be nested, dotted, or both. Each value's first span starts at its key.

    `check_values` is false for a loader that stores values as they come, as a plain dataclass does. A missing setting
    is reported at `at`, and not at all without it.
    """
    given = dict(_leaves(values, schema))
    found = [one for key in given for one in _check_key(key, given, schema, check_values)]
    required = (name for name, settings in schema.settings.items() if all(one.is_required for one in settings))
    if at and (absent := [name for name in required if name not in given]):
        found.append(Refusal(wording.missing(absent, schema, [Location(at)], certain=True)))
    return Verdict.of(grouped(found))


def _leaves(values: Mapping[str, Value], schema: Schema, prefix: str = "") -> Iterator[tuple[str, Value]]:
    """Goes down only into the schema's sections, so that a misspelt section is reported once."""
    for name, value in values.items():
        key = prefix + name
        if key in schema.sections and isinstance(value.data, dict):
            yield from _leaves(value.data, schema, f"{key}.")
        elif HOLE not in key:
            yield key, value


def _check_key(key: str, all_given: Mapping[str, Value], schema: Schema, typed: bool) -> Iterator[Refusal | Finding]:
    given = Given(key, key, all_given[key])
    if key in schema and key not in schema.sections:
        judge = partial(objection_to_value, value=given.value) if typed else lambda _: None
        yield from check_declared(given, schema, schema.settings[key], (), judge)
    elif key not in schema.sections and not _is_inside_value(key, schema):
        yield from check_unknown(given, schema, {*schema.settings, *schema.sections}, all_given)


def _is_inside_value(key: str, schema: Schema) -> bool:
    """Whether it lies below a setting that takes a mapping or a list with any keys."""
    return any(ancestor in schema and ancestor not in schema.sections for ancestor in ancestors(key))
