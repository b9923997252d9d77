"""The plan of a loop of the project's own. A step is an optimizer update."""

from __future__ import annotations

from analyzer.frameworks.deepspeed.framework import check_identity
from analyzer.frameworks.own_loop.schedules import add_schedule
from analyzer.frameworks.own_loop.setup import LoopSetup, sums_for, sums_of
from analyzer.frameworks.own_loop.sums import Sums
from analyzer.planning.plan import Inputs, Plan
from analyzer.python.training.counting import Clock
from analyzer.python.training.record import Interval, Training
from analyzer.values import Origin, Value

BATCHES_PER_EPOCH = "batches_per_epoch"


def plan_loop(inputs: Inputs) -> tuple[Plan, Sums]:
    plan, sums = Plan(inputs.settings.with_defaults({})), sums_of(inputs)
    training = sums.training
    world = training.layout.world_size
    sums.fix(world, plan.add_gpus(sums(world), show=True))
    if training.obstacle:
        return plan, sums
    _add_batch(plan, sums, inputs.layout.visible_gpus)
    if training.rows is not None:
        expected = sums_for(LoopSetup.of(inputs.setup), inputs.rows.of("rows"))(training.rows)
        sums.fix(training.rows, plan.add_rows(inputs, expected))
    _add_steps(plan, sums)
    add_schedule(plan, sums)
    if (sizes := training.deepspeed) and sizes.batch is not None:
        micro, accumulation = sums(sizes.micro_batch), sums(sizes.accumulation)
        check_identity(plan, sums(sizes.batch), micro, accumulation, plan["data_parallel_size"])
    return plan, sums


def _positive(value: Value) -> Value:
    if not value.known and not value.needs:
        return value.but(needs=("a value that the program works out as it runs",))
    is_size = not value.known or (value.integer or 0) > 0
    return value if is_size else Value.unknown(f"a size above 0 in place of {value}", spans=value.spans)


def _add_batch(plan: Plan, sums: Sums, visible_gpus: Value) -> None:
    training = sums.training
    is_whole_world = training.replicas is training.layout.world_size
    groups = plan.add("data_parallel_size", sums(training.replicas), unit="GPUs" if is_whole_world else "")
    size = _positive(sums(training.batch_size))
    accumulation = _positive(sums(training.shape.period))
    if training.batches_per_iteration is not None:
        passes = _positive(sums(training.batches_per_iteration))
        accumulation = passes if accumulation.data == 1 else passes * accumulation
    if training.split_by:
        size = plan.add("loader_batch_size", size, "batch size of the loader", "per batch")
        is_by_gpus = training.split_by == "DataParallel" and (size / visible_gpus).integer is not None
        parts = Value.unknown(f"how {training.split_by} splits a batch")
        plan.add("micro_batch_size", size / visible_gpus if is_by_gpus else parts)
        plan.add("grad_accumulation_steps", accumulation if training.split_by == "DataParallel" else parts)
        accumulation = accumulation.of("batches")
    else:
        size = plan.add("micro_batch_size", size, unit="per device")
        accumulation = plan.add("grad_accumulation_steps", accumulation, unit="gradient accumulation")
    sums.fix(training.batch_size, size)
    if training.batches_per_iteration is None:
        sums.fix(training.shape.period, accumulation)
    # A sum leaves out a 1 that nobody wrote, but the batch size is never beside the point.
    size = size.but(origin=Origin.DECLARED) if size.data == 1 and not size.operands else size
    plan.add("prompts_per_step", plan.add("samples_per_step", groups * size * accumulation, show=True))
    plan.add("updates_per_step", Value(1, Origin.DEFAULT))


def _add_steps(plan: Plan, sums: Sums) -> None:
    training = sums.training
    length = training.shape.length
    if training.has_epochs and length is not None and sums(training.shape.period).data != 1:
        sums.fix(length, plan.add(BATCHES_PER_EPOCH, sums(length), "batches per epoch", "batches"))
    counts = sums.counts()
    if training.has_epochs and counts.iterations_per_epoch is not None and counts.steps_per_epoch is not None:
        plan.quantities.setdefault(BATCHES_PER_EPOCH, counts.iterations_per_epoch.of("batches"))
        plan.labels[BATCHES_PER_EPOCH] = "batches per epoch"
        plan.add("steps_per_epoch", counts.steps_per_epoch.but(whole=False), show=True)
    plan.add("total_steps", sums.total_steps(counts).but(whole=False), unit="steps", show=True)
    intervals = [_in_steps(plan, sums, training, interval) for interval in training.checkpoints]
    if known := [interval for interval in intervals if (interval.integer or 0) > 0]:
        plan.add("steps_per_checkpoint", min(known, key=lambda interval: interval.integer or 0))


def _in_steps(plan: Plan, sums: Sums, training: Training, interval: Interval) -> Value:
    count = sums(interval.every)
    if interval.clock is Clock.EPOCHS:
        return plan["steps_per_epoch"] if count.data == 1 and not count.key else count * plan["steps_per_epoch"]
    return count if interval.clock is Clock.UPDATES else count / sums(training.shape.period)
