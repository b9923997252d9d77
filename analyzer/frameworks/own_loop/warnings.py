"""The ways in which a loop of the project's own wastes its run without a word."""

from __future__ import annotations

from collections.abc import Iterator

from analyzer.findings import Example, Finding, Location, Rule, Severity, locate
from analyzer.frameworks.own_loop.steps import BATCHES_PER_EPOCH
from analyzer.frameworks.own_loop.sums import Sums
from analyzer.planning.plan import Plan
from analyzer.planning.warnings import RUN_ENDS_SHORT, SETTING_HAS_NO_EFFECT
from analyzer.python.training.counting import Clock
from analyzer.python.training.record import Training
from analyzer.values import counted

_LOOP = """import torch
torch.distributed.init_process_group()
data = torch.load("train.pt")
loader = torch.utils.data.DataLoader(data, batch_size=8, sampler={sampler})
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
optimizer = torch.optim.AdamW(model.parameters())
for epoch in range(3):
    for index, batch in enumerate(loader):
        model(batch).mean().backward()
        if (index + 1) % 16 == 0:
            optimizer.step()
            optimizer.zero_grad()
"""
_LAUNCH = "torchrun --nproc_per_node 2 loop.py"
_SAMPLED = {"loop.py": _LOOP.format(sampler="torch.utils.data.DistributedSampler(data)")}
NO_UPDATES = Rule(
    "optimizer-never-steps",
    Severity.WARNING,
    "An epoch has fewer batches than one optimizer update needs",
    "A loop that steps on every k-th batch of an epoch never steps if an epoch is shorter than k, and a loader that "
    "drops its last batch may have none. The run prints its losses, saves the untrained weights and exits with 0.",
    fires=Example(_LAUNCH, "--dataset-size 200", files=_SAMPLED),
    quiet=Example(_LAUNCH, "--dataset-size 2000", files=_SAMPLED),
)
ROWS_NOT_DIVIDED = Rule(
    "no-distributed-sampler",
    Severity.WARNING,
    "Several processes train one model, and each reads all the rows",
    "Without a DistributedSampler an epoch takes as many steps as on one GPU. If the processes also share their order "
    "of rows, they compute the same gradients, and all but one of the GPUs are wasted. Where each shuffles in its "
    "own way, an epoch goes over the data once for each process.",
    fires=Example(_LAUNCH, files={"loop.py": _LOOP.format(sampler="None")}),
    quiet=Example(_LAUNCH, files=_SAMPLED),
)
_CLEARED = _SAMPLED["loop.py"].replace("            optimizer.zero_grad()", "        optimizer.zero_grad()")
GRADIENTS_CLEARED = Rule(
    "accumulation-is-cleared",
    Severity.WARNING,
    "A loop clears the gradients for each batch, and steps only on some",
    "Each update then holds the gradient of one batch, and the work on the others is lost. Accelerate and DeepSpeed "
    "make `zero_grad()` wait for the update, and a plain optimizer does not.",
    fires=Example(_LAUNCH, files={"loop.py": _CLEARED}),
    quiet=Example(_LAUNCH, files=_SAMPLED),
)


def gradients_cleared(plan: Plan, training: Training) -> Iterator[Finding]:
    accumulation = plan["grad_accumulation_steps"]
    if training.clears_each_batch and training.batches_per_iteration is None and (accumulation.integer or 0) > 1:
        kept = plan["samples_per_step"] / accumulation
        effect = f": the effective batch size is {kept}, not {plan['samples_per_step']}" if kept.known else ""
        yield GRADIENTS_CLEARED.finding(
            f"zero_grad() discards all but the last of the {accumulation} batches of each update{effect}",
            [Location(training.clears_each_batch, "called for each batch"), *locate(accumulation)],
            ["call it only right after optimizer.step()"],
        )


def never_steps(plan: Plan, training: Training) -> Iterator[Finding]:
    batches, accumulation = plan[BATCHES_PER_EPOCH], plan["grad_accumulation_steps"]
    if plan["total_steps"].data != 0 or batches.integer is None or batches.integer >= (accumulation.integer or 0):
        return
    if batches.integer == 0:
        size = plan["micro_batch_size"]
        message = f"the optimizer never steps: {plan['train_rows'].with_unit()} fill no batch of {size} per device"
        locations, help = locate(size), "lower the batch size, or set drop_last=False"
    else:
        message = (
            f"the optimizer never steps: an epoch has {counted(batches, 'batches')} per device, "
            f"fewer than the {accumulation} that gradient accumulation needs"
        )
        locations = locate(accumulation)
        help = f"use a gradient accumulation of at most {batches}, or also step on an epoch's last batch"
    yield NO_UPDATES.finding(message, [*locations, Location(training.span, "is never reached")], [help])


def rows_not_divided(plan: Plan, training: Training) -> Iterator[Finding]:
    shared, groups = training.shared_rows, plan["data_parallel_size"]
    if shared is None or (groups.integer or 0) < 2:
        return
    locations = [Location(shared.span, "has no sampler"), *locate(groups)]
    help = ["pass sampler=DistributedSampler(dataset), and call its set_epoch() before each epoch"]
    if shared.is_same_order:
        distinct = plan["samples_per_step"] / groups
        effect = f": the effective batch size is {distinct}, not {plan['samples_per_step']}" if distinct.known else ""
        yield ROWS_NOT_DIVIDED.finding(f"all {groups} GPUs train on the same batches{effect}", locations, help)
    elif not any(limit.clock in (Clock.UPDATES, Clock.ITERATIONS) for limit in training.shape.limits):
        message = f"each of the {groups} GPUs reads all the rows, so an epoch goes over the data {groups} times"
        yield ROWS_NOT_DIVIDED.finding(message, locations, help)


def limit_out_of_reach(plan: Plan, sums: Sums) -> Iterator[Finding]:
    """The epochs are worked out from the limit, so they are meant to be enough for it."""
    shape, total = sums.shape(), plan["total_steps"]
    epochs = shape.epochs
    for limit in (one.at for one in shape.limits if one.clock is Clock.UPDATES and one.at.key):
        is_derived = epochs is not None and any(leaf.key == limit.key for leaf in epochs.leaves())
        if epochs is not None and is_derived and total.number and total.number < 0.9 * (limit.number or 0):
            yield RUN_ENDS_SHORT.finding(
                f"the run ends after {total} of its {limit} steps: it works out {epochs.with_unit()} from that limit, "
                f"and an epoch has only {plan['steps_per_epoch']} steps",
                [*locate(limit, "is never reached"), Location(sums.training.span)],
                ["work the epochs out from each process's share of the batches, and the gradient accumulation"],
            )


def idle_accumulation(sums: Sums) -> Iterator[Finding]:
    training = sums.training
    if training.idle_accumulation is None or training.batches_per_iteration is not None:
        return
    given = sums(training.idle_accumulation)
    if (given.integer or 0) > 1 and sums(training.shape.period).data == 1:
        yield SETTING_HAS_NO_EFFECT.finding(
            f"the Accelerator is set to a gradient accumulation of {given}, but the optimizer steps on every batch",
            [*locate(given), Location(training.span, "is outside accumulate()")],
            ["put the backward pass and the step inside `with accelerator.accumulate(model):`"],
            subject="accumulation",
        )
