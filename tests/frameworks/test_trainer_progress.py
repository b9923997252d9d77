"""Trainer's step where there is no bar."""

import pytest

TRAIN = "torchrun --nproc_per_node 2 train.py --output_dir out --per_device_train_batch_size 4 --logging_steps 10"
END = "{{'train_runtime': 100.0, 'train_samples_per_second': 1.0, 'train_steps_per_second': {}, 'epoch': {}}}\n"


def records(steps, copies=1):
    """Of a run with 100 steps per epoch."""
    return "".join(f"{{'loss': 1.0, 'learning_rate': 5e-05, 'epoch': {step / 100}}}\n" * copies for step in steps)


@pytest.mark.parametrize(
    ("log", "step"),
    [
        (records(range(10, 2001, 10)), 2000),
        (records(range(10, 41, 10)) + "saved the adapter to out/checkpoint-45\n", 45),
        (records(range(10, 41, 10)) + END.format(0.43, 0.43), 43),
        ("Total optimization steps = 300\n" + records(range(10, 41, 10)) + END.format(3.0, 0.4), 40),
        (records(range(500, 541, 10)), None),
        (records(range(10, 41, 10), copies=2), None),
        (records([10]) + "Loading from out/checkpoint-45\nSaving to base/checkpoint-9/sft/final\n", None),
    ],
    ids=["count", "checkpoint", "end", "early stop", "excerpt", "two nodes", "other checkpoints"],
)
def test_the_last_step(analyze, log, step):
    assert analyze(TRAIN, log=log).observed("last_step") == step


def test_deepspeeds_command_and_config_are_compared_with_the_script(analyze):
    log = (
        "[INFO] [runner.py:5:main] cmd = python -m deepspeed.launcher.launch train.py --per_device_train_batch_size 8\n"
        "[INFO] [config.py:1000:print]   train_batch_size ............. 16\n"
    )
    report = analyze(TRAIN, log=log)
    assert (report.run["verdict"], report.observed("samples_per_step")) == ("mismatch", 16)
