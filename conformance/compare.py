"""Where the `analyze` command and a real run disagree."""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from conformance.real import Outcome
from conformance.trials import Trial

ANALYZE = Path(sys.executable).with_name("analyze")


def disagreements(trial: Trial, outcome: Outcome, folder: Path, pins: Sequence[str]) -> Iterator[str]:
    if outcome.hung:
        yield "the real run hung"
    elif outcome.processes not in (None, trial.processes):
        yield f"the real run had {outcome.processes} processes, not {trial.processes}"
    elif outcome.started and trial.finishes and outcome.status:
        yield "the real run made a step, and then failed"
    else:
        versions = [word for pin in pins for word in ("--with", pin)]
        for check, words in ((_check_prediction, versions), (_check_reading, ["train.log"])):
            words = ["train.sh", *words, "--dataset-size", str(trial.rows)]
            yield from check_report(words, folder, partial(check, trial=trial, outcome=outcome))


def check_report(words: Sequence[str], folder: Path, check: Callable[[Any], Iterator[str]]) -> Iterator[str]:
    """Runs `analyze` in the folder, and gives what the check finds wrong with its report."""
    done = subprocess.run([ANALYZE, *words, "--format", "json"], cwd=folder, capture_output=True, text=True)
    report = json.loads(done.stdout) if done.stdout else {"runs": []}
    found = check(report) if report["runs"] else [f"no run is reported {done.stderr}"]
    yield from (f"`analyze {' '.join(words)}`: {one}" for one in found)


def expect(name: str, said: object, *right: object) -> Iterator[str]:
    if said not in right:
        yield f"{name} is {said}, and should be {right[0]}"


def _check_prediction(report: Any, trial: Trial, outcome: Outcome) -> Iterator[str]:
    """From the script and the versions."""
    run = report["runs"][0]
    yield from expect("starts", run["starts"], "yes" if outcome.started else "no")
    if outcome.started:
        yield from expect("total_steps", run["plan"]["total_steps"]["value"], outcome.total)


def _check_reading(report: Any, trial: Trial, outcome: Outcome) -> Iterator[str]:
    """From the script and the log, with no versions. A log that stops at the first step may hold nothing to check."""
    healthy = ("consistent",) if trial.finishes and outcome.total else ("consistent", "unchecked")
    yield from expect("the verdict", report["runs"][0]["verdict"], *(healthy if outcome.started else ("fails",)))
    errors = sum(finding["severity"] == "error" for finding in report["findings"])
    yield from expect("the number of errors", errors, 0 if outcome.started else 1)
