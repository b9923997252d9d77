"""What happens when a trial is really run."""

from __future__ import annotations

import json
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping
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
    # The scheduled steps and the ranks, if a first step was made, and the effective batch size where it is measured.
    total: int | None = None
    processes: int | None = None
    batch: int | None = None

    @property
    def started(self) -> bool:
        return self.total is not None

    @property
    def hung(self) -> bool:
        return self.status == -signal.SIGALRM


class Worker:
    """A process that has done the imports, and answers each job with an exit status. The first job starts it."""

    def __init__(self, home: Path, command: Callable[[], list[str | Path]], variables: dict[str, str]) -> None:
        self._command = command
        self._errors, self._cache = home / "worker.log", home / "cache"
        self._variables = variables | dict.fromkeys(("HF_HOME", "MODELSCOPE_CACHE"), str(self._cache))
        self._process: subprocess.Popen[str] | None = None

    def ask(self, job: Mapping[str, object]) -> int:
        process = self._process = self._process or self._start()
        assert process.stdin and process.stdout
        print(json.dumps(job), file=process.stdin, flush=True)
        if not (answer := process.stdout.readline()):
            raise SystemExit(f"these releases do not run together:\n{self._errors.read_text()}")
        return int(answer)

    def _start(self) -> subprocess.Popen[str]:
        with self._errors.open("w") as errors:
            return subprocess.Popen(
                self._command(),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                env=os.environ | self._variables,
                text=True,
            )

    def close(self) -> None:
        if self._process:
            self._process.communicate()
        shutil.rmtree(self._cache, ignore_errors=True)


class Runner:
    """Runs trials in folders beside the model, and starts the worker when the first one needs it."""

    def __init__(self, python: Path, home: Path) -> None:
        self._worker = Worker(home, lambda: [python, "-u", _HERE / "worker.py", home / "model"], VARIABLES)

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
        status, started = self._worker.ask(job), folder / "started.json"
        outcome = Outcome(status, **(json.loads(started.read_text()) if started.exists() else {}))
        shutil.rmtree(folder / "out", ignore_errors=True)
        record.write_text(json.dumps({"trial": trial, "outcome": outcome}))
        return outcome

    def close(self) -> None:
        self._worker.close()
