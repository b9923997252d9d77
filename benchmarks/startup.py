"""One script and its log, against `python -c pass`. Run it with the Python of an installed, compiled copy."""

import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import ANALYZE, cpu_seconds

CASES = Path(__file__).resolve().parent.parent / "fixtures" / "cases"
WORK = {
    "core-grpo-2007": ["train.sh", "train.log", "--dataset-size", "8031"],
    "core-verl-rollout-n": ["train.sh", "--dataset-size", "7473", "--with", "verl==0.4.1"],
    "verl-grpo-log-agrees": ["train.sh", "train.log"],
}
REPEATS = 31


def main() -> None:
    for case, arguments in WORK.items():
        for form in ("json", "text"):
            commands = [sys.executable, "-c", "pass"], [ANALYZE, "--format", form, *arguments]
            # In a copy, so that the search for the entry script does not walk this repository.
            with tempfile.TemporaryDirectory() as folder:
                shutil.copytree(CASES / case, folder, dirs_exist_ok=True)
                # In turns, so that a change in the machine's load falls on both.
                turns = [[cpu_seconds(argv, folder, 1) for argv in commands] for _ in range(REPEATS)]
            bare, ours = map(statistics.median, zip(*turns, strict=True))
            print(f"{case:22} {form:5} {ours * 1000:5.0f} ms  {ours / bare:4.1f} times {bare * 1000:.0f} ms")


if __name__ == "__main__":
    main()
