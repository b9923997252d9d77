"""Trainers under Unsloth. Expected values are from its source; the logs are composed."""

import pytest

SCRIPT = "CUDA_VISIBLE_DEVICES=0,1 python run.py"
GRPO = """
from unsloth import FastLanguageModel
from trl import GRPOConfig, GRPOTrainer
GRPOTrainer(args=GRPOConfig(per_device_train_batch_size={}, gradient_accumulation_steps=4, num_train_epochs=1)).train()
"""
SFT = "import unsloth\nfrom trl import SFTConfig, SFTTrainer\nSFTTrainer(args=SFTConfig({})).train()\n"
OLD_BANNER = r"""==((====))==  Unsloth - 2x faster free finetuning | Num GPUs = 1
   \\   /|    Num examples = 8,000 | Num Epochs = 1
O^O/ \_/ \    Batch size per device = 8 | Gradient Accumulation steps = 4
\        /    Total batch size = 32 | Total steps = 2,000
"""
NEW_BANNER = r"""==((====))==  Unsloth - 2x faster free finetuning | Num GPUs used = 1
   \\   /|    Num examples = 8,000 | Num Epochs = 1 | Total steps = 2,000
O^O/ \_/ \    Batch size per device = 8 | Gradient accumulation steps = 4
\        /    Data Parallel GPUs = 1 | Total batch size (8 x 4 x 1) = 32
"""


@pytest.mark.parametrize(("batch", "completions"), [(1, 32), (2, None), (8, 32)])
def test_a_batch_that_holds_no_whole_groups_is_raised_and_not_refused(analyze, batch, completions):
    report = analyze(SCRIPT, files={"run.py": GRPO.format(batch)})
    assert (report.rules("error"), report.plan("samples_per_step")) == ([], completions)


@pytest.mark.parametrize("banner", [OLD_BANNER, NEW_BANNER])
@pytest.mark.parametrize("has_entry", [True, False])
def test_the_banner_gives_the_raised_batch(analyze, banner, has_entry):
    flags = "--per_device_train_batch_size 1 --gradient_accumulation_steps 4 --num_train_epochs 1 --num_generations 8"
    script, files = (SCRIPT, {"run.py": GRPO.format(1)}) if has_entry else (f"{SCRIPT} {flags}", {})
    report = analyze(script, log=banner, files=files)
    assert (report.run["verdict"], report.rules("error")) == ("consistent", [])
    assert report.plan("prompts_per_step", "total_steps") == [4, 2000]


@pytest.mark.parametrize(
    ("settings", "samples"), [("", None), ("per_device_train_batch_size=2, gradient_accumulation_steps=4", 8)]
)
def test_trls_defaults_and_data_parallel_do_not_apply(analyze, settings, samples):
    assert analyze(SCRIPT, files={"run.py": SFT.format(settings)}).plan("samples_per_step") == samples
