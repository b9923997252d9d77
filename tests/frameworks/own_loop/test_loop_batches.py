"""The effective batch size of loops on 2 GPUs, with `--batch 8 --accum 3`. The sums are on paper."""

import textwrap

import pytest

START = """
import torch.distributed as dist
dist.init_process_group("nccl")
loader = DataLoader(data, args.batch, sampler=DistributedSampler(data))
def train(x):
    model(x).backward()
    optimizer.step()
"""
FEEDS = {
    "a prefetcher that starts one batch behind": (
        16,
        """
        def behind(source):
            started = False
            for batch in source:
                if started:
                    yield held
                started, held = True, batch
            yield held
        for epoch in range(args.epochs):
            for x in behind(loader):
                train(x)
        """,
    ),
    "one of two iterators that prefetch, made on first use": (
        48,
        """
        def ahead(source):
            batches = iter(source)
            batch = next(batches, None)
            while batch is not None:
                yield batch
                batch = next(batches, None)
        streams = [ahead(loader), ahead(loader)]
        updater = None
        for i in range(args.steps):
            if updater is None:
                updater = torch.optim.SGD(model.parameters())
            model(next(streams[model.pick()])).backward()
            if (i + 1) % args.accum == 0:
                updater.step()
        """,
    ),
    "next as a method": (16, "it = enumerate(loader)\nfor _ in range(args.steps):\n    train(it.__next__()[1])"),
    "batches gathered in a list": (
        48,
        """
        it = iter(loader)
        for step in range(args.steps):
            group = []
            for _ in range(args.accum if step < args.steps - 1 else len(loader) % args.accum):
                group.append(next(it))
            for x in group:
                model(x).backward()
            optimizer.step()
        """,
    ),
    "batches joined": (
        48,
        "it = iter(loader)\nfor _ in range(args.steps):\n    train(torch.cat([next(it) for _ in range(args.accum)]))",
    ),
    "two draws for one step": (
        None,
        "it = iter(loader)\nfor _ in range(args.steps):\n    train(torch.cat([next(it), next(it)]))",
    ),
    "a generator that groups batches": (
        None,
        """
        def grouped():
            group = []
            for batch in loader:
                group.append(batch)
                if len(group) == args.accum:
                    yield group
                    group = []
        it = grouped()
        for _ in range(args.steps):
            train(next(it))
        """,
    ),
    "slices of a loader's batch": (
        16,
        """
        for x in loader:
            for i in range(0, x.shape[0], args.batch):
                model(x[i : i + args.batch]).backward()
            optimizer.step()
        """,
    ),
    "an iterator with a batch size": (
        16,
        """
        class Batches:
            def __init__(self, batch_size): self.batch_size = batch_size
            def __iter__(self): return self
            def __next__(self): return data.take(self.batch_size)
        for x in Batches(args.batch):
            train(x)
        """,
    ),
    "an iterator that shares its batch among the ranks": (
        None,
        """
        class Batches:
            def __init__(self, batch_size): self.batch_size = batch_size
            def __iter__(self): return self
            def __next__(self): return data.take(self.batch_size).chunk(2)[dist.get_rank()]
        for x in Batches(args.batch):
            train(x)
        """,
    ),
    "a dataset of whole batches": (
        16,
        """
        class Groups(Dataset):
            def __init__(self, batch_size): self.batch_size = batch_size
        for x in DataLoader(Groups(args.batch), batch_size=1):
            train(x)
        """,
    ),
    "a batch sampler that takes its rank's part": (
        8,
        """
        class Shared:
            def __init__(self, size): self.size, self.rank, self.ranks = size, dist.get_rank(), dist.get_world_size()
            def part(self, rows):
                return rows[self.rank * self.size // self.ranks : (self.rank + 1) * self.size // self.ranks]
            def __iter__(self):
                rows = []
                for row in range(len(data)):
                    rows.append(row)
                    if len(rows) == self.size:
                        yield self.part(rows)
                        rows = []
        for x in DataLoader(data, batch_sampler=Shared(args.batch)):
            train(x)
        """,
    ),
    "a batch sampler that cuts its rank's rows": (
        16,
        """
        class Buckets:
            def __init__(self, size): self.size = size
            def __iter__(self):
                rows = data.order()[dist.get_rank() :: 2]
                return iter([rows[n * self.size : (n + 1) * self.size] for n in range(len(rows) // self.size)])
        for x in DataLoader(data, batch_sampler=Buckets(args.batch)):
            train(x)
        """,
    ),
    "a batch sampler that deals each batch out": (
        None,
        """
        class Dealt:
            def __init__(self, size): self.size = size
            def __iter__(self):
                for n in range(0, len(data), self.size):
                    rows = data.order()[n : n + self.size]
                    yield rows[dist.get_rank() :: 2]
        for x in DataLoader(data, batch_sampler=Dealt(args.batch)):
            train(x)
        """,
    ),
    "one item at a time, beside a batch size": (
        None,
        """
        parser.add_argument("--train_batch_size", type=int, default=4)
        for x in DataLoader(data.bucketed(parser.parse_args().train_batch_size), batch_size=1):
            train(x)
        """,
    ),
    "a batch sampler that repeats another": (
        16,
        """
        class Again:
            def __init__(self, inner): self.inner = inner
            def __iter__(self):
                while True:
                    yield from self.inner
        for x in DataLoader(data, batch_sampler=Again(BatchSampler(DistributedSampler(data), args.batch, True))):
            train(x)
        """,
    ),
    "another library's loader": (
        16,
        "from dgl import GraphDataLoader\nfor x in GraphDataLoader(data, batch_size=args.batch):\n    train(x)",
    ),
    "one of two bars over the same loader": (
        16,
        """
        from tqdm import tqdm
        for epoch in range(args.epochs):
            for x in tqdm(loader, initial=5) if epoch == 0 else tqdm(loader):
                train(x)
        """,
    ),
}
UPDATES = {
    "optimizers known only by name": (
        16,
        "import zoo\nfor x in loader:\n    model(x).backward()\n    for opt in zoo.build():\n        opt.step()",
    ),
    "a scheduler is no optimizer": (
        None,
        "import zoo\nopt_scheduler = zoo.build()\nfor x in loader:\n    model(x).backward()\n    opt_scheduler.step()",
    ),
    "a check of every gradient": (
        16,
        """
        for x in loader:
            model(x).backward()
            is_fine = True
            for weight in model.parameters():
                if weight.grad.isnan().any():
                    is_fine = False
            if is_fine:
                optimizer.step()
        """,
    ),
    "a shorter last group": (
        48,
        """
        for epoch in range(args.epochs):
            group = args.accum
            for i, x in enumerate(loader):
                is_due = i == len(loader) - 1 or (i + 1) % group == 0
                if i >= len(loader) - len(loader) % args.accum:
                    group = len(loader) % args.accum
                model(x).backward()
                if is_due:
                    optimizer.step()
        """,
    ),
    "two networks in turn": (
        16,
        """
        critic = torch.optim.SGD(model.critic())
        for i, x in enumerate(loader):
            is_critic = i % 2 == 1 and i >= model.start
            if not is_critic:
                train(x)
            if is_critic:
                model(x).backward()
                critic.step()
        """,
    ),
    "two networks, each with its accumulation": (
        48,
        """
        it, critic = iter(loader), torch.optim.SGD(model.critic())
        for step in range(args.steps):
            for _ in range(args.accum):
                model(next(it)).backward()
            optimizer.step()
            for _ in range(args.accum):
                model(next(it)).backward()
            critic.step()
        """,
    ),
    "a method of the wrapped network": (
        16,
        """
        class Net(torch.nn.Module):
            def update(self, x): train(x)
        net = torch.nn.parallel.DistributedDataParallel(Net())
        for x in loader:
            net.module.update(x)
        """,
    ),
    "a compiled step": (16, "step = torch.compile(train)\nfor x in loader:\n    step(x)"),
    "accumulate() twice for each batch": (
        32,
        """
        from accelerate import Accelerator
        accelerator = Accelerator(gradient_accumulation_steps=4)
        optimizer = accelerator.prepare(optimizer)
        for x in loader:
            with accelerator.accumulate(model):
                train(x)
            with accelerator.accumulate(model):
                train(x)
        """,
    ),
    "DeepSpeed, until its boundary": (
        48,
        """
        import deepspeed
        config = {"train_micro_batch_size_per_gpu": args.batch, "gradient_accumulation_steps": args.accum}
        engine, it = deepspeed.initialize(model=model, config=config)[0], iter(loader)
        for step in range(args.steps):
            while True:
                engine.backward(model(next(it)))
                is_done = engine.is_gradient_accumulation_boundary()
                engine.step()
                if is_done:
                    break
        """,
    ),
    "DeepSpeed, with a config that the program writes": (
        48,
        """
        import deepspeed, json
        with open("ds.json", "w") as file:
            file.write(json.dumps({"train_batch_size": 48, "train_micro_batch_size_per_gpu": args.batch}))
        engine = deepspeed.initialize(model=model, config="ds.json")[0]
        for x in loader:
            engine.backward(model(x))
            engine.step()
        """,
    ),
    "DeepSpeed's pipeline of 2 stages": (
        24,
        """
        import deepspeed
        config = {"train_micro_batch_size_per_gpu": args.batch, "gradient_accumulation_steps": args.accum}
        engine = deepspeed.initialize(model=deepspeed.PipelineModule([], num_stages=2), config=config)[0]
        for step in range(args.steps):
            engine.train_batch()
        """,
    ),
}
GROUPS = {
    "fairscale": (
        8,
        "import fairscale.nn.model_parallel as mp\nmp.initialize_model_parallel(2)\nloader = DataLoader(data, 8)",
    ),
    "a group of all ranks": (16, "dist.new_group(list(range(dist.get_world_size())))\nloader = DataLoader(data, 8)"),
    "a mesh": (
        8,
        """
        mesh = dist.init_device_mesh("cuda", (1, 2), mesh_dim_names=("dp", "tp"))
        loader = DataLoader(data, 8, sampler=DistributedSampler(data, mesh["dp"].size(), 0))
        """,
    ),
    "sequence parallelism": (None, "from ring import patch_seq_parallel\nloader = DataLoader(data, 8)"),
}


