"""Expected values are sums done on paper from Lightning's source."""

import pytest

FIT = "python main.py fit --data.batch_size 10"
TWO = f"{FIT} --trainer.devices 2 --trainer.accumulate_grad_batches 4"
ROWS = ("--dataset-size", "1001")
CONFIG = "trainer:\n  devices: [0, 1]\n  max_epochs: 2\ndata:\n  class_path: Rows\n  init_args:\n    batch_size: 10\n"


def job(*options):
    return "#!/bin/bash\n" + "".join(f"#SBATCH --{option}\n" for option in options)


# 1001 rows are 501 a rank, 51 batches and 13 steps.
@pytest.mark.parametrize(
    ("flags", "total"),
    [
        ("--trainer.max_epochs 3", 39),
        ("--trainer.max_epochs 3 --trainer.max_steps 20", 20),
        ("--trainer.max_steps 20000", 20000),
        ("", 13000),
        ("--trainer.max_epochs -1", None),
        ("--trainer.max_epochs 1 --trainer.limit_train_batches 1", 1),
        ("--trainer.max_epochs 1 --trainer.limit_train_batches 1.0", 13),
        ("--trainer.max_epochs 1 --trainer.limit_train_batches 0.5", 7),
        ("--trainer.max_epochs 1 --trainer.num_nodes 2", 7),
    ],
)
def test_total_steps(analyze, flags, total):
    report = analyze(f"{TWO} {flags}", *ROWS)
    assert (report.plan("total_steps"), report.rules("error")) == (total, [])


@pytest.mark.parametrize(("devices", "count"), [("auto", 3), ("-1", 3), ("'[0, 2]'", 2), ("1,", 1), ("2", 2)])
def test_devices(analyze, devices, count):
    assert analyze(f"CUDA_VISIBLE_DEVICES=0,1,2 {FIT} --trainer.devices {devices}").plan("world_size") == count


@pytest.mark.parametrize(
    ("arguments", "total"),
    [("--config a.yaml --trainer.max_epochs 1", 51), ("--trainer.max_epochs 1 -c a.yaml", 102)],
)
def test_later_settings_win(analyze, arguments, total):
    assert analyze(f"python main.py fit {arguments}", *ROWS, files={"a.yaml": CONFIG}).plan("total_steps") == total


def test_recipe_alone(analyze):
    report = analyze(None, "a.yaml", *ROWS, files={"a.yaml": CONFIG})
    assert (report.run["framework"], report.plan("total_steps")) == ("lightning", 102)


@pytest.mark.parametrize(
    ("script", "errors", "warnings"),
    [
        (job("ntasks-per-node=2") + f"srun {TWO}", [], []),
        (job("ntasks-per-node=1") + f"srun {TWO}", ["settings-conflict"], []),
        (job("nodes=2", "ntasks-per-node=2") + f"srun {TWO}", ["settings-conflict"], []),
        (job("ntasks-per-node=1", "job-name=bash") + TWO, [], []),
        (job("ntasks-per-node=4") + f"srun {FIT} --trainer.devices 1", [], []),
        (job("gres=gpu:2") + TWO, [], []),
        (job("ntasks-per-node=2") + TWO, [], ["node-count-mismatch"]),
        (job("ntasks=2") + f"srun {TWO}", [], ["settings-conflict"]),
        (TWO.replace("python", "torchrun --nproc_per_node 4"), ["settings-conflict"], []),
        (TWO.replace("python", "torchrun --nproc_per_node 2"), [], []),
        (f"CUDA_VISIBLE_DEVICES=0 {TWO}", ["more-processes-than-gpus"], []),
        (f"{TWO} --trainer.val_check_interval 52", ["settings-conflict"], []),
        (f"{TWO} --trainer.val_check_interval 51", [], []),
        (f"{TWO} --trainer.val_check_interval 52 --trainer.check_val_every_n_epoch null", [], []),
    ],
)
def test_start_up_checks(analyze, script, errors, warnings):
    report = analyze(script, *ROWS)
    assert (report.rules("error"), report.rules("warning")) == (errors, warnings)


@pytest.mark.parametrize(
    ("log", "step"),
    [
        ("Epoch 1:  59%|█████▉    | 30/51 [00:03<00:02, 10.00it/s, v_num=0]\n", 13 + 7),
        ("Epoch 2/2  ━━━━━━━━━━━━ 51/51 0:00:05 • 0:00:00 10.00it/s v_num: 0.000\n", 39),
    ],
)
def test_bars_count_batches(analyze, log, step):
    report = analyze(f"{TWO} --trainer.max_epochs 3", *ROWS, log=log)
    assert (report.run["verdict"], report.observed("last_step")) == ("consistent", step)


def test_bar_of_one_process_disagrees(analyze):
    log = "Epoch 0:  30%|███       | 30/101 [00:03<00:07, 10.00it/s]\n"
    assert analyze(f"{TWO} --trainer.max_epochs 3", *ROWS, log=log).rules("error") == ["log-disagrees"]


def test_rows_from_the_bar(analyze):
    report = analyze(TWO, log="Epoch 0:  59%|█████▉    | 30/51 [00:03<00:02, 10.00it/s]\n")
    assert [report.run["implied"]["train_rows"][end] for end in ("min", "max")] == [1001, 1020]


def test_log_alone(analyze):
    report = analyze(None, log="Initializing distributed: GLOBAL_RANK: 0, MEMBER: 1/4\n")
    assert (report.run["framework"], report.observed("world_size")) == ("lightning", 4)


def test_testing_is_no_run(analyze):
    assert not analyze("python main.py test --trainer.devices 2")["runs"]


def test_what_if(analyze):
    report = analyze(f"{TWO} --trainer.max_epochs 1", *ROWS, "--set", "world_size=4")
    assert report.plan("world_size", "total_steps") == [4, 7]


def test_a_share_too_small_for_all_rows_is_so_after_a_split(analyze):
    """As in a real run of Lightning 2.6.6."""
    script = "python main.py fit --trainer.devices 1 --trainer.max_epochs 1 --data.batch_size 4 --data.val_size 20"
    report = analyze(f"{script} --trainer.limit_train_batches 0.001", "--dataset-size", 151)
    assert report.rules("error") == ["settings-conflict"]
