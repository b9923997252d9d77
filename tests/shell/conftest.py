import shutil
import subprocess

import pytest

from analyzer.files import DiskFiles
from analyzer.frameworks.registry import COMMANDS
from analyzer.shell.script import evaluate
from analyzer.source import HOLE, Source

RECORDER = """#!/bin/sh
printf '%s\\0' "$#" "$@" >> "${0%/*}/recorded"
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Evaluates a script in an empty folder, beside the given files."""
    monkeypatch.chdir(tmp_path)

    def run(text, files=None, path="train.sh", **options):
        for name, content in (files or {}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content)
        return evaluate(Source(path, text), DiskFiles(), own_commands=COMMANDS, **options)

    return run


@pytest.fixture
def launches(run):
    """The arguments of each `python` command, joined by blanks, with `?` for what is not known."""

    def launches(text, files=None, **options):
        commands = [command for command in run(text, files, **options).commands if command.words[0].text == "python"]
        return [" ".join(word.text for word in command.words[1:]).replace(HOLE, "?") for command in commands]

    return launches


@pytest.fixture
def bash(tmp_path):
    """The arguments that real bash passes to `python`, which is replaced by a recorder."""
    if not (program := shutil.which("bash")):
        pytest.skip("needs bash")
    if subprocess.run([program, "-c", "((BASH_VERSINFO >= 5))"], check=False).returncode:
        pytest.skip("needs bash 5")
    folder = tmp_path / "recorder"
    (folder / "empty").mkdir(parents=True)
    (folder / "python").write_text(RECORDER)
    (folder / "python").chmod(0o755)

    def bash(text):
        (folder / "recorded").write_text("")
        (folder / "train.sh").write_bytes(text.encode())
        subprocess.run(
            [program, folder / "train.sh"],
            cwd=folder / "empty",
            env={"PATH": f"{folder}:/usr/bin:/bin", "LC_ALL": "C.UTF-8"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=60,
            check=False,
        )
        words = iter((folder / "recorded").read_bytes().decode().split("\0")[:-1])
        return [[next(words) for _ in range(int(count))] for count in words]

    return bash


@pytest.fixture
def ours(run):
    """What `bash` gives, according to the evaluator."""

    def ours(text):
        commands = run(text, clean_env=True, arguments=[]).commands
        return [[word.text for word in command.words[1:]] for command in commands if command.words[0].text == "python"]

    return ours
