"""Expected values are sums done on paper from ms-swift's source."""

import pytest

GRPO = "swift rlhf --rlhf_type grpo --model m --dataset d#1000 --num_train_epochs 1"
MEGATRON = "NPROC_PER_NODE=8 megatron sft --model m --tensor_model_parallel_size 2 --micro_batch_size 2"
RECIPE = (
    "model: m\ndataset: d#640\nnum_train_epochs: 1\nper_device_train_batch_size: 4\ngradient_accumulation_steps: 2\n"
)


def release(version):
    return "--with", f"ms-swift=={version}"


def sft(flags, before="NPROC_PER_NODE=2"):
    return f"{before} swift sft --model m --num_train_epochs 1 {flags}\n"


@pytest.mark.parametrize(
    ("before", "processes"),
    [
        ("NPROC_PER_NODE=4", 4),
        ("NNODES=2 NODE_RANK=0 NPROC_PER_NODE=4", 8),
        ("NNODES=2", 2),
        ("CUDA_VISIBLE_DEVICES=0,1,2,3", 1),
        ("nproc_per_node=4\n", 1),
        ("NPROC_PER_NODE=4\n", 1),
    ],
)
def test_only_the_environment_starts_torchrun(analyze, before, processes):
    report = analyze(sft("--dataset d", before))
    assert report.plan("world_size", "samples_per_step") == [processes, 16]
    assert report.rules("warning") == ["setting-has-no-effect"] * before.endswith("\n")


@pytest.mark.parametrize(("version", "passes"), [("3.2.1", 1), ("3.2.2", 3), ("4.6.0", 3)])
def test_default_accumulation(analyze, version, passes):
    report = analyze(sft("--dataset d --per_device_train_batch_size 3"), *release(version))
    assert report.plan("grad_accumulation_steps") == passes


@pytest.mark.parametrize(
    ("flags", "options", "rows"),
    [
        ("--dataset a#500 hf::b:x/y#301", (), 801),
        ("--dataset a#500 b#50", release("3.5.3"), 495 + 49),
        ("--dataset a#500 --val_dataset v", release("3.5.3"), 500),
        ("--dataset a#500 --save_strategy no", release("3.5.3"), 500),
        ("--dataset a#5000 --split_dataset_ratio 0.1", ("--dataset-size", "200"), 4980),
        ("--dataset a --split_dataset_ratio 0.1", ("--dataset-size", "205"), 185),
        ("--dataset a#500 b", ("--dataset-size", "900"), None),
        ("--dataset a#500 --packing true", (), None),
        ("--dataset a#500 b#5 --interleave_prob 0.5 0.5", (), None),
    ],
)
def test_rows(analyze, flags, options, rows):
    assert analyze(sft(flags), *options).plan("train_rows") == rows


def test_local_files_are_counted(analyze):
    assert analyze(sft("--dataset a.jsonl b#7"), files={"a.jsonl": '{"a": 1}\n' * 5}).plan("train_rows") == 12


@pytest.mark.parametrize(
    ("command", "steps"),
    [
        ("swift sft", 50),
        ("swift rlhf --rlhf_type dpo", 50),
        ("swift rlhf --rlhf_type kto", 51),
        ("swift sft --sequence_parallel_size 2", 101),
        ("swift rlhf --rlhf_type ppo", None),
    ],
)
def test_samplers(analyze, command, steps):
    script = f"NPROC_PER_NODE=2 {command} --dataset d#101 --gradient_accum 1"
    assert analyze(script).plan("steps_per_epoch") == steps


