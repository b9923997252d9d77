"""One run, planned in every era that the evidence allows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from analyzer.engine.compare import compare
from analyzer.engine.evidence import Evidence, weigh
from analyzer.engine.own_code import forget_lost_settings, not_followed, with_own_failures
from analyzer.findings import Absence, Failure
from analyzer.launch.model import Launch, Layout
from analyzer.logs.model import Crash
from analyzer.planning.eras import Era, Fork, explore
from analyzer.planning.errors import MISSING_SETTING
from analyzer.planning.framework import Framework, Reading
from analyzer.planning.observed import Comparison, Observed
from analyzer.planning.plan import QUANTITIES, Inputs, Plan
from analyzer.planning.setup import Setup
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


class Shortfall(NamedTuple):
    """How an era falls short of the evidence, the gravest way first. The era with the least leads."""

    leaves_crash_unexplained: bool
    disagreements: int
    # Predicted failures that the log got past, so that they cannot have stopped it.
    failures_passed: int
    # These include the comparisons that are only hints.
    differences: int
    # Settings of the launch that the era's releases lack.
    lacking_settings: int

    @property
    def against_log(self) -> Shortfall:
        """Only what the log rules out."""
        return self._replace(differences=0, lacking_settings=0)

    @property
    def against_log_and_hints(self) -> Shortfall:
        return self._replace(lacking_settings=0)


class _Eras(NamedTuple):
    evidence: Evidence
    forks: Sequence[Fork]
    scenarios: list[Scenario]
    leading: Scenario


class Prediction:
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
        self.inputs = completed_by_log(inputs, observed) if observed else inputs
        self.clues = [*clues, *(observed.clues if observed else ())]
        self._is_command_partial = _is_partial(inputs.launch)
        # The scenarios of stock code come first, newest first.
        self.evidence, self.forks, self.scenarios, self.leading = self._choose_eras(
            framework.forks(inputs.setup, observed) if forks is None else forks
        )

    @property
    def setup(self) -> Setup:
        return self.inputs.setup

    @property
    def fixed_failures(self) -> list[Failure]:
        """Those that hold whatever the era."""
        return [*self.setup.launch.failures, *self.setup.failures]

    def reading(self, implied_rows: Value | None = None) -> Reading:
        leading = self.leading
        return Reading(leading.era.copy(), self.inputs, leading.plan, self.observed, leading.comparisons, implied_rows)

    def _choose_eras(self, forks: Sequence[Fork]) -> _Eras:
        likely = [fork for fork in forks if not fork.is_fallback]
        best = self._eras(weigh(self.framework.packages, self.clues), likely)
        unpinned = [clue for clue in self.clues if clue.strength > Strength.PINNED]
        if len(unpinned) < len(self.clues) and any(shortfall := self._shortfall(best.leading).against_log):
            # The log outranks a requirements file.
            free = self._eras(weigh(self.framework.packages, unpinned), likely)
            if self._shortfall(free.leading).against_log < shortfall:
                best = free
        if forks and not likely and self.trained and best.leading.cannot_start and best.leading.disagreements:
            forked = self._eras(best.evidence, forks)
            if not forked.leading.disagreements:
                best = forked
        return best

    def _eras(self, evidence: Evidence, forks: Sequence[Fork]) -> _Eras:
        scenarios = self._explore(self.inputs, evidence.ranges, forks)
        return _Eras(evidence, forks, scenarios, min(scenarios, key=self._shortfall))

    def _explore(self, inputs: Inputs, ranges: Mapping[str, Range], forks: Sequence[Fork]) -> list[Scenario]:
        return [scenario for _, scenario in explore(ranges, forks, lambda era: self._scenario(inputs, era))]

    def explore(self, inputs: Inputs, ranges: Mapping[str, Range]) -> list[Scenario]:
        return self._explore(inputs, ranges, self.forks)

    def within(self, scenario: Scenario, inputs: Inputs) -> list[Scenario]:
        """Other inputs in a scenario's era, which they may split further."""
        forks = [scenario.era.fork._replace(sure=True)] if scenario.era.fork else []
        return self._explore(inputs, scenario.era.ranges, forks)

    def retry(self, inputs: Inputs, scenario: Scenario | None = None) -> Scenario:
        """Other inputs, in the leading era or in that of another scenario."""
        return self._scenario(inputs, (scenario or self.leading).era.copy())

    def _scenario(self, inputs: Inputs, era: Era) -> Scenario:
        plan = self.framework.plan(inputs, era)
        plan.failures = with_own_failures(inputs.setup, plan.failures)
        plan.skipped += not_followed(inputs.setup)
        if self.observed is None:
            forget_lost_settings(plan, inputs.launch)
        if (doubt := inputs.setup.doubt) and doubt.covers_failures:
            plan.failures = [one._replace(certain=False) for one in plan.failures]
        elif self._is_command_partial:
            plan.failures = [
                one._replace(certain=False) if _command_may_mend(one, inputs.launch) else one for one in plan.failures
            ]
        return Scenario(era, plan, compare(self.framework, plan, self.observed, era) if self.observed else ())

    def _shortfall(self, scenario: Scenario) -> Shortfall:
        failures = scenario.plan.failures
        shown_at = next((index for index, failure in enumerate(failures) if self.crash_showing(failure)), None)
        passed = failures if self.trained else failures[: shown_at or 0]
        return Shortfall(
            leaves_crash_unexplained=bool(self.observed and self.observed.crashes) and shown_at is None,
            disagreements=len(scenario.disagreements),
            failures_passed=len([failure for failure in passed if failure.certain]),
            differences=len([one for one in scenario.comparisons if not one.agrees]),
            lacking_settings=len([failure for failure in failures if failure.absence is not None]),
        )

    def fits_log_as_well(self, scenario: Scenario) -> bool:
        return self._shortfall(scenario).against_log_and_hints <= self._shortfall(self.leading).against_log_and_hints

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
    return launch.recipe is not None or any(
        word == HOLE and ("=" in before or not before.startswith("-")) for before, word in pairwise(words)
    )


