"""What happens when a launch is really run."""

from __future__ import annotations

import json
import shutil
import socket
from pathlib import Path

from conformance.frameworks.environments import prepare
from conformance.frameworks.launches import Launch, Suite
from conformance.real import VARIABLES, Outcome, Worker

_VARIABLES = VARIABLES | {"USE_HF": "1", "MASTER_ADDR": "127.0.0.1", "PET_MASTER_ADDR": "127.0.0.1"}


class Runner:
    """Runs launches in folders beside the model, and starts the worker when the first one needs it."""

    def __init__(self, suite: Suite, home: Path) -> None:
        arguments = ["-u", Path(__file__).with_name("worker.py"), home / "model", *suite.imports]
        self._worker = Worker(home, lambda: [prepare(suite.requirements), *arguments], _VARIABLES)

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
        return self._worker.ask(job)

    def close(self) -> None:
        self._worker.close()
