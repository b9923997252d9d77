import pytest

from analyzer.files import DiskFiles
from analyzer.launch.launches import find_launches
from analyzer.launch.slurm import read_header
from analyzer.shell.script import evaluate
from analyzer.source import Source
from analyzer.values import Origin, Value

OWN_COMMANDS = {"trl", "swift"}


@pytest.fixture
def launches(tmp_path, monkeypatch):
    """Reads a script, in a folder that holds `files`."""
    monkeypatch.chdir(tmp_path)

    def read(script, files=None, gpus=None):
        for name, text in (files or {}).items():
            (tmp_path / name).write_bytes(text.encode())
        source = Source("train.sh", script + "\n")
        header = read_header(source)
        commands = evaluate(source, DiskFiles(), scheduler=header.variables, own_commands=OWN_COMMANDS).commands
        return find_launches(commands, header, OWN_COMMANDS, gpus and Value(gpus, Origin.GIVEN)).kept

    return read


@pytest.fixture
def launch(launches):
    def read(*arguments, **keywords):
        (only,) = launches(*arguments, **keywords)
        return only

    return read


@pytest.fixture
def problems():
    """A launch's failures and then its findings, as `rule: message`."""

    def list_problems(launch):
        findings = [*(failure.finding for failure in launch.failures), *launch.findings]
        return [f"{finding.rule.name}: {finding.message}" for finding in findings]

    return list_problems
