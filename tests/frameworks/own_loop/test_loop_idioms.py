"""Ways to write a loop over 1000 rows in batches of 8, with 3 epochs or 50 steps. The sums are on paper."""

import textwrap

import pytest

START = """
import itertools, time
from tqdm import tqdm, trange
loader = DataLoader(data, args.batch)
def train(x):
    model(x).backward()
    optimizer.step()
"""
# The effective batch size, the total steps and the loop.
IDIOMS = {
    "islice of a cycle": (
        8,
        50,
        """
        for step, x in enumerate(itertools.islice(itertools.cycle(loader), args.steps)):
            train(x)
        """,
    ),
    "zip with an endless generator": (
        8,
        50,
        """
        def inf(l):
            while True:
                yield from l
        for step, x in zip(trange(1, args.steps + 1), inf(loader)):
            train(x)
        """,
    ),
    "next with a restart": (
        8,
        50,
        """
        it = iter(loader)
        for step in trange(args.steps):
            try:
                x = next(it)
            except StopIteration:
                it = iter(loader)
                x = next(it)
            train(x)
        """,
    ),
    "a range in strides": (
        8,
        375,
        """
        for e in range(args.epochs):
            perm = torch.randperm(len(data))
            for i in range(0, len(data), args.batch):
                x = data[perm[i : i + args.batch]]
                train(x)
        """,
    ),
    "slices by index": (
        8,
        375,
        """
        n = data.shape[0] // args.batch
        for e in range(args.epochs):
            for i in range(n):
                x = data[i * args.batch : (i + 1) * args.batch]
                model(x).backward()
                optimizer.step()
        """,
    ),
    "split indices": (
        8,
        375,
        """
        for e in range(args.epochs):
            for idx in torch.randperm(len(data)).split(args.batch):
                x = data[idx]
                train(x)
        """,
    ),
    "random rows, one step more": (
        8,
        51,
        """
        for s in range(args.steps + 1):
            ix = torch.randint(0, data.size(0), (args.batch,))
            x = data[ix]
            model(x).backward()
            optimizer.step()
        """,
    ),
    "GradScaler and a last group": (
        16,
        189,
        """
        scaler = torch.cuda.amp.GradScaler()
        for e in range(1, args.epochs + 1):
            for i, x in enumerate(tqdm(loader), 1):
                scaler.scale(model(x)).backward()
                if i % 2 == 0 or i == len(loader):
                    scaler.step(optimizer)
                    scaler.update()
        """,
    ),
    "a budget of samples": (
        8,
        500,
        """
        seen = 0
        while seen < 4000:
            for x in loader:
                train(x)
                seen += args.batch
                if seen >= 4000:
                    break
        """,
    ),
    "a counter in a dict": (
        8,
        50,
        """
        state = dict(step=0)
        while True:
            for x in loader:
                train(x)
                state["step"] += 1
                if state["step"] >= args.steps:
                    raise SystemExit
        """,
    ),
    "train and val phases": (
        8,
        375,
        """
        dl = {"train": loader, "val": DataLoader(data, 64)}
        for e in range(args.epochs):
            for phase in ["train", "val"]:
                for x in dl[phase]:
                    with torch.set_grad_enabled(phase == "train"):
                        l = model(x)
                        if phase == "train":
                            l.backward()
                            optimizer.step()
        """,
    ),
    "a run that may resume": (
        8,
        200,
        """
        start = 0
        step = 0
        if os.path.exists("last.pt"):
            ck = torch.load("last.pt")
            start = ck["epoch"] + 1
            step = ck["step"]
        for e in range(start, args.epochs):
            for x in loader:
                train(x)
                step += 1
                if step >= 200:
                    break
            if step >= 200:
                break
        """,
    ),
    "two optimizers": (
        8,
        375,
        """
        o2 = torch.optim.Adam(model.parameters())
        for e in range(args.epochs):
            for i, x in enumerate(loader):
                train(x)
                if i % 5 == 0:
                    model(x).backward()
                    o2.step()
        """,
    ),
    "a batch in parts": (
        8,
        375,
        """
        for e in range(args.epochs):
            for x in loader:
                for part in x.chunk(2):
                    model(part).backward()
                optimizer.step()
        """,
    ),
    "no_sync": (
        40,
        75,
        """
        from contextlib import nullcontext
        for e in range(args.epochs):
            for i, x in enumerate(loader):
                sync = (i + 1) % 5 == 0
                with nullcontext() if sync else model.no_sync():
                    model(x).backward()
                if sync:
                    optimizer.step()
        """,
    ),
    "a NaN is skipped": (
        8,
        375,
        """
        for e in range(args.epochs):
            for x in loader:
                l = model(x)
                if not torch.isfinite(l):
                    continue
                l.backward()
                optimizer.step()
        """,
    ),
    "two sizes of batch": (
        None,
        96,
        """
        for e in range(args.epochs):
            for x, y in zip(loader, DataLoader(data, 32)):
                train(x)
        """,
    ),
    "a generator of epochs": (
        32,
        93,
        """
        def batches():
            for e in range(args.epochs):
                for x in loader:
                    yield e, x
        for step, (e, x) in enumerate(batches(), 1):
            model(x).backward()
            if step % 4 == 0:
                optimizer.step()
        """,
    ),
    "a list of batches": (
        40,
        25,
        """
        it = iter(loader)
        for s in range(len(loader) // 5):
            mbs = [next(it) for _ in range(5)]
            for x in mbs:
                model(x).backward()
            optimizer.step()
        """,
    ),
    "a length of its own": (
        8,
        750,
        """
        class D(Dataset):
            def __init__(s):
                s.x = torch.load("a")
                s.n = len(s.x)
            def __len__(s):
                return s.n * 2
        loader = DataLoader(D(), args.batch, drop_last=True)
        for e in range(args.epochs):
            for x in loader:
                train(x)
        """,
    ),
    "the bar as the counter": (
        8,
        50,
        """
        with tqdm(total=args.steps) as bar:
            while bar.n < args.steps:
                for x in loader:
                    train(x)
                    bar.update()
                    if bar.n == args.steps:
                        break
        """,
    ),
    "one update an epoch": (
        1000,
        3,
        """
        for e in range(args.epochs):
            for x in loader:
                model(x).backward()
            optimizer.step()
        """,
    ),
    "a property as the test": (
        8,
        50,
        """
        class T:
            def __init__(s):
                s.it = 0
            @property
            def done(s):
                return s.it >= args.steps
            def run(s):
                while not s.done:
                    for x in loader:
                        train(x)
                        s.it += 1
                        if s.done:
                            break
        T().run()
        """,
    ),
    "a time limit": (
        8,
        None,
        """
        t = time.time()
        for e in range(args.epochs):
            for x in loader:
                train(x)
                if time.time() - t > 100:
                    break
        """,
    ),
}


@pytest.mark.parametrize("name", IDIOMS)
def test_idiom(loop, name):
    batch, total, body = IDIOMS[name]
    report = loop(START + textwrap.dedent(body))
    assert (report.plan("samples_per_step", "total_steps"), report.rules("warning")) == ([batch, total], [])


@pytest.mark.parametrize("value", ["0", "-1", "None", "'many'", "2.5", "float('inf')", "10**30", "[2]"])
def test_any_setting_gets_a_report(loop, value):
    for index, (_, _, body) in enumerate(IDIOMS.values()):
        name = ("batch", "steps", "epochs")[(index + len(value)) % 3]
        assert loop(f"args.{name} = {value}{START}{textwrap.dedent(body)}")["schema"] == 1
