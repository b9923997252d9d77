"""Answers measured on real runs by the conformance suite, each with the releases that gave it."""

from pathlib import Path

import pytest

ENTRIES = {path.name: path.read_text() for path in (Path(__file__).parents[2] / "conformance/entries").glob("*.py")}
TRACEBACK = 'Traceback (most recent call last):\n  File "x.py", line 1, in <module>\n'
V4_51 = ("transformers==4.51.3", "trl==0.17.0")
V4_53 = ("transformers==4.53.3", "trl==0.19.1")
V4_57 = ("transformers==4.57.1", "trl==0.24.0")
V5_27 = ("transformers==5.27.1", "trl==1.20.0")


@pytest.fixture
def launch(analyze):
    def analyze_launch(words, *pins, rows=40, log=None):
        script = f"python {words} --model_name_or_path m --dataset_name d --output_dir out --use_cpu"
        versions = [word for pin in pins for word in ("--with", pin)]
        return analyze(script, "--dataset-size", rows, *versions, files=ENTRIES, log=log)

    return analyze_launch


def test_max_steps_of_zero_schedules_no_step(launch):
    report = launch("dpo.py --max_steps 0", *V4_57)
    assert (report.run["starts"], report.plan("total_steps")) == ("yes", 0)
    assert report.rules("warning") == ["run-ends-short"]


@pytest.mark.parametrize(
    ("words", "pins", "starts"),
    [
        ("dpo.py --gradient_checkpointing", V5_27, "yes"),
        ("grpo.py --gradient_checkpointing", V5_27, "yes"),
        ("grpo.py --max_steps 0 --logging_steps 0.25", V4_53, "no"),
        ("grpo.py --bf16", V4_57, "no"),
        ("sft.py --lr_scheduler_type cosine_annealing", V4_57, "no"),
        ("dpo.py --lr_scheduler_type cosine_with_min_lr --lr_scheduler_kwargs '{\"min_lr_rate\": 0.1}'", V4_57, "no"),
    ],
)
def test_starts(launch, words, pins, starts):
    assert launch(words, *pins).run["starts"] == starts


@pytest.mark.parametrize(
    ("words", "pins", "rule"),
    [
        ("grpo.py --per_device_train_batch_size 36 --num_generations 5", V4_53, "batch-not-divisible"),
        ("grpo.py --num_generations 5 --eval_strategy steps", V4_51, "batch-not-divisible"),
        ("dpo.py --dataloader_drop_last --logging_steps 0.25", V4_51, "too-few-rows"),
    ],
)
def test_one_fault_is_one_error(launch, words, pins, rule):
    assert launch(words, *pins, rows=5).rules("error") == [rule]


def test_a_bar_drawn_again_under_the_traceback_is_no_new_attempt(launch):
    # trl 0.17.0
    bar = "\r  0%|          | 0/1 [00:00<?, ?it/s]"
    error = "UnboundLocalError: cannot access local variable 'current_batch' where it is not associated with a value"
    report = launch("grpo.py --gradient_accumulation_steps 600", log=f"{bar}{TRACEBACK}{error}\n{bar}\n")
    assert (report.run["verdict"], report.rules("error")) == ("fails", ["too-few-rows"])


@pytest.mark.parametrize(
    ("words", "last_line"),
    [
        # trl 0.15.2
        (
            "grpo.py --per_device_train_batch_size 0 --num_generations 2",
            "ValueError: The global train batch size (1 x 0) must be evenly divisible by the number of generations "
            "per prompt (2).",
        ),
        # trl 1.20.0
        (
            "grpo.py --gradient_accumulation_steps 0",
            "ValueError: batch_size should be a positive integer value, but got batch_size=0",
        ),
    ],
)
def test_a_refusal_in_the_log_is_one_error(launch, words, last_line):
    report = launch(words, log=f"{TRACEBACK}{last_line}\n")
    assert (report.run["verdict"], report.rules("error")) == ("fails", ["invalid-value"])
