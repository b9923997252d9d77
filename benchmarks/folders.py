"""CPU time and peak memory on large run folders: `python -m benchmarks.folders`."""

import json
import subprocess
import tempfile
from pathlib import Path

from benchmarks.timing import ANALYZE, cpu_seconds, peak_megabytes

_CHECKPOINT_FILES = ("model.safetensors", "optimizer.pt", "scheduler.pt", *(f"rng_state_{n}.pth" for n in range(8)))
_OOM = "[rank{0}]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. GPU {0} is full.\n"


def _write_checkpoints(folder: Path) -> int:
    """1,000 checkpoints. The last one's state has a record for each of its 100,000 steps."""
    for step in range(100, 100_001, 100):
        (checkpoint := folder / f"checkpoint-{step}").mkdir()
        for name in _CHECKPOINT_FILES:
            (checkpoint / name).touch()
        logged = range(1, step + 1) if step == 100_000 else ()
        # It is written in pieces, since a child's peak memory starts from this process's.
        with open(checkpoint / "trainer_state.json", "w") as state:
            state.write(f'{{"global_step": {step}, "log_history": [\n')
            for n in logged:
                entry = {"epoch": n / 1e5, "grad_norm": 1.0, "learning_rate": 1e-5, "loss": 1.0, "step": n}
                state.write(json.dumps(entry, indent=4) + ("" if n == step else ",\n"))
            state.write('], "max_steps": 200000}')
    return 100_000


def _log(steps: int, has_bar: bool) -> str:
    lines = []
    for step in range(1, steps + 1):
        if has_bar:
            lines.append(f"\r 5%|#| {step}/20000 [{step // 60:02}:{step % 60:02}<59:00,  1.00s/it]")
        lines.append(f"{{'loss': 1.0, 'grad_norm': 0.5, 'learning_rate': 1e-05, 'epoch': {step / 20000}}}\n")
    return "".join(lines)


def _write_ranks(folder: Path) -> int:
    """One job's 640 logs, of 80 KB each."""
    for rank in range(640):
        (folder / f"rank{rank}.log").write_text(_log(1000, has_bar=rank == 0) + _OOM.format(rank))
    return 1000


def _write_jobs(folder: Path) -> int:
    for job in range(30):
        (folder / f"slurm-{job}.out").write_text(_log(1000, has_bar=True) + _OOM.format(0))
    return 1000


def main() -> None:
    folders = {"1,000 checkpoints": _write_checkpoints, "640 rank logs": _write_ranks, "30 jobs": _write_jobs}
    for name, write in folders.items():
        with tempfile.TemporaryDirectory() as folder:
            step = write(Path(folder))
            argv = [ANALYZE, folder, "--format", "json"]
            run = json.loads(subprocess.run(argv, capture_output=True, check=False).stdout)["runs"][0]
            if run["observed"]["last_step"]["value"] != step:
                raise SystemExit(f"{name}: the last step is not {step}")
            print(f"{name:18} {cpu_seconds(argv, repeats=1):5.2f} s  {peak_megabytes(argv):.0f} MB")


if __name__ == "__main__":
    main()
