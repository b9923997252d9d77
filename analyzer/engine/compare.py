"""Compares a plan with what a log shows."""

from __future__ import annotations

import math
from collections.abc import Iterator

from analyzer.planning.eras import Era
from analyzer.planning.framework import Framework
from analyzer.planning.observed import Comparison, Observed
from analyzer.planning.plan import QUANTITIES, Plan
from analyzer.settings.store import as_number
from analyzer.values import Origin, Value

# These matter most to a reader, so they come first.
_FIRST = ("total_steps", "steps_per_epoch", "last_step")


def compare(framework: Framework, plan: Plan, observed: Observed, era: Era) -> list[Comparison]:
    """A framework's own comparison takes the place of the plain one of the same name."""
    found = (*_quantities(plan, observed), *_settings(plan, observed), *framework.compare(plan, observed, era))
    kept = (one for one in {one.name: one for one in found}.values() if not _rests_on(one.planned, one.logged))
    return sorted(kept, key=lambda one: _FIRST.index(one.name) if one.name in _FIRST else len(_FIRST))


def _quantities(plan: Plan, observed: Observed) -> Iterator[Comparison]:
    for name, logged in observed.quantities.items():
        planned = plan[name]
        if name != "train_rows" and planned.number is not None:
            yield Comparison(name, planned, logged, _are_equal(planned, logged), plan.label(name))
    total, last = plan["total_steps"], observed["last_step"]
    has_own_total = (
        observed["total_steps"].known or observed["steps_per_epoch"].known or observed.resumed_at is not None
    )
    if total.number is not None and last.number is not None and last.number > total.number and not has_own_total:
        yield Comparison("last_step", total, last, False, "steps")


def _settings(plan: Plan, observed: Observed) -> Iterator[Comparison]:
    for key, logged in observed.settings.items():
        if key not in plan.settings and key not in plan.settings.defaulted:
            continue
        planned = plan.settings.get(key)
        if not planned.known or planned.origin is Origin.OBSERVED:
            continue
        # An entry script may set what the launch leaves at its default.
        certain = key in plan.settings
        # A fork has defaults of its own. Ours are held against the log only where a sum rests on them.
        decisive = certain or bool(planned.spans) or _is_in_sums(plan, key)
        if isinstance(logged.data, bool):
            if (switch := plan.settings.switch(key)) is not None and switch != logged.data:
                yield Comparison(key, planned, logged, False, key, decisive, certain)
        elif (planned := as_number(planned)).known and (logged := as_number(logged)).known:
            yield Comparison(key, planned, logged, _are_equal(planned, logged), key, decisive, certain)


def _is_in_sums(plan: Plan, key: str) -> bool:
    return any(leaf.key == key for name in QUANTITIES for leaf in plan[name].leaves())


def _are_equal(planned: Value, logged: Value) -> bool:
    return math.isclose(planned.number or 0, logged.number or 0, rel_tol=1e-12)


def _rests_on(planned: Value, logged: Value) -> bool:
    """A plan that took an input from a line of the log cannot be checked against that line."""
    return any(leaf.origin is Origin.OBSERVED and leaf.spans[:1] == logged.spans[:1] for leaf in planned.leaves())
