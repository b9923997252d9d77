"""CPU time on large logs against `grep -c Traceback`, and peak memory: `python -m benchmarks.logs [MEGABYTES]`."""

import argparse
import json
import os
import subprocess
import tempfile

from benchmarks.make_log import MODES, write_log
from benchmarks.timing import ANALYZE, cpu_seconds, peak_megabytes


def _cited_lines(argv: list[str]) -> set[int]:
    report = json.loads(subprocess.run(argv, capture_output=True, check=False).stdout)
    return {location["line"] for finding in report["findings"] for location in finding["locations"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("megabytes", type=float, nargs="?", default=500)
    megabytes = parser.parse_args().megabytes
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "train.log")
        # A log alone is the slowest case, since every framework's lines are looked for.
        argv = [ANALYZE, path, "--format", "json"]
        for mode in MODES:
            with open(path, "wb") as out:
                last_line = write_log(out, megabytes, mode)[-1]
            if last_line not in _cited_lines(argv):
                raise SystemExit(f"{mode}: the error on line {last_line} was not reported")
            ours, grep = cpu_seconds(argv, repeats=3), cpu_seconds(["grep", "-c", "Traceback", path], repeats=3)
            print(f"{mode:8} {ours / grep:5.1f} times grep ({ours:.2f} s, {grep:.2f} s)  {peak_megabytes(argv):.0f} MB")


if __name__ == "__main__":
    main()
