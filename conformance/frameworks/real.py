"""What happens when a launch is really run."""

from __future__ import annotations

import json
import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path
from typing import NamedTuple

from conformance.frameworks.environments import prepare
from conformance.frameworks.launches import Launch, Suite
from conformance.real import VARIABLES

_VARIABLES = VARIABLES | {"USE_HF": "1", "MASTER_ADDR": "127.0.0.1", "PET_MASTER_ADDR": "127.0.0.1"}


class Outcome(NamedTuple):
    status: int
    # The scheduled steps, the ranks and the effective batch size, if a step was made.
    total: int | None = None
    processes: int | None = None
    batch: int | None = None

    @property
    def started(self) -> bool:
        return self.total is not None

    @property
    def hung(self) -> bool:
        return self.status == -signal.SIGALRM


class Runner:
    """Runs launches in folders beside the model, and starts the worker when the first one needs it."""

    def __init__(self, suite: Suite, home: Path) -> None:
        self._suite = suite
        self._home = home
        self._worker: subprocess.Popen[str] | None = None

    def run(self, launch: Launch, folder: Path, reuse: bool) -> Outcome:
        record, measured = folder / "outcome.json", folder / "measured.json"
        inputs = [launch.words, launch.environment, launch.files, launch.earlier]
        if reuse and record.exists() and (kept := json.loads(record.read_text()))["launch"] == inputs:
            return Outcome(*kept["outcome"])
        shutil.rmtree(folder, ignore_errors=True)
        for name, text in (launch.files | {"train.sh": launch.script}).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        if launch.earlier:
            self._ask(launch._replace(words=launch.earlier), folder, "earlier.txt")
            measured.unlink(missing_ok=True)
        status = self._ask(launch, folder, "train.log")
        outcome = Outcome(status, **(json.loads(measured.read_text()) if measured.exists() else {}))
        record.write_text(json.dumps({"launch": inputs, "outcome": outcome}))
        return outcome

    def _ask(self, launch: Launch, folder: Path, log: str) -> int:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            ports = dict.fromkeys(("MASTER_PORT", "PET_MASTER_PORT"), str(probe.getsockname()[1]))
        job = {"folder": str(folder), "log": log, "words": launch.words, "environment": launch.environment | ports}
        worker = self._worker = self._worker or self._start()
        assert worker.stdin and worker.stdout
        print(json.dumps(job), file=worker.stdin, flush=True)
        if not (answer := worker.stdout.readline()):
            raise SystemExit(f"these releases do not run together:\n{(self._home / 'worker.log').read_text()}")
        return int(answer)

    def _start(self) -> subprocess.Popen[str]:
        python, worker = prepare(self._suite.requirements), Path(__file__).with_name("worker.py")
        caches = dict.fromkeys(("HF_HOME", "MODELSCOPE_CACHE"), str(self._home / "cache"))
        with (self._home / "worker.log").open("w") as errors:
            return subprocess.Popen(
                [python, "-u", worker, self._home / "model", *self._suite.imports],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                env=os.environ | _VARIABLES | caches,
                text=True,
            )

    def close(self) -> None:
        if self._worker:
            self._worker.communicate()
        shutil.rmtree(self._home / "cache", ignore_errors=True)
