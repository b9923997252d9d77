"""The plans of hand-written loops. Each expected number is a sum on paper."""

import pytest

BATCH = ("world_size", "micro_batch_size", "grad_accumulation_steps", "samples_per_step")
STEPS = ("steps_per_epoch", "total_steps")
EPOCHS = """
for epoch in range(args.epochs):
    for i, batch in enumerate(loader):
        model(batch).backward()
        if (i + 1) % args.accum == 0:
            optimizer.step()
"""
DDP = "torch.distributed.init_process_group()\n"
SHARDED = DDP + "loader = DataLoader(data, args.batch, sampler=DistributedSampler(data))\n"
PLAIN = "loader = DataLoader(data, args.batch)\n"
ACCELERATED = """
import accelerate
accelerator = accelerate.Accelerator(gradient_accumulation_steps=args.accum)
model, optimizer, loader = accelerator.prepare(model, optimizer, DataLoader(data, args.batch))
step = 0
for epoch in range(math.ceil(args.steps / math.ceil(len(loader) / args.accum))):
    for batch in loader:
        with accelerator.accumulate(model):
            accelerator.backward(model(batch))
            optimizer.step()
        if accelerator.sync_gradients:
            step += 1
            if step % 20 == 0:
                accelerator.save_state("out")
        if step >= args.steps:
            break
"""


def test_a_sampler_pads_and_a_modulo_drops_the_tail(loop):
    report = loop(SHARDED + EPOCHS, "--accum 4", processes=3)
    assert report.run["framework"] == "own-loop"
    # 334 rows a process are 42 batches.
    assert report.plan(*BATCH, *STEPS) == [3, 8, 4, 96, 10, 30]
    assert report.rules("warning") == []


def test_a_flag_is_followed_to_the_loader_whatever_its_name(loop):
    body = SHARDED.replace("args.batch", "args.steps // torch.distributed.get_world_size()")
    assert loop(body + EPOCHS, processes=3).plan(*BATCH) == [3, 16, 1, 48]


def test_a_limit_gives_the_total_without_the_rows_where_the_epochs_follow_from_it(loop):
    report = loop(ACCELERATED, "--accum 2", processes=2, rows=None)
    assert report.plan(*BATCH, *STEPS, "steps_per_checkpoint") == [2, 8, 2, 32, None, 50, 20]


def test_a_limit_beside_fixed_epochs_needs_the_rows(loop):
    body = PLAIN + "step = 0\ndef train():\n    global step" + EPOCHS.replace("\n", "\n    ")
    body += "            step += 1\n                if step == args.steps:\n                    return\ntrain()\n"
    assert [loop(body, rows=rows).plan("total_steps") for rows in (None, 80, 800)] == [None, 30, 50]


def test_deepspeeds_accumulation_outranks_the_accelerators(analyze):
    config = "distributed_type: DEEPSPEED\nnum_processes: 2\ndeepspeed_config:\n  gradient_accumulation_steps: 4\n"
    source = "import math, torch\nfrom torch.utils.data import *\nclass args:\n    batch, accum, steps = 8, 2, 50\n"
    source += "data, model = torch.load('x'), torch.nn.Linear(1, 1)\noptimizer = torch.optim.SGD(model.parameters())"
    files = {"loop.py": source + ACCELERATED, "ds.yaml": config}
    assert analyze("accelerate launch --config_file ds.yaml loop.py", files=files).plan(*BATCH) == [2, 8, 4, 64]


ENGINE = """
import deepspeed
config = {"train_micro_batch_size_per_gpu": args.batch, "gradient_accumulation_steps": args.accum%s}
engine, _, loader, _ = deepspeed.initialize(model=model, training_data=data, config=config)
for epoch in range(args.epochs):
    for batch in loader:
        engine.backward(engine(batch))
        engine.step()
"""


def test_deepspeeds_engine_counts_across_epochs(loop):
    # 63 batches a process, three times, in groups of 4.
    assert loop(ENGINE % "", "--accum 4", processes=2).plan(*BATCH, "total_steps") == [2, 8, 4, 64, 47]


def test_a_config_that_is_built_in_code_must_add_up(loop):
    assert loop(ENGINE % ', "train_batch_size": 32', processes=2).rules("error") == ["deepspeed-batch-identity"]
    assert loop(ENGINE % ', "train_batch_size": 32', processes=4).rules("error") == []


