"""Judges one given setting in every range of releases that its declarations tell apart."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby, pairwise, product
from typing import NamedTuple

from analyzer.findings import Absence, Finding
from analyzer.releases import FIRST, FUTURE, Range, release, spell
from analyzer.settings.checker import wording
from analyzer.settings.checker.values import Objection
from analyzer.settings.checker.verdict import Refusal
from analyzer.settings.checker.wording import Given
from analyzer.settings.rules import UNKNOWN_SETTING
from analyzer.settings.schema import Schema, Setting, is_in_every_release
from analyzer.settings.typos import near_misses, suggestions

_MOST_APART = 3
Judge = Callable[[Setting], Objection | None]


class _Outcome(NamedTuple):
    is_declared: bool
    objection: Objection | None = None


class _Period(NamedTuple):
    releases: Mapping[str, Range]
    outcome: _Outcome


def check_declared(
    given: Given, schema: Schema, exact: Sequence[Setting], longer: Sequence[Setting], judge: Judge
) -> Iterator[Refusal]:
    """`exact` declare the name as it is typed. `longer` are those that it abbreviates where none of `exact` holds."""
    periods = _periods(exact, longer, judge)
    objections = [period.outcome.objection for period in periods if period.outcome.is_declared]
    if objections and objections[-1] and all(objections):
        yield Refusal(wording.invalid(given, schema, objections[-1]))
        periods = [period for period in periods if not period.outcome.is_declared]
    for releases, outcome in periods:
        if outcome.objection:
            yield _refused_value(given, schema, outcome.objection, releases)
        elif not outcome.is_declared and not schema.ignores_unknown:
            yield from _lacking(given, schema, exact or longer, releases)


def check_unknown(
    given: Given, schema: Schema, known: Collection[str], written: Collection[str]
) -> Iterator[Refusal | Finding]:
    """`known` are the names that it may have meant, and `written` all that the launch gives."""
    # Who gives both names means two settings.
    near = [name for name in near_misses(given.spelling, known) if name not in written]
    if schema.ignores_unknown:
        if near:
            yield wording.ignored(given, schema, near)
    elif near or schema.is_whole:
        failure = wording.unknown(given, schema, near or suggestions(given.spelling, known), is_typo=bool(near))
        yield Refusal(failure, is_foreign=not near)


def needs_release(given: Given, schema: Schema, package: str, since: str) -> Refusal:
    """For what older releases refuse although no declaration says so, such as a way to spell flags."""
    failure = wording.too_new(given, schema, Setting(given.key, package=package, added=since))
    return Refusal(failure, {package: Range(high=release(since))})


def grouped(found: Iterable[Refusal | Finding]) -> Iterator[Refusal | Finding]:
    """Many settings that one release added or removed are one cause."""
    groups: dict[object, list[Refusal]] = {}
    for one in found:
        if isinstance(one, Refusal) and one.failure.absence and one.failure.finding.rule is UNKNOWN_SETTING:
            why = one.failure.finding.message.partition(" ")[2]
            groups.setdefault((why, *one.releases.items()), []).append(one)
        else:
            yield one
    for group in groups.values():
        if len(group) > _MOST_APART:
            yield group[0]._replace(failure=wording.together([one.failure for one in group]))
        else:
            yield from group


def _periods(exact: Sequence[Setting], longer: Sequence[Setting], judge: Judge) -> list[_Period]:
    if is_in_every_release(exact) and not any(map(judge, exact)):
        return []
    boundaries: dict[str, set[tuple[int, int, int]]] = {}
    for setting in (*exact, *longer):
        if setting.releases != Range():
            boundaries.setdefault(setting.package, {FIRST, FUTURE}).update(setting.releases)
    axes = [[Range(*ends) for ends in pairwise(sorted(points))] for points in boundaries.values()]
    cells = [dict(zip(boundaries, ranges, strict=True)) for ranges in product(*axes)]
    periods = [_Period(cell, _outcome(_held(exact, cell), _held(longer, cell), judge)) for cell in cells]
    for package in boundaries:
        periods = _merged(periods, package)
    return periods


def _held(settings: Sequence[Setting], cell: Mapping[str, Range]) -> list[Setting]:
    return [one for one in settings if not one.releases.meet(cell.get(one.package, Range())).is_empty]


def _outcome(exact: Sequence[Setting], longer: Sequence[Setting], judge: Judge) -> _Outcome:
    if exact or len({setting.name for setting in longer}) == 1:
        return _Outcome(True, judge((exact or longer)[-1]))
    return _Outcome(False)


def _merged(periods: list[_Period], package: str) -> list[_Period]:
    """Joins the periods that have one outcome and differ only in neighbouring releases of this package."""

    def others(period: _Period) -> list[tuple[str, Range]]:
        return [(name, span) for name, span in period.releases.items() if name != package]

    merged: list[_Period] = []
    ordered = sorted(periods, key=lambda period: (others(period), period.releases[package]))
    for _, row in groupby(ordered, key=others):
        previous: Range | None = None
        for period in row:
            span = period.releases[package]
            if previous and previous.high == span.low and merged[-1].outcome == period.outcome:
                span = merged.pop().releases[package].hull(span)
            merged.append(period._replace(releases={**period.releases, package: span}))
            previous = span
    return merged


def _bounded(releases: Mapping[str, Range]) -> dict[str, Range]:
    return {package: span for package, span in releases.items() if span != Range()}


def _refused_value(given: Given, schema: Schema, objection: Objection, releases: Mapping[str, Range]) -> Refusal:
    bounded = _bounded(releases)
    package, span = next(iter(bounded.items()))
    is_too_new = span.low == FIRST
    when = f"before {package} {spell(span.high)}" if is_too_new else f"from {package} {spell(span.low)}"
    failure = wording.invalid(given, schema, objection, when)
    return Refusal(failure._replace(absence=Absence.TOO_NEW if is_too_new else Absence.REMOVED), bounded)


def _lacking(
    given: Given, schema: Schema, declared: Sequence[Setting], releases: Mapping[str, Range]
) -> Iterator[Refusal]:
    bounded = _bounded(releases)
    dated = [(setting, bounded[setting.package]) for setting in declared if setting.package in bounded]
    gone = [setting for setting, span in dated if setting.releases.high <= span.low]
    coming = [setting for setting, span in dated if setting.releases.low >= span.high]
    if gone:
        yield Refusal(wording.removed(given, schema, max(gone, key=lambda one: one.releases.high)), bounded)
    elif coming:
        yield Refusal(wording.too_new(given, schema, coming[0]), bounded)
    else:
        flags = dict.fromkeys(schema.spellings(setting)[0] for setting in _held(declared, bounded))
        failure = wording.ambiguous(given, schema, list(flags))
        yield Refusal(failure._replace(absence=Absence.REMOVED if bounded else None), bounded)
