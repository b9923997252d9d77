"""Draws training scripts at random, from the ways in which people write their loops."""

from __future__ import annotations

import random
from textwrap import indent
from typing import NamedTuple

LIBRARIES = ("torch", "accelerate", "lightning")


class Drawn(NamedTuple):
    library: str
    source: str
    arguments: tuple[str, ...]
    processes: int
    rows: int

    @property
    def script(self) -> str:
        launcher = "python" if self.processes == 1 else f"torchrun --nproc_per_node {self.processes}"
        return f"{launcher} loop.py {' '.join(self.arguments)}\n"


_HEAD = """import argparse, itertools, math, os
import torch
from torch.utils.data import DataLoader, DistributedSampler, random_split

parser = argparse.ArgumentParser()
for name in ("batch", "accum", "epochs", "limit", "cap"):
    parser.add_argument("--" + name, type=int)
args = parser.parse_args()
world = int(os.environ.get("WORLD_SIZE", 1))
data = torch.load("rows.pt")
"""
_SPLITS = (
    "",
    "",
    "data, _ = random_split(data, [len(data) - 7, 7])\n",
    "data, _ = random_split(data, [0.8, 0.2])\n",
    "data = data[: int(0.9 * len(data))]\n",
)
_UPDATE = "optimizer.step()\noptimizer.zero_grad()\nstep += 1\n"
# Each is what comes before the epoch's batches, after a backward pass, and after the batches.
_GUARDS = (
    ("", "{update}", ""),
    ("", "if (i + 1) % args.accum == 0:\n{inner}", ""),
    ("", "if i % args.accum == args.accum - 1:\n{inner}", ""),
    ("", "if not (i + 1) % args.accum or i == len(loader) - 1:\n{inner}", ""),
    ("", "if i % args.accum == 0:\n{inner}", ""),
    ("", "if i % args.accum == 0 or i + 1 == len(loader):\n{inner}", ""),
    ("", "if i > 0 and i % args.accum == 0:\n{inner}", ""),
    ("", "if seen % args.accum == 0:\n{inner}", ""),
    ("", "if seen % args.accum != 0:\n    continue\n{update}", ""),
    ("", "if (epoch * len(loader) + i + 1) % args.accum == 0:\n{inner}", ""),
    ("", "held += 1\nif held == args.accum:\n    held = 0\n{inner}", ""),
    ("held = 0\n", "held += 1\nif held >= args.accum:\n    held = 0\n{inner}", ""),
    ("held = 0\n", "held += 1\nif held == args.accum:\n    held = 0\n{inner}", "if held > 0:\n{inner}"),
)
# Each is the loop over the epochs, and what comes before a batch, after it, and after the epoch.
_EPOCHS = "for epoch in range(args.epochs):"
_ENDS = (
    (_EPOCHS, "", "", ""),
    (_EPOCHS, "", "if step >= args.limit:\n    return\n", ""),
    (_EPOCHS, "if step > args.limit:\n    return\n", "", ""),
    (_EPOCHS, "", "if step == args.limit:\n    break\n", "if step == args.limit:\n    break\n"),
    (_EPOCHS, "", "if step >= args.limit:\n    break\n", ""),
    (_EPOCHS, "", "", "if step >= args.limit:\n    break\n"),
    (_EPOCHS, "if i >= args.cap:\n    break\n", "", ""),
    (_EPOCHS, "if seen >= args.limit:\n    return\n", "", ""),
    (_EPOCHS, "", "if step >= args.limit:\n    done = True\n    break\n", "if done:\n    break\n"),
    ("for epoch in itertools.count():", "", "if step >= args.limit:\n    return\n", ""),
    ("for epoch in itertools.count():", "", "", "if epoch + 1 >= args.epochs:\n    break\n"),
    ("while step < args.limit:", "", "if step >= args.limit:\n    break\n", "epoch += 1\n"),
    ("while step < args.limit:", "", "", "epoch += 1\n"),
    ("while not done:", "", "if step >= args.limit:\n    done = True\n    break\n", "epoch += 1\n"),
)
_PRINTS = (
    "",
    'print(f"Epoch [{epoch + 1}/{args.epochs}] Iter [{i + 1}/{len(loader)}]")\n',
    'print("step %d of %d" % (step, args.limit))\n',
)
_BY_STEPS = """def forever():
    while True:
        yield from loader
batches = forever()
for step in range({first}, args.limit + 1):
    for _ in range(args.accum):
        model(next(batches)).mean().backward()
    optimizer.step()
    optimizer.zero_grad()
    print(f"step {{step}}/{{args.limit}}")
"""


