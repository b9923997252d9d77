"""Where in the run a learning-rate schedule ends, and the warning for one that ends early."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from analyzer.findings import Example, Finding, Location, Rule, Severity, locate
from analyzer.frameworks.own_loop.sums import Sums
from analyzer.planning.plan import Plan
from analyzer.python.training.counting import Clock
from analyzer.python.training.record import Decay, Schedule
from analyzer.values import Origin, Value, ceil

_LOOP = """import torch, accelerate, transformers
accelerator = accelerate.Accelerator()
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.AdamW(model.parameters())
schedule = transformers.get_scheduler("linear", optimizer, 0, num_training_steps={})
model, optimizer, schedule = accelerator.prepare(model, optimizer, schedule)
for step in range(900):
    accelerator.backward(model(torch.rand(8, 4)).mean())
    optimizer.step()
    schedule.step()
"""
_LAUNCH = "accelerate launch --multi_gpu --num_processes 3 loop.py"
SCHEDULE_ENDS_EARLY = Rule(
    "schedule-ends-early",
    Severity.WARNING,
    "A loop steps its learning-rate schedule faster than the schedule's length allows for",
    "Accelerate steps a prepared scheduler once for each process, and a loop may step one for each batch that is sized "
    "in optimizer updates or in epochs. A linear schedule then leaves the rate at 0 for the rest of the run, a cosine "
    "one rises again, and OneCycleLR raises an error. A schedule that is shorter than the run by choice is left alone.",
    fires=Example(_LAUNCH, files={"loop.py": _LOOP.format(900)}),
    quiet=Example(_LAUNCH, files={"loop.py": _LOOP.format("900 * accelerator.num_processes")}),
)
# The names of the quantity that holds the step at which the schedule ends. The report draws the rate by them.
DECAY_STEPS = {Decay.LINEAR: "linear_decay_steps", Decay.COSINE: "cosine_decay_steps"}
# Rounding makes a schedule that is meant to fill the run miss its length by a little.
_TOLERANCE = 0.1
# Steps per epoch, for a run whose rows are not known.
_SMALL_DATA, _LARGE_DATA = 53, 1_000_003


class _Overrun(NamedTuple):
    schedule: Schedule
    # The scheduler's steps for each optimizer update, and the update at which it reaches its end.
    pace: Value
    end: Value
    share: float
    # What its length is about equal to, as in "optimizer updates".
    sized_in: str


def _overrun(sums: Sums, schedule: Schedule, any_length: bool = False) -> _Overrun | None:
    """Only a schedule that is as long as the run in some unit counts, unless `any_length`."""
    counts, period = sums.counts(), sums(sums.training.shape.period)
    total, per_epoch, length = sums.total_steps(counts), counts.steps_per_epoch, sums(schedule.length)
    per_epoch = Value.unknown() if per_epoch is None else per_epoch
    one = Value(1, Origin.DEFAULT)
    paces = {Clock.UPDATES: one, Clock.ITERATIONS: period, Clock.EPOCHS: one / per_epoch}
    pace = paces[schedule.stepped_for_each]
    if schedule.is_repeated:
        pace = pace * sums(sums.training.layout.world_size)
    if not (total.number and pace.number and length.number) or length.number < 0:
        return None
    share = float(length.number / (pace.number * total.number))
    units = {"optimizer updates": Clock.UPDATES, "batches": Clock.ITERATIONS, "epochs": Clock.EPOCHS}
    for unit, clock in units.items():
        meant = (paces[clock] * total).number
        # A length may leave out a warm-up that another scheduler makes.
        is_meant = any_length or math.isclose(length.number, meant or 0, rel_tol=_TOLERANCE)
        if is_meant and share < 1 - 2 * _TOLERANCE:
            return _Overrun(schedule, pace, ceil(length.of("scheduler steps") / pace), share, unit)
    return None


def add_schedule(plan: Plan, sums: Sums) -> None:
    for schedule in sums.training.schedules:
        if (overrun := _overrun(sums, schedule)) and schedule.decay in DECAY_STEPS:
            plan.add(DECAY_STEPS[schedule.decay], overrun.end, "schedule ends at step", "steps")
            plan.add("warmup_steps", ceil(sums(schedule.warmup) / overrun.pace), show=False)
            return


def schedule_warnings(sums: Sums) -> Iterator[Finding]:
    for schedule in sums.training.schedules:
        if overrun := _overrun(sums, schedule):
            total = sums.total_steps(sums.counts())
            yield _warning(sums, overrun, f"at step {overrun.end} of {total}")
        elif not sums.total_steps(sums.counts()).known or not sums(schedule.length).known:
            # The share of the run may follow from the code alone.
            small = _overrun(sums.with_data_of(_SMALL_DATA), schedule, any_length=True)
            large = _overrun(sums.with_data_of(_LARGE_DATA), schedule)
            if small and large:
                is_fixed = math.isclose(small.share, large.share, rel_tol=0.05)
                yield _warning(sums, large, f"after {large.share:.0%} of the run" if is_fixed else "early in the run")


def _warning(sums: Sums, overrun: _Overrun, when: str) -> Finding:
    schedule, world = overrun.schedule, sums(sums.training.layout.world_size)
    effect = {
        Decay.LINEAR: f"the learning rate has decayed fully {when}, and stays there",
        Decay.COSINE: f"the learning rate has decayed fully {when}, and then rises again",
        Decay.ONE_CYCLE: f"OneCycleLR ends {when}, and then raises an error",
    }[schedule.decay]
    unit = {Clock.UPDATES: "optimizer update", Clock.ITERATIONS: "batch", Clock.EPOCHS: "epoch"}
    causes, help = [], []
    locations = [Location(schedule.length_span, f"its length counts {overrun.sized_in}")]
    if not overrun.sized_in.startswith(unit[schedule.stepped_for_each]):
        causes.append(f"the loop steps it for each {unit[schedule.stepped_for_each]}")
        once = {"optimizer updates": "right after optimizer.step()", "epochs": "once after each epoch"}
        help.append(f"step the scheduler {once.get(overrun.sized_in, 'for each batch')}")
    locations.append(Location(schedule.step_span, f"called for each {unit[schedule.stepped_for_each]}"))
    if schedule.is_repeated and world.data != 1:
        causes.append(f"Accelerate advances a prepared scheduler {world} times per call, once for each process")
        help.append("multiply its length and its warm-up by accelerator.num_processes, or leave it out of prepare()")
        locations += locate(world)
    message = f"{effect}: the schedule's length counts {overrun.sized_in}, but {' and '.join(causes)}"
    return SCHEDULE_ENDS_EARLY.finding(message, locations, help, subject=schedule.decay.value)
