import textwrap

import pytest

HEAD = """\
import argparse, math, os, torch
from torch.utils.data import *
parser = argparse.ArgumentParser()
parser.add_argument("--batch", type=int, default=8)
parser.add_argument("--accum", type=int, default=1)
parser.add_argument("--epochs", type=int, default=3)
parser.add_argument("--steps", type=int, default=50)
args = parser.parse_args()
data = torch.load("train.pt")
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.AdamW(model.parameters())
"""


@pytest.fixture
def loop(analyze):
    """`loop(body, flags, processes=..., rows=...)` gives the report on a script that starts with HEAD."""

    def analyze_loop(body, flags="", *options, processes=1, rows=1000, log=None, files=None):
        launcher = "python" if processes == 1 else f"torchrun --nproc_per_node {processes}"
        given = {"loop.py": HEAD + textwrap.dedent(body), **(files or {})}
        size = () if rows is None else ("--dataset-size", rows)
        return analyze(f"{launcher} loop.py {flags}\n", *size, *options, log=log, files=given)

    return analyze_loop