def batch_of(loop, body):
    return loop(START + body, "--accum 3", processes=2, rows=None).plan("samples_per_step")


@pytest.mark.parametrize("name", FEEDS | UPDATES)
def test_loop(loop, name):
    expected, body = (FEEDS | UPDATES)[name]
    assert batch_of(loop, textwrap.dedent(body)) == expected


@pytest.mark.parametrize("name", GROUPS)
def test_processes_that_share_a_model(loop, name):
    expected, body = GROUPS[name]
    assert batch_of(loop, textwrap.dedent(body) + "\nfor x in loader:\n    train(x)") == expected


def test_tensorflow(loop):
    body = """
    import tensorflow as tf
    adam = tf.keras.optimizers.Adam()
    for x in tf.data.Dataset.from_tensor_slices(data).batch(args.batch).prefetch(2):
        with tf.GradientTape() as tape:
            loss = model(x)
        adam.apply_gradients(zip(tape.gradient(loss, model.weights), model.weights))
    """
    assert loop(body).plan("samples_per_step") == 8


def test_paddle(loop):
    body = """
    import paddle
    paddle.distributed.init_parallel_env()
    for x in paddle.io.DataLoader(data, batch_sampler=paddle.io.DistributedBatchSampler(data, args.batch)):
        model(x).backward()
        optimizer.step()
    """
    assert loop(body, processes=2).plan("samples_per_step", "total_steps") == [16, 63]


