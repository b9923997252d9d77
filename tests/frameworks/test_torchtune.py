"""The expected numbers are sums done on paper from the `setup` of torchtune's recipes."""

import pytest

CONFIG = """\
dataset:
  _component_: torchtune.datasets.alpaca_dataset
  packed: False
batch_size: 4
epochs: 2
gradient_accumulation_steps: 2
max_steps_per_epoch: null
"""
FULL = "tune run --nproc_per_node 4 full_finetune_distributed --config c.yaml"
LORA = FULL.replace("full", "lora")
SINGLE = "tune run full_finetune_single_device --config c.yaml"
SPLIT = f"{FULL} tensor_parallel_plan._component_=plan tensor_parallel_dim"
ROWS = ("--dataset-size", 1021)
DUMP = (
    f"INFO:torchtune.utils._logging:Running FullFinetuneRecipeDistributed with resolved config:\n\n{CONFIG}tokenizer:\n"
)
BAR = "2|36|Loss: 0.71:  12%|█▎  | 4/32 [00:04<00:28,  1.00it/s]\n"


@pytest.fixture
def run(analyze):
    return lambda script, *options, log=None: analyze(script, *options, log=log, files={"c.yaml": CONFIG})


@pytest.mark.parametrize(
    ("script", "steps"),
    [
        # The sampler pads 1021 rows to 256 a rank.
        (FULL, 64),
        (SINGLE, 254),
        ("torchrun --nproc_per_node 4 recipes/lora_finetune_distributed.py --config c.yaml", 64),
        (f"{FULL} max_steps_per_epoch=10", 20),
        (f"{FULL} max_steps_per_epoch=None", 64),
        (f"{FULL} dataset.split=train[:50%]", 32),
        (f"{FULL} dataset.packed=True", None),
        (f"{SPLIT}=2", 126),
        (FULL.replace("c.yaml", "llama3_1/8B_full batch_size=2"), None),
    ],
)
def test_total_steps(run, script, steps):
    report = run(script, *ROWS)
    assert (report.plan("total_steps"), report.rules("error")) == (steps, [])


@pytest.mark.parametrize("command", ["download org/model", "ls", "run generate --config g", "run quantize --config q"])
def test_commands_that_do_not_train(run, command):
    assert len(run(f"tune {command}\n{FULL}")["runs"]) == 1


@pytest.mark.parametrize(
    ("script", "rule"),
    [
        (SINGLE.replace("run", "run --nproc_per_node 1"), "settings-conflict"),
        (f"{SINGLE} optimizer_in_bwd=True", "settings-conflict"),
        (f"{FULL} optimizer_in_bwd=True gradient_accumulation_steps=1 clip_grad_norm=1.0", "settings-conflict"),
        (f"{FULL} tensor_parallel_dim=2", "missing-setting"),
        (f"{SPLIT}=3", "batch-not-divisible"),
        (f"{SPLIT}=2 optimizer.fused=True", "settings-conflict"),
        ("tune run full_finetune_distributed --config c.yaml", "missing-setting"),
        ("tune run full_finetune_single_device", "missing-setting"),
        (f"{FULL} --epochs 3", "unknown-setting"),
        (f"{FULL} epochs= 3", "invalid-value"),
    ],
)
def test_what_stops_a_launch(run, script, rule):
    assert run(script).rules("error") == [rule]


def test_lora_recipes_ignore_optimizer_in_bwd(run):
    assert run(f"{LORA} optimizer_in_bwd=True").rules() == []


def test_an_override_that_is_never_read(run):
    assert run(f"{FULL} num_epochs=3").rules("warning") == ["setting-has-no-effect"]


def test_too_few_rows_never_update(run):
    report = run(FULL, "--dataset-size", 20)
    assert (report.plan("total_steps"), report.rules("warning")) == (0, ["too-few-rows"])


def test_the_log_fills_in_a_config_that_comes_with_torchtune(run):
    report = run(FULL.replace("c.yaml", "llama3_1/8B_full"), *ROWS, log=DUMP + BAR)
    assert (report.plan("total_steps"), report.observed("last_step"), report.run["verdict"]) == (64, 36, "consistent")


def test_an_override_that_the_log_lacks(run):
    assert run(f"{FULL} batch_size=8", log=DUMP + BAR).rules("error") == ["log-disagrees"]


def test_a_new_epochs_bar_keeps_the_step(run):
    log = "1|32|Loss: 0.7: 100%|████| 32/32 [00:32<00:00,  1.00it/s]\n  0%|    | 0/32 [00:00<?, ?it/s]\n"
    assert run(FULL, *ROWS, log=log).observed("last_step") == 32


@pytest.mark.parametrize("log", [BAR, "Step 36 | loss:0.71 lr:1e-05 tokens_per_second_per_gpu:900.1 \n"])
def test_a_log_alone(analyze, log):
    report = analyze(None, log=log)
    assert (report.run["framework"], report.observed("last_step")) == ("torchtune", 36)


def test_a_recipe_alone(analyze):
    report = analyze(None, "c.yaml", "--gpus", 4, *ROWS, files={"c.yaml": CONFIG})
    assert (report.plan("total_steps"), report.rules()) == (64, [])


def test_the_main_branch_allows_a_fused_optimizer_with_tensor_parallelism(run):
    assert run(f"{SPLIT}=2 optimizer.fused=True", "--with", "torchtune==0.7.0").rules() == []


def test_the_bar_of_a_release_before_0_3_is_not_taken_for_steps(analyze):
    log = (
        "Running LoRAFinetuneRecipeSingleDevice with resolved config:\nbatch_size: 4\ncheckpointer:\n"
        "  _component_: torchtune.utils.FullModelHFCheckpointer\nepochs: 3\ngradient_accumulation_steps: 4\n"
        "1|99|Loss: 0.55:   1%|  | 98/13001 [03:31<4:20:00,  1.37s/it]"
    )
    report = analyze("tune run lora_finetune_single_device --config c", "--dataset-size", "52002", log=log)
    assert (report.rules("error"), report.observed("steps_per_epoch")) == ([], None)


def test_the_grpo_recipe_trains_on_all_completions_of_its_prompts(run):
    report = run("tune run --nproc_per_node 2 dev/grpo_full_finetune_distributed --config c.yaml grpo_samples=16")
    assert (report.plan("prompts_per_step", "samples_per_step"), report.rules("error")) == ([8, 128], [])
