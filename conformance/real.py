"""What happens when a trial is really run."""

from __future__ import annotations

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from conformance.trials import Trial

_HERE = Path(__file__).parent
VARIABLES = {
    # The packages are installed uncompiled, since a run imports few of their modules.
    "PYTHONDONTWRITEBYTECODE": "",
    "OMP_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
    "HF_HUB_OFFLINE": "1",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "CUDA_VISIBLE_DEVICES": "",
    # Without it, the ranks of accelerate 1.16 each train alone.
    "ACCELERATE_USE_CPU": "true",
}


class Outcome(NamedTuple):
    status: int
    # The scheduled steps and the ranks, if a first step was made.
    total: int | None = None
    processes: int | None = None

    @property
    def started(self) -> bool:
        return self.total is not None

    @property
    def hung(self) -> bool:
        return self.status == -signal.SIGALRM


class Runner:
    """Runs trials in folders beside the model, and starts the worker when the first one needs it."""

    def __init__(self, python: Path, home: Path) -> None:
        self._python = python
        self._home = home
        self._worker: subprocess.Popen[str] | None = None

    def run(self, trial: Trial, folder: Path, reuse: bool) -> Outcome:
        record = folder / "outcome.json"
        if reuse and record.exists() and (kept := json.loads(record.read_text()))["trial"] == list(trial):
            return Outcome(*kept["outcome"])
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "data").mkdir(parents=True)
        for name, text in trial.files().items():
            (folder / name).write_text(text)
        shutil.copy(_HERE / "entries" / trial.argv[0], folder)
        job = {"folder": str(folder), "argv": trial.argv, "processes": trial.processes, "finishes": trial.finishes}
        status, started = self._ask(json.dumps(job)), folder / "started.json"
        outcome = Outcome(status, **(json.loads(started.read_text()) if started.exists() else {}))
        shutil.rmtree(folder / "out", ignore_errors=True)
        record.write_text(json.dumps({"trial": trial, "outcome": outcome}))
        return outcome

    def _ask(self, job: str) -> int:
        errors = self._home / "worker.log"
        if self._worker is None:
            with errors.open("w") as stderr:
                self._worker = subprocess.Popen(
                    [self._python, "-u", _HERE / "worker.py", self._home / "model"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=stderr,
                    env=os.environ | VARIABLES | {"HF_HOME": str(self._home / "cache")},
                    text=True,
                )
        assert self._worker.stdin and self._worker.stdout
        print(job, file=self._worker.stdin, flush=True)
        if not (answer := self._worker.stdout.readline()):
            raise SystemExit(f"these releases do not run together:\n{errors.read_text()}")
        return int(answer)

    def close(self) -> None:
        if self._worker:
            self._worker.communicate()
        shutil.rmtree(self._home / "cache", ignore_errors=True)
