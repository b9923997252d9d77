"""Where the `analyze` command and a real run disagree."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from conformance.compare import check_report, expect
from conformance.frameworks.launches import Launch
from conformance.real import Outcome


def disagreements(launch: Launch, outcome: Outcome, folder: Path, requirements: Sequence[str]) -> Iterator[str]:
    if outcome.hung:
        yield "the real run hung"
        return
    if outcome.started and outcome.status:
        yield "the real run made a step, and then failed"
        return
    versions = [word for pin in requirements if "==" in pin for word in ("--with", pin)]
    rows = ["--dataset-size", str(launch.rows)] if launch.rows else []
    for check, more in ((_check_prediction, versions), (_check_reading, ["train.log"])):
        yield from check_report(["train.sh", *more, *rows], folder, partial(check, launch=launch, outcome=outcome))


def _check_prediction(report: Any, launch: Launch, outcome: Outcome) -> Iterator[str]:
    """From the script and the versions."""
    run = report["runs"][0]
    starts = ("yes", "unknown") if launch.has_unchecked_flags else ("yes",)
    yield from expect("starts", run["starts"], *(starts if outcome.started else ("no",)))
    if outcome.started:
        total = None if launch.hides_steps else outcome.total
        for name, right in {"world_size": outcome.processes, "samples_per_step": outcome.batch}.items():
            yield from expect(name, run["plan"][name]["value"], right)
        yield from expect("total_steps", run["plan"]["total_steps"]["value"], outcome.total, total)


def _check_reading(report: Any, launch: Launch, outcome: Outcome) -> Iterator[str]:
    """From the script and the log, with no versions."""
    healthy = ("consistent", "unchecked") if launch.hides_steps else ("consistent",)
    yield from expect("the verdict", report["runs"][0]["verdict"], *(healthy if outcome.started else ("fails",)))
    errors = sum(finding["severity"] == "error" for finding in report["findings"])
    yield from expect("the number of errors", errors, 0 if outcome.started else 1)
