import os

import pytest

from tests.repository import TRAIN

PYTHON = """\
from transformers import Trainer, TrainingArguments
args = TrainingArguments(output_dir="out", per_device_train_batch_size=3, max_steps=20)
Trainer(model=model, args=args, train_dataset=rows).train()
"""
RECIPE = "model_name_or_path: m\nstage: sft\ndo_train: true\nfinetuning_type: lora\n"


def test_a_python_file_alone_gets_the_answer_of_a_one_line_script(analyze):
    files = {"tune.py": PYTHON}
    alone, scripted = (
        analyze(None, "tune.py", "--gpus", "2", files=files),
        analyze("python tune.py", "--gpus", "2", files=files),
    )
    assert alone.plan("samples_per_step", "total_steps") == scripted.plan("samples_per_step", "total_steps") == [6, 20]
    assert alone.rules() == scripted.rules()


def test_a_python_file_beside_the_script_that_runs_it_is_no_second_run(analyze):
    report = analyze("torchrun --nproc_per_node 4 /cluster/code/tune.py", "tune.py", files={"tune.py": PYTHON})
    assert [run["plan"]["samples_per_step"]["value"] for run in report["runs"]] == [12]


def test_a_config_beside_a_script_stands_in_for_the_one_on_the_cluster(analyze):
    files = {"copies/ddp.yaml": "distributed_type: MULTI_GPU\nnum_processes: 6\n"}
    report = analyze("accelerate launch --config_file /cluster/ddp.yaml train.py", "copies/ddp.yaml", files=files)
    assert report.plan("world_size") == 6


@pytest.mark.parametrize(
    ("name", "text"), [("events.json", '{\n"events": []}'), ("a.yaml", "a: 1"), ("util.py", "a = 1")]
)
def test_a_file_beside_a_script_is_never_dropped(write, command, name, text):
    result = command("train.sh", name, folder=write({"train.sh": TRAIN, name: text}))
    assert (result.status, result.err.startswith(f"analyze: {name} ")) == (2, True)


@pytest.mark.parametrize("damage", ["lora_rank: 8\n  x: 1\n", "<<<<<<< HEAD\nseed: 1\n=======\nseed: 2\n>>>>>>> b\n"])
def test_a_search_says_that_a_recipe_is_broken(write, command, damage):
    result = command(".", "--quiet", folder=write({"a.sh": TRAIN, "r.yaml": RECIPE + damage, "b.yaml": "trainer: [\n"}))
    assert (result.status, [line.split(":")[1] for line in result.err.splitlines()]) == (2, [" r.yaml"])


def test_a_search_says_that_a_folder_cannot_be_read(write, command, monkeypatch):
    def refusing(function):
        def call(path):
            if str(path).endswith("locked"):
                raise PermissionError(13, "Permission denied")
            return function(path)

        return call

    folder = write({"a.sh": TRAIN, "locked/b.sh": TRAIN})
    for name in ("listdir", "scandir"):
        monkeypatch.setattr(os, name, refusing(getattr(os, name)))
    result = command(".", "--quiet", folder=folder)
    assert (result.status, result.err) == (2, "analyze: locked cannot be read: permission denied.\n")


def test_a_script_without_a_launch_is_said_if_named_or_if_it_mentions_a_launcher(write, command):
    folder = write({"setup.sh": "mkdir data\n", "lost.sh": "submit --run 'torchrun --nproc_per_node 8 main.py'\n"})
    for path, noted in (("setup.sh", "setup.sh"), (".", "lost.sh")):
        lines = command(path, "--format", "concise", folder=folder).out.splitlines()
        assert [line.split(":")[0] for line in lines if "no-launch-found" in line] == [noted]
