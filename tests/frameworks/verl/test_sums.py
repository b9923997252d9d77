"""The expected numbers were worked out on paper from verl's source."""

import pytest

MEGATRON = "--config-name=ppo_megatron_trainer"
OLD_KEYS = (
    "-actor.ppo_micro_batch_size_per_gpu -rollout.log_prob_micro_batch_size_per_gpu "
    "-ref.log_prob_micro_batch_size_per_gpu"
)
PARALLEL = "actor.megatron.tensor_model_parallel_size=2"
NAMES = ("data_parallel_size", "samples_per_step", "updates_per_step", "micro_batch_size", "grad_accumulation_steps")


@pytest.mark.parametrize(
    ("release", "changes", "expected"),
    [
        (None, "", (8, 2048, 4, 8, 8)),
        ("0.4.1", "rollout.n=8", (8, 4096, 4, 8, 16)),
        ("0.4.1", "trainer.nnodes=2 rollout.tensor_model_parallel_size=8", (16, 2048, 4, 8, 4)),
        ("0.3.0", "actor.ppo_epochs=3", (8, 2048, 12, 8, 8)),
        ("0.2.0", "actor.ppo_epochs=3", (8, 2048, 4, 8, 8)),
        ("0.5.0", "actor.ulysses_sequence_parallel_size=2 model.use_remove_padding=True", (4, 2048, 4, 8, 16)),
        ("0.7.0", "actor.fsdp_config.ulysses_sequence_parallel_size=2", (8, 2048, 4, 8, 8)),
        ("0.8.0", "actor.fsdp_config.ulysses_sequence_parallel_size=2", (4, 2048, 4, 8, 16)),
        ("0.5.0", "actor.use_dynamic_bsz=True", (8, 2048, 4, None, None)),
        ("0.4.1", "-actor.ppo_micro_batch_size_per_gpu actor.ppo_micro_batch_size=32", (8, 2048, 4, 4, 16)),
        ("0.4.1", "data.train_batch_size=576", (8, 2304, 5, 8, 8)),
        ("0.9.1", "data.train_batch_size=576", (8, 2304, 5, 8, 8)),
        # 5 × 3 // 8 is 1 sequence a rank, of the 3 × 40 ÷ 8 that it gets.
        ("0.5.0", "data.train_batch_size=40 actor.ppo_mini_batch_size=5 rollout.n=3 "
         "actor.ppo_micro_batch_size_per_gpu=1", (8, 120, 15, 1, 1)),
        ("0.5.0", "+data.gen_batch_size=1024", (8, 4096, 8, 8, 8)),
        ("0.9.1", "data.gen_batch_size=256", (8, 2048, 4, 8, 8)),
        ("0.6.1", f"{MEGATRON} {PARALLEL} actor.megatron.context_parallel_size=2", (2, 2048, 4, 8, 32)),
        ("0.3.0", MEGATRON, (2, 2048, 4, 8, 32)),
        ("0.2.0", f"{MEGATRON} {PARALLEL}", (4, 2048, 16, 8, 4)),
        (None, f"model_engine=megatron {PARALLEL}", (4, 2048, 4, 8, 16)),
        (None, "model_engine=veomni actor.veomni.ulysses_parallel_size=2", (None, 2048, 4, 8, None)),
        # Search-R1 leaves the mini batch as it is, and its micro batch counts all GPUs.
        (None, f"{OLD_KEYS} actor.ppo_micro_batch_size=64 rollout.n=1 rollout.n_agent=5", (8, 2560, 20, 8, 2)),
        ("0.1", f"{OLD_KEYS} actor.ppo_micro_batch_size=16", (8, 2048, 4, 8, 8)),
    ],
)  # fmt: skip
def test_a_step(ppo, release, changes, expected):
    report = ppo(changes, release=release)
    assert tuple(report.plan.get(name) for name in NAMES) == expected
    assert not report.rules("error")


@pytest.mark.parametrize(
    ("release", "changes", "per_epoch", "total"),
    [
        ("0.4.1", "", 14, 28),
        ("0.4.1", "-trainer.total_epochs -data.train_batch_size", 7, 210),
        ("0.4.1", "trainer.total_training_steps=20", 14, 20),
        ("0.4.1", "trainer.total_training_steps=null", 14, 28),
        ("0.7.0", "data.train_max_samples=2000", 3, 6),
        ("0.7.0", "data.train_max_samples=-1", 14, 28),
        ("0.8.0", "+data.gen_batch_size=1024", 7, 14),
        ("0.9.1", "data.gen_batch_size=256", 14, 28),
        ("0.9.1", "data.gen_batch_size=256 trainer.use_v1=False", 29, 58),
        ("0.4.1", "data.train_batch_size=$BATCH", None, None),
        ("0.4.1", "--config-name=mine", 14, None),
    ],
)
def test_the_steps_of_7473_rows(ppo, release, changes, per_epoch, total):
    plan = ppo(changes, "--dataset-size", "7473", release=release).plan
    assert (plan["steps_per_epoch"], plan["total_steps"]) == (per_epoch, total)