def _command_may_mend(failure: Failure, launch: Launch) -> bool:
    """Whether it is about a setting that is left out, and that the unseen part of the command may give."""
    leaves = (leaf for value in failure.values for leaf in value.leaves())
    defaults = (*failure.values, *(leaf for leaf in leaves if leaf.key == "gpus_per_node" and launch.recipe))
    return failure.finding.rule is MISSING_SETTING or any(one.origin is Origin.DEFAULT and one.key for one in defaults)


def _shows(crash: Crash, sign: str) -> bool:
    # A terminal may have wrapped the message anywhere, and a bare assertion shows only in its source line.
    # Newer releases put backticks round the names in the same messages.
    shown = f"{crash.message} {' '.join(crash.frames[-2:])}"
    return "".join(sign.replace("`", "").split()) in "".join(shown.replace("`", "").split())


def completed_by_log(inputs: Inputs, observed: Observed) -> Inputs:
    """The inputs, with the log's values in place of those that are unknown."""
    settings, layout = inputs.settings.changed(observed.replaced_settings), inputs.layout
    missing = {
        key: value
        for key, value in observed.settings.items()
        if (not settings.given[key].known if key in settings else settings.gaps)
    }
    is_one_by_default = layout.distributed is False and layout.world_size.origin is Origin.DEFAULT
    if is_one_by_default and observed.log.highest_rank.number:
        # The log has other ranks, so something that the script does not show started them.
        layout = Layout.unknown("the number of processes")._replace(visible_gpus=layout.visible_gpus)
    if not layout.world_size.known and observed["world_size"].known:
        world = observed["world_size"].of("processes")
        is_spread = (world / layout.nodes).integer is not None and layout.nodes.data != 1
        nodes, per_node = (layout.nodes, world / layout.nodes) if is_spread else (Value(1, Origin.DEFAULT), world)
        layout = Layout.of(nodes, per_node, layout.visible_gpus, layout.distributed is not False)
    if not layout.visible_gpus.known and observed["visible_gpus"].known:
        layout = layout._replace(visible_gpus=observed["visible_gpus"])
    rows = observed["train_rows"]
    setup = replace(
        inputs.setup, settings=settings.changed(missing), layout=layout, doubt=inputs.setup.doubt or observed.doubt
    )
    return inputs._replace(setup=setup, logged_rows=rows if rows.known else inputs.logged_rows, logged=observed.facts)
