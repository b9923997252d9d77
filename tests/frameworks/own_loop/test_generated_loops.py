"""The plans of generated loops against what Python does with them, on a stand-in for torch that only counts."""

import contextlib
import io
import sys
from types import SimpleNamespace

import pytest

from conformance.loops.programs import draw


class Loader:
    def __init__(self, data, size, sampler, drop_last):
        batches = [data[start : start + size] for start in range(0, len(data), size)]
        self.batches = [batch for batch in batches if len(batch) == size or not drop_last]

    def __len__(self):
        return len(self.batches)

    def __iter__(self):
        return iter(self.batches)


def split(data, lengths):
    kept = len(data) - int(len(data) * lengths[1]) if isinstance(lengths[1], float) else lengths[0]
    return data[:kept], data[kept:]


def really_run(drawn, monkeypatch):
    """The samples of each update, and what was printed."""
    updates, samples = [], []

    class Network:
        def __call__(self, batch):
            samples.append(len(batch))
            return self

        mean = backward = parameters = zero_grad = lambda self: self

        def step(self):
            updates.append(sum(samples))
            samples.clear()

    torch = SimpleNamespace(
        load=lambda path: list(range(drawn.rows)),
        nn=SimpleNamespace(Linear=lambda *sizes: Network()),
        optim=SimpleNamespace(SGD=lambda network, lr: network),
    )
    data = SimpleNamespace(DataLoader=Loader, DistributedSampler=None, random_split=split)
    with monkeypatch.context() as patch, contextlib.redirect_stdout(io.StringIO()) as printed:
        patch.setitem(sys.modules, "torch", torch)
        patch.setitem(sys.modules, "torch.utils.data", data)
        patch.setattr(sys, "argv", ["loop.py", *drawn.arguments])
        patch.delenv("WORLD_SIZE", raising=False)
        exec(drawn.source, {})
    return updates, printed.getvalue()


@pytest.mark.parametrize("group", range(4))
def test_a_total_is_right_or_unknown_and_mostly_known(group, analyze, monkeypatch):
    known = 0
    for index in range(30):
        drawn = draw(f"{group} {index}", "torch", most_processes=1)
        updates, printed = really_run(drawn, monkeypatch)
        files = {"loop.py": drawn.source}
        report = analyze(drawn.script, "--dataset-size", drawn.rows, log=printed or None, files=files)
        about = f"{drawn.source}\n{drawn.script}{drawn.rows} rows"
        assert report.plan("total_steps") in (None, len(updates)), about
        assert len(updates) < 4 or report.plan("samples_per_step") in updates, about
        assert report.run["verdict"] in ("consistent", "unchecked"), about
        assert (report.observed("last_step") or 0) <= len(updates), about
        known += 0 if report.plan("total_steps") is None else 1
    assert known >= 22
