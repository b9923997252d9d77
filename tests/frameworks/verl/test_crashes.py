"""The messages are verl's own, with other numbers."""

import pytest


@pytest.mark.parametrize(
    ("message", "advice"),
    [
        ("only support equal chunk. Got size of DataProto 6 and chunk 4.", "a batch of 4 or 8"),
        ("real_train_batch_size (100) must be divisible by total n_gpus (8).", "96 or 104"),
        ("rollout world_size: 6 is not divisible by infer_world_size: 4", "a divisor of 6"),
        ("ppo_mini_batch_size 0 should be larger than 0 after normalization", "raise ppo_mini_batch_size"),
        ("train_batch_size (32) must be >= actor.ppo_mini_batch_size (64)", "ppo_mini_batch_size to 32"),
        (
            "[critic] Please set at least one of 'critic.micro_batch_size' or 'critic.micro_batch_size_per_gpu'.",
            "no default for critic.micro_batch_size_per_gpu",
        ),
        ("[critic] You have set both 'critic.micro_batch_size' AND 'critic.micro_batch_size_per_gpu'.", "keep only"),
        ("Total available GPUs 8.0 is less than total desired GPUs 16", "n_gpus_per_node to 8"),
        ("sequence_length=731 is larger than max_length=512", "max_prompt_length to 731"),
        ("max_token_len must be greater than the sequence length. Got max_token_len=80 and max_seq_len=96", "holds 96"),
        ("num_attention_heads 28 must be divisible by ulysses_sp_size 8", "both 28 and the GPUs"),
        ("Train dataloader is empty!", "lower data.train_batch_size"),
    ],
)
def test_an_error_pasted_alone_is_explained(analyze, message, advice):
    report = analyze(None, log=f"AssertionError: {message}\n")
    assert (report.run["framework"], report.run["verdict"], len(report.rules("error"))) == ("verl", "fails", 1)
    assert report.says(advice)


def test_a_predicted_error_is_reported_once(ppo):
    log = "AssertionError: real_train_batch_size (2048) must be divisible by minimal possible batch size (6)\n"
    report = ppo("trainer.n_gpus_per_node=6", log=log)
    assert report.rules("error") == ["batch-not-divisible"]
    assert report.says("512 prompts × 4 rollouts")


def test_no_release_is_offered_for_a_pasted_share(analyze):
    log = "AssertionError: normalized ppo_mini_batch_size 128 should be divisible by ppo_micro_batch_size_per_gpu 80\n"
    report = analyze(None, log=log)
    assert report.says("80 → 64")
    assert not report.says("starts this launch")


def test_the_release_that_predicts_an_error_leads(ppo):
    log = "ValueError: Enable chunked prefill, max_num_batched_tokens is smaller than max_model_len, please increase\n"
    assert ppo("data.max_response_length=16384", log=log).says("16896")


def test_the_sft_trainers_error_is_recognised(analyze):
    log = "AssertionError: Global batch size 100 is not divisible by dp size 8\n"
    assert analyze(None, log=log).run["framework"] == "verl-sft"
