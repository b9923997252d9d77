import argparse

import pytest

from analyzer.logs.dumps import PATTERNS, dumped_settings

SETTINGS = {"lr": 2e-05, "model": "a/b", "bf16": True, "resume": None}


@pytest.mark.parametrize(
    "text",
    [
        f"INFO args: {argparse.Namespace(**SETTINGS, local_rank=3)}",
        "TrainingArguments(\n_n_gpu=1,\nlr=2e-05,\nmodel=a/b,\nbf16=True,\nresume=None,\n)\nseed=1,",
        "--- arguments ---\n  lr ..... 2e-05\n  model .. a/b\n  bf16 ... True\n  resume .. None\n- end of arguments -",
        "[runner.py:5:main] cmd = python -u -m deepspeed.launcher.launch --master_port=1 a.py --lr 2e-5 --bf16"
        " --model=a/b --resume None",
    ],
)
def test_every_setting_of_a_dump(read, text):
    assert {key: value.data for key, value in dumped_settings(read(text, *PATTERNS)).items()} == SETTINGS
