"""Predicted failures to findings. How sure each is depends on the other eras and on the log."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

from analyzer.diagnosis.stated_releases import is_ruled_out
from analyzer.diagnosis.wording import name_edits, name_effects, name_eras, setting_name
from analyzer.engine.own_code import is_own
from analyzer.engine.prediction import Prediction, Scenario
from analyzer.engine.suggest import identity, lifting_era, suggest
from analyzer.findings import Absence, Example, Failure, Finding, Location, Rule, Severity, Suggested, listed
from analyzer.launch.checks.flag_typos import MISTYPED_FLAG
from analyzer.planning.eras import describe
from analyzer.planning.errors import BATCH_NOT_DIVISIBLE, GRPO, INVALID_VALUE, UNKNOWN_SETTING
from analyzer.releases import Range
from analyzer.settings.placeholders import PLACEHOLDER, variables_to_fill
from analyzer.settings.rules import MISSING_SETTING
from analyzer.shell.checks.environment import is_supplied
from analyzer.shell.model import Word
from analyzer.values import Origin, Value

FAILURE_OVERRULED = Rule(
    "failure-overruled",
    Severity.NOTE,
    "The log shows training where the script should have failed",
    "The log outranks the prediction. The run used a fork or another release, or the script was edited since; the "
    "next launch of this script on stock code will stop.",
    fires=Example(f"{GRPO} --num_generations 8", log="  2%|▏    | 2/100 [00:10<08:10,  5.00s/it]"),
    quiet=Example(f"{GRPO} --num_generations 3", log="  2%|▏    | 2/100 [00:10<08:10,  5.00s/it]"),
)

Judged = tuple[Failure, Finding]


def judge_failures(prediction: Prediction, fixed: Sequence[Failure], suggests: bool) -> list[Judged]:
    """The leading era's failures, and `fixed`, those that hold whatever the era, each with its finding."""
    predicted = {identity(failure): failure for failure in reversed([*fixed, *prediction.leading.plan.failures])}
    failures = [failure for failure in reversed(predicted.values()) if _is_supported(prediction, failure)]
    shown = [failure for failure in failures if prediction.crash_showing(failure)]
    if prediction.trained and not shown:
        return _overruled(prediction, [failure for failure in failures if failure.certain])
    always = {identity(failure) for failure in fixed}
    errors = {identity(failure) for failure in (*shown, *_sure_failures(prediction, failures, always, bool(shown)))}
    judged = [
        (failure, _finding(prediction, failure, identity(failure) in errors, always, suggests)) for failure in failures
    ]
    return _with_absences_joined(_with_placeholders_joined(prediction, judged))


def _sure_failures(
    prediction: Prediction, failures: Sequence[Failure], always: set[tuple[str, str]], log_shows_one: bool
) -> list[Failure]:
    """Those that hold in every era. Where each era stops on a different one, the first stands for them all."""
    certain = [failure for failure in failures if failure.certain and not _caller_may_mend(prediction, failure)]
    if not _is_checked(prediction):
        return [failure for failure in certain if identity(failure) in always]
    sure = [failure for failure in certain if identity(failure) in always or _holds_everywhere(prediction, failure)]
    if not sure and not log_shows_one and all(scenario.cannot_start for scenario in prediction.scenarios):
        return certain[:1]
    return sure


def other_eras(prediction: Prediction) -> Iterator[Finding]:
    """What would stop a launch that starts in the leading era: a warning for newer releases that it may meet."""
    if _has_started(prediction) or prediction.leading.cannot_start:
        return
    known = set(map(identity, prediction.leading.plan.failures))
    stock = [scenario for scenario in prediction.scenarios if not scenario.era.fork]
    rank = next((index for index, scenario in enumerate(stock) if scenario is prediction.leading), 0)
    newer, older = _new_failures(prediction, stock[:rank], known), _new_failures(prediction, stock[rank + 1 :], known)
    of_newer = _severity_for_newer(prediction, stock[:rank], known) if newer else Severity.NOTE
    if removed := [failure for failure in reversed(newer) if failure.absence is Absence.REMOVED]:
        yield _rejected_by_newer(prediction, removed)._replace(severity=of_newer)
    yield from _first_stop(prediction, newer, of_newer)
    yield from _first_stop(prediction, older, Severity.NOTE)


