"""Which commands are runs."""

import pytest

TRAIN = "train.py --output_dir out --per_device_train_batch_size 4"


@pytest.mark.parametrize(
    ("script", "runs"),
    [
        ("python prepare.py --batch_size 64", 0),
        ("python fit.py --lr 1e-4 --epochs 3", 1),
        ("torchrun --nproc_per_node 2 anything.py", 1),
        (f"MODE=$1\nif [ $MODE = a ]; then torchrun {TRAIN}\nelif [ $MODE = b ]; then deepspeed {TRAIN}; fi", 2),
        (f"sbatch --parsable <<EOF\n#!/bin/bash\n#SBATCH --nodes=1\nsrun torchrun {TRAIN}\nEOF", 1),
    ],
)
def test_runs_found(analyze, script, runs):
    report = analyze(script)
    assert (len(report["runs"]), report.rules("error"), report.rules("warning")) == (runs, [], [])


@pytest.mark.parametrize("before", ["", r"source setup.sh \&\& "])
def test_a_submitted_launch_has_its_settings_but_no_known_layout(analyze, before):
    report = analyze(f"CUDA_VISIBLE_DEVICES=0 python submit.py --gpus 8 -- {before}torchrun --nproc_per_node 8 {TRAIN}")
    assert (report.run["framework"], report.rules()) == ("hf-trainer", [])
    assert report.plan("micro_batch_size", "world_size") == [4, None]


def test_a_warning_that_the_launches_of_a_file_share_is_said_once(analyze):
    report = analyze(f"torchrun {TRAIN} --overwrite_output_dir\n" + f"torchrun {TRAIN} --seed 2 --overwrite_output_dir")
    assert [place["line"] for place in report.finding("unknown-setting")["locations"]] == [1, 2]


@pytest.mark.parametrize(("extra", "framework"), [("", "trl-sft"), ("beta: 0.1\n", "trl-dpo")])
def test_a_plain_recipe_is_told_by_its_beta(analyze, extra, framework):
    files = {"r.yaml": f"model_name_or_path: m\nper_device_train_batch_size: 2\n{extra}"}
    assert analyze(None, "r.yaml", files=files).run["framework"] == framework


def test_the_recipe_of_a_hand_written_loop_is_not_taken_for_trls(write, command):
    folder = write({"r.yaml": "model_name_or_path: m\nper_device_train_batch_size: 2\nwith_tracking: true\n"})
    assert "no training recipe" in command("r.yaml", folder=folder).err


def test_a_huge_sweep_is_capped_and_the_lines_after_it_are_checked(analyze):
    report = analyze(
        f"for seed in {{1..150}}; do torchrun {TRAIN} --seed $seed; done\ntorchrun {TRAIN} --max_steps 1e3"
    )
    assert (len(report["runs"]), sorted(report.rules())) == (101, ["invalid-value", "limit-reached"])
    assert "50 of 151" in report.finding("limit-reached")["message"]


def test_evaluation_under_a_deepspeed_config_is_not_held_to_the_batch(analyze):
    files = {"ds.json": '{"train_batch_size": 7}'}
    assert analyze("deepspeed --num_gpus 2 evaluate.py --deepspeed_config ds.json", files=files).rules() == []
