"""What was written on purpose is a warning only where the numbers show the harm. The logs are composed."""

import pytest

from analyzer.shell.limits import UNREADABLE_SYNTAX

TRAIN = "torchrun --nproc_per_node 2 train.py --output_dir out --per_device_train_batch_size"
VERL = "python3 -m verl.trainer.main_ppo actor_rollout_ref.actor.use_dynamic_bsz=True trainer.total_epochs=5"
RANK_14 = '[rank14]: Traceback (most recent call last):\n[rank14]:   File "train.py", line 9\n[rank14]: KeyError: 1\n'


@pytest.mark.parametrize(("options", "severity"), [([], "note"), (["--dataset-size", 5000], "warning")])
def test_a_cap(analyze, options, severity):
    assert analyze(f"{TRAIN} 4 --max_train_samples 80", *options).finding("rows-capped")["severity"] == severity


@pytest.mark.parametrize(("options", "severity"), [([], "note"), (["--dataset-size", 50000], "warning")])
def test_saving_turned_off(analyze, options, severity):
    assert analyze(f"{VERL} trainer.save_freq=-1", *options).finding("no-checkpoint")["severity"] == severity


@pytest.mark.parametrize(("size", "is_reported"), [(4, False), (64, True)])
def test_an_ignored_value_that_equals_the_one_in_force(analyze, size, is_reported):
    script = f"torchrun --nproc_per_node 2 -m verl.trainer.fsdp_sft_trainer data.micro_batch_size={size}"
    assert ("setting-has-no-effect" in analyze(script, "--with", "verl==0.4.0").rules()) == is_reported


def test_placeholders_are_one_warning(analyze):
    report = analyze(f"{VERL} trainer.save_freq=5 trainer.nnodes=TO_BE_FILLED trainer.n_gpus_per_node=xxx")
    (warning,) = (one for one in report["findings"] if one["severity"] != "note")
    assert warning["severity"] == "warning"
    assert "TO_BE_FILLED" in warning["message"]
    assert "xxx" in warning["message"]


@pytest.mark.parametrize(
    ("script", "files", "log"),
    [
        ("ray job submit -- python train.py --output_dir o --per_device_train_batch_size 4", {}, None),
        ("python train.py --lr 1 --epochs 2", {}, None),
        ("python train.py --lr 1 --epochs 2", {"train.py": "import torch\ntorch.mp.spawn(run, nprocs=n)\n"}, None),
        ("python train.py --output_dir o --per_device_train_batch_size 4", {}, RANK_14),
    ],
)
def test_processes_that_the_script_does_not_show_are_unknown(analyze, script, files, log):
    assert analyze(script, files=files, log=log).plan("world_size") is None


def test_a_script_read_in_part_is_not_said_to_start(analyze, trainer_entry):
    assert analyze(f"{TRAIN} 4").run["starts"] == "yes"
    assert analyze(f"{UNREADABLE_SYNTAX.fires.script}\n{TRAIN} 4")["runs"][-1]["starts"] != "yes"


@pytest.mark.parametrize(
    ("files", "severity"),
    [
        ({}, "warning"),
        ({"README.md": "pip install 'transformers>=4.40'\n"}, "warning"),
        ({"README.md": "pip install torch transformers==4.43.4\n"}, "note"),
        ({"setup.sh": "pip install git+https://github.com/huggingface/transformers.git@336dc69d63\n"}, "note"),
        ({"setup.sh": "# pip install transformers==4.43.4\n"}, "warning"),
    ],
)
def test_releases_that_the_project_does_not_use(analyze, files, severity):
    report = analyze(f"{TRAIN} 4 --evaluation_strategy no", files=files)
    assert report.finding("unknown-setting")["severity"] == severity


def test_a_recipe_alone_does_not_fail_on_a_process_count_that_its_command_may_change(analyze):
    recipe = "model_name_or_path: m\nnum_processes: 1\nper_device_train_batch_size: 4\nnum_generations: 6\n"
    report = analyze(None, "grpo.yaml", files={"grpo.yaml": recipe})
    assert (report.rules("error"), report.rules("warning")) == ([], ["batch-not-divisible"])


def test_a_pin_beside_the_entry_script(analyze):
    files = {
        ".git/HEAD": "",
        "src/train.py": "import transformers\n",
        "src/setup.py": "deps = ['transformers==4.43.4']\n",
    }
    report = analyze(f"{TRAIN} 4 --evaluation_strategy no".replace("train.py", "src/train.py"), files=files)
    assert report.finding("unknown-setting")["severity"] == "note"
