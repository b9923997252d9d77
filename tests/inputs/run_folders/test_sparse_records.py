"""Runs that saved little: no settings, a stale summary, or only bars. The files are composed."""

import json
import subprocess

import pytest

from analyzer.files import DiskFiles
from analyzer.inputs.run_folders.ages import Ages

# 500 steps of 24 rows in 1,000 seconds.
CLOSING = {"train_runtime": 1000.0, "train_samples_per_second": 12.0, "train_steps_per_second": 0.5, "epoch": 1.0}
BAR = "\r  0%|  | 0/500 [00:00<?, ?it/s]\r100%|##| 500/500 [16:40<00:00, 2.00s/it]\n"


def wandb(analyze, files):
    files = {"wandb-metadata.json": "{}", **files}
    return analyze(
        None, "run-20240101_000000-a", files={f"run-20240101_000000-a/files/{k}": v for k, v in files.items()}
    )


@pytest.mark.parametrize(("printed", "last"), [((0, 250, 310), 310), ((0, 310, 20, 400), 250), ((300, 310), 250)])
def test_the_console_carries_a_saved_counter_on(analyze, printed, last):
    files = {
        "config.yaml": "max_iters:\n  value: 900\n",
        "wandb-summary.json": '{"iter": 250}',
        "output.log": "".join(f"iter {step}: loss 1.5\n" for step in printed),
    }
    report = wandb(analyze, files)
    assert (report.observed("last_step"), report.observed("total_steps")) == (last, 900)


def test_the_command_line_stands_in_for_a_missing_config(analyze):
    words = ["--per_device_train_batch_size", "4", "--gradient_accumulation_steps=3", "--token", "hunter2"]
    report = wandb(analyze, {"wandb-metadata.json": json.dumps({"args": words, "gpu_count": 1})})
    assert report.plan("samples_per_step") == 12
    assert "hunter2" not in json.dumps(report)


@pytest.mark.parametrize(("metrics", "batch"), [({}, 24), ({"reward": 0.5}, None)])
@pytest.mark.parametrize("is_saved", [True, False])
def test_the_closing_rates_alone_give_the_batch_unless_they_count_prompts(analyze, metrics, batch, is_saved):
    record = {"loss": 1.0, "learning_rate": 1e-05, "epoch": 1.0, **metrics}
    state = {"global_step": 500, "max_steps": 500, "log_history": [{**one, "step": 500} for one in (record, CLOSING)]}
    files = {"trainer_state.json": json.dumps(state)} if is_saved else {"a.log": f"{BAR}{record}\n{CLOSING}\n"}
    assert analyze(None, *files, files=files).observed("samples_per_step") == batch


@pytest.mark.parametrize(("ending", "outcome"), [("", "incomplete"), ("Training time 0:33:20\n", "finished")])
def test_a_whole_epoch_is_not_the_end_of_the_run(analyze, ending, outcome):
    assert analyze(None, log=f"{BAR}epoch 1\n{BAR}{ending}").run["outcome"] == outcome


def test_a_checked_out_log_has_no_age(write):
    folder = write({"logs/old.out": "a\n", "logs/new.out": "b\n", "old.out": "c\n"})
    for command in (["init", "-q"], ["add", "logs/old.out"]):
        subprocess.run(["git", *command], cwd=folder, check=True)
    ages = Ages(DiskFiles())
    known = [ages.idle_seconds(str(folder / path)) is not None for path in ("logs/old.out", "logs/new.out", "old.out")]
    assert known == [False, True, True]