@pytest.mark.parametrize(
    ("script", "options", "rule"),
    [
        (sft("--dataset d --deepspeed zero2", "CUDA_VISIBLE_DEVICES=0,1"), (), "settings-conflict"),
        (sft("--dataset d", "CUDA_VISIBLE_DEVICES=0,1,2,3 NPROC_PER_NODE=3"), (), "batch-not-divisible"),
        (sft("--dataset d", "CUDA_VISIBLE_DEVICES=0 NPROC_PER_NODE=2"), (), "more-processes-than-gpus"),
        (sft("--dataset d --streaming true"), (), "missing-setting"),
        (sft("--dataset d --lora_rnak 8"), (), "unknown-setting"),
        (sft("--dataset d --cutoff_len 8"), release("3.12.6"), "unknown-setting"),
        (sft("--dataset d --train_type lora"), release("4.6.0"), "unknown-setting"),
        (sft("--dataset d --max_steps 1e3"), (), "invalid-value"),
        (
            f"NPROC_PER_NODE=2 {GRPO} --gradient_accumulation_steps 4 --eval_strategy no",
            release("3.3.1"),
            "batch-not-divisible",
        ),
        (f"NPROC_PER_NODE=2 {GRPO} --gradient_accumulation_steps 4", release("3.5.3"), "batch-not-divisible"),
        (f"NPROC_PER_NODE=2 {GRPO}", release("3.12.6"), "batch-not-divisible"),
        (
            f"NPROC_PER_NODE=8 {GRPO} --generation_batch_size 16 --steps_per_generation 4",
            release("4.6.0"),
            "settings-conflict",
        ),
        (f"{MEGATRON} --dataset d --train_iters 9 --global_batch_size 12", (), "batch-not-divisible"),
        (f"{MEGATRON} --dataset d --streaming true", (), "missing-setting"),
    ],
)
def test_launches_that_stop(analyze, script, options, rule):
    assert analyze(script, *options).rules("error") == [rule]


def test_old_grpo_leaves_a_gpu_to_vllm(analyze):
    script = f"CUDA_VISIBLE_DEVICES=0,1,2 NPROC_PER_NODE=2 {GRPO} --use_vllm true --num_generations 2"
    assert not analyze(script, *release("3.4.1")).rules("error")
    assert analyze(script, *release("3.6.0")).rules("error") == ["batch-not-divisible"]


def test_grpo_steps(analyze):
    # 1000 // (4 x 4 x 4 / 8) = 125 generation batches, each of 4 passes and used twice, at 2 passes a step.
    flags = (
        "--per_device_train_batch_size 4 --gradient_accumulation_steps 2 --steps_per_generation 4 --num_iterations 2"
    )
    report = analyze(f"NPROC_PER_NODE=4 {GRPO} {flags}", "--framework", "ms-swift")
    assert report.plan("samples_per_step", "prompts_per_step", "total_steps") == [32, 4, 500]


@pytest.mark.parametrize(
    ("flags", "options", "total"),
    [
        # 1007 rows are cut to 1000, the passes of 8 that they fill.
        ("--num_train_epochs 3", ("--framework", "ms-swift"), 187),
        ("--max_epochs 3 --train_iters 50", release("3.9.3"), 50),
        ("--max_epochs 3 --train_iters 50", release("3.12.6"), 187),
        ("--max_epochs 3 --packing true", (), None),
    ],
)
def test_megatron_iterations(analyze, flags, options, total):
    report = analyze(f"{MEGATRON} --dataset d#1007 {flags}", *options)
    assert report.run["framework"] == "ms-swift"
    assert report.plan("data_parallel_size", "grad_accumulation_steps", "total_steps") == [4, 2, total]
    assert not report.rules("error")


@pytest.mark.parametrize(("arguments", "size"), [("--config a.yaml", 4), ("a.yaml", 8)])
def test_which_of_file_and_flag_wins(analyze, arguments, size):
    report = analyze(f"swift sft {arguments} --per_device_train_batch_size 8", files={"a.yaml": RECIPE})
    assert (report.plan("micro_batch_size"), report.rules("error")) == (size, [])


@pytest.mark.parametrize(
    ("more", "total"), [("", None), ("ENV:\n  NPROC_PER_NODE: 2\n", 40), ("streaming: true\n", None)]
)
def test_recipe_alone(analyze, more, total):
    report = analyze(None, "a.yaml", files={"a.yaml": RECIPE + more})
    assert (report.run["framework"], report.plan("total_steps"), report.rules("error")) == ("ms-swift", total, [])


