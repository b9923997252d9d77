"""Many scripts in one call, against ShellCheck on the same files.

    python -m benchmarks.scripts FOLDER [COUNT]

FOLDER holds checkouts of real repositories. COUNT of their launch scripts (300) are drawn with a fixed seed.
"""

import random
import re
import statistics
import sys
from pathlib import Path

from benchmarks.timing import ANALYZE, cpu_seconds

LAUNCHES = re.compile(rb"torchrun|accelerate launch|deepspeed |verl\.trainer|swift (sft|rlhf|pt)|llamafactory-cli")
REPEATS = 5


def main(folder: str, count: str = "300") -> None:
    scripts = sorted(
        str(path) for path in Path(folder).rglob("*.sh") if path.is_file() and LAUNCHES.search(path.read_bytes())
    )
    drawn = random.Random(0).sample(scripts, min(int(count), len(scripts)))
    commands = ["shellcheck", "--shell", "bash", "--format", "gcc", *drawn], [ANALYZE, "--format", "concise", *drawn]
    # In turns, so that a change in the machine's load falls on both.
    turns = [[cpu_seconds(argv, repeats=1) for argv in commands] for _ in range(REPEATS)]
    theirs, ours = map(statistics.median, zip(*turns, strict=True))
    print(f"{len(drawn)} scripts: analyze {ours:.2f} s, ShellCheck {theirs:.2f} s, ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
