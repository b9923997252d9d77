RL = (
    "uv run --extra fsdp -m skyrl.train.entrypoints.main_base trainer.placement.policy_num_gpus_per_node=4"
    " trainer.placement.policy_num_nodes=2 trainer.train_batch_size=128 trainer.policy_mini_batch_size=32"
    " generator.n_samples_per_prompt=8 trainer.micro_train_batch_size_per_gpu=4 trainer.epochs=3 "
)


def test_the_sums(analyze):
    report = analyze(RL, "--dataset-size", "1000")
    names = "world_size", "samples_per_step", "updates_per_step", "grad_accumulation_steps", "total_steps"
    assert (report.run["framework"], report.plan(*names)) == ("skyrl", [8, 1024, 4, 8, 21])


def test_megatron_shares_a_copy_among_gpus(analyze):
    report = analyze(RL + "trainer.strategy=megatron trainer.policy.megatron_config.tensor_model_parallel_size=2")
    assert report.plan("data_parallel_size", "grad_accumulation_steps") == [4, 16]


def test_a_mini_batch_that_does_not_divide_the_batch(analyze):
    report = analyze(RL.replace("mini_batch_size=32", "mini_batch_size=48"))
    assert report.finding("batch-not-divisible")["severity"] == "warning"


def test_words_that_are_not_known_hide_the_defaults(analyze):
    assert analyze(RL.replace("generator.n_samples_per_prompt=8", "$MORE")).plan("samples_per_step") is None


def test_sft(analyze):
    report = analyze("python -m skyrl.train.main_sft batch_size=16 num_steps=10 placement.num_nodes=2")
    assert report.plan("world_size", "samples_per_step", "total_steps") == [8, 16, 10]
