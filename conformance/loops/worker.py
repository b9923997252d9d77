"""Makes the real runs of loops, inside the environment under test. It reads jobs and answers as ../worker.py does."""

import json
import os
import runpy
import signal
import socket
import sys
import traceback
from pathlib import Path

import accelerate  # noqa: F401
import lightning  # noqa: F401
import torch
import torch._dynamo
import transformers.optimization  # noqa: F401
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

MAX_RUN_SECONDS = 120


def watch():
    """Returns the list that gets each update's samples on this rank, and its learning rate."""
    updates, samples = [], []

    def before_forward(module, inputs):
        if isinstance(module, torch.nn.Linear):
            samples.append(len(inputs[0]))

    def after_closure(optimizer, *_):
        updates[-1]["samples"] = sum(samples)
        samples.clear()

    torch.nn.modules.module.register_module_forward_pre_hook(before_forward)
    register_optimizer_step_pre_hook(lambda optimizer, *_: updates.append({"rate": optimizer.param_groups[0]["lr"]}))
    # Lightning makes an update's last forward pass inside the optimizer's step.
    register_optimizer_step_post_hook(after_closure)
    return updates


def run_rank(job, rank, port):
    os.chdir(job["folder"])
    log = os.open("train.log" if rank == 0 else f"rank{rank}.txt", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    os.dup2(log, sys.stdout.fileno())
    os.dup2(log, sys.stderr.fileno())
    signal.alarm(MAX_RUN_SECONDS)
    if job["processes"] > 1:
        os.environ.update(dict.fromkeys(("RANK", "LOCAL_RANK"), str(rank)))
        os.environ.update(dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), str(job["processes"])))
        os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port), GROUP_RANK="0", TORCHELASTIC_RUN_ID="none")
    sys.argv, updates = ["loop.py", *job["arguments"]], watch()
    try:
        runpy.run_path("loop.py", run_name="__main__")
        if rank == 0:
            Path("updates.json").write_text(json.dumps(updates))
        if torch.distributed.is_initialized():
            torch.distributed.barrier()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def run_job(job):
    torch.save(torch.zeros(job["rows"], 2), Path(job["folder"], "rows.pt"))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    ranks = [os.fork() or run_rank(job, rank, port) for rank in range(job["processes"])]
    return max(abs(os.waitstatus_to_exitcode(os.waitpid(rank, 0)[1])) for rank in ranks)


if __name__ == "__main__":
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    for line in sys.stdin:
        print(run_job(json.loads(line)), file=answers, flush=True)
