import json

import pytest

TRAIN = "torchrun --nproc_per_node 2 train.py --output_dir out --per_device_train_batch_size {} --max_steps {}"


def bar(done, total):
    return f"  1%|#   | {done}/{total} [00:10<08:10,  5.00s/it]\n"


@pytest.fixture
def logs_of_runs(write, command):
    def pair(files):
        report = json.loads(command("--format", "json", *files, folder=write(files)).out)
        return [(run["path"], run["logs"], run["verdict"]) for run in report["runs"]]

    return pair


def test_a_log_goes_to_the_run_that_names_it_else_to_its_stem(logs_of_runs):
    files = {
        "a.sh": TRAIN.format(4, 100) + " 2>&1 | tee logs/b.log",
        "b.sh": TRAIN.format(4, 200),
        "c.sbatch": "#!/bin/bash\n#SBATCH --output=job-%j.out\n" + TRAIN.format(4, 300),
        "b.log": bar(2, 100),
        "b-7.log": bar(2, 200),
        "job-77.out": bar(2, 300),
        "other.log": bar(2, 400),
    }
    assert logs_of_runs(files) == [
        ("a.sh", ["b.log"], "consistent"),
        ("b.sh", ["b-7.log"], "consistent"),
        ("c.sbatch", ["job-77.out"], "consistent"),
        ("other.log", ["other.log"], "unchecked"),
    ]


def test_a_sweeps_log_goes_to_the_run_that_it_fits(logs_of_runs):
    files = {"sweep.sh": "for n in 100 200; do\n" + TRAIN.format(4, "$n") + "\ndone", "x.log": bar(2, 200)}
    assert logs_of_runs(files) == [("sweep.sh", [], "unchecked"), ("sweep.sh", ["x.log"], "consistent")]


def test_the_logs_of_a_runs_ranks_are_read_together(analyze):
    files = {"rank0.log": bar(9, 100), "rank1.log": "torch.OutOfMemoryError: CUDA out of memory.\n"}
    for script in (TRAIN.format(4, 100), None):
        report = analyze(script, *files, files=files)
        assert len(report["runs"]) == 1
        assert "at step 9" in report.finding("out-of-memory")["message"]


def test_a_loop_gives_one_finding_and_its_fingerprint_survives_other_edits(analyze):
    script = "for seed in 1 2 3; do\n" + TRAIN.format(4, "1e3") + " --seed $seed\ndone"
    before, after = analyze(script), analyze(f"# A comment.\n\n{script}")
    assert (len(before["runs"]), before.rules()) == (3, ["invalid-value"])
    assert before["findings"][0]["fingerprint"] == after["findings"][0]["fingerprint"]