@pytest.mark.parametrize("command", ["swift infer", "swift export", "swift rollout", "swift deploy", "megatron export"])
def test_commands_that_do_not_train(analyze, command):
    assert not analyze(f"NPROC_PER_NODE=2 {command} --model m --output_dir o --per_device_train_batch_size 2")["runs"]


def test_entry_file_under_torchrun(analyze):
    report = analyze("torchrun --nproc_per_node 4 swift/cli/sft.py --model m --dataset d#160")
    assert (report.run["framework"], report.plan("total_steps")) == ("ms-swift", 30)


@pytest.mark.parametrize(
    "log",
    [
        '{"loss": 1.5, "epoch": 0.1, "global_step/max_steps": "5/125"}\n',
        "{'loss': 1.5, 'learning_rate': 1e-05, 'iteration': '5/125', 'elapsed_time': '5s'}\n",
        "[INFO:swift] swift.__version__: 3.9.3\n iteration        5/     125 | consumed samples:           80 |\n",
    ],
)
def test_log_alone(analyze, log):
    report = analyze(None, log=log)
    assert (report.run["framework"], report.observed("last_step"), report.observed("total_steps")) == (
        "ms-swift",
        5,
        125,
    )


def test_log_shows_a_refused_flag(analyze):
    log = "Traceback (most recent call last):\nValueError: remaining_argv: ['--cutoff_len', '8']\n"
    assert analyze(sft("--dataset d --cutoff_len 8"), log=log).rules("error") == ["unknown-setting"]


@pytest.mark.parametrize(
    ("flags", "prompts"),
    [
        ("--rlhf_type grpo --per_device_train_batch_size 2 --gradient_accumulation_steps 4 --num_generations 4", 16),
        ("--micro_batch_size 2 --global_batch_size 64", 64),
    ],
)
def test_bare_flags(analyze, flags, prompts):
    report = analyze(None, "flags.txt", "--framework", "ms-swift", "--gpus", "8", files={"flags.txt": flags})
    assert report.plan("prompts_per_step") == prompts


VERSION_2 = "swift sft --model_type qwen --model_id_or_path m --dataset d --lora_target_modules ALL"


@pytest.mark.parametrize(
    ("options", "severities"), [((), ["warning"]), (release("2.3.0"), []), (release("3.12.6"), ["error"])]
)
def test_a_launch_of_version_2_fails_only_on_a_newer_release_that_is_named(analyze, options, severities):
    report = analyze(VERSION_2, *options)
    assert [one["severity"] for one in report["findings"] if one["rule"] == "unknown-setting"] == severities
    assert report.plan("samples_per_step") == 16


@pytest.mark.parametrize(("teacher", "errors"), [("", ["invalid-value"]), ("--teacher_model big", [])])
def test_a_group_of_one_needs_a_teacher(analyze, teacher, errors):
    assert analyze(f"{GRPO} --num_generations 1 {teacher}", *release("4.4.0")).rules("error") == errors


def test_the_module_ignores_the_process_count(analyze):
    report = analyze("NPROC_PER_NODE=8 python -m swift.cli.sft --model m --dataset d")
    assert (report.plan("world_size"), report.rules("warning")) == (1, ["setting-has-no-effect"])


def test_rows_that_are_dropped_after_the_count_is_printed(analyze):
    log = (
        "[INFO:swift] train_dataset: Dataset({\n    features: ['messages'],\n    num_rows: 5940\n})\n"
        "[INFO:swift] Dataset filtered, origin length: 5940, filtered dataset length: 5452\n"
        "[INFO:swift] Dataset filtered, origin length: 60, filtered dataset length: 56\n"
    )
    assert analyze(sft("--dataset d"), log=log).observed("train_rows") == 5452
