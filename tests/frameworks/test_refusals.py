"""Combinations of settings that start-up validation refuses. Each expectation is an assertion in upstream's source."""

import json

import pytest

from analyzer.settings.tables import load_table

PPO = "python -m openrlhf.cli.train_ppo_ray"
NEW_PPO = f"{PPO} --actor.model_name_or_path m --data.prompt_dataset d --rollout.batch_size 128"
OLD_PPO = f"{PPO} --pretrain m --prompt_data d --rollout_batch_size 128"
ROLLOUT = "actor_rollout_ref.rollout"
VERL = (
    f"python -m verl.trainer.main_ppo algorithm.adv_estimator=grpo {ROLLOUT}.name=vllm {ROLLOUT}.n=4 "
    "actor_rollout_ref.actor.use_dynamic_bsz=True"
)
FIT = "python main.py fit --trainer.max_epochs 2 --trainer.devices 1 --data.batch_size 10"


@pytest.mark.parametrize(
    ("release", "launch", "refused", "accepted"),
    [
        ("openrlhf==0.11.2", f"{NEW_PPO} --rollout.vllm_generate_batch_size", "256", "256 --train.async_enable"),
        ("openrlhf==0.11.2", f"{NEW_PPO} --eval.dataset e", "", "--reward.remote_url r.py"),
        ("openrlhf==0.11.2", f"{NEW_PPO} --train.partial_rollout_enable", "", "--train.async_enable"),
        ("openrlhf==0.8.5", f"{OLD_PPO} --packing_samples --vllm_num_engines", "0", "2"),
        (
            "openrlhf==0.8.5",
            f"{OLD_PPO} --dynamic_filtering --remote_rm_url r --n_samples_per_prompt 4",
            "--dynamic_filtering_reward_range 0.8 0.2",
            "--dynamic_filtering_reward_range 0.2 0.8",
        ),
        ("verl==0.9.1", f"{VERL} {ROLLOUT}.expert_parallel_size=4", "", f"{ROLLOUT}.data_parallel_size=2"),
        ("verl==0.9.1", VERL, f"{ROLLOUT}.pipeline_model_parallel_size=2", f"{ROLLOUT}.pipeline_model_parallel_size=1"),
        ("verl==0.9.1", VERL, "actor_rollout_ref.model.lora_rank=1024", "actor_rollout_ref.model.lora_rank=512"),
        (
            "verl==0.9.1",
            f"{VERL} trainer.resume_mode=resume_path",
            "trainer.resume_from_path=/out",
            "trainer.resume_from_path=/out/global_step_5",
        ),
        ("lightning==2.6.6", f"{FIT} --trainer.limit_train_batches", "0.05", "0.1"),
        ("lightning==2.6.6", f"{FIT} --trainer.limit_val_batches", "1.5", "2.0"),
        ("lightning==2.6.6", f"{FIT} --trainer.precision", "fp16", "16-mixed"),
        ("lightning==2.6.6", f"{FIT} --trainer.check_val_every_n_epoch null --trainer.val_check_interval", "0.5", "50"),
    ],
)
def test_a_refused_launch_and_its_nearest_that_starts(analyze, release, launch, refused, accepted):
    options = ("--with", release, "--dataset-size", "100" if "lightning" in release else "10000")
    assert len(analyze(f"{launch} {refused}\n", *options).rules("error")) == 1
    assert not analyze(f"{launch} {accepted}\n", *options).rules("error")


def test_openrlhf_names_the_flags_as_the_launch_spells_them(analyze):
    report = analyze(f"{NEW_PPO} --train.partial_rollout_enable\n", "--with", "openrlhf==0.11.2")
    assert "needs --train.async_enable" in report.finding("settings-conflict")["message"]


@pytest.mark.parametrize(
    ("flag", "options", "rules"),
    [
        ("--trainer.gradient_clip_vall 1", (), ["unknown-setting"]),
        ("--trainer.gpus 1", (), ["unknown-setting"]),
        ("--trainer.gpus 1", ("--with", "pytorch-lightning==1.9.5"), []),
        ("--trainer.logger.name a --trainer.callbacks+=EarlyStopping", (), []),
    ],
)
def test_the_names_of_lightnings_trainer(analyze, flag, options, rules):
    assert analyze(f"{FIT} {flag}\n", *options).rules() == rules


def test_lightning_takes_an_abbreviated_flag(analyze):
    report = analyze(f"{FIT} --trainer.accumulate_grad 5\n")
    assert (report.plan("grad_accumulation_steps"), report["findings"]) == (5, [])


def test_a_callback_that_lightning_is_told_not_to_have(analyze):
    config = "trainer:\n  callbacks:\n    - class_path: lightning.pytorch.callbacks.ModelCheckpoint\n"
    report = analyze(f"{FIT} --config c.yaml --trainer.enable_checkpointing false\n", files={"c.yaml": config})
    assert report.rules("error") == ["settings-conflict"]


def test_a_split_of_the_data_module_leaves_the_rows_unknown(analyze):
    assert analyze(f"{FIT} --data.val_split 0.2\n", "--dataset-size", "100").plan("train_rows") is None


TUNE_CONFIG = {
    **{name: {"_component_": "a.b"} for name in ("model", "tokenizer", "checkpointer", "optimizer", "loss")},
    "metric_logger": {"_component_": "a.b"},
    "dataset": {"_component_": "torchtune.datasets.alpaca_dataset"},
    "batch_size": 2,
    "epochs": 1,
    "gradient_accumulation_steps": 1,
    "max_steps_per_epoch": None,
    "seed": None,
    "device": "cuda",
    "dtype": "bf16",
    "shuffle": True,
    "output_dir": "o",
    "resume_from_checkpoint": False,
}


@pytest.mark.parametrize(
    ("left_out", "overrides", "errors"),
    [
        ("", "", []),
        ("model", "", ["missing-setting"]),
        ("shuffle", "shuffle=True", []),
        ("", "dtype=fp16", ["invalid-value"]),
        ("", "dataset.packed=True", ["missing-setting"]),
        ("", "dataset.packed=True tokenizer.max_seq_len=2048", []),
    ],
)
def test_what_a_torchtune_recipe_needs(analyze, left_out, overrides, errors):
    config = json.dumps({key: value for key, value in TUNE_CONFIG.items() if key != left_out}, indent=1)
    report = analyze(f"tune run lora_finetune_single_device --config c.yaml {overrides}\n", files={"c.yaml": config})
    assert report.rules("error") == errors


@pytest.mark.parametrize(("bf16", "rules"), [(True, ["settings-conflict"]), ("auto", []), (False, [])])
def test_deepspeed_takes_one_half_precision(analyze, bf16, rules):
    config = json.dumps({"train_batch_size": 8, "fp16": {"enabled": True}, "bf16": {"enabled": bf16}})
    report = analyze("deepspeed --num_gpus 2 train.py --deepspeed_config ds.json\n", files={"ds.json": config})
    assert report.rules() == rules


@pytest.mark.parametrize("name", ["megatron", "openrlhf", "verl", "lightning"])
def test_conditions_name_settings_that_upstream_has(name):
    table = load_table(f"frameworks/{name}/schema.json")
    schema = table.schema("", *table.groups)
    known = {*schema.settings, *(flag.lstrip("-").replace("-", "_") for flag in schema.flags)}
    named = {test.key for condition in table.conditions for test in condition.tests}
    assert named
    assert named - known <= {"CUDA_DEVICE_MAX_CONNECTIONS"}