def test_doubling_the_rollouts_doubles_the_sequences_and_the_passes(ppo):
    plan = ppo("", "--dataset-size", "7473", "--set", "actor_rollout_ref.rollout.n=8", release="0.4.1").plan
    assert [plan[name] for name in (*NAMES, "total_steps")] == [8, 4096, 4, 8, 16, 28]


def test_a_new_world_size_changes_the_nodes(ppo):
    assert ppo("", "--set", "world_size=32").plan["grad_accumulation_steps"] == 2


def test_rows_are_counted_in_the_training_files(ppo):
    files = {"a.jsonl": '{"x": 1}\n' * 700, "b.jsonl": '{"x": 1}\n' * 400}
    assert ppo("data.train_files=[a.jsonl,b.jsonl]", files=files).plan["steps_per_epoch"] == 2


@pytest.mark.parametrize(("filters", "sequences"), [(True, 2048), (False, 6144)])
def test_dapo_cuts_only_a_filtered_batch_to_size(ppo, filters, sequences):
    changes = f"data.gen_batch_size=1536 algorithm.filter_groups.enable={filters}"
    plan = ppo(changes, "--dataset-size", "7473", module="recipe.dapo.main_dapo").plan
    assert (plan["samples_per_step"], plan["steps_per_epoch"]) == (sequences, 4)


def test_a_loop_that_is_not_modelled_gets_no_numbers(ppo):
    report = ppo("data.train_batch_size=0", module="verl.experimental.fully_async_policy.fully_async_main")
    assert not report.findings
    assert report.plan.get("samples_per_step") is None


def sft(module, overrides):
    return f"torchrun --nproc_per_node=8 -m verl.trainer.{module} {overrides}\n"


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (sft("fsdp_sft_trainer", ""), (8, 256, 1, 4, 8, 156)),
        (sft("fsdp_sft_trainer", "data.micro_batch_size=64 trainer.total_epochs=1"), (8, 256, 1, 4, 8, 39)),
        (sft("sft_trainer", "engine.ulysses_sequence_parallel_size=2"), (4, 256, 1, None, None, 156)),
        (sft("sft_trainer", "data.train_batch_size=100"), (8, 96, 1, None, None, 416)),
        (
            sft(
                "sft_trainer",
                "engine=megatron optim=megatron engine.tensor_model_parallel_size=4 data.use_dynamic_bsz=false",
            ),
            (2, 256, 1, 4, 32, 156),
        ),
    ],
)
def test_sft_on_10000_rows(analyze, script, expected):
    report = analyze(script, "--dataset-size", "10000", release="0.7.0")
    assert tuple(report.plan[name] for name in (*NAMES, "total_steps")) == expected
    assert not report.rules("error")


EASY_R1 = "python3 -m verl.trainer.main config=base.yaml worker.rollout.n={}\n"
EASY_CONFIG = {
    "base.yaml": "worker:\n  actor: {global_batch_size: 128, dynamic_batching: false}\ntrainer: {save_freq: 5}\n"
}


def test_easyr1_merges_its_file_and_its_dot_list(analyze):
    plan = analyze(EASY_R1.format(5), "--dataset-size", "2101", files=EASY_CONFIG).plan
    assert [plan[name] for name in (*NAMES, "total_steps")] == [8, 2560, 4, 4, 20, 60]


def test_easyr1_refuses_a_group_of_one(analyze):
    assert analyze(EASY_R1.format(1), files=EASY_CONFIG).rules("error") == ["settings-conflict"]


def test_a_ray_job_may_start_with_assignments(ppo):
    assert ppo(before="ray job submit -- PYTHONUNBUFFERED=1 ").plan["samples_per_step"] == 2048


def test_easyr1_deals_the_prompts_evenly_to_the_gpus(analyze):
    report = analyze(EASY_R1.format("5 trainer.n_gpus_per_node=6"), files=EASY_CONFIG)
    errors = [one["message"] for one in report.findings if one["severity"] == "error"]
    assert any("512 prompts" in message and "6 GPUs" in message for message in errors)
