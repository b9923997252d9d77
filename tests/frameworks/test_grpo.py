"""TRL's GRPO. Expected values are sums done on paper; the logs are composed."""

import pytest

GRPO = "torchrun --nproc_per_node 2 grpo.py --output_dir out --num_train_epochs 1 --per_device_train_batch_size 4"


def releases(trl, transformers):
    return "--with", f"trl=={trl}", "--with", f"transformers=={transformers}"


@pytest.mark.parametrize(
    ("trl", "transformers", "flags", "numbers"),
    [
        # 101 rows, 2 × 4 × 2 places in a step, 4 generations.
        ("0.14.0", "4.48.3", "", [64, 16, 6]),
        ("0.15.2", "4.49.0", "", [16, 4, 25]),
        ("0.16.0", "4.50.0", "--num_iterations 2", [16, 4, 50]),
        ("0.19.1", "4.53.3", "", [16, 4, 26]),
        ("0.24.0", "4.57.1", "", [16, 4, 25]),
        ("0.24.0", "4.57.1", "--steps_per_generation 6", [16, 4, 24]),
        ("0.24.0", "4.57.1", "--generation_batch_size 32 --num_iterations 3", [16, 4, 72]),
    ],
)
def test_sums_in_each_era(analyze, trl, transformers, flags, numbers):
    script = f"{GRPO} --gradient_accumulation_steps 2 --num_generations 4 {flags}"
    report = analyze(script, "--dataset-size", 101, *releases(trl, transformers))
    assert report.plan("samples_per_step", "prompts_per_step", "total_steps") == numbers


def test_a_check_that_fails_only_in_older_releases_is_a_note(analyze):
    report = analyze(f"{GRPO} --gradient_accumulation_steps 2 --num_generations 16")
    note = report.finding("batch-not-divisible")
    assert (note["severity"], report.run["verdict"]) == ("note", "unchecked")
    assert "trl 0.16 or older" in note["message"]


def test_signs_of_a_fork_make_the_error_a_warning(analyze):
    script = f"{GRPO} --num_generations 6"
    assert analyze(script).rules("error") == ["batch-not-divisible"]
    assert analyze(f"{script} --max_pixels 401408").rules("warning") == ["batch-not-divisible"]


def test_old_trl_does_not_run_on_new_transformers(analyze):
    assert analyze(GRPO, *releases("0.15.2", "4.53.3")).rules("error") == ["settings-conflict"]


def test_one_generation_is_refused(analyze):
    assert analyze(f"{GRPO} --num_generations 1").rules("error") == ["invalid-value"]


def test_vllm_needs_a_spare_gpu_in_015(analyze):
    script = "CUDA_VISIBLE_DEVICES={} " + GRPO + " --use_vllm true"
    assert analyze(script.format("0,1"), "--with", "trl==0.15.2").rules("error") == ["settings-conflict"]
    assert analyze(script.format("0,1,2"), "--with", "trl==0.15.2").rules("error") == []


@pytest.mark.parametrize(
    ("message", "remedy"),
    [
        (
            "The global train batch size (3 x 1) must be evenly divisible by the number of generations per prompt (8).",
            "num_generations 8 → 3",
        ),
        (
            "The effective train batch size (2 x 2 x 3) must be evenly divisible by the number of generations (8).",
            "num_generations 8 → 6",
        ),
        ("generation_batch_size (16) must be divisible by num_generations (6).", "num_generations 6 → 8"),
    ],
)
def test_a_traceback_alone_gets_values_that_work(analyze, message, remedy):
    report = analyze(None, log=f"ValueError: {message}\n")
    assert report.run["verdict"] == "fails"
    assert any(remedy in line for line in report.finding("batch-not-divisible")["help"])
