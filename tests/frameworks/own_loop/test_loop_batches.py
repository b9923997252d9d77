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
    "loaders that a property makes on first use": (
        16,
        """
        class Runner:
            sizes, _loaders = {"train": args.batch, "test": 100}, None
            @property
            def loaders(self):
                if self._loaders is None:
                    self.sizes = {name: [size] for name, size in self.sizes.items()}
                    self._loaders = {name: DataLoader(data, size[0]) for name, size in self.sizes.items()}
                return self._loaders
        runner = Runner()
        for epoch in range(args.epochs):
            for x in runner.loaders["train"]:
                train(x)
        """,
    ),
    "a defaultdict that unknown keys fill": (
        16,
        """
        import collections
        groups = collections.defaultdict(list)
        for row in data:
            groups[row.label].append(row)
        for label in groups:
            for x in loader:
                train(x)
        """,
    ),
    "one of a list of loaders": (
        16,
        "for one in [DataLoader(part, args.batch) for part in data]:\n    for x in one:\n        train(x)",
    ),
    "a generator expression": (16, "for x in (batch.cuda() for batch in loader):\n    train(x)"),
    "batches cut beforehand": (
        16,
        "for x in [data[n : n + args.batch] for n in range(0, len(data), args.batch)]:\n    train(x)",
    ),
    "a random sample": (16, "import random\nfor _ in range(args.steps):\n    train(random.sample(data, args.batch))"),
    "rows collected until the batch is full": (
        16,
        """
        def batches(batch_size):
            rows = []
            for row in data:
                rows.append(row)
                if len(rows) == batch_size:
                    yield rows
                    rows = []
        for x in batches(args.batch):
            train(x)
        """,
    ),
    "a WebLoader that batches anew": (
        8,
        """
        import webdataset as wds
        for x in wds.WebLoader(wds.WebDataset("x").batched(100), batch_size=None).unbatched().batched(4):
            train(x)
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


def batch_of(loop, body):
    return loop(START + body, "--accum 3", processes=2, rows=None).plan("samples_per_step")


@pytest.mark.parametrize("name", FEEDS)
def test_loop(loop, name):
    expected, body = FEEDS[name]
    assert batch_of(loop, textwrap.dedent(body)) == expected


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
