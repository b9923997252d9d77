import pytest

from analyzer.cli import FORMATS
from analyzer.pipeline.secrets import Masker

# Made up, and joined here so that no scanner takes this file for a leak.
TOKEN = "hf_" + "Qw3rTy" * 6
HEX = "0a1b2c3d4e" * 4
FAILING = "torchrun train.py --per_device_train_batch_size 4 --max_steps 1e3"


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize(
    ("script", "secret"),
    [
        (f"HF_TOKEN={TOKEN} {FAILING}", TOKEN),
        (f"export WANDB_API_KEY='{HEX}'; {FAILING} --run_name $WANDB_API_KEY", HEX),
        (f"KEY={HEX}; {FAILING} --hub_token $KEY", HEX),
        (f"{FAILING} --hub_token={HEX}", HEX),
        (f"{FAILING} --dataset_name https://me:{HEX}@data.example/x", HEX),
        (f"wandb login {HEX} && {FAILING}", HEX),
        (f'DB_PASSWORD="${{DB_PASSWORD:-{HEX}}}" {FAILING}', HEX),
        (f"{FAILING} --seed {TOKEN}", TOKEN),
    ],
)
def test_credentials_reach_no_report(write, command, form, script, secret):
    log = f"Traceback (most recent call last):\nValueError: bad token={secret}\n"
    result = command(
        "--format",
        form,
        "--show-settings",
        "train.sh",
        "train.log",
        folder=write({"train.sh": script, "train.log": log}),
    )
    assert result.status == 1
    assert secret[4:16] not in result.out + result.err


@pytest.mark.parametrize(
    "text",
    [
        "--tokenizer_name models/llama-tokenizer",
        "--eos_token <|im_end|> --pad_token [PADDING]",
        "--max_token_len=1048576 ppo_max_token=32768000",
        "--input_key context_messages",
        "--hub_token $HF_TOKEN",
        "--task-name sk-learn-questions-and-more",
    ],
)
def test_other_text_is_left_alone(text):
    assert Masker()(text) == text
