"""The expected numbers are sums done on paper from LLaMA-Factory's data/loader.py and Trainer's rule."""

import json

import pytest

CONFIG = """\
model_name_or_path: base
stage: sft
do_train: true
finetuning_type: lora
template: default
dataset: a
output_dir: out
per_device_train_batch_size: 2
gradient_accumulation_steps: 4
num_train_epochs: 1.0
"""
TRAIN = "llamafactory-cli train c.yaml"
TWO = f"CUDA_VISIBLE_DEVICES=0,1 {TRAIN}"
ONE = f"CUDA_VISIBLE_DEVICES=0 {TRAIN}"
RANKS = (
    "[INFO|2026-01-05 10:00:00] llamafactory.hparams.parser:523 >> Process rank: 0, world size: 4, device: cuda:0, "
    "distributed training: True, compute dtype: torch.bfloat16\n"
)


def config(extra=""):
    replaced = {line.partition(":")[0] for line in extra.splitlines()}
    kept = [line for line in CONFIG.splitlines() if line.partition(":")[0] not in replaced]
    return "\n".join([*kept, extra, ""])


@pytest.fixture
def run(analyze):
    def run_config(extra="", script=TWO, *options, log=None, files=None):
        return analyze(script, *options, log=log, files={"c.yaml": config(extra)} | (files or {}))

    return run_config


def data(**entries):
    index = {name: {"file_name": f"{name}.jsonl", **more} for name, (_, more) in entries.items()}
    files = {f"data/{name}.jsonl": '{"text": "x"}\n' * rows for name, (rows, _) in entries.items()}
    return files | {"data/dataset_info.json": json.dumps(index)}


@pytest.mark.parametrize(
    ("script", "processes"),
    [
        (TRAIN, None),
        (ONE, 1),
        ("CUDA_VISIBLE_DEVICES=0,1,2 lmf train c.yaml", 3),
        (f"NNODES=2 {TWO}", 4),
        (f"NNODES=2 {ONE}", 1),
        (f"FORCE_TORCHRUN=1 NNODES=2 {ONE}", 2),
        (f"FORCE_TORCHRUN=1 NNODES=2 {TRAIN}", None),
        (f"FORCE_TORCHRUN=true NNODES=2 NPROC_PER_NODE=8 {TRAIN}", 16),
        (f"NPROC_PER_NODE=2 CUDA_VISIBLE_DEVICES=0,1,2,3 {TRAIN}", 2),
        (f"USE_RAY=1 {TWO} ray_num_workers=6", 6),
        ("torchrun --nproc_per_node 4 src/train.py c.yaml", 4),
        ("CUDA_VISIBLE_DEVICES=0,1 python -m llamafactory.cli train c.yaml", 2),
    ],
)
def test_processes(run, script, processes):
    report = run("", script)
    assert (report.run["framework"], report.plan("world_size")) == ("llama-factory", processes)
    assert report.rules("error") == []


def test_nodes_that_one_gpu_ignores(run):
    assert run("", f"NNODES=2 {ONE}").rules("warning") == ["launcher-option-ignored"]


@pytest.mark.parametrize(
    "command", ["chat c.yaml", "export c.yaml", "webui", "train c.yaml do_train=false do_eval=true"]
)
def test_commands_that_do_not_train(command, run):
    assert [one["framework"] for one in run("", f"llamafactory-cli {command}\n{TWO}")["runs"]] == ["llama-factory"]


@pytest.mark.parametrize(
    ("extra", "rows"),
    [
        ("", 1001),
        ("val_size: 0.1", 900),
        ("val_size: 50", 951),
        ("max_samples: 500\nval_size: 0.05", 475),
        ("max_samples: null", 1001),
        ("dataset: a,b", 1001),
        ("dataset: a,b\nmax_samples: 2000", 1001),
        ("dataset: a,b\nmax_samples: 400", None),
        ("dataset: a,b\nmix_strategy: interleave_under", None),
        ("packing: true", None),
        ("neat_packing: true", None),
        ("stage: pt", None),
        ("stage: pt\npacking: false", 1001),
        ("tokenized_path: saved", None),
    ],
)
def test_rows(run, extra, rows):
    assert run(extra, TWO, "--dataset-size", 1001).plan("train_rows") == rows


def test_the_cap_holds_for_each_counted_dataset(run):
    files = data(a=(30, {}), b=(200, {}), c=(5, {"num_samples": 60}))
    report = run("dataset: a, b, c\nmax_samples: 100", files=files)
    assert report.plan("train_rows") == 30 + 100 + 60
    assert "100 of the 200 rows of b" in report.finding("rows-capped")["message"]


@pytest.mark.parametrize(
    ("options", "examples", "warns"),
    [((), 0, True), (("--dataset-size", 800), 0, False), ((), 900, True), ((), 720, False)],
)
def test_a_cap_is_reported_unless_the_rows_are_fewer(run, options, examples, warns):
    log = f"***** Running training *****\n  Num examples = {examples}\n" if examples else None
    assert ("rows-capped" in run("max_samples: 1000\nval_size: 0.1", TWO, *options, log=log).rules()) == warns


