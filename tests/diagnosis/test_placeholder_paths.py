"""A path left to fill in that the project's own code refuses."""

import pytest

PROGRAM = """import argparse
p = argparse.ArgumentParser()
p.add_argument("--model")
args = p.parse_args()
if "llama" not in args.model.lower():
    raise ValueError("Unknown model class")
"""


@pytest.mark.parametrize(
    ("model", "errors", "warnings"),
    [("Your_stage3_checkpoint_path", [], ["invalid-value"]), ("models/bert", ["own-check-fails"], [])],
)
def test_it_is_the_one_warning_to_fill_it_in(analyze, model, errors, warnings):
    report = analyze(f'MODEL="{model}"\ntorchrun train.py --model $MODEL\n', files={"train.py": PROGRAM})
    assert (report.rules("error"), report.rules("warning")) == (errors, warnings)
