"""Expected values are sums done on paper from torchtitan's `ParallelDims` and `Trainer`. Logs are composed."""

import pytest

TOML = {"a.toml": "[training]\nlocal_batch_size = 2\nseq_len = 4096\nsteps = 1000\n"}
FROM_FILE = "--job.config_file a.toml"
RECIPES = """
def base(steps=1000):
    return Trainer.Config(training=TrainingConfig({batch}, steps=steps), model=build("8B"))

def split():
    config = base(steps=50)
    config.parallelism.tensor_parallel_degree = 2
    return config

def branching():
    config = base()
    if has_big_gpus():
        config.training.steps = 5
    return config

def changed_elsewhere():
    config = base()
    tune(config)
    return config

def section_from_elsewhere():
    return Trainer.Config(training=usual_training())

def endless():
    return endless()
"""
SEQUENCES = "local_batch_size=2"
TOKENS = "num_tokens_per_microbatch_per_dp_rank=2 * 4096, max_context_length=4096"
SUMS = ("data_parallel_size", "samples_per_step", "grad_accumulation_steps", "total_steps")


def launch(flags, program="-m torchtitan.train"):
    return f"torchrun --nproc_per_node 8 {program} {flags}\n"


@pytest.mark.parametrize(
    ("flags", "sums"),
    [
        ("", [8, 16, 1, 1000]),
        ("--training.global-batch-size 64 --training.steps 10", [8, 64, 4, 10]),
        ("--parallelism.tensor_parallel_degree 2 --parallelism.context_parallel_degree 2", [2, 4, 1, 1000]),
        ("--parallelism.data_parallel_replicate_degree 2 --parallelism.data_parallel_shard_degree 4", [8, 16, 1, 1000]),
    ],
)
def test_flags_override_the_file(analyze, flags, sums):
    report = analyze(launch(f"{FROM_FILE} {flags}"), files=TOML)
    assert (report.run["framework"], report.plan(*SUMS), report["findings"]) == ("torchtitan", sums, [])


@pytest.mark.parametrize(
    "flags",
    [
        "--parallelism.tensor_parallel_degree 3",
        "--parallelism.data_parallel_shard_degree 4",
        "--training.global_batch_size 24",
        "--parallelism.pipeline_parallel_degree 2 --parallelism.pipeline_parallel_microbatch_size 4",
        "--parallelism.context_parallel_degree 4 --training.seq_len 1004",
    ],
)
def test_what_does_not_divide(analyze, flags):
    report = analyze(launch(f"{FROM_FILE} {flags}"), "--with", "torchtitan==0.2.2", files=TOML)
    assert report.rules("error") == ["batch-not-divisible"]


def test_a_fork_with_older_names_and_its_own_accumulation(analyze):
    toml = "[training]\nbatch_size = 4\ngradient_accumulation_steps = 3\ntensor_parallel_degree = 2\n"
    report = analyze(launch(FROM_FILE, "-m flame.train"), files={"a.toml": toml})
    assert report.plan("samples_per_step") == 4 * 4 * 3


def test_a_file_that_is_not_at_hand_gives_no_defaults(analyze):
    assert analyze(launch("--job.config_file /elsewhere/a.toml")).plan(*SUMS) == [None] * 4


def test_a_malformed_file(analyze):
    assert analyze(launch(FROM_FILE), files={"a.toml": "[training\n"}).rules("error") == ["malformed-config"]


def test_a_release_that_takes_no_file(analyze):
    assert analyze(launch(FROM_FILE), "--with", "torchtitan==0.4.0", files=TOML).rules("error") == ["unknown-setting"]


@pytest.mark.parametrize("batch", [SEQUENCES, TOKENS])
@pytest.mark.parametrize(
    ("function", "sums"),
    [
        ("base", [8, 16, 1, 1000]),
        ("split", [4, 8, 1, 50]),
        ("branching", [8, 16, 1, None]),
        ("section_from_elsewhere", [8, None, None, None]),
        ("changed_elsewhere", [None] * 4),
        ("endless", [None] * 4),
    ],
)
def test_a_config_function(analyze, batch, function, sums):
    report = analyze(launch(f"--module mine --config {function}"), files={"mine.py": RECIPES.format(batch=batch)})
    assert (report.plan(*SUMS), report["findings"]) == (sums, [])


@pytest.mark.parametrize(("batch", "verdict"), [(16, "consistent"), (8, "mismatch")])
def test_the_log_is_compared_with_the_script(analyze, batch, verdict):
    lines = (
        f"Trainer is initialized with local batch size 2, global batch size {batch}, gradient accumulation steps 1, "
        "sequence length 4096, total steps 1000 (warmup 200)",
        "Training starts at step 1",
        "\x1b[31mstep: 20  \x1b[32mloss:  9.1042  \x1b[36mmemory: 40.10GiB(50.7%)  \x1b[34mtps: 5,120  mfu: 30.1%",
    )
    log = "".join(f"[rank0]:[titan] 2026-01-05 10:00:00,123 - root - INFO - {line}\n" for line in lines)
    report = analyze(launch(FROM_FILE), log=log, files=TOML)
    assert (report.run["verdict"], report.observed("last_step")) == (verdict, 20)
