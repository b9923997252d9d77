import contextlib
import io
import json
import os
from typing import NamedTuple

import pytest

from analyzer import cli


class Result(NamedTuple):
    status: int
    out: str
    err: str


def run_cli(*argv, folder="."):
    """The command, in this process, with a fault of ours raised and not reported."""
    out, err = io.TextIOWrapper(io.BytesIO(), encoding="utf-8"), io.StringIO()
    with pytest.MonkeyPatch.context() as patch, contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        patch.chdir(folder)
        patch.setenv("ANALYZE_TRACEBACK", "1")
        for name in {"COLUMNS", "FORCE_COLOR"} & os.environ.keys():
            patch.delenv(name)
        status = cli.run([str(word) for word in argv])
    out.flush()
    return Result(status, out.buffer.getvalue().decode(), err.getvalue())


class Report(dict):
    """The JSON report, with short ways to the first run's numbers."""

    @property
    def run(self):
        return self["runs"][0]

    def plan(self, *names):
        values = [self.run["plan"][name]["value"] for name in names]
        return values[0] if len(values) == 1 else values

    def observed(self, name):
        return self.run["observed"].get(name, {}).get("value")

    def rules(self, severity=None):
        return [one["rule"] for one in self["findings"] if severity in (None, one["severity"])]

    def finding(self, rule):
        (found,) = (one for one in self["findings"] if one["rule"] == rule)
        return found


@pytest.fixture(scope="session")
def command():
    """`command(*argv, folder=...)` gives the exit status and both streams."""
    return run_cli


@pytest.fixture
def write(tmp_path):
    def write_files(files):
        for path, text in files.items():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path

    return write_files


@pytest.fixture
def trainer_entry(write):
    """Writes a `train.py` that takes Trainer's flags. Without its program, no launch is said to start."""
    program = (
        "from transformers import HfArgumentParser, Trainer, TrainingArguments\n"
        "(arguments,) = HfArgumentParser(TrainingArguments).parse_args_into_dataclasses()\n"
        "Trainer(args=arguments).train()\n"
    )
    write({"train.py": program})


@pytest.fixture
def analyze(write):
    """`analyze(script, *options, log=..., files=...)` gives the report on train.sh and train.log."""

    def analyze_text(script, *options, log=None, files=None):
        given = {name: text for name, text in (("train.sh", script), ("train.log", log)) if text is not None}
        result = run_cli("--format", "json", *given, *options, folder=write(given | (files or {})))
        assert result.status in (0, 1), result.err
        return Report(json.loads(result.out))

    return analyze_text
