"""The settings with which a changed run starts at the effective batch size that it had, or at the nearest one."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping
from fractions import Fraction
from typing import NamedTuple

from analyzer.engine.changes import variables
from analyzer.engine.prediction import Prediction
from analyzer.engine.suggest import Change, Suggestion, divisors, identity, is_layout, plans_with
from analyzer.planning.plan import Plan
from analyzer.values import Value

# How many values of the batch are tried on each side of the wanted one.
_REACH = 64
# Where the batch is a setting of its own, one this near the wanted size is preferred to other per-device sizes.
_NEAR_ENOUGH = Fraction(1, 10)
_MOST_FOLLOWERS = 6

Changes = Mapping[str, int]


class _Attempt(NamedTuple):
    batch: Fraction
    per_device: int
    changes: Changes


class _Cost(NamedTuple):
    """What speaks against an attempt, the gravest first."""

    enlarges_forward_pass: bool
    is_slow_or_far: bool
    distance: Fraction
    per_device_change: int
    # Of two that are equally near, the smaller batch is taken.
    batch: Fraction


def keep_batch(prediction: Prediction, before: Plan, fixed: Collection[str] = ()) -> Suggestion | None:
    """None if nothing near starts. `fixed` are the settings that the user has chosen."""
    search = _Search(prediction, before, fixed)
    for attempt in search.attempts():
        if kept := search.started(attempt):
            return kept
    return None


class _Search:
    def __init__(self, prediction: Prediction, before: Plan, fixed: Collection[str]) -> None:
        self._prediction = prediction
        self._plan = plan = prediction.leading.plan
        self._wanted = Fraction(before["samples_per_step"].number or 0)
        self._uneven_splits = before.uneven_splits
        self._group_size = before["group_size"].integer or 1
        # No size mends these.
        self._unrelated = {identity(one) for one in before.failures if not variables(*one.values)}
        # A plan that fails may stop short of its sums, so the earlier one says which settings make the batch.
        factors = variables(before["samples_per_step"])
        self._fixed = {*fixed, *variables(before["group_size"])}
        self._per_device = next(iter(variables(before["micro_batch_size"])), "")
        self._is_product = self._per_device in factors
        wholes = factors.keys() | {key for key in variables(before["updates_per_step"]) if "batch" in key}
        if self._is_product:
            wholes = set(variables(before["grad_accumulation_steps"]))
        sizes = {key: plan.settings.number(key).integer for key in sorted(wholes - self._fixed - {self._per_device})}
        # They are scaled together, so that the optimizer updates per step stay as they are.
        self._sizes = {key: size for key, size in sizes.items() if size and size > 0 and not is_layout(prediction, key)}

    def attempts(self) -> list[_Attempt]:
        """Best first: the same batch, then the nearest. A larger forward pass comes last, as it may not fit."""
        batch = self._plan["samples_per_step"].number
        present = self._plan.settings.number(self._per_device).integer if self._per_device else 1
        if not batch or not self._wanted or not present:
            return []
        sizes: tuple[int, ...] = (present,)
        if self._per_device and self._per_device not in self._fixed:
            # A forward pass may have to hold whole groups of generations.
            larger = {2 * present, 4 * present, *(size for size in divisors(self._group_size) if size > present)}
            sizes = (*range(min(present, 4 * _REACH), 0, -1), *sorted(larger))
        attempts = [
            attempt
            for size in sizes
            for attempt in self._scaled(Fraction(batch) * (Fraction(size, present) if self._is_product else 1), size)
        ]
        return sorted(attempts, key=lambda attempt: self._cost(attempt, present))

    def _scaled(self, batch: Fraction, per_device: int) -> Iterator[_Attempt]:
        own = {self._per_device: per_device} if self._per_device else {}
        if not self._sizes:
            yield _Attempt(batch, per_device, own)
            return
        unit = math.gcd(*self._sizes.values())
        ideal = round(unit * self._wanted / batch)
        for new in range(max(1, ideal - _REACH), ideal + _REACH + 1):
            sizes = {key: size // unit * new for key, size in self._sizes.items()}
            yield _Attempt(batch * new / unit, per_device, own | sizes)

    def _cost(self, attempt: _Attempt, present: int) -> _Cost:
        distance = abs(attempt.batch - self._wanted) / self._wanted
        # A much smaller forward pass slows the run, which only the very same batch is worth.
        least = present / 2 if self._is_product else present
        is_comfortable = distance == 0 or (attempt.per_device >= least and distance <= _NEAR_ENOUGH)
        return _Cost(
            enlarges_forward_pass=attempt.per_device > present,
            is_slow_or_far=not is_comfortable,
            distance=distance,
            per_device_change=abs(attempt.per_device - present),
            batch=attempt.batch,
        )

    def started(self, attempt: _Attempt) -> Suggestion | None:
        changes = dict(attempt.changes)
        plan, stops = self._try(changes)
        for _ in range(_MOST_FOLLOWERS):
            if not stops or not (follower := self._follower(changes, plan, stops)):
                break
            changes |= follower
            plan, stops = self._try(changes)
        if stops or plan.uneven_splits > self._uneven_splits or plan["samples_per_step"].number != attempt.batch:
            return None
        settings = ((self._plan.settings.number(key), new) for key, new in changes.items())
        return Suggestion(tuple(Change(setting, new) for setting, new in settings if setting.number != new), plan)

    def _try(self, changes: Changes) -> tuple[Plan, dict[object, tuple[Value, ...]]]:
        """The plan, and the values at fault in each failure."""
        plans = plans_with(self._prediction, ((self._plan.settings.number(key), new) for key, new in changes.items()))
        failures = (one for plan in plans for one in plan.failures if one.absence is None)
        return plans[0], {identity(one): one.values for one in failures if identity(one) not in self._unrelated}

    def _follower(self, changes: Changes, plan: Plan, stops: Mapping[object, tuple[Value, ...]]) -> Changes | None:
        """A further setting that must follow: a copy in DeepSpeed's config, or a size that no longer divides."""
        names = ("micro_batch_size", "grad_accumulation_steps", "samples_per_step")
        copies = [plan[name].integer or 1 for name in names]
        stop, values = next(iter(stops.items()))
        for key, setting in variables(*values).items():
            if key not in changes and key not in self._fixed and not is_layout(self._prediction, key):
                for new in dict.fromkeys((*reversed(divisors(setting.integer or 1)), *copies)):
                    if new != setting.integer and self._try({**changes, key: new})[1].keys() <= stops.keys() - {stop}:
                        return {key: new}
        return None
