import os
import subprocess
import sys

import pytest

from analyzer import writing

FILES = {
    "train.sh": "deepspeed --num_gpus 2 train.py --deepspeed ds.json --train_file data.jsonl "
    "--per_device_train_batch_size 4",
    "ds.json": '{"train_batch_size": "auto"}',
    "data.jsonl": '{"text": "a"}\n' * 8,
    "train.py": "import transformers\n",
    "analyze.toml": "format = 1\n",
}


@pytest.mark.parametrize("options", [(), ("--dataset-size", 100)])
@pytest.mark.parametrize("name", ["train.sh", "ds.json", "train.py", "analyze.toml"])
def test_a_file_that_the_analysis_read_is_not_overwritten(write, command, name, options):
    folder = write(FILES)
    result = command("train.sh", *options, "--output", name, folder=folder)
    assert (result.status, (folder / name).read_text()) == (2, FILES[name])


@pytest.mark.parametrize("options", [(), ("--dataset-size", 100)])
def test_the_data_is_not_overwritten_through_a_link(write, command, options):
    folder = write(FILES)
    (folder / "report").symlink_to("data.jsonl")
    assert command("train.sh", *options, "--output", "report", folder=folder).status == 2
    assert (folder / "data.jsonl").read_text() == FILES["data.jsonl"]


def test_a_script_that_was_refused_is_not_emptied(write, command):
    folder = write({"a.sh": b"\0\1\2"})
    assert command("a.sh", "--output", "a.sh", folder=folder).status == 2
    assert (folder / "a.sh").read_bytes() == b"\0\1\2"


def test_an_earlier_report_is_replaced_and_keeps_its_mode(write, command):
    folder = write(FILES)
    for _ in range(2):
        assert command(".", "--format", "markdown", "--output", "report.md", folder=folder).status == 0
        (folder / "report.md").chmod(0o640)
    command(".", "--format", "markdown", "--output", "report.md", folder=folder)
    assert (folder / "report.md").stat().st_mode & 0o777 == 0o640


def test_a_failed_write_leaves_the_old_file_and_no_draft(write, command, monkeypatch):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(writing.os, "fsync", fail)
    folder = write(FILES | {"report.txt": "old"})
    result = command("train.sh", "--output", "report.txt", folder=folder)
    assert (result.status, (folder / "report.txt").read_text()) == (2, "old")
    assert set(os.listdir(folder)) == {*FILES, "report.txt"}


@pytest.mark.parametrize(("redirect", "cause"), [(">/dev/full", "no space left"), (">&-", "closed")])
def test_a_full_or_closed_output_is_no_fault_of_ours(write, redirect, cause):
    line = f'"$0" -m analyzer train.sh {redirect}'
    done = subprocess.run(["bash", "-c", line, sys.executable], cwd=write(FILES), capture_output=True, text=True)
    assert done.returncode == 2
    assert cause in done.stderr
