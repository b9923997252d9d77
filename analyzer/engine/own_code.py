"""What the project's own parser and checks say of a launch, whatever its framework."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from analyzer.findings import Failure, Finding, Skipped
from analyzer.launch.model import Launch
from analyzer.planning.plan import Plan
from analyzer.planning.setup import Setup
from analyzer.python.program import Program
from analyzer.python.rules import LEAVES_DEFAULTS, OWN_CHECK_FAILS
from analyzer.settings.flags import read_flags
from analyzer.settings.hydra.store import ConfigSettings
from analyzer.settings.rules import MISSING_SETTING, UNKNOWN_SETTING
from analyzer.shell.model import is_document
from analyzer.source import HOLE
from analyzer.values import Origin, Value

# `--vendor VENDOR`, as a usage line has it.
_USAGE = re.compile(r"(?i)^--(\w+)[ =](?-i:(?=[A-Z_]+$))\1$")


def _program_to_judge(setup: Setup) -> Program | None:
    """A framework that composes a Hydra config has checked the overrides itself."""
    program = setup.program
    if program and isinstance(setup.settings, ConfigSettings):
        return program._replace(failures=(), findings=(), schema=None)
    return program


def _is_among(finding: Finding, others: Iterable[Finding]) -> bool:
    if not finding.locations:
        return False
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
    """The project's own failures, and then those of its framework that they do not repeat or overrule."""
    program = _program_to_judge(setup)
    if program is None:
        return list(predicted)
    own = _own_failures(setup, program) if program.failures or program.checks else []
    if setup.launch.command.takes_more_arguments:
        own, predicted = ([one for one in some if not _rests_on_default(one)] for some in (own, predicted))
    # The framework's finding has the sums and the edits. The project's own check shows that its copy does stop there.
    confirming = [one for one in own if one.certain]
    predicted = [
        one._replace(certain=True) if any(_is_same_stop(check, one) for check in confirming) else one
        for one in predicted
    ]
    own = [one for one in own if not any(_is_same_stop(one, other) for other in (*setup.failures, *predicted))]
    findings = [one.finding for one in own]
    stock = (one for one in predicted if not _is_among(one.finding, findings) and not _is_declared(one, program))
    return [*own, *stock]


def _is_same_stop(own: Failure, predicted: Failure) -> bool:
    """Whether a check in the project's code has the framework's message, or blames the same words first."""
    if own.finding.rule is not OWN_CHECK_FAILS:
        return False
    has_message = any(sign in text for sign in predicted.signatures for text in own.signatures)
    place = own.finding.locations[0].span
    return has_message or any(at.span.overlaps(place) for at in predicted.finding.locations[:1])


def _own_failures(setup: Setup, program: Program) -> list[Failure]:
    from analyzer.python.stops import failures

    changed = {key: value for key, value in setup.settings.given.items() if value.origin is Origin.GIVEN}
    own = [*program.failures, *failures(program.checks, changed, setup.layout)]
    # A defect in the command's layout has its own finding, and what follows from it is no second fault.
    command = setup.launch.command
    stray = {word.span for defect in command.defects for word in defect.stray}
    # A page often shows only the flags that it is about, and a Python file that is given alone has none.
    is_in_part = is_document(command.span.path) or command.span.path.endswith(".py")
    if is_in_part or command.takes_more_arguments or any(defect.lost for defect in command.defects):
        own = [one for one in own if not _is_about_absence(one)]
    own = [one for one in own if not _is_about_placeholder(one)]
    fixed = [one.finding for one in (*setup.launch.failures, *setup.failures)]
    return [one for one in own if not _is_among(one.finding, fixed) and one.finding.locations[0].span not in stray]


def _is_about_placeholder(failure: Failure) -> bool:
    """A placeholder to fill in has a warning of its own."""
    spans = [location.span for location in failure.finding.locations]
    written = [span.text[span.column - 1 : span.end_column - 1] for span in spans]
    has_split = any(re.search(r"(?i)[\"']path to ", span.text) for span in spans)
    return has_split or any(_USAGE.match(text) or re.search(r"(?i)path[-_/]to[-_/]", text) for text in written)


def _is_declared(failure: Failure, program: Program) -> bool:
    """Whether a table lacks a flag that the project's own parser declares. A trainer's config is another matter."""
    is_lacking = failure.finding.rule is UNKNOWN_SETTING and not program.calls
    return is_lacking and program.schema is not None and failure.finding.subject in program.schema


def not_followed(setup: Setup) -> list[Skipped]:
    """Says so if the entry script is not at hand, or was not followed to its end."""
    launch = setup.launch
    if setup.program is not None or not launch.program.text.endswith(".py"):
        reasons = list(setup.program.gaps) if setup.program else []
    else:
        from analyzer.python.sources import why_unreadable

        reasons = launch.workspace.files.cached(
            ("unreadable entry", launch.program), lambda: why_unreadable(launch.program, launch.workspace)
        ) or [f"{launch.program.text}, which was not found".replace(HOLE, "…")]
    return [Skipped(OWN_CHECK_FAILS.name, reason) for reason in reasons[:1]]


def is_own(setup: Setup, failure: Failure) -> bool:
    """Whether it rests on the project's code at hand, and not on a framework's stock code."""
    program = setup.program
    is_refused = program is not None and any(one.finding == failure.finding for one in program.failures)
    return is_refused or failure.finding.rule is OWN_CHECK_FAILS


def _rests_on_default(failure: Failure) -> bool:
    """Whether a flag of the project's parser is at fault that the command leaves out, and `"$@"` may give."""
    leaves = (leaf for value in failure.values for leaf in value.leaves() if leaf.origin is Origin.DEFAULT)
    return any(span.path.endswith(".py") for leaf in leaves for span in leaf.spans)


def _is_about_absence(failure: Failure) -> bool:
    """Whether further arguments would mend it: it is about a missing flag, or rests on nothing in the launch."""
    return failure.finding.rule is MISSING_SETTING or failure.finding.locations[0].label == LEAVES_DEFAULTS


def forget_lost_settings(plan: Plan, launch: Launch) -> None:
    """A stray blank stops most parsers, so the defaults of the flags that it cuts off describe no run."""
    lost = [word for defect in launch.command.defects if defect.stray for word in defect.lost]
    flags = {flag.key: flag.spelling for flag in read_flags(lost, {}).flags} if lost else {}
    for name, value in plan.quantities.items() if flags else ():
        if cut := [flags[leaf.key] for leaf in value.leaves() if leaf.key in flags]:
            plan.quantities[name] = Value.unknown(f"{cut[0]}, which the command loses", unit=value.unit)
