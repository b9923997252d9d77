"""A target and its logs to judged runs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from analyzer.config.model import Progress
from analyzer.diagnosis.judge import judge
from analyzer.diagnosis.model import Run, Starts, Verdict
from analyzer.engine.prediction import Prediction
from analyzer.engine.recognise import log_candidates, read_setup
from analyzer.findings import Finding, Severity
from analyzer.logs.model import LogPattern
from analyzer.logs.records import Job
from analyzer.pipeline.pairing import names_log
from analyzer.pipeline.pins import read_pins
from analyzer.pipeline.targets import Candidate, Target
from analyzer.planning.framework import Framework
from analyzer.planning.plan import Inputs
from analyzer.planning.setup import Doubt, Setup
from analyzer.releases import package_name
from analyzer.shell.model import Command
from analyzer.values import Origin, Value

# A log that no run names is tried against this many of a sweep's runs.
_MOST_TRIED = 64
# A launch with none of these has no checkpoint to load, and need not import the check.
_RESUME_KEYS = (
    "resume_from_checkpoint",
    "output_dir",
    "trainer.default_local_dir",
    "trainer.resume_from_path",
    "trainer.experiment_name",
)
# The others rest on values, and the variables that choose a branch are unknown inside it.
_RULES_ON_WORDS = str.split(
    "file-not-in-repository invalid-value malformed-json malformed-override mistyped-flag name-not-in-code"
    " override-refused setting-repeated unknown-setting"
)
_NO_MISTAKES = ("newer releases", "placeholder")


def runs_in(target: Target, has_logs: bool) -> list[Candidate]:
    """A lone Python command that comes with a log is a run, whatever it is."""
    runs = [candidate for candidate in target.candidates if candidate.is_run]
    return list(target.candidates) if not runs and has_logs and len(target.candidates) == 1 else runs


def log_patterns(candidates: Sequence[Candidate], wants_all_settings: bool) -> list[LogPattern]:
    from analyzer.logs import dumps

    frameworks = dict.fromkeys(each for one in candidates for each in log_candidates(one.recognition))
    own = {pattern.name: pattern for framework in frameworks for pattern in framework.log_patterns}
    return [*own.values(), *(dumps.PATTERNS if wants_all_settings else ())]


def judge_all(
    target: Target, candidates: Sequence[Candidate], jobs: Sequence[Job], progress: Progress
) -> Iterator[tuple[Candidate, Run]]:
    """One run for each job, and one for each launch that has no job."""
    installs = [one for one in target.script.commands if any(word.text == "install" for word in one.words)]
    pairings: list[list[_Pairing]] = [[] for _ in candidates]
    for job in jobs:
        paths = (job.name, *(log.path for log in job.logs[:_MOST_TRIED]))
        naming = [index for index, one in enumerate(candidates) if any(names_log(one.launch, path) for path in paths)]
        pool = (naming or range(len(candidates)))[:_MOST_TRIED]
        index = pool[0]
        if len(pool) > 1:
            index = min(pool, key=lambda each: _misfit(_predict(installs, candidates[each], job, progress)[0]))
        pairings[index].append(_Pairing(job, is_sure=len(pool) == 1))
    for candidate, own in zip(candidates, pairings, strict=True):
        for paired, is_sure in own or [_Pairing(None, is_sure=True)]:
            prediction, notes = _predict(installs, candidate, paired, progress)
            run = judge(
                prediction,
                prediction.fixed_failures,
                target.script.unused,
                is_paired_surely=is_sure,
                suggests=candidate.facts.wants_suggestions,
            )
            run = run._replace(findings=[*run.findings, *notes])
            yield candidate, _with_job(run, paired) if paired else _with_resume(run)


def untaken_findings(target: Target, progress: Progress) -> Iterator[Finding]:
    """What is miswritten in the launches of other branches. These are warnings, since nobody may take them."""
    for _, run in judge_all(target, target.untaken, (), progress):
        for finding in run.findings:
            is_miswritten = finding.rule.name in _RULES_ON_WORDS and finding.subject not in _NO_MISTAKES
            if is_miswritten and finding.severity > Severity.NOTE:
                yield finding._replace(severity=Severity.WARNING)


class _Pairing(NamedTuple):
    job: Job | None
    # False where it is only the launch that fits the job best.
    is_sure: bool


def _with_job(run: Run, job: Job) -> Run:
    from analyzer.diagnosis.unread import unread_findings

    return run._replace(findings=[*run.findings, *unread_findings(job)], logs=job.paths)


def _with_resume(run: Run) -> Run:
    findings = list(_resume_findings(run))
    may_not_load = any(finding.rule.name == "checkpoint-unusable" for finding in findings)
    return run._replace(findings=[*run.findings, *findings], starts=Starts.UNKNOWN if may_not_load else run.starts)


def _resume_findings(run: Run) -> Iterable[Finding]:
    """Only before the launch: once a run has begun, its output folder holds its own checkpoints."""
    keys = run.plan.settings.given
    if run.verdict is Verdict.FAILS or not any(key in keys for key in _RESUME_KEYS):
        return ()
    from analyzer.diagnosis.resume import named_checkpoint, resume_findings, resume_of

    if (resume := resume_of(run.prediction)) is None:
        return ()
    workspace = run.launch.workspace
    checkpoint, folder = named_checkpoint(resume), workspace.find_folder(resume.setting.data)
    if folder is not None:
        from analyzer.inputs.run_folders.checkpoints import latest_checkpoint, read_checkpoint

        path = latest_checkpoint(folder, workspace.files) if resume.takes_latest else folder
        checkpoint = read_checkpoint(path, workspace.files) if path else None
    return resume_findings(run.prediction, resume, checkpoint) if checkpoint else ()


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
    installs: Sequence[Command], candidate: Candidate, job: Job | None, progress: Progress
) -> tuple[Prediction, Sequence[Finding]]:
    launch, facts = candidate.launch, candidate.facts
    framework, setup = _read(candidate, job)
    if candidate.doubt:
        setup = _doubted(setup, candidate.doubt)
    observed = None
    if job:
        from analyzer.engine.observe import observe

        observed = observe(framework, setup, job)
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


def _read(candidate: Candidate, job: Job | None) -> tuple[Framework, Setup]:
    if job is None or not job.records:
        return read_setup(candidate.recognition, candidate.launch, candidate.entry, job.logs if job else ())
    from analyzer.engine.saved import recognise_saved, with_saved_settings

    recognition = recognise_saved(candidate.recognition, job.records)
    framework, setup = read_setup(recognition, candidate.launch, candidate.entry, job.logs)
    return framework, with_saved_settings(framework, setup, job.records)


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