def _has_started(prediction: Prediction) -> bool:
    """A log that got this far shows the release that is in use, and what others would do is beside the point."""
    observed = prediction.observed
    return bool(observed and (observed.trained or observed.crashes or observed.bar or observed.settings))


def _severity_for_newer(prediction: Prediction, newer: Sequence[Scenario], known: set[tuple[str, str]]) -> Severity:
    """Only a note where the repository shows that it uses none of the releases that fail."""
    launch, leading = prediction.setup.launch, prediction.leading.era
    in_reach = [one for one in newer if one.plan.failures and not is_ruled_out(launch, one.era, leading)]
    return Severity.WARNING if _new_failures(prediction, in_reach, known) else Severity.NOTE


def _first_stop(prediction: Prediction, failures: Sequence[Failure], severity: Severity) -> Iterator[Finding]:
    for failure in [failure for failure in failures if failure.certain and not failure.absence][:1]:
        eras = name_eras(prediction, _failing(prediction, failure)) or "some releases"
        finding = _located(prediction, failure)
        yield finding._replace(
            severity=severity,
            message=f"with {eras} the launch would stop: {finding.message}",
            help=(_version_hint(prediction),),
        )


def _new_failures(prediction: Prediction, scenarios: Sequence[Scenario], known: set[tuple[str, str]]) -> list[Failure]:
    found: dict[tuple[str, str], Failure] = {}
    for scenario in scenarios:
        if not any(failure.absence is Absence.TOO_NEW for failure in scenario.plan.failures):
            for failure in scenario.plan.failures:
                if identity(failure) not in known and _is_supported(prediction, failure):
                    found.setdefault(identity(failure), failure)
    return list(found.values())


def _rejected_by_newer(prediction: Prediction, failures: Sequence[Failure]) -> Finding:
    findings = sorted((failure.finding for failure in failures), key=lambda one: [at.span for at in one.locations])
    locations = [Location(at.span) for finding in findings for at in finding.locations[:1]]
    return UNKNOWN_SETTING.finding(
        f"newer releases reject this launch: {listed(finding.message for finding in findings)}",
        locations or [Location(prediction.setup.launch.program.span)],
        [*dict.fromkeys(line for finding in findings for line in finding.help), _version_hint(prediction)],
        Severity.WARNING,
        "newer releases",
    )


def _version_hint(prediction: Prediction) -> str:
    names = [package.name for package in prediction.framework.packages]
    varied = [name for name in names if len({scenario.era.ranges[name] for scenario in prediction.scenarios}) > 1]
    return "say what is installed with " + " ".join(f"--with {name}==VERSION" for name in varied or names)


def _is_checked(prediction: Prediction) -> bool:
    return not prediction.evidence.is_unchecked


def _is_supported(prediction: Prediction, failure: Failure) -> bool:
    """A pasted excerpt leaves settings out, so a default may not be what the launch has."""
    if not prediction.setup.launch.is_excerpt or prediction.crash_showing(failure):
        return True
    return bool(failure.finding.locations) and not any(value.rests_on(Origin.DEFAULT) for value in failure.values)


def _failing(prediction: Prediction, failure: Failure) -> list[Scenario]:
    return [scenario for scenario in prediction.scenarios if identity(failure) in map(identity, scenario.plan.failures)]


def _holds_everywhere(prediction: Prediction, failure: Failure) -> bool:
    def holds(scenario: Scenario) -> bool:
        return any(identity(other) == identity(failure) and other.certain for other in scenario.plan.failures)

    return all(map(holds, prediction.scenarios))


def _located(prediction: Prediction, failure: Failure) -> Finding:
    """The finding, pointing also at the program where a setting at fault is absent."""
    absent = {
        leaf.key: leaf
        for value in failure.values
        for leaf in value.leaves()
        if leaf.origin is Origin.DEFAULT and leaf.key and (leaf.data != 1 or leaf is value or leaf.key == value.key)
    }
    if not absent and failure.finding.locations:
        return failure.finding
    label = listed(
        f"{setting_name(prediction, leaf)} is {'not set' if leaf.data is None else f'{leaf} by default'}"
        for leaf in absent.values()
    )
    return failure.finding.extended([Location(prediction.setup.launch.program.span, label)])