def _nested(text: str, depth: int = 1) -> str:
    return indent(text, "    " * depth)


def _epochs(chance: random.Random, work: str, before: str = "", after: str = "") -> str:
    head, first, last, between = chance.choice(_ENDS)
    body = f"{first}seen += 1\n{work}{chance.choice(_PRINTS)}{last}"
    epoch = f"{before}for i, batch in enumerate(loader):\n{_nested(body)}{after}{between}"
    return f"step = seen = held = epoch = 0\ndone = False\n{head}\n{_nested(epoch)}"


def _plain(chance: random.Random, processes: int) -> str:
    text = "model = torch.nn.Linear(2, 1)\noptimizer = torch.optim.SGD(model.parameters(), lr=0.1)\n"
    sampler = "None"
    if processes > 1:
        text += (
            'torch.distributed.init_process_group("gloo")\nmodel = torch.nn.parallel.DistributedDataParallel(model)\n'
        )
        sampler = f"DistributedSampler(data, drop_last={chance.random() < 0.3})"
    size = chance.choice(("args.batch", "args.batch", "args.batch * 3 // world"))
    text += f"loader = DataLoader(data, {size}, sampler={sampler}, drop_last={chance.random() < 0.4})\n"
    if chance.random() < 0.1:
        return text + _BY_STEPS.format(first=chance.randint(0, 1))
    before, guard, after = (one.format(update=_UPDATE, inner=_nested(_UPDATE)) for one in chance.choice(_GUARDS))
    return text + _epochs(chance, f"model(batch).mean().backward()\n{guard}", before, after)


def _accelerated(chance: random.Random, processes: int) -> str:
    splits = chance.random() < 0.25
    length = chance.choice(("args.limit", "args.limit * accelerator.num_processes"))
    text = f"""import accelerate, transformers
config = accelerate.DataLoaderConfiguration(split_batches={splits})
accelerator = accelerate.Accelerator(gradient_accumulation_steps=args.accum, dataloader_config=config)
model = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
schedule = transformers.get_scheduler("linear", optimizer, 0, {length})
loader = DataLoader(data, args.batch{" * world" if splits else ""}, drop_last={chance.random() < 0.4})
model, optimizer, loader, schedule = accelerator.prepare(model, optimizer, loader, schedule)
"""
    work = "accelerator.backward(model(batch).mean())\noptimizer.step()\nschedule.step()\noptimizer.zero_grad()\n"
    counted = f"with accelerator.accumulate(model):\n{_nested(work)}if accelerator.sync_gradients:\n    step += 1\n"
    return text + _epochs(chance, counted)


def _lightning(chance: random.Random, processes: int) -> str:
    limits = chance.choice(
        ("max_epochs=args.epochs", "max_steps=args.limit", "max_epochs=args.epochs, max_steps=args.limit")
    )
    batches = chance.choice(("None", "None", "args.cap", "0.5"))
    return f"""import lightning
class Network(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(2, 1)
    def training_step(self, batch):
        return self.layer(batch).mean()
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)
trainer = lightning.Trainer(
    accelerator="cpu", devices=world, {limits}, limit_train_batches={batches},
    accumulate_grad_batches=args.accum, logger=False, enable_checkpointing=False,
)
trainer.fit(Network(), DataLoader(data, args.batch, drop_last={chance.random() < 0.4}))
"""


def draw(seed: str, library: str, most_processes: int = 3) -> Drawn:
    chance = random.Random(seed)
    processes = chance.randint(1, most_processes)
    body = {"torch": _plain, "accelerate": _accelerated, "lightning": _lightning}[library](chance, processes)
    split = chance.choice(_SPLITS)
    ranges = {"batch": (2, 5), "accum": (1, 4), "epochs": (1, 4), "limit": (3, 30), "cap": (4, 12)}
    arguments = tuple(f"--{name}={chance.randint(*ends)}" for name, ends in ranges.items())
    source = f"{_HEAD}{split}\ndef train():\n{_nested(body)}\ntrain()\n"
    return Drawn(library, source, arguments, processes, chance.randint(130, 260))
