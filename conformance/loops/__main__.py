"""The command that checks the plans of hand-written loops."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from conformance.environments import ROOT, prepare
from conformance.loops.programs import LIBRARIES, Drawn, draw
from conformance.real import VARIABLES

RELEASES = ("accelerate==1.16.0", "lightning==2.6.6", "transformers==5.27.1")


def _analyze(folder: Path, drawn: Drawn) -> dict[str, Any]:
    command = [sys.executable, "-m", "analyzer", "train.sh", "train.log", "--format", "json"]
    done = subprocess.run([*command, "--dataset-size", str(drawn.rows)], cwd=folder, capture_output=True, check=False)
    report: dict[str, Any] = json.loads(done.stdout)
    return report


def _disagreements(drawn: Drawn, updates: Sequence[dict[str, float]], report: dict[str, Any]) -> Iterator[str]:
    run = report["runs"][0]
    total, batch = (run["plan"][name]["value"] for name in ("total_steps", "samples_per_step"))
    if total not in (None, len(updates)):
        yield f"the plan has {total} steps, and the run made {len(updates)}"
    # An epoch's first and last updates may be short, or may hold what the epoch before left over.
    if len(updates) > 3 and batch not in {one["samples"] * drawn.processes for one in updates}:
        yield f"the plan's effective batch size is {batch}, which no update had"
    if run["verdict"] not in ("consistent", "unchecked"):
        yield f"the verdict on the run's own log is {run['verdict']}"
    idle = sum(one["rate"] == 0 for one in updates)
    for finding in report["findings"]:
        if finding["rule"] == "schedule-ends-early":
            if f"at step {len(updates) - idle} of {len(updates)}" not in finding["message"]:
                yield f"the rate was 0 for the last {idle} of {len(updates)} updates, but: {finding['message']}"
        elif finding["severity"] != "note":
            yield f"{finding['severity']}[{finding['rule']}] {finding['message']}"


@click.command(context_settings={"show_default": True})
@click.option("--count", default=30, type=click.IntRange(min=1), help="Loops, in turn of each library.")
@click.option("--seed", default=1, help="Another seed draws other loops.")
@click.option("--python", type=click.Path(exists=True, dir_okay=False), help="An environment that has the libraries.")
def main(count: int, seed: int, python: str | None) -> None:
    """Compare `analyze` with real CPU runs of loops on PyTorch, Accelerate and Lightning."""
    command = [python or prepare(RELEASES, "2.13.0"), "-u", Path(__file__).with_name("worker.py")]
    tally = Counter[str]()
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | VARIABLES, **pipes) as worker:
        assert worker.stdin and worker.stdout
        for index in range(count):
            drawn = draw(f"{seed} {index}", LIBRARIES[index % len(LIBRARIES)])
            folder = ROOT / "build" / "conformance" / "loops" / f"{seed}-{index}"
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "loop.py").write_text(drawn.source)
            (folder / "train.sh").write_text(drawn.script)
            print(json.dumps({"folder": str(folder), **drawn._asdict()}), file=worker.stdin, flush=True)
            found = ["the run failed"]
            if worker.stdout.readline().strip() == "0":
                report = _analyze(folder, drawn)
                found = list(_disagreements(drawn, json.loads((folder / "updates.json").read_text()), report))
                tally["unknown" if report["runs"][0]["plan"]["total_steps"]["value"] is None else "known"] += 1
                tally["warned"] += sum(one["rule"] == "schedule-ends-early" for one in report["findings"])
            tally["failed" if found else "passed"] += 1
            for line in found:
                click.echo(f"DISAGREEMENT in {folder.relative_to(ROOT)}: {line}")
    click.echo(f"total steps not known: {tally['unknown']}; schedules that end early: {tally['warned']}")
    click.echo(f"{tally['passed']} passed, {tally['failed']} failed")
    raise SystemExit(bool(tally["failed"]))


if __name__ == "__main__":
    main(prog_name="python -m conformance.loops")
