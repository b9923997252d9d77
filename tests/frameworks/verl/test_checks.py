"""Each launch is set beside the nearest release in which verl's source lets it start."""

import pytest

MEGATRON = "--config-name=ppo_megatron_trainer"
DYNAMIC = "actor.use_dynamic_bsz=True"
GLOBAL = "-actor.ppo_micro_batch_size_per_gpu actor.ppo_micro_batch_size"
ODD_BATCH = "data.train_batch_size=132 actor.ppo_mini_batch_size=66"
CRITIC = "algorithm.adv_estimator=gae"
ONE_A_PASS = "actor.ppo_micro_batch_size_per_gpu=1 rollout.log_prob_micro_batch_size_per_gpu=1"


@pytest.mark.parametrize(
    ("changes", "rule", "fails_in", "starts_in"),
    [
        ("trainer.n_gpus_per_node=6", "batch-not-divisible", "0.4.1", None),
        (f"trainer.n_gpus_per_node=6 {DYNAMIC}", "batch-not-divisible", "0.7.0", None),
        ("actor.ppo_micro_batch_size_per_gpu=24", "batch-not-divisible", "0.4.0", "0.3.0"),
        (f"actor.ppo_micro_batch_size_per_gpu=24 {DYNAMIC}", "batch-not-divisible", "0.7.1", "0.8.0"),
        ("rollout.log_prob_micro_batch_size_per_gpu=24", "batch-not-divisible", "0.8.0", "0.7.1"),
        (f"actor.ppo_mini_batch_size=1 {ONE_A_PASS}", "batch-not-divisible", "0.5.0", None),
        (f"{ODD_BATCH} {ONE_A_PASS}", "batch-not-divisible", "0.4.1", "0.5.0"),
        ("data.train_batch_size=576", "batch-not-divisible", "0.8.0", "0.9.0"),
        (f"{MEGATRON} data.train_batch_size=576", "batch-not-divisible", "0.5.0", "0.9.0"),
        (f"{MEGATRON} actor.megatron.tensor_model_parallel_size=3", "batch-not-divisible", "0.6.1", None),
        ("rollout.tensor_model_parallel_size=16", "batch-not-divisible", "0.9.1", None),
        ("rollout.data_parallel_size=8", "batch-not-divisible", "0.6.1", None),
        ("rollout.agent.num_workers=12", "batch-not-divisible", "0.7.0", "0.6.1"),
        (f"{GLOBAL}=48", "batch-not-divisible", "0.4.1", None),
        (f"{GLOBAL}=4", "settings-conflict", "0.4.1", None),
        (f"{GLOBAL}=32", "missing-setting", "0.8.0", "0.7.1"),
        ("data.train_batch_size=64", "settings-conflict", "0.3.0", "0.2.0"),
        ("data.train_batch_size=64", "settings-conflict", "0.8.0", None),
        ("actor.ppo_micro_batch_size=64", "settings-conflict", "0.6.1", None),
        (f"{CRITIC} critic.ppo_micro_batch_size=64", "settings-conflict", "0.5.0", "0.4.1"),
        (CRITIC, "missing-setting", "0.5.0", None),
        ("-ref.log_prob_micro_batch_size_per_gpu", "missing-setting", "0.3.0", "0.4.0"),
        ("-ref.log_prob_micro_batch_size_per_gpu actor.use_kl_loss=True", "missing-setting", "0.4.0", None),
        ("reward_model.enable=True", "missing-setting", "0.6.1", "0.7.0"),
        (f"{MEGATRON} {DYNAMIC} -actor.ppo_micro_batch_size_per_gpu", "missing-setting", "0.5.0", "0.6.0"),
        ("-rollout.name", "missing-setting", "0.6.0", "0.5.0"),
        ("rollout.mode=sync", "invalid-value", "0.7.0", "0.6.1"),
        ("actor.ulysses_sequence_parallel_size=2", "settings-conflict", "0.6.1", "0.7.0"),
        ("actor.ulysses_sequence_parallel_size=2 actor.strategy=fsdp2", "settings-conflict", "0.5.0", "0.4.1"),
        ("rollout.enforce_eager=False", "settings-conflict", "0.4.1", "0.5.0"),
        ("rollout.val_kwargs.do_sample=True rollout.temperature=0", "settings-conflict", "0.5.0", None),
        ("actor.loss_agg_mode=mean", "invalid-value", "0.5.0", None),
        ("rollout.multi_turn.enable=True", "missing-setting", "0.4.1", "0.5.0"),
        ("data.max_response_length=8192", "token-budget-too-small", "0.6.1", "0.7.0"),
        (f"{DYNAMIC} actor.ppo_max_token_len_per_gpu=1000", "token-budget-too-small", "0.7.1", "0.8.0"),
        (f"{DYNAMIC} rollout.log_prob_max_token_len_per_gpu=1000", "token-budget-too-small", "0.5.0", None),
        ("trainer.total_training_steps=None", "invalid-value", "0.5.0", None),
        ("data.train_batch_size=64*8", "invalid-value", "0.5.0", None),
        ("rollout.n=0", "invalid-value", "0.5.0", None),
        ("actor.fsdp_config.grad_offload=False", "unknown-setting", "0.3.0", "0.2.0"),
        ("data.seed=1", "unknown-setting", "0.6.0", "0.6.1"),
        ("trainer.total_epoch=1", "unknown-setting", "0.5.0", None),
        ("model_engine=megatron", "unknown-setting", "0.7.1", "0.8.0"),
        ("+actor.my_option=1", "unknown-setting", "0.6.0", "0.5.0"),
        ("+trainer.val_before_train=False", "override-refused", "0.4.0", "0.3.0"),
        ("data.train_files=~/train.parquet", "malformed-override", None, None),
        ("trainer.project_name='${HOME}'", "unresolved-value", None, None),
        ("actor.use_dynamic_bsz='${actor_rollout_ref.ref.log_prob_use_dynamic_bsz}'", "unresolved-value", None, None),
    ],
)  # fmt: skip
def test_a_failure(ppo, changes, rule, fails_in, starts_in):
    failed = ppo(changes, release=fails_in)
    assert (failed.rules("error"), failed.run["verdict"]) == ([rule], "fails")
    if starts_in:
        assert not ppo(changes, release=starts_in).rules("error")