def _finding(
    prediction: Prediction, failure: Failure, is_error: bool, always: set[tuple[str, str]], suggests: bool
) -> Finding:
    finding = _located(prediction, failure)._replace(severity=Severity.ERROR if is_error else Severity.WARNING)
    is_fixed = identity(failure) in always
    if suggests and not is_fixed:
        finding = _with_remedies(prediction, failure, finding)
    if crash := prediction.crash_showing(failure):
        return finding.extended([Location(crash.span, "the run stopped here")])
    if is_error:
        premises = _premises(prediction, failure, is_fixed)
        return finding.extended(help=[f"this error assumes {listed(dict.fromkeys(premises))}"] if premises else ())
    if assumption := _caller_may_mend(prediction, failure):
        return finding.extended(help=[f"this assumes that {assumption}"])
    if is_fixed or failure.absence or is_own(prediction.setup, failure):
        return finding
    if not _is_checked(prediction):
        return finding.extended(help=["this release's source was not checked, so it may behave otherwise"])
    starting = [scenario for scenario in prediction.scenarios if not scenario.cannot_start]
    if failure.certain and starting:
        eras = name_eras(prediction, starting[:1]) or "other releases"
        return finding.extended(help=[f"with {eras} it starts; {_version_hint(prediction)}"])
    return finding


def _premises(prediction: Prediction, failure: Failure, is_fixed: bool) -> list[str]:
    """What an error assumes."""
    launch = prediction.setup.launch
    premises = [*failure.premises, *(launch.premises if _rests_on_layout(failure) else ()), *_assumed(failure)]
    if launch.command.branches:
        premises.append("that the script takes this branch")
    if not is_fixed and not is_own(prediction.setup, failure):
        premises.insert(0, f"stock {prediction.framework.title} code")
    return premises


def _caller_may_mend(prediction: Prediction, failure: Failure) -> str:
    """What a failure assumes of the script's caller, where the script is written to be given that. Otherwise empty."""
    is_left_out = failure.finding.rule is MISSING_SETTING or any(one.rests_on(Origin.DEFAULT) for one in failure.values)
    if is_left_out and (arrays := prediction.setup.launch.command.empty_arrays):
        return f"nothing is in {listed(f'${{{name}[@]}}' for name in arrays)}, which the script never sets"
    layout = prediction.setup.layout
    if layout.nodes.number == 1 and layout.nodes.rests_on(Origin.ASSUMED) and _lacks_gpus(failure, layout.world_size):
        return "the cluster does not give the number of nodes, so that the script falls back to one"
    return ""


def _lacks_gpus(failure: Failure, world_size: Value) -> bool:
    """Whether it is that the GPUs are fewer than the number that must divide them."""
    if failure.finding.rule is not BATCH_NOT_DIVISIBLE or len(failure.values) != 2:
        return False
    gpus, needed = failure.values
    is_world_size = [leaf.key for leaf in gpus.leaves()] == [leaf.key for leaf in world_size.leaves()]
    return is_world_size and (gpus.number or 0) < (needed.number or 0)


def _rests_on_layout(failure: Failure) -> bool:
    return any(leaf.key in ("nodes", "gpus_per_node") for value in failure.values for leaf in value.leaves())


def _assumed(failure: Failure) -> list[str]:
    is_assumed = any(value.rests_on(Origin.ASSUMED) for value in failure.values)
    return ["that no variable or argument replaces the script's defaults"] if is_assumed else []


def _with_remedies(prediction: Prediction, failure: Failure, finding: Finding) -> Finding:
    if failure.absence or not failure.values:
        return finding
    help, suggested = [], []
    for suggestion in suggest(prediction, failure):
        edits, effects = name_edits(prediction, suggestion), name_effects(prediction.leading.plan, suggestion.plan)
        help.append(f"try {edits}: {effects}" if effects else f"try {edits}")
        suggested.append(Suggested(f"change {edits}", suggestion.edits))
    if lifted := lifting_era(prediction, failure):
        name, scenario = lifted
        package = next(package for package in prediction.framework.packages if package.name == name)
        releases = describe(package, Range(scenario.era.ranges[name].low))
        help.append(f"or upgrade: {releases} starts this launch {scenario.plan.prerequisite or 'as it is'}")
    return finding.extended(help=help)._replace(suggested=tuple(suggested))


