"""One run, planned in every era that the evidence allows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from analyzer.engine.compare import compare
from analyzer.engine.evidence import Evidence, weigh
from analyzer.findings import Absence, Failure
from analyzer.launch.model import Basis, Launch, Layout
from analyzer.logs.model import Crash
from analyzer.planning.eras import Era, Fork, explore
from analyzer.planning.errors import MISSING_SETTING
from analyzer.planning.framework import Framework
from analyzer.planning.observed import Comparison, Observed
from analyzer.planning.plan import QUANTITIES, Inputs, Plan
from analyzer.releases import Clue, Range, Strength
from analyzer.source import HOLE
from analyzer.values import Origin, Value


class Scenario(NamedTuple):
    """A run in one era."""

    era: Era
    plan: Plan
    comparisons: Sequence[Comparison]

    @property
    def disagreements(self) -> list[Comparison]:
        return [one for one in self.comparisons if one.decisive and not one.agrees]

    @property
    def cannot_start(self) -> bool:
        return any(failure.certain or failure.absence is Absence.TOO_NEW for failure in self.plan.failures)


class Prediction:
    evidence: Evidence
    # Stock eras come first, newest first.
    scenarios: list[Scenario]
    leading: Scenario

    def __init__(
        self,
        framework: Framework,
        inputs: Inputs,
        observed: Observed | None,
        clues: Sequence[Clue],
        forks: Sequence[Fork] | None = None,
    ) -> None:
        self.framework = framework
        self.observed = observed
        self._is_command_partial = _is_partial(framework.launch)
        self.inputs = _completed(inputs, observed) if observed else inputs
        self.forks = framework.forks(observed) if forks is None else forks
        self.clues = [*clues, *(observed.clues if observed else ())]
        self._settle(self.clues)
        unpinned = [clue for clue in self.clues if clue.strength > Strength.PINNED]
        if len(unpinned) < len(self.clues) and any(misses := self._misses(self.leading)[:3]):
            # The log outranks a requirements file.
            pinned = self.evidence, self.scenarios, self.leading
            self._settle(unpinned)
            if self._misses(self.leading)[:3] >= misses:
                self.evidence, self.scenarios, self.leading = pinned
        if observed and self.trained and self.leading.cannot_start and self.leading.disagreements and not self.forks:
            self._try_forks(framework.last_resorts(observed))

    def _try_forks(self, forks: Sequence[Fork]) -> None:
        """They are kept only if one of them reproduces the log."""
        self.forks = forks
        scenarios = self.explore(self.inputs, self.evidence.ranges) if forks else self.scenarios
        leading = min(scenarios, key=self._misses)
        if leading.disagreements:
            self.forks = ()
        else:
            self.scenarios, self.leading = scenarios, leading

    def _settle(self, clues: Sequence[Clue]) -> None:
        self.evidence = weigh(self.framework.packages, clues)
        self.scenarios = self.explore(self.inputs, self.evidence.ranges)
        self.leading = min(self.scenarios, key=self._misses)

    def explore(self, inputs: Inputs, ranges: Mapping[str, Range]) -> list[Scenario]:
        return [scenario for _, scenario in explore(ranges, self.forks, lambda era: self._scenario(inputs, era))]

    def within(self, scenario: Scenario, inputs: Inputs) -> list[Scenario]:
        """Other inputs in a scenario's era, which they may split further."""
        forks = [scenario.era.fork._replace(sure=True)] if scenario.era.fork else []
        return [found for _, found in explore(scenario.era.ranges, forks, lambda era: self._scenario(inputs, era))]

    def retry(self, inputs: Inputs, scenario: Scenario | None = None) -> Scenario:
        """Other inputs, in the leading era or in that of another scenario."""
        return self._scenario(inputs, (scenario or self.leading).era.copy())

    def _scenario(self, inputs: Inputs, era: Era) -> Scenario:
        plan = self.framework.plan(inputs, era)
        if self._is_command_partial:
            plan.failures = [one._replace(certain=False) if _command_may_mend(one) else one for one in plan.failures]
        return Scenario(era, plan, compare(self.framework, plan, self.observed, era) if self.observed else ())

    def _misses(self, scenario: Scenario) -> tuple[int, ...]:
        """The ways in which an era falls short of the log (the first three) and of the settings, worst first."""
        failures = scenario.plan.failures
        crashed = bool(self.observed and self.observed.crashes)
        shown_at = next((index for index, failure in enumerate(failures) if self.crash_showing(failure)), None)
        stops = sum(failure.certain for failure in failures)
        return (
            crashed and shown_at is None,
            len(scenario.disagreements),
            # What the log got past cannot have stopped it.
            stops if self.trained else sum(failure.certain for failure in failures[: shown_at or 0]),
            sum(not one.agrees for one in scenario.comparisons),
            sum(failure.absence is not None for failure in failures),
        )

    def fits_log_as_well(self, scenario: Scenario) -> bool:
        return self._misses(scenario)[:4] <= self._misses(self.leading)[:4]

    def releases(self) -> dict[str, Range]:
        """The leading era, widened over the neighbouring ones that give the same answer and fit the log as well."""
        if self.leading.era.fork:
            return dict(self.evidence.ranges)
        answer = _answer(self.leading)
        stock = [scenario for scenario in self.scenarios if not scenario.era.fork]
        alike = [
            scenario.era.ranges for scenario in stock if _answer(scenario) == answer and self.fits_log_as_well(scenario)
        ]
        unlike = [scenario.era.ranges for scenario in stock if scenario.era.ranges not in alike]
        widened = dict(self.leading.era.ranges)
        for name in widened:
            for other in alike:
                hull = widened | {name: widened[name].hull(other[name])}
                if all(any(hull[key].meet(ranges[key]).is_empty for key in hull) for ranges in unlike):
                    widened = hull
        return widened

    @property
    def trained(self) -> bool:
        return bool(self.observed and self.observed.trained)

    def crash_showing(self, failure: Failure) -> Crash | None:
        crashes = self.observed.crashes if self.observed else ()
        return next((crash for crash in crashes if any(_shows(crash, sign) for sign in failure.signatures)), None)


