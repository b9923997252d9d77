"""`analyze --base` on repositories of growing size, to show that its time is linear in the number of scripts.

python -m benchmarks.base [COUNT...]
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import ANALYZE, cpu_seconds

SCRIPT = """\
export HF_TOKEN=hf_{index:034d}
torchrun --nproc_per_node 8 train.py --deepspeed ds.json --output_dir out/{index} --save_steps 100 \\
  --per_device_train_batch_size {batch} --learning_rate {index}e-8 --num_train_epochs 2
"""
CONFIG = '{{"train_micro_batch_size_per_gpu": "auto", "zero_optimization": {{"stage": {}}}}}'


def write_scripts(folder: Path, count: int, batch: int) -> None:
    for index in range(count):
        (folder / f"run{index}.sh").write_text(SCRIPT.format(index=index, batch=batch))


def measure(folder: Path, count: int) -> dict[str, float]:
    def git(*arguments: str) -> None:
        subprocess.run(["git", "-c", "user.name=a", "-c", "user.email=a@b.c", *arguments], cwd=folder, check=True)

    write_scripts(folder, count, batch=4)
    (folder / "ds.json").write_text(CONFIG.format(2))
    for arguments in (("init", "-q"), ("add", "-A"), ("commit", "-qm", "Base")):
        git(*arguments)
    edits = {
        "one script": lambda: write_scripts(folder, 1, batch=2),
        "a shared config": lambda: (folder / "ds.json").write_text(CONFIG.format(3)),
        "every script": lambda: write_scripts(folder, count, batch=2),
    }
    seconds = {}
    for name, edit in edits.items():
        edit()
        seconds[name] = cpu_seconds([ANALYZE, "--base", "HEAD"], cwd=str(folder), repeats=1)
        git("reset", "-q", "--hard")
    return seconds


def main(*counts: str) -> None:
    for count in map(int, counts or ("300", "3000")):
        with TemporaryDirectory() as folder:
            seconds = measure(Path(folder), count)
        print(f"{count} scripts: " + ", ".join(f"{name} changed {value:.1f} s" for name, value in seconds.items()))


if __name__ == "__main__":
    main(*sys.argv[1:])
