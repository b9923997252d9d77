"""Predicted failures to findings. How sure each is depends on the other eras and on the log."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from analyzer.engine.study import Study, Trial
from analyzer.engine.suggest import identity, lifting_era, suggest
from analyzer.findings import Absence, Example, Failure, Finding, Location, Rule, Severity, listed
from analyzer.frameworks.checks import GRPO, UNKNOWN_SETTING
from analyzer.frameworks.eras import describe
from analyzer.launch.model import Basis
from analyzer.rules.wording import name_edits, name_effects, name_eras, setting_name
from analyzer.values import Origin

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


def judge_failures(study: Study, fixed: Sequence[Failure]) -> list[Judged]:
    """The leading era's failures, and `fixed`, those that hold whatever the era, each with its finding."""
    predicted = {identity(failure): failure for failure in reversed([*fixed, *study.leading.plan.failures])}
    failures = [failure for failure in reversed(predicted.values()) if _is_supported(study, failure)]
    shown = [failure for failure in failures if study.crash_showing(failure)]
    if study.trained and not shown:
        return _overruled(study, [failure for failure in failures if failure.certain])
    always = {identity(failure) for failure in fixed}
    sure = [failure for failure in failures if identity(failure) in always or _holds_everywhere(study, failure)]
    sure = [failure for failure in sure if failure.certain and (identity(failure) in always or _is_checked(study))]
    if not shown and not sure and _is_checked(study) and all(trial.cannot_start for trial in study.trials):
        sure = [failure for failure in failures if failure.certain][:1]
    errors = {identity(failure) for failure in (*shown, *sure)}
    judged = [(failure, _finding(study, failure, identity(failure) in errors, always)) for failure in failures]
    return _with_absences_joined(judged)


def other_eras(study: Study) -> Iterator[Finding]:
    """What would stop a launch that starts in the leading era: a warning for newer releases, a note for older."""
    if study.trained or (study.observed and study.observed.crashes) or study.leading.cannot_start:
        return
    known = set(map(identity, study.leading.plan.failures))
    stock = [trial for trial in study.trials if not trial.era.fork]
    rank = next((index for index, trial in enumerate(stock) if trial is study.leading), 0)
    newer, older = _new_failures(study, stock[:rank], known), _new_failures(study, stock[rank + 1 :], known)
    if removed := [failure for failure in reversed(newer) if failure.absence is Absence.REMOVED]:
        yield _rejected_by_newer(study, removed)
    for failures, severity in ((newer, Severity.WARNING), (older, Severity.NOTE)):
        for failure in [failure for failure in failures if failure.certain and not failure.absence][:1]:
            eras = name_eras(study, _failing(study, failure)) or "some releases"
            finding = _located(study, failure)
            yield finding._replace(
                severity=severity,
                message=f"with {eras} the launch would stop: {finding.message}",
                help=(_version_hint(study),),
            )


def _new_failures(study: Study, trials: Sequence[Trial], known: set[tuple[str, str]]) -> list[Failure]:
    found: dict[tuple[str, str], Failure] = {}
    for trial in trials:
        if not any(failure.absence is Absence.TOO_NEW for failure in trial.plan.failures):
            for failure in trial.plan.failures:
                if identity(failure) not in known and _is_supported(study, failure):
                    found.setdefault(identity(failure), failure)
    return list(found.values())


def _rejected_by_newer(study: Study, failures: Sequence[Failure]) -> Finding:
    findings = sorted((failure.finding for failure in failures), key=lambda one: [at.span for at in one.locations])
    locations = [Location(at.span) for finding in findings for at in finding.locations[:1]]
    return UNKNOWN_SETTING.finding(
        f"newer releases reject this launch: {listed(finding.message for finding in findings)}",
        locations or [Location(study.framework.launch.program.span)],
        [*dict.fromkeys(line for finding in findings for line in finding.help), _version_hint(study)],
        Severity.WARNING,
        "newer releases",
    )


def _version_hint(study: Study) -> str:
    names = [package.name for package in study.framework.packages]
    varied = [name for name in names if len({trial.era.ranges[name] for trial in study.trials}) > 1]
    return "say what is installed with " + " ".join(f"--with {name}==VERSION" for name in varied or names)


def _is_checked(study: Study) -> bool:
    return not study.evidence.is_unchecked


