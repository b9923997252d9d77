"""Mismatches, deaths and pace. The logs are composed."""

import gzip

import pytest

TRAIN = "torchrun --nproc_per_node 2 train.py --output_dir out --per_device_train_batch_size 4 --save_steps 25"
ROWS = ("--dataset-size", 1000)
OOM = "[rank1]: Traceback (most recent call last):\n[rank1]: torch.OutOfMemoryError: CUDA out of memory.\n"
AFTERMATH = (
    "[rank0]:[E ProcessGroupNCCL.cpp:563] [Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9)\n"
    "Traceback (most recent call last):\ntorch.distributed.elastic.multiprocessing.errors.ChildFailedError:\n"
)


def bar(done, total=375):
    return f"{100 * done // total:3}%|#   | {done}/{total} [05:00<26:15,  5.00s/it]\n"


def test_each_single_change_that_reproduces_the_log_is_listed(analyze):
    help = "\n".join(analyze(TRAIN, *ROWS, log=bar(2, 750)).finding("log-disagrees")["help"])
    for change in (
        "the process count to 1",
        "per_device_train_batch_size to 2",
        "num_train_epochs to 6",
        "1993 to 2000",
    ):
        assert change in help


def test_a_few_steps_less_are_only_a_warning_since_scripts_filter(analyze):
    assert analyze(TRAIN, *ROWS, log=bar(2, 357)).finding("log-disagrees")["severity"] == "warning"


def test_a_resume_makes_a_mismatch_a_warning(analyze):
    log = "Continuing training from global step 100\n" + bar(102, 750)
    assert analyze(TRAIN, *ROWS, log=log).finding("log-disagrees")["severity"] == "warning"


def test_out_of_memory_is_told_once_with_a_smaller_pass_and_the_checkpoint(analyze):
    report = analyze(TRAIN, *ROWS, log=bar(60) + OOM + AFTERMATH)
    assert (report.rules(), report.run["verdict"], report.run["outcome"]) == (
        ["out-of-memory"],
        "consistent",
        "crashed",
    )
    finding = report.finding("out-of-memory")
    assert "rank 1 at step 60" in finding["message"]
    assert "per_device_train_batch_size 4 → 2" in finding["help"][0]
    assert "gradient_accumulation_steps 1 → 2" in finding["help"][0]
    assert "step 50" in finding["help"][1]


@pytest.mark.parametrize(
    ("ending", "rule", "words"),
    [
        (
            "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-05T10:00:00 DUE TO TIME LIMIT ***\n",
            "run-stopped",
            "time limit",
        ),
        ("slurmstepd: error: Detected 1 oom_kill event in StepId=7.0.\n", "run-stopped", "killed"),
        ("{'loss': nan, 'learning_rate': 4.2e-05, 'epoch': 0.48}\n", "nan-loss", "NaN"),
        (
            "Traceback (most recent call last):\n  File \"t.py\", line 1\nKeyError: 'text'\n" + AFTERMATH,
            "run-crashed",
            "KeyError",
        ),
    ],
)
def test_deaths_are_told_apart(analyze, ending, rule, words):
    report = analyze(TRAIN, *ROWS, log=bar(60) + ending)
    assert report.rules() == [rule]
    assert words in report.finding(rule)["message"]


def test_an_exception_that_the_run_outlived_is_no_crash(analyze):
    caught = 'Traceback (most recent call last):\n  File "reward.py", line 1\nValueError: no answer\n'
    summary = "{'train_runtime': 75.0, 'train_steps_per_second': 5.0, 'epoch': 3.0}\n"
    report = analyze(TRAIN, *ROWS, log=bar(60) + caught + bar(375) + summary)
    assert (report.rules(), report.run["outcome"]) == ([], "finished")


def test_only_the_latest_attempt_is_judged(analyze):
    report = analyze(TRAIN, *ROWS, log=bar(0, 750) + bar(60, 750) + OOM + bar(0) + bar(5))
    assert (report.rules(), report.observed("last_step")) == ([], 5)


def test_a_log_alone_says_why_it_died(analyze):
    assert analyze(None, log=bar(60) + OOM).rules() == ["out-of-memory"]


def test_the_time_limit_against_the_pace(analyze):
    # 5 minutes are spent at step 60, and 5 more buy 60 steps.
    script = "#!/bin/bash\n#SBATCH --time=10\n" + TRAIN.replace("25", "200")
    message = analyze(script, *ROWS, log=bar(60)).finding("time-limit-too-short")["message"]
    assert "step 120 of 375" in message
    assert "before the first checkpoint" in message


def test_a_damaged_archive_is_read_as_far_as_it_goes(analyze):
    text = bar(60) + "".join(f"line {number}\n" for number in range(200_000))
    report = analyze(TRAIN, "train.log.gz", *ROWS, files={"train.log.gz": gzip.compress(text.encode())[:-5000]})
    assert (report.run["verdict"], report.rules()) == ("consistent", ["limit-reached"])
