import os
import time

import pytest

from analyzer.diagnosis.wording import step_change

TRAIN = "torchrun --nproc_per_node 2 train.py --output_dir out --per_device_train_batch_size 4 --max_steps 100"
BARS = "".join(f" {step}%|# | {step}/100 [05:00<03:20, 5.00s/it]\n" for step in (0, 30, 60))


@pytest.fixture
def headline(write, command):
    def run(script, log=None, age_seconds=0, files=None):
        folder = write({"a.sh": script, **({"a.log": log} if log else {}), **(files or {})})
        if log:
            os.utime(folder / "a.log", (time.time() - age_seconds,) * 2)
        out = command("a.sh", *(["a.log"] if log else []), folder=folder).out
        return " ".join(out.split("\n\n")[1].split())

    return run


def test_a_healthy_run_is_called_right(headline):
    assert headline(TRAIN, BARS) == (
        "The log agrees with the script: 100 steps is right. At step 60 of 100, about 3 min left."
    )


def test_the_worst_warning_leads(headline):
    said = headline(f"{TRAIN} --seed 1 --seed 2 --warmup_steps 1000")
    assert said.startswith("Warning: the warm-up takes 1000 steps")
    assert said.endswith("See 1 more warning below.")


def test_a_misspelt_program_will_probably_fail(headline):
    said = headline(TRAIN.replace("train.py", "tools/fintune.py"), files={"tools/finetune.py": "", ".git/HEAD": ""})
    assert said.startswith("This launch will probably fail: tools/fintune.py")


@pytest.mark.parametrize(
    ("script", "log", "age_seconds", "start"),
    [
        (TRAIN, BARS, 7200, "The run has stalled at step 60 of 100"),
        (TRAIN, BARS + "KeyboardInterrupt\n", 0, "The run died at step 60 of 100"),
        (TRAIN, BARS + "{'loss': nan, 'epoch': 0.48}\n", 0, "The run diverged: the loss became NaN at epoch 0.48"),
        (TRAIN, BARS + "{'loss': nan, 'step': 60}\n", 7200, "The run diverged: the loss became NaN at step 60"),
        (f"{TRAIN} \\\n  # --bf16 \\\n  --seed 1\n", BARS, 0, "The command is cut short"),
        (f"{TRAIN} --warmup_steps 1000", BARS, 0, "Warning: the warm-up"),
    ],
)
def test_a_lost_run_gets_no_reassurance(headline, script, log, age_seconds, start):
    said = headline(script, log, age_seconds)
    assert said.startswith(start)
    assert not any(words in said for words in ("agrees", "is right", "left"))


@pytest.mark.parametrize(
    ("ratio", "words"),
    [(0.25, "75% fewer"), (1.5, "50% more"), (4, "4 times as many"), (1 / 32, "1/32 as many"), (1.001, "as many")],
)
def test_a_ratio_of_steps_is_said_in_words(ratio, words):
    assert step_change(ratio) == f"about {words} steps"
