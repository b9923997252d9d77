"""The expected numbers are sums done on paper from axolotl's `calculate_total_num_steps` and Trainer's rule."""

import pytest

CONFIG = "base_model: base\ndatasets:\n  - path: rows.jsonl\n    type: alpaca\n"
BATCH = "micro_batch_size: 2\ngradient_accumulation_steps: 4\n"
TRAIN = "torchrun --nproc_per_node 4 -m axolotl.cli.train c.yml"
ROWS = ("--dataset-size", 1000)
TOTAL = "[2026-01-05 10:00:00,118] [INFO] [axolotl.utils.data.sft] Maximum number of steps set at {}\n"


@pytest.fixture
def run(analyze):
    def run_config(extra="", script=TRAIN, *options, log=None, batch=BATCH, files=None):
        return analyze(script, *options, log=log, files={"c.yml": f"{CONFIG}{extra}\n{batch}"} | (files or {}))

    return run_config


@pytest.mark.parametrize(
    ("script", "processes"),
    [
        ("axolotl train c.yml", None),
        ("CUDA_VISIBLE_DEVICES=0,1 axolotl train c.yml", 2),
        ("axolotl train c.yml --num-processes 3", 3),
        ("axolotl train c.yml --num_processes 3", 3),
        ("axolotl train c.yml -- --num_processes=3", 3),
        ("axolotl train --launcher torchrun c.yml -- --nproc_per_node=2 --nnodes=2", 4),
        ("CUDA_VISIBLE_DEVICES=0,1 axolotl train c.yml --launcher python", 1),
        ("CUDA_VISIBLE_DEVICES=0,1 python -m axolotl.cli.train c.yml", 1),
    ],
)
def test_processes(run, script, processes):
    report = run("", script)
    assert report.plan("world_size", "samples_per_step") == [processes, processes and processes * 8]
    assert report.rules("error") == report.rules("warning") == []


@pytest.mark.parametrize("command", ["preprocess c.yml", "inference c.yml", "merge-lora c.yml", "fetch examples"])
def test_commands_that_do_not_train(run, command):
    assert len(run("", f"axolotl {command}\n{TRAIN}")["runs"]) == 1


@pytest.mark.parametrize(
    ("extra", "release", "steps"),
    [
        ("num_epochs: 3", "0.19.0", 94),
        ("num_epochs: 3", "0.9.2", 93),
        ("num_epochs: 3\nrl: dpo", "0.9.2", 94),
        ("max_steps: 500", "0.19.0", 500),
        ("max_steps: 500", "0.9.2", 500),
        ("max_steps: 500", "0.8.1", 32),
        ("val_set_size: 200", "0.19.0", 25),
        ("context_parallel_size: 2", "0.19.0", 63),
        ("context_parallel_size: 2\ntensor_parallel_size: 2", "0.13.0", 125),
        ("sample_packing: true", "0.19.0", None),
        ("    split: train[:10%]", "0.19.0", 4),
        ("    shards: 10", "0.19.0", None),
        ("rl: grpo\ntrl:\n  num_generations: 4", "0.19.0", 125),
    ],
)
def test_total_steps(run, extra, release, steps):
    assert run(extra, TRAIN, *ROWS, "--with", f"axolotl=={release}").plan("total_steps") == steps


def test_rows_are_counted(run):
    assert run(files={"rows.jsonl": '{"text": "x"}\n' * 64}).plan("total_steps") == 2


def test_flags_override_the_config(run):
    cli = "axolotl train c.yml --num-processes 4"
    assert run("", f"{cli} --num-epochs 2", *ROWS).plan("total_steps") == 63
    assert run("", f"{cli} --num_epochs=2").rules("error") == ["unknown-setting"]
    taken_by_accelerate = run("", f"{cli} --gradient_accumulation_steps=8")
    assert taken_by_accelerate.plan("grad_accumulation_steps") == 4
    assert taken_by_accelerate.rules("warning") == ["setting-has-no-effect"]


@pytest.mark.parametrize(
    ("extra", "rule"),
    [
        ("save_steps: 10\nsaves_per_epoch: 1", "settings-conflict"),
        ("eval_steps: 10\nevals_per_epoch: 1\nval_set_size: 0.1", "settings-conflict"),
        ("save_steps: 10\nsave_strategy: epoch", "settings-conflict"),
        ("eval_steps: 10\nval_set_size: 0", "settings-conflict"),
        ("streaming: true", "missing-setting"),
        ("pretraining_dataset: [{path: c4}]", "missing-setting"),
        ("pretraining_dataset: {path: c4}\nmax_steps: 9", "invalid-value"),
        ("max_packed_sequence_len: 2048", "invalid-value"),
        ("adapter: qlora", "missing-setting"),
        ("load_in_4bit: true", "settings-conflict"),
        ("early_stopping_patience: 3\nsave_steps: 10", "missing-setting"),
    ],
)
def test_what_stops_a_launch(run, extra, rule):
    assert run(extra).rules("error") == [rule]


