from pathlib import Path

import pytest

CASES = Path(__file__).parents[2] / "fixtures" / "cases"
INDIVISIBLE = (CASES / "core-grpo-indivisible" / "train.sh").read_text()
OLD_TRL = ("--with", "trl==0.15.2")


def sets(*changes):
    return [word for change in changes for word in ("--set", change)]


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [
        (["num_generations=6"], "fails"),
        (["num_generations=9"], "fails"),
        (["num_generations=3"], "unchecked"),
        (["world_size=7", "num_generations=7"], "unchecked"),
        (["world_size=7", "num_generations=14", "per_device_train_batch_size=2"], "unchecked"),
        (["world_size=64"], "unchecked"),
    ],
)
def test_group_sizes_must_divide_one_pass(analyze, changes, verdict):
    assert analyze(INDIVISIBLE, *OLD_TRL, *sets(*changes)).run["verdict"] == verdict


def test_more_nodes_keep_the_batch_and_the_gpu_for_vllm(analyze):
    report = analyze(INDIVISIBLE, *OLD_TRL, *sets("nodes=8"))
    advice = "\n".join(report.run["what_if"]["advice"])
    assert report.run["what_if"]["before"]["samples_per_step"]["value"] == 48
    assert report.plan("world_size", "samples_per_step") == [24, 384]
    assert "gradient_accumulation_steps 16 → 2" in advice
    assert "--num_processes 24 --num_machines 8" in advice
    assert "free for vLLM" in advice


def test_rows_that_the_log_implies_carry_over(analyze):
    case = CASES / "core-grpo-2007"
    report = analyze((case / "train.sh").read_text(), *sets("nodes=2"), log=(case / "train.log").read_text())
    # 8028 to 8031 rows at 8 prompts a step.
    assert report.run["plan"]["total_steps"].get("min", report.plan("total_steps")) == 1003


def test_doubling_verls_rollouts_doubles_sequences_and_passes_alone(analyze):
    script = (CASES / "core-verl-rollout-n" / "train.sh").read_text()
    report = analyze(script, "--dataset-size", 7473, "--with", "verl==0.4.1", *sets("actor_rollout_ref.rollout.n=10"))
    names = "samples_per_step", "grad_accumulation_steps", "updates_per_step", "total_steps"
    assert report.plan(*names) == [10240, 4, 4, 105]


def test_an_unknown_key_is_a_usage_error_with_the_nearest_names(command):
    result = command("train.sh", *sets("num_generation=4"), folder=CASES / "core-grpo-2007")
    assert (result.status, result.out) == (2, "")
    assert "num_generations" in result.err


def test_settings_show_what_they_overrode(analyze):
    files = {"r.yaml": "per_device_train_batch_size: 2\npacking: false\n"}
    report = analyze("trl sft --config r.yaml --per_device_train_batch_size 6", "--show-settings", files=files)
    setting = report.run["settings"]["per_device_train_batch_size"]
    assert (setting["value"], setting["overrides"][0]["locations"][0]["path"]) == ("6", "r.yaml")
    assert report.run["settings"]["num_train_epochs"]["origin"] == "default"