def _answer(scenario: Scenario) -> tuple[object, ...]:
    return scenario.cannot_start, *(scenario.plan[name].number for name in QUANTITIES)


def _is_partial(launch: Launch) -> bool:
    """Whether the command is unseen, or has an unknown word after a whole setting, which may be further settings."""
    words = (word.text for word in launch.arguments)
    return launch.basis is Basis.RECIPE or any(
        word == HOLE and ("=" in before or not before.startswith("-")) for before, word in pairwise(words)
    )


def _command_may_mend(failure: Failure) -> bool:
    """Whether it is about a setting that is left out, and that the unseen part of the command may give."""
    return failure.finding.rule is MISSING_SETTING or any(
        value.origin is Origin.DEFAULT and value.key for value in failure.values
    )


def _shows(crash: Crash, sign: str) -> bool:
    # A terminal may have wrapped the message anywhere, and a bare assertion shows only in its source line.
    return "".join(sign.split()) in "".join(f"{crash.message} {' '.join(crash.frames[-2:])}".split())


def _completed(inputs: Inputs, observed: Observed) -> Inputs:
    """The inputs, with the log's values in place of those that are unknown."""
    settings, layout = inputs.settings, inputs.layout
    missing = {
        key: value
        for key, value in observed.settings.items()
        if (not settings.given[key].known if key in settings else settings.gaps)
    }
    if not layout.world_size.known and observed["world_size"].known:
        world = observed["world_size"].of("processes")
        is_spread = (world / layout.nodes).integer is not None and layout.nodes.data != 1
        nodes, per_node = (layout.nodes, world / layout.nodes) if is_spread else (Value(1, Origin.DEFAULT), world)
        layout = Layout.of(nodes, per_node, layout.visible_gpus, layout.distributed is not False)
    if not layout.visible_gpus.known and observed["visible_gpus"].known:
        layout = layout._replace(visible_gpus=observed["visible_gpus"])
    rows = observed["train_rows"]
    return inputs._replace(
        settings=settings.changed(missing), layout=layout, logged_rows=rows if rows.known else inputs.logged_rows
    )
