import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

CASE = Path(__file__).parent.parent / "fixtures" / "cases" / "core-grpo-2007"
TRAIN = "torchrun --nproc_per_node 2 train.py --output_dir out --per_device_train_batch_size 4"
WARNS, FAILS = f"{TRAIN} --max_steps 10 --warmup_steps 100", f"{TRAIN} --max_steps 1e3"


@pytest.mark.parametrize(
    ("files", "arguments", "words"),
    [
        ({}, ["absent.sh"], ["absent.sh", "no such file"]),
        ({"a.sh": " \n"}, ["a.sh"], ["a.sh", "empty"]),
        ({"a.log": ""}, ["a.log"], ["a.log", "empty"]),
        ({"a.sh": b"\x7fELF\0\0\1"}, ["a.sh"], ["a.sh", "binary"]),
        ({"a.log": bytes(range(256)) * 40}, ["a.log"], ["a.log", "binary"]),
        ({"a.sh": TRAIN.encode("utf-16-le")}, ["a.sh"], ["a.sh", "UTF-16"]),
        ({"a.sh": f"#!/bin/bash\r{TRAIN}\r"}, ["a.sh"], ["a.sh", "carriage returns"]),
        ({"a.sh": "#" * 5_000_000}, ["a.sh"], ["a.sh", "limit"]),
        ({"empty/notes.md": "x"}, ["empty"], ["empty", "no launch script"]),
        ({"r.yaml": "a: [1\n"}, ["r.yaml"], ["r.yaml", "not valid YAML"]),
        ({"r.json": '{"a": 1,}'}, ["r.json"], ["r.json", "not valid JSON"]),
        ({}, [], ["Give a launch script"]),
        ({}, ["--dataset-size", "many", "a.sh"], ["--dataset-size", "many"]),
        ({}, ["--dataset-size", "0", "a.sh"], ["--dataset-size", "0"]),
        ({}, ["--formt", "json"], ["--formt"]),
        ({}, ["--with", "trl", "a.sh"], ["trl==0.15.2"]),
        ({}, ["--env", "X", "a.sh"], ["NAME=VALUE"]),
        ({}, ["--framework", "trl-grop", "a.sh"], ["trl-grpo"]),
        ({}, ["--ignore", "log-disagree", "a.sh"], ["log-disagrees"]),
        ({}, ["--explain", "nothing-like-it"], ["no rule"]),
        ({"a.sh": TRAIN}, ["a.sh", "--output", "a.sh"], ["overwrite"]),
        ({"a.sh": TRAIN}, ["a.sh", "--output", "no/such/folder"], ["cannot be written"]),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_bad_input_gets_one_sentence(write, command, files, arguments, words):
    result = command(*arguments, folder=write(files))
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert all(word in result.err for word in words), result.err


def test_one_bad_file_does_not_stop_the_others(write, command):
    result = command("absent.sh", "a.sh", "--format", "concise", folder=write({"a.sh": FAILS}))
    assert result.status == 2
    assert result.out.startswith("a.sh:1:")


@pytest.mark.parametrize(
    ("script", "options", "status"),
    [
        ("echo hello", [], 0),
        (WARNS, [], 0),
        (WARNS, ["--fail-on", "warning"], 1),
        (FAILS, [], 1),
        (FAILS, ["--fail-on", "never"], 0),
        (FAILS, ["--ignore", "invalid-value"], 0),
    ],
)
def test_exit_status(write, command, script, options, status):
    assert command("a.sh", *options, folder=write({"a.sh": script})).status == status


def test_a_fault_of_ours_is_no_traceback(monkeypatch, capsys):
    from analyzer import cli

    monkeypatch.delenv("ANALYZE_TRACEBACK", raising=False)
    monkeypatch.setattr("analyzer.pipeline.runs.judge", lambda *_, **__: 1 / 0)
    assert cli.run([str(CASE / "train.sh")]) == 3
    assert "Traceback (" not in capsys.readouterr().err


@pytest.mark.parametrize(("piped", "named"), [("train.log", "train.sh"), ("train.sh", "train.log")])
def test_standard_input_is_told_by_its_content(command, monkeypatch, piped, named):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO((CASE / piped).read_bytes())))
    report = json.loads(command("-", named, "--dataset-size", 8031, "--format", "json", folder=CASE).out)
    assert report["runs"][0]["verdict"] == "consistent"


def test_script_arguments_follow_two_dashes(analyze):
    assert analyze(f'{TRAIN} --max_steps "$1" "${{@:2}}"', "--", "7", "--gradient_accumulation_steps", "3").plan(
        "total_steps", "samples_per_step"
    ) == [7, 24]


def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [sys.executable, "-m", "analyzer", "train.sh"], cwd=CASE, stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert done.stderr == b""


def test_a_trainer_run_imports_no_other_framework_and_nothing_heavy():
    code = (
        "import sys; from analyzer.cli import run; run(['train.sh', 'train.log']); print(*sys.modules, file=sys.stderr)"
    )
    loaded = subprocess.run([sys.executable, "-c", code], cwd=CASE, capture_output=True, text=True).stderr.split()
    frameworks = {name.split(".")[2] for name in loaded if re.match(r"analyzer\.frameworks\.\w+\.", name)}
    assert "trl" in frameworks
    assert frameworks.isdisjoint({"verl", "megatron", "swift", "llama_factory", "openrlhf", "axolotl", "lightning"})
    assert {"lark", "rich", "yaml", "regex", "pyarrow", "torch"}.isdisjoint(loaded)
