"""Every suggestion, written into the script, must start."""

import json
import re
import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

SPELLINGS = {"the process count": "nproc_per_node"}
GRPO = st.fixed_dictionaries(
    {
        "nproc_per_node": st.integers(1, 8),
        "per_device_train_batch_size": st.integers(1, 6),
        "gradient_accumulation_steps": st.integers(1, 8),
        "num_generations": st.integers(1, 16),
    }
)
VERL = st.fixed_dictionaries(
    {
        "trainer.n_gpus_per_node": st.sampled_from([2, 4, 6, 8]),
        "data.train_batch_size": st.sampled_from([96, 192, 384]),
        "actor_rollout_ref.actor.ppo_mini_batch_size": st.sampled_from([24, 48, 96]),
        "actor_rollout_ref.actor.ppo_micro_batch_size_per_gpu": st.integers(1, 20),
        "actor_rollout_ref.rollout.n": st.integers(2, 6),
    }
)


def grpo_script(values):
    flags = {key: f"--{key} {value}" for key, value in values.items()}
    return f"torchrun {flags.pop('nproc_per_node')} grpo.py {' '.join(flags.values())}"


def verl_script(values):
    fixed = "algorithm.adv_estimator=grpo actor_rollout_ref.rollout.log_prob_micro_batch_size_per_gpu=1"
    return f"python -m verl.trainer.main_ppo {fixed} " + " ".join(f"{key}={value}" for key, value in values.items())


def errors_of(command, script, options):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "train.sh").write_text(script)
        report = json.loads(command("--format", "json", "train.sh", *options, folder=folder).out)
    return [finding for finding in report["findings"] if finding["severity"] == "error"]


def check_suggestions(command, write_script, values, options):
    errors = errors_of(command, write_script(values), options)
    for error in errors[:1]:
        tries = [line for line in error["help"] if line.startswith("try ")]
        assert 1 <= len(tries) <= 3
        is_lone_sample = values.get("nproc_per_node") == values.get("per_device_train_batch_size", 0) == 1
        assert is_lone_sample or not all("larger forward pass" in line for line in tries)
        for line in tries:
            edits = re.findall(r"(?:try|and) ([\w. ]+?) \d+ → (\d+)", line)
            edited = values | {SPELLINGS.get(name, name): int(value) for name, value in edits}
            assert edited != values
            assert errors_of(command, write_script(edited), options) == [], line


@settings(derandomize=True, deadline=None, max_examples=80)
@given(GRPO, st.sampled_from([(), ("--with", "trl==0.15.2"), ("--with", "trl==0.19.1"), ("--with", "trl==0.24.0")]))
def test_grpo_suggestions_start(command, values, options):
    check_suggestions(command, grpo_script, values, options)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(VERL)
def test_verl_suggestions_start(command, values):
    check_suggestions(command, verl_script, values, ("--with", "verl==0.4.1"))


def test_an_edit_that_keeps_the_batch_comes_first_and_a_newer_release_is_named(analyze):
    values = {"nproc_per_node": 3, "per_device_train_batch_size": 1, "gradient_accumulation_steps": 16}
    help = analyze(grpo_script(values), "--with", "trl==0.15.2").finding("batch-not-divisible")["help"]
    first = next(line for line in help if line.startswith("try "))
    assert "per_device_train_batch_size 1 → 8" in first
    assert "gradient_accumulation_steps 16 → 2" in first
    assert any("trl 0.17 or newer" in line for line in help)
