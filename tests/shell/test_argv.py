"""The scripts of fixtures/argv, against what bash passed to the launchers."""

import json
from pathlib import Path

import pytest

from analyzer.files import DiskFiles
from analyzer.frameworks.registry import COMMANDS
from analyzer.shell.script import evaluate

FOLDER = Path(__file__).parents[2] / "fixtures" / "argv"


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.sh")), ids=lambda path: path.stem)
def test_launchers_get_what_bash_passed(path, monkeypatch):
    monkeypatch.chdir(FOLDER)
    files = DiskFiles()
    script = evaluate(files.read(path.name), files, clean_env=True, own_commands=COMMANDS)
    launched = [command for command in script.commands if command.is_launcher]
    assert [[word.text for word in command.words] for command in launched] == json.loads(
        path.with_suffix(".json").read_text()
    )
    assert not any(command.unread for command in script.commands)
