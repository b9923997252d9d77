"""A target and its logs to judged runs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from analyzer.config.model import Progress
from analyzer.diagnosis.judge import judge
from analyzer.diagnosis.model import Run
from analyzer.engine.prediction import Prediction
from analyzer.engine.recognise import log_candidates, read_setup
from analyzer.findings import Finding, Location
from analyzer.logs.model import Log, LogPattern
from analyzer.pipeline.pairing import names_log
from analyzer.pipeline.pins import read_pins
from analyzer.pipeline.targets import Candidate, Target
from analyzer.planning.plan import Inputs
from analyzer.planning.setup import Doubt, Setup
from analyzer.releases import package_name
from analyzer.shell.model import Command
from analyzer.values import Origin, Value

# A log that no run names is tried against this many of a sweep's runs.
_MOST_TRIED = 64


def runs_in(target: Target, has_logs: bool) -> list[Candidate]:
    """A lone Python command that comes with a log is a run, whatever it is."""
    runs = [candidate for candidate in target.candidates if candidate.is_run]
    return list(target.candidates) if not runs and has_logs and len(target.candidates) == 1 else runs


def log_patterns(candidates: Sequence[Candidate]) -> list[LogPattern]:
    frameworks = dict.fromkeys(each for one in candidates for each in log_candidates(one.recognition))
    return list({pattern.name: pattern for framework in frameworks for pattern in framework.log_patterns}.values())


def judge_all(target: Target, candidates: Sequence[Candidate], logs: Sequence[Log], progress: Progress) -> list[Run]:
    installs = [one for one in target.script.commands if any(word.text == "install" for word in one.words)]
    taken: list[list[Log]] = [[] for _ in candidates]
    guessed = set()
    for log in logs:
        naming = [index for index, one in enumerate(candidates) if names_log(one.launch, log.path)]
        pool = naming or range(len(candidates))
        index = pool[0]
        if len(pool) > 1:
            index = min(
                pool[:_MOST_TRIED], key=lambda each: _misfit(_predict(installs, candidates[each], [log], progress)[0])
            )
            guessed.add(index)
        taken[index].append(log)
    runs = []
    for index, candidate in enumerate(candidates):
        prediction, notes = _predict(installs, candidate, taken[index], progress)
        run = judge(prediction, prediction.fixed_failures, target.script.unused, is_paired_surely=index not in guessed)
        notes = [*notes, *(_unread_end(log) for log in taken[index] if log.cut_short)]
        runs.append(run._replace(findings=[*run.findings, *notes], logs=[log.path for log in taken[index]]))
    return runs


def _unread_end(log: Log) -> Finding:
    from analyzer.shell.limits import LIMIT_REACHED

    return LIMIT_REACHED.finding(f"only the start of this log was read: {log.cut_short}", [Location(log.span)])


class _Misfit(NamedTuple):
    """How badly a run fits a log, the gravest way first."""

    is_unrecognised: bool
    explains_no_crash: bool
    disagreements: int
    minus_agreements: int


def _misfit(prediction: Prediction) -> _Misfit:
    leading = prediction.leading
    logged = prediction.observed.failures if prediction.observed else ()
    failures = (*leading.plan.failures, *prediction.setup.failures, *logged)
    return _Misfit(
        is_unrecognised=not prediction.framework.name,
        explains_no_crash=not any(map(prediction.crash_showing, failures)),
        disagreements=len(leading.disagreements),
        minus_agreements=-len([one for one in leading.comparisons if one.agrees]),
    )


def _predict(
    installs: Sequence[Command], candidate: Candidate, logs: Sequence[Log], progress: Progress
) -> tuple[Prediction, Sequence[Finding]]:
    launch, facts = candidate.launch, candidate.facts
    framework, setup = read_setup(candidate.recognition, launch, candidate.entry, logs)
    if candidate.doubt:
        setup = _doubted(setup, candidate.doubt)
    observed = None
    if logs:
        from analyzer.engine.observe import observe

        observed = observe(framework, setup, logs)
    rows = _given(facts.dataset_size, "--dataset-size", "rows")
    notes: Sequence[Finding] = ()
    if not rows.known and not (observed and observed["train_rows"].known):
        rows, notes = _counted_rows(setup, rows, progress)
        if not rows.known and candidate.stated_rows is not None:
            rows = candidate.stated_rows
    inputs = Inputs(setup, rows, _given(facts.dataset_tokens, "--dataset-tokens", "tokens"))
    packages = [package_name(package.name) for package in framework.packages]
    is_in_project = packages and (launch.has_command or launch.recipe)
    pins = read_pins(installs, launch.workspace, packages) if is_in_project else []
    return Prediction(framework, inputs, observed, [*facts.versions, *pins]), notes


def _doubted(setup: Setup, reason: str) -> Setup:
    launch = setup.launch._replace(failures=tuple(one._replace(certain=False) for one in setup.launch.failures))
    failures = tuple(one._replace(certain=False) for one in setup.failures)
    return replace(setup, launch=launch, failures=failures, doubt=Doubt(reason, covers_failures=True))


def _given(number: int | None, option: str, unit: str) -> Value:
    return Value.unknown(option, unit=unit) if number is None else Value(number, Origin.GIVEN, unit=unit)


def _counted_rows(setup: Setup, unknown: Value, progress: Progress) -> tuple[Value, tuple[Finding, ...]]:
    paths, workspace = setup.data_paths, setup.launch.workspace
    if not paths or not all(
        path.known and (workspace.find(str(path)) or workspace.find_folder(str(path))) for path in paths
    ):
        return unknown, ()
    from analyzer.data.rows import count_rows

    counts = [count_rows(path, workspace, progress) for path in paths]
    total = counts[0].rows
    for count in counts[1:]:
        total += count.rows
    return total.of("rows"), tuple(finding for count in counts for finding in count.findings)
