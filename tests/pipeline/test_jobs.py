import os
import time

import pytest

TRAIN = "torchrun --nproc_per_node 2 train.py --output_dir out --per_device_train_batch_size 4 --max_steps 100"
OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate {} MiB.\n"


def bar(done, total=100, pace=5):
    times = (f"{step * pace // 60:02}:{step * pace % 60:02}<09:59, {pace}.00s/it" for step in range(done + 1))
    return "".join(f"\r 1%|#| {step}/{total} [{text}]" for step, text in enumerate(times)) + "\n"


def age(path, seconds):
    os.utime(path, (time.time() - seconds,) * 2)


@pytest.mark.parametrize(
    ("first", "second", "are_one"),
    [
        ("slurm-100.out", "slurm-100.err", True),
        ("out_100.txt", "err_100.txt", True),
        ("train.stdout.log", "train.stderr.log", True),
        ("output.log", "error.log", True),
        ("job.o123", "job.e123", True),
        ("logs/out/7.log", "logs/err/7.log", True),
        ("train.log", "train_rank1.log", True),
        ("node0.log", "node1.log", True),
        ("rank_0/log.txt", "rank_1/log.txt", True),
        ("55_0_log.out", "55_1_log.err", True),
        ("x/attempt_0/0/stdout.log", "x/attempt_0/1/stderr.log", True),
        ("x/attempt_0/0/stdout.log", "x/attempt_1/0/stdout.log", False),
        ("slurm-100.out", "slurm-101.out", False),
        ("slurm-100_1.out", "slurm-100_2.out", False),
        ("train.log", "train.log.1", False),
        ("train.log.1", "train.log.2", False),
        ("a/train.log", "b/train.log", False),
        ("lora_rank8.log", "lora_rank16.log", False),
        ("dropout.log", "drop.log", False),
        ("job.o123", "job.e124", False),
    ],
)
@pytest.mark.parametrize("script", [TRAIN, None])
def test_which_files_are_one_jobs(analyze, script, first, second, are_one):
    files = {first: bar(9), second: OOM.format(1)}
    runs = analyze(script, *files, files=files)["runs"]
    assert [run["outcome"] for run in runs] == (["crashed"] if are_one else ["incomplete", "crashed"])


@pytest.mark.parametrize(
    ("header", "names", "jobs"),
    [
        ("#SBATCH --output=%j-%N.log", ["7-a.log", "7-b.log", "8-a.log"], [2, 1]),
        ("#SBATCH --output=%A_%a.log", ["7_0.log", "7_1.log"], [1, 1]),
        ("#SBATCH --output=a%j.log\n#SBATCH --error=b%j.log", ["a7.log", "b7.log", "b8.log"], [2, 1]),
    ],
)
def test_the_script_says_which_parts_of_a_name_are_the_jobs(analyze, header, names, jobs):
    runs = analyze(f"#!/bin/bash\n{header}\n{TRAIN}", *names, files=dict.fromkeys(names, bar(9)))["runs"]
    assert [len(run["logs"]) for run in runs] == jobs


@pytest.mark.parametrize(
    "files",
    [
        {"gpu0.log": bar(9), "gpu1.log": bar(20)},
        {"rank8.log": bar(9), "rank16.log": bar(20)},
        {"node0.log": bar(9), "node1.log": bar(20, total=50)},
    ],
)
def test_logs_of_like_names_that_show_two_runs(analyze, files):
    assert [run["observed"]["last_step"]["value"] for run in analyze(None, *files, files=files)["runs"]] == [9, 20]


@pytest.mark.parametrize(
    ("pace", "idle", "state", "left"),
    [(5, 60, "running", 450), (5, 7200, "stalled", None), (600, 7200, "running", 54000)],
)
def test_a_log_that_has_stopped_growing_is_stalled(analyze, write, pace, idle, state, left):
    age(write({"a.log": bar(10, pace=pace)}) / "a.log", idle)
    job = analyze(None, "a.log").run["job"]
    assert (job["state"], job["seconds_left"]) == (state, left)


def test_the_table_has_a_row_for_each_job_and_each_cause_once(write, command):
    files = {f"logs/job-{number}.out": bar(number) + OOM.format(number) for number in range(8, 20)}
    folder = write(files | {"logs/job-20.out": bar(100), "logs/job-21.out": bar(40), "logs/job-22.out": ""})
    age(folder / "logs/job-21.out", 5 * 3600)
    result = command("logs", folder=folder)
    rows = [line.split(maxsplit=3) for line in result.out.splitlines() if line.startswith("  job-")]
    assert rows[0] == ["job-8.out", "dead", "8/100", "out of GPU memory"]
    assert rows[-3:-1] == [
        ["job-20.out", "finished", "100/100"],
        ["job-21.out", "stalled", "40/100", "silent for 5.0 h"],
    ]
    assert (len(rows), result.out.count("error[out-of-memory]"), result.status) == (15, 1, 1)
    assert "also in 11 more jobs" in result.out


def test_an_error_after_which_the_bar_goes_on_was_caught(analyze):
    before, _, after = bar(9).partition("\r 1%|#| 4/")
    assert analyze(TRAIN, log=f"{before}\nKeyError: 'x'\n\r 1%|#| 4/{after}").run["outcome"] == "incomplete"


@pytest.mark.parametrize(
    ("ending", "outcome"),
    [
        ("Training time 6:57:19", "finished"),
        ("2025-01-01 10:00:00 INFO Training completed.", "finished"),
        ("Job 'raysubmit_1' succeeded", "finished"),
        ("Training completed.", "incomplete"),
        ("[INFO] [launch.py:4:main] Process 7 exits successfully.\n[INFO] dist_world_size=2", "incomplete"),
    ],
)
def test_an_end_that_no_framework_prints(analyze, ending, outcome):
    assert analyze(None, log=f"Epoch: [3] loss: 0.5\n{ending}\n").run["outcome"] == outcome


def test_a_rank_that_ends_well_does_not_hide_anothers_error(analyze):
    launcher = "[INFO] [launch.py:3:main] Process 7 exits successfully.\n[ERROR] ['a.py'] exits with return code = 1\n"
    assert "KeyError" in analyze(TRAIN, log=f"{bar(100)}KeyError: 'x'\n{launcher}").finding("run-crashed")["message"]


def test_an_unknown_programs_bar_for_each_epoch_gives_no_total(analyze):
    report = analyze(None, log=f"{bar(100)}epoch 1\n{bar(40)}")
    assert (report.run["outcome"], report.observed("total_steps"), report.observed("last_step")) == (
        "incomplete",
        None,
        None,
    )
