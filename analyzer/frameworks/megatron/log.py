"""Megatron-LM's log: the layout, the settings dump and the iteration lines. From megatron/training/, 0.4 to 0.19."""

from __future__ import annotations

import re
from collections.abc import Iterator

from analyzer.findings import listed
from analyzer.frameworks.megatron.stages import RAMP, SCHEDULE, Stage, consumed_in, growth, phases, stages_of
from analyzer.frameworks.megatron.steps import DECREASE, PIPELINE, TENSOR
from analyzer.logs import model
from analyzer.logs.model import LogPattern
from analyzer.planning.eras import Era
from analyzer.planning.log_notes import LogNotes
from analyzer.planning.observed import Comparison, Observed
from analyzer.planning.plan import Plan
from analyzer.values import Origin, Value, derived, parse_number

ITERATION, TOKENS = "megatron.iteration", "megatron.tokens"
_MILLISECONDS = 1000
_MOST_TRIED = 1024
_DUMPED = (
    "micro_batch_size",
    "global_batch_size",
    TENSOR,
    PIPELINE,
    "context_parallel_size",
    "train_iters",
    "train_samples",
    RAMP,
)
PATTERNS = (
    LogPattern(
        "megatron.layout",
        "using world size: ",
        r"using world size: (?P<world_size>\d+), data-parallel.size: (?P<data_parallel_size>\d+)",
        model.Stage.START,
    ),
    LogPattern("megatron.encoder", "encoder-tensor-model-parallel size", implies=("megatron-core>=0.9,<0.14",)),
    LogPattern("megatron.no_ramp", "rampup_batch_size is deprecated", implies=("megatron-core>=0.18",)),
    LogPattern("megatron.total", "setting training iterations to", r"iterations to (?P<total_steps>\d+)"),
    LogPattern(
        ITERATION,
        "consumed samples:",
        r"iteration +(?P<last_step>\d+)/ *(?P<total_steps>\d+) \| consumed samples: +(?P<samples_seen>\d+)",
        model.Stage.STEP,
    ),
    LogPattern(TOKENS, "| consumed tokens:"),
    LogPattern("megatron.saved", "successfully saved checkpoint", r"(?:at|from) iteration +(?P<number>\d+)"),
    LogPattern("megatron.loaded", "successfully loaded checkpoint from", r"at iteration +(?P<number>[1-9]\d*)"),
    LogPattern("megatron.done", "[after training is done]", stage=model.Stage.FINISH),
    LogPattern("megatron.exit", "[exiting program a", stage=model.Stage.FINISH),
    LogPattern("megatron.rounded", f"{DECREASE} ....", r"\. True"),
    LogPattern("megatron.schedule", f"{SCHEDULE} ....", r"\. (?P<value>\d.*)"),
    *(LogPattern(f"megatron.dump.{key}", f"{key} ....", rf"(?<!\w){key} \.+ (?P<value>\S.*)") for key in _DUMPED),
)


def observe_megatron(notes: LogNotes) -> None:
    log = notes.log
    for key in _DUMPED:
        if hit := log.last(f"megatron.dump.{key}"):
            numbers = [
                Value(int(text), Origin.OBSERVED, (hit.span,)) for text in re.findall(r"\d{1,18}", hit.groups["value"])
            ]
            data = numbers if key == RAMP and numbers else numbers[0].data if numbers else None
            notes.settings[key] = Value(data, Origin.OBSERVED, (hit.span,))
    for key, name in ((DECREASE, "megatron.rounded"), (SCHEDULE, "megatron.schedule")):
        if hit := log.last(name):
            notes.settings[key] = Value(hit.groups.get("value", True), Origin.OBSERVED, (hit.span,))
    if saved := log.last("megatron.saved"):
        notes.checkpoint = saved.number("number")
    if loaded := log.last("megatron.loaded"):
        notes.resumed_at = loaded.number("number")
    if hit := log.last(ITERATION):
        if batch := re.search(r"global batch size: +(\d{1,18})", hit.text):
            notes.put("samples_per_step", Value(int(batch[1]), Origin.OBSERVED, (hit.span,)))
        pace = re.search(r"per iteration \((m?)s\): (\S+)", hit.text)
        if pace and (time := parse_number(pace[2])):
            notes.seconds_per_step = time / _MILLISECONDS if pace[1] else time


def compare_megatron(plan: Plan, observed: Observed, era: Era) -> Iterator[Comparison]:
    for key in (TENSOR, PIPELINE):
        # The dump has the sizes after they were cut down to the processes.
        if key in observed.settings and plan[key].operands and plan[key].known:
            yield Comparison(key, plan[key], observed.settings[key], plan[key].data == observed.settings[key].data, key)
    yield from _compare_batches(plan, observed, era)


def _compare_batches(plan: Plan, observed: Observed, era: Era) -> Iterator[Comparison]:
    step, seen, batch = observed["last_step"], observed["samples_seen"], observed["samples_per_step"]
    grows, full = growth(plan.settings, era), plan["samples_per_step"]
    stages = [Stage(0, full.integer)] if full.integer else []
    if grows is not None:
        stages = [] if DECREASE in plan.settings else stages_of(grows, plan.settings)
    if batch.integer and (grows is not None or (plan.settings.gaps and RAMP not in plan.settings)):
        before = (seen.integer or 0) - batch.integer
        due = [stage.batch for stage in stages if stage.start <= before and grows is not None][-1:]
        planned = derived(due[0], "ramp", grows, full) if due and grows is not None else Value.unknown()
        agrees = planned.data in (None, batch.data)
        yield Comparison("samples_per_step", planned, batch, agrees, "the batch at this point", planned.known)
    if stages and step.integer and seen.known:
        # A checkpoint brings its own count of samples.
        planned = Value(consumed_in(phases(stages, steps=step.integer)), Origin.DERIVED)
        yield Comparison("samples_seen", planned, seen, planned.data == seen.data, "consumed samples", decisive=False)


def explain_refusal(message: str) -> Iterator[str]:
    """The values that would work, from an error's own numbers."""
    number = r"\((\d{1,9})\)"
    refusal = rf"batch.size {number} (?:is not|must be) divisible by \D{{0,30}}{number}\D{{0,40}}{number}"
    batch, micro, groups = map(int, match.groups()) if (match := re.search(refusal, message)) else (0, 0, 0)
    if at_once := micro * groups:
        below = batch // at_once * at_once
        nearest = listed(filter(None, (below, below + at_once)), "or")
        yield f"micro batch size × data-parallel size is {at_once}, so try a global batch size of {nearest}"
        if sizes := [size for size in range(1, min(micro, _MOST_TRIED)) if batch % (size * groups) == 0]:
            yield f"a micro batch of {sizes[-1]} keeps the global batch at {batch}"