@pytest.mark.parametrize(
    "release", [None, "0.2.0", "0.3.0.post1", "0.4.1", "0.5.0", "0.6.1", "0.7.1", "0.8.0", "0.9.1"]
)
def test_a_sound_launch_gets_only_the_note_on_rollouts(ppo, release):
    report = ppo(release=release)
    assert [finding["rule"] for finding in report.findings] == ["batch-counts-completions"]
    assert report.run["starts"] == "yes"


@pytest.mark.parametrize(
    ("changes", "warnings"),
    [
        ("actor.fsdp_config.grad_offload=False", ["unknown-setting"]),
        ("+trainer.val_before_train=False -rollout.name", ["unknown-setting"]),
        ("trainer.total_epoch=1", ["unknown-setting"]),
        ("algorithm.my_own_penalty=1", []),
        ("algorithm.my_own_penalty=1 rollout.tensor_model_parallel_size=3", ["batch-not-divisible"]),
        ("data.seed=1 +actor.my_option=1", []),
        ("+own.a=1 own.a=1 +trainer.total_training_steps=10", []),
    ],
)
def test_without_a_release_no_key_is_sure_to_be_refused(ppo, changes, warnings):
    report = ppo(changes)
    assert (report.rules("error"), report.rules("warning")) == ([], warnings)


@pytest.mark.parametrize(
    ("release", "changes", "rule", "says"),
    [
        ("0.5.0", "-trainer.save_freq", "no-checkpoint", "28 steps"),
        ("0.5.0", "rollout.n=1", "group-of-one", "grpo"),
        ("0.5.0", "trainer.total_training_steps=100", "run-ends-short", "to 8 or more"),
        ("0.5.0", "actor.optim.lr_warmup_steps=50", "warmup-outlasts-run", "50"),
        ("0.5.0", "data.train_batch_size=576", "uneven-updates", "with 64 prompts"),
        ("0.3.0", "actor.ppo_micro_batch_size_per_gpu=24", "uneven-updates", "scaled for 2"),
        ("0.5.0", "algorithm.kl_ctrl.kl_coef=0.01", "setting-has-no-effect", "use_kl_in_reward"),
        ("0.9.0", "custom_reward_function.path=r.py", "setting-has-no-effect", "reward.custom_reward_function"),
        ("0.5.0", "+trainer.total_epoch=1", "setting-has-no-effect", "trainer.total_epochs"),
        ("0.5.0", "+actor.fsdp_config.grad_offload=True", "setting-has-no-effect", "delete it"),
    ],
)
def test_a_silent_trap(ppo, release, changes, rule, says):
    report = ppo(changes, "--dataset-size", "7473", release=release)
    assert report.rules("error", "warning") == report.rules("warning") == [rule]
    assert report.says(says)


