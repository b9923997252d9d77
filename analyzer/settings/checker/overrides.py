"""Hydra overrides against a Schema, for a config whose files are not at hand."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator

from analyzer.findings import Absence, Finding
from analyzer.releases import FIRST, Range, spell
from analyzer.settings.checker.history import check_declared, check_unknown, grouped
from analyzer.settings.checker.verdict import Refusal, Verdict
from analyzer.settings.checker.wording import Given
from analyzer.settings.hydra import faults, trees
from analyzer.settings.hydra.overrides import ADD, DELETE, Override
from analyzer.settings.schema import Schema, Setting


def checkable(overrides: Iterable[Override], own: Collection[str]) -> Iterator[Override]:
    """Those that set a key which neither a config of the project's (`own`) nor an earlier override has set."""
    touched = set(own)
    for override in overrides:
        is_touched = not touched.isdisjoint((override.key, *trees.ancestors(override.key)))
        sets_value = override.prefix != DELETE and override.package is None and override.value is not None
        if sets_value and not is_touched and not override.is_for_hydra:
            yield override
        touched.add(override.key)


def check_overrides(overrides: Collection[Override], schema: Schema) -> Verdict:
    """`overrides` come from `checkable`."""
    return Verdict.of(grouped(one for override in overrides for one in _check(override, schema)))


def is_declared(key: str, schema: Schema) -> bool:
    """Whether any release has the key, or the list that it is an item of."""
    parent, _, name = key.rpartition(".")
    return key in schema or key in schema.sections or (name.isdecimal() and parent in schema)


def _check(override: Override, schema: Schema) -> Iterator[Refusal | Finding]:
    key = override.key
    given = Given(key, key, override.word.value(key=key))
    if not is_declared(key, schema):
        if override.prefix:
            yield from faults.misspelt_addition(override, schema.settings.keys())
        else:
            found = check_unknown(given, schema, schema.settings.keys(), written=())
            yield from (_offering_plus(one, override) if isinstance(one, Refusal) else one for one in found)
    elif not override.prefix and (declarations := schema.within(key)):
        yield from check_declared(given, schema, declarations, (), lambda _: None)
    elif override.prefix == ADD and override.value is not None and not isinstance(override.value.data, dict | list):
        yield from _check_addition(override, schema)


def _offering_plus(refusal: Refusal, override: Override) -> Refusal:
    """A key in a mapping of keyword arguments only lacks its `+`."""
    finding = refusal.failure.finding
    if finding.fixes or not faults.takes_any_keys(override.key):
        return refusal
    mended = finding._replace(fixes=faults.with_prefix(override, "+"))
    return refusal._replace(failure=refusal.failure._replace(finding=mended))


def _check_addition(override: Override, schema: Schema) -> Iterator[Refusal]:
    """A `+` is refused wherever the key has a value already."""
    declarations = schema.within(override.key)
    spans = _joined(span for setting in declarations for span in _releases_with_value(setting, override.key, schema))
    for span in spans:
        package = declarations[0].package
        since = "" if span.low == FIRST else f"from {package} {spell(span.low)} on, "
        failure = faults.already_there(override, f"{since}{schema.title}'s config")
        if span == Range():
            yield Refusal(failure)
        else:
            yield Refusal(failure._replace(certain=schema.is_whole, absence=Absence.REMOVED), {package: span})


def _releases_with_value(setting: Setting, key: str, schema: Schema) -> Iterator[Range]:
    """A `+` may replace a null, also one that a reference leads to. A section always has a value."""
    data = None if setting.default is None else setting.default.data
    reference = re.fullmatch(r"\$\{(.*)\}", str(data))
    if setting.name == key and reference:
        for target in schema.settings.get(reference[1], ()):
            if not (both := target.releases.meet(setting.releases)).is_empty:
                yield from (span.meet(both) for span in _releases_with_value(target, target.name, schema))
    elif setting.name != key or data not in (None, trees.MANDATORY):
        yield setting.releases


def _joined(spans: Iterable[Range]) -> list[Range]:
    joined: list[Range] = []
    for span in sorted(span for span in spans if not span.is_empty):
        if joined and span.low <= joined[-1].high:
            joined[-1] = joined[-1].hull(span)
        else:
            joined.append(span)
    return joined
