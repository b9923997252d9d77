"""TRL's reward, KTO, ORPO, RLOO and PPO trainers. Expected values are sums on paper, from their source."""

import pytest

LAUNCH = "torchrun --nproc_per_node 2 run.py --output_dir out --num_train_epochs 1 --per_device_train_batch_size"
PAIR, LABELLED = '{"prompt": "a", "chosen": "b", "rejected": "c"}\n', '{"prompt": "a", "completion": "b", "label": 1}\n'


def entry(name, module="trl"):
    return f"""
from trl import ScriptArguments, TrlParser
from {module} import {name}Config, {name}Trainer
script, config = TrlParser((ScriptArguments, {name}Config)).parse_args_and_config()
{name}Trainer(args=config).train()
"""


@pytest.fixture
def run(analyze):
    def run(name, flags, version="1.21.0", module="trl", log=None):
        options = "--dataset-size", 100, "--with", f"trl=={version}"
        return analyze(f"{LAUNCH} {flags}", *options, log=log, files={"run.py": entry(name, module)})

    return run


@pytest.mark.parametrize(
    ("name", "flags", "version", "batch", "prompts", "total"),
    [
        ("Reward", "4", "1.21.0", 8, 8, 13),
        ("Reward", "4 --max_length 64", "1.21.0", 8, 8, None),
        ("KTO", "4", "1.21.0", 8, 8, 13),
        ("ORPO", "4", "0.24.0", 8, 8, 13),
        ("RLOO", "4", "1.21.0", 8, 4, 25),
        ("RLOO", "4 --rloo_k 4", "0.23.1", 8, 2, 50),
        ("RLOO", "4 --num_mini_batches 2", "0.21.0", 16, 8, 7),
        ("PPO", "4 --num_mini_batches 2", "0.16.1", 16, 16, 7),
        ("PPO", "4 --num_mini_batches 2", "0.17.0", 8, 8, 13),
        ("PPO", "4 --total_episodes 1000 --max_steps 5", "0.24.0", 8, 8, 125),
    ],
)
def test_sums(run, name, flags, version, batch, prompts, total):
    report = run(name, flags, version)
    assert (report.run["framework"], report.rules("error")) == (f"trl-{name.lower()}", [])
    assert report.plan("samples_per_step", "prompts_per_step", "total_steps") == [batch, prompts, total]


@pytest.mark.parametrize(
    ("name", "flags", "version", "errors"),
    [
        ("KTO", "1", "1.21.0", ["invalid-value"]),
        ("KTO", "1 --loss_type apo_zero_unpaired", "1.2.0", ["invalid-value"]),
        ("KTO", "1 --loss_type apo_zero_unpaired", "1.3.0", []),
        ("RLOO", "4 --num_generations 3", "1.21.0", ["batch-not-divisible"]),
        ("RLOO", "3", "0.21.0", ["batch-not-divisible"]),
        ("PPO", "3 --num_mini_batches 2", "0.17.0", ["batch-not-divisible"]),
        ("PPO", "4 --whiten_rewards", "0.17.0", ["invalid-value"]),
        ("PPO", "8 --whiten_rewards", "0.17.0", []),
    ],
)
def test_refusals(run, name, flags, version, errors):
    assert run(name, flags, version).rules("error") == errors


@pytest.mark.parametrize(("module", "warnings"), [("trl", ["settings-conflict"]), ("trl.experimental.orpo", [])])
def test_orpo_has_moved(run, module, warnings):
    report = run("ORPO", "4", module=module)
    assert (report.run["framework"], report.rules("warning")) == ("trl-orpo", warnings)


@pytest.mark.parametrize(
    ("name", "text", "rows"),
    [
        ("rows.jsonl", PAIR * 10, 20),
        ("rows.jsonl", "\ufeff\r\n" + PAIR.replace("\n", "\r\n") * 10, 20),
        ("rows.json", f"[\n{PAIR},{PAIR}]", 4),
        ("rows.jsonl", LABELLED * 10, 10),
    ],
)
def test_kto_splits_pairs(analyze, name, text, rows):
    report = analyze(f"{LAUNCH} 2 --dataset_name {name}", files={"run.py": entry("KTO"), name: text})
    assert report.plan("train_rows") == rows


@pytest.mark.parametrize(("bar", "verdict"), [("7/14", "consistent"), ("3/14", "consistent"), ("3/7", "mismatch")])
def test_the_bar_of_an_old_ppo_counts_mini_batches(run, bar, verdict):
    log = f" 50%|█████     | {bar} [00:21<00:21,  3.01s/it]\n"
    assert run("PPO", "4 --num_mini_batches 2", "0.16.1", log=log).run["verdict"] == verdict


def test_the_ppo_whose_loop_the_script_writes_is_not_planned(analyze):
    script = """
from trl import AutoModelForCausalLMWithValueHead, PPOConfig, PPOTrainer
trainer = PPOTrainer(PPOConfig(model_name="gpt2", batch_size=16), AutoModelForCausalLMWithValueHead())
for batch in trainer.dataloader:
    trainer.step(batch)
"""
    report = analyze("python run.py", files={"run.py": script})
    assert "trl-ppo" not in [run["framework"] for run in report["runs"]]
    assert report.rules("error") == []


@pytest.mark.parametrize(("version", "size", "prompts"), [("1.20.0", 8, 4), ("1.21.0", 8, 2), ("1.21.0", 4, None)])
def test_tensor_parallel_gpus_share_their_prompts(analyze, version, size, prompts):
    config = "distributed_type: FSDP\nnum_processes: 4\nfsdp_config: {fsdp_version: 2}\nparallelism_config:\n"
    config += "  parallelism_config_dp_shard_size: 2\n  parallelism_config_tp_size: 2\n"
    script = f"accelerate launch --config_file a.yaml grpo.py --num_generations 8 --per_device_train_batch_size {size}"
    report = analyze(script, "--with", f"trl=={version}", files={"a.yaml": config})
    assert report.rules("error") == ([] if prompts else ["batch-not-divisible"])
    assert prompts in (None, report.plan("prompts_per_step"))
