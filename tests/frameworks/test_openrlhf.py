import pytest

SFT = "deepspeed --num_gpus 4 --module openrlhf.cli.train_sft --train_batch_size 64 --micro_train_batch_size 2"
PPO = "python -m openrlhf.cli.train_ppo_ray --rollout_batch_size 128 --train_batch_size 128 --vllm_num_engines 8"
DOTTED = "python -m openrlhf.cli.train_ppo_ray --rollout.batch_size 128 --rollout.n_samples_per_prompt 4"


def bar(label, done, total):
    return f"{label}:  10%|█         | {done}/{total} [00:10<01:30,  1.00s/it]\n"


def test_the_bar_counts_micro_batches(analyze):
    report = analyze(SFT, "--dataset-size", 6400, log=bar("Train step of epoch 1", 80, 800))
    assert report.plan("grad_accumulation_steps", "total_steps") == [8, 200]
    assert (report.run["verdict"], report.observed("last_step")) == ("consistent", 110)


def test_a_bar_of_fewer_processes_is_a_mismatch(analyze):
    report = analyze(SFT, "--dataset-size", 6400, log=bar("Train step of epoch 0", 80, 3200))
    assert report.rules("error") == ["log-disagrees"]


@pytest.mark.parametrize(("version", "total"), [("0.10.4", 7), ("0.11.0", 8)])
def test_a_last_short_rollout(analyze, version, total):
    report = analyze(DOTTED, "--dataset-size", 1000, "--with", f"openrlhf=={version}")
    assert report.plan("total_steps", "updates_per_step") == [total, 4]


@pytest.mark.parametrize("line", [bar("Episode [1/1]", 2, 10), bar("Episode [1/1]", 256, 1280)])
def test_the_episode_bar_counts_rollouts_or_prompts(analyze, line):
    report = analyze(PPO, "--dataset-size", 1280, log=line + "✨ Global step 2: {'reward': 0.1}\n")
    assert (report.run["verdict"], report.plan("total_steps")) == ("consistent", 10)


@pytest.mark.parametrize(
    ("text", "version", "rule"),
    [
        (SFT, "0.10.2", "unknown-setting"),
        (DOTTED, "0.10.1", "unknown-setting"),
        (f"{SFT} --bf16 true", "0.8.5", "unknown-setting"),
        (f"{SFT} --ring_attn_size 2", "0.8.5", "missing-setting"),
        (f"{PPO} --advantage_estimator group_norm", "0.8.5", "settings-conflict"),
        (f"{PPO} --micro_rollout_batch_size 32", "0.8.5", "settings-conflict"),
        (f"{PPO} --colocate_actor_ref --ref_num_gpus_per_node 4", "0.8.5", "settings-conflict"),
        (f"{PPO} --colocate_all_models --async_train --vllm_enable_sleep", "0.8.5", "settings-conflict"),
        (f"{PPO} --dynamic_filtering --n_samples_per_prompt 4", "0.8.5", "missing-setting"),
        (f"{PPO} --vllm_num_engines 3", "0.6.4", "batch-not-divisible"),
    ],
)
def test_what_stops_a_launch(analyze, text, version, rule):
    assert analyze(text, "--with", f"openrlhf=={version}").rules("error") == [rule]


def test_a_forks_flag_leaves_no_error(analyze):
    assert not analyze(f"{PPO} --advantage_estimator group_norm --curriculum_stages 3").rules("error")


def test_more_nodes_shorten_the_accumulation(analyze):
    assert analyze(DOTTED, "--set", "nodes=2").plan("world_size", "grad_accumulation_steps") == [16, 8]


def test_a_log_alone(analyze):
    report = analyze(None, log=bar("Episode [1/2]", 3, 58) + "✨ Global step 3: {'reward': 0.1}\n")
    assert (report.run["framework"], report.observed("steps_per_epoch")) == ("openrlhf", 58)


@pytest.mark.parametrize("estimator", ["rloo", "reinforce_baseline", "group_norm"])
def test_a_group_of_one_fails_in_every_release(analyze, estimator):
    assert analyze(f"{PPO} --advantage_estimator {estimator}").rules("error") == ["settings-conflict"]


@pytest.mark.parametrize(("samples", "verdict"), [(8, "consistent"), (4, "mismatch")])
def test_the_drivers_flags_are_compared(analyze, samples, verdict):
    log = f"Namespace(micro_train_batch_size=4, n_samples_per_prompt={samples}, train_batch_size=128)\n"
    assert analyze(f"{PPO} --micro_train_batch_size 4 --n_samples_per_prompt 8", log=log).run["verdict"] == verdict


FORK = "--pretrain m --train_batch_size 64 --micro_train_batch_size 2 --own_flag 1"


def test_a_forks_own_program_gets_the_sums(analyze):
    report = analyze(f"torchrun --nproc_per_node 4 train_rm_vl.py {FORK}")
    assert (report.plan("world_size", "samples_per_step"), report.rules("warning")) == ([4, 64], [])


@pytest.mark.parametrize(
    ("declared", "sequences"), [("", None), ("p.add_argument('--n_samples_per_prompt', default=4)", 128)]
)
def test_a_forks_own_program_has_its_own_defaults(analyze, declared, sequences):
    program = f"import argparse\np = argparse.ArgumentParser()\n{declared}\np.parse_known_args()\n"
    sizes = "--rollout_batch_size 32 --actor_num_nodes 2 --actor_num_gpus_per_node 4"
    report = analyze(f"python train_box.py {FORK} {sizes}", files={"train_box.py": program})
    assert report.plan("world_size", "samples_per_step") == [8, sequences]


@pytest.mark.parametrize("move", ["", "cd /path/to/work", "cd runs", "cd -/path/to/work"])
def test_a_changed_copy_outranks_the_table_from_any_folder(analyze, move):
    flags = ("rollout_batch_size", "train_batch_size", "vllm_num_engines", "advantage_estimator", "filter")
    parser = "".join(f"p.add_argument('--{flag}')\n" for flag in flags)
    files = {
        "openrlhf/cli/train_ppo_ray.py": f"import argparse\np = argparse.ArgumentParser()\n{parser}p.parse_args()\n"
    }
    script = f"{move}\n{PPO} --advantage_estimator group_sft"
    assert "invalid-value" in analyze(script).rules()
    assert "invalid-value" not in analyze(script, files=files).rules()