def test_an_inner_loop_around_an_engine_is_one_update(loop):
    body = (ENGINE % "").partition("    for batch")[0] + (
        "    batches = iter(loader)\n    for step in range(args.steps):\n        for _ in range(args.accum):\n"
        "            engine.backward(engine(next(batches)))\n            engine.step()\n"
    )
    assert loop(body, "--accum 10", processes=2).plan(*BATCH, *STEPS) == [2, 8, 10, 160, 50, 150]


def test_spawned_processes_come_from_the_visible_gpus(loop):
    worker = (SHARDED + EPOCHS).replace("\n", "\n    ")
    body = f"def work(rank):\n    {worker}\ntorch.multiprocessing.spawn(work, nprocs=torch.cuda.device_count())\n"
    assert loop(body, "", "--gpus", 4).plan(*BATCH) == [4, 8, 1, 32]
    assert loop(body).plan(*BATCH) == [None, 8, 1, None]


OWN_SAMPLER = """
class Buckets:
    def __init__(self, size):
        self.size = size
    def __iter__(self):
        bucket = []
        for index in range(len(data)):
            bucket.append(index)
            if %s:
                yield bucket
                bucket = []
loader = DataLoader(data, batch_sampler=Buckets(args.batch))
"""


@pytest.mark.parametrize(("test", "size"), [("len(bucket) == self.size", 8), ("sum(bucket) > self.size", None)])
def test_a_batch_sampler_of_the_projects_own(loop, test, size):
    assert loop(OWN_SAMPLER % test + EPOCHS).plan("micro_batch_size", "total_steps") == [size, None]


@pytest.mark.parametrize(
    ("split", "rows"),
    [
        ("data, _ = random_split(data, [0.85, 0.15])", 852),
        ("data = Subset(data, range(len(data) // 2))", 501),
        ("data = data[:-100]", 902),
        ("data = data.train_test_split(test_size=0.1)['train']", 901),
        ("data = Subset(data, torch.load('fold.pt'))", None),
    ],
)
def test_splits(loop, split, rows):
    assert loop(f"{split}\n{PLAIN}{EPOCHS}", rows=1002).plan("train_rows") == rows


def test_data_parallel_splits_one_processs_batch(loop):
    report = loop("model = torch.nn.DataParallel(model)\n" + PLAIN + EPOCHS, "", "--gpus", 4)
    assert report.plan("micro_batch_size", "samples_per_step") == [2, 8]


@pytest.mark.parametrize(
    "body",
    [
        PLAIN + EPOCHS.replace("(i + 1) % args.accum == 0", "policy.should_step()"),
        PLAIN + EPOCHS + PLAIN.replace("args.batch", "64") + EPOCHS,
    ],
    ids=["a guard that is not known", "two stages"],
)
def test_a_loop_that_is_not_understood_is_a_run_of_no_framework(loop, body):
    report = loop("import policy\n" + body)
    assert (report.run["framework"], report.plan("samples_per_step", "total_steps")) == (None, [None, None])


@pytest.mark.parametrize(
    ("ending", "total"),
    [
        ("        if torch.isnan(model(batch)):\n            break\n", 375),
        ("    if stopper.is_stale():\n        break\n", 375),
        ("        if stopper.is_stale():\n            break\n", None),
    ],
)
def test_an_exit_that_no_count_decides(loop, ending, total):
    assert loop("import stopper\n" + PLAIN + EPOCHS + ending).plan("samples_per_step", "total_steps") == [8, total]


def test_model_parallel_groups_leave_the_effective_batch_unknown(loop):
    body = DDP + "torch.distributed.new_group([0, 1])\n" + PLAIN + EPOCHS
    assert loop(body, processes=4).plan(*BATCH) == [4, 8, 1, None]


def test_lightning_adds_a_sampler_and_applies_the_last_group(loop):
    body = """
    import lightning
    trainer = lightning.Trainer(devices=[0, 2], max_epochs=args.epochs, accumulate_grad_batches=args.accum)
    trainer.fit(model, DataLoader(data, args.batch))
    """
    assert loop(body, "--accum 4").plan(*BATCH, *STEPS) == [2, 8, 4, 64, 16, 48]


def test_set_evaluates_the_loop_again(loop):
    report = loop(SHARDED + EPOCHS, "--batch 8 --accum 4", "--set", "batch=4", "--keep-batch", processes=2)
    assert report.plan(*BATCH) == [2, 4, 8, 64]
