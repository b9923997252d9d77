"""One run, planned in every era that the evidence allows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise

from analyzer.engine.compare import compare
from analyzer.engine.evidence import Evidence, weigh
from analyzer.findings import Absence, Failure
from analyzer.frameworks.base import Framework
from analyzer.frameworks.checks import MISSING_SETTING
from analyzer.frameworks.eras import Era, Fork, explore
from analyzer.frameworks.observed import Comparison, Observed
from analyzer.frameworks.plan import QUANTITIES, Inputs, Plan
from analyzer.launch.model import Basis, Launch, Layout
from analyzer.logs.model import Crash
from analyzer.records import NamedTuple
from analyzer.releases import Clue, Range, Strength
from analyzer.source import HOLE
from analyzer.values import Origin, Value


class Trial(NamedTuple):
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


class Study:
    evidence: Evidence
    # Stock eras come first, newest first.
    trials: list[Trial]
    leading: Trial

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
            pinned = self.evidence, self.trials, self.leading
            self._settle(unpinned)
            if self._misses(self.leading)[:3] >= misses:
                self.evidence, self.trials, self.leading = pinned
        if observed and self.trained and self.leading.cannot_start and self.leading.disagreements and not self.forks:
            self._try_forks(framework.last_resorts(observed))

    def _try_forks(self, forks: Sequence[Fork]) -> None:
        """They are kept only if one of them reproduces the log."""
        self.forks = forks
        trials = self.explore(self.inputs, self.evidence.ranges) if forks else self.trials
        leading = min(trials, key=self._misses)
        if leading.disagreements:
            self.forks = ()
        else:
            self.trials, self.leading = trials, leading

    def _settle(self, clues: Sequence[Clue]) -> None:
        self.evidence = weigh(self.framework.packages, clues)
        self.trials = self.explore(self.inputs, self.evidence.ranges)
        self.leading = min(self.trials, key=self._misses)

    def explore(self, inputs: Inputs, ranges: Mapping[str, Range]) -> list[Trial]:
        return [trial for _, trial in explore(ranges, self.forks, lambda era: self._trial(inputs, era))]

    def within(self, trial: Trial, inputs: Inputs) -> list[Trial]:
        """Other inputs in a trial's era, which they may split further."""
        forks = [trial.era.fork._replace(sure=True)] if trial.era.fork else []
        return [found for _, found in explore(trial.era.ranges, forks, lambda era: self._trial(inputs, era))]

    def retry(self, inputs: Inputs, trial: Trial | None = None) -> Trial:
        """Other inputs, in the leading era or in that of another trial."""
        return self._trial(inputs, (trial or self.leading).era.copy())

    def _trial(self, inputs: Inputs, era: Era) -> Trial:
        plan = self.framework.plan(inputs, era)
        if self._is_command_partial:
            plan.failures = [one._replace(certain=False) if _command_may_mend(one) else one for one in plan.failures]
        return Trial(era, plan, compare(self.framework, plan, self.observed, era) if self.observed else ())

    def _misses(self, trial: Trial) -> tuple[int, ...]:
        """The ways in which an era falls short of the log (the first three) and of the settings, worst first."""
        failures = trial.plan.failures
        crashed = bool(self.observed and self.observed.crashes)
        shown_at = next((index for index, failure in enumerate(failures) if self.crash_showing(failure)), None)
        stops = sum(failure.certain for failure in failures)
        return (
            crashed and shown_at is None,
            len(trial.disagreements),
            # What the log got past cannot have stopped it.
            stops if self.trained else sum(failure.certain for failure in failures[: shown_at or 0]),
            sum(not one.agrees for one in trial.comparisons),
            sum(failure.absence is not None for failure in failures),
        )

    def fits_log_as_well(self, trial: Trial) -> bool:
        return self._misses(trial)[:4] <= self._misses(self.leading)[:4]

    def releases(self) -> dict[str, Range]:
        """The leading era, widened over the neighbouring ones that give the same answer and fit the log as well."""
        if self.leading.era.fork:
            return dict(self.evidence.ranges)
        answer = _answer(self.leading)
        stock = [trial for trial in self.trials if not trial.era.fork]
        alike = [trial.era.ranges for trial in stock if _answer(trial) == answer and self.fits_log_as_well(trial)]
        unlike = [trial.era.ranges for trial in stock if trial.era.ranges not in alike]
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
        return next((crash for crash in crashes if any(_shows(crash, sign) for sign in failure.signs)), None)


def _answer(trial: Trial) -> tuple[object, ...]:
    return trial.cannot_start, *(trial.plan[name].number for name in QUANTITIES)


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
