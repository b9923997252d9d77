"""A program whose path fits several files."""

import pytest

ARGPARSE = "import argparse\np = argparse.ArgumentParser()\np.add_argument('--{}')\np.parse_args()\n"
TRAINER = """from transformers import HfArgumentParser, Trainer, TrainingArguments
(args,) = HfArgumentParser(TrainingArguments).parse_args_into_dataclasses()
Trainer(args=args).train()
"""


@pytest.mark.parametrize("at_root", [ARGPARSE.format("phase"), TRAINER])
@pytest.mark.parametrize(("nearer_flag", "is_refused"), [("stage", False), ("round", True)])
def test_of_two_programs_of_one_name_the_one_that_takes_the_command_runs(analyze, at_root, nearer_flag, is_refused):
    files = {
        "train.py": at_root,
        "old/train.py": ARGPARSE.format(nearer_flag),
        "old/scripts/run.sh": "torchrun --nproc_per_node 2 train.py --stage 1\n",
    }
    assert ("unknown-setting" in analyze(None, "old/scripts/run.sh", files=files).rules()) == is_refused
