"""What the project's own parser and checks say of a launch, whatever its framework."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from analyzer.findings import Failure, Finding
from analyzer.planning.setup import Setup
from analyzer.python.program import Program
from analyzer.python.rules import OWN_CHECK_FAILS
from analyzer.settings.hydra.store import ConfigSettings
from analyzer.settings.rules import MISSING_SETTING
from analyzer.values import Origin


def _program_to_judge(setup: Setup) -> Program | None:
    """A framework that composes a Hydra config has checked the overrides itself."""
    return None if isinstance(setup.settings, ConfigSettings) else setup.program


def _is_among(finding: Finding, others: Iterable[Finding]) -> bool:
    place = finding.locations[0].span
    return any(
        other.rule is finding.rule is MISSING_SETTING
        or (other.locations and other.locations[0].span.overlaps(place) and other.subject == finding.subject)
        for other in others
    )


def own_findings(setup: Setup) -> list[Finding]:
    program = _program_to_judge(setup)
    return [one for one in program.findings if not _is_among(one, setup.findings)] if program else []


def with_own_failures(setup: Setup, predicted: Sequence[Failure]) -> list[Failure]:
    """The project's own failures, and then those of its framework that they do not repeat."""
    program = _program_to_judge(setup)
    if program is None or not (program.failures or program.checks):
        return list(predicted)
    from analyzer.python.stops import failures

    changed = {key: value for key, value in setup.settings.given.items() if value.origin is Origin.GIVEN}
    own = [*program.failures, *failures(program.checks, changed, setup.layout)]
    command = setup.launch.command
    if command.takes_more_arguments or any(defect.lost for defect in command.defects):
        own = [one for one in own if not _is_about_absence(one)]
    fixed = [one.finding for one in (*setup.launch.failures, *setup.failures)]
    own = [one for one in own if not _is_among(one.finding, fixed)]
    return [*own, *(one for one in predicted if not _is_among(one.finding, (each.finding for each in own)))]


def is_own(setup: Setup, failure: Failure) -> bool:
    """Whether it rests on the project's code at hand, and not on a framework's stock code."""
    program = setup.program
    is_refused = program is not None and any(one.finding == failure.finding for one in program.failures)
    return is_refused or failure.finding.rule is OWN_CHECK_FAILS


def _is_about_absence(failure: Failure) -> bool:
    """Whether further arguments would mend it: it is about a missing flag, or rests on nothing in the launch."""
    return failure.finding.rule is MISSING_SETTING or failure.finding.locations[0].span.path.endswith(".py")