def _is_supported(study: Study, failure: Failure) -> bool:
    """A pasted excerpt leaves settings out, so a default may not be what the launch has."""
    if study.framework.launch.basis is not Basis.FRAGMENT or study.crash_showing(failure):
        return True
    return bool(failure.finding.locations) and not any(value.rests_on(Origin.DEFAULT) for value in failure.values)


def _failing(study: Study, failure: Failure) -> list[Trial]:
    return [trial for trial in study.trials if identity(failure) in map(identity, trial.plan.failures)]


def _holds_everywhere(study: Study, failure: Failure) -> bool:
    def holds(trial: Trial) -> bool:
        return any(identity(other) == identity(failure) and other.certain for other in trial.plan.failures)

    return all(map(holds, study.trials))


def _located(study: Study, failure: Failure) -> Finding:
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
        f"{setting_name(study, leaf)} is {'not set' if leaf.data is None else f'{leaf} by default'}"
        for leaf in absent.values()
    )
    return failure.finding.extended([Location(study.framework.launch.program.span, label)])


def _finding(study: Study, failure: Failure, is_error: bool, always: set[tuple[str, str]]) -> Finding:
    finding = _located(study, failure)._replace(severity=Severity.ERROR if is_error else Severity.WARNING)
    is_fixed = identity(failure) in always
    if not is_fixed:
        finding = finding.extended(help=_remedies(study, failure))
    if crash := study.crash_showing(failure):
        return finding.extended([Location(crash.span, "the run stopped here")])
    if is_error:
        launch = study.framework.launch
        premises = [*failure.premises, *(launch.premises if _rests_on_layout(failure) else ()), *_assumed(failure)]
        if launch.command.branches:
            premises.append("that the script takes this branch")
        if not is_fixed:
            premises.insert(0, f"stock {study.framework.title} code")
        return finding.extended(help=[f"assuming {listed(dict.fromkeys(premises))}"] if premises else ())
    if is_fixed or failure.absence:
        return finding
    if not _is_checked(study):
        return finding.extended(help=["this release's source was not checked, so it may behave otherwise"])
    starting = [trial for trial in study.trials if not trial.cannot_start]
    if failure.certain and starting:
        eras = name_eras(study, starting[:1]) or "other releases"
        return finding.extended(help=[f"with {eras} it starts; {_version_hint(study)}"])
    return finding


def _rests_on_layout(failure: Failure) -> bool:
    return any(leaf.key in ("nodes", "gpus_per_node") for value in failure.values for leaf in value.leaves())


def _assumed(failure: Failure) -> list[str]:
    is_assumed = any(value.rests_on(Origin.ASSUMED) for value in failure.values)
    return ["that no variable or argument replaces the script's defaults"] if is_assumed else []


def _remedies(study: Study, failure: Failure) -> Iterator[str]:
    if failure.absence or not failure.values:
        return
    for suggestion in suggest(study, failure):
        effects = name_effects(study.leading.plan, suggestion.plan)
        yield f"try {name_edits(study, suggestion)}{': ' if effects else ''}{effects}"
    if era := lifting_era(study, failure):
        package = next(package for package in study.framework.packages if package.name in era.ranges)
        how = study.framework.upgrade_caveat(era) or "as it is"
        yield f"{describe(package, era.ranges[package.name])} starts this launch {how}"


def _with_absences_joined(judged: list[Judged]) -> list[Judged]:
    """A parser refuses all its unknown settings at once, so those of one severity are one finding."""
    joined: list[Judged] = []
    first: dict[Severity, int] = {}
    for failure, finding in judged:
        if finding.rule is not UNKNOWN_SETTING or first.setdefault(finding.severity, len(joined)) == len(joined):
            joined.append((failure, finding))
            continue
        leader, earlier = joined[first[finding.severity]]
        more = earlier.extended(finding.locations, (line for line in finding.help if line not in earlier.help))
        joined[first[finding.severity]] = leader, more._replace(message=f"{earlier.message}; {finding.message}")
    return joined


def _overruled(study: Study, failures: Sequence[Failure]) -> list[Judged]:
    if not failures or not study.observed or not study.observed.trained:
        return []
    finding = _located(study, failures[0])
    overruled = FAILURE_OVERRULED.finding(
        f"the log shows training, although this launch should stop: {finding.message}",
        [*finding.locations, Location(study.observed.trained, "it trained")],
        ["the run used a fork or another release, or the script was edited since"],
    )
    return [(failures[0], overruled)]