def _with_placeholders_joined(prediction: Prediction, judged: list[Judged]) -> list[Judged]:
    """A template's blanks are filled in before anyone runs it, so all that they cause is one warning."""
    variables = variables_to_fill(prediction.setup.launch.command) if judged else {}
    blanks = [
        None if prediction.crash_showing(failure) else _unfilled(finding, variables) or _placeholder(finding)
        for failure, finding in judged
    ]
    found = [(failure, blank) for (failure, _), blank in zip(judged, blanks, strict=True) if blank]
    if not found:
        return judged
    names = list(dict.fromkeys(blank.name for _, blank in found))
    finding = INVALID_VALUE.finding(
        f"fill in the placeholder{'s' if names[1:] else ''} {listed(names)} before the launch",
        dict.fromkeys(location for _, blank in found for location in blank.locations),
        [f"as it stands, {blank.effect}" for _, blank in found if blank.effect][:1],
        severity=Severity.NOTE
        if all(_is_filled_by_caller(name, variables, prediction) for name in names)
        else Severity.WARNING,
        subject="placeholder",
    )
    return [(found[0][0], finding), *(pair for pair, blank in zip(judged, blanks, strict=True) if not blank)]


def _is_filled_by_caller(name: str, variables: Mapping[str, Word], prediction: Prediction) -> bool:
    """As `EPOCHS=${EPOCHS:-}` is, where another script sets EPOCHS and runs this one."""
    workspace = prediction.setup.launch.workspace
    is_inherited = name in variables and variables[name].assumed
    return is_inherited and is_supplied(name, workspace, workspace.files.text_of(workspace.script))


class _Blank(NamedTuple):
    name: str
    locations: tuple[Location, ...]
    effect: str = ""


def _placeholder(finding: Finding) -> _Blank | None:
    """One that the finding quotes and points at."""
    for location in finding.locations:
        for match in re.finditer(PLACEHOLDER, location.span.text):
            # The blanks in Jinja's `{{ nodes }}` leave the program only its start.
            quoted = "{{" if match[0].startswith("{{ ") else match[0]
            if any(quoted in text for text in (finding.message, *finding.help)):
                return _Blank(f"`{match[0]}`", (Location(location.span),))
    return None


def _unfilled(finding: Finding, variables: Mapping[str, Word]) -> _Blank | None:
    """A variable to fill in that the finding points at, or that is the value of the flag which it points at."""
    for (name, word), location in product(variables.items(), finding.locations):
        span = location.span
        is_value = re.match(
            rf"""(?:--?[\w.-]+[ =]+|[\w.+]+=)[\w:\\\["']*\$\{{?{name}\b""", span.text[span.column - 1 :]
        )
        if span.overlaps(word.span) or (is_value and (finding.rule is not UNKNOWN_SETTING or word.text)):
            uses = (Location(at.span) for at in finding.locations[:1] if not at.span.shares_line(word.span))
            return _Blank(name, (Location(word.span, "to be filled in"), *uses), finding.message)
    return None


def _with_absences_joined(judged: list[Judged]) -> list[Judged]:
    """A parser refuses all its unknown settings at once, so those of one severity are one finding."""
    joined: list[Judged] = []
    first: dict[Severity, int] = {}
    # What follows from a mistyped flag is reported with that flag.
    typos = [finding.locations[0].span for _, finding in judged if finding.rule is MISTYPED_FLAG]
    for failure, finding in judged:
        is_apart = finding.rule is not UNKNOWN_SETTING or any(map(finding.locations[0].span.overlaps, typos))
        if is_apart or first.setdefault(finding.severity, len(joined)) == len(joined):
            joined.append((failure, finding))
            continue
        leader, earlier = joined[first[finding.severity]]
        more = earlier.extended(finding.locations, (line for line in finding.help if line not in earlier.help))
        joined[first[finding.severity]] = leader, more._replace(message=f"{earlier.message}; {finding.message}")
    return joined


def _overruled(prediction: Prediction, failures: Sequence[Failure]) -> list[Judged]:
    if not failures or not prediction.observed or not prediction.observed.trained:
        return []
    finding = _located(prediction, failures[0])
    overruled = FAILURE_OVERRULED.finding(
        f"the log shows training, although this launch should stop: {finding.message}",
        [*finding.locations, Location(prediction.observed.trained, "it trained")],
        ["the run used a fork or another release, or the script was edited since"],
    )
    return [(failures[0], overruled)]