@pytest.mark.parametrize(("release", "steps"), [("0.9.2", 62), ("0.9.5", 63)])
def test_the_release_decides_the_rounding(run, release, steps):
    assert run("", TWO, "--dataset-size", 1000, "--with", f"llamafactory=={release}").plan("total_steps") == steps


def test_ppo_steps_take_whole_buffers(run):
    report = run("stage: ppo\nppo_buffer_size: 2\nnum_train_epochs: 2", TWO, "--dataset-size", 1000)
    assert report.plan("samples_per_step", "updates_per_step", "total_steps") == [32, 8, 62]


@pytest.mark.parametrize(
    ("extra", "script", "rule"),
    [
        ("deepspeed: ds.json", ONE, "settings-conflict"),
        ("", "CUDA_VISIBLE_DEVICES=0,1 python src/train.py c.yaml", "settings-conflict"),
        ("streaming: true", TWO, "missing-setting"),
        ("streaming: true\nmax_steps: 9\nmax_samples: 10", TWO, "settings-conflict"),
        ("streaming: true\nmax_steps: 9\nval_size: 0.1", TWO, "settings-conflict"),
        ("val_size: 0.1\neval_dataset: b", TWO, "settings-conflict"),
        ("eval_strategy: steps", TWO, "missing-setting"),
        ("stage: dpo\nneat_packing: true", TWO, "settings-conflict"),
        ("", f"{TWO} --learning_rate 1e-5", "unknown-setting"),
        ("", f"NPROC_PER_NODE=4 {TWO}", "more-processes-than-gpus"),
    ],
)
def test_what_stops_a_launch(run, extra, script, rule):
    assert run(extra, script).rules("error") == [rule]


@pytest.mark.parametrize(
    ("extra", "script"),
    [
        ("deepspeed: ds.json", f"FORCE_TORCHRUN=1 {ONE}"),
        ("deepspeed: ds.json", TRAIN),
        ("deepspeed: ds.json", f"FORCE_TORCHRUN=$FORCE {ONE}"),
        ("streaming: true\nval_size: 100", f"{TWO} max_steps=9"),
        ("val_size: 0\neval_dataset: b\neval_strategy: steps\nwarmup_ratio: 0.1\noverwrite_output_dir: true", TWO),
        ("lr_scheduler_kwargs:\n  min_lr: 0.0", TWO),
        ("", "llamafactory-cli train $CONFIG"),
        ("", 'llamafactory-cli train "$@"'),
    ],
)
def test_what_starts(run, extra, script):
    report = run(extra, script)
    assert report.rules("error") == report.rules("warning") == []


@pytest.mark.parametrize(
    ("extra", "script", "failing", "starting"),
    [
        ("", f"{TWO} max_steps=9", "0.9.2", "0.9.3"),
        ("evaluation_strategy: 'no'", TWO, "0.9.5", "0.9.1"),
        ("learning_rate: 1e-4", TWO, "0.9.3", "0.9.4"),
        ("image_resolution: 512", TWO, "0.9.3", "0.9.1"),
        ("", "llamafactory-cli train c.json", "0.9.5", "0.9.3"),
    ],
)
def test_what_depends_on_the_release(run, extra, script, failing, starting):
    assert len(run(extra, script, "--with", f"llamafactory=={failing}").rules("error")) == 1
    assert run(extra, script, "--with", f"llamafactory=={starting}").rules("error") == []


def test_a_key_that_may_be_a_forks_is_an_error_only_in_the_log(run):
    log = "ValueError: Some keys are not used by the HfArgumentParser: ['sequence_parallel_size']\n"
    assert run("sequence_parallel_size: 2").rules("warning") == ["unknown-setting"]
    assert run("sequence_parallel_size: 2", log=log).rules("error") == ["unknown-setting"]


def test_the_log_shows_that_deepspeed_had_one_gpu(run):
    log = "ValueError: Please use `FORCE_TORCHRUN=1` to launch DeepSpeed training.\n"
    assert run("deepspeed: ds.json", TRAIN, log=log).rules("error") == ["settings-conflict"]


def test_nothing_trains_without_do_train(run):
    assert run("do_train: false").rules("warning") == ["missing-setting"]


def test_a_dataset_without_an_entry(run):
    assert "no entry" in run("dataset: b", files=data(a=(3, {}))).finding("invalid-value")["message"]


def test_the_log_gives_the_processes(run):
    report = run("", TRAIN, "--dataset-size", 3200, log=RANKS + "  3%|▎  | 3/100 [00:03<01:37,  1.00it/s]\n")
    assert (report.plan("world_size"), report.run["verdict"]) == (4, "consistent")


