"""Why a run died: the first failing rank's own error, once."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from analyzer.diagnosis.wording import name_edits, name_effects, shortened
from analyzer.engine.prediction import Prediction
from analyzer.engine.suggest import smaller_pass
from analyzer.findings import Example, Finding, Location, Rule, Severity, locate
from analyzer.logs.errors.signatures import HOST_MEMORY
from analyzer.logs.model import Crash, Death
from analyzer.planning.errors import TRAIN
from analyzer.planning.observed import Observed
from analyzer.source import Span

_BAR = " 16%|█▌        | 60/375 [05:00<26:15,  5.00s/it]\n"
_HEALTHY = Example(TRAIN, log=_BAR)
RUN_CRASHED = Rule(
    "run-crashed",
    Severity.ERROR,
    "The log ends in an error",
    "The finding gives the first failing rank's own error, and not the launcher's wrapper or the time-outs of the "
    "other ranks that follow it.",
    fires=Example(
        TRAIN, log=f"{_BAR}Traceback (most recent call last):\n  File \"train.py\", line 9\nKeyError: 'text'"
    ),
    quiet=_HEALTHY,
)
OUT_OF_MEMORY = Rule(
    "out-of-memory",
    Severity.ERROR,
    "The run ran out of GPU memory",
    "The finding offers the next smaller batch size per device that keeps the effective batch size. Memory is not "
    "estimated, so that may still not fit.",
    fires=Example(TRAIN, log=f"{_BAR}torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.32 GiB."),
    quiet=_HEALTHY,
)
NAN_LOSS = Rule(
    "nan-loss",
    Severity.WARNING,
    "The loss or the gradient became NaN",
    "The run may go on, but it learns nothing from there. Checkpoints saved after that point hold broken weights. "
    "Trainer logs such a loss as 0, so a gradient norm that stays NaN counts too.",
    fires=Example(TRAIN, log=_BAR + "{'loss': nan, 'learning_rate': 4.2e-05, 'epoch': 0.48}"),
    quiet=_HEALTHY,
)
RUN_STOPPED = Rule(
    "run-stopped",
    Severity.WARNING,
    "The run was stopped from outside",
    "The scheduler's time limit, the kernel's out-of-memory killer or a signal ended it. The finding says how far it "
    "got and where it can resume.",
    fires=Example(
        TRAIN, log=f"{_BAR}slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-05T10:00:00 DUE TO TIME LIMIT ***"
    ),
    quiet=_HEALTHY,
)
RESUMED_PAST_END = Rule(
    "resumed-past-end",
    Severity.WARNING,
    "The checkpoint is at or past the run's last step",
    "The run loads the checkpoint, finds nothing left to do and ends without an error. The total shrank, often "
    "because the GPUs or the batch grew, or the output folder holds an earlier run.",
    fires=Example(TRAIN, log="Continuing training from global step 500\n  0%|     | 0/375 [00:00<?, ?it/s]"),
    quiet=Example(TRAIN, log="Continuing training from global step 100\n  0%|     | 0/375 [00:00<?, ?it/s]"),
)

# Errors with which parsers and start-up checks refuse settings.
_REFUSAL = (
    r"error: (argument|unrecognized|ambiguous|the following)|not used by the|Unknown arguments|remaining_argv"
    r"|Could not (override|append|delete|find ')|Error parsing override|LexerNoViable|Missing mandatory value"
    r"|invalid device ordinal|Duplicate GPU detected|total desired GPUs|divisible|DeepSpeed config values"
    r"|Check batch related|only support equal chunk|mutually exclusive"
    r"|(Value|Assertion)Error: (--|['`]?\w+_\w+['`]? (and|must|requires?|cannot|can't) )|max_steps (must|has to) be"
    r"|at least 2 generations|No slot '|not found in hostfile|Cannot specify num_nodes|no extra nodes available"
    r"|requested device for vllm|find a valid checkpoint|Number of reward weights|must divide world size"
    r"|(Config|Arguments)\.__init__\(\) got an unexpected keyword"
)
# Errors that mean that the launch counts on a GPU that is not there.
_NO_SUCH_GPU = {
    "invalid device ordinal|Duplicate GPU detected": "the launch needs a GPU that is not visible on this node: "
    "start fewer processes, or make more GPUs visible",
    "requested device for vllm": "vLLM takes the GPU after the last training process's: leave one free for it, or "
    "share one with --vllm_device cuda:0",
    "No slot '": "DeepSpeed counts slots among the GPUs that it sees: unset CUDA_VISIBLE_DEVICES, and choose them "
    "with --include localhost:N",
}
_KILLS = {
    HOST_MEMORY: "out of host memory",
    r"CANCELLED AT .*PREEMPTION": "preempted",
    "CANCELLED AT": "cancelled",
    "KeyboardInterrupt|SIGINT": "interrupted",
    "Segmentation fault|SIGSEGV": "segmentation fault",
}
_SHORT_CAUSES = {
    Death.OUT_OF_MEMORY: "out of GPU memory",
    Death.TIME_LIMIT: "time limit",
    Death.AFTERMATH: "a rank failed or hung",
}
_MOST_EXPLAINED = 4
_STEP_OF_LINE = r"""(?i)(?:global_step|current_steps|(?<![\w/])(?<!per )(?:step|iteration))['"]?[:= ]+(\d+)(?![\w.])"""
_EPOCH_OF_LINE = r"""['"]epoch['"]: '?(\d+(?:\.\d+)?)(?![\w.])"""
# The first of these that the log shows is the cause: a launcher reports a time limit as a signal, too.
_ORDER = ((Death.TIME_LIMIT,), (Death.OUT_OF_MEMORY, Death.EXCEPTION), (Death.KILLED,), (Death.SHELL, Death.AFTERMATH))


def cause_of_death(observed: Observed) -> Crash | None:
    """bash goes on after a command that it cannot find, so that is a cause only where nothing trained."""
    crashes = [crash for crash in observed.crashes if crash.kind is not Death.SHELL or not observed.trained]
    # torchrun reports only the signal where the scheduler says why it was sent.
    crashes.sort(key=lambda crash: not _is_host_memory(crash))
    return next((crash for kinds in _ORDER for crash in crashes if crash.kind in kinds), None)


def _is_host_memory(crash: Crash) -> bool:
    return crash.kind is Death.KILLED and bool(re.search(HOST_MEMORY, crash.message))


def short_cause(crash: Crash) -> str:
    """A few words for a table of jobs."""
    if crash.kind is Death.KILLED:
        return next((words for sign, words in _KILLS.items() if re.search(sign, crash.message)), "killed")
    # The exception's module says little.
    return _SHORT_CAUSES.get(crash.kind) or shortened(re.sub(r"^(?:\w+\.)+(?=[A-Z])", "", crash.message), 80)


def is_refusal(crash: Crash) -> bool:
    return crash.kind is Death.EXCEPTION and bool(re.search(_REFUSAL, crash.message))


def death_findings(prediction: Prediction, observed: Observed, explained: Sequence[Crash]) -> Iterator[Finding]:
    """`explained` are the crashes that other findings already show."""
    crash = cause_of_death(observed)
    if crash and not any(known.kind is not Death.SHELL or known is crash for known in explained):
        yield _finding(prediction, observed, crash)
    nan_loss = next((crash.span for crash in observed.crashes if crash.kind is Death.NAN_LOSS), None)
    if nan := nan_loss or observed.nan_gradient:
        yield NAN_LOSS.finding(
            f"the {'loss' if nan_loss else 'gradient norm'} became NaN{_position(nan)}, "
            "and the model learns nothing after that",
            [Location(nan, "the first NaN")],
            [f"the log continues to step {observed['last_step']}: resume from a checkpoint saved before this line"]
            if observed["last_step"].known
            else [],
        )
    total = observed["total_steps"] if observed["total_steps"].known else prediction.leading.plan["total_steps"]
    if (start := observed.resumed_at) is not None and total.number and (start.number or 0) >= total.number:
        yield RESUMED_PAST_END.finding(
            f"the run resumes at step {start} of {total}, so nothing is left to train",
            [*locate(start, "the checkpoint's step"), *locate(observed["total_steps"], "the run's total")],
            ["raise the epochs or the step limit, or load only the weights into a new output folder"],
        )


def _position(span: Span) -> str:
    """How far into the run a line of metrics is, by its own words."""
    if step := re.search(_STEP_OF_LINE, span.text):
        return f" at step {step[1]}"
    epoch = re.search(_EPOCH_OF_LINE, span.text)
    return f" at epoch {float(epoch[1]):g}" if epoch else ""


def _finding(prediction: Prediction, observed: Observed, crash: Crash) -> Finding:
    step = observed["last_step"]
    when = f"at step {step}" if step.number else "" if observed.trained or not observed.bar else "before its first step"
    rank = "" if crash.rank is None else f"on rank {crash.rank}"
    where = "".join(f" {part}" for part in (rank, when) if part)
    locations = [Location(crash.span), *(locate(step, "the last step") if step.number else ())]
    help = [
        *islice(prediction.framework.explain(prediction.reading(), crash), _MOST_EXPLAINED),
        *_checkpoint_help(prediction, observed),
    ]
    if crash.kind is Death.OUT_OF_MEMORY:
        return _with_smaller_batch(
            prediction, OUT_OF_MEMORY.finding(f"the run ran out of GPU memory{where}", locations, help)
        )
    if crash.kind is Death.TIME_LIMIT:
        job = prediction.setup.launch.job
        limit = locate(job.time_limit, "the limit") if job else []
        return RUN_STOPPED.finding(f"the job reached its time limit {when}".rstrip(), [*locations, *limit], help)
    if _is_host_memory(crash):
        advice = "ask for more host memory, or use fewer data loader workers and less CPU offloading"
        return RUN_STOPPED.finding(f"the job ran out of host memory{where}, and was killed", locations, [advice, *help])
    if crash.kind is Death.KILLED:
        if re.search(r"(?i)SIGKILL|-9\b|\bkilled\b", crash.message):
            help.insert(0, "a kill with no Python error is often the host running out of memory, not the GPU")
        # Slurm writes into the middle of the program's own line.
        words = crash.message[max(crash.message.find("slurmstepd"), 0) :]
        return RUN_STOPPED.finding(f"the run was killed{where}: {shortened(words, 120)}", locations, help)
    severity = Severity.WARNING if crash.kind is Death.SHELL else None
    finding = RUN_CRASHED.finding(f"the run stopped{where}: {shortened(crash.message)}", locations, help, severity)
    return _with_launch_lines(prediction, crash, finding)


def _with_smaller_batch(prediction: Prediction, finding: Finding) -> Finding:
    plan = prediction.leading.plan
    if smaller := smaller_pass(prediction):
        advice = f"try {name_edits(prediction, smaller)}: {name_effects(plan, smaller.plan)}"
        return finding._replace(help=(advice, *finding.help)).extended(locate(smaller.edits[0].setting)[:1])
    if plan["micro_batch_size"].number == 1:
        advice = "the batch size per device is already 1: try shorter sequences, gradient checkpointing or sharding"
        return finding._replace(help=(advice, *finding.help))
    return finding


def _with_launch_lines(prediction: Prediction, crash: Crash, finding: Finding) -> Finding:
    """Adds the lines of the launch that the error is about, and what to do about them."""
    locations, help = list(finding.locations), list(finding.help)
    for advice in [advice for sign, advice in _NO_SUCH_GPU.items() if re.search(sign, crash.message)][:1]:
        layout = prediction.setup.launch.layout
        locations = [*locate(layout.gpus_per_node), *locate(layout.visible_gpus), *locations]
        help.insert(0, advice)
    for word in prediction.setup.launch.injected if is_refusal(crash) else ():
        if (flag := word.text.partition("=")[0]) in crash.message and "local" in flag:
            locations.insert(0, Location(word.span, f"the launcher adds {flag}"))
            help.insert(0, f"let the program accept {flag}, or start it with torchrun and read LOCAL_RANK")
    for differing in prediction.leading.disagreements[:1] if is_refusal(crash) else ():
        help.insert(0, f"{differing.label}: expected {differing.planned}, but this run had {differing.logged}")
        locations += locate(differing.planned)
    if crash.kind is Death.AFTERMATH:
        help.insert(0, "this only follows another rank's failure or hang: look in the other ranks' logs")
    return finding._replace(locations=(*_named_arguments(prediction, crash), *locations), help=tuple(help))


def _named_arguments(prediction: Prediction, crash: Crash) -> list[Location]:
    """The flags and keys of the command that a refusal names."""
    if not is_refusal(crash):
        return []
    named = set(re.findall(r"[\w.-]+", crash.message))
    arguments = prediction.setup.launch.arguments
    settings = (word for word in arguments if word.text.startswith("--") or "=" in word.text)
    keys = ((word.text.partition("=")[0].lstrip("+~"), word) for word in settings)
    # A check that comes after the parser names the setting without its dashes.
    return [Location(word.span, "refused") for key, word in keys if key in named or ("_" in key and key[2:] in named)]


def expected_checkpoint(prediction: Prediction, observed: Observed) -> int | None:
    """The step of the last checkpoint by the save interval: 0 if none was due yet, None if that is not known."""
    step, interval = observed["last_step"].integer, prediction.leading.plan["steps_per_checkpoint"].integer
    return step // interval * interval if step and interval else None


def _checkpoint_help(prediction: Prediction, observed: Observed) -> Iterator[str]:
    interval, expected = prediction.leading.plan["steps_per_checkpoint"], expected_checkpoint(prediction, observed)
    if observed.checkpoint is not None:
        yield f"the last checkpoint is from step {observed.checkpoint}"
    elif expected:
        yield f"with a checkpoint every {interval} steps, the last should be from step {expected}"
    elif expected == 0:
        yield f"there is no checkpoint yet: the first was due at step {interval}"