def test_a_loop_of_ones_own_is_held_only_to_the_workers_checks(ppo):
    assert not ppo("data.train_batch_size=16", module="agent.main").rules("error", "warning")
    report = ppo("trainer.nnodes=1 trainer.n_gpus_per_node=1 rollout.tensor_model_parallel_size=2", module="agent.main")
    assert (report.rules("error"), report.rules("warning")) == ([], ["batch-not-divisible"])


def test_too_few_rows(ppo):
    assert ppo("", "--dataset-size", "500").rules("error") == ["too-few-rows"]


@pytest.mark.parametrize(("before", "errors"), [("", ["more-processes-than-gpus"]), ("ray job submit -- ", [])])
def test_a_list_of_gpus_binds_only_a_local_ray(ppo, before, errors):
    assert ppo(before=f"export CUDA_VISIBLE_DEVICES=0,1\n{before}").rules("error") == errors


@pytest.mark.parametrize(
    ("overrides", "release", "rule"),
    [
        ("data.train_batch_size=100", "0.5.0", "batch-not-divisible"),
        ("data.micro_batch_size_per_gpu=5", "0.5.0", "batch-not-divisible"),
        ("", "0.8.0", "unknown-setting"),
    ],
)
def test_an_sft_failure(analyze, overrides, release, rule):
    script = f"torchrun --nproc_per_node=8 -m verl.trainer.fsdp_sft_trainer {overrides}\n"
    assert analyze(script, release=release).rules("error") == [rule]


CHECKOUT = {
    "verl/trainer/main_ppo.py": "",
    "verl/trainer/config/ppo_trainer.yaml": """\
data: {train_batch_size: 64}
actor_rollout_ref:
  actor: {strategy: fsdp, ppo_mini_batch_size: 32, ppo_micro_batch_size: 16}
  rollout: {n: 1}
algorithm: {adv_estimator: grpo}
trainer: {n_gpus_per_node: 4, nnodes: 1, save_freq: 1}
""",
}


def test_a_checkout_gives_the_defaults_and_shows_a_fork(analyze):
    plan = analyze("python -m verl.trainer.main_ppo actor_rollout_ref.rollout.n=3\n", files=CHECKOUT).plan
    assert (plan["samples_per_step"], plan["micro_batch_size"]) == (192, 12)


def test_a_checkout_makes_an_unknown_key_certain(analyze):
    report = analyze("python -m verl.trainer.main_ppo data.own=1\n", files=CHECKOUT)
    assert report.rules("error") == ["override-refused"]


@pytest.mark.parametrize("limit", [0, -1])
def test_a_step_limit_below_one_starts_and_ends_at_once(ppo, limit):
    assert ppo(f"trainer.total_training_steps={limit}", release="0.5.0").rules("error", "warning") == ["run-ends-short"]


def test_a_mini_batch_above_the_step_is_one_update(ppo):
    report = ppo("actor.use_dynamic_bsz=True actor.ppo_mini_batch_size=128000", release="0.5.0")
    assert (report.plan["updates_per_step"], report.rules("error", "warning")) == (1, [])


def test_a_suggested_batch_is_whole_mini_batches(ppo):
    # 384 and 768 are the multiples of 128 around 512 whose 4 rollouts split over 6 GPUs; 510 and 513 only split.
    report = ppo("trainer.n_gpus_per_node=6", release="0.3.0")
    assert report.rules("error") == ["batch-not-divisible"]
    assert not any(report.says(f"512 → {batch}") for batch in (510, 513))


def test_a_cap_that_drops_rows_is_a_warning(ppo):
    assert ppo("data.train_max_samples=1024", "--dataset-size", "7473").rules("warning") == ["rows-capped"]
    assert ppo("data.train_max_samples=1024", "--dataset-size", "1000").rules("warning") == []