@pytest.mark.parametrize(("pin", "expected"), [("0.30.0", 8), ("1.2.0", 16)])
def test_accelerate_1_ignores_the_split_batches_argument(loop, pin, expected):
    body = """
    from accelerate import Accelerator
    for x in Accelerator(split_batches=True).prepare(DataLoader(data, args.batch)):
        model(x).backward()
        optimizer.step()
    """
    report = loop(body, processes=2, files={"requirements.txt": f"accelerate=={pin}\n"})
    assert report.plan("samples_per_step") == expected


def test_a_deepspeed_file_that_the_program_overrides(loop):
    body = """
    import deepspeed, json
    config = json.load(open("ds.json"))
    config["train_micro_batch_size_per_gpu"] = args.batch
    engine = deepspeed.initialize(model=model, config=config)[0]
    for x in DataLoader(data, args.batch):
        engine.backward(model(x))
        engine.step()
    """
    files = {"ds.json": '{"train_micro_batch_size_per_gpu": 1, "gradient_accumulation_steps": 2}'}
    assert loop(body, "--batch 5 --deepspeed_config ds.json", processes=2, files=files).plan("samples_per_step") == 20


@pytest.mark.parametrize("rows", ["[]", "data.sample(frac=0.5)", "data[data.label == 1]", "zoo.my_split(data, 0.1)[0]"])
def test_rows_that_are_not_the_whole_data_are_unknown(loop, rows):
    body = f"""
    import zoo
    class Rows(Dataset):
        def __len__(self): return len({rows})
    for x in DataLoader(Rows(), args.batch):
        model(x).backward()
        optimizer.step()
    """
    report = loop(body, rows=None if rows == "[]" else 1000)
    assert (report.plan("total_steps"), report.rules("warning")) == (None, [])