def test_logs_alone(analyze):
    assert analyze(None, log=RANKS).run["framework"] == "llama-factory"
    report = analyze(None, log='{"current_steps": 10, "total_steps": 87, "loss": 1.2, "epoch": 0.35}\n')
    assert (report.observed("last_step"), report.observed("total_steps")) == (10, 87)


def test_a_recipe_alone_has_no_error_that_its_command_could_mend(analyze):
    files = {"c.yaml": config("deepspeed: ds.json\nstreaming: true")}
    report = analyze(None, "c.yaml", "--gpus", 1, files=files)
    assert (report.run["framework"], report.rules("error")) == ("llama-factory", [])


def test_flags_alone(analyze):
    flags = "--stage sft --do_train --dataset a --finetuning_type lora --output_dir o --max_samples 160 --bf16"
    report = analyze(f"deepspeed --num_gpus 2 src/train.py {flags}", "--dataset-size", 1000)
    assert (report.plan("total_steps"), report.rules()) == (30, ["rows-capped"])


def test_unknown_words_may_supply_what_is_missing(run):
    report = run("streaming: true", f"{TWO} $OVERRIDES")
    assert (report.rules("error"), report.rules("warning")) == ([], ["missing-setting"])


def test_ppo_banner(run):
    log = (
        "***** Running training *****\n  Num examples = 1,000\n  Instantaneous batch size per device = 2\n"
        "  Total train batch size (w. parallel, buffer, distributed & accumulation) = 32\n"
        "  Gradient Accumulation steps = 4\n  Total training steps = 31\n"
    )
    known, unknown = (
        run("stage: ppo\nreward_model: r\nppo_buffer_size: 2", script, log=log) for script in (TWO, TRAIN)
    )
    assert (known.run["verdict"], known.rules()) == ("consistent", [])
    assert unknown.rules("error") == []


def test_more_nodes_are_advised_as_variables(command, write):
    folder = write({"train.sh": TWO, "c.yaml": CONFIG})
    assert "NNODES=2 NPROC_PER_NODE=8" in command("train.sh", "--set", "world_size=16", folder=folder).out


@pytest.mark.parametrize("key", ["image_resolution", "sequence_parallel_size"])
def test_a_copy_in_the_project_says_which_settings_exist(analyze, key):
    files, pin = {"c.yaml": f"{CONFIG}{key}: 1\n"}, ("--with", "llamafactory==0.9.2")
    assert "unknown-setting" in analyze(TWO, *pin, files=files).rules()
    files["src/llamafactory/hparams/model_args.py"] = f"class ModelArguments:\n    {key}: int = field(default=1)\n"
    assert "unknown-setting" not in analyze(TWO, *pin, files=files).rules()


def test_a_cap_of_a_million_is_reported_only_where_it_bites(analyze):
    files = {"c.yaml": f"{CONFIG}max_samples: 1000000\n"}
    assert "rows-capped" not in analyze(TWO, files=files).rules()
    assert "rows-capped" in analyze(TWO, "--dataset-size", 2_000_000, files=files).rules()


def test_its_refusal_pasted_alone_is_recognised(analyze):
    log = "ValueError: Please use `FORCE_TORCHRUN=1` to launch DeepSpeed training.\n"
    assert analyze(None, log=log).run["framework"] == "llama-factory"


@pytest.mark.parametrize(("trained", "warnings"), [("1,090", []), ("1,050", ["rows-capped"])])
def test_a_cap_that_the_log_shows_to_drop_nothing_is_no_warning(analyze, trained, warnings):
    log = f"***** Running training *****\n  Num examples = {trained}\n  Num Epochs = 1\n"
    files = {"c.yaml": CONFIG.replace("dataset: a", "dataset: a,b") + "max_samples: 1000\n"}
    assert analyze(TWO, "--dataset-size", "1090", log=log, files=files).rules("warning") == warnings


def test_megatrons_settings_name_their_switch(analyze):
    files = {"c.yaml": f"{CONFIG}tensor_model_parallel_size: 2\n"}
    report = analyze(TWO, "--with", "llamafactory==0.9.4", files=files)
    assert any("USE_MCA=1" in line for line in report.finding("unknown-setting")["help"])
    assert report.rules("error") == []


def test_a_config_name_with_a_carriage_return_is_one_error(analyze):
    report = analyze(f"{TRAIN}\r\n", files={"c.yaml": CONFIG})
    assert (report.rules("error"), report.run["verdict"]) == (["windows-line-ends"], "fails")


@pytest.mark.parametrize(("stages", "is_refused"), [('"sft", "ddm"', False), ('"sft"', True)])
def test_a_copy_in_a_subfolder_may_add_a_stage(analyze, stages, is_refused):
    copy = {"fork/src/llamafactory/hparams/finetuning_args.py": f"class Tuning:\n    stage: Literal[{stages}]\n"}
    report = analyze(ONE, files={"c.yaml": config("stage: ddm")} | copy)
    assert ("invalid-value" in report.rules()) is is_refused