@pytest.mark.parametrize(
    "extra",
    [
        "warmup_steps: 0\nwarmup_ratio: 0.1",
        "save_steps:\nsaves_per_epoch: 1",
        "batch_size:",
        "adapter: qlora\nload_in_4bit: true",
        "warmup_steps: ${STEPS}\nwarmup_ratio: ${RATIO}",
        "streaming: true\nmax_steps: 9",
    ],
)
def test_what_starts(run, extra):
    assert run(extra).rules() == []


def test_one_batch_setting_alone(run):
    assert run(batch="batch_size: 8").rules("error") == ["missing-setting"]
    assert run(batch="micro_batch_size: 8").rules("error") == []
    assert run("", TRAIN, "--with", "axolotl==0.12.2", batch="micro_batch_size: 8").rules("error") == [
        "missing-setting"
    ]


def test_batch_size_gives_the_accumulation_only_where_that_is_left_empty(run):
    batch = "batch_size: 8\nmicro_batch_size: 2\n"
    assert run(batch=batch).rules() == ["setting-has-no-effect"]
    assert run(batch=batch + "gradient_accumulation_steps:").plan("grad_accumulation_steps") == 4


def test_deepspeed_is_held_against_the_micro_batch(run):
    files = {"ds.json": '{"train_micro_batch_size_per_gpu": 2, "bf16": {"enabled": true}, "zero_optimization": {}}'}
    assert run("deepspeed: ds.json", files=files).rules() == []
    differing = run("deepspeed: ds.json", f"{TRAIN} --micro_batch_size=1", files=files)
    assert differing.rules("error") == ["deepspeed-config-disagrees"]


def test_dropped_rows(run):
    dropped = "[WARNING] [axolotl.utils.data.utils] Dropped 200 sequences outside valid range ([None, 512])\n"
    assert run("", TRAIN, *ROWS, log=dropped + TOTAL.format(25)).run["verdict"] == "consistent"
    assert run("", TRAIN, *ROWS, log=TOTAL.format(25)).rules("error") == []


def test_the_logged_maximum_is_not_the_total_under_a_larger_max_steps(run):
    log = TOTAL.format(32) + "  1%|   | 3/500 [00:03<08:17,  1.00it/s]\n"
    assert run("max_steps: 500", TRAIN, *ROWS, log=log).run["verdict"] == "consistent"
    assert run("max_steps: 500", TRAIN, *ROWS, log=TOTAL.format(32)).run["verdict"] == "unchecked"


def test_a_log_alone(analyze):
    report = analyze(None, log=TOTAL.format(32))
    assert (report.run["framework"], report.observed("total_steps")) == ("axolotl", 32)


def test_a_recipe_alone(analyze):
    report = analyze(None, "c.yml", "--gpus", 2, files={"c.yml": f"{CONFIG}{BATCH}streaming: true\n"})
    assert (report.plan("samples_per_step"), report.rules("error")) == (16, [])


def test_packed_steps_are_not_held_against_the_rows(run):
    report = run("sample_packing: true", log=f"***** Running training *****\n  Num examples = 1,000\n{TOTAL.format(5)}")
    assert (report.plan("total_steps"), report.rules()) == (None, ["rows-are-packed"])


def test_pydantics_heading_and_its_reason_are_one_error(run):
    log = (
        "pydantic_core._pydantic_core.ValidationError: 1 validation error for AxolotlConfigWCapabilities\n"
        "  Value error, save_steps and saves_per_epoch are mutually exclusive and cannot be used together.\n"
    )
    report = run("save_steps: 10\nsaves_per_epoch: 2", log=log)
    assert report.rules("error") == ["settings-conflict"]
    assert report.finding("settings-conflict")["locations"][-1]["line"] == 2


@pytest.mark.parametrize(
    ("extra", "is_reported"),
    [
        ("eta_min: 7e-7", True),
        ("eta_min:", False),
        ("shared: &rank 8", False),
        ("eta_min: 7e-7\nplugins: [mine.Plugin]", False),
    ],
)
def test_a_key_that_no_release_has_is_reported_unless_a_plugin_may_bring_it(run, extra, is_reported):
    assert ("unknown-setting" in run(extra).rules("warning")) is is_reported
