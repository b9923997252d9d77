"""Which iterations update the weights, and which GPUs share a model. The sums are on paper."""

import textwrap

import pytest

from tests.frameworks.own_loop.test_loop_batches import batch_of

UPDATES = {
    "a counter of samples": (
        48,
        """
        seen = 0
        for x in loader:
            model(x).backward()
            seen += args.batch
            if seen % (args.batch * args.accum) == 0:
                optimizer.step()
        """,
    ),
    "losses summed before one backward pass": (
        48,
        """
        loss = 0
        for i, x in enumerate(loader):
            loss = loss + model(x)
            if (i + 1) % args.accum == 0:
                loss.backward()
                optimizer.step()
                loss = 0
        """,
    ),
    "a probe in some epochs": (
        16,
        """
        for epoch in range(args.epochs):
            for x in loader:
                train(x)
            if epoch % 10 == 0:
                probe = torch.optim.SGD(model.head())
                for x in DataLoader(data, 512):
                    model(x).backward()
                    probe.step()
        """,
    ),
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


@pytest.mark.parametrize("name", UPDATES)
def test_loop(loop, name):
    expected, body = UPDATES[name]
    assert batch_of(loop, textwrap.dedent(body)) == expected


@pytest.mark.parametrize("name", GROUPS)
def test_processes_that_share_a_model(loop, name):
    expected, body = GROUPS[name]
    assert batch_of(loop, textwrap.dedent(body) + "\nfor x in loader:\n    train(x)") == expected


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
