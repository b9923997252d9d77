"""`starts` is `yes` only for a launch of which everything was checked."""

import pytest

LAUNCH = "torchrun --nproc_per_node 2 train.py --output_dir out --per_device_train_batch_size 2"


def reasons(report):
    return [one["reason"] for one in report.run["skipped"]]


def test_a_launch_with_nothing_left_open_starts(analyze, trainer_entry):
    report = analyze(f"{LAUNCH} --run_name run-$(date +%s)")
    assert (report.run["starts"], reasons(report)) == ("yes", [])


def test_a_program_that_is_not_at_hand_may_not_start(analyze):
    report = analyze(LAUNCH)
    assert (report.run["starts"], reasons(report)) == ("unknown", ["train.py, which was not found"])


@pytest.mark.parametrize(
    ("more", "reason"),
    [
        ("--learning_rate $RATE", "the value of learning_rate, which is not known"),
        ('--seed=$1 --run_name "$(whoami)"', "the values of seed and run_name, which are not known"),
        ("--accelerator_config /mnt/a.yaml", "/mnt/a.yaml, which was not found"),
    ],
)
def test_what_comes_from_outside_is_not_checked(analyze, trainer_entry, more, reason):
    report = analyze(f"{LAUNCH} {more}")
    assert report.run["starts"] == "unknown"
    assert reason in reasons(report)


def test_a_config_that_the_script_writes_is_at_hand(analyze, trainer_entry):
    report = analyze(f"echo 'a: 1' > a.yaml\n{LAUNCH} --accelerator_config a.yaml")
    assert reasons(report) == []
