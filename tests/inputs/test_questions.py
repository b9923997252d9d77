"""Questions and reports as people write them. All are composed, after public ones."""

import pytest

from analyzer.inputs.paste.prose import read_prose
from analyzer.source import Source


@pytest.fixture
def pasted(analyze):
    return lambda text, *options: analyze(None, "report.md", *options, files={"report.md": text})


def stated(text):
    found = read_prose(Source("a", text))
    values = {name: value.data for name in ("rows", "gpus", "nodes") if (value := getattr(found, name)) is not None}
    return values | dict(word.text.removeprefix("--").split("=") for word in found.settings if word.known)


@pytest.mark.parametrize(
    ("text", "facts"),
    [
        ("I have 52,000 samples and 4 A100s.", {"rows": 52000, "gpus": 4}),
        ("We train on 1.2M examples with 8x RTX 4090.", {"rows": 1_200_000, "gpus": 8}),
        ("The dataset size is 763k, on A100-80G * 2", {"rows": 763_000, "gpus": 2}),
        ("a single GPU; my data has 900 rows, and the validation set has 100 rows", {"rows": 900, "gpus": 1}),
        ("I use 2 nodes with 8 GPUs each", {"nodes": 2, "gpus": 8}),
        ("I can see that my dataset has 7,144 samples, gpu数量为8", {"rows": 7144, "gpus": 8}),
        ("I use 2 nodes and 8 GPUs", {}),
        ("8 GPUs (7 for training and 1 for vllm)", {"gpus": 7}),
        ("so 640 samples are passed, with 64 samples per step, or 52000 / 4 GPUs", {}),
        ("我有80万条数据，用四卡训练", {"rows": 800_000, "gpus": 4}),
        ("8张A100，使用7k数据，梯度累积为4", {"rows": 7000, "gpus": 8, "gradient_accumulation_steps": "4"}),
        (
            "I set `per_device_train_batch_size` to 4, for 3 epochs.",
            {"per_device_train_batch_size": "4", "num_train_epochs": "3"},
        ),
        ("with data.train_batch_size=512 it is slow", {"data.train_batch_size": "512"}),
        ("Do I need to set num_generations=7? And max_steps = 100 * 3?", {}),
    ],
)
def test_what_a_sentence_states(text, facts):
    assert stated(text) == facts


def test_a_question_is_answered_and_each_fact_is_shown_on_its_line(pasted):
    report = pasted(
        "I have 6,400 samples and 4 A100s.\nI set per_device_train_batch_size=4 and num_train_epochs=3. Why?"
    )
    assert report.plan("samples_per_step", "total_steps") == [16, 1200]
    assert [place["line"] for place in report.finding("taken-from-text")["locations"]] == [1, 1, 2, 2]


def test_what_a_question_leaves_out_is_not_a_default(pasted):
    assert pasted("I have 6,400 samples, 4 GPUs and num_train_epochs=3. Why?").plan("samples_per_step") is None
    assert pasted("I have 6,400 samples, 4 GPUs and per_device_train_batch_size=4. Why?").plan("total_steps") is None


def test_two_candidates_are_named_and_an_option_settles_them(pasted):
    text = "I tried 4 GPUs and then 8 GPUs, with per_device_train_batch_size=2."
    report = pasted(text)
    assert report.plan("world_size") is None
    assert any("(4 and 8)" in one["message"] for one in report["findings"])
    assert pasted(text, "--gpus", "8").plan("samples_per_step") == 16


@pytest.mark.parametrize(
    "text",
    [
        "I have 3 GPUs, per_device_train_batch_size=1, gradient_accumulation_steps=1 and num_generations=8.",
        "I have 900 samples. Why?\n```\ntorchrun --nproc_per_node 2 train.py --per_device_train_batch_size 1"
        " --num_train_epochs 1\n```\n```\n  1%|          | 9/900 [00:09<14:51,  1.00it/s]\n```",
    ],
)
def test_a_sentence_is_no_ground_for_an_error(pasted, text):
    report = pasted(text, "--with", "trl==0.15.2")
    assert (report.rules("error"), bool(report.rules("warning"))) == ([], True)


def test_the_command_outranks_a_sentence_and_keeps_its_error(pasted):
    command = "CUDA_VISIBLE_DEVICES=0 torchrun --nproc_per_node 2 train.py"
    assert pasted(f"I have 8 GPUs.\n```\n{command}\n```").rules() == ["more-processes-than-gpus"]


ACCELERATE = "```yaml\ncompute_environment: LOCAL_MACHINE\ndistributed_type: MULTI_GPU\nnum_processes: {}\n```\n"


@pytest.mark.parametrize("option", ["", "--config_file /cluster/ddp.yaml"])
def test_the_only_config_that_is_shown_is_the_commands(pasted, option):
    text = f"I run\n```\naccelerate launch {option} train.py\n```\nwith my config\n{ACCELERATE.format(6)}"
    assert pasted(text).plan("world_size") == 6


def test_of_two_configs_the_name_above_decides(pasted):
    command = "I run\n```\naccelerate launch --config_file b.yaml train.py\n```\n"
    assert pasted(f"{command}a.yaml:\n{ACCELERATE.format(2)}My b.yaml:\n{ACCELERATE.format(6)}").plan("world_size") == 6
    assert pasted(f"{command}I tried\n{ACCELERATE.format(2)}and\n{ACCELERATE.format(6)}").plan("world_size") is None


def test_a_deepspeed_config_in_a_report_is_checked_on_its_own_lines(pasted):
    command = "deepspeed --num_gpus 2 train.py --deepspeed ds.json --per_device_train_batch_size 4 --output_dir o"
    config = '{\n  "zero_optimization": {"stage": 2},\n  "train_micro_batch_size_per_gpu": 1\n}'
    (error,) = (
        one
        for one in pasted(f"I run\n```\n{command}\n```\n```json\n{config}\n```")["findings"]
        if one["severity"] == "error"
    )
    assert {place["line"] for place in error["locations"]} >= {3, 8}


def test_python_in_a_report_is_the_commands_program(pasted):
    python = "batch = 5\nargs = TrainingArguments(output_dir='o', per_device_train_batch_size=batch)"
    text = f"I run `torchrun --nproc_per_node 2 tune.py` on\n```python\nimport torch\n{python}\n```"
    assert pasted(text).plan("samples_per_step") == 10


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "diff --git a/r.yaml b/r.yaml\n--- a/r.yaml\n+++ b/r.yaml\n@@ -1 +1 @@\n-max_steps: 1\n+max_steps: 2\n",
            "is a diff",
        ),
        ("I wonder:\n```yaml\nsite_name: [a\n  b_c: }\n```\n", "holds no launch"),
        ("Thanks, that helped.\n", "holds no launch"),
    ],
)
def test_text_that_is_none_of_ours_is_told_so(write, command, text, words):
    result = command("pasted.txt", folder=write({"pasted.txt": text}))
    assert (result.status, words in result.err, "YAML" in result.err) == (2, True, False)
