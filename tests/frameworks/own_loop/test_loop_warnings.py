"""The silent faults of hand-written loops, and their look-alikes."""

import pytest

SCHEDULED = """
import transformers
loader = DataLoader(data, args.batch)
updates = args.epochs * (len(loader) // args.accum)
schedule = {schedule}
for epoch in range(args.epochs):
    for i, batch in enumerate(loader):
        model(batch).backward()
        if (i + 1) % args.accum == 0:
            optimizer.step()
{indent}schedule.step()
"""
LINEAR = "transformers.get_linear_schedule_with_warmup(optimizer, 0, {})"
LAMBDA = "torch.optim.lr_scheduler.LambdaLR(optimizer, lambda t: {})"
EACH_UPDATE, EACH_BATCH, EACH_EPOCH = " " * 12, " " * 8, " " * 4


@pytest.mark.parametrize(
    ("schedule", "indent", "says"),
    [
        (LINEAR.format("updates"), EACH_BATCH, "at step 15 of 75, and stays there"),
        (LINEAR.format("updates"), EACH_UPDATE, None),
        (LINEAR.format("args.epochs * len(loader)"), EACH_BATCH, None),
        (LINEAR.format("40"), EACH_UPDATE, None),
        ("torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.epochs)", EACH_EPOCH, None),
        ("torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.epochs)", EACH_UPDATE, "at step 3 of 75"),
        (LAMBDA.format("max(0.0, (updates - t) / max(1, updates - 5))"), EACH_BATCH, "step 15 of 75, and stays"),
        (LAMBDA.format("(1 + math.cos(math.pi * t / updates)) / 2"), EACH_BATCH, "step 15 of 75, and then rises"),
        (LAMBDA.format("min(1, t / updates)"), EACH_BATCH, None),
        ("torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, updates)", EACH_BATCH, "raises an error"),
    ],
)
def test_schedules(loop, schedule, indent, says):
    report = loop(SCHEDULED.format(schedule=schedule, indent=indent), "--accum 5")
    assert report.rules("warning") == ([] if says is None else ["schedule-ends-early"])
    assert says is None or says in report.finding("schedule-ends-early")["message"]


def test_the_share_of_the_run_is_known_without_the_rows(loop):
    report = loop(SCHEDULED.format(schedule=LINEAR.format("updates"), indent=EACH_BATCH), "--accum 5", rows=None)
    assert "after 20% of the run" in report.finding("schedule-ends-early")["message"]


PREPARED = """
import accelerate, transformers
accelerator = accelerate.Accelerator({options})
loader = DataLoader(data, args.batch)
epochs = math.ceil(args.steps / len(loader))
schedule = transformers.get_scheduler("linear", optimizer, 0, args.steps)
model, optimizer, loader, schedule = accelerator.prepare(model, optimizer, loader, schedule)
step = 0
for epoch in range(epochs):
    for batch in loader:
        accelerator.backward(model(batch))
        optimizer.step()
        schedule.step()
        step += 1
        if step >= args.steps:
            break
"""


@pytest.mark.parametrize(
    ("options", "rules"),
    [("", ["schedule-ends-early"]), ("split_batches=True", []), ("step_scheduler_with_optimizer=False", [])],
)
def test_accelerate_repeats_a_prepared_schedulers_step(loop, options, rules):
    assert loop(PREPARED.format(options=options), processes=2).rules("warning") == rules


def test_an_accumulation_that_the_loop_never_enters(loop):
    report = loop(PREPARED.format(options="gradient_accumulation_steps=args.accum"), "--accum 4")
    assert (report.rules("warning"), report.plan("samples_per_step")) == (["setting-has-no-effect"], 8)


def test_epochs_that_are_worked_out_before_the_loader_is_divided(loop):
    # 4 epochs of 125 batches would do, but each process has only 63.
    report = loop(PREPARED.format(options=""), "--steps 500", processes=2)
    assert report.rules("warning") == ["run-ends-short"]
    assert "after 252 of its 500 steps" in report.finding("run-ends-short")["message"]


UNSHARDED = """
torch.distributed.init_process_group()
{before}
loader = DataLoader(data, args.batch, shuffle=True)
for epoch in range(args.epochs):
    for batch in loader:
        model(batch).backward()
        optimizer.step()
"""


@pytest.mark.parametrize(
    ("before", "says"),
    [
        ("torch.manual_seed(0)", "the effective batch size is 8, not 16"),
        ("torch.manual_seed(torch.distributed.get_rank())", "an epoch goes over the data 2 times"),
        ("data = TensorDataset(torch.randn(100, 4))", None),
        ("torch.manual_seed(0)\nfrom long_context import apply_seq_parallel\napply_seq_parallel()", None),
        ("rank = torch.distributed.get_rank()\ndata = data[rank::2]", None),
        ("data = torch.load(f'part{torch.distributed.get_rank()}.pt')", None),
        ("data = torch.load('part%d.pt' % torch.distributed.get_rank())", None),
    ],
)
def test_several_processes_and_no_sampler(loop, before, says):
    report = loop(UNSHARDED.format(before=before), processes=2)
    assert report.rules("warning") == ([] if says is None else ["no-distributed-sampler"])
    assert says is None or says in report.finding("no-distributed-sampler")["message"]


@pytest.mark.parametrize(("rows", "rules"), [(120, ["optimizer-never-steps"]), (121, [])])
def test_an_accumulation_that_never_completes(loop, rows, rules):
    body = SCHEDULED.format(schedule="None", indent="#")
    assert loop(body, "--accum 16", rows=rows).rules("warning") == rules


@pytest.mark.parametrize(("indent", "rules"), [(EACH_BATCH, ["accumulation-is-cleared"]), (EACH_UPDATE, [])])
def test_gradients_that_are_cleared_for_each_batch(loop, indent, rules):
    body = SCHEDULED.format(schedule="None", indent=indent).replace("schedule.step", "optimizer.zero_grad")
    assert loop(body, "--accum 5").rules("warning") == rules
